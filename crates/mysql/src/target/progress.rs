//! A subscription's rows in Wakeline's own tables, which are in the URL's database.

use wakeline_core::contract::{Commit, Identity, StoredProgress};
use wakeline_core::{Error, ErrorKind, Result};
use wakeline_sql::progress::{ProgressSql, overtaken, unclaimed};
use wakeline_sql::{Dialect, list};

use crate::ORIGIN_TABLE;
use crate::connection::{Session, code, lock_name};
use crate::database::Server;
use crate::dialect::Sql;

/// Each with its columns. The last is made last and dropped first, so it shows that all are there.
pub const TABLES: [(&str, &str); 3] = [
    (ORIGIN_TABLE, "connection bigint unsigned PRIMARY KEY, origin varbinary(255) NOT NULL"),
    (
        "_wakeline_tables",
        "subscription varbinary(1024), target_table varbinary(1024), document longtext NOT NULL, PRIMARY KEY (subscription, target_table)",
    ),
    (
        "_wakeline_subscriptions",
        "subscription varbinary(1024) PRIMARY KEY, revision bigint NOT NULL, checkpoint longtext NOT NULL",
    ),
];
/// How much SQL a commit sends at once.
const COMMAND_BYTES: usize = 256 << 10;

/// A statement that fails unless `condition` holds, and so keeps those after it from running.
fn require(condition: &str) -> String {
    format!("SET sql_safe_updates = IF({condition}, 0, 2)")
}

/// A statement of [`ProgressSql`], after one that sets its parameters.
fn with(statement: &str, values: &[&str]) -> String {
    let set = values
        .iter()
        .zip(1..)
        .map(|(value, number)| format!("{} = {}", Sql.parameter(number), Sql.literal(value)));
    format!("SET {}; {statement};", list(set))
}

/// A row that comes and goes in one transaction is in the binlog, but never in another's way.
pub fn origin_mark(origin: &str) -> Vec<String> {
    vec![
        format!("INSERT INTO {ORIGIN_TABLE} VALUES (CONNECTION_ID(), {})", Sql.literal(origin)),
        format!("DELETE FROM {ORIGIN_TABLE} WHERE connection = CONNECTION_ID()"),
    ]
}

pub fn tables_exist(session: &mut Session) -> Result<bool> {
    let (name, _) = TABLES[TABLES.len() - 1];
    let table = format!(
        "SELECT 1 FROM information_schema.TABLES WHERE TABLE_SCHEMA = DATABASE() AND TABLE_NAME = '{name}'"
    );
    Ok(!session.query(&table)?.is_empty())
}

pub fn read(session: &mut Session, subscription: &str) -> Result<Option<StoredProgress>> {
    let sql = ProgressSql::new(&Sql);
    if !tables_exist(session)? {
        return Ok(None);
    }
    let Some(head) = session.query(&with(&sql.read_checkpoint, &[subscription]))?.pop() else {
        return Ok(None);
    };
    let tables = session.query(&sql.read_tables)?;
    let tables = tables.iter().map(|row| (row.text(0).into(), row.text(1).into())).collect();
    Ok(Some(StoredProgress {
        revision: head.number(0).unwrap_or(0),
        checkpoint: head.text(1).into(),
        tables,
    }))
}

pub fn names(session: &mut Session) -> Result<Vec<String>> {
    let rows = if tables_exist(session)? { session.query(&ProgressSql::new(&Sql).list)? } else { Vec::new() };
    Ok(rows.iter().map(|row| row.text(0).into()).collect())
}

fn claim_name(subscription: &str, identity: &Identity) -> String {
    format!("subscription {subscription} in {}", identity.name)
}

/// Commits, unless `claimant` has lost the subscription's lock.
pub fn commit_for(
    Server { session, identity, .. }: &mut Server,
    subscription: &str,
    claimant: u64,
) -> Result<()> {
    let lock = lock_name(&claim_name(subscription, identity));
    match session.execute(&format!("{}; COMMIT", require(&format!("IS_USED_LOCK({lock}) = {claimant}")))) {
        Err(_) if session.error_code == code::BAD_SETTING => {
            session.execute("ROLLBACK").and(Err(unclaimed()))
        }
        outcome => outcome,
    }
}

