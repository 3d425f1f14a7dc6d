//! Taking the steps that a table's record holds.
//!
//! They are on record before the first is taken, and each goes off it in a commit of its own. Where DDL
//! commits by itself, a kill can therefore leave one step done but on record, and each is first held
//! against the table as it is. That also passes over steps that a person has taken.

use wakeline_core::contract::{Alteration, Binding, Destination, Durability, Target};
use wakeline_core::upgrade::Fill;
use wakeline_core::{Column, Error, ErrorKind, Layout, Result, Table, TableName};

use super::keep::free_name;
use crate::subscription::ledger::Pending;
use crate::subscription::session::Session;

pub fn resume(session: &mut Session<'_>, record: &str) -> Result<()> {
    let mut has_made_room = false;
    while let Some((name, steps)) = session.ledger.table(record).and_then(|it| it.pending.split()) {
        let (step, target) = (&steps[0], &mut *session.target);
        // A table that is gone is created again.
        let Some((table, is_left)) = look(target, &name, step)? else {
            session.ledger.edit_table(record, |record| record.pending.steps.clear());
            return Ok(());
        };
        let left = step.remainder(&table).filter(|_| is_left);
        let outcome = left.map_or(Ok(()), |left| take(session, &table, &left));
        match outcome {
            Ok(()) => {}
            Err(error) if error.is_inconclusive() => {
                return Err(error);
            }
            Err(error) => {
                session.target.rollback()?;
                if matches!(step, Alteration::DropIndex(_) | Alteration::DropForeignKey(_)) {
                    tracing::warn!(
                        "{}: table {name} keeps a constraint that the source has dropped: {}",
                        session.link.name(),
                        error.problem()
                    );
                } else if error.kind() != ErrorKind::Setup
                    && !has_made_room
                    && make_room(session, record, &table, step)?
                {
                    has_made_room = true;
                    continue;
                } else {
                    return Err(refusal(&mut *session.target, table, &steps, &error));
                }
            }
        }
        has_made_room = false;
        session.ledger.edit_table(record, |record| drop(record.pending.steps.remove(0)));
        session.ledger.commit(&mut *session.target, Durability::Durable)?;
    }
    Ok(())
}

/// Frees a created table that is gone from the source of the foreign keys that bind it. Through those, its
/// parents' changes would delete its rows, or be refused for them.
pub fn unlink_dropped(session: &mut Session<'_>, record: &str) -> Result<()> {
    if !session.ledger.table(record).is_some_and(|record| record.created) {
        return Ok(());
    }
    let target = &mut *session.target;
    let listed = target.list()?.into_iter().map(|it| it.name).find(|name| name.to_string() == record);
    let Some(table) = target.describe(listed.as_slice())?.pop().flatten() else { return Ok(()) };
    if table.foreign_keys.is_empty() || ties(target, &table)?.parents.is_empty() {
        return Ok(());
    }
    let steps = table.foreign_keys.iter().map(|key| Alteration::DropForeignKey(key.name.clone()));
    let pending = Pending { table: table.name.clone(), steps: steps.collect(), ..Pending::default() };
    session.ledger.edit_table(record, |record| (record.pending, record.linked) = (pending.clone(), false));
    session.commit_durably()?;
    resume(session, record)
}

/// For the foreign keys that the target enforces.
fn ties(target: &mut dyn Target, table: &Table) -> Result<Binding> {
    let columns = table.columns.iter().filter(|column| column.generated.is_none()).cloned().collect();
    target.bind(Destination { table: &table.name, layout: &Layout { columns, key: Vec::new() } })
}

/// The table under the name that it is to have, and whether a rename is still to be done.
fn look(target: &mut dyn Target, name: &TableName, step: &Alteration) -> Result<Option<(Table, bool)>> {
    Ok(match (target.describe_one(name)?, step) {
        (None, Alteration::RenameFrom(old)) => {
            target.describe_one(old)?.map(|table| (Table { name: name.clone(), ..table }, true))
        }
        (found, step) => found.map(|table| (table, !matches!(step, Alteration::RenameFrom(_)))),
    })
}

fn take(session: &mut Session<'_>, table: &Table, step: &Alteration) -> Result<()> {
    let statements = session.target.alter(table, step)?;
    if statements.is_empty() {
        return Ok(());
    }
    session.target.execute(&statements)?;
    tracing::info!("{}: altered {}: {}", session.link.name(), table.name, summary(step));
    Ok(())
}

