//! Settling which of the processes that run one model leads, while the others wait.
//!
//! The leader holds a lock on each source, the *lease*, and changes a sign on that session every second.
//! Nothing on the server times out, so a process that is alone may stall for as long as it likes. A standby
//! watches the sign, and after [`LAPSE`] without a change ends that session and takes the lease (`wait`).
//! It then ends the former leader's other sessions, which frees their slot, claims and row locks (`gate`).
//!
//! The lease only decides who works. Data stay right by what holds for any two writers: a target and a
//! condense catalog each take a commit only from the writer that knows their last one, and a source is
//! told to forget only what is durable there. A new leader builds its change log from those positions, under
//! a higher epoch, by which a former one knows that its own log is out of date (`stale`).
//!
//! All flows start at once in every process, and wait at a gate for their source's lease. A leader that
//! finds itself deposed starts its flows again, and so comes to wait there too.

mod gate;
mod lease;
mod post;
mod stale;
mod tags;
mod vigil;
mod wait;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use wakeline_core::{Error, ErrorKind, Result};

use crate::catalog::Catalog;
use crate::{Order, Project, Venue};
pub use gate::await_mesh;
use lease::Lease;
pub use post::keep_post;
pub use stale::{discard_if_stale, is_superseded, recovers_from_gap, supersede};
pub use tags::inherit_tags;

const BEAT: Duration = Duration::from_secs(1);
const LAPSE: Duration = Duration::from_secs(5);
/// For this long after a beat, no standby that has seen it takes over.
const SURE: Duration = Duration::from_secs(3);

/// What the posts know, for the gates and the status.
#[derive(Default)]
pub struct Standby {
    /// By source. Those without a lease are missing.
    posts: Mutex<BTreeMap<String, Post>>,
    /// Set in a process that runs flows only for the sake of an order.
    is_visitor: AtomicBool,
}

/// Where this process stands with one source's lease.
#[derive(Default)]
struct Post {
    seat: Seat,
    lease: Option<Lease>,
    /// Whether this process led until its flows started again.
    was_leading: bool,
    /// Whether another process has held the lease, and may still have sessions.
    has_rival: bool,
    /// Whether the last leader ran the same sources as this process, and when it last gave a sign of life.
    is_alike: bool,
    heard_at: Option<Instant>,
    /// Whether the last leader's change log is the only copy of changes that a subscriber needs.
    has_only_copy: bool,
    /// Says which subscriber has another destination here than the leader has, if one does.
    stranger: Option<String>,
    /// Who waits, as the leader sees it.
    standby: Option<String>,
    /// Since when a gate has been waiting for the lease to be confirmed.
    doubted_at: Option<Instant>,
}

#[derive(Clone, Default)]
enum Seat {
    #[default]
    Unknown,
    /// The attempt that began then has failed.
    Faulty(Instant, Error),
    Waiting {
        leader: String,
        trouble: Option<String>,
    },
    /// The last beat was sent then.
    Leading(Instant),
    /// The server has turned out to offer no locks.
    Lockless,
}

impl Seat {
    fn is_sure(&self) -> bool {
        matches!(self, Self::Leading(at) if at.elapsed() < SURE) || matches!(self, Self::Lockless)
    }
}

impl Standby {
    fn with<T>(&self, source: &str, work: impl FnOnce(&mut Post) -> T) -> Option<T> {
        self.posts.lock().get_mut(source).map(work)
    }

    /// Who leads, if this process waits for one of `sources`.
    fn leader(&self, sources: impl Fn(&str) -> bool) -> Option<String> {
        self.posts.lock().iter().find_map(|(source, post)| match &post.seat {
            Seat::Waiting { leader, .. } if sources(source) => Some(leader.clone()),
            _ => None,
        })
    }
}

fn led_elsewhere(leader: &str) -> Error {
    Error::new(ErrorKind::Setup, format_args!("another process leads this model: {leader}"))
        .with_fix("give commands to that one, on its machine or with --at; or stop it first")
}

impl Project {
    /// Makes a post for each of `sources` that can hold a lease. A tail's position is its state folder's alone.
    pub(crate) fn open_posts(&self, sources: impl Iterator<Item = String>) {
        let mut posts = self.standby.posts.lock();
        self.model.servers.keys().filter_map(|it| self.arbiter(it)).for_each(|it| it.mark_sessions(&[]));
        for source in sources.filter(|it| self.tail.is_none() && self.arbiter(it).is_some()) {
            let post = posts.entry(source).or_default();
            post.was_leading = matches!(post.seat, Seat::Leading(_));
            (post.seat, post.standby, post.doubted_at) = (Seat::Unknown, None, None);
        }
    }

    fn arbiter(&self, server: &str) -> Option<&dyn wakeline_core::contract::Arbiter> {
        self.connector(server).ok()?.arbiter()
    }

    /// Refuses an order that only the leader can carry out.
    pub(crate) fn admit(&self, order: &Order, venue: Venue) -> Result<()> {
        self.standby.is_visitor.fetch_or(venue == Venue::Alone, Ordering::Relaxed);
        let leader = match (order, venue) {
            (Order::Reload { .. } | Order::Generation, _) => None,
            // It would only be noted in a state folder that the leader never reads.
            (Order::Pause { .. }, Venue::Alone) => self.leader_elsewhere(),
            (_, Venue::Alone) => None,
            (_, Venue::Running) => self.leader_of_all(),
        };
        leader.map_or(Ok(()), |leader| Err(led_elsewhere(&leader)))
    }

    /// Who leads, if this process waits and leads nothing.
    fn leader_of_all(&self) -> Option<String> {
        let leads = self.standby.posts.lock().values().any(|post| matches!(post.seat, Seat::Leading(_)));
        self.standby.leader(|_| !leads)
    }

    /// Who holds a lease of this model, as far as the sources can be asked. For a process that holds none.
    pub fn leader_elsewhere(&self) -> Option<String> {
        self.find_holder(|lease| lease.locks.clone())
    }

    /// A leader needs what a teardown removes, and a standby would install it again.
    pub(crate) fn refuse_beside_others(&self) -> Result<()> {
        let Some(other) = self.find_holder(|lease| [lease.locks.clone(), vec![lease.queue()]].concat())
        else {
            return Ok(());
        };
        Err(Error::new(ErrorKind::Setup, format_args!("another process runs this model: {other}"))
            .with_fix("stop its standbys, and then its leader"))
    }

    fn find_holder(&self, locks_of: impl Fn(&Lease) -> Vec<String>) -> Option<String> {
        let catalog = Catalog::preview(&self.state()).ok().filter(|_| self.tail.is_none())?;
        self.sources().iter().find_map(|source| {
            let mut locks = self.arbiter(source)?.locks(&self.stop).ok()?;
            let lease =
                Lease::new(self, source, &self.capture_name(source, &catalog).ok()?, &|_| true).ok()?;
            locks_of(&lease).iter().find_map(|name| {
                locks.holder(name).ok()??;
                // The session of a process that has just ended takes a moment to follow.
                self.stop.sleep(BEAT / 2).ok()?;
                Some(locks.holder(name).ok()??.client)
            })
        })
    }
}
