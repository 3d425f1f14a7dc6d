//! SQLite as a source, captured by triggers, and as a target.

mod catalog;
mod codec;
mod connection;
mod defaults;
mod definition;
mod dialect;
mod fault;
mod foreign_keys;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod host;
mod snapshot;
mod source;
mod target;
mod tokens;

use std::path::PathBuf;

pub use codec::SqliteCodec;
use wakeline_core::contract::{Codec, Connector, Handover, Peer, Source, Target, Traits};
use wakeline_core::tag::TagKind;
use wakeline_core::{Layout, Offset, Result, Stop, Table};

/// One database file.
#[derive(Clone, Debug)]
pub struct Sqlite {
    path: PathBuf,
}

impl Sqlite {
    pub fn new(path: PathBuf) -> Self {
        Self { path }
    }
}

impl Connector for Sqlite {
    fn traits(&self) -> Traits {
        Traits {
            engine: dialect::ENGINE,
            tag_kind: TagKind::Sqlite,
            logs_cascades: true,
            parallel_writes: false,
            installs_capture: true,
            schemas_are_databases: false,
            lowers_names: false,
            change_tables: None,
            compares_files: false,
        }
    }

    fn location(&self) -> String {
        format!("sqlite:{}", self.path.display())
    }

    fn codec(&self) -> &'static dyn Codec {
        &SqliteCodec
    }

    fn source(&self, capture: &str, stop: &Stop) -> Result<Box<dyn Source>> {
        Ok(Box::new(source::SqliteSource::open(connection::File::new(&self.path, stop)?, capture)?))
    }

    fn target(&self, stop: &Stop) -> Result<Box<dyn Target>> {
        Ok(Box::new(target::SqliteTarget::open(connection::File::new(&self.path, stop)?)?))
    }

    fn handover(&self, stop: &Stop) -> Result<Box<dyn Handover>> {
        Ok(Box::new(target::SqliteTarget::open(connection::File::new(&self.path, stop)?)?))
    }

    fn peer(&self, stop: &Stop) -> Result<Box<dyn Peer>> {
        Ok(Box::new(target::SqliteTarget::open(connection::File::new(&self.path, stop)?)?))
    }

    fn interruption(&self, earlier: &Table, later: &Table, layout: &Layout) -> Option<String> {
        source::interruption(earlier, later, layout)
    }

    fn show_offset(&self, offset: Offset) -> String {
        offset.0.to_string()
    }
}
