//! From events to committed transactions.
//!
//! Every transaction starts with a GTID event, if only an anonymous one. It ends with a commit, a
//! rollback or an XA prepare, or else with its only statement. The place moves only between two.

use std::collections::HashMap;
use std::sync::Arc;

use wakeline_core::contract::ChangeSink;
use wakeline_core::{Cell, Change, Error, ErrorKind, Micros, Offset, Result};

use super::access::Access;
use super::binlog::{
    Begin, Cursor, Dump, Event, Payloads, Prepare, Query, Received, damaged, inflate_event, kind,
};
use super::place::{Coordinates, Place};
use super::prepared;
use super::row::{Images, Mapped, RowsEvent, TableMaps};
use super::spool::Spooled;
use super::statement::{Control, Statements, Verdict, scout};
use super::tracer::Ddl;
use super::transaction::{Transaction, Work};
use crate::connection::malformed;

const PARTIAL_IMAGE: &str = "rows were logged in part, since their session's binlog_row_image was not FULL";

pub struct Reader {
    pub access: Arc<Access>,
    /// After the last whole transaction, and that transaction's time.
    pub place: Place,
    pub time: Micros,
    /// How many transactions have been read.
    pub count: u64,
    /// The last offset that the sink has got.
    pub delivered: Offset,
    /// Set after a transaction that may have changed the definition of a captured table.
    pub redefined: bool,
    /// Set before DDL that has not been traced. The reader goes no further.
    pub met_ddl: bool,
    /// Set where the reader is only to collect DDL.
    pub scouted: Option<Vec<Ddl>>,
    /// The XA transactions that are known to be prepared, by their ids.
    pub prepared: HashMap<String, Work>,
    /// Set where the reader is only to fill `prepared`.
    pub only_prepares: bool,
    open: Option<Transaction>,
    /// After the open transaction's first event.
    begun_at: Coordinates,
    maps: TableMaps,
    pub statements: Statements,
    images: Images,
    payloads: Option<Payloads>,
    proof: Vec<u8>,
}

impl Reader {
    pub fn new(access: Arc<Access>, place: Place) -> Self {
        let mut statements = Statements::default();
        statements.inherit_trust(place.trusted_until);
        Self {
            delivered: place.offset(),
            place: Place { server: access.binlog.server, ..place },
            access,
            time: Micros::default(),
            count: 0,
            redefined: false,
            met_ddl: false,
            scouted: None,
            prepared: HashMap::new(),
            only_prepares: false,
            open: None,
            begun_at: Coordinates::default(),
            maps: TableMaps::default(),
            statements,
            images: Images::default(),
            payloads: None,
            proof: Vec::new(),
        }
    }

    pub fn in_transaction(&self) -> bool {
        self.open.is_some()
    }

    pub fn rest(&mut self) {
        self.images.shrink();
    }

    /// Handles the dump's next event, and returns its size.
    #[inline]
    pub fn read(&mut self, dump: &mut Dump, sink: &mut dyn ChangeSink) -> Result<usize> {
        let (received, cursor) = dump.next()?;
        let (size, outcome) = match received {
            Received::Event(event) if event.kind == kind::PAYLOAD => {
                (event.size, self.unpack(event.body, cursor, sink))
            }
            Received::Event(event) => (event.size, self.handle(&event, cursor, sink)),
            Received::Payload(body) => (body.limit() as usize, self.unpack(body, cursor, sink)),
        };
        outcome.map_err(|error| located(error, cursor.coordinates))?;
        if self.open.is_none() {
            self.reach(cursor);
        }
        Ok(size)
    }

    pub fn reach(&mut self, cursor: &Cursor) {
        (self.place.coordinates, self.place.file_begun) = (cursor.coordinates, cursor.file_begun);
    }

    /// Ends the sink's transaction, which may be empty, at the present place.
    pub fn commit(&mut self, sink: &mut dyn ChangeSink, time: Micros) -> Result<()> {
        self.delivered = self.place.offset();
        self.place.trusted_until = self.statements.trusted_until();
        self.place.write_proof(&mut self.proof);
        sink.commit(self.delivered, &self.proof, time)
    }

    pub fn unpack(
        &mut self,
        body: impl std::io::BufRead,
        cursor: &Cursor,
        sink: &mut dyn ChangeSink,
    ) -> Result<()> {
        let mut payloads = self.payloads.take().unwrap_or_default();
        let outcome = payloads.for_each(body, |event| self.handle(event, cursor, sink));
        self.payloads = Some(payloads);
        outcome
    }

