//! Following the change table.
//!
//! Triggers reveal no commits, but a reader sees only committed states, so all that one read
//! transaction finds is delivered as one commit. That transaction also proves that the change
//! table continues from the last position and that every table still has its triggers.

use std::time::{Duration, Instant};

use rusqlite::Connection;
use wakeline_core::contract::{Captured, ChangeSink, ChangeStream, Flow};
use wakeline_core::{ErrorKind, Offset, Position, Result, TableName};
use wakeline_sql::change_table::sequence;

use super::capture::Capture;
use super::install::Installed;
use super::reader::{Logged, Reader};
use super::scratch::Scratch;
use super::{emit, walk};
use crate::connection::{Database, Query};
use crate::fault::Outcome;

const SHORTEST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

/// Pruning holds the write lock about this long at a time, and then leaves it free as long.
const PRUNE_TURN: Duration = Duration::from_millis(20);
const PRUNE_ROWS: usize = 1000;

/// With a rollback journal, a backlog is read from a copy if it is long, and if copying the
/// file's pages keeps the application waiting less than reading the changes would.
const LONG_BACKLOG: i64 = 10_000;
const CHANGES_PER_COPIED_PAGE: i64 = 2;

pub struct Stream {
    database: Database,
    capture: Capture,
    tables: Vec<Captured>,
    position: Position,
    /// The `data_version` at the last read. It changes when another connection commits.
    seen: Option<i64>,
    verified: Option<Verified>,
    scratch: Option<Scratch>,
    last_change: Instant,
    acknowledged: i64,
    pruned: i64,
}

/// The tables as they were found in one version of the schema.
struct Verified {
    schema_version: i64,
    tables: Vec<Logged>,
    overtaken: Vec<TableName>,
}

impl Verified {
    /// `None` if a table is no longer what it was described as.
    fn load(installed: &Installed<'_>, tables: &[Captured], schema_version: i64) -> Outcome<Option<Self>> {
        let mut verified = Self { schema_version, tables: Vec::new(), overtaken: Vec::new() };
        for captured in tables {
            let Some(definition) = installed.catalog.definition(&captured.table.name)? else {
                return Ok(None);
            };
            let grown = captured.all_columns && definition.table.columns.len() > captured.table.columns.len();
            let tap =
                installed.tap(&definition).filter(|tap| !grown && tap.lineage() == captured.table.lineage);
            let Some(logged) = tap.and_then(|tap| Logged::new(&definition, tap, captured)) else {
                return Ok(None);
            };
            verified.tables.push(logged);
            if !installed.overtaken(&definition).is_empty() {
                verified.overtaken.push(definition.table.name);
            }
        }
        Ok(Some(verified))
    }
}

/// Housekeeping that could not get the write lock is left for the next time.
fn unless_busy(outcome: Result<()>) -> Result<()> {
    match outcome {
        Err(error) if error.is_inconclusive() => Ok(()),
        outcome => outcome,
    }
}

impl Stream {
    pub fn open(database: Database, capture: &Capture, tables: &[Captured], from: &Position) -> Result<Self> {
        if database.read(|connection| capture.prove(connection, from).and_then(|()| connection.is_wal()))? {
            // Pruning that a power cut takes back is simply done again.
            database.run(|connection| Ok(connection.execute_batch("PRAGMA synchronous = NORMAL")?))?;
        }
        Ok(Self {
            database,
            capture: capture.clone(),
            tables: tables.into(),
            position: from.clone(),
            seen: None,
            verified: None,
            scratch: None,
            last_change: Instant::now(),
            acknowledged: 0,
            pruned: 0,
        })
    }

