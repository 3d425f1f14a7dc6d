//! What Wakeline's messages carry beyond Debezium's, so that another Wakeline can apply them exactly.
//!
//! Keys and values stay as Debezium writes them. Each message gets one header, which names its
//! table's [`Description`], gives its [`Stamp`], and holds those of the source's own cells that the
//! JSON cannot give back. Descriptions lie in a topic of their own, so they cost nothing per event.

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use wakeline_core::contract::Codec;
use wakeline_core::shape::Shape;
use wakeline_core::{Cell, Column, Error, ErrorKind, Offset, Result, Row, Strays, Table, Type, Value};

use crate::Event;
use crate::encoding::Encoding;
use crate::json::Json;
use crate::read::MOST_BITS;

pub const HEADER: &str = "wakeline";
const VERSION: &str = "v1";
const FORMAT: u32 = 1;
const CATALOG: &str = "__wakeline";
/// Of arrays whose elements are arrays, where each level doubles the backslashes in a value.
const DEEPEST_ARRAY: usize = 8;

/// The topic that describes the others of a prefix.
pub fn catalog_topic(prefix: &str) -> String {
    format!("{prefix}.{CATALOG}")
}

/// The prefix whose catalog this topic is, if it is one.
pub fn catalog_prefix(topic: &str) -> Option<&str> {
    topic.strip_suffix(CATALOG)?.strip_suffix('.')
}

/// An event's position. It rises strictly within a topic, and a repeated event has the same.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Stamp {
    /// Rises just with each snapshot, where the other two may start over.
    pub generation: u64,
    pub offset: Offset,
    pub number: u64,
}

/// One version of a published table.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Description {
    pub topic: String,
    /// The source's.
    pub default_schema: String,
    /// With just the columns of the events, in their order, and their key.
    pub table: Table,
    /// Whether decimals are Kafka Connect's bytes, not strings of digits. Nothing in a value tells.
    pub precise_decimals: bool,
}

/// Where a topic's latest snapshot begins. Nothing before it is needed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Start {
    pub topic: String,
    /// Above all events before the snapshot, and below its rows.
    pub stamp: Stamp,
    /// For each partition in use, an offset at or before its first event above `stamp`.
    pub offsets: Vec<i64>,
}

/// A record of the catalog topic.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(clippy::large_enum_variant, reason = "each lives for a moment")]
pub enum Entry {
    Description(Description),
    Start(Start),
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: u32,
    #[serde(flatten)]
    entry: T,
}

impl Description {
    /// Names it in headers, and in the key of its record.
    fn hash(&self) -> u64 {
        xxhash_rust::xxh3::xxh3_64(&serde_json::to_vec(self).expect("it is plain data"))
    }
}

impl Entry {
    /// The key and the value.
    pub fn to_record(&self) -> (Vec<u8>, Vec<u8>) {
        let key = match self {
            Self::Description(description) => format!("description {:016x}", description.hash()),
            Self::Start(start) => format!("start {}", start.topic),
        };
        let value = serde_json::to_vec(&Versioned { format: FORMAT, entry: self });
        (key.into_bytes(), value.expect("it is plain data"))
    }

    /// `None` for a record of another kind. A description comes with the number that headers know it by.
    pub fn from_record(key: &[u8], value: &[u8]) -> Result<Option<(u64, Self)>> {
        let hash = match str::from_utf8(key).ok().and_then(|key| key.split_once(' ')) {
            Some(("description", hash)) => u64::from_str_radix(hash, 16).map_err(|_| unreadable())?,
            Some(("start", _)) => 0,
            _ => return Ok(None),
        };
        match serde_json::from_slice(value) {
            Ok(Versioned { entry: Self::Description(it), .. })
                if !it.table.columns.iter().all(|column| is_possible(column, DEEPEST_ARRAY)) =>
            {
                Err(unreadable())
            }
            Ok(Versioned { format: FORMAT, entry }) => Ok(Some((hash, entry))),
            _ => Err(unreadable()),
        }
    }
}

