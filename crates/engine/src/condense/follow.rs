//! Which tables a job follows, noticing gaps in their changes, and copying them.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use wakeline_condense::{Stamp, TableEntry};
use wakeline_core::contract::{Connector, Format, Range, Snapshot};
use wakeline_core::{Error, ErrorKind, Micros, Registration, RegistrationStatus, Result, TableName};
use wakeline_log::Checkpoint;

use super::condensed;
use super::session::{Route, Session};
use crate::model::{CondenseSpec, OnGap};
use crate::status::{FlowState, TableState, TableStatus};
use crate::subscriber::{Subscriber, refusal};
use crate::survey::{Selection, Surveyed};

pub const PLACE_LOST: &str = "the job's place is not in the change log: it was detached or torn down, \
                              its files were restored from a backup, or the source is another database";

/// Why changes may be missing since the catalog last described the table, if they may.
pub fn gap(entry: &TableEntry, table: &Surveyed, connector: &dyn Connector) -> Option<String> {
    let (then, now) = (&entry.source, &table.captured.table);
    if then.name != now.name {
        return Some(format!("registration {} now captures {}", table.name, now.name));
    }
    connector.interruption(then, now, &entry.layout)
}

/// Fails unless the job may go on past a gap.
pub fn tolerate(spec: &CondenseSpec, table: &TableName, cause: &str) -> Result<()> {
    match spec.on_gap.unwrap_or(if cause == PLACE_LOST { OnGap::Stop } else { OnGap::Reload }) {
        OnGap::Reload => Ok(()),
        OnGap::Stop => Err(Error::new(ErrorKind::Gap, format_args!("changes may be missing: {cause}"))
            .in_table(table)
            .with_fix(
                "run `wakeline resync --all`, or give the condense job on_gap = \"reload\": it then records the gap, and a copy of the table",
            )),
    }
}

