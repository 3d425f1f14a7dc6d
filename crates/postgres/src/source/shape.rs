//! Telling which of a table's columns the stream is sending.
//!
//! The stream lists columns by name, in the order of their numbers, and the catalog shows only the
//! present. Between two descriptions, though, numbers are only ever added at the end or dropped, so the
//! length of the list mostly leaves one choice. Where it leaves several, the names must single one out,
//! and the transactions that dropped columns must bear it out. Otherwise the rows are not read.

use foldhash::HashMap;
use wakeline_core::contract::{Captured, Former};
use wakeline_core::upgrade::Fill;
use wakeline_core::{Cell, Layout, Row};

use super::pgoutput::{Relation, RelationColumn};
use crate::catalog::{ColumnMarks, Lineage};

/// A search that takes more steps finds nothing.
const MOST_STEPS: usize = 1_000_000;

/// A table's former shape.
pub struct Past {
    /// What the sink calls it.
    pub index: usize,
    pub table: (Captured, Lineage),
    pub fills: Vec<Option<Fill>>,
}

pub enum Shape {
    Present,
    Former,
    /// The sent column for each of the present layout, unless it had yet to be added.
    Between(Vec<Option<usize>>),
    Unknown,
}

/// A column number that the stream may send, as each description has it.
struct Slot<'a> {
    number: i16,
    then: Option<(&'a str, &'a ColumnMarks)>,
    now: Option<(&'a str, &'a ColumnMarks)>,
}

impl Past {
    pub fn new(index: usize, former: &Former) -> Self {
        let captured = former.earlier.captured.clone();
        let lineage = Lineage::of(&captured.table);
        Self { index, table: (captured, lineage), fills: former.fills.clone() }
    }

    pub fn shape(&self, present: &(Captured, Lineage), relation: &Relation<'_>, xid: u32) -> Shape {
        let (slots, sent) = (self.slots(present), &relation.columns[..]);
        let Some(chosen) = identify(&slots, sent, &present.1, xid) else { return Shape::Unknown };
        let is = |side: fn(&Slot<'_>, &RelationColumn<'_>) -> bool, count: usize| {
            count == sent.len() && chosen.iter().zip(sent).all(|(&at, column)| side(&slots[at], column))
        };
        let count = |has: fn(&&Slot<'_>) -> bool| slots.iter().filter(has).count();
        let is_relabelled = |slot: &Slot<'_>| {
            slot.then.zip(slot.now).is_some_and(|(then, now)| !then.1.respelled(now.1).is_empty())
        };
        if is(|slot, column| is_sent_as(slot.now, column), count(|slot| slot.now.is_some())) {
            return Shape::Present;
        } else if is(|slot, column| is_sent_as(slot.then, column), count(|slot| slot.then.is_some()))
            && !slots.iter().any(is_relabelled)
        {
            return Shape::Former;
        }
        let position = |(name, fill): (&str, &Option<Fill>)| {
            let slot = slots.iter().position(|slot| slot.now.is_some_and(|now| now.0 == name))?;
            let Some(at) = chosen.iter().position(|&chosen| chosen == slot) else {
                return fill.is_some().then_some(None);
            };
            let mut known = [slots[slot].then, slots[slot].now].into_iter().flatten();
            known.any(|(_, marks)| has_type(marks, &sent[at])).then_some(Some(at))
        };
        let positions: Option<_> = present.0.layout.names().zip(&self.fills).map(position).collect();
        positions.map_or(Shape::Unknown, Shape::Between)
    }

    fn slots<'a>(&'a self, present: &'a (Captured, Lineage)) -> Vec<Slot<'a>> {
        let sent = |(captured, lineage): &'a (Captured, Lineage), number| {
            let name = lineage.name_of(number)?;
            Some((name, &lineage.columns[name]))
                .filter(|_| captured.table.column(name).is_some_and(|it| !it.uncaptured))
        };
        let slot = |number| Slot { number, then: sent(&self.table, number), now: sent(present, number) };
        let came_and_went =
            |number| number > self.table.1.width && present.1.dropped_by.contains_key(&number);
        let slots = (1..=present.1.width).map(slot);
        slots.filter(|slot| slot.then.or(slot.now).is_some() || came_and_went(slot.number)).collect()
    }
}

