//! One connection's worth of a publication's life: claim, plan, follow the log, and move the position.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bumpalo::Bump;
use wakeline_core::{Context, Error, ErrorKind, Micros, Offset, Registration, Result};
use wakeline_debezium::{Envelope, Event, Server};
use wakeline_log::{Batch, Entry, Limit, LogReader};

use super::Publication;
use super::outlet::{Lane, Outlet, Way};
use super::plan::Route;
use super::progress::Progress;
use super::record::Standing;
use super::wire::Wire;
use crate::capture::Link;
use crate::status::FlowState;
use crate::subscriber::{Place, Subscriber};
use crate::survey::Survey;

const BATCH: Limit = Limit { bytes: 1 << 20, changes: 4096 };
/// About this much comes again after a crash.
const SAVE_INTERVAL: Duration = Duration::from_secs(1);
const AUDIT_INTERVAL: Duration = Duration::from_secs(3);

pub struct Session<'a> {
    pub publication: Publication<'a>,
    pub link: &'a Link<'a>,
    pub survey: Arc<Survey>,
    pub wire: Wire<'a>,
    pub progress: Progress,
    /// The last commit whose events have all been sent; `None` until a snapshot gives one.
    pub place: Option<Place>,
    pub routes: Vec<Route>,
    /// One for each route.
    pub lanes: Vec<Lane>,
    /// For each registration version that has been met, by its address, which the `Arc` keeps from being used again.
    pub versions: foldhash::HashMap<*const Registration, (Arc<Registration>, Vec<Outlet>)>,
    pub envelope: Envelope,
    /// Stands after the last entry that was taken, unless it is `None`: then reading goes on at the place.
    pub reader: Option<LogReader>,
    pub has_advanced: bool,
    saved_at: Instant,
    arena: Bump,
    scratch: Vec<u8>,
}

pub fn run<'a>(publication: Publication<'a>, link: &'a Link<'a>, advanced: &mut bool) -> Result<()> {
    let mut session = Session::open(publication, link)?;
    let outcome = session.follow();
    let saved = if session.wire.is_connected() { session.save() } else { Ok(()) };
    session.pass_on_warnings();
    *advanced |= session.has_advanced;
    outcome.and(saved)
}

fn left_behind() -> Error {
    Error::new(
        ErrorKind::Gap,
        "the changes that it still needs are gone: it was detached, or its position is an old one",
    )
    .with_fix("run `wakeline resync --all`, which publishes its tables anew")
}

impl<'a> Session<'a> {
    fn open(publication: Publication<'a>, link: &'a Link<'a>) -> Result<Self> {
        let survey = link.survey_while(false, &|| publication.project.lets_run(publication.name))?;
        let (cluster, progress) = publication.open()?;
        publication.on_target(publication.check_history(&progress, &survey.identity))?;
        let mut place = progress.place.clone().filter(|place| place.history == survey.identity.history);
        if place.take_if(|place| link.is_left_behind(place.offset())).is_some() {
            link.detach()?;
            publication.may_replace(None).then_some(()).ok_or_else(left_behind)?;
        }
        place.as_ref().map_or(Ok(()), |place| link.check_not_ahead(&place.checkpoint))?;
        let engine = publication.project.connector(publication.source())?.traits().engine;
        let server =
            Server { engine, name: &publication.prefix(&survey.identity), database: &survey.identity.name };
        let envelope = Envelope::new(server).typed(publication.settings().form().schemas);
        let mut session = Self {
            publication,
            link,
            survey,
            wire: Wire::new(publication, cluster),
            progress,
            place,
            routes: Vec::new(),
            lanes: Vec::new(),
            versions: foldhash::HashMap::default(),
            envelope,
            reader: None,
            has_advanced: false,
            saved_at: Instant::now(),
            arena: Bump::new(),
            scratch: Vec::new(),
        };
        session.adopt().map(|()| session)
    }

    /// Fails once nothing more may be sent.
    pub fn is_wanted(&self) -> Result<()> {
        self.publication.project.lets_run(self.publication.name).and_then(|()| self.link.confirm_lead())
    }

    pub fn offset(&self) -> Offset {
        self.place.as_ref().map_or(Offset(0), |place| place.offset())
    }

