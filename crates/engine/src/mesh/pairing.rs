//! Giving each change of a source's transaction the version that its shadow change holds.
//!
//! A key's changes and its shadow changes are paired in their order. Either may come first, and all
//! of a statement's rows may come before the first of its shadow rows. Triggers that nest can swap
//! two shadow changes, which does no harm: rows come from the changes alone, versions only rise, and
//! a generation takes its counters from whichever row it is paired with.

use std::collections::VecDeque;
use std::path::Path;

use bigdecimal::BigDecimal;
use wakeline_core::{Cell, Change, Error, ErrorKind, Result, Row};

use super::shadowed::{ShadowRow, Shadowed};
use super::spill::{Spill, Spilled};
use super::version::{Image, Mark, Write};
use crate::cells::{self, Bytes};

/// Takes writes in the source's terms.
pub type Sink<'a> = dyn FnMut(Write) -> Result<()> + 'a;

/// What a change does to one key.
struct Step {
    /// Empty where only counters would need it.
    before: Option<Bytes>,
    after: Option<Bytes>,
}

/// At most one of the queues holds anything.
#[derive(Default)]
struct Pending {
    steps: VecDeque<Step>,
    marks: VecDeque<Mark>,
    paired: Option<Mark>,
    /// The row of the last step, where it has counters.
    counted: Option<Bytes>,
}

pub struct Pairing {
    keys: Spill<Pending>,
    unpaired: usize,
}

impl Pairing {
    pub fn new(folder: &Path) -> Self {
        Self { keys: Spill::new(folder), unpaired: 0 }
    }

    #[cfg(test)]
    pub fn spill_at_once(&mut self) {
        self.keys.most_bytes = 0;
    }

    /// Takes a change that an application made. Returns false if it does not hold whole rows.
    pub fn change(
        &mut self,
        at: usize,
        table: &Shadowed,
        change: Change<'_>,
        sink: &mut Sink<'_>,
    ) -> Result<bool> {
        let old = change.before();
        if !matches!(change, Change::Insert { .. }) && !old.is_some_and(Row::is_whole) {
            return Ok(false);
        }
        let before = old.map(|old| if table.counters.is_empty() { Vec::new() } else { old.0.into() });
        let after = change.after().map(|new| match old.filter(|_| !new.is_whole()) {
            Some(old) => cells::join(
                new.cells().zip(old.cells()).map(|(new, old)| if new == Cell::Unchanged { old } else { new }),
            ),
            None => new.0.into(),
        });
        let mut add = |row: Row<'_>, step| {
            self.pair(at, table, &table.key_of(row.0), sink, |pending| pending.steps.push_back(step))
        };
        match change {
            Change::Update { old: Some(old), new } if change.changes_key(&table.layout.key) => {
                add(old, Step { before, after: None })?;
                add(new, Step { before: None, after })?;
            }
            _ => add(change.subject(), Step { before, after })?,
        }
        Ok(true)
    }

    /// Takes a shadow row that a trigger wrote.
    pub fn shadow(
        &mut self,
        at: usize,
        table: &Shadowed,
        row: &ShadowRow<'_>,
        sink: &mut Sink<'_>,
    ) -> Result<()> {
        self.pair(at, table, row.key, sink, |pending| pending.marks.push_back(row.mark))
    }

    fn pair(
        &mut self,
        at: usize,
        table: &Shadowed,
        key: &[u8],
        sink: &mut Sink<'_>,
        add: impl FnOnce(&mut Pending),
    ) -> Result<()> {
        let name = [&at.to_be_bytes(), key].concat();
        let mut pending = self.keys.take(&name)?.unwrap_or_default();
        add(&mut pending);
        if let Some(&mark) = pending.marks.front()
            && let Some(step) = pending.steps.pop_front()
        {
            pending.paired = pending.marks.pop_front();
            pending.counted =
                step.after.as_ref().or(step.before.as_ref()).filter(|_| !table.counters.is_empty()).cloned();
            self.unpaired -= 1;
            sink(write(at, table, key, mark, Some(step))?)?;
        } else {
            self.unpaired += 1;
        }
        self.keys.put(name, pending)
    }

    /// Ends the transaction. Returns a table that was written without its triggers, if there is one.
    pub fn finish<'a>(
        &mut self,
        tables: impl Fn(usize) -> &'a Shadowed,
        sink: &mut Sink<'_>,
    ) -> Result<Option<usize>> {
        let mut unshadowed = None;
        if std::mem::take(&mut self.unpaired) == 0 {
            self.keys.clear();
            return Ok(None);
        }
        self.keys.drain(|name, Pending { steps, marks, paired, counted }| {
            let (at, key) = name.split_first_chunk().expect("a name starts with its table");
            let at = usize::from_be_bytes(*at);
            // A shadow change without a change puts those after it out of step, so the last may be an insert's.
            let counts = counted.map_or(Ok(Vec::new()), |row| tables(at).counts(&row))?;
            for mark in marks {
                sink(Write { counts: counts.clone(), ..write(at, tables(at), key, mark, None)? })?;
            }
            // One shadow change stands for several changes where a row is replaced.
            steps.into_iter().try_for_each(|step| match paired {
                Some(mark) => {
                    sink(write(at, tables(at), key, Mark { replaced: mark.stamp, ..mark }, Some(step))?)
                }
                None => {
                    unshadowed = Some(at);
                    Ok(())
                }
            })
        })?;
        Ok(unshadowed)
    }
}

