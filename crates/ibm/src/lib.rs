//! Standing in for IBM's Apply: sources that are read through the CD tables of IBM's Capture, or
//! through external CCD tables, in whichever database holds them.
//!
//! An offset is a commit LSN. Whoever writes the tables publishes a synchpoint in
//! `IBMSNAP_REGISTER` once every row up to it is there, so the rows between two synchpoints are
//! whole transactions, and none can appear among them later. Nothing past it is ever read.

mod check;
mod control;
mod handshake;
mod register;
mod registered;
mod snapshot;
mod source;
mod stream;

use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use wakeline_core::contract::{Arbiter, Codec, Connector, Peer, Source, Target, Traits};
use wakeline_core::ibm::{ChangeTables, Level, Lsn, Platform};
use wakeline_core::{Error, ErrorKind, Layout, Offset, Result, Stop, Table, TableName};
use wakeline_sql::Host;

#[derive(Clone, Debug)]
pub struct Settings {
    pub tables: ChangeTables,
    /// Of the control tables.
    pub schema: Option<String>,
    pub platform: Option<Platform>,
    /// Capture's, unless its control tables say.
    pub compatibility: Option<Level>,
    /// On IBM i: the library and name of the journal.
    pub journal: Option<(String, String)>,
    /// Names and patterns of the tables whose keys no update changes.
    pub fixed_keys: Vec<String>,
    /// For rows that do not fit in memory.
    pub scratch_folder: PathBuf,
}

/// A database as a source of change tables. As a target it is what it always was.
pub struct Ibm(Arc<Server>);

struct Server {
    host: Arc<dyn Host>,
    settings: Settings,
    /// The tables that this process follows, as the register spells them.
    followed: Mutex<Vec<TableName>>,
}

impl Ibm {
    pub fn new(host: Arc<dyn Host>, settings: Settings) -> Self {
        Self(Arc::new(Server { host, settings, followed: Mutex::default() }))
    }
}

impl Connector for Ibm {
    fn traits(&self) -> Traits {
        let (host, Settings { tables, platform, .. }) = (self.0.host.traits(), &self.0.settings);
        let reads_capture = *tables == ChangeTables::Cd;
        let platform = platform.or(reads_capture.then(Platform::default));
        Traits {
            tag_kind: platform.map_or(host.tag_kind, Platform::tag_kind),
            logs_cascades: true,
            installs_capture: reads_capture,
            change_tables: Some(*tables),
            ..host
        }
    }

    fn location(&self) -> String {
        self.0.host.location()
    }

    fn codec(&self) -> &'static dyn Codec {
        self.0.host.codec()
    }

    fn source(&self, capture: &str, stop: &Stop) -> Result<Box<dyn Source>> {
        Ok(Box::new(source::IbmSource::open(&self.0, capture, stop)?))
    }

    fn target(&self, stop: &Stop) -> Result<Box<dyn Target>> {
        self.0.host.target(stop)
    }

    fn peer(&self, _: &Stop) -> Result<Box<dyn Peer>> {
        Err(Error::new(
            ErrorKind::Setup,
            "a server that is read through CD or CCD tables cannot replicate two ways",
        )
        .with_fix("replicate one way, or take `capture` out of the server's keys"))
    }

    fn arbiter(&self) -> Option<&dyn Arbiter> {
        self.0.host.arbiter()
    }

    fn interruption(&self, earlier: &Table, later: &Table, _: &Layout) -> Option<String> {
        registered::interruption(earlier, later)
    }

    fn show_offset(&self, offset: Offset) -> String {
        Lsn::from(offset).to_string()
    }
}
