//! PostgreSQL as a target.
//!
//! Where the account may, the session runs as a replica, which switches off the application's
//! triggers and foreign keys: the source has run them already. Commits do not wait for the disk
//! unless they must be durable. A crash then takes back data and position together.

mod alter;
mod bound;
mod check;
mod design;
mod handover;
mod link;
mod load;
mod peer;
mod pipeline;
mod progress;

use std::sync::Arc;

use wakeline_core::contract::{
    Alteration, Binding, Blueprint, Commit, Destination, Format, Loader, Step, StoredProgress, Target,
    Widening,
};
use wakeline_core::{Column, Finding, Result, Row, Stop, Table, TableName};
use wakeline_sql::Dialect;
use wakeline_sql::names::Names;
use wakeline_sql::statement::pad_lsns;

use crate::catalog::{Described, TABLE_OID};
use crate::connection::Address;
use crate::database::{Server, database_through_server};
use crate::dialect::{Sql, own_rows};
use bound::Bound;
use check::Effects;
use peer::GUARD;
use pipeline::Statements;
use progress::Claim;

const BEGIN: &str = "BEGIN; SET CONSTRAINTS ALL DEFERRED";

pub struct PostgresTarget {
    server: Server,
    as_replica: bool,
    bound: Vec<Bound>,
    statements: Statements,
    transaction: Transaction,
    /// What opens a transaction that writes rows.
    begin: String,
    claim: Option<Claim>,
    /// The subscription and the claimant that it works for.
    employer: Option<(String, u64)>,
    names: Names,
}

database_through_server!(PostgresTarget);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Transaction {
    None,
    /// It holds one attempt and nothing else, so it needs no savepoint.
    FirstAttempt,
    Open,
    /// The last attempt lies behind a savepoint.
    Saved,
}

impl PostgresTarget {
    pub fn open(address: &Arc<Address>, stop: &Stop) -> Result<Self> {
        let server = Server::open(address, "", stop)?;
        server
            .session
            .execute("SET synchronous_commit = off; SET lock_timeout = 0; SET random_page_cost = 1.1")?;
        server.session.permits("SET session_replication_role = replica")?;
        Ok(Self {
            as_replica: server
                .session
                .value("SELECT current_setting('session_replication_role') = 'replica'", &[])?,
            server,
            bound: Vec::new(),
            statements: Statements::new(),
            transaction: Transaction::None,
            begin: BEGIN.into(),
            claim: None,
            employer: None,
            names: Names::default(),
        })
    }

    fn ensure_transaction(&mut self) -> Result<()> {
        match std::mem::replace(&mut self.transaction, Transaction::Open) {
            Transaction::None => self.server.session.execute(&self.begin),
            _ => Ok(()),
        }
    }

    /// Without a transaction, the server would log a warning.
    fn end(&mut self, how: &str) -> Result<()> {
        match std::mem::replace(&mut self.transaction, Transaction::None) {
            Transaction::None => Ok(()),
            _ => self.server.session.execute(how),
        }
    }

    fn look_at(&self, destinations: &[Destination<'_>]) -> Result<Vec<(Arc<Described>, Effects)>> {
        let described = self.server.described(&destinations.iter().map(|it| it.table).collect::<Vec<_>>())?;
        let effects = Effects::of(self, &described.iter().map(|it| it.lineage.oid).collect::<Vec<_>>())?;
        Ok(described.into_iter().zip(effects).collect())
    }

    fn own_rows(&self, table: &TableName) -> Result<String> {
        let partitioned =
            format!("SELECT EXISTS (SELECT FROM pg_class WHERE oid = {TABLE_OID} AND relkind = 'p')");
        Ok(own_rows(table, self.server.session.value(&partitioned, &[&table.schema, &table.name])?))
    }
}

impl Target for PostgresTarget {
    fn design(&mut self, name: &TableName, source: &Table) -> Result<Blueprint> {
        design::design(&self.server, self.as_replica, &mut self.names, name, source)
    }

