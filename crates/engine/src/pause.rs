//! Holding a subscriber, while its capture and the others go on.
//!
//! A subscriber that is paused ends as it does when the process stops, and lets go of its
//! destination. Its thread then waits, and starts it again like after a lost connection.

use std::collections::BTreeSet;
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use wakeline_core::{Error, ErrorKind, Result, Stop};

use crate::capture::Link;
use crate::state::StateFolder;
use crate::status::{FlowState, Health};
use crate::{Choice, Project, Venue};

pub const PAUSES: &str = "paused.json";
const CAUSE: &str = "it is paused";
const POLL: Duration = Duration::from_millis(20);

#[derive(Default)]
pub struct Pauses(Mutex<Sets>);

#[derive(Default)]
struct Sets {
    /// By the user, as the state folder has it.
    stored: BTreeSet<String>,
    /// By orders, while they last.
    held: Vec<String>,
    /// Those that have let go.
    resting: BTreeSet<String>,
}

/// Keeps a subscriber paused until it is dropped.
pub struct Held<'a>(&'a Pauses, String);

/// What `pause` or `resume` has done.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PauseReport {
    pub subscribers: Vec<String>,
    pub paused: bool,
    /// Whether they were not so before.
    pub changed: bool,
    pub running: bool,
}

pub fn stored(state: &StateFolder) -> Result<BTreeSet<String>> {
    state.recall(PAUSES)
}

impl Pauses {
    pub fn load(&self, state: &StateFolder) -> Result<()> {
        let mut sets = self.0.lock();
        stored(state).map(|stored| sets.stored = stored)
    }

    pub fn has(&self, name: &str) -> bool {
        let sets = self.0.lock();
        sets.stored.contains(name) || sets.held.iter().any(|held| held == name)
    }

    /// Whether the user has paused it.
    pub fn is_stored(&self, name: &str) -> bool {
        self.0.lock().stored.contains(name)
    }

    /// Returns whether that changed anything.
    pub fn set(&self, state: &StateFolder, names: &[String], is_paused: bool) -> Result<bool> {
        let (mut sets, before) = (self.0.lock(), stored(state)?);
        let mut after = before.clone();
        after.retain(|name| !names.contains(name));
        after.extend(names.iter().filter(|_| is_paused).cloned());
        state.remember(PAUSES, &after)?;
        sets.stored = after;
        Ok(sets.stored != before)
    }
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        let held = &mut self.0.0.lock().held;
        held.iter().position(|name| *name == self.1).map(|at| held.remove(at));
    }
}

fn interruption(name: &str) -> Error {
    Error::new(ErrorKind::Stopped, CAUSE).with_fix(format_args!("run `wakeline resume {name}`"))
}

pub fn is_pause(error: &Error) -> bool {
    error.kind() == ErrorKind::Stopped && error.cause() == CAUSE
}

/// For work that needs the subscriber.
pub fn hindrance(name: &str) -> Error {
    Error::new(ErrorKind::Setup, format_args!("{name} is paused"))
        .with_fix(format_args!("run `wakeline resume {name}`"))
}