/// Takes the subscription's lock for good, and runs `work` while no other subscription makes or drops the tables.
fn alone<T>(
    server: &mut Server,
    subscription: &str,
    work: impl FnOnce(&mut Session) -> Result<T>,
) -> Result<T> {
    let Server { session, identity, .. } = server;
    if let Err(holder) = session.try_lock(&claim_name(subscription, identity))? {
        let cause = format!("another Wakeline process is running subscription {subscription}");
        return Err(Error::new(ErrorKind::Transient, cause).with_fix(format_args!(
            "stop that process first; if its machine is gone, run KILL {holder} on the target"
        )));
    }
    let tables = format!("own tables in {}", identity.name);
    session
        .try_lock(&tables)?
        .map_err(|_| Error::new(ErrorKind::Transient, "another subscription is being set up"))?;
    let outcome = work(session)?;
    session.execute("COMMIT")?;
    session.unlock(&tables).map(|()| outcome)
}

pub fn claim(server: &mut Server, subscription: &str) -> Result<StoredProgress> {
    alone(server, subscription, |session| {
        // IF NOT EXISTS would still ask for the right to create.
        if !tables_exist(session)? {
            for (name, columns) in TABLES {
                session.execute(&format!("CREATE TABLE IF NOT EXISTS {name} ({columns}) ENGINE=InnoDB ROW_FORMAT=DYNAMIC CHARSET=utf8mb4"))?;
            }
        }
        let [name, table] = [Sql.parameter(1), Sql.table(&ProgressSql::new(&Sql).subscriptions)];
        let enrol =
            format!("INSERT INTO {table} VALUES ({name}, 0, '') ON DUPLICATE KEY UPDATE revision = revision");
        session.execute(&with(&enrol, &[subscription]))?;
        Ok(read(session, subscription)?.unwrap_or_default())
    })
}

pub fn forget(server: &mut Server, subscription: &str) -> Result<()> {
    let sql = ProgressSql::new(&Sql);
    alone(server, subscription, |session| {
        if tables_exist(session)?
            && session
                .query(&with(&format!("{}; {}", sql.forget.join("; "), sql.any_left), &[subscription]))?
                .is_empty()
        {
            // They stay, empty, if the account may not drop them.
            session.permits(&format!(
                "DROP TABLE IF EXISTS {}",
                list(TABLES.iter().rev().map(|table| table.0.into()))
            ))?;
        }
        Ok(())
    })
}

pub fn commit(session: &mut Session, subscription: &str, commit: Commit<'_>, flushes: bool) -> Result<()> {
    let (sql, mut command) = (ProgressSql::new(&Sql), String::new());
    for (table, document) in commit.tables {
        command += &match document {
            Some(document) => {
                let values = list([1, 2, 3].map(|number| Sql.parameter(number)));
                with(
                    &format!("REPLACE INTO {} VALUES ({values})", Sql.table(&Sql.own_table("tables"))),
                    &[subscription, table, document],
                )
            }
            None => with(&sql.forget_table, &[subscription, table]),
        };
        if command.len() > COMMAND_BYTES {
            session.execute(&std::mem::take(&mut command))?;
        }
    }
    command += &with(&sql.advance, &[subscription, &commit.revision.to_string(), commit.checkpoint]);
    let flush = if flushes { "; FLUSH NO_WRITE_TO_BINLOG ENGINE LOGS" } else { "" };
    match session.execute(&format!("{command} {}; COMMIT{flush}", require("ROW_COUNT() = 1"))) {
        Err(_) if session.error_code == code::BAD_SETTING => {
            session.execute("ROLLBACK").and(Err(overtaken()))
        }
        outcome => outcome,
    }
}
