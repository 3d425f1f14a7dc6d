//! Noticing that tombstones may have expired unread.
//!
//! Compaction keeps a tombstone for a set time after it was written, and then leaves only a hole among the
//! offsets. A hole is harmless if all that could have been in it is younger than that.

use std::ops::Range;
use std::time::Duration;

use wakeline_core::contract::{Lock, Operation};
use wakeline_core::{Error, ErrorKind, Micros, Result};

use super::session::Session;
use super::store::Progress;

const SECONDS_BETWEEN_NOTES: f64 = 600.0;

fn has_outlived(progress: &Progress, life: Duration, now: Micros) -> bool {
    now.seconds_since(progress.level.max(progress.cursor.time())) > life.as_secs_f64()
}

impl Session<'_, '_> {
    /// Stores which partitions were at their end at `now`, as a quiet one's last message may be of any age.
    pub fn note_levels(&mut self, bounds: &[Range<i64>], now: Micros) -> Result<()> {
        let (peer, store) = (&mut *self.applier.peer, &self.applier.store);
        let due = self.applier.claimed.iter_mut().zip(bounds).filter(|(it, kept)| {
            it.cursor.next >= kept.end && now.seconds_since(it.level) > SECONDS_BETWEEN_NOTES
        });
        let mut due: Vec<&mut Progress> = due.map(|it| it.0).collect();
        if due.is_empty() {
            return Ok(());
        }
        store.confirm(peer, &Vec::from_iter(due.iter().map(|it| &**it)), Lock::Exclusive)?;
        due.iter_mut().for_each(|progress| progress.level = now);
        store.put_progress(peer, Operation::Update, due)?;
        peer.commit_rows()
    }

    /// The gap, if a hole after the slot's stored offset may be one.
    pub fn doubt_hole(&mut self, slot: usize) -> Result<Option<Error>> {
        let (consumer, progress) = (self.applier.flow.consumer, &self.applier.claimed[slot]);
        if !self.tombstone_lives.contains_key(&progress.topic) {
            let cluster = consumer.broker().cluster(&consumer.project.stop);
            let states = consumer.on_source(cluster.and_then(|mut it| it.describe(&[&progress.topic])))?;
            let compacted = states.into_iter().flatten().find(|state| state.compacts == Some(true));
            self.tombstone_lives.insert(progress.topic.clone(), compacted.and_then(|it| it.tombstone_life));
        }
        let life = self.tombstone_lives[&progress.topic];
        Ok(life.filter(|&life| has_outlived(progress, life, Micros::now())).map(|_| {
            let cause = format!(
                "it has stood at offset {} for longer than the topic's delete.retention.ms, and compaction may have dropped deletes",
                progress.cursor.next
            );
            Error::new(ErrorKind::Gap, cause)
        }))
    }
}

#[test]
fn a_place_is_as_young_as_its_last_message_or_the_last_time_that_it_was_the_end() {
    let outlives = |level: i64, time: i64| {
        let mut progress = Progress { level: Micros(level * 1_000_000), ..Progress::default() };
        progress
            .cursor
            .pass(&wakeline_core::contract::Fetched { time: Micros(time * 1_000_000), ..Default::default() });
        has_outlived(&progress, Duration::from_secs(10), Micros(100_000_000))
    };
    assert_eq!([outlives(1, 95), outlives(95, 1), outlives(89, 80)], [false, false, true]);
}
