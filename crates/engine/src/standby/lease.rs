//! The names of one source's locks and signs. Processes of different releases must agree on them.

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use wakeline_core::Result;

use crate::Project;
use crate::project::short_hash;

/// Shown by all sessions of this process, and by no others.
pub static OWN: LazyLock<String> =
    LazyLock::new(|| format!("process {:016x}", RandomState::new().hash_one(())));
pub const ONLY_COPY: &str = "only copy";
const BEATS: usize = 4;

#[derive(Clone)]
pub struct Lease {
    /// All are taken together.
    pub locks: Vec<String>,
    /// Each server that the source's flows use, with the sign that their sessions there show.
    pub reach: Vec<(String, String)>,
    pub subscribers: Vec<String>,
    /// Equal for processes that deliver the same tables of the source to the same subscribers.
    pub work: String,
}

impl Lease {
    /// What is installed on a source serves one process. Where nothing is, each subscriber may have its own.
    pub fn new(project: &Project, source: &str, capture: &str, runs: &dyn Fn(&str) -> bool) -> Result<Self> {
        let is_shared = project.connector(source)?.traits().installs_capture;
        let mut lease =
            Self { locks: Vec::new(), reach: Vec::new(), subscribers: Vec::new(), work: String::new() };
        let mut work = Vec::new();
        for subscriber in project.subscribers_of(source).iter().filter(|it| runs(it.name())) {
            let name = subscriber.name();
            let lock = if is_shared { format!("lease {capture}") } else { format!("lease {capture} {name}") };
            lease.reach.push((source.into(), format!("under {lock}")));
            // Sites that each say `localhost` may give their captures one name, and share a target.
            lease.reach.push((subscriber.target().into(), format!("under {lock} for {name}")));
            lease.locks.push(lock);
            lease.subscribers.push(name.into());
            work.push(name.to_owned());
            work.extend(subscriber.wishes().into_iter().map(|wish| wish.tables));
        }
        lease.locks.dedup();
        lease.reach.sort();
        lease.reach.dedup();
        lease.work = hashed("work", &work);
        Ok(lease)
    }

    /// The lock by which a standby makes itself known.
    pub fn queue(&self) -> String {
        format!("waiting for {}", self.locks.first().map_or("", String::as_str))
    }
}

pub fn hashed(kind: &str, parts: &[String]) -> String {
    format!("{kind} {}", short_hash(&Vec::from_iter(parts.iter().map(String::as_str))))
}

pub fn beat(count: usize) -> String {
    format!("beat {}", count % BEATS)
}

pub fn beats() -> impl Iterator<Item = String> {
    (0..BEATS).map(beat)
}

pub fn paused(subscriber: &str) -> String {
    format!("paused {subscriber}")
}

/// The subscriber has stored a position at its destination.
pub fn placed(subscriber: &str) -> String {
    format!("placed {subscriber}")
}
