//! A session's connection to the broker.

use std::collections::HashSet;

use wakeline_core::contract::{Cluster, Content, Intrusion, NewTopic, Producer, TopicState};
use wakeline_core::{Error, ErrorKind, Result};
use wakeline_debezium::marks::Entry;

use super::Publication;

/// Kafka's default, for a topic that does not tell its own.
const LARGEST_MESSAGE: usize = 1_048_588;
/// At least what a batch of one message adds to it.
const FRAMING: usize = 128;

pub struct Wire<'a> {
    publication: Publication<'a>,
    pub cluster: Box<dyn Cluster>,
    /// `None` before the first connection, and after a fault.
    producer: Option<Box<dyn Producer>>,
    /// As they were when the producer was made. The last two are the catalog and the progress.
    pub topics: Vec<TopicState>,
    /// Whether no table's topic has been sent anything since.
    pub is_fresh: bool,
    /// Hashes of the catalog's records that have been sent.
    announced: HashSet<u128>,
}

impl<'a> Wire<'a> {
    pub fn new(publication: Publication<'a>, cluster: Box<dyn Cluster>) -> Self {
        Self {
            publication,
            cluster,
            producer: None,
            topics: Vec::new(),
            is_fresh: true,
            announced: HashSet::new(),
        }
    }

    pub fn describe(&mut self, topics: &[impl AsRef<str>]) -> Result<Vec<Option<TopicState>>> {
        self.publication.on_target(self.cluster.describe(&Vec::from_iter(topics.iter().map(AsRef::as_ref))))
    }

    /// Creates the topics that have no state. All that was sent must have been flushed.
    pub fn connect(&mut self, topics: Vec<String>, mut states: Vec<Option<TopicState>>) -> Result<()> {
        self.disconnect();
        let (publication, settings) = (self.publication, self.publication.settings());
        let new_topic = |at: usize| {
            let is_own = at + 2 >= topics.len();
            let partitions = if is_own { Some(1) } else { settings.partitions.map(u16::from) };
            NewTopic {
                name: &topics[at],
                partitions,
                replicas: settings.replication_factor.map(u16::from),
                compacts: is_own,
            }
        };
        let missing: Vec<_> = (0..topics.len()).filter(|&at| states[at].is_none()).map(new_topic).collect();
        if !missing.is_empty() {
            publication.on_target(self.cluster.create(&missing))?;
            states = self.describe(&topics)?;
        }
        let vanished = || Error::new(ErrorKind::Transient, "a topic that was just created is not there yet");
        self.topics =
            publication.on_target(states.into_iter().collect::<Option<_>>().ok_or_else(vanished))?;
        self.producer =
            Some(publication.on_target(self.cluster.producer(&self.topics, settings.compression))?);
        self.is_fresh = true;
        Ok(())
    }

    /// Nothing more is sent or stored.
    pub fn disconnect(&mut self) {
        self.producer = None;
    }

    pub fn is_connected(&self) -> bool {
        self.producer.is_some()
    }

    #[inline]
    fn with<T>(&mut self, work: impl FnOnce(&mut dyn Producer) -> Result<T>) -> Result<T> {
        let lost = || Err(Error::new(ErrorKind::Transient, "the connection was given up"));
        let outcome = self.producer.as_deref_mut().map_or_else(lost, |producer| work(&mut *producer));
        self.publication.on_target(outcome.inspect_err(|_| self.producer = None))
    }

    /// An error of a message that is too large leaves the wire connected.
    #[inline]
    pub fn send(&mut self, topic: usize, partition: u32, mut content: Content<'_>) -> Result<()> {
        let state = &self.topics[topic];
        if content.key.is_none() && state.compacts == Some(true) {
            content.key = Some(match self.publication.settings().form().schemas {
                true => br#"{"schema":null,"payload":null}"#,
                false => b"null",
            });
        }
        let headers = content.headers.iter().map(|(name, value)| name.len() + value.len());
        let size = FRAMING
            + [content.key, content.value].iter().flatten().map(|it| it.len()).chain(headers).sum::<usize>();
        let limit = state.largest_message.unwrap_or(LARGEST_MESSAGE);
        if size > limit {
            let cause = format!("its message has {size} bytes, and topic {} takes up to {limit}", state.name);
            return self.publication.on_target(Err(Error::new(ErrorKind::Data, cause).with_fix(
                "raise the topic's max.message.bytes; or exclude the long column in a map; \
                 or shorten the value on the source, and run `wakeline resync` for the table",
            )));
        }
        self.is_fresh = false;
        self.with(|producer| producer.send(topic, partition, content))
    }

    /// Sends a record of the progress.
    pub fn note(&mut self, key: &str, value: Option<&[u8]>) -> Result<()> {
        let topic = self.topics.len() - 1;
        self.with(|producer| {
            producer.send(topic, 0, Content { key: Some(key.as_bytes()), value, headers: &[] })
        })
    }

    /// Sends a record of the catalog, unless it has been. Returns whether it did.
    pub fn announce(&mut self, entry: &Entry) -> Result<bool> {
        let ((key, value), topic) = (entry.to_record(), self.topics.len() - 2);
        if !self.announced.insert(xxhash_rust::xxh3::xxh3_128(&value)) {
            return Ok(false);
        }
        self.with(|producer| {
            producer.send(topic, 0, Content { key: Some(&key), value: Some(&value), headers: &[] })
        })?;
        Ok(true)
    }

    pub fn flush(&mut self) -> Result<()> {
        self.with(|producer| producer.flush())
    }

    pub fn look(&mut self) -> Result<()> {
        self.with(|producer| producer.flush().and_then(|()| producer.look()))
    }

    /// Also gives the ends that the intrusions lie before.
    pub fn intrusions(&mut self) -> Result<(Vec<Intrusion>, Vec<Vec<u64>>)> {
        self.with(|producer| producer.flush().map(|()| (producer.intrusions(), producer.ends())))
    }
}
