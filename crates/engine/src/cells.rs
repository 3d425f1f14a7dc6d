//! Building rows and taking them apart.

use wakeline_core::contract::Codec;
use wakeline_core::{Cell, Column, Error, ErrorKind, Misfit, Result, Row, Value};

/// A row's bytes, owned.
pub type Bytes = Vec<u8>;

pub fn join<'a>(cells: impl IntoIterator<Item = Cell<'a>>) -> Bytes {
    let mut row = Vec::new();
    cells.into_iter().for_each(|cell| cell.append_to(&mut row));
    row
}

pub fn pick(row: &[u8], columns: &[usize]) -> Bytes {
    join(columns.iter().map(|&at| Row(row).cell(at)))
}

/// The same, unless a cell is NULL: such values equal no others.
pub fn pick_comparable(row: &[u8], columns: &[usize]) -> Option<Bytes> {
    Some(pick(row, columns)).filter(|value| Row(value).cells().all(|cell| cell != Cell::Null))
}

/// `row` with the cells of `values` in `columns`.
pub fn splice(row: &[u8], columns: &[usize], values: &[u8]) -> Bytes {
    let replacement = |at| Some(Row(values).cell(columns.iter().position(|&column| column == at)?));
    join(Row(row).cells().enumerate().map(|(at, cell)| replacement(at).unwrap_or(cell)))
}

pub fn put(codec: &dyn Codec, column: &Column, value: Value<'_>, row: &mut Bytes) -> Result<()> {
    let written = value
        .fit(&column.canonical)
        .and_then(|value| Cell::append_with(row, |cell| codec.encode(column, &value, cell)));
    written.map_err(|misfit| refused(misfit, column))
}

pub fn get<'a>(codec: &dyn Codec, column: &Column, cell: Cell<'a>) -> Result<Option<Value<'a>>> {
    let Cell::Value(bytes) = cell else { return Ok(None) };
    codec.decode(column, bytes).map(Some).map_err(|misfit| refused(misfit, column))
}

pub fn refused(misfit: Misfit, column: &Column) -> Error {
    Error::new(ErrorKind::Data, misfit.0)
        .in_column(&column.name)
        .with_fix("give the column a type that holds the value, on every server")
}
