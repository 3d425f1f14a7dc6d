//! Two-way replication: several servers take writes to the same tables, and end equal.
//!
//! A two-way subscription is two *directions*, each a subscriber of its source's log. Servers that
//! such subscriptions tie together are a *mesh*. Triggers give each write a version, in a shadow
//! row that is captured with it. Each server gets each write once, from the server that made it and
//! after all that it rests on, and keeps the greatest version of each key. So all end with the same.
//!
//! | step | module |
//! | --- | --- |
//! | which tables are one, and whether they can be | `plan`, `check`, `keys` |
//! | shadow tables, and the first copy | `install`, `join`, `offer`, `merge` |
//! | from the log to versioned writes | `follow`, `reading`, `pairing` |
//! | into the target | `delivery`, `resolve`, `conflicts` |
//! | afterwards | `purge`, `review` |

mod check;
mod conflicts;
mod crew;
mod delivery;
mod follow;
mod install;
mod join;
mod keys;
mod legs;
mod merge;
mod notes;
mod offer;
mod orders;
mod pairing;
mod plan;
mod purge;
mod reading;
mod resolve;
mod review;
mod run;
mod shadowed;
#[cfg(test)]
mod simulation;
mod spill;
mod standing;
mod tombstones;
mod version;

use std::collections::{BTreeMap, BTreeSet};

use parking_lot::Mutex;
use wakeline_core::{ErrorKind, Finding, Result, TableName};

use crate::Project;
use crate::capture::Link;
use crate::check::apply_fixes;
use crate::inspect::NO_CAPTURE;
use crate::model::{Existing, Model, OnConflict, SubscriptionSpec, back_name};
use crate::subscriber::{Place, Subscriber, Wish};
use crate::subscription::Subscription;
use crate::survey::Selection;
pub use conflicts::{Conflict, ConflictState, Party};
use notes::{Site, TableNote};
use plan::Plan;
pub use standing::SIGHTING;
use standing::Standing;

/// What a project keeps for its two-way subscriptions.
pub struct TwoWay {
    /// By the subscription's name: the name and the ends of its way back.
    backs: BTreeMap<String, (String, SubscriptionSpec)>,
    /// By server, once they are known.
    captured: Mutex<BTreeMap<String, Vec<TableName>>>,
    requests: Mutex<Vec<std::sync::Arc<orders::Request>>>,
}

pub struct Mesh<'a> {
    pub project: &'a Project,
    pub directions: Vec<Direction<'a>>,
}

#[derive(Clone, Copy)]
pub struct Direction<'a> {
    pub subscription: Subscription<'a>,
    pub opposite: &'a str,
    /// Whether it is the one that the model names the tables for.
    pub is_forward: bool,
}

impl TwoWay {
    pub fn new(model: &Model) -> Self {
        let back = |(name, spec): (&String, &SubscriptionSpec)| {
            let (source, target) = (spec.target.clone(), spec.source.clone());
            (
                name.clone(),
                (
                    back_name(name),
                    SubscriptionSpec { source, target, two_way: true, ..SubscriptionSpec::default() },
                ),
            )
        };
        let backs = model.subscriptions.iter().filter(|(_, spec)| spec.two_way).map(back).collect();
        Self { backs, captured: Mutex::default(), requests: Mutex::default() }
    }

    fn capture(&self, server: &str, tables: Vec<TableName>) {
        self.captured.lock().insert(server.into(), tables);
    }
}

impl Project {
    pub(crate) fn directions(&self) -> impl Iterator<Item = Direction<'_>> {
        self.two_way.backs.iter().flat_map(|(name, (back, spec))| {
            let direction = |name, spec, opposite, is_forward| Direction {
                subscription: Subscription { project: self, name, spec },
                opposite,
                is_forward,
            };
            [direction(name, &self.model.subscriptions[name], back, true), direction(back, spec, name, false)]
        })
    }

    pub(crate) fn meshes(&self) -> Vec<Mesh<'_>> {
        let mesh = |servers: BTreeSet<&str>| Mesh {
            project: self,
            directions: self.directions().filter(|it| servers.contains(it.source())).collect(),
        };
        self.model.meshes().into_iter().map(mesh).collect()
    }

    /// What a server's capture must take in for two-way replication: tables, shadow tables and notes.
    pub(crate) fn two_way_tables(&self, server: &str) -> Result<Vec<TableName>> {
        if let Some(tables) = self.two_way.captured.lock().get(server) {
            return Ok(tables.clone());
        }
        let meshes = self.meshes();
        let Some(mesh) = meshes.iter().find(|mesh| mesh.servers().contains(server)) else {
            return Ok(Vec::new());
        };
        let tables = Site::open(self, server)?.on(|site| mesh.captured_tables(site))?;
        Ok(self.two_way.captured.lock().entry(server.into()).or_insert(tables).clone())
    }

    /// Those of them that are Wakeline's own.
    pub(crate) fn two_way_own_tables(&self, server: &str) -> Result<Vec<TableName>> {
        let mut tables = self.two_way_tables(server)?;
        if !tables.is_empty() {
            let listed = Site::open(self, server)?.peer.list()?;
            tables.retain(|name| listed.iter().all(|table| table.name != *name));
        }
        Ok(tables)
    }

    /// Whether two-way replication of this model has been set up on any of its servers.
    pub fn has_two_way_tables(&self) -> Result<bool> {
        let mut servers = self.directions().map(|it| it.subscription.spec.source.as_str());
        servers.try_fold(false, |any, server| Ok(any || self.two_way_tables(server)?.len() > 1))
    }
}

