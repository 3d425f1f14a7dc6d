//! Finding tables and columns by the names and patterns that users write.

use std::collections::{BTreeMap, BTreeSet};

use wakeline_core::contract::{ListedTable, Traits};
use wakeline_core::{Finding, RegistrationStatus, TableName};
use wildmatch::WildMatch;

use super::Wished;
use crate::model::{RegistrationSpec, suggestion};
use crate::subscriber::Wish;

/// Marks a table in which a subscription has kept rows that their source has lost.
const KEPT: &str = "_wakeline_kept";

/// The names for such tables, short enough for any database.
pub fn kept_names(table: &str) -> impl Iterator<Item = String> {
    let first = format!("{}{KEPT}", &table[..table.floor_char_boundary(45)]);
    [first.clone()].into_iter().chain((2..).map(move |number| format!("{first}{number}")))
}

fn is_kept(table: &TableName) -> bool {
    table.name.trim_end_matches(|c: char| c.is_ascii_digit()).ends_with(KEPT)
}

/// The candidate that is `name`, or else the only one that differs from it in case alone.
pub fn find_name<'a>(name: &str, candidates: impl Iterator<Item = &'a str> + Clone) -> Option<&'a str> {
    candidates.clone().find(|&candidate| candidate == name).or_else(|| {
        let name = name.to_lowercase();
        let mut alike = candidates.filter(|candidate| candidate.to_lowercase() == name);
        alike.next().filter(|_| alike.next().is_none())
    })
}

pub fn no_such<'a>(what: &str, name: &str, known: impl Iterator<Item = &'a str>) -> Finding {
    Finding::error(
        format!("there is no {what} {name}"),
        suggestion(name, known).unwrap_or(format!("name a {what} that exists")),
    )
}

/// A source's tables under the names that users write.
pub struct Listing {
    pub tables: Vec<ListedTable>,
    pub(super) spellings: BTreeMap<String, usize>,
    pub(super) default_schema: String,
    traits: Traits,
    /// The tables that were captured and are no longer there, once they have been recalled.
    pub(super) gone: Option<Box<Self>>,
}

impl Listing {
    pub fn new(tables: Vec<ListedTable>, default_schema: &str, traits: Traits) -> Self {
        let full = tables.iter().enumerate().map(|(at, table)| (table.name.to_string(), at));
        let short = tables.iter().enumerate().map(|(at, table)| (table.name.relative_to(default_schema), at));
        Self {
            spellings: full.chain(short).collect(),
            tables,
            default_schema: default_schema.into(),
            traits,
            gone: None,
        }
    }

    /// Other tables of the same source.
    pub(super) fn of(&self, tables: Vec<ListedTable>) -> Self {
        Self::new(tables, &self.default_schema, self.traits)
    }

    pub fn find(&self, name: &str) -> Result<&TableName, Finding> {
        let known = || self.spellings.keys().map(String::as_str);
        let at = self
            .spellings
            .get(name)
            .or_else(|| self.spellings.get(find_name(&name.trim().replace('"', ""), known())?));
        at.map(|&at| &self.tables[at].name).ok_or_else(|| no_such("table", name, known()))
    }

    /// `*` alone is every table of the database. Any other pattern without a dot stays in the default schema.
    pub(super) fn matching(&self, pattern: &str) -> impl Iterator<Item = &TableName> {
        let matcher = WildMatch::new(pattern);
        let anywhere = pattern == "*" && !self.traits.schemas_are_databases || pattern.contains('.');
        let whole = self.tables.iter().filter(|table| table.part_of.is_none() && !is_kept(&table.name));
        whole.map(|table| &table.name).filter(move |name| {
            if anywhere {
                matcher.matches(&name.to_string())
            } else {
                name.schema == self.default_schema && matcher.matches(&name.name)
            }
        })
    }

    /// The tables that `wishes` name, each with the number of its map, and what is wrong with them.
    pub fn wanted(&self, wishes: &[Wish]) -> (BTreeSet<(TableName, Option<usize>)>, Vec<Finding>) {
        let Wished { tables, findings, .. } = self.resolve(wishes, &BTreeMap::new());
        (tables, findings)
    }

    pub(super) fn resolve(
        &self,
        wishes: &[Wish],
        specs: &BTreeMap<TableName, Option<&RegistrationSpec>>,
    ) -> Wished {
        let is_active = |name: &TableName| {
            specs.get(name).copied().flatten().is_none_or(|spec| spec.status == RegistrationStatus::Active)
        };
        let mut wished = Wished::default();
        for wish @ Wish { tables, map } in wishes {
            match self.find(tables) {
                Err(_)
                    if !self.has_any(wish) && self.gone.as_ref().is_some_and(|gone| gone.has_any(wish)) =>
                {
                    let fix = "take it out of the model, unless it is to come back; what was delivered stays";
                    wished.findings.push(Finding::warning(format!("{tables} is gone from the source"), fix));
                }
                Ok(name) if is_active(name) => drop(wished.tables.insert((name.clone(), *map))),
                Ok(name) => {
                    let finding = Finding::error(
                        "the table's registration is not active",
                        "make it active, or stop asking for the table",
                    );
                    wished.findings.push(finding.in_table(name));
                }
                Err(_) if map.is_none() && tables.contains('*') => {
                    let matches: Vec<_> = self
                        .matching(tables)
                        .filter(|name| is_active(name))
                        .map(|name| (name.clone(), None))
                        .collect();
                    if matches.is_empty() {
                        wished.findings.push(Finding::error(
                            format!("no table matches {tables}"),
                            "see what `wakeline tables` lists",
                        ));
                    }
                    wished.tables.extend(matches);
                }
                Err(finding) => wished.findings.push(finding),
            }
        }
        let mapped: BTreeSet<TableName> =
            wished.tables.iter().filter(|(_, map)| map.is_some()).map(|(name, _)| name.clone()).collect();
        wished.tables.retain(|(name, map)| map.is_some() || !mapped.contains(name));
        wished
    }
}
