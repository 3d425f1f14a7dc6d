//! Capture from the row binlog. Nothing is installed or written on the source, so a read-only
//! replica will do; in return, the server does not keep its binlog for Wakeline's sake.

mod access;
mod binlog;
mod check;
mod continuity;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod gtid;
mod place;
mod prepared;
mod reader;
mod row;
mod spool;
mod statement;
mod status;
mod stream;
mod tables;
mod tracer;
mod transaction;
mod unversioned;
mod view;

use std::sync::Arc;

use parking_lot::Mutex;
use wakeline_core::contract::{
    Captured, ChangeStream, Database, Identity, ListedTable, Retention, Snapshot, Source, Tracer,
};
use wakeline_core::{Error, ErrorKind, Finding, Micros, Offset, Position, Result, Stop, Table, TableName};

use crate::connection::Address;
use crate::database::Server;
use crate::snapshot::MysqlSnapshot;
use access::Access;
use binlog::Dump;
pub use place::show_offset;
use place::{Coordinates, Place};
use status::{Binlog, Mark};
use stream::{Progress, Stream};
use tables::Tables;
use tracer::{Scouted, Stages};
use unversioned::WatchedSnapshot;
pub use view::lock_for_reading;

/// One for each connector.
pub type SharedProgress = Arc<Mutex<Progress>>;

pub struct MysqlSource {
    server: Server,
    binlog: Binlog,
    progress: SharedProgress,
    /// Where the stream was at the last look.
    watched: Coordinates,
    scouted: Scouted,
}

impl MysqlSource {
    pub fn open(address: &Arc<Address>, progress: &SharedProgress, stop: &Stop) -> Result<Self> {
        let mut server = Server::open(address, stop)?;
        let binlog = Binlog::of(&mut server)?;
        if binlog.by_gtid {
            // Any server may take over. Whether it has the same history shows in its GTIDs.
            server.identity.history =
                if server.session.version.mariadb { "MariaDB GTIDs" } else { "MySQL GTIDs" }.into();
        }
        Ok(Self {
            server,
            binlog,
            progress: progress.clone(),
            watched: Coordinates::default(),
            scouted: Scouted::default(),
        })
    }

    fn access(&mut self, tables: &[Captured]) -> Result<Access> {
        let (address, stop) = (self.server.address.clone(), self.server.session.stop().clone());
        let tables = Tables::new(&mut self.server, tables)?;
        Ok(Access { address, stop, binlog: self.binlog, tables, stages: Stages::default() })
    }

    fn open_stream(
        &mut self,
        tables: &[Captured],
        stages: Stages,
        from: &Position,
    ) -> Result<Box<dyn ChangeStream>> {
        let (from, access) = (Place::of(from)?, Access { stages, ..self.access(tables)? });
        if !self.binlog.is_on {
            return Err(status::no_binlog());
        }
        let files = status::files(&mut self.server.session)?;
        if let Some(newest) = files.last().filter(|newest| newest.coordinates.file != from.coordinates.file) {
            continuity::file_begun(&mut self.server, &Mark::new(&newest.name, "4")?)?;
        }
        let dump = access.dump(continuity::prove(&mut self.server, self.binlog, &files, &from)?)?;
        continuity::no_crash_skipped(&access, &files, &from, &dump)?;
        Ok(Box::new(Stream::new(access, dump, from, self.progress.clone())))
    }

    /// Looks for the gaps of which a running dump says nothing. MariaDB's falls silent when the
    /// binlog is reset, and MySQL's passes over GTIDs that are declared purged.
    fn watch(&mut self, files: &[Mark], place: &Place) -> Result<()> {
        let stands_still = std::mem::replace(&mut self.watched, place.coordinates) == place.coordinates;
        if stands_still && files.last().is_some_and(|end| end.coordinates != place.coordinates) {
            continuity::prove(&mut self.server, self.binlog, files, place)?;
        } else if let Some(gtids) = place.gtids.as_ref().filter(|_| !self.server.session.version.mariadb) {
            continuity::none_missed(&status::purged(&mut self.server.session, &files[0])?, gtids)?;
        }
        Ok(())
    }
}

impl Database for MysqlSource {
    fn identity(&self) -> &Identity {
        &self.server.identity
    }

