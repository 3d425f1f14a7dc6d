//! A subscription's rows in the schema `wakeline`.

use futures_util::FutureExt;
use futures_util::future::join_all;
use tokio_postgres::Statement;
use tokio_postgres::error::SqlState;
use wakeline_core::contract::{Commit, Durability, StoredProgress};
use wakeline_core::{Error, ErrorKind, Result};
use wakeline_sql::Dialect;
use wakeline_sql::progress::{ProgressSql, overtaken, unclaimed};

use crate::OWN_SCHEMA;
use crate::catalog::TABLE_OID;
use crate::connection::{Parameters, Session};
use crate::dialect::Sql;

/// Keeps subscriptions from creating or dropping the shared tables at the same time.
pub const BEGIN_ALONE: &str =
    "BEGIN; SELECT pg_catalog.pg_advisory_xact_lock(pg_catalog.hashtextextended('wakeline', 1))";

pub struct Claim {
    subscription: String,
    advance: Statement,
    store_table: Statement,
    forget_table: Statement,
}

/// The schema stays if it is someone else's, or holds something else.
pub fn drop_schema() -> String {
    format!(
        "DO $$ BEGIN DROP SCHEMA {OWN_SCHEMA}; EXCEPTION WHEN insufficient_privilege OR dependent_objects_still_exist THEN END $$"
    )
}

pub fn tables_exist(session: &Session) -> Result<bool> {
    let name = ProgressSql::new(&Sql).subscriptions;
    session.value(&format!("SELECT {TABLE_OID} IS NOT NULL"), &[&name.schema, &name.name])
}

pub fn read(session: &Session, subscription: &str) -> Result<Option<StoredProgress>> {
    let sql = ProgressSql::new(&Sql);
    if !tables_exist(session)? {
        return Ok(None);
    }
    let Some(head) = session.query(&sql.read_checkpoint, &[&subscription])?.pop() else { return Ok(None) };
    let tables = session.query(&sql.read_tables, &[&subscription])?;
    let tables = tables.iter().map(|row| (row.get(0), row.get(1))).collect();
    Ok(Some(StoredProgress { revision: head.get(0), checkpoint: head.get(1), tables }))
}

pub fn list(session: &Session) -> Result<Vec<String>> {
    let rows =
        if tables_exist(session)? { session.query(&ProgressSql::new(&Sql).list, &[])? } else { Vec::new() };
    Ok(rows.iter().map(|row| row.get(0)).collect())
}

pub fn forget(session: &Session, subscription: &str) -> Result<()> {
    let sql = ProgressSql::new(&Sql);
    lock(session, subscription)?;
    session.execute(BEGIN_ALONE)?;
    if tables_exist(session)? {
        sql.forget.iter().try_for_each(|forget| session.query(forget, &[&subscription]).map(drop))?;
        if session.query(&sql.any_left, &[])?.is_empty() {
            session.execute(&format!("{}; {}", sql.drop.join("; "), drop_schema()))?;
        }
    }
    session.execute("SET LOCAL synchronous_commit = on; COMMIT")
}

fn lock_name(subscription: &str) -> String {
    format!("wakeline subscription {subscription}")
}

/// Commits, unless `claimant` has lost the subscription's lock.
pub fn commit_for(session: &Session, subscription: &str, claimant: u64) -> Result<()> {
    let commit = format!(
        "SELECT 1 / count(*) FROM pg_catalog.pg_locks WHERE locktype = 'advisory' AND granted AND pid = {claimant}
           AND classid::bigint << 32 | objid::bigint = pg_catalog.hashtextextended({}, 0); COMMIT",
        Sql.literal(&lock_name(subscription))
    );
    let committed = session.run(async {
        match session.client.batch_execute(&commit).await {
            Err(error) if error.code() == Some(&SqlState::DIVISION_BY_ZERO) => Ok(false),
            outcome => outcome.map(|()| true),
        }
    })?;
    if committed { Ok(()) } else { Err(unclaimed()) }
}

fn lock(session: &Session, subscription: &str) -> Result<()> {
    if session.try_lock(&lock_name(subscription))? {
        return Ok(());
    }
    Err(Error::new(
        ErrorKind::Transient,
        format_args!("another Wakeline process is running subscription {subscription}"),
    )
    .with_fix("stop that process first"))
}

impl Claim {
    pub fn take(session: &Session, subscription: &str) -> Result<(Self, StoredProgress)> {
        let sql = ProgressSql::new(&Sql);
        lock(session, subscription)?;
        session.execute(BEGIN_ALONE)?;
        // IF NOT EXISTS would still ask for the right to create.
        if !tables_exist(session)? {
            if session.value("SELECT to_regnamespace($1) IS NULL", &[&OWN_SCHEMA])? {
                session.execute(&format!("CREATE SCHEMA {OWN_SCHEMA}"))?;
            }
            session.execute(&sql.create.join("; "))?;
        }
        session.query(&sql.enrol, &[&subscription])?;
        let stored = read(session, subscription)?.unwrap_or_default();
        session.execute("COMMIT")?;
        let prepare = |sql: &str| session.run(session.client.prepare(sql));
        // The COMMIT is sent without waiting for this statement's count, so a miss must be an error.
        let advance =
            format!("WITH advanced AS ({} RETURNING 1) SELECT 1 / count(*) FROM advanced", sql.advance);
        let claim = Self {
            subscription: subscription.into(),
            advance: prepare(&advance)?,
            store_table: prepare(&sql.store_table)?,
            forget_table: prepare(&sql.forget_table)?,
        };
        Ok((claim, stored))
    }

    /// The server turns the `COMMIT` of a failed transaction into a rollback.
    pub fn commit(&self, session: &Session, begun: bool, commit: Commit<'_>) -> Result<()> {
        let (Self { subscription, .. }, client) = (self, &session.client);
        let end = match commit.durability {
            Durability::Accepted => "COMMIT",
            Durability::Durable => "SET LOCAL synchronous_commit = on; COMMIT",
        };
        let plain = |sql| async move { client.batch_execute(sql).await.map(|()| 0) }.boxed_local();
        let store = commit.tables.iter().map(|(table, document)| {
            async move {
                match document {
                    Some(document) => {
                        client.execute(&self.store_table, &[subscription, table, document]).await
                    }
                    None => client.execute(&self.forget_table, &[subscription, table]).await,
                }
            }
            .boxed_local()
        });
        let advance: Parameters<'_> = &[subscription, &commit.revision, &commit.checkpoint];
        let all = (!begun).then(|| plain("BEGIN")).into_iter().chain(store);
        let all = all.chain([client.execute(&self.advance, advance).boxed_local(), plain(end)]);
        let advanced = session.run(async {
            // They are sent in the order in which they are first polled, which is this one.
            match join_all(all).await.into_iter().find_map(Result::err) {
                Some(error) if error.code() == Some(&SqlState::DIVISION_BY_ZERO) => Ok(false),
                failure => failure.map_or(Ok(true), Err),
            }
        })?;
        if advanced { Ok(()) } else { Err(overtaken()) }
    }
}
