//! Running a model: a thread for each capture and each subscriber, so that none holds up another.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use wakeline_core::{Error, ErrorKind, Result, Stop};

use crate::Project;
use crate::capture::{Feed, Link, capture, watch};
use crate::catalog::Catalog;
use crate::consume;
use crate::model::back_name;
use crate::pause::{await_resume, is_pause};
use crate::project::unknown;
use crate::retry::with_backoff;
use crate::standby::keep_post;
use crate::state::StateFolder;
use crate::status::{FlowState, Reporter, Status};
use crate::subscriber::Subscriber;

const REPORT_INTERVAL: Duration = Duration::from_secs(1);
/// With many flows, reports that come sooner are spaced out so as to take at most this share of the time.
const REPORT_SHARE: u32 = 20;

#[derive(Clone, Debug, Default)]
pub struct RunOptions {
    /// End once all that was committed before the start has been delivered.
    pub once: bool,
    /// The subscribers to run; all if empty. The log keeps the others' changes.
    pub only: Vec<String>,
}

impl Project {
    /// Whether any source has been captured into this state folder.
    pub fn has_run(&self) -> bool {
        let state = self.state();
        self.sources().iter().any(|server| state.log(server).exists())
            || self.sources().is_empty() && state.status().exists()
    }

    pub(crate) fn state(&self) -> StateFolder {
        StateFolder(self.model.state_folder())
    }

    pub(crate) fn check_choice(&self, options: &RunOptions) -> Result<()> {
        let subscribers = self.flow_names();
        if let Some(name) = options.only.iter().find(|&name| !subscribers.contains(name)) {
            return Err(unknown("subscriber", name, subscribers.iter().map(String::as_str)));
        }
        if subscribers.is_empty() {
            return Err(Error::new(ErrorKind::Usage, "the model has nothing to run")
                .with_fix("add a [subscription.NAME] or a [condense.NAME]"));
        }
        Ok(())
    }

    /// Runs until every subscriber has ended, showing `observe` the status as it goes. Each flow
    /// reports its own error as it fails. Returns whether none did.
    pub fn run(&self, options: &RunOptions, observe: &mut dyn FnMut(&Status)) -> Result<bool> {
        self.check_choice(options)?;
        let mut subscribers = self.subscribers();
        let is_chosen = |name: &str| {
            options.only.is_empty() || options.only.iter().any(|only| only == name || back_name(only) == name)
        };
        // A mesh runs as a whole.
        let mut meshes = self.meshes();
        meshes.retain(|mesh| mesh.directions.iter().any(|direction| is_chosen(direction.name())));
        let in_mesh = |name: &str| meshes.iter().any(|mesh| mesh.has(name));
        subscribers.retain(|subscriber| is_chosen(subscriber.name()) || in_mesh(subscriber.name()));
        let state = self.state();
        let _ownership = self.own()?;
        self.board.pauses.load(&state)?;
        let catalog = Catalog::open(&state)?;
        meshes.iter().for_each(|mesh| mesh.prepare());
        let servers = self
            .sources()
            .into_iter()
            .filter(|server| subscribers.iter().any(|subscriber| subscriber.source() == server));
        let feeds = servers
            .map(|server| Feed::new(self, &catalog, &server, options.once))
            .collect::<Result<Vec<_>>>()?;
        let mut links = Vec::new();
        for feed in &feeds {
            for subscriber in subscribers.iter().filter(|subscriber| subscriber.source() == feed.server) {
                feed.shared().working.push(subscriber.name().into());
                links.push(Link::new(feed, &**subscriber));
            }
        }
        let consumers = self.consumers().filter(|consumer| is_chosen(consumer.name));
        let consumers: Vec<_> =
            consumers.map(|consumer| consume::Flow::new(consumer, options.once)).collect();
        let mut reporter = Reporter::new(self, &feeds, &links, &consumers);
        self.open_posts(feeds.iter().map(|feed| feed.server.clone()));
        // Leases are held until the flows have saved their last positions.
        let ((ended, endings), flows_ended) = (channel(), Stop::default());
        let mut all_well = true;
        std::thread::scope(|threads| {
            for feed in &feeds {
                let (ended, state) = (ended.clone(), &state);
                let (working, flows_ended) = (feed.shared().working.clone(), &flows_ended);
                threads.spawn(move || keep_post(feed, working, flows_ended));
                threads.spawn(move || watch(feed));
                threads.spawn(move || ended.send(run_capture(feed, state)));
            }
            for link in links.iter().filter(|link| !in_mesh(link.name())) {
                let ended = ended.clone();
                threads.spawn(move || ended.send(run_subscriber(link)));
            }
            for mesh in &meshes {
                let (ended, links) = (ended.clone(), &links);
                threads.spawn(move || ended.send(mesh.run(links)));
            }
            for consumer in &consumers {
                let ended = ended.clone();
                threads.spawn(move || ended.send(consumer.run()));
            }
            drop(ended);
            loop {
                let (began, status) = (Instant::now(), reporter.report(true));
                observe(&status);
                let busy = status.subscribers.iter().any(|subscriber| {
                    matches!(subscriber.flow.state, FlowState::Starting | FlowState::Copying)
                });
                let interval = if busy { REPORT_INTERVAL / 5 } else { REPORT_INTERVAL };
                let least = (began.elapsed() * REPORT_SHARE).min(REPORT_INTERVAL);
                if !await_news(&endings, [least, interval.max(least)], &mut all_well) {
                    break flows_ended.request();
                }
            }
        });
        observe(&reporter.report(false));
        Ok(all_well)
    }
}

/// Waits for `least` if a flow ends by then, and otherwise until one does or for `most`. Returns false once all have.
fn await_news(endings: &Receiver<bool>, [least, mut most]: [Duration; 2], all_well: &mut bool) -> bool {
    let began = Instant::now();
    loop {
        match endings.recv_timeout(most.saturating_sub(began.elapsed())) {
            Ok(failed) => (*all_well, most) = (*all_well && !failed, least),
            Err(error) => return error == RecvTimeoutError::Timeout,
        }
    }
}

/// Returns whether it failed.
fn run_capture(feed: &Feed<'_>, state: &StateFolder) -> bool {
    let failed =
        feed.health.ended(&feed.label(), &feed.unless_deposed(contain_panic(|| capture(feed, state))));
    feed.announce(|shared| shared.ended = true);
    feed.log.get().inspect(|log| log.wake());
    failed
}

/// Returns whether it failed.
fn run_subscriber(link: &Link<'_>) -> bool {
    let retrying = |error: &Error| {
        link.health.retrying(link.name(), error);
        link.doubt_way();
        Ok(())
    };
    let outcome = contain_panic(|| {
        with_backoff(
            &link.feed.project.stop,
            link.feed.once,
            |advanced| loop {
                await_resume(&[link])?;
                match link.subscriber.run(link, advanced) {
                    Err(error) if is_pause(&error) => {}
                    outcome => return outcome,
                }
            },
            retrying,
        )
    });
    let failed = link.health.ended(link.name(), &link.feed.unless_deposed(outcome));
    link.feed.announce(|shared| shared.working.retain(|name| name != link.name()));
    failed
}

/// A flow that panics must end like one that fails, or the others would wait for it for ever.
pub(crate) fn contain_panic(flow: impl FnOnce() -> Result<()>) -> Result<()> {
    catch_unwind(AssertUnwindSafe(flow)).unwrap_or_else(|_| {
        Err(Error::new(ErrorKind::Damage, "Wakeline met a fault of its own")
            .with_fix("report the message above; nothing is lost by starting again"))
    })
}
