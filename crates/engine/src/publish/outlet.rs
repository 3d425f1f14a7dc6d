//! From the rows of one version of a table to the messages of its topic.

use std::collections::BTreeMap;

use wakeline_core::contract::{Captured, Content};
use wakeline_core::{Change, Finding, Layout, Result, Table};
use wakeline_debezium::marks::{Description, Entry, Stamp};
use wakeline_debezium::{Envelope, Event, TopicEncoder, topic, with_computed};

use super::Publication;
use super::plan::Route;
use super::record::Standing;
use super::wire::Wire;
use crate::project::short_hash;
use crate::subscriber::Subscriber;
use crate::subscription::Mapping;

/// What a session keeps of a topic from one event to the next.
#[derive(Clone, Copy, Default)]
pub struct Lane {
    pub standing: Standing,
    /// Of its last event.
    pub stamp: Stamp,
    /// As many as it had at its snapshot. With others, a key's events would part ways.
    pub partitions: u32,
    /// Whether its readers may hold rows, even if the topic has been made again since.
    pub has_past: bool,
    /// The changes that `status` does not show yet.
    pub unreported: u64,
    /// Rises whenever the table turns out to be other than it was thought to be.
    pub revision: u64,
    /// How often another Wakeline has written to it.
    pub intrusions: u32,
}

pub struct Outlet {
    /// Its route's place among the routes, lanes and topics.
    pub lane: usize,
    pub mapping: Mapping,
    pub encoder: TopicEncoder,
    pub description: Entry,
    tombstones: bool,
}

impl Outlet {
    /// For rows in `layout`, unless the map does not fit them.
    pub fn new(
        publication: Publication<'_>,
        (lane, route): (usize, &Route),
        layout: &Layout,
        default_schema: &str,
    ) -> Result<Option<Self>> {
        let (from, present) = (publication.project.connector(publication.source())?, &route.source.captured);
        let (source, mut findings) = (as_it_was(present, layout), Vec::new());
        let projection = publication.project(&source, route.map, &mut findings);
        if findings.iter().any(Finding::is_error) {
            return Ok(None);
        }
        let codec = match projection.outputs.iter().any(|output| output.program().is_some()) {
            true => with_computed(from.traits().engine, from.codec()),
            false => from.codec(),
        };
        let (mapping, table) = Mapping::for_events((&source, &projection, &route.name), from, codec);
        let (settings, topic, default_schema) =
            (publication.settings(), route.topic.clone(), default_schema.into());
        let description =
            Description { topic, default_schema, table, precise_decimals: settings.form().precise };
        let encoder = TopicEncoder::new(&description, &mapping.target, codec, settings.form());
        let (description, tombstones) =
            (Entry::Description(description), settings.tombstones.unwrap_or(true));
        Ok(Some(Self { lane, mapping, encoder, description, tombstones }))
    }

    /// A hash of all that decides a key's bytes, other than its values.
    pub fn key_mark(&self) -> String {
        let schema = String::from_utf8_lossy(self.encoder.key_schema());
        short_hash(&Vec::from_iter(self.mapping.target.key_names().chain([&*schema])))
    }

    /// See [`TopicRecord::marks`](super::record::TopicRecord::marks).
    pub fn marks(&self, publication: Publication<'_>, route: &Route) -> BTreeMap<String, String> {
        let form = publication.settings().form();
        let own = [
            ("schemas", form.schemas.to_string()),
            ("decimals", form.precise.to_string()),
            ("key", self.key_mark()),
        ];
        route.projection.marks.clone().into_iter().chain(own.map(|(key, mark)| (key.into(), mark))).collect()
    }

    /// For a change that has been mapped.
    #[inline]
    pub fn send_change(&mut self, change: Change<'_>, to: &mut Way<'_, '_>) -> Result<()> {
        let mut events = Event::of(change, &self.mapping.target.key);
        let (first, second) = (events.next().expect("each change has an event"), events.next());
        self.send(first, second, to)?;
        second.map_or(Ok(()), |second| self.send(second, Some(first), to))
    }

    /// Gives the event the number after its lane's last.
    #[inline]
    pub fn send(&mut self, event: Event<'_>, partner: Option<Event<'_>>, to: &mut Way<'_, '_>) -> Result<()> {
        let (at, Way { envelope, lane, wire }) = (self.lane, to);
        lane.stamp.number += 1;
        let sent = self.encoder.write(
            (envelope, lane.stamp),
            (event, partner),
            self.tombstones,
            |key, value, headers| {
                let partition = key.map_or(0, |key| topic::partition(key, lane.partitions));
                wire.send(at, partition, Content { key, value, headers })
            },
        );
        // A producer's fault may be an earlier message's.
        sent.map_err(|error| match event.subject().filter(|_| wire.is_connected()) {
            Some(row) => (error.at_key(self.encoder.table.show_key(row)))
                .with_fix("correct it on the source, and run `wakeline resync` for the table"),
            None => error,
        })
    }
}

/// What an event passes on its way out.
pub struct Way<'a, 'b> {
    pub envelope: &'a mut Envelope,
    pub lane: &'a mut Lane,
    pub wire: &'a mut Wire<'b>,
}

/// The table when its rows had `layout`.
fn as_it_was(present: &Captured, layout: &Layout) -> Captured {
    if layout.difference(&present.layout).is_none() {
        return present.clone();
    }
    let is_unsent = |name: &str| present.layout.names().chain(layout.names()).all(|sent| sent != name);
    let unsent = present.table.columns.iter().filter(|column| is_unsent(&column.name));
    let table =
        Table { columns: layout.columns.iter().chain(unsent).cloned().collect(), ..present.table.clone() };
    Captured { table, layout: layout.clone(), all_columns: present.all_columns }
}
