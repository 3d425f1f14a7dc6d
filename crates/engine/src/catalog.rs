//! The durable catalog: every version of every registration, and what is installed where.

mod seal;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::PathBuf;

use parking_lot::Mutex;
use rusqlite::{Connection, OpenFlags, OptionalExtension, Params, params};
use serde::{Deserialize, Serialize};
use wakeline_core::tag::{TagKind, next_tag};
use wakeline_core::{
    CondenseOption, Error, ErrorKind, Layout, Offset, Position, Registration, RegistrationStatus, Result,
    TableName,
};

use crate::capture::Coverage;
use crate::state::{StateFolder, create_private, file_error};
use seal::Seal;

const FORMAT: i64 = 1;
const SCHEMA: &str = "
    CREATE TABLE registration (server TEXT NOT NULL, name TEXT NOT NULL, version INTEGER NOT NULL, tag TEXT NOT NULL,
      document TEXT NOT NULL, PRIMARY KEY (server, name, version));
    CREATE TABLE capture (server TEXT PRIMARY KEY, name TEXT NOT NULL);
    CREATE TABLE detached (server TEXT NOT NULL, subscriber TEXT NOT NULL, PRIMARY KEY (server, subscriber));
    CREATE TABLE captured (server TEXT PRIMARY KEY, document TEXT NOT NULL);
    CREATE TABLE joined (server TEXT NOT NULL, subscriber TEXT NOT NULL, document TEXT NOT NULL,
      PRIMARY KEY (server, subscriber));
    CREATE TABLE ahead (server TEXT NOT NULL, subscriber TEXT NOT NULL, document TEXT NOT NULL,
      PRIMARY KEY (server, subscriber));
    PRAGMA user_version = 1";
/// Pages that have been verified stay in memory, up to this many KiB.
const CACHE_KIB: i64 = 256 << 10;

pub struct Catalog {
    path: PathBuf,
    connection: Mutex<Connection>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RegistrationEntry {
    pub server: String,
    #[serde(flatten)]
    pub registration: Registration,
    pub status: RegistrationStatus,
    pub condense: CondenseOption,
}

/// A registration as the model and the source define it today.
pub struct Definition<'a> {
    pub name: &'a str,
    pub table: &'a TableName,
    pub layout: &'a Layout,
    pub status: RegistrationStatus,
    pub condense: CondenseOption,
}

impl Catalog {
    /// For the process that owns the folder.
    pub fn open(state: &StateFolder) -> Result<Self> {
        let path = state.catalog();
        create_private(&path)?;
        Self::new(Connection::open(&path), path, state.has_logs())
    }