/// The statements may hold values.
fn summary(step: &Alteration) -> String {
    match step {
        Alteration::RenameFrom(old) => format!("renamed it from {old}"),
        Alteration::Provide(_) => "gave it the source's types and labels".into(),
        Alteration::RenameColumn { from, to } => format!("renamed column {from} to {to}"),
        Alteration::Add { column, .. } => format!("added column {}", column.name),
        Alteration::Fill { column, .. } => format!("filled column {column}"),
        Alteration::Redefine(Column { name, native, nullable, .. }) => {
            format!("made column {name} {native}{}", if *nullable { ", nullable" } else { "" })
        }
        Alteration::Relabel { column, .. } => format!("renamed a label of column {column}"),
        Alteration::DropComputed(column) => format!("dropped the computed column {column}"),
        Alteration::Rekey(key) => format!("gave it the key ({})", key.join(", ")),
        Alteration::DropIndex(name) | Alteration::DropForeignKey(name) => format!("dropped {name}"),
        Alteration::Unlink(column) => format!("dropped the foreign keys on column {column} for now"),
        Alteration::CopyTo(copy) => format!("kept its rows in {copy}"),
    }
}

/// Clears away the values that a step was refused for, which a resync then brings back. Rows whose
/// key cannot be converted match none of the source's, so they go. Returns whether it could.
fn make_room(session: &mut Session<'_>, record: &str, table: &Table, step: &Alteration) -> Result<bool> {
    let stored = session.ledger.table(record).expect("the steps are on its record");
    let is_retired = matches!(step, Alteration::Redefine(column) if stored.retired.contains(&column.name));
    let has_own_columns = stored.pending.has_own_columns;
    if stored.pending.is_history || is_retired {
        return Ok(false);
    }
    let loosened = |column: &Column| Alteration::Redefine(Column { nullable: true, ..column.clone() });
    let instead = match step {
        Alteration::Redefine(wanted) if !table.key.contains(&wanted.name) => {
            let emptied = Alteration::Fill { column: wanted.name.clone(), fill: Fill::Null };
            table.column(&wanted.name).map(loosened).into_iter().chain([emptied, loosened(wanted)]).collect()
        }
        Alteration::Add { column, fill: Fill::Cell(_) } => {
            vec![Alteration::Add { column: Column { nullable: true, ..column.clone() }, fill: Fill::Null }]
        }
        Alteration::Redefine(_) | Alteration::Rekey(_) => Vec::new(),
        _ => return Ok(false),
    };
    session.resync(record, "the target could not convert its rows");
    if !instead.is_empty() {
        session.ledger.edit_table(record, |record| drop(record.pending.steps.splice(..1, instead.clone())));
    }
    session.commit_durably()?;
    if instead.is_empty() {
        empty(session, table, has_own_columns)?;
    }
    Ok(true)
}

/// Takes nothing away that the table's resync would not bring back.
fn empty(session: &mut Session<'_>, table: &Table, has_own_columns: bool) -> Result<()> {
    let children = ties(&mut *session.target, table)?.children;
    if let Some(child) = children.iter().find(|child| **child != table.name) {
        let cause = format_args!(
            "its rows do not fit its new key, and cannot be replaced while {child} refers to them"
        );
        let fix = format_args!("drop the foreign key of {child} on the target, then start again");
        return Err(Error::new(ErrorKind::Setup, cause).in_table(&table.name).with_fix(fix));
    }
    if has_own_columns {
        let copy = free_name(&mut *session.target, &table.name)?;
        take(session, table, &Alteration::CopyTo(copy))?;
        session.commit_durably()?;
    }
    session.target.discard_rows(&table.name)?;
    session.commit_durably()
}

/// With the statements for all the steps that are left.
fn refusal(target: &mut dyn Target, mut table: Table, steps: &[Alteration], error: &Error) -> Error {
    let mut statements = Vec::new();
    for step in steps {
        if let Some(left) = step.remainder(&table) {
            statements.extend(target.alter(&table, &left).unwrap_or_default());
            left.foresee(&mut table);
        }
    }
    let cause =
        format_args!("the source's table has changed, and this one could not be altered: {}", error.cause());
    let fix =
        format_args!("have its owner run these statements, then start again: {};", statements.join("; "));
    Error::new(ErrorKind::Setup, cause).in_table(&table.name).with_fix(fix)
}
