//! One connection's worth of a subscription's life: claim, plan, create, copy, follow.

use std::sync::Arc;

use wakeline_core::contract::{Captured, Durability, Snapshot, Source, Target};
use wakeline_core::{Error, ErrorKind, Micros, Offset, Result, Sequence, Stop};
use wakeline_log::Checkpoint;

use super::apply::{Applier, Halt};
use super::evolve::{self, Held};
use super::ledger::{Ledger, RuleRecord, TableRecord};
use super::link::add_foreign_keys;
use super::mapping::Mapping;
use super::plan::{Action, Route, void_cause};
use super::{Subscription, copy, cutover, desk, join, resync};
use crate::capture::Link;
use crate::document::FORMAT;
use crate::status::{FlowState, TableState, TableStatus};
use crate::subscriber::{Place, refusal};
use crate::survey::{Selection, Survey};

pub struct Session<'a> {
    pub subscription: &'a Subscription<'a>,
    pub link: &'a Link<'a>,
    pub target: Box<dyn Target>,
    pub ledger: Ledger,
    pub routes: Vec<Route>,
    /// The source's tables as the routes know them.
    pub survey: Arc<Survey>,
    /// The tables that keep an earlier shape for now.
    pub held: Vec<Held>,
    /// While a copy runs beside the live tables: what the change log must keep for it.
    pub floor: Option<Offset>,
    /// Ends such a copy.
    pub given_up: Stop,
}

pub fn run(subscription: &Subscription<'_>, link: &Link<'_>, advanced: &mut bool) -> Result<()> {
    let (mut halt, mut holds) = (None, true);
    loop {
        let opened = Session::open(subscription, link, halt.take(), std::mem::replace(&mut holds, true))?;
        let Some(mut session) = opened else { return Ok(()) };
        halt = Some(match session.work(advanced) {
            Ok(Halt::Done) => return Ok(()),
            Ok(halt) => halt,
            // The log has dropped what a copy needs, which the next session takes up, or the subscription, which it says.
            Err(error) if error.kind() == ErrorKind::Gap && session.is_left_behind() => Halt::Replan,
            Err(error) if evolve::may_have_outrun(&session, &error) => {
                holds = session.held.is_empty();
                Halt::Replan
            }
            Err(error) => return Err(error),
        });
    }
}

impl<'a> Session<'a> {
    /// `halt` is why the session before this one ended. For `holds`, see [`evolve::plan`].
    /// `None` if the subscription has only lain dormant.
    fn open(
        subscription: &'a Subscription<'a>,
        link: &'a Link<'a>,
        halt: Option<Halt>,
        holds: bool,
    ) -> Result<Option<Self>> {
        let is_wanted = || subscription.project.lets_run(subscription.name);
        let survey = link.survey_while(matches!(halt, Some(Halt::Void { .. })), &is_wanted)?;
        let mut target = subscription.open_target()?;
        target.set_origin(link.capture())?;
        let mut ledger = Ledger::read(target.claim(subscription.name)?)?;
        if cutover::divert(subscription, link, &mut *target, &mut ledger)? {
            return Ok(None);
        }
        let (routes, held, floor, given_up) = Default::default();
        let mut session = Self { subscription, link, target, ledger, routes, survey, held, floor, given_up };
        if let Some(Halt::Void { record, cause }) = halt {
            session.resync(&record, &cause);
        }
        resync::give_up_lost_place(&mut session)?;
        if session.is_left_behind() {
            link.detach()?;
            let cause = "the changes that it still needs are gone: the subscription was detached, or the target was restored from an old backup";
            session.ledger.table_names().iter().for_each(|name| session.ledger.mark_stale(name, cause));
        }
        if let Some(place) = session.place() {
            link.check_not_ahead(&place.checkpoint)?;
        }
        session.note_interruptions()?;
        // What an earlier process committed last may not be on disk yet.
        session.commit_durably()?;
        let _creating = subscription.project.creating[&subscription.spec.target].lock();
        let plan = evolve::plan(&mut session, holds)?;
        session.routes = plan.routes;
        session.show_tables();
        refusal(&plan.findings)?;
        if session.routes.is_empty() && session.place().is_none() {
            let error = Error::new(ErrorKind::Setup, "all of its tables are gone from the source");
            return Err(error.with_fix("name tables that `wakeline tables` lists"));
        }
        session.prepare_tables()?;
        Ok(Some(session))
    }

