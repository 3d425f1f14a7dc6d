//! Each subscriber's latest runs. They travel in the status file, from one process to the next.

use serde::{Deserialize, Serialize};
use wakeline_core::{Error, Micros};

use super::{FlowState, Health, Status, SubscriberStatus};
use crate::Project;

/// For each subscriber.
const MOST_RUNS: usize = 20;
const LONGEST_ERROR: usize = 500;

/// One subscriber's work in one process.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Run {
    pub subscriber: String,
    pub started_at: Micros,
    pub ended_at: Option<Micros>,
    pub outcome: Outcome,
    /// The last that it reached.
    pub position: Option<String>,
    #[serde(flatten)]
    pub counts: Counts,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    #[default]
    Running,
    /// It was done, or was asked to stop.
    Finished,
    Failed,
    /// The process ended without a word. The run is shown as it last reported.
    Killed,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Counts {
    pub rows_copied: u64,
    pub changes: u64,
    pub drift: u64,
    pub collisions: u64,
    /// Those that it tried again after too.
    pub errors: u64,
    pub last_error: Option<String>,
}

impl Counts {
    pub(super) fn add_error(&mut self, error: &Error) {
        self.errors += 1;
        self.last_error = Some(error.problem().chars().take(LONGEST_ERROR).collect());
    }
}

impl Status {
    /// For a report whose process is gone.
    pub(super) fn close_runs(&mut self) {
        for run in self.runs.iter_mut().filter(|run| run.ended_at.is_none()) {
            (run.ended_at, run.outcome) = (Some(self.updated_at), Outcome::Killed);
        }
    }
}

/// Grouped by subscriber.
pub(crate) struct Trail(Vec<Run>);

impl Trail {
    /// The earlier runs of the model's subscribers, and a new one for each of `flows`.
    pub fn resume(project: &Project, flows: &[(&str, &Health)]) -> Self {
        // A crash of the machine may tear the file, which must not keep anything from running.
        let mut earlier = Status::read(&project.state().0).ok().flatten().unwrap_or_default();
        earlier.close_runs();
        let mut trail = Vec::new();
        for name in project.flow_names() {
            let mut runs: Vec<Run> = earlier.runs.extract_if(.., |run| run.subscriber == name).collect();
            if flows.iter().any(|flow| flow.0 == name) {
                runs.push(Run { subscriber: name, started_at: Micros::now(), ..Run::default() });
            }
            trail.extend(runs.drain(runs.len().saturating_sub(MOST_RUNS)..));
        }
        Self(trail)
    }

    /// Brings the open runs up to `now`. There is a status for each flow.
    pub fn extend(
        &mut self,
        flows: &[(&str, &Health)],
        statuses: &[SubscriberStatus],
        now: Micros,
    ) -> Vec<Run> {
        for (&(name, health), status) in flows.iter().zip(statuses) {
            let Some(run) = self.0.iter_mut().rfind(|run| run.subscriber == name) else { continue };
            run.outcome = match health.get().0 {
                FlowState::Stopped => Outcome::Finished,
                FlowState::Failed => Outcome::Failed,
                _ => Outcome::Running,
            };
            run.ended_at = run.ended_at.or((run.outcome != Outcome::Running).then_some(now));
            run.position.clone_from(&status.flow.position);
            run.counts = health.tally(&status.tables);
        }
        self.0.clone()
    }
}
