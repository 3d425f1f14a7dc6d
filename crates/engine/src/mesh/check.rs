//! What would keep a mesh's servers from ending equal.

use std::collections::{BTreeMap, BTreeSet};

use wakeline_core::contract::{Captured, Destination, Traits};
use wakeline_core::loss::possible_losses;
use wakeline_core::{Finding, Index, Result, Table, Type};

use super::Mesh;
use super::legs::mapping;
use super::notes::Site;
use super::plan::{Member, Plan, Route, Sites};
use crate::cascades;
use crate::model::Existing;

impl Plan {
    /// Adds the findings. Changes nothing.
    pub fn check(&mut self, mesh: &Mesh<'_>, sites: &mut Sites) -> Result<()> {
        let mut findings = Vec::new();
        for member in &self.members {
            let traits = mesh.project.connector(&member.server)?.traits();
            findings.extend(check_table(member, traits).into_iter().map(|finding| member.place(finding)));
        }
        for route in &self.routes {
            let found = self.check_route(mesh, route)?;
            findings.extend(found.into_iter().map(|finding| self.members[route.to].place(finding)));
        }
        let groups = self.groups();
        for members in groups.values().filter(|_| self.absent.is_empty()) {
            findings.extend(self.check_mesh(members));
        }
        for (server, site) in sites {
            let found = site.on(|site| self.check_server(mesh, site, &groups))?;
            findings.extend(found.into_iter().map(|finding| Finding { server: server.clone(), ..finding }));
        }
        self.findings.extend(findings);
        Ok(())
    }

    fn check_route(&self, mesh: &Mesh<'_>, route: &Route) -> Result<Vec<Finding>> {
        let (from, to, mut findings) = (&self.members[route.from], &self.members[route.to], Vec::new());
        let mapping = mapping(mesh.project, self, route, &mut findings)?;
        if findings.iter().any(Finding::is_error) {
            // The one-way advice to drop the target's table would cost that server's own writes.
            for finding in findings.iter_mut().filter(|it| it.fix.contains("drop the target table")) {
                finding.fix =
                    "give the table the same columns on every server, or rename them in its map".into();
            }
            return Ok(findings);
        }
        let (ends, other) =
            ([mesh.project.connector(&from.server)?, mesh.project.connector(&to.server)?], &from.server);
        let losses = possible_losses(route.projection.pairs(&to.captured().table), ends[0], ends[1]);
        let fix = "such a value stops that direction; give the column the same range on every server";
        findings.extend(losses.into_iter().map(|loss| Finding::warning(loss, fix)));
        let keys = [&mapping.target, &to.captured().layout]
            .map(|layout| layout.key_names().collect::<BTreeSet<_>>());
        if keys[0] != keys[1] {
            findings.push(Finding::error(
                format!("its key is not that of server {other}"),
                "give both tables the same key",
            ));
        }
        let own = constraints(&to.captured().table, |name| name.to_lowercase());
        let theirs = constraints(&from.captured().table, |name| {
            route.projection.name_of(name).unwrap_or(name).to_lowercase()
        });
        for (columns, is_lenient) in &own {
            let shown = columns.0.join(", ");
            if *is_lenient && theirs.get(columns) == Some(&false) {
                findings.push(Finding::warning(format!("its unique constraint on ({shown}) takes values for equal that server {other} tells apart, and such rows collide"), "give those columns collations that compare alike"));
            }
        }
        for (columns, _) in own.keys().filter(|constraint| !theirs.contains_key(*constraint)) {
            findings.push(Finding::error(
                format!(
                    "its unique constraint on ({}) is missing or different on server {other}, whose rows it would remove",
                    columns.join(", ")
                ),
                "give both tables the same unique constraints",
            ));
        }
        Ok(findings)
    }

    /// Each server must get each write from the server that made it.
    fn check_mesh(&self, members: &[usize]) -> Option<Finding> {
        let linked: BTreeSet<_> = self
            .routes
            .iter()
            .filter(|route| members.contains(&route.from))
            .map(|route| (route.from, route.to))
            .collect();
        let mut pairs = members.iter().flat_map(|&a| members.iter().map(move |&b| (a, b)));
        let (a, b) = pairs.find(|pair| pair.0 < pair.1 && !linked.contains(pair))?;
        let [a, b] = [a, b].map(|at| &self.members[at]);
        Some(a.place(if a.server == b.server {
            Finding::error(
                format!("the maps make it one table with {}, so they cannot be inverted", b.name()),
                "map each table to one table",
            )
        } else {
            Finding::error(
                format!("its writes would not reach server {}: two-way servers pass nothing on", b.server),
                format!("add a two-way subscription for it between {} and {}", a.server, b.server),
            )
        }))
    }

