//! Deciding, table by table, what a subscription has to do. Planning changes nothing.

use std::collections::HashSet;
use std::sync::Arc;

use wakeline_core::contract::{Binding, Blueprint, Captured, Connector, Destination, Target};
use wakeline_core::{ErrorKind, Finding, Result, Severity, SideEffect, Table, TableName};

use super::Subscription;
use super::cascade::Cascades;
use super::ledger::{Ledger, TableRecord};
use super::mapping::{Family, Mapped, Mapping, Projection};
use crate::capture::START_OVER;
use crate::model::Existing;
use crate::status::TableState;
use crate::survey::{Selection, Surveyed};

const NEEDS_COPY: &str = "the table needs a new copy";

#[derive(Default)]
pub struct Plan {
    pub routes: Vec<Route>,
    pub findings: Vec<Finding>,
    /// `IBMSNAP_REGISTER`, if it is to be created.
    pub register: Option<Blueprint>,
    /// The statements that make empty tables fit to be filled.
    pub preparations: Vec<String>,
}

/// One source table on its way into one target table.
#[derive(Clone)]
pub struct Route {
    pub source: Arc<Surveyed>,
    /// As it is, or as it will be created.
    pub table: Table,
    /// The target table's name in the ledger.
    pub record: String,
    pub projection: Arc<Projection>,
    /// What the target would be asked to design.
    pub outline: Arc<Table>,
    pub mapping: Mapping,
    pub action: Action,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// The table is live.
    Follow,
    Create(Box<Blueprint>),
    /// It is there, and empty.
    Fill,
    /// Its rows are those of a copy that broke off.
    Refill,
    /// Its rows give way to the source's.
    Replace,
}

impl Route {
    /// The DDL that makes the target table from nothing.
    pub fn design(&self, target: &mut dyn Target) -> Result<Blueprint> {
        target.design(&self.table.name, &self.outline)
    }

    pub fn destination(&self) -> Destination<'_> {
        Destination { table: &self.table.name, layout: self.mapping.stored() }
    }
}

pub fn bind<'a>(
    target: &mut dyn Target,
    routes: impl IntoIterator<Item = &'a Route>,
) -> Result<Vec<Binding>> {
    target.bind_all(&routes.into_iter().map(Route::destination).collect::<Vec<_>>())
}

impl Plan {
    pub fn make(
        subscription: &Subscription<'_>,
        selection: &Selection,
        target: &mut dyn Target,
        ledger: &Ledger,
    ) -> Result<Self> {
        let Subscription { spec, name, .. } = subscription;
        let [from, to] = subscription.connectors()?;
        let mut plan = Self::default();
        if ledger
            .place
            .as_ref()
            .is_some_and(|place| !place.history.is_empty() && place.history != selection.identity.history)
        {
            let problem = format!(
                "subscription {name} was fed here from another database, or from before its source was made again"
            );
            plan.findings.push(Finding::error(
                problem,
                format!("give this subscription another name; or {START_OVER}"),
            ));
        }
        let pairs = subscription.pairs(selection, target.identity());
        let projections = subscription.projections(selection, &mut plan.findings);
        let family = family(&pairs, &projections);
        let tables = target.describe(&pairs.iter().map(|(_, name)| name.clone()).collect::<Vec<_>>())?;
        let same_database = target.identity().place == selection.identity.place;
        let mut written = HashSet::new();
        for (((source, name), table), projection) in pairs.iter().zip(tables).zip(&projections) {
            let Some(projection) = projection else { continue };
            let (mapped, mut findings) = (Mapped { source: &source.captured, projection, name }, Vec::new());
            let (outline, notes) = mapped.outline(&family);
            let decision = if same_database && family.contains_key(name) {
                findings.push(Finding::error(
                    "source and target are the same table",
                    "name another database as the target, or map the table to another name",
                ));
                None
            } else if !written.insert(name) {
                findings.push(Finding::error(
                    "two source tables would land in this one",
                    "map one of them to another name",
                ));
                None
            } else if let Some(table) = table {
                check_types(mapped, &outline, &table, target, &mut findings)?;
                let record = ledger.table(&name.to_string());
                let existing = subscription.existing(&name.to_string(), record);
                Some((decide(mapped, &table, record, existing, from, target, &mut findings)?, table))
            } else {
                design(name, &outline, &notes, target, &mut findings)?
            };
            if let Some((action, table)) = decision {
                let mapping = Mapping::new(&source.captured, projection, &table, [from, to], &mut findings);
                let (source, projection, outline) = (source.clone(), projection.clone(), outline.into());
                plan.routes.push(Route {
                    source,
                    table,
                    record: name.to_string(),
                    projection,
                    outline,
                    mapping,
                    action,
                });
            }
            plan.findings.extend(findings.into_iter().map(|finding| finding.in_table(name)));
        }
        plan.advise_resync();
        plan.check_filtered_parents(target)?;
        Cascades::plan(&plan.routes, [from, to], &mut plan.findings);
        let (mut missing, mut existing) = (Vec::new(), Vec::new());
        for route in &plan.routes {
            match &route.action {
                Action::Create(blueprint) => missing.push(&**blueprint),
                _ => existing.push(route.destination()),
            }
        }
        let of_target = target.check(&missing, &existing)?;
        plan.findings.extend(of_target);
        plan.take_on_preparations();
        plan.findings.extend(subscription.quarantine_findings(&plan.routes, target)?);
        plan.register = super::ccd::check(subscription, &plan.routes, ledger, target, &mut plan.findings)?;
        plan.judge_side_effects(subscription, ledger, &target.identity().default_schema)?;
        let unplaced = plan.findings.iter_mut().filter(|finding| finding.server.is_empty());
        unplaced.for_each(|finding| finding.server.clone_from(&spec.target));
        Ok(plan)
    }

