//! Taking up another model without ending the process.
//!
//! A project's model never changes. The new one gets a project of its own, the *successor*, which is
//! checked while the flows run. They then end as at a stop, and the successor's start from their
//! positions. The state folder stays locked throughout.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use wakeline_core::{Error, ErrorKind, Finding, Result};

use crate::state::Ownership;
use crate::subscriber::refusal;
use crate::{Project, RunOptions, Venue};

type Loader = Arc<dyn Fn() -> Result<Project> + Send + Sync>;

#[derive(Default)]
pub struct Succession {
    /// Reads the model's file again, for a run with these options.
    loader: Option<(Loader, RunOptions)>,
    /// How many projects this process had before.
    generation: u64,
    ownership: Mutex<Weak<Ownership>>,
    _inherited: Option<Arc<Ownership>>,
    successor: Mutex<Option<Box<Project>>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ReloadReport {
    /// What [`Order::Generation`](crate::Order::Generation) answers once the new model runs.
    pub generation: u64,
    pub added: Vec<String>,
    pub removed: Vec<String>,
    pub remarks: Vec<String>,
}

impl Project {
    pub fn allow_reload(
        &mut self,
        options: &RunOptions,
        load: impl Fn() -> Result<Self> + Send + Sync + 'static,
    ) {
        self.succession.loader = Some((Arc::new(load), options.clone()));
    }

    pub fn may_reload(&self) -> bool {
        self.succession.loader.is_some()
    }

    pub(crate) fn has_reloaded(&self) -> bool {
        self.succession.generation > 0
    }

    /// Locks the state folder, unless this process has it already.
    pub(crate) fn own(&self) -> Result<Arc<Ownership>> {
        let mut known = self.succession.ownership.lock();
        let ownership = known.upgrade().map_or_else(|| self.state().own().map(Arc::new), Ok)?;
        *known = Arc::downgrade(&ownership);
        Ok(ownership)
    }

    pub(crate) fn generation(&self, venue: Venue) -> Option<u64> {
        (venue == Venue::Running || self.is_running()).then_some(self.succession.generation)
    }

    /// Reads the model again. Unless that fails, all flows end, and [`Self::take_successor`] gives what runs next.
    pub fn reload(&self, fix: bool, venue: Venue) -> Result<ReloadReport> {
        let refuse = |cause: &str, fix: &str| Err(Error::new(ErrorKind::Setup, cause).with_fix(fix));
        let (load, options) = match &self.succession.loader {
            Some(loader) => loader,
            None if venue == Venue::Alone => {
                return refuse("nothing runs with this model's state folder", "start it with `wakeline run`");
            }
            None => {
                let fix = "stop it and start it again; only `wakeline run` without --once reloads";
                return refuse("the process has no model to read again", fix);
            }
        };
        let keeps = |error: Error| {
            let kept =
                Error::new(error.kind(), format_args!("the old model stays in force: {}", error.problem()));
            kept.with_fix(error.fix().unwrap_or("correct the model, and reload it again"))
        };
        let successor = load().map_err(keeps)?;
        let remarks = self.examine(&successor, options, fix).map_err(keeps)?;
        let only_in = |one: &Self, other: &Self| -> Vec<String> {
            let others = other.flow_names();
            one.flow_names().into_iter().filter(|name| !others.contains(name)).collect()
        };
        let (added, removed) = (only_in(&successor, self), only_in(self, &successor));
        Ok(ReloadReport { generation: self.hand_over(successor)?, added, removed, remarks })
    }

    /// Fails if the successor would be worse off than this project. Returns what else its user should know.
    fn examine(&self, successor: &Self, options: &RunOptions, fix: bool) -> Result<Vec<String>> {
        if successor.state().0 != self.state().0 {
            return Err(Error::new(
                ErrorKind::Usage,
                "a running process cannot move to another state folder",
            )
            .with_fix("put `state` back; or stop the process, and move the folder"));
        }
        successor.check_choice(options)?;
        let mut findings = successor.check(fix)?;
        // A fault that both models have, such as a server that is down, is no reason to keep the old one.
        if findings.iter().any(Finding::is_error) {
            let known = self.check(false)?;
            let is_same = |a: &Finding, b: &Finding| {
                (&a.server, &a.table, &a.problem) == (&b.server, &b.table, &b.problem)
            };
            findings.retain(|finding| !known.iter().any(|it| is_same(it, finding)));
        }
        refusal(&findings)?;
        let left = |server: &String| {
            format!(
                "nothing reads server {server} any more, but what was installed there stays, and keeps its changes: run `wakeline teardown` with a model that reads only that server"
            )
        };
        let keeps_changes =
            |server: &&String| self.connector(server).is_ok_and(|it| it.traits().installs_capture);
        Ok(self.sources().difference(&successor.sources()).filter(keeps_changes).map(left).collect())
    }

    /// Returns the successor's generation.
    pub(crate) fn hand_over(&self, mut successor: Self) -> Result<u64> {
        let (mut next, ownership) = (self.succession.successor.lock(), self.own()?);
        if self.stop.requested() {
            return Err(Error::new(ErrorKind::Setup, "the process is stopping, or starting its flows again")
                .with_fix("give the command again"));
        }
        let generation = self.succession.generation + 1;
        successor.succession = Succession {
            loader: self.succession.loader.clone(),
            generation,
            ownership: Arc::downgrade(&ownership).into(),
            _inherited: Some(ownership),
            successor: Mutex::default(),
        };
        *next = Some(successor.into());
        self.board.end(&self.stop);
        Ok(generation)
    }

    /// To be called once all flows and orders have ended.
    pub fn take_successor(&self) -> Option<Self> {
        let successor = self.succession.successor.lock().take()?;
        self.stop.withdraw();
        Some(*successor)
    }
}
