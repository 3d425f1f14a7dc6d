//! What the process remembers of its own reports. Asking for it costs the flows nothing.

mod history;
mod incidents;
mod metrics;
mod pace;
mod summary;
mod tables;

use std::sync::Arc;
use std::time::{Duration, Instant};

use wakeline_core::Micros;
use wakeline_engine::status::{Status, Topology};

pub use history::Excerpt;
use history::History;
use incidents::Incidents;
pub use incidents::NoFilter;
pub use metrics::metrics;
use pace::Paces;
pub use summary::ProcessState;
use summary::Summary;
pub use tables::TableFilter;

/// A process reports every second.
const LONGEST_SILENCE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Watch {
    topology: Topology,
    status: Option<(Arc<Status>, Instant)>,
    summary: Arc<Summary>,
    paces: Paces,
    pub history: History,
    pub incidents: Incidents,
}

impl Watch {
    /// To be called before each model runs.
    pub fn begin(&mut self, topology: Topology, generation: u64) {
        let summary = Arc::make_mut(&mut self.summary);
        (summary.state, summary.generation) = (ProcessState::Starting, generation);
        summary.servers.clone_from(&topology.servers);
        summary.flows.retain(|flow| topology.kinds.contains_key(&flow.flow.name));
        self.topology = topology;
    }

    pub fn observe(&mut self, status: &Status) {
        let now = Micros::now();
        self.paces.observe(status, now);
        self.summary = Arc::new(self.summary.renewed(status, &self.topology, &self.paces, now));
        if status.running {
            self.history.observe(&self.summary);
            self.incidents.observe(&self.summary);
        }
        self.status = Some((Arc::new(status.clone()), Instant::now()));
    }

    pub fn summary(&self) -> Arc<Summary> {
        self.summary.clone()
    }

    pub fn status(&self) -> Option<Arc<Status>> {
        self.status.as_ref().map(|(status, _)| status.clone())
    }

    /// A start may wait long for its servers. In any other state, reports are due.
    pub fn hangs(&self) -> bool {
        self.summary.state != ProcessState::Starting
            && self.status.as_ref().is_some_and(|(_, at)| at.elapsed() > LONGEST_SILENCE)
    }
}

#[test]
fn a_silent_standby_hangs_and_stopped_flows_are_not_ready() {
    use wakeline_engine::status::{FlowState, SourceStatus, SubscriberStatus};
    let watch = |source: FlowState, flow: FlowState| {
        let (mut watch, mut status) = (Watch::default(), Status { running: true, ..Status::default() });
        status.sources.push(SourceStatus::default());
        status.subscribers.push(SubscriberStatus::default());
        (status.sources[0].flow.state, status.subscribers[0].flow.state) = (source, flow);
        watch.observe(&status);
        watch
    };
    let is_ready = |source, flow| watch(source, flow).summary().is_ready();
    assert!(is_ready(FlowState::Running, FlowState::Paused));
    assert!(!is_ready(FlowState::Running, FlowState::Stopped));
    assert!(!is_ready(FlowState::Stopped, FlowState::Running));

    let mut standby = watch(FlowState::Standby, FlowState::Standby);
    assert!(!standby.hangs());
    standby.status.as_mut().unwrap().1 -= LONGEST_SILENCE + Duration::from_secs(1);
    assert!(standby.hangs());
}
