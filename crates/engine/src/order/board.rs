//! What orders and the flows of a run know of each other.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use wakeline_core::{Error, ErrorKind, Result, Stop};

use crate::Comparison;
use crate::model::Model;
use crate::pause::{self, Pauses};
use crate::status::{FlowState, FlowStatus, Status};
use crate::subscription::Desk;

const PAUSE: Duration = Duration::from_millis(10);
/// How long an order waits for a flow that cannot reach its server.
const PATIENCE: Duration = Duration::from_secs(30);

pub struct Board {
    pub pauses: Pauses,
    desks: BTreeMap<String, Desk>,
    run: Mutex<Run>,
    consents: Mutex<Vec<Arc<Consent>>>,
}

#[derive(Default)]
struct Run {
    /// `None` until the flows have started, or started again.
    status: Option<Status>,
    /// Set once no flow will run any more.
    ended: Option<Error>,
    is_restarting: bool,
    /// Whether the process stays for orders once its flows have failed.
    outlasts_failure: bool,
    restarts: u64,
    /// The sources whose capture is to start over, and why.
    lost: BTreeMap<String, String>,
}

/// The user's leave, while an order lasts, to give tables a new copy.
#[derive(Default)]
pub struct Consent {
    /// By subscriber: its target tables, or `None` for all.
    pub tables: BTreeMap<String, Option<BTreeSet<String>>>,
    /// The sources whose capture may start over if it has lost changes.
    pub sources: BTreeSet<String>,
    /// Those of them that could not, and why.
    pub failures: Mutex<BTreeMap<String, Error>>,
    /// Whether tables that cannot be compared get a new copy all the same.
    pub renews_all: bool,
    /// What the merges under this consent found, by subscription and target table.
    pub merged: Mutex<BTreeMap<(String, String), Comparison>>,
}

impl Consent {
    /// By target table.
    pub fn merges_of(&self, subscription: &str) -> BTreeMap<String, Comparison> {
        let merged = self.merged.lock();
        let own = merged.iter().filter(|((name, _), _)| name == subscription);
        own.map(|((_, table), found)| (table.clone(), found.clone())).collect()
    }
}

impl Board {
    pub fn new(model: &Model) -> Self {
        let desks = model.subscriptions.keys().map(|name| (name.clone(), Desk::default())).collect();
        Self { desks, pauses: Pauses::default(), run: Mutex::default(), consents: Mutex::default() }
    }

    pub fn desk(&self, subscription: &str) -> &Desk {
        &self.desks[subscription]
    }

    pub fn with_consent<T>(&self, consent: &Arc<Consent>, work: impl FnOnce() -> T) -> T {
        self.consents.lock().push(consent.clone());
        let outcome = work();
        self.consents.lock().retain(|other| !Arc::ptr_eq(other, consent));
        outcome
    }

    /// Whether the subscriber's `table`, or without one any of its tables, may get a new copy.
    pub fn consents(&self, subscriber: &str, table: Option<&str>) -> bool {
        let covers = |tables: &Option<BTreeSet<String>>| {
            tables.as_ref().is_none_or(|tables| table.is_some_and(|table| tables.contains(table)))
        };
        self.consents.lock().iter().any(|consent| consent.tables.get(subscriber).is_some_and(covers))
    }

    pub fn has_order_for(&self, subscriber: &str) -> bool {
        self.consents.lock().iter().any(|consent| consent.tables.contains_key(subscriber))
    }

    pub fn may_start_over(&self, source: &str) -> bool {
        let allows =
            |it: &Arc<Consent>| it.sources.contains(source) && !it.failures.lock().contains_key(source);
        self.consents.lock().iter().any(allows)
    }

    /// Fails the orders that wait for this. The capture then stops at its gap again, and the others run.
    pub(super) fn cannot_start_over(&self, source: &str, error: &Error) {
        tracing::warn!("the capture of {source} cannot start over: {}", error.problem());
        for consent in self.consents.lock().iter().filter(|consent| consent.sources.contains(source)) {
            consent.failures.lock().insert(source.into(), error.clone());
        }
    }

    pub fn note_merge(&self, table: &str, found: &Comparison) {
        for consent in self.consents.lock().iter() {
            consent.merged.lock().entry((found.subscription.clone(), table.into())).or_insert(found.clone());
        }
    }

    /// Has all flows end and start again, unless the process is ending. With `lost`, that source's
    /// capture starts over in between.
    pub fn restart(&self, stop: &Stop, lost: Option<(&str, &str)>) -> bool {
        let mut run = self.run.lock();
        if run.ended.is_some() || stop.requested() && !run.is_restarting {
            return false;
        }
        run.lost.extend(lost.map(|(source, cause)| (source.into(), cause.into())));
        (run.status, run.is_restarting, run.restarts) = (None, true, run.restarts + 1);
        stop.request();
        true
    }

    pub(super) fn outlast_failure(&self) {
        self.run.lock().outlasts_failure = true;
    }

    pub(super) fn outlasts_failure(&self) -> bool {
        self.run.lock().outlasts_failure
    }

    pub fn restarts(&self) -> u64 {
        self.run.lock().restarts
    }

    pub(super) fn show(&self, status: &Status) {
        let mut run = self.run.lock();
        run.status = (!run.is_restarting).then(|| status.clone());
    }