impl<'a> Mesh<'a> {
    pub fn servers(&self) -> BTreeSet<&'a str> {
        self.directions.iter().map(|direction| direction.subscription.spec.source.as_str()).collect()
    }

    pub fn has(&self, direction: &str) -> bool {
        self.directions.iter().any(|it| it.name() == direction)
    }

    fn between(&self, source: &str, target: &str) -> Option<&Direction<'a>> {
        self.directions.iter().find(|direction| (direction.source(), direction.target()) == (source, target))
    }

    fn owns(&self, note: &TableNote) -> bool {
        self.directions.iter().any(|direction| note.subscriptions.contains(direction.name()))
    }

    /// A setting holds for the whole mesh, on whichever subscription it stands.
    fn setting<T>(&self, get: impl Fn(&'a SubscriptionSpec) -> Option<T>) -> Option<T> {
        self.directions.iter().find_map(|direction| get(direction.subscription.spec))
    }

    fn existing(&self) -> Option<Existing> {
        self.setting(|spec| spec.existing)
    }

    fn prefer(&self) -> Option<&'a str> {
        self.setting(|spec| spec.prefer.as_deref())
    }

    fn on_conflict(&self) -> OnConflict {
        self.setting(|spec| spec.on_conflict).unwrap_or_default()
    }

    /// A database that does not exist yet, such as a file, comes to be with its first table. Its capture needs it at once.
    pub fn prepare(&self) {
        for server in self.servers().into_iter().filter(|server| !self.project.state().log(server).exists()) {
            if self.is_unborn(server) {
                // The mesh meets any fault again, and reports it.
                _ = Site::open(self.project, server).and_then(|mut site| site.create_notes());
            }
        }
    }

    pub fn is_unborn(&self, server: &str) -> bool {
        self.project.open_source(server, NO_CAPTURE).is_err_and(|error| error.kind() == ErrorKind::Setup)
            && self.directions.iter().any(|it| it.is_forward && it.target() == server)
            && Site::open(self.project, server)
                .and_then(|mut site| site.peer.list())
                .is_ok_and(|it| it.is_empty())
    }

    /// With `fix`, first runs the statements that the findings offer. Has the sources' own checks look at the mesh's tables too.
    pub fn check(&self, fix: bool) -> Result<Vec<Finding>> {
        let look = || {
            let (mut plan, mut sites) = Plan::make(self, false, Default::default())?;
            plan.check(self, &mut sites).map(|()| (plan, sites))
        };
        let (mut plan, mut sites) = look()?;
        if fix && plan.findings.iter().any(|finding| !finding.sql.is_empty()) {
            for server in self.servers().into_iter().filter(|server| !self.is_unborn(server)) {
                let own: Vec<Finding> =
                    plan.findings.iter().filter(|it| it.server == server).cloned().collect();
                apply_fixes(&mut *self.project.open_source(server, NO_CAPTURE)?, &own)?;
            }
            (plan, sites) = look()?;
        }
        let keys = plan.check_keys(&mut sites, if fix { keys::Leave::All } else { keys::Leave::None })?;
        plan.findings.extend(keys);
        for (server, site) in &mut sites {
            let mut tables = site.on(|site| self.captured_tables(site))?;
            let members = plan.members.iter().filter(|member| member.server == *server && member.exists);
            tables.extend(members.map(|member| member.name().clone()));
            self.project.two_way.capture(server, tables);
        }
        for direction in &self.directions {
            direction.subscription.check_level(&mut plan.findings)?;
        }
        Ok(plan.findings)
    }
}

/// The mesh checks and runs all its directions at once.
impl Subscriber for Direction<'_> {
    fn name(&self) -> &str {
        self.subscription.name
    }

    fn source(&self) -> &str {
        self.subscription.source()
    }

    fn target(&self) -> &str {
        self.subscription.target()
    }

    fn destination(&self) -> String {
        self.subscription.destination()
    }

    fn wishes(&self) -> Vec<Wish> {
        self.subscription.wishes()
    }

    fn source_findings(&self, _: &Selection) -> Vec<Finding> {
        Vec::new()
    }

    fn repeats_cascades(&self) -> bool {
        false
    }

    fn recall(&self) -> Result<Option<Place>> {
        let standing = Standing::read(&mut *self.subscription.open_target()?, self.name());
        Ok(standing.map_err(|error| error.on_server(self.target()))?.map(|standing| standing.place))
    }

    fn check(&self, _: &Selection) -> Result<Vec<Finding>> {
        Ok(Vec::new())
    }

    fn run(&self, _: &Link<'_>, _: &mut bool) -> Result<()> {
        unreachable!("a direction runs with its mesh")
    }

    fn teardown(&self) -> Result<()> {
        self.subscription.teardown()
    }
}
