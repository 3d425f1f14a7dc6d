//! The thread that waits for one source's lease, and then holds it.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use wakeline_core::contract::Locks;
use wakeline_core::{Error, ErrorKind, Result, Stop};

use super::lease::{self, Lease, ONLY_COPY, OWN};
use super::wait::wait;
use super::{BEAT, Post, SURE, Seat, led_elsewhere, stale};
use crate::capture::{Feed, Hold};
use crate::subscriber::Subscriber;

pub const TICK: Duration = Duration::from_millis(250);
/// The pause between looks at a session that may be about to end.
pub const GLANCE: Duration = Duration::from_millis(25);
/// How many leases a session says that it works under. Each is a lock in the server's memory.
const MOST_MARKS: usize = 4;

pub(super) struct Sentry<'a> {
    pub feed: &'a Feed<'a>,
    /// Requested once all flows have ended.
    pub ending: &'a Stop,
    /// The subscribers that this process runs.
    working: Vec<String>,
    /// Equal for processes that run the same sources. Those lead all of them or none.
    pub crew: String,
    pub has_led: bool,
    /// Whether another process has been seen alive with the lease. It then gets time to connect again.
    pub has_leader: bool,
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
    pub(super) fn post<T>(&self, work: impl FnOnce(&mut Post) -> T) -> T {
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
        wait(self, &mut *locks, &lease)?;
        self.lead(&mut *locks, &lease, signs)
    }

    /// What a standby is to know.
    fn signs(&self, lease: &Lease, beats: usize) -> Result<BTreeSet<String>> {
        let Feed { project, server, .. } = self.feed;
        let mut signs =
            BTreeSet::from([OWN.clone(), self.crew.clone(), lease.work.clone(), lease::beat(beats)]);
        let paused = lease.subscribers.iter().filter(|name| project.board.pauses.is_stored(name));
        signs.extend(paused.map(|name| lease::paused(name)));
        let shared = self.feed.shared();
        let placed = lease.subscribers.iter().filter(|&name| matches!(shared.holds[name], Hold::After(_)));
        signs.extend(placed.map(|name| lease::placed(name)));
        let forgets = project.connector(server)?.traits().installs_capture;
        signs.extend((forgets && shared.beyond_budget).then(|| ONLY_COPY.into()));
        Ok(signs)
    }

    pub fn refuse_commands(&self, leader: Option<&str>) {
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
    pub fn step_down(&self, cause: &str) -> Error {
        let Feed { project, server, .. } = self.feed;
        tracing::warn!("server {server}: {cause}, so this one gives up the lead");
        self.post(|post| post.seat = Seat::Waiting { leader: "another process".into(), trouble: None });
        project.board.restart(&project.stop, None);
        Error::new(ErrorKind::Stopped, cause)
    }
}

impl Post {
    /// Whether a leader of the same sources has given a sign of life `within` the last moments.
    pub(super) fn is_heard(&self, within: Duration) -> bool {
        self.is_alike && self.heard_at.is_some_and(|at| at.elapsed() < within)
    }
}
