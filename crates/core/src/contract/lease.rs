//! Locks in a database, by which processes that run one model settle which of them leads.
//!
//! A *lock* has one holder. A *sign* is a name that any number of sessions may show. Both last as long as
//! their session, store nothing, and take no right beyond logging in, so a read-only server will do.

use crate::{Result, Stop};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Holder {
    /// The server's number for the session.
    pub session: u64,
    /// Where it comes from, in words for a person.
    pub client: String,
}

pub trait Arbiter: Send + Sync {
    /// Connects, changing nothing.
    fn locks(&self, stop: &Stop) -> Result<Box<dyn Locks>>;

    /// Every session that the connector opens from now on shows these signs before it does anything else.
    fn mark_sessions(&self, signs: &[String]);
}

/// One session. No call waits for another session.
pub trait Locks: Send {
    fn try_lock(&mut self, name: &str) -> Result<bool>;

    fn unlock(&mut self, name: &str) -> Result<()>;

    /// For a lock that this session does not hold. May make another session's `try_lock` fail for an instant.
    fn holder(&mut self, name: &str) -> Result<Option<Holder>>;

    /// Shows `new` before it takes `old` down.
    fn change_signs(&mut self, new: &[String], old: &[String]) -> Result<()>;

    /// Those of `signs` that the session shows.
    fn signs_of(&mut self, session: u64, signs: &[String]) -> Result<Vec<String>>;

    /// The sessions that show any of `signs`, and not `unless`. Those of other accounts may be missing.
    fn bearers(&mut self, signs: &[String], unless: &str) -> Result<Vec<u64>>;

    /// Has the server end a session of the same account, which may take a moment. One that is gone is no error.
    fn end_session(&mut self, session: u64) -> Result<()>;
}
