//! Change tables whose rows are stamped with LSNs, and the changes that those rows stand for.

use wakeline_core::contract::Codec;
use wakeline_core::ibm::{Level, Lsn};
use wakeline_core::{Cell, Change, Column, Error, ErrorKind, Micros, Result, Row, TableName, Type, Value};

use super::{ChangeTable, Entry};
use crate::Syntax;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    pub commit: Lsn,
    pub intent: Lsn,
    /// [`Entry::After`] is an update; the others are inserts and deletes.
    pub entry: Entry,
    pub time: Option<Micros>,
}

pub type Rank = (Lsn, Lsn, bool);

const NO_TIME: i64 = i64::MIN;
const STAMP_BYTES: usize = 41;

impl Stamp {
    /// Orders rows as they happened: of an update's two rows with the same LSNs, the delete comes first.
    #[inline]
    pub fn rank(self) -> Rank {
        (self.commit, self.intent, self.entry != Entry::Delete)
    }

    /// They sort by [`rank`](Self::rank).
    #[inline]
    pub fn to_bytes(self) -> [u8; STAMP_BYTES] {
        let mut bytes = [0; STAMP_BYTES];
        bytes[..16].copy_from_slice(&self.commit.0.to_be_bytes());
        bytes[16..32].copy_from_slice(&self.intent.0.to_be_bytes());
        bytes[32] = u8::from(self.entry != Entry::Delete) + u8::from(self.entry == Entry::After);
        bytes[33..].copy_from_slice(&self.time.map_or(NO_TIME, |time| time.0).to_be_bytes());
        bytes
    }

    /// Takes apart a stamp's bytes and the values that follow them.
    #[inline]
    pub fn split(record: &[u8]) -> (Self, Row<'_>) {
        let whole = "a record starts with a stamp";
        let lsn = |at: usize| Lsn(u128::from_be_bytes(*record[at..].first_chunk().expect(whole)));
        let time = i64::from_be_bytes(*record[33..].first_chunk().expect(whole));
        let entry = [Entry::Delete, Entry::Insert, Entry::After][usize::from(record[32])];
        let stamp =
            Self { commit: lsn(0), intent: lsn(16), entry, time: (time != NO_TIME).then_some(Micros(time)) };
        (stamp, Row(&record[STAMP_BYTES..]))
    }
}

/// The columns of a [`Stamp`]. A table of commits has no `change`.
#[derive(Clone, Debug)]
pub struct Header {
    pub commit: Column,
    /// The intent LSN and the operation.
    pub change: Option<[Column; 2]>,
    pub time: Option<Column>,
}

pub struct StampedTable {
    pub name: TableName,
    /// The header's, then the values.
    pub columns: Vec<Column>,
    pub(super) statements: ChangeTable,
    header: Header,
    codec: &'static dyn Codec,
}

impl StampedTable {
    pub fn new(
        syntax: Syntax,
        codec: &'static dyn Codec,
        name: &TableName,
        header: Header,
        values: Vec<Column>,
    ) -> Self {
        let Header { commit, change, time } = &header;
        let order = std::iter::once(commit).chain(change.iter().map(|[intent, _]| intent));
        let order = order.map(|column| (syntax.identifier)(&column.name)).collect();
        let columns =
            std::iter::once(commit).chain(change.iter().flatten()).chain(time).cloned().chain(values);
        let statements = ChangeTable::ordered(syntax.table(name), order);
        Self { name: name.clone(), columns: columns.collect(), statements, header, codec }
    }

    pub fn values(&self) -> &[Column] {
        let Header { change, time, .. } = &self.header;
        &self.columns[1 + change.iter().flatten().chain(time).count()..]
    }

    /// Takes apart a row of [`columns`](Self::columns).
    #[inline]
    pub fn split<'a>(&self, row: Row<'a>, level: Level) -> Result<(Stamp, Row<'a>)> {
        let mut values = row;
        let commit = self.lsn(&self.header.commit, &mut values, level)?;
        let mut stamp = Stamp { commit, intent: Lsn(0), entry: Entry::Insert, time: None };
        if let Some([intent, operation]) = &self.header.change {
            stamp.intent = self.lsn(intent, &mut values, level)?;
            stamp.entry = match self.value(operation, &mut values)? {
                Some(Value::Text(letter)) if letter.trim_end() == "I" => Entry::Insert,
                Some(Value::Text(letter)) if letter.trim_end() == "U" => Entry::After,
                Some(Value::Text(letter)) if letter.trim_end() == "D" => Entry::Delete,
                other => return Err(self.refuse(operation, other, "I, U or D").at_key(commit)),
            };
        }
        if let Some(column) = &self.header.time {
            let value = self.value(column, &mut values)?;
            let time = value.clone().and_then(micros);
            stamp.time = Some(time.ok_or_else(|| self.refuse(column, value, "a time").at_key(commit))?);
        }
        Ok((stamp, values))
    }

    #[inline]
    fn lsn(&self, column: &Column, row: &mut Row<'_>, level: Level) -> Result<Lsn> {
        match self.value(column, row)? {
            Some(Value::Bytes(bytes)) => {
                Lsn::read(&bytes, level).map_err(|error| error.in_table(&self.name).in_column(&column.name))
            }
            other => Err(self.refuse(column, other, "a binary LSN")),
        }
    }

    /// Takes the first cell off `row`.
    #[inline]
    fn value<'a>(&self, column: &Column, row: &mut Row<'a>) -> Result<Option<Value<'a>>> {
        let cell = row.cell(0);
        let bytes = if let Cell::Value(bytes) = cell { Some(bytes) } else { None };
        row.0 = &row.0[size_of::<i32>() + bytes.map_or(0, <[u8]>::len)..];
        let value = bytes.map(|bytes| self.codec.decode(column, bytes)).transpose();
        value.map_err(|misfit| {
            Error::new(ErrorKind::Damage, misfit.0).in_table(&self.name).in_column(&column.name)
        })
    }

    #[cold]
    fn refuse(&self, column: &Column, found: Option<Value<'_>>, expected: &str) -> Error {
        let found = found.map_or("NULL".into(), |value| value.excerpt());
        Error::new(ErrorKind::Damage, format_args!("a row holds {found} in place of {expected}"))
            .with_fix("mend the row, and the program that wrote it")
            .in_table(&self.name)
            .in_column(&column.name)
    }
}

