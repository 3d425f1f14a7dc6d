//! The catalog of closed files, which lives beside them.
//!
//! Sets are numbered without gaps, and a set's document is written only if its number is free. That
//! one write shows all of the set's files and moves the job's place, and of two writers just one can
//! make it. Readers take no file that a set does not list.
//!
//! `head.json` names a recent set, so that opening reads the same few documents however many there
//! are. It also carries the place of a job that has had nothing to write since that set.
//! A writer that stalls within that write would put back an older one. So from a *fence* on, the head is
//! also kept under the fence's number, which no earlier writer has.
//!
//! Before a file is stored or dropped, an *intent* names it with its set. Once that set exists, a
//! named file that it does not list never will be, so anyone may delete it.

use std::collections::{BTreeMap, HashSet};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use wakeline_core::{CondenseOption, Error, ErrorKind, Layout, Micros, Registration, Result, Table};

use crate::shape::{Shape, hash};
use crate::{OpenSet, Store, Token};

const FORMAT: u32 = 1;
const HEAD: &str = "catalog/head.json";
const HEADS: &str = "catalog/heads";
pub(crate) const SETS: &str = "catalog/sets";
const INTENTS: &str = "catalog/intents";
const SETS_AT_ONCE: usize = 64;

/// How far the job had got when it wrote a set or the head.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    pub job: String,
    /// The newest set, and the one below the oldest that is kept.
    pub set: u64,
    pub expired: u64,
    /// No row has a higher one.
    pub token: Token,
    /// The job's own record of its place in the source's history.
    pub place: Option<serde_json::Value>,
    /// The name of the document that describes the tables.
    tables: String,
    /// The set that was the last fence, or 0.
    #[serde(default)]
    fence: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Set {
    #[serde(flatten)]
    pub progress: Progress,
    pub closed_at: Micros,
    pub files: Vec<FileEntry>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FileEntry {
    pub folder: String,
    pub name: String,
    pub registration: String,
    pub version: u32,
    pub tag: String,
    pub condense: CondenseOption,
    pub records: u64,
    pub bytes: u64,
    /// XXH3, 64 bits.
    pub checksum: String,
    pub first_token: Token,
    pub last_token: Token,
    /// The earliest and the latest commit time.
    pub first_time: Micros,
    pub last_time: Micros,
    /// Whether some update lacks its before image.
    pub lacks_before_images: bool,
    /// Whether some update changes the key and leaves a cell out.
    pub moves_absent_cells: bool,
    /// Why changes may be missing before the copy of the table that the file holds.
    pub gap: Option<String>,
}

impl FileEntry {
    pub fn path(&self) -> String {
        format!("{}/{}", self.folder, self.name)
    }
}

/// By registration name.
pub type Tables = BTreeMap<String, TableEntry>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TableEntry {
    /// As the source last described it, for noticing changes that were not captured.
    pub source: Table,
    pub layout: Layout,
    pub condense: CondenseOption,
    /// Whether the files add up to the table, as they do from a copy of its rows on.
    pub whole: bool,
    /// The set that last emptied or copied it. The current state needs none before that.
    pub base: u64,
    /// The last token that retention has removed.
    pub expired: Token,
    /// Oldest first.
    pub(crate) shapes: Vec<Shape>,
}

impl TableEntry {
    /// The versions that its files have had.
    pub fn registrations(&self) -> impl Iterator<Item = &Registration> {
        self.shapes.iter().map(|shape| &shape.registration)
    }
}

#[derive(Serialize, Deserialize)]
struct TablesDocument<T> {
    tables: T,
}

#[derive(Serialize, Deserialize)]
struct Intent {
    set: u64,
    paths: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: u32,
    #[serde(flatten)]
    content: T,
}

/// Changes to `progress` and `tables` are stored by the next [`Self::publish`] or [`Self::save`].
pub struct Catalog {
    pub store: Store,
    pub progress: Progress,
    pub tables: Tables,
}

impl Catalog {
    /// Changes nothing. A place without a catalog gives an empty one.
    pub fn open(store: Store) -> Result<Self> {
        let mut catalog = Self { store, progress: Progress::default(), tables: Tables::new() };
        catalog.progress = match catalog.head()? {
            Some(head) => head,
            None => match catalog.store.list(SETS)?.last() {
                Some(newest) => catalog.require::<Set>(newest)?.progress,
                None => return Ok(catalog),
            },
        };
        while let Some(set) = catalog.read::<Set>(&set_path(catalog.progress.set + 1))? {
            catalog.progress = set.progress;
        }
        catalog.tables = catalog.require::<TablesDocument<_>>(&catalog.progress.tables)?.tables;
        Ok(catalog)
    }

    /// The kept sets from number `first` on, read as they are needed.
    pub fn sets(&self, first: u64) -> impl Iterator<Item = Result<Set>> {
        let (first, last) = (first.max(self.progress.expired + 1), self.progress.set);
        (first..=last).step_by(SETS_AT_ONCE).flat_map(move |start| {
            let paths: Vec<String> = (start..=last).take(SETS_AT_ONCE).map(set_path).collect();
            let parse = |(number, bytes): (u64, Option<bytes::Bytes>)| match bytes {
                Some(bytes) => Some(self.parse(&set_path(number), &bytes)),
                // Retention may have deleted it since the catalog was opened.
                None if self.head().ok().flatten().is_some_and(|head| head.expired >= number) => None,
                None => Some(Err(self.damage(&set_path(number), "it is missing"))),
            };
            match self.store.get_all(&paths) {
                Ok(found) => (start..).zip(found).filter_map(parse).collect(),
                Err(error) => vec![Err(error)],
            }
        })
    }

    /// Closes the set's files, stores them and makes them visible, with `progress`. Without a file
    /// it only saves. `prefix` starts the files' names. After an error, the catalog must be opened again.
    pub fn publish(&mut self, open: &mut OpenSet, prefix: &str, now: Micros) -> Result<Vec<FileEntry>> {
        let (number, writer) = (self.progress.set + 1, fastrand::u32(..));
        let mut closed = open.close(&mut self.tables, number)?;
        self.progress.token = open.token();
        if closed.is_empty() {
            return self.save().and_then(|()| open.clear()).map(|()| Vec::new());
        }
        for (at, file) in closed.iter_mut().enumerate() {
            file.entry.name = format!("{prefix}{number:010}-{at:04}-{writer:08x}.parquet");
        }
        let files: Vec<FileEntry> = closed.iter().map(|file| file.entry.clone()).collect();
        let intent = self.intend(number, &files)?;
        let stored = closed.iter().try_for_each(|file| {
            self.store.upload(&file.entry.path(), file.entry.bytes, open.spool().pieces(&file.content))
        });
        if let Err(error) = stored {
            // A full disk gets its room back. Whatever stays is left to the intent.
            let _ = files.iter().try_for_each(|file| self.store.delete(&file.path()));
            return Err(error);
        }
        self.commit(files.clone(), now)?;
        self.store.delete(&intent)?;
        open.clear().map(|()| files)
    }

    fn commit(&mut self, files: Vec<FileEntry>, closed_at: Micros) -> Result<()> {
        self.check_head()?;
        self.save_tables()?;
        self.progress.set += 1;
        let set = Set { progress: self.progress.clone(), closed_at, files };
        if !self.store.create(&set_path(self.progress.set), document(&set))? {
            return Err(self.overtaken());
        }
        self.write_head()
    }

    /// Stores `progress` and `tables` without a new set, so the catalog does not grow.
    pub fn save(&mut self) -> Result<()> {
        self.check_head()?;
        if self.store.get(&set_path(self.progress.set + 1))?.is_some() {
            return Err(self.overtaken());
        }
        self.save_tables()?;
        self.write_head()
    }

    /// Takes the next number with a set without files, so that no earlier writer can publish or save again.
    pub fn fence(mut self, now: Micros) -> Result<Self> {
        let next = self.progress.set + 1;
        match self.commit_fence(now) {
            // The earlier writer has just made its last set.
            Err(_) if self.store.get(&set_path(next))?.is_some() => {
                let mut later = Self::open(self.store)?;
                later.commit_fence(now).map(|()| later)
            }
            outcome => outcome.map(|()| self),
        }
    }

    fn commit_fence(&mut self, now: Micros) -> Result<()> {
        self.progress.fence = self.progress.set + 1;
        self.commit(Vec::new(), now)?;
        let (heads, own) = (self.store.list(HEADS)?, head_path(self.progress.fence));
        heads.iter().filter(|&path| *path < own).try_for_each(|path| self.store.delete(path))
    }

    /// Whoever was fenced off knows only of earlier sets.
    fn head(&self) -> Result<Option<Progress>> {
        let fenced = self.store.list(HEADS)?.last().map_or(Ok(None), |path| self.read(path))?;
        Ok(self.read::<Progress>(HEAD)?.into_iter().chain(fenced).max_by_key(|head| head.set))
    }

    fn write_head(&self) -> Result<()> {
        if self.progress.fence > 0 {
            self.write(&head_path(self.progress.fence), &self.progress)?;
        }
        self.write(HEAD, &self.progress)
    }

    /// Catches a writer that has stalled for so long that retention has freed its next number again.
    fn check_head(&self) -> Result<()> {
        let is_behind = self.head()?.is_some_and(|head| head.set > self.progress.set);
        if is_behind { Err(self.overtaken()) } else { Ok(()) }
    }

    fn save_tables(&mut self) -> Result<()> {
        let bytes = document(&TablesDocument { tables: &self.tables });
        let path = format!("catalog/tables/{}.json", hash(&bytes));
        if path != self.progress.tables {
            self.store.put(&path, bytes)?;
            self.progress.tables = path;
        }
        Ok(())
    }

    pub(crate) fn intend(&self, set: u64, files: &[FileEntry]) -> Result<String> {
        let path = format!("{INTENTS}/{set:010}-{:08x}.json", fastrand::u32(..));
        self.write(&path, &Intent { set, paths: files.iter().map(FileEntry::path).collect() }).map(|()| path)
    }

    /// Deletes what killed writers left. The writer of an unfinished set may be alive, so its
    /// number is first taken by a set without files.
    pub fn sweep(&mut self, now: Micros) -> Result<()> {
        for path in self.store.list(INTENTS)? {
            let Some(Intent { set, paths }) = self.read(&path)? else { continue };
            if set > self.progress.set + 1 {
                return Err(self.overtaken());
            } else if set > self.progress.set {
                self.commit(Vec::new(), now)?;
            }
            let files = self.read::<Set>(&set_path(set))?.map_or(Vec::new(), |set| set.files);
            let listed: HashSet<String> = files.iter().map(FileEntry::path).collect();
            paths
                .iter()
                .filter(|&path| !listed.contains(path))
                .try_for_each(|path| self.store.delete(path))?;
            self.store.delete(&path)?;
        }
        Ok(())
    }

    pub(crate) fn write(&self, path: &str, content: &impl Serialize) -> Result<()> {
        self.store.put(path, document(content))
    }

    pub(crate) fn read<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>> {
        self.store.get(path)?.map(|bytes| self.parse(path, &bytes)).transpose()
    }

    fn require<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.read(path)?.ok_or_else(|| self.damage(path, "it is missing"))
    }

    fn parse<T: DeserializeOwned>(&self, path: &str, bytes: &[u8]) -> Result<T> {
        #[derive(Deserialize)]
        struct Version {
            format: u32,
        }
        let damaged = |error: serde_json::Error| self.damage(path, error);
        match serde_json::from_slice::<Version>(bytes).map_err(damaged)?.format {
            ..=FORMAT => serde_json::from_slice(bytes).map_err(damaged),
            later => {
                let location = &self.store.location;
                let cause =
                    format!("{location}/{path} has format {later}, and this Wakeline reads up to {FORMAT}");
                Err(Error::new(ErrorKind::Setup, cause).with_fix("use the newer Wakeline that wrote it"))
            }
        }
    }

    pub(crate) fn damage(&self, path: &str, cause: impl std::fmt::Display) -> Error {
        Error::new(ErrorKind::Damage, format_args!("cannot read {}/{path}: {cause}", self.store.location))
            .with_fix("restore it from a backup, or give the job a new place for its files")
    }

    fn overtaken(&self) -> Error {
        Error::new(ErrorKind::Setup, format_args!("another process is writing to {}", self.store.location))
            .with_fix("run the job in one process only; the files are unharmed")
    }
}

pub(crate) fn set_path(number: u64) -> String {
    format!("{SETS}/{number:010}.json")
}

fn head_path(fence: u64) -> String {
    format!("{HEADS}/{fence:010}.json")
}

fn document(content: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(&Versioned { format: FORMAT, content }).expect("a document is plain data")
}
