//! Cutting a step into statements.
//!
//! A statement is prepared for a fixed number of rows. Three sizes cover any step, and few
//! statements have to be kept.

use std::rc::Rc;

use wakeline_core::contract::{Operation, Step};
use wakeline_core::{Cell, Change, Result};
use wakeline_sql::statement::Shape;

use super::bound::{Bound, Verb};
use super::parameters::Slot;
use super::pipeline::{Form, Pipeline};
use crate::connection::Session;

const MOST_ROWS: usize = 256;
const SOME_ROWS: usize = 16;
const MOST_PARAMETERS: usize = 4096;
const MOST_BYTES: usize = 1 << 20;

enum Statement<'a> {
    Clear(&'a Bound),
    /// With the number of cells for which it must leave strict mode.
    Prepared(Rc<Form>, &'a [Change<'a>], u16),
}

/// Queues the statements of the steps.
pub fn send(
    pipeline: &mut Pipeline,
    session: &mut Session,
    bound: &[Bound],
    steps: &[Step<'_>],
    upserts: bool,
) -> Result<()> {
    let (room, mut statements) = (MOST_BYTES.min(pipeline.limits.packet_bytes / 4), Vec::new());
    for (number, step) in steps.iter().enumerate() {
        cut(&bound[step.handle], step, room, upserts, |statement| statements.push((number, statement)));
    }
    for (at, (step, statement)) in statements.iter().enumerate() {
        match statement {
            Statement::Clear(table) => {
                pipeline.send(session, &format!("DELETE FROM {}", table.table), Some(*step))
            }
            Statement::Prepared(form, changes, blanks) => {
                let coming = statements[at..].iter().filter_map(|(_, statement)| match statement {
                    Statement::Prepared(form, ..) => Some(&**form),
                    Statement::Clear(_) => None,
                });
                pipeline.prepare(session, bound, coming)?;
                pipeline.run(session, &bound[form.handle], form, changes, *step, *blanks)?;
            }
        }
    }
    Ok(())
}

/// `room` is the most bytes of rows in one statement.
fn cut<'a>(
    bound: &'a Bound,
    step: &Step<'a>,
    room: usize,
    upserts: bool,
    mut take: impl FnMut(Statement<'a>),
) {
    if step.operation == Operation::Clear {
        take(Statement::Clear(bound));
    }
    let Some(&first) = step.changes.first() else { return };
    let (single, set) = forms(bound, step.operation, first, upserts);
    let single = Rc::new(single);
    let sets = set
        .iter()
        .flat_map(|set| [set.rows, SOME_ROWS.min(set.rows)].map(|rows| Form { rows, ..set.clone() }));
    let sets: Vec<_> = sets.filter(|set| set.rows > 1).map(Rc::new).collect();
    let has_blanks = bound.slots.iter().any(|slot| slot.has_blank);
    let blanks = |change: &Change<'_>| {
        let cells =
            change.after().filter(|_| has_blanks).into_iter().flat_map(|row| row.cells()).zip(&bound.slots);
        let is_blank = |&(at, (cell, slot)): &(usize, (Cell<'_>, &Slot))| {
            slot.has_blank && cell == Cell::Value(b"") && single.shape.written.contains(&at)
        };
        cells.enumerate().filter(is_blank).count() as u16
    };
    let mut rest = step.changes;
    while let Some(change) = rest.first() {
        let fits = |set: &&Rc<Form>| {
            rest.get(..set.rows).is_some_and(|changes| {
                changes.iter().map(|change| change.after().unwrap_or(change.subject()).0.len()).sum::<usize>()
                    <= room
                    && changes.iter().all(|change| blanks(change) == 0)
            })
        };
        let form = sets.iter().find(fits).unwrap_or(&single).clone();
        let changes = rest.split_off(..form.rows).expect("they were counted");
        take(Statement::Prepared(form, changes, blanks(change)));
    }
}

/// The statement for one change and, if there is one, the largest for a set.
fn forms(bound: &Bound, operation: Operation, first: Change<'_>, upserts: bool) -> (Form, Option<Form>) {
    let layout = &bound.layout;
    let form = |verb, operation, most: usize| {
        let shape = Shape::of(operation, first, layout);
        let rows = most.min(MOST_PARAMETERS / shape.columns().count().max(1)).max(1);
        Form { handle: bound.handle, verb, shape, rows }
    };
    match operation {
        Operation::Insert => {
            (form(Verb::Insert, operation, 1), Some(form(Verb::Insert, operation, MOST_ROWS)))
        }
        Operation::Update => {
            let in_sets = upserts && bound.takes_upserts && first.after().is_some_and(|new| new.is_whole());
            (
                form(Verb::Update, operation, 1),
                in_sets.then(|| form(Verb::Upsert, Operation::Insert, MOST_ROWS)),
            )
        }
        _ => {
            // The server tries each row that it finds against all the alternatives of a longer key.
            let most = if layout.key.len() == 1 { MOST_ROWS } else { SOME_ROWS };
            (
                form(Verb::Delete, operation, 1),
                (!layout.key.is_empty()).then(|| form(Verb::Delete, operation, most)),
            )
        }
    }
}
