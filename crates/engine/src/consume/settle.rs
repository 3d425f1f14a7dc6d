//! Writing changes whose rows may be anywhere: on the target, waiting beside it, or nowhere.
//!
//! Each key is looked up, its changes are played in memory, and what differs is written in sets. A row
//! that the target refuses for another's unique value leaves the table and waits. As it then blocks no
//! other, and the source held all rows at once, all get in by the time that every partition has caught up.

use std::collections::BTreeMap;
use std::collections::hash_map::Entry as Vacancy;

use wakeline_core::contract::{Lock, Lookup, Operation, Peer, Step};
use wakeline_core::{Cell, Change, Error, ErrorKind, Result, Row, Type};

use super::lane::{Deed, Lane, Legacy};
use super::waiting::{Draft, Waiting, lost_value};
use crate::cells::{Bytes, join, pick};
use crate::subscription::is_refusal;

/// Whole rows are fetched for key changes, so these go a few at a time.
const MOST_LEGACIES: usize = 500;

struct Slot<'a> {
    /// A row with the key.
    subject: Row<'a>,
    key: Bytes,
    partition: u32,
    is_stored: bool,
    is_bequeathed: bool,
    /// The row as it is to be. Unless it lacks them, its *unchanged* cells are the stored row's.
    draft: Option<Draft>,
}

/// Returns how many updates and deletes found no row.
pub fn settle(lane: &Lane, deeds: &[Deed<'_>], peer: &mut dyn Peer, waiting: &mut Waiting) -> Result<u64> {
    let mut legacies = 0;
    let pieces = deeds.split_inclusive(|deed| {
        legacies += usize::from(deed.legacy.is_some());
        deed.legacy.is_some() && legacies.is_multiple_of(MOST_LEGACIES)
    });
    let mut drift = 0;
    for deeds in pieces {
        let mut settling = Settling { lane, peer, waiting, slots: Vec::new() };
        let places = settling.find(deeds)?;
        for (deed, at) in deeds.iter().zip(places) {
            drift += u64::from(settling.play(deed, at)?);
        }
        settling.write()?;
    }
    Ok(drift)
}

struct Settling<'a> {
    lane: &'a Lane,
    peer: &'a mut dyn Peer,
    waiting: &'a mut Waiting,
    slots: Vec<Slot<'a>>,
}

/// `row`, with the cells of `under` where it has none.
pub fn overlay(row: &[u8], under: &[u8]) -> Bytes {
    join(
        Row(row)
            .cells()
            .zip(Row(under).cells())
            .map(|(cell, under)| if cell == Cell::Unchanged { under } else { cell }),
    )
}

