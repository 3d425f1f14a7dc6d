//! The settings and rights that capture needs.

use std::collections::{BTreeSet, HashMap};

use wakeline_core::contract::Captured;
use wakeline_core::{Finding, Result, TableName, Type};
use wakeline_sql::{Dialect, list};

use super::binlog::{Dump, Start};
use super::status::{Binlog, Expiry, Status, expiry, no_binlog, permitted, status};
use super::unversioned;
use crate::connection::code;
use crate::database::Server;
use crate::dialect::Sql;

/// Enough for an outage over a weekend.
const RETENTION_HOURS: u64 = 72;
/// The engines whose rows change only through the table's own name on this server.
const LOCAL_ENGINES: [&str; 6] = ["MyISAM", "Aria", "MEMORY", "ARCHIVE", "CSV", "ROCKSDB"];
const VARIABLES: &str = "SHOW GLOBAL VARIABLES WHERE Variable_name IN ('binlog_format', 'binlog_row_image',
    'binlog_row_metadata', 'binlog_order_commits', 'binlog_checksum', 'log_slave_updates',
    'log_replica_updates', 'wsrep_on')";

struct Check<'a> {
    server: &'a mut Server,
    variables: HashMap<String, String>,
    findings: Vec<Finding>,
}

pub fn check(server: &mut Server, binlog: Binlog, tables: &[Captured]) -> Result<Vec<Finding>> {
    let rows = server.session.query(VARIABLES)?;
    let variables = rows.iter().map(|row| (row.text(0).into(), row.text(1).into())).collect();
    let mut check = Check { server, variables, findings: Vec::new() };
    check.settings(binlog);
    check.replica()?;
    check.retention()?;
    if let Some(status) = check.binlog_rights(binlog)? {
        check.filters(&status, tables);
    }
    check.table_rights(tables)?;
    check.engines(tables)?;
    Ok(check.findings)
}

