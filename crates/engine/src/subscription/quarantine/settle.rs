//! Listing a quarantine, and trying its changes again or dropping them.

use std::collections::{HashMap, HashSet};

use bumpalo::Bump;
use serde::{Deserialize, Serialize};
use wakeline_core::contract::Target;
use wakeline_core::fold::{Fold, Rules};
use wakeline_core::{Change, Context, ErrorKind, ForeignKey, Micros, Result, Stop};

use super::store::{Entry, Store};
use super::{Origin, Policy, Quarantine, describe, enforced_cascade, keys};
use crate::cascades::cascading_keys;
use crate::subscription::Subscription;
use crate::subscription::apply::Halt;
use crate::subscription::desk::Turn;
use crate::subscription::ledger::Ledger;
use crate::subscription::plan::Route;
use crate::subscription::session::Session;
use crate::subscription::write::{Item, Writer};

/// One change in a quarantine.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Quarantined {
    pub subscription: String,
    pub table: String,
    pub key: String,
    pub operation: String,
    pub committed_at: Micros,
    /// `None` for a change that only queues behind another.
    pub error: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Settlement {
    Retry,
    Drop,
}

impl Subscription<'_> {
    /// In order, each with its table's name in the ledger.
    pub fn quarantined(&self) -> Result<Vec<(String, Quarantined)>> {
        let mut target = self.open_target()?;
        let ledger =
            self.on_target(target.progress(self.name).and_then(|it| Ledger::read(it.unwrap_or_default())))?;
        let mut entries = self.on_target(Store::list(self, &mut *target))?;
        entries.retain(|(_, entry)| ledger.table(&entry.table).is_some_and(|record| record.quarantined > 0));
        let schema = format!("{}.", target.identity().default_schema);
        let show = |(_, entry): (u64, Entry)| {
            let shown = Quarantined {
                subscription: self.name.into(),
                table: entry.table.strip_prefix(&schema).unwrap_or(&entry.table).into(),
                operation: entry.change().verb().into(),
                key: entry.key,
                committed_at: entry.time,
                error: entry.error,
            };
            (entry.table, shown)
        };
        Ok(entries.into_iter().map(show).collect())
    }

    /// Has the running subscription settle the rows that are `chosen`, by table and key, and with
    /// them all changes that queue behind them or that they queue behind. Returns the rows that went back.
    pub fn settle(
        &self,
        settlement: Settlement,
        chosen: HashSet<(String, String)>,
        cancel: &Stop,
    ) -> Result<HashSet<(String, String)>> {
        let mut is_planned_anew = false;
        self.call(cancel, move |session| {
            // The target's columns may have been mended since the session began.
            if !std::mem::replace(&mut is_planned_anew, true) {
                return Ok(Turn::Halted(Halt::Replan));
            }
            let Some(quarantine) = Quarantine::open(session)? else { return Ok(Turn::Done(HashSet::new())) };
            if let Some(halt) = quarantine.void(session) {
                return Ok(Turn::Halted(halt));
            }
            settle(session, quarantine, settlement, &chosen)
        })
    }
}

fn settle(
    session: &mut Session<'_>,
    mut quarantine: Quarantine,
    settlement: Settlement,
    chosen: &HashSet<(String, String)>,
) -> Result<Turn<HashSet<(String, String)>>> {
    let Session { target, routes, ledger, link, .. } = &mut *session;
    let (mut writer, arena) = (Writer::new(&mut **target, routes)?, Bump::new());
    let mut taken = Vec::new();
    for (at, route) in routes.iter().enumerate() {
        let numbers = tied(route, quarantine.of(at).collect(), chosen);
        taken.push(quarantine.take(at, route, |number| numbers.contains(&number)));
        // What fails again goes back, whatever the model says by now.
        quarantine.policies[at] = Policy::Keep;
    }
    let (mut items, mut doubted) = (Vec::new(), Vec::new());
    for (at, entries) in taken.iter().enumerate().filter(|(_, entries)| !entries.is_empty()) {
        if settlement == Settlement::Drop {
            let rows = entries.iter().map(|entry| &entry.key).collect::<HashSet<_>>().len() as u64;
            ledger.edit_table(&routes[at].record, |record| record.drift += rows);
            link.tables.lock()[at].drift += rows;
            continue;
        }
        doubted.extend(reached_out_of_turn(&routes[at], entries, routes, &mut **target)?);
        for (change, last) in nets(&routes[at], entries, writer.splits_updates(at), &arena) {
            let (time, transaction) = (last.time, last.transaction);
            let origin = Origin { ordinal: items.len() as u64, change, time, transaction, misfit: None };
            let context = Context { time, transaction, ..Context::default() };
            let mapped = routes[at].mapping.map_change(change, &context, &arena, &mut Vec::new());
            items.extend(origin.item(at, 0, mapped, Policy::Keep, &arena)?);
        }
    }
    writer.quarantine = Some(quarantine);
    writer.write_items(&mut **target, routes, items)?;
    let mut quarantine = writer.quarantine.take().expect("the writer was given it");
    let back = quarantine.added.iter().map(|number| &quarantine.entries[number].1);
    let back = back.map(|entry| (entry.table.clone(), entry.key.clone())).collect();
    quarantine.flush(session)?;
    doubted.iter().for_each(|record| session.resync(record, "a cascade may have reached it out of turn"));
    session.commit_durably().map(|()| if doubted.is_empty() { Turn::Done(back) } else { Turn::Replan(back) })
}

