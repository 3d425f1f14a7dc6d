//! What would make capture fail, or harm the application.

use wakeline_core::contract::Captured;
use wakeline_core::shape::Shape;
use wakeline_core::{Column, Finding, Result};
use wakeline_sql::Dialect;

use super::publication::Publication;
use crate::catalog::{Described, Lineage};
use crate::database::Server;
use crate::dialect::Sql;

pub fn check(server: &Server, tables: &[Captured]) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    if server.session.value("SELECT pg_is_in_recovery()", &[])? {
        return Ok(vec![Finding::error("the server is a standby", "name the primary in the URL")]);
    }
    check_server(server, &mut findings)?;
    let mut stores = std::collections::HashMap::new();
    let names: Vec<_> = tables.iter().map(|captured| &captured.table.name).collect();
    let descriptions = server.described(&names)?;
    server.check_table_rights(&names, &["SELECT"], &mut findings)?;
    for (captured, described) in tables.iter().zip(descriptions) {
        let name = &captured.table.name;
        findings.extend(
            check_table(server, captured, &described).into_iter().map(|finding| finding.in_table(name)),
        );
        if let Some(other) =
            described.lineage.leaves.keys().filter_map(|&oid| stores.insert(oid, name)).last()
        {
            let problem =
                format!("the table shares its rows with {other}, as one is a partition of the other");
            findings.push(Finding::error(problem, "capture only one of the two").in_table(name));
        }
    }
    findings.extend(check_money(server, tables)?);
    check_publication(server, tables, &mut findings)?;
    Ok(findings)
}

fn check_server(server: &Server, findings: &mut Vec<Finding>) -> Result<()> {
    let row = server.session.row(
        "SELECT current_setting('wal_level'),
                rolsuper OR rolreplication OR EXISTS (
                  SELECT FROM pg_roles r WHERE r.rolname = 'rds_replication' AND pg_has_role(r.oid, 'USAGE')),
                current_setting('max_replication_slots')::int,
                (SELECT count(*)::int FROM pg_replication_slots WHERE slot_name::text <> $1 AND slot_name !~ '^wakeline_temporary_'),
                current_setting('max_wal_senders')::int,
                (SELECT count(*)::int FROM pg_stat_replication WHERE pid NOT IN (SELECT active_pid FROM pg_replication_slots
                   WHERE active AND (slot_name::text = $1 OR slot_name ~ '^wakeline_temporary_')))
         FROM pg_roles WHERE rolname = session_user",
        &[&server.capture],
    )?;
    let restart = "change the setting and restart the server";
    let level: &str = row.get(0);
    if level != "logical" {
        let finding = Finding::error(format!("wal_level is {level}, and capture needs logical"), restart);
        findings.push(finding.with_sql("ALTER SYSTEM SET wal_level = logical"));
    }
    if !row.get::<_, bool>(1) {
        let finding =
            Finding::error(format!("account {} may not replicate", server.role), "have a superuser allow it");
        findings.push(finding.with_sql(format!("ALTER ROLE {} REPLICATION", server.role)));
    }
    let standbys: String =
        server.session.value("SELECT current_setting('synchronous_standby_names')", &[])?;
    let names_us = |name: &str| name == "*" || name.eq_ignore_ascii_case(&server.address.application_name);
    if standbys.split([' ', ',', '(', ')', '"']).any(names_us) {
        findings.push(Finding::error(
            "synchronous_standby_names matches Wakeline's connection, so the application's commits could wait for it",
            "list the real standbys there by name",
        ));
    }
    let installed = server.slot()?.is_some();
    for (setting, things, column) in
        [("max_replication_slots", "replication slots", 2), ("max_wal_senders", "WAL senders", 4)]
    {
        let (most, used): (i32, i32) = (row.get(column), row.get(column + 1));
        if most - used < 2 {
            let problem = format!(
                "{} of {most} {things} are free, and Wakeline needs one to capture and a second as it starts a copy",
                (most - used).max(0)
            );
            let fix = format!("free some, or {restart}");
            let finding =
                if installed { Finding::warning(problem, fix) } else { Finding::error(problem, fix) };
            findings.push(finding.with_sql(format!("ALTER SYSTEM SET {setting} = {}", used + 10)));
        }
    }
    Ok(())
}

