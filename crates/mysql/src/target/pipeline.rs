//! Statements that are sent without waiting for the replies to those before them.
//!
//! The server goes on after one that fails. That does no harm, since a failure is always followed
//! by a rollback, and no commit is sent while a reply is awaited.

use std::collections::VecDeque;

use foldhash::{HashMap, HashSet};
use wakeline_core::{Change, Error, ErrorKind, Result};
use wakeline_sql::statement::Shape;

use super::bound::{Bound, Verb};
use super::parameters::{Limits, Parameters};
use super::set_mode;
use crate::connection::{Done, Reply, Session, malformed};

/// The server allows some thousand prepared statements in all, and keeps some hundred bytes for each parameter.
const MOST_STATEMENTS: usize = 512;
const MOST_PARAMETERS: usize = 128 << 10;
/// How much is sent at once, and how far the server may be behind.
const SEND_BYTES: usize = 32 << 10;
const AHEAD_BYTES: usize = 1 << 20;

/// What tells prepared statements apart.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Form {
    pub handle: usize,
    pub verb: Verb,
    pub shape: Shape,
    pub rows: usize,
}

/// What to make of a reply.
#[derive(Default)]
struct Awaited {
    step: Option<usize>,
    /// The rows of an upsert.
    upserted: Option<u64>,
    /// The warnings that a statement outside strict mode may give.
    excused: Option<u16>,
    bytes: usize,
}

#[derive(Default)]
pub struct Pipeline {
    pub limits: Limits,
    prepared: HashMap<Form, u32>,
    prepared_parameters: usize,
    parameters: Parameters,
    awaited: VecDeque<Awaited>,
    awaited_bytes: usize,
    counts: Vec<u64>,
    /// The first since the last rollback, unless a later one has ended the transaction.
    failure: Option<Error>,
    /// Whether an upsert did something else than updates would have.
    misfired: bool,
}

impl Pipeline {
    pub fn new(limits: Limits) -> Self {
        Self { limits, ..Self::default() }
    }

    pub fn count_steps(&mut self, steps: usize) {
        self.counts = vec![0; steps];
    }

    pub fn take_counts(&mut self) -> Vec<u64> {
        std::mem::take(&mut self.counts)
    }

    pub fn take_misfire(&mut self) -> bool {
        std::mem::take(&mut self.misfired)
    }

    /// Queues one statement that gives no rows.
    pub fn send(&mut self, session: &mut Session, sql: &str, step: Option<usize>) {
        session.send(sql);
        self.awaited.push_back(Awaited { step, ..Awaited::default() });
    }

