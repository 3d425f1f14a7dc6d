//! From a cursor to cells.
//!
//! Text is fetched as UTF-16, which no locale changes. Rows come in blocks if every column has a
//! bound, and else one value at a time, so that no value is ever cut.

use odbc_api::buffers::{AnyColumnBufferSlice, BufferDesc, ColumnarDynBuffer};
use odbc_api::{Cursor, Nullable};
use wakeline_core::ibm::{COMMITSEQ, INTENTSEQ};
use wakeline_core::{Blocks, Cell, Column, Error, ErrorKind, Result, RowBlock, Type, Value};

const BUFFER_BYTES: usize = 1 << 20;
const MOST_ROWS: usize = 2048;
/// Room for any number of a fixed size, any time, and an LSN even of the wrong width.
const SHORT_BYTES: usize = 64;

type Take<'a> = &'a mut dyn FnMut(&RowBlock) -> Result<()>;
type Fault<'a> = &'a dyn Fn(odbc_api::Error) -> Error;

/// Some columns of a small result, in rising order. NULL is empty.
pub fn texts<const N: usize>(
    mut cursor: impl Cursor,
    columns: &[u16; N],
) -> Result<Vec<[String; N]>, odbc_api::Error> {
    let (mut rows, mut units) = (Vec::new(), Vec::new());
    while let Some(mut row) = cursor.next_row()? {
        let mut texts = [const { String::new() }; N];
        for (text, &column) in texts.iter_mut().zip(columns) {
            if row.get_wide_text(column, &mut units)? {
                *text = String::from_utf16_lossy(&units);
            }
        }
        rows.push(texts);
    }
    Ok(rows)
}

pub fn rows(cursor: impl Cursor, columns: &[Column], fault: Fault<'_>, take: Take<'_>) -> Result<()> {
    match columns.iter().map(buffer).collect::<Option<Vec<_>>>() {
        Some(buffers) => in_blocks(cursor, columns, buffers, fault, take),
        None => one_by_one(cursor, columns, fault, take),
    }
}

/// `None` if the column's values have no bound.
fn buffer(column: &Column) -> Option<BufferDesc> {
    let is_lsn = [COMMITSEQ, INTENTSEQ].iter().any(|name| column.name.eq_ignore_ascii_case(name));
    Some(match column.canonical {
        Type::Bytes if is_lsn => BufferDesc::Binary { max_bytes: SHORT_BYTES },
        Type::Bytes => BufferDesc::Binary {
            max_bytes: column.native.strip_suffix(')')?.rsplit_once('(')?.1.parse().ok()?,
        },
        Type::Text { length, .. } => {
            BufferDesc::WText { max_str_len: 2 * length.filter(|&it| it < 1 << 15)? as usize }
        }
        Type::Decimal(limits) => BufferDesc::Text { max_str_len: SHORT_BYTES + usize::from(limits?.0) },
        Type::Float32 | Type::Float64 => BufferDesc::F64 { nullable: true },
        Type::Json | Type::Other | Type::Any => return None,
        _ => BufferDesc::Text { max_str_len: SHORT_BYTES },
    })
}

fn in_blocks(
    cursor: impl Cursor,
    columns: &[Column],
    buffers: Vec<BufferDesc>,
    fault: Fault<'_>,
    take: Take<'_>,
) -> Result<()> {
    let capacity = (BUFFER_BYTES / buffers.iter().map(BufferDesc::bytes_per_row).sum::<usize>().max(1))
        .clamp(1, MOST_ROWS);
    let buffer = ColumnarDynBuffer::try_from_descs(capacity, buffers).map_err(fault)?;
    let (mut cursor, mut block) = (cursor.bind_buffer(buffer).map_err(fault)?, RowBlock::default());
    while let Some(fetched) = cursor.fetch_with_truncation_check(true).map_err(fault)? {
        let readers: Vec<_> = (0..columns.len()).map(|at| reader(fetched.column(at))).collect();
        for at in 0..fetched.num_rows() {
            block.push_with(|row| {
                columns.iter().zip(&readers).try_for_each(|(column, read)| append(column, read(at), row))
            })?;
        }
        take(&block)?;
        block.clear();
    }
    Ok(())
}