    pub fn select(&self) -> Result<Selection> {
        let known = self.ledger.source_tables();
        let mut selection =
            self.link.select(&self.survey, |table| !known.is_empty() && !known.contains(table))?;
        for (table, _) in &mut selection.tables {
            let held = self.held.iter().find(|held| held.present.history == table.history);
            *table = held.map_or(&*table, |held| &held.source).clone();
        }
        Ok(selection)
    }

    /// Voids a live table's copy, and has it resynced.
    pub fn resync(&mut self, record: &str, cause: &str) {
        if self.ledger.table(record).is_some_and(|record| record.state == TableState::Live) {
            tracing::warn!("{}: table {record} needs a resync, because {cause}", self.link.name());
            self.ledger.mark_stale(record, cause);
            self.ledger.edit_table(record, |record| record.resyncs = true);
        }
    }

    /// The stored place, unless it lies in another database's history.
    pub fn place(&self) -> Option<&Place> {
        self.ledger.place.as_ref().filter(|place| place.history == self.survey.identity.history)
    }

    fn is_left_behind(&self) -> bool {
        let needed = self.place().map(|place| place.checkpoint.position.offset);
        needed.into_iter().chain(self.floor).any(|offset| offset < self.link.log().start().offset)
    }

    /// Voids the tables whose changes the log holds only in part from this subscription's place on. Returns whether there are any.
    fn note_interruptions(&mut self) -> Result<bool> {
        let Some(place) = self.place() else { return Ok(false) };
        let interrupted =
            self.link.feed.catalog.interruptions(&self.survey.server, place.checkpoint.position.offset)?;
        let mut any = false;
        for name in self.ledger.table_names() {
            let live = self.ledger.table(&name).filter(|record| record.state == TableState::Live);
            if let Some(cause) = live.and_then(|record| interrupted.get(&record.source.name)) {
                self.resync(&name, cause);
                any = true;
            }
        }
        Ok(any)
    }

    pub fn commit_durably(&mut self) -> Result<()> {
        self.ledger.commit(&mut *self.target, Durability::Durable)?;
        if self.ledger.is_scratch {
            return Ok(());
        }
        for (at, route) in self.routes.iter().enumerate().filter(|(_, route)| !route.mapping.rules.is_empty())
        {
            let uses = self.ledger.table(&route.record).map(TableRecord::rule_uses);
            self.link.tables.lock()[at].rule_uses = uses.unwrap_or_default();
        }
        let Some(place) = self.place() else { return Ok(()) };
        self.link.report(&place.checkpoint);
        let offset = self.subscription.desk().cutover.releasable(place.checkpoint.position.offset);
        // The live tables keep their hold even if a copy has lost its own.
        let floor = self.floor.filter(|&floor| floor >= self.link.log().start().offset);
        self.link.release(floor.map_or(offset, |floor| floor.min(offset)))
    }

    fn show_tables(&self) {
        let mut shown = self.link.tables.lock();
        let status = |route: &Route| {
            let name = route.table.name.relative_to(&self.target.identity().default_schema);
            let changes = shown.iter().find(|table| table.name == name).map_or(0, |table| table.changes);
            match (&route.action, self.ledger.table(&route.record)) {
                (Action::Follow, Some(record @ &TableRecord { rows_copied, drift, .. })) => TableStatus {
                    name,
                    state: TableState::Live,
                    rows_copied,
                    rows_estimated: None,
                    changes,
                    drift,
                    quarantined: record.quarantined,
                    rule_uses: record.rule_uses(),
                    collisions: 0,
                },
                (Action::Replace, Some(_)) => {
                    TableStatus { name, state: TableState::Stale, ..TableStatus::default() }
                }
                _ => TableStatus { name, ..TableStatus::default() },
            }
        };
        *shown = self.routes.iter().map(status).collect();
    }

