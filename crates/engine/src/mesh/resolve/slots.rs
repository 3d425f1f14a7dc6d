//! The keys that one attempt works on: locked and read in sets, changed in memory, and written in sets.

use wakeline_core::contract::{Lock, Lookup, Operation, Step};
use wakeline_core::{Change, Error, ErrorKind, Result, Row};

use super::judge::State;
use super::{Lane, Store};
use crate::cells::Bytes;
use crate::subscription::is_refusal;

#[derive(Default)]
pub struct Slot {
    pub table: usize,
    pub key: Bytes,
    /// The key as its shadow row spells it.
    pub shadow_key: Option<Bytes>,
    pub stored: State,
    pub now: State,
    /// Whether another row takes a unique value of the stored row.
    pub yields: bool,
    /// Whether a write came that had not seen the one that was here.
    pub is_contested: bool,
    /// Whether a snapshot has the row. It may have been written by a merge that broke off before it looked for orphans.
    pub is_donated: bool,
    pub is_put_off: bool,
    /// Whether `stored` was not read, and has only a stamp and a key.
    pub is_presumed: bool,
}

#[derive(Default)]
pub struct Slots {
    pub all: Vec<Slot>,
    /// For each table, by every spelling of a key that has been met.
    by_key: Vec<foldhash::HashMap<Bytes, usize>>,
    /// In the order in which they were locked.
    pub tables: Vec<usize>,
}

/// The rows of a table, or of its shadow, with the index of the value that found each.
pub fn find(store: &mut dyn Store, lookup: Lookup<'_>) -> Result<Vec<(usize, Bytes)>> {
    let mut found = Vec::new();
    if !lookup.values.is_empty() {
        store.look_up(lookup, &mut |at, row| {
            found.push((at, row.0.into()));
            Ok(())
        })?;
    }
    Ok(found)
}

