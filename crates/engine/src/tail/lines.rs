//! From the log's entries to lines, for the tables that a tail asks for.

use std::collections::BTreeMap;
use std::sync::Arc;

use wakeline_core::contract::Codec;
use wakeline_core::{Registration, Result, TableName};
use wakeline_debezium::{Envelope, Event, Server, TableEncoder};
use wildmatch::WildMatch;

use super::Tail;
use crate::capture::Link;
use crate::status::TableState;
use crate::subscriber::Subscriber;
use crate::survey::Selection;

pub struct Lines {
    pub envelope: Envelope,
    /// Whole lines that have yet to be sent.
    pub text: Vec<u8>,
    codec: &'static dyn Codec,
    patterns: Vec<WildMatch>,
    default_schema: String,
    /// Each selected table's place in the status.
    selected: BTreeMap<TableName, usize>,
    /// Each registration version that has been met, by its address.
    versions: foldhash::HashMap<*const Registration, Version>,
}

struct Version {
    /// Also keeps its address from being used again.
    registration: Arc<Registration>,
    /// `None` for a table that only an earlier run asked for.
    encoder: Option<TableEncoder>,
    unreported: u64,
}

impl Lines {
    pub fn new(tail: Tail<'_>, selection: &Selection) -> Result<Self> {
        let (connector, database) = (tail.project.connector(tail.source())?, &selection.identity.name);
        Ok(Self {
            envelope: Envelope::new(Server { engine: connector.traits().engine, name: database, database }),
            text: Vec::new(),
            codec: connector.codec(),
            patterns: tail.state.spec.tables.iter().map(|tables| WildMatch::new(tables)).collect(),
            default_schema: selection.identity.default_schema.clone(),
            selected: BTreeMap::new(),
            versions: foldhash::HashMap::default(),
        })
    }

    pub fn select(&mut self, selection: &Selection, link: &Link<'_>) {
        let names = || selection.tables.iter().map(|(table, _)| &table.captured.table.name);
        link.show_tables(names().map(|name| name.relative_to(&self.default_schema)), |_, shown| {
            shown.state = TableState::Live
        });
        self.selected = names().cloned().zip(0..).collect();
        self.versions.retain(|_, version| version.encoder.is_some());
    }

    /// A pattern also asks for what was captured of a table that has since been dropped.
    fn wants(&self, table: &TableName) -> bool {
        self.selected.contains_key(table)
            || [table.to_string(), table.relative_to(&self.default_schema)]
                .iter()
                .any(|name| self.patterns.iter().any(|pattern| pattern.matches(name)))
    }

    /// Adds the events of one change.
    #[inline]
    pub fn add<'a>(
        &mut self,
        registration: &Arc<Registration>,
        events: impl IntoIterator<Item = Event<'a>>,
    ) -> Result<()> {
        let address = Arc::as_ptr(registration);
        let version = match self.versions.get_mut(&address) {
            Some(version) => version,
            None => {
                let Registration { table, layout, .. } = &**registration;
                let encoder = self.wants(table).then(|| TableEncoder::new(table, layout, self.codec));
                let version = Version { registration: registration.clone(), encoder, unreported: 0 };
                self.versions.entry(address).or_insert(version)
            }
        };
        let Some(encoder) = &mut version.encoder else { return Ok(()) };
        for event in events {
            self.envelope.write(encoder, event, &mut self.text)?;
            self.text.push(b'\n');
        }
        version.unreported += 1;
        Ok(())
    }

    /// Passes on the counts of changes, and the encoders' warnings.
    pub fn report(&mut self, link: &Link<'_>) {
        for version in self.versions.values_mut().filter(|version| version.unreported > 0) {
            let changes = std::mem::take(&mut version.unreported);
            if let Some(&at) = self.selected.get(&version.registration.table) {
                link.tables.lock()[at].changes += changes;
            }
            for warning in version.encoder.iter_mut().flat_map(TableEncoder::take_warnings) {
                tracing::warn!("{}: {warning}", link.name());
            }
        }
    }
}
