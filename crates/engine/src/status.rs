//! What a run reports about itself, through a file in the state folder.

mod health;
mod reporter;
mod topology;
mod trail;

use std::collections::BTreeMap;
use std::path::Path;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use wakeline_core::contract::Durability;
use wakeline_core::{Error, ErrorKind, Micros, Result};

use crate::document::{read_document, write_document};
use crate::state::{StateFolder, read_file, replace_file};
pub(crate) use health::Health;
pub(crate) use reporter::Reporter;
pub use topology::{FlowKind, ServerOutline, Topology};
pub use trail::{Counts, Outcome, Run};

/// A running process writes at least this often, so an older file means that it hangs.
pub(crate) const LONGEST_SILENCE_SECONDS: f64 = 5.0;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FlowState {
    #[default]
    Starting,
    Copying,
    Running,
    /// Capture waits for room in the change log, or a subscriber for `resume`.
    Paused,
    /// A cutover has ended the subscription, which only watches its source.
    CutOver,
    /// Another process leads the source, and this one waits to take over.
    Standby,
    Retrying,
    /// The change log no longer waits for the subscriber, so it needs a new copy.
    Detached,
    Failed,
    Stopped,
}

impl FlowState {
    pub const ALL: [Self; 10] = {
        use FlowState::*;
        [Starting, Copying, Running, Paused, CutOver, Standby, Retrying, Detached, Failed, Stopped]
    };
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TableState {
    #[default]
    Pending,
    Copying,
    Live,
    /// It is live, but some of its changes are in quarantine. Only reports say so.
    Degraded,
    /// Its copy is void, and must be made again.
    Stale,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Status {
    pub running: bool,
    pub updated_at: Micros,
    pub sources: Vec<SourceStatus>,
    pub subscribers: Vec<SubscriberStatus>,
    /// Each subscriber's latest, the oldest first.
    pub runs: Vec<Run>,
}

/// What sources and subscribers both report.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct FlowStatus {
    pub name: String,
    pub state: FlowState,
    pub position: Option<String>,
    /// The age of the oldest commit that may be still to come.
    pub lag_seconds: f64,
    pub error: Option<String>,
}

impl FlowStatus {
    /// The two parts of its error, as an [`Error`] prints them.
    pub fn cause_and_fix(&self) -> Option<(&str, Option<&str>)> {
        let error = self.error.as_deref()?;
        Some(error.rsplit_once("\n  fix: ").map_or((error, None), |(cause, fix)| (cause, Some(fix))))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SourceStatus {
    #[serde(flatten)]
    pub flow: FlowStatus,
    pub log_bytes: u64,
    pub source_bytes: u64,
    /// Whether the source has been allowed to forget changes that a subscriber still needs.
    /// The change log is then their only copy.
    pub beyond_budget: bool,
    /// In this run, with those that it tried again after.
    pub errors: u64,
    /// The other process that leads the source, if this one waits for it.
    pub leader: Option<String>,
    /// A process that waits to take over from this one.
    pub standby: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SubscriberStatus {
    #[serde(flatten)]
    pub flow: FlowStatus,
    /// What it is doing, if `flow` only says that it is detached.
    #[serde(skip)]
    pub detached_state: Option<FlowState>,
    pub source: String,
    pub target: String,
    /// What the change log holds that it has not delivered.
    pub lag_bytes: u64,
    pub changes_per_second: f64,
    pub tables: Vec<TableStatus>,
}

impl SubscriberStatus {
    pub fn is_copying(&self) -> bool {
        match self.flow.state {
            FlowState::Running => self.tables.iter().any(|table| table.state == TableState::Copying),
            state => state == FlowState::Copying,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TableStatus {
    pub name: String,
    pub state: TableState,
    pub rows_copied: u64,
    pub rows_estimated: Option<u64>,
    /// Applied in this run.
    pub changes: u64,
    /// Changes that found the target other than the source had been, since the table's copy.
    pub drift: u64,
    /// Of a two-way table, found in this run.
    pub collisions: u64,
    /// The changes that are in quarantine now.
    pub quarantined: u64,
    /// For each column with a rule, the values that did not fit and were changed by it, since the table's copy began.
    pub rule_uses: BTreeMap<String, u64>,
}

impl TableStatus {
    pub(crate) fn log_copied(&self, flow: &str) {
        let unit = if self.rows_copied == 1 { "row" } else { "rows" };
        tracing::info!("{flow}: copied {} ({} {unit})", self.name, self.rows_copied);
    }

    pub(crate) fn reported(&self) -> Self {
        let is_degraded = self.state == TableState::Live && self.quarantined > 0;
        Self { state: if is_degraded { TableState::Degraded } else { self.state }, ..self.clone() }
    }
}

impl Status {
    /// The last report in a state folder, brought up to the present.
    pub fn read(folder: &Path) -> Result<Option<Self>> {
        let state = StateFolder(folder.into());
        let path = state.status();
        let Some(text) = read_file(&path)? else { return Ok(None) };
        let unreadable = |error| {
            Error::new(ErrorKind::Damage, format_args!("cannot read {}: {error}", path.display()))
                .with_fix("the next run writes it anew")
        };
        // The first builds wrote no format, which is therefore no damage.
        if let Err(newer) = read_document::<IgnoredAny>(&String::from_utf8_lossy(&text))
            && newer.kind() != ErrorKind::Damage
        {
            return Err(newer);
        }
        let mut status: Self = serde_json::from_slice(&text).map_err(unreadable)?;
        let (running, silence) =
            (status.running && state.is_owned(), Micros::now().seconds_since(status.updated_at));
        status.running = running;
        if !running {
            status.close_runs();
        }
        for flow in status.flows_mut() {
            if !running || silence > 2.0 * LONGEST_SILENCE_SECONDS {
                flow.lag_seconds += silence;
            }
            if !running && !matches!(flow.state, FlowState::Failed | FlowState::Detached) {
                flow.state = FlowState::Stopped;
            }
        }
        let paused = if running { Default::default() } else { crate::pause::stored(&state)? };
        for subscriber in status.subscribers.iter_mut().filter(|it| paused.contains(&it.flow.name)) {
            (subscriber.flow.state, subscriber.flow.error) = (FlowState::Paused, None);
        }
        status
            .subscribers
            .iter_mut()
            .filter(|_| !running)
            .for_each(|subscriber| subscriber.changes_per_second = 0.0);
        Ok(Some(status))
    }

    pub(crate) fn write(&self, state: &StateFolder) -> Result<()> {
        replace_file(&state.status(), &write_document(self), Durability::Accepted)
    }

    /// Whether the process waits for another, and leads no source.
    pub fn is_standby(&self) -> bool {
        let any = |states: &[FlowState]| self.sources.iter().any(|it| states.contains(&it.flow.state));
        any(&[FlowState::Standby]) && !any(&[FlowState::Running, FlowState::Paused])
    }

    pub fn flows(&self) -> impl Iterator<Item = &FlowStatus> {
        self.sources
            .iter()
            .map(|source| &source.flow)
            .chain(self.subscribers.iter().map(|subscriber| &subscriber.flow))
    }

    pub(crate) fn flows_mut(&mut self) -> impl Iterator<Item = &mut FlowStatus> {
        self.sources
            .iter_mut()
            .map(|source| &mut source.flow)
            .chain(self.subscribers.iter_mut().map(|subscriber| &mut subscriber.flow))
    }
}
