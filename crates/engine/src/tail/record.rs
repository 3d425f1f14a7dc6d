//! What a tail keeps in its state folder. The tables have a file of their own, since they are
//! large and seldom change.

use std::fs::{self};
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use wakeline_core::contract::Durability;
use wakeline_core::{Error, ErrorKind, Layout, Result, Table};

use super::START_OVER;
use crate::document::{FORMAT, json, read_document};
use crate::state::{read_file, removed, replace_file};
use crate::subscriber::Place;

const POSITION: &str = "tail-position.json";
const TABLES: &str = "tail-tables.json";

pub struct Records<'a>(pub &'a Path);

#[derive(Serialize, Deserialize)]
struct Position {
    #[serde(flatten)]
    place: Place,
    /// Where this was written.
    folder: String,
}

#[derive(Serialize, Deserialize)]
struct Tables {
    format: u32,
    tables: Vec<Followed>,
}

/// A table as it was last seen, by which changes that escaped capture are noticed.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Followed {
    pub table: Table,
    pub layout: Layout,
    /// Of its version in the table's history.
    #[serde(default)]
    pub stamp: u64,
    /// Set from a gap in its events until its rows have been printed.
    #[serde(default)]
    pub is_stale: bool,
}

impl Records<'_> {
    pub fn place(&self) -> Result<Option<Place>> {
        Ok(self.read::<Position>(POSITION)?.map(|position| position.place))
    }

    pub fn set_place(&self, place: &Place) -> Result<()> {
        self.write(POSITION, &Position { place: place.clone(), folder: self.0.display().to_string() })
    }

    pub fn tables(&self) -> Result<Option<Vec<Followed>>> {
        Ok(self.read::<Tables>(TABLES)?.map(|stored| stored.tables))
    }

    pub fn set_tables(&self, tables: Vec<Followed>) -> Result<()> {
        self.write(TABLES, &Tables { format: FORMAT, tables })
    }

    /// The folder that this one was copied from, if that still has the same capture.
    pub fn original(&self) -> Result<Option<PathBuf>> {
        let Some(Position { place, folder }) = self.read(POSITION)? else { return Ok(None) };
        let there = Records(Path::new(&folder)).place().ok().flatten();
        let is_shared = there.is_some_and(|there| there.capture == place.capture)
            && fs::canonicalize(&folder).ok() != fs::canonicalize(self.0).ok();
        Ok(is_shared.then(|| folder.into()))
    }

    pub fn remove(&self) -> Result<()> {
        [POSITION, TABLES]
            .map(|name| self.0.join(name))
            .iter()
            .try_for_each(|path| removed(path, fs::remove_file(path)))
    }

    fn read<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let path = self.0.join(name);
        let Some(bytes) = read_file(&path)? else { return Ok(None) };
        read_document(&String::from_utf8_lossy(&bytes)).map(Some).map_err(|error| {
            let fix = error.fix().filter(|_| error.kind() != ErrorKind::Damage).unwrap_or(START_OVER);
            Error::new(error.kind(), format_args!("{}: {}", path.display(), error.cause())).with_fix(fix)
        })
    }

    fn write(&self, name: &str, document: &impl Serialize) -> Result<()> {
        replace_file(&self.0.join(name), &json(document), Durability::Durable)
    }
}
