//! Copying live source tables beside a Capture that lags behind them.
//!
//! Nothing says at which LSN a table is being read, and Db2 does not even show one state of it. So
//! the tables are read between two LSNs: the synchpoint that was published before, and a barrier
//! after. A row that no change between the two touches is the same throughout. For any other key
//! the CD table has the row's last state, which takes the place of what was read. That gives
//! exactly the state at the barrier.
//!
//! Where the database has views, opening one counts as the read. Elsewhere the rows are spooled.

use std::collections::HashMap;
use std::ops::Range as Section;

use wakeline_core::contract::{Division, Format, Range, Snapshot};
use wakeline_core::{Blocks, Column, Error, ErrorKind, Layout, Position, Result, Row, RowBlock, TableName};
use wakeline_spool::Spool;
use wakeline_sql::change_table::{Moves, Scratch, Span, StampedTable, Window};

use super::allow_refresh;
use super::latest::Latest;
use crate::control::Control;
use crate::handshake::Set;
use crate::register::{State, Synchpoint};
use crate::registered::Registered;
use crate::source::position;

/// Of the rows that are put aside; more go through a file.
const MEMORY_BYTES: usize = 24 << 20;

struct CdSnapshot {
    read: Box<dyn Snapshot>,
    /// The changes between the two LSNs.
    window: Window,
    tables: Vec<(Registered, StampedTable)>,
}

pub fn take(
    control: &mut Control,
    set: &Set,
    tables: Vec<Registered>,
) -> Result<(Position, Box<dyn Snapshot>)> {
    let stamp = |table: Registered| table.stamped(control, table.captured()).map(|stamped| (table, stamped));
    let tables = tables.into_iter().map(stamp).collect::<Result<Vec<_>>>()?;
    let before = control.register()?.require_global()?;
    let read = match control.syntax.has_views {
        true => control.connection.view()?,
        false => Box::new(Spooled::read(control, tables.iter().map(|(table, _)| table))?),
    };
    let end = control.await_capture()?;
    let spans = tables.iter().map(|(_, table)| Span { table, level: before.level, after: before.lsn });
    let folder = control.server.settings.scratch_folder.clone();
    let window = Window::read(&mut *control.connection, &spans.collect::<Vec<_>>(), end, None, &folder)?;
    let (register, reported) = (control.register()?, set.reported(control)?);
    for (table, stamped) in &tables {
        let entry = register.entries.get(&table.spelled);
        let is_kept = entry.is_some_and(|entry| entry.old <= before.lsn && entry.state == State::Active)
            && (reported.is_some_and(|reported| reported <= before.lsn)
                || reaches_back(control, stamped, before)?);
        if !is_kept || register.require_global()?.level != before.level {
            let cause = "IBM's Capture did not keep the changes that were made while the table was read";
            return Err(Error::new(ErrorKind::Transient, cause).in_table(&table.table.name));
        }
    }
    Ok((position(end, reported.unwrap_or_default()), Box::new(CdSnapshot { read, window, tables })))
}

/// Capture prunes from the oldest row on, so one that is older than the window vouches for it.
/// This is for a reader that holds nothing back itself.
fn reaches_back(control: &mut Control, table: &StampedTable, since: Synchpoint) -> Result<bool> {
    let (syntax, commit, mut found) = (control.syntax, &table.columns[..1], false);
    let (name, bound) = ((syntax.identifier)(&commit[0].name), syntax.bytes(&since.lsn.bytes(since.level)?));
    let from = format!("{} WHERE {name} <= {bound} {}", syntax.table(&table.name), syntax.first(1));
    control.connection.select(commit, &from, &mut |block| {
        found |= block.row_count() > 0;
        Ok(())
    })?;
    Ok(found)
}

impl CdSnapshot {
    fn find(&self, table: &TableName) -> Result<usize> {
        let at = self.tables.iter().position(|(registered, _)| registered.table.name == *table);
        let at = at.ok_or_else(|| {
            Error::new(ErrorKind::Transient, "the snapshot lacks the table").in_table(table)
        })?;
        allow_refresh(&self.tables[at].0).map(|()| at)
    }

    fn has_changed(&self, at: usize) -> Result<bool> {
        Ok(self.window.rows(at).advance()?.is_some())
    }

