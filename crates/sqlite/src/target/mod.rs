//! SQLite as a target.
//!
//! The source has already run its triggers and cascades, and their effects arrive as changes, so
//! this connection runs neither.

mod alter;
mod check;
mod design;
mod handover;
mod peer;
mod relay;
mod writer;

use rusqlite::Connection;
use rusqlite::config::DbConfig;
use wakeline_core::contract::{
    self, Alteration, Binding, Blueprint, Commit, Destination, Durability, Format, Identity, ListedTable,
    Loader, Snapshot, Step, StoredProgress, Target, Widening,
};
use wakeline_core::{Column, Error, ErrorKind, Finding, Result, Row, RowBlock, Table, TableName};
use wakeline_sql::Dialect;
use wakeline_sql::names::Names;
use wakeline_sql::progress::{ProgressSql, overtaken};
use wakeline_sql::statement::pad_lsns;

use crate::catalog::Catalog;
use crate::connection::{Database, File, Query};
use crate::dialect::Sql;
use crate::fault::{Outcome, setup};
use crate::snapshot::SqliteSnapshot;
use relay::Relay;
use writer::Writer;

pub struct SqliteTarget {
    database: Database,
    identity: Identity,
    progress: ProgressSql,
    subscription: Option<String>,
    /// Whether a commit leaves syncing the write-ahead log to [`Self::sync`].
    syncs_later: bool,
    /// Whether the savepoint of the last attempt is still open.
    attempting: bool,
    relay: Relay,
    writers: Vec<Writer>,
    index_names: Names,
}

impl SqliteTarget {
    pub fn open(file: File) -> Result<Self> {
        let mut target = Self {
            database: Database::absent(&file)?,
            identity: file.identity(),
            progress: ProgressSql::new(&Sql),
            subscription: None,
            syncs_later: false,
            attempting: false,
            relay: Relay::default(),
            writers: Vec::new(),
            index_names: Names::default(),
        };
        target.notice_file()?;
        Ok(target)
    }

    /// Opens the file once it exists.
    fn notice_file(&mut self) -> Result<()> {
        if self.database.is_absent() && !matches!(self.database.file.path.try_exists(), Ok(false)) {
            self.adopt(self.database.file.open()?)?;
        }
        Ok(())
    }

