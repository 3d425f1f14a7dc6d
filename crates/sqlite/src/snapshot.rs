//! One unchanging state of a database.
//!
//! In WAL mode that is a read transaction. With a rollback journal a reader keeps writers out, so
//! the file is copied, which is far quicker than delivering its rows, and the copy is read.

use parking_lot::Mutex;
use rusqlite::Connection;
use rusqlite::types::ValueRef;
use wakeline_core::contract::{Division, Format, Range, Snapshot};
use wakeline_core::{Blocks, Error, ErrorKind, Layout, Result, RowBlock, Stop, TableName};
use wakeline_sql::{Dialect, list, trigger};

use crate::catalog::Catalog;
use crate::codec;
use crate::connection::{Database, Query};
use crate::dialect::Sql;
use crate::fault::{Fault, Outcome};

pub const NULL_KEY: &str = "a row has NULL in its key, so changes cannot identify it";
pub const NULL_KEY_FIX: &str = "give such rows a key, or delete them";

pub struct SqliteSnapshot {
    connection: Mutex<Connection>,
    stop: Stop,
}

impl SqliteSnapshot {
    /// Takes over a connection, and runs `inspect` on the state that the snapshot will show.
    pub fn take<T>(
        database: Database,
        inspect: impl FnOnce(&Connection) -> Outcome<T>,
    ) -> Result<(T, Box<dyn Snapshot>)> {
        let (found, copy) = database.run(|connection| {
            connection.execute_batch("BEGIN")?;
            connection.has_row("SELECT 1 FROM sqlite_schema")?;
            Ok((inspect(connection)?, if connection.is_wal()? { None } else { Some(database.copy()?) }))
        })?;
        let connection = Mutex::new(copy.unwrap_or(database.connection));
        Ok((found, Box::new(Self { connection, stop: database.file.stop })))
    }

    pub fn view(database: Database) -> Result<Box<dyn Snapshot>> {
        Ok(Self::take(database, |_| Ok(()))?.1)
    }

    fn scan(
        &self,
        table: &TableName,
        layout: &Layout,
        take: &mut dyn FnMut(&RowBlock) -> Result<()>,
    ) -> Outcome<()> {
        let connection = self.connection.lock();
        // Alone, the quoted name of a missing column would be read as text.
        let columns = list(trigger::image(&Sql, "t", layout.names()));
        let mut statement =
            connection.prepare(&format!("SELECT {columns} FROM {} AS t", Sql.table(table)))?;
        let mut rows = statement.raw_query();
        let mut blocks = Blocks::new(|block| self.stop.check().and_then(|()| take(block)));
        while let Some(row) = rows.next()? {
            blocks.try_push_with(|bytes| -> Outcome<()> {
                for column in 0..layout.columns.len() {
                    let value = row.get_ref(column)?;
                    if value == ValueRef::Null && layout.key.contains(&column) {
                        let error = Error::new(ErrorKind::Data, NULL_KEY).with_fix(NULL_KEY_FIX);
                        return Err(error.in_column(&layout.columns[column].name).into());
                    }
                    codec::append(value, bytes);
                }
                Ok(())
            })?;
        }
        Ok(blocks.flush()?)
    }
}

impl Snapshot for SqliteSnapshot {
    fn divide(&self, table: &TableName) -> Result<Division> {
        let connection = self.connection.lock();
        let catalog = Catalog::around(&connection, &table.to_string())?;
        let estimated_rows = catalog.estimate_rows(&catalog.require(table)?.object)?;
        Ok(Division { ranges: vec![Range::ALL], estimated_rows })
    }

    /// There is one range, and no bulk format other than cells.
    fn read(
        &self,
        table: &TableName,
        layout: &Layout,
        _: Range,
        _: Format,
        take: &mut dyn FnMut(&RowBlock) -> Result<()>,
    ) -> Result<()> {
        // An error of the taker is about its own table.
        let mut refusal = None;
        let outcome = self
            .scan(table, layout, &mut |rows| take(rows).inspect_err(|error| refusal = Some(error.clone())));
        outcome.map_err(|Fault(error)| refusal.unwrap_or_else(|| error.in_table(table)))
    }
}
