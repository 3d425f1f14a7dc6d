//! Readying the tables whose first copies broke off. Each keeps its rows if a comparison can mend them.

use wakeline_core::Result;
use wakeline_core::contract::Durability;

use crate::subscription::compare::Subject;
use crate::subscription::ledger::TableRecord;
use crate::subscription::plan::{Action, Route, map_change};
use crate::subscription::session::Session;
use crate::subscription::write::parents_first;

/// The ledger still has the records of the session that broke off.
pub fn take_up(session: &mut Session<'_>) -> Result<()> {
    let Session { target, ledger, routes, .. } = &mut *session;
    let mut restarted = Vec::new();
    for (at, route) in routes.iter().enumerate().filter(|(_, route)| route.action == Action::Refill) {
        if ledger.table(&route.record).is_some_and(|record| can_go_on(route, record)) {
            target.await_loads(&route.table.name)?;
            ledger.commit(&mut **target, Durability::Accepted)?;
        } else {
            restarted.push(at);
        }
    }
    discard(session, &restarted)
}

/// A merge beside the live tables commits outside the claim. If it broke off, its last commit may still be
/// on its way, and the next comparison must see it.
pub fn await_merges(Session { target, routes, .. }: &mut Session<'_>) -> Result<()> {
    let mut merged = routes.iter().filter(|route| route.action == Action::Replace);
    merged.try_for_each(|route| target.await_loads(&route.table.name).and_then(|()| target.commit_rows()))
}

/// Values that depend on the change are not compared. They stay right if the same map made them from nothing else.
fn can_go_on(route: &Route, record: &TableRecord) -> bool {
    let mut programs = route.projection.outputs.iter().filter_map(|output| output.program());
    let is_all_compared = route.mapping.ccd.is_none() && Subject::of(route).volatile.is_empty();
    is_all_compared
        || map_change(record, &route.projection).is_none()
            && programs.all(|program| !program.is_volatile || program.reads.is_empty())
}

/// Empties those of `tables` whose copies broke off, and the others of that kind that refer to them.
pub fn discard(session: &mut Session<'_>, tables: &[usize]) -> Result<()> {
    let Session { target, ledger, routes, .. } = session;
    let mut begun = Vec::new();
    for (at, route) in
        routes.iter().enumerate().filter(|it| it.1.action == Action::Refill && !tables.is_empty())
    {
        begun.push((at, &route.table.name, target.bind(route.destination())?));
    }
    let mut emptied = Vec::new();
    for at in parents_first(&Vec::from_iter(begun.iter().map(|(_, name, binding)| (*name, binding)))) {
        let (route, name, binding) = &begun[at];
        if tables.contains(route) || binding.parents.iter().any(|parent| emptied.contains(&parent)) {
            emptied.push(*name);
        }
    }
    emptied.into_iter().rev().try_for_each(|name| {
        target.discard_rows(name).and_then(|()| ledger.commit(&mut **target, Durability::Accepted))
    })
}
