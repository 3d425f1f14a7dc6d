//! `cutover`: ending a migration, and starting the way back.
//!
//! It is safe to switch if the target equalled the source in a comparison, and the source was not
//! written from before that comparison until the end. Each *look* shows the second: no transaction
//! that writes is open, and the change log, up to a barrier taken after that, has no change to the
//! tables since the look before, and no counter has moved.
//!
//! One commit on the target decides: the one that marks the subscription as ended. Until then it
//! replicates as ever, and what was prepared is idle or harmless. From then on it is dormant,
//! whatever becomes of the process or its state folder. The way back runs only once it has seen that
//! mark, so the two directions never run at once.

mod counters;
mod dormant;
mod drawn;
mod left_out;
mod limit;
mod look;
mod mark;
mod turns;
mod unlogged;
mod way_back;

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use wakeline_core::{Error, ErrorKind, Micros, Offset, Result, Stop};

use super::plan::Route;
use super::{Comparison, Subscription};
use crate::project::unknown;
use crate::status::FlowState;
use crate::{Choice, Project, Venue};
pub use counters::Advanced;
pub use dormant::divert;
use drawn::Tally;
use limit::Limit;
use look::Watch;
pub use mark::Mark;
use mark::Stage;
pub use turns::{TURNS, Turned};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CutoverOrder {
    /// Of one subscription.
    pub choice: Choice,
    pub reverse: bool,
    /// Whether the statements that the way back's capture needs may be run.
    pub fix: bool,
    /// Names or patterns of the source's tables that may stay behind.
    #[serde(default)]
    pub leave: Vec<String>,
    /// For all but the comparison.
    pub timeout: Duration,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct CutoverReport {
    pub subscription: String,
    /// If not, the tables say what differs.
    pub safe: bool,
    /// When an earlier command cut over, if one did.
    pub earlier: Option<Micros>,
    pub phases: Vec<Phase>,
    pub tables: Vec<Comparison>,
    pub counters: Vec<Advanced>,
    pub remarks: Vec<String>,
    /// The name of the subscription that carries the new side's changes to the old.
    pub way_back: Option<String>,
    /// Whether a process runs the model, and as which generation it runs the way back too.
    pub running: bool,
    pub generation: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Phase {
    pub name: String,
    pub seconds: f64,
}

/// What a subscription's thread shares with a cutover.
#[derive(Default)]
pub struct Shared {
    under_way: Mutex<()>,
    /// The change log must keep what follows this offset, for the next look.
    watched: Mutex<Option<Offset>>,
    /// Of a subscription that is dormant: how far the source is known not to have been written, or how it was.
    passed: Mutex<Option<Result<Offset>>>,
}

impl Shared {
    /// What of `offset` the change log may forget.
    pub fn releasable(&self, offset: Offset) -> Offset {
        self.watched.lock().map_or(offset, |watched| watched.min(offset))
    }
}

impl CutoverReport {
    pub const VERIFY: &str = "verify";

    fn phase<T>(&mut self, name: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let (started, outcome) = (Instant::now(), work()?);
        self.phases.push(Phase { name: name.into(), seconds: started.elapsed().as_secs_f64() });
        Ok(outcome)
    }
}

fn refuse(cause: impl std::fmt::Display, fix: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Setup, cause).with_fix(fix)
}

fn meanwhile(change: String, outlook: &str) -> Error {
    let fix = format!("stop all that writes to the source, and give the command again{outlook}");
    refuse(format_args!("during the cutover, {change}"), fix)
}

impl Project {
    pub(crate) fn cut_over(
        &self,
        order: &CutoverOrder,
        venue: Venue,
        cancel: &Stop,
    ) -> Result<CutoverReport> {
        let subscription = self.subscription_to_cut_over(&order.choice)?;
        let (name, running) = (subscription.name, venue == Venue::Running);
        let Some(_alone) = subscription.desk().cutover.under_way.try_lock() else {
            return Err(refuse(format_args!("a cutover of {name} is under way"), "wait for its answer"));
        };
        let ledger = subscription.stored_ledger()?.filter(|_| self.has_run()).ok_or_else(|| {
            let cause = format!("{name} has not run with the state folder {}", self.state().0.display());
            refuse(cause, "replicate first; or name its folder with --state, or its process with --at")
        })?;
        let _ownership = self.own()?;
        let mut report = CutoverReport { subscription: name.into(), running, ..CutoverReport::default() };
        let (mark, limit) = (ledger.cutover, Limit::new(order.timeout));
        let is_dormant = subscription.is_dormant(&mark)?;
        let work = || {
            if is_dormant {
                subscription.confirm_cutover(&mark, order, &limit, &mut report)?;
            } else {
                subscription.cut_over(&mark, order, &limit, &mut report)?;
            }
            if let Some(back) = &report.way_back {
                // It was held, and `status` must not go on calling it paused once the command has ended.
                let is_waking = || {
                    !self.board.pauses.has(back)
                        && matches!(self.board.state(back), FlowState::Paused | FlowState::CutOver)
                };
                while running
                    && is_waking()
                    && !cancel.requested()
                    && self.stop.sleep(Duration::from_millis(20)).is_ok()
                {}
                if crate::pause::stored(&self.state())?.contains(back) {
                    report.remarks.push(format!(
                        "{back} is paused, and delivers nothing until `wakeline resume {back}`"
                    ));
                }
                report.generation = subscription.take_up_way_back(running)?;
            }
            Ok(())
        };
        limit.enforce([cancel, &self.stop], || self.attended(venue, vec![name.into()], work))?;
        Ok(report)
    }

    fn subscription_to_cut_over(&self, choice: &Choice) -> Result<Subscription<'_>> {
        let names = self.model.subscriptions.keys().map(String::as_str);
        if let Some(name) = choice.only.iter().find(|&name| !self.model.subscriptions.contains_key(name)) {
            return Err(unknown("subscription", name, names));
        }
        match &self.shares(choice)?[..] {
            [(subscription, _)] if subscription.spec.two_way => Err(Error::new(
                ErrorKind::Usage,
                format_args!("{} is two-way, so both sides take writes already", subscription.name),
            )
            .with_fix("move the application whenever you like, and then run `wakeline teardown`")),
            [(subscription, _)] => Ok(*subscription),
            [] => Err(Error::new(
                ErrorKind::Usage,
                "a cutover needs a database at both ends, and Kafka is none",
            )
            .with_fix("stop the writes, and run `wakeline run --once` and `wakeline teardown`")),
            _ => Err(Error::new(
                ErrorKind::Usage,
                "several subscriptions lead from the one database to the other",
            )
            .with_fix("name one of them, and its model with -c")),
        }
    }
}

