//! MySQL and MariaDB as a target.
//!
//! The session ignores foreign keys, since the source has checked them and the engine writes what
//! they cascade. Triggers cannot be switched off. Strict mode makes the server refuse a value
//! rather than cut it. Autocommit stays off, so that statements which are on their way when a
//! deadlock ends the transaction can never commit by themselves.

mod alter;
mod bound;
mod check;
mod collations;
mod design;
mod find;
mod handover;
mod indexes;
mod links;
mod parameters;
mod peer;
mod pipeline;
mod progress;
mod rows;

use std::collections::HashMap;
use std::sync::Arc;

use wakeline_core::contract::{
    Alteration, Binding, Blueprint, Commit, Database, Destination, Durability, Format, Identity, ListedTable,
    Loader, Operation, Snapshot, Step, StoredProgress, Target, Widening,
};
use wakeline_core::{
    Change, Column, Error, ErrorKind, Finding, Result, Row, RowBlock, Stop, Table, TableName,
};
use wakeline_sql::statement::pad_lsns;
use wakeline_sql::{Dialect, list};

use crate::catalog::Described;
use crate::codec::json;
use crate::connection::{Address, code, malformed};
use crate::database::Server;
use crate::dialect::{LSN_TYPE, Sql};
use crate::native::Native;
use crate::rights::Rights;
use bound::Bound;
use collations::Collations;
use parameters::Limits;
use pipeline::Pipeline;

/// Zero stays zero in an auto-increment column, and any date that a MySQL source holds is taken.
const LENIENT_MODE: &str = "NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES,NO_ENGINE_SUBSTITUTION";

pub struct MysqlTarget {
    server: Server,
    rights: Rights,
    settings: Settings,
    collations: Option<Collations>,
    /// Tables as this connection last described them.
    described: HashMap<TableName, Arc<Described>>,
    bound: Vec<Bound>,
    pipeline: Pipeline,
    searches: peer::Searches,
    transaction: Transaction,
    /// What opens a transaction that writes rows.
    opening: Vec<String>,
    has_own_tables: bool,
    claimed: Option<String>,
    /// The subscription and the claimant that it works for.
    employer: Option<(String, u64)>,
}

struct Settings {
    has_binlog: bool,
    /// `innodb_flush_log_at_trx_commit`.
    log_flushing: u8,
    syncs_binlog: bool,
}

/// What it takes to have a commit on the server's disk.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Syncing {
    AtCommit,
    ByFlush,
    /// The server writes its log about once a second, and cannot be made to.
    Lazy,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Transaction {
    None,
    /// It holds one attempt and nothing else, so it needs no savepoint.
    FirstAttempt,
    /// Any attempt lies behind a savepoint.
    Open,
}

impl MysqlTarget {
    pub fn open(address: &Arc<Address>, stop: &Stop) -> Result<Self> {
        let mut server = Server::open(address, stop)?;
        let session = &mut server.session;
        let misreads_json = if session.version.mariadb { "0" } else { json::MISREADS_NUMBERS };
        let row = session.row(&format!(
            "SELECT @@log_bin AND @@sql_log_bin, @@binlog_format, @@innodb_flush_log_at_trx_commit, @@sync_binlog,
               @@max_allowed_packet, {misreads_json}"
        ))?;
        let settings = Settings {
            has_binlog: row.is_true(0),
            log_flushing: row.number(2).unwrap_or(0),
            syncs_binlog: row.is_true(3),
        };
        // Reading what is committed takes no locks on gaps, but cannot be logged as statements.
        let isolation = if settings.has_binlog && row.text(1) == "STATEMENT" {
            "REPEATABLE READ"
        } else {
            "READ COMMITTED"
        };
        session.execute(&format!(
            "SET SESSION TRANSACTION ISOLATION LEVEL {isolation}; {}, foreign_key_checks = 0, unique_checks = 1,
               eq_range_index_dive_limit = 1, autocommit = 0",
            set_mode(true)
        ))?;
        Ok(Self {
            rights: Rights::read(session)?,
            server,
            settings,
            collations: None,
            described: HashMap::new(),
            bound: Vec::new(),
            pipeline: Pipeline::new(Limits {
                packet_bytes: row.number(4).unwrap_or(1 << 20),
                misreads_json: row.is_true(5),
            }),
            searches: peer::Searches::default(),
            transaction: Transaction::None,
            opening: Vec::new(),
            has_own_tables: false,
            claimed: None,
            employer: None,
        })
    }

