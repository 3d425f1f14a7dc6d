//! The thread that waits for one source's lease, and then holds it.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use wakeline_core::contract::{Holder, Locks};
use wakeline_core::{Error, ErrorKind, Result, Stop};

use super::lease::{self, Lease, ONLY_COPY, OWN};
use super::vigil::Vigil;
use super::{BEAT, LAPSE, Post, SURE, Seat, led_elsewhere, stale};
use crate::capture::Feed;
use crate::subscriber::Subscriber;

const TICK: Duration = Duration::from_millis(250);
/// The pause between looks at a session that may be about to end.
const GLANCE: Duration = Duration::from_millis(25);
/// How many leases a session says that it works under. Each is a lock in the server's memory.
const MOST_MARKS: usize = 4;
const OTHER_WORK: &str = "the leader runs other subscribers or tables of this source than this process would after a takeover\n  \
    fix: give both the same model and --only; for subscribers that are to run apart, write a model each";
const HOLDS_OFF: &str = "past its source_budget, the leader's change log is the only copy of changes that a subscriber needs, \
    so this process does not take over\n  fix: let that subscriber catch up, with the leader running. If its state folder \
    is gone, reload or restart this process, and run `wakeline resync --all`";

struct Sentry<'a> {
    feed: &'a Feed<'a>,
    /// Requested once all flows have ended.
    ending: &'a Stop,
    /// The subscribers that this process runs.
    working: Vec<String>,
    /// Equal for processes that run the same sources. Those lead all of them or none.
    crew: String,
    has_led: bool,
    /// Whether another process has been seen alive with the lease. It then gets time to connect again.
    has_leader: bool,
}

/// Returns once `ending` is requested, or this process has been deposed.
pub fn keep_post(feed: &Feed<'_>, working: Vec<String>, ending: &Stop) {
    let posts = &feed.project.standby.posts;
    if !posts.lock().contains_key(&feed.server) {
        return;
    }
    let crew = lease::hashed("crew", &Vec::from_iter(posts.lock().keys().cloned()));
    let mut sentry = Sentry { feed, ending, working, crew, has_led: false, has_leader: false };
    let is_superseded = stale::is_superseded(feed);
    sentry.has_leader = sentry.post(|post| {
        post.has_rival |= is_superseded;
        is_superseded && !post.was_leading
    });
    loop {
        let (began, mut has_connected) = (Instant::now(), false);
        let error = match sentry.attend(&mut has_connected) {
            Err(error) if error.kind() != ErrorKind::Stopped => error.on_server(&feed.server),
            _ => return,
        };
        // A session that was ended under it may be all that shows a takeover, so only the next one can tell.
        if has_connected && error.kind() == ErrorKind::Transient && began.elapsed() > TICK {
            sentry.post(|post| post.seat = Seat::Unknown);
            continue;
        }
        sentry.post(|post| (post.seat, post.doubted_at) = (Seat::Faulty(began, error), None));
        let is_asked = || sentry.post(|post| post.doubted_at.is_some());
        let failed_at = Instant::now();
        while failed_at.elapsed() < BEAT && !is_asked() {
            if ending.sleep(2 * GLANCE).is_err() {
                return;
            }
        }
    }
}