/// A value as the driver gives it.
enum Fetched<'a> {
    Narrow(&'a [u8]),
    Wide(&'a [u16]),
    Float(f64),
}

fn reader<'a>(slice: AnyColumnBufferSlice<'a>) -> Box<dyn Fn(usize) -> Option<Fetched<'a>> + 'a> {
    if let Some(values) = slice.as_text() {
        Box::new(move |at| values.get(at).map(Fetched::Narrow))
    } else if let Some(values) = slice.as_binary() {
        Box::new(move |at| values.get(at).map(Fetched::Narrow))
    } else if let Some(values) = slice.as_wide_text() {
        Box::new(move |at| values.get(at).map(Fetched::Wide))
    } else {
        let values = slice.as_nullable_slice::<f64>().expect("there is no other kind of buffer");
        Box::new(move |at| values.get(at).copied().map(Fetched::Float))
    }
}

fn one_by_one(mut cursor: impl Cursor, columns: &[Column], fault: Fault<'_>, take: Take<'_>) -> Result<()> {
    let (mut blocks, mut bytes, mut units) = (Blocks::new(take), Vec::new(), Vec::new());
    while let Some(mut fetched) = cursor.next_row().map_err(fault)? {
        blocks.try_push_with(|row| -> Result<()> {
            for (column, number) in columns.iter().zip(1..) {
                let mut float = Nullable::<f64>::null();
                let value = match column.canonical {
                    Type::Bytes => {
                        fetched.get_binary(number, &mut bytes).map(|is| is.then_some(Fetched::Narrow(&bytes)))
                    }
                    Type::Float32 | Type::Float64 => {
                        fetched.get_data(number, &mut float).map(|()| float.into_opt().map(Fetched::Float))
                    }
                    _ => fetched
                        .get_wide_text(number, &mut units)
                        .map(|is| is.then_some(Fetched::Wide(&units))),
                };
                append(column, value.map_err(fault)?, row)?;
            }
            Ok(())
        })?;
    }
    blocks.flush()
}

#[inline]
fn append(column: &Column, value: Option<Fetched<'_>>, row: &mut Vec<u8>) -> Result<()> {
    let Some(value) = value else {
        Cell::Null.append_to(row);
        return Ok(());
    };
    Cell::append_with(row, |cell| {
        let start = cell.len();
        match value {
            Fetched::Narrow(bytes) => cell.extend_from_slice(bytes),
            Fetched::Float(number) if column.canonical == Type::Float32 => {
                Value::Float((number as f32).into()).write_text(cell)
            }
            Fetched::Float(number) => Value::Float(number).write_text(cell),
            Fetched::Wide(units) => {
                for character in char::decode_utf16(units.iter().copied()) {
                    let character = character
                        .map_err(|error| Error::new(ErrorKind::Data, error).in_column(&column.name))?;
                    cell.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
                }
            }
        }
        if matches!(column.canonical, Type::Decimal(_)) {
            mend_decimal(cell, start);
        }
        Ok(())
    })
}

/// Db2's driver follows the locale's decimal comma, and may leave out the zero before it.
fn mend_decimal(cell: &mut Vec<u8>, start: usize) {
    let Some(point) = (start..cell.len()).find(|&at| matches!(cell[at], b'.' | b',')) else { return };
    cell[point] = b'.';
    if matches!(cell[start..point], [] | [b'-']) {
        cell.insert(point, b'0');
    }
}

#[test]
fn decimals_read_the_same_in_any_locale() {
    for (fetched, mended) in [("-,50", "-0.50"), (".5", "0.5"), ("12,00", "12.00"), ("7", "7")] {
        let mut cell = format!("x{fetched}").into_bytes();
        mend_decimal(&mut cell, 1);
        assert_eq!(&cell[1..], mended.as_bytes());
    }
}
