//! Moving one source's commits into its change log.
//!
//! Nothing is lost because the source forgets only what is safe elsewhere. As a rule that is what
//! every subscriber has durably delivered, so a lost log is rebuilt from the source, starting at
//! the slowest subscriber's position. Nothing is doubled because a stream always starts at the log's
//! last commit, and the source must prove that it can go on from exactly there.

mod ahead;
mod coverage;
mod feed;
mod keeper;
mod link;
mod place;
mod trace;
mod watch;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use wakeline_core::contract::{Captured, ChangeSink, ChangeStream, Flow, Source};
use wakeline_core::{
    Change, Context, Error, ErrorKind, Finding, Micros, Offset, Position, Registration, Result,
};
use wakeline_log::{Checkpoint, Log, LogWriter, Origin};

use crate::retry::with_backoff;
use crate::standby::{discard_if_stale, inherit_tags, is_superseded, recovers_from_gap};
use crate::state::StateFolder;
use crate::status::FlowState;
use crate::subscriber::refusal;
use crate::survey::Survey;
pub use coverage::Coverage;
pub use feed::{Feed, Hold};
use keeper::Keeper;
pub use link::{Link, out_of_step};
use trace::Lines;
pub use watch::watch;

const PATIENCE: Duration = Duration::from_millis(100);
const INSTALL_INTERVAL: Duration = Duration::from_secs(15);
const LARGEST_SEGMENT: u64 = 64 << 20;
pub const ANOTHER_HISTORY: &str = "this is not the database whose changes the state folder holds, or its changes are now numbered in another way";
pub const START_OVER: &str =
    "run `wakeline resync --all`: it starts the capture over, and mends what differs on each target";

/// Captures until no subscriber is at work any more, or the source fails for good.
pub fn capture(feed: &Feed<'_>, state: &StateFolder) -> Result<()> {
    let mut capture = Capture { feed, state, writer: None, install_again_at: None };
    let outcome = with_backoff(
        &feed.project.stop,
        feed.once,
        |advanced| capture.connect_and_stream(advanced).map_err(|error| error.on_server(&feed.server)),
        |error| {
            feed.health.retrying(&feed.label(), error);
            if feed.shared().working.is_empty() {
                Err(Error::new(ErrorKind::Stopped, "no subscriber is left"))
            } else {
                Ok(())
            }
        },
    );
    outcome.map_err(|error| {
        if error.kind() == ErrorKind::Gap
            && (recovers_from_gap(feed) || feed.project.recovers_from(&feed.server, &error))
        {
            Error::new(ErrorKind::Stopped, "it starts over")
        } else if error.kind() == ErrorKind::Gap {
            Error::new(ErrorKind::Gap, error.problem()).with_fix(feed.project.start_over())
        } else {
            error
        }
    })
}

/// How a change log that has to be made begins.
pub struct Resumption {
    /// Unless the capture has never run.
    pub from: Option<Position>,
    epoch: u16,
    /// By subscriber.
    places: BTreeMap<String, Checkpoint>,
}

pub fn resume_point(project: &crate::Project, server: &str, source: &mut dyn Source) -> Result<Resumption> {
    let oldest = source.oldest()?;
    let (mut places, mut epoch) = (BTreeMap::new(), 0);
    for subscriber in project.subscribers_of(server) {
        let place = subscriber.recall()?.inspect(|place| epoch = place.checkpoint.sequence.epoch.max(epoch));
        let place = place.filter(|place| place.history == source.identity().history);
        places.extend(place.map(|place| (subscriber.name().to_owned(), place.checkpoint)));
    }
    let epoch = epoch.checked_add(1);
    // A subscriber that the source has left behind must not keep the others from going on.
    let is_lost = |position: &Position| oldest.as_ref().is_none_or(|oldest| position.offset < oldest.offset);
    let from =
        places.values().map(|place| &place.position).min_by_key(|it| (is_lost(it), it.offset)).cloned();
    let epoch =
        epoch.ok_or_else(|| Error::new(ErrorKind::Gap, "the change log has been rebuilt 65,535 times"))?;
    Ok(Resumption { from, epoch, places })
}

/// An open stream, and the registration of each of its tables.
type Started = (Box<dyn ChangeStream>, Vec<Arc<Registration>>, Keeper);

struct Capture<'a> {
    feed: &'a Feed<'a>,
    state: &'a StateFolder,
    writer: Option<LogWriter>,
    /// Set while the capture of some table is postponed.
    install_again_at: Option<Instant>,
}

