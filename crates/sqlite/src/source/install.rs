//! Installing, verifying and removing a capture's triggers.
//!
//! A table counts as captured only while its triggers are, to the letter, those that its present
//! definition needs. A migration may rebuild a table and put the old triggers back, so the table
//! must also be older than the capture's register, which each installation creates anew.

use rusqlite::Connection;
use wakeline_core::contract::Captured;
use wakeline_core::{Result, TableName};

use super::capture::{Capture, MOST_VALUES};
use super::tracer::MOST_COMPLETED;
use super::triggers::Tap;
use crate::catalog::{Catalog, Kind, Object};
use crate::connection::Query;
use crate::definition::Definition;
use crate::dialect::{quote, same};
use crate::fault::{Fault, Outcome, setup};

const REGISTER: &str = "tables";

/// What a capture has in a database.
pub struct Installed<'c> {
    pub catalog: Catalog<'c>,
    capture: &'c Capture,
    pub taps: Vec<Tap>,
    /// The register's rank, if the capture's tables are all there.
    since: Option<i64>,
}

/// The columns that must be logged: those of interest, then what else identifies a row.
pub fn logged_columns(definition: &Definition, captured: &Captured) -> Result<Vec<String>> {
    definition.require_identity()?;
    let mut names: Vec<String> =
        definition.columns_of(&captured.layout)?.iter().map(|column| column.name.clone()).collect();
    for name in definition.identity_names() {
        if !names.iter().any(|known| known == name) {
            names.push(name.into());
        }
    }
    if names.len() > MOST_VALUES {
        let cause = format!("it needs {} values logged, and at most {MOST_VALUES} can be", names.len());
        return Err(setup(cause, "register fewer columns").in_table(&definition.table.name));
    }
    Ok(names)
}

impl<'c> Installed<'c> {
    pub fn load(connection: &'c Connection, capture: &'c Capture) -> Outcome<Self> {
        let catalog = Catalog::load(connection)?;
        let whole = capture.oldest(connection)?.is_some();
        let register = catalog.find(&capture.name(REGISTER)).filter(|_| whole);
        let mut taps: Vec<Tap> = Vec::new();
        if let Some(register) = register {
            let sql = format!(
                "SELECT id, table_name, column_name FROM {} ORDER BY id, slot",
                quote(&register.name)
            );
            for (id, table, column) in connection.all(&sql, [], |row| row.try_into())? {
                match taps.last_mut() {
                    Some(tap) if tap.id == id => tap.columns.push(column),
                    _ => taps.push(Tap { id, table, columns: vec![column] }),
                }
            }
        }
        taps.iter_mut().for_each(|tap| tap.follow_renames(&catalog, capture));
        Ok(Self { since: register.map(|register| register.rank), catalog, capture, taps })
    }

    fn objects(&self) -> impl Iterator<Item = &Object> {
        self.catalog.objects.iter().filter(|object| self.capture.owns(&object.name))
    }

    fn object(&self, name: &str) -> Option<&Object> {
        self.catalog.named(name)
    }

    /// How the table is captured, if it still is.
    pub fn tap(&self, definition: &Definition) -> Option<&Tap> {
        let is_intact = |tap: &&Tap| {
            let fittings = tap.fittings(self.capture, definition);
            fittings
                .iter()
                .all(|fitting| self.object(&fitting.name).is_some_and(|found| found.sql == fitting.sql))
        };
        let tap = self.taps.iter().filter(|tap| tap.table == definition.object.name).find(is_intact)?;
        (definition.object.rank < self.since?).then_some(tap)
    }

    pub fn lineage(&self, definition: &Definition) -> String {
        self.tap(definition).map(Tap::lineage).unwrap_or_default()
    }

    /// For each table, the tap to keep or else a new one. One that logs more than is needed is
    /// kept, since replacing it would void every copy.
    fn plan(&self, tables: &[Captured]) -> Outcome<Vec<(Definition, Tap)>> {
        let mut plan: Vec<(Definition, Tap)> = Vec::new();
        for captured in tables {
            let definition = self.catalog.require(&captured.table.name)?;
            if plan.iter().any(|(_, tap)| tap.table == definition.object.name) {
                let error = setup("it is registered twice", "spell its name the same way everywhere");
                return Err(error.in_table(&captured.table.name).into());
            }
            let columns = logged_columns(&definition, captured)?;
            let kept = match self.tap(&definition) {
                Some(tap) if captured.all_columns && self.backlog()? <= MOST_COMPLETED => {
                    tap.widened(&definition).or(Some(tap.clone()))
                }
                kept => kept.cloned(),
            };
            let tap = match kept {
                Some(tap) if columns.iter().all(|column| tap.slot(column).is_some()) => tap,
                // Random, so that neither a teardown nor a restored file brings a number back.
                _ => Tap { id: fastrand::i64(1..1 << 47), table: definition.object.name.clone(), columns },
            };
            plan.push((definition, tap));
        }
        Ok(plan)
    }

    fn backlog(&self) -> Outcome<i64> {
        let connection = self.catalog.connection;
        Ok(connection.number(&self.capture.changes.last())? - self.capture.floor(connection)?.unwrap_or(0))
    }

