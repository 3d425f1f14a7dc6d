//! Plain SQL, for change tables that another program writes.

use wakeline_core::contract::Format;
use wakeline_core::{Column, Result, RowBlock, Stop, TableName};
use wakeline_sql::{Connection, Dialect, Host, Syntax, list};

use crate::Postgres;
use crate::connection::Wire;
use crate::database::{Server, database_through_server};
use crate::dialect::Sql;
use crate::snapshot::copy_rows;

struct PostgresConnection {
    server: Server,
    /// For selects. One that has failed is in the middle of an answer, and is given up.
    reader: Option<Wire>,
}

database_through_server!(PostgresConnection);

impl Host for Postgres {
    fn connection(&self, stop: &Stop) -> Result<Box<dyn Connection>> {
        Ok(Box::new(PostgresConnection { server: Server::open(&self.address, "", stop)?, reader: None }))
    }
}

impl PostgresConnection {
    fn with_reader(&mut self, work: impl FnOnce(&mut Wire, &Stop) -> Result<()>) -> Result<()> {
        let stop = self.server.session.stop();
        let mut wire = match self.reader.take() {
            Some(wire) => wire,
            None => {
                let mut wire = Wire::for_sql(&self.server.address, stop)?;
                // A change table's statistics are always stale, and would have a whole backlog sorted for each page.
                wire.value("SET enable_sort = off")?;
                wire
            }
        };
        work(&mut wire, stop)?;
        self.reader = Some(wire);
        Ok(())
    }
}

impl Connection for PostgresConnection {
    fn syntax(&self) -> Syntax {
        Syntax { binary: ["'\\x", "'::bytea"], ..Syntax::STANDARD }
    }

    fn select(
        &mut self,
        columns: &[Column],
        from: &str,
        take: &mut dyn FnMut(&RowBlock) -> Result<()>,
    ) -> Result<()> {
        let selected = list(columns.iter().map(|column| Sql.quote(&column.name)));
        let query = format!("SELECT {selected} FROM {from}");
        self.with_reader(|wire, stop| copy_rows(wire, stop, &query, columns.len(), Format::Cells, take))
    }

    fn execute(&mut self, statement: &str) -> Result<()> {
        self.server.session.execute(statement)
    }

    fn hold_view(&mut self, holds: bool) -> Result<()> {
        let statement = if holds { "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY" } else { "ROLLBACK" };
        self.with_reader(|wire, _| wire.value(statement).map(drop))
    }
}
