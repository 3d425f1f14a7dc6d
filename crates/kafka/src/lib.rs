//! Kafka as a target and as a source, on librdkafka. What the messages hold is not known here.

mod address;
mod client;
mod cluster;
mod error;
mod member;
mod offsets;
mod producer;
mod reader;

use std::path::Path;

use wakeline_core::contract::{Broker, Cluster, Codec, Connector, Peer, Source, Target, Traits};
use wakeline_core::tag::TagKind;
use wakeline_core::{Column, Error, ErrorKind, Layout, Misfit, Offset, Result, Stop, Table, Value};

use address::Address;

pub struct Kafka {
    address: Address,
}

impl Kafka {
    /// The URL's files are relative to `folder`.
    pub fn new(url: &str, folder: &Path) -> Result<Self> {
        Address::parse(url, folder).map(|address| Self { address })
    }
}

impl Broker for Kafka {
    fn prefix(&self) -> Option<&str> {
        self.address.prefix.as_deref()
    }

    fn cluster(&self, stop: &Stop) -> Result<Box<dyn Cluster>> {
        Ok(Box::new(cluster::Connection::open(&self.address, stop)?))
    }
}

impl Connector for Kafka {
    fn traits(&self) -> Traits {
        Traits {
            engine: "kafka",
            // Nothing is ever captured from it, so nothing gets a tag.
            tag_kind: TagKind::Postgres,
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
        self.address.location()
    }

    fn codec(&self) -> &'static dyn Codec {
        &NoCells
    }

    fn source(&self, _: &str, _: &Stop) -> Result<Box<dyn Source>> {
        Err(no_database())
    }

    fn target(&self, _: &Stop) -> Result<Box<dyn Target>> {
        Err(no_database())
    }

    fn peer(&self, _: &Stop) -> Result<Box<dyn Peer>> {
        Err(no_database())
    }

    fn broker(&self) -> Option<&dyn Broker> {
        Some(self)
    }

    fn interruption(&self, _: &Table, _: &Table, _: &Layout) -> Option<String> {
        None
    }

    fn show_offset(&self, offset: Offset) -> String {
        offset.0.to_string()
    }
}

fn no_database() -> Error {
    Error::new(ErrorKind::Usage, "this needs a database, and the server is Kafka")
        .with_fix("use Kafka only at one end of a one-way subscription")
}

struct NoCells;

impl Codec for NoCells {
    fn decode<'a>(&self, _: &Column, _: &'a [u8]) -> Result<Value<'a>, Misfit> {
        Err(Misfit(no_database().problem()))
    }

    fn encode(&self, _: &Column, _: &Value<'_>, _: &mut Vec<u8>) -> Result<(), Misfit> {
        Err(Misfit(no_database().problem()))
    }
}