    fn list(&mut self) -> Result<Vec<ListedTable>> {
        self.server.list()
    }

    fn describe(&mut self, tables: &[TableName]) -> Result<Vec<Option<Table>>> {
        Ok(self.server.describe(tables)?.into_iter().map(|described| Some(described?.table)).collect())
    }

    fn view(&mut self) -> Result<Box<dyn Snapshot>> {
        self.server.view()
    }
}

impl Source for MysqlSource {
    fn check(&mut self, tables: &[Captured]) -> Result<Vec<Finding>> {
        check::check(&mut self.server, self.binlog, tables)
    }

    fn apply_fix(&mut self, statements: &[String]) -> Result<()> {
        statements.iter().try_for_each(|statement| self.server.session.execute(statement))
    }

    fn oldest(&mut self) -> Result<Option<Position>> {
        if !self.binlog.is_on {
            return Ok(None);
        }
        let offset = match self.binlog.oldest(&mut self.server.session) {
            // An account that may not look learns so from the check.
            Err(error) if error.kind() == ErrorKind::Setup => Offset::default(),
            offset => offset?,
        };
        Ok(Some(Position { offset, proof: Vec::new() }))
    }

    fn install(&mut self, _: &[Captured]) -> Result<()> {
        Ok(())
    }

    fn teardown(&mut self, _: Option<&[TableName]>) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    fn stream(&mut self, tables: &[Captured], from: &Position) -> Result<Box<dyn ChangeStream>> {
        self.stream_since(tables, &[], from)
    }

    /// Only a dump shows whether MariaDB has a transaction, rather than another of its number.
    fn prove(&mut self, position: &Position) -> Result<()> {
        let (place, files) = (Place::of(position)?, status::files(&mut self.server.session)?);
        let start = continuity::prove(&mut self.server, self.binlog, &files, &place)?;
        Dump::peek(&self.server.address, self.server.session.stop(), start).map(drop)
    }

    fn tracer(&mut self) -> Option<&mut dyn Tracer> {
        Some(self)
    }

    fn barrier(&mut self) -> Result<Offset> {
        let offset = self.binlog.barrier(&mut self.server.session)?;
        self.progress.lock().awaited = offset;
        Ok(offset)
    }

    fn snapshot(&mut self, tables: &[TableName]) -> Result<(Position, Box<dyn Snapshot>)> {
        let read = self.progress.lock().read.as_ref().map(|(place, _)| place.offset());
        let (place, taken_at, readers) = view::open(&mut self.server, self.binlog, tables)?;
        // A subscriber cannot go back to the view. The server sends a commit before it is visible.
        if !tables.is_empty() && read > Some(place.offset()) {
            return Err(Error::new(
                ErrorKind::Transient,
                "a commit that is in the binlog is not visible yet",
            ));
        }
        let Server { address, session, .. } = &mut self.server;
        let unversioned = unversioned::among(session, tables)?.into_iter().map(|(name, _)| name).collect();
        let (snapshot, address, stop) =
            (MysqlSnapshot::new(address, readers)?, address.clone(), session.stop().clone());
        Ok((
            place.to_position(),
            Box::new(WatchedSnapshot { snapshot, unversioned, taken_at, address, stop }),
        ))
    }

    /// What the stream has yet to read, and how much more it will be when the oldest of that expires.
    fn retention(&mut self) -> Result<Retention> {
        let Some((place, time)) = self.progress.lock().read.clone() else { return Ok(Retention::default()) };
        let (files, read) = (status::files(&mut self.server.session)?, place.coordinates);
        self.watch(&files, &place)?;
        let sizes =
            files.iter().filter(|file| file.coordinates.file >= read.file).map(|file| file.coordinates.at);
        let held_bytes = sizes.sum::<u64>().saturating_sub(read.at);
        let age = Micros::now().seconds_since(time).max(1.0);
        let headroom = |kept: u64| (held_bytes as f64 * (kept as f64 / age - 1.0)) as u64;
        let kept = if held_bytes == 0 { None } else { status::expiry(&mut self.server.session)?.seconds };
        let written_bytes = files.iter().map(|file| file.coordinates.at).sum();
        Ok(Retention { held_bytes, headroom_bytes: kept.map(headroom), written_bytes })
    }
}
