//! A direction's routes, bound to a connection to its target.

use std::collections::HashMap;

use bumpalo::Bump;
use wakeline_core::contract::{Destination, SHADOW_COLUMNS, SHADOW_MESSAGE};
use wakeline_core::{
    Change, Context, Error, ErrorKind, Finding, ForeignKey, Layout, ReferentialAction, Result, Row, TableName,
};

use super::notes::Site;
use super::plan::{Member, Plan, Route};
use super::resolve::{Lane, Reference};
use super::shadowed::Shadowed;
use super::version::{Image, Write};
use crate::Project;
use crate::cells::Bytes;
use crate::subscriber::refusal;
use crate::subscription::{Mapping, Spelling};

/// A route's source, and the way from its rows to the target's.
pub struct Leg {
    pub source: Shadowed,
    /// The source's shadow table.
    pub shadow: TableName,
    mapping: Mapping,
    pub spelling: Spelling,
    /// The target's key, in the order of its shadow table.
    key: Vec<usize>,
    is_alike: bool,
}

pub fn mapping(
    project: &Project,
    plan: &Plan,
    route: &Route,
    findings: &mut Vec<Finding>,
) -> Result<Mapping> {
    let (from, to) = (&plan.members[route.from], &plan.members[route.to]);
    let ends = [project.connector(&from.server)?, project.connector(&to.server)?];
    Ok(Mapping::new(from.captured(), &route.projection, &to.captured().table, ends, findings))
}

fn positions<'a>(layout: &Layout, names: impl IntoIterator<Item = &'a str>) -> Option<Vec<usize>> {
    names.into_iter().map(|name| layout.names().position(|it| it == name)).collect()
}

fn shadowed(project: &Project, member: &Member, mut layout: Layout) -> Result<Shadowed> {
    let changed = || {
        Error::new(ErrorKind::Transient, "the table or its shadow table has just changed")
            .in_table(member.name())
    };
    layout.key = positions(&layout, member.captured().layout.key_names()).ok_or_else(changed)?;
    let numbered = |prefix, count| (1..=count).map(move |number| format!("{prefix}{number}"));
    let names = numbered('k', layout.key.len()).chain(SHADOW_COLUMNS.map(String::from));
    let names = names.chain(numbered('c', member.counters.len())).chain([SHADOW_MESSAGE.into()]);
    let columns =
        names.map(|name| member.shadow_table.as_ref()?.column(&name).cloned()).collect::<Option<_>>();
    Ok(Shadowed {
        name: member.name().clone(),
        codec: project.connector(&member.server)?.codec(),
        counters: positions(&layout, member.counters.iter().map(String::as_str)).ok_or_else(changed)?,
        shadow: Layout { key: (0..layout.key.len()).collect(), columns: columns.ok_or_else(changed)? },
        layout,
    })
}