    fn follow(&mut self) -> Result<()> {
        let (mut batch, mut audited_at) = (Batch::default(), Instant::now());
        loop {
            self.is_wanted()?;
            self.take_requests()?;
            if self.place.is_none() || !self.is_whole() {
                self.publish_anew()?;
                continue;
            }
            self.link.set_state(FlowState::Running);
            self.answer_requests();
            let is_done = self.link.is_done(self.offset());
            if is_done || audited_at.elapsed() >= AUDIT_INTERVAL {
                self.audit()?;
                audited_at = Instant::now();
            }
            if !is_done {
                self.step(&mut batch, None)?;
            } else if self.is_whole() {
                return Ok(());
            }
        }
    }

    fn is_whole(&self) -> bool {
        self.lanes.iter().all(|lane| lane.standing == Standing::Live)
    }

    /// Sends what the log has next, or waits a little for it. Returns whether that goes beyond `until`.
    pub fn step(&mut self, batch: &mut Batch, until: Option<Offset>) -> Result<bool> {
        let (link, offset) = (self.link, self.offset());
        let explain = |error: Error| if error.kind() == ErrorKind::Gap { left_behind() } else { error };
        let reader = match &mut self.reader {
            Some(reader) => reader,
            none => none.insert(link.log().reader(offset).map_err(explain)?),
        };
        let has_read = reader.read(batch, BATCH).map_err(explain)?;
        // After the read, so that no change is sent under an older survey than it was captured with.
        if !link.is_current(&self.survey) {
            self.survey = link.survey(false)?;
            self.adopt()?;
        }
        link.confirm_lead()?;
        if has_read && self.send(batch, until)? {
            return Ok(true);
        }
        self.pass_on_warnings();
        if self.saved_at.elapsed() >= SAVE_INTERVAL {
            self.save()?;
        }
        if !has_read && !link.log().wait_beyond(self.offset(), Duration::from_millis(20)) {
            self.wire.flush()?;
            self.count_delivered();
            self.place.as_ref().inspect(|place| link.report(&place.checkpoint));
            if !link.await_more(self.offset())? {
                batch.shrink();
            }
        }
        Ok(false)
    }

    /// Returns whether the batch goes beyond `until`.
    fn send(&mut self, batch: &Batch, until: Option<Offset>) -> Result<bool> {
        let (mut context, is_beyond) =
            (Context::default(), |offset| until.is_some_and(|until| offset > until));
        self.envelope.set_clock(Micros::now());
        for entry in batch.entries() {
            match entry? {
                Entry::Context(Context { offset, .. }) | Entry::Commit { offset, .. }
                    if is_beyond(offset) =>
                {
                    return Ok(true);
                }
                Entry::Context(next) => {
                    context = next;
                    self.envelope.set_context(context);
                }
                Entry::Change(registration, change) => {
                    self.deliver(registration, context.offset, |outlet, (arena, scratch), way| {
                        let Some(change) = outlet.mapping.map_change(change, &context, arena, scratch)?
                        else {
                            return Ok(());
                        };
                        outlet.send_change(change, way).map(|()| way.lane.unreported += 1)
                    })?
                }
                Entry::Truncate(tables) => tables.iter().try_for_each(|table| {
                    self.deliver(table, context.offset, |outlet, _, way| {
                        outlet.send(Event::TRUNCATE, None, way)
                    })
                })?,
                Entry::Interruption(registration, cause) => {
                    for at in self.lanes_of(registration) {
                        self.doubt(at, Standing::Stale, cause);
                    }
                }
                Entry::Commit { sequence, offset, proof, time } => {
                    let place = self.place.as_mut().expect("the log is read from a place");
                    place.checkpoint.move_to(sequence, offset, proof, time);
                }
            }
        }
        Ok(false)
    }

    fn lanes_of(&self, registration: &Registration) -> Vec<usize> {
        (0..self.routes.len()).filter(|&at| *self.routes[at].table() == registration.table).collect()
    }