    /// Delivers what is new, if anything is.
    fn read(&mut self, sink: &mut dyn ChangeSink) -> Result<Option<Flow>> {
        let Self { database, capture, tables, position, verified, scratch, .. } = self;
        let mut deliver = |connection: &Connection, tables: &[Logged], span| {
            let mut space = scratch.take().map_or_else(|| Scratch::new(&database.file), Ok)?;
            let reader = Reader::new(connection, &capture.changes, &database.file.stop, tables, span);
            walk::amend(&reader, &mut space)?;
            let time = emit::emit(&reader, &space, sink)?;
            if space.is_small() {
                space.clear()?;
                *scratch = Some(space);
            }
            Outcome::Ok(time)
        };
        let (mut time, mut copy) = (None, None);
        let newest = database.read(|connection| {
            capture.prove(connection, position)?;
            let version = connection.number("PRAGMA schema_version")?;
            if verified.as_ref().is_none_or(|verified| verified.schema_version != version) {
                *verified = Verified::load(&Installed::load(connection, capture)?, tables, version)?;
            }
            let newest = capture.newest(connection)?;
            let span = (sequence(position.offset), sequence(newest.offset));
            match verified {
                Some(_) if is_worth_copying(connection, span.1 - span.0)? => {
                    copy = Some((database.copy()?, span))
                }
                Some(verified) if span.0 < span.1 => {
                    time = Some(deliver(connection, &verified.tables, span)?)
                }
                _ => {}
            }
            Ok(newest)
        })?;
        let Some(verified) = verified else { return Ok(Some(Flow::Redefined)) };
        if let Some((copy, span)) = copy {
            time = Some(deliver(&copy, &verified.tables, span)?);
        }
        let Some(time) = time else { return Ok(None) };
        sink.commit(newest.offset, &newest.proof, time)?;
        (self.position, self.last_change) = (newest, Instant::now());
        Ok(Some(Flow::Level))
    }

    fn take_lead(&mut self) -> Result<()> {
        let Some(verified) = self.verified.as_mut().filter(|verified| !verified.overtaken.is_empty()) else {
            return Ok(());
        };
        self.database.write(|connection| {
            let installed = Installed::load(connection, &self.capture)?;
            verified.overtaken.iter().try_for_each(|table| installed.take_lead(table))
        })?;
        verified.overtaken.clear();
        Ok(())
    }

    fn prune(&mut self) -> Result<()> {
        let (floor, sql) = (self.acknowledged, self.capture.changes.prune(PRUNE_ROWS));
        while self.pruned < floor {
            let done = self.database.write(|connection| {
                // In a restored file, these numbers would be those of other changes.
                self.capture.prove(connection, &self.position)?;
                self.capture.raise_floor(connection, floor)?;
                let start = Instant::now();
                while connection.change(&sql, [floor])? > 0 {
                    if start.elapsed() >= PRUNE_TURN {
                        return Ok(false);
                    }
                }
                Ok(true)
            })?;
            if done {
                self.pruned = floor;
            } else {
                self.database.file.stop.sleep(PRUNE_TURN)?;
            }
        }
        Ok(())
    }
}

fn is_worth_copying(connection: &Connection, backlog: i64) -> Outcome<bool> {
    Ok(backlog > LONG_BACKLOG
        && !connection.is_wal()?
        && backlog > connection.number("PRAGMA page_count")? * CHANGES_PER_COPIED_PAGE)
}

impl ChangeStream for Stream {
    fn poll(&mut self, sink: &mut dyn ChangeSink, patience: Duration) -> Result<Flow> {
        let start = Instant::now();
        loop {
            let version = Some(self.database.run(|connection| connection.number("PRAGMA data_version"))?);
            if version != self.seen {
                let flow = self.read(sink)?;
                if flow != Some(Flow::Redefined) {
                    self.seen = version;
                    unless_busy(self.take_lead())?;
                }
                if let Some(flow) = flow {
                    return Ok(flow);
                }
            }
            let Some(left) = patience.checked_sub(start.elapsed()) else { return Ok(Flow::Level) };
            let pause = (self.last_change.elapsed() / 10).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
            self.database.file.stop.sleep(pause.min(left))?;
        }
    }

    fn acknowledge(&mut self, offset: Offset) -> Result<()> {
        self.acknowledged = self.acknowledged.max(sequence(offset.min(self.position.offset)));
        unless_busy(self.prune())
    }

    fn close(mut self: Box<Self>) -> Result<()> {
        match self.prune() {
            Err(error) if error.kind() == ErrorKind::Stopped => Ok(()),
            outcome => outcome,
        }
    }
}
