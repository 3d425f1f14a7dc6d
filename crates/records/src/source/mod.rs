//! Unload files as a source.
//!
//! Files are overwritten and deleted at will, so no position refers to one. Each unload is first
//! taken into the capture's store, where it is one commit, and streams and snapshots read the store
//! alone. A lost state folder therefore costs nothing, and a lost or restored store fails the
//! proof of every position.

mod check;
mod intake;
mod snapshot;
mod stream;
mod take;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use wakeline_core::contract::{
    Captured, ChangeStream, Database, Identity, ListedTable, Retention, Snapshot, Source,
};
use wakeline_core::{
    Column, Error, ErrorKind, Finding, Offset, Position, Result, Stop, Table, TableName, Type,
};

use crate::definition::ENGINE;
use crate::fault::setup;
use crate::file::Unload;
use crate::spec::{RecordFormat, Spec};
use crate::store::{Commit, Store};
use crate::{Site, arrival};
use intake::{Intake, Progress};
use stream::{Ending, Stream};

pub struct UnloadSource {
    site: Arc<Site>,
    store: Store,
    stop: Stop,
    identity: Identity,
    /// Set by a barrier, for the stream that is then to reach it.
    ending: Option<Ending>,
}

fn gap(store: &Store) -> Error {
    let cause = format!(
        "changes are lost: the images in {} are gone, were restored, or have moved past the subscribers",
        store.0.display()
    );
    Error::new(ErrorKind::Gap, cause)
}

fn commits_after(store: &Store, position: &Position) -> Result<Vec<Commit>> {
    store.manifest()?.and_then(|manifest| Some(manifest.after(position)?.into())).ok_or_else(|| gap(store))
}

fn names(tables: &[Captured]) -> HashSet<&str> {
    tables.iter().map(|captured| &*captured.table.name.name).collect()
}

/// Stands for a table whose copybook cannot be read, until `check` says why.
fn stand_in(spec: &Spec) -> Table {
    let key = if spec.key.is_empty() { vec!["?".into()] } else { spec.key.clone() };
    let columns =
        key.iter().map(|name| Column { name: name.clone(), ..Column::of_type("", Type::Int { bits: 64 }) });
    let (name, columns) = (TableName::new("", &spec.table), columns.collect());
    Table { name, engine: ENGINE.into(), columns, key, before_images: true, ..Table::default() }
}

impl UnloadSource {
    pub fn new(site: &Arc<Site>, capture: &str, stop: &Stop) -> Self {
        let place = format!("{ENGINE}:{}", site.name);
        let identity = Identity {
            name: site.name.clone(),
            home: place.clone(),
            place,
            history: ENGINE.into(),
            default_schema: String::new(),
        };
        Self {
            site: site.clone(),
            store: Store(site.images.join(capture)),
            stop: stop.clone(),
            identity,
            ending: None,
        }
    }

    fn intake(&self) -> Result<Intake<'_>> {
        Intake::open(&self.site, &self.store, &self.stop)
    }
}

impl Database for UnloadSource {
    fn identity(&self) -> &Identity {
        &self.identity
    }

    fn list(&mut self) -> Result<Vec<ListedTable>> {
        let mut tables = Vec::new();
        for set in &self.site.sets {
            let bytes =
                arrival::present(&set.specs[0]).ok().and_then(|mut present| Some(present.pop()?.stamp.bytes));
            let rows = match &set.specs[..] {
                [Spec { recfm: RecordFormat::Fixed, when, .. }] if when.is_empty() => {
                    let unload = Unload::define(&set.specs);
                    bytes.filter(|_| unload.broken.is_empty()).map(|bytes| bytes / unload.length() as u64)
                }
                _ => None,
            };
            tables.extend(set.specs.iter().map(|spec| ListedTable {
                name: TableName::new("", &spec.table),
                rows,
                bytes,
                part_of: None,
            }));
        }
        tables.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(tables)
    }

