//! What would make writing fail, and what writing sets off.

use std::collections::HashMap;

use tokio_postgres::Row;
use wakeline_core::contract::{Blueprint, Destination};
use wakeline_core::{Finding, Result, SideEffect, Table, TableName};
use wakeline_sql::Dialect;

use super::peer::{GUARD, KEEPER};
use super::{PostgresTarget, progress};
use crate::OWN_SCHEMA;
use crate::catalog::{family, table_name};
use crate::database::Server;
use crate::dialect::Sql;

const WRITE_RIGHTS: [&str; 4] = ["SELECT", "INSERT", "UPDATE", "DELETE"];
/// Each table in a trial takes several of the server's limited locks.
const TABLES_PER_TRIAL: usize = 100;

/// The triggers, rules and foreign keys that this connection's writes to a table set off.
pub struct Effects {
    pub triggers: Vec<String>,
    pub parents: Vec<TableName>,
    pub children: Vec<TableName>,
}

impl Effects {
    pub fn of(target: &PostgresTarget, tables: &[u32]) -> Result<Vec<Self>> {
        let firing = if target.as_replica { "R" } else { "O" };
        // Foreign keys are enforced by internal triggers, which come on and go off like any others.
        let answers = target.server.session.query_each(
            &format!(
                "SELECT DISTINCT t.tgname::text, k.conrelid = t.tgrelid, k.confrelid = t.tgrelid, n.nspname::text, other.relname::text
                 FROM pg_trigger t LEFT JOIN pg_constraint k ON k.oid = t.tgconstraint AND k.contype = 'f'
                 LEFT JOIN pg_class other ON other.oid = coalesce(pg_partition_root(t.tgconstrrelid)::oid, t.tgconstrrelid)
                 LEFT JOIN pg_namespace n ON n.oid = other.relnamespace
                 WHERE t.tgrelid IN {0} AND t.tgenabled::text IN ('A', $2) AND (k.oid IS NOT NULL OR NOT t.tgisinternal)
                   AND t.tgname NOT IN ('{KEEPER}', '{GUARD}')
                 UNION SELECT rulename::text, NULL, NULL, NULL, NULL FROM pg_rewrite
                 WHERE ev_class = $1::oid AND ev_enabled::text IN ('A', $2)
                 ORDER BY 1",
                family("$1::oid")
            ),
            &tables.iter().map(|table| [table as _, &firing as _]).collect::<Vec<_>>(),
        )?;
        Ok(answers.iter().map(|rows| Self::read(rows)).collect())
    }

    fn read(rows: &[Row]) -> Self {
        let ends = |column| {
            let rows = rows.iter().filter(|row| row.get::<_, Option<bool>>(column) == Some(true));
            rows.map(|row| table_name(row, 3))
                .collect::<std::collections::BTreeSet<_>>()
                .into_iter()
                .collect()
        };
        let triggers =
            rows.iter().filter(|row| row.get::<_, Option<bool>>(1).is_none()).map(|row| row.get(0));
        Self { triggers: triggers.collect(), parents: ends(1), children: ends(2) }
    }
}