fn has_type(marks: &ColumnMarks, column: &RelationColumn<'_>) -> bool {
    (marks.type_oid, marks.type_modifier) == (column.type_oid, column.type_modifier)
}

fn is_sent_as(described: Option<(&str, &ColumnMarks)>, column: &RelationColumn<'_>) -> bool {
    described.is_some_and(|(name, marks)| name.as_bytes() == column.name && has_type(marks, column))
}

/// The slot of each sent column, if there is no doubt.
fn identify(
    slots: &[Slot<'_>],
    sent: &[RelationColumn<'_>],
    present: &Lineage,
    xid: u32,
) -> Option<Vec<usize>> {
    if let Some(chosen) = only_choice(slots, sent.len(), |_, _| true) {
        return Some(chosen);
    }
    let is_called = |slot: &Slot<'_>, at: usize| {
        slot.then.iter().chain(&slot.now).any(|it| it.0.as_bytes() == sent[at].name)
    };
    let chosen = only_choice(slots, sent.len(), |slot, at| match slot.then.or(slot.now) {
        Some(_) => is_called(slot, at),
        None => !slots.iter().any(|other| is_called(other, at)),
    })?;
    let bears_out = |(at, slot): (usize, &Slot<'_>)| {
        let Some(&dropper) = present.dropped_by.get(&slot.number) else { return true };
        let lead = xid.wrapping_sub(dropper) as i32;
        let was_added = slot.then.is_some() || chosen.last() > Some(&at);
        if chosen.contains(&at) { lead <= 0 } else { lead >= 0 || !was_added }
    };
    slots.iter().enumerate().all(bears_out).then_some(chosen)
}

/// The one way to pick `count` slots that the table can have had at one time, and of which each `fits` its place.
fn only_choice(
    slots: &[Slot<'_>],
    count: usize,
    fits: impl Fn(&Slot<'_>, usize) -> bool,
) -> Option<Vec<usize>> {
    let (mut found, mut open) = (None, vec![(0, Vec::new())]);
    for _ in 0..MOST_STEPS {
        let Some((next, mut chosen)) = open.pop() else { return found };
        let rest: &[Slot<'_>] = &slots[next..];
        if chosen.len() == count {
            // The rest were dropped, or had yet to be added.
            if rest.iter().all(|slot| slot.then.and(slot.now).is_none()) && found.replace(chosen).is_some() {
                return None;
            }
        } else if let Some(slot) = rest.first().filter(|_| chosen.len() + rest.len() >= count) {
            if slot.now.is_none() {
                open.push((next + 1, chosen.clone()));
            }
            if fits(slot, chosen.len()) {
                chosen.push(next);
                open.push((next + 1, chosen));
            }
        }
    }
    None
}

/// By the place of each enum column: the labels that its cells may have, each with its new spelling, if any.
#[derive(Default)]
pub struct Labels(Vec<(usize, Spellings)>);

type Spellings = HashMap<Vec<u8>, Option<String>>;

impl Labels {
    /// `layout` is of `own`, which is one of `all`. The last of those has the present spellings.
    pub fn new(layout: &Layout, own: &Lineage, all: &[&Lineage]) -> Self {
        let of_column = |(at, name): (usize, &str)| {
            let number = own.columns[name].number;
            let marks: Vec<_> = all.iter().filter_map(|it| it.columns.get(it.name_of(number)?)).collect();
            let last = marks.last().filter(|last| !last.labels.is_empty())?;
            let old = marks[0].respelled(last).into_iter().map(|(from, to)| (from.into_bytes(), Some(to)));
            Some((
                at,
                old.chain(last.labels.values().map(|label| (label.clone().into_bytes(), None))).collect(),
            ))
        };
        Self(layout.names().enumerate().filter_map(of_column).collect())
    }

    /// Gives a row's labels their present spellings. Returns false at one that is not known.
    #[inline]
    pub fn respell(&self, image: &mut Vec<u8>, spare: &mut Vec<u8>) -> bool {
        for (column, labels) in &self.0 {
            let Cell::Value(label) = Row(image).cell(*column) else { continue };
            let Some(known) = labels.get(label) else { return false };
            if let Some(new) = known {
                spare.clear();
                for (at, cell) in Row(image).cells().enumerate() {
                    if at == *column { Cell::Value(new.as_bytes()) } else { cell }.append_to(spare);
                }
                std::mem::swap(image, spare);
            }
        }
        true
    }
}