    fn syncing(&self) -> Syncing {
        let Settings { has_binlog, log_flushing, syncs_binlog } = self.settings;
        // With a binlog, InnoDB syncs only the first half of a commit, and leaves the second to the binlog.
        if matches!(log_flushing, 1 | 3) && (syncs_binlog || !has_binlog) {
            Syncing::AtCommit
        } else if self.rights.on_server("RELOAD") && self.takes_flush() {
            Syncing::ByFlush
        } else {
            Syncing::Lazy
        }
    }

    fn takes_flush(&self) -> bool {
        !(self.server.session.version.mariadb && self.settings.log_flushing == 0)
    }

    /// Runs `work`, and leaves no transaction open that it began.
    fn reading<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.pipeline.settle(&mut self.server.session)?;
        let outcome = work(self);
        let is_connected = !outcome.as_ref().is_err_and(Error::is_inconclusive);
        if self.transaction == Transaction::None && is_connected {
            self.server.session.execute("ROLLBACK")?;
        }
        outcome
    }

    fn describe_anew(&mut self, names: &[TableName]) -> Result<Vec<Option<Arc<Described>>>> {
        let found: Vec<_> = self
            .reading(|target| target.server.describe(names))?
            .into_iter()
            .map(|found| found.map(Arc::new))
            .collect();
        self.described.extend(found.iter().flatten().map(|it| (it.table.name.clone(), it.clone())));
        Ok(found)
    }

    fn described(&mut self, name: &TableName) -> Result<Arc<Described>> {
        let known = self.described.get(name).cloned();
        let found = if known.is_some() {
            known
        } else {
            self.describe_anew(std::slice::from_ref(name))?.pop().flatten()
        };
        found
            .ok_or_else(|| Error::new(ErrorKind::Transient, "the table has just been dropped").in_table(name))
    }

    /// Returns whether the transaction is new.
    fn ensure_transaction(&mut self) -> Result<bool> {
        // Until a subscription is claimed there is no table to name the origin in, and no row has one.
        if !self.has_own_tables && !self.opening.is_empty() && self.transaction == Transaction::None {
            self.has_own_tables =
                self.reading(|target| progress::tables_exist(&mut target.server.session))?;
        }
        let is_new = std::mem::replace(&mut self.transaction, Transaction::Open) == Transaction::None;
        for statement in self.opening.iter().filter(|_| is_new && self.has_own_tables) {
            self.pipeline.send(&mut self.server.session, statement, None);
        }
        Ok(is_new)
    }

    fn send_steps(&mut self, steps: &[Step<'_>], upserts: bool) -> Result<Vec<u64>> {
        if self.ensure_transaction()? {
            self.transaction = Transaction::FirstAttempt;
        } else {
            self.pipeline.send(&mut self.server.session, "SAVEPOINT attempt", None);
        }
        let Self { pipeline, server: Server { session, .. }, bound, .. } = self;
        pipeline.count_steps(steps.len());
        let sent = rows::send(pipeline, session, bound, steps, upserts);
        pipeline.settle(session).and(sent).map(|()| pipeline.take_counts())
    }

    fn end_transaction(&mut self) -> Result<()> {
        self.pipeline.settle(&mut self.server.session)?;
        self.transaction = Transaction::None;
        Ok(())
    }
}

fn set_mode(strict: bool) -> String {
    format!("SET sql_mode = '{LENIENT_MODE}{}'", if strict { ",STRICT_ALL_TABLES" } else { "" })
}

impl Database for MysqlTarget {
    fn identity(&self) -> &Identity {
        &self.server.identity
    }

    fn list(&mut self) -> Result<Vec<ListedTable>> {
        self.reading(|target| target.server.list())
    }

    fn describe(&mut self, names: &[TableName]) -> Result<Vec<Option<Table>>> {
        Ok(self.describe_anew(names)?.into_iter().map(|found| Some(found?.table.clone())).collect())
    }

    fn view(&mut self) -> Result<Box<dyn Snapshot>> {
        self.server.view()
    }
}

impl Target for MysqlTarget {
    fn design(&mut self, name: &TableName, source: &Table) -> Result<Blueprint> {
        self.reading(|target| design::design(target, name, source))
    }