fn check_table(server: &Server, captured: &Captured, described: &Described) -> Vec<Finding> {
    let Described { table, stores, .. } = described;
    let mut findings = Vec::new();
    let uncaptured = table.columns.iter().find(|column| column.uncaptured);
    if described.lineage.partitioned && table.key.is_empty() {
        findings.push(Finding::warning(
            "it has no primary key, so UPDATEs and DELETEs will fail on each new partition until that has a replica identity",
            "give it a primary key, or create each partition with REPLICA IDENTITY FULL",
        ));
    }
    for store in stores {
        let name = Sql.table(&store.name);
        if !store.logged {
            // Not offered to `--fix`: it rewrites the table under an exclusive lock.
            let fix = format!("at a quiet time, run ALTER TABLE {name} SET LOGGED");
            findings.push(Finding::error(
                format!("{name} is unlogged or foreign, so its changes cannot be captured"),
                fix,
            ));
        }
        let key_is_sent = !captured.layout.key.is_empty()
            && captured
                .layout
                .key_names()
                .all(|column| store.identity_columns.iter().any(|sent| sent == column));
        if !store.full_identity && !key_is_sent {
            let problem = if store.identity_columns.is_empty() {
                format!(
                    "{name} has no replica identity: once it is published, the application's UPDATEs and DELETEs on it would fail"
                )
            } else {
                format!(
                    "the replica identity of {name} does not hold the key by which its rows are replicated"
                )
            };
            let finding = Finding::error(
                problem,
                "give it a primary key that is not deferrable, or have it log whole rows",
            );
            findings.push(finding.with_sql(format!("ALTER TABLE {name} REPLICA IDENTITY FULL")));
        }
        if let Some(column) = uncaptured.filter(|_| store.full_identity && server.session.version >= 180_000)
        {
            findings.push(Finding::error(
                format!(
                    "{name} logs whole rows and has the virtual column {}: once it is published, its UPDATEs and DELETEs would fail",
                    column.name
                ),
                "give it a primary key and REPLICA IDENTITY DEFAULT, or make the column STORED",
            ));
        }
    }
    findings
}

/// `money` is a count of the smallest unit, and only `lc_monetary` says where its point is.
fn check_money(server: &Server, tables: &[Captured]) -> Result<Vec<Finding>> {
    fn is_money(column: &Column) -> bool {
        match &column.shape {
            Some(Shape::Array(element)) => is_money(element),
            shape => *shape == Some(Shape::Money),
        }
    }
    let find = |Captured { table, layout, .. }: &Captured| {
        layout.columns.iter().find(|column| is_money(column)).map(|it| (table.name.clone(), it.name.clone()))
    };
    let (columns, session) = (Vec::from_iter(tables.iter().filter_map(find)), &server.session);
    if columns.is_empty() {
        return Ok(Vec::new());
    }
    let digits: i32 = session.tentatively("BEGIN; SET LOCAL lc_monetary TO DEFAULT", || {
        session.value("SELECT scale(1::money::numeric)", &[])
    })?;
    let finding = |(table, column)| {
        Finding::error(
            format!("column {column} is money with {digits} digits after the point, and would be read with 2"),
            "make it numeric, or leave it out; if it goes only to money columns of PostgreSQL, which keep its value, \
             add options=-clc_monetary%3DC to the URL",
        )
        .in_table(table)
    };
    Ok(columns.into_iter().filter(|_| digits != 2).map(finding).collect())
}

/// Only a table's owner may publish it. An account that is not the owner needs no more than a
/// publication that someone else has made.
fn check_publication(server: &Server, tables: &[Captured], findings: &mut Vec<Finding>) -> Result<()> {
    let publication = Publication::read(server)?;
    if !publication.complete {
        findings.push(Finding::error(
            format!("publication {} was altered to leave out some changes", server.capture),
            "run `wakeline teardown`, and start again with existing = \"repair\"",
        ));
    }
    // Publishing a table that has findings of its own could break the application.
    let unsafe_to_publish = |captured: &&Captured| {
        let name = Some(captured.table.name.to_string());
        findings.iter().any(|finding| finding.table == name && finding.sql.is_empty())
    };
    let tables: Vec<Captured> =
        tables.iter().filter(|captured| !unsafe_to_publish(captured)).cloned().collect();
    let Some(statement) = publication.adding(server, &tables) else { return Ok(()) };
    let absent = publication.absent(&tables);
    let oids: Vec<u32> = absent.iter().map(|captured| Lineage::of(&captured.table).oid).collect();
    let owns_tables: bool = server.session.value(
        "SELECT NOT EXISTS (SELECT FROM pg_class WHERE oid = ANY($1) AND NOT pg_has_role(relowner, 'USAGE'))",
        &[&oids],
    )?;
    if owns_tables && if publication.exists { publication.owned } else { server.may_create()? } {
        return Ok(());
    }
    let problem = format!("account {} may not publish", server.role);
    let fix = "have the owner of the tables or a superuser do it, after the fixes above";
    if !publication.exists {
        findings.push(Finding::error(format!("{problem} the tables"), fix).with_sql(statement));
        return Ok(());
    }
    for captured in absent {
        let finding = Finding::error(format!("{problem} the table"), fix).in_table(&captured.table.name);
        findings.push(Finding {
            sql: publication.adding(server, std::slice::from_ref(captured)).into_iter().collect(),
            ..finding
        });
    }
    Ok(())
}
