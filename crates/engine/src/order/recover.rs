//! `resync`, and starting a capture over once it has lost changes.
//!
//! Capture itself finds out whether it can go on, so nothing is given up that could have been kept.
//! If it cannot, and a resync of all its subscribers is waiting, every flow ends. The subscribers'
//! positions are then voided before anything is removed from the source. So whichever step a kill
//! cuts short, no subscriber can take the new capture's changes for those that follow its position.

use std::sync::Arc;

use wakeline_core::{Error, ErrorKind, Result, Stop};

use super::verify::{consent_for, each};
use super::{Choice, Consent, Venue};
use crate::catalog::Catalog;
use crate::state::removed;
use crate::status::FlowState;
use crate::subscriber::Subscriber;
use crate::{Comparison, JobCommand, Project};

impl Project {
    pub(super) fn resync(&self, choice: &Choice, venue: Venue, cancel: &Stop) -> Result<Vec<Comparison>> {
        let (shares, takes_all) = (self.shares(choice)?, choice.tables.is_empty());
        let takes_job = |name: &&str| takes_all && choice.between.is_none() && choice.takes(name);
        let jobs: Vec<&str> = self.jobs().map(|job| job.name).filter(takes_job).collect();
        let published = self.published_shares(choice)?;
        let has_place = |it: &dyn Subscriber| it.recall().is_ok_and(|place| place.is_some());
        let has_files =
            self.jobs().any(|job| has_place(&job)) || published.iter().any(|(it, _)| has_place(it));
        if venue == Venue::Alone && !self.has_run() && !has_files && self.established(&shares)?.is_empty() {
            return Err(Error::new(ErrorKind::Setup, "nothing has been replicated here yet").with_fix(
                "start the replication; with existing = \"repair\" (--existing repair) it keeps the rows that are right",
            ));
        }
        let mut consent = Consent { renews_all: true, ..consent_for(&shares) };
        consent.tables.extend(jobs.iter().map(|&job| (job.into(), None)));
        consent.tables.extend(published.iter().map(|(it, topics)| (it.name.into(), topics.clone())));
        let tickets: Vec<_> = published.into_iter().map(|(it, topics)| it.request(topics)).collect();
        let backs = self.directions().filter(|it| consent.tables.contains_key(it.opposite));
        let backs: Vec<_> = backs.map(|it| (it.name().to_owned(), None)).collect();
        for (name, tables) in backs {
            consent.tables.entry(name).or_insert(tables);
        }
        let is_covered = |source: &String| {
            takes_all && self.subscribers_of(source).iter().all(|it| consent.tables.contains_key(it.name()))
        };
        consent.sources = self.sources().into_iter().filter(is_covered).collect();
        let (runs, consent) = (consent.tables.keys().cloned().collect(), Arc::new(consent));
        let work = || {
            let mut tables = each(&shares, |share| self.mend(share, &consent, venue, cancel))?;
            for ticket in &tickets {
                tables.extend(self.reviving(ticket.name(), venue, || ticket.wait(cancel))?);
            }
            jobs.iter().try_for_each(|job| self.reviving(job, venue, || self.await_job(job, cancel)))?;
            Ok(tables)
        };
        let outcome = self.board.with_consent(&consent, || self.attended(venue, runs, work));
        let failure = consent.failures.lock().pop_first();
        failure.map_or(outcome, |(_, error)| Err(error))
    }

    /// A subscriber that failed before the order came may get further with its consent. Work that
    /// is cut short because the flows start again is done again.
    pub(super) fn reviving<T>(&self, name: &str, venue: Venue, work: impl Fn() -> Result<T>) -> Result<T> {
        let mut may_revive = venue == Venue::Running;
        loop {
            let (restarts, outcome) = (self.board.restarts(), work());
            if outcome.is_ok() {
                return outcome;
            } else if self.board.restarts() != restarts {
                continue;
            }
            let has_failed = self.board.flow(name).0 == FlowState::Failed;
            if !(has_failed && std::mem::take(&mut may_revive) && self.board.restart(&self.stop, None)) {
                return outcome;
            }
            tracing::info!("all flows start again, so that the command can reach {name}");
        }
    }

    /// Returns once the job has made the copies that it needs, and has run a cycle.
    fn await_job(&self, job: &str, cancel: &Stop) -> Result<()> {
        let has_reached = |wanted: &[FlowState]| {
            self.board.wait_for(job, cancel, || wanted.contains(&self.board.flow(job).0).then_some(()))
        };
        // A batch ends by itself.
        if self.jobs().any(|it| it.name == job && it.is_batch()) {
            return has_reached(&[FlowState::Stopped]);
        }
        has_reached(&[FlowState::Running])?;
        self.control.command(Some(job), JobCommand::Condense).map(drop)
    }

    /// For a capture that has met a gap. Returns whether it will start over.
    pub(crate) fn recovers_from(&self, source: &str, gap: &Error) -> bool {
        self.board.may_start_over(source) && self.board.restart(&self.stop, Some((source, gap.cause())))
    }

    /// No flow may be running.
    pub(super) fn start_capture_over(&self, server: &str, cause: &str) -> Result<()> {
        tracing::warn!("the capture of {server} starts over: {cause}");
        let state = self.state();
        let _ownership = self.own()?;
        let catalog = Catalog::open(&state)?;
        let capture = self.capture_name(server, &catalog)?;
        let directions = self.directions().map(|direction| direction.subscription);
        for subscription in self.subscriptions().chain(directions).filter(|it| it.source() == server) {
            subscription.void_place()?;
        }
        self.publications().filter(|it| it.source() == server).try_for_each(|it| it.void_place())?;
        self.jobs().filter(|job| job.source() == server).try_for_each(|job| job.teardown())?;
        // What only another account could remove is used again.
        self.open_source(server, &capture)?.teardown(None).map_err(|error| error.on_server(server))?;
        removed(&state.log(server), std::fs::remove_dir_all(state.log(server)))?;
        catalog.forget_capture(server)?;
        catalog.set_capture(server, &capture)
    }
}
