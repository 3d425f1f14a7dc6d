//! Two rows that want one value of a unique constraint. The greater version keeps it; the other
//! row is deleted by a write of this server's.

use wakeline_core::contract::{Lock, Lookup};
use wakeline_core::{Result, Row};

use super::judge::{Clash, Kind, Side};
use super::slots::{Slot, find};
use super::{Attempt, Resolver, Store};
use crate::cells::{Bytes, pick_comparable};

impl Slot {
    /// What the row now has in `columns`, unless the database has it there already.
    pub fn new_value(&self, columns: &[usize]) -> Option<Bytes> {
        let value = pick_comparable(self.now.row.as_ref()?, columns)?;
        let stored = self.stored.row.as_ref().and_then(|row| pick_comparable(row, columns));
        (stored.as_ref() != Some(&value)).then_some(value)
    }
}

impl Attempt<'_> {
    pub(super) fn settle_unique_values(&mut self, store: &mut dyn Store) -> Result<()> {
        let lanes = &self.resolver.lanes;
        for table in self.slots.tables.clone() {
            lanes[table]
                .uniques
                .iter()
                .try_for_each(|columns| self.settle_constraint(store, table, columns))?;
        }
        Ok(())
    }

    fn settle_constraint(&mut self, store: &mut dyn Store, table: usize, columns: &[usize]) -> Result<()> {
        let lane = &self.resolver.lanes[table];
        let own = self.slots.all.iter().enumerate().filter(|(_, slot)| slot.table == table);
        let (takers, wanted): (Vec<usize>, Vec<Bytes>) =
            own.filter_map(|(at, slot)| Some((at, slot.new_value(columns)?))).unzip();
        let values: Vec<Row<'_>> = wanted.iter().map(|value| Row(value)).collect();
        let lookup =
            Lookup { handle: lane.handle, columns, values: &values, lock: Lock::Exclusive, limit: None };
        let found = find(store, lookup)?;
        let keys: Vec<Bytes> = found.iter().map(|(_, row)| lane.table.key_of(row)).collect();
        let holders = self.hold(store, keys.iter().map(|key| (table, &key[..])))?;
        let pairs = || found.iter().map(|(at, _)| takers[*at]).zip(holders.iter().copied());
        // A row that finds itself has only respelled its value.
        let respelled: foldhash::HashSet<usize> = pairs().filter(|(a, b)| a == b).map(|(at, _)| at).collect();
        for (taker, holder) in pairs().filter(|(a, b)| a != b) {
            let slot = &self.slots.all[holder];
            let has_value = slot.now.row.as_ref().and_then(|row| pick_comparable(row, columns)).is_some();
            if !has_value || slot.new_value(columns).is_some() && !respelled.contains(&holder) {
                self.slots.all[holder].yields = true;
            } else if self.resolver.put_off.is_some() {
                let slot = &mut self.slots.all[taker];
                (slot.now, slot.is_put_off) = (slot.stored.clone(), true);
            } else if self.slots.all[taker].now.row.is_some() {
                self.contest(taker, holder);
            }
        }
        Ok(())
    }

    fn contest(&mut self, taker: usize, holder: usize) {
        let Resolver { lanes, rule, own, peer, .. } = self.resolver;
        // Rows that are older than their shadow table count as their server's.
        let side = |at: usize, server: i64| {
            let mut side = self.slots.all[at].now.side();
            if side.mark.stamp.origin == 0 {
                side.mark.stamp.origin = server;
            }
            side
        };
        let (first, second) = (side(taker, *peer), side(holder, *own));
        let Slot { table, key, .. } = &self.slots.all[taker];
        let oldest = first.mark.stamp.min(second.mark.stamp).version;
        let verdict = rule.verdict(&lanes[*table].table, key, oldest, false);
        let taker_wins = verdict.favours(&first.mark, &second.mark);
        self.record(taker, Clash::new(Kind::Unique, verdict, taker_wins, first, second));
        self.slots.all[if taker_wins { holder } else { taker }].now.overrule(*own, None);
    }

    pub(super) fn give_up_rows(&mut self) {
        let Resolver { lanes, rule, own, .. } = self.resolver;
        for at in 0..self.slots.all.len() {
            let Slot { table, key, stored, now, .. } = &mut self.slots.all[at];
            if now.row.is_some() && now.row != stored.row {
                let verdict = rule.verdict(&lanes[*table].table, key, now.mark().stamp.version, false);
                let clash = Clash::new(Kind::Unique, verdict, true, Side::default(), now.side());
                now.overrule(*own, None);
                self.record(at, clash);
            }
        }
    }
}
