//! Rows whose parent was deleted on another server at the same time.
//!
//! Writes pass by the database's foreign keys, and these are looked at only once a source's
//! transaction is complete. The server whose delete of a parent stands had no child of it then, so
//! it sees each child arrive and finds the parent's tombstone. It removes the child, by a write of
//! its own. A later write to that orphan may come when the tombstone is purged, but it has not seen
//! the removal, and is known by that. A row that had no parent on its own server either is that application's affair, and stays.

use std::collections::BTreeMap;

use wakeline_core::contract::{Lock, Lookup};
use wakeline_core::{Cell, Result, Row};

use super::judge::{Clash, Kind, Side};
use super::slots::{Slot, Slots, find};
use super::{Attempt, Collision, Resolver, Store, Task};
use crate::cells::{self, Bytes, pick_comparable};
use crate::mesh::version::Mark;

/// The most orphans that are read at once.
const BLOCK: usize = 1000;

/// A foreign key to another two-way table.
#[derive(Clone, Debug)]
pub struct Reference {
    pub columns: Vec<usize>,
    pub parent: usize,
    /// If these are the parent's key, in its order.
    pub parent_columns: Vec<usize>,
    pub sets_null: bool,
}

/// By table and reference: the values that had no parent when they were last looked up.
pub type Suspects = BTreeMap<(usize, usize), Values>;

/// Each with whether a contested row has it.
type Values = BTreeMap<Bytes, bool>;

struct Orphan {
    table: usize,
    reference: usize,
    key: Bytes,
    /// The parent's tombstone.
    deletion: Mark,
}

impl Slot {
    /// What the row refers to, unless it is known to have its parent.
    fn reference(&self, columns: &[usize]) -> Option<Bytes> {
        if self.is_donated {
            pick_comparable(self.now.row.as_ref()?, columns)
        } else {
            self.new_value(columns)
        }
    }
}

impl Resolver {
    /// Looks for the parents of the rows just written, and for the children of those that it removed itself.
    pub(super) fn suspect(&mut self, store: &mut dyn Store, slots: &Slots) -> Result<()> {
        let removed: Vec<_> =
            slots.all.iter().filter(|slot| slot.now.is_new && slot.now.row.is_none()).collect();
        for (table, lane) in self.lanes.iter().enumerate() {
            let is_written = slots.tables.contains(&table);
            for (at, reference) in lane.references.iter().enumerate() {
                let children = slots.all.iter().take_while(|_| is_written).filter(|slot| slot.table == table);
                let mut values = Values::new();
                for (slot, value) in
                    children.filter_map(|slot| Some((slot, slot.reference(&reference.columns)?)))
                {
                    *values.entry(value).or_default() |= slot.is_contested;
                }
                for parent in removed.iter().filter(|slot| slot.table == reference.parent) {
                    let layout = &self.lanes[parent.table].table;
                    let row = parent.stored.row.clone().unwrap_or_else(|| layout.row_of(&parent.key));
                    let value =
                        pick_comparable(&row, &reference.parent_columns).filter(|it| Row(it).is_whole());
                    values.extend(value.map(|value| (value, true)));
                }
                let orphaned = self.orphaned(store, reference, &values)?;
                if !orphaned.is_empty() {
                    let suspects = self.suspects.entry((table, at)).or_default();
                    orphaned
                        .into_keys()
                        .for_each(|value| *suspects.entry(value.clone()).or_default() |= values[&value]);
                }
            }
        }
        Ok(())
    }

