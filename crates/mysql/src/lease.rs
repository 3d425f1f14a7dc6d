//! Locks are user-level locks. So are signs: the server has no shared ones, so each session's name for a
//! sign ends in its own id. Any account can ask who holds either, and can list and kill its own sessions.

use wakeline_core::contract::{Arbiter, Holder, Locks};
use wakeline_core::{ErrorKind, Result, Stop};
use wakeline_sql::list;

use crate::Mysql;
use crate::connection::{Address, Session, code, lock_name};

fn sign_name(sign: &str, session: &str) -> String {
    format!("CONCAT({}, ' ', {session})", lock_name(sign))
}

fn is_shown(sign: &str, session: &str) -> String {
    format!("IS_USED_LOCK({}) IS NOT NULL", sign_name(sign, session))
}

fn changing(new: &[String], old: &[String]) -> String {
    let own = |sign: &String| sign_name(sign, "CONNECTION_ID()");
    let new = new.iter().map(|sign| format!("GET_LOCK({}, 0)", own(sign)));
    let old = old.iter().map(|sign| format!("RELEASE_LOCK({})", own(sign)));
    format!("DO {}", list(new.chain(old).chain(["0".into()])))
}

/// Has a new session show its signs and its badge, and end what the server still has of those that were dropped.
pub fn enrol(session: &mut Session, address: &Address) -> Result<()> {
    let signs = changing(&address.signs.lock(), &[]);
    let badge = lock_name(&session.badge.sign);
    address.roll.end_dropped(|dropped| {
        let holders = dropped.iter().map(|sign| format!("IS_USED_LOCK({})", lock_name(sign)));
        let holders = list(holders.chain(["NULL".into()]));
        let ended =
            session.row(&format!("{signs}, GET_LOCK({badge}, 0); SELECT {holders}")).and_then(|row| {
                (0..dropped.len()).filter_map(|at| row.number(at)).try_for_each(|id| session.end_session(id))
            });
        match ended {
            // Some clusters have no user-level locks.
            Err(error) if matches!(error.kind(), ErrorKind::Setup | ErrorKind::Data) => Ok(()),
            outcome => outcome,
        }
    })
}

impl Arbiter for Mysql {
    fn locks(&self, stop: &Stop) -> Result<Box<dyn Locks>> {
        Ok(Box::new(Session::open(&self.address, stop)?))
    }

    fn mark_sessions(&self, signs: &[String]) {
        *self.address.signs.lock() = signs.into();
    }
}

impl Locks for Session {
    fn try_lock(&mut self, name: &str) -> Result<bool> {
        Ok(self.row(&format!("SELECT GET_LOCK({}, 0)", lock_name(name)))?.is_true(0))
    }

    fn unlock(&mut self, name: &str) -> Result<()> {
        Session::unlock(self, name)
    }

    fn holder(&mut self, name: &str) -> Result<Option<Holder>> {
        let Some(session) = self.row(&format!("SELECT IS_USED_LOCK({})", lock_name(name)))?.number(0) else {
            return Ok(None);
        };
        let host =
            self.query(&format!("SELECT HOST FROM information_schema.PROCESSLIST WHERE ID = {session}"))?;
        let from = host.first().map_or("another account", |row| row.text(0));
        Ok(Some(Holder { session, client: format!("connection {session} from {from}") }))
    }

    fn change_signs(&mut self, new: &[String], old: &[String]) -> Result<()> {
        self.execute(&changing(new, old))
    }

    fn signs_of(&mut self, session: u64, signs: &[String]) -> Result<Vec<String>> {
        let session = session.to_string();
        let row = self.row(&format!("SELECT {}", list(signs.iter().map(|sign| is_shown(sign, &session)))))?;
        Ok(signs
            .iter()
            .enumerate()
            .filter(|(at, _)| row.is_true(*at))
            .map(|(_, sign)| sign.clone())
            .collect())
    }

    fn bearers(&mut self, signs: &[String], unless: &str) -> Result<Vec<u64>> {
        let any: String = signs.iter().map(|sign| format!("{} OR ", is_shown(sign, "ID"))).collect();
        let rows = self.query(&format!(
            "SELECT ID FROM information_schema.PROCESSLIST WHERE ({any} FALSE) AND NOT ({})",
            is_shown(unless, "ID")
        ))?;
        Ok(rows.iter().filter_map(|row| row.number(0)).collect())
    }

    fn end_session(&mut self, session: u64) -> Result<()> {
        match self.execute(&format!("KILL {session}")) {
            Err(_) if self.error_code == code::NO_SESSION => Ok(()),
            outcome => outcome,
        }
    }
}
