//! Taking from a source's change log the writes that it made itself, and its notes.
//!
//! What two-way replication applied there is in the log too, and is passed over: each peer gets
//! every write from the server that made it.

use std::collections::HashMap;
use std::sync::Arc;

use wakeline_core::{Change, Offset, Registration, Result, Row, TableName};
use wakeline_log::{Checkpoint, Entry};

use super::delivery::Delivery;
use super::legs::Leg;
use super::notes::{DirectionNote, KIND, Note, ORIGIN, ServerNote};
use super::pairing::{Pairing, announced};
use super::version::Write;
use crate::cells;
use crate::own_table::{document, text};

/// A leg whose stream cannot be trusted, and why.
pub type Break = (usize, String);

#[derive(Clone)]
enum Role {
    Rows(usize),
    /// With the order of its cells, where that is not the usual one.
    Shadow(usize, Option<Vec<usize>>),
    /// Rows that are not laid out as the leg's.
    Changed(usize, String),
    Notes,
    Other,
}

pub struct Reading<'a> {
    legs: &'a [Leg],
    /// For each leg: up to where its writes came by a merge.
    starts: Vec<Offset>,
    /// The least of those. What earlier notes ask for came by the merge, or is of a history that is gone.
    merged: Offset,
    /// Up to where all was applied before.
    resumes_after: Offset,
    /// For each table: its leg, and whether it is the shadow.
    tables: HashMap<TableName, (usize, bool)>,
    notes: TableName,
    /// By the address of the registration, which is kept.
    roles: foldhash::HashMap<usize, (Arc<Registration>, Role)>,
    pairing: Pairing,
    /// Of the last context.
    offset: Offset,
    is_applied: bool,
}

impl<'a> Reading<'a> {
    pub fn new(
        legs: &'a [Leg],
        starts: Vec<Offset>,
        resumes_after: Offset,
        notes: TableName,
        pairing: Pairing,
    ) -> Self {
        let names = |(at, leg): (usize, &Leg)| {
            [(leg.source.name.clone(), (at, false)), (leg.shadow.clone(), (at, true))]
        };
        let (tables, roles) = (legs.iter().enumerate().flat_map(names).collect(), Default::default());
        Self {
            legs,
            merged: starts.iter().copied().min().unwrap_or_default(),
            starts,
            resumes_after,
            tables,
            notes,
            roles,
            pairing,
            offset: resumes_after,
            is_applied: false,
        }
    }

    pub fn take(&mut self, entry: Entry<'_>, delivery: &mut Delivery<'_>) -> Result<Option<Break>> {
        match entry {
            Entry::Context(context) => {
                // A source that reveals no commits still shows where Wakeline's transactions begin and end.
                let is_applied = context.origin == ORIGIN;
                let broken =
                    if is_applied == self.is_applied { None } else { self.end_transaction(delivery)? };
                (self.offset, self.is_applied) = (context.offset, is_applied);
                Ok(broken)
            }
            Entry::Commit { sequence, offset, proof, time } => {
                let broken = self.end_transaction(delivery)?;
                let position = wakeline_core::Position { offset, proof: proof.into() };
                delivery.passed(Checkpoint { sequence, position, time });
                Ok(broken)
            }
            _ if self.offset <= self.resumes_after => Ok(None),
            Entry::Change(registration, change) => self.change(registration, change, delivery),
            Entry::Truncate(emptied) => Ok(emptied.iter().find_map(|it| self.broken(it, "it was truncated"))),
            Entry::Interruption(registration, cause) => Ok(self.broken(registration, cause)),
        }
    }

    fn broken(&self, registration: &Registration, cause: &str) -> Option<Break> {
        let (at, _) = *self.tables.get(&registration.table)?;
        (self.offset > self.starts[at]).then(|| (at, cause.into()))
    }

    fn role(&mut self, registration: &Arc<Registration>) -> Role {
        let Registration { table, layout, .. } = &**registration;
        let find = || match self.tables.get(table) {
            Some(&(at, false)) => self.legs[at]
                .source
                .layout
                .difference(layout)
                .map_or(Role::Rows(at), |how| Role::Changed(at, how)),
            Some(&(at, true)) => {
                let wanted = self.legs[at].source.shadow.names();
                match wanted.map(|name| layout.names().position(|it| it == name)).collect::<Option<Vec<_>>>()
                {
                    Some(order) => {
                        Role::Shadow(at, Some(order).filter(|it| !it.iter().copied().eq(0..it.len())))
                    }
                    None => Role::Changed(at, "its counters have changed".into()),
                }
            }
            None if *table == self.notes => Role::Notes,
            None => Role::Other,
        };
        self.roles
            .entry(Arc::as_ptr(registration).addr())
            .or_insert_with(|| (registration.clone(), find()))
            .1
            .clone()
    }

    fn change(
        &mut self,
        registration: &Arc<Registration>,
        change: Change<'_>,
        delivery: &mut Delivery<'_>,
    ) -> Result<Option<Break>> {
        let (role, legs, offset) = (self.role(registration), self.legs, self.offset);
        let mut sink = |write: Write| delivery.write(&legs[write.table], write, offset);
        match (role, change.after()) {
            (Role::Rows(at) | Role::Shadow(at, _) | Role::Changed(at, _), _) if offset <= self.starts[at] => {
            }
            (Role::Changed(at, how), _) => return Ok(Some((at, how))),
            (Role::Rows(at), _) if !self.is_applied => {
                let is_whole = self.pairing.change(at, &legs[at].source, change, &mut sink)?;
                return Ok((!is_whole).then(|| (at, "a change did not log its whole row".into())));
            }
            (Role::Shadow(at, order), Some(row)) => {
                let (table, ordered) = (&legs[at].source, order.map(|order| cells::pick(row.0, &order)));
                let row = ordered.as_deref().map_or(row, Row);
                if !self.is_applied {
                    self.pairing.shadow(at, table, &table.read_shadow(row)?, &mut sink)?;
                } else if table.has_message(row) {
                    announced(at, table, table.read_shadow(row)?)?.into_iter().try_for_each(sink)?;
                }
            }
            (Role::Notes, _) if offset <= self.merged => {}
            (Role::Notes, Some(row)) => {
                let (codec, layout) = (delivery.source_codec, &registration.layout);
                match &*text(codec, layout, row, KIND)? {
                    ServerNote::KIND => delivery.probed(document::<ServerNote>(codec, layout, row)?.probe)?,
                    DirectionNote::KIND => delivery.told(&document(codec, layout, row)?),
                    _ => {}
                }
            }
            _ => {}
        }
        Ok(None)
    }

    fn end_transaction(&mut self, delivery: &mut Delivery<'_>) -> Result<Option<Break>> {
        let (legs, offset) = (self.legs, self.offset);
        let mut sink = |write: Write| delivery.write(&legs[write.table], write, offset);
        let unshadowed = self.pairing.finish(|at| &legs[at].source, &mut sink)?;
        delivery.end_transaction(offset);
        Ok(unshadowed.map(|at| (at, "a row changed without firing its shadow triggers".into())))
    }
}
