//! What a publication remembers, in a compacted topic, so that it outlasts the state folder.
//!
//! A topic offers no compare-and-set, so each session writes under a *term* above all earlier ones, which is part
//! of every key. It writes all records anew, and the position last. The highest term with a position counts. What
//! a former process writes late therefore changes nothing, and compaction never lets it displace a later record.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use wakeline_core::contract::{Cluster, Content};
use wakeline_core::{Error, ErrorKind, Result, TableName};

use super::record::TopicRecord;
use super::wire::Wire;
use crate::document::{FORMAT, json, read_document};
use crate::subscriber::Place;

const POSITION: &str = "position";
const TOPIC: &str = "topic ";
const ENDS: &str = "ends ";

#[derive(Serialize, Deserialize)]
struct Document<T> {
    format: u32,
    content: T,
}

#[derive(Default)]
pub struct Progress {
    pub topic: String,
    pub place: Option<Place>,
    /// By topic.
    records: BTreeMap<String, TopicRecord>,
    unstored: BTreeSet<String>,
    /// By topic, for each partition the offset up to which it has been audited. They change too often to be in the records.
    ends: BTreeMap<String, Vec<u64>>,
    unstored_ends: BTreeSet<String>,
    term: u64,
    /// The keys of the earlier terms.
    superseded: Vec<String>,
}

/// The term, and what follows it.
fn parse_key<'a>(content: &Content<'a>) -> Option<(u64, &'a str)> {
    let (term, name) = str::from_utf8(content.key?).ok()?.split_once(' ')?;
    Some((term.parse().ok()?, name))
}

fn read<T: serde::de::DeserializeOwned>(text: &str) -> Result<T> {
    read_document::<Document<T>>(text).map(|document| document.content)
}

impl Progress {
    pub fn load(cluster: &mut dyn Cluster, topic: String) -> Result<Self> {
        let end = cluster.describe(&[&topic])?.remove(0).map_or(0, |state| state.ends[0]);
        let (mut stored, mut last_term) = (BTreeMap::new(), 0);
        cluster.read(&[(&topic, 0, 0..end)], &mut |_, content| {
            let Some((term, name)) = parse_key(&content) else { return Ok(()) };
            last_term = term.max(last_term);
            match content.value {
                Some(value) => {
                    stored.insert((term, name.to_owned()), String::from_utf8_lossy(value).into_owned())
                }
                None => stored.remove(&(term, name.to_owned())),
            };
            Ok(())
        })?;
        let mut progress = Self { topic, term: last_term + 1, ..Self::default() };
        let counting = stored.keys().rfind(|(_, name)| name == POSITION).map(|&(term, _)| term);
        for ((term, name), text) in &stored {
            progress.superseded.push(format!("{term} {name}"));
            if Some(*term) != counting {
                continue;
            } else if let Some(topic) = name.strip_prefix(TOPIC) {
                progress.set(topic, read(text)?);
            } else if let Some(topic) = name.strip_prefix(ENDS) {
                progress.set_ends(topic, read(text)?);
            } else if name == POSITION {
                progress.place = read(text)?;
            }
        }
        Ok(progress)
    }

    pub fn is_blank(&self) -> bool {
        self.superseded.is_empty()
    }

    pub fn record(&self, topic: &str) -> Option<&TopicRecord> {
        self.records.get(topic)
    }

    pub fn records(&self) -> impl Iterator<Item = (&String, &TopicRecord)> {
        self.records.iter()
    }

    pub fn knows(&self, table: &TableName) -> bool {
        self.records.values().any(|record| record.source.name == *table)
    }

    pub fn set(&mut self, topic: &str, record: TopicRecord) {
        if self.record(topic) != Some(&record) {
            self.records.insert(topic.into(), record);
            self.unstored.insert(topic.into());
        }
    }

    pub fn edit(&mut self, topic: &str, change: impl FnOnce(&mut TopicRecord)) {
        let mut record = self.records[topic].clone();
        change(&mut record);
        self.set(topic, record);
    }

    pub fn ends(&self, topic: &str) -> &[u64] {
        self.ends.get(topic).map_or(&[], Vec::as_slice)
    }

    pub fn set_ends(&mut self, topic: &str, ends: Vec<u64>) {
        if self.ends(topic) != ends {
            self.ends.insert(topic.into(), ends);
            self.unstored_ends.insert(topic.into());
        }
    }

    pub fn has_unstored(&self) -> bool {
        !self.unstored.is_empty() || !self.unstored_ends.is_empty()
    }

    /// Returns once the broker has all that was sent before, and then this. It may be cut short anywhere:
    /// what an audit found goes before the ends that it reached, and those before the position.
    pub fn store(&mut self, wire: &mut Wire<'_>) -> Result<()> {
        wire.flush()?;
        for topic in std::mem::take(&mut self.unstored) {
            self.write(wire, &format!("{TOPIC}{topic}"), &self.records[&topic])?;
        }
        for topic in std::mem::take(&mut self.unstored_ends) {
            self.write(wire, &format!("{ENDS}{topic}"), &self.ends[&topic])?;
        }
        self.write(wire, POSITION, &self.place)?;
        self.erase(wire)
    }

    fn write(&self, wire: &mut Wire<'_>, name: &str, content: impl Serialize) -> Result<()> {
        let value = json(&Document { format: FORMAT, content });
        wire.note(&format!("{} {name}", self.term), Some(value.as_bytes()))
    }

    /// Removes what the earlier terms have stored. Positions go first, so that no term counts with a part of its records.
    pub fn erase(&mut self, wire: &mut Wire<'_>) -> Result<()> {
        self.superseded.sort_by_key(|key| key.split_once(' ').is_none_or(|(_, name)| name != POSITION));
        self.superseded.drain(..).try_for_each(|key| wire.note(&key, None))?;
        wire.flush()
    }

    /// Fails if a record that someone else has written is of a later term.
    pub fn check_rival(&self, content: &Content<'_>) -> Result<()> {
        if parse_key(content).is_none_or(|(term, _)| term <= self.term) {
            return Ok(());
        }
        Err(Error::new(ErrorKind::Setup, "another process has begun to publish this subscription")
            .with_fix("stop one of the two; a second process may only stand by"))
    }
}
