//! Finding the rows that a cascade reaches, and writing what it does to them.

use std::collections::BTreeSet;
use std::path::Path;

use wakeline_core::contract::Target;
use wakeline_core::{
    Blocks, Cell, Change, Error, ErrorKind, Misfit, ReferentialAction, Result, Row, RowBlock,
};
use wakeline_spool::Spool;

use super::edge::Edge;
use super::{Cascades, Pending};
use crate::subscription::plan::Route;
use crate::subscription::write::{Item, Writer};

/// The deleted parents whose children are looked up at once.
const MOST_PARENTS: usize = 500;
/// InnoDB stops at 15.
const DEEPEST: usize = 32;
/// Of children; more go through a file.
const MEMORY_BYTES: usize = 1 << 20;

pub struct Reenactor<'a> {
    pub cascades: &'a Cascades,
    pub routes: &'a [Route],
    pub writer: &'a mut Writer,
    pub target: &'a mut dyn Target,
    /// Where temporary files go.
    pub folder: &'a Path,
}

impl Reenactor<'_> {
    /// The parents' own changes must have been written.
    pub fn reenact(&mut self, pending: &Pending<'_>) -> Result<()> {
        for run in pending.changes.chunk_by(|a, b| a.0 == b.0) {
            let changes: Vec<_> = run.iter().map(|(_, change)| *change).collect();
            self.follow(&self.cascades.tables[run[0].0].logged, &changes, 0)?;
        }
        Ok(())
    }

    fn follow(&mut self, edges: &[Edge], changes: &[Change<'_>], depth: usize) -> Result<()> {
        let runs = changes.chunk_by(|a, b| a.after().is_none() && b.after().is_none());
        for parents in runs.flat_map(|run| run.chunks(MOST_PARENTS)) {
            for edge in edges {
                let Some(action) = edge.action(parents[0]) else { continue };
                let table = &self.routes[edge.child].table.name;
                self.cascade(edge, action, parents, depth).map_err(|error| error.in_table(table))?;
            }
        }
        Ok(())
    }

    /// `parents` are deletes, or one update.
    fn cascade(
        &mut self,
        edge: &Edge,
        action: ReferentialAction,
        parents: &[Change<'_>],
        depth: usize,
    ) -> Result<()> {
        let Some(children) = self.find(edge, parents)? else { return Ok(()) };
        if depth == DEEPEST {
            return Err(Error::new(
                ErrorKind::Data,
                format_args!("a cascade goes more than {DEEPEST} rows deep"),
            )
            .with_fix("the target has rows that the source lacks: compare them with `wakeline verify`"));
        }
        let moved_to = parents[0].after().filter(|_| action == ReferentialAction::Cascade);
        let reference =
            moved_to.map(|parent| edge.reference(parent).flatten()).transpose().map_err(untranslatable)?;
        let deletes = action == ReferentialAction::Cascade && moved_to.is_none();
        let onward = &self.cascades.tables[edge.child].induced;
        // All are written before any cascades on, which could change one that is still to come.
        for is_written in [false, true].into_iter().filter(|is_written| !is_written || !onward.is_empty()) {
            let mut blocks = Blocks::new(|rows| {
                let mut updated = RowBlock::default();
                let changes: Vec<_> = if deletes {
                    rows.rows().map(|old| Change::Delete { old }).collect()
                } else {
                    rows.rows().for_each(|old| {
                        updated.push_with(|out| edge.redirect(old, reference.as_deref().map(Row), out))
                    });
                    rows.rows()
                        .zip(updated.rows())
                        .map(|(old, new)| Change::Update { old: Some(old), new })
                        .collect()
                };
                if is_written {
                    self.follow(onward, &changes, depth + 1)
                } else {
                    self.write(edge.child, &changes)
                }
            });
            let mut records = children.records(0..children.end());
            while records.advance()? {
                blocks.push(Row(records.current()))?;
            }
            blocks.flush()?;
        }
        Ok(())
    }

    fn find(&mut self, edge: &Edge, parents: &[Change<'_>]) -> Result<Option<Spool>> {
        let mut references = BTreeSet::new();
        for parent in parents {
            // No child refers to NULL, or to a value that its columns cannot hold.
            let reference = edge.reference(parent.subject()).map_err(untranslatable)?;
            references.extend(reference.ok().filter(|it| Row(it).cells().all(|cell| cell != Cell::Null)));
        }
        if references.is_empty() {
            return Ok(None);
        }
        let references: Vec<_> = references.iter().map(|cells| Row(cells)).collect();
        let mut spool = None;
        self.target.find(self.writer.binding(edge.child).handle, &edge.columns, &references, &mut |row| {
            spool.get_or_insert_with(|| Spool::new(self.folder, MEMORY_BYTES)).push(&[row.0])
        })?;
        Ok(spool)
    }

    fn write(&mut self, route: usize, changes: &[Change<'_>]) -> Result<()> {
        let items =
            changes.iter().map(|&change| Item { route: route as u32, transaction: 0, change, origin: None });
        self.writer.write_items(self.target, self.routes, items.collect())
    }
}

fn untranslatable(Misfit(reason): Misfit) -> Error {
    Error::new(ErrorKind::Data, format_args!("a change to its parent cascades to it, but {reason}")).with_fix(
        "give its columns the types of its parent's key, or drop it on the target to have it copied again",
    )
}
