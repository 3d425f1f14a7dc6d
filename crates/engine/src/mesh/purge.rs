//! Removing tombstones that no write can meet any more.
//!
//! A server lists its tombstones, and then sends a probe. A peer answers once it has applied all
//! that the server had, so its later writes to those keys are inserts above them. The answer comes
//! in the peer's own stream, after every write that it made before. With all answers in, a
//! tombstone that is still the same has nothing left to defeat. The floor keeps the server's own
//! later versions above it.
//!
//! A peer that is restored from an older backup has the deleted rows again, and no tombstone to
//! defeat them. It is known by an answer that it has forgotten, and its merge removes those rows.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use wakeline_core::{Error, ErrorKind, Micros, Result};

use super::Mesh;
use super::crew::Crew;
use super::legs::bind;
use super::notes::{Purge, ServerNote, Site};
use super::plan::{Plan, Route, Sites};
use super::tombstones::{MOST, floor, list, remove};
use crate::subscriber::Subscriber;

/// The most that are locked at once.
const BLOCK: usize = 5000;
const PATIENCE: Duration = Duration::from_secs(60);

impl Crew<'_> {
    /// One connection serves throughout, so a crash that takes back what was applied ends the purge too.
    pub fn purge(&self, server: &str) -> Result<()> {
        let inward = |at: usize| self.plan.routes.iter().find(|route| route.to == at);
        let own = (0..self.plan.members.len()).filter(|&at| self.plan.members[at].server == server);
        let routes: Vec<&Route> = own.filter_map(inward).collect();
        Site::open_for_mesh(self.mesh.project, server)?.on(|site| {
            let (_, lanes) = bind(self.mesh.project, self.plan, &routes, site)?;
            loop {
                let tombstones = list(&mut site.peer, &lanes)?;
                site.peer.rollback()?;
                let Some(floor) = floor(&tombstones) else { return Ok(()) };
                site.peer.raise_floor(floor)?;
                self.probe(site, floor)?;
                for block in tombstones.chunks(BLOCK) {
                    let _turn = self.turn(server);
                    remove(&mut site.peer, &lanes, block).and_then(|()| site.peer.commit_rows())?;
                }
                if tombstones.len() < MOST {
                    return Ok(());
                }
            }
        })
    }

    fn probe(&self, site: &mut Site, floor: i64) -> Result<()> {
        let gone = || Error::new(ErrorKind::Transient, "its note is gone");
        let note = site.note::<ServerNote>("")?.ok_or_else(gone)?;
        let probe = Micros::now().0.max(note.probe + 1);
        site.peer.rollback()?;
        site.keep(&ServerNote { probe, ..note })?;
        let inward: Vec<&str> =
            self.mesh.directions.iter().filter(|it| it.target() == site.server).map(|it| it.name()).collect();
        let started = Instant::now();
        while !self.wait(Duration::from_millis(200), |board| {
            inward.iter().all(|it| board.answered.get(*it) == Some(&probe))
        })? {
            if started.elapsed() > PATIENCE || !self.board().failed.is_empty() {
                return Err(Error::new(ErrorKind::Transient, "not all peers have caught up"));
            }
        }
        site.keep(&ServerNote { probe, purge: Purge { probe, floor: floor.max(note.purge.floor) }, ..note })
    }
}

impl Plan {
    /// Finds the members that are older than a purge. `purges` is by server.
    pub fn find_missed_purges(
        &mut self,
        mesh: &Mesh<'_>,
        purges: &BTreeMap<String, Purge>,
        sites: &mut Sites,
    ) -> Result<()> {
        for direction in &mesh.directions {
            let (name, server) = (direction.name(), direction.target());
            let Some((purge, site)) = purges.get(direction.source()).zip(sites.get_mut(server)) else {
                continue;
            };
            self.purges.insert(name.into(), purge.probe);
            let answered = site.on(|site| site.direction(name))?.probe;
            for member in self.members.iter_mut().filter(|member| member.server == server) {
                let Some(note) = member.note.as_ref().filter(|note| note.is_related) else { continue };
                if answered.max(note.purges.get(name).copied().unwrap_or(0)) < purge.probe {
                    member.missed_purge = member.missed_purge.max(Some(purge.floor));
                }
            }
        }
        Ok(())
    }
}
