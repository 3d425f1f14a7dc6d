//! Keeping what the source's DDL would cost the target.
//!
//! A table that is dropped and made again looks like one that was rebuilt, and only its rows tell the two
//! apart. So before its resync, the rows that it would delete or overwrite go into a table of their own.
//! After a rebuild those are few or none, and after an accident they are all that the source has lost.

use wakeline_core::contract::{Destination, Durability, Format, Range, Snapshot, Target};
use wakeline_core::{Cell, Column, Error, ErrorKind, Layout, Result, Row, RowBlock, Table, TableName};

use crate::model::Existing;
use crate::subscription::compare::{Comparison, Difference, Kind, Presence, Scratch, Subject};
use crate::subscription::plan::{Action, Route};
use crate::subscription::session::Session;
use crate::survey::kept_names;

/// Where the lost keys are millions, a few other rows are kept too.
const KEY_BYTES: usize = 16 << 20;

/// For each table that is about to be resynced with `snapshot`, and whose source may be another table.
pub fn keep_lost_rows(session: &mut Session<'_>, snapshot: &dyn Snapshot) -> Result<()> {
    let may_lose = session.subscription.spec.existing == Some(Existing::Replace);
    let is_due = |route: &&Route| {
        let is_remade = session.ledger.table(&route.record).is_some_and(|record| record.is_remade);
        is_remade && !may_lose && route.action == Action::Replace && route.mapping.ccd.is_none()
    };
    for route in Vec::from_iter(session.routes.iter().filter(is_due).cloned()) {
        let kept = keep(session, snapshot, &route).map_err(|error| error.in_table(&route.table.name))?;
        session.ledger.edit_table(&route.record, |record| record.is_remade = false);
        session.commit_durably()?;
        if let Some((aside, rows)) = kept {
            tracing::warn!(
                "{}: the source's {} was made again; the {rows} rows that it lacks or has otherwise are kept in {aside}",
                session.link.name(),
                route.source.captured.table.name
            );
        }
    }
    Ok(())
}

/// Writes the rows in the open transaction, if there are any, and says where and how many.
fn keep(
    session: &mut Session<'_>,
    snapshot: &dyn Snapshot,
    route: &Route,
) -> Result<Option<(TableName, usize)>> {
    let (subscription, view, subject) = (session.subscription, session.target.view()?, Subject::of(route));
    let (lost, mut comparison) = (Presence::new(Subject::of(route), KEY_BYTES), Comparison::default());
    let views = subscription.views_for_copy([snapshot, &*view]);
    subject.compare(&views, &mut comparison, |difference| {
        let is_lost = subject.would_mend(difference) && loses_values(difference);
        Ok(is_lost.then(|| lost.add(difference.key)).is_some())
    })?;
    if comparison.differing == 0 {
        return Ok(None);
    }
    let written = &route.mapping.stored().columns;
    let is_own = |it: &&Column| it.generated.is_none() && written.iter().all(|column| column.name != it.name);
    let columns = written.iter().chain(route.table.columns.iter().filter(is_own)).cloned().collect();
    let layout = Layout { columns, key: Vec::new() };
    let (aside, stored) = create_aside(session, &route.table, &layout)?;
    let handle = session.target.bind(Destination { table: &aside, layout: &stored })?.handle;
    let (mut loader, mut count) = (session.target.load(handle, Format::Cells)?, 0);
    let (mut kept, mut compared, mut scratch) = (RowBlock::default(), Vec::new(), Scratch::default());
    view.read(&route.table.name, &layout, Range::ALL, Format::Cells, &mut |rows| {
        subscription.project.lets_run(subscription.name)?;
        kept.clear();
        for row in rows.rows() {
            compared.clear();
            row.cells().take(written.len()).for_each(|cell| cell.append_to(&mut compared));
            if lost.may_have(Row(&compared), &mut scratch) {
                kept.push_with(|out| out.extend_from_slice(row.0));
            }
        }
        count += kept.row_count();
        loader.write(&kept)
    })?;
    loader.finish().map(|()| Some((aside, count)))
}

fn loses_values(difference: &Difference<'_>) -> bool {
    let has_value = |&at: &usize| difference.target.row().cell(at) != Cell::Null;
    difference.kind() == Kind::Extra || difference.columns.iter().any(has_value)
}

/// Commits a table for rows of `layout`, with no rule that could refuse one.
fn create_aside(session: &mut Session<'_>, table: &Table, layout: &Layout) -> Result<(TableName, Layout)> {
    let _creating = session.subscription.project.creating[&session.subscription.spec.target].lock();
    let (target, ledger) = (&mut *session.target, &mut session.ledger);
    let plain = |column: &Column| Column {
        nullable: true,
        has_default: false,
        default: None,
        extra: String::new(),
        generated: None,
        ..column.clone()
    };
    let outline = Table {
        name: free_name(target, &table.name)?,
        engine: table.engine.clone(),
        columns: layout.columns.iter().map(plain).collect(),
        prerequisites: table.prerequisites.clone(),
        ..Table::default()
    };
    let created = target.design(&outline.name, &outline).and_then(|blueprint| {
        target.execute(&[blueprint.create, blueprint.finish].concat()).map(|()| blueprint.table)
    });
    let created = created.map_err(|error| match error.kind() {
        ErrorKind::Transient | ErrorKind::Stopped => error,
        _ => {
            let cause = format!(
                "its source was made again, and the rows that it would lose cannot be kept in {}: {}",
                outline.name,
                error.cause()
            );
            Error::new(ErrorKind::Setup, cause).with_fix(
                "let the account create that table, or accept the loss with existing = \"replace\" (--existing replace)",
            )
        }
    })?;
    ledger.commit(target, Durability::Accepted)?;
    Ok((outline.name, Layout { columns: created.columns, key: Vec::new() }))
}

/// For a table that keeps rows of `table`.
pub fn free_name(target: &mut dyn Target, table: &TableName) -> Result<TableName> {
    let taken: Vec<_> = target.list()?.iter().map(|it| it.name.name.to_lowercase()).collect();
    let mut names = kept_names(&table.name);
    let free = names.find(|name| !taken.contains(&name.to_lowercase())).expect("numbers never run out");
    Ok(TableName::new(&table.schema, free))
}

/// Whether any row has a value in `column` that is not among the `harmless` cells.
pub fn holds_values(
    target: &mut dyn Target,
    table: &TableName,
    column: &Column,
    harmless: &[Vec<u8>],
) -> Result<bool> {
    let (layout, mut holds) = (Layout { columns: vec![column.clone()], key: Vec::new() }, false);
    let is_value =
        |row: Row<'_>| matches!(row.cell(0), Cell::Value(it) if harmless.iter().all(|cell| cell != it));
    let read = target.view()?.read(table, &layout, Range::ALL, Format::Cells, &mut |rows| {
        holds = rows.rows().any(is_value);
        if holds { Err(Error::new(ErrorKind::Stopped, "one value is enough")) } else { Ok(()) }
    });
    if holds { Ok(true) } else { read.map(|()| false) }
}
