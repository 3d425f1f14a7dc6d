//! What a stream needs in order to look things up beside its dump.

use std::sync::Arc;

use wakeline_core::{Result, Stop};

use super::binlog::{Dump, Start};
use super::status::Binlog;
use super::tables::Tables;
use super::tracer::Stages;
use crate::connection::{Address, Session};

pub struct Access {
    pub address: Arc<Address>,
    pub stop: Stop,
    pub binlog: Binlog,
    pub tables: Tables,
    pub stages: Stages,
}

impl Access {
    pub fn connect(&self) -> Result<Session> {
        if cfg!(fuzzing) {
            return Err(crate::connection::malformed());
        }
        Session::open(&self.address, &self.stop)
    }

    pub fn dump(&self, start: Start<'_>) -> Result<Dump> {
        Dump::open(&self.address, &self.stop, start)
    }
}
