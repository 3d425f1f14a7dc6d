//! `quarantine`, `quarantine retry` and `quarantine drop`.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use wakeline_core::{Error, ErrorKind, Result, Stop};

use super::choice::Share;
use super::{Choice, Venue};
use crate::{Project, Quarantined, Settlement};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct QuarantineOrder {
    #[serde(flatten)]
    pub choice: Choice,
    /// As the list shows them; all if empty.
    pub keys: Vec<String>,
    /// Without one, the changes are only listed.
    pub settlement: Option<Settlement>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct QuarantineReport {
    /// How many changes were chosen.
    pub found: usize,
    /// Those that are in quarantine now.
    pub changes: Vec<Quarantined>,
}

impl Project {
    pub(super) fn quarantine(
        &self,
        order: &QuarantineOrder,
        venue: Venue,
        cancel: &Stop,
    ) -> Result<QuarantineReport> {
        if order.settlement.is_none() && self.chosen_consumer(&order.choice).is_some() {
            return Ok(QuarantineReport::default());
        }
        let shares = self.shares(&order.choice)?;
        let list = |(subscription, tables): &Share<'_>| -> Result<_> {
            let mut changes = subscription.quarantined()?;
            changes.retain(|(table, _)| tables.as_ref().is_none_or(|tables| tables.contains(table)));
            Ok(changes)
        };
        let is_chosen = |change: &Quarantined| order.keys.is_empty() || order.keys.contains(&change.key);
        let mut found = Vec::new();
        for share in &shares {
            let chosen: Vec<_> = list(share)?.into_iter().filter(|(_, change)| is_chosen(change)).collect();
            found.extend((!chosen.is_empty()).then_some((share, chosen)));
        }
        let changes: Vec<Quarantined> =
            found.iter().flat_map(|(_, chosen)| chosen).map(|(_, it)| it.clone()).collect();
        if let Some(key) = order.keys.iter().find(|&key| changes.iter().all(|change| change.key != *key)) {
            return Err(Error::new(
                ErrorKind::Usage,
                format_args!("no change to the key {key} is in quarantine"),
            )
            .with_fix("write the key as `wakeline quarantine` lists it"));
        }
        let Some(settlement) = order.settlement else {
            return Ok(QuarantineReport { found: changes.len(), changes });
        };
        if settlement == Settlement::Drop && order.choice.tables.is_empty() {
            order.keys.iter().try_for_each(|key| require_one_table(key, &changes))?;
        }
        let runs = found.iter().map(|((subscription, _), ..)| subscription.name.to_owned()).collect();
        self.attended(venue, runs, || {
            let mut report = QuarantineReport { found: changes.len(), changes: Vec::new() };
            for (share @ (subscription, _), chosen) in &found {
                let row = |(table, change): &(String, Quarantined)| (table.clone(), change.key.clone());
                let back = self.reviving(subscription.name, venue, || {
                    subscription.settle(settlement, chosen.iter().map(row).collect(), cancel)
                })?;
                let left = list(share)?.into_iter().filter(|change| back.contains(&row(change)));
                report.changes.extend(left.map(|(_, change)| change));
            }
            Ok(report)
        })
    }
}

/// Whoever names a key means one row, and many tables have an `id=7`.
fn require_one_table(key: &str, changes: &[Quarantined]) -> Result<()> {
    let tables: BTreeSet<&str> = changes.iter().filter(|it| it.key == key).map(|it| &*it.table).collect();
    if tables.len() == 1 {
        return Ok(());
    }
    let cause = format!("the key {key} is in quarantine for {}", Vec::from_iter(tables).join(" and "));
    Err(Error::new(ErrorKind::Usage, cause).with_fix("choose among them with --tables"))
}
