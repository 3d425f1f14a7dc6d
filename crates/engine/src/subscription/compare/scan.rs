//! Reading the two sides of a table, in parallel ranges, as rows in the target's terms.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use wakeline_core::contract::{Digester, Format, Range, Snapshot};
use wakeline_core::{Error, Layout, Result, Row, RowBlock, TableName};

use super::spelling::Scratch;
use super::{Subject, Views};

/// For each side. More than this machine's cores would only take turns.
const MOST_READERS: usize = 4;
const FEW_ROWS: u64 = 100_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Source,
    Target,
}

pub const BOTH: &[Side] = &[Side::Source, Side::Target];

/// One row, as a reader meets it.
pub struct Seen<'a> {
    pub side: Side,
    /// A hash of what identifies it.
    pub key: u128,
    /// In the target's terms, unless it is `unfit`.
    pub row: Row<'a>,
    pub spelled: Row<'a>,
    /// Why the target could not hold a row of the source.
    pub unfit: Option<Error>,
    /// Rises in the order in which its side stores its rows.
    pub place: u64,
}

pub struct Scanner<'a> {
    pub views: &'a Views<'a>,
    pub subject: &'a Subject,
    ranges: [Vec<Range>; 2],
    /// The larger estimate of the two sides.
    estimated_rows: u64,
    /// If set, only the rows in these of the databases' own buckets are read.
    pub buckets: Option<Vec<usize>>,
}

impl<'a> Scanner<'a> {
    pub fn new(views: &'a Views<'a>, subject: &'a Subject) -> Result<Self> {
        let mut scanner =
            Self { views, subject, ranges: Default::default(), estimated_rows: 0, buckets: None };
        for &side in BOTH {
            let (snapshot, table, _) = scanner.parts(side);
            let division = scanner.locate(side, snapshot.divide(table))?;
            scanner.ranges[side as usize] = division.ranges;
            scanner.estimated_rows = scanner.estimated_rows.max(division.estimated_rows.unwrap_or(0));
        }
        Ok(scanner)
    }

    pub fn is_small(&self) -> bool {
        self.estimated_rows <= FEW_ROWS && self.ranges.iter().all(|ranges| ranges.len() <= 1)
    }

    pub fn parts(&self, side: Side) -> (&'a dyn Snapshot, &'a TableName, &'a Layout) {
        let Self { views, subject, .. } = *self;
        match side {
            Side::Source => (views.source, &subject.source, &subject.mapping.source),
            Side::Target => (views.target, &subject.target, subject.mapping.stored()),
        }
    }

    pub fn digester(&self, side: Side) -> Option<&'a dyn Digester> {
        let (snapshot, _, layout) = self.parts(side);
        snapshot.digester(layout)
    }

    fn locate<T>(&self, side: Side, outcome: Result<T>) -> Result<T> {
        outcome
            .map_err(|error| error.on_server(self.views.servers[side as usize]).in_table(self.parts(side).1))
    }

    /// Runs `work` on each range of `sides`, with its number. Returns the state of each thread.
    pub fn each_range<S: Default + Send>(
        &self,
        sides: &[Side],
        work: impl Fn(&mut S, Side, usize, Range) -> Result<()> + Sync,
    ) -> Result<Vec<S>> {
        let readers = std::thread::available_parallelism().map_or(1, usize::from).min(MOST_READERS);
        let next = [0, 0].map(AtomicUsize::new);
        let read = |side: Side| {
            let mut state = S::default();
            loop {
                let at = next[side as usize].fetch_add(1, Relaxed);
                let Some(&range) = self.ranges[side as usize].get(at) else { return Ok(state) };
                let outcome = self.views.is_wanted().and_then(|()| work(&mut state, side, at, range));
                let give_up = |_: &Error| next.iter().for_each(|next| next.store(usize::MAX / 2, Relaxed));
                self.locate(side, outcome.inspect_err(give_up))?;
            }
        };
        std::thread::scope(|threads| {
            let count = |side: Side| readers.min(self.ranges[side as usize].len());
            let jobs = sides.iter().flat_map(|&side| std::iter::repeat_n(side, count(side)));
            let readers: Vec<_> = jobs.map(|side| threads.spawn(move || read(side))).collect();
            readers.into_iter().map(|reader| reader.join().expect("reading does not panic")).collect()
        })
    }

    pub fn each_row<S: Default + Send>(
        &self,
        sides: &[Side],
        take: impl Fn(&mut S, Seen<'_>) -> Result<()> + Sync,
    ) -> Result<Vec<S>> {
        let Subject { mapping, spelling, .. } = self.subject;
        self.each_range(sides, |state, side, number, range| {
            let (mut mapped, mut scratch, mut place) =
                (RowBlock::default(), Scratch::default(), (number as u64) << 40);
            let mut take_block = |rows: &RowBlock| {
                self.views.is_wanted()?;
                for mut row in rows.rows() {
                    place += 1;
                    if side == Side::Source && !mapping.is_identity {
                        mapped.clear();
                        if let Err(error) = mapping.map_row(row, &self.views.context, &mut mapped) {
                            // No row of the target can equal one that it cannot hold.
                            let (key, unfit) = (!xxhash_rust::xxh3::xxh3_128(row.0), Some(error));
                            take(state, Seen { side, key, row, spelled: Row(&[]), unfit, place })?;
                            continue;
                        }
                        let Some(kept) = mapped.rows().next() else { continue };
                        row = kept;
                    } else if side == Side::Target {
                        let Some(live) = mapping.live(row) else { continue };
                        row = live;
                    }
                    let (key, spelled) = spelling.of(row, &mut scratch);
                    take(state, Seen { side, key, row, spelled, unfit: None, place })?;
                }
                Ok(())
            };
            let (snapshot, table, layout) = self.parts(side);
            match self.buckets.as_ref().zip(self.digester(side)) {
                Some((buckets, digester)) => {
                    digester.read_buckets(table, layout, range, buckets, &mut take_block)
                }
                None => snapshot.read(table, layout, range, Format::Cells, &mut take_block),
            }
        })
    }
}
