//! Gathering the status from the running flows, and writing it down.

use wakeline_core::Micros;

use super::trail::Trail;
use super::{Health, LONGEST_SILENCE_SECONDS, Status};
use crate::capture::{Feed, Link};
use crate::state::StateFolder;
use crate::{Project, consume};

pub(crate) struct Reporter<'a> {
    consumers: &'a [consume::Flow<'a>],
    feeds: &'a [Feed<'a>],
    links: &'a [Link<'a>],
    state: StateFolder,
    started: Micros,
    written: Status,
    trail: Trail,
}

impl<'a> Reporter<'a> {
    pub fn new(
        project: &Project,
        feeds: &'a [Feed<'a>],
        links: &'a [Link<'a>],
        consumers: &'a [consume::Flow<'a>],
    ) -> Self {
        let trail = Trail::resume(project, &healths(links, consumers));
        Self {
            consumers,
            feeds,
            links,
            state: project.state(),
            started: Micros::now(),
            written: Status::default(),
            trail,
        }
    }

    pub fn report(&mut self, running: bool) -> Status {
        let now = Micros::now();
        let mut status = Status {
            running,
            updated_at: self.written.updated_at,
            sources: self.feeds.iter().map(|feed| feed.status(self.started, now)).collect(),
            subscribers: self.links.iter().map(|link| link.status(self.started, now)).collect(),
            runs: Vec::new(),
        };
        status.subscribers.extend(self.consumers.iter().map(|consumer| consumer.status(now)));
        status.runs = self.trail.extend(&healths(self.links, self.consumers), &status.subscribers, now);
        let is_old =
            now < status.updated_at || now.seconds_since(status.updated_at) > LONGEST_SILENCE_SECONDS;
        if status != self.written || is_old {
            status.updated_at = now;
            // Delivery goes on without the file, whose age then shows as lag.
            if let Err(error) = status.write(&self.state) {
                tracing::warn!("{}", error.problem());
            }
            self.written.clone_from(&status);
        }
        status
    }
}

fn healths<'a>(links: &'a [Link<'_>], consumers: &'a [consume::Flow<'_>]) -> Vec<(&'a str, &'a Health)> {
    let consumers = consumers.iter().map(|flow| (flow.consumer.name, &flow.health));
    links.iter().map(|link| (link.name(), &link.health)).chain(consumers).collect()
}
