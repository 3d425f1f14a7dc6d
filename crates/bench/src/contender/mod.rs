//! Who is measured. A new peer is one file here and one line in a list below.

mod ccd;
pub mod console;
mod dump;
pub mod pglogical;
mod replica;
mod subscription;
mod wakeline;

use std::time::SystemTime;

use wakeline_testkit::Database;

use crate::rig::{Rig, Turn};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Side {
    Wakeline,
    Peer,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Contender {
    pub name: &'static str,
    pub side: Side,
}

/// A replication between two databases that can be stopped and started.
pub trait Follower {
    /// Says when its own work began, which leaves out any wait for a scheduler.
    fn start(&mut self) -> SystemTime;

    /// Fails if it has given up.
    fn assert_running(&mut self);

    /// Its own process, unless it lives inside the servers.
    fn process_id(&self) -> Option<u32>;

    fn stop(&mut self);
}

/// Copies the source's rows into the target's empty tables, and leaves the replication stopped.
pub type Attach = for<'a> fn(&Rig, &'a Database, &'a Database) -> Box<dyn Follower + 'a>;

/// Creates the source's tables in an empty target, with their rows and indexes.
pub type Copier = fn(&Rig, &Database, &Database) -> Turn;

pub const WAKELINE: Contender = Contender { name: "wakeline", side: Side::Wakeline };

pub use wakeline::{attach as attach_wakeline, attach_two_way, copy as copy_with_wakeline};

pub fn followers() -> Vec<(Contender, Attach)> {
    vec![
        (Contender { name: "subscription", side: Side::Peer }, subscription::attach),
        (WAKELINE, wakeline::attach),
    ]
}

pub fn mariadb_followers() -> Vec<(Contender, Attach)> {
    let peer = |name| Contender { name, side: Side::Peer };
    vec![
        (peer("replica, 1 thread"), replica::attach::<0>),
        (peer("replica, 4 threads"), replica::attach::<4>),
        (peer("replica, 16 threads"), replica::attach::<16>),
        (WAKELINE, wakeline::attach),
    ]
}

pub fn mapping_followers() -> Vec<(Contender, Attach)> {
    vec![
        (Contender { name: "wakeline without a map", side: Side::Peer }, wakeline::attach),
        (WAKELINE, wakeline::attach_mapped),
    ]
}

pub fn ccd_followers() -> Vec<(Contender, Attach)> {
    vec![
        (Contender { name: "wakeline into a copy", side: Side::Peer }, wakeline::attach),
        (WAKELINE, ccd::attach),
    ]
}

pub fn copiers() -> Vec<(Contender, Copier)> {
    vec![(Contender { name: "pg_dump and psql", side: Side::Peer }, dump::copy), (WAKELINE, wakeline::copy)]
}
