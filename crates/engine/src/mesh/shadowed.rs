//! A two-way table on one server: how its rows and its shadow rows are laid out.

use bigdecimal::{BigDecimal, ToPrimitive};
use wakeline_core::contract::Codec;
use wakeline_core::{Cell, Column, Error, ErrorKind, Layout, Misfit, Result, Row, TableName, Type, Value};

use super::version::Mark;
use crate::cells::{self, Bytes};
use crate::row_name::row_name;

#[derive(Clone)]
pub struct Shadowed {
    pub name: TableName,
    pub codec: &'static dyn Codec,
    pub layout: Layout,
    pub counters: Vec<usize>,
    pub shadow: Layout,
}

pub struct ShadowRow<'a> {
    pub key: &'a [u8],
    pub mark: Mark,
    /// A tombstone's counters.
    pub counts: Vec<BigDecimal>,
    /// Set for a write that settles a collision, and that the peers must get. See [`Shadowed::message`].
    pub message: Option<Bytes>,
}

impl Shadowed {
    pub fn key_of(&self, row: &[u8]) -> Bytes {
        cells::pick(row, &self.layout.key)
    }

    /// A row that holds nothing but its key.
    pub fn row_of(&self, key: &[u8]) -> Bytes {
        let unknown = cells::join(self.layout.columns.iter().map(|_| Cell::Unchanged));
        cells::splice(&unknown, &self.layout.key, key)
    }

    pub fn show_key(&self, key: &[u8]) -> String {
        row_name(self.codec, &self.layout, &self.layout.key, Row(&self.row_of(key)))
    }

    pub fn counts(&self, row: &[u8]) -> Result<Vec<BigDecimal>> {
        self.counters.iter().map(|&at| self.count(&self.layout.columns[at], Row(row).cell(at))).collect()
    }

    fn count(&self, column: &Column, cell: Cell<'_>) -> Result<BigDecimal> {
        match cells::get(self.codec, column, cell)? {
            None => Ok(BigDecimal::default()),
            Some(Value::Int(number)) => Ok(number.into()),
            Some(value) => (value.clone().fit(&Type::Decimal(None)).ok())
                .and_then(|digits| digits.to_string().parse().ok())
                .ok_or_else(|| cells::refused(Misfit::new(&value, "cannot be counted with"), column)),
        }
    }

    fn put_counts(&self, counts: &[BigDecimal], row: &mut Bytes) -> Result<()> {
        self.counters.iter().zip(counts).try_for_each(|(&at, count)| {
            let whole = count.to_i64().filter(|_| count.is_integer()).map(Value::Int);
            let value = whole.unwrap_or_else(|| Value::Decimal(count.to_plain_string().into()));
            cells::put(self.codec, &self.layout.columns[at], value, row)
        })
    }

    /// Leaves alone the cells of counters that are right, whose digits may be spelled in another way.
    pub fn with_counts(&self, row: Bytes, counts: &[BigDecimal]) -> Result<Bytes> {
        if self.counts(&row)? == counts {
            return Ok(row);
        }
        let mut values = Vec::new();
        self.put_counts(counts, &mut values)?;
        Ok(cells::splice(&row, &self.counters, &values))
    }

    pub fn read_shadow<'a>(&self, row: Row<'a>) -> Result<ShadowRow<'a>> {
        let mut cells = row.cells().zip(&self.shadow.columns);
        let key = cells.by_ref().take(self.layout.key.len());
        let length =
            key.map(|(cell, _)| 4 + if let Cell::Value(bytes) = cell { bytes.len() } else { 0 }).sum();
        let mut numbers = [0; Mark::NUMBERS];
        for (number, (cell, column)) in numbers.iter_mut().zip(cells.by_ref()) {
            let value = cells::get(self.codec, column, cell)?.and_then(|value| value.as_int());
            *number = value.ok_or_else(|| Error::new(ErrorKind::Damage, "a shadow row holds no version"))?;
        }
        let counts = cells.by_ref().take(self.counters.len()).map(|(cell, column)| self.count(column, cell));
        let counts = counts.collect::<Result<_>>()?;
        let message = cells.next().map(|(cell, column)| cells::get(self.codec, column, cell)).transpose()?;
        let message = if let Some(Some(Value::Bytes(bytes))) = message { Some(bytes.into()) } else { None };
        Ok(ShadowRow { key: &row.0[..length], mark: Mark::from_numbers(numbers), counts, message })
    }

    pub fn shadow_row(
        &self,
        key: &[u8],
        mark: &Mark,
        counts: &[BigDecimal],
        message: Option<Bytes>,
    ) -> Result<Bytes> {
        let mut row = Vec::with_capacity(key.len() + 192);
        row.extend_from_slice(key);
        for (number, column) in mark.numbers().into_iter().zip(&self.shadow.columns[self.layout.key.len()..])
        {
            cells::put(self.codec, column, Value::Int(number), &mut row)?;
        }
        if mark.deleted {
            self.put_counts(counts, &mut row)?;
        } else {
            self.counters.iter().for_each(|_| Cell::Null.append_to(&mut row));
        }
        let column = self.shadow.columns.last().expect("a shadow table has columns");
        match message {
            Some(message) => cells::put(self.codec, column, Value::Bytes(message.into()), &mut row)?,
            None => Cell::Null.append_to(&mut row),
        }
        Ok(row)
    }

    /// Wakeline's own writes carry their rows in their shadow changes, as a write that only takes a
    /// new version may leave no other trace in the source's log. The cells are those that can be
    /// written, by name, so that the layouts of both directions agree.
    pub fn message(&self, row: Option<&[u8]>) -> Bytes {
        row.map_or_else(|| cells::join([Cell::Null]), |row| cells::pick(row, &self.message_columns()))
    }

    pub fn has_message(&self, shadow_row: Row<'_>) -> bool {
        matches!(shadow_row.cell(self.shadow.columns.len() - 1), Cell::Value(_))
    }

    pub fn row_in(&self, message: &[u8]) -> Result<Bytes> {
        let columns = self.message_columns();
        if Row(message).cells().count() != columns.len() {
            return Err(Error::new(ErrorKind::Damage, "a shadow row's message does not fit its table"));
        }
        let unknown = cells::join(self.layout.columns.iter().map(|_| Cell::Unchanged));
        Ok(cells::splice(&unknown, &columns, message))
    }

    fn message_columns(&self) -> Vec<usize> {
        let columns = &self.layout.columns;
        let mut written: Vec<usize> =
            (0..columns.len()).filter(|&at| columns[at].generated.is_none()).collect();
        written.sort_by_key(|&at| &columns[at].name);
        written
    }
}
