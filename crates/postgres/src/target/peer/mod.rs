//! PostgreSQL in a two-way mesh.
//!
//! The floor is a sequence, because a transaction with an old snapshot reads a sequence as it is now.

mod install;
mod look_up;
mod numbering;
mod trigger;

use wakeline_core::contract::{Lookup, Peer, Shadow};
use wakeline_core::{Finding, Result, Row, TableName};
use wakeline_sql::Dialect;
use wakeline_sql::names::shorten;
use wakeline_sql::shadow::patiently;

use super::PostgresTarget;
use super::progress::BEGIN_ALONE;
use crate::catalog::TABLE_OID;
use crate::dialect::Sql;
pub use trigger::{GUARD, KEEPER};

fn floor() -> String {
    Sql.table(&Sql.own_table("floor"))
}

impl PostgresTarget {
    /// Commits what `work` does to the schema, waiting only briefly for any lock on a table.
    fn alter(&self, work: impl Fn() -> Result<()>) -> Result<()> {
        let session = &self.server.session;
        patiently(session.stop(), || {
            session.execute(&format!("{BEGIN_ALONE}; SET LOCAL lock_timeout = '500ms'"))?;
            let outcome = work();
            let end = if outcome.is_ok() { "SET LOCAL synchronous_commit = on; COMMIT" } else { "ROLLBACK" };
            outcome.and(session.execute(end))
        })
    }

    fn oid(&self, name: &TableName) -> Result<Option<u32>> {
        self.server.session.value(&format!("SELECT {TABLE_OID}"), &[&name.schema, &name.name])
    }

    fn has_floor(&self) -> Result<bool> {
        Ok(self.oid(&Sql.own_table("floor"))?.is_some())
    }
}

impl Peer for PostgresTarget {
    fn own_table(&self, name: &str) -> TableName {
        Sql.own_table(&shorten(&Sql, name))
    }

    fn check_shadows(&mut self, shadows: &[Shadow]) -> Result<Vec<Finding>> {
        install::check(self, shadows)
    }

    fn has_shadows(&mut self, shadows: &[Shadow]) -> Result<Vec<bool>> {
        Ok(install::survey(self, shadows)?.iter().map(install::State::is_at_work).collect())
    }

    fn install_shadows(&mut self, shadows: &[Shadow]) -> Result<()> {
        install::install(self, shadows)
    }

    fn remove_own_tables(&mut self, tables: &[TableName]) -> Result<()> {
        install::remove(self, tables)
    }

    fn bypass_shadows(&mut self) -> Result<()> {
        self.server.session.execute(&format!("SET {} = on", trigger::BYPASS))
    }

    fn limit_idleness(&mut self, seconds: u32) -> Result<()> {
        self.server.session.execute(&format!("SET idle_in_transaction_session_timeout = '{seconds}s'"))
    }

    fn look_up(
        &mut self,
        lookup: Lookup<'_>,
        take: &mut dyn FnMut(usize, Row<'_>) -> Result<()>,
    ) -> Result<()> {
        look_up::look_up(self, lookup, take)
    }

    fn floor(&mut self) -> Result<i64> {
        if !self.has_floor()? {
            return Ok(0);
        }
        self.server.session.value(&format!("SELECT last_value FROM {}", floor()), &[])
    }

    fn raise_floor(&mut self, version: i64) -> Result<()> {
        let (floor, session) = (floor(), &self.server.session);
        let raise = format!("SELECT setval('{floor}', {version}) FROM {floor} WHERE last_value < {version}");
        self.alter(|| session.execute(&raise))
    }
}
