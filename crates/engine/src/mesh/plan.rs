//! Which tables of which servers are one two-way table. Planning changes nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use wakeline_core::contract::{Blueprint, Captured, ListedTable, Shadow};
use wakeline_core::{Error, ErrorKind, Finding, ReferentialAction, Result, Table, TableName};

use super::notes::{NOTES, ServerNote, Site, TableNote};
use super::{Direction, Mesh};
use crate::model::{MapSpec, Name};
use crate::project::{plain, short_hash};
use crate::subscriber::Subscriber;
use crate::subscription::{Family, Mapped, Projection};
use crate::survey::{Listing, Selection, Surveyed};

/// One server's copy of a two-way table.
pub struct Member {
    pub server: String,
    /// As it is, or as it will be created.
    pub surveyed: Arc<Surveyed>,
    /// For a table that Wakeline has yet to create or to finish: what it asks the server to design, and the design.
    pub design: Option<(Table, Blueprint)>,
    pub exists: bool,
    pub shadow: TableName,
    pub shadow_table: Option<Table>,
    pub counters: Vec<String>,
    /// The first map that names it.
    pub map: MapSpec,
    pub subscriptions: BTreeSet<String>,
    pub note: Option<TableNote>,
    /// Set where it is older than a peer's purge: the highest version of a delete that it may have missed.
    pub missed_purge: Option<i64>,
    /// Equal for the copies of one table.
    pub group: usize,
}

/// How one member's writes reach another.
pub struct Route {
    pub direction: String,
    pub from: usize,
    pub to: usize,
    pub projection: Projection,
}

#[derive(Default)]
pub struct Plan {
    pub members: Vec<Member>,
    pub routes: Vec<Route>,
    /// By server.
    pub numbers: BTreeMap<String, i64>,
    pub notes_tables: BTreeMap<String, TableName>,
    /// By direction: the probe of its source's last purge.
    pub purges: BTreeMap<String, i64>,
    /// The servers that could not be reached, whose subscriptions are left out.
    pub absent: BTreeMap<String, Error>,
    pub left_out: LeftOut,
    pub findings: Vec<Finding>,
}

/// By server and name: new tables that cannot take part as they are, and must not hold up the others.
pub type LeftOut = BTreeMap<(String, TableName), Arc<Surveyed>>;

pub type Sites = BTreeMap<String, Site>;

impl Member {
    pub fn captured(&self) -> &Captured {
        &self.surveyed.captured
    }

    pub fn name(&self) -> &TableName {
        &self.captured().table.name
    }

    pub fn as_shadow(&self, origin: i64) -> Shadow {
        let (Captured { table, layout, .. }, counters) = (self.captured(), self.counters.clone());
        let key = layout.key_names().map(String::from).collect();
        Shadow { table: table.clone(), key, counters, name: self.shadow.clone(), origin }
    }

    pub fn place(&self, finding: Finding) -> Finding {
        finding.in_table(self.name()).on_server(&self.server)
    }
}

impl Plan {
    /// With `spares_absent`, a server that is down is no error.
    pub fn make(mesh: &Mesh<'_>, spares_absent: bool, left_out: LeftOut) -> Result<(Self, Sites)> {
        let (mut plan, mut sites) = (Self { left_out, ..Self::default() }, Sites::new());
        for server in mesh.servers() {
            match Site::open_for_mesh(mesh.project, server) {
                Ok(site) => drop(sites.insert(server.into(), site)),
                Err(error) if spares_absent && error.kind() == ErrorKind::Transient => {
                    plan.absent.insert(server.into(), error);
                }
                Err(error) => return Err(error),
            }
        }
        let is_present =
            |it: &&Direction<'_>| [it.source(), it.target()].iter().all(|it| sites.contains_key(*it));
        let forward: Vec<&Direction<'_>> =
            mesh.directions.iter().filter(|it| it.is_forward).filter(is_present).collect();
        let (mut listed, mut purges) = (BTreeMap::new(), BTreeMap::new());
        for (server, site) in &mut sites {
            listed.insert(server.clone(), site.on(|site| site.peer.list())?);
            let note = site.on(|site| site.note::<ServerNote>(""))?;
            plan.notes_tables.insert(server.clone(), site.peer.own_table(NOTES));
            if let Some(note) = note {
                plan.numbers.insert(server.clone(), note.number);
                purges.insert(server.clone(), note.purge);
            }
        }
        // A table that one subscription creates may be the source of another.
        loop {
            let known = plan.members.len();
            plan.routes.clear();
            plan.findings.clear();
            for direction in &forward {
                plan.add_subscription(direction, &listed[direction.source()], &mut sites)?;
            }
            if plan.members.len() == known || forward.len() == 1 {
                break;
            }
        }
        for (server, site) in &mut sites {
            site.on(|site| plan.describe_shadows(server, site))?;
        }
        plan.find_missed_purges(mesh, &purges, &mut sites)?;
        Ok((plan, sites))
    }

