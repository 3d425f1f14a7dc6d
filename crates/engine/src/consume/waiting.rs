//! Rows that cannot be in their table until another partition has caught up. They commit with the offsets.
//!
//! A row waits for a unique value, or for cells: the create of a key change lacks the long values that
//! its delete, in another partition, finds in the old row and leaves as an *estate*. Nothing else ever
//! waits, so no partition holds up another. A row belongs to its partition's owner, and an estate to its one heir.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::{Deserialize, Serialize};
use wakeline_core::contract::{Destination, Lock, Operation, Partition, Peer, Step};
use wakeline_core::{Cell, Change, Error, ErrorKind, Layout, Micros, Result, Row, TableName};
use wakeline_debezium::marks::Stamp;

use super::lane::Lane;
use super::settle::{overlay, sift};
use super::store::{Progress, Store, id};
use crate::cells::{Bytes, join, pick};

/// Compaction may have dropped the delete that would leave an estate. One that nobody needs is not awaited for long.
const LONGEST_RENUNCIATION_SECONDS: f64 = 3600.0;

/// A row in a lane's layout.
pub struct Draft {
    pub row: Bytes,
    /// The estate that has its *unchanged* cells.
    pub lacks: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Role {
    #[default]
    Row,
    Estate,
    /// It only does away with the estate that it lacks.
    Renunciation,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Entry {
    pub id: String,
    role: Role,
    pub topic: String,
    partition: u32,
    pub table: TableName,
    pub since: Micros,
    key: String,
    cause: Option<String>,
    columns: Vec<String>,
    /// Empty in the estate of a row that was not there.
    #[serde(with = "hex")]
    row: Bytes,
    lacks: Option<String>,
    #[serde(skip)]
    handle: usize,
}

pub fn lost_value() -> Error {
    Error::new(
        ErrorKind::Data,
        "the event leaves out a long value, and the target has no earlier row to take it from",
    )
    .with_fix(
        "give the source's table REPLICA IDENTITY FULL, as a compacted topic needs, and publish it anew",
    )
}

impl Entry {
    pub fn is_of(&self, partition: &Partition) -> bool {
        (&self.topic, self.partition) == (&partition.topic, partition.number)
    }

    pub fn is_row(&self) -> bool {
        self.role == Role::Row
    }

    /// A column that was added since has NULL.
    fn cells_for<'a>(&self, names: impl Iterator<Item = &'a str>) -> Bytes {
        let cells: HashMap<&str, Cell<'_>> =
            self.columns.iter().map(String::as_str).zip(Row(&self.row).cells()).collect();
        join(names.map(|name| cells.get(name).copied().unwrap_or(Cell::Null)))
    }

    /// For a row that still waits when no more is to come.
    pub fn complaint(&self) -> Error {
        let error = match &self.cause {
            Some(cause) => Error::new(
                ErrorKind::Duplicate,
                format_args!("the row waits for a unique value: {cause}"),
            )
            .with_fix(
                "if its publisher has sent all, drop the constraint or the row that the source does not have",
            ),
            None => lost_value(),
        };
        error.in_table(&self.table).at_key(&self.key)
    }
}

/// Those of the partitions that this process has claimed. It is of no use after a rollback.
#[derive(Default)]
pub struct Waiting {
    subscription: String,
    entries: BTreeMap<String, Entry>,
    /// The ids whose rows in the store are out of date.
    changed: BTreeSet<String>,
}

impl Waiting {
    /// No transaction may be open.
    pub fn load(
        peer: &mut dyn Peer,
        store: &Store,
        subscription: &str,
        claimed: &[Progress],
    ) -> Result<Self> {
        let own: BTreeSet<(&str, u32)> = claimed.iter().map(|it| (&*it.topic, it.partition)).collect();
        let topics = BTreeSet::from_iter(claimed.iter().map(|it| store.topic_id(&it.topic)));
        let mut entries: Vec<Entry> = store.waiting.belonging(peer, &Vec::from_iter(topics))?;
        entries.retain(|entry| own.contains(&(&*entry.topic, entry.partition)));
        let mut handles = HashMap::new();
        for entry in entries.iter_mut().filter(|entry| entry.is_row()) {
            let form = (entry.table.clone(), entry.columns.clone());
            entry.handle = match handles.get(&form) {
                Some(&handle) => handle,
                None => *handles.entry(form).or_insert(bind(peer, entry)?),
            };
        }
        let entries = entries.into_iter().map(|entry| (entry.id.clone(), entry)).collect();
        Ok(Self { subscription: subscription.into(), entries, changed: BTreeSet::new() })
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn rows(&self) -> impl Iterator<Item = &Entry> {
        self.entries.values().filter(|entry| entry.is_row())
    }

    pub fn bytes(&self) -> usize {
        self.entries
            .values()
            .map(|entry| entry.row.len() + 64 * entry.columns.len() + size_of::<Entry>())
            .sum()
    }

    /// The topic and partition of each.
    pub fn partitions(&self) -> BTreeSet<(&str, u32)> {
        self.entries.values().map(|entry| (&*entry.topic, entry.partition)).collect()
    }

    fn id(&self, lane: &Lane, role: Role, name: &[u8]) -> String {
        id(&[self.subscription.as_bytes(), lane.route.record.as_bytes(), &[role as u8], name])
    }

    fn row_id(&self, lane: &Lane, subject: Row<'_>) -> String {
        self.id(lane, Role::Row, &pick(subject.0, &lane.layout().key))
    }

    pub fn estate_id(&self, lane: &Lane, Stamp { generation, offset, number }: Stamp) -> String {
        self.id(lane, Role::Estate, format!("{generation} {} {number}", offset.0).as_bytes())
    }

    pub fn has(&self, lane: &Lane, subject: Row<'_>) -> bool {
        self.entries.contains_key(&self.row_id(lane, subject))
    }

    /// Takes out the row with this one's key, if it waits.
    pub fn take(&mut self, lane: &Lane, subject: Row<'_>) -> Option<Draft> {
        let id = (!self.is_empty()).then(|| self.row_id(lane, subject))?;
        let entry = self.remove(&id)?;
        Some(Draft { row: entry.cells_for(lane.layout().names()), lacks: entry.lacks })
    }

    fn remove(&mut self, id: &str) -> Option<Entry> {
        self.entries.remove(id).inspect(|_| _ = self.changed.insert(id.into()))
    }

    fn add(&mut self, lane: &Lane, Draft { row, lacks }: Draft, entry: Entry) {
        let (topic, table) = (lane.topic.clone(), lane.route.table.name.clone());
        let columns = lane.layout().names().filter(|_| !row.is_empty()).map(String::from).collect();
        let entry =
            Entry { topic, table, columns, row, lacks, since: Micros::now(), handle: lane.handle(), ..entry };
        self.changed.insert(entry.id.clone());
        self.entries.insert(entry.id.clone(), entry);
    }

    pub fn hold(
        &mut self,
        lane: &Lane,
        (partition, subject): (u32, Row<'_>),
        draft: Draft,
        cause: Option<String>,
    ) {
        let (id, key) = (self.row_id(lane, subject), lane.route.mapping.show_target_key(subject));
        self.add(lane, draft, Entry { id, partition, key, cause, ..Entry::default() });
    }

    pub fn bequeath(&mut self, lane: &Lane, partition: u32, stamp: Stamp, draft: Option<Draft>) {
        let entry =
            Entry { id: self.estate_id(lane, stamp), role: Role::Estate, partition, ..Entry::default() };
        self.add(lane, draft.unwrap_or(Draft { row: Bytes::new(), lacks: None }), entry);
    }

    pub fn renounce(&mut self, lane: &Lane, partition: u32, estate: String) {
        let (role, id) = (Role::Renunciation, self.id(lane, Role::Renunciation, estate.as_bytes()));
        self.add(
            lane,
            Draft { row: Bytes::new(), lacks: Some(estate) },
            Entry { id, role, partition, ..Entry::default() },
        );
    }

    /// Lets in the rows that can enter, and stores what is left. Unless `all`, only the new ones are tried.
    pub fn release(&mut self, peer: &mut dyn Peer, store: &Store, all: bool) -> Result<()> {
        let is_due = |it: &&Entry| {
            it.role != Role::Estate && (all || it.lacks.is_some() && self.changed.contains(&it.id))
        };
        let due: Vec<String> = self.entries.values().filter(is_due).map(|entry| entry.id.clone()).collect();
        while self.inherit(peer, store, &due)? {}
        self.enter(peer, &due)?;
        let changed = std::mem::take(&mut self.changed);
        let kept = changed.iter().filter_map(|id| self.entries.get(id));
        let parent = |it: &Entry| match it.role {
            Role::Estate => store.estates_id(&it.topic),
            _ => store.topic_id(&it.topic),
        };
        store.waiting.remove(peer, changed.iter().cloned())?;
        store.waiting.put(peer, Operation::Insert, kept.map(|it| (it.id.clone(), parent(it), it)))?;
        self.entries.retain(|_, entry| entry.role != Role::Estate);
        Ok(())
    }

    /// Returns whether any estate was found. It may lack cells in its turn.
    fn inherit(&mut self, peer: &mut dyn Peer, store: &Store, due: &[String]) -> Result<bool> {
        let lacking = due.iter().filter_map(|id| Some((id, self.entries.get(id)?.lacks.clone()?)));
        let (heirs, wanted): (Vec<&String>, Vec<String>) = lacking.unzip();
        let (stored, mut has_found) = (store.waiting.get::<Entry>(peer, &wanted, Lock::None)?, false);
        for ((heir, id), stored) in heirs.into_iter().zip(wanted).zip(stored) {
            let Some(estate) = self.entries.remove(&id).or(stored) else { continue };
            let entry = self.entries.get_mut(heir).expect("it was just seen");
            if entry.role == Role::Row && estate.row.is_empty() {
                return Err(entry.complaint());
            }
            entry.row = overlay(&entry.row, &estate.cells_for(entry.columns.iter().map(String::as_str)));
            (entry.lacks, has_found) = (estate.lacks, true);
            self.changed.extend([id, heir.clone()]);
        }
        Ok(has_found)
    }

    fn enter(&mut self, peer: &mut dyn Peer, due: &[String]) -> Result<()> {
        let (mut ready, mut done, mut refused) =
            (BTreeMap::<usize, Vec<&Entry>>::new(), Vec::new(), HashMap::new());
        for entry in due.iter().map(|id| &self.entries[id]) {
            let is_old = Micros::now().seconds_since(entry.since) > LONGEST_RENUNCIATION_SECONDS;
            match (entry.role, &entry.lacks) {
                (Role::Row, None) => ready.entry(entry.handle).or_default().push(entry),
                (Role::Renunciation, lacks) if lacks.is_none() || is_old => {}
                _ => continue,
            }
            done.push(entry.id.clone());
        }
        for (handle, entries) in ready {
            let changes: Vec<_> =
                entries.iter().map(|entry| Change::Insert { new: Row(&entry.row) }).collect();
            sift(
                peer,
                Step { handle, operation: Operation::Insert, changes: &changes },
                true,
                &mut |at, error| {
                    refused.insert(entries[at].id.clone(), error.cause().to_owned());
                    let located = || error.clone().in_table(&entries[at].table).at_key(&entries[at].key);
                    if error.kind() == ErrorKind::Duplicate { Ok(()) } else { Err(located()) }
                },
            )?;
        }
        for id in done {
            match refused.remove(&id) {
                None => drop(self.remove(&id)),
                cause => self.entries.get_mut(&id).expect("it was just seen").cause = cause,
            }
        }
        Ok(())
    }
}

fn bind(peer: &mut dyn Peer, entry: &Entry) -> Result<usize> {
    let table = peer.describe_one(&entry.table)?.unwrap_or_default();
    let column = |name: &String| {
        let missing = || Error::new(ErrorKind::Setup, format_args!("a waiting row needs column {name}"));
        table.column(name).cloned().ok_or_else(|| missing().in_table(&entry.table).with_fix("add it again"))
    };
    let layout =
        Layout { columns: entry.columns.iter().map(column).collect::<Result<_>>()?, key: Vec::new() };
    Ok(peer.bind(Destination { table: &entry.table, layout: &layout })?.handle)
}
