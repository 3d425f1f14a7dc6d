//! What a target remembers of a subscription, and the commits that keep it true.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use serde::{Deserialize, Serialize};
use wakeline_core::contract::{Alteration, Commit, Durability, StoredProgress, Target};
use wakeline_core::{Context, Layout, Offset, Result, Table, TableName};
use wakeline_log::Checkpoint;

use super::ccd::Numbering;
use super::cutover::Mark;
use super::mapping::CountedRule;
use crate::document::{json, read_document};
use crate::status::TableState;
use crate::subscriber::Place;

#[derive(Default)]
pub struct Ledger {
    revision: i64,
    /// Whether its commits carry rows alone, and all else stays in memory.
    pub is_scratch: bool,
    /// `None` until the first copy has its snapshot.
    pub place: Option<Place>,
    /// `None` until a CCD table has been copied.
    pub numbering: Option<Numbering>,
    pub cutover: Mark,
    /// By the target table's name.
    tables: BTreeMap<String, TableRecord>,
    changed: BTreeSet<String>,
    /// The rules of tables, whose uses each commit puts on record.
    counted: Vec<(String, Arc<[CountedRule]>)>,
}

/// What each commit stores.
#[derive(Serialize, Deserialize)]
struct Head {
    #[serde(flatten)]
    place: Place,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    numbering: Option<Numbering>,
    #[serde(default, skip_serializing_if = "Mark::is_blank")]
    cutover: Mark,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TableRecord {
    pub format: u32,
    pub state: TableState,
    /// Why the table is stale.
    pub cause: Option<String>,
    /// Whether Wakeline created the table, so that its keys and indexes follow its copy.
    pub created: bool,
    /// Whether a created table has got its foreign keys.
    pub linked: bool,
    /// The source table when it was last looked at, and the columns that are replicated.
    pub source: Table,
    pub layout: Layout,
    /// Of the target table; empty while it is being created.
    pub incarnation: String,
    pub rows_copied: u64,
    pub drift: u64,
    /// How many of its changes are set aside.
    #[serde(default)]
    pub quarantined: u64,
    /// A hash of each part of the map that the rows came through.
    pub map: BTreeMap<String, String>,
    /// By column.
    pub rules: BTreeMap<String, RuleRecord>,
    /// The root of the source table's history, and the stamp of the version that `layout` belongs to.
    #[serde(default)]
    pub root: u64,
    #[serde(default)]
    pub stamp: u64,
    /// The target's name for each column of `layout` that it gets.
    #[serde(default)]
    pub targets: Vec<Option<String>>,
    /// The target's columns that the source has dropped.
    #[serde(default)]
    pub retired: BTreeSet<String>,
    /// The position of the last snapshot that rows came from.
    #[serde(default)]
    pub copied_at: Offset,
    /// Whether a stale table is resynced without anyone's consent.
    #[serde(default)]
    pub resyncs: bool,
    /// Whether the source's table may be another than the one that the rows came from.
    #[serde(default)]
    pub is_remade: bool,
    #[serde(default, skip_serializing_if = "Pending::is_empty")]
    pub pending: Pending,
}

/// The steps that the target table has yet to take to have the shape on its record.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pending {
    pub table: TableName,
    pub steps: Vec<Alteration>,
    /// Whether the table holds rows that no resync could bring back.
    pub is_history: bool,
    /// Whether it has columns that no resync could fill again, or rows of a table that is gone.
    #[serde(default)]
    pub has_own_columns: bool,
}

impl Pending {
    pub fn is_empty(&self) -> bool {
        self.steps.is_empty()
    }