impl Subscription<'_> {
    fn cut_over(
        &self,
        mark: &Mark,
        order: &CutoverOrder,
        limit: &Limit,
        report: &mut CutoverReport,
    ) -> Result<()> {
        self.dismantle_unused_way_back(mark)?;
        let (deciding, mut held) = (Arc::new(Mutex::new(())), None);
        let mut steps = || {
            let mut watch = Watch::new(self, limit, deciding.clone())?;
            report.phase("drain", || watch.drain())?;
            self.check_left_out(&order.leave)?;
            let routes = report.phase("confirm that writes have stopped", || watch.await_quiet())?;
            // Before the comparison: a write to the target then either shows as a difference, or is carried back.
            if order.reverse {
                limit.awaits("the way back could not be prepared");
                let running = report.running;
                let prepare = || self.prepare_way_back(&routes, order.fix, running, &limit.stop);
                held = Some(report.phase("prepare the way back", prepare)?);
            }
            if !self.ready_target(&routes, order, limit, report)? {
                return watch.look_again(None).map(|()| false);
            }
            let stage = Stage::Ended { at: Micros::now(), turns: order.reverse };
            report.phase("look once more", || watch.look_again(Some(stage))).map(|()| true)
        };
        let outcome = steps().map_err(|error| limit.explain(error));
        // The subscription's thread may still be about to decide. After this it has, or never will.
        limit.stop.request();
        drop(deciding.lock());
        let mark = match (self.mark(), &outcome) {
            (Ok(mark), _) => mark,
            (Err(error), Ok(_)) => return Err(error),
            (Err(_), Err(error)) => return Err(error.clone()),
        };
        drop(held);
        report.safe = matches!(mark.stage, Stage::Ended { .. });
        report.way_back = mark.way_back().map(|it| it.name.clone());
        if !report.safe {
            self.tidy_up(&mark);
            outcome?;
        }
        Ok(())
    }

    /// Compares the two sides, and advances the counters if they are equal. Returns whether they are.
    fn ready_target(
        &self,
        routes: &[Route],
        order: &CutoverOrder,
        limit: &Limit,
        report: &mut CutoverReport,
    ) -> Result<bool> {
        let verify = || limit.suspended(|| self.verify_at_rest(None, &limit.stop));
        report.tables = report.phase(CutoverReport::VERIFY, verify)?;
        if !report.tables.iter().all(|table| table.is_equal() && table.in_flight == 0) {
            return Ok(false);
        }
        limit.awaits("the counters could not be advanced");
        (report.counters, report.remarks) =
            report.phase("advance counters", || self.advance_counters(routes, &limit.stop))?;
        report.remarks.extend(self.check_left_out(&order.leave)?);
        Ok(true)
    }

    /// For a command that is given again. Either side may have changed since, so it proves all anew.
    fn confirm_cutover(
        &self,
        mark: &Mark,
        order: &CutoverOrder,
        limit: &Limit,
        report: &mut CutoverReport,
    ) -> Result<()> {
        let (name, opposite) = (self.name, self.opposite_name());
        let Stage::Ended { at, turns } = mark.stage else {
            return Err(refuse(
                format_args!("{name} is not the direction that runs"),
                format_args!("cut over {opposite}"),
            ));
        };
        if order.reverse && !turns {
            return Err(refuse(
                format_args!("{name} was cut over without a way back"),
                format_args!(
                    "unless the new side has taken writes, run `wakeline resume {name}`, and then this command again"
                ),
            ));
        }
        if turns && self.opposite_mark()?.is_some_and(|it| matches!(it.stage, Stage::Ended { .. })) {
            let cause = format!("{name} was cut over, and since then {opposite} was too");
            return Err(refuse(
                cause,
                "run `wakeline teardown`, and migrate anew with existing = \"repair\"",
            ));
        }
        let mut steps = || {
            report.phase("confirm that writes have stopped", || self.confirm_unwritten(limit))?;
            let routes = self.routes_at_rest()?;
            let mut tally = Tally::new(self, &limit.stop)?;
            tally.read(&routes)?;
            if !self.ready_target(&routes, order, limit, report)? {
                return Ok(false);
            }
            report.phase("look once more", || {
                self.confirm_unwritten(limit)?;
                tally.read(&routes)?.map_or(Ok(true), |change| Err(meanwhile(change, "")))
            })
        };
        report.safe = steps().map_err(|error| limit.explain(error))?;
        report.earlier = Some(at);
        report.way_back = mark.way_back().map(|it| it.name.clone());
        Ok(())
    }
}