impl<'a> Settling<'a> {
    /// Gives each deed's slot.
    fn find(&mut self, deeds: &[Deed<'a>]) -> Result<Vec<usize>> {
        let (layout, mut known) = (self.lane.layout(), foldhash::HashMap::default());
        let mut places = Vec::with_capacity(deeds.len());
        for &Deed { partition, change, legacy } in deeds {
            let subject = change.subject();
            let at = match known.entry(pick(subject.0, &layout.key)) {
                Vacancy::Occupied(known) => *known.get(),
                Vacancy::Vacant(new) => {
                    let (key, draft) = (new.key().clone(), self.waiting.take(self.lane, subject));
                    self.slots.push(Slot {
                        subject,
                        key,
                        partition,
                        is_stored: false,
                        is_bequeathed: false,
                        draft,
                    });
                    *new.insert(self.slots.len() - 1)
                }
            };
            self.slots[at].is_bequeathed |= matches!(legacy, Some(Legacy::Leaves(_)));
            places.push(at);
        }
        let (whole, bare): (Vec<_>, Vec<_>) = (0..self.slots.len())
            .filter(|&at| self.slots[at].draft.is_none())
            .partition(|&at| self.slots[at].is_bequeathed);
        let unknown = join(layout.columns.iter().map(|_| Cell::Unchanged));
        for (chosen, is_whole) in [(whole, true), (bare, false)] {
            for (at, row) in self.look_up(&chosen, is_whole)? {
                let row = if is_whole { row } else { unknown.clone() };
                (self.slots[at].is_stored, self.slots[at].draft) = (true, Some(Draft { row, lacks: None }));
            }
        }
        Ok(places)
    }

    /// The stored rows, or just their keys. A key that is spelled otherwise is another row's, in
    /// another partition, even where the target takes the two for equal.
    fn look_up(&mut self, chosen: &[usize], is_whole: bool) -> Result<Vec<(usize, Bytes)>> {
        let (layout, codec, slots) =
            (self.lane.layout(), self.lane.route.mapping.target_codec(), &self.slots);
        let (bare, mut found) = (Vec::from_iter(0..layout.key.len()), Vec::new());
        let (handle, columns) =
            if is_whole { (self.lane.handle(), &layout.key) } else { (self.lane.key_handle, &bare) };
        let values: Vec<Row<'_>> = chosen.iter().map(|&at| Row(&slots[at].key)).collect();
        if values.iter().any(|key| key.cells().any(|cell| cell == Cell::Null)) {
            return Err(Error::new(ErrorKind::Data, "a row has NULL in its key")
                .with_fix("publish the table with another key"));
        } else if values.is_empty() {
            return Ok(found);
        }
        let spelling = |at: usize, cell: Cell<'_>| match (&layout.columns[at], cell) {
            (column, Cell::Value(bytes)) if self.lane.has_spellings(column) => {
                let text = codec.decode(column, bytes).ok()?.to_string();
                let is_padded = matches!(column.canonical, Type::Text { padded: true, .. });
                Some(if is_padded { text.trim_end_matches(' ').into() } else { text })
            }
            _ => None,
        };
        self.peer.look_up(
            Lookup { handle, columns, values: &values, lock: Lock::None, limit: None },
            &mut |at, row| {
                let mut parts = layout.key.iter().zip(columns).zip(values[at].cells());
                if parts.all(|((&column, &place), cell)| {
                    spelling(column, cell) == spelling(column, row.cell(place))
                }) {
                    found.push((chosen[at], if is_whole { row.0.to_vec() } else { Bytes::new() }));
                }
                Ok(())
            },
        )?;
        Ok(found)
    }

    /// Returns whether the row was not as the change expects.
    fn play(&mut self, &Deed { partition, change, legacy }: &Deed<'_>, at: usize) -> Result<bool> {
        let (lane, earlier) = (self.lane, self.slots[at].draft.take());
        // An insert may well find a row: its partition may be ahead of the one that has a truncate.
        let is_drift = earlier.is_none() && !matches!(change, Change::Insert { .. });
        if let Some(Legacy::Leaves(stamp)) = legacy {
            self.waiting.bequeath(lane, partition, stamp, earlier);
            return Ok(is_drift);
        }
        let awaited = earlier.as_ref().and_then(|draft| draft.lacks.clone());
        let inherited = if let Some(Legacy::Takes(stamp)) = legacy {
            Some(self.waiting.estate_id(lane, stamp))
        } else {
            None
        };
        let draft = match (change.after(), earlier) {
            (None, _) => None,
            (Some(new), _) if new.is_whole() => Some(Draft { row: new.0.into(), lacks: None }),
            (Some(new), _) if inherited.is_some() => {
                Some(Draft { row: new.0.into(), lacks: inherited.clone() })
            }
            (Some(new), Some(Draft { row, lacks })) if matches!(change, Change::Update { .. }) => {
                let row = overlay(new.0, &row);
                Some(Draft { lacks: lacks.filter(|_| !Row(&row).is_whole()), row })
            }
            (Some(new), _) => return Err(lost_value().at_key(lane.route.mapping.show_target_key(new))),
        };
        let is_needless = |id: &String| draft.as_ref().is_none_or(|draft| draft.lacks.as_ref() != Some(id));
        awaited
            .into_iter()
            .chain(inherited)
            .filter(is_needless)
            .for_each(|id| self.waiting.renounce(lane, partition, id));
        self.slots[at].draft = draft;
        Ok(is_drift)
    }

