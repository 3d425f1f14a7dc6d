//! One subscriber's connection to a feed: the log, the tables, and what it reports.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use wakeline_core::contract::{Snapshot, Source};
use wakeline_core::{Error, ErrorKind, Finding, Micros, Offset, Position, Result, TableName};
use wakeline_log::{Checkpoint, Log};

use super::feed::{Feed, Hold, lag};
use crate::standby::supersede;
use crate::status::{FlowState, FlowStatus, Health, SubscriberStatus, TableStatus};
use crate::subscriber::{Subscriber, refusal};
use crate::survey::{Selection, Survey};

pub struct Link<'a> {
    pub feed: &'a Feed<'a>,
    pub subscriber: &'a dyn Subscriber,
    pub health: Health,
    pub tables: Mutex<Vec<TableStatus>>,
    delivered: Mutex<Delivered>,
    /// What is wrong although the subscriber runs.
    trouble: Mutex<Option<String>>,
    /// Whether the destination is known to have no sessions of a former leader.
    is_way_clear: AtomicBool,
}

#[derive(Default)]
struct Delivered {
    offset: Option<Offset>,
    complete_until: Option<Micros>,
    /// The count of changes at the last report.
    reported: Option<(Micros, u64)>,
    rate: f64,
}

impl<'a> Link<'a> {
    pub fn new(feed: &'a Feed<'a>, subscriber: &'a dyn Subscriber) -> Self {
        Self {
            feed,
            subscriber,
            health: Health::default(),
            tables: Mutex::default(),
            delivered: Mutex::default(),
            trouble: Mutex::default(),
            is_way_clear: AtomicBool::new(false),
        }
    }

    pub fn name(&self) -> &str {
        self.subscriber.name()
    }

    pub fn set_state(&self, state: FlowState) {
        self.health.set(self.name(), state);
    }

    /// Waits for capture to start. With `afresh`, it first describes the tables again.
    pub fn survey(&self, afresh: bool) -> Result<Arc<Survey>> {
        self.survey_while(afresh, &|| Ok(()))
    }

    /// The same, but gives up once `is_wanted` fails.
    pub fn survey_while(&self, afresh: bool, is_wanted: &dyn Fn() -> Result<()>) -> Result<Arc<Survey>> {
        let restarts = if afresh {
            self.feed.announce(|shared| {
                shared.restarts_asked += 1;
                shared.restarts_asked
            })
        } else {
            0
        };
        let survey = self.feed.await_survey(restarts, is_wanted)?;
        self.confirm_lead()?;
        if !self.is_way_clear.load(Ordering::Relaxed) {
            self.feed.evict(self.subscriber.target())?;
            self.is_way_clear.store(true, Ordering::Relaxed);
        }
        Ok(survey)
    }

    /// Fails once another process has taken over, or may have. Asks no server.
    pub fn confirm_lead(&self) -> Result<()> {
        self.feed.confirm_lead()
    }

    /// After a fault, which a former leader's session may have caused.
    pub fn doubt_way(&self) {
        self.is_way_clear.store(false, Ordering::Relaxed);
    }

    /// The subscriber's tables, unless one of them cannot be captured. A table that `is_new` to a
    /// subscriber that runs on is only reported: it must not stop the tables that were flowing.
    pub fn select(&self, survey: &Survey, is_new: impl Fn(&str) -> bool) -> Result<Selection> {
        let mut selection = survey.selection(self.name());
        let waits = |finding: &mut Finding| {
            finding.is_error() && !self.feed.once && finding.table.as_deref().is_some_and(&is_new)
        };
        let waiting: Vec<Finding> = selection.findings.extract_if(.., waits).collect();
        refusal(&selection.findings)?;
        selection.tables.retain(|(table, _)| {
            let name = Some(table.captured.table.name.to_string());
            waiting.iter().all(|finding| finding.table != name)
        });
        let trouble =
            refusal(&waiting).err().map(|error| format!("a table is not being replicated: {error}"));
        self.complain(trouble);
        Ok(selection)
    }

    /// Lists the subscriber's tables anew. `update` gets each one's place, and what was last shown under its name.
    pub fn show_tables(
        &self,
        names: impl IntoIterator<Item = String>,
        mut update: impl FnMut(usize, &mut TableStatus),
    ) {
        let mut shown = self.tables.lock();
        let earlier: HashMap<_, _> = shown.drain(..).map(|table| (table.name.clone(), table)).collect();
        for (at, name) in names.into_iter().enumerate() {
            let mut table =
                earlier.get(&name).cloned().unwrap_or(TableStatus { name, ..TableStatus::default() });
            update(at, &mut table);
            shown.push(table);
        }
    }

