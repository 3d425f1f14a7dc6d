//! How far a partition has been applied, and which of its events are new.
//!
//! A publisher that starts again repeats its events in their order, from some earlier one on. So an
//! event is new just if its stamp is above all before it. By the same token every event above a stamp
//! comes after any offset at which none had been seen, which is where a truncate sends a partition back to.

use std::cmp::Ordering;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use wakeline_core::contract::Fetched;
use wakeline_core::{Error, ErrorKind, Micros, Result};
use wakeline_debezium::marks::Stamp;
use wakeline_debezium::read::{Gtid, Op, Reading, Snapshot};

/// More than the rows that one record of PostgreSQL's log can hold.
const MOST_TIES: usize = 4096;
const MOST_SERIES: usize = 32;
const MOST_WAYPOINTS: usize = 12;
/// Debezium takes longer than this to start again, and far less from one row of a record to the next.
const RESTART_SECONDS: f64 = 1.0;

/// The highest that has been seen of each.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Mark {
    pub stamp: Stamp,
    pub committed: Micros,
    written: Micros,
    /// When Debezium wrote the last truncate.
    cleared: Micros,
    /// That truncate's stamp, until positions begin anew.
    floor: Stamp,
    /// The digests of Debezium's events that had `stamp`.
    ties: Vec<u64>,
    /// The transaction that had `stamp`: PostgreSQL's number for it, or its GTID. Then its first stamp.
    transaction: (u64, Option<Gtid>),
    begun: Stamp,
    /// For each series.
    gtids: Vec<Gtid>,
}

impl Mark {
    pub fn at(stamp: Stamp) -> Self {
        Self { stamp, ..Self::default() }
    }

    /// Below it lies all that a truncate does away with.
    pub fn of_truncate(reading: &Reading) -> Self {
        let &Reading { stamp, committed, written, digest, is_marked, gtid, .. } = reading;
        let cleared = if is_marked { Micros::default() } else { written };
        let (ties, gtids) = (vec![digest], Vec::from_iter(gtid));
        Self { stamp, committed, written, cleared, floor: stamp, ties, gtids, ..Self::default() }
    }

    /// Whether an event with a lower stamp is of another history, as after a failover. Commit times
    /// alone do not tell: a binlog's may be whole seconds, and those of the statements' beginnings.
    fn is_outrun_by(&self, reading: &Reading) -> bool {
        let is_later = |(series, number): Gtid| match self.gtids.iter().find(|known| known.0 == series) {
            Some(_) if reading.gtid == self.transaction.1 => reading.stamp < self.begun,
            Some(&(_, highest)) => number > highest,
            None => reading.committed >= self.committed,
        };
        reading.gtid.is_some_and(is_later)
            || reading.committed > self.committed && reading.written > self.written
    }