    fn write(mut self) -> Result<()> {
        let (mut leaving, mut entering) = (Vec::new(), Vec::new());
        // By the cells that they leave alone.
        let mut updates: BTreeMap<Vec<bool>, Vec<usize>> = BTreeMap::new();
        for (at, Slot { is_stored, draft, .. }) in self.slots.iter().enumerate() {
            match draft.as_ref().filter(|draft| draft.lacks.is_none()) {
                Some(Draft { row, .. }) if *is_stored => {
                    updates
                        .entry(Row(row).cells().map(|cell| cell == Cell::Unchanged).collect())
                        .or_default()
                        .push(at);
                }
                Some(_) => entering.push(at),
                None => leaving.extend(is_stored.then_some(at)),
            }
        }
        self.run(Operation::Delete, &leaving, true)?;
        for (unchanged, chosen) in updates {
            // Where nobody can tell, taking out all is cheaper than finding the ones that are in the way.
            let is_exact = !self.lane.splits_updates || unchanged.contains(&true);
            let displaced: Vec<usize> =
                self.run(Operation::Update, &chosen, is_exact)?.into_iter().map(|it| it.0).collect();
            for (at, stored) in
                self.look_up(if unchanged.contains(&true) { &displaced } else { &[] }, true)?
            {
                self.slots[at].draft.iter_mut().for_each(|draft| draft.row = overlay(&draft.row, &stored));
            }
            self.run(Operation::Delete, &displaced, true)?;
            entering.extend(displaced);
        }
        let mut causes: BTreeMap<usize, String> =
            self.run(Operation::Insert, &entering, true)?.into_iter().collect();
        for (at, Slot { subject, partition, draft, .. }) in self.slots.into_iter().enumerate() {
            let cause = causes.remove(&at);
            if let Some(draft) = draft.filter(|draft| cause.is_some() || draft.lacks.is_some()) {
                self.waiting.hold(self.lane, (partition, subject), draft, cause);
            }
        }
        Ok(())
    }

    /// Returns the slots that a unique constraint refuses, with the cause.
    fn run(
        &mut self,
        operation: Operation,
        chosen: &[usize],
        is_exact: bool,
    ) -> Result<Vec<(usize, String)>> {
        let change = |&at: &usize| {
            let Slot { subject, draft, .. } = &self.slots[at];
            let new = draft.as_ref().map_or(*subject, |draft| Row(&draft.row));
            match operation {
                Operation::Insert => Change::Insert { new },
                Operation::Update => Change::Update { old: None, new },
                Operation::Delete | Operation::Clear => Change::Delete { old: *subject },
            }
        };
        let (changes, mut refused): (Vec<_>, _) = (chosen.iter().map(change).collect(), Vec::new());
        let step = Step { handle: self.lane.handle(), operation, changes: &changes };
        sift(self.peer, step, is_exact, &mut |at, error| match error.kind() {
            ErrorKind::Duplicate => {
                refused.push((chosen[at], error.cause().into()));
                Ok(())
            }
            _ => Err(error.clone().at_key(self.lane.route.mapping.show_target_key(changes[at].subject()))),
        })?;
        Ok(refused)
    }
}

/// Writes all of a step that the target takes, and halves it to find the changes that it refuses. Unless
/// `is_exact`, a duplicate has all count as refused.
pub fn sift(
    peer: &mut dyn Peer,
    step: Step<'_>,
    is_exact: bool,
    refuse: &mut dyn FnMut(usize, &Error) -> Result<()>,
) -> Result<()> {
    let mut ranges = Vec::from_iter((!step.changes.is_empty()).then_some(0..step.changes.len()));
    while let Some(mut range) = ranges.pop() {
        let error = match peer.attempt(&[Step { changes: &step.changes[range.clone()], ..step }]) {
            Ok(counts) if counts[0] == range.len() as u64 => continue,
            Ok(counts) => Error::new(ErrorKind::Data, format_args!("the write touched {} rows", counts[0]))
                .with_fix(
                    "give the table a unique index on its key, and let no trigger or other writer change it",
                ),
            Err(error) if is_refusal(&error) => error,
            Err(error) => return Err(error),
        };
        peer.undo()?;
        if range.len() == 1 || !is_exact && error.kind() == ErrorKind::Duplicate {
            let error = error.with_fix(
                "change the target's constraint, column or rows so that it takes this row, and run again",
            );
            range.try_for_each(|at| refuse(at, &error))?;
        } else {
            let middle = range.start + range.len() / 2;
            ranges.extend([middle..range.end, range.start..middle]);
        }
    }
    Ok(())
}
