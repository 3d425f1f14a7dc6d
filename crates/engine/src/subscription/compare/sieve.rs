//! Narrowing a table down to the rows that may differ, by sums of hashes.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use wakeline_core::Result;
use wakeline_core::contract::Digest;
use xxhash_rust::xxh3::xxh3_64;

use super::scan::{BOTH, Scanner, Seen, Side};

/// The first sums fit in a core's cache; later ones take 32 MiB.
const COARSE_BITS: u32 = 14;
const FINE_BITS: u32 = 22;
const MOST_FINE_READINGS: u32 = 3;
/// So many rows are sorted sooner than the table is read once more.
const FEW_ROWS: f64 = 250_000.0;

/// Lets through every key under which the sides differ, and as few others as it can.
#[derive(Default)]
pub struct Sieve {
    /// For each reading, the first bit of the keys' hashes that chose the bucket, and the buckets that differ.
    meshes: Vec<(u32, Vec<bool>)>,
    /// On the source and on the target.
    pub rows: [u64; 2],
    /// About how many rows, of both sides, get through.
    pub suspects: f64,
}

#[derive(Default)]
struct Tally {
    sums: Vec<u64>,
    rows: [u64; 2],
}

impl Sieve {
    /// Each row of the source goes through the mapping just once.
    pub fn coarse(scanner: &mut Scanner<'_>) -> Result<Self> {
        let mut sieve = Self::default();
        let mapping = &scanner.subject.mapping;
        if mapping.is_identity
            && mapping.ccd.is_none()
            && BOTH.iter().all(|&side| scanner.digester(side).is_some())
        {
            scanner.buckets = Some(sieve.ask_the_databases(scanner)?);
        } else {
            sieve.sift_coarsely(scanner)?;
        }
        Ok(sieve)
    }

    pub fn refine(&mut self, scanner: &mut Scanner<'_>) -> Result<()> {
        for reading in 0..MOST_FINE_READINGS {
            // Where most rows are known to differ, no finer mesh would hold back many.
            let (before, surplus) = (self.suspects, self.rows[0].abs_diff(self.rows[1]));
            if before <= FEW_ROWS.max(surplus as f64 * 2.0) {
                break;
            }
            self.sift_finely(scanner, COARSE_BITS + reading * FINE_BITS)?;
            if self.suspects > before * 0.7 {
                break;
            }
        }
        Ok(())
    }

    #[inline]
    pub fn passes(&self, key: u128) -> bool {
        self.meshes.iter().all(|(shift, differs)| differs[bucket(key, *shift, differs.len())])
    }

    /// Returns the buckets that differ.
    fn ask_the_databases(&mut self, scanner: &Scanner<'_>) -> Result<Vec<usize>> {
        let add = |sums: &mut Vec<Digest>, more: Vec<Digest>| {
            sums.resize(sums.len().max(more.len()), Digest::default());
            for (sum, more) in sums.iter_mut().zip(more) {
                *sum = Digest { rows: sum.rows + more.rows, sum: sum.sum.wrapping_add(more.sum) };
            }
        };
        let parts = scanner.each_range(BOTH, |sums: &mut [Vec<Digest>; 2], side, _, range| {
            let (digester, (_, table, layout)) = (scanner.digester(side), scanner.parts(side));
            add(
                &mut sums[side as usize],
                digester.expect("both sides have one").digests(table, layout, range)?,
            );
            Ok(())
        })?;
        let [mut source, mut target] = [Vec::new(), Vec::new()];
        for [of_source, of_target] in parts {
            add(&mut source, of_source);
            add(&mut target, of_target);
        }
        self.rows = [&source, &target].map(|sums| sums.iter().map(|digest| digest.rows).sum());
        let differing: Vec<usize> = (0..source.len()).filter(|&at| source[at] != target[at]).collect();
        self.suspects = differing.iter().map(|&at| source[at].rows + target[at].rows).sum::<u64>() as f64;
        Ok(differing)
    }

    fn sift_coarsely(&mut self, scanner: &Scanner<'_>) -> Result<()> {
        const BUCKETS: usize = 1 << COARSE_BITS;
        let tallies = scanner.each_row(BOTH, |tally: &mut Tally, seen| {
            tally.sums.resize(BUCKETS, 0);
            let sum = &mut tally.sums[bucket(seen.key, 0, BUCKETS)];
            *sum = sum.wrapping_add(weight(&seen));
            tally.rows[seen.side as usize] += 1;
            Ok(())
        })?;
        self.rows = [0, 1].map(|side| tallies.iter().map(|tally| tally.rows[side]).sum());
        let sum = |at| tallies.iter().filter_map(|it| it.sums.get(at)).fold(0_u64, |a, b| a.wrapping_add(*b));
        self.narrow(0, (0..BUCKETS).map(|at| sum(at) != 0).collect(), self.rows[0] + self.rows[1]);
        Ok(())
    }

    fn sift_finely(&mut self, scanner: &Scanner<'_>, shift: u32) -> Result<()> {
        let sums: Vec<AtomicU64> = (0..1 << FINE_BITS).map(|_| AtomicU64::new(0)).collect();
        let counts = scanner.each_row(BOTH, |count: &mut u64, seen| {
            if self.passes(seen.key) {
                sums[bucket(seen.key, shift, sums.len())].fetch_add(weight(&seen), Relaxed);
                *count += 1;
            }
            Ok(())
        })?;
        self.narrow(shift, sums.iter().map(|sum| sum.load(Relaxed) != 0).collect(), counts.iter().sum());
        Ok(())
    }

    /// `rows` went into the buckets. One that differs has a row at the least.
    fn narrow(&mut self, shift: u32, differs: Vec<bool>, rows: u64) {
        let count = differs.iter().filter(|differs| **differs).count() as f64;
        self.suspects = count * (rows as f64 / differs.len() as f64 + 1.0);
        self.meshes.push((shift, differs));
    }
}

#[inline]
fn bucket(key: u128, shift: u32, buckets: usize) -> usize {
    (key >> shift) as usize & (buckets - 1)
}

/// Equal rows of the two sides cancel out.
#[inline]
fn weight(seen: &Seen<'_>) -> u64 {
    let hash = xxh3_64(seen.spelled.0);
    if seen.side == Side::Source { hash } else { hash.wrapping_neg() }
}
