//! MySQL 8.0 and MariaDB 10.11 and later, as a source (the row binlog) and as a target.
//!
//! A cell is the value's text as the server prints it in UTC, without `ZEROFILL`'s zeros, except:
//!
//! | type | cell |
//! | --- | --- |
//! | `FLOAT`, `DOUBLE` | the shortest digits that read back as the number |
//! | `BIT` | the unsigned number |
//! | character strings | the bytes in the column's character set, without `CHAR`'s padding |
//! | `ENUM`, `SET` | the labels in UTF-8 |
//! | binary strings, geometry | the bytes |

mod catalog;
mod codec;
mod connection;
mod database;
mod dialect;
mod host;
mod lease;
mod native;
mod rights;
mod snapshot;
mod source;
mod target;
mod tokens;

use std::sync::Arc;

use wakeline_core::contract::{Arbiter, Codec, Connector, Handover, Peer, Source, Target, Traits};
use wakeline_core::tag::TagKind;
use wakeline_core::{Layout, Offset, Result, Stop, Table};

use crate::connection::Address;
pub use codec::MysqlCodec;
#[cfg(any(test, fuzzing))]
pub use source::fuzzing;

const ENGINE: &str = "mysql";
/// Starts the names of Wakeline's own tables on a target.
const OWN_PREFIX: &str = "_wakeline_";
/// The first row that an applied transaction inserts is in this table, if the server has a binlog.
/// Its second column names the transaction's origin.
const ORIGIN_TABLE: &str = "_wakeline_origin";

pub struct Mysql {
    address: Arc<Address>,
    progress: source::SharedProgress,
}

impl Mysql {
    /// Takes the password from `MYSQL_PWD` if the URL has none.
    pub fn new(url: &str) -> Result<Self> {
        Ok(Self {
            address: Arc::new(Address::parse(url, std::env::var("MYSQL_PWD").ok())?),
            progress: Arc::default(),
        })
    }
}

impl Connector for Mysql {
    fn traits(&self) -> Traits {
        Traits {
            engine: ENGINE,
            tag_kind: TagKind::Mysql,
            logs_cascades: false,
            parallel_writes: true,
            installs_capture: false,
            schemas_are_databases: true,
            lowers_names: false,
            change_tables: None,
            compares_files: false,
        }
    }

    fn location(&self) -> String {
        self.address.to_string()
    }

    fn codec(&self) -> &'static dyn Codec {
        &MysqlCodec
    }

    fn source(&self, _capture: &str, stop: &Stop) -> Result<Box<dyn Source>> {
        Ok(Box::new(source::MysqlSource::open(&self.address, &self.progress, stop)?))
    }

    fn target(&self, stop: &Stop) -> Result<Box<dyn Target>> {
        Ok(Box::new(target::MysqlTarget::open(&self.address, stop)?))
    }

    fn handover(&self, stop: &Stop) -> Result<Box<dyn Handover>> {
        Ok(Box::new(target::MysqlTarget::open(&self.address, stop)?))
    }

    fn peer(&self, stop: &Stop) -> Result<Box<dyn Peer>> {
        Ok(Box::new(target::MysqlTarget::open(&self.address, stop)?))
    }

    fn arbiter(&self) -> Option<&dyn Arbiter> {
        Some(self)
    }

    /// The binlog holds DDL, so the stream interrupts a table at the very place.
    fn interruption(&self, _: &Table, _: &Table, _: &Layout) -> Option<String> {
        None
    }

    fn show_offset(&self, offset: Offset) -> String {
        source::show_offset(offset)
    }
}
