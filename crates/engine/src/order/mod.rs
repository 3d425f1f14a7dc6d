//! Orders: commands that are carried out beside running flows.
//!
//! An order has a thread of its own, in the process that owns the state folder. It reaches a
//! subscription through [`Subscription::call`](crate::subscription::Subscription::call). Where no
//! process runs, the command's own process runs the subscribers for as long as the order needs them.

mod board;
mod choice;
mod quarantine;
mod recover;
mod verify;

use std::time::Duration;

use serde::{Deserialize, Serialize};
use wakeline_core::{Micros, Result, Stop};

use crate::status::Status;
use crate::{CutoverOrder, Project, RunOptions};
pub use board::{Board, Consent};
pub use choice::Choice;
pub use quarantine::{QuarantineOrder, QuarantineReport};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "command", rename_all = "snake_case")]
pub enum Order {
    /// Each of these three is answered with a list of [`Comparison`](crate::Comparison)s.
    Verify {
        #[serde(flatten)]
        choice: Choice,
        /// Whether subscriptions that do not run may deliver what is waiting first.
        #[serde(default)]
        catch_up: bool,
    },
    Repair(Choice),
    Resync(Choice),
    /// Answered with a [`QuarantineReport`].
    Quarantine(QuarantineOrder),
    /// Of one subscriber. Answered with a [`PauseReport`](crate::PauseReport).
    Pause {
        choice: Choice,
        paused: bool,
    },
    /// Answered with a [`ReloadReport`](crate::ReloadReport).
    Reload {
        fix: bool,
    },
    /// Answered with the number of models that the process has had before this one, or null if none runs.
    Generation,
    /// Answered with a [`CutoverReport`](crate::CutoverReport).
    Cutover(CutoverOrder),
}

/// Where an order is carried out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Venue {
    /// In a process that is running the model.
    Running,
    /// In the command's own process.
    Alone,
}

impl Project {
    /// Gives up once `cancel` is requested, which must not be the project's own stop.
    pub fn carry_out(&self, order: &Order, venue: Venue, cancel: &Stop) -> Result<serde_json::Value> {
        self.admit(order, venue)?;
        match order {
            Order::Verify { choice, catch_up } => self.compare(choice, *catch_up, venue, cancel).map(answer),
            Order::Repair(choice) => self.repair(choice, venue, cancel).map(answer),
            Order::Quarantine(order) => self.quarantine(order, venue, cancel).map(answer),
            Order::Pause { choice, paused } => self.set_paused(choice, *paused, venue, cancel).map(answer),
            Order::Reload { fix } => self.reload(*fix, venue).map(answer),
            Order::Generation => Ok(answer(self.generation(venue))),
            Order::Cutover(order) => self.cut_over(order, venue, cancel).map(answer),
            Order::Resync(choice) => self.resync(choice, venue, cancel).map(answer),
        }
    }

    /// Whether a process owns the state folder.
    pub fn is_running(&self) -> bool {
        self.state().is_owned()
    }

    /// Like [`Self::run`], but orders can reach the flows, and have them start again.
    pub fn serve(&self, options: &RunOptions, observe: &mut dyn FnMut(&Status)) -> Result<bool> {
        let mut rounds = || loop {
            let mut last = Status::default();
            let all_well = self.run(options, &mut |status| {
                self.board.show(status);
                observe(status);
                if !status.running {
                    last.clone_from(status);
                }
            })?;
            if !all_well && !options.once && self.board.outlasts_failure() {
                self.await_revival(&last, observe)?;
            }
            let Some(lost) = self.board.next_round(&self.stop) else { return Ok(all_well) };
            for (source, cause) in &lost {
                if let Err(error) = self.start_capture_over(source, cause) {
                    self.board.cannot_start_over(source, &error);
                }
            }
        };
        rounds().inspect_err(|error| self.board.fail(error))
    }

    /// Has [`Self::serve`] go on taking orders once all flows have ended and one has failed, since an
    /// order may revive them. Batch jobs still end, as whoever started them waits for that.
    pub fn outlast_failure(&self) {
        if self.jobs().filter(|job| job.is_batch()).count() < self.topology().kinds.len() {
            self.board.outlast_failure();
        }
    }

    /// Repeats the `last` report, with its lag growing, until the flows are to start again or the process to end.
    fn await_revival(&self, last: &Status, observe: &mut dyn FnMut(&Status)) -> Result<()> {
        if self.stop.requested() {
            return Ok(());
        }
        let (_ownership, ended) = (self.own()?, Micros::now());
        tracing::warn!(
            "no flow is left; the process goes on listening, and `wakeline reload` starts them again"
        );
        loop {
            let mut status = Status { running: true, updated_at: Micros::now(), ..last.clone() };
            let idle = status.updated_at.seconds_since(ended).round();
            status.flows_mut().for_each(|flow| flow.lag_seconds += idle);
            status.subscribers.iter_mut().for_each(|subscriber| subscriber.changes_per_second = 0.0);
            observe(&status);
            if self.stop.sleep(Duration::from_secs(1)).is_err() {
                return Ok(());
            }
        }
    }

    /// Runs `work` while the `subscribers` run. A project that has run them alone has stopped for good.
    pub(crate) fn attended<T>(
        &self,
        venue: Venue,
        subscribers: Vec<String>,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        struct Ending<'a>(&'a Project);
        impl Drop for Ending<'_> {
            fn drop(&mut self) {
                self.0.board.end(&self.0.stop);
            }
        }
        if venue == Venue::Running || subscribers.is_empty() {
            return work();
        }
        let options = RunOptions { only: subscribers, ..RunOptions::default() };
        std::thread::scope(|threads| {
            // Its error reaches `work` through the board.
            threads.spawn(|| self.serve(&options, &mut |_| {}));
            let _ending = Ending(self);
            work()
        })
    }
}

fn answer(answer: impl Serialize) -> serde_json::Value {
    serde_json::to_value(answer).expect("an answer is plain data")
}