impl Sentry<'_> {
    fn post<T>(&self, work: impl FnOnce(&mut Post) -> T) -> T {
        self.feed.project.standby.with(&self.feed.server, work).expect("a sentry has a post")
    }

    /// One session's worth of waiting and leading.
    fn attend(&mut self, has_connected: &mut bool) -> Result<()> {
        let Feed { project, server, .. } = self.feed;
        let lease = Lease::new(project, server, self.feed.name_capture()?, &|name| {
            self.working.iter().any(|it| it == name)
        })?;
        self.post(|post| post.lease = Some(lease.clone()));
        let mut locks = project.arbiter(server).expect("a post has an arbiter").locks(self.ending)?;
        *has_connected = true;
        // They are there before the lease is, so that no look finds it without them.
        let signs = self.signs(&lease, 0)?;
        match locks.change_signs(&Vec::from_iter(signs.iter().cloned()), &[]) {
            Err(error) if error.kind() == ErrorKind::Setup => {
                tracing::warn!(
                    "server {server} offers no locks, so it can have no standby: {}",
                    error.problem()
                );
                self.post(|post| post.seat = Seat::Lockless);
                return Ok(());
            }
            outcome => outcome?,
        }
        self.wait(&mut *locks, &lease)?;
        self.lead(&mut *locks, &lease, signs)
    }

    /// What a standby is to know.
    fn signs(&self, lease: &Lease, beats: usize) -> Result<BTreeSet<String>> {
        let Feed { project, server, .. } = self.feed;
        let paused = lease.subscribers.iter().filter(|name| project.board.pauses.is_stored(name));
        let is_only_copy =
            project.connector(server)?.traits().installs_capture && self.feed.shared().beyond_budget;
        let always = [OWN.clone(), self.crew.clone(), lease.work.clone(), lease::beat(beats)];
        Ok(paused
            .map(|name| lease::paused(name))
            .chain(always)
            .chain(is_only_copy.then(|| ONLY_COPY.into()))
            .collect())
    }

    /// Returns with the lease.
    fn wait(&mut self, locks: &mut dyn Locks, lease: &Lease) -> Result<()> {
        let paused = lease.subscribers.iter().map(|name| lease::paused(name));
        let always = [OWN.clone(), self.crew.clone(), lease.work.clone(), ONLY_COPY.into()];
        let signs: Vec<String> = lease::beats().chain(paused).chain(always).collect();
        let (mut vigil, mut looked_at, mut is_queued) = (Vigil::default(), Instant::now(), false);
        loop {
            let holder = lease.locks.iter().find_map(|name| locks.holder(name).transpose()).transpose()?;
            let sight =
                holder.as_ref().map(|it| Result::<_>::Ok((it.session, locks.signs_of(it.session, &signs)?)));
            let sight = sight.transpose()?.map(|(session, signs)| (session, BTreeSet::from_iter(signs)));
            let has_beaten = vigil.note(std::mem::replace(&mut looked_at, Instant::now()).elapsed(), sight);
            match holder {
                // A session whose end the server has not noticed.
                Some(holder) if vigil.verdict(&OWN) == Some(true) => locks.end_session(holder.session)?,
                Some(holder) if self.has_led && vigil.verdict(&OWN) == Some(false) => {
                    return Err(self.step_down(&format!("{} has taken over", holder.client)));
                }
                Some(holder) if !self.has_led => self.watch(locks, lease, &holder, &vigil, has_beaten)?,
                None if self.has_led || (!self.has_leader || vigil.has_lapsed()) && self.may_take_over() => {
                    if take(locks, lease)? {
                        return if is_queued { locks.unlock(&lease.queue()) } else { Ok(()) };
                    }
                }
                None => self.show_waiting("none now", None),
                Some(_) => {}
            }
            is_queued = is_queued || self.has_leader && locks.try_lock(&lease.queue())?;
            self.ending.sleep(if self.has_leader || vigil.silence() > BEAT { TICK } else { GLANCE })?;
        }
    }

    /// Follows what another process shows, and ends its session once that has stood still for too long.
    fn watch(
        &mut self,
        locks: &mut dyn Locks,
        lease: &Lease,
        holder: &Holder,
        vigil: &Vigil,
        has_beaten: bool,
    ) -> Result<()> {
        let Feed { project, server, once, .. } = self.feed;
        let may_wait = !once && !project.standby.is_visitor.load(Ordering::Relaxed);
        if has_beaten && !may_wait {
            return Err(led_elsewhere(&holder.client));
        } else if has_beaten && !std::mem::replace(&mut self.has_leader, true) {
            stale::note_superseded(self.feed)?;
        }
        // Until then it may be this state folder's last process, on its way out.
        if !self.has_leader && vigil.silence() < 2 * BEAT {
            return Ok(());
        }
        for name in &lease.subscribers {
            let pauses = &project.board.pauses;
            if let Some(is_paused) =
                vigil.verdict(&lease::paused(name)).filter(|&it| it != pauses.is_stored(name))
            {
                pauses.set(&project.state(), std::slice::from_ref(name), is_paused)?;
            }
        }
        self.post(|post| {
            post.has_rival = true;
            post.is_alike = vigil.verdict(&self.crew).unwrap_or(post.is_alike);
            post.heard_at = has_beaten.then(Instant::now).or(post.heard_at);
            post.has_only_copy =
                vigil.verdict(ONLY_COPY).filter(|_| post.heard_at.is_some()).unwrap_or(post.has_only_copy);
        });
        let mut trouble = (vigil.verdict(&lease.work) == Some(false)).then(|| OTHER_WORK.to_owned());
        if vigil.has_lapsed() && self.may_take_over() {
            match locks.end_session(holder.session) {
                Err(error) if error.kind() == ErrorKind::Setup => {
                    let cause =
                        format!("the leader has stalled, and its session cannot be ended: {}", error.cause());
                    let error = Error::new(ErrorKind::Setup, cause)
                        .with_fix("run both processes with the same accounts");
                    trouble = Some(if may_wait { error.to_string() } else { return Err(error) });
                }
                Ok(()) => tracing::warn!(
                    "server {server}: {} has given no sign of life for {LAPSE:?}",
                    holder.client
                ),
                Err(error) => return Err(error),
            }
        }
        self.show_waiting(&holder.client, trouble);
        Ok(())
    }

    /// Not while the leader is alive on another source: it may just be out of this one's reach.
    fn may_take_over(&self) -> bool {
        let posts = self.feed.project.standby.posts.lock();
        let is_led = |(server, post): (&String, &Post)| *server != self.feed.server && post.is_heard(LAPSE);
        !posts[&self.feed.server].has_only_copy && !posts.iter().any(is_led)
    }

    fn show_waiting(&self, leader: &str, trouble: Option<String>) {
        let trouble = self.post(|post| post.has_only_copy).then(|| HOLDS_OFF.into()).or(trouble);
        let seat = Seat::Waiting { leader: leader.into(), trouble: trouble.clone() };
        let (known, known_trouble) = match self.post(|post| std::mem::replace(&mut post.seat, seat)) {
            Seat::Waiting { leader, trouble } => (leader, trouble),
            _ => Default::default(),
        };
        if known != leader {
            self.refuse_commands(Some(leader));
            tracing::info!("server {}: waiting as a standby; leader: {leader}", self.feed.server);
        }
        if let Some(trouble) = trouble.filter(|it| Some(it) != known_trouble.as_ref()) {
            tracing::warn!("server {}: {trouble}", self.feed.server);
        }
    }

    fn refuse_commands(&self, leader: Option<&str>) {
        let Feed { project, server, .. } = self.feed;
        for job in project.jobs().filter(|job| job.source() == server) {
            project.control.mailbox(job.name).refuse(leader.map(led_elsewhere));
        }
    }

    fn lead(&mut self, locks: &mut dyn Locks, lease: &Lease, mut shown: BTreeSet<String>) -> Result<()> {
        if !std::mem::replace(&mut self.has_led, true) && self.post(|post| post.has_rival) {
            tracing::info!("server {}: this process takes over", self.feed.server);
        }
        self.post(|post| (post.seat, post.heard_at) = (Seat::Unknown, None));
        self.mark_sessions(lease);
        self.refuse_commands(None);
        let (mut beats, mut next_beat) = (0, Instant::now());
        loop {
            let now = Instant::now();
            if now >= next_beat {
                let standby = locks.holder(&lease.queue())?.map(|it| it.client);
                self.post(|post| post.standby = standby);
                (beats, next_beat) = (beats + 1, now + BEAT);
            }
            let signs = self.signs(lease, beats)?;
            if signs != shown {
                let only_in = |one: &BTreeSet<String>, other| Vec::from_iter(one.difference(other).cloned());
                locks.change_signs(&only_in(&signs, &shown), &only_in(&shown, &signs))?;
                self.post(|post| (post.seat, post.doubted_at) = (Seat::Leading(next_beat - BEAT), None));
                shown = signs;
            }
            // Two processes that start at once may each get some sources. The one with the first keeps its own.
            let posts = &self.feed.project.standby.posts;
            if posts.lock().range(..self.feed.server.clone()).any(|(_, post)| post.is_heard(SURE)) {
                return Err(self.step_down("another process leads the model's other sources"));
            }
            self.ending.sleep(TICK)?;
        }
    }

    /// Has this process's sessions say under which leases they work, so that a successor can find them.
    fn mark_sessions(&self, lease: &Lease) {
        let project = self.feed.project;
        let posts = project.standby.posts.lock();
        let held = posts.values().filter(|post| !matches!(post.seat, Seat::Waiting { .. }));
        let reach: Vec<_> = held.flat_map(|post| &post.lease).flat_map(|it| &it.reach).collect();
        for (server, _) in &lease.reach {
            let marks = reach.iter().filter(|it| it.0 == *server).map(|it| it.1.clone()).take(MOST_MARKS);
            let marks: Vec<String> = [OWN.clone()].into_iter().chain(marks).collect();
            project.arbiter(server).inspect(|arbiter| arbiter.mark_sessions(&marks));
        }
    }

    /// Ends all flows, which then start again and wait.
    fn step_down(&self, cause: &str) -> Error {
        let Feed { project, server, .. } = self.feed;
        tracing::warn!("server {server}: {cause}, so this one gives up the lead");
        let lease = self.post(|post| {
            post.seat = Seat::Waiting { leader: "another process".into(), trouble: None };
            post.lease.clone()
        });
        for (server, _) in lease.iter().flat_map(|it| &it.reach) {
            project.arbiter(server).inspect(|arbiter| arbiter.mark_sessions(&[]));
        }
        project.board.restart(&project.stop, None);
        Error::new(ErrorKind::Stopped, cause)
    }
}

impl Post {
    /// Whether a leader of the same sources has given a sign of life `within` the last moments.
    fn is_heard(&self, within: Duration) -> bool {
        self.is_alike && self.heard_at.is_some_and(|at| at.elapsed() < within)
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
