//! A broker's reading side.
//!
//! Belonging to a group and reading are apart: a group only advises which partitions to read, and
//! the reader says where each begins. Nothing here keeps a position.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Duration;

use crate::{Micros, Result, Stop};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Partition {
    pub topic: String,
    pub number: u32,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Fetched<'a> {
    pub offset: i64,
    /// When it was produced, or 0.
    pub time: Micros,
    pub key: Option<&'a [u8]>,
    /// `None` for a tombstone.
    pub value: Option<&'a [u8]>,
    /// The headers that the reader asked for, in that order.
    pub headers: [Option<&'a [u8]>; 3],
}

/// What a partition has to say.
#[derive(Clone, Copy, Debug)]
pub enum Arrival<'a> {
    Message(Fetched<'a>),
    /// All below this offset has been handed over. Compaction and transactions leave offsets without a message.
    End(i64),
}

/// Making one opens nothing.
pub trait Topics: Send + Sync {
    fn reader(&self, stop: &Stop) -> Result<Box<dyn TopicReader>>;

    /// Joins the group until the member is dropped.
    fn join(&self, group: &str, topics: &[String]) -> Result<Box<dyn Member>>;
}

pub trait TopicReader: Send {
    /// Each topic with its number of partitions.
    fn list(&mut self) -> Result<BTreeMap<String, u32>>;

    /// For each, the oldest offset that is kept, and the next that a message will get. Some brokers
    /// tell an end that leaves out most of their last batch.
    fn bounds(&mut self, partitions: &[Partition]) -> Result<Vec<Range<i64>>>;

    /// The same with the true ends, for which it may have to read those batches.
    fn exact_bounds(&mut self, partitions: &[Partition]) -> Result<Vec<Range<i64>>>;

    /// From now on reads just these, each from its offset.
    fn assign(&mut self, starts: &[(Partition, i64)]) -> Result<()>;

    /// Waits up to `wait` for anything, then hands `take` what there is, in order within each partition
    /// and with its index among those assigned, until `take` returns false. Fails with
    /// [`Gap`](crate::ErrorKind::Gap) rather than go on from another offset than the next.
    fn poll(
        &mut self,
        wait: Duration,
        headers: [&str; 3],
        take: &mut dyn FnMut(usize, Arrival<'_>) -> Result<bool>,
    ) -> Result<()>;
}

/// Stays in its group, however long its owner is busy.
pub trait Member: Send + Sync {
    /// The partitions that the group last gave it; `None` until it has been given any share, even an empty one.
    fn share(&self) -> Result<Option<BTreeSet<Partition>>>;

    /// Tells the group how far partitions have been applied, for tools that watch its lag. It may not arrive.
    fn announce(&self, offsets: &[(Partition, i64)]);
}
