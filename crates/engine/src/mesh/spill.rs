//! Values by key that move to a temporary file once they outgrow their share of memory.

use std::path::{Path, PathBuf};

use rusqlite::{Connection, OptionalExtension};
use tempfile::NamedTempFile;
use wakeline_core::{Error, ErrorKind, Result};

use crate::cells::Bytes;

const MOST_BYTES: usize = 16 << 20;
/// What an entry costs beside its key and value.
const OVERHEAD: usize = 64;
/// Clearing a map takes as long as its capacity.
const KEPT_CAPACITY: usize = 256;

pub trait Spilled: Sized {
    fn bytes(&self) -> usize;

    fn store(&self) -> Bytes;

    fn load(stored: &[u8]) -> Self;
}

pub struct Spill<V> {
    folder: PathBuf,
    memory: foldhash::HashMap<Bytes, V>,
    bytes: usize,
    pub most_bytes: usize,
    file: Option<Connection>,
}

impl<V: Spilled> Spill<V> {
    pub fn new(folder: &Path) -> Self {
        Self {
            folder: folder.into(),
            memory: Default::default(),
            bytes: 0,
            most_bytes: MOST_BYTES,
            file: None,
        }
    }

    pub fn take(&mut self, key: &[u8]) -> Result<Option<V>> {
        if let Some(value) = self.memory.remove(key) {
            self.bytes -= key.len() + value.bytes() + OVERHEAD;
            return Ok(Some(value));
        }
        let Some(file) = &self.file else { return Ok(None) };
        let found = file
            .prepare_cached("DELETE FROM spill WHERE key = ?1 RETURNING value")
            .and_then(|mut it| it.query_row([key], |row| Ok(V::load(row.get_ref(0)?.as_blob()?))).optional());
        found.map_err(failed)
    }

    /// The key must have no value.
    pub fn put(&mut self, key: Bytes, value: V) -> Result<()> {
        self.bytes += key.len() + value.bytes() + OVERHEAD;
        self.memory.insert(key, value);
        if self.bytes <= self.most_bytes {
            return Ok(());
        }
        let file = match &mut self.file {
            Some(file) => file,
            None => self.file.insert(open(&self.folder)?),
        };
        let mut entries: Vec<_> = self.memory.drain().collect();
        entries.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        self.bytes = 0;
        let mut insert = file.prepare_cached("INSERT INTO spill VALUES (?1, ?2)").map_err(failed)?;
        entries
            .iter()
            .try_for_each(|(key, value)| insert.execute((key, value.store())).map(drop))
            .map_err(failed)
    }

    /// Hands over all values, in no order.
    pub fn drain(&mut self, mut take: impl FnMut(&[u8], V) -> Result<()>) -> Result<()> {
        self.memory.drain().try_for_each(|(key, value)| take(&key, value))?;
        if let Some(file) = &self.file {
            let mut statement = file.prepare("SELECT key, value FROM spill").map_err(failed)?;
            let rows = statement
                .query_map([], |row| Ok((row.get::<_, Bytes>(0)?, V::load(row.get_ref(1)?.as_blob()?))));
            for row in rows.map_err(failed)? {
                let (key, value) = row.map_err(failed)?;
                take(&key, value)?;
            }
        }
        self.clear();
        Ok(())
    }

    pub fn clear(&mut self) {
        self.memory.clear();
        self.memory.shrink_to(KEPT_CAPACITY);
        (self.bytes, self.file) = (0, None);
    }
}

/// The file loses its name at once, so that a kill leaves nothing behind.
fn open(folder: &Path) -> Result<Connection> {
    let path = NamedTempFile::new_in(folder).map_err(failed)?;
    let file = Connection::open(&path).map_err(failed)?;
    let setup = "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -16384; BEGIN;
        CREATE TABLE spill (key BLOB PRIMARY KEY, value BLOB)";
    file.execute_batch(setup).map_err(failed)?;
    Ok(file)
}

fn failed(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Setup, format_args!("cannot keep a large transaction in the state folder: {cause}"))
        .with_fix("make room there")
}