    /// A copy in memory, which may be changed freely; empty if there is no catalog yet.
    pub fn preview(state: &StateFolder) -> Result<Self> {
        let (path, has_logs) = (state.catalog(), state.has_logs());
        let copy = Connection::open_in_memory().and_then(|mut copy| {
            if path.exists() {
                let stored = Connection::open_with_flags(&path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
                rusqlite::backup::Backup::new(&stored, &mut copy)?.run_to_completion(
                    i32::MAX,
                    std::time::Duration::from_millis(10),
                    None,
                )?;
            }
            Ok(copy)
        });
        Self::new(copy, path, has_logs)
    }

    fn new(connection: rusqlite::Result<Connection>, path: PathBuf, has_logs: bool) -> Result<Self> {
        let catalog = Self { connection: connection.map_err(|error| unusable(&path, &error))?.into(), path };
        catalog.with(|db| db.pragma_update(None, "cache_size", -CACHE_KIB))?;
        let format = catalog.with(|db| db.pragma_query_value(None, "user_version", |row| row.get(0)))?;
        match (format, catalog.with(seal::verify)?) {
            (FORMAT, Seal::Whole | Seal::Absent) => {}
            // Only the catalog knows up to where a log is not true of a table.
            (0, Seal::Absent) if has_logs => return Err(damaged(&catalog.path, "it is missing or empty")),
            (0, Seal::Absent) => catalog.write(|db| db.execute_batch(SCHEMA))?,
            (_, Seal::Whole) | (..=FORMAT, _) => return Err(damaged(&catalog.path, "it fails its checksum")),
            (later, _) => {
                let cause = format!(
                    "{} has format {later}, and this Wakeline reads up to {FORMAT}",
                    catalog.path.display()
                );
                return Err(
                    Error::new(ErrorKind::Setup, cause).with_fix("use the newer Wakeline that wrote it")
                );
            }
        }
        Ok(catalog)
    }

    fn with<T>(&self, work: impl FnOnce(&mut Connection) -> rusqlite::Result<T>) -> Result<T> {
        work(&mut self.connection.lock()).map_err(|error| unusable(&self.path, &error))
    }

    fn write(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<()>) -> Result<()> {
        self.with(|db| seal::write(db, work))
    }

    fn execute(&self, sql: &str, parameters: impl Params) -> Result<()> {
        self.write(|db| db.execute(sql, parameters).map(drop))
    }

    pub fn capture(&self, server: &str) -> Result<Option<String>> {
        self.with(|db| {
            db.query_row("SELECT name FROM capture WHERE server = ?", [server], |row| row.get(0)).optional()
        })
    }

    pub fn set_capture(&self, server: &str, name: &str) -> Result<()> {
        self.execute("INSERT OR IGNORE INTO capture VALUES (?, ?)", [server, name])
    }

    /// Registrations stay, so that no version or tag is ever given twice.
    pub fn forget_capture(&self, server: &str) -> Result<()> {
        let forget = |table| self.execute(&format!("DELETE FROM {table} WHERE server = ?"), [server]);
        ["detached", "joined", "ahead", "captured", "capture"].into_iter().try_for_each(forget)
    }

    /// Where the log ended when a subscriber was first seen in the model. The first call makes that `now`.
    pub fn joined(&self, server: &str, subscriber: &str, now: &Position) -> Result<Position> {
        let now = serde_json::to_string(now).expect("a position is plain data");
        self.execute("INSERT OR IGNORE INTO joined VALUES (?, ?, ?)", [server, subscriber, &now])?;
        let sql = "SELECT document FROM joined WHERE server = ? AND subscriber = ?";
        self.with(|db| db.query_row(sql, [server, subscriber], read_document))
    }

    /// The last position that a subscriber had from elsewhere than the server's change log.
    pub fn ahead(&self, server: &str, subscriber: &str) -> Result<Option<Position>> {
        let sql = "SELECT document FROM ahead WHERE server = ? AND subscriber = ?";
        self.with(|db| db.query_row(sql, [server, subscriber], read_document).optional())
    }

    pub fn set_ahead(&self, server: &str, subscriber: &str, position: &Position) -> Result<()> {
        let document = serde_json::to_string(position).expect("a position is plain data");
        self.execute("INSERT OR REPLACE INTO ahead VALUES (?, ?, ?)", [server, subscriber, &document])
    }

    pub fn forget_ahead(&self, server: &str) -> Result<()> {
        self.execute("DELETE FROM ahead WHERE server = ?", [server])
    }

    /// Every table that has been captured into the server's change log.
    pub fn coverage(&self, server: &str) -> Result<Vec<Coverage>> {
        let sql = "SELECT document FROM captured WHERE server = ?";
        Ok(self.with(|db| db.query_row(sql, [server], read_document).optional())?.unwrap_or_default())
    }

    pub fn set_coverage(&self, server: &str, coverage: &[Coverage]) -> Result<()> {
        let document = serde_json::to_string(coverage).expect("coverage is plain data");
        self.execute("INSERT OR REPLACE INTO captured VALUES (?, ?)", [server, &document])
    }

    /// The tables whose changes after `offset` the log does not hold truly, and why.
    pub fn interruptions(&self, server: &str, offset: Offset) -> Result<BTreeMap<TableName, String>> {
        let after = |it: Coverage| {
            it.interrupted.filter(|(until, _)| offset < *until).map(|(_, cause)| (it.table.name, cause))
        };
        Ok(self.coverage(server)?.into_iter().filter_map(after).collect())
    }

    pub fn is_detached(&self, server: &str, subscriber: &str) -> Result<bool> {
        let sql = "SELECT count(*) FROM detached WHERE server = ? AND subscriber = ?";
        self.with(|db| db.query_row(sql, [server, subscriber], |row| row.get(0)))
    }

    pub fn set_detached(&self, server: &str, subscriber: &str, detached: bool) -> Result<()> {
        let sql = if detached {
            "INSERT OR IGNORE INTO detached VALUES (?, ?)"
        } else {
            "DELETE FROM detached WHERE server = ? AND subscriber = ?"
        };
        self.execute(sql, [server, subscriber])
    }

    /// Turns a table's registration to history, so that its next definition is a new version.
    pub fn retire(&self, server: &str, table: &TableName) -> Result<()> {
        self.write(|db| {
            let mut entries = read_entries(db, server)?;
            entries.retain(|it| it.registration.table == *table && it.status != RegistrationStatus::History);
            entries.iter_mut().for_each(|entry| entry.status = RegistrationStatus::History);
            write_entries(db, &entries)
        })
    }

    /// Takes in the versions that another state folder has given, where they are later than this one's.
    pub fn inherit<'a>(&self, server: &str, given: impl Iterator<Item = &'a Registration>) -> Result<()> {
        self.write(|db| {
            let own = read_entries(db, server)?.into_iter();
            let mut latest: BTreeMap<_, _> = own.map(|it| (it.registration.name.clone(), it)).collect();
            let mut changed = Vec::new();
            for registration in given {
                let name = &registration.name;
                if latest.get(name).is_some_and(|it| it.registration.version >= registration.version) {
                    continue;
                }
                let (status, condense) = Default::default();
                let entry = RegistrationEntry {
                    server: server.into(),
                    registration: registration.clone(),
                    status,
                    condense,
                };
                let earlier = latest.insert(name.clone(), entry.clone());
                changed.extend(
                    earlier.map(|it| RegistrationEntry { status: RegistrationStatus::History, ..it }),
                );
                changed.push(entry);
            }
            write_entries(db, &changed)
        })
    }