    /// Queues a statement that has been prepared. `blanks` counts the cells for which it must leave strict mode.
    pub fn run(
        &mut self,
        session: &mut Session,
        bound: &Bound,
        form: &Form,
        changes: &[Change<'_>],
        step: usize,
        blanks: u16,
    ) -> Result<()> {
        let id = self.prepared[form];
        let (shape, mut cells) = (&form.shape, Vec::new());
        self.parameters.clear();
        for &change in changes {
            shape.gather(change, &mut cells);
            for (at, (column, &cell)) in shape.columns().zip(&cells).enumerate() {
                self.parameters.push(&bound.slots[column], cell, at < shape.written.len(), self.limits)?;
            }
        }
        if blanks > 0 {
            self.send(session, &set_mode(false), None);
        }
        let before = session.wire.queued_bytes();
        for (number, value) in &self.parameters.long {
            value
                .chunks(self.limits.packet_bytes / 2)
                .for_each(|piece| session.send_long_data(id, *number, piece));
        }
        session.send_prepared(id, |packet| self.parameters.write(packet));
        let bytes = session.wire.queued_bytes() - before;
        let upserted = (form.verb == Verb::Upsert).then_some(form.rows as u64);
        self.awaited.push_back(Awaited {
            step: Some(step),
            upserted,
            excused: (blanks > 0).then_some(blanks),
            bytes,
        });
        self.awaited_bytes += bytes;
        if blanks > 0 {
            self.send(session, &set_mode(true), None);
        }
        if session.wire.queued_bytes() >= SEND_BYTES {
            session.wire.flush()?;
        }
        if self.awaited_bytes > AHEAD_BYTES {
            self.read_replies(session, |pipeline| pipeline.awaited_bytes <= AHEAD_BYTES / 2)?;
        }
        Ok(())
    }

    /// Sees that the first of `coming` is prepared. That takes a round trip, which those after it share.
    pub fn prepare<'a>(
        &mut self,
        session: &mut Session,
        bound: &[Bound],
        coming: impl Iterator<Item = &'a Form>,
    ) -> Result<()> {
        let mut coming = coming.peekable();
        if coming.peek().is_none_or(|form| self.prepared.contains_key(*form)) {
            return Ok(());
        }
        self.settle(session)?;
        let is_full = |statements: usize, parameters: usize| {
            statements >= MOST_STATEMENTS || parameters >= MOST_PARAMETERS
        };
        if is_full(self.prepared.len(), self.prepared_parameters) {
            self.prepared.drain().for_each(|(_, id)| session.close_prepared(id));
            self.prepared_parameters = 0;
        }
        let (mut sent, mut seen) = (Vec::new(), HashSet::default());
        for form in coming.filter(|&form| !self.prepared.contains_key(form) && seen.insert(form)) {
            session.send_prepare(&bound[form.handle].sql(form.verb, &form.shape, form.rows));
            sent.push(form);
            self.prepared_parameters += form.rows * form.shape.columns().count();
            if is_full(self.prepared.len() + sent.len(), self.prepared_parameters) {
                break;
            }
        }
        let mut outcome = Ok(());
        for form in sent {
            match session.prepared() {
                Ok(id) => _ = self.prepared.insert(form.clone(), id),
                Err(error) if session.error_code == 0 => return Err(error),
                Err(error) => outcome = outcome.and(Err(error)),
            }
        }
        outcome
    }

    /// Waits for all replies, and fails if a statement has.
    pub fn settle(&mut self, session: &mut Session) -> Result<()> {
        self.read_replies(session, |_| false)
    }

    /// Waits for all replies before a rollback, which makes up for any refusal.
    pub fn abandon(&mut self, session: &mut Session) -> Result<()> {
        let outcome = self.settle(session);
        self.failure.take_if(|error| !error.is_inconclusive());
        self.misfired = false;
        if self.failure.is_some() { outcome } else { Ok(()) }
    }

    fn read_replies(&mut self, session: &mut Session, is_enough: impl Fn(&Self) -> bool) -> Result<()> {
        while !self.failure.as_ref().is_some_and(Error::is_inconclusive)
            && !is_enough(self)
            && let Some(awaited) = self.awaited.pop_front()
        {
            self.awaited_bytes -= awaited.bytes;
            let outcome = session.reply().and_then(|reply| match reply {
                Reply::Done(done) => self.count(&awaited, done),
                Reply::Rows(_) => Err(malformed()),
            });
            if let Err(error) = outcome
                && (self.failure.is_none() || error.is_inconclusive())
            {
                self.misfired |= awaited.upserted.is_some() && error.kind() == ErrorKind::Data;
                self.failure = Some(error);
            }
        }
        self.failure.clone().map_or(Ok(()), Err)
    }

    fn count(&mut self, awaited: &Awaited, done: Done) -> Result<()> {
        if awaited.excused.is_some_and(|excused| done.warnings > excused) {
            return Err(Error::new(ErrorKind::Data, "the server would change a value of the row"));
        }
        self.misfired |=
            self.failure.is_none() && awaited.upserted.is_some_and(|rows| done.duplicates != Some(rows));
        if let Some(count) = awaited.step.and_then(|step| self.counts.get_mut(step)) {
            *count += awaited.upserted.unwrap_or(done.rows);
        }
        Ok(())
    }
}
