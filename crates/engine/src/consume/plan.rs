//! Deciding where a topic's tables stand, and what must be done before they are fed. Planning changes nothing.

use std::ops::Range;

use wakeline_core::contract::{Blueprint, Destination, Peer};
use wakeline_core::{Error, Finding, Result, SideEffect, Table};
use wakeline_debezium::marks::Start;

use super::Consumer;
use super::cursor::{Cursor, Mark};
use super::store::{TableRecord, TopicRecord};
use super::topic::{Outlet, Resolved, Topic, hindrance, within};
use crate::model::Existing;
use crate::subscription::or_finding;

/// Where a topic is read from when its tables are to hold nothing from before.
pub struct Beginning {
    pub offsets: Vec<i64>,
    pub floor: Mark,
    pub keeps_rows: bool,
}

impl Beginning {
    pub fn new(start: Option<&Start>, kept: &[Range<i64>], keeps_rows: bool) -> Self {
        let offset = |(at, kept): (usize, &Range<i64>)| {
            // A partition that the snapshot does not use has nothing that is needed.
            let needed = start.map_or(Some(0), |start| start.offsets.get(at).copied()).unwrap_or(kept.start);
            if keeps_rows { needed.max(kept.start) } else { needed }
        };
        let floor = start.map(|start| Mark::at(start.stamp)).unwrap_or_default();
        Self { offsets: kept.iter().enumerate().map(offset).collect(), floor, keeps_rows }
    }

    /// Fails unless all from here on is still kept.
    pub fn prove(&self, topic: &Topic, kept: &[Range<i64>]) -> Result<()> {
        self.offsets.iter().zip(kept).zip(0..).try_for_each(|((&offset, kept), number)| {
            Cursor::new(offset, Mark::default())
                .resumption(kept)
                .map(drop)
                .map_err(|it| topic.gap(number, &it))
        })
    }
}

impl Topic {
    pub fn gap(&self, partition: u32, error: &Error) -> Error {
        let error = within(format_args!("topic {}, partition {partition}", self.name), error);
        error.in_table(&self.outlets[0].name).with_fix(match self.form.is_marked {
            true => "run `wakeline resync` for the table where it is published, and then start again here",
            false => {
                "have Debezium take a new snapshot; empty the table, run `wakeline teardown`, and start with \
                 existing = \"merge\", which begins with the oldest message that is kept"
            }
        })
    }
}

pub struct Plan {
    /// Set where the topic is new, or one of its tables needs all its rows again.
    pub beginning: Option<Beginning>,
    /// Only with a beginning: one for each outlet, with the DDL for a missing table.
    pub tables: Vec<(Resolved, Option<Blueprint>)>,
    pub findings: Vec<Finding>,
}

impl Plan {
    pub fn make(
        consumer: Consumer<'_>,
        topic: &Topic,
        (record, start, kept): (Option<&TopicRecord>, Option<&Start>, &[Range<i64>]),
        peer: &mut dyn Peer,
    ) -> Result<Self> {
        let mut plan = Self { beginning: None, tables: Vec::new(), findings: Vec::new() };
        let (mut looks, mut void) = (Vec::new(), record.is_none().then_some(None));
        for outlet in &topic.outlets {
            let mut found = Vec::new();
            let resolved = Resolved::new(consumer, outlet, &topic.form, &mut found);
            plan.add(outlet, found);
            let Some(resolved) = resolved else { return Ok(plan) };
            let table = peer.describe_one(&outlet.name)?;
            if let Some(record) = record {
                let cause =
                    void_cause(record.tables.get(&outlet.name.to_string()), &resolved, table.as_ref());
                void = void.or(cause.map(|cause| Some(format!("{} {cause}", outlet.name))));
            }
            looks.push((outlet, resolved, table));
        }
        let Some(void) = void else { return Ok(plan) };
        let keeps_rows = consumer.spec.existing == Some(Existing::Merge) && void.is_none();
        for (outlet, resolved, table) in looks {
            let mut found = Vec::new();
            if table.is_some() && !or_finding(peer.is_empty(&outlet.name), &mut found)?.unwrap_or(true) {
                found.extend(objection(consumer, &resolved, void.as_deref()));
            }
            let blueprint = examine(consumer, outlet, &resolved, table, peer, &mut found)?;
            consumer.subscription().judge_side_effects(
                &mut found,
                &peer.identity().default_schema,
                |_, it| it == SideEffect::UnseenTriggers && record.is_some(),
            );
            plan.add(outlet, found);
            plan.tables.push((resolved, blueprint));
        }
        let beginning = Beginning::new(start, kept, keeps_rows);
        plan.findings.extend(beginning.prove(topic, kept).err().as_ref().map(Finding::from));
        plan.beginning = Some(beginning);
        Ok(plan)
    }