    /// By server, name and version.
    pub fn registrations(&self) -> Result<Vec<RegistrationEntry>> {
        let sql = "SELECT document FROM registration ORDER BY server, name, version";
        self.with(|db| db.prepare(sql)?.query_map([], read_document)?.collect())
    }

    /// By name and version.
    pub fn registrations_of(&self, server: &str) -> Result<Vec<RegistrationEntry>> {
        self.with(|db| read_entries(db, server))
    }

    /// Brings a server's registrations in line with `definitions`, and returns the current version
    /// of each. A registration that is no longer defined becomes inactive. `parts` gives those of a
    /// registration's tag, less any version.
    pub fn register(
        &self,
        server: &str,
        kind: TagKind,
        parts: &dyn Fn(&str) -> Vec<String>,
        definitions: &[Definition<'_>],
    ) -> Result<Vec<Registration>> {
        let mut db = self.connection.lock();
        let read = || Ok((read_entries(&db, server)?, read_tags(&db)?));
        let (own, mut tags) = read().map_err(|error| unusable(&self.path, &error))?;
        let mut latest: HashMap<&str, &RegistrationEntry> =
            own.iter().map(|entry| (&*entry.registration.name, entry)).collect();
        let (mut changed, mut current) = (Vec::new(), Vec::new());
        for definition in definitions {
            let last = latest.remove(definition.name);
            let registration = match last {
                Some(last) if last.continues_as(definition) => last.registration.clone(),
                _ => {
                    changed.extend(last.map(|last| RegistrationEntry {
                        status: RegistrationStatus::History,
                        ..last.clone()
                    }));
                    next_version(
                        definition,
                        last.map(|last| &last.registration),
                        kind,
                        &parts(definition.name),
                        &mut tags,
                    )?
                }
            };
            let Definition { status, condense, .. } = *definition;
            let entry = RegistrationEntry {
                server: server.into(),
                registration: registration.clone(),
                status,
                condense,
            };
            changed.extend((last != Some(&entry)).then_some(entry));
            current.push(registration);
        }
        let dropped = latest.into_values().filter(|entry| entry.status == RegistrationStatus::Active);
        changed.extend(
            dropped.map(|entry| RegistrationEntry { status: RegistrationStatus::Inactive, ..entry.clone() }),
        );
        seal::write(&mut db, |db| write_entries(db, &changed))
            .map_err(|error| unusable(&self.path, &error))?;
        Ok(current)
    }
}

impl RegistrationEntry {
    fn continues_as(&self, definition: &Definition<'_>) -> bool {
        let Registration { table, layout, .. } = &self.registration;
        let revived = self.status == RegistrationStatus::History && definition.status != self.status;
        !revived && table == definition.table && layout.difference(definition.layout).is_none()
    }
}

fn next_version(
    definition: &Definition<'_>,
    last: Option<&Registration>,
    kind: TagKind,
    parts: &[String],
    tags: &mut HashSet<String>,
) -> Result<Registration> {
    let last = last.map(|last| (last.version, &*last.tag));
    let (version, tag) = next_tag(kind, parts, last, &|tag| tags.contains(tag))?;
    tags.insert(tag.clone());
    let Definition { name, table, layout, .. } = *definition;
    Ok(Registration { name: name.into(), version, tag, table: table.clone(), layout: layout.clone() })
}

fn read_entries(db: &Connection, server: &str) -> rusqlite::Result<Vec<RegistrationEntry>> {
    let mut statement =
        db.prepare("SELECT document FROM registration WHERE server = ? ORDER BY name, version")?;
    statement.query_map([server], read_document)?.collect()
}

/// Of all servers.
fn read_tags(db: &Connection) -> rusqlite::Result<HashSet<String>> {
    db.prepare("SELECT tag FROM registration")?.query_map([], |row| row.get(0))?.collect()
}

fn read_document<T: serde::de::DeserializeOwned>(row: &rusqlite::Row<'_>) -> rusqlite::Result<T> {
    serde_json::from_str(row.get_ref(0)?.as_str()?)
        .map_err(|error| rusqlite::types::FromSqlError::Other(error.into()).into())
}

fn write_entries(db: &Connection, entries: &[RegistrationEntry]) -> rusqlite::Result<()> {
    for entry in entries {
        let Registration { name, version, tag, .. } = &entry.registration;
        let document = serde_json::to_string(entry).expect("a registration is plain data");
        db.execute(
            "INSERT OR REPLACE INTO registration VALUES (?, ?, ?, ?, ?)",
            params![entry.server, name, version, tag, document],
        )?;
    }
    Ok(())
}

fn damaged(path: &std::path::Path, how: &str) -> Error {
    Error::new(ErrorKind::Damage, format_args!("the catalog {} is damaged: {how}", path.display()))
        .with_fix("stop Wakeline and delete the state folder: it is rebuilt")
}

fn unusable(path: &std::path::Path, error: &rusqlite::Error) -> Error {
    if error.sqlite_error_code() == Some(rusqlite::ErrorCode::DiskFull) {
        return file_error(path, &std::io::Error::other(error.to_string()));
    }
    Error::new(ErrorKind::Damage, format_args!("cannot use the catalog {}: {error}", path.display()))
        .with_fix("if the disk has room and the file is damaged, delete the state folder: it is rebuilt")
}

#[cfg(test)]
mod tests {
    use wakeline_core::Column;

