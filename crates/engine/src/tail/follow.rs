//! Reading the change log, writing its events, and moving the position after them.

use std::collections::BTreeMap;
use std::sync::Arc;

use std::time::{Duration, Instant};

use wakeline_core::contract::Captured;
use wakeline_core::{Error, ErrorKind, Layout, Micros, Offset, Result};
use wakeline_debezium::Event;
use wakeline_log::{Batch, Checkpoint, Entry, Limit};

use super::lines::Lines;
use super::output::{CHUNK_BYTES, Output};
use super::record::Followed;
use super::{START_OVER, Tail};
use crate::capture::Link;
use crate::status::FlowState;
use crate::subscriber::{Place, Subscriber};
use crate::survey::{Selection, Survey, Surveyed};

pub(super) const BATCH: Limit = Limit { bytes: 1 << 20, changes: usize::MAX };
/// About this much output comes again after a crash.
const SAVE_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct Follower<'a> {
    pub tail: Tail<'a>,
    pub link: &'a Link<'a>,
    pub survey: Arc<Survey>,
    /// As they are on record.
    pub tables: Vec<Followed>,
    pub lines: Lines,
    output: Output,
    /// The last commit that has been turned into lines, and where those end among the unsent ones.
    pub place: Place,
    committed_bytes: usize,
    saved: Offset,
    saved_at: Instant,
}

/// What ends a run. After a fault of the output, the position must stay where it is.
pub(super) enum End {
    Reading(Result<()>),
    Writing(Error),
}

impl From<Error> for End {
    fn from(error: Error) -> Self {
        Self::Reading(Err(error))
    }
}

pub fn run(tail: Tail<'_>, link: &Link<'_>, advanced: &mut bool) -> Result<()> {
    let (survey, selection) = select(link)?;
    let stored = tail.recall()?;
    let output = Output::open(&tail.state.spec.output, stored.is_some(), &tail.project.stop)?;
    let place = match stored {
        Some(place) if place.history == survey.identity.history => place,
        Some(_) => return Err(lost("this is not the database that the state folder has followed")),
        None => first_place(tail, link)?,
    };
    let (lines, saved, saved_at) = (Lines::new(tail, &selection)?, place.offset(), Instant::now());
    let mut follower = Follower {
        tail,
        link,
        survey,
        tables: Vec::new(),
        lines,
        output,
        place,
        committed_bytes: 0,
        saved,
        saved_at,
    };
    follower.adopt(&selection)?;
    link.report(&follower.place.checkpoint);
    link.release(saved)?;
    let Err(end) = follower.follow();
    *advanced |= follower.offset() > saved;
    match end {
        End::Reading(outcome) => {
            follower.lines.text.truncate(follower.committed_bytes);
            follower.send().and_then(|()| follower.save()).and(outcome)
        }
        End::Writing(error) => Err(error),
    }
}

/// Even a new table that cannot be captured stops a tail, whose reader would miss its events.
fn select(link: &Link<'_>) -> Result<(Arc<Survey>, Selection)> {
    let survey = link.survey(false)?;
    link.select(&survey, |_| false).map(|selection| (survey, selection))
}

/// The log starts where the capture was installed. Without one, nothing tells a first run from a lost folder.
fn first_place(tail: Tail<'_>, link: &Link<'_>) -> Result<Place> {
    let checkpoint = Checkpoint { position: link.log().start(), time: Micros::now(), ..link.log().tail() };
    if !tail.project.connector(tail.source())?.traits().installs_capture {
        tracing::warn!(
            "{}: the state folder has no position, so it starts from now, at {}; earlier changes have no events",
            link.name(),
            link.feed.show(checkpoint.position.offset).unwrap_or_default()
        );
    }
    let place = link.place(checkpoint);
    tail.records().set_place(&place).map(|()| place)
}

fn lost(cause: &str) -> Error {
    Error::new(ErrorKind::Gap, cause).with_fix(START_OVER)
}

pub(super) fn left_behind(error: Error) -> Error {
    match error.kind() {
        ErrorKind::Gap => lost("the tail fell so far behind that the changes it needs are gone"),
        _ => error,
    }
}

