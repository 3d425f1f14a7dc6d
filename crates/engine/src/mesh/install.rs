//! Putting on each server what a mesh needs there, and taking it away.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};

use wakeline_core::{Result, TableName};

use super::Mesh;
use super::conflicts::{CONFLICTS, Register};
use super::notes::{DirectionNote, NOTES, ServerNote, Site, TableNote};
use super::plan::{Member, Plan, Sites};
use crate::TargetSchema;
use crate::subscriber::{Subscriber, refusal};

impl Plan {
    /// The members whose triggers have not been at work all the time since they joined.
    pub fn unguarded(&self, sites: &mut Sites) -> Result<Vec<usize>> {
        let mut unguarded = Vec::new();
        for (server, site) in sites {
            let joined = (0..self.members.len())
                .filter(|&at| self.members[at].server == *server && self.epoch(at).is_some());
            let (present, missing): (Vec<usize>, Vec<usize>) =
                joined.partition(|&at| self.members[at].exists);
            let number = self.numbers.get(server).copied().unwrap_or_default();
            let shadows: Vec<_> = present.iter().map(|&at| self.members[at].as_shadow(number)).collect();
            let intact = site.on(|site| site.peer.has_shadows(&shadows))?;
            unguarded.extend(
                present
                    .into_iter()
                    .zip(intact)
                    .filter(|(_, intact)| !intact)
                    .map(|(at, _)| at)
                    .chain(missing),
            );
        }
        Ok(unguarded)
    }

    /// Makes Wakeline's own tables and the missing ones. Returns whether it has made any of the latter.
    pub fn create_tables(&mut self, mesh: &Mesh<'_>, site: &mut Site) -> Result<bool> {
        site.create_notes()?;
        Register::open(site)?;
        if !self.numbers.contains_key(&site.server) {
            let number = (RandomState::new().hash_one(&site.server) >> 33) as i64 + 1;
            site.keep(&ServerNote { number, ..ServerNote::default() })?;
            self.numbers.insert(site.server.clone(), number);
        }
        for note in site.notes::<TableNote>()?.iter().filter(|note| mesh.owns(note)) {
            let member = self.find(&site.server, &note.table).map(|at| &self.members[at]);
            if member.is_none_or(|member| member.shadow != note.shadow) {
                site.peer.rollback()?;
                site.peer.remove_own_tables(std::slice::from_ref(&note.shadow))?;
            }
            if member.is_none() {
                tracing::warn!(
                    "server {}: {} is no longer replicated; its rows stay as they are",
                    site.server,
                    note.table
                );
                site.forget(note).and_then(|()| site.peer.commit_rows())?;
            }
        }
        let server = site.server.clone();
        let mut own: Vec<&mut Member> =
            self.members.iter_mut().filter(|member| member.server == server).collect();
        own.iter_mut().try_for_each(|member| member.edit_note(site, |_| {}))?;
        own.retain(|member| member.design.is_some());
        own.iter_mut().try_for_each(|member| {
            member.edit_note(site, |note| (note.is_unfinished, note.is_created) = (true, true))
        })?;
        own.iter()
            .try_for_each(|member| create(member, site).map_err(|error| error.in_table(member.name())))?;
        for member in &own {
            let link = site.peer.design(member.name(), &member.design.as_ref().expect("it has one").0)?.link;
            site.peer.execute(&link).map_err(|error| error.in_table(member.name()))?;
        }
        for member in &own {
            site.put(&TableNote {
                is_unfinished: false,
                ..member.note.clone().expect("it was just written")
            })?;
        }
        site.peer.commit_rows().map(|()| !own.is_empty())
    }

    pub fn install_shadows(&self, site: &mut Site) -> Result<()> {
        let own = self.members.iter().filter(|member| member.server == site.server);
        let shadows: Vec<_> = own.map(|member| member.as_shadow(self.numbers[&site.server])).collect();
        site.peer.install_shadows(&shadows)
    }
}