    use super::*;
    use RegistrationStatus::{Active, History, Inactive};

    /// Registers tables given as name, width and status, and returns the whole catalog.
    fn register(
        catalog: &Catalog,
        tables: &[(&str, usize, RegistrationStatus)],
        condense: CondenseOption,
    ) -> Vec<(String, RegistrationStatus)> {
        let shapes: Vec<_> = tables
            .iter()
            .map(|&(name, width, _)| {
                let columns =
                    (0..width).map(|number| Column { name: number.to_string(), ..Column::default() });
                (TableName::new("", name), Layout { columns: columns.collect(), key: vec![] })
            })
            .collect();
        let definitions: Vec<_> = tables
            .iter()
            .zip(&shapes)
            .map(|(&(name, _, status), (table, layout))| Definition { name, table, layout, status, condense })
            .collect();
        catalog
            .register("s", TagKind::Postgres, &|name| vec!["db".into(), name.into()], &definitions)
            .unwrap();
        catalog
            .registrations()
            .unwrap()
            .into_iter()
            .map(|entry| (entry.registration.tag, entry.status))
            .collect()
    }

    #[test]
    fn versions_follow_columns_and_survive_reopening() {
        let folder = tempfile::tempdir().unwrap();
        let step = |tables: &[_], condense| {
            register(&Catalog::open(&StateFolder(folder.path().into())).unwrap(), tables, condense)
        };
        let tags = |statuses: &[_]| {
            (1..).map(|version| format!("PGSdbt{version}")).zip(statuses.iter().copied()).collect::<Vec<_>>()
        };
        assert_eq!(step(&[("t", 1, Active)], CondenseOption::Part), tags(&[Active]));
        assert_eq!(step(&[("t", 1, Active)], CondenseOption::Full), tags(&[Active]));
        assert_eq!(step(&[("t", 2, Active)], CondenseOption::Full), tags(&[History, Active]));
        assert_eq!(step(&[], CondenseOption::Full), tags(&[History, Inactive]));
        assert_eq!(step(&[("t", 2, History)], CondenseOption::Full), tags(&[History, History]));
        assert_eq!(step(&[("t", 2, Active)], CondenseOption::Full), tags(&[History, History, Active]));
    }

