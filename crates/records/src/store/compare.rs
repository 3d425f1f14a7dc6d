//! The changes between two images of a table.
//!
//! Both indexes are in the order of their keys' hashes, so one pass over them finds the rows that
//! differ, whatever the order of the records. Only those rows are read, after being sorted back
//! into the order of their files.

use std::fs::File;
use std::io;

use wakeline_core::{Change, Row};

use super::frames::{FrameReader, FrameWriter, Frames};
use super::image::{Image, IndexReader};
use super::sort::{Entry, Sorter};
use super::{Store, damage};

/// In a difference's `offset`, which is that of the earlier row. Its `key` is the place in the new order.
const NO_ROW: u64 = u64::MAX;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    pub inserts: u64,
    pub updates: u64,
    pub deletes: u64,
}

/// How the two files end. All offsets but `last.0` are those of earlier rows.
#[derive(Default)]
struct Ends {
    /// The later file's last row, and the earlier one with its key.
    last: (u64, Option<u64>),
    last_kept: Option<u64>,
    /// The last two that are deleted, in order.
    deleted: [Option<u64>; 2],
}

pub struct Comparison<'a> {
    store: &'a Store,
    earlier: &'a Image,
    index: IndexReader<'a>,
    head: Option<Entry>,
    deletes: Sorter<'a>,
    writes: Sorter<'a>,
    counts: Counts,
    ends: Ends,
}

impl<'a> Comparison<'a> {
    pub fn new(store: &'a Store, earlier: &'a Image, memory: usize) -> io::Result<Self> {
        let mut index = IndexReader::new(store, earlier)?;
        let [deletes, writes] = [(); 2].map(|()| Sorter::new(&store.0, memory / 2));
        let (counts, ends) = Default::default();
        Ok(Self { store, earlier, head: index.read()?, index, deletes, writes, counts, ends })
    }

    #[inline]
    fn delete_while(&mut self, is_gone: impl Fn(&Entry) -> bool) -> io::Result<()> {
        while let Some(gone) = self.head.filter(&is_gone) {
            self.deletes.push(Entry { key: gone.offset.into(), ..gone })?;
            self.counts.deletes += 1;
            self.ends.deleted[0] = self.ends.deleted[0].max(Some(gone.offset));
            self.ends.deleted.sort_unstable();
            self.head = self.index.read()?;
        }
        Ok(())
    }

    /// Takes the later index's entries, in order.
    #[inline]
    pub fn push(&mut self, entry: Entry) -> io::Result<()> {
        self.delete_while(|head| head.key < entry.key)?;
        let earlier = self.head.filter(|head| head.key == entry.key);
        let kept = earlier.map(|it| it.offset);
        self.ends.last = self.ends.last.max((entry.offset, kept));
        self.ends.last_kept = self.ends.last_kept.max(kept);
        match earlier {
            Some(earlier) => {
                self.head = self.index.read()?;
                if earlier.hash == entry.hash {
                    return Ok(());
                }
                self.counts.updates += 1;
            }
            None => self.counts.inserts += 1,
        }
        self.writes.push(Entry { key: entry.offset.into(), offset: kept.unwrap_or(NO_ROW), hash: 0 })
    }

    /// After the later index's last entry.
    pub fn count(&mut self) -> io::Result<Counts> {
        self.delete_while(|_| true).map(|()| self.counts)
    }

    /// After `count`: whether the later file ends at a row of the earlier one, and lacks all that
    /// followed it, which is more than one.
    pub fn looks_cut_off(&self) -> bool {
        let Ends { last, last_kept, deleted } = self.ends;
        last.1 == last_kept && deleted[0] > last_kept && last_kept.is_some()
    }

    /// Writes and syncs a file of the deletes, and one of the rest.
    pub fn write(self, later: &File, goes_on: impl Fn() -> io::Result<()>) -> io::Result<[Frames; 2]> {
        let (mut earlier, mut later) =
            (FrameReader::new(self.store.open(&self.earlier.rows.file)?), FrameReader::new(later));
        let mut frame = Vec::new();
        let mut write = |differences: Sorter<'_>, has_new_rows: bool| -> io::Result<Frames> {
            let mut changes = FrameWriter::create(self.store, "changes")?;
            differences.drain(|Entry { key, offset, .. }| {
                let old = if offset == NO_ROW { &[] } else { earlier.at(offset)? };
                frame.clear();
                frame.extend((old.len() as u32).to_le_bytes());
                frame.extend_from_slice(old);
                frame.extend_from_slice(if has_new_rows { later.at(key as u64)? } else { &[] });
                changes.push(&frame)?;
                goes_on().map(|()| true)
            })?;
            let (frames, file) = changes.finish()?;
            if frames.count > 0 {
                file.sync_all()?;
            }
            Ok(frames)
        };
        Ok([write(self.deletes, false)?, write(self.writes, true)?])
    }
}

/// A frame has the length of the old row, that row, and the new one. No row is empty.
pub fn change(frame: &[u8]) -> io::Result<Change<'_>> {
    let rows = frame
        .split_first_chunk()
        .and_then(|(length, rows)| rows.split_at_checked(u32::from_le_bytes(*length) as usize));
    Ok(match rows.ok_or_else(|| damage("a change is cut short"))? {
        ([], new) => Change::Insert { new: Row(new) },
        (old, []) => Change::Delete { old: Row(old) },
        (old, new) => Change::Update { old: Some(Row(old)), new: Row(new) },
    })
}