    fn check_server(
        &self,
        mesh: &Mesh<'_>,
        site: &mut Site,
        groups: &BTreeMap<usize, Vec<usize>>,
    ) -> Result<Vec<Finding>> {
        let (server, mut findings) = (site.server.clone(), Vec::new());
        let number = self.numbers.get(&server);
        if let Some((twin, _)) =
            self.numbers.iter().find(|(other, it)| Some(*it) == number && **other < server)
        {
            findings.push(Finding::error(
                format!("it is a copy of server {twin} with Wakeline's own tables, so their writes cannot be told apart"),
                "drop its table wakeline_mesh, and run with existing = \"merge\"",
            ));
        }
        let own = || self.members.iter().enumerate().filter(|(_, member)| member.server == server);
        let (mut missing, mut existing, mut shadows, mut names) =
            (Vec::new(), Vec::new(), Vec::new(), BTreeSet::new());
        for (at, member) in own() {
            let mut add =
                |problem: &str, fix: &str| findings.push(member.place(Finding::error(problem, fix)));
            if !names.insert(&member.shadow) {
                add("it shares its shadow table with another table", "give each map a `shadow` of its own");
            }
            if member.note.as_ref().is_some_and(|note| !mesh.owns(note)) {
                add(
                    "another model replicates it two ways",
                    "run `wakeline teardown` with that model, or add this server to it",
                );
            }
            match &member.design {
                Some((_, blueprint)) if !member.exists => missing.push(blueprint),
                _ if member.captured().layout.key.is_empty() => {}
                _ => {
                    existing.push((at, member));
                    shadows.push(member.as_shadow(number.copied().unwrap_or_default()));
                }
            }
        }
        let mut layouts: Vec<_> =
            existing.iter().map(|(_, member)| member.captured().layout.clone()).collect();
        for layout in &mut layouts {
            let key: Vec<String> = layout.key_names().map(String::from).collect();
            layout.columns.retain(|column| column.generated.is_none() || key.contains(&column.name));
            layout.key = key.iter().filter_map(|name| layout.names().position(|it| it == name)).collect();
        }
        let destinations: Vec<_> = existing
            .iter()
            .zip(&layouts)
            .map(|((_, member), layout)| Destination { table: member.name(), layout })
            .collect();
        // A mesh has rules of its own for those.
        findings.extend(
            site.peer.check(&missing, &destinations)?.into_iter().filter(|it| it.side_effect.is_none()),
        );
        findings.extend(site.peer.check_shadows(&shadows)?);
        for blueprint in missing {
            let note = |note| {
                Finding::warning(note, "create the table yourself if that matters")
                    .in_table(&blueprint.table.name)
            };
            findings.extend(blueprint.notes.iter().map(note));
        }
        let may_write = !findings.iter().any(Finding::is_error);
        for (&(at, member), destination) in existing.iter().zip(destinations).filter(|_| may_write) {
            let found = self.check_writing(mesh, site, at, &groups[&member.group], destination)?;
            findings.extend(found.into_iter().map(|finding| member.place(finding)));
        }
        site.peer.rollback().map(|()| findings)
    }

    fn check_writing(
        &self,
        mesh: &Mesh<'_>,
        site: &mut Site,
        at: usize,
        group: &[usize],
        destination: Destination<'_>,
    ) -> Result<Vec<Finding>> {
        let (member, binding, mut findings) = (&self.members[at], site.peer.bind(destination)?, Vec::new());
        if !binding.parents.is_empty() || !binding.children.is_empty() {
            findings.push(Finding::error(
                "the account cannot pass by the table's foreign keys, which it must in order to settle collisions",
                "give it that right, or drop the keys",
            ));
        }
        if binding.fires_triggers && !member.map.guarded_triggers {
            findings.push(Finding::error(
                "its triggers would fire again for each peer's write, and what they then do would reach no peer",
                "have them do nothing for Wakeline's writes, and say so with guarded_triggers = true in the table's map",
            ));
        }
        let is_first = self.founder(group) == at;
        if !is_first
            && member.note.is_none()
            && mesh.existing() != Some(Existing::Merge)
            && !site.peer.is_empty(member.name())?
        {
            findings.push(Finding::error(
                "the table already holds rows",
                "empty it, or unite the rows of both sides with existing = \"merge\" (--existing merge)",
            ));
        }
        Ok(findings)
    }
}

