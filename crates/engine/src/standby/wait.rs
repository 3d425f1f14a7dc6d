//! Waiting for a lease: following what its holder shows, and taking it once that has stood still.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use wakeline_core::contract::{Holder, Locks};
use wakeline_core::{Error, ErrorKind, Result};

use super::lease::{self, Lease, ONLY_COPY, OWN};
use super::post::{GLANCE, Sentry, TICK};
use super::vigil::Vigil;
use super::{BEAT, LAPSE, Post, Seat, led_elsewhere, stale};
use crate::capture::Feed;
use crate::subscriber::Subscriber;

const OTHER_WORK: &str = "the leader runs other subscribers or tables of this source than this process would after a takeover\n  \
    fix: give both the same model and --only; for subscribers that are to run apart, write a model each";
const HAS_ONLY_COPY: &str = "past its source_budget, the leader's change log is the only copy of changes that a subscriber needs, \
    so this process does not take over\n  fix: let that subscriber catch up, with the leader running. If its state folder \
    is gone, reload or restart this process, and run `wakeline resync --all`";
/// How often a destination that was in reach is tried again.
const LOOK_INTERVAL: Duration = Duration::from_secs(60);

struct Waiter<'a, 's> {
    sentry: &'a mut Sentry<'s>,
    locks: &'a mut dyn Locks,
    lease: &'a Lease,
    vigil: Vigil,
    /// By subscriber.
    places: BTreeMap<String, Sighting>,
    /// The session that this process has last asked the server to end.
    ousted: Option<u64>,
}

/// What this process has seen of a subscriber's stored position.
#[derive(Default)]
struct Sighting {
    is_found: bool,
    fault: Option<String>,
    next_look: Option<Instant>,
}

/// Returns with the lease.
pub(super) fn wait(sentry: &mut Sentry<'_>, locks: &mut dyn Locks, lease: &Lease) -> Result<()> {
    let of_subscribers = lease.subscribers.iter().flat_map(|name| [lease::paused(name), lease::placed(name)]);
    let always = [OWN.clone(), sentry.crew.clone(), lease.work.clone(), ONLY_COPY.into()];
    let signs: Vec<String> = lease::beats().chain(of_subscribers).chain(always).collect();
    let mut waiter =
        Waiter { sentry, locks, lease, vigil: Vigil::default(), places: BTreeMap::new(), ousted: None };
    let (mut looked_at, mut is_queued) = (Instant::now(), false);
    loop {
        let Waiter { locks, vigil, .. } = &mut waiter;
        let holder = lease.locks.iter().find_map(|name| locks.holder(name).transpose()).transpose()?;
        let sight = match &holder {
            Some(holder) => {
                Some((holder.session, BTreeSet::from_iter(locks.signs_of(holder.session, &signs)?)))
            }
            None => None,
        };
        let has_beaten = vigil.note(std::mem::replace(&mut looked_at, Instant::now()).elapsed(), sight);
        if waiter.act(holder, has_beaten)? {
            return if is_queued { waiter.locks.unlock(&lease.queue()) } else { Ok(()) };
        }
        let Waiter { sentry, locks, vigil, .. } = &mut waiter;
        is_queued = is_queued || sentry.has_leader && locks.try_lock(&lease.queue())?;
        let is_settled = sentry.has_leader && !sentry.has_led || vigil.silence() > BEAT;
        sentry.ending.sleep(if is_settled { 2 * TICK } else { GLANCE })?;
    }
}

impl Waiter<'_, '_> {
    /// Returns whether it has taken the lease.
    fn act(&mut self, holder: Option<Holder>, has_beaten: bool) -> Result<bool> {
        let (Sentry { has_led, has_leader, .. }, is_own) = (&*self.sentry, self.vigil.verdict(&OWN));
        match holder {
            // A session whose end the server has not noticed.
            Some(holder) if is_own == Some(true) => self.locks.end_session(holder.session)?,
            Some(holder) if !has_led => self.watch(&holder, has_beaten)?,
            Some(holder) if is_own == Some(false) => {
                return Err(self.sentry.step_down(&format!("{} has taken over", holder.client)));
            }
            Some(_) => {}
            None if *has_led || (!has_leader || self.vigil.has_lapsed()) && self.may_take_over() => {
                return take(self.locks, self.lease);
            }
            None => self.show("none now", None),
        }
        Ok(false)
    }

    fn watch(&mut self, holder: &Holder, has_beaten: bool) -> Result<()> {
        let feed @ Feed { project, once, .. } = self.sentry.feed;
        let may_wait = !once && !project.standby.is_visitor.load(Ordering::Relaxed);
        if has_beaten && !may_wait {
            return Err(led_elsewhere(&holder.client));
        } else if has_beaten && !std::mem::replace(&mut self.sentry.has_leader, true) {
            stale::note_superseded(feed)?;
        }
        // Until then it may be this state folder's last process, on its way out.
        if !self.sentry.has_leader && self.vigil.silence() < 2 * BEAT {
            return Ok(());
        }
        self.follow_signs(has_beaten)?;
        let mut trouble =
            (self.vigil.verdict(&self.lease.work) == Some(false)).then(|| OTHER_WORK.to_owned());
        if self.vigil.has_lapsed() && self.may_take_over() {
            match self.oust(holder) {
                Err(error) if error.kind() == ErrorKind::Setup && may_wait => {
                    trouble = Some(error.to_string())
                }
                outcome => outcome?,
            }
        }
        self.show(&holder.client, trouble);
        Ok(())
    }

