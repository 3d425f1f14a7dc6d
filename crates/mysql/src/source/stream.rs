//! Polling a dump: in small steps when it is level, and in large ones under a backlog.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use wakeline_core::contract::{ChangeSink, ChangeStream, Flow};
use wakeline_core::{Micros, Offset, Result};

use super::access::Access;
use super::binlog::Dump;
use super::continuity::no_harmful_crash;
use super::place::Place;
use super::reader::Reader;
use super::tracer::Restaged;

/// The engine syncs its log after each poll.
const POLL_BYTES: usize = 8 << 20;
const POLL_TIME: Duration = Duration::from_millis(50);
/// How often the position moves on past other tables' transactions. A target on the same server
/// answers each move with a transaction of its own.
const IDLE_INTERVAL: Duration = Duration::from_secs(2);
/// A transaction that is read this long after its commit comes from a backlog. MariaDB logs whole seconds.
const LATE_SECONDS: f64 = 2.0;

/// What the connections to one source tell each other, since the server keeps nothing for them.
#[derive(Default)]
pub struct Progress {
    /// The latest barrier, which a stream reports as soon as it is there.
    pub awaited: Offset,
    /// Set by a stream that has ended before DDL, until that is traced.
    pub met_ddl: bool,
    /// How far the stream has read, and up to which time that is.
    pub read: Option<(Place, Micros)>,
}

pub struct Stream {
    dump: Dump,
    reader: Reader,
    progress: Arc<Mutex<Progress>>,
    idle_since: Instant,
}

impl Stream {
    pub fn new(access: Access, dump: Dump, from: Place, progress: Arc<Mutex<Progress>>) -> Self {
        let mut reader = Reader::new(access.into(), from);
        reader.reach(&dump.cursor);
        progress.lock().read = Some((reader.place.clone(), Micros::now()));
        Self { dump, reader, progress, idle_since: Instant::now() }
    }

    fn drain(&mut self, sink: &mut dyn ChangeSink, patience: Duration) -> Result<Flow> {
        if !self.dump.await_event(if self.is_awaited() { Duration::ZERO } else { patience })? {
            self.reader.rest();
            return Ok(if self.reader.in_transaction() { Flow::Behind } else { Flow::Level });
        }
        let (started, count, mut read) = (Instant::now(), self.reader.count, 0);
        loop {
            read += self.reader.read(&mut self.dump, sink)?;
            no_harmful_crash(self.reader.access.binlog, &self.dump.cursor)?;
            let is_between = !self.reader.in_transaction();
            if self.reader.redefined || self.reader.met_ddl {
                self.progress.lock().met_ddl |= self.reader.met_ddl;
                return Ok(Flow::Redefined);
            } else if read >= POLL_BYTES && is_between || read >= 2 * POLL_BYTES {
                return Ok(Flow::Behind);
            } else if self.dump.has_event() {
                continue;
            }
            // Asking whether more is on its way takes a millisecond, which a fresh commit should not wait.
            let is_late =
                self.reader.count > count && Micros::now().seconds_since(self.reader.time) > LATE_SECONDS;
            if is_between && !is_late {
                return Ok(Flow::Level);
            } else if started.elapsed() > POLL_TIME || !self.dump.await_event(Duration::from_millis(1))? {
                return Ok(Flow::Behind);
            }
        }
    }

    fn is_awaited(&self) -> bool {
        let awaited = self.progress.lock().awaited;
        self.reader.delivered < awaited && awaited <= self.reader.place.offset()
    }
}

impl ChangeStream for Stream {
    fn poll(&mut self, sink: &mut dyn ChangeSink, patience: Duration) -> Result<Flow> {
        let delivered = self.reader.delivered;
        let access = self.reader.access.clone();
        let flow = match access.stages.is_empty() {
            true => self.drain(sink, patience)?,
            false => self.drain(&mut Restaged { stages: &access.stages, sink }, patience)?,
        };
        let time = if flow == Flow::Level { Micros::now() } else { self.reader.time };
        let is_due = self.is_awaited() || self.idle_since.elapsed() >= IDLE_INTERVAL;
        if is_due && !self.reader.in_transaction() && self.reader.place.offset() > self.reader.delivered {
            self.reader.commit(sink, time)?;
        }
        if self.reader.delivered > delivered {
            self.idle_since = Instant::now();
        }
        self.progress.lock().read = Some((self.reader.place.clone(), time));
        Ok(flow)
    }

    /// The server keeps its binlog for a fixed time, whoever has read it.
    fn acknowledge(&mut self, _: Offset) -> Result<()> {
        Ok(())
    }

    fn close(self: Box<Self>) -> Result<()> {
        Ok(())
    }
}
