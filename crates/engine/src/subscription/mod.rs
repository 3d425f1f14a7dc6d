//! A subscription: copying a source's tables into a database, and applying their changes.
//!
//! All live tables of a subscription stand at one position, which the target stores in the
//! transaction that carries the data. So readers see only states that the source had, and after any
//! crash the work goes on exactly where the data ends. To copy more tables, the live ones are first
//! brought to the position of the new snapshot; each copied table is then live at once. Where it can, a
//! copy runs [beside them](join) instead.

mod apply;
mod cascade;
mod ccd;
mod compare;
mod copy;
pub mod cutover;
mod desk;
mod enrol;
mod evolve;
mod join;
mod ledger;
mod level;
mod link;
mod mapping;
mod merge;
mod plan;
mod prepare;
mod quarantine;
mod resync;
mod session;
mod side_effects;
mod verify;
mod write;

use std::sync::Arc;

use serde::Serialize;
use wakeline_core::contract::{Connector, Identity, Target};
use wakeline_core::loss::possible_losses;
use wakeline_core::{Error, ErrorKind, Finding, Result, TableName};

use crate::Project;
use crate::capture::Link;
use crate::model::{MapSpec, SubscriptionSpec};
use crate::subscriber::{Place, Subscriber, Wish, refusal};
use crate::survey::{Selection, Surveyed};
pub use ccd::Widened;
pub use compare::{Comparison, DifferingKey, Kind, Spelling};
pub use desk::Desk;
use ledger::Ledger;
pub use mapping::{Family, Mapped, Mapping, Projection, counterpart};
use plan::Plan;
pub use plan::{Action, Route, or_finding};
pub use quarantine::{Quarantined, Settlement};

pub use write::{Item, Writer, is_refusal, parents_first};

#[derive(Clone, Copy)]
pub struct Subscription<'a> {
    pub project: &'a Project,
    pub name: &'a str,
    pub spec: &'a SubscriptionSpec,
}

/// The DDL that a run would issue for one subscription.
#[derive(Clone, Debug, Default, Serialize)]
pub struct TargetSchema {
    pub subscription: String,
    pub target: String,
    /// Before a table's copy, after it, and once all tables are copied.
    pub create: Vec<String>,
    pub finish: Vec<String>,
    pub link: Vec<String>,
    pub notes: Vec<String>,
}

impl TargetSchema {
    /// Tables may need the same type or schema.
    pub fn add(&mut self, blueprint: &wakeline_core::contract::Blueprint) {
        let new: Vec<String> =
            blueprint.create.iter().filter(|it| !self.create.contains(it)).cloned().collect();
        self.create.extend(new);
        self.finish.extend_from_slice(&blueprint.finish);
        self.link.extend_from_slice(&blueprint.link);
    }
}

impl Subscription<'_> {
    pub fn open_target(&self) -> Result<Box<dyn Target>> {
        self.on_target(self.project.connector(&self.spec.target)?.target(&self.project.stop))
    }

    /// A further connection to the target, whose rows commit only while `claimant` has the subscription.
    fn open_helper(&self, link: &Link<'_>, claimant: u64) -> Result<Box<dyn Target>> {
        let mut target = self.open_target()?;
        target.set_origin(link.capture())?;
        target.work_for(self.name, claimant).map(|()| target)
    }

    fn on_target<T>(&self, outcome: Result<T>) -> Result<T> {
        outcome.map_err(|error| error.on_server(&self.spec.target))
    }

    /// The source's and the target's.
    fn connectors(&self) -> Result<[&dyn Connector; 2]> {
        Ok([self.project.connector(&self.spec.source)?, self.project.connector(&self.spec.target)?])
    }

    /// One for each of the selection's tables, unless its map is wrong. Adds to `findings` what is,
    /// and what the maps need of the source.
    fn projections(
        &self,
        selection: &Selection,
        findings: &mut Vec<Finding>,
    ) -> Vec<Option<Arc<Projection>>> {
        let (plain, server) = (MapSpec::default(), &self.spec.source);
        let project = |(source, map): &(Arc<Surveyed>, Option<usize>)| {
            let (map, mut found) = (map.map_or(&plain, |at| &self.spec.maps[at]), Vec::new());
            let projection =
                Projection::of_kind(&source.captured, map, server, self.conventions(), &mut found);
            let projection = (!found.iter().any(Finding::is_error)).then(|| Arc::new(projection));
            found.extend(projection.as_ref().and_then(|projection| projection.demand(&source.captured)));
            let placed = |finding: Finding| finding.in_table(&source.captured.table.name).on_server(server);
            findings.extend(found.into_iter().map(placed));
            projection
        };
        selection.tables.iter().map(project).collect()
    }

    /// Each source table with its name on the target.
    pub fn pairs(&self, selection: &Selection, target: &Identity) -> Vec<(Arc<Surveyed>, TableName)> {
        let name = |source: &Surveyed, map| {
            self.name_on_target(&source.captured.table.name, map, (&selection.identity, target))
        };
        selection.tables.iter().map(|(source, map)| (source.clone(), name(source, *map))).collect()
    }

    pub fn name_on_target(
        &self,
        table: &TableName,
        map: Option<usize>,
        (source, target): (&Identity, &Identity),
    ) -> TableName {
        let has_schemas = !target.default_schema.is_empty();
        let (schema, name) = match map.and_then(|map| self.spec.maps[map].to.as_ref()).map(|to| to.0.as_str())
        {
            Some(to) => to.split_once('.').filter(|_| has_schemas).unwrap_or((&target.default_schema, to)),
            None if has_schemas && table.schema != source.default_schema => (&*table.schema, &*table.name),
            None => (&*target.default_schema, &*table.name),
        };
        TableName::new(schema, name)
    }

    /// Plans as a run would, but changes nothing.
    fn preview(&self, selection: &Selection) -> Result<Plan> {
        let mut target = self.open_target()?;
        // An account that may not read the bookkeeping learns so from the plan's findings.
        let ledger = match target.progress(self.name) {
            Err(error) if error.kind() == ErrorKind::Setup => Ledger::default(),
            stored => self.on_target(stored.and_then(|stored| Ledger::read(stored.unwrap_or_default())))?,
        };
        let mut plan = self.on_target(Plan::make(self, selection, &mut *target, &ledger))?;
        evolve::excuse(self, &ledger, &mut plan)?;
        let [from, to] = self.connectors()?;
        for route in &plan.routes {
            let (ruled, unruled): (Vec<_>, Vec<_>) = route
                .projection
                .pairs(&route.table)
                .partition(|(column, _)| route.projection.rules.contains_key(&column.name));
            for (pairs, fix) in [
                (
                    unruled,
                    "such a value stops the subscription; if there are any, give the column a rule or another type in a map",
                ),
                (ruled, "none is needed if the column's rule covers them"),
            ] {
                let finding = |loss| {
                    Finding::warning(loss, fix).in_table(&route.table.name).on_server(&self.spec.target)
                };
                plan.findings.extend(possible_losses(pairs, from, to).into_iter().map(finding));
            }
        }
        Ok(plan)
    }

    fn schema(&self, selection: &Selection) -> Result<TargetSchema> {
        refusal(&selection.findings)?;
        refusal(self.source_findings(selection).iter().filter(|finding| finding.sql.is_empty()))?;
        let (subscription, target) = (self.name.into(), self.spec.target.clone());
        let mut schema = TargetSchema { subscription, target, ..TargetSchema::default() };
        let plan = self.preview(selection)?;
        schema.create.extend(plan.register.into_iter().flat_map(|it| [it.create, it.finish]).flatten());
        for route in &plan.routes {
            if let Action::Create(blueprint) = &route.action {
                schema.add(blueprint);
            }
        }
        let notes = plan
            .findings
            .iter()
            .filter_map(|finding| Some(format!("{}: {}", finding.table.as_ref()?, finding.problem)));
        schema.notes.extend(notes);
        Ok(schema)
    }
}