    /// A resync that leaves out a table which needs one is refused like a run.
    fn advise_resync(&mut self) {
        let stale = Vec::from_iter(self.findings.iter_mut().filter(|it| it.problem.starts_with(NEEDS_COPY)));
        let resync = match &stale[..] {
            [Finding { table: Some(table), .. }] => {
                format!("`wakeline resync {table}`, or for every table `wakeline resync --all`")
            }
            all => {
                format!("`wakeline resync --all`, or one `resync` that names all {} such tables", all.len())
            }
        };
        stale.into_iter().for_each(|finding| finding.fix = format!("run {resync}; or {}", finding.fix));
    }

    fn take_on_preparations(&mut self) {
        for finding in self.findings.iter_mut().filter(|finding| finding.is_preparation) {
            let is_filled =
                |it: &Route| it.action == Action::Fill && finding.table.as_ref() == Some(&it.record);
            if self.routes.iter().any(is_filled) {
                finding.severity = Severity::Warning;
                finding.fix =
                    "none is needed: the table is empty, so a run changes that before its copy".into();
                self.preparations.extend_from_slice(&finding.sql);
            }
        }
    }

    fn judge_side_effects(
        &mut self,
        subscription: &Subscription<'_>,
        ledger: &Ledger,
        default_schema: &str,
    ) -> Result<()> {
        let (routes, logs_cascades) = (&self.routes, subscription.connectors()?[0].traits().logs_cascades);
        subscription.judge_side_effects(&mut self.findings, default_schema, |table, side_effect| {
            let route = routes.iter().find(|route| route.record == table);
            match side_effect {
                SideEffect::Triggers => false,
                SideEffect::UnseenTriggers => {
                    route.is_none() || ledger.table(table).is_some_and(|it| it.created)
                }
                SideEffect::Cascades => {
                    route.is_some_and(|it| it.cascades_as_its_source(routes, logs_cascades))
                }
            }
        });
        Ok(())
    }

    /// A foreign key that a target table already has may lead to a table that now lacks rows.
    fn check_filtered_parents(&mut self, target: &mut dyn Target) -> Result<()> {
        let filtered = self.routes.iter().filter(|route| route.projection.filter.is_some());
        let filtered: HashSet<&TableName> = filtered.map(|route| &route.table.name).collect();
        for route @ Route { table, .. } in &self.routes {
            for key in table.foreign_keys.iter().filter(|key| filtered.contains(&key.parent)) {
                let would_spread = key.on_delete.changes_rows()
                    && route.projection.filter.is_none()
                    && target.bind(route.destination())?.parents.contains(&key.parent);
                let finding = if would_spread {
                    let problem = format!(
                        "the {key} would change this table whenever a row leaves its parent's filter"
                    );
                    Finding::error(problem, "drop the key")
                } else {
                    let problem = format!("the {key} may not hold, since its parent is filtered");
                    Finding::warning(problem, "drop the key, unless the filters keep each row's parent")
                };
                self.findings.push(finding.in_table(&table.name));
            }
        }
        Ok(())
    }
}

pub fn family<'a>(
    pairs: &'a [(Arc<Surveyed>, TableName)],
    projections: &'a [Option<Arc<Projection>>],
) -> Family<'a> {
    let mut family = Family::new();
    for ((source, name), projection) in pairs.iter().zip(projections) {
        let mapped =
            projection.as_ref().map(|projection| Mapped { source: &source.captured, projection, name });
        family.entry(&source.captured.table.name).or_default().extend(mapped);
    }
    family
}

/// The creation of a missing table, and the table as it will be.
fn design(
    name: &TableName,
    outline: &Table,
    notes: &[String],
    target: &mut dyn Target,
    findings: &mut Vec<Finding>,
) -> Result<Option<(Action, Table)>> {
    let Some(blueprint) = or_finding(target.design(name, outline), findings)? else { return Ok(None) };
    let notes = notes.iter().chain(&blueprint.notes);
    findings.extend(notes.map(|note| Finding::warning(note, "create the table yourself if that matters")));
    let table = blueprint.table.clone();
    Ok(Some((Action::Create(blueprint.into()), table)))
}

