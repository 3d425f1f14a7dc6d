//! Reading several stamped tables between two LSNs, and delivering their rows as whole transactions.
//!
//! Each table is read by one range scan of its index, so the cost does not depend on how much it
//! holds outside the window. A table that has more rows than a page ends the window early for all,
//! at a commit: no transaction is ever cut, and one that is larger than a page is read alone.
//! Rows are spooled first, so that the caller can still give the window up if the tables changed under it.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;
use std::path::Path;

use wakeline_core::contract::ChangeSink;
use wakeline_core::ibm::{Level, Lsn};
use wakeline_core::{Change, Context, Error, ErrorKind, Micros, Result, Row};
use wakeline_spool::{Records, Spool};

use super::stamped::Rank;
use super::{Entry, Images, Moves, Scratch, Stamp, StampedTable};
use crate::Connection;

/// Of a window's rows; more go through a file.
const MEMORY_BYTES: usize = 24 << 20;
const PAGE_BYTES: u64 = 8 << 20;
const PAGE_ROWS: [u64; 2] = [100, 100_000];

/// A table's part in a window.
#[derive(Clone, Copy)]
pub struct Span<'a> {
    pub table: &'a StampedTable,
    pub level: Level,
    /// Rows up to this commit are left out.
    pub after: Lsn,
}

/// What one window has learnt for the next.
#[derive(Default)]
pub struct Paging {
    /// By table: how many rows make a page.
    rows: Vec<usize>,
    /// The table that ended the last window. Reading it first keeps the others from reading too far.
    busiest: usize,
}

pub struct Window {
    spool: Spool,
    /// By table. Each may go on past `end`.
    sections: Vec<Range<u64>>,
    times: Range<u64>,
    /// The first commit of any table.
    first: Option<Lsn>,
    pub end: Lsn,
}

/// What a query found.
#[derive(Default)]
struct Page {
    section: Range<u64>,
    rows: usize,
    first: Option<Lsn>,
    last: Lsn,
    before_last: Option<Lsn>,
}

