//! Preparing the subscription that leads from the new side to the old, and removing one that was never used.
//!
//! It needs no copy, since the cutover goes on to prove both sides equal. Capture is installed on the
//! new side, and the old side gets a ledger in which each table is live at the new side's present position.

use std::collections::BTreeSet;

use wakeline_core::contract::Source;
use wakeline_core::{Error, Finding, Micros, Result, Sequence, Stop, TableName};
use wakeline_log::Checkpoint;

use super::mark::{Mark, Mirrored, Opposite, Stage};
use super::refuse;
use crate::Project;
use crate::catalog::Catalog;
use crate::check::apply_fixes;
use crate::model::{Existing, TargetKind};
use crate::pause::Held;
use crate::status::TableState;
use crate::subscriber::{Place, Subscriber, refusal};
use crate::subscription::Subscription;
use crate::subscription::desk::Turn;
use crate::subscription::enrol::new_record;
use crate::subscription::ledger::{Ledger, TableRecord};
use crate::subscription::plan::{Action, Plan, Route};
use crate::survey::{Survey, find_name};

const WITHOUT_REVERSE: &str = "cut over without --reverse";

impl<'a> Subscription<'a> {
    /// The way back stays held, if it is in the model, for as long as the result is kept.
    pub(super) fn prepare_way_back(
        &self,
        routes: &[Route],
        fix: bool,
        running: bool,
        stop: &Stop,
    ) -> Result<Held<'a>> {
        let (name, server) = (self.opposite_name(), &self.spec.target);
        let is_known = self.opposite().is_some();
        if !is_known && self.project.subscribers().iter().any(|it| it.name() == name) {
            return Err(refuse(format_args!("the way back needs the name {name}"), "rename what has it"));
        }
        let tables = if is_known { Vec::new() } else { self.mirror(routes)? };
        let mut opposite = Opposite { name, capture: String::new(), tables };
        let project = self.with_way_back(&opposite, stop)?;
        let back = way_back(&project, &opposite);
        let catalog = Catalog::preview(&project.state())?;
        opposite.capture = project.capture_name(server, &catalog)?;
        let mut source = project.open_source(server, &opposite.capture)?;
        let survey = examine(&back, &mut *source, fix).map_err(hinders)?;
        let pairs =
            routes.iter().map(|it| (it.table.name.clone(), it.source.captured.table.name.clone())).collect();
        plan(&back, &survey, &pairs).map_err(hinders)?;