    /// A rollback journal is only safe if every commit syncs it. A write-ahead log that is not
    /// synced loses its latest commits, but never tears one.
    fn adopt(&mut self, database: Database) -> Result<()> {
        self.syncs_later = database.run(|connection| {
            connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER, false)?;
            let wal = connection.is_wal()?;
            connection.pragma_update(None, "synchronous", if wal { "NORMAL" } else { "EXTRA" })?;
            connection.pragma_update(None, "cache_size", -32 << 10)?;
            Ok(wal)
        })?;
        self.database = database;
        Ok(())
    }

    fn inspect<T>(&mut self, work: impl FnOnce(&Catalog<'_>) -> Outcome<T>) -> Result<T> {
        self.notice_file()?;
        self.database.read(|connection| work(&Catalog::load(connection)?))
    }

    /// For work that needs only these tables' definitions.
    fn inspect_tables<T>(
        &mut self,
        tables: &[TableName],
        work: impl FnOnce(&Catalog<'_>) -> Outcome<T>,
    ) -> Result<T> {
        let [table] = tables else { return self.inspect(work) };
        self.notice_file()?;
        self.database.read(|connection| work(&Catalog::around(connection, &table.to_string())?))
    }

    /// Opens the transaction if need be, and makes the last attempt final.
    fn begin(&mut self) -> Result<()> {
        if !self.database.connection.is_autocommit() {
            if std::mem::take(&mut self.attempting) {
                self.database.connection.change("RELEASE attempt", [])?;
            }
            return Ok(());
        }
        if self.database.file.path.metadata().map_or(self.database.is_absent(), |file| file.len() == 0) {
            let database = self.database.file.create()?;
            database.run(|connection| Ok(connection.execute_batch("PRAGMA journal_mode = WAL")?))?;
            self.adopt(database)?;
        }
        self.notice_file()?;
        self.attempting = false;
        self.relay.reset();
        self.database.run(|connection| connection.change("BEGIN IMMEDIATE", []).map(drop))
    }

    /// Like [`Self::begin`], before writing to the application's tables.
    fn begin_rows(&mut self) -> Result<()> {
        self.begin()?;
        Ok(self.relay.open(&self.database.connection)?)
    }

    /// Commits after `last`, or takes the whole transaction back.
    fn end<T>(&mut self, last: impl FnOnce(&Connection, &ProgressSql) -> Outcome<T>) -> Result<T> {
        self.begin()?;
        let outcome = self.database.run(|connection| {
            let result = last(connection, &self.progress)?;
            self.relay.close(connection)?;
            connection.change("COMMIT", [])?;
            self.relay.committed();
            Ok(result)
        });
        self.rollback()?;
        outcome
    }

    /// Every commit is in the write-ahead log, or was synced by the checkpoint that took it out.
    /// SQLite keeps no lock on that file, so opening it here does no harm.
    fn sync(&self) -> Result<()> {
        let mut log = self.database.file.path.clone().into_os_string();
        log.push("-wal");
        let synced = std::fs::File::open(&log).and_then(|log| log.sync_data());
        synced.map_err(|error| setup(format!("cannot sync {}: {error}", log.display()), "check the disk"))
    }
}

fn has_progress(connection: &Connection, sql: &ProgressSql) -> Outcome<bool> {
    let exists = "SELECT 1 FROM sqlite_schema WHERE name = ?1";
    Ok(connection.first::<i64>(exists, [&sql.subscriptions.name])?.is_some())
}

fn stored_progress(
    connection: &Connection,
    sql: &ProgressSql,
    subscription: &str,
) -> Outcome<Option<StoredProgress>> {
    if !has_progress(connection, sql)? {
        return Ok(None);
    }
    let tables = connection.all(&sql.read_tables, [subscription], |row| row.try_into())?;
    let found = connection.all(&sql.read_checkpoint, [subscription], |row| row.try_into())?.pop();
    Ok(found.map(|(revision, checkpoint)| StoredProgress { revision, checkpoint, tables }))
}

impl contract::Database for SqliteTarget {
    fn identity(&self) -> &Identity {
        &self.identity
    }

    fn list(&mut self) -> Result<Vec<ListedTable>> {
        self.inspect(|catalog| catalog.list())
    }

    fn describe(&mut self, tables: &[TableName]) -> Result<Vec<Option<Table>>> {
        self.inspect_tables(tables, |catalog| catalog.describe(tables, |_| String::new()))
    }

    fn view(&mut self) -> Result<Box<dyn Snapshot>> {
        self.notice_file()?;
        let file = &self.database.file;
        SqliteSnapshot::view(if self.database.is_absent() { Database::absent(file)? } else { file.open()? })
    }
}

impl Target for SqliteTarget {
    fn design(&mut self, name: &TableName, source: &Table) -> Result<Blueprint> {
        self.notice_file()?;
        self.database.read(|connection| Ok(design::design(connection, &mut self.index_names, name, source)?))
    }

    fn check(&mut self, missing: &[&Blueprint], existing: &[Destination<'_>]) -> Result<Vec<Finding>> {
        self.notice_file()?;
        self.database.read(|connection| {
            check::findings(&self.database, &Catalog::load(connection)?, missing, existing)
        })
    }

    fn is_empty(&mut self, table: &TableName) -> Result<bool> {
        self.notice_file()?;
        self.database
            .read(|connection| Ok(!connection.has_row(&format!("SELECT 1 FROM {}", Sql.table(table)))?))
    }

    fn progress(&mut self, subscription: &str) -> Result<Option<StoredProgress>> {
        self.notice_file()?;
        self.database.read(|connection| stored_progress(connection, &self.progress, subscription))
    }

    fn subscriptions(&mut self) -> Result<Vec<String>> {
        self.notice_file()?;
        self.database.read(|connection| match has_progress(connection, &self.progress)? {
            true => connection.all(&self.progress.list, [], |row| row.get(0)),
            false => Ok(Vec::new()),
        })
    }

    fn claim(&mut self, subscription: &str) -> Result<StoredProgress> {
        let stored = self.end(|connection, sql| {
            sql.create.iter().try_for_each(|create| connection.change(create, []).map(drop))?;
            connection.change(&sql.enrol, [subscription])?;
            stored_progress(connection, sql, subscription)
        })?;
        self.subscription = Some(subscription.into());
        Ok(stored.unwrap_or_default())
    }

    fn claimant(&mut self) -> Result<u64> {
        Err(one_writer())
    }

    fn work_for(&mut self, _: &str, _: u64) -> Result<()> {
        Err(one_writer())
    }

    fn set_origin(&mut self, origin: &str) -> Result<()> {
        self.relay.origin = origin.into();
        Ok(())
    }

    fn teardown(&mut self, subscription: &str) -> Result<()> {
        if self.progress(subscription)?.is_none() {
            return Ok(());
        }
        self.end(|connection, sql| {
            sql.forget.iter().try_for_each(|forget| connection.change(forget, [subscription]).map(drop))?;
            if !connection.has_row(&sql.any_left)? {
                sql.drop.iter().try_for_each(|table| connection.change(table, []).map(drop))?;
            }
            Ok(())
        })
    }

    fn alter(&mut self, table: &Table, alteration: &Alteration) -> Result<Vec<String>> {
        self.inspect(|catalog| alter::statements(catalog, table, alteration))
    }

    fn execute(&mut self, statements: &[String]) -> Result<()> {
        self.begin_rows()?;
        self.database.run(|connection| {
            statements.iter().try_for_each(|sql| Ok(connection.execute(sql, []).map(drop)?))
        })
    }

    fn widening(&self, table: &TableName, columns: &[&Column]) -> Widening {
        let padded = |name: &str| format!("unhex('000000000000' || hex({name}))");
        Widening { alter: Vec::new(), pad: pad_lsns(&Sql, table, columns, padded) }
    }

    fn bind_all(&mut self, destinations: &[Destination<'_>]) -> Result<Vec<Binding>> {
        let names: Vec<_> = destinations.iter().map(|destination| destination.table.clone()).collect();
        let writers: Vec<_> = self.inspect_tables(&names, |catalog| {
            destinations.iter().map(|it| Ok(Writer::new(catalog.require(it.table)?, it.layout)?)).collect()
        })?;
        let first = self.writers.len();
        self.writers.extend(writers);
        Ok((first..self.writers.len()).map(|handle| Binding { handle, ..Binding::default() }).collect())
    }

    fn discard_rows(&mut self, table: &TableName) -> Result<()> {
        self.execute(&[format!("DELETE FROM {}", Sql.table(table))])
    }

    /// There is one writer at a time.
    fn await_loads(&mut self, _: &TableName) -> Result<()> {
        self.begin()
    }

    /// No binding takes a dump, so the rows are cells.
    fn load(&mut self, handle: usize, _: Format) -> Result<Box<dyn Loader + '_>> {
        self.begin_rows()?;
        Ok(Box::new(Load { database: &self.database, writer: &mut self.writers[handle] }))
    }

    fn attempt(&mut self, steps: &[Step<'_>]) -> Result<Vec<u64>> {
        self.begin_rows()?;
        self.database.run(|connection| {
            connection.change("SAVEPOINT attempt", [])?;
            self.attempting = true;
            let apply =
                |step: &Step<'_>| self.writers[step.handle].apply(connection, step.operation, step.changes);
            steps.iter().map(apply).collect()
        })
    }

    fn find(
        &mut self,
        handle: usize,
        columns: &[usize],
        values: &[Row<'_>],
        take: &mut dyn FnMut(Row<'_>) -> Result<()>,
    ) -> Result<()> {
        self.begin_rows()?;
        self.database.run(|connection| self.writers[handle].find(connection, columns, values, take))
    }

    fn undo(&mut self) -> Result<()> {
        if self.attempting {
            self.database.connection.change("ROLLBACK TO attempt", [])?;
        }
        Ok(())
    }

    fn rollback(&mut self) -> Result<()> {
        if !self.database.connection.is_autocommit() {
            self.database.connection.change("ROLLBACK", [])?;
        }
        Ok(())
    }

    fn commit(&mut self, commit: Commit<'_>) -> Result<()> {
        let subscription = self.subscription.clone();
        let subscription =
            subscription.ok_or_else(|| Error::new(ErrorKind::Usage, "no subscription is claimed"))?;
        self.end(|connection, sql| {
            if connection.change(&sql.advance, (&subscription, commit.revision, commit.checkpoint))? != 1 {
                return Err(overtaken().into());
            }
            for (table, document) in commit.tables {
                match document {
                    Some(document) => {
                        connection.change(&sql.store_table, [&subscription, table, document])?
                    }
                    None => connection.change(&sql.forget_table, [&subscription, table])?,
                };
            }
            Ok(())
        })?;
        if self.syncs_later && commit.durability == Durability::Durable { self.sync() } else { Ok(()) }
    }

    fn commit_rows(&mut self) -> Result<()> {
        self.end(|_, _| Ok(()))
    }
}

fn one_writer() -> Error {
    Error::new(ErrorKind::Usage, "SQLite takes one writer at a time")
}

struct Load<'a> {
    database: &'a Database,
    writer: &'a mut Writer,
}

impl Loader for Load<'_> {
    fn write(&mut self, rows: &RowBlock) -> Result<()> {
        let inserts: Vec<_> = rows.rows().map(|new| wakeline_core::Change::Insert { new }).collect();
        self.database
            .run(|connection| self.writer.apply(connection, contract::Operation::Insert, &inserts).map(drop))
    }

    fn finish(self: Box<Self>) -> Result<()> {
        Ok(())
    }
}