    /// Has each topic of a table take something. One that needs a snapshot anyway does without what it cannot take.
    #[inline]
    fn deliver(
        &mut self,
        registration: &Arc<Registration>,
        offset: Offset,
        send: impl Fn(&mut Outlet, (&Bump, &mut Vec<u8>), &mut Way<'_, '_>) -> Result<()>,
    ) -> Result<()> {
        let address = Arc::as_ptr(registration);
        if !self.versions.contains_key(&address) {
            let outlets = self.outlets(registration)?;
            self.versions.insert(address, (registration.clone(), outlets));
        }
        let Self { versions, lanes, envelope, wire, arena, scratch, progress, routes, .. } = self;
        for outlet in &mut versions.get_mut(&address).expect("it was just seen").1 {
            let lane = &mut lanes[outlet.lane];
            if lane.standing == Standing::Void {
                continue;
            } else if std::mem::replace(&mut lane.stamp.offset, offset) != offset {
                lane.stamp.number = 0;
            }
            arena.reset();
            match send(outlet, (arena, scratch), &mut Way { envelope, lane, wire }) {
                Err(error) if !wire.is_connected() => return Err(error),
                Err(_) if lane.standing == Standing::Stale => {
                    lane.standing = Standing::Void;
                    progress.edit(&routes[outlet.lane].topic, |record| record.standing = Standing::Void);
                }
                outcome => outcome.map_err(|error| error.in_table(&registration.table))?,
            }
        }
        Ok(())
    }

    fn outlets(&mut self, registration: &Registration) -> Result<Vec<Outlet>> {
        let mut outlets = Vec::new();
        for at in self.lanes_of(registration) {
            let (route, schema) = (&self.routes[at], &self.survey.identity.default_schema);
            let key = self.progress.record(&route.topic).and_then(|record| record.marks.get("key"));
            let outlet = Outlet::new(self.publication, (at, route), &registration.layout, schema)?;
            match outlet.filter(|outlet| key == Some(&outlet.key_mark())) {
                Some(outlet) => outlets.push(outlet),
                None => self.doubt(at, Standing::Void, "its map or key does not fit the columns that it had"),
            }
        }
        for outlet in outlets.iter().filter(|outlet| self.lanes[outlet.lane].standing != Standing::Void) {
            if self.wire.announce(&outlet.description)? {
                self.wire.flush()?;
            }
        }
        Ok(outlets)
    }

    /// Notes that a topic needs a snapshot. That is stored with the next position.
    pub fn doubt(&mut self, at: usize, standing: Standing, cause: &str) {
        let (lane, route) = (&mut self.lanes[at], &self.routes[at]);
        if lane.standing == Standing::Live {
            tracing::warn!(
                "{}: table {} is published anew, because {cause}",
                self.link.name(),
                route.table()
            );
        }
        if lane.standing < standing {
            lane.standing = standing;
            self.progress.edit(&route.topic, |record| record.standing = standing);
        }
    }

    /// Stores the position, once the broker has every event before it.
    pub fn save(&mut self) -> Result<()> {
        self.saved_at = Instant::now();
        let has_moved = self.place.is_some() && self.place != self.progress.place;
        if has_moved || self.progress.has_unstored() {
            self.link.confirm_lead()?;
            self.audit_receipts()?;
            if has_moved {
                self.progress.place.clone_from(&self.place);
            }
            self.progress.store(&mut self.wire)?;
            self.count_delivered();
        }
        self.has_advanced |= has_moved;
        let Some(place) = &self.place else { return Ok(()) };
        self.link.report(&place.checkpoint);
        self.link.release(place.offset())
    }

    /// Only once the broker has all that was sent, or an outage would show as throughput.
    fn count_delivered(&mut self) {
        for (shown, lane) in self.link.tables.lock().iter_mut().zip(&mut self.lanes) {
            shown.changes += std::mem::take(&mut lane.unreported);
        }
    }

    fn pass_on_warnings(&mut self) {
        self.versions
            .values_mut()
            .flat_map(|(_, outlets)| outlets)
            .for_each(|outlet| warn(self.link, outlet));
    }
}

pub fn warn(link: &Link<'_>, outlet: &mut Outlet) {
    for warning in outlet.encoder.table.take_warnings() {
        tracing::warn!("{}: {warning}", link.name());
    }
}
