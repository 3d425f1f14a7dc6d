//! One connection's worth of a subscription's life: claim, plan, create, copy, follow.

use std::sync::Arc;

use wakeline_core::contract::{Durability, Snapshot, Source, Target};
use wakeline_core::{Error, ErrorKind, Micros, Offset, Result, Stop};
use wakeline_log::Checkpoint;

use super::apply::{Applier, Halt};
use super::evolve::{self, Held};
use super::ledger::{Ledger, TableRecord};
use super::link::add_foreign_keys;
use super::plan::{Action, Route, void_cause};
use super::{Subscription, copy, cutover, desk, join, resync};
use crate::capture::Link;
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
        let mut plan = evolve::plan(&mut session, holds)?;
        if !plan.preparations.is_empty() && refusal(&plan.findings).is_ok() {
            plan.preparations.iter().for_each(|sql| tracing::warn!("{}: running {sql}", link.name()));
            session.target.execute(&plan.preparations)?;
            plan = evolve::plan(&mut session, holds)?;
        }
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

    /// Where the live tables stand.
    pub fn offset(&self) -> Offset {
        self.ledger.checkpoint().position.offset
    }

    fn is_left_behind(&self) -> bool {
        let needed = self.place().map(|place| place.offset());
        needed.into_iter().chain(self.floor).any(|offset| self.link.is_left_behind(offset))
    }

    /// Voids the tables whose changes the log holds only in part from this subscription's place on. Returns whether there are any.
    fn note_interruptions(&mut self) -> Result<bool> {
        let Some(place) = self.place() else { return Ok(false) };
        let interrupted = self.link.feed.catalog.interruptions(&self.survey.server, place.offset())?;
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
        let offset = self.subscription.desk().cutover.releasable(place.offset());
        // The live tables keep their hold even if a copy has lost its own.
        let floor = self.floor.filter(|&floor| !self.link.is_left_behind(floor));
        self.link.release(floor.map_or(offset, |floor| floor.min(offset)))
    }

    fn show_tables(&self) {
        let schema = &self.target.identity().default_schema;
        self.link.show_tables(
            self.routes.iter().map(|route| route.table.name.relative_to(schema)),
            |at, shown| {
                let (route, changes) = (&self.routes[at], shown.changes);
                *shown = TableStatus { name: std::mem::take(&mut shown.name), ..TableStatus::default() };
                match (&route.action, self.ledger.table(&route.record)) {
                    (Action::Follow, Some(record)) => {
                        (shown.state, shown.changes, shown.rows_copied) =
                            (TableState::Live, changes, record.rows_copied);
                        (shown.drift, shown.quarantined, shown.rule_uses) =
                            (record.drift, record.quarantined, record.rule_uses());
                    }
                    (Action::Replace, Some(_)) => shown.state = TableState::Stale,
                    _ => {}
                }
            },
        );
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

        let mut source = link.open_source()?;
        let Some((checkpoint, snapshot)) = self.take_snapshot(&mut *source)? else {
            return Ok(Some(Halt::Replan));
        };
        if has_live_tables {
            link.on_source(source.barrier())?;
            let entangled = copy::Entangled::find(self)?;
            let applied = Applier::new(self, Some(checkpoint))?.run(advanced);
            match resync::get_past(self, entangled.get_past(applied))? {
                Halt::Done => {}
                halt => return Ok(Some(halt)),
            }
        } else {
            link.start_at(&mut *source, &checkpoint.position, &|| Ok(()))?;
            self.ledger.place = Some(link.place(checkpoint));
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
        Ok(Some((link.unnumbered(position, time), snapshot)))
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
