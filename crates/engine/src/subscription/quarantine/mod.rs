//! Setting aside the changes that a target cannot take, so that the rest flows on.
//!
//! A change that is set aside holds both its keys, and every later change to a held key is set aside
//! too. So each row of the target stays in a state that it had on the source, and what is kept for
//! it is all that has happened since, in order. Changes are kept as the source logged them, so that
//! a mended map can take them, and are committed with the position that passes them.

mod copy;
mod settle;
mod store;

use std::collections::{BTreeMap, HashMap};

use bytesize::ByteSize;
use wakeline_core::contract::Target;
use wakeline_core::{Cell, Change, Error, ErrorKind, Finding, ForeignKey, Micros, Result, Row};
use xxhash_rust::xxh3::Xxh3Default;

use super::Subscription;
use super::apply::Halt;
use super::ledger::Ledger;
use super::plan::{Action, Route, or_finding};
use super::session::Session;
use super::write::Item;
use crate::cascades::cascading_keys;
use crate::model::OnError;
pub use copy::copy;
pub use settle::{Quarantined, Settlement};
pub use store::teardown;
use store::{Entry, Store};

const MOST_CHANGES: usize = 10_000;
const MOST_BYTES: ByteSize = ByteSize::mib(32);

/// What an item was on the source.
#[derive(Clone, Copy)]
pub struct Origin<'a> {
    /// Rises from item to item, from 0 with each [`Quarantine`].
    pub ordinal: u64,
    pub change: Change<'a>,
    pub time: Micros,
    pub transaction: u64,
    /// Why it could not be mapped. The item then holds nothing that could be written.
    pub misfit: Option<&'a str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Policy {
    Stop,
    /// Changes still queue behind those that were set aside under another policy.
    Queue,
    Keep,
}

pub struct Quarantine {
    store: Store,
    /// One for each route.
    policies: Vec<Policy>,
    /// By their numbers, with their routes.
    entries: BTreeMap<u64, (usize, Entry)>,
    bytes: usize,
    /// What an ordinal is added to.
    base: u64,
    /// By route: the lowest number that holds each key.
    held: HashMap<usize, foldhash::HashMap<u128, u64>>,
    /// The numbers that are still to be stored, and to be removed from the store.
    added: Vec<u64>,
    removed: Vec<u64>,
}

/// Held in a key's place where strings that differ may be one key, and a change that frees one is set aside.
const ANY_NEW_KEY: u128 = 0;

impl Subscription<'_> {
    pub fn policy(&self, route: &Route, ledger: &Ledger) -> Policy {
        match self.spec.on_error {
            _ if route.action != Action::Follow || ledger.is_scratch => Policy::Stop,
            OnError::Quarantine if self.obstacle(route).is_none() => Policy::Keep,
            _ if ledger.table(&route.record).is_some_and(|record| record.quarantined > 0) => Policy::Queue,
            _ => Policy::Stop,
        }
    }

    /// Why a route's changes cannot be set aside.
    fn obstacle(&self, Route { projection, mapping, source, .. }: &Route) -> Option<String> {
        let programs =
            projection.outputs.iter().filter_map(|output| output.program()).chain(&projection.filter);
        let mut read =
            programs.flat_map(|program| &program.reads).map(|&at| &mapping.source.columns[at].name);
        let logs_cascades = self.connectors().is_ok_and(|[from, _]| from.traits().logs_cascades);
        if projection.ccd.is_some() {
            Some("a CCD table's readers would pass the place of a change that came late".into())
        } else if let Some(name) = read.find(|&name| projection.excluded.contains(name)) {
            Some(format!("trying it again would need the excluded column {name} on the target"))
        } else {
            let key = cascading_keys(&source.captured.table).next().filter(|_| !logs_cascades)?;
            Some(format!("the cascades of its {key} are not logged, and would pass it by"))
        }
    }

    pub fn quarantine_findings(&self, routes: &[Route], target: &mut dyn Target) -> Result<Vec<Finding>> {
        let mut findings = Vec::new();
        for route in routes.iter().filter(|_| self.spec.on_error == OnError::Quarantine) {
            // An account that may not write learns so from the target's own check.
            let on_target = or_finding(enforced_cascade(route, target), &mut Vec::new())?.flatten();
            let Some(obstacle) = self.obstacle(route).or(on_target) else { continue };
            let problem = format!("a change that fails still stops the subscription: {obstacle}");
            let fix = "give the table a subscription of its own, if it must not hold up the others";
            findings.push(Finding::warning(problem, fix).in_table(&route.table.name));
        }
        Ok(findings)
    }
}

/// An obstacle too: a row that is held back stays with its old parent, whose cascade would take it along.
fn enforced_cascade(
    route @ Route { table, outline, .. }: &Route,
    target: &mut dyn Target,
) -> Result<Option<String>> {
    // A table that was just created gets its keys after it was described.
    let is_new = |key: &&ForeignKey| table.foreign_keys.iter().all(|known| known.parent != key.parent);
    let mut keys = cascading_keys(table).chain(cascading_keys(outline).filter(is_new)).peekable();
    if keys.peek().is_none() || matches!(route.action, Action::Create(_)) {
        return Ok(None);
    }
    let parents = target.bind(route.destination())?.parents;
    let key = keys.find(|key| parents.contains(&key.parent));
    Ok(key.map(|key| {
        format!("the target enforces its {key}, whose cascades would reach a row that is held back")
    }))
}