    #[test]
    fn a_flipped_bit_is_refused_or_changes_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let state = StateFolder(folder.path().into());
        let contents = |catalog: Catalog| Ok((catalog.registrations()?, catalog.capture("s")?));
        let catalog = Catalog::open(&state).unwrap();
        register(&catalog, &[("t", 1, Active)], CondenseOption::Part);
        catalog.set_capture("s", "wakeline_s").unwrap();
        let (whole, bytes): (Result<_>, _) = (contents(catalog), std::fs::read(state.catalog()).unwrap());
        for at in (0..bytes.len()).filter(|&at| bytes[at] != 0 && (at < 100 || at % 5 == 0)) {
            let mut bytes = bytes.clone();
            bytes[at] ^= 1 << (at % 8);
            std::fs::write(state.catalog(), bytes).unwrap();
            match Catalog::open(&state).and_then(contents) {
                Ok(found) => assert_eq!(&found, whole.as_ref().unwrap(), "at byte {at}"),
                Err(error) => assert!(error.to_string().contains("delete the state"), "at {at}: {error}"),
            }
        }
    }

    #[test]
    fn one_without_a_checksum_opens_and_one_that_is_missing_beside_a_log_does_not() {
        let folder = tempfile::tempdir().unwrap();
        let state = StateFolder(folder.path().into());
        Connection::open(state.catalog()).unwrap().execute_batch(SCHEMA).unwrap();
        std::fs::create_dir(state.log("s")).unwrap();
        Catalog::open(&state).unwrap().set_capture("s", "wakeline_s").unwrap();
        Catalog::preview(&state).unwrap();
        std::fs::remove_file(state.catalog()).unwrap();
        for outcome in [Catalog::preview(&state), Catalog::open(&state)] {
            assert!(outcome.err().unwrap().to_string().contains("missing or empty"));
        }
    }

    #[test]
    fn a_version_whose_tag_is_taken_is_skipped() {
        let catalog = Catalog::preview(&StateFolder("nowhere".into())).unwrap();
        let all = (1..=11)
            .map(|width| register(&catalog, &[("t", width, Active), ("t1", 1, Active)], CondenseOption::Part))
            .last()
            .unwrap();
        let active: Vec<&str> = all.iter().filter(|entry| entry.1 == Active).map(|entry| &*entry.0).collect();
        assert_eq!(active, ["PGSdbt12", "PGSdbt11"]);
    }
}
