//! Where requests that need the model are worked on.
//!
//! The server outlives each model, so it hands such work to whichever one is at the desk. Each piece
//! gets a thread, and all have ended before the next model comes.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{Sender, channel};
use std::thread::Scope;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use tokio::sync::oneshot;
use wakeline_core::{Error, ErrorKind, Result, Stop};
use wakeline_engine::{Project, Venue};

use super::GRACE;
use super::failure::Refusal;
use super::lists::Recent;

const MOST_AT_ONCE: usize = 128;
/// How long a request waits for a process that is starting or reloading.
const PATIENCE: Duration = Duration::from_secs(10);

/// What a piece of work has at hand.
pub struct Scene<'a> {
    pub project: &'a Project,
    pub venue: Venue,
    /// Requested when the caller hangs up, or the model leaves.
    pub cancel: &'a Stop,
    pub recent: &'a Recent,
}

type Work = Box<dyn FnOnce(&Scene<'_>) + Send>;

#[derive(Default)]
pub struct Desk {
    state: Mutex<State>,
    finished: Condvar,
}

#[derive(Default)]
struct State {
    inbox: Option<Sender<(u64, Stop, Work)>>,
    under_way: HashMap<u64, Stop>,
    taken: u64,
}

/// A model is at the desk until this is dropped.
pub struct Attendance<'a>(&'a Desk);

impl Desk {
    pub fn attend<'s>(&'s self, project: &'s Project, threads: &'s Scope<'s, '_>) -> Attendance<'s> {
        let (inbox, pieces) = channel::<(u64, Stop, Work)>();
        self.state.lock().inbox = Some(inbox);
        threads.spawn(move || {
            let recent = &Recent::default();
            std::thread::scope(|threads| {
                for (number, cancel, work) in pieces {
                    threads.spawn(move || {
                        let scene = Scene { project, venue: Venue::Running, cancel: &cancel, recent };
                        // The hook has printed a panic, and the caller learns of it from the missing answer.
                        drop(catch_unwind(AssertUnwindSafe(|| work(&scene))));
                        self.state.lock().under_way.remove(&number);
                        self.finished.notify_all();
                    });
                }
            });
        });
        Attendance(self)
    }

    pub async fn work<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Scene<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T, Refusal> {
        /// Dropped with the request, as when its caller hangs up.
        struct Cancel(Stop);
        impl Drop for Cancel {
            fn drop(&mut self) {
                self.0.request();
            }
        }
        let deadline = tokio::time::Instant::now() + PATIENCE;
        while !self.is_attended() && tokio::time::Instant::now() < deadline {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        let (cancel, (reply, answer)) = (Cancel(Stop::default()), oneshot::channel());
        self.take(&cancel.0, Box::new(move |scene| drop(reply.send(work(scene)))))?;
        let fault =
            || Error::new(ErrorKind::Damage, "Wakeline met a fault of its own").with_fix("see the run's log");
        Ok(answer.await.unwrap_or_else(|_| Err(fault()))?)
    }

    fn is_attended(&self) -> bool {
        self.state.lock().inbox.is_some()
    }

    fn take(&self, cancel: &Stop, work: Work) -> Result<(), Refusal> {
        let State { inbox, under_way, taken } = &mut *self.state.lock();
        let Some(inbox) = inbox else {
            return Err(Refusal::not_now("the process is starting or ending", "try again in a moment"));
        };
        if under_way.len() >= MOST_AT_ONCE {
            return Err(Refusal::not_now("the process has too many requests under way", "try again later"));
        }
        *taken += 1;
        under_way.insert(*taken, cancel.clone());
        drop(inbox.send((*taken, cancel.clone(), work)));
        Ok(())
    }
}

impl Drop for Attendance<'_> {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        state.inbox = None;
        self.0.finished.wait_while_for(&mut state, |state| !state.under_way.is_empty(), GRACE);
        state.under_way.values().for_each(Stop::request);
    }
}
