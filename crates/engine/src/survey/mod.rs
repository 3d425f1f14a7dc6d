//! Resolving the model against a source's live tables: what is to be captured, and for whom.

mod absent;
mod listing;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use wakeline_core::contract::{Captured, Connector, Identity, Source};
use wakeline_core::{
    CondenseOption, Error, ErrorKind, Finding, Layout, Registration, RegistrationStatus, Result, Table,
    TableName,
};

use crate::catalog::{Catalog, Definition};
use crate::history::History;
use crate::model::RegistrationSpec;
use crate::{Project, cascades};
use listing::no_such;
pub use listing::{Listing, find_name, kept_names};

#[derive(Clone, Debug, PartialEq)]
pub struct Survey {
    pub server: String,
    pub identity: Identity,
    pub tables: BTreeMap<TableName, Arc<Surveyed>>,
    wished: BTreeMap<String, Wished>,
    /// What concerns the source, or with `table` set, that table alone.
    pub findings: Vec<Finding>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Surveyed {
    /// The registration's name.
    pub name: String,
    pub status: RegistrationStatus,
    pub condense: CondenseOption,
    pub accepts_lost_cascades: bool,
    pub captured: Captured,
    /// Empty except in the surveys that capture shares.
    pub history: Arc<History>,
}

#[derive(Clone, Debug, Default, PartialEq)]
struct Wished {
    tables: BTreeSet<(TableName, Option<usize>)>,
    findings: Vec<Finding>,
    lost_cascades: Vec<Finding>,
}

/// One subscriber's share of a survey.
#[derive(Clone, Debug)]
pub struct Selection {
    pub identity: Identity,
    /// Each with the number of its map, if it has one.
    pub tables: Vec<(Arc<Surveyed>, Option<usize>)>,
    /// Those of its own wishes and of its tables.
    pub findings: Vec<Finding>,
}

impl Survey {
    /// Changes nothing. While the model names a table that is not there, the `earlier` tables stay
    /// in: after a slip of the keyboard they should not need a new copy.
    pub fn take(
        project: &Project,
        server: &str,
        source: &mut dyn Source,
        earlier: &[TableName],
    ) -> Result<Self> {
        let identity = source.identity().clone();
        let traits = project.connector(server)?.traits();
        let mut listing = Listing::new(source.list()?, &identity.default_schema, traits);
        let subscribers = project.subscribers_of(server);
        let registered = project.model.registrations.iter().filter(|spec| spec.server == server);
        if !subscribers.iter().flat_map(|it| it.wishes()).all(|wish| listing.has_any(&wish))
            || registered.map(|spec| listing.find(&spec.table)).any(|found| found.is_err())
        {
            listing.recall(project, server)?;
        }
        let mut findings = Vec::new();
        let mut specs: BTreeMap<TableName, Option<&RegistrationSpec>> = BTreeMap::new();
        for spec in project.model.registrations.iter().filter(|spec| spec.server == server) {
            match listing.find(&spec.table) {
                Ok(name) if specs.insert(name.clone(), Some(spec)).is_none() => {}
                Ok(name) => findings.push(
                    Finding::error("the table is registered twice", "keep one registration").in_table(name),
                ),
                Err(finding) if spec.status == RegistrationStatus::Active => {
                    findings.push(finding.in_table(&spec.table))
                }
                Err(_) => {}
            }
        }
        let mut wished: BTreeMap<String, Wished> = subscribers
            .iter()
            .map(|subscriber| (subscriber.name().into(), listing.resolve(&subscriber.wishes(), &specs)))
            .collect();
        for (name, _) in wished.values().flat_map(|wished| &wished.tables) {
            specs.entry(name.clone()).or_default();
        }
        if wished.values().any(|wished| wished.findings.iter().any(Finding::is_error)) {
            for table in listing.tables.iter().filter(|table| earlier.contains(&table.name)) {
                specs.entry(table.name.clone()).or_default();
            }
        }
        for table in project.two_way_tables(server)? {
            specs.entry(table).or_default();
        }
        let names: Vec<TableName> = specs.keys().cloned().collect();
        let (mut tables, mut taken) = (BTreeMap::<_, Arc<Surveyed>>::new(), BTreeSet::new());
        for ((name, spec), table) in specs.into_iter().zip(source.describe(&names)?) {
            let dropped =
                || Error::new(ErrorKind::Transient, "the table has just been dropped").in_table(&name);
            match Surveyed::new(table.ok_or_else(dropped)?, spec, &identity.default_schema) {
                Ok(surveyed) if taken.insert(surveyed.name.clone()) => {
                    drop(tables.insert(name, Arc::new(surveyed)))
                }
                Ok(surveyed) => {
                    let problem = format!("another registration is called {} too", surveyed.name);
                    findings.push(Finding::error(problem, "give one of them another name").in_table(name));
                }
                Err(finding) => findings.push(finding.in_table(name)),
            }
        }
        for subscriber in subscribers.iter().filter(|_| !traits.logs_cascades) {
            let wished = wished.get_mut(subscriber.name()).expect("each subscriber has wished");
            let own: Vec<&Surveyed> =
                wished.tables.iter().filter_map(|(name, _)| Some(&**tables.get(name)?)).collect();
            wished.lost_cascades = cascades::findings(&own, subscriber.repeats_cascades());
        }
        let mut survey = Self { server: server.into(), identity, tables, wished, findings: Vec::new() };
        survey.add_findings(findings);
        Ok(survey)
    }

