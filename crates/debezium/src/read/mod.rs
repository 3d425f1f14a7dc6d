//! Reading a topic's messages back into rows: Wakeline's by their marks, and Debezium's own by their
//! schema block or, without one, by the table that they are meant for.
//!
//! A schema block is several times the size of its payload, and the same from one message to the next.
//! So it is recognised by its bytes and parsed once. Of a payload no tree is built: each value stays a
//! slice of the message until it becomes a cell.

mod form;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod kind;
mod payload;
mod plain;
mod schema;
#[cfg(test)]
mod tests;
mod value;

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use wakeline_core::contract::Fetched;
use wakeline_core::{Error, ErrorKind, Micros, Result, Table, TableName};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::marks::{self, Marks, Stamp};
pub use form::Form;
use form::Part;
pub use kind::Decimals;
use payload::{Envelope, Fields, Source, Timing, Wrapping, parse};

/// What [`Decoder::read`] needs of a message, in this order.
pub const HEADERS: [&str; 3] = [marks::HEADER, "__debezium.newkey", "__debezium.oldkey"];
const MOST_FORMS: usize = 16;
/// What PostgreSQL allows. A `varbit` without a limit claims more.
pub(crate) const MOST_BITS: u32 = if cfg!(fuzzing) { 1 << 16 } else { 83_886_080 };

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Op {
    Create,
    Update,
    Delete,
    /// A row of a snapshot.
    Read,
    Truncate,
    /// One of Debezium's. Wakeline's are read as deletes.
    #[default]
    Tombstone,
}

/// Which of a table's rows in one of Debezium's snapshots. An only row is called the last.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Snapshot {
    First,
    Middle,
    Last,
}

/// A hash of a series of transactions, and a number in it. Unlike a binlog's positions, it outlasts a failover.
pub type Gtid = (u64, u64);

/// What a message says.
#[derive(Clone, Debug, Default)]
pub struct Reading {
    pub op: Op,
    pub is_marked: bool,
    /// Several of Debezium's events may share one, and those of a snapshot say nothing by theirs.
    pub stamp: Stamp,
    /// Tells apart the events of one stamp, as far as they differ.
    pub digest: u64,
    pub committed: Micros,
    /// When the event was made. A repeat has a later time.
    pub written: Micros,
    pub transaction: u64,
    /// Whether different events of one key can have the same stamp, as the rows of a binlog's event do.
    pub may_share_stamp: bool,
    pub gtid: Option<Gtid>,
    pub snapshot: Option<Snapshot>,
    /// Set for both halves of a key change whose create may lack cells that the row had: the delete's stamp.
    pub handover: Option<Stamp>,
    /// Where the rows are. With a key, only that is known of the row as it was.
    pub before: Option<Range<usize>>,
    pub after: Option<Range<usize>>,
}

/// What is known of a topic before any message is read.
#[derive(Clone, Default)]
pub struct Expectation {
    pub table: TableName,
    /// Wakeline's descriptions, by the numbers that headers know them by.
    pub described: HashMap<u64, Arc<Form>>,
    /// The table that the rows are meant for, with the source's names for its columns.
    pub destination: Option<Table>,
    pub decimals: Option<Decimals>,
    /// Of any of Debezium's events, in case the first is a tombstone.
    pub sample: Option<Arc<Form>>,
}

pub struct Decoder {
    expected: Expectation,
    values: Wrapping,
    keys: Wrapping,
    /// With the numbers of the value's and the key's schema block. The latest comes last.
    forms: Vec<([u64; 2], Arc<Form>)>,
    current: Option<Arc<Form>>,
    scratch: Vec<u8>,
    cells: Vec<u8>,
}

fn foreign(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Data, format_args!("the message is no event of Debezium's: {cause}")).with_fix(
        "have the connector write whole envelopes with the JsonConverter, or leave the table out of the subscription",
    )
}

/// Whether a later look at the catalog topic may mend the error.
pub fn lacks_description(error: &Error) -> bool {
    error.cause() == UNDESCRIBED
}

const UNDESCRIBED: &str = "the message is Wakeline's, but the description of its table is missing";

impl Decoder {
    pub fn new(expected: Expectation) -> Self {
        let (values, keys, forms, scratch, cells) = Default::default();
        let current = expected.sample.clone();
        Self { expected, values, keys, forms, current, scratch, cells }
    }

    /// That of the last reading which had a row.
    pub fn form(&self) -> Option<&Arc<Form>> {
        self.current.as_ref()
    }

    /// Appends the message's rows to `rows`.
    #[inline]
    pub fn read(&mut self, message: &Fetched<'_>, rows: &mut Vec<u8>) -> Result<Reading> {
        match message.headers[0] {
            Some(header) => self.read_marked(Marks::read(header)?, message.value, rows),
            None => self.read_unmarked(message, rows),
        }
    }

