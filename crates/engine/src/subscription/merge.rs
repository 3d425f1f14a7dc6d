//! Writing just what differs between a table and its source, into the target's open transaction.
//!
//! Differences have no order that a constraint is bound to accept. They are written in sets, and a
//! row that a constraint refuses waits for the others. A parent's rows are deleted last, and where
//! that could cascade, only once every child is as it should be, so the cascade finds nothing. Each
//! statement must touch exactly its rows. Where that cannot be had the merge is *stuck*: its caller
//! takes the transaction back, and replaces the rows instead.

use std::collections::HashSet;

use wakeline_core::contract::{Binding, Operation, Step, Target};
use wakeline_core::{Change, Error, ErrorKind, Result, Row, RowBlock};

use super::compare::{Comparison, Difference, Sorted, Sorter, Subject, Summary, Views};
use super::plan::Route;
use super::write::{is_refusal, locate};

const BLOCK_BYTES: usize = 4 << 20;
const BLOCK_ROWS: usize = 32 << 10;
/// What may wait for other rows.
const MOST_WAITING: usize = 10_000;
const MOST_WAITING_BYTES: usize = 16 << 20;
const MOST_ROUNDS: usize = 16;
/// In the order in which they are written. A table has its deletes at one of the two ends.
const PHASES: [Operation; 4] = [Operation::Delete, Operation::Update, Operation::Insert, Operation::Delete];
const LAST_PHASE: u128 = 3;

/// The writes that make one table equal to its source.
pub struct Mend {
    pub comparison: Comparison,
    pub summary: Summary,
    /// By phase, and then as the rows are stored. Each is its key's hash, a count, and a row.
    writes: Sorted,
    /// Set where several rows have one key, so that a write could not choose among them.
    is_ambiguous: bool,
}

impl Mend {
    /// `note` sees each difference that will be written. Fails if the target cannot hold a row.
    pub fn plan(
        views: &Views<'_>,
        subject: &Subject,
        has_children: bool,
        mut comparison: Comparison,
        mut note: impl FnMut(u128),
    ) -> Result<Self> {
        let (mut writes, mut is_ambiguous) = (Sorter::new(&views.folder), false);
        let has_key = !subject.mapping.target.key.is_empty();
        let summary = subject.compare(views, &mut comparison, |difference| {
            let Difference { key, source, target, .. } = *difference;
            is_ambiguous |= has_key && source.count.max(target.count) > 1;
            let (phase, found) = match source.count.cmp(&target.count) {
                _ if !subject.would_mend(difference) => return Ok(false),
                std::cmp::Ordering::Less => (if has_children { LAST_PHASE } else { 0 }, target),
                std::cmp::Ordering::Equal => (1, source),
                std::cmp::Ordering::Greater => (2, source),
            };
            note(key);
            let parts = [&key.to_le_bytes()[..], &difference.rows().to_le_bytes(), found.row().0];
            writes.push(phase << 64 | u128::from(found.place), &parts).map(|()| true)
        })?;
        match summary.unfit {
            Some(error) => Err(error),
            None => Ok(Self { comparison, summary, writes: writes.finish()?, is_ambiguous }),
        }
    }
}

/// For a merge that is stuck, where replacing the rows is not allowed.
pub fn stuck() -> Error {
    Error::new(ErrorKind::Data, "the target's constraints, or rows that share a key, stand in the way of mending just what differs")
        .with_fix("replicate with existing = \"replace\" (--existing replace), which also resets columns that only the target has")
}

/// A target table, as a merge writes to it.
#[derive(Clone, Copy)]
pub struct Lane<'a> {
    pub route: &'a Route,
    pub binding: &'a Binding,
}

impl Lane<'_> {
    pub fn has_children(&self) -> bool {
        !self.binding.children.is_empty()
    }

    /// Whether deleting a row, and whether changing these columns, may change rows of other tables.
    fn cascades(&self, routes: &[Route], changed: &Comparison) -> (bool, bool) {
        let (mut on_delete, mut on_update) = (false, false);
        for child in &self.binding.children {
            let Some(child) = routes.iter().map(|route| &route.table).find(|table| table.name == *child)
            else {
                on_delete = true;
                continue;
            };
            for key in child.foreign_keys.iter().filter(|key| key.parent == self.route.table.name) {
                on_delete |= key.on_delete.changes_rows();
                on_update |= key.on_update.changes_rows()
                    && key.parent_columns.iter().any(|column| changed.columns.contains_key(column));
            }
        }
        (on_delete, on_update)
    }
}