    /// The triggers and indexes that belong to none of the planned taps.
    fn strays(&self, plan: &[(Definition, Tap)]) -> impl Iterator<Item = &Object> {
        let prefixes: Vec<String> = plan.iter().map(|(_, tap)| tap.prefix(self.capture)).collect();
        let is_planned = move |name: &str| prefixes.iter().any(|prefix| name.starts_with(prefix));
        self.objects().filter(move |object| object.kind != Kind::Table && !is_planned(&object.name))
    }

    pub fn is_current(&self, tables: &[Captured]) -> Outcome<bool> {
        let plan = self.plan(tables)?;
        Ok(self.since.is_some()
            && plan.len() == self.taps.len()
            && plan.iter().all(|(_, tap)| self.taps.contains(tap))
            && self.strays(&plan).next().is_none())
    }

    pub fn install(&self, tables: &[Captured]) -> Outcome<()> {
        let (connection, plan) = (self.catalog.connection, self.plan(tables)?);
        let width = plan.iter().map(|(_, tap)| tap.columns.len()).max().unwrap_or(1);
        if self.since.is_some() {
            self.drop_all(self.strays(&plan))?;
            self.capture.widen(connection, width)?;
        } else {
            self.drop_all(self.objects())?;
            self.capture.create(connection, width)?;
        }
        self.capture.mark(connection)?;
        let register = quote(&self.capture.name(REGISTER));
        connection.execute_batch(&format!(
            "DROP TABLE IF EXISTS {register};
             CREATE TABLE {register} (id INTEGER, slot INTEGER, table_name TEXT, column_name TEXT)"
        ))?;
        for (definition, tap) in &plan {
            for (column, slot) in tap.columns.iter().zip(0_i64..) {
                connection.change(
                    &format!("INSERT INTO {register} VALUES (?1, ?2, ?3, ?4)"),
                    (tap.id, slot, &tap.table, column),
                )?;
            }
            if let Some(narrower) = self.taps.iter().find(|old| old.id == tap.id && *old != tap) {
                let prefix = tap.prefix(self.capture);
                self.drop_all(self.objects().filter(|object| object.name.starts_with(&prefix)))?;
                tap.complete(connection, self.capture, definition, narrower.columns.len())?;
            }
            if !self.taps.contains(tap) {
                self.fit(definition, tap).map_err(|Fault(error)| error.in_table(&definition.table.name))?;
            }
        }
        Ok(())
    }

    fn fit(&self, definition: &Definition, tap: &Tap) -> Outcome<()> {
        let fittings = tap.fittings(self.capture, definition);
        definition.keeping_writable(self.catalog.connection, fittings.iter().map(|fitting| &*fitting.sql))
    }

    /// The capture's `AFTER` triggers that a newer trigger of the application fires ahead of.
    pub fn overtaken(&self, definition: &Definition) -> Vec<&Object> {
        let newest =
            self.catalog.application_triggers(&definition.object.name).map(|trigger| trigger.rank).max();
        let fittings =
            self.tap(definition).map(|tap| tap.fittings(self.capture, definition)).unwrap_or_default();
        let triggers = fittings
            .iter()
            .filter(|fitting| fitting.fires_after)
            .filter_map(|fitting| self.object(&fitting.name));
        triggers.filter(|trigger| Some(trigger.rank) < newest).collect()
    }

    /// Makes overtaken triggers the newest again, so that changes are logged as they happen.
    pub fn take_lead(&self, table: &TableName) -> Outcome<()> {
        let Some(definition) = self.catalog.definition(table)? else { return Ok(()) };
        for trigger in self.overtaken(&definition) {
            self.drop_all([trigger].into_iter())?;
            self.catalog.connection.execute(&trigger.sql, [])?;
        }
        Ok(())
    }

    /// A renamed table may go by either name.
    pub fn remove(&self, only: Option<&[TableName]>) -> Outcome<()> {
        let Some(names) = only else { return self.drop_all(self.objects()) };
        let is_named = |table: &str| names.iter().any(|name| same(&name.to_string(), table));
        for tap in self.taps.iter().filter(|tap| is_named(&tap.table)) {
            let prefix = tap.prefix(self.capture);
            self.drop_all(self.objects().filter(|object| object.name.starts_with(&prefix)))?;
            let register = quote(&self.capture.name(REGISTER));
            self.catalog.connection.change(&format!("DELETE FROM {register} WHERE id = ?1"), [tap.id])?;
        }
        self.drop_all(self.objects().filter(|object| object.kind != Kind::Table && is_named(&object.table)))
    }

    fn drop_all<'o>(&self, objects: impl Iterator<Item = &'o Object>) -> Outcome<()> {
        for object in objects {
            let kind = match object.kind {
                Kind::Trigger => "TRIGGER",
                Kind::Index => "INDEX",
                _ => "TABLE",
            };
            self.catalog.connection.execute(&format!("DROP {kind} IF EXISTS {}", quote(&object.name)), [])?;
        }
        Ok(())
    }
}
