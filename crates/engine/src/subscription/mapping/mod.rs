//! Turning a source table's rows into rows of a target table.
//!
//! The target holds the mapped image of just those rows that pass the filter. A snapshot's rows,
//! each image of a change and the rows that `verify` reads all go through one [`Reading`],
//! so the three agree. A cell that a change does not hold is never guessed: what rests
//! on it alone stays unchanged too, and anything else stops the subscription.

mod events;
mod matching;
mod outline;
mod projection;
mod reading;
mod rules;

use std::sync::Arc;

use bumpalo::Bump;
use wakeline_core::contract::{Codec, show_key};
use wakeline_core::{Change, Context, Layout, Result, Row, RowBlock};
use wakeline_expr::{Facts, Program};

use super::ccd::Stamping;
use crate::row_name::row_name;
pub use matching::counterpart;
pub use outline::{Family, Mapped};
pub use projection::Projection;
use reading::{Image, Reading};
pub use rules::{CountedRule, Slot};

#[derive(Clone)]
pub struct Mapping {
    pub source: Layout,
    /// The target's columns that get values, with the source's key.
    pub target: Layout,
    /// Set for a CCD table, whose rows hold more than `target`.
    pub ccd: Option<Arc<Stamping>>,
    /// One for each source column, here and below.
    cells: Vec<Treatment>,
    cell_rules: Vec<Option<usize>>,
    /// The last of the target's columns.
    computed: Vec<Computed>,
    filter: Option<Program>,
    /// Clones share the counts.
    pub rules: Arc<[CountedRule]>,
    server: String,
    /// Whether rows pass as they are.
    pub is_identity: bool,
    /// Whether the target has columns that keep values of their own.
    pub has_own_columns: bool,
    /// Whether the rows before changes matter for more than their keys.
    keeps_before: bool,
    decoder: &'static dyn Codec,
    encoder: &'static dyn Codec,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Treatment {
    /// The same engine and the same type: the bytes stay as they are.
    Copy,
    /// Through a canonical value.
    Convert,
    /// The column is excluded, or the target computes it itself.
    Skip,
}

#[derive(Clone)]
struct Computed {
    program: Program,
    rule: Option<usize>,
}

impl Mapping {
    /// All the columns that are written, with the key that finds a row on the target.
    pub fn stored(&self) -> &Layout {
        self.ccd.as_ref().map_or(&self.target, |ccd| &ccd.layout)
    }

    /// What a [`stored`](Self::stored) row says of the source, in the layout `target`: nothing, if it is marked as deleted.
    #[inline]
    pub fn live<'a>(&self, row: Row<'a>) -> Option<Row<'a>> {
        self.ccd.as_ref().map_or(Some(row), |ccd| ccd.live(row))
    }

    /// Whether the table is a record of changes, so that its live rows are not one for each of the source's.
    pub fn is_history(&self) -> bool {
        self.ccd.as_ref().is_some_and(|ccd| !(ccd.form.complete && ccd.form.condensed))
    }

    /// For each of the target's columns, whether its cells are made from canonical values.
    pub fn converted(&self) -> impl Iterator<Item = bool> {
        let kept = self.cells.iter().filter(|&&treatment| treatment != Treatment::Skip);
        kept.map(|&treatment| treatment == Treatment::Convert).chain(self.computed.iter().map(|_| true))
    }

    /// The change in the target's terms, if it concerns the target.
    #[inline]
    pub fn map_change<'a>(
        &self,
        change: Change<'a>,
        context: &Context<'_>,
        arena: &'a Bump,
        scratch: &mut Vec<u8>,
    ) -> Result<Option<Change<'a>>> {
        if self.is_identity {
            return Ok(Some(change));
        }
        let operation = change.verb();
        let facts = self.facts(operation, context);
        let before = change.before().map(|row| Reading::new(self, row, facts, Image::Before));
        let after = change.after().map(|row| Reading::new(self, row, facts, Image::After));
        let is_in = after.as_ref().map_or(Ok(false), Reading::passes)?;
        let was_in = match (&before, change) {
            (Some(before), _) => before.passes()?,
            (None, Change::Update { new, .. }) => {
                Reading::new(self, new, facts, Image::KeyBefore).passes()?
            }
            (None, _) => false,
        };
        let mut map = |reading: &Option<Reading<'_>>, must_be_whole: bool| {
            let Some(reading) = reading else { return Ok(None) };
            if self.computed.is_empty()
                && !must_be_whole
                && self.cells.iter().all(|&it| it == Treatment::Copy)
            {
                return Ok(change.before().filter(|_| reading.image == Image::Before).or(change.after()));
            }
            scratch.clear();
            reading.convert(must_be_whole, scratch).map(|()| Some(Row(arena.alloc_slice_copy(scratch))))
        };
        let old = if was_in { map(&before, false)? } else { None };
        let new = if is_in { map(&after, !was_in && operation == "update")? } else { None };
        after.iter().for_each(Reading::count_uses);
        Ok(match new {
            Some(new) if was_in => Some(Change::Update { old, new }),
            Some(new) => Some(Change::Insert { new }),
            None => old.map(|old| Change::Delete { old }),
        })
    }

    /// Whether a row of the source belongs on the target.
    pub fn passes(&self, row: Row<'_>, context: &Context<'_>) -> Result<bool> {
        Reading::new(self, row, self.facts("copy", context), Image::After).passes()
    }

    /// Appends the target's rows for rows of a snapshot, which `context` describes.
    pub fn map_rows(&self, rows: &RowBlock, context: &Context<'_>, out: &mut RowBlock) -> Result<()> {
        rows.rows().try_for_each(|row| self.map_row(row, context, out))
    }

    /// Appends the target's row for a row of a snapshot, if it has one.
    #[inline]
    pub fn map_row(&self, row: Row<'_>, context: &Context<'_>, out: &mut RowBlock) -> Result<()> {
        let reading = Reading::new(self, row, self.facts("copy", context), Image::After);
        if reading.passes()? {
            out.push_with(|out| reading.convert(true, out))?;
        }
        reading.count_uses();
        Ok(())
    }

    fn facts<'a>(&'a self, operation: &'a str, context: &Context<'_>) -> Facts<'a> {
        let transaction = i64::try_from(context.transaction).ok().filter(|&number| number != 0);
        Facts { operation, commit_time: context.time, transaction, source_server: &self.server }
    }

    /// A row without a key is known by the first of its columns that the target gets.
    pub fn show_source_key(&self, row: Row<'_>) -> String {
        if !self.source.key.is_empty() {
            return row_name(self.decoder, &self.source, &self.source.key, row);
        }
        let sent: Vec<usize> =
            (0..self.cells.len()).filter(|&at| self.cells[at] != Treatment::Skip).collect();
        let key = sent[..sent.len().min(4)].to_vec();
        if key.is_empty() {
            "none".into()
        } else {
            row_name(self.decoder, &Layout { key, ..self.source.clone() }, &sent, row)
        }
    }

    pub fn show_target_key(&self, row: Row<'_>) -> String {
        show_key(self.encoder, &self.target, row)
    }

    pub fn target_codec(&self) -> &'static dyn Codec {
        self.encoder
    }
}
