//! Comparing at rest where the source is a set of unload files.
//!
//! The source's state is the last unload that was taken. A newer file may be half written, or have been
//! refused, so what differs only from that is no damage: it is pending.

use std::collections::HashSet;

use wakeline_core::{ErrorKind, Result, Stop};

use super::MOST_KEYS;
use super::feeder::Feeder;
use super::looks::Looked;
use crate::subscription::Subscription;
use crate::subscription::compare::Comparison;

impl Subscription<'_> {
    /// Returns false, and leaves the reports alone, unless the feeder stands at the last unload that was taken.
    pub(super) fn look_at_unloads(
        &self,
        feeder: &Feeder<'_>,
        tables: &mut [Looked<'_>],
        cancel: &Stop,
    ) -> Result<bool> {
        let (server, source) = (&self.spec.source, self.connectors()?[0].traits());
        let Some(place) = feeder.place.as_ref().filter(|_| source.compares_files) else {
            return Ok(false);
        };
        let [files, target] = self.view_both()?;
        let names = Vec::from_iter(tables.iter().map(|table| table.subject.source.clone()));
        let taken = match self.project.open_source(server, &place.capture)?.snapshot(&names) {
            Ok((position, taken)) if position.offset == place.offset() => taken,
            Err(error) if error.kind() == ErrorKind::Stopped => return Err(error),
            _ => return Ok(false),
        };
        for Looked { subject, comparison, .. } in tables {
            let (mut damaged, mut newest) = (HashSet::new(), Comparison::default());
            subject.compare(&self.views([&*taken, &*target], cancel), comparison, |difference| {
                damaged.extend((damaged.len() < MOST_KEYS).then_some(difference.key));
                Ok(true)
            })?;
            let views = self.views([&*files, &*target], cancel);
            match subject.compare(&views, &mut newest, |difference| Ok(!damaged.contains(&difference.key))) {
                Ok(_) => (comparison.pending, comparison.pending_keys) = (newest.differing, newest.keys),
                Err(error) if matches!(error.kind(), ErrorKind::Data | ErrorKind::Setup) => {
                    let note =
                        if damaged.is_empty() { &mut comparison.problem } else { &mut comparison.remark };
                    *note = Some(format!("the newest unload cannot be read: {}", error.cause()));
                }
                Err(error) => return Err(error),
            }
        }
        Ok(true)
    }
}
