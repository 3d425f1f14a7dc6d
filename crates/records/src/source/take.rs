//! Making one unload into one commit, or refusing it whole.

use std::fs::File;
use std::io;

use wakeline_core::contract::show_key;
use wakeline_core::{Error, ErrorKind, Layout, Result, Row, Stop, Table};

use crate::arrival::Arrival;
use crate::codec::RecordCodec;
use crate::definition::Definition;
use crate::fault::show_bytes;
use crate::file::{Tally, Unload};
use crate::spec::MaxDelete;
use crate::store::compare::{Comparison, Counts};
use crate::store::image::{ImageWriter, key_hash};
use crate::store::{Changes, Manifest, Store, random_name};

pub struct Take<'a> {
    pub store: &'a Store,
    pub stop: &'a Stop,
    /// For the indexes of all tables together, and as much again for one table's differences.
    pub memory: usize,
    pub unload: &'a Unload,
    /// By table.
    pub wanted: &'a [bool],
    pub arrival: &'a Arrival,
    pub file: &'a File,
}

/// What has become of one table.
struct Outcome {
    /// Its deletes, and its other changes.
    changes: Vec<Changes>,
    differs: bool,
    remark: String,
}

impl Take<'_> {
    /// Returns the manifest with the unload in it, and a few words on each table.
    pub fn run(&self, before: &Manifest) -> Result<(Manifest, Vec<String>)> {
        let source = (self.file, &*self.arrival.path);
        self.unload.check_outline(source.0, source.1)?;
        let memory = self.memory / self.wanted.iter().filter(|&&wanted| wanted).count().max(1);
        let writers =
            self.wanted.iter().map(|wanted| wanted.then(|| ImageWriter::new(self.store, memory)).transpose());
        let mut writers = writers.collect::<io::Result<Vec<_>>>().map_err(|error| self.error(error))?;
        let tally = self.unload.scan(
            source,
            |table| self.wanted[table],
            self.stop,
            |decoded| {
                let writer = writers[decoded.table].as_mut().expect("only wanted tables are decoded");
                writer.push(decoded.key, decoded.row).map(|()| true).map_err(|error| self.error(error))
            },
        )?;
        let (mut after, mut outcomes) = (before.clone(), Vec::new());
        for (table, writer) in writers.into_iter().enumerate() {
            outcomes.extend(writer.map(|writer| self.finish(table, writer, before, &mut after)).transpose()?);
        }
        if outcomes.iter().any(|outcome| outcome.differs) {
            // Children go before their parents, and come after them.
            let deletes = outcomes.iter().rev().filter_map(|outcome| outcome.changes.first());
            let writes = outcomes.iter().filter_map(|outcome| outcome.changes.last());
            after.commit(deletes.chain(writes).filter(|changes| changes.frames.count > 0).cloned().collect());
        }
        Ok((after, outcomes.into_iter().map(|outcome| outcome.remark).chain(self.remarks(&tally)).collect()))
    }

    fn error(&self, error: io::Error) -> Error {
        self.stop.check().err().unwrap_or_else(|| self.store.error(error))
    }

    /// For loops that are too tight to ask at each turn.
    fn stopper(&self) -> impl Fn() -> io::Result<()> {
        let turns = std::cell::Cell::new(0u16);
        move || match turns.replace(turns.get().wrapping_add(1)) {
            0 => self.stop.check().map_err(io::Error::other),
            _ => Ok(()),
        }
    }

    fn finish(
        &self,
        at: usize,
        writer: ImageWriter<'_>,
        before: &Manifest,
        after: &mut Manifest,
    ) -> Result<Outcome> {
        let definition @ Definition { spec, table, .. } = &self.unload.tables[at];
        let (known, failed, goes_on) =
            (before.images.get(&spec.table), |error| self.error(error), self.stopper());
        let earlier = known.filter(|image| image.suits(table));
        let lineage = earlier.map_or_else(random_name, |image| image.table.lineage.clone());
        let mut comparison = earlier
            .map(|image| Comparison::new(self.store, image, self.memory))
            .transpose()
            .map_err(failed)?;
        let written = writer.finish(Table { lineage: lineage.clone(), ..table.clone() }, |entry| {
            goes_on().and_then(|()| comparison.as_mut().map_or(Ok(()), |comparison| comparison.push(entry)))
        });
        let written = written.map_err(failed)?.map_err(|key| self.duplicate(at, key))?;
        let (rows, rows_before) = (written.image.rows.count, known.map_or(0, |image| image.rows.count));
        let counts = comparison.as_mut().map(Comparison::count).transpose().map_err(failed)?;
        // Rows with other columns cannot be compared, but they can be counted.
        self.check_deletes(
            definition,
            counts.map_or(rows_before.saturating_sub(rows), |it| it.deletes),
            rows_before,
            rows,
        )?;
        let is_vouched_for = spec.max_delete != MaxDelete::Usual || spec.ready.is_some();
        if !is_vouched_for && comparison.as_ref().is_some_and(Comparison::looks_cut_off) {
            let cause = format!(
                "{} looks cut off: it lacks the last rows of the unload before",
                self.arrival.path.display()
            );
            return Err(Error::new(ErrorKind::Data, cause)
                .in_table(&spec.table)
                .with_fix("if the transfer broke off, send the file again; if the rows are really gone, set max_delete = \"10%\""));
        }
        let remark = match counts {
            Some(Counts { inserts, updates, deletes }) => {
                format!("{}: {inserts} inserted, {updates} updated, {deletes} deleted", spec.table)
            }
            None => format!("{}: {rows} rows", spec.table),
        };
        if counts == Some(Counts::default()) {
            return Ok(Outcome { changes: Vec::new(), differs: false, remark });
        }
        let files = comparison
            .map(|comparison| comparison.write(&written.rows, goes_on))
            .transpose()
            .map_err(failed)?;
        written.sync().map_err(failed)?;
        after.images.insert(spec.table.clone(), written.image);
        let changes = files.into_iter().flatten().map(|frames| Changes {
            table: spec.table.clone(),
            lineage: lineage.clone(),
            frames,
        });
        Ok(Outcome { changes: changes.collect(), differs: true, remark })
    }

    fn check_deletes(
        &self,
        Definition { spec, .. }: &Definition,
        deleted: u64,
        of: u64,
        left: u64,
    ) -> Result<()> {
        if spec.max_delete.allows(deleted, of, left) {
            return Ok(());
        }
        let (path, most) = (self.arrival.path.display(), spec.max_delete);
        Err(Error::new(ErrorKind::Data, format_args!("{path} would delete {deleted} of {of} rows, and max_delete is {most}"))
            .in_table(&spec.table)
            .with_fix("if the transfer broke off, send the file again; if the rows are really gone, raise max_delete for one run"))
    }

    /// The index knows only the key's hash, so the file is read again.
    fn duplicate(&self, at: usize, key: u128) -> Error {
        let Definition { table, key: decoder, .. } = &self.unload.tables[at];
        let position = |name: &String| table.columns.iter().position(|column| column.name == *name);
        let layout =
            Layout { columns: table.columns.clone(), key: table.key.iter().filter_map(position).collect() };
        let mut first = None;
        let scanned = self.unload.scan(
            (self.file, &self.arrival.path),
            |table| table == at,
            self.stop,
            |decoded| {
                if key_hash(decoded.key) != key {
                    return Ok(true);
                }
                let Some(first) = first.replace(decoded.place.number) else { return Ok(true) };
                let bytes =
                    decoder.fields().filter_map(|it| decoded.record.get(it.offset..it.offset + it.size));
                let cause = format!(
                    "duplicate key {}, which record {first} has too",
                    show_bytes(&bytes.collect::<Vec<_>>().concat())
                );
                let error = decoded
                    .place
                    .error(cause, "remove one of the records, or give the registration a key that is unique");
                Err(error.in_table(&table.name).at_key(show_key(&RecordCodec, &layout, Row(decoded.row))))
            },
        );
        scanned
            .err()
            .unwrap_or_else(|| Error::new(ErrorKind::Transient, "the file changed while it was read"))
    }

    fn remarks(&self, Tally { unclaimed, blank_keys }: &Tally) -> impl Iterator<Item = String> {
        let blanks = self.unload.tables.iter().zip(blank_keys).filter(|(_, count)| **count > 0);
        let blanks = blanks.map(|(table, count)| {
            format!(
                "{}: key fields without a number, read as 0 or for high values as nines: {count}",
                table.spec.table
            )
        });
        blanks.chain((*unclaimed > 0).then(|| format!("records that belong to no table: {unclaimed}")))
    }
}
