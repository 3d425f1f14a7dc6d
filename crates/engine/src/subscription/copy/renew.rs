//! Giving a new copy to tables that hold rows, and going on with a copy that broke off.
//!
//! The snapshot of an interrupted copy is gone, so its rows are only probably right. The rows whose
//! keys it lacks are loaded as in any copy, and a merge then mends what has changed since.

use std::collections::HashSet;
use std::sync::atomic::Ordering::Relaxed;

use wakeline_core::contract::{Binding, Operation, Range, Snapshot, Step, Target};
use wakeline_core::{Error, ErrorKind, Result, TableName};

use super::{Copier, Manner};
use crate::model::Existing;
use crate::status::TableState;
use crate::subscription::compare::{Comparison, Presence, Subject};
use crate::subscription::merge::{Lane, Mend, Merger};
use crate::subscription::plan::{Action, Route};
use crate::subscription::resync::COMPUTES_OTHERWISE;
use crate::subscription::session::Session;

/// For all the tables whose copies go on.
const PRESENCE_BYTES: usize = 64 << 20;

impl Session<'_> {
    /// What only the target's table holds, unless the user has agreed to lose it.
    pub fn loss_by_emptying(&self, route: &Route) -> Option<&'static str> {
        let subject = Subject::of(route);
        if !matches!(route.action, Action::Replace | Action::Follow)
            || self.subscription.spec.existing == Some(Existing::Replace)
        {
            None
        } else if subject.has_volatile_filter {
            Some("the rows that its filter has kept")
        } else if route.mapping.has_own_columns {
            Some("the values of columns that only the target has")
        } else {
            let is_lost = !subject.volatile.is_empty() && !self.computes_otherwise(route);
            is_lost.then_some("the values that were computed from its changes")
        }
    }

    fn computes_otherwise(&self, route: &Route) -> bool {
        self.ledger.table(&route.record).is_some_and(|it| it.cause.as_deref() == Some(COMPUTES_OTHERWISE))
    }
}

fn would_lose(loss: &str, is_stuck: bool) -> Error {
    let (cause, remedy) = match is_stuck {
        true => (
            "constraints, or rows that share a key, stand in the way of a merge",
            "remove what conflicts on the target",
        ),
        false => ("`compute` has changed in its map or a related table's", "put the map back"),
    };
    Error::new(ErrorKind::Setup, format_args!("{cause}, and loading the table anew would lose {loss}"))
        .with_fix(format!("{remedy}, or accept the loss with existing = \"replace\" (--existing replace)"))
}

