//! MySQL and MariaDB in a two-way mesh.
//!
//! The floor is the one row of a table with an `AUTO_INCREMENT` key. A trigger learns a number above
//! it by inserting a row there and deleting it again. A plain read would see an old snapshot, and a
//! locking one would keep the floor from being raised.

mod install;
mod look_up;
mod numbering;
mod trigger;

use wakeline_core::contract::{Lock, Lookup, Peer, Shadow};
use wakeline_core::{Finding, Result, Row, TableName};
use wakeline_sql::Dialect;
use wakeline_sql::names::shorten;
use wakeline_sql::shadow::patiently;

use super::MysqlTarget;
use crate::connection::code;
use crate::dialect::Sql;
pub use look_up::{Searches, usable_indexes};
pub use trigger::is_shadow_trigger;

impl MysqlTarget {
    fn floor_table(&self) -> TableName {
        Peer::own_table(self, &Sql.own_table("floor").name)
    }

    /// Runs DDL that waits for its lock no longer than the least that the server can be told.
    fn alter(&mut self, statements: &[String]) -> Result<()> {
        self.end_transaction()?;
        self.described.clear();
        let session = &mut self.server.session;
        let stop = session.stop().clone();
        session.execute("SET @wakeline_wait = @@lock_wait_timeout, lock_wait_timeout = 1")?;
        let outcome = statements.iter().try_for_each(|sql| patiently(&stop, || session.execute(sql)));
        outcome.and(session.execute("SET lock_wait_timeout = @wakeline_wait; COMMIT"))
    }

    /// Two that are raised at once leave a row each.
    fn floors(&mut self) -> Result<Vec<i64>> {
        let query = format!("SELECT version FROM {}", Sql.table(&self.floor_table()));
        self.reading(|target| match target.server.session.query(&query) {
            Err(_) if target.server.session.error_code == code::NO_TABLE => Ok(Vec::new()),
            rows => Ok(rows?.iter().filter_map(|row| row.number(0)).collect()),
        })
    }
}

impl Peer for MysqlTarget {
    fn own_table(&self, name: &str) -> TableName {
        let name = if self.server.folds_names { name.to_lowercase() } else { name.into() };
        TableName::new(&self.server.identity.default_schema, shorten(&Sql, &name))
    }

    fn check_shadows(&mut self, shadows: &[Shadow]) -> Result<Vec<Finding>> {
        self.reading(|target| install::check(target, shadows))
    }

    fn has_shadows(&mut self, shadows: &[Shadow]) -> Result<Vec<bool>> {
        Ok(self
            .reading(|target| install::survey(target, shadows))?
            .iter()
            .map(install::State::is_at_work)
            .collect())
    }

    fn install_shadows(&mut self, shadows: &[Shadow]) -> Result<()> {
        install::install(self, shadows)
    }

    fn remove_own_tables(&mut self, tables: &[TableName]) -> Result<()> {
        install::remove(self, tables)
    }

    fn bypass_shadows(&mut self) -> Result<()> {
        self.reading(|target| target.server.session.execute(&format!("SET {} = 1", trigger::BYPASS)))
    }

    fn limit_idleness(&mut self, seconds: u32) -> Result<()> {
        self.reading(|target| target.server.session.execute(&format!("SET wait_timeout = {seconds}")))
    }

    fn look_up(
        &mut self,
        lookup: Lookup<'_>,
        take: &mut dyn FnMut(usize, Row<'_>) -> Result<()>,
    ) -> Result<()> {
        if lookup.lock != Lock::None {
            self.ensure_transaction()?;
        }
        self.reading(|Self { searches, server, bound, .. }| {
            searches.look_up(&mut server.session, &bound[lookup.handle], lookup, take)
        })
    }

    fn floor(&mut self) -> Result<i64> {
        Ok(self.floors()?.into_iter().max().unwrap_or(0))
    }

    /// Each row is deleted by its key, since a scan would wait for the rows of triggers.
    fn raise_floor(&mut self, version: i64) -> Result<()> {
        let (table, floors) = (Sql.table(&self.floor_table()), self.floors()?);
        let session = &mut self.server.session;
        if floors.iter().fold(0, |most, &floor| floor.max(most)) < version {
            let deletes: String =
                floors.iter().map(|old| format!("DELETE FROM {table} WHERE version = {old}; ")).collect();
            session.execute(&format!("INSERT IGNORE INTO {table} VALUES ({version}); {deletes}COMMIT"))?;
        }
        session.stop().sleep(trigger::FLOOR_LEASE)
    }
}
