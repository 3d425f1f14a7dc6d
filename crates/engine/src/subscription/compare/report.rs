//! What a comparison tells its user.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Difference, Subject};

const MOST_LISTED: usize = 100;
/// The listed keys are the lowest of so many.
const MOST_CONSIDERED: u64 = 100_000;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Comparison {
    pub subscription: String,
    pub table: String,
    /// The source's position at which both sides stood, if they stood at one.
    pub position: Option<String>,
    pub source_rows: u64,
    pub target_rows: u64,
    pub differing: u64,
    /// For each column that differs, in how many of the rows that both sides have.
    pub columns: BTreeMap<String, u64>,
    /// Some of the rows that differ.
    pub keys: Vec<DifferingKey>,
    /// Rows that were never seen equal, but only in columns that kept changing on both sides.
    pub in_flight: u64,
    /// Rows that differ, but to which the source has changes that a stopped subscription has yet to deliver.
    pub pending: u64,
    pub pending_keys: Vec<DifferingKey>,
    /// Changes to the table that a running subscription has set aside. Their rows are among those that differ.
    pub quarantined: u64,
    /// Whether what differed has been mended.
    pub repaired: bool,
    /// Columns that are computed from a change's operation, time or transaction, which no row of the source holds.
    pub not_compared: Vec<String>,
    /// Why the rows could not be compared.
    pub problem: Option<String>,
    /// Why the table is not meant to be compared.
    pub skipped: Option<String>,
    /// What else the reader should know.
    pub remark: Option<String>,
    /// Set where the rows were not compared, but published anew to this topic.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub topic: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DifferingKey {
    pub key: String,
    pub difference: Kind,
    pub columns: Vec<String>,
}

/// Said of the target's row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Missing,
    Extra,
    Different,
}

impl Comparison {
    pub fn is_equal(&self) -> bool {
        (self.differing + self.pending == 0 || self.repaired) && self.problem.is_none()
    }

    pub(in crate::subscription) fn add(&mut self, subject: &Subject, difference: &Difference<'_>) {
        let names = || difference.columns.iter().map(|&at| &subject.mapping.target.columns[at].name);
        for name in names() {
            match self.columns.get_mut(name) {
                Some(count) => *count += 1,
                None => drop(self.columns.insert(name.clone(), 1)),
            }
        }
        if self.differing < MOST_CONSIDERED || self.keys.len() < MOST_LISTED {
            let key = difference.show_key(&subject.mapping);
            let at = self.keys.partition_point(|other| (other.key.len(), &other.key) <= (key.len(), &key));
            if at < MOST_LISTED {
                let columns = names().cloned().collect();
                self.keys.insert(at, DifferingKey { key, difference: difference.kind(), columns });
                self.keys.truncate(MOST_LISTED);
            }
        }
        self.differing += difference.rows();
    }
}
