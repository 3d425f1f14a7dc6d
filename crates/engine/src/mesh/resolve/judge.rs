//! What one write does to one key. Nothing here knows a database.
//!
//! Each server ends with the write of the greatest stamp, whatever the order of arrival. Any other
//! outcome, such as a preferred server's row or the loss of a unique value, is itself a new write
//! above the stamps that it settles, and travels like any other.

use bigdecimal::BigDecimal;
use serde::{Deserialize, Serialize};
use wakeline_core::Micros;

use crate::cells::Bytes;
use crate::mesh::version::{Image, Mark, Stamp, Write};

/// One key on one server.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct State {
    pub row: Option<Bytes>,
    pub mark: Option<Mark>,
    /// These, and not the row's cells, are the counters. A tombstone has them too.
    pub counts: Vec<BigDecimal>,
    /// Whether the mark is a write of Wakeline's own that the peers have yet to get.
    pub is_new: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    UpdateUpdate,
    UpdateDelete,
    DeleteDelete,
    InsertInsert,
    /// Two rows with one value in a unique column.
    Unique,
    /// A row whose parent was deleted on another server.
    Orphan,
    /// Two rows that met as a server joined.
    Merge,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Latest,
    /// What this origin wrote.
    Keep(i64),
    /// A person must decide.
    Ask,
}

#[derive(Clone, Debug, Default)]
pub struct Side {
    pub mark: Mark,
    pub row: Option<Bytes>,
}

#[derive(Clone, Debug)]
pub struct Clash {
    pub kind: Kind,
    pub winner: Side,
    pub loser: Side,
    /// Whether nothing may be written until a person has decided.
    pub waits: bool,
}

impl Verdict {
    /// Whether `first` beats `second`. A row that Wakeline removed is no server's choice.
    pub fn favours(self, first: &Mark, second: &Mark) -> bool {
        let rank = |mark: &Mark| {
            (self == Self::Keep(mark.stamp.origin) && !(mark.resolved && mark.deleted), mark.stamp)
        };
        rank(first) > rank(second)
    }
}

impl Clash {
    pub fn new(kind: Kind, verdict: Verdict, first_wins: bool, first: Side, second: Side) -> Self {
        let (winner, loser) = if first_wins { (first, second) } else { (second, first) };
        Self { kind, winner, loser, waits: verdict == Verdict::Ask }
    }
}

impl State {
    pub fn mark(&self) -> Mark {
        self.mark.unwrap_or_default()
    }

    pub fn side(&self) -> Side {
        Side { mark: self.mark(), row: self.row.clone() }
    }

    /// Takes a peer's write on the server `own`. `rule` is asked only about a collision.
    pub fn judge(
        &mut self,
        write: &Write,
        own: i64,
        rule: impl FnOnce(Kind, &Self) -> Verdict,
    ) -> Option<Clash> {
        let held = self.mark();
        let clash = self.collision(write).map(|kind| {
            // Preferring one of Wakeline's own writes to another could go on for ever.
            let verdict = if write.mark.resolved { Verdict::Latest } else { rule(kind, self) };
            let row = if let Image::Row(row) = &write.image { Some(row.clone()) } else { None };
            let wins = verdict.favours(&write.mark, &held);
            (verdict, Clash::new(kind, verdict, wins, Side { mark: write.mark, row }, self.side()))
        });
        let is_later = write.mark.stamp >= held.stamp;
        let is_preferred = clash.as_ref().is_some_and(|(verdict, _)| {
            *verdict == Verdict::Keep(own) && held.stamp.origin == own && verdict.favours(&held, &write.mark)
        });
        if is_preferred && write.mark.generation > held.generation && !self.counts.is_empty() {
            self.rewrite(own, write.mark.stamp.max(held.stamp), true);
            return clash.map(|(_, clash)| clash);
        }
        self.count(write);
        let lacks_row =
            write.image == Image::Same && ![held.stamp, write.mark.stamp].contains(&write.mark.replaced);
        let lacks_counts = write.mark.generation > self.mark().generation;
        if lacks_counts || is_later && (is_preferred || lacks_row) {
            self.rewrite(own, write.mark.stamp.max(held.stamp), lacks_counts);
        } else if is_later {
            match &write.image {
                Image::Row(row) => self.row = Some(row.clone()),
                Image::Deleted => self.row = None,
                Image::Same => {}
            }
            let (generation, deleted) = (self.mark().generation, self.row.is_none());
            (self.mark, self.is_new) = (Some(Mark { generation, deleted, ..write.mark }), false);
        }
        clash.map(|(_, clash)| clash)
    }

    /// A write collides if it did not replace the one that this server holds.
    fn collision(&self, write: &Write) -> Option<Kind> {
        let (held, has_row, deletes) = (self.mark(), self.row.is_some(), write.image == Image::Deleted);
        let follows = write.mark.replaced == held.stamp;
        let is_harmless = match write.mark.resolved {
            true if has_row => {
                follows
                    || held.resolved
                        && matches!(&write.image, Image::Row(row) if Some(row) == self.row.as_ref())
            }
            true => follows || held.resolved || deletes || self.mark.is_none(),
            // The tombstone that an insert replaced may have been purged, here or there.
            false if write.creates && !has_row => write.mark.stamp > held.stamp,
            false => follows && has_row != write.creates,
        };
        (!is_harmless && write.mark.stamp != held.stamp && write.image != Image::Same).then_some(
            match (has_row, deletes) {
                _ if write.mark.replaced == Stamp::UNRELATED => Kind::Merge,
                (true, false) if write.creates => Kind::InsertInsert,
                (true, false) => Kind::UpdateUpdate,
                (false, true) => Kind::DeleteDelete,
                _ => Kind::UpdateDelete,
            },
        )
    }

    /// Counters follow the greatest generation, and in it the sum of all deltas, whichever write wins.
    fn count(&mut self, write: &Write) {
        let (held, generation) = (self.mark().generation, write.mark.generation);
        let is_unknown = self.row.is_none() && self.mark.is_none();
        if generation < held {
            return;
        }
        if write.image == Image::Same && (generation == held || write.counts.len() != self.counts.len()) {
            return;
        }
        if generation > held || write.mark.starts_generation() || is_unknown {
            self.counts.clone_from(&write.counts);
            self.mark.get_or_insert_default().generation = generation;
        } else {
            self.counts.iter_mut().zip(&write.deltas).for_each(|(count, delta)| *count += delta);
        }
    }

    /// Makes the key as it now is a write of this server's, just above `replaced`. With `recount`,
    /// its counters replace those of every peer.
    pub fn rewrite(&mut self, own: i64, replaced: Stamp, recount: bool) {
        let stamp = Stamp { version: replaced.version + 1, origin: own };
        let generation = if recount { stamp } else { self.mark().generation };
        let (time, deleted) = (Micros::now().0, self.row.is_none());
        self.mark = Some(Mark { stamp, replaced, generation, transaction: 0, time, deleted, resolved: true });
        self.is_new = true;
    }

    /// Puts `row` in the place of this key's, as a write of this server's.
    pub fn overrule(&mut self, own: i64, row: Option<Bytes>) {
        self.row = row;
        self.rewrite(own, self.mark().stamp, false);
    }
}
