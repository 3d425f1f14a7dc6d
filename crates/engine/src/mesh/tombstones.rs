//! Finding and deleting the shadow rows of deleted keys.

use wakeline_core::contract::{Lock, Lookup, Operation, Step};
use wakeline_core::{Change, Result, Row, Value};

use super::resolve::{Lane, Store};
use super::version::{Mark, Stamp};
use crate::cells::{self, Bytes};

/// The most that are listed at once.
pub const MOST: usize = 50_000;

pub struct Tombstone {
    table: usize,
    key: Bytes,
    stamp: Stamp,
}

pub fn list(store: &mut dyn Store, lanes: &[Lane]) -> Result<Vec<Tombstone>> {
    let mut tombstones = Vec::new();
    for (at, Lane { table, shadow_handle, .. }) in lanes.iter().enumerate() {
        let column = table.shadow.names().position(|name| name == "deleted").expect("a shadow table has it");
        let (mut one, limit) = (Vec::new(), Some(MOST - tombstones.len()));
        cells::put(table.codec, &table.shadow.columns[column], Value::Int(1), &mut one)?;
        let lookup = Lookup {
            handle: *shadow_handle,
            columns: &[column],
            values: &[Row(&one)],
            lock: Lock::None,
            limit,
        };
        store.look_up(lookup, &mut |_, row| {
            let shadow = table.read_shadow(row)?;
            tombstones.push(Tombstone { table: at, key: shadow.key.into(), stamp: shadow.mark.stamp });
            Ok(())
        })?;
        if tombstones.len() == MOST {
            break;
        }
    }
    Ok(tombstones)
}

pub fn floor(tombstones: &[Tombstone]) -> Option<i64> {
    tombstones.iter().map(|tombstone| tombstone.stamp.version).max()
}

/// Deletes those of `tombstones` that have not been replaced.
pub fn remove(store: &mut dyn Store, lanes: &[Lane], tombstones: &[Tombstone]) -> Result<()> {
    for tombstones in tombstones.chunk_by(|a, b| a.table == b.table) {
        let Lane { table, stamped_handle, .. } = &lanes[tombstones[0].table];
        let row = |it: &Tombstone| {
            table.shadow_row(&it.key, &Mark { stamp: it.stamp, ..Mark::default() }, &[], None)
        };
        let rows = tombstones.iter().map(row).collect::<Result<Vec<_>>>()?;
        let changes: Vec<_> = rows.iter().map(|row| Change::Delete { old: Row(row) }).collect();
        store.attempt(&[Step {
            handle: *stamped_handle,
            operation: Operation::Delete,
            changes: &changes,
        }])?;
    }
    Ok(())
}
