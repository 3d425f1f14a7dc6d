//! Sorting any number of records by a number, in bounded memory.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use wakeline_core::Result;
use wakeline_spool::{Records, Spool};

const RUN_BYTES: usize = if cfg!(test) { 4 << 10 } else { 24 << 20 };
/// What the buffers of all runs take together, as they are read.
const READ_BYTES: usize = if cfg!(test) { 0 } else { 8 << 20 };
/// Less than this needs no file.
const SMALL_BYTES: usize = 64 << 10;

pub struct Sorter {
    bytes: Vec<u8>,
    records: Vec<(u128, Range<usize>)>,
    /// A number is a record of its own there, so that it can be read without what it stands for.
    spool: Spool,
    runs: Vec<Range<u64>>,
}

pub struct Sorted {
    runs: Vec<Records<Arc<Spool>>>,
    /// The next number of each run, and the run.
    heads: BinaryHeap<Reverse<(u128, usize)>>,
    record: Vec<u8>,
}

impl Sorter {
    pub fn new(folder: &Path) -> Self {
        Self {
            bytes: Vec::new(),
            records: Vec::new(),
            spool: Spool::new(folder, SMALL_BYTES),
            runs: Vec::new(),
        }
    }

    /// Adds the record that `parts` make up.
    pub fn push(&mut self, number: u128, parts: &[&[u8]]) -> Result<()> {
        let start = self.bytes.len();
        parts.iter().for_each(|part| self.bytes.extend_from_slice(part));
        self.records.push((number, start..self.bytes.len()));
        if self.bytes.len() + size_of_val(&self.records[..]) >= RUN_BYTES { self.write_run() } else { Ok(()) }
    }

    pub fn finish(mut self) -> Result<Sorted> {
        self.write_run()?;
        let (spool, read_bytes) =
            (Arc::new(self.spool), (READ_BYTES / self.runs.len()).clamp(512, SMALL_BYTES));
        let runs = self.runs.into_iter().map(|run| Records::new(spool.clone(), run, read_bytes)).collect();
        let mut sorted = Sorted { runs, heads: BinaryHeap::new(), record: Vec::new() };
        (0..sorted.runs.len()).try_for_each(|run| sorted.read_head(run)).map(|()| sorted)
    }

    fn write_run(&mut self) -> Result<()> {
        self.records.sort_unstable_by_key(|(number, _)| *number);
        let start = self.spool.end();
        for (number, bytes) in self.records.drain(..) {
            self.spool.push(&[&number.to_le_bytes()])?;
            self.spool.push(&[&self.bytes[bytes]])?;
        }
        self.runs.push(start..self.spool.end());
        self.bytes.clear();
        Ok(())
    }
}

impl Sorted {
    /// The next record's number.
    pub fn peek(&self) -> Option<u128> {
        self.heads.peek().map(|Reverse((number, _))| *number)
    }

    pub fn take(&mut self) -> Result<Option<&[u8]>> {
        let Some(Reverse((_, run))) = self.heads.pop() else { return Ok(None) };
        self.runs[run].advance()?;
        self.runs[run].current().clone_into(&mut self.record);
        self.read_head(run).map(|()| Some(&self.record[..]))
    }

    fn read_head(&mut self, run: usize) -> Result<()> {
        if self.runs[run].advance()? {
            let number = self.runs[run].current().try_into().expect("a number comes before each record");
            self.heads.push(Reverse((u128::from_le_bytes(number), run)));
        }
        Ok(())
    }
}

#[test]
fn records_of_many_runs_come_back_whole_and_in_order() {
    let folder = tempfile::tempdir().unwrap();
    let record = |n: u128| (n * 7919 % 1009, vec![n as u8; (n * 31 % 1500) as usize]);
    for count in [0, 1, 3000] {
        let (mut sorter, mut expected) = (Sorter::new(folder.path()), Vec::from_iter((0..count).map(record)));
        expected.iter().for_each(|(number, bytes)| sorter.push(*number, &[bytes]).unwrap());
        let (mut sorted, mut found) = (sorter.finish().unwrap(), Vec::new());
        while let Some(number) = sorted.peek() {
            found.push((number, sorted.take().unwrap().unwrap().to_vec()));
        }
        assert!(found.is_sorted_by_key(|(number, _)| *number));
        [&mut found, &mut expected].into_iter().for_each(|records| records.sort());
        assert!(found == expected);
    }
}