    /// Those of `values` whose parent is gone, with its tombstone. The others' parents are locked.
    fn orphaned(
        &self,
        store: &mut dyn Store,
        reference: &Reference,
        values: &Values,
    ) -> Result<BTreeMap<Bytes, Mark>> {
        let parent = &self.lanes[reference.parent];
        let rows: Vec<Row<'_>> = values.keys().map(|value| Row(value)).collect();
        let (handle, columns) = (parent.handle, &reference.parent_columns[..]);
        let lookup = Lookup { handle, columns, values: &rows, lock: Lock::Share, limit: None };
        let mut has_parent = vec![false; rows.len()];
        if !rows.is_empty() {
            store.look_up(lookup, &mut |at, _| {
                has_parent[at] = true;
                Ok(())
            })?;
        }
        let missing: Vec<Row<'_>> =
            rows.iter().zip(has_parent).filter(|(_, has)| !has).map(|(row, _)| *row).collect();
        let has_tombstones = columns == parent.table.layout.key;
        let certain = missing.iter().filter(|value| !has_tombstones || values[value.0]);
        let mut orphaned: BTreeMap<Bytes, Mark> =
            certain.map(|value| (value.0.into(), Mark::default())).collect();
        if !has_tombstones {
            return Ok(orphaned);
        }
        let (handle, columns) = (parent.shadow_handle, &parent.table.shadow.key[..]);

        for (at, row) in
            find(store, Lookup { handle, columns, values: &missing, lock: Lock::None, limit: None })?
        {
            let mark = parent.table.read_shadow(Row(&row))?.mark;
            if mark.deleted && (mark.stamp.origin != self.peer || mark.resolved) {
                orphaned.insert(missing[at].0.into(), mark);
            }
        }
        Ok(orphaned)
    }

    /// Removes some of the orphans. Returns false once there are none.
    pub fn remove_orphans(&mut self, store: &mut dyn Store) -> Result<bool> {
        let Some(((table, at), suspects)) = self.suspects.pop_first() else { return Ok(false) };
        let (lane, reference) = (&self.lanes[table], &self.lanes[table].references[at]);
        let orphaned: Vec<(Bytes, Mark)> = self.orphaned(store, reference, &suspects)?.into_iter().collect();
        let values: Vec<Row<'_>> = orphaned.iter().map(|(value, _)| Row(value)).collect();
        let (handle, columns) = (lane.handle, &reference.columns[..]);
        let found = find(
            store,
            Lookup { handle, columns, values: &values, lock: Lock::Exclusive, limit: Some(BLOCK) },
        )?;
        let orphan = |(value, row): &(usize, Bytes)| Orphan {
            table,
            reference: at,
            key: lane.table.key_of(row),
            deletion: orphaned[*value].1,
        };
        let orphans: Vec<Orphan> = found.iter().map(orphan).collect();
        if orphans.len() == BLOCK {
            self.suspects.insert((table, at), suspects);
        }
        if !orphans.is_empty() {
            self.resolve(store, &orphans)?;
        }
        Ok(true)
    }
}

impl Task for Orphan {
    fn key(&self) -> (usize, &[u8]) {
        (self.table, &self.key)
    }

    fn run(orphans: &[Self], attempt: &mut Attempt<'_>, store: &mut dyn Store) -> Result<()> {
        let Resolver { lanes, rule, own, .. } = attempt.resolver;
        for (orphan, at) in orphans.iter().zip(attempt.hold(store, orphans.iter().map(Self::key))?) {
            let (lane, now) = (&lanes[orphan.table], &mut attempt.slots.all[at].now);
            let Some(row) = now.row.as_ref().filter(|_| !now.is_new) else { continue };
            let Reference { columns, parent, sets_null, .. } = &lane.references[orphan.reference];
            let nulls = cells::join(columns.iter().map(|_| Cell::Null));
            let kept = sets_null.then(|| cells::splice(row, columns, &nulls));
            let verdict = rule.verdict(&lane.table, &orphan.key, now.mark().stamp.version, false);
            let clash = Clash::new(
                Kind::Orphan,
                verdict,
                true,
                Side { mark: orphan.deletion, row: None },
                now.side(),
            );
            now.overrule(*own, kept);
            let (table, key) = (orphan.table, orphan.key.clone());
            attempt.collisions.push(Collision { table, key, winner_table: *parent, clash });
        }
        Ok(())
    }
}
