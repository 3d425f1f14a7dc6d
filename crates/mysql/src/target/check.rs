//! What would make writing fail, and what writing sets off.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use wakeline_core::contract::{Blueprint, Destination};
use wakeline_core::{Finding, Result, SideEffect, TableName};
use wakeline_sql::Dialect;

use super::{MysqlTarget, Syncing, progress};
use crate::catalog::{self, Described};
use crate::connection::Session;
use crate::dialect::Sql;
use crate::rights::Rights;

const WRITE_RIGHTS: [&str; 4] = ["SELECT", "INSERT", "UPDATE", "DELETE"];

pub fn check(
    target: &mut MysqlTarget,
    missing: &[&Blueprint],
    existing: &[Destination<'_>],
) -> Result<Vec<Finding>> {
    target.rights = Rights::read(&mut target.server.session)?;
    if is_read_only(target)? {
        return Ok(vec![Finding::error(
            "the server is read-only",
            "name a primary that takes writes in the URL",
        )]);
    }
    let mut findings = check_rights(target, missing, existing)?;
    if findings.iter().all(|finding| !finding.is_error()) {
        missing
            .iter()
            .try_for_each(|blueprint| try_out(&mut target.server.session, blueprint, &mut findings))?;
    }
    let session = &mut target.server.session;
    if !session.version.mariadb
        && session.query("SHOW VARIABLES LIKE 'sql_require_primary_key'")?.iter().any(|row| row.is_true(1))
    {
        let problem =
            "the table has no key, and the server makes no table without one (sql_require_primary_key)";
        let keyless = missing.iter().filter(|blueprint| blueprint.table.key.is_empty());
        let fix = "give its registration a key, or create it yourself with an AUTO_INCREMENT primary key of its own";
        findings
            .extend(keyless.map(|blueprint| Finding::error(problem, fix).in_table(&blueprint.table.name)));
    }
    check_tables(target, existing, &mut findings)?;
    let mut seen = HashSet::new();
    for name in missing
        .iter()
        .map(|blueprint| &blueprint.table.name)
        .chain(existing.iter().map(|destination| destination.table))
    {
        if catalog::is_own_table(&name.name) {
            findings.push(
                Finding::error(
                    "Wakeline needs this name for a table of its own",
                    "map the table to another name",
                )
                .in_table(name),
            );
        } else if target.server.folds_names && !seen.insert(name.to_string().to_lowercase()) {
            let problem =
                "two source tables would land in this one, since the server ignores the case of names";
            findings.push(Finding::error(problem, "map one of them to another name").in_table(name));
        }
    }
    findings.extend(check_durability(target));
    Ok(findings)
}

fn is_read_only(target: &mut MysqlTarget) -> Result<bool> {
    let session = &mut target.server.session;
    let (strictly, exempt) = match session.version.mariadb {
        true => ("0", &["READ_ONLY ADMIN"][..]),
        false => ("@@super_read_only", &["SUPER", "CONNECTION_ADMIN"][..]),
    };
    let row = session.row(&format!("SELECT @@read_only, {strictly}"))?;
    Ok(row.is_true(1)
        || !matches!(row.text(0), "0" | "OFF") && !exempt.iter().any(|right| target.rights.on_server(right)))
}

fn check_rights(
    target: &mut MysqlTarget,
    missing: &[&Blueprint],
    existing: &[Destination<'_>],
) -> Result<Vec<Finding>> {
    let creates_own = !progress::tables_exist(&mut target.server.session)?;
    let MysqlTarget { server, rights, .. } = &*target;
    // An empty name stands for all tables of a database.
    let mut lacking: BTreeMap<TableName, BTreeSet<&str>> = BTreeMap::new();
    let mut need = |table: &TableName, on: TableName, more: &[&'static str]| {
        let absent: Vec<_> =
            WRITE_RIGHTS.iter().chain(more).filter(|right| !rights.on_table(right, table)).collect();
        if !absent.is_empty() {
            // These come along, though Wakeline can do without them.
            let useful = if on.name.is_empty() { &["DROP", "TRIGGER"][..] } else { &[] };
            lacking.entry(on).or_default().extend(absent.into_iter().chain(useful));
        }
    };
    for Blueprint { table, link, .. } in missing {
        let more =
            if link.is_empty() { &["CREATE", "ALTER"][..] } else { &["CREATE", "ALTER", "REFERENCES"] };
        need(&table.name, TableName::new(&table.name.schema, ""), more);
    }
    for (name, _) in progress::TABLES {
        let table = TableName::new(&server.identity.default_schema, name);
        need(&table, table.clone(), if creates_own { &["CREATE"] } else { &[] });
    }
    existing.iter().for_each(|destination| need(destination.table, destination.table.clone(), &[]));
    let mut findings = Vec::new();
    for (on, rights) in &lacking {
        let whole = lacking.get(&TableName::new(&on.schema, "")).filter(|_| !on.name.is_empty());
        if whole.is_some_and(|whole| whole.is_superset(rights)) {
            continue;
        }
        let place = if on.name.is_empty() { format!("{}.*", Sql.quote(&on.schema)) } else { Sql.table(on) };
        let rights = Vec::from_iter(rights.iter().copied()).join(", ");
        let finding = Finding::error(
            format!("the account lacks rights on {place}"),
            "have an administrator grant them",
        );
        findings.push(finding.with_sql(format!("GRANT {rights} ON {place} TO {}", server.account)));
    }
    Ok(findings)
}

/// DDL cannot be rolled back, but preparing it shows whether the server can read it.
fn try_out(session: &mut Session, blueprint: &Blueprint, findings: &mut Vec<Finding>) -> Result<()> {
    let [statement] = &blueprint.create[..] else { return Ok(()) };
    match session.prepare(statement) {
        Ok(id) => session.close_prepared(id),
        Err(error) if error.is_inconclusive() => return Err(error),
        Err(error) => {
            let problem = format!("the table cannot be created: {}", error.problem());
            let finding =
                Finding::error(problem, "create the table yourself; this is the statement that failed");
            findings.push(finding.in_table(&blueprint.table.name).with_sql(statement));
        }
    }
    Ok(())
}

/// The names of the application's triggers on those tables that have any.
pub fn triggers<'a>(
    session: &mut Session,
    tables: impl IntoIterator<Item = &'a TableName>,
) -> Result<BTreeMap<TableName, Vec<String>>> {
    let mut found = all_triggers(session, tables)?;
    found.retain(|_, names| {
        names.retain(|name| !super::peer::is_shadow_trigger(name));
        !names.is_empty()
    });
    Ok(found)
}

pub fn all_triggers<'a>(
    session: &mut Session,
    tables: impl IntoIterator<Item = &'a TableName>,
) -> Result<BTreeMap<TableName, Vec<String>>> {
    let mut found = BTreeMap::<_, Vec<_>>::new();
    for condition in catalog::conditions(tables, ["EVENT_OBJECT_SCHEMA", "EVENT_OBJECT_TABLE"]) {
        let query = format!(
            "SELECT EVENT_OBJECT_SCHEMA, EVENT_OBJECT_TABLE, TRIGGER_NAME FROM information_schema.TRIGGERS WHERE {condition} ORDER BY 3"
        );
        for row in session.query(&query)? {
            found.entry(TableName::new(row.text(0), row.text(1))).or_default().push(row.text(2).to_owned());
        }
    }
    Ok(found)
}