    fn describe(&mut self, tables: &[TableName]) -> Result<Vec<Option<Table>>> {
        let (manifest, mut unloads) = (self.store.manifest()?, HashMap::new());
        let describe = |TableName { name, .. }: &TableName| {
            let at = self.site.set_of(name)?;
            let (specs, image) =
                (&self.site.sets[at].specs, manifest.as_ref().and_then(|it| it.images.get(name)));
            match (unloads.entry(at).or_insert_with(|| Unload::define(specs)).table(name), image) {
                (Ok(definition), Some(image)) if !image.suits(&definition.table) => {
                    Some(definition.table.clone())
                }
                // Also while its copybook is half saved.
                (_, Some(image)) => Some(image.table.clone()),
                (Ok(definition), None) if !definition.table.key.is_empty() => Some(definition.table.clone()),
                _ => specs.iter().find(|spec| spec.table == *name).map(stand_in),
            }
        };
        Ok(tables.iter().map(describe).collect())
    }

    fn view(&mut self) -> Result<Box<dyn Snapshot>> {
        Ok(Box::new(snapshot::Files::open(&self.site, &self.stop)))
    }
}

impl Source for UnloadSource {
    fn check(&mut self, tables: &[Captured]) -> Result<Vec<Finding>> {
        check::findings(&self.site, self.store.manifest()?.as_ref(), &names(tables), &self.stop)
    }

    fn apply_fix(&mut self, _: &[String]) -> Result<()> {
        Err(setup("unload files run no statements", "carry out the fix in the model or in the files"))
    }

    fn oldest(&mut self) -> Result<Option<Position>> {
        Ok(self.store.manifest()?.map(|manifest| manifest.commits[0].position.clone()))
    }

    fn install(&mut self, tables: &[Captured]) -> Result<()> {
        self.intake()?.install(&names(tables))
    }

    fn teardown(&mut self, only: Option<&[TableName]>) -> Result<Vec<String>> {
        match only {
            Some(only) if self.store.manifest()?.is_some() => {
                self.intake()?.keep(|table| only.iter().all(|it| it.name != table))?
            }
            None if self.store.0.exists() => self.store.remove(self.store.lock(&self.stop)?)?,
            _ => {}
        }
        Ok(Vec::new())
    }

    fn stream(&mut self, tables: &[Captured], from: &Position) -> Result<Box<dyn ChangeStream>> {
        self.prove(from)?;
        if let Some(other) = tables.iter().find(|it| it.layout.columns != it.table.columns) {
            return Err(setup(
                "only all of an unload's columns can be followed",
                "choose them in the registration",
            )
            .in_table(&other.table.name));
        }
        let ending = self.ending.as_ref().map(|ending| Ending(ending.0.clone()));
        Ok(Box::new(Stream::new(
            self.site.clone(),
            self.store.clone(),
            self.stop.clone(),
            tables,
            from,
            ending,
        )))
    }

    fn prove(&mut self, position: &Position) -> Result<()> {
        commits_after(&self.store, position).map(drop)
    }

    /// Takes the unloads that are whole. One that is still being written has not been committed.
    fn barrier(&mut self) -> Result<Offset> {
        if self.store.manifest()?.is_none() {
            return Ok(Offset(0));
        }
        let (mut intake, mut refusal) = (self.intake()?, None::<Error>);
        for set in &self.site.sets {
            match set.is_captured(intake.manifest()).then(|| intake.advance(set, true)).transpose() {
                Ok(Some(Progress::Waiting(doubt))) => tracing::warn!("{doubt}, so it is left for later"),
                Ok(Some(Progress::Redefined)) => {
                    return Err(Error::new(ErrorKind::Transient, "a copybook has just changed"));
                }
                Ok(Some(Progress::Level) | None) => {}
                Err(error) if error.kind() == ErrorKind::Stopped => return Err(error),
                Err(error) if refusal.is_some() => tracing::error!("{error}"),
                Err(error) => refusal = Some(error),
            }
        }
        let newest = intake.manifest().newest().offset;
        self.ending = Some(Ending(refusal));
        Ok(newest)
    }

    fn snapshot(&mut self, tables: &[TableName]) -> Result<(Position, Box<dyn Snapshot>)> {
        let (position, images) = snapshot::Images::open(&self.store, tables, &self.stop)?;
        Ok((position, Box::new(images)))
    }

    fn retention(&mut self) -> Result<Retention> {
        let held_bytes =
            self.store.manifest()?.map_or(0, |manifest| manifest.changes().map(|frames| frames.bytes).sum());
        Ok(Retention { held_bytes, ..Retention::default() })
    }
}