/// Returns once none of `links`, which rest together, is paused.
pub fn await_resume(links: &[&Link<'_>]) -> Result<()> {
    let (feed, names) = (links[0].feed, || links.iter().map(|link| link.name().to_owned()));
    let (project, pauses) = (feed.project, &feed.project.board.pauses);
    let Some(name) = names().find(|name| pauses.has(name)) else { return Ok(()) };
    if feed.once {
        return Err(hindrance(&name));
    }
    pauses.0.lock().resting.extend(names());
    // A `resume` from just now has not seen them rest, and does not wait for them.
    if !names().any(|name| pauses.has(&name)) {
        names().for_each(|name| _ = pauses.0.lock().resting.remove(&name));
        return Ok(());
    }
    let mailbox = project.jobs().find(|job| job.name == name).map(|job| project.control.mailbox(job.name));
    // Its commands are then answered with this error.
    mailbox.map(|mailbox| mailbox.open_for(|_| Err(interruption(&name))));
    links.iter().for_each(|link| link.set_state(FlowState::Paused));

    tracing::info!("{name}: paused; the change log keeps its changes");
    for link in links.iter().filter(|link| !link.has_reported()) {
        // The destination may be down; that is what pauses are for.
        link.subscriber.recall().ok().flatten().inspect(|place| link.report(&place.checkpoint));
    }
    let mut waited = Ok(());
    while waited.is_ok() && names().any(|name| pauses.has(&name)) {
        waited = project.stop.sleep(5 * POLL).and_then(|()| mailbox.map_or(Ok(()), |it| it.is_wanted()));
    }
    mailbox.filter(|_| waited.is_ok()).inspect(|mailbox| mailbox.reset());
    names().for_each(|name| _ = pauses.0.lock().resting.remove(&name));
    links.iter().for_each(|link| link.set_state(FlowState::Starting));
    waited
}

impl Project {
    /// Fails once the process is to stop, or the subscriber to pause.
    pub(crate) fn lets_run(&self, subscriber: &str) -> Result<()> {
        self.stop.check()?;
        if self.board.pauses.has(subscriber) { Err(interruption(subscriber)) } else { Ok(()) }
    }

    /// Like [`await_resume`], for a flow that reads no change log.
    pub(crate) fn rest(&self, name: &str, once: bool, health: &Health) -> Result<()> {
        let pauses = &self.board.pauses;
        if !pauses.has(name) {
            return Ok(());
        } else if once {
            return Err(hindrance(name));
        }
        pauses.0.lock().resting.insert(name.into());
        health.set(name, FlowState::Paused);
        tracing::info!("{name}: paused");
        let mut waited = Ok(());
        while waited.is_ok() && pauses.has(name) {
            waited = self.stop.sleep(POLL);
        }
        pauses.0.lock().resting.remove(name);
        health.set(name, FlowState::Starting);
        waited
    }

    /// Returns once the subscriber has let go of its destination, unless it is not `running` anyway.
    pub(crate) fn hold(&self, name: &str, running: bool, cancel: &Stop) -> Result<Held<'_>> {
        let pauses = &self.board.pauses;
        pauses.0.lock().held.push(name.into());
        let held = Held(pauses, name.into());
        while running && !pauses.0.lock().resting.contains(name) && !self.board.has_ended(name) {
            cancel.sleep(POLL)?;
        }
        Ok(held)
    }

    /// Returns once `status` shows the change.
    pub(crate) fn set_paused(
        &self,
        choice: &Choice,
        paused: bool,
        venue: Venue,
        cancel: &Stop,
    ) -> Result<PauseReport> {
        let consumer =
            self.chosen_consumer(choice).filter(|_| choice.only.len() == 1 || self.consumers().count() == 1);
        let choice = &consumer
            .map_or_else(|| choice.clone(), |it| Choice { only: vec![it.name.into()], ..Choice::default() });
        let shares = if consumer.is_some() { Vec::new() } else { self.shares(choice)? };
        let name = match (&choice.only[..], &shares[..], &self.chosen_publications(choice)[..]) {
            ([name], ..) => name.as_str(),
            (_, [(subscription, _)], []) => subscription.name,
            (_, [], [publication]) => publication.name,
            _ => {
                return Err(
                    Error::new(ErrorKind::Usage, "that is not one subscriber").with_fix("give its name")
                );
            }
        };
        let (subscribers, running) = (self.resting_with(name), venue == Venue::Running);
        let _ownership = self.own()?;
        let subscription = self.subscriptions().find(|it| it.name == name).filter(|_| !paused);
        let was_paused = stored(&self.state())?.contains(name);
        let mut changed = match subscription.filter(|_| !was_paused) {
            Some(subscription) => subscription.undo_cutover(running, cancel)?,
            None => false,
        };
        changed |= self.board.pauses.set(&self.state(), &subscribers, paused)?;
        let is_shown = |name: &String| {
            let rests = self.board.pauses.0.lock().resting.contains(name);
            self.board.has_ended(name) || [self.board.state(name) == FlowState::Paused, rests] == [paused; 2]
        };
        while running && !subscribers.iter().all(is_shown) {
            cancel.sleep(POLL)?;
        }
        Ok(PauseReport { subscribers, paused, changed, running })
    }

    /// The writes of a mesh rest on each other, so it pauses as a whole.
    fn resting_with(&self, name: &str) -> Vec<String> {
        let (subscribers, meshes) = (self.flow_names(), self.meshes());
        let names = subscribers.iter().map(String::as_str);
        let mesh = meshes.iter().find(|mesh| mesh.has(name));
        names.filter(|&it| it == name || mesh.is_some_and(|mesh| mesh.has(it))).map(String::from).collect()
    }
}