pub struct Merger<'a> {
    pub target: &'a mut dyn Target,
    /// Among them may be the children of the tables that are merged.
    routes: &'a [Route],
    waiting: Vec<(Lane<'a>, Operation, Vec<u8>)>,
    waiting_bytes: usize,
    /// The tables whose deletes come last, parents first.
    parents: Vec<(Lane<'a>, Mend)>,
    pub is_stuck: bool,
}

impl<'a> Merger<'a> {
    pub fn new(target: &'a mut dyn Target, routes: &'a [Route]) -> Self {
        Self { target, routes, waiting: Vec::new(), waiting_bytes: 0, parents: Vec::new(), is_stuck: false }
    }

    pub fn has_waiting_rows(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// Tables are added parents first. The keys that are `spared`, by their hashes, are not written.
    pub fn add(&mut self, lane: Lane<'a>, mut mend: Mend, spared: &HashSet<u128>) -> Result<()> {
        self.is_stuck |= mend.is_ambiguous || lane.cascades(self.routes, &mend.comparison).1;
        (0..LAST_PHASE).try_for_each(|phase| self.write_phase(lane, &mut mend.writes, phase, spared))?;
        if mend.writes.peek().is_some() {
            self.parents.push((lane, mend));
        }
        Ok(())
    }

    /// Returns whether all is written.
    pub fn finish(mut self) -> Result<bool> {
        self.try_again()?;
        let has_unsettled_rows = !self.waiting.is_empty();
        while let Some((lane, mut mend)) = self.parents.pop() {
            self.is_stuck |= has_unsettled_rows && lane.cascades(self.routes, &mend.comparison).0;
            self.write_phase(lane, &mut mend.writes, LAST_PHASE, &HashSet::new())?;
        }
        self.try_again()?;
        // Rows that have swapped unique values each wait for the other, until they step aside.
        let can_step_aside = |(lane, operation, _): &mut (Lane<'_>, Operation, _)| {
            *operation == Operation::Update && !lane.has_children() && !lane.route.mapping.has_own_columns
        };
        for (lane, _, row) in self.waiting.extract_if(.., can_step_aside).collect::<Vec<_>>() {
            self.write(lane, Operation::Delete, &[Row(&row)])?;
            self.waiting.push((lane, Operation::Insert, row));
        }
        self.try_again()?;
        Ok(!self.is_stuck && self.waiting.is_empty())
    }

    fn write_phase(
        &mut self,
        lane: Lane<'a>,
        writes: &mut Sorted,
        phase: u128,
        spared: &HashSet<u128>,
    ) -> Result<()> {
        let (operation, mut block) = (PHASES[phase as usize], RowBlock::default());
        while !self.is_stuck && writes.peek().is_some_and(|number| number >> 64 == phase) {
            let (key, rest) =
                writes.take()?.and_then(|it| it.split_first_chunk()).expect("a write has a key");
            let (count, row) = rest.split_first_chunk().expect("a write has a count");
            let count =
                if spared.contains(&u128::from_le_bytes(*key)) { 0 } else { u64::from_le_bytes(*count) };
            for _ in 0..count {
                block.push_with(|out| out.extend_from_slice(row));
                if block.byte_count() >= BLOCK_BYTES || block.row_count() >= BLOCK_ROWS {
                    self.write(lane, operation, &block.rows().collect::<Vec<_>>())?;
                    block.clear();
                }
            }
        }
        self.write(lane, operation, &block.rows().collect::<Vec<_>>())
    }

    /// Halves a set that is refused, until the rows that must wait are found.
    fn write(&mut self, lane: Lane<'a>, operation: Operation, rows: &[Row<'_>]) -> Result<()> {
        if self.is_stuck || rows.is_empty() {
            return Ok(());
        }
        let change = |&row| match operation {
            Operation::Insert => Change::Insert { new: row },
            Operation::Update => Change::Update { old: None, new: row },
            _ => Change::Delete { old: row },
        };
        let changes: Vec<Change<'_>> = rows.iter().map(change).collect();
        let refusal = match self.target.attempt(&[Step {
            handle: lane.binding.handle,
            operation,
            changes: &changes,
        }]) {
            Ok(counts) => {
                self.is_stuck = counts[0] != rows.len() as u64;
                return Ok(());
            }
            Err(error) if is_refusal(&error) => self.target.undo().map(|()| error)?,
            Err(error) => return Err(error.in_table(&lane.route.table.name)),
        };
        match rows {
            [row] if refusal.kind() == ErrorKind::Data => {
                return Err(locate(refusal, lane.route, lane.route.mapping.show_target_key(*row)));
            }
            [row] => {
                self.waiting.push((lane, operation, row.0.into()));
                self.waiting_bytes += row.0.len();
                self.is_stuck = self.waiting.len() > MOST_WAITING || self.waiting_bytes > MOST_WAITING_BYTES;
            }
            _ => {
                rows.chunks(rows.len().div_ceil(2)).try_for_each(|half| self.write(lane, operation, half))?
            }
        }
        Ok(())
    }

    /// Goes through the waiting rows for as long as that helps. A chain of rows that each wait for
    /// the next is as likely to run in the one direction as in the other.
    fn try_again(&mut self) -> Result<()> {
        for _ in 0..MOST_ROUNDS {
            let waiting = std::mem::take(&mut self.waiting);
            self.waiting_bytes = 0;
            waiting
                .iter()
                .rev()
                .try_for_each(|(lane, operation, row)| self.write(*lane, *operation, &[Row(row)]))?;
            if self.waiting.len() == waiting.len() {
                break;
            }
        }
        Ok(())
    }
}
