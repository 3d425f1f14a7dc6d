//! A table of Wakeline's own, whose first column is its key and whose last is a JSON document.

use serde::de::DeserializeOwned;
use wakeline_core::contract::{Codec, Destination, Format, Lock, Lookup, Operation, Peer, Range, Step};
use wakeline_core::{Change, Column, Error, ErrorKind, Layout, Result, Row, Table, TableName, Type, Value};

use crate::cells::{self, Bytes};
use crate::document::read_document;

pub struct OwnTable {
    pub name: TableName,
    codec: &'static dyn Codec,
    layout: Layout,
    handle: usize,
}

pub fn document<T: DeserializeOwned>(codec: &dyn Codec, layout: &Layout, row: Row<'_>) -> Result<T> {
    read_document(&text(codec, layout, row, layout.columns.len() - 1)?)
}

pub fn text(codec: &dyn Codec, layout: &Layout, row: Row<'_>, at: usize) -> Result<String> {
    Ok(cells::get(codec, &layout.columns[at], row.cell(at))?
        .map(|value| value.to_string())
        .unwrap_or_default())
}

impl OwnTable {
    pub fn open(peer: &mut dyn Peer, codec: &'static dyn Codec, name: &str) -> Result<Option<Self>> {
        let name = peer.own_table(name);
        let Some(table) = peer.describe_one(&name)? else { return Ok(None) };
        let layout = Layout { key: vec![0], columns: table.columns };
        let handle = peer.bind(Destination { table: &name, layout: &layout })?.handle;
        Ok(Some(Self { name, codec, layout, handle }))
    }

    /// Commits.
    pub fn create(
        peer: &mut dyn Peer,
        codec: &'static dyn Codec,
        name: &str,
        columns: &[(&str, Type)],
    ) -> Result<Self> {
        if let Some(table) = Self::open(peer, codec, name)? {
            return Ok(table);
        }
        let column = |(name, canonical): &(&str, Type)| Column {
            name: (*name).into(),
            ..Column::of_type("", canonical.clone())
        };
        let (columns, key) = (columns.iter().map(column).collect(), vec![columns[0].0.into()]);
        let outline = Table { name: peer.own_table(name), columns, key, ..Table::default() };
        let blueprint = peer.design(&outline.name, &outline)?;
        peer.execute(&[blueprint.create, blueprint.finish].concat())?;
        peer.commit_rows()?;
        Self::open(peer, codec, name)?
            .ok_or_else(|| Error::new(ErrorKind::Transient, "the new table is gone"))
    }

    fn row<'a>(&self, first: usize, values: impl IntoIterator<Item = Value<'a>>) -> Result<Bytes> {
        let mut row = Vec::new();
        let mut cells = values.into_iter().zip(&self.layout.columns[first..]);
        cells.try_for_each(|(value, column)| cells::put(self.codec, column, value, &mut row)).map(|()| row)
    }

    /// The documents of the rows that have `value` in a column.
    pub fn find<T: DeserializeOwned>(
        &self,
        peer: &mut dyn Peer,
        column: usize,
        value: Value<'_>,
    ) -> Result<Vec<T>> {
        let mut found = Vec::new();
        self.look_up(peer, column, [value], Lock::None, |_, document| found.push(document)).map(|()| found)
    }

    /// Hands over the documents of the rows that have one of `values` in a column, each with that value's index.
    pub fn look_up<'a, T: DeserializeOwned>(
        &self,
        peer: &mut dyn Peer,
        column: usize,
        values: impl IntoIterator<Item = Value<'a>>,
        lock: Lock,
        mut take: impl FnMut(usize, T),
    ) -> Result<()> {
        let values = values.into_iter().map(|value| self.row(column, [value])).collect::<Result<Vec<_>>>()?;
        let values: Vec<Row<'_>> = values.iter().map(|value| Row(value)).collect();
        if values.is_empty() {
            return Ok(());
        }
        let lookup = Lookup { handle: self.handle, columns: &[column], values: &values, lock, limit: None };
        peer.look_up(lookup, &mut |at, row| document(self.codec, &self.layout, row).map(|it| take(at, it)))
    }

    /// Hands over every document, however many there are.
    pub fn scan<T: DeserializeOwned>(
        &self,
        peer: &mut dyn Peer,
        mut take: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        peer.view()?.read(&self.name, &self.layout, Range::ALL, Format::Cells, &mut |rows| {
            rows.rows().try_for_each(|row| take(document(self.codec, &self.layout, row)?))
        })
    }

    /// Returns the number of rows touched. A delete needs only the key.
    pub fn write<'a>(
        &self,
        peer: &mut dyn Peer,
        operation: Operation,
        rows: impl IntoIterator<Item = Vec<Value<'a>>>,
    ) -> Result<u64> {
        let unknown = cells::join(self.layout.columns.iter().map(|_| wakeline_core::Cell::Unchanged));
        let padded = |values: Vec<Value<'a>>| {
            let rest = &unknown[4 * values.len()..];
            Ok([&self.row(0, values)?, rest].concat())
        };
        let rows = rows.into_iter().map(padded).collect::<Result<Vec<Bytes>>>()?;
        let changes = rows.iter().map(|row| match operation {
            Operation::Insert => Change::Insert { new: Row(row) },
            Operation::Update => Change::Update { old: None, new: Row(row) },
            Operation::Delete | Operation::Clear => Change::Delete { old: Row(row) },
        });
        let step = Step { handle: self.handle, operation, changes: &changes.collect::<Vec<_>>() };
        if rows.is_empty() {
            Ok(0)
        } else {
            Ok(peer.attempt(&[step]).map_err(|it| it.in_table(&self.name))?[0])
        }
    }
}
