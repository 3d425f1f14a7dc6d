//! Locks are exclusive advisory locks, and signs are shared ones. Any account can read both in `pg_locks`.
//!
//! A pooler may hand a session, locks and all, to the application, and then gives it that client's name. So
//! each also shows its `application_name` as a sign, and one that has come to have another is never ended.

use wakeline_core::contract::{Arbiter, Holder, Locks};
use wakeline_core::{Result, Stop};
use wakeline_net::Badge;
use wakeline_sql::{Dialect, list};

use crate::Postgres;
use crate::connection::{Address, Session};
use crate::dialect::Sql;

/// Each advisory lock of this database, with its `pid` and `key`.
const HELD: &str = "(SELECT pid, classid::bigint << 32 | objid::bigint AS key FROM pg_catalog.pg_locks
    WHERE locktype = 'advisory' AND objsubid = 1 AND granted AND pid IS NOT NULL AND database =
      (SELECT oid FROM pg_catalog.pg_database WHERE datname = pg_catalog.current_database())) AS held";

fn key(name: &str) -> String {
    format!("pg_catalog.hashtextextended('wakeline ' || {name}, 0)")
}

/// A statement that calls an advisory function for each of `names`.
fn calling(function: &str, names: &[String]) -> String {
    let (names, key) = (list(names.iter().map(|name| Sql.literal(name))), key("name"));
    format!("SELECT pg_catalog.{function}({key}) FROM pg_catalog.unnest(ARRAY[{names}]::text[]) AS name;")
}

fn showing(signs: &[String]) -> String {
    calling("pg_try_advisory_lock_shared", signs)
}

fn showing_name() -> String {
    let key = key("'named ' || pg_catalog.current_setting('application_name')");
    format!("SELECT pg_catalog.pg_try_advisory_lock_shared({key});")
}

/// A new session's badge, and the statements by which it shows that and its other signs.
pub fn marking(address: &Address) -> (Badge, String) {
    let badge = address.roll.badge();
    let signs = [&address.signs.lock()[..], std::slice::from_ref(&badge.sign)].concat();
    (badge, showing_name() + &showing(&signs))
}

/// Ends what the server still has of the sessions that were dropped. `pg_locks` is read only if there is any.
pub fn end_dropped(session: &Session, address: &Address) -> Result<()> {
    address.roll.end_dropped(|signs| {
        if signs.is_empty() {
            return Ok(());
        }
        let (signs, key) = (list(signs.iter().map(|sign| Sql.literal(sign))), key("sign"));
        let ending = ending(&format!("pid IN (SELECT pid FROM {HELD} WHERE key = {key})"));
        session
            .permits(&format!(
                "SELECT CASE WHEN NOT pg_catalog.pg_try_advisory_xact_lock({key}) THEN ARRAY({ending}) END
             FROM pg_catalog.unnest(ARRAY[{signs}]::text[]) AS sign"
            ))
            .map(drop)
    })
}

/// A query that ends the sessions for which `condition` holds, if they are still Wakeline's.
fn ending(condition: &str) -> String {
    format!(
        "SELECT pg_catalog.pg_terminate_backend(pid) FROM {HELD} JOIN pg_catalog.pg_stat_activity USING (pid)
         WHERE {condition} AND key = {}",
        key("'named ' || application_name")
    )
}

impl Arbiter for Postgres {
    fn locks(&self, stop: &Stop) -> Result<Box<dyn Locks>> {
        let session = Session::open(&self.address, stop)?;
        let (host, process) = (whoami::hostname().unwrap_or_default(), std::process::id());
        let name = format!("{} {process} on {host}", self.address.application_name);
        session.query("SELECT pg_catalog.set_config('application_name', $1, false)", &[&name])?;
        session.execute(&showing_name())?;
        Ok(Box::new(session))
    }

    fn mark_sessions(&self, signs: &[String]) {
        *self.address.signs.lock() = signs.into();
    }
}

impl Locks for Session {
    fn try_lock(&mut self, name: &str) -> Result<bool> {
        self.value(&format!("SELECT pg_catalog.pg_try_advisory_lock({})", key("$1")), &[&name])
    }

    fn unlock(&mut self, name: &str) -> Result<()> {
        self.execute(&calling("pg_advisory_unlock", &[name.into()]))
    }

    fn holder(&mut self, name: &str) -> Result<Option<Holder>> {
        // Reading `pg_locks` stops all locking on the server for an instant, so it is spared where it can be.
        let key = key("$1");
        let is_free = format!(
            "SELECT CASE WHEN pg_catalog.pg_try_advisory_lock_shared({key})
               THEN pg_catalog.pg_advisory_unlock_shared({key}) ELSE false END"
        );
        if self.value(&is_free, &[&name])? {
            return Ok(None);
        }
        let holder = format!(
            "SELECT pid, pg_catalog.concat_ws(' at ', application_name, pg_catalog.host(client_addr))
             FROM {HELD} JOIN pg_catalog.pg_stat_activity USING (pid) WHERE key = {key}"
        );
        let row = self.query(&holder, &[&name])?.pop();
        Ok(row.map(|row| Holder { session: row.get::<_, i32>(0) as u64, client: row.get(1) }))
    }

    fn change_signs(&mut self, new: &[String], old: &[String]) -> Result<()> {
        self.execute(&(showing(new) + &calling("pg_advisory_unlock_shared", old)))
    }

    fn signs_of(&mut self, session: u64, signs: &[String]) -> Result<Vec<String>> {
        let shown = format!(
            "SELECT name FROM pg_catalog.unnest($2::text[]) AS name
             WHERE {} = ANY (ARRAY(SELECT key FROM {HELD} WHERE pid = $1))",
            key("name")
        );
        Ok(self.query(&shown, &[&(session as i32), &signs])?.iter().map(|row| row.get(0)).collect())
    }

    fn bearers(&mut self, signs: &[String], unless: &str) -> Result<Vec<u64>> {
        let bearers = format!(
            "SELECT pid FROM {HELD} GROUP BY pid HAVING NOT pg_catalog.bool_or(key = {})
               AND pg_catalog.bool_or(key = ANY (ARRAY(SELECT {} FROM pg_catalog.unnest($1::text[]) AS name)))",
            key("$2"),
            key("name")
        );
        Ok(self.query(&bearers, &[&signs, &unless])?.iter().map(|row| row.get::<_, i32>(0) as u64).collect())
    }

    fn end_session(&mut self, session: u64) -> Result<()> {
        self.execute(&ending(&format!("pid = {session}")))
    }
}
