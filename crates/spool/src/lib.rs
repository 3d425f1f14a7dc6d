//! Records that are written once and read in any number of places, in bounded memory.

use std::borrow::Borrow;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use wakeline_core::{Error, ErrorKind, Result};

const READ_BYTES: usize = 32 << 10;
const LENGTH_BYTES: usize = size_of::<u64>();

/// The newest records are in memory. Older ones go to a file without a name, which no crash leaves behind.
pub struct Spool {
    /// `None` for the system's temporary folder.
    folder: Option<PathBuf>,
    memory: usize,
    file: Option<File>,
    in_file: u64,
    tail: Vec<u8>,
}

impl Spool {
    /// Keeps up to `memory` bytes out of the file.
    pub fn new(folder: &Path, memory: usize) -> Self {
        Self { folder: Some(folder.into()), ..Self::in_temporary_folder(memory) }
    }

    pub fn in_temporary_folder(memory: usize) -> Self {
        Self { folder: None, memory, file: None, in_file: 0, tail: Vec::new() }
    }

    /// Where the next record will start.
    pub fn end(&self) -> u64 {
        self.in_file + self.tail.len() as u64
    }

    /// Adds the record that `parts` make up.
    #[inline]
    pub fn push(&mut self, parts: &[&[u8]]) -> Result<()> {
        let length: usize = parts.iter().map(|part| part.len()).sum();
        self.tail.extend_from_slice(&(length as u64).to_le_bytes());
        parts.iter().for_each(|part| self.tail.extend_from_slice(part));
        if self.tail.len() < self.memory { Ok(()) } else { self.spill().map_err(|error| self.fault(&error)) }
    }

    /// Takes back all since [`end`](Self::end) had this value.
    pub fn cut(&mut self, end: u64) {
        self.tail.truncate(end.saturating_sub(self.in_file) as usize);
        self.in_file = self.in_file.min(end);
    }

    fn spill(&mut self) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => {
                // A command that only looks makes no state folder.
                self.folder.take_if(|folder| !folder.is_dir());
                none.insert(self.folder.as_ref().map_or_else(tempfile::tempfile, tempfile::tempfile_in)?)
            }
        };
        file.write_all_at(&self.tail, self.in_file)?;
        self.in_file += self.tail.len() as u64;
        self.tail.clear();
        self.tail.shrink_to(2 * self.memory);
        Ok(())
    }

    fn fault(&self, error: &io::Error) -> Error {
        let error =
            Error::new(ErrorKind::Setup, format_args!("cannot keep rows in a temporary file: {error}"));
        match &self.folder {
            Some(folder) => {
                error.with_fix(format_args!("make {} writable, and give it room", folder.display()))
            }
            None => error.with_fix("make room in the folder for temporary files, or name another in TMPDIR"),
        }
    }

    /// `section` lies between two values of [`end`](Self::end).
    pub fn records(&self, section: Range<u64>) -> Records<&Self> {
        Records::new(self, section, READ_BYTES)
    }
}

pub struct Records<S> {
    spool: S,
    current: Range<u64>,
    end: u64,
    buffer: Vec<u8>,
    buffer_at: u64,
    read_bytes: usize,
}

impl<S: Borrow<Spool>> Records<S> {
    /// Reads at least `read_bytes` of the file at a time.
    pub fn new(spool: S, section: Range<u64>, read_bytes: usize) -> Self {
        let current = section.start..section.start;
        Self { spool, current, end: section.end, buffer: Vec::new(), buffer_at: 0, read_bytes }
    }

    /// Goes to the next record, if there is one.
    #[inline]
    pub fn advance(&mut self) -> Result<bool> {
        if self.current.end == self.end {
            self.buffer = Vec::new();
            return Ok(false);
        }
        self.take(LENGTH_BYTES as u64)?;
        let length = self.current().first_chunk().expect("a length was just taken");
        self.take(u64::from_le_bytes(*length)).map(|()| true)
    }

    #[inline]
    pub fn current(&self) -> &[u8] {
        let (spool, current) = (self.spool.borrow(), &self.current);
        let (bytes, at) = if current.start >= spool.in_file {
            (&spool.tail, spool.in_file)
        } else {
            (&self.buffer, self.buffer_at)
        };
        &bytes[(current.start - at) as usize..(current.end - at) as usize]
    }

    #[inline]
    fn take(&mut self, length: u64) -> Result<()> {
        let (spool, Range { start, end }) =
            (self.spool.borrow(), self.current.end..self.current.end + length);
        self.current = start..end;
        if let Some(file) = &spool.file
            && start < spool.in_file
            && (self.buffer.is_empty() || end > self.buffer_at + self.buffer.len() as u64)
        {
            self.buffer
                .resize((end.max(start + self.read_bytes as u64).min(spool.in_file) - start) as usize, 0);
            // Gives back the room that a long record needed.
            self.buffer.shrink_to(self.read_bytes.max(2 * self.buffer.len()));
            self.buffer_at = start;
            file.read_exact_at(&mut self.buffer, start).map_err(|error| spool.fault(&error))?;
        }
        Ok(())
    }
}

#[test]
fn sections_read_back_from_the_file_and_from_memory() {
    let record = |number: usize| vec![number as u8; number * 997 % 70_000];
    let mut spool = Spool::new(Path::new("no such folder"), 24 << 20);
    let ends = [0..500, 500..1000].map(|numbers| {
        numbers.for_each(|number| spool.push(&[&record(number)]).unwrap());
        spool.end()
    });
    assert!(ends[0] < spool.in_file && spool.in_file < ends[1]);
    for (section, numbers) in [(ends[0]..ends[1], 500..1000), (0..ends[0], 0..500)] {
        let mut records = spool.records(section);
        for number in numbers {
            assert!(records.advance().unwrap() && records.current() == record(number));
        }
        assert!(!records.advance().unwrap());
    }
}

#[test]
fn a_cut_reaches_into_the_file() {
    let mut spool = Spool::in_temporary_folder(20);
    spool.push(&[b"kept"]).unwrap();
    let end = spool.end();
    (0..5).for_each(|_| spool.push(&[b"taken back"]).unwrap());
    spool.cut(end);
    (0..3).for_each(|_| spool.push(&[b"la", b"ter"]).unwrap());
    let (mut records, mut found) = (spool.records(0..spool.end()), Vec::new());
    while records.advance().unwrap() {
        found.push(records.current().to_vec());
    }
    assert_eq!(found.join(&b' '), b"kept later later later");
}
