//! Committing batches of the change log to the target.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use wakeline_core::contract::Durability;
use wakeline_core::{Result, Stop};
use wakeline_log::{Checkpoint, Limit};

use super::cascade::{Cascades, Reenactor};
use super::ccd::{self, Numbering, Register};
use super::prepare::{Piece, Prepared, Preparer};
use super::quarantine::Quarantine;
use super::session::Session;
use super::write::Writer;

/// What all of a process's subscriptions read at once, between them. Each holds two batches, and
/// folding and sending one take about three times its size.
const BATCH_BYTES: usize = 16 << 20;
const SMALLEST_BATCH_BYTES: usize = 1 << 20;
/// A change costs about this much beside its rows.
const BYTES_PER_CHANGE: usize = 128;
/// The longest that committed work stays off the target's disk, and so held on the source.
const DURABLE_INTERVAL: Duration = Duration::from_secs(1);
/// Under a backlog, the wait for the disk is long, and what is held is soon released anyway.
const DURABLE_INTERVAL_BEHIND: Duration = Duration::from_secs(5);

/// Why applying has ended.
#[derive(Clone)]
pub enum Halt {
    Done,
    /// The tables are no longer those that were planned.
    Replan,
    /// A table's copy cannot be kept up.
    Void {
        record: String,
        cause: String,
    },
}

pub struct Applier<'a, 's> {
    session: &'a mut Session<'s>,
    writer: Writer,
    /// Where to stop, to the change: the position of a snapshot.
    until: Option<Checkpoint>,
    /// Ends it between two transactions, in place of a call at the desk.
    ending: Option<Stop>,
    cascades: Arc<Cascades>,
    /// Where a live table is a CCD table.
    register: Option<Register>,
    /// When the last durable commit was, and whether there have been others since.
    durable_at: Instant,
    has_accepted: bool,
}

impl<'a, 's> Applier<'a, 's> {
    pub fn new(session: &'a mut Session<'s>, until: Option<Checkpoint>) -> Result<Self> {
        let register = session.open_register()?;
        let mut writer = Writer::new(&mut *session.target, &session.routes)?;
        writer.quarantine = Quarantine::open(session)?;
        let cascades = session.cascades()?.on_target(&session.routes, &writer)?.into();
        Ok(Self {
            session,
            writer,
            until,
            ending: None,
            cascades,
            register,
            durable_at: Instant::now(),
            has_accepted: false,
        })
    }

    pub fn ended_by(self, ending: &Stop) -> Self {
        Self { ending: Some(ending.clone()), ..self }
    }

    pub fn run(mut self, advanced: &mut bool) -> Result<Halt> {
        if let Some((route, cause)) = self.cascades.orphan(&self.session.routes) {
            return Ok(Halt::Void { record: self.session.routes[route].record.clone(), cause });
        }
        if let Some(halt) = self.writer.quarantine.as_ref().and_then(|it| it.void(self.session)) {
            return Ok(halt);
        }
        let (link, mut preparer) = (self.session.link, self.preparer()?);
        let (mut ahead, mut in_transaction) = (Ok(None), false);
        loop {
            let is_done = self.until.as_ref().map_or_else(
                || link.is_done(self.session.offset()),
                |until| self.session.offset() >= until.position.offset,
            );
            let is_called = || self.until.is_none() && self.session.subscription.desk().is_called();
            let is_done =
                is_done || !in_transaction && self.ending.as_ref().map_or_else(is_called, Stop::requested);
            let project = link.feed.project;
            let stopped = if in_transaction { project.stop.check() } else { project.lets_run(link.name()) };
            let is_due = matches!(ahead, Ok(None)) && self.durable_at.elapsed() >= DURABLE_INTERVAL;
            if !in_transaction && self.has_accepted && (is_done || stopped.is_err() || is_due) {
                self.commit(Durability::Durable)?;
            }
            stopped?;
            let prepared = match std::mem::replace(&mut ahead, Ok(None)) {
                _ if is_done => None,
                Ok(None) => preparer.next(self.writer.arrangement())?,
                ahead => ahead?,
            };
            // After the read, so that no change is applied under an older survey than it was captured with.
            if !link.is_current(&self.session.survey) {
                if let Some(halt) = self.session.refresh()? {
                    return Ok(halt);
                }
                self.has_accepted = true;
            }
            if is_done {
                return Ok(Halt::Done);
            }
            let Some(prepared) = prepared else {
                if !link.await_more(self.session.offset())? {
                    preparer.shrink();
                }
                continue;
            };
            let halt = if preparer.is_large(&prepared) {
                std::thread::scope(|threads| {
                    let arrangement = self.writer.arrangement();
                    threads.spawn(|| ahead = preparer.next(arrangement));
                    self.apply(&prepared, DURABLE_INTERVAL_BEHIND)
                })
            } else {
                self.apply(&prepared, DURABLE_INTERVAL)
            };
            if let Some(halt) = halt? {
                return Ok(halt);
            }
            in_transaction = prepared.end().is_none();
            *advanced |= !in_transaction;
            preparer.recycle(prepared);
        }
    }

