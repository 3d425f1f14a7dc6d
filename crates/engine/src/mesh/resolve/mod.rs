//! Applying a peer's writes to one server, within its open transaction.
//!
//! Taking the writes one by one defines the result. A run of them is folded, judged against the
//! locked rows in memory, and written in sets. Where the database refuses that, because an
//! application took a key or a unique value meanwhile or because the order mattered, each half of
//! the run is tried on its own. Every start of a source's history kept its unique constraints, so
//! halving makes no collision where there was none.

mod judge;
mod orphans;
mod presume;
mod slots;
mod unique;

use std::collections::HashMap;

use wakeline_core::contract::{Lookup, Peer, Step};
use wakeline_core::{Error, ErrorKind, Result, Row};

use super::shadowed::Shadowed;
use super::version::{Stamp, Write, fold};
use crate::cells::Bytes;
pub use judge::{Clash, Kind, Side, State, Verdict};
pub use orphans::Reference;
use slots::{Slot, Slots};
pub use slots::{find, read};

/// How often one write is judged anew, in case it raced with an application's.
const TRIES: usize = 5;

/// The part of a [`Peer`] that resolution needs.
pub trait Store {
    fn look_up(
        &mut self,
        lookup: Lookup<'_>,
        take: &mut dyn FnMut(usize, Row<'_>) -> Result<()>,
    ) -> Result<()>;

    fn attempt(&mut self, steps: &[Step<'_>]) -> Result<Vec<u64>>;

    fn undo(&mut self) -> Result<()>;
}

impl Store for Box<dyn Peer> {
    fn look_up(
        &mut self,
        lookup: Lookup<'_>,
        take: &mut dyn FnMut(usize, Row<'_>) -> Result<()>,
    ) -> Result<()> {
        (**self).look_up(lookup, take)
    }

    fn attempt(&mut self, steps: &[Step<'_>]) -> Result<Vec<u64>> {
        (**self).attempt(steps)
    }

    fn undo(&mut self) -> Result<()> {
        (**self).undo()
    }
}

/// A table as one connection writes it.
#[derive(Clone)]
pub struct Lane {
    pub table: Shadowed,
    pub handle: usize,
    pub shadow_handle: usize,
    /// The shadow table once more, with the stamp as part of its key.
    pub stamped_handle: usize,
    /// Whether the database keeps its keys unique, and all its foreign keys lead to keys.
    pub can_presume: bool,
    /// The columns of each unique constraint, other than the key, whose holder can be looked up.
    pub uniques: Vec<Vec<usize>>,
    pub references: Vec<Reference>,
    /// Whether an update may be written as a delete and an insert without anyone noticing.
    pub splits_updates: bool,
    /// Whether keys that differ in their bytes differ for a reader.
    pub keeps_spelling: bool,
    pub generates_key: bool,
}

/// Which collisions wait for a person.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Asks {
    #[default]
    Never,
    /// Those that versions cannot decide.
    Unversioned,
    Always,
}

/// Who wins a collision.
#[derive(Clone, Debug, Default)]
pub struct Rule {
    pub preferred: Option<i64>,
    pub asks: Asks,
    /// By table and key: the origin that a person chose, and the latest version that they knew of.
    pub decisions: HashMap<(String, String), Stamp>,
}

#[derive(Clone, Debug)]
pub struct Collision {
    pub table: usize,
    pub key: Bytes,
    /// The table of the winning row, which for an orphan is its parent's.
    pub winner_table: usize,
    pub clash: Clash,
}

pub struct Resolver {
    pub lanes: Vec<Lane>,
    pub rule: Rule,
    /// This server's number, and that of the peer whose writes come.
    pub own: i64,
    pub peer: i64,
    /// For the caller to take and record. If one waits, the transaction must be rolled back.
    pub collisions: Vec<Collision>,
    /// How many writes of its own it has made.
    pub issued: u64,
    /// If set, a row that would contest a unique value is not written, and its key is added here.
    pub put_off: Option<foldhash::HashSet<Bytes>>,
    suspects: orphans::Suspects,
    /// The runs that are left before one is presumed again.
    caution: u32,
}

/// What is done to the keys of a run, once they are held.
pub trait Task: Sized {
    fn key(&self) -> (usize, &[u8]);

    fn run(tasks: &[Self], attempt: &mut Attempt<'_>, store: &mut dyn Store) -> Result<()>;
}

/// One try at a run, none of which counts unless the database takes it.
pub struct Attempt<'a> {
    pub resolver: &'a Resolver,
    pub slots: Slots,
    pub collisions: Vec<Collision>,
}

impl Rule {
    /// `oldest` is the lower of the two versions that collide.
    pub fn verdict(&self, table: &Shadowed, key: &[u8], oldest: i64, must_ask: bool) -> Verdict {
        let decision = || self.decisions.get(&(table.name.to_string(), table.show_key(key)));
        let asks = self.asks == Asks::Always || self.asks == Asks::Unversioned && oldest == 0;
        match (asks || must_ask).then(decision) {
            Some(Some(decision)) if oldest <= decision.version => Verdict::Keep(decision.origin),
            Some(_) => Verdict::Ask,
            None => self.preferred.map_or(Verdict::Latest, Verdict::Keep),
        }
    }
}

impl Resolver {
    pub fn new(lanes: Vec<Lane>, rule: Rule, own: i64, peer: i64) -> Self {
        Self {
            lanes,
            rule,
            own,
            peer,
            collisions: Vec::new(),
            issued: 0,
            caution: 0,
            put_off: None,
            suspects: Default::default(),
        }
    }

    pub fn resolve<T: Task>(&mut self, store: &mut dyn Store, tasks: &[T]) -> Result<()> {
        let Some(mut refusal) = self.attempt(store, tasks, false)? else { return Ok(()) };
        let [task] = tasks else {
            let (earlier, later) = tasks.split_at(tasks.len() / 2);
            return self.resolve(store, earlier).and_then(|()| self.resolve(store, later));
        };
        for tries in 1..=TRIES {
            let gives_up = tries == TRIES && refusal.kind() == ErrorKind::Duplicate;
            let Some(again) = self.attempt(store, tasks, gives_up)? else { return Ok(()) };
            refusal = again;
        }
        let (table, key) = (&self.lanes[task.key().0].table, task.key().1);
        let fix = "change the table so that it takes the row, and run again";
        Err(refusal.in_table(&table.name).at_key(table.show_key(key)).with_fix(fix))
    }

    /// Returns the database's refusal, if there is one. With `gives_up`, the rows yield to a
    /// constraint whose other row cannot be looked up.
    fn attempt<T: Task>(
        &mut self,
        store: &mut dyn Store,
        tasks: &[T],
        gives_up: bool,
    ) -> Result<Option<Error>> {
        let mut attempt = Attempt { resolver: self, slots: Slots::default(), collisions: Vec::new() };
        T::run(tasks, &mut attempt, store)?;
        if gives_up {
            attempt.give_up_rows();
        }
        attempt.settle_unique_values(store)?;
        attempt.announce_generations();
        let Attempt { mut slots, mut collisions, .. } = attempt;
        if let Some(refusal) = slots.write(store, &self.lanes)? {
            return Ok(Some(refusal));
        }
        if let Some(put_off) = &mut self.put_off {
            let keys = tasks.iter().map(Task::key).filter(|&(table, key)| slots.of(table, key).is_put_off);
            put_off.extend(keys.map(|(_, key)| key.into()));
            collisions.retain(|it| !slots.of(it.table, &it.key).is_put_off);
        }
        self.collisions.append(&mut collisions);
        self.issued += slots.all.iter().filter(|slot| slot.now.is_new).count() as u64;
        self.suspect(store, &slots).map(|()| None)
    }
}

impl Attempt<'_> {
    /// The slot of each key. Tables are locked in the order in which the source's application wrote them.
    pub fn hold<'k>(
        &mut self,
        store: &mut dyn Store,
        keys: impl Iterator<Item = (usize, &'k [u8])>,
    ) -> Result<Vec<usize>> {
        let (mut order, mut by_table, mut count) =
            (Vec::new(), foldhash::HashMap::<_, (Vec<_>, Vec<_>)>::default(), 0);
        for (table, key) in keys {
            let (places, keys) = by_table.entry(table).or_default();
            order.extend(places.is_empty().then_some(table));
            places.push(count);
            keys.push(key);
            count += 1;
        }
        let mut slots = vec![0; count];
        for table in order {
            let (places, keys) = &by_table[&table];
            let held = self.slots.hold(store, &self.resolver.lanes, table, keys)?;
            places.iter().zip(held).for_each(|(&place, slot)| slots[place] = slot);
        }
        Ok(slots)
    }

    pub fn record(&mut self, slot: usize, clash: Clash) {
        let Slot { table, key, .. } = &self.slots.all[slot];
        self.collisions.push(Collision { table: *table, key: key.clone(), winner_table: *table, clash });
    }

    /// A write that began a generation here must reach the peers, even if a later one has replaced it.
    fn announce_generations(&mut self) {
        let own = self.resolver.own;
        for Slot { stored, now, .. } in self.slots.all.iter_mut().filter(|slot| !slot.now.counts.is_empty()) {
            let generation = now.mark().generation;
            if generation.origin == own && generation > stored.mark().generation && !now.is_new {
                now.rewrite(own, now.mark().stamp, true);
            }
        }
    }
}

impl Task for Write {
    fn key(&self) -> (usize, &[u8]) {
        (self.table, &self.key)
    }

    fn run(writes: &[Self], attempt: &mut Attempt<'_>, store: &mut dyn Store) -> Result<()> {
        let (folded, Resolver { lanes, rule, own, .. }) = (fold(writes), attempt.resolver);
        let slots = attempt.hold(store, folded.iter().map(|write| write.key()))?;
        for (write, at) in folded.iter().zip(slots) {
            let (lane, Slot { key, now, is_contested, .. }) =
                (&lanes[write.table], &mut attempt.slots.all[at]);
            *is_contested |=
                !write.creates && !write.mark.resolved && write.mark.replaced != now.mark().stamp;
            let verdict = |kind, held: &State| {
                // Two servers that issued one key mean two things by it.
                let is_first = write.mark.replaced == Stamp::default();
                let must_ask = lane.generates_key && kind == Kind::InsertInsert && is_first;
                let oldest = write.mark.stamp.min(held.mark().stamp).version;
                rule.verdict(&lane.table, key, oldest, must_ask)
            };
            if let Some(clash) = now.judge(write, *own, verdict) {
                attempt.record(at, clash);
            }
        }
        Ok(())
    }
}
