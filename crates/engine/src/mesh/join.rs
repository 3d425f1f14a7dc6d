//! Bringing every table of a mesh to life on every server, while no direction runs.
//!
//! The first server's rows stand as they are. Each other server *joins*: it offers what the donor
//! lacks as writes of its own, which reach all peers by its stream, and then merges a snapshot of
//! the donor. Its note says up to where each peer's writes came with that snapshot, and the
//! directions pass over those. A join that breaks off is simply made again. A table whose changes
//! were not all captured gets a new epoch, in which all servers but one join again.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use wakeline_core::contract::Durability;
use wakeline_core::{Error, ErrorKind, Finding, Micros, Offset, Result, TableName};

use super::Mesh;
use super::merge::Merger;
use super::notes::{DirectionNote, Site};
use super::orders::Request;
use super::plan::{LeftOut, Member, Plan, Sites};
use super::standing::{Progress, Standing};
use crate::capture::Link;
use crate::model::Existing;
use crate::status::FlowState;
use crate::subscriber::{Subscriber, refusal};

/// A table whose stream cannot be trusted.
#[derive(Clone, Debug)]
pub struct Void {
    pub server: String,
    pub table: TableName,
    pub cause: String,
    /// Whether merging again needs no leave from the model.
    pub is_routine: bool,
}

pub struct Joiner<'a> {
    pub mesh: &'a Mesh<'a>,
    /// One for each of the mesh's directions.
    pub links: &'a [&'a Link<'a>],
    pub requests: &'a [Arc<Request>],
    pub plan: Plan,
    pub sites: Sites,
}

impl Plan {
    /// The member that the others of its group join.
    pub fn founder(&self, group: &[usize]) -> usize {
        let rank = |&at: &usize| {
            let member = &self.members[at];
            let (epoch, has_joined) =
                member.note.as_ref().map_or((0, false), |note| (note.epoch, note.has_joined));
            (member.design.is_none(), epoch, has_joined, member.missed_purge.is_none(), std::cmp::Reverse(at))
        };
        group.iter().copied().max_by_key(rank).expect("a group has members")
    }
}

/// Takes `voids` off the list once they are on record.
pub fn settle<'a>(
    mesh: &'a Mesh<'a>,
    links: &'a [&'a Link<'a>],
    voids: &mut Vec<Void>,
    requests: &'a [Arc<Request>],
) -> Result<Plan> {
    let spares_absent = !links[0].feed.once && voids.is_empty() && requests.is_empty();
    let (plan, sites) = Plan::make(mesh, spares_absent, LeftOut::new())?;
    let mut joiner = Joiner { mesh, links, requests, plan, sites };
    links.iter().for_each(|link| link.complain(None));
    joiner.check()?;
    if !joiner.plan.absent.is_empty() {
        return Ok(joiner.plan);
    }
    mesh.directions.iter().try_for_each(|direction| direction.subscription.level().map(drop))?;
    let (plan, cause) = (&joiner.plan, "its shadow triggers were not all at work");
    let unguarded =
        plan.unguarded(&mut joiner.sites)?.into_iter().map(|at| plan.members[at].void(cause, true));
    let asked = requests.iter().flat_map(|request| request.voids(plan));
    joiner.open_epochs(&voids.iter().cloned().chain(unguarded).chain(asked).collect::<Vec<_>>())?;
    voids.clear();
    joiner.install()?;
    joiner.await_captures()?;
    joiner.place_directions()?;
    joiner.join_all()?;
    Ok(joiner.plan)
}

impl Member {
    pub fn void(&self, cause: &str, is_routine: bool) -> Void {
        Void { server: self.server.clone(), table: self.name().clone(), cause: cause.into(), is_routine }
    }
}

impl<'a> Joiner<'a> {
    /// Leaves out the new tables that have errors, if others are flowing.
    fn check(&mut self) -> Result<()> {
        self.plan.check(self.mesh, &mut self.sites)?;
        let Err(error) = refusal(&self.plan.findings) else { return Ok(()) };
        let Plan { members, findings, left_out, .. } = &mut self.plan;
        let has_joined = |member: &Member| member.note.as_ref().is_some_and(|note| note.has_joined);
        let new_group = |finding: &Finding| {
            let member = members
                .iter()
                .find(|it| it.server == finding.server && finding.table == Some(it.name().to_string()))?;
            members.iter().all(|it| it.group != member.group || it.note.is_none()).then_some(member.group)
        };
        let groups: Option<BTreeSet<usize>> =
            findings.iter().filter(|it| it.is_error()).map(new_group).collect();
        let Some(groups) = groups.filter(|_| !self.links[0].feed.once && members.iter().any(has_joined))
        else {
            return Err(error);
        };
        let waiting = members.iter().filter(|member| groups.contains(&member.group));
        left_out.extend(waiting.map(|it| ((it.server.clone(), it.name().clone()), it.surveyed.clone())));
        self.links[0].complain(Some(format!("a table is not being replicated: {error}")));
        self.plan_again()
    }

