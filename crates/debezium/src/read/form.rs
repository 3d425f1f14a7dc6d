//! The columns that a run of messages has, and turning their fields into rows.

use std::ops::Range;
use std::sync::LazyLock;

use wakeline_core::contract::Codec;
use wakeline_core::{Cell, Column, Error, ErrorKind, Layout, Misfit, Result, Table};

use super::kind::{Customs, Decimals, Kind};
use super::payload::{Envelope, Fields};
use super::{Op, Reading, foreign, value};
use crate::encoding::Encoding;
use crate::marks::Description;

/// Debezium's stand-ins for a value that an update left alone, in every type that has one.
static PLACEHOLDERS: LazyLock<Vec<Vec<u8>>> = LazyLock::new(|| {
    let array = |element| Encoding::Array(Box::new((Column::default(), element)));
    let plain = [Encoding::Text, Encoding::Bytes, Encoding::Map];
    let elements = plain.iter().cloned().chain([Encoding::Uuid, Encoding::Int, Encoding::Float64]);
    let written = |encoding: Encoding| {
        let mut json = Vec::new();
        encoding.write_placeholder(&mut json);
        json
    };
    elements.map(array).chain(plain.clone()).map(written).collect()
});

pub struct Form {
    /// Its `engine` is that of `codec`.
    pub table: Table,
    pub codec: &'static dyn Codec,
    /// The kind of database that the rows come from, and so the one that can read their columns' `native` types.
    pub origin: String,
    pub is_marked: bool,
    /// Whether its types are the source's word, and not taken from the table that the rows are meant for.
    pub is_declared: bool,
    /// The columns of which nothing is known but their names.
    pub untyped: Vec<String>,
    pub(super) kinds: Vec<Kind>,
    pub(super) key: Vec<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Part {
    Key,
    Whole,
}

pub(super) fn lacks_row() -> Error {
    Error::new(ErrorKind::Data, "the event does not hold the row that it is about")
        .with_fix("give the source's table a primary key, or REPLICA IDENTITY FULL")
}

pub(super) fn key_positions(table: &Table) -> Result<Vec<usize>> {
    let position = |name: &String| {
        let found = table.columns.iter().position(|column| column.name == *name);
        found.ok_or_else(|| foreign(format_args!("its key has the field {name}, which its row lacks")))
    };
    table.key.iter().map(position).collect()
}

impl Form {
    pub fn described(description: &Description, codec: &'static dyn Codec) -> Result<Self> {
        let table = description.table.clone();
        let decimals = Some(if description.precise_decimals { Decimals::Precise } else { Decimals::String });
        let kinds =
            table.columns.iter().map(|it| Kind::of(it, Customs { decimals, is_exact: true })).collect();
        let (key, origin) = (key_positions(&table)?, table.engine.clone());
        Ok(Self { table, codec, origin, is_marked: true, is_declared: true, untyped: Vec::new(), kinds, key })
    }

    /// Whether the schema in its table's name is a database, whose tables belong in the target's default schema.
    pub fn schemas_are_databases(&self) -> bool {
        self.origin == "mysql"
    }

    pub fn layout(&self) -> Layout {
        Layout { columns: self.table.columns.clone(), key: self.key.clone() }
    }

    /// `exact` has the source's own cells of the rows before and after.
    #[inline]
    pub(super) fn write_images<S>(
        &self,
        event: &Envelope<'_, S>,
        exact: &[Vec<(usize, Cell<'_>)>; 2],
        reading: &mut Reading,
        scratch: &mut Vec<u8>,
        rows: &mut Vec<u8>,
    ) -> Result<()> {
        let is_keyless = self.key.is_empty();
        if reading.op == Op::Delete || reading.op == Op::Update && is_keyless {
            let part = if is_keyless { Part::Whole } else { Part::Key };
            let before = event.before.as_ref().ok_or_else(lacks_row)?;
            reading.before = Some(self.write(part, before, &exact[0], scratch, rows)?);
        }
        if matches!(reading.op, Op::Create | Op::Update | Op::Read) {
            let after = event.after.as_ref().ok_or_else(lacks_row)?;
            reading.after = Some(self.write(Part::Whole, after, &exact[1], scratch, rows)?);
        }
        Ok(())
    }

    /// `exact` is in the order of the columns.
    #[inline]
    pub(super) fn write(
        &self,
        part: Part,
        fields: &Fields<'_>,
        mut exact: &[(usize, Cell<'_>)],
        scratch: &mut Vec<u8>,
        rows: &mut Vec<u8>,
    ) -> Result<Range<usize>> {
        let start = rows.len();
        for (at, column) in self.table.columns.iter().enumerate() {
            let mut given = None;
            while let Some(((_, cell), rest)) = exact.split_first().filter(|(first, _)| first.0 == at) {
                (given, exact) = (Some(*cell), rest);
            }
            if part == Part::Key && !self.key.contains(&at) {
                Cell::Unchanged.append_to(rows);
            } else if let Some(cell) = given {
                cell.append_to(rows);
            } else {
                let json = fields.get(&column.name, at).ok_or(&column.name);
                let json = json.map_err(|name| foreign(format_args!("it has no field {name}")))?;
                self.write_cell(at, json, scratch, rows).map_err(|misfit| self.locate(misfit, at, fields))?;
            }
        }
        Ok(start..rows.len())
    }

    #[inline]
    fn write_cell(
        &self,
        at: usize,
        json: &str,
        scratch: &mut Vec<u8>,
        rows: &mut Vec<u8>,
    ) -> Result<(), Misfit> {
        let column = &self.table.columns[at];
        if json == "null" {
            Cell::Null.append_to(rows);
            return Ok(());
        } else if !self.is_marked && self.is_placeholder(at, json) {
            Cell::Unchanged.append_to(rows);
            return Ok(());
        }
        Cell::append_with(rows, |cell| {
            let value = self.kinds[at].read(json, scratch)?;
            if !self.is_marked {
                return self.codec.encode(column, &value, cell);
            }
            let start = cell.len();
            value.fit(&column.canonical).and_then(|it| self.codec.encode(column, &it, cell)).or_else(
                |misfit| {
                    let text = value::string(json).filter(|text| column.zero_date(text.as_bytes()).is_some());
                    cell.truncate(start);
                    text.map(|text| cell.extend_from_slice(text.as_bytes())).ok_or(misfit)
                },
            )
        })
    }

    /// A row without a key is always whole, and so is a key. MySQL's connector leaves nothing out.
    #[inline]
    fn is_placeholder(&self, at: usize, json: &str) -> bool {
        json.len() >= 30
            && PLACEHOLDERS.iter().any(|placeholder| placeholder == json.as_bytes())
            && !(self.key.is_empty() || self.key.contains(&at) || self.origin == "mysql")
    }

    #[cold]
    fn locate(&self, misfit: Misfit, at: usize, fields: &Fields<'_>) -> Error {
        let show = |name: &String| Some(format!("{name}={:.60}", fields.get(name, 0)?));
        let key: Vec<String> = self.table.key.iter().filter_map(show).collect();
        let error = Error::new(ErrorKind::Data, misfit.0).in_column(&self.table.columns[at].name);
        let error = error.with_fix(if self.is_declared {
            "give the target's column a type that holds the source's values"
        } else {
            "without a schema block, the target's column must have the source's type"
        });
        if key.is_empty() { error } else { error.at_key(key.join(" ")) }
    }
}
