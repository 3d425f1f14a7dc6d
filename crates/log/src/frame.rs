//! Frames: the checked runs of records that follow a segment's header.
//!
//! A frame either ends at a commit or is a piece of one transaction. Its head is tied to its
//! segment (by the salt), to its place, and to the frame before, so neither bytes left over from
//! an earlier write nor a user's value that looks like a frame can pass for one.

use crc32c::{crc32c, crc32c_append};
use wakeline_core::Result;

use crate::Checkpoint;
use crate::disk::File;
use crate::record::Record;

const WORDS: usize = 11;
pub(crate) const HEAD_BYTES: usize = 4 * WORDS;
const READ_AHEAD: usize = 64 << 10;

/// A boundary between frames.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Place {
    pub at: u64,
    /// The head checksum of the frame that ends here.
    pub link: u32,
}

/// What a run of records holds.
#[derive(Clone, Copy, Default)]
pub(crate) struct Contents {
    pub changes: u32,
    pub registrations: u32,
    /// Zero in a piece.
    pub commits: u32,
    /// Where in the payload the last commit record starts.
    pub last_commit: u32,
}

#[derive(Clone, Copy)]
pub(crate) struct Head {
    pub contents: Contents,
    /// Where the last fsynced commit ended when this frame was written.
    pub synced: u64,
    pub length: u32,
    pub payload_crc: u32,
    pub link: u32,
}

impl Head {
    /// The head as it is stored `at` a place, and the place after its frame.
    pub fn encode(self, salt: u32, at: u64) -> ([u8; HEAD_BYTES], Place) {
        let Self { contents, synced, length, payload_crc, link } = self;
        let Contents { changes, registrations, commits, last_commit } = contents;
        let (low, high) = (synced as u32, (synced >> 32) as u32);
        let words =
            [salt, link, length, changes, registrations, commits, last_commit, low, high, payload_crc];
        let mut bytes = [0; HEAD_BYTES];
        let (fields, crc) = bytes.split_at_mut(HEAD_BYTES - 4);
        fields.copy_from_slice(words.map(u32::to_le_bytes).as_flattened());
        let link = crc32c_append(crc32c(&at.to_le_bytes()), fields);
        crc.copy_from_slice(&link.to_le_bytes());
        (bytes, Place { at: at + HEAD_BYTES as u64 + u64::from(length), link })
    }

    fn decode(bytes: &[u8], salt: u32, at: u64) -> Option<(Self, Place)> {
        if !bytes.starts_with(&salt.to_le_bytes()) {
            return None;
        }
        let words: [[u8; 4]; WORDS] = bytes.as_chunks().0.try_into().ok()?;
        let [_, link, length, changes, registrations, commits, last_commit, low, high, payload_crc, _] =
            words.map(u32::from_le_bytes);
        let contents = Contents { changes, registrations, commits, last_commit };
        let synced = u64::from(high) << 32 | u64::from(low);
        let head = Self { contents, synced, length, payload_crc, link };
        let (expected, next) = head.encode(salt, at);
        // No record is shorter than a byte, so sums of these counts stay as small as the file.
        (expected == bytes && changes.max(registrations).max(commits) <= length).then_some((head, next))
    }
}

/// Reads one segment's frames in order.
pub(crate) struct Frames {
    pub file: File,
    pub salt: u32,
    /// Where the next frame starts.
    pub place: Place,
    /// Small frames come many to a read.
    ahead: Vec<u8>,
    ahead_at: u64,
}

impl Frames {
    pub fn new(file: File, salt: u32, at: u64) -> Self {
        Self { file, salt, place: Place { at, link: 0 }, ahead: Vec::new(), ahead_at: 0 }
    }

    /// Appends the next frame's payload, touching nothing at or beyond `end`. Returns `None`, and
    /// stays in place, unless a whole and intact frame is there.
    pub fn next(&mut self, end: u64, payload: &mut Vec<u8>) -> Result<Option<Head>> {
        let Some((head, next)) = self.head(self.place.at, end)? else { return Ok(None) };
        if head.link != self.place.link || next.at > end {
            return Ok(None);
        }
        let (from, length) = (payload.len(), head.length as usize);
        let at = self.place.at + HEAD_BYTES as u64;
        let held = &self.ahead[(at - self.ahead_at) as usize..];
        let held = &held[..held.len().min(length)];
        payload.extend_from_slice(held);
        if held.len() < length {
            payload.resize(from + length, 0);
            self.file.read(at + held.len() as u64, &mut payload[from + held.len()..])?;
        }
        if crc32c(&payload[from..]) != head.payload_crc {
            payload.truncate(from);
            return Ok(None);
        }
        self.place = next;
        Ok(Some(head))
    }

    /// The head that is stored `at` any byte, if one is.
    pub fn head(&mut self, at: u64, end: u64) -> Result<Option<(Head, Place)>> {
        let head_end = at + HEAD_BYTES as u64;
        if head_end > end {
            return Ok(None);
        }
        if at < self.ahead_at || head_end > self.ahead_at + self.ahead.len() as u64 {
            self.ahead.resize((end - at).min(READ_AHEAD as u64) as usize, 0);
            self.ahead_at = at;
            self.file.read(at, &mut self.ahead)?;
        }
        Ok(Head::decode(&self.ahead[(at - self.ahead_at) as usize..][..HEAD_BYTES], self.salt, at))
    }

    /// Moves `last` over the commits of the frame just read, which must be the ones that follow it.
    pub fn pass_commits(&self, contents: Contents, payload: &[u8], last: &mut Checkpoint) -> Result<()> {
        let counter = last.sequence.counter + u64::from(contents.commits);
        let mut rest = payload.get(contents.last_commit as usize..).unwrap_or_default();
        match Record::take(&mut rest) {
            Some(Record::Commit(commit))
                if rest.is_empty() && commit.counter == counter && commit.offset > last.position.offset =>
            {
                commit.store_in(last);
                Ok(())
            }
            _ => Err(self.file.damage(self.place.at, format_args!("commit {counter} should end here"))),
        }
    }
}
