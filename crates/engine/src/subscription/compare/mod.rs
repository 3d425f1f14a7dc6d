//! Comparing a table of the source, through its mapping, with a table of the target.
//!
//! No key is ever ordered, since only its database could. Rows fall into buckets by a hash of their
//! key, and a bucket whose two sums of row hashes agree is done with, so equal tables are read once,
//! or only summed by their servers. The rows of the other buckets are read again from the same
//! snapshots, and sorted by that hash on disk, which brings the two rows of each key together.

mod glance;
mod presence;
mod report;
mod scan;
mod sieve;
mod sorter;
mod spelling;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use wakeline_core::contract::Snapshot;
use wakeline_core::{Context, Error, Micros, Result, Row, Stop, TableName};

use super::Subscription;
use super::mapping::{CountedRule, Mapping, Projection};
use super::plan::Route;
use glance::Equal;
pub use presence::Presence;
pub use report::{Comparison, DifferingKey, Kind};
use scan::{BOTH, Scanner, Seen, Side};
use sieve::Sieve;
pub use sorter::{Sorted, Sorter};
pub use spelling::{Scratch, Spelling};

/// One state of the source and one of the target.
pub struct Views<'a> {
    pub source: &'a dyn Snapshot,
    pub target: &'a dyn Snapshot,
    servers: [&'a str; 2],
    /// What the source's rows are mapped under.
    pub context: Context<'static>,
    /// For rows that do not fit in memory.
    pub folder: PathBuf,
    cancel: &'a Stop,
    /// By the target's table.
    equal: Mutex<HashMap<TableName, Equal>>,
    /// Set for a subscription's own copy, which a pause breaks off too.
    copier: Option<Subscription<'a>>,
}

impl Views<'_> {
    fn is_wanted(&self) -> Result<()> {
        self.copier.map_or_else(|| self.cancel.check(), |it| it.project.lets_run(it.name))
    }
}

impl<'a> Subscription<'a> {
    pub fn views(&self, [source, target]: [&'a dyn Snapshot; 2], cancel: &'a Stop) -> Views<'a> {
        let state = self.project.model.state_folder();
        Views {
            source,
            target,
            servers: [&self.spec.source, &self.spec.target],
            context: Context { time: Micros::now(), ..Context::default() },
            folder: if state.is_dir() { state } else { std::env::temp_dir() },
            cancel,
            copier: None,
            equal: Mutex::default(),
        }
    }

    pub fn views_for_copy(self, snapshots: [&'a dyn Snapshot; 2]) -> Views<'a> {
        Views { copier: Some(self), ..self.views(snapshots, &self.project.stop) }
    }
}

/// Two tables, and how the rows of the one become those of the other.
pub struct Subject {
    pub source: TableName,
    pub target: TableName,
    /// Counts the uses of its rules apart from the subscription's.
    pub mapping: Mapping,
    pub spelling: Spelling,
    /// The columns that are computed from the change that wrote the row.
    pub volatile: Vec<String>,
    /// Whether the filter depends on the change, so that the target may rightly hold any rows.
    pub has_volatile_filter: bool,
}

/// How the two sides differ under one key, or without a key in one row.
pub struct Difference<'a> {
    /// A hash of the key.
    pub key: u128,
    pub source: &'a Found,
    pub target: &'a Found,
    /// Those that differ, where both sides have the key.
    pub columns: &'a [usize],
}

/// What one side has under a key.
#[derive(Default)]
pub struct Found {
    pub count: u64,
    /// The first of the rows, and where its side stores it.
    row: Vec<u8>,
    pub place: u64,
    /// Whether the row is in the source's terms, since the target could not hold it.
    pub is_unfit: bool,
}

/// What a comparison has learnt beside the differences.
pub struct Summary {
    /// Why the target could not hold some row of the source.
    pub unfit: Option<Error>,
    /// For each of the mapping's rules.
    pub rule_uses: Vec<u64>,
}

impl Found {
    pub fn row(&self) -> Row<'_> {
        Row(&self.row)
    }
}

impl Difference<'_> {
    pub fn kind(&self) -> Kind {
        match self.source.count.cmp(&self.target.count) {
            std::cmp::Ordering::Greater => Kind::Missing,
            std::cmp::Ordering::Less => Kind::Extra,
            std::cmp::Ordering::Equal => Kind::Different,
        }
    }

    pub fn rows(&self) -> u64 {
        self.source.count.abs_diff(self.target.count).max(1)
    }

    fn show_key(&self, mapping: &Mapping) -> String {
        match self.source {
            Found { count: 0, .. } => mapping.show_target_key(self.target.row()),
            Found { is_unfit: true, .. } => mapping.show_source_key(self.source.row()),
            _ => mapping.show_target_key(self.source.row()),
        }
    }
}

impl Subject {
    pub fn new([source, target]: [&TableName; 2], mapping: &Mapping, projection: &Projection) -> Self {
        let volatile = projection.outputs.iter().filter(|it| it.program().is_some_and(|it| it.is_volatile));
        let volatile: Vec<String> = volatile.map(|output| output.column.name.clone()).collect();
        let mut mapping = mapping.clone();
        mapping.rules = mapping.rules.iter().map(CountedRule::unused).collect();
        Self {
            source: source.clone(),
            target: target.clone(),
            spelling: Spelling::new(&mapping, &volatile),
            mapping,
            volatile,
            has_volatile_filter: projection.filter.as_ref().is_some_and(|filter| filter.is_volatile),
        }
    }

