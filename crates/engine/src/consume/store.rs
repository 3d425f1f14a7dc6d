//! What a consumer keeps on its target: a row for each topic and partition, and the rows that wait.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use wakeline_core::contract::{Codec, Lock, Operation, Peer};
use wakeline_core::{Error, ErrorKind, Micros, Result, Type, Value};

use super::cursor::{Cursor, Mark, Trail};
use crate::document::write_document;
use crate::own_table::OwnTable;

const OFFSETS: &str = "wakeline_offsets";
const WAITING: &str = "wakeline_waiting";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TopicRecord {
    pub subscription: String,
    pub topic: String,
    /// How many have a [`Progress`].
    pub partitions: u32,
    /// That of the last truncate.
    pub floor: Mark,
    /// By the target's names.
    pub tables: BTreeMap<String, TableRecord>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TableRecord {
    pub incarnation: String,
    pub created: bool,
    /// [`Projection::marks`](crate::subscription::Projection::marks).
    pub map: BTreeMap<String, String>,
    /// A hash of the outline that the table was last fitted to, then that outline's types and key.
    pub outline: String,
    pub columns: BTreeMap<String, String>,
    pub key: Vec<String>,
    /// The columns of each unique index that it was created with.
    pub uniques: Vec<Vec<String>>,
    /// Whether it has been fitted to nothing since it was last emptied.
    pub is_fresh: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    pub topic: String,
    pub partition: u32,
    /// The process that last claimed it, unless that has let go.
    pub owner: Option<String>,
    /// Rises with every write. A writer must find the one that it last saw.
    pub revision: u64,
    pub cursor: Cursor,
    pub trail: Trail,
    /// When its table last lacked none of its deletes. It is brought up to date only now and then.
    pub level: Micros,
}

/// One of the two tables. Each row has an id, the id of what it belongs to, and a document.
pub struct Shelf(OwnTable);

impl Shelf {
    pub fn get<T: DeserializeOwned>(
        &self,
        peer: &mut dyn Peer,
        ids: &[String],
        lock: Lock,
    ) -> Result<Vec<Option<T>>> {
        let mut found: Vec<Option<T>> = ids.iter().map(|_| None).collect();
        let values = ids.iter().map(|id| Value::Text(id.into()));
        self.0.look_up(peer, 0, values, lock, |at, document| found[at] = Some(document))?;
        Ok(found)
    }

    pub fn belonging<T: DeserializeOwned>(&self, peer: &mut dyn Peer, parents: &[String]) -> Result<Vec<T>> {
        let (values, mut found) = (parents.iter().map(|id| Value::Text(id.into())), Vec::new());
        self.0.look_up(peer, 1, values, Lock::None, |_, document| found.push(document))?;
        Ok(found)
    }

    /// Each is an id, its parent's and a document. An update must find its row, and an insert none.
    pub fn put<'a, T: Serialize + 'a>(
        &self,
        peer: &mut dyn Peer,
        operation: Operation,
        rows: impl IntoIterator<Item = (String, String, &'a T)>,
    ) -> Result<()> {
        let row = |(id, parent, content): (String, String, &T)| {
            [id, parent, write_document(content)].map(|text| Value::Text(text.into())).to_vec()
        };
        let rows: Vec<_> = rows.into_iter().map(row).collect();
        let count = rows.len() as u64;
        match self.0.write(peer, operation, rows) {
            Ok(written) if written == count => Ok(()),
            Err(error) if error.kind() != ErrorKind::Duplicate => Err(error),
            _ => Err(overtaken()),
        }
    }

    pub fn remove(&self, peer: &mut dyn Peer, ids: impl IntoIterator<Item = String>) -> Result<()> {
        self.0
            .write(peer, Operation::Delete, ids.into_iter().map(|id| vec![Value::Text(id.into())]))
            .map(drop)
    }
}

const OVERTAKEN: &str = "another process has taken a partition over, or has moved it";

pub fn overtaken() -> Error {
    Error::new(ErrorKind::Transient, OVERTAKEN)
}

pub fn is_overtaken(error: &Error) -> bool {
    error.cause() == OVERTAKEN
}

/// 32 hex digits.
pub fn id(parts: &[&[u8]]) -> String {
    format!("{:032x}", xxhash_rust::xxh3::xxh3_128(&parts.join(&0)))
}

pub struct Store {
    subscription: String,
    offsets: Shelf,
    pub waiting: Shelf,
}

impl Store {
    /// Changes nothing.
    pub fn open(peer: &mut dyn Peer, codec: &'static dyn Codec, subscription: &str) -> Result<Option<Self>> {
        let tables = OwnTable::open(peer, codec, OFFSETS)?.zip(OwnTable::open(peer, codec, WAITING)?);
        let subscription = subscription.into();
        Ok(tables.map(|(offsets, waiting)| Self {
            subscription,
            offsets: Shelf(offsets),
            waiting: Shelf(waiting),
        }))
    }

    /// Commits.
    pub fn create(peer: &mut dyn Peer, codec: &'static dyn Codec, subscription: &str) -> Result<Self> {
        let short = Type::Text { length: Some(32), padded: false };
        let columns = [("id", short.clone()), ("parent", short), ("document", Type::TEXT)];
        let mut create = |name| OwnTable::create(peer, codec, name, &columns).map(Shelf);
        Ok(Self { subscription: subscription.into(), offsets: create(OFFSETS)?, waiting: create(WAITING)? })
    }

    fn own_id(&self) -> String {
        id(&[self.subscription.as_bytes()])
    }

    pub fn topic_id(&self, topic: &str) -> String {
        id(&[self.subscription.as_bytes(), topic.as_bytes()])
    }

    /// Estates are fetched only by their ids, as there may be any number.
    pub fn estates_id(&self, topic: &str) -> String {
        id(&[self.subscription.as_bytes(), topic.as_bytes(), b"estates"])
    }

    fn progress_id(&self, topic: &str, partition: u32) -> String {
        id(&[self.subscription.as_bytes(), topic.as_bytes(), &partition.to_be_bytes()])
    }

    pub fn records(&self, peer: &mut dyn Peer) -> Result<BTreeMap<String, TopicRecord>> {
        let records: Vec<TopicRecord> = self.offsets.belonging(peer, &[self.own_id()])?;
        Ok(records.into_iter().map(|record| (record.topic.clone(), record)).collect())
    }

    pub fn record(&self, peer: &mut dyn Peer, topic: &str, lock: Lock) -> Result<Option<TopicRecord>> {
        Ok(self.offsets.get(peer, &[self.topic_id(topic)], lock)?.pop().flatten())
    }

    pub fn put_record(&self, peer: &mut dyn Peer, operation: Operation, record: &TopicRecord) -> Result<()> {
        self.offsets.put(peer, operation, [(self.topic_id(&record.topic), self.own_id(), record)])
    }

    /// Fails as transient if one is missing, as after a teardown.
    pub fn progress<'a>(
        &self,
        peer: &mut dyn Peer,
        partitions: impl IntoIterator<Item = (&'a str, u32)>,
        lock: Lock,
    ) -> Result<Vec<Progress>> {
        let ids: Vec<_> =
            partitions.into_iter().map(|(topic, number)| self.progress_id(topic, number)).collect();
        let found: Option<_> = self.offsets.get(peer, &ids, lock)?.into_iter().collect();
        found.ok_or_else(|| Error::new(ErrorKind::Transient, "the stored offsets are gone"))
    }

    /// Locks the rows, and fails unless they are still as `known`.
    pub fn confirm(&self, peer: &mut dyn Peer, known: &[&Progress], lock: Lock) -> Result<()> {
        let stored = self.progress(peer, known.iter().map(|it| (&*it.topic, it.partition)), lock)?;
        let is_same = |(a, b): (&Progress, &&Progress)| (&a.owner, a.revision) == (&b.owner, b.revision);
        if stored.iter().zip(known).all(is_same) { Ok(()) } else { Err(overtaken()) }
    }

    /// The rows to update must be locked.
    pub fn put_progress<'a>(
        &self,
        peer: &mut dyn Peer,
        operation: Operation,
        rows: impl IntoIterator<Item = &'a mut Progress>,
    ) -> Result<()> {
        let rows = rows.into_iter().map(|row| {
            row.revision += 1;
            (self.progress_id(&row.topic, row.partition), self.topic_id(&row.topic), &*row)
        });
        self.offsets.put(peer, operation, rows)
    }

    pub fn forget_waiting(&self, peer: &mut dyn Peer, topic: &str) -> Result<()> {
        #[derive(Deserialize)]
        struct Named {
            id: String,
        }
        let entries: Vec<Named> =
            self.waiting.belonging(peer, &[self.topic_id(topic), self.estates_id(topic)])?;
        self.waiting.remove(peer, entries.into_iter().map(|entry| entry.id))
    }

    /// Commits. The tables go with the last subscription.
    pub fn teardown(self, peer: &mut dyn Peer) -> Result<()> {
        for TopicRecord { topic, partitions, .. } in self.records(peer)?.values() {
            let ids = (0..*partitions).map(|number| self.progress_id(topic, number));
            self.offsets.remove(peer, ids.chain([self.topic_id(topic)]))?;
            self.forget_waiting(peer, topic)?;
        }
        peer.commit_rows()?;
        if peer.is_empty(&self.offsets.0.name)? {
            peer.remove_own_tables(&[self.offsets.0.name, self.waiting.0.name])?;
        }
        Ok(())
    }
}