impl Follower<'_> {
    pub(super) fn offset(&self) -> Offset {
        self.place.offset()
    }

    fn follow(&mut self) -> Result<std::convert::Infallible, End> {
        let link = self.link;
        let mut reader = link.log().reader(self.offset()).map_err(left_behind)?;
        let (mut batch, mut in_transaction) = (Batch::default(), false);
        link.set_state(FlowState::Running);
        loop {
            self.tail.project.stop.check()?;
            let is_done = link.is_done(self.offset());
            let reloads = !in_transaction && self.tables.iter().any(|it| it.is_stale);
            let has_read = !is_done && !reloads && reader.read(&mut batch, BATCH).map_err(left_behind)?;
            // After the read, so that no change is printed under an older survey than it was captured with.
            if !link.is_current(&self.survey) {
                let selection;
                (self.survey, selection) = select(link)?;
                self.adopt(&selection)?;
            }
            if !has_read && !in_transaction && self.tables.iter().any(|it| it.is_stale) {
                self.reload()?;
                reader = link.log().reader(self.offset()).map_err(left_behind)?;
                continue;
            }
            if reloads {
                continue;
            }
            if is_done {
                return Err(End::Reading(Ok(())));
            }
            if has_read {
                self.print(&batch, None)?;
                in_transaction = batch.end().is_none();
                self.send().map_err(End::Writing)?;
                link.report(&self.place.checkpoint);
            } else if !link.await_more(self.offset())? {
                batch.shrink();
                self.output.check_reader().map_err(End::Writing)?;
            }
            if self.saved_at.elapsed() >= SAVE_INTERVAL {
                self.save().map_err(End::Writing)?;
            }
        }
    }

    /// Returns whether the batch goes beyond `until`.
    pub(super) fn print(&mut self, batch: &Batch, until: Option<Offset>) -> Result<bool, End> {
        self.lines.envelope.set_clock(Micros::now());
        for entry in batch.entries() {
            match entry? {
                Entry::Context(context) if until.is_some_and(|until| context.offset > until) => {
                    return Ok(true);
                }
                Entry::Context(context) => self.lines.envelope.set_context(context),
                Entry::Change(registration, change) => {
                    let added = self.lines.add(registration, Event::of(change, &registration.layout.key));
                    added.or_else(|unreadable| self.tail.pass_gap(unreadable))?;
                }
                Entry::Truncate(tables) => {
                    tables.iter().try_for_each(|table| self.lines.add(table, [Event::TRUNCATE]))?
                }
                Entry::Interruption(registration, cause) => {
                    let is_its = |it: &&Arc<Surveyed>| it.history.tagged(&registration.tag).is_some();
                    let present =
                        self.survey.tables.values().find(is_its).map(|it| it.captured.table.name.clone());
                    self.note_gap(present.as_ref().unwrap_or(&registration.table), cause)?;
                }
                Entry::Commit { offset, .. } if until.is_some_and(|until| offset > until) => return Ok(true),
                Entry::Commit { sequence, offset, proof, time } => {
                    self.place.checkpoint.move_to(sequence, offset, proof, time);
                    self.committed_bytes = self.lines.text.len();
                }
            }
            if self.lines.text.len() >= CHUNK_BYTES {
                self.send().map_err(End::Writing)?;
            }
        }
        Ok(false)
    }

    pub(super) fn send(&mut self) -> Result<()> {
        self.lines.report(self.link);
        self.committed_bytes = 0;
        self.output.send(&mut self.lines.text)
    }

    /// All lines must have been sent.
    pub(super) fn save(&mut self) -> Result<()> {
        self.output.flush()?;
        if self.offset() > self.saved {
            self.tail.records().set_place(&self.place)?;
            (self.saved, self.saved_at) = (self.offset(), Instant::now());
            self.link.report(&self.place.checkpoint);
            self.link.release(self.saved)?;
        }
        Ok(())
    }

    /// Takes in the tables as they are now, and notes those whose rows have changed in a way that gave no events.
    fn adopt(&mut self, selection: &Selection) -> Result<()> {
        let (tail, name) = (self.tail, self.link.name());
        self.lines.select(selection, self.link);
        let stored = tail.records().tables()?;
        let connector = tail.project.connector(tail.source())?;
        let mut earlier: BTreeMap<_, _> =
            stored.iter().flatten().map(|then| (&then.table.name, then)).collect();
        let mut gaps = Vec::new();
        self.tables.clear();
        for (surveyed, _) in &selection.tables {
            let (Captured { table, layout, .. }, history) = (surveyed.captured.clone(), &surveyed.history);
            let renamed = earlier.extract_if(.., |_, then| history.position(then.stamp).is_some()).next();
            let then = renamed.map(|(_, then)| then).or_else(|| earlier.remove(&table.name));
            if let Some(then) = then {
                // Each event names its own columns, so a change that keeps their values is no gap.
                let is_exact =
                    history.position(then.stamp).is_some_and(|at| history.passage(at).doubt.is_none());
                let watched = if is_exact { &Layout::default() } else { &then.layout };
                gaps.extend(
                    connector
                        .interruption(&then.table, &table, watched)
                        .map(|cause| (table.name.clone(), cause)),
                );
            } else if stored.is_some() && !tail.names(&table.name, &selection.identity) {
                gaps.push((table.name.clone(), "it had none before it matched a pattern".into()));
            } else if stored.is_some() {
                tracing::warn!(
                    "{name}: {} is followed from now on; its earlier changes have no events",
                    table.name
                );
            }
            let is_stale = then.is_some_and(|then| then.is_stale);
            self.tables.push(Followed { table, layout, stamp: history.stamp(), is_stale });
        }
        for table in earlier.keys() {
            tracing::warn!("{name}: {table} is no longer followed; its last changes may have no events");
        }
        gaps.iter().for_each(|(table, cause)| _ = self.mark_stale(table, cause));
        if stored.as_ref() == Some(&self.tables) {
            Ok(())
        } else {
            tail.records().set_tables(self.tables.clone())
        }
    }
}