impl Window {
    /// Reads up to `end`, or with `paging` perhaps up to an earlier commit.
    pub fn read(
        connection: &mut dyn Connection,
        spans: &[Span<'_>],
        end: Lsn,
        mut paging: Option<&mut Paging>,
        folder: &Path,
    ) -> Result<Self> {
        let sections = vec![0..0; spans.len()];
        let mut window =
            Self { spool: Spool::new(folder, MEMORY_BYTES), sections, times: 0..0, first: None, end };
        let busiest = paging.as_mut().map_or(0, |paging| {
            paging.rows.resize(spans.len(), 10 * PAGE_ROWS[0] as usize);
            paging.busiest
        });
        for at in (busiest..spans.len()).chain(0..busiest) {
            let mut page =
                window.page(connection, spans[at], paging.as_ref().map(|paging| paging.rows[at]))?;
            if let Some(paging) = paging.as_mut().filter(|paging| page.rows == paging.rows[at]) {
                let fitting = PAGE_BYTES * page.rows as u64 / (page.section.end - page.section.start);
                (paging.rows[at], paging.busiest) = (fitting.clamp(PAGE_ROWS[0], PAGE_ROWS[1]) as usize, at);
                window.end = page.before_last.unwrap_or(page.last);
                if page.before_last.is_none() {
                    page = window.page(connection, spans[at], None)?;
                }
            }
            window.first = window.first.into_iter().chain(page.first).min();
            window.sections[at] = page.section;
        }
        spans.iter().try_for_each(|&span| window.refuse_other_width(connection, span))?;
        Ok(window)
    }

    /// Reads the commit times, for tables whose rows have none.
    pub fn read_times(
        &mut self,
        connection: &mut dyn Connection,
        table: &StampedTable,
        level: Level,
    ) -> Result<()> {
        if let Some(first) = self.first {
            self.times = self.page(connection, Span { table, level, after: Lsn(first.0 - 1) }, None)?.section;
        }
        Ok(())
    }

    /// What follows `FROM` for the rows that have LSNs of `level` within the window.
    fn range(&self, connection: &dyn Connection, span: Span<'_>, level: Level, also: &str) -> Result<String> {
        let [after, end] =
            [span.after, self.end].map(|lsn| Ok(connection.syntax().bytes(&lsn.bytes(level)?)));
        let statements = &span.table.statements;
        Ok(statements.after(&after?, &format!(" AND {} <= {}{also}", statements.order[0], end?)))
    }

    fn page(&mut self, connection: &mut dyn Connection, span: Span<'_>, most: Option<usize>) -> Result<Page> {
        let (mut page, start) = (Page::default(), self.spool.end());
        if span.after >= self.end {
            return Ok(page);
        }
        let mut from = self.range(connection, span, span.level, "")?;
        from.extend(most.map(|most| format!(" {}", connection.syntax().first(most))));
        // Each row waits for the next, which goes first if it is the delete of the same update.
        let (mut waiting, mut waiting_values): (Option<Stamp>, Vec<u8>) = Default::default();
        let selected = connection.select(&span.table.columns, &from, &mut |block| {
            for row in block.rows() {
                let (stamp, values) = span.table.split(row, span.level)?;
                if page.first.is_some() && stamp.commit != page.last {
                    page.before_last = Some(page.last);
                }
                (page.rows, page.first, page.last) =
                    (page.rows + 1, page.first.or(Some(stamp.commit)), stamp.commit);
                match waiting {
                    Some(earlier) if (earlier.commit, earlier.intent) > (stamp.commit, stamp.intent) => {
                        return Err(Error::new(
                            ErrorKind::Setup,
                            "the database does not order LSNs by their bytes",
                        )
                        .with_fix("give the LSN columns a binary type"));
                    }
                    Some(earlier) if earlier.rank() > stamp.rank() => {
                        self.spool.push(&[&stamp.to_bytes(), values.0])?;
                        continue;
                    }
                    Some(earlier) => self.spool.push(&[&earlier.to_bytes(), &waiting_values])?,
                    None => {}
                }
                waiting = Some(stamp);
                values.0.clone_into(&mut waiting_values);
            }
            Ok(())
        });
        selected.map_err(|error| error.in_table(&span.table.name))?;
        waiting.map_or(Ok(()), |last| self.spool.push(&[&last.to_bytes(), &waiting_values]))?;
        Ok(Page { section: start..self.spool.end(), ..page })
    }

    /// An LSN of the other width sorts far from its place, where no window would ever meet it.
    fn refuse_other_width(&self, connection: &mut dyn Connection, span: Span<'_>) -> Result<()> {
        let other = if span.level == Level::V0801 { Level::V1001 } else { Level::V0801 };
        if span.after >= self.end || self.end.bytes(other).is_err() {
            return Ok(());
        }
        let is_other = format!(" AND LENGTH({}) = {}", span.table.statements.order[0], other.width());
        let from =
            format!("{} {}", self.range(connection, span, other, &is_other)?, connection.syntax().first(1));
        connection.select(&span.table.columns, &from, &mut |block| {
            block.rows().try_for_each(|row| span.table.split(row, span.level).map(drop))
        })
    }

    /// The rows of one table, in order.
    pub fn rows(&self, table: usize) -> Rows<'_> {
        Rows { records: self.spool.records(self.sections[table].clone()), end: self.end }
    }