impl Project {
    pub fn schema(&self) -> Result<Vec<TargetSchema>> {
        let mut schemas = self.for_each_subscription(Subscription::schema)?;
        self.publications().try_for_each(|publication| publication.schema().map(|it| schemas.push(it)))?;
        self.meshes().iter().try_for_each(|mesh| mesh.schema().map(|it| schemas.extend(it)))?;
        self.consumers().try_for_each(|consumer| consumer.preview().map(|(_, it)| schemas.push(it)))?;
        Ok(schemas)
    }

    fn for_each_subscription<'a, T>(
        &'a self,
        work: impl Fn(&Subscription<'a>, &Selection) -> Result<T>,
    ) -> Result<Vec<T>> {
        if self.model.subscriptions.is_empty() {
            return Err(Error::new(ErrorKind::Usage, "the model has no subscription")
                .with_fix("add a [subscription.NAME]"));
        }
        let selection = |subscription: &Subscription<'_>| {
            Ok(self.survey(&subscription.spec.source)?.selection_at_rest(subscription.name))
        };
        self.subscriptions()
            .map(|subscription| {
                selection(&subscription).and_then(|selection| work(&subscription, &selection))
            })
            .collect()
    }
}

impl Subscriber for Subscription<'_> {
    fn name(&self) -> &str {
        self.name
    }

    fn source(&self) -> &str {
        &self.spec.source
    }

    fn target(&self) -> &str {
        &self.spec.target
    }

    fn destination(&self) -> String {
        let location = self.project.connector(&self.spec.target).map(|connector| connector.location());
        let home = self.open_target().map(|target| target.identity().home.clone());
        [location, home].map(Result::unwrap_or_default).join(" ")
    }

    fn wishes(&self) -> Vec<Wish> {
        let plain = self.spec.tables.iter().map(|tables| Wish { tables: tables.clone(), map: None });
        plain
            .chain(
                self.spec
                    .maps
                    .iter()
                    .enumerate()
                    .map(|(at, map)| Wish { tables: map.from.clone(), map: Some(at) }),
            )
            .collect()
    }

    fn source_findings(&self, selection: &Selection) -> Vec<Finding> {
        let mut findings = Vec::new();
        self.projections(selection, &mut findings);
        findings
    }

    fn repeats_cascades(&self) -> bool {
        true
    }

    fn recall(&self) -> Result<Option<Place>> {
        let stored = self.on_target(self.open_target()?.progress(self.name))?;
        Ok(self.on_target(Ledger::read(stored.unwrap_or_default()))?.place)
    }

    fn check(&self, selection: &Selection) -> Result<Vec<Finding>> {
        let mut findings = Vec::new();
        if self.mark().is_ok_and(|mark| self.is_dormant(&mark).unwrap_or(false)) {
            return Ok(findings);
        }
        self.check_level(&mut findings)?;
        if !findings.iter().any(Finding::is_error) {
            findings.extend(self.preview(selection)?.findings);
        }
        Ok(findings)
    }

    fn run(&self, link: &Link<'_>, advanced: &mut bool) -> Result<()> {
        self.level()?;
        self.on_target(session::run(self, link, advanced))
    }

    fn teardown(&self) -> Result<()> {
        self.dismantle_cutover()?;
        self.on_target(self.open_target()?.teardown(self.name).and_then(|()| quarantine::teardown(self)))
    }
}
