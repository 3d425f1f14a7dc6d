//! Verifying and repairing a subscription's tables.
//!
//! A subscription that runs is compared *in step*: both sides as they were at one position of the
//! source, which is exact whatever is being written. Any other is compared *at rest*: each side as
//! it is now, with a second look at what differs.

mod at_rest;
mod feeder;
mod in_step;
mod looks;
mod repair;
mod touches;
mod unloads;

use std::collections::BTreeSet;

use wakeline_core::contract::Identity;
use wakeline_core::{ErrorKind, Result, Stop, TableName};

use super::Subscription;
use super::compare::Comparison;

/// Target tables, or `None` for all.
pub type Tables<'a> = Option<&'a BTreeSet<String>>;

/// The most keys of one subscription that are remembered between two readings.
const MOST_KEYS: usize = 500_000;

impl Subscription<'_> {
    /// A report on a target table that says nothing yet.
    pub fn blank_comparison(&self, table: &TableName, target: &Identity) -> Comparison {
        let table = table.relative_to(&target.default_schema);
        Comparison { subscription: self.name.into(), table, ..Comparison::default() }
    }
}

/// A snapshot does not outlast every statement that may come meanwhile.
fn patiently<T>(cancel: &Stop, mut work: impl FnMut() -> Result<T>) -> Result<T> {
    for _ in 0..2 {
        match work() {
            Err(error) if error.kind() == ErrorKind::Transient => {
                cancel.check()?;
                tracing::warn!("{}; comparing again", error.problem());
            }
            outcome => return outcome,
        }
    }
    work()
}