    fn note_gtid(&mut self, gtid: Gtid) {
        match self.gtids.iter_mut().find(|known| known.0 == gtid.0) {
            Some(known) => *known = gtid.max(*known),
            None => {
                self.gtids.drain(..self.gtids.len().saturating_sub(MOST_SERIES));
                self.gtids.push(gtid);
            }
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Cursor {
    pub next: i64,
    /// The offset, time and length of the last message, by which a topic that was made again is noticed.
    last: Option<(i64, Micros, usize)>,
    pub mark: Mark,
    /// How many of the ties have come again, while they do.
    repeated: Option<usize>,
    follows_delete: bool,
    is_mid_snapshot: bool,
    /// Set once a message without a position was applied that may have been a repeat.
    is_replaying: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    New,
    Repeat,
    /// It is new, and the first row of one of Debezium's snapshots.
    BeginsSnapshot,
}

fn print(message: &Fetched<'_>) -> (i64, Micros, usize) {
    (message.offset, message.time, message.value.map_or(0, <[u8]>::len))
}

fn gap(cause: impl std::fmt::Display) -> Result<()> {
    Err(Error::new(ErrorKind::Gap, cause))
}

impl Cursor {
    pub fn new(next: i64, mark: Mark) -> Self {
        Self { next, mark, ..Self::default() }
    }

    /// Where to read from, so that the last message comes again if it is still kept.
    pub fn resumption(&self, kept: &Range<i64>) -> Result<i64> {
        let Self { next, last, .. } = *self;
        if next < kept.start {
            gap(format_args!("offsets {next} to {} are gone, and were not applied", kept.start - 1))?;
        } else if next > kept.end {
            gap(format_args!(
                "it ends at offset {}, but was applied up to {next}: it was made again or cut",
                kept.end
            ))?;
        }
        Ok(last.map(|last| last.0).filter(|offset| kept.contains(offset)).unwrap_or(next))
    }

    /// No message that is still to come is older.
    pub fn time(&self) -> Micros {
        self.last.map(|last| last.1).unwrap_or_default()
    }

    /// For a message below `next`.
    pub fn recognise(&self, message: &Fetched<'_>) -> Result<()> {
        match self.last == Some(print(message)) {
            true => Ok(()),
            false => gap(format_args!(
                "offset {} is not the message that was applied: it was made again",
                message.offset
            )),
        }
    }

    #[inline]
    pub fn pass(&mut self, message: &Fetched<'_>) {
        (self.next, self.last) = (message.offset + 1, Some(print(message)));
    }

    #[inline]
    pub fn judge(&mut self, offset: i64, reading: &Reading, is_keyless: bool) -> Verdict {
        let verdict = if reading.is_marked {
            let is_new = reading.stamp > self.mark.stamp;
            self.mark.stamp = self.mark.stamp.max(reading.stamp);
            if is_new { Verdict::New } else { Verdict::Repeat }
        } else {
            self.judge_unmarked(offset, reading, is_keyless)
        };
        self.mark.written = self.mark.written.max(reading.written);
        if reading.is_marked || reading.op != Op::Read {
            self.mark.committed = self.mark.committed.max(reading.committed);
            reading.gtid.into_iter().for_each(|gtid| self.mark.note_gtid(gtid));
        }
        verdict
    }

    /// Tombstones and the rows of snapshots have no position. A tombstone that compaction has
    /// parted from its delete must be applied, and so must a snapshot's row. Where either is
    /// a repeat it takes its row back in time, so the repeats after it are applied as well.
    fn judge_unmarked(&mut self, offset: i64, reading: &Reading, is_keyless: bool) -> Verdict {
        let follows_delete = std::mem::replace(&mut self.follows_delete, reading.op == Op::Delete);
        let goes_on = matches!(reading.snapshot, Some(Snapshot::First | Snapshot::Middle));
        let is_new =
            match (reading.op, reading.snapshot, std::mem::replace(&mut self.is_mid_snapshot, goes_on)) {
                (Op::Tombstone, ..) => {
                    let is_parted = !(follows_delete && offset == self.next);
                    self.is_replaying |= is_parted && !is_keyless;
                    is_parted
                }
                _ if reading.written < self.mark.cleared => false,
                (Op::Read, snapshot, was_mid_snapshot) => {
                    self.is_replaying |= !is_keyless && reading.written <= self.mark.written;
                    return match (snapshot, was_mid_snapshot) {
                        (Some(Snapshot::First), _) | (Some(Snapshot::Last), false) => Verdict::BeginsSnapshot,
                        _ => Verdict::New,
                    };
                }
                (Op::Truncate, ..) => self.raises_mark(reading, false),
                _ => {
                    self.raises_mark(reading, is_keyless || reading.may_share_stamp)
                        || self.is_replaying && !is_keyless && reading.stamp > self.mark.floor
                }
            };
        if is_new { Verdict::New } else { Verdict::Repeat }
    }

    fn raises_mark(&mut self, reading: &Reading, may_equal_another: bool) -> bool {
        let mark = &mut self.mark;
        let (transaction, mut stamp) = ((reading.transaction, reading.gtid), reading.stamp);
        // A connector that starts again within a transaction need not know the commit before it.
        if reading.transaction != 0 && transaction == mark.transaction && reading.committed == mark.committed
        {
            stamp.offset = mark.stamp.offset;
        }
        match stamp.cmp(&mark.stamp) {
            Ordering::Less if mark.is_outrun_by(reading) => {
                (mark.ties, mark.floor, mark.begun) = (Vec::new(), Stamp::default(), stamp);
            }
            Ordering::Less => {
                self.repeated = Some(0);
                return false;
            }
            Ordering::Equal => {
                let earlier = mark.ties.iter().position(|&tie| tie == reading.digest);
                // The producer has sent a batch twice. Only the last of the ties has the mark's own time.
                if earlier.is_some() && reading.written < mark.written {
                    self.repeated = Some(mark.ties.len() - 1);
                    return false;
                }
                let has_paused = reading.written.seconds_since(mark.written) > RESTART_SECONDS;
                let repeated = self.repeated.or(earlier.filter(|_| has_paused || !may_equal_another));
                if let Some(count) = repeated.filter(|_| earlier.is_some()) {
                    self.repeated = Some(count + 1).filter(|&count| count < mark.ties.len());
                    return false;
                }
                mark.ties.drain(..mark.ties.len().saturating_sub(MOST_TIES));
            }
            Ordering::Greater => mark.ties.clear(),
        }
        if std::mem::replace(&mut mark.transaction, transaction) != transaction {
            mark.begun = stamp;
        }
        (mark.stamp, self.repeated, self.is_replaying) = (stamp, None, false);
        mark.ties.push(reading.digest);
        true
    }
}

/// Where a partition's cursor has been: densely for the recent past, and ever more thinly before.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trail(Vec<Waypoint>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Waypoint {
    next: i64,
    stamp: Stamp,
    written: Micros,
    /// When the cursor moved on.
    left: Micros,
}

impl Trail {
    pub fn leave(&mut self, cursor: &Cursor, now: Micros) {
        let Mark { stamp, written, .. } = cursor.mark;
        self.0.push(Waypoint { next: cursor.next, stamp, written, left: now });
        if self.0.len() > MOST_WAYPOINTS {
            // Without it, a truncate from just before the next was left goes back that much further.
            let worth = |&at: &usize| {
                let (point, earlier) = (self.0[at].left, self.0[at - 1].left);
                (point.seconds_since(earlier) + 1e-3) / (now.seconds_since(point) + 1e-3)
            };
            let least = (1..self.0.len() - 1).min_by(|a, b| worth(a).total_cmp(&worth(b)));
            self.0.remove(least.expect("there are several"));
        }
    }

    /// Takes a cursor back until all that follows the truncate lies ahead of it.
    pub fn rewind(&mut self, cursor: &mut Cursor, truncate: &Mark) {
        let precedes = |stamp, written| match truncate.cleared == Micros::default() {
            true => stamp <= truncate.stamp,
            false => written < truncate.cleared,
        };
        if !precedes(cursor.mark.stamp, cursor.mark.written) {
            let point = self.0.iter().rfind(|point| precedes(point.stamp, point.written)).or(self.0.first());
            *cursor = Cursor::new(point.map_or(cursor.next, |point| point.next), Mark::default());
        }
        self.restart(cursor, truncate);
    }

    /// For a cursor that is known to stand before all that follows the truncate.
    pub fn restart(&mut self, cursor: &mut Cursor, truncate: &Mark) {
        // A truncate that had to wait for its lock may have an earlier time than what it does away with.
        let committed = cursor.mark.committed.max(truncate.committed);
        (cursor.mark, cursor.repeated) = (Mark { committed, ..truncate.clone() }, None);
        self.0.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn event(number: u64, digest: u64, [committed, written]: [i64; 2]) -> Reading {
        let (stamp, [committed, written]) =
            (Stamp { number, ..Stamp::default() }, [committed, written].map(|it| Micros(it * 1_000_000)));
        Reading { op: Op::Create, stamp, digest, committed, written, ..Reading::default() }
    }

    fn new_ones(is_keyless: bool, events: &[Reading]) -> Vec<usize> {
        let mut cursor = Cursor::default();
        (0..events.len()).filter(|&at| cursor.judge(0, &events[at], is_keyless) != Verdict::Repeat).collect()
    }

    #[test]
    fn equal_rows_of_one_record_count_once_each_through_a_restart() {
        let copy = |written| [7, 7, 8].map(|digest| event(2, digest, [1, written]));
        let lower = |written| [event(1, 1, [1, written])];
        assert_eq!(new_ones(true, &[&lower(1), &copy(1)[..2], &lower(9), &copy(9)].concat()), [0, 1, 2, 6]);
        assert_eq!(new_ones(true, &[&copy(1)[..1], &copy(9)].concat()), [0, 2, 3]);
    }

    #[test]
    fn positions_that_begin_anew_are_no_repeats() {
        let events = [event(50, 1, [1, 1]), event(3, 2, [5, 5]), event(3, 2, [5, 9]), event(4, 3, [5, 9])];
        assert_eq!(new_ones(false, &events), [0, 1, 3]);
    }

    #[test]
    fn a_batch_that_the_producer_sends_twice_counts_once() {
        let at = |micros| Reading { written: Micros(micros), ..event(2, 7, [1, 0]) };
        assert_eq!(new_ones(true, &[1, 2, 3, 2, 3, 4].map(at)), [0, 1, 2, 5]);
    }

    #[test]
    fn what_follows_a_repeat_without_a_position_is_applied_again() {
        let (create, later) = (event(5, 1, [1, 2]), event(6, 2, [2, 3]));
        for op in [Op::Tombstone, Op::Read] {
            let blind = Reading { op, ..event(0, 0, [0, 1]) };
            let events = [&blind, &create, &blind, &create, &later, &create].map(Reading::clone);
            assert_eq!(new_ones(false, &events), [0, 1, 2, 3, 4]);
        }
    }

    #[test]
    fn a_transaction_goes_on_whatever_commit_is_said_to_precede_it() {
        let part = |(commit, number)| {
            let stamp = Stamp { offset: wakeline_core::Offset(commit), number, generation: 0 };
            Reading { stamp, transaction: 70, ..event(0, number, [1, 1]) }
        };
        assert_eq!(new_ones(false, &[(9, 3), (9, 4), (0, 3), (0, 5), (12, 4)].map(part)), [0, 1, 3]);
    }

    #[test]
    fn a_rewound_partition_gives_just_what_follows_the_truncate() {
        let mut random = fastrand::Rng::with_seed(9);
        for _ in 0..300 {
            let (mut numbers, mut number) = (Vec::new(), 0_u64);
            while number < 100 {
                number =
                    if random.u8(..20) == 0 { number.saturating_sub(random.u64(..15)) } else { number } + 1;
                numbers.push(number);
            }
            let marked = |number| Reading { is_marked: true, ..event(number, 0, [1, 1]) };
            let (mut cursor, mut trail, truncate) = (Cursor::default(), Trail::default(), random.u64(..100));
            for (offset, &number) in numbers.iter().enumerate().take(random.usize(..numbers.len())) {
                trail.leave(&cursor, Micros(offset as i64 * 1000));
                cursor.judge(0, &marked(number), false);
                cursor.next += 1;
            }
            trail.rewind(&mut cursor, &Mark::of_truncate(&marked(truncate)));
            let mut rest = numbers.split_off(cursor.next as usize);
            rest.retain(|&number| cursor.judge(0, &marked(number), false) == Verdict::New);
            assert!(rest.into_iter().eq(truncate + 1..=100));
        }
    }
}