        let noted = opposite.clone();
        let capture = self.call(stop, move |session| {
            let known = &mut session.ledger.cutover.opposite;
            let tables =
                known.take().map(|it| it.tables).filter(|_| is_known).unwrap_or(noted.tables.clone());
            *known = Some(Opposite { tables, ..noted.clone() });
            session.commit_durably().map(|()| Turn::Done(session.link.capture().to_owned()))
        })?;
        let held = self.project.hold(back.name, running && is_known, stop)?;
        let own = Opposite { name: self.name.into(), capture, tables: Vec::new() };
        self.capture_target(&mut *source, &survey, &catalog, &pairs)
            .map_err(|error| error.on_server(server))?;
        arm(&back, &mut *source, &pairs, (opposite.capture, own)).map(|()| held)
    }

    /// The maps that undo those of the routes.
    fn mirror(&self, routes: &[Route]) -> Result<Vec<Mirrored>> {
        let (ledger, mut sources) = (self.stored_ledger()?.unwrap_or_default(), BTreeSet::new());
        let other_kind = self.spec.maps.iter().find(|map| map.kind == TargetKind::Ccd);
        if let Some(map) = other_kind {
            return Err(refuse("no way leads back from a CCD table", WITHOUT_REVERSE).in_table(&map.from));
        }
        let mut mirror = |route: &'_ Route| {
            let (source, projection) = (&route.source.captured, &route.projection);
            let is_altered = |record: &TableRecord| record.rules.values().any(|rule| rule.uses > 0);
            let losses = [
                (projection.filter.is_some(), "its map leaves out rows"),
                (!projection.excluded.is_empty() || !source.all_columns, "columns are left out"),
                (
                    ledger.table(&route.record).is_some_and(is_altered),
                    "a rule has changed some of its values",
                ),
                (!sources.insert(source.table.name.clone()), "it goes into several tables"),
            ];
            if let Some((_, loss)) = losses.iter().find(|(applies, _)| *applies) {
                return Err(refuse(format_args!("no way leads back, because {loss}"), WITHOUT_REVERSE)
                    .in_table(&source.table.name));
            }
            let columns: Vec<_> = route.columns().collect();
            let is_own = |name: &&String| columns.iter().all(|(_, column)| column != name);
            let captured = route.table.columns.iter().filter(|column| !column.uncaptured);
            let renamed = columns.iter().filter(|(old, new)| old != new);
            Ok(Mirrored {
                from: route.table.name.to_string(),
                to: source.table.name.to_string(),
                rename: renamed.map(|&(old, new)| (new.clone(), old.clone())).collect(),
                exclude: captured.map(|column| &column.name).filter(is_own).cloned().collect(),
            })
        };
        routes.iter().map(&mut mirror).collect()
    }

    /// A project for looking at the way back, in which its tables may hold rows. It never runs.
    fn with_way_back(&self, opposite: &Opposite, stop: &Stop) -> Result<Project> {
        let mut model = self.project.model.clone();
        model.add_way_back(self.name, opposite);
        model.subscriptions.get_mut(&opposite.name).expect("it was just added").existing =
            Some(Existing::Repair);
        self.project.with_model(model, stop)
    }

    /// A capture that the model has there already belongs to its own thread.
    fn capture_target(
        &self,
        source: &mut dyn Source,
        survey: &Survey,
        catalog: &Catalog,
        pairs: &Pairs,
    ) -> Result<()> {
        let server = &self.spec.target;
        if !self.project.sources().contains(server) {
            return source
                .install(&survey.capturable().iter().map(|it| it.captured.clone()).collect::<Vec<_>>());
        }
        let coverage = catalog.coverage(server)?;
        let is_captured =
            |table: &TableName| coverage.iter().any(|it| it.is_captured && it.table.name == *table);
        pairs.iter().find(|(table, _)| !is_captured(table)).map_or(Ok(()), |(table, _)| {
            let fix = "give the table a [[registration]] on that server, and run or reload the model first";
            Err(refuse("the server's capture does not take in the table, as the way back needs", fix)
                .in_table(table))
        })
    }

    /// Removes what was prepared for a way back that the model did not get. Returns whether there was one.
    pub(super) fn dismantle_unused_way_back(&self, mark: &Mark) -> Result<bool> {
        let Some(opposite) = mark.opposite.as_ref().filter(|_| self.opposite().is_none()) else {
            return Ok(false);
        };
        let (project, server) = (self.with_way_back(opposite, &Stop::default())?, &self.spec.target);
        if !self.project.sources().contains(server) {
            project
                .open_source(server, &opposite.capture)?
                .teardown(None)
                .map_err(|error| error.on_server(server))?;
        }
        way_back(&project, opposite).teardown().map(|()| true)
    }

    /// The same, where a failure is only worth a warning: it is tried again at the next start.
    pub(super) fn tidy_up(&self, mark: &Mark) -> bool {
        self.dismantle_unused_way_back(mark).unwrap_or_else(|error| {
            tracing::warn!("{}: what was prepared for its way back stays for now: {error}", self.name);
            false
        })
    }

    /// For a teardown, which finds the rest through the model.
    pub(in crate::subscription) fn dismantle_cutover(&self) -> Result<()> {
        self.mark().map_or(Ok(false), |mark| self.dismantle_unused_way_back(&mark)).map(drop)
    }
}

impl Route {
    /// Each source column that the target table has, and its name there.
    pub(super) fn columns(&self) -> impl Iterator<Item = (&String, &String)> {
        self.source.captured.layout.columns.iter().filter_map(|column| {
            let wanted = self.projection.renamed.get(&column.name).unwrap_or(&column.name);
            let found = find_name(wanted, self.table.columns.iter().map(|it| it.name.as_str()))?;
            let is_kept = !self.projection.excluded.contains(&column.name);
            Some((&column.name, &self.table.column(found).filter(|_| is_kept)?.name))
        })
    }
}

