//! A server that keeps messages in topics, each divided into partitions.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::{Result, Stop};

pub trait Broker: super::Topics {
    /// What the names of the topics start with, if the address says.
    fn prefix(&self) -> Option<&str>;

    /// Connects, changing nothing.
    fn cluster(&self, stop: &Stop) -> Result<Box<dyn Cluster>>;
}

/// A topic as the broker describes it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TopicState {
    pub name: String,
    /// For each partition, the offset that its next message will get.
    pub ends: Vec<u64>,
    /// In bytes. `None` where the broker does not tell, here and below.
    pub largest_message: Option<usize>,
    /// Whether it keeps only the last message of each key, and so takes none without a key.
    pub compacts: Option<bool>,
    /// Whether it drops messages for their age or its size.
    pub expires: Option<bool>,
    /// How long compaction keeps a tombstone at least.
    pub tombstone_life: Option<std::time::Duration>,
}

#[derive(Clone, Copy, Debug)]
pub struct NewTopic<'a> {
    pub name: &'a str,
    /// `None` leaves it to the broker, here and below.
    pub partitions: Option<u16>,
    pub replicas: Option<u16>,
    /// Whether it must keep the last message of each key for ever.
    pub compacts: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Compression {
    None,
    Gzip,
    Snappy,
    #[default]
    Lz4,
    Zstd,
}

/// What a message holds.
#[derive(Clone, Copy, Debug, Default)]
pub struct Content<'a> {
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub headers: &'a [(&'a str, &'a [u8])],
}

/// A topic, one of its partitions, and offsets that do not pass its end.
pub type Stretch<'a> = (&'a str, u32, Range<u64>);

pub trait Cluster: Send {
    /// Tells apart clusters with one address.
    fn id(&self) -> &str;

    /// One answer for each name: `None` where there is no such topic. Creates none.
    fn describe(&mut self, topics: &[&str]) -> Result<Vec<Option<TopicState>>>;

    /// Returns once all the topics are there, whoever made them.
    fn create(&mut self, topics: &[NewTopic<'_>]) -> Result<()>;

    /// Hands `take` the messages that are still there, each with the index of its stretch.
    /// No two stretches may be of one partition.
    fn read(
        &mut self,
        stretches: &[Stretch<'_>],
        take: &mut dyn FnMut(usize, Content<'_>) -> Result<()>,
    ) -> Result<()>;

    fn producer(&mut self, topics: &[TopicState], compression: Compression) -> Result<Box<dyn Producer>>;
}

/// Messages of a partition that a producer did not send. If `offsets` runs backwards, the partition has
/// lost messages instead.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Intrusion {
    pub topic: usize,
    pub partition: u32,
    pub offsets: Range<u64>,
}

/// Each partition gets its messages in the order of sending, and none after one that failed.
/// `topic` indexes the producer's topics. After any error, it must not be used again.
pub trait Producer: Send {
    /// Waits while too many bytes are on their way.
    fn send(&mut self, topic: usize, partition: u32, content: Content<'_>) -> Result<()>;

    /// Returns once every replica that is in step has all that was sent.
    fn flush(&mut self) -> Result<()>;

    /// Asks where the partitions end. Otherwise only what comes before one of its own messages is noticed.
    /// All must have been flushed, here and below.
    fn look(&mut self) -> Result<()>;

    /// What it has noticed others to have written since the topics were described, or since the last call.
    fn intrusions(&mut self) -> Vec<Intrusion>;

    /// For each topic and partition, the offset before which all is its own, was there before it, or has been noticed.
    fn ends(&self) -> Vec<Vec<u64>>;
}
