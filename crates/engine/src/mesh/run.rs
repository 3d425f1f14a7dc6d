//! Running a mesh: its tables are joined while nothing else runs, and then each direction has a thread.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use wakeline_core::{Error, ErrorKind, Result};

use super::crew::Crew;
use super::follow::{Follower, MOST_CHANGES};
use super::join::{Void, settle};
use super::notes::Site;
use super::{Direction, Mesh};
use crate::capture::Link;
use crate::pause::await_resume;
use crate::retry::with_backoff;
use crate::run::contain_panic;
use crate::standby::await_mesh;
use crate::status::FlowState;
use crate::subscriber::Subscriber;

const PURGE_INTERVAL: Duration = Duration::from_secs(60);
const ABSENCE_INTERVAL: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(250);
/// Under unending collisions, a run that is meant to end still does.
const MOST_ROUNDS: usize = 10;

impl Mesh<'_> {
    /// Returns whether any direction failed.
    pub fn run(&self, all_links: &[Link<'_>]) -> bool {
        let own = |direction: &Direction<'_>| all_links.iter().find(|link| link.name() == direction.name());
        let links: Vec<&Link<'_>> = self.directions.iter().filter_map(own).collect();
        let outcome = contain_panic(|| self.supervise(&links));
        let mut has_failed = false;
        for link in links {
            let has_ended = link.health.get().0 == FlowState::Failed;
            has_failed |= has_ended || link.health.ended(link.name(), &outcome);
            link.feed.announce(|shared| shared.working.retain(|name| name != link.name()));
        }
        has_failed
    }

    fn supervise(&self, links: &[&Link<'_>]) -> Result<()> {
        let (once, mut voids, mut has_run) = (links[0].feed.once, Vec::<Void>::new(), false);
        loop {
            // While a table is changed on one server after another, the mesh waits for them to agree.
            let waits = |error: &Error| {
                // So it does for an order that is still comparing them.
                let is_ordered = self.directions.iter().any(|it| self.project.board.has_order_for(it.name()));
                (has_run && !once || is_ordered) && error.kind() == ErrorKind::Setup
            };
            let (mut plan, mut requests) = (None, Vec::new());
            let attempt = |_: &mut bool| {
                await_resume(links).and_then(|()| await_mesh(links))?;
                let is_newly_asked = std::mem::replace(&mut requests, self.requests()).len() < requests.len();
                // An order gives up on a flow that goes on showing the error which it came to mend.
                links.iter().filter(|_| is_newly_asked).for_each(|link| link.set_state(FlowState::Starting));
                match settle(self, links, &mut voids, &requests) {
                    Err(error) if waits(&error) && requests.is_empty() => {
                        Err(Error::new(ErrorKind::Transient, error))
                    }
                    settled => settled.map(|settled| plan = Some(settled)),
                }
            };
            let retrying = |error: &Error| {
                links.iter().for_each(|link| link.health.retrying(link.name(), error));
                Ok(())
            };
            with_backoff(&self.project.stop, once, attempt, retrying)?;
            let crew = Crew::new(self, plan.as_ref().expect("it was just made"));
            let outcome = std::thread::scope(|threads| {
                for (direction, link) in self.directions.iter().zip(links) {
                    threads.spawn(|| crew.follow(direction, link));
                }
                let outcome = contain_panic(|| {
                    if once || !requests.is_empty() {
                        crew.finish(links)?;
                    }
                    requests
                        .iter()
                        .filter(|_| crew.board().failed.is_empty())
                        .for_each(|request| request.finish());
                    if once { crew.purge_all() } else { crew.tend() }
                });
                crew.announce(|board| board.is_halting = true);
                outcome
            });
            self.project.stop.check()?;
            let Some(found) = crew.board().voids.take() else { return outcome };
            (voids, has_run) = (found, true);
        }
    }
}

impl Crew<'_> {
    fn follow(&self, direction: &Direction<'_>, link: &Link<'_>) {
        let routes = self.plan.routes_of(direction.name());
        let absence =
            [direction.source(), direction.target()].into_iter().find_map(|it| self.plan.absent.get(it));
        let is_held = !routes.iter().all(|route| self.plan.is_live(route));
        if let Some(error) = absence.or(self.plan.absent.values().next().filter(|_| is_held)) {
            return link.health.retrying(link.name(), error);
        }
        let mut follower = Follower { crew: self, direction, link, changes: MOST_CHANGES };
        let attempt = |advanced: &mut bool| {
            let outcome = follower.run(advanced);
            follower.changes = (follower.changes / 4).max(1);
            outcome.map_err(|error| error.on_server(direction.target()))
        };
        let retrying = |error: &Error| {
            link.health.retrying(link.name(), error);
            self.check()
        };
        let outcome =
            contain_panic(|| with_backoff(&self.mesh.project.stop, link.feed.once, attempt, retrying));
        if outcome.as_ref().is_err_and(|error| error.kind() != ErrorKind::Stopped) {
            link.health.ended(link.name(), &outcome);
            self.announce(|board| _ = board.failed.insert(link.name().into()));
        }
    }

    /// Purges, and looks out for absent servers, until every direction has failed.
    fn tend(&self) -> Result<()> {
        let interval = if self.plan.absent.is_empty() { PURGE_INTERVAL } else { ABSENCE_INTERVAL };
        let mut tended_at = Instant::now();
        while !self.wait(POLL, |board| board.failed.len() == self.mesh.directions.len())? {
            let is_paused =
                self.mesh.directions.iter().any(|it| self.mesh.project.board.pauses.has(it.name()));
            if is_paused || !self.mesh.requests().is_empty() {
                return self.replan(Vec::new());
            }
            if tended_at.elapsed() < interval {
                continue;
            }
            if self.plan.absent.keys().any(|server| Site::open(self.mesh.project, server).is_ok()) {
                return self.replan(Vec::new());
            }
            self.purge_all()?;
            tended_at = Instant::now();
        }
        Ok(())
    }

    /// Tombstones that stay cost only room.
    fn purge_all(&self) -> Result<()> {
        let may_purge = self.plan.absent.is_empty() && self.board().failed.is_empty();
        for server in self.mesh.servers().into_iter().filter(|_| may_purge) {
            match self.purge(server) {
                Err(error) if !error.is_inconclusive() => {
                    tracing::warn!("tombstones cannot be purged: {error}");
                }
                _ => self.check()?,
            }
        }
        Ok(())
    }

    /// Delivers all that was committed before, and then the writes that settled its collisions.
    fn finish(&self, links: &[&Link<'_>]) -> Result<()> {
        for _ in 0..MOST_ROUNDS {
            let (issued, mut goals) = (self.board().issued, BTreeMap::new());
            for link in links {
                if !goals.contains_key(&link.feed.server) {
                    goals.insert(&link.feed.server, link.barrier()?);
                }
            }
            let is_done = |board: &super::crew::Board| {
                let is_done = |it: &&Link<'_>| board.reached.get(it.name()) >= goals.get(&it.feed.server);
                links.iter().all(|link| is_done(link) || board.failed.contains(link.name()))
            };
            while !self.wait(POLL, is_done)? {}
            if self.board().issued == issued {
                break;
            }
        }
        Ok(())
    }
}