pub fn transactions(target: &mut MysqlTarget, described: &Described) -> Result<Option<Finding>> {
    let (engine, table) = (&described.storage_engine, &described.table.name);
    let query = format!(
        "SELECT 1 FROM information_schema.ENGINES WHERE TRANSACTIONS = 'YES' AND SAVEPOINTS = 'YES' AND ENGINE = {}",
        Sql.literal(engine)
    );
    if engine == "InnoDB" || !target.reading(|target| target.server.session.query(&query))?.is_empty() {
        return Ok(None);
    }
    let problem = format!(
        "the table is stored by {engine}, which has no transactions, so a restart of the server could lose rows and keep their position"
    );
    let fix = "have InnoDB store it; if it has been replicated like this, `wakeline verify --repair` then mends any loss";
    // Any other engine was chosen for what InnoDB does not do.
    let is_preparation = matches!(&**engine, "MyISAM" | "Aria") && target.rights.on_table("ALTER", table);
    let finding = Finding { is_preparation, ..Finding::error(problem, fix).in_table(table) };
    Ok(Some(finding.with_sql(format!("ALTER TABLE {} ENGINE=InnoDB", Sql.table(table)))))
}

fn check_tables(
    target: &mut MysqlTarget,
    existing: &[Destination<'_>],
    findings: &mut Vec<Finding>,
) -> Result<()> {
    let session = &mut target.server.session;
    let triggers = triggers(session, existing.iter().map(|destination| destination.table))?;
    let mut blind = BTreeSet::new();
    for Destination { table, .. } in existing {
        let described = target.described(table)?;
        findings.extend(transactions(target, &described)?);
        if let Some(names) = triggers.get(table) {
            let problem =
                format!("replicated changes would fire these triggers a second time: {}", names.join(", "));
            findings.push(Finding::error(problem, "drop them").about(SideEffect::Triggers).in_table(table));
        } else if !target.rights.on_table("TRIGGER", table) {
            blind.insert(&table.schema);
            let problem = "the account cannot see whether it has triggers, which would fire a second time";
            let finding = Finding::error(problem, "let it see them").about(SideEffect::UnseenTriggers);
            findings.push(finding.in_table(table).with_sql(trigger_grant(target, &table.schema)));
        }
    }
    findings.extend(blind.into_iter().map(|schema| {
        let problem = format!(
            "the account cannot see whether tables in {schema} have triggers, so it updates them row by row"
        );
        Finding::warning(problem, "let it see them").with_sql(trigger_grant(target, schema))
    }));
    Ok(())
}

fn trigger_grant(target: &MysqlTarget, schema: &str) -> String {
    format!("GRANT TRIGGER ON {}.* TO {}", Sql.quote(schema), target.server.account)
}

fn check_durability(target: &MysqlTarget) -> Option<Finding> {
    let problem = "the server does not sync its commits: if it crashes and loses changes that the source has already dropped, its tables will need a new copy";
    let fix = "set innodb_flush_log_at_trx_commit = 1 and, with a binlog, sync_binlog = 1";
    (target.syncing() == Syncing::Lazy).then(|| match target.takes_flush() {
        true => Finding::warning(problem, format!("{fix}; or let the account flush the log once a second"))
            .with_sql(format!("GRANT RELOAD ON *.* TO {}", target.server.account)),
        false => Finding::warning(problem, fix),
    })
}
