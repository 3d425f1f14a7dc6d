//! PostgreSQL 14 and later, as a source (logical decoding with `pgoutput`) and as a target.
//!
//! A cell is the value's text, as the server prints it under the fixed settings of
//! [`connection`]. Every type has such a text and reads it back exactly, whatever its id.

mod catalog;
mod codec;
mod connection;
mod copy_format;
mod database;
mod dialect;
mod digest;
mod host;
mod lease;
mod rights;
mod snapshot;
mod source;
mod target;

use std::sync::Arc;

use wakeline_core::contract::{Arbiter, Codec, Connector, Handover, Peer, Source, Target, Traits};
use wakeline_core::tag::TagKind;
use wakeline_core::{Layout, Offset, Result, Stop, Table};

use crate::catalog::Lineage;
use crate::connection::Address;
pub use codec::TextCodec;
#[cfg(any(test, fuzzing))]
pub use source::fuzzing;

const ENGINE: &str = "postgres";
/// The schema of Wakeline's own tables on a target.
const OWN_SCHEMA: &str = "wakeline";
/// The prefix of the logical message that names the origin of an applied transaction.
const ORIGIN_MESSAGE: &str = "wakeline.origin";

pub struct Postgres {
    address: Arc<Address>,
}

impl Postgres {
    /// Takes what the URL leaves open from the `PG*` variables and the password file.
    pub fn new(url: &str) -> Result<Self> {
        Ok(Self { address: Arc::new(Address::parse(url, &|name| std::env::var(name).ok())?) })
    }
}

impl Connector for Postgres {
    fn traits(&self) -> Traits {
        Traits {
            engine: ENGINE,
            tag_kind: TagKind::Postgres,
            logs_cascades: true,
            parallel_writes: true,
            installs_capture: true,
            schemas_are_databases: false,
            lowers_names: true,
            change_tables: None,
            compares_files: false,
        }
    }

    fn location(&self) -> String {
        self.address.to_string()
    }

    fn codec(&self) -> &'static dyn Codec {
        &TextCodec
    }

    fn source(&self, capture: &str, stop: &Stop) -> Result<Box<dyn Source>> {
        Ok(Box::new(source::PostgresSource::open(&self.address, capture, stop)?))
    }

    fn target(&self, stop: &Stop) -> Result<Box<dyn Target>> {
        Ok(Box::new(target::PostgresTarget::open(&self.address, stop)?))
    }

    fn handover(&self, stop: &Stop) -> Result<Box<dyn Handover>> {
        Ok(Box::new(target::PostgresTarget::open(&self.address, stop)?))
    }

    fn peer(&self, stop: &Stop) -> Result<Box<dyn Peer>> {
        Ok(Box::new(target::PostgresTarget::open(&self.address, stop)?))
    }

    fn arbiter(&self) -> Option<&dyn Arbiter> {
        Some(self)
    }

    fn interruption(&self, earlier: &Table, later: &Table, layout: &Layout) -> Option<String> {
        Lineage::of(earlier).interruption(&Lineage::of(later), layout)
    }

    fn show_offset(&self, offset: Offset) -> String {
        source::show_lsn(offset.0 as u64)
    }
}
