//! The rows that CCD tables stand for at a synchpoint: the last of each key, unless that is a delete.
//!
//! The synchpoint is read in the same view as the rows. Rows past it are left to the stream.

use std::collections::HashMap;

use wakeline_core::contract::{Division, Format, Range, Snapshot};
use wakeline_core::ibm::Lsn;
use wakeline_core::{Blocks, Error, ErrorKind, Layout, Position, Result, RowBlock, TableName};
use wakeline_sql::change_table::{Images, Scratch, StampedTable};

use super::allow_refresh;
use super::latest::Latest;
use super::replay::Replay;
use crate::control::Control;
use crate::register::Register;
use crate::registered::Registered;
use crate::source::position;

struct CcdSnapshot {
    view: Box<dyn Snapshot>,
    /// A table that is not fit to be read fails only when it is.
    tables: HashMap<TableName, (Registered, Result<StampedTable>)>,
    /// Without it, each table is read up to its own synchpoint.
    end: Option<Lsn>,
}

/// How a table's rows add up.
enum History {
    Condensed,
    Latest(Latest),
    Replayed(Replay),
}

pub fn view(control: &mut Control, tables: Vec<Registered>) -> Result<Box<dyn Snapshot>> {
    Ok(Box::new(CcdSnapshot::open(control, tables)?.0))
}

/// At a synchpoint that all of `spelled` have reached.
pub fn take(
    control: &mut Control,
    spelled: &[TableName],
    tables: Vec<Registered>,
) -> Result<(Position, Box<dyn Snapshot>)> {
    let goal = control.await_maintainer(spelled)?;
    let (snapshot, register) = CcdSnapshot::open(control, tables)?;
    let end = register.reach(spelled).map_or(Lsn(0), |[all, _]| all.lsn);
    if end < goal
        || spelled.iter().any(|table| register.entries.get(table).is_none_or(|entry| entry.old > end))
    {
        return Err(being_loaded());
    }
    Ok((position(end, Lsn(0)), Box::new(CcdSnapshot { end: Some(end), ..snapshot })))
}

fn being_loaded() -> Error {
    Error::new(ErrorKind::Transient, "a CCD table is being loaded")
}

impl CcdSnapshot {
    fn open(control: &mut Control, tables: Vec<Registered>) -> Result<(Self, Register)> {
        let view = control.connection.view()?;
        let register = control.register_in(&*view)?;
        let stamp = |mut table: Registered| {
            table.entry.synchpoint = register.entries.get(&table.spelled).and_then(|entry| entry.synchpoint);
            let stamped = table.stamped(control, table.captured());
            (table.table.name.clone(), (table, stamped))
        };
        Ok((Self { view, tables: tables.into_iter().map(stamp).collect(), end: None }, register))
    }
}

impl Snapshot for CcdSnapshot {
    fn divide(&self, table: &TableName) -> Result<Division> {
        let division = self.view.divide(table)?;
        let is_history = self.tables.get(table).is_some_and(|(table, _)| !table.entry.form.condensed);
        Ok(if is_history { Division { ranges: vec![Range::ALL], estimated_rows: None } } else { division })
    }

    fn read(
        &self,
        table: &TableName,
        layout: &Layout,
        range: Range,
        _: Format,
        take: &mut dyn FnMut(&RowBlock) -> Result<()>,
    ) -> Result<()> {
        let Some((registered, stamped)) = self.tables.get(table) else {
            return self.view.read(table, layout, range, Format::Cells, take);
        };
        allow_refresh(registered)?;
        let stamped = stamped.as_ref().map_err(Clone::clone)?;
        let synchpoint = registered.entry.synchpoint.ok_or_else(being_loaded)?;
        let (images, end) = (registered.images(stamped, layout)?, self.end.unwrap_or(synchpoint.lsn));
        let mut history = match images {
            Images { condensed: true, .. } => History::Condensed,
            Images { keys_may_overlap: true, .. } => History::Replayed(Replay::new(&layout.key)?),
            _ => History::Latest(Latest::new(&layout.key)?),
        };
        let (mut blocks, mut scratch) = (Blocks::new(take), Scratch::default());
        let stored = Layout { columns: stamped.columns.clone(), key: Vec::new() };
        self.view.read(table, &stored, range, Format::Cells, &mut |block| {
            for row in block.rows() {
                let (stamp, values) = stamped.split(row, synchpoint.level)?;
                if stamp.commit > end {
                    continue;
                }
                let change =
                    images.change(stamp.entry, values, &mut scratch).map_err(|it| it.in_table(table))?;
                match &mut history {
                    History::Latest(latest) => latest.add(stamp, change)?,
                    History::Replayed(replay) => replay.add(stamp, change)?,
                    History::Condensed => change.after().map_or(Ok(()), |row| blocks.push(row))?,
                }
            }
            Ok(())
        })?;
        match history {
            History::Condensed => {}
            History::Latest(latest) => latest.drain(&mut blocks)?,
            History::Replayed(replay) => replay.drain(&mut blocks)?,
        }
        blocks.flush()
    }
}
