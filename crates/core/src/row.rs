//! Rows as runs of bytes.
//!
//! Each cell is a big-endian 32-bit length followed by that many bytes in its database's own
//! encoding. Two negative lengths stand for NULL and for *unchanged*.

use crate::{Error, Result};

const BLOCK_BYTES: usize = 256 << 10;
const NULL: i32 = -1;
const UNCHANGED: i32 = -2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cell<'a> {
    Value(&'a [u8]),
    Null,
    /// The change does not say. In an after image the cell keeps its value; in a before image it is unknown.
    Unchanged,
}

impl Cell<'_> {
    #[inline]
    pub fn append_to(self, row: &mut Vec<u8>) {
        match self {
            Self::Value(bytes) => {
                row.extend_from_slice(&length_prefix(bytes.len()));
                row.extend_from_slice(bytes);
            }
            Self::Null => row.extend_from_slice(&NULL.to_be_bytes()),
            Self::Unchanged => row.extend_from_slice(&UNCHANGED.to_be_bytes()),
        }
    }

    /// Appends a value cell whose bytes `write` appends.
    #[inline]
    pub fn append_with<T>(row: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>) -> T) -> T {
        let start = row.len();
        row.extend_from_slice(&[0; 4]);
        let outcome = write(row);
        let length = length_prefix(row.len() - start - 4);
        row[start..start + 4].copy_from_slice(&length);
        outcome
    }
}

#[inline]
fn length_prefix(length: usize) -> [u8; 4] {
    i32::try_from(length).expect("no supported database has values of 2 GiB").to_be_bytes()
}

/// One row. Its bytes must have been built from [`Cell`]s.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Row<'a>(pub &'a [u8]);

impl<'a> Row<'a> {
    #[inline]
    pub fn cells(self) -> impl Iterator<Item = Cell<'a>> + Clone {
        let mut rest = self.0;
        std::iter::from_fn(move || {
            let (length, tail) = rest.split_first_chunk()?;
            rest = tail;
            Some(match i32::from_be_bytes(*length) {
                NULL => Cell::Null,
                UNCHANGED => Cell::Unchanged,
                length => {
                    let value;
                    (value, rest) = tail.split_at(length as usize);
                    Cell::Value(value)
                }
            })
        })
    }

    #[inline]
    pub fn cell(self, column: usize) -> Cell<'a> {
        self.cells().nth(column).expect("a row has a cell for each column of its layout")
    }

    /// Whether every cell is a value or NULL.
    #[inline]
    pub fn is_whole(self) -> bool {
        self.cells().all(|cell| cell != Cell::Unchanged)
    }
}

/// Rows back to back in one buffer.
#[derive(Clone, Debug, Default)]
pub struct RowBlock {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl RowBlock {
    /// Adds the row whose cells `write` appends.
    pub fn push_with<T>(&mut self, write: impl FnOnce(&mut Vec<u8>) -> T) -> T {
        let outcome = write(&mut self.bytes);
        self.ends.push(self.bytes.len());
        outcome
    }

    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        let starts = std::iter::once(0).chain(self.ends.iter().copied());
        starts.zip(&self.ends).map(|(start, &end)| Row(&self.bytes[start..end]))
    }

    pub fn row_count(&self) -> usize {
        self.ends.len()
    }

    pub fn byte_count(&self) -> usize {
        self.bytes.len()
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.ends.clear();
    }
}

/// Gathers rows, and hands them on in blocks of some hundred KiB.
pub struct Blocks<F> {
    block: RowBlock,
    take: F,
}

impl<F: FnMut(&RowBlock) -> Result<()>> Blocks<F> {
    pub fn new(take: F) -> Self {
        Self { block: RowBlock::default(), take }
    }

    #[inline]
    pub fn push(&mut self, row: Row<'_>) -> Result<()> {
        self.push_with(|cells| cells.extend_from_slice(row.0))
    }

    /// Adds the row whose cells `write` appends.
    #[inline]
    pub fn push_with(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> Result<()> {
        self.block.push_with(write);
        self.flush_if_full()
    }

    #[inline]
    pub fn try_push_with<E: From<Error>>(
        &mut self,
        write: impl FnOnce(&mut Vec<u8>) -> Result<(), E>,
    ) -> Result<(), E> {
        self.block.push_with(write)?;
        Ok(self.flush_if_full()?)
    }

    /// Rows without cells count too.
    #[inline]
    fn flush_if_full(&mut self) -> Result<()> {
        if self.block.byte_count().max(self.block.row_count()) >= BLOCK_BYTES { self.flush() } else { Ok(()) }
    }

    /// Hands on the rest, if there is any.
    pub fn flush(&mut self) -> Result<()> {
        if self.block.row_count() > 0 {
            (self.take)(&self.block)?;
            self.block.clear();
        }
        Ok(())
    }
}

#[test]
fn blocks_are_bounded_even_for_rows_without_cells() {
    for (width, rows, expected) in
        [(0, BLOCK_BYTES + 1, &[BLOCK_BYTES, 1][..]), (BLOCK_BYTES / 2, 4, &[2, 2])]
    {
        let mut counts = Vec::new();
        let mut blocks = Blocks::new(|block: &RowBlock| {
            counts.push(block.row_count());
            Ok(())
        });
        (0..rows).for_each(|_| blocks.push(Row(&vec![0; width])).unwrap());
        blocks.flush().unwrap();
        assert_eq!(counts, expected);
    }
}
