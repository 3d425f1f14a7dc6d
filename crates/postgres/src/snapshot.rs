//! Reading one state of a database through several connections.
//!
//! One idle transaction exports the snapshot. Each range is read in a transaction of its own that
//! imports it, so a table is locked only while it is read. A snapshot does not survive a rewrite or
//! `TRUNCATE` of the table: it would see no rows. So a reader first locks the table, and then makes
//! sure that the files that the snapshot's catalog names are still the table's files.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use wakeline_core::contract::{Digest, Digester, Division, Format, Range, Snapshot};
use wakeline_core::{Blocks, Cell, Error, ErrorKind, Layout, Result, Row, RowBlock, Stop, TableName};
use wakeline_sql::{Dialect, list};

use crate::catalog::{TABLE_OID, family};
use crate::connection::{Address, Session, Wire};
use crate::dialect::{Sql, own_rows};
use crate::{copy_format, digest};

const BEGIN: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY";
/// 32 MiB with the usual page size.
const RANGE_PAGES: u64 = 4096;
const PATIENCE: Duration = Duration::from_millis(200);

pub struct PostgresSnapshot {
    address: Arc<Address>,
    stop: Stop,
    _exporter: Mutex<Session>,
    id: String,
    idle: Mutex<Vec<Wire>>,
}

impl PostgresSnapshot {
    /// Takes a new snapshot, or takes over the exported one with the id `from`.
    pub fn open(address: &Arc<Address>, stop: &Stop, from: Option<&str>) -> Result<Self> {
        let exporter = Session::open(address, stop)?;
        exporter.execute(&from.map_or(BEGIN.into(), import))?;
        let id = exporter.value("SELECT pg_catalog.pg_export_snapshot()", &[])?;
        Ok(Self {
            address: address.clone(),
            stop: stop.clone(),
            _exporter: exporter.into(),
            id,
            idle: Mutex::default(),
        })
    }

    /// Runs `work` within the snapshot, on the table as `FROM` should name it.
    fn with_table<T>(&self, table: &TableName, work: impl FnOnce(&mut Wire, &str) -> Result<T>) -> Result<T> {
        self.with_wire(|wire| {
        let (oid, name) = (table_oid(table), Sql.literal(&Sql.table(table)));
        // The planner takes each row for a group of its own, and would sort them to sum a few buckets.
        let kind = wire.value(&format!(
            "{}; SET LOCAL lock_timeout = '10s'; SET LOCAL enable_sort = off; SELECT relkind FROM pg_class WHERE oid = {oid}",
            import(&self.id)
        ))?;
        let from = own_rows(table, kind == "p");
        // The functions and the cast see the catalogs as they are now; the tables, as they were.
        let intact = format!(
            "LOCK TABLE {from} IN ACCESS SHARE MODE;
             SELECT bool_and(c.relfilenode = coalesce(pg_relation_filenode(c.oid), 0))
               AND array_agg(c.oid ORDER BY c.oid) = ARRAY(SELECT {name}::text::regclass::oid UNION
                 SELECT relid::oid FROM pg_partition_tree({name}::text::regclass) ORDER BY 1)
             FROM pg_class c WHERE c.oid IN {}",
            family(&oid)
        );
        if wire.value(&intact)? != "t" {
            return Err(Error::new(ErrorKind::Transient, "the table was rewritten while it was being read")
                .in_table(table));
        }
        let outcome = work(wire, &from)?;
        wire.value("ROLLBACK").map(|_| outcome)
        })
    }

    /// A connection whose `work` fails is given up.
    fn with_wire<T>(&self, work: impl FnOnce(&mut Wire) -> Result<T>) -> Result<T> {
        let idle = self.idle.lock().expect("no reader panics").pop();
        let mut wire = idle.map_or_else(|| Wire::for_sql(&self.address, &self.stop), Ok)?;
        let outcome = work(&mut wire)?;
        self.idle.lock().expect("no reader panics").push(wire);
        Ok(outcome)
    }
}

/// [`TABLE_OID`] for a connection that takes no parameters.
fn table_oid(table: &TableName) -> String {
    let (head, rest) = TABLE_OID.split_once("$1").expect("it takes a schema");
    format!("{head}{}{}", Sql.literal(&table.schema), rest.replace("$2", &Sql.literal(&table.name)))
}

fn import(id: &str) -> String {
    format!("{BEGIN}; SET TRANSACTION SNAPSHOT {}", Sql.literal(id))
}