    /// To be called when all flows have ended. If they are to start again, gives the captures to start over.
    pub(super) fn next_round(&self, stop: &Stop) -> Option<BTreeMap<String, String>> {
        let mut run = self.run.lock();
        if !std::mem::take(&mut run.is_restarting) {
            run.ended.get_or_insert_with(ended);
            return None;
        }
        stop.withdraw();
        Some(std::mem::take(&mut run.lost))
    }

    pub(super) fn fail(&self, error: &Error) {
        self.run.lock().ended = Some(error.clone());
    }

    /// Ends the run for good.
    pub fn end(&self, stop: &Stop) {
        let mut run = self.run.lock();
        (run.is_restarting, run.ended) = (false, Some(ended()));
        stop.request();
    }

    /// How a subscriber is doing, and what holds it up. That is its capture's fault, if that has one.
    pub fn flow(&self, name: &str) -> (FlowState, Option<Error>) {
        let run = self.run.lock();
        let Some(status) = &run.status else {
            let state = if run.ended.is_some() { FlowState::Failed } else { FlowState::Starting };
            return (state, run.ended.clone());
        };
        let Some(subscriber) = status.subscribers.iter().find(|it| it.flow.name == name) else {
            let error =
                Error::new(ErrorKind::Setup, format_args!("{name} is not part of the running process"));
            return (
                FlowState::Stopped,
                Some(error.with_fix("stop that process, and give the command again")),
            );
        };
        let source = status.sources.iter().map(|it| &it.flow).find(|it| it.name == subscriber.source);
        let is_troubled = |flow: &&FlowStatus| matches!(flow.state, FlowState::Failed | FlowState::Retrying);
        let FlowStatus { state, error, .. } = source.filter(is_troubled).unwrap_or(&subscriber.flow);
        let state = match (*state, subscriber.detached_state) {
            (FlowState::Detached, Some(own @ (FlowState::Failed | FlowState::Retrying))) => own,
            (state, _) => state,
        };
        let error = error.as_ref().map(|error| Error::new(ErrorKind::Setup, format_args!("{name}: {error}")));
        let error = match state {
            FlowState::Paused => Some(pause::hindrance(name)),
            FlowState::CutOver => Some(
                Error::new(
                    ErrorKind::Setup,
                    format_args!("{name} was cut over, and writes nothing any more"),
                )
                .with_fix("give the command for the direction that runs, if one does"),
            ),
            _ => error,
        };
        (state, error.or_else(|| run.ended.clone()))
    }

    /// The subscriber's own state, whatever its capture's.
    pub fn state(&self, name: &str) -> FlowState {
        let run = self.run.lock();
        let starting = if run.ended.is_some() { FlowState::Stopped } else { FlowState::Starting };
        let own = |status: &Status| {
            status.subscribers.iter().map(|it| &it.flow).find(|it| it.name == name).map(|it| it.state)
        };
        run.status.as_ref().map_or(starting, |status| own(status).unwrap_or(FlowState::Stopped))
    }

    /// Whether the subscriber has no thread any more, or is detached and so has nothing to deliver.
    pub fn has_ended(&self, name: &str) -> bool {
        matches!(self.state(name), FlowState::Failed | FlowState::Stopped | FlowState::Detached)
    }

    /// Whether the subscriber does not run, and will not by itself.
    pub fn is_idle(&self, name: &str) -> bool {
        is_idle(self.flow(name).0)
    }

    /// Asks `poll` until it has an answer, for as long as the subscriber may still bring one about.
    pub fn wait_for<T>(&self, name: &str, cancel: &Stop, mut poll: impl FnMut() -> Option<T>) -> Result<T> {
        let mut retrying_since = None;
        loop {
            let (state, error) = self.flow(name);
            if let Some(answer) = poll() {
                return Ok(answer);
            }
            retrying_since =
                (state == FlowState::Retrying).then(|| retrying_since.unwrap_or_else(Instant::now));
            if is_idle(state) || retrying_since.is_some_and(|since: Instant| since.elapsed() > PATIENCE) {
                let stopped = || Error::new(ErrorKind::Setup, format_args!("{name} has stopped"));
                return Err(
                    error.unwrap_or_else(|| stopped().with_fix("start it again, and repeat the command"))
                );
            }
            cancel.sleep(PAUSE)?;
        }
    }
}

fn is_idle(state: FlowState) -> bool {
    matches!(state, FlowState::Failed | FlowState::Stopped | FlowState::Paused | FlowState::CutOver)
}

fn ended() -> Error {
    Error::new(ErrorKind::Setup, "the run ended before the command was carried out").with_fix("give it again")
}

#[test]
fn a_detached_subscriber_is_waited_for_while_it_tries_again() {
    for (doing, is_given_up) in [(FlowState::Retrying, false), (FlowState::Failed, true)] {
        let (name, error) = ("out".into(), Some("it must be merged again".into()));
        let flow = FlowStatus { name, state: FlowState::Detached, error, ..FlowStatus::default() };
        let subscriber =
            crate::status::SubscriberStatus { flow, detached_state: Some(doing), ..Default::default() };
        let (desks, pauses, run, consents) = Default::default();
        let board = Board { desks, pauses, run, consents };
        board.run.lock().status = Some(Status { subscribers: vec![subscriber], ..Status::default() });
        assert_eq!(board.is_idle("out"), is_given_up);
    }
}
