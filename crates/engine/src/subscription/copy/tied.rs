//! First copies of tables between which the target enforces foreign keys.
//!
//! Parents are loaded before their children, with commits along the way, and the family goes live as one.
//! Where a copy goes on, a parent first gets all that it lacks, and loses rows only in the merge that ends
//! the copy. Rows that refer to later ones, as in a circle of keys, are left to that one transaction too.

use std::collections::HashSet;
use std::sync::atomic::Ordering::Relaxed;

use wakeline_core::contract::{Binding, Range, Target};
use wakeline_core::{ErrorKind, Result, TableName};

use super::Copier;
use crate::subscription::apply::Halt;
use crate::subscription::compare::Comparison;
use crate::subscription::merge::{Lane, Merger};
use crate::subscription::plan::{self, Action};
use crate::subscription::session::Session;

impl Copier<'_> {
    /// Takes the families out of `tied` in which no table has been live, or holds another's rows.
    pub(super) fn first_copies(&self, bindings: &[Binding], tied: &mut Vec<usize>) -> Vec<Vec<usize>> {
        let is_first = |&at: &usize| !matches!(self.routes[at].action, Action::Follow | Action::Replace);
        let mut families = self.groups(bindings, tied);
        families.retain(|family| family.iter().all(is_first));
        tied.retain(|at| families.iter().all(|family| !family.contains(at)));
        families
    }

    /// Makes `family`, which comes parents first, equal to the snapshot. The last of that is left uncommitted.
    pub(super) fn load_family(
        &mut self,
        session: &mut Session<'_>,
        bindings: &[Binding],
        family: &[usize],
        ranges: &[(usize, Range)],
    ) -> Result<()> {
        let goes_on = family.iter().any(|at| self.loaded.contains_key(at));
        if goes_on {
            family.iter().for_each(|&at| self.routes[at].action = Action::Refill);
        }
        match family.iter().try_for_each(|&at| self.load_member(session, bindings, at, ranges)) {
            Ok(()) if !goes_on => return Ok(()),
            Err(error) if error.kind() == ErrorKind::Reference => session.target.rollback()?,
            outcome => outcome?,
        }
        self.abandoned.store(false, Relaxed);
        self.renew(session, bindings, family)
    }

    fn load_member(
        &self,
        session: &mut Session<'_>,
        bindings: &[Binding],
        at: usize,
        ranges: &[(usize, Range)],
    ) -> Result<()> {
        let lane = Lane { route: &self.routes[at], binding: &bindings[at] };
        // As a rule, a row that refers to its own table comes after its parent.
        let ranges = match lane.binding.parents.contains(&lane.route.table.name) {
            true => vec![(at, Range::ALL)],
            false => ranges.iter().filter(|range| range.0 == at).copied().collect(),
        };
        self.load_tables(session, bindings, &ranges, |session, _| session.target.commit_rows())?;
        if lane.has_children() && self.loaded.contains_key(&at) {
            self.top_up(&mut *session.target, lane)?;
        }
        Ok(())
    }

    /// Commits a parent's inserts and updates, as far as the target takes them before its deletes.
    fn top_up(&self, target: &mut dyn Target, lane: Lane<'_>) -> Result<()> {
        let mend = self.plan_merge(&*target.view()?, lane, Comparison::default())?;
        Merger::new(target, &self.routes).add(lane, mend, &HashSet::new())?;
        target.commit_rows()
    }
}

/// The live tables whose changes a foreign key may refuse, because the table at its other end is behind.
pub struct Entangled(Vec<String>);

impl Entangled {
    pub fn find(Session { target, routes, .. }: &mut Session<'_>) -> Result<Self> {
        let action = |name: &TableName| routes.iter().find(|it| it.table.name == *name).map(|it| &it.action);
        let mut records = Vec::new();
        let live = routes.iter().filter(|route| route.action == Action::Follow);
        for (route, Binding { parents, children, .. }) in live.clone().zip(plan::bind(&mut **target, live)?) {
            if parents.iter().any(|it| action(it).is_some_and(|action| *action != Action::Follow))
                || children.iter().any(|it| matches!(action(it), Some(Action::Replace | Action::Refill)))
            {
                records.push(route.record.clone());
            }
        }
        Ok(Self(records))
    }

    /// Has such a table merged together with the other, once that has happened.
    pub fn get_past(&self, applied: Result<Halt>) -> Result<Halt> {
        applied.or_else(|error| {
            // A deferred key names no table.
            let is_refused = |record: &&String| error.table().is_none_or(|table| table == *record);
            let record = self.0.iter().find(is_refused).filter(|_| error.kind() == ErrorKind::Reference);
            let cause = "a foreign key ties its changes to a table that is being copied".into();
            Ok(Halt::Void { record: record.ok_or(error)?.clone(), cause })
        })
    }
}