    fn add_subscription(
        &mut self,
        direction: &Direction<'_>,
        listed: &[ListedTable],
        sites: &mut Sites,
    ) -> Result<()> {
        let (source, target, subscription) = (direction.source(), direction.target(), direction.subscription);
        let site = sites.get_mut(source).expect("it is present");
        let selection = site.on(|site| self.select(direction, listed, site))?;
        let site = sites.get_mut(target).expect("it is present");
        let (ours, theirs) = (site.peer.identity(), &selection.identity);
        if (&ours.place, &ours.home) == (&theirs.place, &theirs.home) {
            let finding =
                Finding::error(format!("it is the same database as server {source}"), "name another one");
            self.findings.push(finding.on_server(target));
            return Ok(());
        }
        let (plain_map, mut chosen) = (MapSpec::default(), Vec::new());
        for ((surveyed, name), (_, map)) in
            subscription.pairs(&selection, site.peer.identity()).into_iter().zip(&selection.tables)
        {
            let (map, mut findings) = (map.map_or(&plain_map, |at| &subscription.spec.maps[at]), Vec::new());
            let from = self.find(source, &surveyed.captured.table.name).expect("it was selected");
            let projection = Projection::new(&surveyed.captured, map, source, &mut findings);
            if !findings.iter().any(Finding::is_error) {
                chosen.push((from, surveyed, name, map, projection));
            }
            self.findings.extend(findings.into_iter().map(|finding| self.members[from].place(finding)));
        }
        let mut family = Family::new();
        for (_, surveyed, name, _, projection) in &chosen {
            let mapped = Mapped { source: &surveyed.captured, projection, name };
            family.entry(&surveyed.captured.table.name).or_default().push(mapped);
        }
        for (from, surveyed, name, map, projection) in &chosen {
            let mapped = Mapped { source: &surveyed.captured, projection, name };
            let to =
                site.on(|site| self.member(direction, site, name, Some(&|| mapped.outline(&family).0)))?;
            to.inspect(|&to| self.link(direction, [*from, to], map, projection));
        }
        Ok(())
    }

    /// The subscription's tables on its source, among them those that are yet to be created.
    fn select(
        &mut self,
        direction: &Direction<'_>,
        listed: &[ListedTable],
        site: &mut Site,
    ) -> Result<Selection> {
        let (identity, server) = (site.peer.identity().clone(), direction.source());
        let planned = self.members.iter().filter(|member| member.server == server && !member.exists);
        let planned =
            planned.map(|it| ListedTable { name: it.name().clone(), rows: None, bytes: None, part_of: None });
        let traits = direction.subscription.project.connector(server)?.traits();
        let listing =
            Listing::new(listed.iter().cloned().chain(planned).collect(), &identity.default_schema, traits);
        let (wanted, findings) = listing.wanted(&direction.subscription.wishes());
        self.findings.extend(findings.into_iter().map(|finding| finding.on_server(server)));
        let mut tables = Vec::new();
        for (name, map) in wanted {
            if self.left_out.contains_key(&(server.into(), name.clone())) {
                continue;
            }
            tables.extend(
                self.member(direction, site, &name, None)?.map(|at| (self.members[at].surveyed.clone(), map)),
            );
        }
        Ok(Selection { identity, tables, findings: Vec::new() })
    }

    pub fn find(&self, server: &str, name: &TableName) -> Option<usize> {
        self.members.iter().position(|member| member.name() == name && member.server == server)
    }

    /// Finds or adds a member. One that is missing is designed from its `outline`.
    fn member(
        &mut self,
        direction: &Direction<'_>,
        site: &mut Site,
        name: &TableName,
        outline: Option<&dyn Fn() -> Table>,
    ) -> Result<Option<usize>> {
        let (project, server) = (direction.subscription.project, site.server.clone());
        let known = self.find(&server, name);
        let is_unfinished = |note: &Option<TableNote>| note.as_ref().is_some_and(|note| note.is_unfinished);
        let lacks_design = |member: &Member| is_unfinished(&member.note) && member.design.is_none();
        if known.is_some_and(|at| !lacks_design(&self.members[at])) {
            return Ok(known);
        }
        let (table, note) = (site.peer.describe_one(name)?, site.note::<TableNote>(&name.to_string())?);
        let mut design = None;
        if let Some(mut outline) = outline.filter(|_| table.is_none() || is_unfinished(&note)).map(|it| it())
        {
            if !project.connector(&server)?.traits().logs_cascades {
                let actions =
                    outline.foreign_keys.iter_mut().flat_map(|key| [&mut key.on_delete, &mut key.on_update]);
                actions
                    .filter(|action| action.changes_rows())
                    .for_each(|action| *action = ReferentialAction::NoAction);
            }
            design = Some((site.peer.design(name, &outline).map_err(|error| error.in_table(name))?, outline));
        }
        let exists = table.is_some();
        let designed =
            design.as_ref().map(|(blueprint, _)| Table { before_images: true, ..blueprint.table.clone() });
        let Some(table) = designed.or(table) else { return Ok(None) };
        let default_schema = &site.peer.identity().default_schema;
        let listed = vec![ListedTable { name: name.clone(), rows: None, bytes: None, part_of: None }];
        let listing = Listing::new(listed, default_schema, project.connector(&server)?.traits());
        let spec = project
            .model
            .registrations
            .iter()
            .find(|it| it.server == server && listing.find(&it.table).is_ok());
        let surveyed = match Surveyed::new(table, spec, default_schema) {
            Ok(surveyed) => Arc::new(surveyed),
            Err(finding) => {
                self.findings.push(finding.in_table(name).on_server(&server));
                return Ok(None);
            }
        };
        let spelled = name.relative_to(default_schema);
        let shadow = site.peer.own_table(&format!(
            "wakeline_shadow_{}_{}",
            plain(&name.name),
            short_hash(&[&spelled])
        ));
        let design = design.map(|(blueprint, outline)| (outline, blueprint));
        if let Some(at) = known {
            (self.members[at].surveyed, self.members[at].design) = (surveyed, design);
            return Ok(known);
        }
        let (group, shadow_table, counters, map, subscriptions) =
            (self.members.len(), None, Vec::new(), MapSpec::default(), BTreeSet::new());
        self.members.push(Member {
            server,
            surveyed,
            design,
            exists,
            shadow,
            shadow_table,
            counters,
            map,
            subscriptions,
            note,
            missed_purge: None,
            group,
        });
        Ok(Some(group))
    }