    /// The table and its steps, if there are any.
    pub fn split(&self) -> Option<(TableName, Vec<Alteration>)> {
        (!self.is_empty()).then(|| (self.table.clone(), self.steps.clone()))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RuleRecord {
    pub remedies: Vec<String>,
    pub uses: u64,
}

impl TableRecord {
    pub fn rule_uses(&self) -> BTreeMap<String, u64> {
        self.rules.iter().map(|(column, rule)| (column.clone(), rule.uses)).collect()
    }
}

impl Ledger {
    pub fn read(stored: StoredProgress) -> Result<Self> {
        let tables = stored.tables.into_iter().filter(|(name, _)| !name.starts_with(crate::mesh::SIGHTING));
        let tables = tables.map(|(name, document)| Ok((name, read_document(&document)?)));
        let head =
            (!stored.checkpoint.is_empty()).then(|| read_document::<Head>(&stored.checkpoint)).transpose()?;
        Ok(Self {
            revision: stored.revision,
            numbering: head.as_ref().and_then(|head| head.numbering),
            cutover: head.as_ref().map(|head| head.cutover.clone()).unwrap_or_default(),
            place: head.map(|head| head.place),
            tables: tables.collect::<Result<_>>()?,
            ..Self::default()
        })
    }

    /// For a connection beside the subscription's own.
    pub fn scratch(&self) -> Self {
        Self { is_scratch: true, place: self.place.clone(), tables: self.tables.clone(), ..Self::default() }
    }

    /// Where the live tables stand, or a first copy's snapshot.
    pub fn checkpoint(&self) -> &Checkpoint {
        &self.place.as_ref().expect("live tables have a place").checkpoint
    }

    pub fn move_to(&mut self, checkpoint: &Checkpoint) {
        self.place.as_mut().expect("live tables have a place").checkpoint.clone_from(checkpoint);
    }

    /// That of the rows of a snapshot at the checkpoint.
    pub fn copy_context(&self) -> Context<'static> {
        let Checkpoint { position, time, .. } = self.checkpoint();
        Context { offset: position.offset, time: *time, ..Context::default() }
    }

    pub fn table(&self, name: &str) -> Option<&TableRecord> {
        self.tables.get(name)
    }

    pub fn table_names(&self) -> Vec<String> {
        self.tables.keys().cloned().collect()
    }

    pub fn source_tables(&self) -> BTreeSet<String> {
        self.tables.values().map(|record| record.source.name.to_string()).collect()
    }

    /// Changes to records are stored by the next commit.
    pub fn set_table(&mut self, name: &str, record: Option<TableRecord>) {
        let earlier = match &record {
            Some(record) => self.tables.insert(name.into(), record.clone()),
            None => self.tables.remove(name),
        };
        if earlier != record {
            self.changed.insert(name.into());
        }
    }

    pub fn edit_table(&mut self, name: &str, edit: impl FnOnce(&mut TableRecord)) {
        let mut record = self.tables.get(name).cloned();
        record.as_mut().map(edit);
        self.set_table(name, record);
    }

    /// Voids a live table's copy.
    pub fn mark_stale(&mut self, name: &str, cause: &str) {
        self.edit_table(name, |record| {
            if record.state == TableState::Live {
                (record.state, record.cause, record.resyncs) = (TableState::Stale, Some(cause.into()), false);
            }
        });
    }

    /// From now on, each commit adds the uses of these rules to the table's record.
    pub fn count_uses(&mut self, name: &str, rules: &Arc<[CountedRule]>) {
        self.counted.extend((!rules.is_empty()).then(|| (name.into(), rules.clone())));
    }

    fn record_uses(&mut self) {
        for (name, rules) in &self.counted {
            for rule in rules.iter() {
                let uses = rule.uses.swap(0, Ordering::Relaxed);
                let record = self.tables.get_mut(name).and_then(|record| record.rules.get_mut(&rule.column));
                if let Some(record) = record.filter(|_| uses > 0) {
                    record.uses += uses;
                    self.changed.insert(name.clone());
                }
            }
        }
    }

    /// Commits the target's open transaction, together with the place and the changed records.
    pub fn commit(&mut self, target: &mut dyn Target, durability: Durability) -> Result<()> {
        if self.is_scratch {
            return target.commit_rows();
        }
        self.record_uses();
        let changed = std::mem::take(&mut self.changed).into_iter();
        let tables: Vec<_> = changed
            .map(|name| (self.tables.get(&name).map(json), name))
            .map(|(document, name)| (name, document))
            .collect();
        let checkpoint = self
            .place
            .clone()
            .map(|place| json(&Head { place, numbering: self.numbering, cutover: self.cutover.clone() }))
            .unwrap_or_default();
        target.commit(Commit {
            revision: self.revision,
            checkpoint: &checkpoint,
            tables: &tables,
            durability,
        })?;
        self.revision += 1;
        Ok(())
    }
}