    fn read_marked(&mut self, marks: Marks<'_>, value: Option<&[u8]>, rows: &mut Vec<u8>) -> Result<Reading> {
        let form = self.expected.described.get(&marks.description).ok_or_else(|| {
            Error::new(ErrorKind::Gap, UNDESCRIBED).with_fix(format_args!(
                "keep the topic {} for ever, and mirror it with the others; then have the publisher resync the table",
                marks::catalog_topic("PREFIX")
            ))
        })?;
        if !self.current.as_ref().is_some_and(|current| Arc::ptr_eq(current, form)) {
            self.current = Some(form.clone());
        }
        let mut exact = [Vec::new(), Vec::new()];
        marks.cells(&mut self.cells, |at, is_after, cell| {
            (at < form.table.columns.len()).then(|| exact[usize::from(is_after)].push((at, cell)))
        })?;
        exact.iter_mut().for_each(|cells| cells.sort_by_key(|&(at, _)| at));
        let mut reading =
            Reading { op: Op::Delete, is_marked: true, stamp: marks.stamp, ..Reading::default() };
        reading.handover = marks.bequeaths.then_some(marks.stamp);
        let Some(value) = value else {
            reading.before =
                Some(form.write(Part::Key, &Fields::default(), &exact[0], &mut self.scratch, rows)?);
            return Ok(reading);
        };
        let event: Envelope<'_, Timing> = parse(self.values.unwrap(value)?)?;
        (reading.op, reading.written) = (event.op()?, event.written());
        (reading.committed, reading.transaction) = (event.source.time(), event.source.transaction());
        form.write_images(&event, &exact, &mut reading, &mut self.scratch, rows)?;
        if reading.op == Op::Create
            && exact[1].iter().any(|(_, cell)| *cell == wakeline_core::Cell::Unchanged)
        {
            reading.handover = Some(Stamp { number: marks.stamp.number.wrapping_sub(1), ..marks.stamp });
        }
        Ok(reading)
    }

    fn read_unmarked(&mut self, message: &Fetched<'_>, rows: &mut Vec<u8>) -> Result<Reading> {
        let mut reading = Reading::default();
        let key = message.key.map(|key| self.keys.unwrap(key)).transpose()?.filter(|&key| key != "null");
        let value = message.value.map(|value| self.values.unwrap(value)).transpose()?;
        let Some(value) = value.filter(|&value| value != "null") else {
            // Without a key it stands for no row, and without a form no row has been seen.
            if let Some((key, form)) = key.zip(self.current.as_ref().filter(|form| !form.is_marked)) {
                reading.before = Some(form.write(Part::Key, &parse(key)?, &[], &mut self.scratch, rows)?);
            }
            return Ok(reading);
        };
        let event: Envelope<'_, Source<'_>> = parse(value)?;
        (reading.op, reading.written, reading.stamp) = (event.op()?, event.written(), event.source.stamp()?);
        (reading.committed, reading.transaction) = (event.source.time(), event.source.transaction());
        reading.snapshot = event.source.snapshot();
        (reading.may_share_stamp, reading.gtid) = (event.source.is_binlog(), event.source.gtid());
        reading.digest = event.source.row.unwrap_or(0) << 8 | reading.op as u64;
        let Some(row) = event.after.as_ref().or(event.before.as_ref()).filter(|_| reading.op != Op::Truncate)
        else {
            return if reading.op == Op::Truncate { Ok(reading) } else { Err(form::lacks_row()) };
        };
        let form = self.find_form(&event.source, row, key)?;
        let (start, form) = (rows.len(), self.current.insert(form));
        form.write_images(&event, &Default::default(), &mut reading, &mut self.scratch, rows)?;
        reading.digest = xxh3_64_with_seed(&rows[start..], reading.digest);
        let other_key = message.headers[if reading.op == Op::Delete { 1 } else { 2 }];
        reading.handover = other_key.filter(|_| !event.source.is_binlog()).map(|_| reading.stamp);
        Ok(reading)
    }

    fn find_form(&mut self, source: &Source<'_>, row: &Fields<'_>, key: Option<&str>) -> Result<Arc<Form>> {
        let key: Option<Fields<'_>> = key.map(parse).transpose()?;
        let key_names = || key.iter().flat_map(Fields::names);
        let schemas = [self.values.number(), key.as_ref().map_or(0, |_| self.keys.number())];
        let fits = |(known, form): &&([u64; 2], Arc<Form>)| {
            let names = form.table.columns.iter().map(|column| column.name.as_str());
            *known == schemas
                && (form.is_declared || names.eq(row.names()))
                && key_names().eq(&form.table.key)
        };
        if let Some((_, form)) = self.forms.iter().rev().find(fits) {
            return Ok(form.clone());
        }
        let key = key_names().map(String::from).collect();
        let form = Arc::new(schema::form(&self.expected, source, self.values.schema(), row, key)?);
        self.forms.drain(..self.forms.len().saturating_sub(MOST_FORMS));
        self.forms.push((schemas, form.clone()));
        Ok(form)
    }
}
