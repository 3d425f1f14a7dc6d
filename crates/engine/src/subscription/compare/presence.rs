//! Which keys a target table may hold, in little memory.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use wakeline_core::{Result, Row, RowBlock};

use super::scan::{Scanner, Side};
use super::spelling::Scratch;
use super::{Subject, Views};

pub struct Presence {
    subject: Subject,
    /// Two bits are set for each key.
    words: Vec<AtomicU64>,
}

impl Presence {
    /// Without any key.
    pub fn new(subject: Subject, bytes: usize) -> Self {
        Self { subject, words: (0..=bytes / 8).map(|_| AtomicU64::new(0)).collect() }
    }

    pub fn read(views: &Views<'_>, subject: Subject, rows: Option<u64>, most_bytes: usize) -> Result<Self> {
        let bytes = rows.map_or(most_bytes / 8, |rows| rows as usize * 4).max(1 << 20).min(most_bytes);
        let presence = Self::new(subject, bytes);
        Scanner::new(views, &presence.subject)?.each_row(&[Side::Target], |(): &mut (), seen| {
            presence.add(seen.key);
            Ok(())
        })?;
        Ok(presence)
    }

    pub fn add(&self, key: u128) {
        let (word, bits) = self.bits(key);
        word.fetch_or(bits, Relaxed);
    }

    fn bits(&self, key: u128) -> (&AtomicU64, u64) {
        (&self.words[key as usize % self.words.len()], 1 << (key >> 64 & 63) | 1 << (key >> 70 & 63))
    }

    /// `row` is in the target's terms.
    pub fn may_have(&self, row: Row<'_>, scratch: &mut Scratch) -> bool {
        let (word, bits) = self.bits(self.subject.spelling.of(row, scratch).0);
        word.load(Relaxed) & bits == bits
    }

    /// Fills `absent` with those of `rows` whose keys the table surely lacks.
    pub fn absent(&self, rows: &RowBlock, absent: &mut RowBlock) {
        let mut scratch = Scratch::default();
        absent.clear();
        for row in rows.rows().filter(|&row| !self.may_have(row, &mut scratch)) {
            absent.push_with(|out| out.extend_from_slice(row.0));
        }
    }
}