    fn check(&mut self, missing: &[&Blueprint], existing: &[Destination<'_>]) -> Result<Vec<Finding>> {
        check::check(self, missing, existing)
    }

    fn is_empty(&mut self, table: &TableName) -> Result<bool> {
        let (session, query) =
            (&self.server.session, format!("SELECT NOT EXISTS (SELECT FROM {})", self.own_rows(table)?));
        session.tentatively("BEGIN; SET LOCAL lock_timeout = '2s'", || session.value(&query, &[]))
    }

    fn progress(&mut self, subscription: &str) -> Result<Option<StoredProgress>> {
        progress::read(&self.server.session, subscription)
    }

    fn subscriptions(&mut self) -> Result<Vec<String>> {
        progress::list(&self.server.session)
    }

    fn claim(&mut self, subscription: &str) -> Result<StoredProgress> {
        let (claim, stored) = Claim::take(&self.server.session, subscription)?;
        self.claim = Some(claim);
        Ok(stored)
    }

    fn claimant(&mut self) -> Result<u64> {
        match self.employer {
            Some((_, claimant)) => Ok(claimant),
            None => {
                self.server.session.value("SELECT pg_catalog.pg_backend_pid()", &[]).map(|id: i32| id as u64)
            }
        }
    }

    fn work_for(&mut self, subscription: &str, claimant: u64) -> Result<()> {
        self.employer = Some((subscription.into(), claimant));
        Ok(())
    }

    /// A replication origin would take more rights than a logical message does.
    fn set_origin(&mut self, origin: &str) -> Result<()> {
        if self.server.session.value("SELECT current_setting('wal_level') = 'logical'", &[])? {
            let [prefix, origin] = [crate::ORIGIN_MESSAGE, origin].map(|text| Sql.literal(text));
            self.begin =
                format!("{BEGIN}; SELECT pg_catalog.pg_logical_emit_message(true, {prefix}, {origin}::text)");
        }
        Ok(())
    }

    fn teardown(&mut self, subscription: &str) -> Result<()> {
        progress::forget(&self.server.session, subscription)
    }

    fn alter(&mut self, table: &Table, alteration: &Alteration) -> Result<Vec<String>> {
        alter::statements(&self.server.session, table, alteration)
    }

    fn execute(&mut self, statements: &[String]) -> Result<()> {
        // The default of 64 MB makes index builds spill early.
        let more_memory = "SELECT set_config('maintenance_work_mem', '256MB', true)
            WHERE pg_size_bytes(current_setting('maintenance_work_mem')) < pg_size_bytes('256MB')";
        let is_new = std::mem::replace(&mut self.transaction, Transaction::Open) == Transaction::None;
        let opening = is_new.then_some(&*self.begin).into_iter().chain([more_memory]);
        let all: Vec<&str> = opening.chain(statements.iter().map(String::as_str)).collect();
        self.server.session.execute_each(&all).map_err(|(_, error)| error)
    }

    fn widening(&self, table: &TableName, columns: &[&Column]) -> Widening {
        let padded = |name: &str| format!("decode('000000000000', 'hex') || {name}");
        Widening { alter: Vec::new(), pad: pad_lsns(&Sql, table, columns, padded) }
    }

    fn bind_all(&mut self, destinations: &[Destination<'_>]) -> Result<Vec<Binding>> {
        assert!(self.transaction == Transaction::None, "tables are bound between transactions");
        let mut bindings = Vec::new();
        for (destination, (described, effects)) in destinations.iter().zip(self.look_at(destinations)?) {
            let bound = Bound::new(&described, destination.layout, !effects.children.is_empty())?;
            bindings.push(Binding {
                handle: self.bound.len(),
                parents: effects.parents,
                children: effects.children,
                fires_triggers: !effects.triggers.is_empty(),
                takes_dump: bound.columns.iter().all(|column| column.portable_binary),
            });
            self.bound.push(bound);
        }
        Ok(bindings)
    }

    fn discard_rows(&mut self, table: &TableName) -> Result<()> {
        self.ensure_transaction()?;
        let rows = self.own_rows(table)?;
        let may_truncate = format!(
            "SELECT has_table_privilege({TABLE_OID}, 'TRUNCATE') AND NOT EXISTS (SELECT FROM pg_constraint WHERE confrelid = {TABLE_OID})
               AND NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = {TABLE_OID} AND tgname = '{GUARD}')"
        );
        let session = &self.server.session;
        if session.value(&may_truncate, &[&table.schema, &table.name])? {
            return session.execute(&format!("TRUNCATE {rows}"));
        }
        session.execute(&format!("LOCK TABLE {rows} IN EXCLUSIVE MODE; DELETE FROM {rows}"))
    }

    fn await_loads(&mut self, table: &TableName) -> Result<()> {
        self.ensure_transaction()?;
        self.server.session.execute(&format!("LOCK TABLE {} IN SHARE MODE", self.own_rows(table)?))
    }

    fn load(&mut self, handle: usize, format: Format) -> Result<Box<dyn Loader + '_>> {
        self.ensure_transaction()?;
        Ok(Box::new(load::Load::start(&self.server.session, &self.bound[handle], format)?))
    }

    fn attempt(&mut self, steps: &[Step<'_>]) -> Result<Vec<u64>> {
        let (opening, next) = match self.transaction {
            Transaction::None => (self.begin.as_str(), Transaction::FirstAttempt),
            Transaction::FirstAttempt | Transaction::Open => ("SAVEPOINT attempt", Transaction::Saved),
            Transaction::Saved => ("RELEASE attempt; SAVEPOINT attempt", Transaction::Saved),
        };
        let session = &self.server.session;
        let requests = self.statements.plan(session, &self.bound, steps)?;
        self.transaction = next;
        self.statements.send(session, opening, &requests)
    }

    fn find(
        &mut self,
        handle: usize,
        columns: &[usize],
        values: &[Row<'_>],
        take: &mut dyn FnMut(Row<'_>) -> Result<()>,
    ) -> Result<()> {
        self.ensure_transaction()?;
        pipeline::find(&self.server.session, &self.bound[handle].for_finding(columns), values, take)
    }

    fn undo(&mut self) -> Result<()> {
        if self.transaction == Transaction::Saved {
            return self.server.session.execute("ROLLBACK TO attempt");
        }
        assert!(self.transaction == Transaction::FirstAttempt, "only an attempt can be undone");
        self.rollback()
    }

    fn rollback(&mut self) -> Result<()> {
        self.end("ROLLBACK")
    }

    fn commit(&mut self, commit: Commit<'_>) -> Result<()> {
        let begun = std::mem::replace(&mut self.transaction, Transaction::None) != Transaction::None;
        self.claim
            .as_ref()
            .expect("a subscription is claimed before it commits")
            .commit(&self.server.session, begun, commit)
            .inspect_err(|_| self.transaction = Transaction::Open)
    }

    fn commit_rows(&mut self) -> Result<()> {
        match self.employer.as_ref().filter(|_| self.transaction != Transaction::None) {
            None => self.end("COMMIT"),
            Some((subscription, claimant)) => {
                progress::commit_for(&self.server.session, subscription, *claimant)?;
                self.transaction = Transaction::None;
                Ok(())
            }
        }
    }
}