    /// Creates missing tables and takes up half-copied ones. Each is on record as being copied
    /// before it gets a row, so that its rows are known to be Wakeline's.
    fn prepare_tables(&mut self) -> Result<()> {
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

    fn work(&mut self, advanced: &mut bool) -> Result<Halt> {
        if !self.held.is_empty() {
            self.link.set_state(FlowState::Running);
            return evolve::catch_up(self, advanced);
        }
        if self.routes.iter().any(|route| route.action != Action::Follow) {
            self.link.set_state(FlowState::Copying);
            let halt = if join::is_possible(self)? {
                join::copy(self, advanced)
            } else {
                self.copy_tables(advanced)
            };
            if let Some(halt) = halt? {
                return Ok(halt);
            }
        }
        add_foreign_keys(self)?;
        self.link.set_state(FlowState::Running);
        desk::follow(self, advanced)
    }

    fn copy_tables(&mut self, advanced: &mut bool) -> Result<Option<Halt>> {
        let (link, has_live_tables) =
            (self.link, self.routes.iter().any(|route| route.action == Action::Follow));
        if !has_live_tables {
            link.hold_everything()?;
        }
        let on_source = |error: Error| error.on_server(&link.feed.server);
        let mut source = link.open_source()?;
        let Some((checkpoint, snapshot)) = self.take_snapshot(&mut *source)? else {
            return Ok(Some(Halt::Replan));
        };
        if has_live_tables {
            source.barrier().map_err(on_source)?;
            let entangled = copy::Entangled::find(self)?;
            let applied = Applier::new(self, Some(checkpoint))?.run(advanced);
            match resync::get_past(self, entangled.get_past(applied))? {
                Halt::Done => {}
                halt => return Ok(Some(halt)),
            }
        } else {
            link.start_at(&mut *source, &checkpoint.position, &|| Ok(()))?;
            let (capture, history) = (link.capture().into(), self.survey.identity.history.clone());
            self.ledger.place = Some(Place { format: FORMAT, capture, history, checkpoint });
            self.commit_durably()?;
        }
        drop(source);
        evolve::keep_lost_rows(self, &*snapshot)?;
        super::ccd::copy(self, &*snapshot, advanced)?;
        super::quarantine::copy(self, &*snapshot, advanced)
    }

    /// For the tables that are not live. `None` if the source's tables are no longer those that were planned.
    pub fn take_snapshot(
        &mut self,
        source: &mut dyn Source,
    ) -> Result<Option<(Checkpoint, Box<dyn Snapshot>)>> {
        let link = self.link;
        let tables: Vec<_> =
            self.routes.iter().map(|route| route.source.captured.table.name.clone()).collect();
        let time = Micros::now();
        let (position, snapshot) = link.snapshot(source, &tables)?;
        if evolve::is_outdated(self)? {
            return Ok(None);
        }
        for route in self.routes.iter().filter(|route| route.action != Action::Follow) {
            self.ledger.edit_table(&route.record, |record| record.copied_at = position.offset);
        }
        // A snapshot's position is no commit of the log, so it has no number.
        let checkpoint =
            Checkpoint { sequence: Sequence { counter: 0, ..link.log().tail().sequence }, position, time };
        Ok(Some((checkpoint, snapshot)))
    }

    /// Takes in a newer survey. Returns why the routes no longer hold, if they do not.
    pub fn refresh(&mut self) -> Result<Option<Halt>> {
        self.survey = self.link.survey(false)?;
        if self.note_interruptions()? {
            return Ok(Some(Halt::Replan));
        }
        let selection = self.select()?;
        let from = self.subscription.project.connector(&self.survey.server)?;
        let pairs = self.subscription.pairs(&selection, self.target.identity());
        if !pairs
            .iter()
            .map(|(_, name)| name.to_string())
            .eq(self.routes.iter().map(|route| route.record.clone()))
        {
            return Ok(Some(Halt::Replan));
        }
        for ((source, _), route) in pairs.into_iter().zip(&mut self.routes) {
            let record = self.ledger.table(&route.record).expect("each route has a record");
            let (captured, projection) = (&source.captured, &route.projection);
            let recorded = projection.redact(captured);
            if record.stamp != source.history.stamp() || record.is_reshaped_by(&recorded) {
                return Ok(Some(Halt::Replan));
            }
            let recorded = recorded.table;
            if record.source == recorded {
                continue;
            }
            let is_void = void_cause(record, captured, projection, from).is_some();
            if record.state != TableState::Live || is_void || projection.demand(captured).is_some() {
                return Ok(Some(Halt::Replan));
            }
            self.ledger.edit_table(&route.record, |record| record.source = recorded);
            route.source = source;
        }
        Ok(None)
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