    /// Says what is wrong although the subscriber runs, or that nothing is.
    pub fn complain(&self, trouble: Option<String>) {
        if std::mem::replace(&mut *self.trouble.lock(), trouble.clone()) != trouble {
            trouble.inspect(|trouble| tracing::error!("{}: {trouble}", self.name()));
        }
    }

    pub fn trouble(&self) -> Option<String> {
        self.trouble.lock().clone()
    }

    pub fn has_reported(&self) -> bool {
        self.delivered.lock().offset.is_some()
    }

    /// Whether the source's tables are still as `survey` has them.
    pub fn is_current(&self, survey: &Arc<Survey>) -> bool {
        self.feed.shared().survey.as_ref().is_some_and(|current| Arc::ptr_eq(current, survey))
    }

    pub fn log(&self) -> &Log {
        self.feed.log.get().expect("the log is open before any table is selected")
    }

    pub fn capture(&self) -> &str {
        self.feed.capture.get().expect("the capture is named before any table is selected")
    }

    pub fn open_source(&self) -> Result<Box<dyn Source>> {
        self.feed.project.open_source(&self.feed.server, self.capture())
    }

    /// A subscriber can be ahead of a log that is being rebuilt, but never of the source, nor in another history.
    pub fn check_not_ahead(&self, checkpoint: &Checkpoint) -> Result<()> {
        let (tail, offset) = (self.log().tail(), checkpoint.position.offset);
        self.confirm_lead()?;
        if checkpoint.sequence.epoch > tail.sequence.epoch {
            return Err(if self.feed.has_lease() { supersede(self.feed) } else { out_of_step() });
        } else if offset > tail.position.offset && offset > self.barrier()? {
            return Err(out_of_step());
        }
        let is_foreign = offset > tail.position.offset || checkpoint.sequence.epoch < tail.sequence.epoch;
        let (Feed { catalog, server, .. }, position) = (self.feed, &checkpoint.position);
        if is_foreign && catalog.ahead(server, self.name())?.as_ref() != Some(position) {
            self.await_proof(position)?;
            catalog.set_ahead(server, self.name(), position)?;
        }
        Ok(())
    }

    /// Capture has the source prove `position`, and ends if it cannot.
    fn await_proof(&self, position: &Position) -> Result<()> {
        self.feed.shared().unproven.insert(self.name().into(), position.clone());
        self.survey(true).map(drop)
    }

    /// Takes a snapshot, and sees to it that the log reaches its position only in the same history.
    pub fn snapshot(
        &self,
        source: &mut dyn Source,
        tables: &[TableName],
    ) -> Result<(Position, Box<dyn Snapshot>)> {
        let Feed { catalog, server, snapshotting, .. } = self.feed;
        let connections = self.feed.shared().connections;
        let (position, snapshot) = {
            let _snapshotting = snapshotting.lock();
            self.on_source(source.snapshot(tables))?
        };
        catalog.set_ahead(server, self.name(), &position)?;
        if self.feed.shared().connections != connections {
            self.await_proof(&position)?;
        }
        Ok((position, snapshot))
    }

    /// For a subscriber that starts at a snapshot, and needs nothing from before it. A position without
    /// a proof could not tell a restored source later, so the log must pass it first. That the
    /// snapshot can still be read then shows that both are of one history.
    pub fn start_at(
        &self,
        source: &mut dyn Source,
        position: &Position,
        is_wanted: &dyn Fn() -> Result<()>,
    ) -> Result<()> {
        self.release(position.offset).and_then(|()| self.await_position(source, position, is_wanted))
    }

    /// The same for a subscriber that still needs what came before.
    pub fn await_position(
        &self,
        source: &mut dyn Source,
        position: &Position,
        is_wanted: &dyn Fn() -> Result<()>,
    ) -> Result<()> {
        if position.proof.is_empty() {
            self.on_source(source.barrier())?;
            self.await_offset(position.offset, is_wanted)?;
        }
        Ok(())
    }