    #[inline]
    pub fn handle(&mut self, event: &Event<'_>, cursor: &Cursor, sink: &mut dyn ChangeSink) -> Result<()> {
        match event.kind {
            kind::GTID | kind::ANONYMOUS_GTID | kind::TAGGED_GTID | kind::MARIADB_GTID => {
                let next = self.place.gtids.as_ref().map(|_| Offset(self.place.offset().0 + 1));
                let transaction =
                    Transaction::new(Begin::parse(event)?, next.unwrap_or(cursor.coordinates.offset()));
                self.begun_at = cursor.coordinates;
                self.maps.trim();
                self.open
                    .replace(transaction)
                    .map_or(Ok(()), |_| Err(damaged("a transaction without an end")))
            }
            kind::QUERY | kind::LOAD_QUERY | kind::COMPRESSED_QUERY => self.query(event, cursor, sink),
            kind::TABLE_MAP => self.maps.note(event.body, &self.access.tables),
            kind::COMMIT => self.end(cursor, sink),
            kind::XA_PREPARE => self.prepare(Prepare::parse(event)?, cursor, sink),
            // What a crash left unfinished at the end of a file was never committed.
            kind::FORMAT => self.open.take().map_or(Ok(()), |mut unfinished| unfinished.roll_back(sink)),
            kind::INCIDENT if self.only_prepares => {
                self.open = None;
                Ok(())
            }
            kind::INCIDENT => Err(Error::new(
                ErrorKind::Gap,
                "the server has noted in its binlog that it failed to log some changes",
            )),
            other if kind::is_inert(other) => Ok(()),
            other => match RowsEvent::parse(event)? {
                Some(rows) => self.rows(&rows, sink),
                None => Err(damaged(format_args!("an event of the unknown type {other}"))
                    .with_fix("use a newer Wakeline, or switch off the feature of the server that logs it")),
            },
        }
    }