/// The tables that the cutover compares: each on the new side, and on the old.
type Pairs = BTreeSet<(TableName, TableName)>;

fn way_back<'a>(project: &'a Project, opposite: &Opposite) -> Subscription<'a> {
    project.subscriptions().find(|it| it.name == opposite.name).expect("the project was made with it")
}

fn hinders(error: Error) -> Error {
    let hindrance = Error::new(error.kind(), format_args!("the way back cannot start: {}", error.problem()));
    hindrance.with_fix(error.fix().unwrap_or(WITHOUT_REVERSE))
}

/// Surveys and checks the new side as a source.
fn examine(back: &Subscription<'_>, source: &mut dyn Source, fix: bool) -> Result<Survey> {
    let look = |source: &mut dyn Source| -> Result<(Survey, Vec<Finding>)> {
        let mut survey = Survey::take(back.project, &back.spec.source, source, &[])?;
        survey.check(source)?;
        let selection = survey.selection(back.name);
        let general = survey.findings.iter().filter(|finding| finding.table.is_none()).cloned().collect();
        let findings = [general, back.source_findings(&selection), selection.findings].concat();
        Ok((survey, findings))
    };
    let (mut survey, mut findings) = look(source)?;
    if fix && findings.iter().any(|finding| finding.is_error() && !finding.sql.is_empty()) {
        apply_fixes(source, &findings)?;
        (survey, findings) = look(source)?;
    }
    for finding in findings.iter_mut().filter(|finding| !fix && !finding.sql.is_empty()) {
        finding.fix = format!("add --fix, or {}", finding.fix);
    }
    refusal(&findings).map(|()| survey)
}

/// The way back's routes for `pairs`. Any other table of its own is copied as ever, once it runs.
fn plan(back: &Subscription<'_>, survey: &Survey, pairs: &Pairs) -> Result<Vec<Route>> {
    let selection = survey.selection(back.name);
    let mut plan =
        back.on_target(Plan::make(back, &selection, &mut *back.open_target()?, &Ledger::default()))?;
    refusal(&plan.findings)?;
    plan.routes.retain(|it| pairs.contains(&(it.source.captured.table.name.clone(), it.table.name.clone())));
    let is_routed = |table: &TableName| plan.routes.iter().any(|it| it.source.captured.table.name == *table);
    if let Some((table, _)) = pairs.iter().find(|(table, _)| !is_routed(table)) {
        let cause = format!("subscription {} does not lead the table back to where it came from", back.name);
        return Err(refuse(cause, "add it to that subscription").in_table(table));
    }
    Ok(plan.routes)
}

/// Writes the way back's ledger. Its tables are described anew, since installing changes their lineage.
fn arm(
    back: &Subscription<'_>,
    source: &mut dyn Source,
    pairs: &Pairs,
    (capture, opposite): (String, Opposite),
) -> Result<()> {
    let (server, time) = (&back.spec.source, Micros::now());
    let position = source.snapshot(&[]).map_err(|error| error.on_server(server))?.0;
    let survey = Survey::take(back.project, server, source, &[]).map_err(|error| error.on_server(server))?;
    let routes = plan(back, &survey, pairs)?;
    back.edit_ledger(&back.project.stop, |ledger| {
        ledger.table_names().iter().for_each(|name| ledger.set_table(name, None));
        for route in &routes {
            let record = new_record(&Route { action: Action::Fill, ..route.clone() }, None);
            let record = TableRecord { state: TableState::Live, copied_at: position.offset, ..record };
            ledger.set_table(&route.record, Some(record));
        }
        let epoch = ledger.place.as_ref().map_or(0, |place| place.checkpoint.sequence.epoch);
        let checkpoint =
            Checkpoint { sequence: Sequence { epoch, counter: 0 }, position: position.clone(), time };
        ledger.place = Some(Place::new(&capture, &survey.identity.history, checkpoint));
        ledger.cutover.stage = Stage::Armed;
        ledger.cutover.opposite.get_or_insert_with(|| opposite.clone()).capture.clone_from(&opposite.capture);
    })
}