/// Where DDL commits by itself, a kill may have left the table half made.
fn create(member: &Member, site: &mut Site) -> Result<()> {
    let outline = &member.design.as_ref().expect("it has one").0;
    if !member.exists {
        // Designed again, since an earlier table may have brought the types that this one needs.
        let blueprint = site.peer.design(member.name(), outline)?;
        site.peer.execute(&blueprint.create)?;
    }
    let blueprint = site.peer.design(member.name(), outline)?;
    site.peer.execute(&[blueprint.finish, blueprint.table.whole_rows_sql].concat())
}

impl Member {
    /// Commits, if the note changes.
    pub fn edit_note(&mut self, site: &mut Site, edit: impl FnOnce(&mut TableNote)) -> Result<()> {
        let (table, shadow, subscriptions) =
            (self.name().clone(), self.shadow.clone(), self.subscriptions.clone());
        let mut note = TableNote { table, shadow, subscriptions, ..self.note.clone().unwrap_or_default() };
        edit(&mut note);
        if self.note.as_ref() != Some(&note) {
            site.keep(&note)?;
            self.note = Some(note);
        }
        Ok(())
    }
}

impl Mesh<'_> {
    /// For each direction's target, the DDL of the tables that it lacks. Changes nothing.
    pub fn schema(&self) -> Result<Vec<TargetSchema>> {
        let (plan, _) = Plan::make(self, false, Default::default())?;
        refusal(&plan.findings)?;
        let (mut schemas, mut shown) = (Vec::new(), BTreeSet::new());
        for direction in &self.directions {
            let (subscription, target) = (direction.name().into(), direction.target().into());
            let mut schema = TargetSchema { subscription, target, ..TargetSchema::default() };
            for route in plan.routes_of(direction.name()).into_iter().filter(|route| shown.insert(route.to)) {
                let member = &plan.members[route.to];
                schema.notes.push(format!(
                    "{}: gets triggers that keep the shadow table {}",
                    member.name(),
                    member.shadow
                ));
                if let Some((_, blueprint)) = &member.design {
                    schema.add(blueprint);
                    schema
                        .notes
                        .extend(blueprint.notes.iter().map(|note| format!("{}: {note}", member.name())));
                }
            }
            schemas.push(schema);
        }
        Ok(schemas)
    }

    /// What a server's capture must take in for this mesh, as its notes have it. A table is noted before it is
    /// made, so after a break some may be missing until the mesh has run.
    pub fn captured_tables(&self, site: &mut Site) -> Result<Vec<TableName>> {
        let notes = site.notes::<TableNote>()?.into_iter().filter(|note| self.owns(note));
        let tables = notes.flat_map(|note| [note.table, note.shadow]).chain(site.notes_table().cloned());
        let tables: Vec<_> = tables.collect();
        let found = site.peer.describe(&tables)?;
        let tables = tables.into_iter().zip(found).filter_map(|(name, found)| found.and(Some(name)));
        site.peer.rollback().map(|()| tables.collect())
    }

    /// Wakeline's own tables go with the last model that uses them.
    pub fn uninstall(&self, server: &str) -> Result<()> {
        Site::open_for_mesh(self.project, server)?.on(|site| {
            let (own, others): (Vec<TableNote>, _) =
                site.notes()?.into_iter().partition(|note| self.owns(note));
            site.peer.rollback()?;
            site.peer.remove_own_tables(&own.iter().map(|note| note.shadow.clone()).collect::<Vec<_>>())?;
            if others.is_empty() {
                let tables = [CONFLICTS, NOTES].map(|name| site.peer.own_table(name));
                return site.peer.remove_own_tables(&tables);
            }
            own.iter().try_for_each(|note| site.forget(note))?;
            let is_own = |note: &&DirectionNote| self.has(&note.direction);
            site.notes()?.iter().filter(is_own).try_for_each(|note| site.forget(note))?;
            site.peer.commit_rows()
        })
    }
}