    fn check(&mut self, missing: &[&Blueprint], existing: &[Destination<'_>]) -> Result<Vec<Finding>> {
        self.reading(|target| check::check(target, missing, existing))
    }

    fn is_empty(&mut self, table: &TableName) -> Result<bool> {
        let any_row = format!("SELECT 1 FROM {} LIMIT 1", Sql.table(table));
        self.reading(|target| Ok(target.server.session.query(&any_row)?.is_empty()))
    }

    fn progress(&mut self, subscription: &str) -> Result<Option<StoredProgress>> {
        self.reading(|target| progress::read(&mut target.server.session, subscription))
    }

    fn subscriptions(&mut self) -> Result<Vec<String>> {
        self.reading(|target| progress::names(&mut target.server.session))
    }

    fn claim(&mut self, subscription: &str) -> Result<StoredProgress> {
        let stored = progress::claim(&mut self.server, subscription)?;
        self.claimed = Some(subscription.into());
        Ok(stored)
    }

    fn claimant(&mut self) -> Result<u64> {
        match self.employer {
            Some((_, claimant)) => Ok(claimant),
            None => self.reading(|it| {
                it.server.session.row("SELECT CONNECTION_ID()")?.number(0).ok_or_else(malformed)
            }),
        }
    }

    fn work_for(&mut self, subscription: &str, claimant: u64) -> Result<()> {
        self.employer = Some((subscription.into(), claimant));
        Ok(())
    }

    fn set_origin(&mut self, origin: &str) -> Result<()> {
        if self.settings.has_binlog {
            self.opening = progress::origin_mark(origin);
        }
        Ok(())
    }

    fn teardown(&mut self, subscription: &str) -> Result<()> {
        progress::forget(&mut self.server, subscription)
    }

    fn alter(&mut self, table: &Table, alteration: &Alteration) -> Result<Vec<String>> {
        self.reading(|target| alter::statements(&mut target.server, table, alteration))
    }

    /// DDL commits by itself, and does all or nothing. So indexes that are there already
    /// were added by this very statement, before the process was killed.
    fn execute(&mut self, statements: &[String]) -> Result<()> {
        for statement in statements {
            // The rows that an alteration writes carry the origin too.
            if statement.starts_with("UPDATE") {
                self.ensure_transaction()?;
                self.pipeline.settle(&mut self.server.session)?;
            } else {
                self.end_transaction()?;
            }
            self.described.clear();
            let session = &mut self.server.session;
            match session.execute(statement) {
                Err(_) if session.error_code == code::INDEX_EXISTS && statement.starts_with("ALTER") => {}
                outcome => outcome?,
            }
        }
        Ok(())
    }

    fn widening(&self, table: &TableName, columns: &[&Column]) -> Widening {
        let is_narrow = |column: &&&Column| Native::of(&column.native).size().is_some_and(|bytes| bytes < 16);
        let modify = |column: &&Column| {
            let null = if column.nullable { "NULL" } else { "NOT NULL" };
            format!("MODIFY {} {LSN_TYPE} {null}", Sql.quote(&column.name))
        };
        let changes = list(columns.iter().filter(is_narrow).map(modify));
        let alter = (!changes.is_empty()).then(|| format!("ALTER TABLE {} {changes}", Sql.table(table)));
        let padded = |name: &str| format!("CONCAT(x'000000000000', {name})");
        Widening { alter: Vec::from_iter(alter), pad: pad_lsns(&Sql, table, columns, padded) }
    }

    fn bind_all(&mut self, destinations: &[Destination<'_>]) -> Result<Vec<Binding>> {
        let names = destinations.iter().map(|destination| destination.table);
        let new: Vec<_> = names.clone().filter(|name| !self.described.contains_key(*name)).cloned().collect();
        if !new.is_empty() {
            self.describe_anew(&new)?;
        }
        let all = names.map(|name| self.described(name)).collect::<Result<Vec<_>>>()?;
        let names = all.iter().map(|described| &described.table.name);
        let triggers = self.reading(|target| check::triggers(&mut target.server.session, names))?;
        let mut bindings = Vec::new();
        for (destination, described) in destinations.iter().zip(&all) {
            let name = &described.table.name;
            // An account without this right is shown no triggers.
            let fires_triggers = !self.rights.on_table("TRIGGER", name) || triggers.contains_key(name);
            if let Some(Finding { problem, sql, .. }) = check::transactions(self, described)? {
                return Err(Error::new(ErrorKind::Setup, problem)
                    .in_table(name)
                    .with_fix(format_args!("run {}", sql[0])));
            }
            let (handle, may_upsert) = (self.bound.len(), !fires_triggers);
            self.bound.push(Bound::new(handle, &described.table, destination.layout, may_upsert));
            bindings.push(Binding { handle, fires_triggers, ..Binding::default() });
        }
        Ok(bindings)
    }

    /// Either statement waits for the rows of a transaction that may still commit.
    fn discard_rows(&mut self, table: &TableName) -> Result<()> {
        let has_triggers =
            !self.reading(|target| check::all_triggers(&mut target.server.session, [table]))?.is_empty();
        if self.rights.on_table("DROP", table) && !self.described(table)?.versioned && !has_triggers {
            self.end_transaction()?;
            return self.server.session.execute(&format!("TRUNCATE TABLE {}", Sql.table(table)));
        }
        self.ensure_transaction()?;
        self.pipeline.send(&mut self.server.session, &format!("DELETE FROM {}", Sql.table(table)), None);
        self.pipeline.settle(&mut self.server.session)
    }

    /// A locking read waits for the rows of a transaction that may still commit.
    fn await_loads(&mut self, table: &TableName) -> Result<()> {
        let all_rows = format!("SELECT COUNT(*) FROM {} LOCK IN SHARE MODE", Sql.table(table));
        self.reading(|target| target.server.session.query(&all_rows)).map(drop)
    }

    fn load(&mut self, handle: usize, _: Format) -> Result<Box<dyn Loader + '_>> {
        self.ensure_transaction()?;
        self.pipeline.count_steps(1);
        Ok(Box::new(Load { target: self, handle }))
    }

    fn attempt(&mut self, steps: &[Step<'_>]) -> Result<Vec<u64>> {
        let outcome = self.send_steps(steps, true);
        if !self.pipeline.take_misfire() {
            return outcome;
        }
        self.undo()?;
        self.send_steps(steps, false)
    }

    fn find(
        &mut self,
        handle: usize,
        columns: &[usize],
        values: &[Row<'_>],
        take: &mut dyn FnMut(Row<'_>) -> Result<()>,
    ) -> Result<()> {
        self.ensure_transaction()?;
        self.pipeline.settle(&mut self.server.session)?;
        find::find(&mut self.server.session, &self.bound[handle], columns, values, take)
    }

    fn undo(&mut self) -> Result<()> {
        if self.transaction != Transaction::Open {
            return self.rollback();
        }
        self.pipeline.abandon(&mut self.server.session)?;
        self.server.session.execute("ROLLBACK TO attempt")
    }

    fn rollback(&mut self) -> Result<()> {
        self.pipeline.abandon(&mut self.server.session)?;
        self.transaction = Transaction::None;
        self.server.session.execute("ROLLBACK")
    }

    fn commit(&mut self, commit: Commit<'_>) -> Result<()> {
        self.end_transaction()?;
        let flushes = commit.durability == Durability::Durable && self.syncing() == Syncing::ByFlush;
        let subscription = self.claimed.as_ref().expect("a subscription is claimed before it commits");
        progress::commit(&mut self.server.session, subscription, commit, flushes)
    }

    fn commit_rows(&mut self) -> Result<()> {
        self.end_transaction()?;
        match &self.employer {
            Some((subscription, claimant)) => progress::commit_for(&mut self.server, subscription, *claimant),
            None => self.server.session.execute("COMMIT"),
        }
    }
}

/// Inserts of many rows, prepared once, cost the server less than `LOAD DATA` does, and fail where that only warns.
struct Load<'a> {
    target: &'a mut MysqlTarget,
    handle: usize,
}

impl Loader for Load<'_> {
    fn write(&mut self, block: &RowBlock) -> Result<()> {
        let MysqlTarget { pipeline, server, bound, .. } = self.target;
        let changes: Vec<_> = block.rows().map(|new| Change::Insert { new }).collect();
        let step = Step { handle: self.handle, operation: Operation::Insert, changes: &changes };
        rows::send(pipeline, &mut server.session, bound, &[step], false)
    }

    fn finish(self: Box<Self>) -> Result<()> {
        self.target.pipeline.settle(&mut self.target.server.session)
    }
}
