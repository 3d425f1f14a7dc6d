//! Writes with their versions, and the fold of two-way changes.

use std::borrow::Cow;

use bigdecimal::BigDecimal;
use serde::{Deserialize, Serialize};

use crate::cells::Bytes;

/// Names one write to a key. The greater wins, on every server alike. The default stands for a
/// row that is older than its shadow table.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Stamp {
    pub version: i64,
    pub origin: i64,
}

impl Stamp {
    /// What a joining server's row has replaced: no write that any peer holds.
    pub const UNRELATED: Self = Self { version: -1, origin: 0 };
}

/// What a shadow row says of its key's latest write.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mark {
    pub stamp: Stamp,
    pub replaced: Stamp,
    /// The write from which the counters count.
    pub generation: Stamp,
    pub transaction: i64,
    pub time: i64,
    pub deleted: bool,
    /// Whether Wakeline made the write, to settle a collision.
    pub resolved: bool,
}

impl Mark {
    pub const NUMBERS: usize = wakeline_core::contract::SHADOW_COLUMNS.len();

    /// In the order of the shadow table's columns.
    pub fn numbers(&self) -> [i64; Self::NUMBERS] {
        let Self { stamp, replaced, generation, transaction, time, deleted, resolved } = *self;
        let [a, b, c] = [stamp, replaced, generation];
        [
            a.version,
            a.origin,
            b.version,
            b.origin,
            c.version,
            c.origin,
            transaction,
            time,
            deleted.into(),
            resolved.into(),
        ]
    }

    pub fn from_numbers(numbers: [i64; Self::NUMBERS]) -> Self {
        let stamp = |at: usize| Stamp { version: numbers[at], origin: numbers[at + 1] };
        let [.., transaction, time, deleted, resolved] = numbers;
        let (deleted, resolved) = (deleted != 0, resolved != 0);
        Self {
            stamp: stamp(0),
            replaced: stamp(2),
            generation: stamp(4),
            transaction,
            time,
            deleted,
            resolved,
        }
    }

    pub fn starts_generation(&self) -> bool {
        self.generation == self.stamp
    }
}

/// What a write leaves of its row.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Image {
    Row(Bytes),
    Deleted,
    /// The write changed nothing, and the source did not log the row.
    Same,
}

/// One server's write to one key, in the terms of the server that it is bound for.
#[derive(Clone, Debug)]
pub struct Write {
    pub table: usize,
    pub key: Bytes,
    pub mark: Mark,
    pub image: Image,
    /// Whether its server had no row before.
    pub creates: bool,
    /// The counters as it left them, and what it added to them. With [`Image::Same`], only a new generation has the former.
    pub counts: Vec<BigDecimal>,
    pub deltas: Vec<BigDecimal>,
}

impl Write {
    pub fn bytes(&self) -> usize {
        size_of::<Self>() + self.key.len() + if let Image::Row(row) = &self.image { row.len() } else { 0 }
    }

    /// A server that has applied a peer's write in between may have kept its own version, and yet
    /// have begun to count anew.
    fn is_continued_by(&self, next: &Self) -> bool {
        let is_uncounted = next.counts.is_empty() && next.image != Image::Same;
        next.mark.replaced == self.mark.stamp
            && (next.mark.generation == self.mark.generation || next.mark.starts_generation() || is_uncounted)
            && !(self.mark.resolved || next.mark.resolved)
    }

    fn followed_by(&self, next: &Self) -> Self {
        let mark = Mark { replaced: self.mark.replaced, ..next.mark };
        if next.image == Image::Same {
            let counts = if next.mark.starts_generation() { &next.counts } else { &self.counts };
            return Self { mark, counts: counts.clone(), ..self.clone() };
        }
        let mut folded = Self { mark, creates: self.creates, ..next.clone() };
        if self.image != Image::Same && !next.mark.starts_generation() {
            // The later row's own counters may hold peers' deltas, which come by their own streams.
            let added = |to: &[BigDecimal]| to.iter().zip(&next.deltas).map(|(a, b)| a + b).collect();
            (folded.counts, folded.deltas) = (added(&self.counts), added(&self.deltas));
        }
        folded
    }
}

/// Makes one write of each run in which every write replaced the one before.
pub fn fold(writes: &[Write]) -> Vec<Cow<'_, Write>> {
    let mut latest = foldhash::HashMap::<(usize, &[u8]), usize>::default();
    let mut folded: Vec<Option<Cow<'_, Write>>> = Vec::with_capacity(writes.len());
    for write in writes {
        let earlier = latest.insert((write.table, &write.key), folded.len());
        let earlier = earlier.and_then(|at| folded[at].take_if(|it| it.is_continued_by(write)));
        folded.push(Some(earlier.map_or(Cow::Borrowed(write), |it| Cow::Owned(it.followed_by(write)))));
    }
    folded.into_iter().flatten().collect()
}