    /// Adds the source's own findings.
    pub fn check(&mut self, source: &mut dyn Source) -> Result<()> {
        let active = self.tables.values().filter(|table| table.status == RegistrationStatus::Active);
        let findings = source.check(&active.map(|table| table.captured.clone()).collect::<Vec<_>>())?;
        self.add_findings(findings);
        Ok(())
    }

    /// Leaves the tables that `is_new` uncaptured for now, because of `cause`.
    pub fn postpone(&mut self, is_new: impl Fn(&TableName) -> bool, cause: &Error) {
        let finding = Finding::error(
            format!("its capture could not be installed: {}", cause.cause()),
            "wait: this is tried again",
        );
        self.add_findings(
            self.tables
                .keys()
                .filter(|&name| is_new(name))
                .map(|name| finding.clone().in_table(name))
                .collect(),
        );
    }

    /// Takes over what an earlier survey's check found, and its tables' histories.
    pub fn with_findings_of(mut self, earlier: &Self) -> Self {
        for (table, earlier) in
            self.tables.iter_mut().filter_map(|(name, it)| Some((it, earlier.tables.get(name)?)))
        {
            Arc::make_mut(table).history = earlier.history.clone();
        }
        self.findings.retain(|finding| !earlier.findings.contains(finding));
        self.findings.extend_from_slice(&earlier.findings);
        self
    }

    fn add_findings(&mut self, findings: Vec<Finding>) {
        self.findings
            .extend(findings.into_iter().map(|finding| Finding { server: self.server.clone(), ..finding }));
    }

    /// The active tables that it is safe to capture.
    pub fn capturable(&self) -> Vec<&Arc<Surveyed>> {
        let refused: BTreeSet<&str> = self
            .findings
            .iter()
            .filter(|finding| finding.is_error())
            .filter_map(|finding| finding.table.as_deref())
            .collect();
        let safe = |(name, table): &(&TableName, &Arc<Surveyed>)| {
            table.status == RegistrationStatus::Active && !refused.contains(&*name.to_string())
        };
        self.tables.iter().filter(safe).map(|(_, table)| table).collect()
    }

    pub fn selection(&self, subscriber: &str) -> Selection {
        let mut selection = self.selection_at_rest(subscriber);
        let lost_cascades = self.wished[subscriber].lost_cascades.iter().cloned();
        selection
            .findings
            .extend(lost_cascades.map(|finding| Finding { server: self.server.clone(), ..finding }));
        selection
    }