    fn oust(&mut self, holder: &Holder) -> Result<()> {
        if self.ousted.replace(holder.session) != Some(holder.session) {
            let server = &self.sentry.feed.server;
            tracing::warn!("server {server}: {} has given no sign of life for {LAPSE:?}", holder.client);
        }
        let (cause, fix) = match self.locks.end_session(holder.session) {
            Err(error) if error.kind() == ErrorKind::Setup => {
                (format!("cannot be ended: {}", error.cause()), "run both processes with the same accounts")
            }
            Ok(()) if self.vigil.silence() > 2 * LAPSE => (
                "does not end".into(),
                "end it on the server, and connect directly rather than through a pooler",
            ),
            outcome => return outcome,
        };
        Err(Error::new(ErrorKind::Setup, format_args!("the leader has stalled, and its session {cause}"))
            .with_fix(fix))
    }

    /// Takes in what only the leader's state folder has.
    fn follow_signs(&mut self, has_beaten: bool) -> Result<()> {
        let (Feed { project, .. }, vigil) = (self.sentry.feed, &self.vigil);
        for name in &self.lease.subscribers {
            let pauses = &project.board.pauses;
            if let Some(is_paused) =
                vigil.verdict(&lease::paused(name)).filter(|&it| it != pauses.is_stored(name))
            {
                pauses.set(&project.state(), std::slice::from_ref(name), is_paused)?;
            }
        }
        let is_alike = vigil.verdict(&self.sentry.crew);
        self.sentry.post(|post| {
            post.has_rival = true;
            post.is_alike = is_alike.unwrap_or(post.is_alike);
            post.heard_at = has_beaten.then(Instant::now).or(post.heard_at);
            post.has_only_copy =
                vigil.verdict(ONLY_COPY).filter(|_| post.heard_at.is_some()).unwrap_or(post.has_only_copy);
        });
        if has_beaten {
            self.look_for_places();
        }
        if has_beaten && is_alike == Some(false) {
            // A cutover may have given the leader another source. A target that is down is asked again.
            let own = project.subscriptions().filter(|it| it.source() == self.sentry.feed.server);
            own.for_each(|subscription| _ = subscription.learn_way_back());
        }
        Ok(())
    }

    /// Finds a destination that is out of reach here, or is another place than the leader's, such as a local folder.
    fn look_for_places(&mut self) {
        let Feed { project, server, .. } = self.sentry.feed;
        let mut stranger = None;
        for subscriber in project.subscribers_of(server) {
            let (name, target) = (subscriber.name(), subscriber.target());
            if self.vigil.verdict(&lease::placed(name)) != Some(true) && !self.places.contains_key(name) {
                continue;
            }
            let place = self.places.entry(name.into()).or_default();
            if place.next_look.is_none_or(|at| Instant::now() >= at) {
                let recalled = subscriber.recall();
                place.is_found |= matches!(recalled, Ok(Some(_)));
                place.fault = recalled.err().map(|error| {
                    format!("a takeover would wait until the position of {name} can be read: {error}")
                });
                let is_well = place.is_found && place.fault.is_none();
                place.next_look = Some(Instant::now() + if is_well { LOOK_INTERVAL } else { 2 * BEAT });
            }
            if !place.is_found
                && place.fault.is_none()
                && self.vigil.verdict(&lease::placed(name)) == Some(true)
            {
                stranger = Some(format!(
                    "the leader has stored a position for {name}, but {target} has none as seen from here, so this process does not take over\n  \
                     fix: give both processes the same place, such as a shared folder or S3. For a copy of its own, give {name} another name"
                ));
            }
        }
        self.sentry.post(|post| post.stranger = stranger);
    }

    /// Why a takeover would lose changes, if it would.
    fn obstacle(&self) -> Option<String> {
        self.sentry.post(|post| post.has_only_copy.then(|| HAS_ONLY_COPY.into()).or(post.stranger.clone()))
    }

    /// Not while the leader is alive on another source: it may just be out of this one's reach.
    fn may_take_over(&self) -> bool {
        let Feed { project, server, .. } = self.sentry.feed;
        let is_led = |(other, post): (&String, &Post)| other != server && post.is_heard(LAPSE);
        self.obstacle().is_none() && !project.standby.posts.lock().iter().any(is_led)
    }

    fn show(&self, leader: &str, trouble: Option<String>) {
        let fault = || self.places.values().find_map(|place| place.fault.clone());
        let (server, trouble) = (&self.sentry.feed.server, self.obstacle().or(trouble).or_else(fault));
        let seat = Seat::Waiting { leader: leader.into(), trouble: trouble.clone() };
        let (known, known_trouble) = match self.sentry.post(|post| std::mem::replace(&mut post.seat, seat)) {
            Seat::Waiting { leader, trouble } => (leader, trouble),
            _ => Default::default(),
        };
        if known != leader {
            self.sentry.refuse_commands(Some(leader));
            tracing::info!("server {server}: waiting as a standby; leader: {leader}");
        }
        if let Some(trouble) = trouble.filter(|it| Some(it) != known_trouble.as_ref()) {
            tracing::warn!("server {server}: {trouble}");
        }
    }
}

/// All of the locks, or none.
fn take(locks: &mut dyn Locks, lease: &Lease) -> Result<bool> {
    for (at, name) in lease.locks.iter().enumerate() {
        if !locks.try_lock(name)? {
            return lease.locks[..at].iter().try_for_each(|name| locks.unlock(name)).map(|()| false);
        }
    }
    Ok(true)
}
