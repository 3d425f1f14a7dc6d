//! Mainframe unload files as a source: COBOL copybooks make them tables, and comparing each unload
//! with the one before makes changes.

mod arrival;
mod codec;
mod copybook;
mod dbd;
mod decode;
mod definition;
mod fault;
mod file;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod preview;
mod source;
mod spec;
mod store;
#[cfg(test)]
mod tests;
mod window;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use wakeline_core::contract::{Codec, Connector, Peer, Source, Target, Traits};
use wakeline_core::tag::TagKind;
use wakeline_core::{Error, ErrorKind, Layout, Offset, Result, Stop, Table};

use arrival::{Arrival, Settling};
pub use codec::RecordCodec;
pub use decode::CodePage;
pub use preview::Preview;
pub use spec::{Blanks, Condition, Encoding, Machine, MaxDelete, RecordFormat, Spec};

/// What does not depend on the table.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The server's.
    pub name: String,
    pub kind: TagKind,
    /// What relative paths start from.
    pub folder: PathBuf,
    /// Where each capture keeps the last unloads.
    pub images: PathBuf,
    /// How long a file must have lain unchanged.
    pub settle: Duration,
    /// For sorting. A comparison takes up to twice this.
    pub memory: usize,
}

impl Settings {
    pub fn new(name: &str, kind: TagKind, folder: &Path) -> Self {
        let (images, settle) = ("wakeline-images".into(), Duration::from_secs(5));
        Self { name: name.into(), kind, folder: folder.into(), images, settle, memory: 64 << 20 }
    }
}

/// A server that is a set of unload files.
pub struct Unloads(Arc<Site>);

struct Site {
    name: String,
    kind: TagKind,
    images: PathBuf,
    settling: Settling,
    memory: usize,
    sets: Vec<FileSet>,
}

/// The tables that name the same file or pattern.
struct FileSet {
    /// That name, which stays when the model's folder moves.
    name: String,
    specs: Vec<Spec>,
    /// The last file that was refused, with the fingerprint of its definitions: it need not be read again.
    refused: Mutex<Option<(Arrival, u64, Error)>>,
    /// Why the next file is not taken yet, once that has been said.
    awaited: Mutex<Option<String>>,
}

impl Site {
    fn set_of(&self, table: &str) -> Option<usize> {
        self.sets.iter().position(|set| set.specs.iter().any(|spec| spec.table == table))
    }
}

impl Unloads {
    pub fn new(settings: Settings, specs: Vec<Spec>) -> Result<Self> {
        let Settings { name, kind, folder, images, settle, memory } = settings;
        let mut site = Site {
            name,
            kind,
            images: folder.join(images),
            settling: Settling::new(settle),
            memory,
            sets: Vec::new(),
        };
        for mut spec in specs {
            if site.set_of(&spec.table).is_some() {
                let error = Error::new(ErrorKind::Usage, "the table is registered twice");
                return Err(error
                    .in_table(&spec.table)
                    .with_fix("give each registration a table name of its own"));
            }
            let name: PathBuf =
                spec.file.components().filter(|part| *part != std::path::Component::CurDir).collect();
            let name = name.display().to_string();
            [&mut spec.file, &mut spec.copybook]
                .into_iter()
                .chain(&mut spec.dbd)
                .for_each(|path| *path = folder.join(&path));
            match site.sets.iter_mut().find(|set| set.name == name) {
                Some(set) => set.specs.push(spec),
                None => site.sets.push(FileSet {
                    name,
                    specs: vec![spec],
                    refused: Mutex::default(),
                    awaited: Mutex::default(),
                }),
            }
        }
        Ok(Self(site.into()))
    }
}

fn only_a_source() -> Error {
    Error::new(ErrorKind::Usage, "unload files are only ever read").with_fix("name a database here")
}

impl Connector for Unloads {
    fn traits(&self) -> Traits {
        Traits {
            engine: definition::ENGINE,
            tag_kind: self.0.kind,
            logs_cascades: true,
            parallel_writes: false,
            installs_capture: true,
            schemas_are_databases: false,
            lowers_names: false,
            change_tables: None,
            compares_files: true,
        }
    }

    fn location(&self) -> String {
        format!("{}:{}", definition::ENGINE, self.0.name)
    }

    fn codec(&self) -> &'static dyn Codec {
        &RecordCodec
    }

    fn source(&self, capture: &str, stop: &Stop) -> Result<Box<dyn Source>> {
        Ok(Box::new(source::UnloadSource::new(&self.0, capture, stop)))
    }

    fn target(&self, _: &Stop) -> Result<Box<dyn Target>> {
        Err(only_a_source())
    }

    fn peer(&self, _: &Stop) -> Result<Box<dyn Peer>> {
        Err(only_a_source())
    }

    fn interruption(&self, earlier: &Table, later: &Table, _: &Layout) -> Option<String> {
        let cause = if (&earlier.columns, &earlier.key) == (&later.columns, &later.key) {
            "the image of its last unload was dropped, so changes went unseen"
        } else {
            "its copybook or registration now gives other columns or another key"
        };
        (earlier.lineage != later.lineage || later.lineage.is_empty()).then(|| cause.into())
    }

    fn show_offset(&self, offset: Offset) -> String {
        format!("unload {}", store::unload_number(offset))
    }
}