/// Reads keys, locking as an application does: first the row, then its shadow row.
pub fn read(
    store: &mut dyn Store,
    lane: &Lane,
    keys: &[Row<'_>],
    lock: Lock,
) -> Result<Vec<(State, Option<Bytes>)>> {
    let table = &lane.table;
    let unknown = State { counts: vec![Default::default(); table.counters.len()], ..State::default() };
    let mut states = vec![(unknown, None); keys.len()];
    let rows = Lookup { handle: lane.handle, columns: &table.layout.key, values: keys, lock, limit: None };
    for (at, row) in find(store, rows)? {
        states[at].0.row = Some(row);
    }
    let shadows = Lookup { handle: lane.shadow_handle, columns: &table.shadow.key, ..rows };
    store.look_up(shadows, &mut |at, row| {
        let (shadow, (state, key)) = (table.read_shadow(row)?, &mut states[at]);
        (state.mark, state.counts, *key) = (Some(shadow.mark), shadow.counts, Some(shadow.key.into()));
        Ok(())
    })?;
    // An absent row takes no lock, so it may have been inserted since. Its locked shadow row now holds it still.
    let is_late = |state: &State| state.row.is_none() && state.mark.is_some_and(|mark| !mark.deleted);
    let late: Vec<usize> = (0..keys.len()).filter(|&at| is_late(&states[at].0)).collect();
    let values: Vec<Row<'_>> = late.iter().map(|&at| keys[at]).collect();
    for (at, row) in find(store, Lookup { values: &values, ..rows })? {
        states[late[at]].0.row = Some(row);
    }
    for (state, _) in states.iter_mut().filter(|_| !table.counters.is_empty()) {
        if let Some(row) = &state.row {
            state.counts = table.counts(row)?;
        }
    }
    Ok(states)
}

impl Slot {
    pub fn new(table: usize, key: Bytes, stored: State, now: State) -> Self {
        Self { table, key, stored, now, ..Self::default() }
    }
}

impl Slots {
    /// For a slot that is never looked for by its key.
    pub fn add(&mut self, slot: Slot) {
        if self.all.last().is_none_or(|last| last.table != slot.table) && !self.tables.contains(&slot.table) {
            self.tables.push(slot.table);
        }
        self.all.push(slot);
    }
    pub fn of(&self, table: usize, key: &[u8]) -> &Slot {
        &self.all[self.by_key[table][key]]
    }

    /// The slot of each key. Keys that the database takes for equal share one, if it holds anything for them.
    pub fn hold(
        &mut self,
        store: &mut dyn Store,
        lanes: &[Lane],
        table: usize,
        keys: &[&[u8]],
    ) -> Result<Vec<usize>> {
        self.by_key.resize_with(lanes.len(), Default::default);
        let (lane, by_key) = (&lanes[table], &mut self.by_key[table]);
        let mut seen = foldhash::HashSet::default();
        let new =
            keys.iter().map(|key| Row(key)).filter(|key| !by_key.contains_key(key.0) && seen.insert(key.0));
        let new: Vec<Row<'_>> = new.collect();
        if !new.is_empty() {
            self.tables.extend(by_key.is_empty().then_some(table));
            let states =
                read(store, lane, &new, Lock::Exclusive).map_err(|error| error.in_table(&lane.table.name))?;
            for (asked, (stored, shadow_key)) in new.iter().zip(states) {
                let spelled =
                    stored.row.as_ref().map(|row| lane.table.key_of(row)).or_else(|| shadow_key.clone());
                let key = spelled.unwrap_or_else(|| asked.0.into());
                let respelled = (key != asked.0).then(|| asked.0.into());
                let at = *by_key.entry(key.clone()).or_insert_with(|| {
                    self.all.push(Slot { shadow_key, ..Slot::new(table, key, stored.clone(), stored) });
                    self.all.len() - 1
                });
                by_key.extend(respelled.map(|key| (key, at)));
            }
        }
        Ok(keys.iter().map(|&key| by_key[key]).collect())
    }

    /// Writes what has changed. Returns the database's refusal, if there is one; nothing is written then.
    pub fn write(&mut self, store: &mut dyn Store, lanes: &[Lane]) -> Result<Option<Error>> {
        let mut plans: foldhash::HashMap<usize, Plan> = Default::default();
        for slot in self.all.iter_mut().filter(|slot| slot.now != slot.stored) {
            let (table, key) = (&lanes[slot.table].table, slot.key.clone());
            let planned = plans.entry(slot.table).or_default().add(&lanes[slot.table], slot);
            planned.map_err(|error: Error| error.in_table(&table.name).at_key(table.show_key(&key)))?;
        }
        let mut sets: Vec<(usize, Operation, Vec<Change<'_>>)> = Vec::new();
        for (lane, plan) in self.tables.iter().filter_map(|table| Some((&lanes[*table], plans.get(table)?))) {
            plan.rows.arrange(lane.handle, &mut sets);
            plan.replaced.arrange(lane.stamped_handle, &mut sets);
            plan.shadows.arrange(lane.shadow_handle, &mut sets);
            plan.silenced.arrange(lane.shadow_handle, &mut sets);
        }
        let steps: Vec<Step<'_>> = sets
            .iter()
            .map(|(handle, operation, changes)| Step { handle: *handle, operation: *operation, changes })
            .collect();
        if steps.is_empty() {
            return Ok(None);
        }
        let is_exact = |counts: &[u64]| {
            counts.iter().zip(&steps).all(|(&count, step)| count == step.changes.len() as u64)
        };
        let refusal = match store.attempt(&steps) {
            Ok(counts) if is_exact(&counts) => return Ok(None),
            Ok(_) => Error::new(ErrorKind::Data, "the write did not touch exactly its one row"),
            Err(error) if is_refusal(&error) => error,
            Err(error) => return Err(error),
        };
        store.undo().map(|()| Some(refusal))
    }
}

/// The writes to one table and its shadow.
#[derive(Default)]
struct Plan {
    rows: Sets,
    /// Shadow rows that must be there with just these stamps.
    replaced: Sets,
    shadows: Sets,
    /// Shadow rows without their messages, which are for the change log alone.
    silenced: Sets,
}

/// In the order in which they are written, which frees unique values first.
#[derive(Default)]
struct Sets {
    deleted: Vec<Bytes>,
    yielding: Vec<Bytes>,
    respelled: Vec<(Bytes, Bytes)>,
    updated: Vec<Bytes>,
    inserted: Vec<Bytes>,
}

impl Plan {
    fn add(&mut self, lane: &Lane, slot: &mut Slot) -> Result<()> {
        let (table, stored, now) = (&lane.table, &slot.stored, &mut slot.now);
        now.row = now.row.take().map(|row| table.with_counts(row, &now.counts)).transpose()?;
        let respelled = now.row.as_ref().filter(|_| lane.keeps_spelling).map(|row| table.key_of(row));
        let key = respelled.as_ref().unwrap_or(&slot.key);
        match (stored.row.clone(), now.row.clone()) {
            (None, None) => {}
            (old, new) if old == new && !slot.is_presumed => {}
            (Some(old), Some(new)) if *key != slot.key => self.rows.respelled.push((old, new)),
            (Some(_), Some(new)) if !slot.yields => self.rows.updated.push(new),
            (Some(_), Some(new)) if !lane.splits_updates => self.rows.yielding.push(new),
            (old, new) => {
                self.rows.deleted.extend(old);
                self.rows.inserted.extend(new);
            }
        }
        let Some(mark) = now.mark.filter(|mark| Some(*mark) != stored.mark || mark.deleted) else {
            return Ok(());
        };
        let message = now.is_new.then(|| table.message(now.row.as_deref()));
        let shadow = table.shadow_row(key, &mark, &now.counts, message)?;
        if let Some(replaced) = stored.mark.filter(|_| slot.is_presumed) {
            self.replaced.deleted.push(table.shadow_row(key, &replaced, &[], None)?);
        }
        match &slot.shadow_key {
            None => self.shadows.inserted.push(shadow),
            Some(old) if old == key || !lane.keeps_spelling => self.shadows.updated.push(shadow),
            Some(old) => {
                self.shadows.respelled.push((table.shadow_row(old, &mark, &now.counts, None)?, shadow))
            }
        }
        if now.is_new {
            self.silenced.updated.push(table.shadow_row(key, &mark, &now.counts, None)?);
        }
        Ok(())
    }
}

impl Sets {
    fn arrange<'a>(&'a self, handle: usize, sets: &mut Vec<(usize, Operation, Vec<Change<'a>>)>) {
        let mut add = |operation, changes: Vec<Change<'a>>| {
            sets.extend((!changes.is_empty()).then_some((handle, operation, changes)));
        };
        let update = |new: &'a Bytes| Change::Update { old: None, new: Row(new) };
        add(Operation::Delete, self.deleted.iter().map(|old| Change::Delete { old: Row(old) }).collect());
        add(Operation::Update, self.yielding.iter().map(update).collect());
        for (old, new) in &self.respelled {
            add(Operation::Update, vec![Change::Update { old: Some(Row(old)), new: Row(new) }]);
        }
        add(Operation::Update, self.updated.iter().map(update).collect());
        add(Operation::Insert, self.inserted.iter().map(|new| Change::Insert { new: Row(new) }).collect());
    }
}
