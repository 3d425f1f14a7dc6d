//! Rows of the old side that changed after the cutover without being logged, as by DDL.
//!
//! Such a change does not say who made it, and a way back makes them too, as it follows the new side's
//! DDL. There the table is compared with the new side's, and the change is passed if the two are equal.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use wakeline_core::{Result, TableName};

use crate::capture::Link;
use crate::status::TableState;
use crate::subscription::ledger::{Ledger, TableRecord};
use crate::subscription::{Subscription, evolve};
use crate::survey::{Survey, Surveyed};

#[derive(Default)]
pub struct Lookout {
    /// The last one that showed nothing amiss.
    survey: Option<Arc<Survey>>,
}

impl Lookout {
    /// Says what has happened since the ledger's place, unless the new side has that too. `interrupted`
    /// are the tables for which the change log says that it lacks something.
    pub fn look(
        &mut self,
        subscription: &Subscription<'_>,
        link: &Link<'_>,
        ledger: &mut Ledger,
        interrupted: BTreeSet<TableName>,
    ) -> Result<Option<String>> {
        let unlogged = |table| (table, "the source did not log its rows".to_owned());
        let mut doubts: BTreeMap<TableName, String> = interrupted.into_iter().map(unlogged).collect();
        let survey = link.feed.shared().survey.clone();
        let survey = survey.filter(|now| self.survey.as_ref().is_none_or(|then| !Arc::ptr_eq(then, now)));
        let mut altered = Vec::new();
        if let Some((survey, place)) = survey.as_ref().zip(ledger.place.as_ref()) {
            let passed = link.feed.catalog.interruptions(&survey.server, place.offset())?;
            let [from, _] = subscription.connectors()?;
            for name in ledger.table_names() {
                let record = ledger.table(&name).filter(|record| record.state == TableState::Live);
                let Some((record, now)) = record.and_then(|it| Some((it, present(survey, it)?))) else {
                    continue;
                };
                let table = &now.captured.table.name;
                if let Some(cause) =
                    evolve::passage(record, now, &now.captured, from).doubt.or(passed.get(table).cloned())
                {
                    doubts.insert(table.clone(), cause);
                    altered.push((name, now));
                }
            }
        }
        for (table, cause) in &doubts {
            if !ledger.cutover.has_turned() || !subscription.equals_new_side(table)? {
                return Ok(Some(format!(
                    "table {table} may have been written after the cutover, since {cause}"
                )));
            }
        }
        for (name, now) in altered {
            ledger.edit_table(&name, |record| record.pass_to(now));
        }
        self.survey = survey.or(self.survey.take());
        Ok(None)
    }
}

/// The source's table under its recorded name, or under the one that it has been given since.
fn present<'a>(survey: &'a Survey, record: &TableRecord) -> Option<&'a Surveyed> {
    let renamed = || survey.tables.values().find(|it| it.history.position(record.stamp).is_some());
    survey.tables.get(&record.source.name).or_else(renamed).map(|it| &**it)
}

impl TableRecord {
    /// Takes the source's table as it is for the one to watch. Its next turn writes the record anew.
    fn pass_to(&mut self, now: &Surveyed) {
        (self.root, self.stamp) = (now.history.root, now.history.stamp());
        self.source.name.clone_from(&now.captured.table.name);
        self.source.lineage.clone_from(&now.captured.table.lineage);
    }
}

impl Subscription<'_> {
    /// Whether the opposite direction finds a table of this one's source equal to its own source's.
    fn equals_new_side(&self, table: &TableName) -> Result<bool> {
        let (tables, stop) = (BTreeSet::from([table.to_string()]), &self.project.stop);
        let Some(opposite) = self.opposite() else { return stop.check().map(|()| false) };
        let compared = opposite.verify_in_step(Some(&tables), stop).or_else(|_| {
            stop.check()?;
            opposite.verify_at_rest(Some(&tables), stop)
        });
        match compared {
            Err(error) if error.is_inconclusive() => Err(error),
            Err(_) => Ok(false),
            // A table that the new side has dropped since is not among them.
            Ok(tables) => Ok(tables.iter().all(|it| it.differing == 0 && it.problem.is_none())),
        }
    }
}