pub fn check(
    target: &PostgresTarget,
    missing: &[&Blueprint],
    existing: &[Destination<'_>],
) -> Result<Vec<Finding>> {
    let server = &target.server;
    if server.session.value("SELECT current_setting('transaction_read_only')::bool", &[])? {
        return Ok(vec![Finding::error(
            "the database is read-only",
            "name a primary that takes writes in the URL",
        )]);
    }
    let mut findings = Vec::new();
    if progress::tables_exist(&server.session)? {
        let own = ["subscriptions", "tables"].map(|table| Sql.own_table(table));
        server.check_table_rights(&own.each_ref(), &WRITE_RIGHTS, &mut findings)?;
    } else {
        check_creation_in(server, OWN_SCHEMA, &mut findings)?;
    }
    let mut schemas: Vec<&str> = missing.iter().map(|blueprint| &*blueprint.table.name.schema).collect();
    for blueprint in missing {
        let created =
            blueprint.table.prerequisites.iter().filter(|needed| blueprint.create.contains(&needed.sql));
        schemas.extend(created.map(|needed| &*needed.name.schema));
    }
    schemas.sort_unstable();
    schemas.dedup();
    schemas.into_iter().try_for_each(|schema| check_creation_in(server, schema, &mut findings))?;
    if findings.is_empty() {
        missing
            .chunks(TABLES_PER_TRIAL)
            .try_for_each(|blueprints| try_out(server, blueprints, &mut findings))?;
    }
    let existing = target.look_at(existing)?;
    let names: Vec<_> = existing.iter().map(|(described, _)| &described.table.name).collect();
    server.check_table_rights(&names, &WRITE_RIGHTS, &mut findings)?;
    for (described, effects) in &existing {
        let name = &described.table.name;
        for store in described.stores.iter().filter(|store| !store.logged) {
            let store = Sql.table(&store.name);
            let finding = Finding::error(
                format!("{store} is unlogged or foreign, so a crash could lose its rows"),
                "make it a logged table",
            );
            findings.push(finding.in_table(name).with_sql(format!("ALTER TABLE {store} SET LOGGED")));
        }
        let triggers = check_triggers(target, effects);
        let effects = triggers.into_iter().chain(check_cascades(target, &described.table, effects));
        findings.extend(effects.map(|finding| finding.in_table(name)));
    }
    Ok(findings)
}

fn check_creation_in(server: &Server, schema: &str, findings: &mut Vec<Finding>) -> Result<()> {
    ["USAGE", "CREATE"].into_iter().try_for_each(|right| server.check_schema_right(schema, right, findings))
}

fn check_triggers(target: &PostgresTarget, effects: &Effects) -> Option<Finding> {
    if effects.triggers.is_empty() {
        return None;
    }
    let problem = format!(
        "replicated changes would fire these triggers or rules a second time: {}",
        effects.triggers.join(", ")
    );
    Some(if target.as_replica {
        Finding::warning(problem, "unless that is meant, enable them without ALWAYS or REPLICA")
    } else {
        unswitchable(&target.server, problem).about(SideEffect::Triggers)
    })
}

fn check_cascades(target: &PostgresTarget, table: &Table, effects: &Effects) -> Option<Finding> {
    let key =
        table.foreign_keys.iter().find(|key| key.cascades() && effects.parents.contains(&key.parent))?;
    let problem = format!("its {key} would cascade also where the source has not");
    Some(unswitchable(&target.server, problem).about(SideEffect::Cascades))
}

fn unswitchable(server: &Server, problem: String) -> Finding {
    let fix = match server.session.version {
        150_000.. => {
            "have a superuser let the account switch triggers and foreign keys off for its own writes"
        }
        _ => {
            "have a superuser switch triggers and foreign keys off for this account, if only Wakeline uses it"
        }
    };
    Finding::error(problem, fix).with_sql(replica_grant(server))
}

pub fn replica_grant(server: &Server) -> String {
    match server.session.version {
        150_000.. => format!("GRANT SET ON PARAMETER session_replication_role TO {}", server.role),
        _ => format!("ALTER ROLE {} SET session_replication_role = replica", server.role),
    }
}

/// Runs the DDL and rolls it back: only the server knows whether it has every collation and extension.
fn try_out(server: &Server, blueprints: &[&Blueprint], findings: &mut Vec<Finding>) -> Result<()> {
    let session = &server.session;
    session.tentatively("BEGIN; SET LOCAL lock_timeout = '2s'", || {
        let (mut statements, mut tables) = (Vec::new(), HashMap::new());
        for Blueprint { table, create, finish, .. } in blueprints {
            for statement in create.iter().chain(finish) {
                tables.entry(&**statement).or_insert_with(|| {
                    statements.push(&**statement);
                    &table.name
                });
            }
        }
        session.execute_each(&statements).or_else(|(statement, error)| {
            let is_refused = !error.is_inconclusive();
            let Some(&table) = tables.get(statement).filter(|_| is_refused) else { return Err(error) };
            let problem = format!("the table cannot be created: {}", error.problem());
            let fix =
                "provide what is missing, or create the table yourself; this is the statement that failed";
            findings.push(Finding::error(problem, fix).in_table(table).with_sql(statement));
            Ok(())
        })
    })
}
