//! SQLite in a two-way mesh. There is one writer at a time, and it sees all that is committed.

mod install;
mod numbering;
mod trigger;

use wakeline_core::contract::{Lock, Lookup, Peer, Shadow};
use wakeline_core::{Finding, Result, Row, TableName};
use wakeline_sql::Dialect;

use super::SqliteTarget;
use crate::catalog::Catalog;
use crate::connection::Query;
use crate::dialect::Sql;
pub use trigger::is_shadow_object;

fn floor() -> TableName {
    Sql.own_table("floor")
}

impl Peer for SqliteTarget {
    fn own_table(&self, name: &str) -> TableName {
        TableName::new("", name)
    }

    fn check_shadows(&mut self, shadows: &[Shadow]) -> Result<Vec<Finding>> {
        self.inspect(|catalog| install::check(catalog, shadows))
    }

    fn has_shadows(&mut self, shadows: &[Shadow]) -> Result<Vec<bool>> {
        self.inspect(|catalog| {
            shadows.iter().map(|shadow| Ok(install::Work::of(catalog, shadow)?.is_at_work)).collect()
        })
    }

    fn install_shadows(&mut self, shadows: &[Shadow]) -> Result<()> {
        // Looking first spares the application a write lock when there is nothing to do.
        if self.inspect(|catalog| install::is_current(catalog, shadows))? {
            return Ok(());
        }
        self.end(|connection, _| install::install(&Catalog::load(connection)?, shadows))
    }

    fn remove_own_tables(&mut self, tables: &[TableName]) -> Result<()> {
        self.notice_file()?;
        if self.database.is_absent() {
            return Ok(());
        }
        self.end(|connection, _| install::remove(connection, tables))
    }

    fn bypass_shadows(&mut self) -> Result<()> {
        self.relay.bypass_shadows();
        Ok(())
    }

    /// Only the end of its process frees a file's lock.
    fn limit_idleness(&mut self, _: u32) -> Result<()> {
        Ok(())
    }

    fn look_up(
        &mut self,
        lookup: Lookup<'_>,
        take: &mut dyn FnMut(usize, Row<'_>) -> Result<()>,
    ) -> Result<()> {
        if lookup.lock != Lock::None {
            self.begin_rows()?;
        }
        self.database.read(|connection| self.writers[lookup.handle].look_up(connection, lookup, take))
    }

    fn floor(&mut self) -> Result<i64> {
        self.notice_file()?;
        self.database.read(|connection| {
            let exists =
                connection.first::<i64>("SELECT 1 FROM sqlite_schema WHERE name = ?1", [floor().name])?;
            exists
                .map_or(Ok(0), |_| connection.number(&format!("SELECT version FROM {}", Sql.table(&floor()))))
        })
    }

    fn raise_floor(&mut self, version: i64) -> Result<()> {
        let raise = format!("UPDATE {} SET version = ?1 WHERE version < ?1", Sql.table(&floor()));
        self.end(|connection, _| connection.change(&raise, [version]).map(drop))
    }
}
