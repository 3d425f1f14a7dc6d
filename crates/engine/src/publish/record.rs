//! What is on record of a topic, and whether its events still add up to its table's rows.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use wakeline_core::contract::{Captured, Connector};
use wakeline_core::upgrade::Fill;
use wakeline_core::{Layout, Table};
use wakeline_debezium::marks::Start;

use super::plan::Route;

/// From the best to the worst.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Standing {
    Live,
    /// It needs a snapshot, and gets its events until then.
    Stale,
    /// It needs a snapshot, and gets nothing until then.
    #[default]
    Void,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TopicRecord {
    pub standing: Standing,
    /// The table as it was last seen.
    pub source: Table,
    pub layout: Layout,
    /// Of its version in the table's history.
    pub stamp: u64,
    /// A hash of each thing in the model that decides what its messages hold.
    pub marks: BTreeMap<String, String>,
    /// The columns that have gone since its snapshot.
    pub dropped: BTreeSet<String>,
    /// Of its latest snapshot.
    pub start: Option<Start>,
    pub rows: u64,
}

impl TopicRecord {
    /// The record once it has taken in the table as it is now.
    pub fn updated(&self, route: &Route, marks: BTreeMap<String, String>) -> Self {
        let Captured { table, layout, .. } = route.projection.redact(&route.source.captured);
        let gone =
            self.layout.names().filter(|&name| layout.names().all(|kept| kept != name)).map(String::from);
        let dropped = self.dropped.iter().cloned().chain(gone).collect();
        Self { source: table, layout, stamp: route.source.history.stamp(), marks, dropped, ..self.clone() }
    }

    /// Why the topic needs a snapshot now that the table is as in `later`, if it does.
    pub fn doubt(&self, later: &Self, route: &Route, from: &dyn Connector) -> Option<(Standing, String)> {
        let changed = self
            .marks
            .keys()
            .chain(later.marks.keys())
            .find(|&key| self.marks.get(key) != later.marks.get(key));
        if self.source.name != later.source.name {
            return Some((Standing::Void, format!("its topic was fed from {}", self.source.name)));
        } else if let Some(key) = changed {
            return Some((Standing::Void, format!("its `{key}` has changed")));
        }
        let cause = match route.source.history.position(self.stamp) {
            Some(at) => (self.unannounced(route, at))
                .or_else(|| from.interruption(&self.source, &later.source, &Layout::default())),
            None => (self.layout.difference(&later.layout))
                .or_else(|| from.interruption(&self.source, &later.source, &self.layout)),
        };
        cause.map(|cause| (Standing::Stale, cause))
    }

    /// What has happened since a version of the history that a reader who knows columns by their names could not follow.
    fn unannounced(&self, route: &Route, version: usize) -> Option<String> {
        let history = &route.source.history;
        let (passage, earlier) = (history.passage(version), &history.versions[version].columns);
        let was_used =
            |name: &str| self.dropped.contains(name) || earlier.iter().any(|column| column.1 == name);
        let mut columns = route.source.captured.layout.names().zip(&passage.columns);
        let column = columns.find_map(|(name, source)| match source {
            Ok(at) => (earlier[*at].1 != name).then(|| format!("column {} was renamed", earlier[*at].1)),
            Err(_) if was_used(name) => Some(format!("column {name} was replaced by another of that name")),
            Err(fill) => (*fill != Some(Fill::Null)).then(|| format!("column {name} was added with a value")),
        });
        let label = passage.labels.first().map(|(_, label, _)| format!("the label '{label}' was renamed"));
        passage.doubt.or(column).or(label)
    }
}
