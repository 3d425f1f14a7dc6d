//! Mending a gap in a table's events: a truncate, then each of its rows as a snapshot has it.
//!
//! All events up to the snapshot's position come first, and only later ones follow. A table is on record
//! as stale before the position moves past its gap, and until its rows have been written.

use std::sync::Arc;

use wakeline_core::contract::{Format, Range};
use wakeline_core::{Context, Micros, Registration, Result, TableName};
use wakeline_debezium::Event;
use wakeline_log::Batch;

use super::follow::{BATCH, End, Follower, left_behind};
use super::output::CHUNK_BYTES;

impl Follower<'_> {
    pub(super) fn note_gap(&mut self, table: &TableName, cause: &str) -> Result<()> {
        if self.mark_stale(table, cause) {
            self.tail.records().set_tables(self.tables.clone())
        } else {
            Ok(())
        }
    }

    /// Rows of `table` have changed without events. Returns whether that must be put on record.
    pub(super) fn mark_stale(&mut self, table: &TableName, cause: &str) -> bool {
        let Some(followed) = self.tables.iter_mut().find(|it| it.table.name == *table && !it.is_stale) else {
            return false;
        };
        followed.is_stale = !self.tail.state.spec.accept_gaps;
        let way_on = if followed.is_stale { "its rows are printed anew" } else { "going on" };
        tracing::warn!("{}: table {table}: events are missing: {cause}; {way_on}", self.link.name());
        followed.is_stale
    }

    /// Reloads the stale tables, unless they must be described again first.
    pub(super) fn reload(&mut self) -> Result<(), End> {
        let (link, time) = (self.link, Micros::now());
        let stale: Vec<_> = self.tables.iter().filter(|it| it.is_stale).cloned().collect();
        let names: Vec<_> = stale.iter().map(|it| it.table.name.clone()).collect();
        let mut source = link.open_source()?;
        let snapshot = link.snapshot(&mut *source, &names);
        if self.survey.is_outdated(self.tail.project, &mut *source)? {
            return Ok(link.survey(true).map(drop)?);
        }
        let (position, snapshot) = snapshot?;
        link.on_source(source.barrier())?;
        let (mut reader, mut batch) =
            (link.log().reader(self.offset()).map_err(left_behind)?, Batch::default());
        while self.offset() < position.offset {
            self.tail.project.stop.check()?;
            if !reader.read(&mut batch, BATCH).map_err(left_behind)? {
                link.await_more(self.offset())?;
            } else if self.print(&batch, Some(position.offset))? {
                break;
            }
        }
        self.lines.envelope.set_snapshot(Some(Context {
            offset: position.offset,
            time,
            ..Context::default()
        }));
        for followed in stale {
            let (table, layout) = (followed.table.name, followed.layout);
            let registration = Arc::new(Registration { table, layout, ..Registration::default() });
            self.lines.add(&registration, [Event::TRUNCATE])?;
            let mut unwritten = None;
            let read = snapshot.read(
                &registration.table,
                &registration.layout,
                Range::ALL,
                Format::Cells,
                &mut |rows| {
                    for row in rows.rows() {
                        self.lines
                            .add(&registration, [Event::read(row)])
                            .or_else(|it| self.tail.pass_gap(it))?;
                        if self.lines.text.len() >= CHUNK_BYTES {
                            self.send().inspect_err(|error| unwritten = Some(error.clone()))?;
                        }
                    }
                    self.tail.project.stop.check()
                },
            );
            unwritten.map_or(Ok(()), |error| Err(End::Writing(error)))?;
            read?;
        }
        self.lines.envelope.set_snapshot(None);
        self.place.checkpoint.position = position;
        self.send().and_then(|()| self.save()).map_err(End::Writing)?;
        self.tables.iter_mut().for_each(|it| it.is_stale &= !names.contains(&it.table.name));
        Ok(self.tail.records().set_tables(self.tables.clone())?)
    }
}