    /// Hands `sink` the changes in the order in which they happened, with `commit` after each
    /// transaction but one at the window's very end. Returns the time of the last.
    pub fn deliver(
        &self,
        tables: &[(&StampedTable, &Images)],
        sink: &mut dyn ChangeSink,
        commit: &mut dyn FnMut(&mut dyn ChangeSink, Lsn, Micros) -> Result<()>,
    ) -> Result<Option<Micros>> {
        let mut merge = Merge::new((0..tables.len()).map(|table| self.rows(table)).collect())?;
        let mut times = Rows { records: self.spool.records(self.times.clone()), end: self.end };
        let (mut scratch, mut deleted, mut moves) = (Scratch::default(), Vec::new(), Moves::default());
        let mut open: Option<(Lsn, Micros)> = None;
        while let Some((at, mut stamp, values)) = merge.peek() {
            let (table, images) = tables[at];
            let time = match open {
                Some((lsn, time)) if lsn == stamp.commit => time,
                _ => {
                    open.map_or(Ok(()), |(lsn, time)| commit(sink, lsn, time))?;
                    stamp
                        .time
                        .map_or_else(|| times.time_of(stamp.commit), Ok)
                        .map_err(|it| it.in_table(&table.name))?
                }
            };
            open = Some((stamp.commit, time));
            let located = |error: Error| error.in_table(&table.name).at_key(stamp.commit);
            let mut change = images.change(stamp.entry, values, &mut scratch).map_err(located)?;
            merge.advance()?;
            if let Change::Delete { old } = change
                && let Some((_, next, values)) =
                    merge.peek().filter(|&(of, next, _)| of == at && next.entry == Entry::Insert)
            {
                old.0.clone_into(&mut deleted);
                let (old, new) = (Row(&deleted), images.change(next.entry, values, &mut scratch)?.subject());
                change = Change::Delete { old };
                if images.is_pair((stamp, old), (next, new)) {
                    (change, stamp) = (Change::Update { old: Some(old), new }, next);
                    merge.advance()?;
                }
            }
            let (offset, transaction) = (stamp.commit.into(), stamp.commit.0 as u64);
            sink.context(Context {
                offset,
                transaction,
                time,
                intent: Some(stamp.intent),
                ..Context::default()
            })?;
            sink.change(at, change)?;
            if moves.overlap(stamp.commit, at, images, change) {
                sink.interruption(at, Moves::CAUSE)?;
            }
        }
        open.filter(|&(lsn, _)| lsn < self.end).map_or(Ok(()), |(lsn, time)| commit(sink, lsn, time))?;
        Ok(open.map(|(_, time)| time))
    }
}

pub struct Rows<'a> {
    records: Records<&'a Spool>,
    end: Lsn,
}

impl Rows<'_> {
    /// Goes to the next row, if there is one.
    #[inline]
    pub fn advance(&mut self) -> Result<Option<Stamp>> {
        let stamp = self.records.advance()?.then(|| Stamp::split(self.records.current()).0);
        Ok(stamp.filter(|stamp| stamp.commit <= self.end))
    }

    #[inline]
    pub fn values(&self) -> Row<'_> {
        Stamp::split(self.records.current()).1
    }

    fn time_of(&mut self, commit: Lsn) -> Result<Micros> {
        while let Some(stamp) = self.advance()?.filter(|stamp| stamp.commit <= commit) {
            if let Some(time) = stamp.time.filter(|_| stamp.commit == commit) {
                return Ok(time);
            }
        }
        Err(Error::new(ErrorKind::Damage, format_args!("the commit {commit} is not in the table of commits"))
            .with_fix("put its row back into IBMSNAP_UOW, or cold start Capture"))
    }
}

/// The rows of all tables, in order.
struct Merge<'a> {
    tables: Vec<Rows<'a>>,
    /// The rank of each table's current row.
    heads: BinaryHeap<Reverse<(Rank, usize)>>,
}

impl<'a> Merge<'a> {
    fn new(mut tables: Vec<Rows<'a>>) -> Result<Self> {
        let mut heads = BinaryHeap::new();
        for (at, rows) in tables.iter_mut().enumerate() {
            heads.extend(rows.advance()?.map(|stamp| Reverse((stamp.rank(), at))));
        }
        Ok(Self { tables, heads })
    }

    #[inline]
    fn peek(&self) -> Option<(usize, Stamp, Row<'_>)> {
        let &Reverse((_, at)) = self.heads.peek()?;
        let (stamp, values) = Stamp::split(self.tables[at].records.current());
        Some((at, stamp, values))
    }

    #[inline]
    fn advance(&mut self) -> Result<()> {
        if let Some(Reverse((_, at))) = self.heads.pop() {
            self.heads.extend(self.tables[at].advance()?.map(|stamp| Reverse((stamp.rank(), at))));
        }
        Ok(())
    }
}