    fn add(&mut self, outlet: &Outlet, findings: Vec<Finding>) {
        self.findings.extend(findings.into_iter().map(|finding| finding.in_table(&outlet.name)));
    }
}

/// Why the stored offsets do not say what a table holds, if they do not.
fn void_cause(
    record: Option<&TableRecord>,
    resolved: &Resolved,
    table: Option<&Table>,
) -> Option<&'static str> {
    let (Some(record), Some(table)) = (record, table) else { return Some("is new") };
    // In a database that was dumped and restored as a whole, each table is another one but has its rows.
    let [then, now] =
        [&record.incarnation, &table.incarnation].map(|incarnation| incarnation.split_once('/'));
    if then.zip(now).is_some_and(|(then, now)| then.0 == now.0 && then.1 != now.1) {
        return Some("is not the table that was fed");
    }
    (record.map != resolved.projection.marks).then_some("has another map now")
}

/// To a table that holds rows.
fn objection(consumer: Consumer<'_>, resolved: &Resolved, void: Option<&str>) -> Option<Finding> {
    let fix = "have its rows replaced with existing = \"replace\" (--existing replace), or drop or empty it";
    match (consumer.spec.existing, void) {
        (Some(Existing::Replace), _) => None,
        (_, Some(cause)) => {
            Some(Finding::error(format!("the topic must be applied anew, because {cause}"), fix))
        }
        (Some(Existing::Merge), _) if resolved.outline.key.is_empty() => {
            Some(Finding::error("the table holds rows, and without a key none can be merged", fix))
        }
        (Some(Existing::Merge), _) => None,
        _ => {
            Some(Finding::error("the table already holds rows", format!("{fix}; \"merge\" writes over them")))
        }
    }
}

/// Returns the DDL for a table that is missing.
fn examine(
    consumer: Consumer<'_>,
    outlet: &Outlet,
    resolved: &Resolved,
    table: Option<Table>,
    peer: &mut dyn Peer,
    findings: &mut Vec<Finding>,
) -> Result<Option<Blueprint>> {
    let Resolved { projection, outline, form, .. } = resolved;
    if table.is_none() && !form.is_declared {
        findings.push(Finding::error(
            "the table is missing, and events without a schema block do not give its types",
            "create it with the source's types, or set the connector's value.converter.schemas.enable",
        ));
        return Ok(None);
    }
    let needs_design = table.is_none() || !projection.types.is_empty();
    let designed =
        needs_design.then(|| or_finding(peer.design(&outlet.name, outline), findings)).transpose()?.flatten();
    let Some(table) = table else {
        let Some(blueprint) = designed else { return Ok(None) };
        findings.extend(
            blueprint
                .notes
                .iter()
                .map(|it| Finding::warning(it, "create the table yourself if that matters")),
        );
        resolved.mapping(consumer, projection, &blueprint.table, findings);
        findings.extend(peer.check(&[&blueprint], &[])?);
        return Ok(Some(blueprint));
    };
    findings.extend(designed.iter().flat_map(|it| projection.check_types(&it.table, &table)));
    let mapping = resolved.mapping(consumer, projection, &table, findings);
    if !findings.iter().any(Finding::is_error) {
        let destination = Destination { table: &table.name, layout: &mapping.target };
        findings.extend(hindrance(&peer.bind(destination)?));
        findings.extend(peer.check(&[], &[destination])?);
    }
    Ok(None)
}