impl Quarantine {
    /// Nothing, if no route needs one. No transaction may be open, and none is left open.
    pub fn open(session: &mut Session<'_>) -> Result<Option<Self>> {
        let Session { subscription, target, ledger, routes, .. } = session;
        let mut policies: Vec<_> = routes.iter().map(|route| subscription.policy(route, ledger)).collect();
        if policies.iter().all(|&policy| policy == Policy::Stop) {
            return Ok(None);
        }
        let store = Store::open(subscription, &mut **target, ledger)?;
        for (policy, route) in policies.iter_mut().zip(&*routes) {
            if *policy == Policy::Keep && enforced_cascade(route, &mut **target)?.is_some() {
                *policy = Policy::Queue;
            }
        }
        let (stored, (entries, held, added, removed)) = (store.read(&mut **target)?, Default::default());
        let base = stored.iter().map(|(number, _)| number + 1).max().unwrap_or(0);
        let mut quarantine = Self { store, policies, entries, bytes: 0, base, held, added, removed };
        // A new copy, or the end of a table's replication, has made the others moot.
        let is_kept = |table: &str| ledger.table(table).is_some_and(|record| record.quarantined > 0);
        for (number, entry) in stored {
            match routes
                .iter()
                .position(|route| route.record == entry.table)
                .filter(|_| is_kept(&entry.table))
            {
                Some(at) => quarantine.hold(number, at, &routes[at], entry),
                None => quarantine.removed.push(number),
            }
        }
        quarantine.store.remove(&mut **target, &std::mem::take(&mut quarantine.removed))?;
        session.commit_durably().map(|()| Some(quarantine))
    }

    /// A live table whose changes can no longer be tried again.
    pub fn void(&self, Session { routes, ledger, .. }: &Session<'_>) -> Option<Halt> {
        let mut live = routes.iter().enumerate().filter(|(_, route)| route.action == Action::Follow);
        live.find_map(|(at, route)| {
            let expected =
                ledger.table(&route.record).map(|record| record.quarantined).filter(|&count| count > 0)?;
            let layout = store::mark(&route.mapping.source);
            let cause = if self.of(at).any(|(_, entry)| entry.layout != layout) {
                "its columns changed while some of its changes were in quarantine"
            } else if self.of(at).count() as u64 != expected {
                "changes are missing from its quarantine"
            } else {
                return None;
            };
            Some(Halt::Void { record: route.record.clone(), cause: cause.into() })
        })
    }

    fn of(&self, route: usize) -> impl Iterator<Item = (u64, &Entry)> {
        self.entries
            .iter()
            .filter(move |(_, (at, _))| *at == route)
            .map(|(number, (_, entry))| (*number, entry))
    }