/// Anyone who may write to the topic can describe a column, and values are read by what it says.
fn is_possible(column: &Column, depth: usize) -> bool {
    match (&column.canonical, &column.shape) {
        (Type::Int { bits }, _) if !matches!(bits, 8 | 16 | 32 | 64) => false,
        (_, Some(Shape::Bits { length, .. })) => *length <= Some(MOST_BITS),
        (_, Some(Shape::Array(element))) => depth > 0 && is_possible(element, depth - 1),
        _ => true,
    }
}

fn unreadable() -> Error {
    Error::new(ErrorKind::Damage, "Wakeline's marks are damaged, or of a newer format")
        .with_fix("read the topic with the version of Wakeline that publishes it")
}

/// Writes the headers for one version of a table.
pub struct Marker {
    start: String,
    codec: &'static dyn Codec,
    fields: Vec<Field>,
    /// Otherwise a reader needs only the key of a row as it was.
    is_keyless: bool,
    cells: Vec<u8>,
}

struct Field {
    column: Column,
    is_key: bool,
    fidelity: Fidelity,
}

/// Which of a column's cells can be read back from the JSON.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Fidelity {
    All,
    None,
    /// The column's type is not enforced, here and below.
    Integers,
    Texts,
}

impl Field {
    fn new(column: &Column, table: &Table) -> Self {
        let fidelity = match (Encoding::of(column), column.strays == Some(Strays::AnyValue)) {
            (Encoding::Int, true) => Fidelity::Integers,
            (Encoding::Text, true) => Fidelity::Texts,
            (Encoding::Any, _) | (_, true) => Fidelity::None,
            _ if column.shape.is_some() => Fidelity::None,
            _ => Fidelity::All,
        };
        Self { column: column.clone(), is_key: table.key.contains(&column.name), fidelity }
    }

    #[inline]
    fn reads_back(&self, cell: Cell<'_>, codec: &dyn Codec) -> bool {
        let Cell::Value(bytes) = cell else { return cell == Cell::Null };
        match self.fidelity {
            Fidelity::All => true,
            Fidelity::None => false,
            Fidelity::Integers => matches!(codec.decode(&self.column, bytes), Ok(Value::Int(_))),
            Fidelity::Texts => matches!(codec.decode(&self.column, bytes), Ok(Value::Text(_))),
        }
    }
}

impl Marker {
    pub fn new(description: &Description, codec: &'static dyn Codec) -> Self {
        let table = &description.table;
        Self {
            start: format!("{VERSION} {:016x} ", description.hash()),
            codec,
            fields: table.columns.iter().map(|column| Field::new(column, table)).collect(),
            is_keyless: table.key.is_empty(),
            cells: Vec::new(),
        }
    }

    /// Appends an event's header. For the delete of a key change, `successor` is the create that follows.
    #[inline]
    pub fn write(&mut self, stamp: Stamp, event: Event<'_>, successor: Option<Event<'_>>, out: &mut Vec<u8>) {
        let (codec, whole) = (self.codec, self.is_keyless);
        self.keep(event.before, 0, |field, cell| (whole || field.is_key) && !field.reads_back(cell, codec));
        self.keep(event.after, 1, |field, cell| !field.reads_back(cell, codec));
        self.finish(stamp, successor, out);
    }

    /// Has the next header hold cells that the JSON could not: each one's column, and whether it is of the row after.
    #[inline]
    pub(crate) fn also_keep(&mut self, event: Event<'_>, places: &[(usize, bool)]) {
        for &(at, is_after) in places {
            let (field, row) = (&self.fields[at], if is_after { event.after } else { event.before });
            let cell = row.map_or(Cell::Null, |row| row.cell(at));
            if field.reads_back(cell, self.codec) {
                self.cells.extend(((at as u32) << 1 | u32::from(is_after)).to_be_bytes());
                cell.append_to(&mut self.cells);
            }
        }
    }