/// A time without a zone counts as UTC.
#[inline]
pub fn micros(value: Value<'_>) -> Option<Micros> {
    let Ok(Value::Timestamp(at)) = value.fit(&Type::Timestamp { digits: 6 }) else { return None };
    Some(Micros(at.date.to_days()?.checked_mul(wakeline_core::calendar::DAY)?.checked_add(at.time.0)?))
}

/// Where the cells of a layout lie among a change table's values.
#[derive(Clone, Debug, Default)]
pub struct Images {
    /// For each column: its value, and its before image if the table has one.
    pub columns: Vec<(usize, Option<usize>)>,
    pub key: Vec<usize>,
    /// Whether a delete that an insert of the same key follows is an update.
    pub pairs: bool,
    /// Whether a row stands for any number of changes, so that it does not tell what the first one found.
    pub condensed: bool,
    /// Whether an update that does not tell its old key is known to have kept it.
    pub keeps_keys: bool,
    /// See [`Moves`](super::Moves).
    pub keys_may_overlap: bool,
    /// Before images that only their names make so: the name, its place, and that of its value.
    pub presumed: Vec<(String, usize, usize)>,
}

#[cold]
fn without_old_key() -> Error {
    Error::new(ErrorKind::Setup, "an update does not say which key its row had").with_fix(
        "have Capture take up the table's registration (`asnccmd reinit`); to get past the updates that are \
         stored, name the table in the server's fixed_keys for one run, then `wakeline resync` it",
    )
}

#[cold]
fn no_before_image(column: &str) -> Error {
    let cause = "it is named like a before image, but an insert gives it a value of its own";
    Error::new(ErrorKind::Setup, cause).in_column(column).with_fix(
        "rename the column; or change the table's BEFORE_IMG_PREFIX in IBMSNAP_REGISTER, to NULL if it has no before images",
    )
}

/// Room for the images of one change.
#[derive(Default)]
pub struct Scratch {
    old: Vec<u8>,
    new: Vec<u8>,
    /// Where each value starts, and where the last one ends.
    bounds: Vec<usize>,
}

impl Images {
    /// Fails for an update that does not say which row it changed.
    #[inline]
    pub fn change<'a>(&self, entry: Entry, values: Row<'_>, scratch: &'a mut Scratch) -> Result<Change<'a>> {
        let Scratch { old, new, bounds } = scratch;
        bounds.clear();
        bounds.push(0);
        values.cells().fold(0, |start, cell| {
            let end = start + size_of::<i32>() + if let Cell::Value(bytes) = cell { bytes.len() } else { 0 };
            bounds.push(end);
            end
        });
        let cell = |at: usize| &values.0[bounds[at]..bounds[at + 1]];
        new.clear();
        for &(after, before) in &self.columns {
            // Some programs put a deleted row in the before images alone.
            let before = before.filter(|_| entry == Entry::Delete && Row(cell(after)).cell(0) == Cell::Null);
            new.extend_from_slice(cell(before.unwrap_or(after)));
        }
        let new = Row(new);
        match entry {
            Entry::Delete => return Ok(Change::Delete { old: new }),
            Entry::Insert => {
                let is_own = |&&(_, before, after): &&(String, usize, usize)| {
                    Row(cell(before)).cell(0) != Cell::Null && cell(before) != cell(after)
                };
                let own = self.presumed.iter().find(is_own);
                return own.map_or(Ok(Change::Insert { new }), |(name, ..)| Err(no_before_image(name)));
            }
            _ => {}
        }
        old.clear();
        let mut knows_any = false;
        for (at, &(after, before)) in self.columns.iter().enumerate() {
            let in_key = self.key.contains(&at);
            match before.filter(|_| in_key || !self.condensed) {
                // No key is NULL: the program that wrote the row did not know its before image.
                Some(before) if !in_key || Row(cell(before)).cell(0) != Cell::Null => {
                    knows_any = true;
                    old.extend_from_slice(cell(before));
                }
                _ if in_key && self.keeps_keys => old.extend_from_slice(cell(after)),
                _ if in_key => return Err(without_old_key()),
                _ => Cell::Unchanged.append_to(old),
            }
        }
        if self.key.is_empty() && !Row(old).is_whole() {
            return Err(Error::new(ErrorKind::Setup, "an update does not say which row it changed")
                .with_fix(
                    "give the table's registration a key, or have the change table hold all before images",
                ));
        }
        Ok(Change::Update { old: knows_any.then_some(Row(old)), new })
    }

    /// Whether a delete and the insert that follows it in its transaction are one update. With
    /// two keys and two LSNs they may be unrelated, and taking them apart is right either way.
    #[inline]
    pub fn is_pair(&self, (delete, old): (Stamp, Row<'_>), (insert, new): (Stamp, Row<'_>)) -> bool {
        let same_key = || !self.key.is_empty() && self.key.iter().all(|&at| old.cell(at) == new.cell(at));
        !self.condensed
            && delete.commit == insert.commit
            && (delete.intent == insert.intent || self.pairs && same_key())
    }
}
