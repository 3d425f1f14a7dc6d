//! Deciding what the source and the log may forget, and what happens when the log is full.

use std::time::{Duration, Instant};

use bytesize::ByteSize;
use wakeline_core::contract::{ChangeStream, Retention};
use wakeline_core::{Error, ErrorKind, Offset, Result};
use wakeline_log::Log;

use super::feed::{Feed, Hold, Shared};
use crate::model::Server;
use crate::status::FlowState;

const INTERVAL: Duration = Duration::from_millis(250);

pub struct Keeper {
    acknowledged: Offset,
    tended_at: Instant,
}

impl Keeper {
    pub fn new(acknowledged: Offset) -> Self {
        Self { acknowledged, tended_at: Instant::now() }
    }

    /// Acknowledges and releases what the subscribers are done with: now and then, or `now`.
    pub fn tend(&mut self, feed: &Feed<'_>, stream: &mut dyn ChangeStream, now: bool) -> Result<()> {
        if !now && self.tended_at.elapsed() < INTERVAL {
            return Ok(());
        }
        self.tended_at = Instant::now();
        let (log, server) = parts(feed);
        let tail = log.tail().position.offset;
        let needed = release(feed)?;
        let over_budget = feed.shared().retention.held_bytes > server.source_budget.0;
        // A successor builds its log from what the subscribers need.
        if let Some(offset) = if over_budget && feed.surely_leads() { Some(tail) } else { needed } {
            self.acknowledged = self.acknowledged.max(offset);
        }
        let mut shared = feed.shared();
        shared.beyond_budget =
            needed.map_or(over_budget || shared.beyond_budget, |needed| self.acknowledged > needed);
        drop(shared);
        stream.acknowledge(self.acknowledged)
    }

    pub fn is_full(&self, feed: &Feed<'_>) -> bool {
        let (log, server) = parts(feed);
        log.bytes() >= server.log_limit.0
    }

    /// Pauses capture until subscribers have made room. Meanwhile the source keeps its changes;
    /// before that endangers it, the slowest subscriber is given up.
    pub fn await_room(&self, feed: &Feed<'_>, is_wanted: impl Fn(&Shared) -> bool) -> Result<()> {
        let (log, server) = parts(feed);
        let (limit, held_at_first) = (server.log_limit.0, feed.shared().retention.held_bytes);
        // A backlog from before the pause does not count: a subscriber may be working it off.
        let most_held = held_at_first.saturating_add(limit.max(server.source_budget.0));
        let most_held = feed.project.connector(&feed.server)?.traits().installs_capture.then_some(most_held);
        let mut announced = false;
        while release(feed).map(|_| log.bytes() > limit / 4 * 3)? {
            let (slowest, retention, is_working) = {
                let shared = feed.shared();
                let slowest = shared
                    .holds
                    .iter()
                    .min_by_key(|(_, hold)| **hold)
                    .map(|(name, _)| name.clone())
                    .unwrap_or_default();
                (slowest.clone(), shared.retention, shared.working.contains(&slowest))
            };
            if !std::mem::replace(&mut announced, true) {
                feed.health.set(&feed.label(), FlowState::Paused);
                tracing::warn!(
                    "{}: paused until {slowest} catches up, as the change log has reached {}",
                    feed.label(),
                    server.log_limit
                );
            }
            if is_endangered(retention, most_held) {
                detach(feed, &slowest, retention)?;
            } else if feed.once && !is_working {
                return Err(Error::new(
                    ErrorKind::Setup,
                    format_args!("the change log is full of changes that {slowest} has yet to deliver"),
                )
                .with_fix(format_args!(
                    "get {slowest} going again, take it out of the model, or raise log_limit"
                )));
            } else if feed.wait(Duration::from_millis(100), |shared| !is_wanted(shared)) {
                break;
            }
            feed.project.stop.check()?;
        }
        Ok(())
    }
}

fn parts<'a>(feed: &'a Feed<'_>) -> (&'a Log, &'a Server) {
    (feed.log.get().expect("the log is open"), &feed.project.model.servers[&feed.server])
}

/// Deletes the segments that no subscriber needs. Returns the offset up to which none needs anything, if known.
fn release(feed: &Feed<'_>) -> Result<Option<Offset>> {
    let (log, _) = parts(feed);
    let tail = log.tail().position.offset;
    let slowest = feed.shared().holds.values().min().copied();
    let done = match slowest {
        Some(Hold::Everything) => return Ok(None),
        Some(Hold::After(offset)) => offset.min(tail),
        Some(Hold::Detached) | None => tail,
    };
    log.release(done)?;
    Ok(Some(done))
}

/// There is no `most_held` for a source that keeps its changes whoever has read them.
fn is_endangered(retention: Retention, most_held: Option<u64>) -> bool {
    let Retention { held_bytes, headroom_bytes, .. } = retention;
    most_held.is_some_and(|most| held_bytes > most)
        || headroom_bytes.is_some_and(|headroom| headroom < held_bytes / 3)
}

fn detach(feed: &Feed<'_>, subscriber: &str, retention: Retention) -> Result<()> {
    tracing::error!(
        "{subscriber} is detached: the change log is full of changes that it has yet to deliver, and server {} already holds {} more. \
         It cannot go on from its position",
        feed.server,
        ByteSize(retention.held_bytes)
    );
    feed.catalog.set_detached(&feed.server, subscriber, true)?;
    feed.shared().holds.insert(subscriber.into(), Hold::Detached);
    Ok(())
}

#[test]
fn a_source_that_keeps_its_changes_anyway_is_endangered_only_by_their_expiry() {
    let holding = |headroom_bytes| Retention { held_bytes: 900, headroom_bytes, written_bytes: 0 };
    assert!(is_endangered(holding(None), Some(899)) && !is_endangered(holding(None), Some(900)));
    assert!(!is_endangered(holding(None), None) && !is_endangered(holding(Some(300)), None));
    assert!(is_endangered(holding(Some(299)), None));
}