impl Session<'_> {
    /// Brings the routes and the catalog's tables in line with the survey. `lost` is a gap in all of them.
    pub fn follow(&mut self, lost: Option<&str>) -> Result<()> {
        let known: HashSet<String> =
            self.catalog.tables.values().map(|it| it.source.name.to_string()).collect();
        let selection =
            &self.link.select(&self.survey, |table| !known.is_empty() && !known.contains(table))?;
        refusal(&self.job.findings(selection))?;
        let connector = self.job.project.connector(&self.survey.server)?;
        let interrupted = self.link.feed.catalog.interruptions(&self.survey.server, self.offset())?;
        let mut routes = HashMap::new();
        for (at, table) in condensed(selection).enumerate() {
            let (source, layout) = (&table.captured.table, &table.captured.layout);
            let mut is_new = self.routes.get(&source.name).is_some_and(|route| route.is_new);
            match self.catalog.tables.get(&table.name).map(|entry| gap(entry, table, connector)) {
                // A table that turns up by itself was written to before capture knew of it.
                None => {
                    is_new = self.job.spec.initial
                        || !known.is_empty() && !self.job.names(&source.name, &self.survey.identity)
                }
                Some(cause) => {
                    let cause = cause.or_else(|| interrupted.get(&source.name).cloned());
                    let cause = cause.or_else(|| table.history.ambiguity_after(self.offset()));
                    let cause = lost.map(String::from).or(cause).filter(|_| !is_new);
                    cause.map_or(Ok(()), |cause| self.note_gap(&source.name, &cause))?;
                }
            }
            let entry = self.catalog.tables.entry(table.name.clone()).or_default();
            // No change tells what a new column holds in the rows that were there.
            entry.whole &= entry.layout.difference(layout).is_none();
            (entry.source, entry.layout, entry.condense) = (source.clone(), layout.clone(), table.condense);
            if is_new || self.job.spec.initial && !entry.whole {
                self.to_copy.entry(source.name.clone()).or_default();
            }
            routes.insert(source.name.clone(), Route { name: table.name.clone(), shown: Some(at), is_new });
        }
        self.to_copy.retain(|table, _| routes.contains_key(table));
        for (name, entry) in &mut self.catalog.tables {
            let table = &entry.source.name;
            entry.whole &= routes.get(table).is_some_and(|route| route.name == *name);
            // The log may still hold changes from before a table was dropped.
            if !self.survey.tables.contains_key(table) {
                if self.routes.get(table).is_none_or(|route| route.shown.is_some()) {
                    tracing::warn!(
                        "{}: {table} is no longer captured; the files may lack its last changes",
                        self.job.name
                    );
                }
                routes.entry(table.clone()).or_insert(Route {
                    name: name.clone(),
                    shown: None,
                    is_new: false,
                });
            }
        }
        self.routes = routes;
        self.show_tables(selection);
        Ok(())
    }

    fn show_tables(&self, selection: &Selection) {
        let tables: Vec<_> = condensed(selection).collect();
        self.link.show_tables(tables.iter().map(|table| table.name.clone()), |at, shown| {
            let waits = self.to_copy.contains_key(&tables[at].captured.table.name);
            shown.state = if waits { TableState::Pending } else { TableState::Live };
        });
    }

    /// Takes in a newer survey, if there is one.
    pub fn refresh(&mut self) -> Result<()> {
        if self.link.is_current(&self.survey) {
            return Ok(());
        }
        self.survey = self.link.survey(false)?;
        self.follow(None)
    }

    pub fn note_gap(&mut self, table: &TableName, cause: &str) -> Result<()> {
        if !self.job.project.board.consents(self.job.name, None) {
            tolerate(self.job.spec, table, cause)?;
        }
        let known = self.to_copy.entry(table.clone()).or_default();
        if known.is_none() {
            tracing::warn!(
                "{}: table {table} is copied again, as changes may be missing: {cause}",
                self.job.name
            );
            *known = Some(cause.into());
        }
        Ok(())
    }

    /// Copies the tables that need it. A job that `has_place` first writes all changes up to the snapshot.
    pub fn copy_tables(&mut self, mut has_place: bool) -> Result<()> {
        let link = self.link;

        while !self.to_copy.is_empty() {
            link.set_state(FlowState::Copying);
            if has_place {
                link.survey_while(true, &|| self.job.is_wanted())?;
                self.refresh()?;
            }
            let mut source = link.open_source()?;
            let (sequence, time) = (link.log().tail().sequence, Micros::now());
            let tables: Vec<_> = self.to_copy.keys().cloned().collect();
            let (position, snapshot) = link.snapshot(&mut *source, &tables)?;
            let checkpoint = Checkpoint { sequence, position, time };
            if std::mem::replace(&mut has_place, true) {
                link.on_source(source.barrier())?;
                self.catch_up(checkpoint.position.offset)?;
            } else {
                link.start_at(&mut *source, &checkpoint.position, &|| self.job.is_wanted())?;
            }
            self.reached = checkpoint;
            let registrations = link.feed.catalog.registrations_of(&link.feed.server)?;
            let latest: HashMap<&TableName, &Registration> = (registrations.iter())
                .filter(|it| it.status == RegistrationStatus::Active)
                .map(|it| (&it.registration.table, &it.registration))
                .collect();
            for (table, gap) in std::mem::take(&mut self.to_copy) {
                let layout = &self.catalog.tables[&self.routes[&table].name].layout;
                let registration = latest.get(&table).filter(|it| it.layout.difference(layout).is_none());
                let changed =
                    || Error::new(ErrorKind::Transient, "the table changed before its copy").in_table(&table);
                self.copy(&Arc::new((*registration.ok_or_else(changed)?).clone()), gap, &*snapshot)?;
            }
            // Only now, so that a table's description is never newer than its copy.
            self.refresh()?;
        }
        link.set_state(FlowState::Running);
        Ok(())
    }

    fn copy(
        &mut self,
        registration: &Arc<Registration>,
        gap: Option<String>,
        snapshot: &dyn Snapshot,
    ) -> Result<()> {
        let (link, time, Registration { table, layout, .. }) =
            (self.link, self.reached.time, &**registration);
        let route = self.routes.get_mut(table).expect("a table to copy has a route");
        let at = route.shown.expect("a table to copy is on the source");
        let stream = self.open.stream(registration, &self.catalog.tables, &route.name)?;
        if !std::mem::take(&mut route.is_new) {
            self.open.truncate(stream, Stamp { time, transaction: 0 }, gap)?;
        }
        let estimate = snapshot.divide(table)?.estimated_rows;
        let show = |change: &dyn Fn(&mut TableStatus)| change(&mut link.tables.lock()[at]);
        show(&|it| (it.state, it.rows_copied, it.rows_estimated) = (TableState::Copying, 0, estimate));
        snapshot.read(table, layout, Range::ALL, Format::Cells, &mut |block| {
            show(&|it| it.rows_copied += block.row_count() as u64);
            block.rows().try_for_each(|row| self.open.copied(stream, time, row))?;
            link.feed.project.stop.check().and_then(|()| self.job.is_wanted())
        })?;
        show(&|it| it.state = TableState::Live);
        self.catalog.tables.get_mut(&route.name).expect("each route has an entry").whole = true;
        Ok(())
    }
}
