//! Questions about a source that change nothing.

use std::collections::HashMap;
use std::panic::resume_unwind;

use serde::{Deserialize, Serialize};
use wakeline_core::contract::Connector;
use wakeline_core::{Column, ErrorKind, Result, Stop, Table, TableName};

use crate::catalog::Catalog;
use crate::status::Status;
use crate::survey::{Survey, Surveyed};
use crate::{Project, RegistrationEntry};

/// The name under which a source is opened just to be looked at.
pub const NO_CAPTURE: &str = "wakeline_inspection";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct AvailableTable {
    pub name: String,
    pub key: Vec<String>,
    /// Estimates, where the database has them.
    pub rows: Option<u64>,
    pub bytes: Option<u64>,
    /// What would stop its capture.
    pub problems: Vec<String>,
    /// One for each problem.
    pub fixes: Vec<String>,
    pub columns: Vec<AvailableColumn>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AvailableColumn {
    name: String,
    #[serde(rename = "type")]
    native: String,
    nullable: bool,
}

/// A server's user tables, less their partitions.
pub fn available_tables(connector: &dyn Connector, stop: &Stop) -> Result<Vec<AvailableTable>> {
    let mut source = connector.source(NO_CAPTURE, stop)?;
    let default_schema = source.identity().default_schema.clone();
    let listed: Vec<_> = source.list()?.into_iter().filter(|table| table.part_of.is_none()).collect();
    let names: Vec<TableName> = listed.iter().map(|table| table.name.clone()).collect();
    let tables = source.describe(&names)?;
    let (mut captured, mut findings) = (Vec::new(), Vec::new());
    for table in tables.iter().flatten() {
        match Surveyed::new(table.clone(), None, &default_schema) {
            Ok(surveyed) => captured.push(surveyed.captured),
            Err(finding) => findings.push(finding.in_table(&table.name)),
        }
    }
    findings.extend(source.check(&captured)?);
    let mut problems: HashMap<Option<String>, Vec<(String, String)>> = HashMap::new();
    for finding in findings.into_iter().filter(|finding| finding.is_error()) {
        problems.entry(finding.table).or_default().push((finding.problem, finding.fix));
    }
    let column = |Column { name, native, nullable, .. }| AvailableColumn { name, native, nullable };
    let available = listed.into_iter().zip(tables).map(|(listed, table)| {
        let Table { key, columns, .. } = table.unwrap_or_default();
        let (problems, fixes) = problems.remove(&Some(listed.name.to_string())).into_iter().flatten().unzip();
        let (name, columns) =
            (listed.name.relative_to(&default_schema), columns.into_iter().map(column).collect());
        AvailableTable { name, key, rows: listed.rows, bytes: listed.bytes, problems, fixes, columns }
    });
    Ok(available.collect())
}

impl Project {
    /// The catalog as the next run would have it. For a source that cannot be reached, as it is stored.
    pub fn registrations(&self) -> Result<Vec<RegistrationEntry>> {
        let catalog = Catalog::preview(&self.state())?;
        // A source that is far or down would keep all after it waiting.
        let surveys: Vec<_> = std::thread::scope(|threads| {
            let start = |server: String| threads.spawn(move || self.survey(&server));
            let started: Vec<_> = self.sources().into_iter().map(start).collect();
            started.into_iter().map(|it| it.join().unwrap_or_else(|panic| resume_unwind(panic))).collect()
        });
        for survey in surveys {
            match survey.and_then(|survey| survey.register(self, &catalog)) {
                Err(error) if error.kind() == ErrorKind::Transient => {
                    tracing::warn!("{}; its registrations are shown as last stored", error.problem())
                }
                outcome => drop(outcome?),
            }
        }
        let (mut entries, mut own) = (catalog.registrations()?, Vec::new());
        for server in self.sources() {
            own.extend(
                self.two_way_own_tables(&server)
                    .unwrap_or_default()
                    .into_iter()
                    .map(|it| (server.clone(), it)),
            );
        }
        entries.retain(|it| !own.contains(&(it.server.clone(), it.registration.table.clone())));
        Ok(entries)
    }

    /// The tables of a source, without regard to what is installed on it.
    pub(crate) fn survey(&self, server: &str) -> Result<Survey> {
        let mut source = self.open_source(server, NO_CAPTURE)?;
        Survey::take(self, server, &mut *source, &[]).map_err(|error| error.on_server(server))
    }

    /// The last run's status. A source keeps changes while nothing runs, so it is then asked how many.
    pub fn status(&self) -> Result<Option<Status>> {
        let Some(mut status) = Status::read(&self.state().0)? else { return Ok(None) };
        if status.running {
            return Ok(Some(status));
        }
        let catalog = Catalog::preview(&self.state())?;
        for source in &mut status.sources {
            let Some(capture) = catalog.capture(&source.flow.name)? else { continue };
            match self.open_source(&source.flow.name, &capture).and_then(|mut source| source.retention()) {
                Ok(retention) => source.source_bytes = retention.held_bytes,
                Err(error) => tracing::warn!("{}; what it holds is shown as last seen", error.problem()),
            }
        }
        Ok(Some(status))
    }
}