impl Copier<'_> {
    /// Notes the keys that broken-off copies have loaded.
    pub(super) fn find_loaded_rows(&mut self, target: &mut dyn Target, together: &[usize]) -> Result<()> {
        let mut begun = Vec::new();
        for (at, route) in self.routes.iter().enumerate().filter(|(at, _)| !together.contains(at)) {
            if route.action == Action::Refill && !target.is_empty(&route.table.name)? {
                begun.push(at);
            }
        }
        let Some(bytes) = PRESENCE_BYTES.checked_div(begun.len()) else { return Ok(()) };
        let view = target.view()?;
        let views = self.subscription.views_for_copy([self.snapshot, &*view]);
        for at in begun {
            let (route, rows) = (&self.routes[at], self.link.tables.lock()[at].rows_estimated);
            tracing::info!("{}: the copy of {} goes on where it was", self.link.name(), route.table.name);
            self.loaded.insert(at, Presence::read(&views, Subject::of(route), rows, bytes)?);
        }
        Ok(())
    }

    /// Makes `tables`, which come parents first, equal to the snapshot in the target's open transaction.
    pub(super) fn renew(
        &self,
        session: &mut Session<'_>,
        bindings: &[Binding],
        tables: &[usize],
    ) -> Result<()> {
        let may_lose = self.subscription.spec.existing == Some(Existing::Replace);
        let holds_rows = |at: &usize| !matches!(self.routes[*at].action, Action::Fill | Action::Create(_));
        let mut merged: HashSet<usize> =
            tables.iter().copied().filter(|at| holds_rows(at) && !self.must_replace(session, *at)).collect();
        let (groups, mut is_stuck) = (self.groups(bindings, tables), false);
        for group in &groups {
            let is_parent = |at: &usize| holds_rows(at) && !bindings[*at].children.is_empty();
            if group.iter().any(|at| is_parent(at) && !merged.contains(at)) {
                merged.retain(|at| !group.contains(at));
            }
        }
        let rules = || tables.iter().flat_map(|&at| self.routes[at].mapping.rules.iter());
        let uses: Vec<u64> = rules().map(|rule| rule.uses.load(Relaxed)).collect();
        loop {
            for at in tables.iter().copied().filter(|at| holds_rows(at) && (may_lose || !merged.contains(at)))
            {
                if let Some(loss) = session.loss_by_emptying(&self.routes[at]) {
                    return Err(would_lose(loss, is_stuck).in_table(&self.routes[at].table.name));
                }
                self.check_children(at, bindings)?;
            }
            let stuck = self.write_groups(&mut *session.target, bindings, &groups, &merged)?;
            if stuck.is_empty() {
                return Ok(());
            }
            session.target.rollback()?;
            rules().zip(&uses).for_each(|(rule, &uses)| rule.uses.store(uses, Relaxed));
            for at in stuck {
                let (name, table) = (self.link.name(), &self.routes[at].record);
                if merged.remove(&at) && session.loss_by_emptying(&self.routes[at]).is_none() {
                    tracing::info!("{name}: {table} cannot be merged, so all rows are replaced");
                }
            }
            is_stuck = true;
        }
    }

    /// Divides `tables` into those that enforced foreign keys tie together, each in the same order.
    pub(super) fn groups(&self, bindings: &[Binding], tables: &[usize]) -> Vec<Vec<usize>> {
        let mut groups: Vec<Vec<usize>> = Vec::new();
        for &at in tables {
            let ends = || bindings[at].parents.iter().chain(&bindings[at].children);
            let is_tied = |other: &usize| ends().any(|end| *end == self.routes[*other].table.name);
            let tied = groups.extract_if(.., |group| group.iter().any(is_tied));
            let group = tied.flatten().chain([at]).collect();
            groups.push(group);
        }
        groups
    }

    /// Returns the tables of the groups whose merges got stuck.
    fn write_groups(
        &self,
        target: &mut dyn Target,
        bindings: &[Binding],
        groups: &[Vec<usize>],
        merged: &HashSet<usize>,
    ) -> Result<Vec<usize>> {
        let (view, mut stuck) = ((!merged.is_empty()).then(|| target.view()).transpose()?, Vec::new());
        for group in groups {
            match view.as_deref().filter(|_| group.iter().any(|at| merged.contains(at))) {
                Some(view) if self.merge(target, view, bindings, group, merged)? => {}
                Some(_) => stuck.extend(group),
                None if stuck.is_empty() => self.replace(target, bindings, group)?,
                // All is about to be taken back.
                None => {}
            }
        }
        Ok(stuck)
    }

    /// Emptying a table could cascade to a child that would not get its rows back.
    fn check_children(&self, at: usize, bindings: &[Binding]) -> Result<()> {
        let is_foreign = |child: &&TableName| self.routes.iter().all(|route| route.table.name != **child);
        let Some(child) = bindings[at].children.iter().find(is_foreign) else { return Ok(()) };
        Err(Error::new(
            ErrorKind::Setup,
            format_args!("its rows cannot be replaced while {child} refers to them"),
        )
        .in_table(&self.routes[at].table.name)
        .with_fix("replicate that table too, or drop its foreign key"))
    }

    /// Whether a merge would leave something of the old rows that is meant to go.
    fn must_replace(&self, session: &Session<'_>, at: usize) -> bool {
        let (route, subject) = (&self.routes[at], Subject::of(&self.routes[at]));
        let is_volatile = !subject.volatile.is_empty();
        let leaves_traces = is_volatile || subject.has_volatile_filter || route.mapping.has_own_columns;
        route.action == Action::Replace
            && (is_volatile && session.computes_otherwise(route)
                || leaves_traces && self.subscription.spec.existing == Some(Existing::Replace))
    }

    fn replace(&self, target: &mut dyn Target, bindings: &[Binding], tables: &[usize]) -> Result<()> {
        let clear =
            |&at: &usize| Step { handle: bindings[at].handle, operation: Operation::Clear, changes: &[] };
        target.attempt(&tables.iter().rev().map(clear).collect::<Vec<_>>())?;
        tables.iter().try_for_each(|&at| {
            self.link.tables.lock()[at].rows_copied = 0;
            self.load(target, at, &bindings[at], Range::ALL, Manner::Whole)
        })
    }

    pub(super) fn plan_merge(&self, view: &dyn Snapshot, lane: Lane<'_>, blank: Comparison) -> Result<Mend> {
        let mut views = self.subscription.views_for_copy([self.snapshot, view]);
        views.context = self.context;
        let mut subject = Subject::of(lane.route);
        // No filter has kept any row of a copy that broke off.
        subject.has_volatile_filter &= lane.route.action != Action::Refill;
        Mend::plan(&views, &subject, lane.has_children(), blank, |_| {})
    }

    /// The `tables` that are not `merged` are replaced in their turn. Returns false if it gets stuck.
    fn merge(
        &self,
        target: &mut dyn Target,
        view: &dyn Snapshot,
        bindings: &[Binding],
        tables: &[usize],
        merged: &HashSet<usize>,
    ) -> Result<bool> {
        let Self { subscription, link, routes, .. } = self;
        let identity = target.identity().clone();
        let mut merger = Merger::new(target, routes);
        for &at in tables {
            let lane @ Lane { route, .. } = Lane { route: &routes[at], binding: &bindings[at] };
            if merger.is_stuck {
                break;
            } else if !merged.contains(&at) {
                // Its rows may need parents that are still waiting.
                merger.is_stuck = merger.has_waiting_rows() && !lane.binding.parents.is_empty();
                if !merger.is_stuck {
                    self.replace(merger.target, bindings, &[at])?;
                }
                continue;
            }
            link.tables.lock()[at].state = TableState::Copying;
            let blank = subscription.blank_comparison(&route.table.name, &identity);
            let blank = Comparison { position: link.feed.show(self.context.offset), ..blank };
            let mend = self.plan_merge(view, lane, blank)?;
            link.tables.lock()[at].rows_copied = mend.comparison.source_rows;
            if route.action == Action::Replace {
                let uses = route.mapping.rules.iter().zip(&mend.summary.rule_uses);
                uses.for_each(|(rule, &uses)| _ = rule.uses.fetch_add(uses, Relaxed));
            }
            tracing::info!(
                "{}: merging {} ({} rows differ)",
                link.name(),
                route.record,
                mend.comparison.differing
            );
            subscription.project.board.note_merge(&route.record, &mend.comparison);
            merger.add(lane, mend, &HashSet::new())?;
        }
        merger.finish()
    }
}