/// One leg and one lane for each of `routes`, which all lead to `site`.
pub fn bind(
    project: &Project,
    plan: &Plan,
    routes: &[&Route],
    site: &mut Site,
) -> Result<(Vec<Leg>, Vec<Lane>)> {
    let (mut legs, mut lanes) = (Vec::new(), Vec::new());
    for route in routes {
        let (from, to, mut findings) = (&plan.members[route.from], &plan.members[route.to], Vec::new());
        let mapping = mapping(project, plan, route, &mut findings)?;
        refusal(&findings)?;
        let table = shadowed(project, to, mapping.target.clone())?;
        let binding = site.peer.bind(Destination { table: to.name(), layout: &table.layout })?;
        let shadow_handle = site.peer.bind(Destination { table: &to.shadow, layout: &table.shadow })?.handle;
        let stamped = Layout { key: (0..table.shadow.key.len() + 2).collect(), ..table.shadow.clone() };
        let stamped_handle = site.peer.bind(Destination { table: &to.shadow, layout: &stamped })?.handle;
        let plain = to
            .captured()
            .table
            .indexes
            .iter()
            .filter(|index| index.unique && !index.partial && !index.prefixed);
        let mut uniques: Vec<_> =
            plain.filter_map(|index| positions(&table.layout, index.columns()?)).collect();
        uniques.extend(positions(&table.layout, to.captured().table.key.iter().map(String::as_str)));
        uniques
            .retain(|columns| !columns.is_empty() && !table.layout.key.iter().all(|at| columns.contains(at)));
        let (source, key) =
            (shadowed(project, from, from.captured().layout.clone())?, table.layout.key.clone());
        let same_type =
            |(&a, &b): (&usize, &usize)| source.layout.columns[a].native == table.layout.columns[b].native;
        lanes.push(Lane {
            handle: binding.handle,
            shadow_handle,
            stamped_handle,
            can_presume: table.layout.key_names().eq(&to.captured().table.key),
            uniques,
            references: Vec::new(),
            splits_updates: !binding.fires_triggers && !mapping.has_own_columns,
            keeps_spelling: from.captured().table.engine == to.captured().table.engine
                && source.layout.key.iter().zip(&mapping.target.key).all(same_type),
            generates_key: plan.generates_key(to.group),
            table,
        });
        legs.push(Leg {
            is_alike: mapping.is_identity && source.layout.key == key,
            source,
            shadow: from.shadow.clone(),
            spelling: Spelling::new(&mapping, &[]),
            mapping,
            key,
        });
    }
    let by_name: HashMap<_, _> =
        routes.iter().enumerate().map(|(at, it)| (plan.members[it.to].name(), at)).collect();
    for (at, route) in routes.iter().enumerate() {
        let keys = plan.members[route.to].captured().table.foreign_keys.iter();
        lanes[at].references =
            keys.filter_map(|key| reference(key, &lanes, at, *by_name.get(&key.parent)?)).collect();
        let leads_to_key = |it: &Reference| it.parent_columns == lanes[it.parent].table.layout.key;
        let has_tombstones = lanes[at].references.iter().all(leads_to_key);
        lanes[at].can_presume &= has_tombstones;
    }
    Ok((legs, lanes))
}

fn reference(key: &ForeignKey, lanes: &[Lane], child: usize, parent: usize) -> Option<Reference> {
    let [own, theirs] = [child, parent].map(|at| &lanes[at].table.layout);
    let columns = positions(own, key.columns.iter().map(String::as_str))?;
    let mut pairs: Vec<_> =
        columns.into_iter().zip(positions(theirs, key.parent_columns.iter().map(String::as_str))?).collect();
    pairs.sort_by_key(|(_, column)| theirs.key.iter().position(|at| at == column));
    let (columns, parent_columns): (Vec<usize>, _) = pairs.into_iter().unzip();
    let may_be_null = columns.iter().all(|&at| own.columns[at].nullable);
    Some(Reference {
        columns,
        parent,
        parent_columns,
        sets_null: key.on_delete == ReferentialAction::SetNull && may_be_null,
    })
}

impl Leg {
    /// A source's row in the target's terms. It may hold nothing but its key.
    pub fn map_row(&self, row: &[u8], arena: &mut Bump) -> Result<Bytes> {
        arena.reset();
        let mapped = self.mapping.map_change(
            Change::Delete { old: Row(row) },
            &Context::default(),
            arena,
            &mut Vec::new(),
        );
        Ok(mapped
            .map_err(|error| error.in_table(&self.source.name))?
            .expect("no map filters")
            .subject()
            .0
            .into())
    }

    /// The key, and the row if there is one, in the target's terms.
    pub fn map(&self, key: Bytes, row: Option<Bytes>, arena: &mut Bump) -> Result<(Bytes, Option<Bytes>)> {
        if self.is_alike {
            return Ok((key, row));
        }
        let is_whole = row.is_some();
        let mapped = self.map_row(&row.unwrap_or_else(|| self.source.row_of(&key)), arena)?;
        Ok((crate::cells::pick(&mapped, &self.key), is_whole.then_some(mapped)))
    }

    pub fn map_write(&self, mut write: Write, arena: &mut Bump) -> Result<Write> {
        let row = if let Image::Row(row) = &mut write.image { Some(std::mem::take(row)) } else { None };
        let (key, row) = self.map(write.key, row, arena)?;
        Ok(Write { key, image: row.map_or(write.image, Image::Row), ..write })
    }
}