    /// Compaction may leave only the tombstone of a delete, so it says as much as that does.
    pub fn write_tombstone(
        &mut self,
        stamp: Stamp,
        delete: Event<'_>,
        successor: Option<Event<'_>>,
        out: &mut Vec<u8>,
    ) {
        self.keep(delete.before, 0, |field, _| field.is_key);
        self.finish(stamp, successor, out);
    }

    #[inline]
    fn keep(&mut self, row: Option<Row<'_>>, image: u32, is_kept: impl Fn(&Field, Cell<'_>) -> bool) {
        let Some(row) = row else { return };
        for (at, (field, cell)) in self.fields.iter().zip(row.cells()).enumerate() {
            if is_kept(field, cell) {
                self.cells.extend(((at as u32) << 1 | image).to_be_bytes());
                cell.append_to(&mut self.cells);
            }
        }
    }

    #[inline]
    fn finish(&mut self, stamp: Stamp, successor: Option<Event<'_>>, out: &mut Vec<u8>) {
        let bequeaths = successor.and_then(|event| event.after).is_some_and(|row| !row.is_whole());
        out.raw(&self.start).integer(stamp.generation).raw(" ").integer(stamp.offset.0).raw(" ");
        out.integer(stamp.number).raw(if bequeaths { " m" } else { " -" });
        if !self.cells.is_empty() {
            let mut encoder = base64::write::EncoderWriter::new(out, &BASE64_STANDARD);
            encoder.write_all(&self.cells).and_then(|()| encoder.finish()).expect("a Vec takes every write");
            self.cells.clear();
        }
    }
}

/// A header, as read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Marks<'a> {
    pub description: u64,
    pub stamp: Stamp,
    /// Set for the delete of a key change whose create, numbered next, lacks cells that the row had.
    pub bequeaths: bool,
    cells: &'a str,
}

impl<'a> Marks<'a> {
    #[inline]
    pub fn read(header: &'a [u8]) -> Result<Self> {
        Self::parse(header).ok_or_else(unreadable)
    }

    #[inline]
    fn parse(header: &'a [u8]) -> Option<Self> {
        let mut words = str::from_utf8(header).ok()?.split_ascii_whitespace();
        words.next().filter(|&version| version == VERSION)?;
        let description = u64::from_str_radix(words.next()?, 16).ok()?;
        let (generation, offset) = (words.next()?.parse().ok()?, Offset(words.next()?.parse().ok()?));
        let stamp = Stamp { generation, offset, number: words.next()?.parse().ok()? };
        let (flag, cells) = words.next()?.split_at_checked(1)?;
        Some(Self { description, stamp, bequeaths: flag == "m", cells })
    }

    /// Hands `take` each of the source's own cells, with its column and whether it is of the row after the change.
    pub fn cells<'b>(
        &self,
        buffer: &'b mut Vec<u8>,
        mut take: impl FnMut(usize, bool, Cell<'b>) -> Option<()>,
    ) -> Result<()> {
        buffer.clear();
        BASE64_STANDARD.decode_vec(self.cells, buffer).map_err(|_| unreadable())?;
        let mut rest = &buffer[..];
        while !rest.is_empty() {
            let (place, cell) = next_cell(&mut rest).ok_or_else(unreadable)?;
            take(place as usize >> 1, place & 1 == 1, cell).ok_or_else(unreadable)?;
        }
        Ok(())
    }
}

fn next_cell<'a>(rest: &mut &'a [u8]) -> Option<(u32, Cell<'a>)> {
    let place = u32::from_be_bytes(*rest.split_off(..4)?.first_chunk()?);
    let length = Some(i32::from_be_bytes(*rest.first_chunk()?)).filter(|&length| length >= -2)?;
    Some((place, Row(rest.split_off(..4 + length.max(0) as usize)?).cell(0)))
}
