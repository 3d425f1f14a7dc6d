//! The way from one form of a topic's messages into one target table.

use std::sync::Arc;

use bumpalo::Bump;
use wakeline_core::contract::{Destination, Peer};
use wakeline_core::{Change, Column, Context, Error, ErrorKind, Layout, Result, Row, Type};
use wakeline_debezium::marks::Stamp;
use wakeline_debezium::read::{Form, Op};

use super::Consumer;
use super::intake::Event;
use super::settle::settle;
use super::store::overtaken;
use super::topic::{Outlet, Resolved, hindrance};
use super::waiting::Waiting;
use crate::subscriber::refusal;
use crate::subscription::{Action, Item, Mapping, Projection, Route, Writer, counterpart};
use crate::survey::Surveyed;

/// After a fold has failed, so many batches do not try one.
const WARY_BATCHES: u32 = 8;

pub struct Lane {
    pub topic: String,
    pub form: Arc<Form>,
    /// For a table with a key its mapping has no filter.
    pub route: Route,
    filter: Option<Mapping>,
    writer: Writer,
    /// Finds rows without fetching more than their keys.
    pub key_handle: usize,
    /// Whether nobody could tell an update from a delete and an insert.
    pub splits_updates: bool,
    wary: u32,
}

/// A change in the target's terms.
#[derive(Clone, Copy)]
pub struct Deed<'a> {
    pub partition: u32,
    pub change: Change<'a>,
    pub legacy: Option<Legacy>,
}

/// A half of a key change, with the stamp that both know it by.
#[derive(Clone, Copy)]
pub enum Legacy {
    Leaves(Stamp),
    Takes(Stamp),
}

impl Lane {
    /// No transaction may be open.
    pub fn new(
        consumer: Consumer<'_>,
        (topic, outlet): (&str, &Outlet),
        resolved: Resolved,
        peer: &mut dyn Peer,
    ) -> Result<Self> {
        let (table, mut findings) = (peer.describe_one(&outlet.name)?.ok_or_else(overtaken)?, Vec::new());
        let (whole, is_keyed) = (&resolved.projection, !resolved.outline.key.is_empty());
        if resolved
            .form
            .untyped
            .iter()
            .filter_map(|name| counterpart(whole.name_of(name)?, &table))
            .next()
            .is_some()
        {
            return Err(Error::new(ErrorKind::Transient, "the table has gained a column"));
        }
        let projection = Projection { filter: whole.filter.clone().filter(|_| !is_keyed), ..whole.clone() };
        let mut mapping = resolved.mapping(consumer, &projection, &table, &mut findings);
        refusal(&findings)?;
        let filter = (is_keyed && whole.filter.is_some())
            .then(|| resolved.mapping(consumer, whole, &table, &mut findings));
        let columns: Vec<_> =
            mapping.target.key.iter().map(|&at| mapping.target.columns[at].clone()).collect();
        let keys = Layout { key: (0..columns.len()).collect(), columns };
        let binding = peer.bind(Destination {
            table: &table.name,
            layout: if is_keyed { &keys } else { &mapping.target },
        })?;
        refusal(&hindrance(&binding))?;
        let splits_updates = !binding.fires_triggers && !mapping.has_own_columns;
        // After compaction or a repeated snapshot an insert may find its row, so a later delete must not
        // cancel it. Updates stay updates all the same, as they need not hold the whole row.
        let Resolved { form, mut captured, outline, .. } = resolved;
        captured.table.net_changes = is_keyed;
        mapping.has_own_columns |= is_keyed;
        let (status, condense, history) = Default::default();
        let source = Surveyed {
            name: topic.into(),
            status,
            condense,
            accepts_lost_cascades: false,
            captured,
            history,
        };
        let (source, projection, outline, record) =
            (source.into(), projection.into(), outline.into(), outlet.name.to_string());
        let route = Route { source, table, record, projection, outline, mapping, action: Action::Follow };
        let writer = Writer::new(peer, std::slice::from_ref(&route))?;
        Ok(Self {
            topic: topic.into(),
            form,
            route,
            filter,
            writer,
            key_handle: binding.handle,
            splits_updates,
            wary: 0,
        })
    }