fn write(at: usize, table: &Shadowed, key: &[u8], mark: Mark, step: Option<Step>) -> Result<Write> {
    let (counts, deltas) = (Vec::new(), Vec::new());
    let mut write =
        Write { table: at, key: key.into(), mark, image: Image::Same, creates: false, counts, deltas };
    let Some(Step { before, after }) = step else { return Ok(write) };
    let counts = |row: Option<&Bytes>| table.counts(row.expect("a change has a row"));
    let located = |error: Error| error.in_table(&table.name).at_key(table.show_key(key));
    write.counts = counts(after.as_ref().or(before.as_ref())).map_err(located)?;
    let earlier = counts(before.as_ref().or(after.as_ref())).map_err(located)?;
    write.deltas = write.counts.iter().zip(earlier).map(|(now, then)| now - then).collect();
    (write.creates, write.image) = (before.is_none(), after.map_or(Image::Deleted, Image::Row));
    Ok(write)
}

/// The write that Wakeline made in a shadow change of its own, if the peers must get it.
pub fn announced(at: usize, table: &Shadowed, row: ShadowRow<'_>) -> Result<Option<Write>> {
    let ShadowRow { key, mark, counts, message: Some(message) } = row else { return Ok(None) };
    let (counts, image) = if mark.deleted {
        (counts, Image::Deleted)
    } else {
        let row = table.row_in(&message)?;
        (table.counts(&row)?, Image::Row(row))
    };
    if !mark.resolved {
        return Err(Error::new(ErrorKind::Damage, "an application's shadow row holds a message"));
    }
    let deltas = vec![BigDecimal::default(); counts.len()];
    Ok(Some(Write { table: at, key: key.into(), mark, image, creates: false, counts, deltas }))
}

impl Spilled for Mark {
    fn bytes(&self) -> usize {
        size_of::<Self>()
    }

    fn store(&self) -> Bytes {
        self.numbers().map(i64::to_be_bytes).concat()
    }

    fn load(stored: &[u8]) -> Self {
        let numbers = stored.as_chunks().0;
        Self::from_numbers(std::array::from_fn(|at| i64::from_be_bytes(numbers[at])))
    }
}

/// As a row: the paired mark, the waiting marks, the counted row, then two cells for each step.
impl Spilled for Pending {
    fn bytes(&self) -> usize {
        let rows = self.steps.iter().flat_map(|step| [&step.before, &step.after]).flatten().map(Vec::len);
        let queues = self.steps.capacity() * size_of::<Step>() + self.marks.capacity() * size_of::<Mark>();
        size_of::<Self>() + queues + rows.sum::<usize>() + self.counted.as_ref().map_or(0, Vec::len)
    }

    fn store(&self) -> Bytes {
        let marks =
            [self.paired.map(|mark| mark.store()), Some(self.marks.iter().flat_map(Mark::store).collect())];
        let rows = self.steps.iter().flat_map(|step| [&step.before, &step.after]);
        cells::join(
            marks
                .iter()
                .chain([&self.counted])
                .chain(rows)
                .map(|bytes| bytes.as_deref().map_or(Cell::Null, Cell::Value)),
        )
    }

    fn load(stored: &[u8]) -> Self {
        let mut cells =
            Row(stored).cells().map(|cell| if let Cell::Value(bytes) = cell { Some(bytes) } else { None });
        let paired = cells.next().flatten().map(Mark::load);
        let marks =
            cells.next().flatten().unwrap_or_default().chunks(8 * Mark::NUMBERS).map(Mark::load).collect();
        let counted = cells.next().flatten().map(Vec::from);
        let step =
            || Some(Step { before: cells.next()?.map(Vec::from), after: cells.next()?.map(Vec::from) });
        Self { steps: std::iter::from_fn(step).collect(), marks, paired, counted }
    }
}