    /// Adds the routes of both directions between two members.
    fn link(
        &mut self,
        direction: &Direction<'_>,
        [from, to]: [usize; 2],
        map: &MapSpec,
        forward: &Projection,
    ) {
        let rename = forward.renamed.iter().map(|(old, new)| (new.clone(), Name(old.clone()))).collect();
        let (inverse, target, mut findings) =
            (MapSpec { rename, ..MapSpec::default() }, &self.members[to], Vec::new());
        let back = Projection::new(target.captured(), &inverse, &target.server, &mut findings);
        self.findings.extend(findings.into_iter().map(|finding| target.place(finding)));
        let renamed = map.counters.iter().map(|name| {
            let name =
                crate::survey::find_name(name, self.members[from].captured().layout.names()).unwrap_or(name);
            forward.name_of(name).unwrap_or(name).to_owned()
        });
        for (at, counters) in [(from, map.counters.clone()), (to, renamed.collect())] {
            let member = &mut self.members[at];
            let spelled = |name: String| {
                crate::survey::find_name(&name, member.captured().layout.names())
                    .map_or(name.clone(), String::from)
            };
            let counters: Vec<String> = counters.into_iter().map(spelled).collect();
            if member.subscriptions.is_empty() {
                let keys = map.keys.or(direction.subscription.spec.keys);
                (member.counters, member.map) = (counters, MapSpec { keys, ..map.clone() });
            } else if (&counters, &map.shadow) != (&member.counters, &member.map.shadow) {
                self.findings.push(member.place(Finding::error(
                    "its subscriptions differ in its counters or its shadow table",
                    "give each the same `counters`, in the same order, and the same `shadow`",
                )));
            }
            member.subscriptions.insert(direction.name().into());
        }
        let groups = [from, to].map(|at| self.members[at].group);
        let joined = self.members.iter_mut().filter(|member| groups.contains(&member.group));
        joined.for_each(|member| member.group = groups[0].min(groups[1]));
        self.routes.push(Route { direction: direction.name().into(), from, to, projection: forward.clone() });
        self.routes.push(Route {
            direction: direction.opposite.into(),
            from: to,
            to: from,
            projection: back,
        });
    }

    fn describe_shadows(&mut self, server: &str, site: &mut Site) -> Result<()> {
        let mut members: Vec<&mut Member> =
            self.members.iter_mut().filter(|member| member.server == server).collect();
        for member in &mut members {
            if let Some(Name(name)) = &member.map.shadow {
                member.shadow = site.peer.own_table(name);
            }
        }
        let tables =
            site.peer.describe(&members.iter().map(|member| member.shadow.clone()).collect::<Vec<_>>())?;
        members.into_iter().zip(tables).for_each(|(member, table)| member.shadow_table = table);
        site.peer.rollback()
    }

    /// The members of each two-way table.
    pub fn groups(&self) -> BTreeMap<usize, Vec<usize>> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        self.members
            .iter()
            .enumerate()
            .for_each(|(at, member)| groups.entry(member.group).or_default().push(at));
        groups
    }

    pub fn routes_of(&self, direction: &str) -> Vec<&Route> {
        self.routes.iter().filter(|route| route.direction == direction).collect()
    }

    /// The epoch that a member has joined, if any.
    pub fn epoch(&self, member: usize) -> Option<u64> {
        self.members[member].note.as_ref().filter(|note| note.has_joined).map(|note| note.epoch)
    }

    pub fn is_live(&self, route: &Route) -> bool {
        self.epoch(route.from).is_some() && self.epoch(route.from) == self.epoch(route.to)
    }

    pub fn server_of(&self, number: i64) -> Option<&str> {
        self.numbers.iter().find(|(_, it)| **it == number).map(|(server, _)| server.as_str())
    }
}
