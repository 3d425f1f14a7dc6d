//! Bounding the rows that wait.
//!
//! They wait because partitions stand at different points of the source's history. To stop reading would
//! keep them there for ever, so a process that has too many reads just each topic's hindmost partition.

use std::time::{Duration, Instant};

use wakeline_core::Result;
use wakeline_core::contract::Lock;

use super::session::Session;

const CROWD_BYTES: usize = 64 << 20;
/// No distance between partitions explains so many.
const MOST_BYTES: usize = 16 * CROWD_BYTES;
const TURN: Duration = Duration::from_secs(2);

/// How long a round may go on with the slots that it began with.
pub struct Allowance {
    bytes: usize,
    until: Option<Instant>,
}

impl Allowance {
    pub fn is_spent(&self, bytes: usize) -> bool {
        bytes > self.bytes || self.until.is_some_and(|until| Instant::now() > until)
    }
}

impl Session<'_, '_> {
    pub fn slots_to_read(&mut self) -> Result<(Vec<usize>, Allowance)> {
        let (applier, mut slots) = (&mut self.applier, Vec::new());
        let bytes = applier.waiting.bytes();
        if bytes <= CROWD_BYTES {
            return Ok(((0..applier.claimed.len()).collect(), Allowance { bytes: CROWD_BYTES, until: None }));
        }
        let all: Vec<_> = applier.topics.iter().flat_map(|topic| topic.partitions.clone()).collect();
        let names = all.iter().map(|it| (&*it.topic, it.number));
        let rows = applier.store.progress(&mut *applier.peer, names, Lock::None)?;
        let mut unfinished: Vec<_> = rows.iter().zip(self.scout.exact_bounds(&all)?).collect();
        unfinished.retain(|(row, kept)| row.cursor.next < kept.end);
        for topic in unfinished.chunk_by(|a, b| a.0.topic == b.0.topic) {
            let hindmost = topic.iter().map(|it| it.0).min_by_key(|row| row.cursor.mark.stamp);
            let place = hindmost.map(|row| (&row.topic, row.partition));
            slots.extend(applier.claimed.iter().position(|it| Some((&it.topic, it.partition)) == place));
        }
        // Those that can enter are given a turn to do so first.
        if bytes > MOST_BYTES {
            applier.retry = Instant::now();
            applier.apply(&mut Default::default())?;
            let oldest = applier.waiting.rows().min_by_key(|row| row.since);
            oldest
                .filter(|_| applier.waiting.bytes() > MOST_BYTES)
                .map_or(Ok(()), |row| Err(row.complaint()))?;
        }
        Ok((slots, Allowance { bytes: bytes + CROWD_BYTES / 8, until: Some(Instant::now() + TURN) }))
    }
}
