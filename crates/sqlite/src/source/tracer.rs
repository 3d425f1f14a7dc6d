//! Following DDL that leaves a table its triggers.
//!
//! SQLite rewrites the triggers when it renames a table or a column, so they tell the new names. After
//! `ADD COLUMN` they go on logging the other columns. Every row in which the new one has left its
//! default is therefore in the change table, unread, and its last entry can be completed from the table.

use rusqlite::Connection;
use rusqlite::types::Value;
use wakeline_core::contract::{Captured, ChangeStream, Descent, Earlier, Former, Provenance, Source, Tracer};
use wakeline_core::upgrade::Fill;
use wakeline_core::{Cell, Column, Position, Result, Row, Table, TableName};
use wakeline_sql::change_table::{Entry, value_column};
use wakeline_sql::list;

use super::SqliteSource;
use super::capture::Capture;
use super::triggers::Tap;
use crate::catalog::Catalog;
use crate::connection::Query;
use crate::definition::Definition;
use crate::dialect::{STRICT_ANY, quote};
use crate::fault::Outcome;
use crate::{codec, tokens};

/// Completing more entries than this would keep the application waiting.
pub const MOST_COMPLETED: i64 = 200_000;

impl Tap {
    /// The number, then the columns.
    pub fn lineage(&self) -> String {
        format!("{} {}", self.id, list(self.columns.iter().map(|name| quote(name))))
    }

    /// The tap that a table had when it was described.
    pub fn of(table: &Table) -> Option<Self> {
        let tokens = tokens::split(&table.lineage);
        let columns = tokens.iter().filter_map(|token| tokens::identifier(token)).collect();
        Some(Self { id: tokens.first()?.parse().ok()?, table: table.name.name.clone(), columns })
    }

    /// Takes the names that the insert trigger has now.
    pub fn follow_renames(&mut self, catalog: &Catalog<'_>, capture: &Capture) {
        let name = format!("{}insert", self.prefix(capture));
        let Some(trigger) = catalog.named(&name) else { return };
        let tokens = tokens::split(&trigger.sql);
        let logged = tokens.windows(3).filter(|it| it[..2] == ["NEW", "."]);
        let columns: Vec<String> = logged.filter_map(|it| tokens::identifier(it[2])).collect();
        if columns.len() == self.columns.len() {
            (self.table, self.columns) = (trigger.table.clone(), columns);
        }
    }

    /// The same tap, logging the columns that have been added too, if their defaults are known.
    pub fn widened(&self, definition: &Definition) -> Option<Self> {
        let added = definition.table.columns.iter().skip_while(|column| self.slot(&column.name).is_some());
        let mut widened = self.clone();
        for column in added {
            first_value(column).filter(|_| self.slot(&column.name).is_none())?;
            widened.columns.push(column.name.clone());
        }
        Some(widened)
    }

    /// Gives this tap's entries the values of the columns after the first `width`.
    pub fn complete(
        &self,
        connection: &Connection,
        capture: &Capture,
        definition: &Definition,
        width: usize,
    ) -> Outcome<()> {
        let (changes, table, id) = (&capture.changes.name, quote(&self.table), self.id);
        let identity: Vec<String> =
            definition.identity_names().filter_map(|name| self.slot(name)).map(value_column).collect();
        let parts = definition.identity.parts.iter().zip(&identity);
        let matches: Vec<_> = parts.map(|(part, slot)| part.equals("t", &format!("logged.{slot}"))).collect();
        let row = format!("FROM {table} AS t WHERE {}", matches.join(" AND "));
        let last = format!(
            "SELECT max(seq) FROM {changes} WHERE source = {id} AND entry IN ({}, {}) GROUP BY {}",
            Entry::Insert as u8,
            Entry::After as u8,
            identity.join(", ")
        );
        for (slot, name) in self.columns.iter().enumerate().skip(width) {
            let (value, column) = (value_column(slot), quote(name));
            let first = definition.column(name).and_then(first_value);
            connection.change(&format!("UPDATE {changes} SET {value} = ?1 WHERE source = {id}"), [first])?;
            let update = format!("UPDATE {changes} AS logged SET {value} = (SELECT t.{column} {row})");
            connection.change(&format!("{update} WHERE seq IN ({last}) AND EXISTS (SELECT 1 {row})"), [])?;
        }
        Ok(())
    }
}

/// What a column that is added like this holds in the rows that were there. SQLite itself is asked.
fn first_value(column: &Column) -> Option<Value> {
    let native = if column.native == STRICT_ANY { "" } else { &column.native };
    let default = column.default.as_ref().map_or("", |default| &default.native);
    let trial = Connection::open_in_memory().ok().filter(|_| column.generated.is_none())?;
    trial.execute_batch("CREATE TABLE t (a); INSERT INTO t VALUES (1)").ok()?;
    trial.execute(&format!("ALTER TABLE t ADD b {native} {default}"), []).ok()?;
    trial.query_row("SELECT b FROM t", [], |row| row.get(0)).ok()
}

fn fill(column: &Column) -> Option<Fill> {
    let mut row = Vec::new();
    codec::append((&first_value(column)?).into(), &mut row);
    Some(if let Cell::Value(cell) = Row(&row).cell(0) { Fill::Cell(cell.into()) } else { Fill::Null })
}

fn descent(earlier: &Table, later: &Table) -> Descent {
    let Some((then, now)) = Tap::of(earlier).zip(Tap::of(later)).filter(|(then, now)| then.id == now.id)
    else {
        return Descent::by_name(earlier, later, Provenance::Changed);
    };
    if then.columns.is_empty() {
        return Descent::by_name(earlier, later, Provenance::Kept);
    }
    let provenance = |column: &Column| match now.slot(&column.name).map(|slot| then.columns.get(slot)) {
        Some(Some(name)) if earlier.column(name).is_some_and(|it| it.native == column.native) => {
            Provenance::Kept(name.clone())
        }
        Some(Some(name)) => Provenance::Changed(name.clone()),
        Some(None) => Provenance::Added(fill(column)),
        None => Provenance::Added(None),
    };
    Descent { columns: later.columns.iter().map(provenance).collect(), ..Descent::default() }
}

impl Tracer for SqliteSource {
    fn new_names(&mut self, tables: &[&Earlier], _: &Position) -> Result<Vec<Option<TableName>>> {
        self.inspect(|installed| {
            let name = |earlier: &&Earlier| {
                let id = Tap::of(&earlier.captured.table)?.id;
                let tap = installed.taps.iter().find(|tap| tap.id == id)?;
                installed.catalog.find(&tap.table).map(|table| TableName::new("", &table.name))
            };
            Ok(tables.iter().map(name).collect())
        })
    }

    fn trace(&mut self, tables: &[(&Earlier, &Table)], _: &Position) -> Result<Vec<Descent>> {
        Ok(tables.iter().map(|(earlier, later)| descent(&earlier.captured.table, later)).collect())
    }

    /// Entries have no shape of their own.
    fn stream_since(
        &mut self,
        tables: &[Captured],
        _: &[Former],
        from: &Position,
    ) -> Result<Box<dyn ChangeStream>> {
        self.stream(tables, from)
    }
}