    fn plan_again(&mut self) -> Result<()> {
        (self.plan, self.sites) =
            Plan::make(self.mesh, !self.plan.absent.is_empty(), std::mem::take(&mut self.plan.left_out))?;
        self.check()
    }

    pub fn link(&self, direction: &str) -> &'a Link<'a> {
        self.links.iter().find(|link| link.name() == direction).expect("each direction has a link")
    }

    fn edit_note(&mut self, at: usize, edit: impl FnOnce(&mut super::notes::TableNote)) -> Result<()> {
        let member = &mut self.plan.members[at];
        member.edit_note(self.sites.get_mut(&member.server).expect("all are present"), edit)
    }

    /// One write ends a table's epoch, so no kill can leave it half ended.
    fn open_epochs(&mut self, voids: &[Void]) -> Result<()> {
        let groups = self.plan.groups();
        for Void { server, table, cause, is_routine } in voids {
            let Some(member) = self.plan.find(server, table).map(|at| &self.plan.members[at]) else {
                continue;
            };
            let group = &groups[&member.group];
            let founder = self.plan.founder(group);
            if self.plan.epoch(founder).is_none() {
                continue;
            }
            let has_leave = self.mesh.existing() == Some(Existing::Merge) || !self.requests.is_empty();
            if !(has_leave || *is_routine && member.counters.is_empty()) {
                let error = Error::new(
                    ErrorKind::Setup,
                    format_args!("the table must be merged again, because {cause}"),
                );
                return Err(error.on_server(server).in_table(table).with_fix(
                    "run `wakeline resync --all`; or run with existing = \"merge\" (--existing merge)",
                ));
            }
            tracing::warn!("server {server}: {table} is merged again, because {cause}");
            let epoch = group.iter().filter_map(|&at| Some(self.plan.members[at].note.as_ref()?.epoch)).max();
            self.edit_note(founder, |note| (note.epoch, note.has_joined) = (epoch.unwrap_or(0) + 1, false))?;
        }
        Ok(())
    }

    fn install(&mut self) -> Result<()> {
        let mut created = BTreeSet::new();
        for site in self.sites.values_mut() {
            if site.on(|site| self.plan.create_tables(self.mesh, site))? {
                created.insert(site.server.clone());
            }
        }
        if !created.is_empty() {
            self.plan_again()?;
        }
        refusal(&self.plan.check_keys(&mut self.sites, super::keys::Leave::Created)?)?;
        self.sites.values_mut().try_for_each(|site| site.on(|site| self.plan.install_shadows(site)))?;
        if self.plan.routes.iter().all(|route| self.plan.is_live(route)) { Ok(()) } else { self.plan_again() }
    }

    /// Waits until each server's capture takes in its tables as the plan has them.
    fn await_captures(&mut self) -> Result<()> {
        for site in self.sites.values_mut() {
            let tables = site.on(|site| self.mesh.captured_tables(site))?;
            self.mesh.project.two_way.capture(&site.server, tables.clone());
            let link = self
                .links
                .iter()
                .find(|link| link.feed.server == site.server)
                .expect("each server is a source");
            let mut survey = link.survey(false)?;
            let is_current = tables.iter().all(|table| survey.tables.contains_key(table))
                && self
                    .mesh
                    .directions
                    .iter()
                    .filter(|it| it.source() == site.server)
                    .all(|it| self.plan.agrees_with(it, &survey));
            let joins = self.plan.routes.iter().any(|route| !self.plan.is_live(route));
            if joins || !is_current {
                survey = link.survey(true)?;
            }
            let is_own = |table: &String| tables.iter().any(|own| own.to_string() == *table);
            refusal(survey.findings.iter().filter(|finding| finding.table.as_ref().is_some_and(is_own)))?;
        }
        Ok(())
    }

    /// Starts each direction that has no place in its log at the log's start.
    fn place_directions(&mut self) -> Result<()> {
        for link in self.links {
            let (name, target) = (link.name(), link.subscriber.target());
            if self.standing(name)?.is_some_and(|standing| link.goes_on_from(&standing.place)) {
                continue;
            }
            let cause = "changes that it still needs are gone: a direction was detached, or a server was restored from a backup";
            let live = self.plan.routes_of(name).into_iter().filter(|route| self.plan.is_live(route));
            let voids: Vec<Void> = live.map(|route| self.plan.members[route.to].void(cause, false)).collect();
            self.open_epochs(&voids)?;
            link.hold_everything()?;
            Site::open_for_mesh(self.mesh.project, target)?.on(|site| place(link, site))?;
        }
        Ok(())
    }