/// Only the target can read the types that a map names, and it does so in a design.
fn check_types(
    mapped: Mapped<'_>,
    outline: &Table,
    table: &Table,
    target: &mut dyn Target,
    findings: &mut Vec<Finding>,
) -> Result<()> {
    if !mapped.projection.types.is_empty() {
        let designed = or_finding(target.design(mapped.name, outline), findings)?;
        findings.extend(designed.iter().flat_map(|it| mapped.projection.check_types(&it.table, table)));
    }
    Ok(())
}

/// What to do with a table that the target has.
fn decide(
    mapped: Mapped<'_>,
    table: &Table,
    record: Option<&TableRecord>,
    existing: Option<Existing>,
    from: &dyn Connector,
    target: &mut dyn Target,
    findings: &mut Vec<Finding>,
) -> Result<Action> {
    let is_same_table =
        record.is_some_and(|record| record.incarnation.is_empty() || record.incarnation == table.incarnation);
    let was_swapped = |record: &&TableRecord| {
        let [then, now] =
            [&record.incarnation, &table.incarnation].map(|incarnation| incarnation.split_once('/'));
        then.zip(now).is_some_and(|(then, now)| then.0 == now.0 && then.1 != now.1)
    };
    let swapped =
        record.filter(was_swapped).map(|_| "the target's table is not the one that was copied".to_owned());
    let void =
        record.and_then(|record| void_cause(record, mapped.source, mapped.projection, from)).or(swapped);
    let is_live = void.is_none() && record.is_some_and(|record| record.state == TableState::Live);
    let state = record.filter(|_| is_same_table).map(|record| record.state);
    let was_just_created = state == Some(TableState::Pending) && is_empty(target, mapped.name)?;
    if state == Some(TableState::Copying) || was_just_created {
        return Ok(Action::Refill);
    }
    // In a database that was dumped and restored as a whole, each table is another one but has its rows.
    let action = match (is_live && is_same_table, is_live) {
        (true, _) => Action::Follow,
        _ if is_empty(target, mapped.name)? => Action::Fill,
        (_, true) => Action::Follow,
        _ => Action::Replace,
    };
    let resyncs = record.is_some_and(|it| {
        it.state == TableState::Stale
            && it.resyncs
            && !was_swapped(&it)
            && it.source.name == mapped.source.table.name
    });
    if action == Action::Replace && existing.is_none() && !resyncs {
        let fix = match mapped.projection.ccd {
            Some(_) => {
                "set existing = \"repair\": a CCD table keeps its rows, and gets what differs as new changes"
            }
            None => {
                "have just what differs written with existing = \"repair\" (--existing repair), or drop or empty it on the target"
            }
        };
        findings.push(match void {
            Some(cause) => Finding::error(format!("{NEEDS_COPY}, because {cause}"), fix),
            None => Finding::error("the table already holds rows", fix),
        });
    }
    Ok(action)
}

/// An account that may not look learns so from the target's own check.
fn is_empty(target: &mut dyn Target, name: &TableName) -> Result<bool> {
    Ok(or_finding(target.is_empty(name), &mut Vec::new())?.unwrap_or(true))
}

pub fn or_finding<T>(outcome: Result<T>, findings: &mut Vec<Finding>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::Setup => {
            findings.push(Finding::from(&error));
            Ok(None)
        }
        outcome => outcome.map(Some),
    }
}

/// Why a copy that `record` describes cannot follow the source table as it is now, if it cannot.
pub fn void_cause(
    record: &TableRecord,
    source: &Captured,
    projection: &Projection,
    from: &dyn Connector,
) -> Option<String> {
    if record.source.name != source.table.name {
        return Some(format!("it is now fed from {}, not {}", source.table.name, record.source.name));
    }
    let changed = record.layout.difference(&source.layout).or_else(|| record.cause.clone());
    changed
        .or_else(|| map_change(record, projection))
        .or_else(|| from.interruption(&record.source, &projection.redact(source).table, &record.layout))
}

/// How the map differs from the one that the table's rows came through. A rule that was never
/// needed left no trace in them, and neither do remedies that come after those that were enough.
pub fn map_change(record: &TableRecord, projection: &Projection) -> Option<String> {
    let (then, now) = (&record.map, &projection.marks);
    if let Some(key) = then.keys().chain(now.keys()).find(|&key| then.get(key) != now.get(key)) {
        return Some(format!("`{key}` in its map has changed"));
    }
    let still_holds = |column, used: &[String]| {
        projection.rules.get(column).is_some_and(|rule| rule.spelling().starts_with(used))
    };
    let changed =
        record.rules.iter().find(|(column, rule)| rule.uses > 0 && !still_holds(*column, &rule.remedies));
    changed.map(|(column, _)| format!("the rule for column {column} has changed after it was used"))
}
