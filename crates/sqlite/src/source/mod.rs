//! SQLite as a source: triggers append to a change table, and a stream reads it.

mod capture;
mod check;
mod emit;
mod install;
mod reader;
mod scratch;
mod stream;
mod tracer;
mod triggers;
mod walk;

use wakeline_core::contract::{
    self, Captured, ChangeStream, Identity, ListedTable, Retention, Snapshot, Source, Tracer,
};
use wakeline_core::{Finding, Layout, Offset, Position, Result, Table, TableName};

use crate::catalog::Catalog;
use crate::connection::{Database, File};
use crate::fault::Outcome;
use crate::snapshot::SqliteSnapshot;
pub use capture::{Capture, is_change_table, mark_origin};
use install::Installed;
pub use triggers::Tap;

pub struct SqliteSource {
    database: Database,
    identity: Identity,
    capture: Capture,
}

impl SqliteSource {
    pub fn open(file: File, capture: &str) -> Result<Self> {
        Ok(Self { database: file.open()?, identity: file.identity(), capture: Capture::new(capture) })
    }

    fn inspect<T>(&self, work: impl FnOnce(&Installed<'_>) -> Outcome<T>) -> Result<T> {
        self.database.read(|connection| work(&Installed::load(connection, &self.capture)?))
    }
}

impl contract::Database for SqliteSource {
    fn identity(&self) -> &Identity {
        &self.identity
    }

    fn list(&mut self) -> Result<Vec<ListedTable>> {
        self.database.read(|connection| Catalog::load(connection)?.list())
    }

    fn describe(&mut self, tables: &[TableName]) -> Result<Vec<Option<Table>>> {
        self.inspect(|installed| installed.catalog.describe(tables, |table| installed.lineage(table)))
    }

    fn view(&mut self) -> Result<Box<dyn Snapshot>> {
        SqliteSnapshot::view(self.database.file.open()?)
    }
}

impl Source for SqliteSource {
    fn check(&mut self, tables: &[Captured]) -> Result<Vec<Finding>> {
        self.inspect(|installed| check::findings(&self.database, &installed.catalog, tables))
    }

    fn apply_fix(&mut self, statements: &[String]) -> Result<()> {
        self.database
            .run(|connection| statements.iter().try_for_each(|sql| Ok(connection.execute_batch(sql)?)))
    }

    fn oldest(&mut self) -> Result<Option<Position>> {
        self.database.read(|connection| self.capture.oldest(connection))
    }

    fn install(&mut self, tables: &[Captured]) -> Result<()> {
        // Looking first spares the application a write lock when there is nothing to do.
        if self.inspect(|installed| installed.is_current(tables))? {
            return Ok(());
        }
        self.database.write(|connection| Installed::load(connection, &self.capture)?.install(tables))
    }

    fn teardown(&mut self, only: Option<&[TableName]>) -> Result<Vec<String>> {
        self.database.write(|connection| Installed::load(connection, &self.capture)?.remove(only))?;
        Ok(Vec::new())
    }

    fn stream(&mut self, tables: &[Captured], from: &Position) -> Result<Box<dyn ChangeStream>> {
        Ok(Box::new(stream::Stream::open(self.database.file.open()?, &self.capture, tables, from)?))
    }

    fn prove(&mut self, position: &Position) -> Result<()> {
        self.database.read(|connection| self.capture.prove(connection, position))
    }

    fn barrier(&mut self) -> Result<Offset> {
        Ok(self.database.read(|connection| self.capture.newest(connection))?.offset)
    }

    fn snapshot(&mut self, _: &[TableName]) -> Result<(Position, Box<dyn Snapshot>)> {
        SqliteSnapshot::take(self.database.file.open()?, |connection| self.capture.newest(connection))
    }

    fn tracer(&mut self) -> Option<&mut dyn Tracer> {
        Some(self)
    }

    fn retention(&mut self) -> Result<Retention> {
        let held_bytes = self.database.read(|connection| self.capture.held_bytes(connection))?;
        Ok(Retention { held_bytes, ..Retention::default() })
    }
}

/// A lineage is the number and the columns in a table's triggers, and empty while they are not the ones it needs.
pub fn interruption(earlier: &Table, later: &Table, layout: &Layout) -> Option<String> {
    if let Some((then, now)) = Tap::of(earlier).zip(Tap::of(later)).filter(|(then, now)| then.id == now.id) {
        let has_moved =
            |name: &&str| then.slot(name).zip(now.slot(name)).is_some_and(|(then, now)| then != now);
        return layout
            .names()
            .find(has_moved)
            .map(|name| format!("column {name} was replaced by another of that name"));
    }
    let unique_index_only_in = |one: &Table, other: &Table| {
        let absent = |native| !other.indexes.iter().any(|index| index.unique && &index.native == native);
        one.indexes.iter().find(|index| index.unique && absent(&index.native)).map(|index| index.name.clone())
    };

    let cause = if let Some(name) =
        layout.names().find(|name| earlier.column(name).is_some() && later.column(name).is_none())
    {
        format!("column {name} was dropped or renamed")
    } else if let Some(index) = unique_index_only_in(later, earlier) {
        format!("unique index {index} was created, and REPLACE may have removed rows through it unseen")
    } else if let Some(index) = unique_index_only_in(earlier, later) {
        format!("unique index {index} was dropped, so the capture triggers had to be replaced")
    } else {
        "its capture triggers were lost or replaced, as when a table is rebuilt".into()
    };
    Some(cause)
}