    pub fn handle(&self) -> usize {
        self.writer.binding(0).handle
    }

    pub fn layout(&self) -> &Layout {
        &self.route.mapping.target
    }

    /// Whether the target's column takes values for equal that the source tells apart, like `a` and `A`, or 1.0 and 1.00.
    pub fn has_spellings(&self, column: &Column) -> bool {
        let keeps_numbers = matches!(column.canonical, Type::Any | Type::Decimal(None));
        column.lenient_equality || keeps_numbers && self.form.table.engine == self.route.table.engine
    }

    /// Writes events of its form, and returns how many found the target other than the source had been.
    pub fn write(
        &mut self,
        events: &[Event],
        rows: &[u8],
        peer: &mut dyn Peer,
        waiting: &mut Waiting,
    ) -> Result<u64> {
        let (arena, mut scratch, mut deeds) = (Bump::new(), Vec::new(), Vec::with_capacity(events.len()));
        let anew = events.iter().rposition(|event| event.begins_anew);
        if anew.is_some() {
            self.writer.clear(peer, vec![0])?;
        }
        for event in &events[anew.unwrap_or(0)..] {
            deeds.extend(self.map(event, rows, &arena, &mut scratch)?);
        }
        fn item<'a>(deed: &Deed<'a>) -> Item<'a> {
            Item { route: 0, transaction: 0, change: deed.change, origin: None }
        }
        if self.layout().key.is_empty() {
            self.writer.write_items(
                peer,
                std::slice::from_ref(&self.route),
                deeds.iter().map(item).collect(),
            )?;
            return Ok(self.writer.take_tallies().iter().map(|tally| tally.drift).sum());
        }
        self.wary = self.wary.saturating_sub(1);
        if self.may_fold(&deeds, waiting) {
            if self.writer.write_folded(peer, &deeds.iter().map(item).collect::<Vec<_>>())? {
                return Ok(0);
            }
            self.wary = WARY_BATCHES;
        }
        let drift = settle(self, &deeds, peer, waiting)?;
        Ok(if self.form.is_marked && self.filter.is_none() { drift } else { 0 })
    }

    /// Whether the counts of the rows that statements touch prove them right.
    fn may_fold(&self, deeds: &[Deed<'_>], waiting: &Waiting) -> bool {
        let is_plain = |deed: &Deed<'_>| {
            deed.legacy.is_none() && !matches!(deed.change, Change::Insert { new } if !new.is_whole())
        };
        self.wary == 0
            && self.filter.is_none()
            && !self.layout().key.iter().any(|&at| self.has_spellings(&self.layout().columns[at]))
            && deeds.iter().all(is_plain)
            && (waiting.is_empty() || !deeds.iter().any(|deed| waiting.has(self, deed.change.subject())))
    }

    /// With a key, what a row was before is not needed: it is on the target just if it passes the filter now.
    #[inline]
    fn map<'a>(
        &self,
        event: &Event,
        rows: &'a [u8],
        arena: &'a Bump,
        scratch: &mut Vec<u8>,
    ) -> Result<Option<Deed<'a>>> {
        let reading = &event.reading;
        let [old, new] =
            [&reading.before, &reading.after].map(|range| range.clone().map(|range| Row(&rows[range])));
        let context =
            Context { time: reading.committed, transaction: reading.transaction, ..Context::default() };
        let change = match (new, &self.filter) {
            (None, _) => Change::Delete { old: old.expect("an event has a row") },
            (Some(new), Some(filter)) if !filter.passes(new, &context)? => Change::Delete { old: new },
            (Some(new), _) if reading.op == Op::Update => Change::Update { old, new },
            (Some(new), _) => Change::Insert { new },
        };
        let legacy = reading.handover.map(if new.is_some() { Legacy::Takes } else { Legacy::Leaves });
        let mapped = self.route.mapping.map_change(change, &context, arena, scratch)?;
        Ok(mapped.map(|change| Deed { partition: event.partition, change, legacy }))
    }
}
