//! Where a subscriber stands, in the terms of its link's log and source.

use wakeline_core::{Micros, Offset, Position, Result, Sequence};
use wakeline_log::Checkpoint;

use super::Link;
use crate::subscriber::Place;

impl Link<'_> {
    pub fn on_source<T>(&self, outcome: Result<T>) -> Result<T> {
        outcome.map_err(|error| error.on_server(&self.feed.server))
    }

    /// An offset that contains all that is committed, and that the log will reach.
    pub fn barrier(&self) -> Result<Offset> {
        self.on_source(self.open_source()?.barrier())
    }

    pub fn place(&self, checkpoint: Checkpoint) -> Place {
        Place::new(self.capture(), &self.log().origin().history, checkpoint)
    }

    /// For a position that is no commit of the log, such as a snapshot's, and so has no number.
    pub fn unnumbered(&self, position: Position, time: Micros) -> Checkpoint {
        Checkpoint { sequence: Sequence { counter: 0, ..self.log().tail().sequence }, position, time }
    }

    /// Whether the log has dropped changes that come after `offset`.
    pub fn is_left_behind(&self, offset: Offset) -> bool {
        offset < self.log().start().offset
    }

    /// Whether the log holds all that comes after `place`.
    pub fn goes_on_from(&self, place: &Place) -> bool {
        place.history == self.log().origin().history && !self.is_left_behind(place.offset())
    }
}
