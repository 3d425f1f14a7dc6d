//! Noticing that the source has given out numbers. Its change log does not show that, and the
//! application may put them anywhere: on an invoice, or into another database.

use std::collections::{BTreeMap, BTreeSet};

use wakeline_core::contract::{Handover, NamedSequence};
use wakeline_core::{Result, Stop, TableName};

use super::counters::{is_free, unreadable};
use crate::subscription::Subscription;
use crate::subscription::plan::Route;

/// The source's counters that a cutover carries over.
pub struct Tally<'a> {
    subscription: &'a Subscription<'a>,
    source: Box<dyn Handover>,
    /// The sequences that no column owns, and that the target has or will get.
    free: BTreeSet<TableName>,
    /// Their next values at the last reading.
    last: BTreeMap<String, Option<i128>>,
}

impl<'a> Tally<'a> {
    pub fn new(subscription: &'a Subscription<'a>, stop: &Stop) -> Result<Self> {
        let spec = subscription.spec;
        let mut source = subscription.open_handover(&spec.source, stop)?;
        let mut target = subscription.open_handover(&spec.target, stop)?;
        let own = source.sequences().map_err(|error| error.on_server(&spec.source))?;
        let others = subscription.on_target(target.sequences())?;
        let (traits, ends) = (subscription.connectors()?[0].traits(), (source.identity(), target.identity()));
        let is_carried = |sequence: &NamedSequence| {
            let name = subscription.name_on_target(&sequence.name, None, ends);
            is_free(sequence, traits, ends.0)
                && (subscription.takes_all() || others.iter().any(|it| it.name == name))
        };
        let free = own.into_iter().filter(is_carried).map(|sequence| sequence.name).collect();
        Ok(Self { subscription, source, free, last: BTreeMap::new() })
    }

    /// Says which has moved since the last reading, if any has.
    pub fn read(&mut self, routes: &[Route]) -> Result<Option<String>> {
        let now =
            self.next_values(routes).map_err(|error| error.on_server(&self.subscription.spec.source))?;
        let last = std::mem::replace(&mut self.last, now);
        let moved = self.last.iter().find(|&(name, next)| last.get(name).is_some_and(|last| last != next));
        Ok(moved.map(|(name, _)| format!("{name} gave out a number")))
    }

    fn next_values(&mut self, routes: &[Route]) -> Result<BTreeMap<String, Option<i128>>> {
        let (mut values, mut used) = (BTreeMap::new(), BTreeSet::new());
        for route in routes.iter().filter(|route| route.mapping.ccd.is_none()) {
            let table = &route.source.captured.table;
            for generator in self.source.generators(table).map_err(|error| unreadable(error, table))? {
                if generator.sequence.is_empty() {
                    let name = format!("the counter of {}.{}", table.name, generator.column);
                    values.insert(name, Some(generator.issues.first));
                }
                used.insert(generator.sequence);
            }
        }
        let mut sequences = self.source.sequences()?;
        sequences.retain(|it| used.contains(&it.sql) || self.free.contains(&it.name));
        values.extend(sequences.iter().map(|it| (format!("sequence {}", it.name), it.next)));
        Ok(values)
    }
}