    fn changes(&self, at: usize, layout: &Layout) -> Result<Latest> {
        let (registered, stamped) = &self.tables[at];
        if layout.key.is_empty() {
            return Err(Error::new(
                ErrorKind::Transient,
                "it has no key, and changed while it was being copied",
            )
            .with_fix("give its registration a key, or keep it from changing for a moment")
            .in_table(&registered.table.name));
        }
        let (images, mut rows) = (registered.images(stamped, layout)?, self.window.rows(at));
        let (mut latest, mut scratch, mut moves) =
            (Latest::new(&layout.key)?, Scratch::default(), Moves::default());
        while let Some(stamp) = rows.advance()? {
            let located = |error: Error| error.in_table(&registered.table.name);
            let change = images.change(stamp.entry, rows.values(), &mut scratch).map_err(located)?;
            if moves.overlap(stamp.commit, at, &images, change) {
                return Err(located(Error::new(ErrorKind::Transient, Moves::CAUSE)));
            }
            latest.add(stamp, change)?;
        }
        Ok(latest)
    }
}

impl Snapshot for CdSnapshot {
    fn divide(&self, table: &TableName) -> Result<Division> {
        let has_changed = self.has_changed(self.find(table)?)?;
        let division = self.read.divide(table)?;
        Ok(if has_changed { Division { ranges: vec![Range::ALL], ..division } } else { division })
    }

    fn read(
        &self,
        table: &TableName,
        layout: &Layout,
        range: Range,
        _: Format,
        take: &mut dyn FnMut(&RowBlock) -> Result<()>,
    ) -> Result<()> {
        let at = self.find(table)?;
        if !self.has_changed(at)? {
            return self.read.read(table, layout, range, Format::Cells, take);
        }
        let (mut latest, mut blocks) = (self.changes(at, layout)?, Blocks::new(take));
        self.read.read(table, layout, range, Format::Cells, &mut |block| {
            block.rows().try_for_each(|row| if latest.has(row)? { Ok(()) } else { blocks.push(row) })
        })?;
        latest.drain(&mut blocks)?;
        blocks.flush()
    }
}

/// Tables as they were read.
struct Spooled {
    spool: Spool,
    tables: HashMap<TableName, (Vec<Column>, Section<u64>, u64)>,
}

impl Spooled {
    fn read<'a>(control: &mut Control, tables: impl Iterator<Item = &'a Registered>) -> Result<Self> {
        let mut spooled = Self {
            spool: Spool::new(&control.server.settings.scratch_folder, MEMORY_BYTES),
            tables: HashMap::new(),
        };
        for registered in tables.filter(|table| !table.entry.forbids_refresh) {
            let (name, columns) = (&registered.table.name, Vec::from_iter(registered.captured().cloned()));
            let (start, mut count) = (spooled.spool.end(), 0);
            // Capture may lack the start of a transaction that was open when it began on the table.
            let from = control.syntax.table(name) + control.syntax.waiting;
            let selected = control.connection.select(&columns, &from, &mut |block| {
                count += block.row_count() as u64;
                block.rows().try_for_each(|row| spooled.spool.push(&[row.0]))
            });
            selected.map_err(|error| error.in_table(name))?;
            spooled.tables.insert(name.clone(), (columns, start..spooled.spool.end(), count));
        }
        Ok(spooled)
    }
}

impl Snapshot for Spooled {
    fn divide(&self, table: &TableName) -> Result<Division> {
        Ok(Division { ranges: vec![Range::ALL], estimated_rows: Some(self.tables[table].2) })
    }

    fn read(
        &self,
        table: &TableName,
        layout: &Layout,
        _: Range,
        _: Format,
        take: &mut dyn FnMut(&RowBlock) -> Result<()>,
    ) -> Result<()> {
        let (columns, section, _) = &self.tables[table];
        let place = |name| {
            let gone =
                || Error::new(ErrorKind::Transient, "the column has just been dropped").in_column(name);
            columns.iter().position(|column| column.name == name).ok_or_else(gone)
        };
        let places = layout.names().map(place).collect::<Result<Vec<_>>>()?;
        let is_whole = places.iter().copied().eq(0..columns.len());
        let (mut records, mut blocks, mut cells) =
            (self.spool.records(section.clone()), Blocks::new(take), Vec::new());
        while records.advance()? {
            let row = Row(records.current());
            cells.clear();
            places.iter().filter(|_| !is_whole).for_each(|&at| row.cell(at).append_to(&mut cells));
            blocks.push(if is_whole { row } else { Row(&cells) })?;
        }
        blocks.flush()
    }
}
