//! What one source's capture shares with its subscribers.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};
use wakeline_core::contract::Retention;
use wakeline_core::{Error, ErrorKind, Micros, Offset, Position, Result};
use wakeline_log::Log;

use crate::Project;
use crate::catalog::Catalog;
use crate::status::{FlowStatus, Health, SourceStatus};
use crate::survey::Survey;

pub struct Feed<'a> {
    pub project: &'a Project,
    pub catalog: &'a Catalog,
    pub server: String,
    /// Whether the run ends once all that was committed before it has been delivered.
    pub once: bool,
    pub capture: OnceLock<String>,
    pub log: OnceLock<Log>,
    /// With `once`: the offset at which subscribers are done.
    pub goal: OnceLock<Offset>,
    /// Held while a snapshot is being taken, which uses up one of the source's slots.
    pub snapshotting: Mutex<()>,
    pub health: Health,
    shared: Mutex<Shared>,
    changed: Condvar,
}

#[derive(Default)]
pub struct Shared {
    /// The tables as the running stream knows them.
    pub survey: Option<Arc<Survey>>,
    /// Requests for a new stream over freshly described tables, and how many of them have been met.
    pub restarts_asked: u64,
    pub restarts_done: u64,
    /// Whether capture has ended, so that the log will not grow.
    pub ended: bool,
    /// How often capture has connected to the source.
    pub connections: u64,
    /// Positions that the source must prove before the next stream, by their subscribers.
    pub unproven: BTreeMap<String, Position>,
    pub holds: BTreeMap<String, Hold>,
    /// The subscribers that are at work in this process.
    pub working: Vec<String>,
    pub retention: Retention,
    pub beyond_budget: bool,
    /// Every commit from before this time is in the log.
    pub complete_until: Option<Micros>,
}

/// What a subscriber still needs of the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hold {
    /// It has not said yet.
    Everything,
    /// It has durably delivered what this offset contains.
    After(Offset),
    Detached,
}

impl<'a> Feed<'a> {
    pub fn new(project: &'a Project, catalog: &'a Catalog, server: &str, once: bool) -> Result<Self> {
        let mut holds = BTreeMap::new();
        for subscriber in project.subscribers_of(server) {
            let detached = catalog.is_detached(server, subscriber.name())?;
            holds.insert(subscriber.name().into(), if detached { Hold::Detached } else { Hold::Everything });
        }
        Ok(Self {
            project,
            catalog,
            server: server.into(),
            once,
            capture: OnceLock::new(),
            log: OnceLock::new(),
            goal: OnceLock::new(),
            snapshotting: Mutex::default(),
            health: Health::default(),
            shared: Mutex::new(Shared { holds, ..Shared::default() }),
            changed: Condvar::new(),
        })
    }

    pub fn label(&self) -> String {
        format!("capture of {}", self.server)
    }

    /// Finds out what the capture is called, unless that is known.
    pub fn name_capture(&self) -> Result<&str> {
        let known = self.capture.get().cloned();
        let name = known.map_or_else(|| self.project.capture_name(&self.server, self.catalog), Ok)?;
        Ok(self.capture.get_or_init(|| name))
    }

    /// For a change log that is made anew: each subscriber has yet to say what it needs of that.
    pub fn forget_holds(&self) {
        self.shared().holds.values_mut().for_each(|hold| *hold = Hold::Everything);
    }

    pub fn shared(&self) -> MutexGuard<'_, Shared> {
        self.shared.lock()
    }

    /// Changes what is shared, and wakes whoever waits on it.
    pub fn announce<T>(&self, change: impl FnOnce(&mut Shared) -> T) -> T {
        let outcome = change(&mut self.shared.lock());
        self.changed.notify_all();
        outcome
    }

    /// Waits up to `time` for `ready` to hold, and says whether it does.
    pub fn wait(&self, time: Duration, ready: impl Fn(&Shared) -> bool) -> bool {
        let mut shared = self.shared.lock();
        self.changed.wait_while_for(&mut shared, |shared| !ready(shared), time);
        ready(&shared)
    }

    /// The survey, once capture runs and has met the first `restarts` requests.
    pub fn await_survey(&self, restarts: u64, is_wanted: &dyn Fn() -> Result<()>) -> Result<Arc<Survey>> {
        let ready = |shared: &Shared| shared.survey.clone().filter(|_| shared.restarts_done >= restarts);
        while !self.wait(Duration::from_millis(100), |shared| shared.ended || ready(shared).is_some()) {
            self.project.stop.check().and_then(|()| is_wanted())?;
        }
        let survey = ready(&self.shared());
        survey.ok_or_else(|| self.ended_error())
    }

    pub fn ended_error(&self) -> Error {
        match self.project.stop.check() {
            Ok(()) => Error::new(ErrorKind::Setup, format_args!("the {} has stopped", self.label())),
            Err(stopped) => stopped,
        }
    }

    pub fn show(&self, offset: Offset) -> Option<String> {
        Some(self.project.connector(&self.server).ok()?.show_offset(offset))
    }

    pub fn status(&self, started: Micros, now: Micros) -> SourceStatus {
        let ((state, error), log, mut shared) = (self.health.get(), self.log.get(), self.shared());
        let mut status = SourceStatus {
            flow: FlowStatus {
                name: self.server.clone(),
                state,
                position: log.and_then(|log| self.show(log.tail().position.offset)),
                lag_seconds: lag(&mut shared.complete_until, started, now),
                error,
            },
            log_bytes: log.map_or(0, Log::bytes),
            source_bytes: shared.retention.held_bytes,
            beyond_budget: shared.beyond_budget,
            errors: self.health.errors(),
            leader: None,
            standby: None,
        };
        drop(shared);
        self.show_lead(&mut status);
        status
    }
}

/// Less than the time between two polls of an idle source is no lag.
pub fn lag(complete_until: &mut Option<Micros>, started: Micros, now: Micros) -> f64 {
    // After the clock was set back, or with a source's that is ahead, a later time would hide all lag until then.
    if complete_until.unwrap_or(started) > now {
        *complete_until = Some(now);
    }
    let seconds = now.seconds_since(complete_until.unwrap_or(started));
    if seconds < 0.3 { 0.0 } else { (seconds * 10.0).round() / 10.0 }
}