    fn preparer(&self) -> Result<Preparer> {
        let bytes = (BATCH_BYTES / self.session.link.feed.project.model.subscriptions.len())
            .max(SMALLEST_BATCH_BYTES);
        let limit = Limit { bytes, changes: bytes / BYTES_PER_CHANGE };
        let until = self.until.as_ref().map(|until| until.position.offset);
        Preparer::new(self.session, limit, self.cascades.clone(), until)
    }

    fn advance_to(
        &mut self,
        end: &Checkpoint,
        numbering: Numbering,
        durable_interval: Duration,
    ) -> Result<()> {
        let reached = self.until.as_ref().filter(|until| end.position.offset >= until.position.offset);
        self.session.ledger.move_to(reached.unwrap_or(end));
        if let Some(register) = &self.register
            && self.session.ledger.numbering.replace(numbering) != Some(numbering)
        {
            self.session.publish(register)?;
        }
        self.commit(if self.durable_at.elapsed() >= durable_interval {
            Durability::Durable
        } else {
            Durability::Accepted
        })
    }

    fn commit(&mut self, durability: Durability) -> Result<()> {
        self.writer.quarantine.iter_mut().try_for_each(|quarantine| quarantine.flush(self.session))?;
        let Session { link, ledger, routes, target, .. } = &mut *self.session;
        let tallies = self.writer.take_tallies();
        for tally in tallies.iter().filter(|tally| tally.drift > 0) {
            ledger.edit_table(&routes[tally.route].record, |record| record.drift += tally.drift);
        }
        self.has_accepted = durability == Durability::Accepted;
        if self.has_accepted {
            ledger.commit(&mut **target, durability)?;
            ledger
                .place
                .iter()
                .filter(|_| !ledger.is_scratch)
                .for_each(|place| link.report(&place.checkpoint));
        } else {
            self.session.commit_durably()?;
            self.durable_at = Instant::now();
        }
        let mut tables = self.session.link.tables.lock();
        for tally in tallies {
            let table = &mut tables[tally.route];
            table.changes += tally.changes;
            table.drift += tally.drift;
            self.session.link.health.count(|counts| counts.drift += tally.drift);
            if let Some(first) = tally.first_drift {
                tracing::warn!(
                    "{}: table {} has drifted from the source in {} rows; the first: {first}",
                    self.session.link.name(),
                    table.name,
                    tally.drift
                );
            }
        }
        Ok(())
    }

    /// Writes a batch, and commits wherever it says so.
    fn apply(&mut self, prepared: &Prepared, durable_interval: Duration) -> Result<Option<Halt>> {
        let transactions = prepared.pieces()?.split_inclusive(|piece| matches!(piece, Piece::Commit(..)));
        for (at, pieces) in transactions.enumerate() {
            if at > 0 {
                self.session.link.feed.project.stop.check()?;
            }
            for piece in pieces {
                if let Some(halt) = self.apply_piece(piece, durable_interval)? {
                    return Ok(Some(halt));
                }
            }
        }
        Ok(None)
    }

    fn apply_piece(&mut self, piece: &Piece<'_>, durable_interval: Duration) -> Result<Option<Halt>> {
        let Self { session, writer, cascades, .. } = self;
        let Session { target, routes, link, .. } = &mut **session;
        let target = &mut **target;
        match piece {
            Piece::Write(run) => writer.write(target, routes, run)?,
            Piece::Clear(emptied) => {
                if let Some(quarantine) = &mut writer.quarantine {
                    emptied.iter().for_each(|&at| drop(quarantine.take(at, &routes[at], |_| true)));
                }
                writer.clear(target, emptied.clone())?;
            }
            &Piece::Truncate(route, stamp) => {
                let register = self.register.as_ref().expect("a live CCD table has a register");
                let name = routes[route].table.name.clone();
                ccd::truncate(session, writer, register, route, stamp)
                    .map_err(|error| error.in_table(name))?;
            }
            Piece::Cascade(pending) => {
                let folder = &link.feed.project.model.state_folder();
                Reenactor { cascades, routes, writer, target, folder }.reenact(pending)?;
            }
            Piece::Uses(route, rule, uses) => {
                routes[*route].mapping.rules[*rule].uses.fetch_add(*uses, Relaxed);
            }
            Piece::Commit(end, numbering) => self.advance_to(end, *numbering, durable_interval)?,
            Piece::Halt(halt) => return Ok(Some(halt.clone())),
        }
        Ok(None)
    }
}