    pub fn of(route: &Route) -> Self {
        Self::new([&route.source.captured.table.name, &route.table.name], &route.mapping, &route.projection)
    }

    /// Whether the tables can be expected to be equal. If not, `comparison` says why.
    pub fn is_comparable(&self, comparison: &mut Comparison) -> bool {
        if self.mapping.is_history() {
            comparison.skipped = Some("it is a record of changes, not of the source's rows".into());
        } else if self.has_volatile_filter {
            comparison.problem = Some("its filter depends on each change, not on the rows".into());
        }
        !self.mapping.is_history() && !self.has_volatile_filter
    }

    /// A table whose filter depends on the change is meant to keep rows that the source no longer has.
    pub fn would_mend(&self, difference: &Difference<'_>) -> bool {
        !self.has_volatile_filter || difference.kind() != Kind::Extra
    }

    /// Fills in `comparison` with the differences that `counts`.
    pub fn compare(
        &self,
        views: &Views<'_>,
        comparison: &mut Comparison,
        mut counts: impl FnMut(&Difference<'_>) -> Result<bool>,
    ) -> Result<Summary> {
        comparison.not_compared.clone_from(&self.volatile);
        if let Some(Equal { rows, rule_uses }) = views.equal.lock().get(&self.target).cloned() {
            [comparison.source_rows, comparison.target_rows] = rows;
            return Ok(Summary { unfit: None, rule_uses });
        }
        let mut scanner = Scanner::new(views, self)?;
        let (mut sieve, unfit) = (Sieve::coarse(&mut scanner)?, OnceLock::new());
        let rule_uses = self.take_rule_uses();
        sieve.refine(&mut scanner)?;
        if sieve.suspects > 0.0 {
            let sorter = Mutex::new(Sorter::new(&views.folder));
            scanner.each_row(BOTH, |(): &mut (), Seen { side, key, row, unfit: error, place, .. }| {
                if !sieve.passes(key) {
                    return Ok(());
                }
                let marks = [side as u8, error.is_some().into()];
                error.map(|error| unfit.set(error.in_table(&self.target)));
                sorter.lock().push(key, &[&marks, &place.to_le_bytes(), row.0])
            })?;
            self.pair(sorter.into_inner().finish()?, |difference| {
                views.is_wanted()?;
                counts(difference).map(|counts| counts.then(|| comparison.add(self, difference))).map(drop)
            })?;
        }
        [comparison.source_rows, comparison.target_rows] = sieve.rows;
        Ok(Summary { unfit: unfit.into_inner(), rule_uses })
    }

    fn take_rule_uses(&self) -> Vec<u64> {
        self.mapping.rules.iter().map(|rule| rule.uses.swap(0, Relaxed)).collect()
    }

    /// The count and the sum of the target's rows, which tell whether it has changed between two views.
    pub fn target_digest(&self, views: &Views<'_>) -> Result<(u64, u64)> {
        let add = |(rows, sum): (u64, u64), more: (u64, u64)| (rows + more.0, sum.wrapping_add(more.1));
        let parts =
            Scanner::new(views, self)?.each_row(&[Side::Target], |digest: &mut (u64, u64), seen| {
                *digest = add(*digest, (1, xxhash_rust::xxh3::xxh3_64(seen.row.0)));
                Ok(())
            })?;
        Ok(parts.into_iter().fold((0, 0), add))
    }

    fn pair(&self, mut rows: Sorted, mut take: impl FnMut(&Difference<'_>) -> Result<()>) -> Result<()> {
        let (mut sides, mut scratch): ([Found; 2], [Scratch; 2]) = Default::default();
        let mut columns = Vec::new();
        while let Some(key) = rows.peek() {
            sides.iter_mut().for_each(|side| side.count = 0);
            while rows.peek() == Some(key) {
                let record = rows.take()?.and_then(|record| record.split_first_chunk::<10>());
                let (&[side, is_unfit, place @ ..], row) = record.expect("a record has its header");
                let found = &mut sides[usize::from(side)];
                found.count += 1;
                if found.count == 1 {
                    row.clone_into(&mut found.row);
                    (found.place, found.is_unfit) = (u64::from_le_bytes(place), is_unfit == 1);
                }
            }
            let ([source, target], [ours, theirs]) = (&sides, &mut scratch);
            columns.clear();
            if source.count > 0 && target.count > 0 {
                let (wanted, found) =
                    (self.spelling.of(source.row(), ours), self.spelling.of(target.row(), theirs));
                let cells = wanted.1.cells().zip(found.1.cells()).enumerate();
                columns.extend(cells.filter(|(_, (wanted, found))| wanted != found).map(|(at, _)| at));
            }
            // Rows that share a key cannot be told apart.
            let is_ambiguous = source.count > 1 && !self.mapping.target.key.is_empty();
            if source.count != target.count || !columns.is_empty() || is_ambiguous {
                take(&Difference { key, source, target, columns: &columns })?;
            }
        }
        Ok(())
    }
}