    #[inline]
    fn rows(&mut self, rows: &RowsEvent<'_>, sink: &mut dyn ChangeSink) -> Result<()> {
        let (open, tables) = (self.open.as_mut().ok_or_else(stray)?, &self.access.tables);
        if rows.is_empty() || self.only_prepares && !open.begin.is_xa {
            return Ok(());
        }
        let (table, cause) =
            match self.maps.get(rows.table_id).ok_or_else(|| damaged("rows without a table"))? {
                &Mapped::Captured(table, ref map) if rows.is_whole(map) => {
                    let add = |change: Change<'_>| {
                        open.add(sink, Spooled { table, skips_cascades: rows.skips_cascades, change })
                    };
                    return self
                        .images
                        .for_each(rows, map, add)
                        .map_err(|error| error.in_table(&tables.all[table].table.name));
                }
                Mapped::Origin(map) if rows.is_whole(map) => {
                    return self.images.for_each(rows, map, |change| {
                        if let Some(Cell::Value(origin)) = change.after().map(|row| row.cell(0)) {
                            open.origin = String::from_utf8_lossy(origin).into();
                        }
                        Ok(())
                    });
                }
                Mapped::Uncaptured | Mapped::Origin(_) => return Ok(()),
                Mapped::Captured(table, _) => (*table, PARTIAL_IMAGE),
                Mapped::Unreadable(table, cause) => (*table, cause.as_str()),
            };
        open.interrupt(
            if rows.may_cascade() { tables.with_descendants(table) } else { [table].into() },
            cause,
        );
        Ok(())
    }

    fn query(&mut self, event: &Event<'_>, cursor: &Cursor, sink: &mut dyn ChangeSink) -> Result<()> {
        let (mut query, mut inflated) = (Query::parse(event)?, Vec::new());
        if event.kind == kind::COMPRESSED_QUERY {
            inflate_event(query.text, &mut inflated)?;
            query.text = &inflated;
        }
        let open = self.open.as_mut().ok_or_else(stray)?;
        match Control::of(&query)? {
            Some(Control::Begin) => open.begin.stands_alone = false,
            Some(Control::XaStart) => open.start_xa(),
            Some(Control::XaEnd) => {}
            Some(Control::Savepoint(name)) => open.set_savepoint(name),
            Some(Control::RollbackTo(name)) => open.roll_back_to(&name)?,
            Some(Control::Commit) => return self.end(cursor, sink),
            Some(Control::Rollback) => return open.roll_back(sink).and_then(|()| self.end(cursor, sink)),
            Some(Control::XaCommit(xid)) => {
                if !self.only_prepares && !self.prepared.contains_key(&xid) {
                    let trusted_until =
                        prepared::find(&self.access, &xid, self.begun_at, &mut self.prepared, sink)?;
                    self.statements.inherit_trust(trusted_until);
                }
                open.work = self.prepared.remove(&xid).unwrap_or_default();
                return self.end(cursor, sink);
            }
            Some(Control::XaRollback(xid)) => {
                open.work.interruptions.extend(self.prepared.remove(&xid).unwrap_or_default().interruptions);
                return open.roll_back(sink).and_then(|()| self.end(cursor, sink));
            }
            None if self.only_prepares && !open.begin.is_xa => {}
            None => self.statement(&query, event.used_temporary_table(), sink)?,
        }
        if !self.met_ddl && self.open.as_ref().is_some_and(|open| open.begin.stands_alone) {
            self.end(cursor, sink)
        } else {
            Ok(())
        }
    }

    fn statement(
        &mut self,
        query: &Query<'_>,
        used_temporary_table: bool,
        sink: &mut dyn ChangeSink,
    ) -> Result<()> {
        let open = self.open.as_mut().ok_or_else(stray)?;
        let is_ambiguous = used_temporary_table || open.holds_back();
        let (offset, stages) = (self.place.offset(), &self.access.stages);
        if let Some(scouted) = &mut self.scouted {
            return scout(&self.access, query, is_ambiguous, offset).map(|found| scouted.extend(found));
        }
        let is_followed = |table: &usize| stages.follows(*table, offset);
        let is_new = offset >= stages.traced && !self.only_prepares;
        match self.statements.judge(&self.access, query, is_ambiguous, offset)? {
            Verdict::Pass => {}
            Verdict::Widen if is_new => self.met_ddl = true,
            Verdict::Redefine(tables, _) if is_new && !tables.iter().all(is_followed) => self.met_ddl = true,
            Verdict::Widen => open.redefines = true,
            Verdict::Truncate(table) => open.truncate(sink, table)?,
            Verdict::Redefine(tables, cause) => {
                open.redefines |= !tables.is_empty();
                open.interrupt(tables.into_iter().filter(|table| !is_followed(table)), &cause);
            }
            Verdict::Lose(tables, cause) if tables.len() == self.access.tables.all.len() => {
                open.interrupt(tables, cause)
            }
            Verdict::Lose(tables, cause) => {
                open.interrupt(
                    tables.into_iter().flat_map(|table| self.access.tables.with_descendants(table)),
                    cause,
                );
            }
        }
        Ok(())
    }

    fn prepare(
        &mut self,
        Prepare { one_phase, xid }: Prepare,
        cursor: &Cursor,
        sink: &mut dyn ChangeSink,
    ) -> Result<()> {
        let open = self.open.as_mut().filter(|open| open.begin.is_xa).ok_or_else(stray)?;
        if !one_phase {
            self.prepared.insert(xid, std::mem::take(&mut open.work));
        }
        self.end(cursor, sink)
    }

    fn end(&mut self, cursor: &Cursor, sink: &mut dyn ChangeSink) -> Result<()> {
        let mut ended = self.open.take().ok_or_else(stray)?;
        if self.only_prepares {
            return Ok(());
        }
        ended.flush(sink, &self.access.stop)?;
        if let Some(gtids) = &mut self.place.gtids
            && !ended.begin.gtid.as_ref().is_some_and(|gtid| gtids.add(gtid))
        {
            let cause = format_args!("after {gtids}, a transaction has no GTID or one that is out of order");
            return Err(Error::new(ErrorKind::Gap, cause));
        }
        self.reach(cursor);
        self.count += 1;
        (self.time, self.redefined) = (ended.begin.time, ended.redefines);
        // The next stream must start after a new definition.
        if ended.has_reached_sink() || ended.redefines { self.commit(sink, self.time) } else { Ok(()) }
    }
}

fn stray() -> Error {
    damaged("an event outside its transaction")
}

/// An event whose checksum holds will be no better on another try.
fn located(error: Error, end: Coordinates) -> Error {
    let is_short = error.cause() == malformed().cause();
    if !is_short && error.kind() != ErrorKind::Damage {
        return error;
    }
    let cause = if is_short { "the binlog holds an event that is too short" } else { error.cause() };
    let located = Error::new(ErrorKind::Damage, format_args!("{cause}, just before {end}")).with_fix(
        error.fix().unwrap_or("look at it with mysqlbinlog; to get past it, tear down and copy again"),
    );
    error.table().into_iter().fold(located, Error::in_table)
}
