//! Reading one state of a database through connections that each hold a read view of it.
//!
//! Rows come in the binary protocol, since the text of a `FLOAT` has only six digits. A reader goes
//! back to a savepoint after each range, which keeps its view but frees the table for the
//! application's DDL. InnoDB refuses to show a rewritten table to an older view.

mod lookout;

use std::sync::Arc;

use parking_lot::{Condvar, Mutex};
use wakeline_core::contract::{Division, Format, Range, Snapshot};
use wakeline_core::{Blocks, Cell, Column, Error, ErrorKind, Layout, Result, RowBlock, Stop, TableName};
use wakeline_sql::{Dialect, list};

use crate::catalog;
use crate::connection::{Address, Field, Fields, Reply, Session, code, malformed};
use crate::dialect::Sql;
use crate::native::{Kind, Native};
use lookout::Lookout;

/// Gives a connection its read view.
pub const BEGIN: &str =
    "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY";
const RANGE_BYTES: u64 = 32 << 20;
/// What a range adds to a key, so that negative ones have a bound too.
const BIAS: i128 = 1 << 63;

pub struct MysqlSnapshot {
    readers: Mutex<Readers>,
    returned: Condvar,
    lookout: Lookout,
    /// Whether a table stays held after it has been read.
    keeps_tables: bool,
}

struct Readers {
    idle: Vec<Session>,
    lent: usize,
}

/// A connection for a snapshot. MariaDB frees a table at a savepoint only in a session that writes
/// no binlog, which takes the right `BINLOG ADMIN`. Otherwise the table is held until the snapshot ends.
pub fn open_reader(address: &Address, stop: &Stop) -> Result<Session> {
    let mut session = Session::open(address, stop)?;
    if session.version.mariadb {
        session.permits("SET sql_log_bin = 0")?;
    } else {
        // Otherwise a table is divided by the size that it had up to a day ago.
        session.execute("SET information_schema_stats_expiry = 0")?;
    }
    Ok(session)
}

impl MysqlSnapshot {
    /// Each session has run [`BEGIN`], and all see the same rows.
    pub fn new(address: &Arc<Address>, mut sessions: Vec<Session>) -> Result<Self> {
        let keeps_tables = match sessions.first_mut() {
            Some(first) if first.version.mariadb => {
                first.row("SELECT @@log_bin AND @@sql_log_bin")?.is_true(0)
            }
            _ => false,
        };
        Ok(Self {
            lookout: Lookout::over(address, &mut sessions)?,
            readers: Readers { idle: sessions, lent: 0 }.into(),
            returned: Condvar::new(),
            keeps_tables,
        })
    }

    fn lost(&self) -> Error {
        let cause = match self.lookout.gave_way() {
            true => "the snapshot gave way to a statement that was waiting for one of its tables",
            false => "the snapshot was lost",
        };
        Error::new(ErrorKind::Transient, cause)
    }

    /// A reader whose `work` fails is given up, since it may be in the middle of a result.
    fn with_reader<T>(&self, table: &TableName, work: impl FnOnce(&mut Session) -> Result<T>) -> Result<T> {
        let mut readers = self.readers.lock();
        self.returned.wait_while(&mut readers, |readers| readers.idle.is_empty() && readers.lent > 0);
        let mut session = readers.idle.pop().ok_or_else(|| self.lost())?;
        readers.lent += 1;
        drop(readers);
        self.lookout.hold(table);
        let outcome = session.execute("SAVEPOINT unread").and_then(|()| work(&mut session));
        let outcome = outcome.and_then(|value| session.execute("ROLLBACK TO unread").map(|()| value));
        if !self.keeps_tables {
            self.lookout.release(table);
        }
        let outcome = outcome.map_err(|error| match session.error_code {
            _ if self.lookout.gave_way() && error.kind() == ErrorKind::Transient => self.lost(),
            code::NO_TABLE | code::NO_COLUMN | code::TABLE_CHANGED => {
                Error::new(ErrorKind::Transient, "the table was rewritten while it was being read")
                    .in_table(table)
            }
            _ => error,
        });
        let mut readers = self.readers.lock();
        readers.lent -= 1;
        readers.idle.extend(outcome.is_ok().then_some(session));
        self.returned.notify_all();
        outcome
    }
}

/// The integer column that leads a table's primary key, quoted.
fn leading_integer(session: &mut Session, table: &TableName) -> Result<Option<String>> {
    let described = catalog::describe(session, std::slice::from_ref(table), false)?.pop().flatten();
    Ok(described.and_then(|described| {
        let column = described.table.column(described.table.key.first()?)?;
        matches!(Native::of(&column.native).kind, Kind::Integer { .. }).then(|| Sql.quote(&column.name))
    }))
}

impl Snapshot for MysqlSnapshot {
    fn divide(&self, table: &TableName) -> Result<Division> {
        self.with_reader(table, |session| {
            let condition = catalog::conditions([table], ["TABLE_SCHEMA", "TABLE_NAME"]).concat();
            let sizes =
                format!("SELECT TABLE_ROWS, DATA_LENGTH FROM information_schema.TABLES WHERE {condition}");
            let sizes = session.query(&sizes)?.pop().unwrap_or_default();
            let count = i128::from(sizes.number::<u64>(1).unwrap_or(0).div_ceil(RANGE_BYTES));
            let mut bounds = vec![None];
            if count > 1
                && let Some(key) = leading_integer(session, table)?
            {
                let ends =
                    session.row(&format!("SELECT MIN({key}), MAX({key}) FROM {}", Sql.table(table)))?;
                let [low, high] = [0, 1].map(|at| ends.number::<i128>(at).unwrap_or(0));
                let cuts = (1..count).map(|at| low + (high - low) * at / count).filter(|&cut| cut > low);
                bounds.extend(cuts.filter_map(|cut| u64::try_from(cut + BIAS).ok()).map(Some));
                bounds.dedup();
            }
            bounds.push(None);
            let ranges = bounds.windows(2).map(|pair| Range { start: pair[0], end: pair[1] }).collect();
            Ok(Division { ranges, estimated_rows: sizes.number(0) })
        })
    }

