//! Tables of changes in the source database, read in the order of a rising number: the sequence
//! number of Wakeline's own triggers, or the LSNs that another program has stamped rows with ([`Window`]).
//!
//! With a sequence number, a position is a row's number with the random proof that the row holds. The row at the
//! acknowledged position is never pruned, so one lookup shows whether the table still continues
//! from a position: pruning past it removes the row, and a restored or reinstalled table has
//! another proof there.

mod moves;
mod stamped;
mod window;

use wakeline_core::{Error, ErrorKind, Offset, Position, Result, TableName};

use crate::{Dialect, list};
pub use moves::Moves;
pub use stamped::{Header, Images, Scratch, Stamp, StampedTable, micros};
pub use window::{Paging, Rows, Span, Window};

/// The columns that come before the values: number, proof, table, [`Entry`] and time.
pub const HEADER: [&str; 5] = ["seq", "proof", "source", "entry", "time"];

/// What a row of the change table says. The numbers are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entry {
    /// Nothing: the row only makes a position.
    Mark = 0,
    Insert = 1,
    /// The first of an update's two adjacent rows.
    Before = 2,
    After = 3,
    Delete = 4,
    /// A row that a write about to happen may remove without a delete trigger firing.
    Endangered = 5,
    /// A row that already holds a unique value which the change just logged gave up.
    Heir = 6,
    /// Its first value is the origin of the rows that follow; NULL stands for the application.
    Origin = 7,
}

impl Entry {
    pub fn from_code(code: i64) -> Result<Self> {
        use Entry::*;
        let known = [Mark, Insert, Before, After, Delete, Endangered, Heir, Origin];
        let entry = known.into_iter().find(|&entry| entry as i64 == code);
        entry.ok_or_else(|| damage(format!("holds an entry of unknown kind {code}")))
    }
}

pub fn value_column(slot: usize) -> String {
    format!("v{slot}")
}

/// Statements on one change table. Those that take a `width` give the header and that many values.
#[derive(Clone, Debug)]
pub struct ChangeTable {
    /// Quoted.
    pub name: String,
    /// The columns that order the rows.
    order: Vec<String>,
    parameter: String,
}

impl ChangeTable {
    pub fn new(dialect: &dyn Dialect, name: &TableName) -> Self {
        Self { parameter: dialect.parameter(1), ..Self::ordered(dialect.table(name), vec![HEADER[0].into()]) }
    }

    fn ordered(name: String, order: Vec<String>) -> Self {
        Self { name, order, parameter: String::new() }
    }

    /// What follows `FROM` for the rows after `number` that `also` holds for, oldest first.
    fn after(&self, number: &str, also: &str) -> String {
        let Self { name, order, .. } = self;
        format!("{name} WHERE {} > {number}{also} ORDER BY {}", order[0], order.join(", "))
    }

    /// The header from column `first` on, and the value columns.
    pub fn columns(first: usize, width: usize) -> String {
        list(HEADER[first..].iter().map(|&name| name.to_owned()).chain((0..width).map(value_column)))
    }

    fn select(&self, width: usize) -> String {
        format!("SELECT {} FROM {} WHERE seq", Self::columns(0, width), self.name)
    }

    /// The row with a given number.
    pub fn at(&self, width: usize) -> String {
        format!("{} = {}", self.select(width), self.parameter)
    }

    pub fn last(&self) -> String {
        format!("{} = (SELECT max(seq) FROM {})", self.select(0), self.name)
    }

    /// The rows after a given number, oldest first.
    pub fn forward(&self, width: usize) -> String {
        format!("SELECT {} FROM {}", Self::columns(0, width), self.after(&self.parameter, ""))
    }

    /// The rows after a given number, newest first.
    pub fn backward(&self, width: usize) -> String {
        self.forward(width) + " DESC"
    }

    /// Deletes up to `most` of the oldest rows before a given number.
    pub fn prune(&self, most: usize) -> String {
        let Self { name, parameter, .. } = self;
        format!(
            "DELETE FROM {name} WHERE seq < (SELECT CASE WHEN min(seq) + {most} < {parameter} \
             THEN min(seq) + {most} ELSE {parameter} END FROM {name})"
        )
    }
}

pub fn offset(seq: i64) -> Offset {
    Offset(seq.unsigned_abs().into())
}

/// An offset that no row can have gives a number that no row has.
pub fn sequence(offset: Offset) -> i64 {
    i64::try_from(offset.0).unwrap_or(i64::MAX)
}

pub fn position(seq: i64, proof: i64) -> Position {
    Position { offset: offset(seq), proof: proof.to_be_bytes().into() }
}

/// Proves that no change after `from` is missing, given what the table has at that offset.
pub fn prove(from: &Position, found: Option<&Position>) -> Result<()> {
    let cause = match found {
        Some(found) if found == from => return Ok(()),
        Some(_) => "is not the one read earlier: the database was restored, or its capture installed anew",
        None => "is gone: it was pruned, the database was restored, or its capture was removed",
    };
    Err(Error::new(ErrorKind::Gap, format!("change {} {cause}", from.offset.0))
        .with_fix("copy the tables again"))
}

fn damage(problem: String) -> Error {
    Error::new(ErrorKind::Damage, format!("the change table {problem}"))
        .with_fix("run `wakeline resync --all`")
}

/// Joins the two rows of each update, in either direction of reading.
#[derive(Debug, Default)]
pub struct Pairing {
    half: Option<(i64, Entry)>,
}

impl Pairing {
    /// Takes the next row. Gives the number of the entry that it completes, which for an update is
    /// that of the later row.
    #[inline]
    pub fn complete(&mut self, seq: i64, entry: Entry) -> Result<Option<i64>> {
        match (self.half, entry) {
            (None, Entry::Before | Entry::After) => {
                self.half = Some((seq, entry));
                return Ok(None);
            }
            (Some((before, Entry::Before)), Entry::After) if before + 1 == seq => self.half = None,
            (Some((after, Entry::After)), Entry::Before) if seq + 1 == after => self.half = None,
            _ => self.finish()?,
        }
        Ok(Some(seq + i64::from(entry == Entry::Before)))
    }

    /// Fails if half an update is left over.
    pub fn finish(&self) -> Result<()> {
        self.half.map_or(Ok(()), |(seq, _)| Err(damage(format!("holds half an update at change {seq}"))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn updates_pair_in_both_directions() {
        for rows in [[(4, Entry::Before), (5, Entry::After)], [(5, Entry::After), (4, Entry::Before)]] {
            let mut pairing = Pairing::default();
            assert_eq!(rows.map(|(seq, entry)| pairing.complete(seq, entry).unwrap()), [None, Some(5)]);
            pairing.finish().unwrap();
        }
    }

    #[test]
    fn half_an_update_is_damage() {
        for (seq, entry) in [(5, Entry::Insert), (5, Entry::Before), (6, Entry::After)] {
            let mut pairing = Pairing::default();
            pairing.complete(4, Entry::Before).unwrap();
            assert_eq!(pairing.complete(seq, entry).unwrap_err().kind(), ErrorKind::Damage);
        }
    }
}
