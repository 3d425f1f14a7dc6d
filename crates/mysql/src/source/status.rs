//! What the server says of its binlog: where it starts and ends, and how long it is kept.

use wakeline_core::{Error, ErrorKind, Offset, Result};
use wakeline_sql::Dialect;
use xxhash_rust::xxh3::xxh3_64;

use super::gtid::Gtids;
use super::place::{Coordinates, counted, file_number};
use crate::connection::{Session, malformed};
use crate::database::Server;
use crate::dialect::Sql;

#[derive(Clone, Copy)]
pub struct Binlog {
    pub is_on: bool,
    /// MariaDB always has GTIDs, but only its strict mode keeps them in order.
    pub by_gtid: bool,
    /// From the id that this server puts into its own GTIDs.
    pub server: u64,
    /// Whether a commit waits until both the binlog and InnoDB have it on disk.
    pub is_synced: bool,
}

/// A place in a file, and the file's name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mark {
    pub name: String,
    pub coordinates: Coordinates,
}

impl Mark {
    pub fn new(name: &str, at: &str) -> Result<Self> {
        let coordinates = Coordinates { file: file_number(name)?, at: at.parse().map_err(|_| malformed())? };
        Ok(Self { name: name.into(), coordinates })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Status {
    pub end: Mark,
    /// The databases that alone are logged, and those that are not, with commas between them.
    pub only: String,
    pub ignored: String,
    /// On MySQL: the transactions that are visible.
    pub executed: String,
}

pub fn no_binlog() -> Error {
    Error::new(ErrorKind::Setup, "the server keeps no binlog (log_bin is off)")
        .with_fix("set log_bin and a server_id in its configuration, and restart it; on a managed server, turn on backups")
}

pub fn status(session: &mut Session) -> Result<Status> {
    let is_renamed = !session.version.mariadb && session.version.number >= (8, 2, 0);
    let row = session
        .query(if is_renamed { "SHOW BINARY LOG STATUS" } else { "SHOW MASTER STATUS" })?
        .pop()
        .ok_or_else(no_binlog)?;
    let [only, ignored, executed] = [2, 3, 4].map(|at| row.text(at).into());
    Ok(Status { end: Mark::new(row.text(0), row.text(1))?, only, ignored, executed })
}

/// The end of each file, oldest first. There is at least one.
pub fn files(session: &mut Session) -> Result<Vec<Mark>> {
    let rows = session.query("SHOW BINARY LOGS")?;
    if rows.is_empty() {
        Err(no_binlog())
    } else {
        rows.iter().map(|row| Mark::new(row.text(0), row.text(1))).collect()
    }
}

pub fn parse_gtids(text: &str) -> Result<Gtids> {
    Gtids::parse(text)
        .ok_or_else(|| Error::new(ErrorKind::Damage, format_args!("{text:?} is no set of GTIDs")))
}

pub fn executed(session: &mut Session) -> Result<Gtids> {
    let variable = if session.version.mariadb { "gtid_binlog_pos" } else { "gtid_executed" };
    parse_gtids(&session.value(&format!("SELECT @@GLOBAL.{variable}"))?)
}

/// The transactions before a position of MariaDB's.
pub fn gtids_before(session: &mut Session, file: &str, at: u64) -> Result<Gtids> {
    let row = session.row(&format!("SELECT BINLOG_GTID_POS({}, {at})", Sql.literal(file)))?;
    parse_gtids(
        row.get(0)
            .ok_or_else(|| Error::new(ErrorKind::Transient, format_args!("{file} has just been purged")))?,
    )
}

/// The transactions before the `first` file.
pub fn purged(session: &mut Session, first: &Mark) -> Result<Gtids> {
    if session.version.mariadb {
        gtids_before(session, &first.name, 4)
    } else {
        parse_gtids(&session.value("SELECT @@GLOBAL.gtid_purged")?)
    }
}

/// For how long a file is kept after its last write.
pub struct Expiry {
    /// `None` if that is for ever or, on RDS, hidden from the account.
    pub seconds: Option<u64>,
    /// Amazon RDS purges by a setting of its own.
    pub by_rds: bool,
}

pub fn expiry(session: &mut Session) -> Result<Expiry> {
    let rows = session.query(
        "SHOW GLOBAL VARIABLES WHERE Variable_name IN
           ('binlog_expire_logs_seconds', 'expire_logs_days', 'binlog_expire_logs_auto_purge', 'basedir')",
    )?;
    let value = |name: &str| rows.iter().find(|row| row.text(0) == name).map_or("", |row| row.text(1));
    if value("basedir").starts_with("/rdsdbbin/") {
        let query = "SELECT value FROM mysql.rds_configuration WHERE name = 'binlog retention hours'";
        let hours = permitted(session.query(query))?.map(|rows| rows.first()?.number::<u64>(0));
        return Ok(Expiry { seconds: hours.map(|hours| hours.unwrap_or(0) * 3600), by_rds: true });
    }
    let number = |name| value(name).parse::<f64>().unwrap_or(0.0);
    let seconds = [number("binlog_expire_logs_seconds"), number("expire_logs_days") * 86_400.0];
    let seconds = seconds.into_iter().find(|&seconds| seconds > 0.0);
    let seconds = seconds.filter(|_| value("binlog_expire_logs_auto_purge") != "OFF");
    Ok(Expiry { seconds: seconds.map(|seconds| seconds as u64), by_rds: false })
}

/// `None` where the server refuses.
pub fn permitted<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::Setup => Ok(None),
        outcome => outcome.map(Some),
    }
}

impl Binlog {
    pub fn of(server: &mut Server) -> Result<Self> {
        let variables = match server.session.version.mariadb {
            true => "@@GLOBAL.gtid_strict_mode, @@GLOBAL.server_id",
            false => "@@GLOBAL.gtid_mode, @@GLOBAL.server_uuid",
        };
        let row = server.session.row(&format!(
            "SELECT @@GLOBAL.log_bin, {variables},
               @@GLOBAL.sync_binlog = 1 AND @@GLOBAL.innodb_flush_log_at_trx_commit IN (1, 3)"
        ))?;
        let server = xxh3_64(row.text(2).as_bytes());
        Ok(Self { is_on: row.is_true(0), by_gtid: row.is_true(1), server, is_synced: row.is_true(3) })
    }

    pub fn barrier(self, session: &mut Session) -> Result<Offset> {
        Ok(if self.by_gtid {
            counted(&executed(session)?)
        } else {
            status(session)?.end.coordinates.offset()
        })
    }

    pub fn oldest(self, session: &mut Session) -> Result<Offset> {
        let first = files(session)?.swap_remove(0);
        Ok(if self.by_gtid {
            counted(&purged(session, &first)?)
        } else {
            Coordinates::start_of(first.coordinates.file).offset()
        })
    }
}