    fn read(
        &self,
        table: &TableName,
        layout: &Layout,
        range: Range,
        _: Format,
        take: &mut dyn FnMut(&RowBlock) -> Result<()>,
    ) -> Result<()> {
        self.with_reader(table, |session| {
            let columns = list(
                layout.columns.iter().map(selected).chain(layout.columns.is_empty().then(|| "1".into())),
            );
            let mut sql = format!("SELECT {columns} FROM {} WHERE TRUE", Sql.table(table));
            if range != Range::ALL {
                let key = leading_integer(session, table)?
                    .ok_or_else(|| Error::new(ErrorKind::Transient, "the table's key has just changed"))?;
                for (is, bound) in [(">=", range.start), ("<", range.end)] {
                    sql.extend(bound.map(|bound| format!(" AND {key} {is} {}", i128::from(bound) - BIAS)));
                }
            }
            let statement = session.prepare(&sql)?;
            session.send_prepared(statement, |_| {});
            let taken = read_answer(session, layout.columns.len(), take)?;
            session.close_prepared(statement);
            Ok(taken)
        })?
    }
}

/// Reads the answer to a prepared query for [`selected`] columns. The inner error is a refusal of the
/// rows. The reader outlasts it, so that the refused row can be looked for.
pub fn read_answer(
    session: &mut Session,
    width: usize,
    take: &mut dyn FnMut(&RowBlock) -> Result<()>,
) -> Result<Result<()>> {
    let Reply::Rows(fields) = session.reply()? else { return Err(malformed()) };
    let (stop, mut refusal) = (session.stop().clone(), None);
    let mut blocks = Blocks::new(|block| {
        stop.check()?;
        if refusal.is_none()
            && let Err(error) = take(block)
        {
            if error.table().is_some() || !matches!(error.kind(), ErrorKind::Data | ErrorKind::Duplicate) {
                return Err(error);
            }
            refusal = Some(error);
        }
        Ok(())
    });
    while let Some(packet) = session.next_row()? {
        blocks.try_push_with(|row| read_row(Fields(packet), &fields, width, row))?;
    }
    blocks.flush()?;
    Ok(refusal.map_or(Ok(()), Err))
}

/// The expression whose value is a column's cell, or nearly so.
pub fn selected(column: &Column) -> String {
    let (name, native) = (Sql.quote(&column.name), Native::of(&column.native));
    match native.kind {
        Kind::Enum | Kind::Set if native.character_set() == Some("binary") => name,
        Kind::Date | Kind::Datetime | Kind::Timestamp | Kind::Time | Kind::Enum | Kind::Set => {
            format!("CAST({name} AS CHAR)")
        }
        _ => name,
    }
}

#[inline]
fn read_row(mut packet: Fields<'_>, fields: &[Field], width: usize, row: &mut Vec<u8>) -> Result<()> {
    // A header byte, and a bitmap whose first two bits are spare.
    let nulls = &packet.take(1 + (fields.len() + 2).div_ceil(8))?[1..];
    for (&field, bit) in fields[..width].iter().zip(2..) {
        if nulls[bit / 8] >> (bit % 8) & 1 == 1 {
            Cell::Null.append_to(row);
        } else {
            Cell::append_with(row, |cell| read_value(&mut packet, field, cell))?;
        }
    }
    Ok(())
}

#[inline]
fn read_value(packet: &mut Fields<'_>, field: Field, cell: &mut Vec<u8>) -> Result<()> {
    use crate::connection::field_type::*;
    let (mut integer, mut float) = (itoa::Buffer::new(), zmij::Buffer::new());
    let text = match field.kind {
        TINY | SHORT | INT24 | LONG | LONGLONG => {
            let width = match field.kind {
                TINY => 1,
                SHORT => 2,
                LONGLONG => 8,
                _ => 4,
            };
            let (number, spare) = (packet.integer(width)?, 64 - 8 * width);
            if field.unsigned {
                integer.format(number)
            } else {
                integer.format((number << spare) as i64 >> spare)
            }
            .as_bytes()
        }
        YEAR => match packet.integer(2)? {
            0 => b"0000",
            year => integer.format(year).as_bytes(),
        },
        FLOAT => float.format(f32::from_bits(packet.integer(4)? as u32)).as_bytes(),
        DOUBLE => float.format(f64::from_bits(packet.integer(8)?)).as_bytes(),
        BIT => {
            integer.format(packet.bytes()?.iter().fold(0, |sum, &byte| sum << 8 | u64::from(byte))).as_bytes()
        }
        DECIMAL => {
            let mut digits = packet.bytes()?;
            // What `ZEROFILL` has added.
            while let [b'0', b'0'..=b'9', ..] = digits {
                digits = &digits[1..];
            }
            digits
        }
        TIMESTAMP | DATE | TIME | DATETIME => {
            return Err(Error::new(ErrorKind::Transient, "a column's type has just changed"));
        }
        _ => packet.bytes()?,
    };
    cell.extend_from_slice(text);
    Ok(())
}
