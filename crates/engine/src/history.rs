//! The shapes that a captured table has had, and how each came from the one before.
//!
//! Capture gives each column an id that outlasts its name and type, and writes a version down before it
//! logs a row of that shape. A subscriber stores the stamp of the version that it has reached. From that
//! and the history it learns what has happened since, however long it was away. A stamp that the history
//! lacks, as after a lost state folder, tells nothing: then only descriptions can be compared.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use wakeline_core::upgrade::{Fill, Heritage, Upgrade};
use wakeline_core::{Micros, Offset, TableName};

/// Whoever is further behind is resynced.
const MOST_VERSIONS: usize = 100;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct History {
    /// The first version's stamp. A table that is renamed shares it with one that takes its old name.
    pub root: u64,
    /// The oldest first.
    pub versions: Vec<Version>,
    /// What the rows that were there got, by the id of each added column.
    pub fills: BTreeMap<u32, Fill>,
    pub last_id: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Version {
    pub stamp: u64,
    /// Of the registration under which its rows are logged.
    pub tag: String,
    pub table: TableName,
    /// The id and name of each captured column.
    pub columns: Vec<(u32, String)>,
    /// A column's id, and a label's old and new spelling.
    pub labels: Vec<(u32, String, String)>,
    /// Why its rows cannot be had from those of the version before.
    pub doubt: Option<String>,
    /// Whether it may be another table than the version before, as nothing is known to be left of that.
    #[serde(default)]
    pub is_remade: bool,
    /// It came after the first offset, if that is known, and the second contains it.
    pub changed_after: Option<Offset>,
    pub settled: Offset,
}

/// The way from an earlier version to the last.
pub struct Passage {
    /// For each column: its place in the earlier layout, or what it was filled with, if known.
    pub columns: Vec<Result<usize, Option<Fill>>>,
    /// In order: a column's place, and a label's old and new spelling.
    pub labels: Vec<(usize, String, String)>,
    pub doubt: Option<String>,
}

impl History {
    pub fn stamp(&self) -> u64 {
        self.versions.last().map_or(0, |version| version.stamp)
    }

    pub fn position(&self, stamp: u64) -> Option<usize> {
        self.versions.iter().position(|version| version.stamp == stamp)
    }

    pub fn tagged(&self, tag: &str) -> Option<usize> {
        self.versions.iter().rposition(|version| version.tag == tag)
    }

    pub fn push(&mut self, version: Version) {
        let seed = format!("{} {} {}", version.table, self.stamp(), Micros::now().0);
        self.versions.push(Version { stamp: xxhash_rust::xxh3::xxh3_64(seed.as_bytes()).max(1), ..version });
        if self.root == 0 {
            self.root = self.stamp();
        }
        self.versions.drain(..self.versions.len().saturating_sub(MOST_VERSIONS));
        let present = &self.versions[self.versions.len() - 1].columns;
        self.fills.retain(|id, _| present.iter().any(|column| column.0 == *id));
    }

    /// As it was when the version at `position` was the last.
    pub fn until(&self, position: usize) -> Self {
        Self { versions: self.versions[..=position].into(), ..self.clone() }
    }

    pub fn passage(&self, from: usize) -> Passage {
        let (earlier, since) = (&self.versions[from], &self.versions[from + 1..]);
        let last = since.last().unwrap_or(earlier);
        let place = |version: &Version, id| version.columns.iter().position(|column| column.0 == id);
        let labels = since.iter().flat_map(|version| &version.labels);
        let respell = |fill: Fill, (_, from, to): &(u32, String, String)| {
            if fill == Fill::Cell(from.clone().into()) { Fill::Cell(to.clone().into()) } else { fill }
        };
        let fill = |id: u32| {
            Some(labels.clone().filter(|label| label.0 == id).fold(self.fills.get(&id)?.clone(), respell))
        };
        let source = |&(id, _): &(u32, String)| place(earlier, id).ok_or_else(|| fill(id));
        // Where columns share a type, a target could not tell which of the renames it has made.
        let reused = labels.clone().enumerate().find_map(|(at, (id, _, to))| {
            let was_anothers = labels.clone().take(at).any(|old| (&old.0, &old.1) == (id, to));
            was_anothers.then(|| format!("the label '{to}' was renamed, and then used again"))
        });
        Passage {
            columns: last.columns.iter().map(source).collect(),
            labels: labels
                .clone()
                .filter_map(|(id, from, to)| Some((place(last, *id)?, from.clone(), to.clone())))
                .collect(),
            doubt: since.iter().find_map(|version| version.doubt.clone()).or(reused),
        }
    }

    /// Why a reader who knows columns by their names alone would misread what came before `offset`, if it would.
    pub fn ambiguity_after(&self, offset: Offset) -> Option<String> {
        let later =
            self.versions.iter().enumerate().filter(|(at, version)| *at > 0 && offset < version.settled);
        later.into_iter().find_map(|(at, version)| {
            let is_new = |column: &&(u32, String)| !self.versions[at - 1].columns.contains(column);
            let was_anothers = |(id, name): &&(u32, String)| {
                self.versions[..at]
                    .iter()
                    .flat_map(|it| &it.columns)
                    .any(|old| old.1 == *name && old.0 != *id)
            };
            let reused = version.columns.iter().filter(is_new).find(was_anothers);
            let reused =
                reused.map(|(_, name)| format!("column {name} was replaced by another of that name"));
            reused.or(version.labels.first().map(|(_, label, _)| format!("the label '{label}' was renamed")))
        })
    }
}

impl Passage {
    /// For the earlier version's rows, or why there is none.
    pub fn upgrade(&self) -> Result<Upgrade, String> {
        let heritage = |(at, column): (usize, &Result<usize, Option<Fill>>)| {
            let labels = self.labels.iter().filter(|label| label.0 == at);
            let labels: Vec<_> = labels.map(|(_, from, to)| (from.clone(), to.clone())).collect();
            match column.clone() {
                Ok(source) if labels.is_empty() => Some(Heritage::Cell(source)),
                Ok(source) => Some(Heritage::Relabelled(source, labels)),
                Err(fill) => fill.map(Heritage::Fill),
            }
        };
        let cells: Option<_> = self.columns.iter().enumerate().map(heritage).collect();
        let upgrade = cells.filter(|_| self.doubt.is_none()).map(Upgrade);
        upgrade.ok_or_else(|| self.doubt.clone().unwrap_or("its columns have changed".into()))
    }
}