impl Check<'_> {
    fn is_mariadb(&self) -> bool {
        self.server.session.version.mariadb
    }

    fn variable(&self, name: &str) -> &str {
        self.variables.get(name).map_or("", String::as_str)
    }

    /// Completes a finding with the way to set a variable.
    fn set(&mut self, finding: fn(String, String) -> Finding, problem: String, name: &str, value: &str) {
        let (scope, also) =
            if self.is_mariadb() { ("GLOBAL", ", and in its configuration too") } else { ("PERSIST", "") };
        let fix = format!(
            "set it on the server{also} (on a managed server, in its parameters); open sessions may keep the old value"
        );
        self.findings.push(finding(problem, fix).with_sql(format!("SET {scope} {name} = {value}")));
    }

    fn settings(&mut self, binlog: Binlog) {
        if !binlog.is_on {
            self.findings.push(Finding::from(&no_binlog()));
        }
        let needs_order = binlog.by_gtid && !self.is_mariadb();
        let needed =
            [("binlog_format", "ROW"), ("binlog_row_image", "FULL"), ("binlog_row_metadata", "FULL")];
        for (name, value) in needed.into_iter().chain(needs_order.then_some(("binlog_order_commits", "ON"))) {
            if self.variable(name) != value {
                self.set(
                    Finding::error,
                    format!("{name} is {}, and must be {value}", self.variable(name)),
                    name,
                    value,
                );
            }
        }
        if self.variable("binlog_checksum") == "NONE" {
            let problem = "binlog_checksum is NONE, so damage to the binlog can go unnoticed";
            self.set(Finding::warning, problem.into(), "binlog_checksum", "CRC32");
        }
        if !binlog.is_synced {
            self.findings.push(Finding::warning(
                "sync_binlog or innodb_flush_log_at_trx_commit is not 1, so a crash of the server will stop the flow, since its binlog may then differ from its tables",
                "set both to 1, which slows commits",
            ));
        }
    }

    fn replica(&mut self) -> Result<()> {
        let name = if self.variables.contains_key("log_replica_updates") {
            "log_replica_updates"
        } else {
            "log_slave_updates"
        };
        if self.variable(name) == "ON" {
            return Ok(());
        }
        let session = &mut self.server.session;
        let channels = match session.version {
            version if version.mariadb => "SHOW ALL SLAVES STATUS",
            version if version.number < (8, 0, 22) => "SHOW SLAVE STATUS",
            _ => "SHOW REPLICA STATUS",
        };
        let is_replica = match permitted(session.query(channels))? {
            Some(channels) => !channels.is_empty(),
            None => session
                .query("SHOW GLOBAL STATUS LIKE 'Slaves_running'")?
                .iter()
                .any(|row| row.text(1) != "0"),
        };
        if is_replica || self.variable("wsrep_on") == "ON" {
            self.findings.push(Finding::error(
                format!(
                    "the server is a replica, and leaves what it replicates out of its binlog ({name} is off)"
                ),
                format!("set {name} in its configuration and restart it, or capture from its source"),
            ));
        }
        Ok(())
    }

    fn retention(&mut self) -> Result<()> {
        let Expiry { seconds, by_rds } = expiry(&mut self.server.session)?;
        let problem = seconds.filter(|&seconds| seconds < RETENTION_HOURS * 3600).map(|seconds| {
            let hours = seconds as f64 / 3600.0;
            format!(
                "the binlog's retention is {hours:.1} hours; after a longer stop of Wakeline, all tables need a new copy"
            )
        });
        match (problem, by_rds) {
            (Some(problem), true) => {
                let sql =
                    format!("CALL mysql.rds_set_configuration('binlog retention hours', {RETENTION_HOURS})");
                self.findings.push(Finding::warning(problem, "keep it for longer").with_sql(sql));
            }
            (Some(problem), false) => {
                let wanted = (RETENTION_HOURS * 3600).to_string();
                self.set(Finding::warning, problem, "binlog_expire_logs_seconds", &wanted);
            }
            (None, true) if seconds.is_none() => {
                let problem = "Amazon RDS drops its binlog at once unless it is given a retention, which this account cannot see";
                let sql = format!("GRANT SELECT ON mysql.rds_configuration TO {}", self.server.account);
                self.findings
                    .push(Finding::warning(problem, "let it see that, and check again").with_sql(sql));
            }
            (None, _) => {}
        }
        Ok(())
    }

    fn grant(&self, right: &str, on: &str, purpose: &str) -> Finding {
        Finding::error(
            format!("the account lacks {right}, which it needs to {purpose}"),
            "have an administrator grant it",
        )
        .with_sql(format!("GRANT {right} ON {on} TO {}", self.server.account))
    }

    fn binlog_rights(&mut self, binlog: Binlog) -> Result<Option<Status>> {
        if !binlog.is_on {
            return Ok(None);
        }
        let status = permitted(status(&mut self.server.session))?;
        if status.is_none() {
            let right = if self.is_mariadb() { "BINLOG MONITOR" } else { "REPLICATION CLIENT" };
            self.findings.push(self.grant(right, "*.*", "see where the binlog ends"));
        }
        // Without a name, the server takes its first file.
        let start = status
            .as_ref()
            .map_or(Start::At("", 4), |status| Start::At(&status.end.name, status.end.coordinates.at));
        if permitted(Dump::peek(&self.server.address, self.server.session.stop(), start))?.is_none() {
            self.findings.push(self.grant("REPLICATION SLAVE", "*.*", "read the binlog"));
        }
        Ok(status)
    }

    fn filters(&mut self, Status { only, ignored, .. }: &Status, tables: &[Captured]) {
        for name in tables.iter().map(|captured| &captured.table.name) {
            let is_in = |names: &str| names.split(',').any(|schema| schema == name.schema);
            if if only.is_empty() { is_in(ignored) } else { !is_in(only) } {
                let problem = format!(
                    "binlog_do_db or binlog_ignore_db keeps database {} out of the binlog",
                    name.schema
                );
                self.findings.push(
                    Finding::error(problem, "take the filter out of the server's configuration")
                        .in_table(name),
                );
            }
        }
        if !only.is_empty() || !ignored.is_empty() {
            self.findings.push(Finding::warning(
                "binlog_do_db or binlog_ignore_db is set, so TRUNCATE and DDL go unlogged in a session whose default database is left out",
                "take the filter out of the server's configuration, or run such statements with the table's database as the default",
            ));
        }
    }

    fn table_rights(&mut self, tables: &[Captured]) -> Result<()> {
        for Captured { table, layout, .. } in tables {
            let columns = list(layout.names().map(|name| Sql.quote(name)).chain(["1".into()]));
            self.server.session.send(&format!("SELECT {columns} FROM {} LIMIT 0", Sql.table(&table.name)));
        }
        let mut answers = Vec::new();
        for _ in tables {
            let outcome = self.server.session.records();
            // Whatever else the server has against a table shows when it is copied.
            match self.server.session.error_code {
                0 => answers.push(outcome.map(|_| true)?),
                code => answers.push(!matches!(code, code::TABLE_DENIED | code::COLUMN_DENIED)),
            }
        }
        for (Captured { table, .. }, _) in tables.iter().zip(answers).filter(|(_, may_read)| !may_read) {
            self.findings
                .push(self.grant("SELECT", &Sql.table(&table.name), "copy the table").in_table(&table.name));
        }
        let schemas: BTreeSet<&str> =
            tables.iter().map(|captured| captured.table.name.schema.as_str()).collect();
        for schema in schemas.into_iter().filter(|_| !self.is_mariadb()).collect::<Vec<_>>() {
            // Rights are checked before the table is looked for, so this locks nothing.
            let absent = Sql.table(&TableName::new(schema, format!("{}absent", crate::OWN_PREFIX)));
            let session = &mut self.server.session;
            if !session.permits(&format!("LOCK TABLES {absent} READ; UNLOCK TABLES"))?
                && session.error_code == code::DATABASE_DENIED
            {
                self.findings.push(self.grant(
                    "LOCK TABLES",
                    &format!("{}.*", Sql.quote(schema)),
                    "start a copy while the server is busy",
                ));
            }
        }
        Ok(())
    }

    fn engines(&mut self, tables: &[Captured]) -> Result<()> {
        let names = || tables.iter().map(|captured| &captured.table.name);
        for (name, engine) in unversioned::among(&mut self.server.session, names())? {
            let finding = if LOCAL_ENGINES.iter().any(|local| local.eq_ignore_ascii_case(&engine)) {
                Finding::warning(
                    format!(
                        "a {engine} table has no transactions: it can be copied only while nobody writes to it, and a crash can set it apart from the binlog"
                    ),
                    "convert it to InnoDB",
                )
            } else {
                Finding::error(
                    format!("the binlog does not say what a {engine} table holds"),
                    "leave it out, or capture the tables behind it",
                )
            };
            self.findings.extend(names().any(|wanted| *wanted == name).then(|| finding.in_table(name)));
        }
        for Captured { table, .. } in tables {
            let mut bounds = table.columns.iter().filter(|column| column.generated.as_deref() == Some(""));
            if bounds.any(|column| !matches!(column.canonical, Type::Instant { .. })) {
                let problem =
                    "the table is versioned by transaction ids, so MariaDB logs its changes as statements";
                self.findings.push(
                    Finding::error(problem, "version it by timestamps, or leave it out")
                        .in_table(&table.name),
                );
            }
        }
        Ok(())
    }
}