/// The tables that the target's cascades from `route` may change otherwise than the source's did: since
/// these entries come late, or since a row that they held back went along with its old parent.
fn reached_out_of_turn(
    route: &Route,
    entries: &[Entry],
    routes: &[Route],
    target: &mut dyn Target,
) -> Result<Vec<String>> {
    let frees_key = |entry: &Entry| {
        entry.change().after().is_none() || keys(route, entry.change()).collect::<HashSet<_>>().len() > 1
    };
    let was_there = entries.iter().any(|entry| !matches!(entry.change(), Change::Insert { .. }));
    let is_late = entries.iter().any(frees_key) || was_there && enforced_cascade(route, target)?.is_some();
    let is_set_off = |key: &ForeignKey| {
        key.parent == route.table.name && (is_late || was_there && key.parent_columns != route.table.key)
    };
    let children = target.bind(route.destination())?.children;
    let is_reached =
        |it: &&Route| children.contains(&it.table.name) && cascading_keys(&it.table).any(is_set_off);
    Ok(routes.iter().filter(is_reached).map(|child| child.record.clone()).collect())
}

/// The numbers of the chosen entries, and of all that share a key with one of them.
fn tied(route: &Route, entries: Vec<(u64, &Entry)>, chosen: &HashSet<(String, String)>) -> HashSet<u64> {
    let mut by_key: HashMap<u128, Vec<(u64, &Entry)>> = HashMap::new();
    for &(number, entry) in &entries {
        keys(route, entry.change()).for_each(|key| by_key.entry(key).or_default().push((number, entry)));
    }
    let (mut open, mut found) = (entries, HashSet::new());
    open.retain(|(_, entry)| chosen.contains(&(entry.table.clone(), entry.key.clone())));
    while let Some((number, entry)) = open.pop() {
        found.insert(number);
        open.extend(keys(route, entry.change()).filter_map(|key| by_key.remove(&key)).flatten());
    }
    found
}

/// The net changes, each with the last entry for its key. A value that the source has since
/// corrected then no longer stands in the way.
fn nets<'a>(
    route: &'a Route,
    entries: &'a [Entry],
    splits_updates: bool,
    arena: &'a Bump,
) -> Vec<(Change<'a>, &'a Entry)> {
    if route.projection.filter.as_ref().is_some_and(|filter| filter.is_volatile) {
        return entries.iter().map(|entry| (entry.change(), entry)).collect();
    }
    let mut fold = Fold::new(Rules { key: &route.mapping.source.key, splits_updates, stepwise: &[] }, arena);
    let mut changes = Vec::new();
    let drain = |fold: &mut Fold<'a>, changes: &mut Vec<Change<'a>>| {
        let start = changes.len();
        fold.drain(|change| changes.push(change));
        changes[start..]
            .sort_by_key(|change| (change.after().is_some(), matches!(change, Change::Insert { .. })));
    };
    for change in entries.iter().map(Entry::change) {
        if !fold.push(change) {
            drain(&mut fold, &mut changes);
            changes.extend((!fold.push(change)).then_some(change));
        }
    }
    drain(&mut fold, &mut changes);
    let last: HashMap<u128, &Entry> =
        entries.iter().flat_map(|entry| keys(route, entry.change()).map(move |key| (key, entry))).collect();
    let last_of = |change| keys(route, change).last().and_then(|key| last.get(&key).copied());
    changes
        .into_iter()
        .map(|change| (change, last_of(change).expect("a net change has its entries' key")))
        .collect()
}

impl<'a> Origin<'a> {
    /// The item for the outcome of mapping the change, if it concerns the target.
    #[inline]
    pub fn item(
        mut self,
        route: usize,
        transaction: u32,
        mapped: Result<Option<Change<'a>>>,
        policy: Policy,
        arena: &'a Bump,
    ) -> Result<Option<Item<'a>>> {
        let change = match mapped {
            Err(error) if policy != Policy::Stop && error.kind() == ErrorKind::Data => {
                self.misfit = Some(arena.alloc_str(&describe(&error)));
                Some(self.change)
            }
            mapped => mapped?,
        };
        let origin = || (policy != Policy::Stop).then(|| &*arena.alloc(self));
        Ok(change.map(|change| Item { route: route as u32, transaction, change, origin: origin() }))
    }
}
