//! Plain SQL, for change tables that another program writes.

use wakeline_core::contract::{self, Identity, ListedTable, Snapshot};
use wakeline_core::{Blocks, Column, Result, RowBlock, Stop, Table, TableName};
use wakeline_sql::{Connection, Dialect, Host, Syntax, list};

use crate::catalog::Catalog;
use crate::connection::{Database, File};
use crate::dialect::Sql;
use crate::fault::Outcome;
use crate::snapshot::SqliteSnapshot;
use crate::{Sqlite, codec};

struct SqliteConnection {
    database: Database,
    identity: Identity,
}

impl Host for Sqlite {
    fn connection(&self, stop: &Stop) -> Result<Box<dyn Connection>> {
        let file = File::new(&self.path, stop)?;
        let database = file.open()?;
        // Or the quoted name of a column that has been dropped would be read as text.
        let quoted_strings = rusqlite::config::DbConfig::SQLITE_DBCONFIG_DQS_DML;
        database.run(|connection| Ok(connection.set_db_config(quoted_strings, false)?))?;
        Ok(Box::new(SqliteConnection { database, identity: file.identity() }))
    }
}

impl contract::Database for SqliteConnection {
    fn identity(&self) -> &Identity {
        &self.identity
    }

    fn list(&mut self) -> Result<Vec<ListedTable>> {
        self.database.read(|connection| Catalog::load(connection)?.list())
    }

    fn describe(&mut self, tables: &[TableName]) -> Result<Vec<Option<Table>>> {
        self.database.read(|connection| Catalog::load(connection)?.describe(tables, |_| String::new()))
    }

    fn view(&mut self) -> Result<Box<dyn Snapshot>> {
        SqliteSnapshot::view(self.database.file.open()?)
    }
}

impl Connection for SqliteConnection {
    fn syntax(&self) -> Syntax {
        Syntax { limit: ["LIMIT ", ""], ..Syntax::STANDARD }
    }

    fn select(
        &mut self,
        columns: &[Column],
        from: &str,
        take: &mut dyn FnMut(&RowBlock) -> Result<()>,
    ) -> Result<()> {
        let selected = list(columns.iter().map(|column| Sql.quote(&column.name)));
        self.database.run(|connection| {
            let mut statement = connection.prepare(&format!("SELECT {selected} FROM {from}"))?;
            let (mut rows, mut blocks) = (statement.raw_query(), Blocks::new(take));
            while let Some(row) = rows.next()? {
                blocks.try_push_with(|cells| -> Outcome<()> {
                    (0..columns.len())
                        .try_for_each(|at| row.get_ref(at).map(|it| codec::append(it, cells)))?;
                    Ok(())
                })?;
            }
            Ok(blocks.flush()?)
        })
    }

    fn execute(&mut self, statement: &str) -> Result<()> {
        self.database.run(|connection| Ok(connection.execute_batch(statement)?))
    }

    fn hold_view(&mut self, holds: bool) -> Result<()> {
        self.execute(if holds { "BEGIN" } else { "ROLLBACK" })
    }
}
