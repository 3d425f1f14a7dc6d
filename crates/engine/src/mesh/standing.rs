//! How far a direction has got. Its target stores that with the rows, as for any subscription.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use wakeline_core::contract::{Commit, Durability, StoredProgress, Target};
use wakeline_core::{Layout, Offset, Result, Table};

use crate::document::{json, read_document, write_document};
use crate::subscriber::Place;

/// What sets a [`Sighting`] apart from a one-way subscription's record of a table, in its name.
pub const SIGHTING: &str = "two-way: ";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Standing {
    #[serde(flatten)]
    pub place: Place,
    /// Beyond the place where a logged commit holds several transactions, and only some are applied.
    #[serde(default)]
    pub applied: Offset,
    /// By direction: what the target must have of other peers before it gets the source's next write.
    #[serde(default)]
    pub needs: BTreeMap<String, Offset>,
}

/// A source table as it was when it was last looked at.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sighting {
    pub epoch: u64,
    pub table: Table,
    pub layout: Layout,
}

pub struct Progress {
    revision: i64,
    pub standing: Option<Standing>,
    stored: BTreeMap<String, String>,
    changed: Vec<(String, Option<String>)>,
}

impl Standing {
    /// Changes nothing.
    pub fn read(target: &mut dyn Target, direction: &str) -> Result<Option<Self>> {
        Ok(Progress::read(target.progress(direction)?.unwrap_or_default())?.standing)
    }

    pub fn offset(&self) -> Offset {
        self.applied.max(self.place.offset())
    }
}

impl Progress {
    pub fn read(stored: StoredProgress) -> Result<Self> {
        let standing =
            (!stored.checkpoint.is_empty()).then(|| read_document(&stored.checkpoint)).transpose()?;
        Ok(Self {
            revision: stored.revision,
            standing,
            stored: stored.tables.into_iter().collect(),
            changed: Vec::new(),
        })
    }

    pub fn sighting(&self, table: &str) -> Result<Option<Sighting>> {
        self.stored.get(&format!("{SIGHTING}{table}")).map(|document| read_document(document)).transpose()
    }

    /// Stored by the next commit.
    pub fn sight(&mut self, table: &str, sighting: &Sighting) {
        let (table, document) = (&format!("{SIGHTING}{table}"), write_document(sighting));
        if self.stored.insert(table.into(), document.clone()).as_ref() != Some(&document) {
            self.changed.retain(|(name, _)| name != table);
            self.changed.push((table.into(), Some(document)));
        }
    }

    pub fn forget_sightings(&mut self) {
        self.changed = std::mem::take(&mut self.stored).into_keys().map(|table| (table, None)).collect();
    }

    pub fn commit(&mut self, target: &mut dyn Target, durability: Durability) -> Result<()> {
        let checkpoint = self.standing.as_ref().map(json).unwrap_or_default();
        let (revision, tables) = (self.revision, &std::mem::take(&mut self.changed));
        target.commit(Commit { revision, checkpoint: &checkpoint, tables, durability })?;
        self.revision += 1;
        Ok(())
    }
}