    fn standing(&mut self, direction: &str) -> Result<Option<Standing>> {
        let site = self.sites.get_mut(self.link(direction).subscriber.target()).expect("all are present");
        site.on(|site| Standing::read(&mut *site.peer, direction))
    }

    fn barrier(&self, server: &str) -> Result<Offset> {
        let link =
            self.links.iter().find(|link| link.feed.server == server).expect("each server is a source");
        link.barrier()
    }

    fn join_all(&mut self) -> Result<()> {
        let (mut joins, mut starts) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::new());
        for group in self.plan.groups().values() {
            let founder = self.plan.founder(group);
            let server = self.plan.members[founder].server.clone();
            if self.plan.epoch(founder).is_none() {
                let start = starts.get(&server).copied().map_or_else(|| self.barrier(&server), Ok)?;
                starts.insert(server.clone(), start);
                self.edit_note(founder, |note| {
                    (note.has_joined, note.is_related, note.start, note.merged) =
                        (true, true, start, BTreeMap::new())
                })?;
            }
            for &at in group.iter().filter(|&&at| self.plan.epoch(at) != self.plan.epoch(founder)) {
                joins
                    .entry((server.clone(), self.plan.members[at].server.clone()))
                    .or_default()
                    .push([founder, at]);
            }
        }
        joins.iter().try_for_each(|((donor, server), pairs)| self.join(donor, server, pairs))
    }

    /// A new server meets the rows of all that have joined, as their offers have not reached the donor yet.
    fn refuse_doubts(&self, server: &str, pairs: &[[usize; 2]]) -> Result<()> {
        let (groups, mut by_server) = (self.plan.groups(), BTreeMap::<_, Vec<_>>::new());
        for &[founder, at] in pairs {
            let is_new = self.plan.members[at].note.as_ref().is_none_or(|note| !note.is_related);
            let is_met = |&&other: &&usize| {
                other == founder || is_new && self.plan.epoch(other) == self.plan.epoch(founder)
            };
            for &other in groups[&self.plan.members[at].group].iter().filter(is_met) {
                by_server.entry(&self.plan.members[other].server).or_default().push([other, at]);
            }
        }
        by_server.into_iter().try_for_each(|(other, pairs)| {
            let inward = self.mesh.between(other, server).expect("a mesh is complete").name();
            Merger::new(self, self.link(inward), &pairs)?.refuse_doubts()
        })
    }

    /// Each pair is the donor's member and the joining server's.
    fn join(&mut self, donor: &str, server: &str, pairs: &[[usize; 2]]) -> Result<()> {
        self.links.iter().for_each(|link| link.set_state(FlowState::Copying));
        self.refuse_doubts(server, pairs)?;
        // No direction runs, so the donor holds just this much of its other peers.
        let mut merged = BTreeMap::new();
        for other in self.mesh.servers().into_iter().filter(|other| ![donor, server].contains(other)) {
            if let (Some(to_donor), Some(here)) =
                (self.mesh.between(other, donor), self.mesh.between(other, server))
            {
                merged.extend(
                    self.standing(to_donor.name())?
                        .map(|standing| (here.name().to_owned(), standing.offset())),
                );
            }
        }
        let inward = self.mesh.between(donor, server).expect("a mesh is complete").name();
        let mut merger = Merger::new(self, self.link(inward), pairs)?;
        merger.forget_versions()?;
        let start = self.barrier(server)?;
        merger.offer()?;
        merger.merge(&mut merged)?;
        for &[founder, at] in pairs {
            let epoch = self.plan.epoch(founder).expect("the founder has joined");
            let purges = self.plan.purges.clone();
            self.edit_note(at, |note| {
                (note.epoch, note.has_joined, note.is_related) = (epoch, true, true);
                (note.start, note.merged, note.purges) = (start, merged.clone(), purges);
            })?;
        }
        Ok(())
    }
}

fn place(link: &Link<'_>, site: &mut Site) -> Result<()> {
    let mut progress = Progress::read(site.peer.claim(link.name())?)?;
    let place = link.place(link.unnumbered(link.log().start(), Micros::now()));
    progress.standing = Some(Standing { place, applied: Offset::default(), needs: BTreeMap::new() });
    progress.forget_sightings();
    let note = site.direction(link.name())?;
    site.put(&DirectionNote { direction: note.direction, probe: note.probe, ..DirectionNote::default() })?;
    progress.commit(&mut *site.peer, Durability::Durable)
}