impl Snapshot for PostgresSnapshot {
    fn divide(&self, table: &TableName) -> Result<Division> {
        let sizes = format!(
            "SELECT coalesce(max(pages), 0), sum(CASE WHEN pages = 0 THEN 0 WHEN relpages > 0 THEN reltuples / relpages * pages END)::bigint
             FROM (SELECT relpages, reltuples, pg_relation_size(oid) / current_setting('block_size')::int AS pages
                   FROM pg_class WHERE relkind = 'r' AND oid IN {}) stores",
            family(&table_oid(table))
        );
        // The last range is open, so any division is right.
        let command = format!("{}; SET LOCAL lock_timeout = '10s'; {sizes}; ROLLBACK", import(&self.id));
        let row = self.with_wire(|wire| wire.command(&command, || {}))?;
        let [pages, rows] = [0, 1].map(|at| row.get(at).and_then(|digits| digits.parse::<u64>().ok()));
        let count = pages.unwrap_or(0).div_ceil(RANGE_PAGES).max(1);
        let bound = |range: u64| (range > 0 && range < count).then_some(range * RANGE_PAGES);
        Ok(Division {
            ranges: (0..count).map(|range| Range { start: bound(range), end: bound(range + 1) }).collect(),
            estimated_rows: rows,
        })
    }

    fn read(
        &self,
        table: &TableName,
        layout: &Layout,
        range: Range,
        format: Format,
        take: &mut dyn FnMut(&RowBlock) -> Result<()>,
    ) -> Result<()> {
        self.copy_out(table, |from| select(layout, &within(from, range)), layout.columns.len(), format, take)
    }

    fn digester(&self, layout: &Layout) -> Option<&dyn Digester> {
        (layout.columns.len() <= digest::MOST_COLUMNS).then_some(self)
    }
}

impl Digester for PostgresSnapshot {
    fn digests(&self, table: &TableName, layout: &Layout, range: Range) -> Result<Vec<Digest>> {
        let mut digests = vec![Digest::default(); digest::BUCKETS];
        self.copy_out(
            table,
            |from| digest::sums(layout, &within(from, range)),
            3,
            Format::Cells,
            &mut |rows| {
                for row in rows.rows() {
                    let number = |at| match row.cell(at) {
                        Cell::Value(digits) => str::from_utf8(digits).ok()?.parse::<i128>().ok(),
                        _ => None,
                    };
                    let [Some(bucket), Some(rows), Some(sum)] = [0, 1, 2].map(number) else {
                        return Err(Error::new(ErrorKind::Damage, "a sum of hashes is no number"));
                    };
                    digests[bucket as usize] = Digest { rows: rows as u64, sum };
                }
                Ok(())
            },
        )?;
        Ok(digests)
    }

    fn read_buckets(
        &self,
        table: &TableName,
        layout: &Layout,
        range: Range,
        buckets: &[usize],
        take: &mut dyn FnMut(&RowBlock) -> Result<()>,
    ) -> Result<()> {
        let mut wanted = vec![0; digest::BUCKETS];
        buckets.iter().for_each(|&bucket| wanted[bucket] = 1);
        let is_wanted =
            format!("get_byte('\\x{}', {}::int) = 1", hex::encode(wanted), digest::bucket(layout));
        let query = |from: &str| select(layout, &format!("{} AND {is_wanted}", within(from, range)));
        self.copy_out(table, query, layout.columns.len(), Format::Cells, take)
    }
}

fn select(layout: &Layout, rows: &str) -> String {
    format!("SELECT {} FROM {rows}", list(layout.names().map(|name| Sql.quote(name))))
}

/// What follows `FROM` for the rows of a range.
fn within(from: &str, range: Range) -> String {
    let bounds = [(">=", range.start), ("<", range.end)];
    let bounds =
        bounds.map(|(is, page)| page.map_or("true".into(), |page| format!("ctid {is} '({page},0)'")));
    format!("{from} WHERE {}", bounds.join(" AND "))
}

impl PostgresSnapshot {
    /// `query` gets the table as `FROM` should name it, and gives `width` columns.
    fn copy_out(
        &self,
        table: &TableName,
        query: impl FnOnce(&str) -> String,
        width: usize,
        format: Format,
        take: &mut dyn FnMut(&RowBlock) -> Result<()>,
    ) -> Result<()> {
        self.with_table(table, |wire, from| copy_rows(wire, &self.stop, &query(from), width, format, take))
    }
}

/// Hands `take` the rows of a query that gives `width` columns. After an error, `wire` is in the middle of an answer.
pub fn copy_rows(
    wire: &mut Wire,
    stop: &Stop,
    query: &str,
    width: usize,
    format: Format,
    take: &mut dyn FnMut(&RowBlock) -> Result<()>,
) -> Result<()> {
    let options = if format == Format::Dump { "(FORMAT binary)" } else { "" };
    wire.request(&format!("COPY ({query}) TO STDOUT {options}"))?;
    let (mut blocks, mut is_done) = (Blocks::new(take), false);
    while !is_done {
        stop.check()?;
        wire.receive(PATIENCE)?;
        // The server sends one message for each row.
        is_done = wire.drain(|message| match format {
            Format::Dump => {
                copy_format::binary_tuple(message).map_or(Ok(()), |tuple| blocks.push(Row(tuple)))
            }
            Format::Cells if width == 0 => blocks.push(Row(&[])),
            Format::Cells => blocks.push_with(|row| copy_format::read_line(message, row)),
        })?;
    }
    blocks.flush()
}
