//! What a flow says of itself as it runs.

use std::collections::HashMap;

use parking_lot::Mutex;
use wakeline_core::{Error, ErrorKind, Result};

use super::{Counts, FlowState, TableStatus};

/// A flow's state and last error, which it announces whenever they change, and what it has done in this run.
#[derive(Default)]
pub(crate) struct Health(Mutex<(FlowState, Option<String>)>, Mutex<Counts>, Mutex<Tallied>);

/// Each table's changes and collisions, as they were last added to the counts.
type Tallied = HashMap<String, [u64; 2]>;

impl Health {
    pub fn count(&self, add: impl FnOnce(&mut Counts)) {
        add(&mut self.1.lock());
    }

    /// Adds what the tables have done since the last time. A table's own figures start over with a new
    /// copy, and leave with it, so their sum would fall.
    pub fn tally(&self, tables: &[TableStatus]) -> Counts {
        let (mut counts, mut tallied) = (self.1.lock(), self.2.lock());
        let earlier = std::mem::take(&mut *tallied);
        for table in tables {
            let [changes, collisions] = tallied.entry(table.name.clone()).or_default();
            (*changes, *collisions) = (*changes + table.changes, *collisions + table.collisions);
        }
        for (name, now) in tallied.iter() {
            let then = earlier.get(name).copied().unwrap_or_default();
            let added = |at: usize| now[at].checked_sub(then[at]).unwrap_or(now[at]);
            (counts.changes, counts.collisions) = (counts.changes + added(0), counts.collisions + added(1));
        }
        counts.clone()
    }

    pub fn errors(&self) -> u64 {
        self.1.lock().errors
    }

    pub fn get(&self) -> (FlowState, Option<String>) {
        self.0.lock().clone()
    }

    pub fn set(&self, flow: &str, state: FlowState) {
        if std::mem::replace(&mut *self.0.lock(), (state, None)).0 == FlowState::Retrying {
            tracing::info!("{flow}: working again");
        }
    }

    pub fn retrying(&self, flow: &str, error: &Error) {
        self.count(|counts| counts.add_error(error));
        let now = (FlowState::Retrying, Some(error.to_string()));
        if std::mem::replace(&mut *self.0.lock(), now.clone()) != now {
            tracing::warn!("{flow}: {}; trying again", error.problem());
        }
    }

    /// Records how a flow ended. Returns whether it failed.
    pub fn ended(&self, flow: &str, outcome: &Result<()>) -> bool {
        let mut health = self.0.lock();
        match outcome {
            Err(error) if error.kind() != ErrorKind::Stopped => {
                tracing::error!("{flow} has stopped: {error}");
                self.count(|counts| counts.add_error(error));
                *health = (FlowState::Failed, Some(error.to_string()));
            }
            _ => health.0 = FlowState::Stopped,
        }
        health.0 == FlowState::Failed
    }
}

#[test]
fn counts_go_on_when_a_table_starts_over_or_leaves() {
    let health = Health::default();
    let after = |tables: &[(&str, u64)]| {
        let table = |&(name, n): &(&str, u64)| TableStatus {
            name: name.into(),
            changes: n,
            collisions: n,
            ..TableStatus::default()
        };
        let counts = health.tally(&Vec::from_iter(tables.iter().map(table)));
        [counts.changes, counts.collisions]
    };
    assert_eq!(after(&[("a", 100), ("b", 5)]), [105; 2]);
    assert_eq!(after(&[("a", 1), ("b", 6)]), [107; 2]);
    assert_eq!(after(&[("a", 2)]), [108; 2]);
}
