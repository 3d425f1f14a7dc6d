//! The durable change log of one source: one writer, and any number of readers.
//!
//! A commit is *published* once it is fsynced, and readers see nothing else. `docs/formats.md`
//! describes the files; the `recover` module says why they survive a crash.

mod batch;
mod disk;
mod frame;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod log;
mod reader;
mod record;
mod recover;
mod segment;
#[cfg(test)]
mod tests;
mod writer;

use serde::{Deserialize, Serialize};
use wakeline_core::{Micros, Offset, Position, Sequence};

pub use batch::{Batch, Entry};
pub use log::Log;
pub use reader::{Limit, LogReader};
pub use writer::LogWriter;

/// Whose changes a log holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    /// The source's identity: offsets are comparable only within one history.
    pub history: String,
    pub epoch: u16,
}

/// A commit's place in the log and in the source's history.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkpoint {
    pub sequence: Sequence,
    pub position: Position,
    pub time: Micros,
}

impl Checkpoint {
    /// Becomes that of an [`Entry::Commit`], without allocating.
    #[inline]
    pub fn move_to(&mut self, sequence: Sequence, offset: Offset, proof: &[u8], time: Micros) {
        (self.sequence, self.position.offset, self.time) = (sequence, offset, time);
        proof.clone_into(&mut self.position.proof);
    }
}
