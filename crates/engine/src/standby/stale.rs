//! A change log that another process has made out of date.
//!
//! The source may have forgotten where such a log ends, and subscribers have stored numbers that it never
//! gave. It is deleted, and built again as after a lost state folder, which has the source prove all positions.

use std::collections::BTreeSet;

use parking_lot::Mutex;
use wakeline_core::contract::Source;
use wakeline_core::{Error, ErrorKind, Result};
use wakeline_log::Log;

use crate::capture::Feed;
use crate::state::removed;
use crate::subscriber::Place;

/// The sources that another process has led since their logs here were written.
const SUPERSEDED: &str = "superseded.json";
static WRITING: Mutex<()> = Mutex::new(());

fn stored(feed: &Feed<'_>) -> Result<BTreeSet<String>> {
    feed.project.state().recall(SUPERSEDED)
}

fn change(feed: &Feed<'_>, change: impl FnOnce(&mut BTreeSet<String>) -> bool) -> Result<()> {
    let (_writing, mut sources) = (WRITING.lock(), stored(feed)?);
    if change(&mut sources) { feed.project.state().remember(SUPERSEDED, &sources) } else { Ok(()) }
}

pub fn is_superseded(feed: &Feed<'_>) -> bool {
    stored(feed).is_ok_and(|sources| sources.contains(&feed.server))
}

pub(super) fn note_superseded(feed: &Feed<'_>) -> Result<()> {
    change(feed, |sources| sources.insert(feed.server.clone()))
}

/// For a flow that has found a subscriber in a later epoch than the log's. Starts all flows again.
pub fn supersede(feed: &Feed<'_>) -> Error {
    note_superseded(feed).err().unwrap_or_else(|| {
        feed.project.board.restart(&feed.project.stop, None);
        Error::new(ErrorKind::Stopped, "another process has led since the change log was written")
    })
}

/// For a capture that has met a gap, which may be the log's alone. Returns whether it starts again.
pub fn recovers_from_gap(feed: &Feed<'_>) -> bool {
    let Some(log) = feed.log.get().filter(|_| feed.has_lease()) else { return false };
    let is_later = |place: Place| place.checkpoint.sequence.epoch > log.origin().epoch;
    feed.project
        .subscribers_of(&feed.server)
        .iter()
        .any(|it| it.recall().ok().flatten().is_some_and(is_later))
        && supersede(feed).kind() == ErrorKind::Stopped
}

/// To be called with the lease. A log that is open already is closed by starting all flows again.
pub fn discard_if_stale(feed: &Feed<'_>) -> Result<()> {
    let Feed { project, catalog, server, .. } = feed;
    if !stored(feed)?.contains(server) {
        return Ok(());
    } else if feed.log.get().is_some() {
        return Err(supersede(feed));
    }
    let (folder, capture) = (project.state().log(server), feed.name_capture()?);
    if !is_only_copy(feed, &mut *project.open_source(server, capture)?)? {
        tracing::info!(
            "{}: another process has led, so the change log is built anew from the subscribers' positions. \
             So are schema history, and the versions of registrations that no condense job has stored",
            feed.label()
        );
        // The catalog goes first: without the note's end, the next start does all of this again.
        catalog.forget_capture(server).and_then(|()| catalog.set_capture(server, capture))?;
        removed(&folder, std::fs::remove_dir_all(&folder))?;
        feed.forget_holds();
    }
    change(feed, |sources| sources.remove(server))
}

/// Whether the log can still be used, and a subscriber needs changes from it that the source has forgotten.
fn is_only_copy(feed: &Feed<'_>, source: &mut dyn Source) -> Result<bool> {
    let log = Log::inspect(&feed.project.state().log(&feed.server)).ok().flatten();
    let (Some((origin, tail)), Some(oldest)) = (log, source.oldest()?) else { return Ok(false) };
    let subscribers = feed.project.subscribers_of(&feed.server);
    let places = subscribers.iter().map(|it| it.recall()).collect::<Result<Vec<_>>>()?;
    let checkpoints = || places.iter().flatten().map(|place| &place.checkpoint);
    Ok(tail.position.offset >= oldest.offset
        && checkpoints().all(|it| it.sequence.epoch <= origin.epoch)
        && checkpoints().any(|it| it.position.offset < oldest.offset))
}
