//! Work that a thread repeats on one connection to a database.

use std::sync::Arc;
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use wakeline_testkit::{Database, Session, SqlError};

/// Ends when dropped.
pub struct Chore(Option<(Sender<()>, JoinHandle<()>)>);

impl Chore {
    /// After an error, `step` gets a new connection as soon as there is one.
    pub fn start(
        database: &Arc<Database>,
        pause: Duration,
        mut step: impl FnMut(&mut Session<'_>) -> Result<(), SqlError> + Send + 'static,
    ) -> Self {
        let (database, (alive, ended)) = (database.clone(), channel());
        let thread = thread::spawn(move || {
            let mut session = None;
            while ended.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                session = session.or_else(|| database.try_session().ok());
                session.take_if(|session| step(session).is_err());
            }
        });
        Self(Some((alive, thread)))
    }
}

impl Drop for Chore {
    fn drop(&mut self) {
        let (alive, thread) = self.0.take().unwrap();
        drop(alive);
        // A trial may have failed because this thread is held up.
        if !thread::panicking() {
            thread.join().unwrap();
        }
    }
}