    /// Sets aside the items that cannot be mapped or must queue. Gives the others, unless those are all.
    pub fn sift<'a>(&mut self, routes: &[Route], items: &[Item<'a>]) -> Result<Option<Vec<Item<'a>>>> {
        let mut rest: Option<Vec<Item<'a>>> = None;
        for (done, &item) in items.iter().enumerate() {
            let at = item.route as usize;
            match item.origin {
                Some(origin) if self.must_queue(at, routes, origin) => self.add(at, routes, origin, None)?,
                Some(&Origin { misfit: Some(misfit), change, .. }) => {
                    let Route { table, mapping, .. } = &routes[at];
                    let refusal = Error::new(ErrorKind::Data, misfit)
                        .in_table(&table.name)
                        .at_key(mapping.show_source_key(change.subject()))
                        .with_fix("give the column a rule or a type that holds the value");
                    self.keep(routes, item, refusal)?;
                }
                _ => {
                    rest.iter_mut().for_each(|rest| rest.push(item));
                    continue;
                }
            }
            rest.get_or_insert_with(|| items[..done].to_vec());
        }
        Ok(rest)
    }

    /// Sets aside an item that the target has refused, or gives the refusal back.
    pub fn keep(&mut self, routes: &[Route], item: Item<'_>, refusal: Error) -> Result<()> {
        match item.origin.filter(|_| self.policies[item.route as usize] == Policy::Keep) {
            Some(origin) => self.add(item.route as usize, routes, origin, Some(&describe(&refusal))),
            None => Err(refusal),
        }
    }

    /// Forgets those changes to a table whose numbers are chosen, and gives them in order.
    pub fn take(&mut self, at: usize, route: &Route, is_chosen: impl Fn(u64) -> bool) -> Vec<Entry> {
        self.held.remove(&at);
        let (own, mut taken): (Vec<_>, _) =
            (self.entries.extract_if(.., |_, (other, _)| *other == at).collect(), Vec::new());
        for (number, (_, entry)) in own {
            self.bytes -= entry.bytes();
            if is_chosen(number) {
                self.removed.push(number);
                taken.push(entry);
            } else {
                self.hold(number, at, route, entry);
            }
        }
        self.added.retain(|number| self.entries.contains_key(number));
        taken
    }

    /// Writes what has changed in the session's open transaction, and puts each table's count on record.
    pub fn flush(&mut self, session: &mut Session<'_>) -> Result<()> {
        let Session { target, ledger, routes, link, .. } = session;
        let (added, removed) = (std::mem::take(&mut self.added), std::mem::take(&mut self.removed));
        if added.is_empty() && removed.is_empty() {
            return Ok(());
        }
        self.write(&mut **target, &added, &removed)?;
        let mut counts = vec![0; routes.len()];
        self.entries.values().for_each(|(at, _)| counts[*at] += 1);
        for ((route, count), shown) in routes.iter().zip(counts).zip(link.tables.lock().iter_mut()) {
            if std::mem::replace(&mut shown.quarantined, count) != count {
                ledger.edit_table(&route.record, |record| record.quarantined = count);
            }
        }
        let mut refused =
            added.iter().map(|number| &self.entries[number].1).filter(|entry| entry.error.is_some());
        if let Some(Entry { table, key, error: Some(error), .. }) = refused.next() {
            let more = match refused.count() {
                0 => String::new(),
                count => format!(" (and {count} more)"),
            };
            tracing::warn!("{}: table {table}, key {key} is in quarantine{more}: {error}", link.name());
        }
        Ok(())
    }

    fn write(&self, target: &mut dyn Target, added: &[u64], removed: &[u64]) -> Result<()> {
        self.store.remove(target, removed)?;
        self.store.add(target, added.iter().map(|number| (*number, &self.entries[number].1)))
    }

    fn must_queue(&self, at: usize, routes: &[Route], origin: &Origin<'_>) -> bool {
        let Some(held) = self.held.get(&at) else { return false };
        let (route, change) = (&routes[at], origin.change);
        let brings_key =
            matches!(change, Change::Insert { .. }) || change.changes_key(&route.mapping.source.key);
        let mut keys = keys(route, change).chain(brings_key.then_some(ANY_NEW_KEY));
        keys.any(|key| held.get(&key).is_some_and(|&number| number < self.base + origin.ordinal))
    }

    fn add(&mut self, at: usize, routes: &[Route], origin: &Origin<'_>, error: Option<&str>) -> Result<()> {
        let (route, number) = (&routes[at], self.base + origin.ordinal);
        let entry = Entry::new(route, origin, error);
        if self.entries.len() >= MOST_CHANGES || self.bytes + entry.bytes() > MOST_BYTES.0 as usize {
            let cause = error
                .or_else(|| self.of(at).find_map(|(_, entry)| entry.error.as_deref()))
                .unwrap_or_default();
            let full = format!(
                "the quarantine is full, at {MOST_CHANGES} changes or {MOST_BYTES}; the cause: {cause}"
            );
            return Err(Error::new(ErrorKind::Setup, full)
                .in_table(&route.table.name)
                .at_key(entry.key)
                .with_fix(
                    "remove the cause and run `wakeline quarantine retry`, or `wakeline quarantine drop`",
                ));
        }
        self.added.push(number);
        self.hold(number, at, route, entry);
        Ok(())
    }

    fn hold(&mut self, number: u64, at: usize, route: &Route, entry: Entry) {
        let layout = &route.mapping.source;
        if entry.layout == store::mark(layout) {
            let change = entry.change();
            let frees_key = change.after().is_none() || change.changes_key(&layout.key);
            let is_lenient = layout.key.iter().any(|&column| layout.columns[column].lenient_equality);
            for key in keys(route, change).chain((frees_key && is_lenient).then_some(ANY_NEW_KEY)) {
                let lowest = self.held.entry(at).or_default().entry(key).or_insert(number);
                *lowest = number.min(*lowest);
            }
        }
        self.bytes += entry.bytes();
        self.entries.insert(number, (at, entry));
    }
}

/// Without the table and key, which an entry has by itself.
pub fn describe(error: &Error) -> String {
    error
        .column()
        .map_or_else(|| error.cause().into(), |column| format!("column {column}: {}", error.cause()))
}

/// A hash of the key of each image. Without one, a row is known by all that the target gets of it.
fn keys<'a>(route: &'a Route, change: Change<'a>) -> impl Iterator<Item = u128> {
    let layout = &route.mapping.source;
    let hash = move |row: Row<'_>| {
        let mut hasher = Xxh3Default::new();
        for (at, (cell, column)) in row.cells().zip(&layout.columns).enumerate() {
            let counts = layout.key.contains(&at)
                || layout.key.is_empty() && !route.projection.excluded.contains(&column.name);
            match cell {
                Cell::Value(bytes) if counts => {
                    [&bytes.len().to_le_bytes(), bytes].iter().for_each(|it| hasher.update(it))
                }
                _ => hasher.update(&[0xff; 8]),
            }
        }
        hasher.digest128()
    };
    change.before().into_iter().chain(change.after()).map(hash)
}