impl Capture<'_> {
    fn connect_and_stream(&mut self, advanced: &mut bool) -> Result<()> {
        let feed @ Feed { project, server, .. } = self.feed;
        let led = feed.await_lead().and_then(|()| feed.evict(server)).and_then(|()| discard_if_stale(feed));
        // Also while the source is down, for the status to show.
        if self.writer.is_none() && !is_superseded(feed) {
            Log::open(&self.state.log(server))?.into_iter().for_each(|opened| self.adopt(opened));
        }
        led?;
        let mut source = project.open_source(server, feed.name_capture()?)?;
        // A process that has stalled in between may not have been there to be evicted.
        feed.confirm_lead()?;
        self.feed.shared().connections += 1;
        if let Some(log) = self.feed.log.get() {
            ahead::doubt_all(self.feed, log.tail().position.offset)?;
        }
        while !self.feed.shared().working.is_empty() {
            let (stream, registrations, keeper) = self.start(&mut *source)?;
            self.stream(stream, &registrations, keeper, advanced)?;
        }
        Ok(())
    }

    fn adopt(&mut self, (log, mut writer): (Log, LogWriter)) {
        writer.set_segment_bytes(
            LARGEST_SEGMENT.min(self.feed.project.model.servers[&self.feed.server].log_limit.0 / 8),
        );
        self.writer = Some(writer);
        self.feed.log.get_or_init(|| log);
    }

    /// Where a new log starts, and its epoch.
    fn resume(&self, source: &mut dyn Source) -> Result<(Option<Position>, u16)> {
        let feed @ Feed { project, catalog, server, .. } = self.feed;
        let Resumption { from, epoch, places } = resume_point(project, server, source)?;
        inherit_tags(feed)?;
        catalog.forget_ahead(server)?;
        places
            .iter()
            .try_for_each(|(subscriber, place)| catalog.set_ahead(server, subscriber, &place.position))?;
        from.iter().try_for_each(|from| ahead::doubt_all(feed, from.offset))?;
        Ok((from, epoch))
    }

    /// Checks, installs and registers the tables, and opens a stream at the log's end.
    fn start(&mut self, source: &mut dyn Source) -> Result<Started> {
        let feed @ Feed { project, catalog, server, .. } = self.feed;
        let restarts = feed.shared().restarts_asked;
        let history = source.identity().history.clone();
        let (from, epoch) = match feed.log.get() {
            Some(log) if log.origin().history != history => {
                return Err(Error::new(ErrorKind::Gap, ANOTHER_HISTORY));
            }
            Some(log) => (Some(log.tail().position), log.origin().epoch),
            None => self.resume(source)?,
        };
        // Installing again would hide that changes went uncaptured. The source words the gap best.
        if let (Some(from), None) = (&from, source.oldest()?) {
            source.stream(&[], from)?;
            return Err(Error::new(ErrorKind::Gap, "the capture has been removed from the source"));
        }
        let earlier = coverage::captured_tables(feed)?;
        let mut survey = Survey::take(project, server, source, &earlier)?;
        if trace::follow_renames(feed, source, &survey)? {
            survey = Survey::take(project, server, source, &earlier)?;
        }
        survey.check(source)?;
        if survey.findings.iter().any(Finding::is_error) && survey.is_outdated(project, source)? {
            return Err(changed_meanwhile());
        }
        refusal(survey.findings.iter().filter(|finding| finding.table.is_none()))?;
        catalog.set_capture(server, feed.capture.get().expect("it was named on connecting"))?;
        let captured = |survey: &Survey| {
            survey.capturable().into_iter().map(|table| table.captured.clone()).collect::<Vec<Captured>>()
        };
        self.install_again_at = None;
        match source.install(&captured(&survey)) {
            // A new table that is too busy to be locked must not hold up those that are flowing.
            Err(error)
                if error.kind() == ErrorKind::Transient
                    && !feed.once
                    && (feed.shared().survey.is_some() || project.has_reloaded()) =>
            {
                survey.postpone(|table| !earlier.contains(table), &error);
                source.install(&captured(&survey))?;
                self.install_again_at = Some(Instant::now() + INSTALL_INTERVAL);
            }
            Err(error) if error.kind() == ErrorKind::Setup && survey.is_outdated(project, source)? => {
                return Err(changed_meanwhile());
            }
            outcome => outcome?,
        }
        let installed = captured(&survey);
        let from = match from {
            None if !project.connector(server)?.traits().installs_capture => Some(source.snapshot(&[])?.0),
            from => from,
        };
        if feed.once && feed.goal.get().is_none() {
            let barrier = source.barrier()?;
            feed.goal.get_or_init(|| barrier);
        }
        // Installing changes the tables' lineage, and what `once` promises needs a look after the barrier.
        let mut survey = Survey::take(project, server, source, &earlier)?.with_findings_of(&survey);
        let tables = captured(&survey);
        if !tables
            .iter()
            .map(|table| (&table.table.name, &table.layout))
            .eq(installed.iter().map(|table| (&table.table.name, &table.layout)))
        {
            return Err(changed_meanwhile());
        }
        let mut lines = Lines::trace(feed, source, &survey)?;
        let current = survey.register(project, catalog)?;
        lines.register(&current, &mut survey);
        let (former, former_registrations) = lines.former(feed, &tables)?;
        let oldest = source
            .oldest()?
            .ok_or_else(|| Error::new(ErrorKind::Transient, "the capture vanished as it was installed"))?;
        let from = from.unwrap_or_else(|| oldest.clone());
        ahead::prove(feed, source, &oldest)?;
        let stream = match source.tracer() {
            Some(tracer) => tracer.stream_since(&tables, &former, &from)?,
            None => source.stream(&tables, &from)?,
        };
        match &mut self.writer {
            Some(writer) => writer.rollback()?,
            None => self.adopt(Log::create(&self.state.log(server), Origin { history, epoch }, from)?),
        }
        coverage::record(feed, &survey, lines)?;
        feed.announce(|shared| (shared.survey, shared.restarts_done) = (Some(Arc::new(survey)), restarts));
        Ok((
            stream,
            tables
                .iter()
                .map(|table| current[&table.table.name].clone())
                .chain(former_registrations)
                .collect(),
            Keeper::new(oldest.offset),
        ))
    }

    /// Returns when a new stream is needed, or none.
    fn stream(
        &mut self,
        mut stream: Box<dyn ChangeStream>,
        registrations: &[Arc<Registration>],
        mut keeper: Keeper,
        advanced: &mut bool,
    ) -> Result<()> {
        let (feed, writer) = (self.feed, self.writer.as_mut().expect("the log is open"));
        let log = feed.log.get().expect("the log is open");
        // After a fault, only a poll shows that it is over.
        let mut is_in_doubt = feed.health.get().0 == FlowState::Retrying;
        if !is_in_doubt {
            feed.health.set(&feed.label(), FlowState::Running);
        }
        loop {
            let (before, polled_at) = (log.tail().sequence, Micros::now());
            let polled = stream.poll(&mut Recorder { writer, registrations }, PATIENCE);
            // What came whole before a fault is kept, so that a flaky link still makes headway.
            writer.sync()?;
            let tail = log.tail();
            *advanced |= tail.sequence > before;
            let flow = polled?;
            if std::mem::take(&mut is_in_doubt) {
                feed.health.set(&feed.label(), FlowState::Running);
            }
            let is_wanted = |shared: &feed::Shared| {
                !shared.working.is_empty() && shared.restarts_asked == shared.restarts_done
            };
            feed.shared().complete_until =
                Some(if flow == Flow::Level { polled_at } else { tail.time }).filter(|time| time.0 > 0);
            // On the way out, wait for the subscribers' last positions.
            while feed.project.stop.requested() && !feed.wait(PATIENCE, |shared| !is_wanted(shared)) {
                keeper.tend(feed, &mut *stream, false)?;
            }
            // A transaction that is larger than the limit must be let through.
            let is_full = (tail.sequence > before || !writer.in_transaction()) && keeper.is_full(feed);
            let installs_again =
                flow == Flow::Level && self.install_again_at.is_some_and(|at| Instant::now() >= at);
            let goes_on = flow != Flow::Redefined && !installs_again && is_wanted(&feed.shared());
            keeper.tend(feed, &mut *stream, !goes_on || is_full)?;
            if is_full && keeper.is_full(feed) {
                stream.close()?;
                writer.rollback()?;
                writer.roll()?;
                return keeper.await_room(feed, is_wanted);
            }
            if !goes_on {
                return stream.close();
            }
        }
    }
}

fn changed_meanwhile() -> Error {
    Error::new(ErrorKind::Transient, "the tables changed while their capture was being installed")
}

/// Writes what a stream delivers into the log.
struct Recorder<'a> {
    writer: &'a mut LogWriter,
    registrations: &'a [Arc<Registration>],
}

impl ChangeSink for Recorder<'_> {
    fn context(&mut self, context: Context<'_>) -> Result<()> {
        self.writer.context(context)
    }

    fn change(&mut self, table: usize, change: Change<'_>) -> Result<()> {
        self.writer.change(&self.registrations[table], change)
    }

    fn truncate(&mut self, tables: &[usize]) -> Result<()> {
        self.writer.truncate(&tables.iter().map(|&table| &self.registrations[table]).collect::<Vec<_>>())
    }

    fn interruption(&mut self, table: usize, cause: &str) -> Result<()> {
        self.writer.interruption(&self.registrations[table], cause)
    }

    fn rollback(&mut self) -> Result<()> {
        self.writer.rollback()
    }

    fn commit(&mut self, offset: Offset, proof: &[u8], time: Micros) -> Result<()> {
        self.writer.commit(offset, proof, time)
    }
}
