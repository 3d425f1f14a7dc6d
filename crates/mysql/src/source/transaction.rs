//! One transaction on its way from the binlog to the sink.
//!
//! The binlog also holds work that was rolled back. As a rule changes go straight to the sink, which
//! can take back all of them. Those after a savepoint, and those of an XA transaction, wait in a spool.

use std::collections::BTreeMap;

use wakeline_core::contract::ChangeSink;
use wakeline_core::{Context, Offset, Result, Stop};

use super::binlog::{Begin, damaged};
use super::spool::{Spool, Spooled};

/// What a transaction has done that the sink does not have yet.
#[derive(Default)]
pub struct Work {
    spool: Option<Spool>,
    /// They outlast a rollback, as a statement's writes to a non-transactional table do.
    pub interruptions: BTreeMap<usize, String>,
}

pub struct Transaction {
    pub begin: Begin,
    pub origin: String,
    pub work: Work,
    /// Whether a captured table may have another definition after it.
    pub redefines: bool,
    offset: Offset,
    /// Each name in lower case, and the spool's mark.
    savepoints: Vec<(String, u64)>,
    /// The `skips_cascades` of the last context that the sink has got.
    announced: Option<bool>,
}

impl Transaction {
    pub fn new(begin: Begin, offset: Offset) -> Self {
        let work = Work { spool: begin.is_xa.then(Spool::default), ..Work::default() };
        let savepoints = Vec::new();
        Self { begin, origin: String::new(), work, redefines: false, offset, savepoints, announced: None }
    }

    pub fn start_xa(&mut self) {
        (self.begin.stands_alone, self.begin.is_xa) = (false, true);
        self.work.spool.get_or_insert_default();
    }

    pub fn holds_back(&self) -> bool {
        self.work.spool.is_some()
    }

    pub fn has_reached_sink(&self) -> bool {
        self.announced.is_some()
    }

    #[inline]
    fn announce(&mut self, sink: &mut dyn ChangeSink, skips_cascades: bool) -> Result<()> {
        if self.announced.replace(skips_cascades) == Some(skips_cascades) {
            return Ok(());
        }
        let transaction = self.begin.gtid.as_ref().map_or(0, |gtid| gtid.number());
        let author = self.begin.gtid.as_ref().map(|gtid| gtid.author()).unwrap_or_default();
        sink.context(Context {
            offset: self.offset,
            transaction,
            time: self.begin.time,
            origin: &self.origin,
            skips_cascades,
            intent: None,
            server: self.begin.server,
            author: &author,
        })
    }

    #[inline]
    pub fn add(&mut self, sink: &mut dyn ChangeSink, change: Spooled<'_>) -> Result<()> {
        if let Some(spool) = &mut self.work.spool {
            return spool.push(change);
        }
        self.announce(sink, change.skips_cascades)?;
        sink.change(change.table, change.change)
    }

    pub fn truncate(&mut self, sink: &mut dyn ChangeSink, table: usize) -> Result<()> {
        self.announce(sink, true)?;
        sink.truncate(&[table])
    }

    pub fn interrupt(&mut self, tables: impl IntoIterator<Item = usize>, cause: &str) {
        for table in tables {
            self.work.interruptions.entry(table).or_insert_with(|| cause.into());
        }
    }

    pub fn set_savepoint(&mut self, name: String) {
        let mark = self.work.spool.get_or_insert_default().mark();
        // A loop that sets one savepoint again and again must not pile them up.
        self.savepoints.pop_if(|(last, _)| *last == name);
        self.savepoints.push((name, mark));
    }

    pub fn roll_back_to(&mut self, name: &str) -> Result<()> {
        let at = self.savepoints.iter().rposition(|(known, _)| known == name);
        let at = at.ok_or_else(|| damaged("a rollback to a savepoint that was never set"))?;
        self.savepoints.truncate(at + 1);
        self.work.spool.get_or_insert_default().cut(self.savepoints[at].1);
        Ok(())
    }

    pub fn roll_back(&mut self, sink: &mut dyn ChangeSink) -> Result<()> {
        self.work.spool = None;
        self.announced.take().map_or(Ok(()), |_| sink.rollback())
    }

    /// Hands the sink all that was held back.
    pub fn flush(&mut self, sink: &mut dyn ChangeSink, stop: &Stop) -> Result<()> {
        if let Some(spool) = self.work.spool.take() {
            let mut count = 0u32;
            spool.replay(|change| {
                count = count.wrapping_add(1);
                if count.is_multiple_of(1 << 16) {
                    stop.check()?;
                }
                self.add(sink, change)
            })?;
        }
        while let Some((table, cause)) = self.work.interruptions.pop_first() {
            self.announce(sink, self.announced.unwrap_or(false))?;
            sink.interruption(table, &cause)?;
        }
        Ok(())
    }
}
