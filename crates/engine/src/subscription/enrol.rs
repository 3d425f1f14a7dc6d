//! Putting a session's tables on record, and creating those that the target lacks.

use wakeline_core::contract::{Captured, Durability, Target};
use wakeline_core::{Error, ErrorKind, Result};

use super::ledger::{Ledger, RuleRecord, TableRecord};
use super::plan::{Action, Route};
use super::session::Session;
use super::{Mapping, Subscription, copy, evolve, resync};
use crate::document::FORMAT;
use crate::status::TableState;
use crate::subscriber::refusal;

impl Session<'_> {
    /// Creates missing tables and takes up half-copied ones. Each is on record as being copied
    /// before it gets a row, so that its rows are known to be Wakeline's.
    pub(super) fn prepare_tables(&mut self) -> Result<()> {
        self.forget_tables()?;
        copy::take_up(self)?;
        let Self { subscription, target, ledger, routes, .. } = self;
        for route in routes.iter() {
            let record = new_record(route, ledger.table(&route.record));
            if let Action::Create(_) = route.action {
                create_table(&mut **target, ledger, route, &record)
                    .map_err(|error| error.in_table(&route.table.name))?;
            }
            ledger.set_table(&route.record, Some(record));
        }
        adopt_created_tables(subscription, &mut **target, ledger, routes)?;
        routes.iter().for_each(|route| ledger.count_uses(&route.record, &route.mapping.rules));
        self.commit_durably()
    }

    /// A table that is gone from the source stays on record, as a migration may be about to make it again.
    fn forget_tables(&mut self) -> Result<()> {
        let Self { subscription, ledger, routes, link, survey, .. } = self;
        let wanted: std::collections::HashSet<&String> = routes.iter().map(|route| &route.record).collect();
        let mut dropped = Vec::new();
        for name in ledger.table_names().iter().filter(|name| !wanted.contains(name)) {
            let Some(record) = ledger.table(name).cloned() else { continue };
            let is_awaited =
                survey.awaits(subscription.project, &link.subscriber.wishes(), &record.source.name)?;
            if !is_awaited {
                tracing::warn!("{}: {name} is no longer replicated; its rows stay as they are", link.name());
            } else if record.state == TableState::Live {
                tracing::warn!(
                    "{}: {name} is no longer replicated, as it is gone from the source; its rows stay, and may lack its last changes",
                    link.name()
                );
                dropped.push(name.clone());
            }
            ledger.mark_stale(name, "it was gone from the source for a time");
            ledger.edit_table(name, |it| {
                it.resyncs |= record.state == TableState::Live;
                it.is_remade |= it.resyncs;
            });
            if !is_awaited {
                ledger.set_table(name, None);
            }
        }
        dropped.iter().try_for_each(|name| evolve::unlink_dropped(self, name))
    }
}

/// A table's record as its route's action begins.
pub fn new_record(route: &Route, earlier: Option<&TableRecord>) -> TableRecord {
    let Captured { table: source, layout, .. } = route.projection.redact(&route.source.captured);
    let live = earlier.filter(|_| route.action == Action::Follow);
    let rules = route.projection.rules.iter().map(|(column, rule)| {
        let uses = live.and_then(|live| live.rules.get(column)).map_or(0, |rule| rule.uses);
        (column.clone(), RuleRecord { remedies: rule.spelling(), uses })
    });
    let record = TableRecord {
        root: route.source.history.root,
        stamp: route.source.history.stamp(),
        targets: evolve::targets(&route.projection, &layout),
        retired: earlier.map(|record| record.retired.clone()).unwrap_or_default(),
        copied_at: Default::default(),
        resyncs: earlier.is_some_and(|record| record.resyncs),
        is_remade: earlier.is_some_and(|record| record.is_remade),
        pending: Default::default(),
        format: FORMAT,
        state: TableState::Copying,
        cause: None,
        created: false,
        linked: false,
        source,
        layout,
        incarnation: route.table.incarnation.clone(),
        rows_copied: 0,
        drift: 0,
        quarantined: 0,
        map: route.projection.marks.clone(),
        rules: rules.collect(),
    };
    match route.action {
        Action::Follow => {
            let TableRecord { source, layout, incarnation, rules, root, stamp, targets, .. } = record;
            TableRecord {
                root,
                stamp,
                targets,
                source,
                layout,
                incarnation,
                rules,
                ..live.expect("a live table has a record").clone()
            }
        }
        Action::Replace => {
            let cause =
                earlier.and_then(|record| record.cause.clone()).unwrap_or("its replacement broke off".into());
            let computes_otherwise =
                earlier.is_some_and(|it| it.map.get("compute") != record.map.get("compute"));
            let cause = if computes_otherwise { resync::COMPUTES_OTHERWISE.into() } else { cause };
            let (created, linked) = earlier.map_or((false, false), |record| (record.created, record.linked));
            TableRecord { state: TableState::Stale, cause: Some(cause), created, linked, ..record }
        }
        Action::Fill => record,
        Action::Refill => TableRecord { created: earlier.is_some_and(|record| record.created), ..record },
        Action::Create(_) => {
            TableRecord { created: true, incarnation: String::new(), retired: Default::default(), ..record }
        }
    }
}

/// The next commit is to carry the new table's record.
fn create_table(
    target: &mut dyn Target,
    ledger: &mut Ledger,
    route: &Route,
    record: &TableRecord,
) -> Result<()> {
    // Designed again, since an earlier table may have brought the types that this one needs.
    let blueprint = route.design(target)?;
    // Where DDL commits by itself, a kill can leave the table without the record that follows it.
    ledger.set_table(&route.record, Some(TableRecord { state: TableState::Pending, ..record.clone() }));
    ledger.commit(target, Durability::Accepted)?;
    if let Err(error) = target.execute(&blueprint.create) {
        if !error.is_inconclusive() {
            target.rollback()?;
            ledger.set_table(&route.record, None);
            ledger.commit(target, Durability::Durable)?;
        }
        return Err(error);
    }
    Ok(())
}

/// From now on, the new tables as they really are decide what fits.
fn adopt_created_tables(
    subscription: &Subscription<'_>,
    target: &mut dyn Target,
    ledger: &mut Ledger,
    routes: &mut [Route],
) -> Result<()> {
    let new: Vec<_> = routes.iter_mut().filter(|route| matches!(route.action, Action::Create(_))).collect();
    if new.is_empty() {
        return Ok(());
    }
    ledger.commit(target, Durability::Accepted)?;
    let created = target.describe(&new.iter().map(|route| route.table.name.clone()).collect::<Vec<_>>())?;
    let ends = subscription.connectors()?;
    for (route, table) in new.into_iter().zip(created) {
        let (name, mut findings) = (route.table.name.clone(), Vec::new());
        route.table =
            table.ok_or_else(|| Error::new(ErrorKind::Transient, "the new table is gone").in_table(&name))?;
        route.mapping =
            Mapping::new(&route.source.captured, &route.projection, &route.table, ends, &mut findings);
        refusal(&findings).map_err(|error| error.in_table(&name))?;
        ledger.edit_table(&route.record, |record| record.incarnation.clone_from(&route.table.incarnation));
    }
    Ok(())
}
