//! Lets captures on the target file see what Wakeline writes there, so that chains work.
//!
//! Switching triggers off silences the captures' too, but not temporary triggers, so the
//! connection keeps temporary copies of them. Marker rows around its changes name their origin.

use rusqlite::Connection;
use wakeline_core::TableName;
use wakeline_sql::change_table::ChangeTable;

use super::peer::is_shadow_object;
use crate::connection::Query;
use crate::dialect::{OWN_PREFIX, Sql, is_own, quote};
use crate::fault::Outcome;
use crate::source::{is_change_table, mark_origin};

#[derive(Default)]
pub struct Relay {
    pub origin: String,
    bypasses_shadows: bool,
    /// The version of the schema that the triggers were copied from.
    copied: Option<i64>,
    /// Whether they were copied in a transaction that may yet be taken back.
    provisional: bool,
    change_tables: Vec<ChangeTable>,
    /// The opening marker in each change table, once the transaction has them.
    markers: Option<Vec<i64>>,
}

impl Relay {
    /// Takes effect with the next transaction.
    pub fn bypass_shadows(&mut self) {
        (self.bypasses_shadows, self.copied) = (true, None);
    }

    /// Starts a transaction.
    pub fn reset(&mut self) {
        self.markers = None;
        if std::mem::take(&mut self.provisional) {
            self.copied = None;
        }
    }

    /// Comes before a transaction's writes. The write lock keeps others from changing the schema.
    pub fn open(&mut self, connection: &Connection) -> Outcome<()> {
        if self.markers.is_some() {
            return Ok(());
        }
        let version = Some(connection.number("PRAGMA schema_version")?);
        if self.copied != version {
            self.copy_triggers(connection)?;
            (self.copied, self.provisional) = (version, true);
        }
        let mark = |changes| mark_origin(connection, changes, Some(&self.origin));
        self.markers = Some(self.change_tables.iter().map(mark).collect::<Outcome<_>>()?);
        Ok(())
    }

    /// A capture that got no change gets no markers either, or two files that feed each other would never rest.
    pub fn close(&mut self, connection: &Connection) -> Outcome<()> {
        for (changes, marker) in self.change_tables.iter().zip(self.markers.take().unwrap_or_default()) {
            if connection.number(&changes.last())? == marker {
                connection.change(&format!("DELETE FROM {} WHERE seq = ?1", changes.name), [marker])?;
            } else {
                mark_origin(connection, changes, None)?;
            }
        }
        Ok(())
    }

    pub fn committed(&mut self) {
        self.provisional = false;
    }

    fn copy_triggers(&mut self, connection: &Connection) -> Outcome<()> {
        // This follows each new table, so it reads no more than it must.
        let own = "SELECT name, type = 'trigger', coalesce(sql, '') FROM sqlite_schema WHERE name LIKE ?1 ORDER BY rowid";
        let own: Vec<(String, bool, String)> =
            connection.all(own, [format!("{OWN_PREFIX}%")], |row| row.try_into())?;
        let copies = "SELECT name FROM sqlite_temp_schema WHERE type = 'trigger'";
        for name in connection.all(copies, [], |row| row.get::<_, String>(0))? {
            connection.execute(&format!("DROP TRIGGER IF EXISTS temp.{}", quote(&name)), [])?;
        }
        self.change_tables.clear();
        let is_wanted = |name: &str| is_own(name) && !(self.bypasses_shadows && is_shadow_object(name));
        for (name, is_trigger, sql) in own.into_iter().filter(|(name, ..)| is_wanted(name)) {
            if is_trigger {
                connection.execute(&sql.replacen("CREATE", "CREATE TEMP", 1), [])?;
            } else if is_change_table(&name) {
                self.change_tables.push(ChangeTable::new(&Sql, &TableName::new("", &name)));
            }
        }
        Ok(())
    }
}