/// Each unique constraint other than the key: the columns that it reads, and whether it is partial or
/// on expressions. With each, whether it takes different strings for equal.
fn constraints(table: &Table, spell: impl Fn(&str) -> String) -> BTreeMap<(Vec<String>, bool), bool> {
    let sorted =
        |names: &[String]| Vec::from_iter(names.iter().map(|name| spell(name)).collect::<BTreeSet<_>>());
    let covers_key =
        |reads: &[String]| !table.key.is_empty() && table.key.iter().all(|name| reads.contains(name));
    let unique = table.indexes.iter().filter(|index| index.exclusive && !covers_key(&index.reads));
    let is_lenient = |name: &String| table.column(name).is_some_and(|column| column.lenient_equality);
    unique
        .map(|it| {
            ((sorted(&it.reads), it.partial || it.columns().is_none()), it.reads.iter().any(is_lenient))
        })
        .collect()
}

fn check_table(member: &Member, traits: Traits) -> Vec<Finding> {
    let (Captured { table, layout, .. }, mut findings) = (member.captured(), Vec::new());
    if layout.key.is_empty() {
        findings.push(Finding::error(
            "a two-way table needs a key, to tell which writes collide",
            "give it a primary key",
        ));
    } else if !table.before_images {
        let problem = "the table does not log whole rows, which the winner of a collision needs";
        findings.push(Finding {
            sql: table.whole_rows_sql.clone(),
            ..Finding::error(problem, "have it log whole rows")
        });
    }
    for index in table
        .indexes
        .iter()
        .filter(|index| index.exclusive && !index.unique && !index.partial && index.columns().is_some())
    {
        findings.push(Finding::error(
            format!("a collision in constraint {} could not be settled: it is deferrable, or no plain unique constraint", index.name),
            "make it a unique constraint that is not deferrable, or drop it",
        ));
    }
    let opaque = table.indexes.iter().filter(|index| hides_holder(member.captured(), index));
    findings.extend(opaque.filter(|_| !member.map.accept_unique_losses).map(|index| {
        Finding::error(
            format!(
                "a collision in index {} could cost both rows, as it does not tell which row is in the way",
                index.name
            ),
            "make it a unique constraint on whole, plain columns that are replicated; or accept that, with \
             accept_unique_losses = true in the table's map",
        )
    }));
    if !traits.logs_cascades {
        findings.extend(cascades::findings(&[&member.surveyed], false));
    }
    findings.extend(member.counters.iter().filter_map(|name| check_counter(member.captured(), name)));
    findings
}

/// Whether one row can keep another out that no search by its columns would lead to.
fn hides_holder(Captured { layout, .. }: &Captured, index: &Index) -> bool {
    let Some(columns) = index.columns().filter(|_| !index.prefixed) else { return index.exclusive };
    let is_written = |name: &&str| layout.columns.iter().any(|it| it.name == *name && it.generated.is_none());
    let covers_key = layout.key_names().all(|name| columns.contains(&name));
    index.exclusive && !covers_key && (index.partial || !columns.iter().all(is_written))
}

fn check_counter(Captured { table, layout, .. }: &Captured, name: &str) -> Option<Finding> {
    let Some(column) = layout.columns.iter().find(|column| column.name == name) else {
        let fix = crate::model::suggestion(name, layout.names())
            .unwrap_or("name a column that the table has".into());
        return Some(Finding::error(format!("counters names the unknown column {name}"), fix));
    };
    let unique = table.indexes.iter().filter(|index| index.exclusive).flat_map(|index| &index.reads);
    let mut identifying = unique.chain(table.foreign_keys.iter().flat_map(|key| &key.columns));
    let (problem, fix) = if !matches!(column.canonical, Type::Int { .. } | Type::Decimal(_)) {
        ("holds no exact numbers", "make it an integer or a decimal")
    } else if column.nullable {
        ("may be NULL, to which nothing can be added", "make it NOT NULL")
    } else if column.generated.is_some()
        || layout.key_names().any(|key| key == name)
        || identifying.any(|it| it == name)
    {
        ("is computed, or part of a key", "take it out of counters")
    } else {
        return None;
    };
    Some(Finding::error(format!("counter {name} {problem}"), fix))
}