    /// For work that follows no changes.
    pub fn selection_at_rest(&self, subscriber: &str) -> Selection {
        let Wished { tables, findings, .. } = &self.wished[subscriber];
        let names: BTreeSet<String> = tables.iter().map(|(name, _)| name.to_string()).collect();
        let of_tables = self
            .findings
            .iter()
            .filter(|finding| finding.table.as_ref().is_some_and(|table| names.contains(table)));
        Selection {
            identity: self.identity.clone(),
            tables: tables
                .iter()
                .filter_map(|(name, map)| Some((self.tables.get(name)?.clone(), *map)))
                .collect(),
            findings: findings
                .iter()
                .chain(of_tables)
                .map(|finding| Finding { server: self.server.clone(), ..finding.clone() })
                .collect(),
        }
    }

    /// Whether a stream that was opened for these tables also suits those of `later`.
    pub fn holds_for(&self, later: &Self, connector: &dyn Connector) -> bool {
        let same = |(then, now): (&Arc<Surveyed>, &Arc<Surveyed>)| {
            let (then, now) = (&then.captured, &now.captured);
            then == now
                || (then.table.before_images, &then.table.key) == (now.table.before_images, &now.table.key)
                    && then.layout.difference(&now.layout).is_none()
                    && connector.interruption(&then.table, &now.table, &then.layout).is_none()
        };
        self.wished == later.wished
            && self.tables.keys().eq(later.tables.keys())
            && self.tables.values().zip(later.tables.values()).all(same)
    }

    /// Records the tables in the catalog, and returns the current version of each.
    pub fn register(
        &self,
        project: &Project,
        catalog: &Catalog,
    ) -> Result<BTreeMap<TableName, Arc<Registration>>> {
        let definitions = self.tables.iter().map(|(table, surveyed)| {
            let Surveyed { name, status, condense, captured, .. } = &**surveyed;
            Definition { name, table, layout: &captured.layout, status: *status, condense: *condense }
        });
        let instance = project.model.servers[&self.server].instance.as_ref().unwrap_or(&self.identity.name);
        let kind = project.connector(&self.server)?.traits().tag_kind;
        let parts = |name: &str| project.model.tag_parts(&self.server, instance, name);
        let current = catalog.register(&self.server, kind, &parts, &definitions.collect::<Vec<_>>())?;
        Ok(current
            .into_iter()
            .map(|registration| (registration.table.clone(), Arc::new(registration)))
            .collect())
    }
}

impl Surveyed {
    pub fn new(table: Table, spec: Option<&RegistrationSpec>, default_schema: &str) -> Result<Self, Finding> {
        let default = RegistrationSpec::default();
        let spec = spec.unwrap_or(&default);
        let names = || table.columns.iter().map(|column| column.name.as_str());
        let resolve = |wanted: &[String]| -> Result<Vec<String>, Finding> {
            let find = |name: &String| {
                find_name(name, names()).map(String::from).ok_or_else(|| no_such("column", name, names()))
            };
            wanted.iter().map(find).collect()
        };
        let [columns, key] = spec.picks();
        let chosen = columns.map(resolve).transpose()?;
        let key = key.map_or(Ok(table.key.clone()), resolve)?;
        let of_interest = |name: &String| chosen.as_ref().is_none_or(|chosen| chosen.contains(name));
        let columns: Vec<_> = table
            .columns
            .iter()
            .filter(|column| of_interest(&column.name) && !column.uncaptured)
            .cloned()
            .collect();
        let position = |name: &String| {
            columns.iter().position(|column| column.name == *name).ok_or_else(|| {
                Finding::error(
                    format!("key column {name} is not captured"),
                    "add it to the registration's columns; if the source computes it, give the registration another key",
                )
            })
        };
        let layout = Layout { key: key.iter().map(position).collect::<Result<_, _>>()?, columns };
        if layout.key.is_empty() && spec.condense == CondenseOption::Full {
            return Err(Finding::error(
                "condense = \"full\" needs a unique key",
                "give the table or its registration a key, or use \"part\"",
            ));
        }
        Ok(Self {
            name: spec.name.clone().unwrap_or_else(|| table.name.relative_to(default_schema)),
            status: spec.status,
            condense: spec.condense,
            accepts_lost_cascades: spec.accept_lost_cascades,
            captured: Captured { table, layout, all_columns: chosen.is_none() },
            history: Arc::default(),
        })
    }
}
