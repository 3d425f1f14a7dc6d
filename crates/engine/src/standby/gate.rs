//! Where flows wait for the lead, make sure that they still have it, and clear a former leader out of their way.

use std::time::{Duration, Instant};

use wakeline_core::{Error, ErrorKind, Result};

use super::lease::OWN;
use super::{BEAT, Post, SURE, Seat};
use crate::capture::{Feed, Link};
use crate::status::{FlowState, SourceStatus};

const GLANCE: Duration = Duration::from_millis(5);
const NAP: Duration = Duration::from_millis(100);
/// How often ended sessions are looked for, before the flow meets them and tries again.
const MOST_LOOKS: usize = 20;

impl Feed<'_> {
    fn seat(&self) -> Option<Seat> {
        self.project.standby.with(&self.server, |post| post.seat.clone())
    }

    pub fn has_lease(&self) -> bool {
        self.seat().is_some()
    }

    /// Returns once this process leads the source. Fails while the lease cannot be looked at.
    pub fn await_lead(&self) -> Result<()> {
        let (standby, asked_at) = (&self.project.standby, Instant::now());
        loop {
            let pause = match self.seat() {
                Some(seat) if seat.is_sure() => return Ok(()),
                Some(Seat::Faulty(at, error)) if at >= asked_at => return Err(error),
                Some(Seat::Waiting { .. }) => NAP,
                Some(_) => GLANCE,
                // A source without a lease goes with those that have one.
                None if standby.leader(|_| true).is_some() => NAP,
                None if asked_at.elapsed() < SURE
                    && self.is_any_post(|it| matches!(it.seat, Seat::Unknown)) =>
                {
                    GLANCE
                }
                None => return Ok(()),
            };
            standby.with(&self.server, |post| _ = post.doubted_at.get_or_insert(asked_at));
            self.project.stop.sleep((asked_at.elapsed() / 8).clamp(pause, NAP))?;
            if self.shared().working.is_empty() {
                return Err(Error::new(ErrorKind::Stopped, "no subscriber is left"));
            }
        }
    }

    fn is_any_post(&self, holds: impl Fn(&Post) -> bool) -> bool {
        self.project.standby.posts.lock().values().any(holds)
    }

    /// Whether no other process can have taken over.
    pub fn surely_leads(&self) -> bool {
        self.seat().is_none_or(|seat| seat.is_sure())
    }

    /// Whether another process has led the source, and may wake up.
    pub fn has_rival(&self) -> bool {
        self.project.standby.with(&self.server, |post| post.has_rival) == Some(true)
    }

    pub fn has_standby(&self) -> bool {
        self.project.standby.with(&self.server, |post| post.standby.is_some()) == Some(true)
    }

    /// Fails once another process has taken over, or may have. One that knows of no standby goes on without its source.
    pub fn confirm_lead(&self) -> Result<()> {
        let verdict = |post: &mut Post| match &post.seat {
            seat if seat.is_sure() => Some(Ok(())),
            Seat::Waiting { .. } => {
                Some(Err(Error::new(ErrorKind::Stopped, "another process has taken over")))
            }
            Seat::Leading(_) | Seat::Unknown
                if post.doubted_at.get_or_insert_with(Instant::now).elapsed() < BEAT * 2 =>
            {
                None
            }
            _ if post.standby.is_none() => Some(Ok(())),
            _ => Some(Err(Error::new(
                ErrorKind::Transient,
                "the lease is out of reach, and a standby may have taken over",
            )
            .on_server(&self.server))),
        };
        loop {
            match self.project.standby.with(&self.server, verdict) {
                Some(None) => std::thread::sleep(GLANCE),
                verdict => return verdict.flatten().unwrap_or(Ok(())),
            }
        }
    }

    /// A flow that has failed because it was overtaken has only stopped.
    pub fn unless_deposed(&self, outcome: Result<()>) -> Result<()> {
        outcome.map_err(|error| match error.kind() {
            ErrorKind::Stopped => error,
            _ => self.confirm_lead().err().filter(|it| it.kind() == ErrorKind::Stopped).unwrap_or(error),
        })
    }

    /// Ends the sessions that former leaders have on `server`.
    pub fn evict(&self, server: &str) -> Result<()> {
        let project = self.project;
        let Some(arbiter) = project.arbiter(server).filter(|_| self.has_rival() && self.surely_leads())
        else {
            return Ok(());
        };
        // A session shows only some of its process's leases, and this one may not have them all yet.
        let marks: Vec<String> = {
            let posts = project.standby.posts.lock();
            let own =
                posts.values().filter(|post| post.is_alike || !matches!(post.seat, Seat::Waiting { .. }));
            let reach = own.flat_map(|post| &post.lease).flat_map(|lease| &lease.reach);
            reach.filter(|it| it.0 == server).map(|it| it.1.clone()).collect()
        };
        let evict = || {
            let mut locks = arbiter.locks(&project.stop)?;
            for look in 0..MOST_LOOKS {
                let sessions = locks.bearers(&marks, &OWN)?;
                if sessions.is_empty() || !self.surely_leads() {
                    break;
                } else if look == 0 {
                    tracing::info!(
                        "server {server}: ending the former leader's sessions ({})",
                        sessions.len()
                    );
                }
                sessions.into_iter().try_for_each(|session| locks.end_session(session))?;
                project.stop.sleep(NAP / 2)?;
            }
            Result::<()>::Ok(())
        };
        match evict() {
            // They may be in nobody's way.
            Err(error) if error.kind() == ErrorKind::Setup => {
                tracing::warn!(
                    "server {server}: the former leader's sessions cannot be ended: {}",
                    error.cause()
                );
                Ok(())
            }
            outcome => outcome.map_err(|error| error.on_server(server)),
        }
    }

    /// Who leads the source, if this process waits for it.
    pub fn leader(&self) -> Option<String> {
        let has_post = self.has_lease();
        self.project.standby.leader(|source| source == self.server || !has_post && self.log.get().is_none())
    }

    pub fn show_lead(&self, status: &mut SourceStatus) {
        status.standby = self.project.standby.with(&self.server, |post| post.standby.clone()).flatten();
        status.leader = self.leader();
        if status.leader.is_some() && !matches!(status.flow.state, FlowState::Stopped | FlowState::Failed) {
            let trouble = if let Some(Seat::Waiting { trouble, .. }) = self.seat() { trouble } else { None };
            (status.flow.state, status.flow.lag_seconds, status.flow.error) =
                (FlowState::Standby, 0.0, trouble);
        }
    }
}

/// A mesh changes its servers before it needs their captures, and runs without those that are down.
pub fn await_mesh(links: &[&Link<'_>]) -> Result<()> {
    let (feeds, asked_at) = (|| links.iter().map(|link| link.feed), Instant::now());
    loop {
        let is_unknown = feeds().any(|feed| matches!(feed.seat(), Some(Seat::Unknown)));
        let is_led = feeds().any(|feed| feed.leader().is_some())
            || feeds().any(Feed::has_rival) && !feeds().any(Feed::surely_leads);
        if !is_led && (!is_unknown || asked_at.elapsed() > SURE) {
            return Ok(());
        } else if feeds().all(|feed| feed.shared().ended) {
            return Err(links[0].feed.ended_error());
        }
        links[0].feed.project.stop.sleep(if is_led { NAP } else { GLANCE })?;
    }
}