    /// Waits for the log to reach an offset that a barrier contains.
    pub fn await_offset(&self, offset: Offset, is_wanted: &dyn Fn() -> Result<()>) -> Result<()> {
        while let tail = self.log().tail().position.offset
            && tail < offset
        {
            self.await_more(tail)?;
            self.feed.project.stop.check().and_then(|()| is_wanted())?;
        }
        Ok(())
    }

    /// Whether a run that is meant to end has got far enough.
    pub fn is_done(&self, offset: Offset) -> bool {
        self.feed.goal.get().is_some_and(|&goal| offset >= goal)
    }

    /// Waits a little for the log to grow past `offset`. Fails if it never will.
    pub fn await_more(&self, offset: Offset) -> Result<bool> {
        let ended = self.feed.shared().ended;
        match self.log().wait_beyond(offset, Duration::from_millis(if ended { 0 } else { 200 })) {
            false if ended => Err(self.feed.ended_error()),
            grown => Ok(grown),
        }
    }

    /// Keeps the whole log, as a subscriber must before it takes a snapshot to start from.
    pub fn hold_everything(&self) -> Result<()> {
        self.hold(Hold::Everything)
    }

    /// Lets the log and the source forget what `offset` contains. It must be on the destination's disk.
    pub fn release(&self, offset: Offset) -> Result<()> {
        if self.is_left_behind(offset) { Ok(()) } else { self.hold(Hold::After(offset)) }
    }

    /// For a subscriber whose place the log has left behind.
    pub fn detach(&self) -> Result<()> {
        self.hold(Hold::Detached)
    }

    fn hold(&self, hold: Hold) -> Result<()> {
        let earlier = self.feed.announce(|shared| shared.holds.insert(self.name().into(), hold));
        if (earlier == Some(Hold::Detached)) == (hold == Hold::Detached) {
            return Ok(());
        }
        self.feed.catalog.set_detached(&self.feed.server, self.name(), hold == Hold::Detached)
    }

    /// Reports what readers of the destination can see.
    pub fn report(&self, checkpoint: &Checkpoint) {
        let mut delivered = self.delivered.lock();
        delivered.offset = Some(checkpoint.position.offset);
        delivered.complete_until = delivered.complete_until.max(Some(checkpoint.time));
    }

    pub fn status(&self, started: Micros, now: Micros) -> SubscriberStatus {
        let ((state, error), waits) = (self.health.get(), self.feed.leader().is_some());
        let state = if waits && state == FlowState::Starting { FlowState::Standby } else { state };
        let tables: Vec<_> = self.tables.lock().iter().map(TableStatus::reported).collect();
        let (captured_until, hold) = {
            let shared = self.feed.shared();
            (shared.complete_until, shared.holds[self.name()])
        };
        let mut delivered = self.delivered.lock();
        let tail = self.feed.log.get().map(|log| log.tail().position.offset);
        if matches!(state, FlowState::Running | FlowState::CutOver) && delivered.offset >= tail {
            delivered.complete_until = delivered.complete_until.max(captured_until);
        }
        let changes = tables.iter().map(|table| table.changes).sum::<u64>();
        let (then, earlier) = *delivered.reported.get_or_insert((now, changes));
        if now < then {
            delivered.reported = None;
        } else if now.seconds_since(then) >= 0.9 {
            delivered.rate = (changes.saturating_sub(earlier) as f64 / now.seconds_since(then)).round();
            delivered.reported = Some((now, changes));
        }
        SubscriberStatus {
            flow: FlowStatus {
                name: self.name().into(),
                state: if hold == Hold::Detached { FlowState::Detached } else { state },
                position: delivered.offset.and_then(|offset| self.feed.show(offset)),
                lag_seconds: lag(&mut delivered.complete_until, if waits { now } else { started }, now),
                error: error.or_else(|| self.trouble.lock().clone()),
            },
            detached_state: (hold == Hold::Detached).then_some(state),
            source: self.feed.server.clone(),
            target: self.subscriber.target().into(),
            lag_bytes: self.feed.log.get().zip(delivered.offset).map_or(0, |(log, at)| log.bytes_after(at)),
            changes_per_second: delivered.rate,
            tables,
        }
    }
}

/// The error for a subscriber that has delivered commits which the change log does not hold at their places.
pub fn out_of_step() -> Error {
    Error::new(ErrorKind::Gap, "it has delivered changes that the change log never had: the state folder, and maybe the source, was restored from an older copy")
        .with_fix("delete the state folder and run again; the source must then prove that it can go on")
}
