//! Having a running subscription do something on its own thread, between two of its transactions.
//!
//! That thread alone writes to the subscription's tables, so such work races nothing. It gets the
//! session once every table is live, with all that was applied on the target's disk.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{TryRecvError, channel};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use wakeline_core::{Error, ErrorKind, Result, Stop};

use super::Subscription;
use super::apply::{Applier, Halt};
use super::resync::get_past;
use super::session::Session;

#[derive(Default)]
pub struct Desk {
    calls: Mutex<VecDeque<Call>>,
    sessions: AtomicU64,
    /// Two repairs that found the same differences would both write them.
    pub repairing: Mutex<()>,
    /// The tables whose copies have failed at a row that a quarantine can take.
    pub refusing: Mutex<std::collections::HashSet<String>>,
    /// Whether the next copy must be made while the live tables wait.
    pub copies_in_turn: AtomicBool,
    pub cutover: super::cutover::Shared,
}

type Work = Box<dyn FnMut(&mut Session<'_>) -> Result<Turn<()>> + Send>;

struct Call {
    work: Work,
    /// Dead once the caller has stopped waiting.
    caller: Weak<()>,
}

/// How work on the subscription's thread ended.
pub enum Turn<T> {
    Done(T),
    /// Done, and the subscription must plan anew.
    Replan(T),
    /// Applying has halted. The work is called again in the next session.
    Halted(Halt),
    /// Applying has failed, as it would have without the work. That too is called again in any next session.
    Failed(Error),
}

impl Desk {
    pub fn is_called(&self) -> bool {
        !self.calls.lock().is_empty()
    }

    /// Changes whenever the subscription has planned anew.
    pub fn session(&self) -> u64 {
        self.sessions.load(Relaxed)
    }

    fn serve(&self, session: &mut Session<'_>) -> Result<Option<Halt>> {
        let next = || self.calls.lock().pop_front();
        while let Some(mut call) = next() {
            match call.caller.upgrade().map(|_| (call.work)(session)) {
                None | Some(Ok(Turn::Done(()))) => {}
                Some(Ok(Turn::Replan(()))) => return Ok(Some(Halt::Replan)),
                Some(Ok(Turn::Halted(halt))) => return self.again(call, Ok(Some(halt))),
                Some(Ok(Turn::Failed(error)) | Err(error)) => return self.again(call, Err(error)),
            }
        }
        Ok(None)
    }

    fn again<T>(&self, call: Call, outcome: T) -> T {
        self.calls.lock().push_front(call);
        outcome
    }
}

/// Applies changes, and takes calls in between.
pub fn follow(session: &mut Session<'_>, advanced: &mut bool) -> Result<Halt> {
    let desk = session.subscription.desk();
    desk.sessions.fetch_add(1, Relaxed);
    let halt = apply_and_serve(session, desk, advanced);
    // What a repair has found holds only within a session.
    session.hold_for_repair(false);
    halt
}

fn apply_and_serve(session: &mut Session<'_>, desk: &Desk, advanced: &mut bool) -> Result<Halt> {
    loop {
        let applied = Applier::new(session, None)?.run(advanced);
        let halt = get_past(session, applied)?;
        let has_paused = matches!(halt, Halt::Done);
        if let Some(halt) = if has_paused { desk.serve(session)? } else { Some(halt) } {
            return Ok(halt);
        }
        if session.link.is_done(session.offset()) {
            return Ok(Halt::Done);
        }
    }
}

impl<'a> Subscription<'a> {
    pub fn desk(&self) -> &'a Desk {
        self.project.board.desk(self.name)
    }

    /// Waits for `work` to be done. Fails with the subscription's own error if that has stopped, or
    /// cannot reach a server for long. After an error of `work` the subscription connects again,
    /// which takes back whatever was not committed.
    pub fn call<T: Send + 'static>(
        &self,
        cancel: &Stop,
        mut work: impl FnMut(&mut Session<'_>) -> Result<Turn<T>> + Send + 'static,
    ) -> Result<T> {
        let ((reply, replies), caller) = (channel(), Arc::new(()));
        let work = move |session: &mut Session<'_>| {
            let (answer, turn) = match work(session) {
                Ok(Turn::Done(answer)) => (Ok(answer), Turn::Done(())),
                Ok(Turn::Replan(answer)) => (Ok(answer), Turn::Replan(())),
                Ok(Turn::Halted(halt)) => return Ok(Turn::Halted(halt)),
                Ok(Turn::Failed(error)) => return Err(error),
                // What has ended the flows shows on the board, and they may start again.
                Err(error)
                    if session.link.feed.shared().ended || session.subscription.project.stop.requested() =>
                {
                    return Err(error);
                }
                Err(error) => (Err(error), Turn::Replan(())),
            };
            drop(reply.send(answer));
            Ok(turn)
        };
        self.desk().calls.lock().push_back(Call { work: Box::new(work), caller: Arc::downgrade(&caller) });
        self.project.board.wait_for(self.name, cancel, || match replies.try_recv() {
            Ok(answer) => Some(answer),
            Err(TryRecvError::Empty) => None,
            Err(TryRecvError::Disconnected) => Some(Err(Error::new(
                ErrorKind::Damage,
                "the subscription failed as it carried the command out",
            ))),
        })?
    }
}
