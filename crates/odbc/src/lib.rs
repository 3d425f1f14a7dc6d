//! Db2 through ODBC, as a host of change tables. PostgreSQL's driver is understood too.
//!
//! A cell is the value's text in UTF-8, or the bytes of a binary value. Without the feature
//! `driver`, everything but connecting works, and nothing needs a driver manager.

mod address;
mod codec;
#[cfg(feature = "driver")]
mod driver;

use std::sync::Arc;

pub use codec::OdbcCodec;
use wakeline_core::contract::{Codec, Connector, Peer, Source, Target, Traits};
use wakeline_core::ibm::Lsn;
use wakeline_core::tag::TagKind;
use wakeline_core::{Error, ErrorKind, Layout, Offset, Result, Stop, Table};
use wakeline_sql::{Connection, Host};

pub use address::Address;

const ENGINE: &str = "odbc";

pub struct Odbc {
    address: Arc<Address>,
}

impl Odbc {
    pub fn new(connection_string: &str) -> Result<Self> {
        Ok(Self { address: Arc::new(Address::parse(connection_string)?) })
    }
}

fn reads_only() -> Error {
    Error::new(ErrorKind::Usage, "through odbc:, Wakeline only reads CD and CCD tables")
        .with_fix("name a PostgreSQL, MySQL or SQLite database by its own URL")
}

impl Connector for Odbc {
    fn traits(&self) -> Traits {
        Traits {
            engine: ENGINE,
            tag_kind: TagKind::Db2Luw,
            logs_cascades: true,
            parallel_writes: false,
            installs_capture: false,
            schemas_are_databases: false,
            lowers_names: false,
            change_tables: None,
            compares_files: false,
        }
    }

    fn location(&self) -> String {
        self.address.to_string()
    }

    fn codec(&self) -> &'static dyn Codec {
        &OdbcCodec
    }

    fn source(&self, _: &str, _: &Stop) -> Result<Box<dyn Source>> {
        Err(reads_only())
    }

    fn target(&self, _: &Stop) -> Result<Box<dyn Target>> {
        Err(reads_only())
    }

    fn peer(&self, _: &Stop) -> Result<Box<dyn Peer>> {
        Err(reads_only())
    }

    fn interruption(&self, _: &Table, _: &Table, _: &Layout) -> Option<String> {
        Some(reads_only().cause().into())
    }

    fn show_offset(&self, offset: Offset) -> String {
        Lsn::from(offset).to_string()
    }
}

impl Host for Odbc {
    #[cfg(feature = "driver")]
    fn connection(&self, stop: &Stop) -> Result<Box<dyn Connection>> {
        Ok(Box::new(driver::OdbcConnection::open(&self.address, stop)?))
    }

    #[cfg(not(feature = "driver"))]
    fn connection(&self, _: &Stop) -> Result<Box<dyn Connection>> {
        Err(Error::new(ErrorKind::Setup, "this Wakeline was built without ODBC")
            .with_fix("install unixODBC (Debian: unixodbc-dev), and build with --features odbc"))
    }
}
