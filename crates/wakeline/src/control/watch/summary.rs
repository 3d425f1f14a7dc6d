//! A status without its tables: small enough to poll, however many there are.

use serde::Serialize;
use wakeline_core::Micros;
use wakeline_engine::status::{
    Counts, FlowKind, FlowState, FlowStatus, ServerOutline, SourceStatus, Status, SubscriberStatus,
    TableState, TableStatus, Topology,
};

use super::pace::{Pace, Paces};

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ProcessState {
    Starting,
    Running,
    Standby,
    /// No flow is left, and the process only takes commands.
    Failed,
}

#[derive(Clone, Debug, Serialize)]
pub struct Summary {
    pub version: &'static str,
    pub state: ProcessState,
    pub generation: u64,
    pub started_at: Micros,
    pub updated_at: Micros,
    pub servers: Vec<ServerOutline>,
    pub sources: Vec<Source>,
    pub flows: Vec<Subscriber>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Flow {
    pub name: String,
    pub state: FlowState,
    position: Option<String>,
    pub lag_seconds: f64,
    pub error: Option<Trouble>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Trouble {
    pub cause: String,
    fix: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Source {
    #[serde(flatten)]
    pub flow: Flow,
    pub log_bytes: u64,
    pub source_bytes: u64,
    pub beyond_budget: bool,
    leader: Option<String>,
    pub standby: Option<String>,
    #[serde(skip)]
    pub errors: u64,
}

#[derive(Clone, Debug, Serialize)]
pub struct Subscriber {
    #[serde(flatten)]
    pub flow: Flow,
    pub kind: FlowKind,
    pub source: String,
    pub target: String,
    pub lag_bytes: u64,
    pub changes_per_second: f64,
    pub tables: TableCounts,
    pub changes: u64,
    pub drift: u64,
    pub collisions: u64,
    pub quarantined: u64,
    pub copy: Option<CopyProgress>,
    #[serde(skip)]
    pub rows_copied: u64,
    /// Of this run. They never fall, as the sums over the tables may.
    #[serde(skip)]
    pub counts: Counts,
}

#[derive(Clone, Debug, Serialize)]
pub struct TableCounts {
    total: usize,
    pub pending: usize,
    pub copying: usize,
    pub live: usize,
    pub degraded: usize,
    pub stale: usize,
}

#[derive(Clone, Debug, Serialize)]
pub struct CopyProgress {
    rows_copied: u64,
    rows_estimated: Option<u64>,
    #[serde(flatten)]
    pub pace: Pace,
}

impl Default for Summary {
    fn default() -> Self {
        Self {
            version: env!("CARGO_PKG_VERSION"),
            state: ProcessState::Starting,
            generation: 0,
            started_at: Micros::now(),
            updated_at: Micros::now(),
            servers: Vec::new(),
            sources: Vec::new(),
            flows: Vec::new(),
        }
    }
}

impl Summary {
    pub fn renewed(&self, status: &Status, topology: &Topology, paces: &Paces, now: Micros) -> Self {
        let has_ended = |it: &SubscriberStatus| match it.flow.state {
            FlowState::Detached => it.flow.error.is_some(),
            state => matches!(state, FlowState::Failed | FlowState::Stopped),
        };
        let has_failed =
            status.subscribers.iter().all(has_ended) && status.flows().any(|it| it.error.is_some());
        let state = match () {
            () if status.is_standby() => ProcessState::Standby,
            () if !status.running => ProcessState::Starting,
            () if has_failed => ProcessState::Failed,
            () => ProcessState::Running,
        };
        Self {
            state,
            updated_at: now,
            servers: topology.servers.clone(),
            sources: status.sources.iter().map(Source::from).collect(),
            flows: status.subscribers.iter().map(|it| Subscriber::new(it, status, topology, paces)).collect(),
            ..*self
        }
    }

    /// Whether every flow does what it is meant to, which may be to pause.
    pub fn is_ready(&self) -> bool {
        use FlowState::{Detached, Failed, Retrying, Starting, Stopped};
        let mut flows = self.sources.iter().map(|it| &it.flow).chain(self.flows.iter().map(|it| &it.flow));
        let is_captured = |source: &String| {
            self.sources.iter().all(|it| it.flow.name != *source || it.flow.state != Stopped)
        };
        self.state == ProcessState::Running
            && self.flows.iter().any(|it| it.flow.state != Stopped && is_captured(&it.source))
            && !flows.any(|it| matches!(it.state, Starting | Retrying | Detached | Failed))
    }
}

impl From<&FlowStatus> for Flow {
    fn from(status: &FlowStatus) -> Self {
        let error = status
            .cause_and_fix()
            .map(|(cause, fix)| Trouble { cause: cause.into(), fix: fix.map(String::from) });
        let FlowStatus { name, state, position, lag_seconds, .. } = status.clone();
        Self { name, state, position, lag_seconds, error }
    }
}

impl From<&SourceStatus> for Source {
    fn from(status: &SourceStatus) -> Self {
        let SourceStatus { log_bytes, source_bytes, beyond_budget, errors, leader, standby, .. } =
            status.clone();
        Self {
            flow: Flow::from(&status.flow),
            log_bytes,
            source_bytes,
            beyond_budget,
            leader,
            standby,
            errors,
        }
    }
}

impl Subscriber {
    fn new(own: &SubscriberStatus, status: &Status, topology: &Topology, paces: &Paces) -> Self {
        let (name, tables) = (&own.flow.name, &own.tables);
        let sum = |figure: fn(&TableStatus) -> u64| tables.iter().map(figure).sum::<u64>();
        let count = |state| tables.iter().filter(|table| table.state == state).count();
        let rows_copied = sum(|it| it.rows_copied);
        let copy = own.is_copying().then(|| {
            let rows_estimated = tables.iter().map(rows_in_the_end).sum();
            CopyProgress {
                rows_copied,
                rows_estimated,
                pace: paces.of(name, None, rows_copied, rows_estimated),
            }
        });
        Self {
            flow: Flow::from(&own.flow),
            kind: topology.kinds.get(name).copied().unwrap_or_default(),
            source: own.source.clone(),
            target: own.target.clone(),
            lag_bytes: own.lag_bytes,
            changes_per_second: own.changes_per_second,
            tables: TableCounts {
                total: tables.len(),
                pending: count(TableState::Pending),
                copying: count(TableState::Copying),
                live: count(TableState::Live),
                degraded: count(TableState::Degraded),
                stale: count(TableState::Stale),
            },
            changes: sum(|it| it.changes),
            drift: sum(|it| it.drift),
            collisions: sum(|it| it.collisions),
            quarantined: sum(|it| it.quarantined),
            copy,
            rows_copied,
            counts: status
                .runs
                .iter()
                .rfind(|run| run.subscriber == *name)
                .map(|run| run.counts.clone())
                .unwrap_or_default(),
        }
    }
}

fn rows_in_the_end(table: &TableStatus) -> Option<u64> {
    match table.state {
        TableState::Live | TableState::Degraded => Some(table.rows_copied),
        _ => table.rows_estimated.map(|rows| rows.max(table.rows_copied)),
    }
}
