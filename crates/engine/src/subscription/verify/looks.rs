//! Comparing each side as it is now, and telling damage from changes that are on their way.
//!
//! If the subscription has stopped, its backlog says which keys wait for a change. If something goes
//! on writing the target, the tables are compared again, each time after it has caught up. A key
//! that is once seen equal is cleared. Damage leaves a *mark* that is the same at every look: a
//! column with the same two unequal values, a row that only one side ever has, or a row of the target
//! that never changes. A key that is never equal, yet keeps no mark, is being rewritten on both sides.

use std::collections::HashMap;
use std::time::Duration;

use wakeline_core::contract::Snapshot;
use wakeline_core::{Result, Stop};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::MOST_KEYS;
use super::feeder::Feeder;
use super::touches::Touches;
use crate::inspect::NO_CAPTURE;
use crate::subscription::Subscription;
use crate::subscription::compare::{Comparison, Difference, Subject, Views};

const MOST_LOOKS: u32 = 5;
/// Before the second look, where nothing says how far the target has got. It doubles.
const FIRST_PAUSE: Duration = Duration::from_millis(400);
const STANDSTILL: Duration = Duration::from_secs(10);
const MOST_MARKS: usize = 8;

/// A table that is being compared.
pub struct Looked<'a> {
    pub subject: &'a Subject,
    pub comparison: &'a mut Comparison,
    /// The keys that have differed at every look, with the marks that they have kept.
    suspects: HashMap<u128, Box<[u32]>>,
}

/// What writes the target, as far as a comparison has seen.
pub enum Writer {
    None,
    Subscription(String),
    Unknown,
}

/// What has changed between two looks.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Movement {
    None,
    Some,
    /// The target seems to be written.
    OfTarget,
}

impl<'a> Looked<'a> {
    pub fn new(subject: &'a Subject, comparison: &'a mut Comparison) -> Self {
        Self { subject, comparison, suspects: HashMap::new() }
    }

    fn clear_report(&mut self) {
        let Comparison { subscription, table, .. } = std::mem::take(self.comparison);
        *self.comparison = Comparison { subscription, table, ..Comparison::default() };
    }

    fn look_first(&mut self, views: &Views<'_>, room: &mut usize) -> Result<()> {
        self.clear_report();
        let Self { subject, comparison, suspects } = self;
        subject.compare(views, comparison, |difference| {
            suspects.extend((suspects.len() <= *room).then(|| (difference.key, marks(difference).collect())));
            Ok(true)
        })?;
        match room.checked_sub(suspects.len()) {
            Some(left) => *room = left,
            None => {
                *suspects = HashMap::new();
                comparison.remark =
                    Some("too many rows differ to tell which of them are on their way".into());
            }
        }
        Ok(())
    }

    fn look_again(&mut self, views: &Views<'_>) -> Result<Movement> {
        self.clear_report();
        let (mut earlier, mut movement, mut in_flight) =
            (std::mem::take(&mut self.suspects), Movement::None, 0);
        self.subject.compare(views, self.comparison, |difference| {
            let Some(before) = earlier.remove(&difference.key) else {
                movement = movement.max(Movement::Some);
                return Ok(false);
            };
            let kept: Box<[u32]> = marks(difference).filter(|mark| before.contains(mark)).collect();
            let is_damaged = !kept.is_empty();
            if !is_damaged || kept.first() != before.first() {
                movement = Movement::OfTarget;
            } else if kept.len() < before.len() {
                movement = movement.max(Movement::Some);
            }
            in_flight += u64::from(!is_damaged);
            self.suspects.insert(difference.key, kept);
            Ok(is_damaged)
        })?;
        self.comparison.in_flight = in_flight;
        Ok(if earlier.is_empty() { movement } else { Movement::OfTarget })
    }

    /// Reports the same views again, with the touched keys apart.
    fn set_apart(&mut self, views: &Views<'_>, touches: &Touches) -> Result<()> {
        self.clear_report();
        let (subject, mut pending) = (self.subject, Comparison::default());
        subject.compare(views, self.comparison, |difference| {
            let is_pending = touches.touched.contains(&difference.key);
            is_pending.then(|| pending.add(subject, difference));
            Ok(!is_pending)
        })?;
        (self.comparison.pending, self.comparison.pending_keys) = (pending.differing, pending.keys);
        Ok(())
    }
}

/// The first is that of the target's row.
fn marks<'a>(difference: &'a Difference<'_>) -> impl Iterator<Item = u32> + 'a {
    let Difference { source, target, columns, .. } = *difference;
    let stands_still = if target.count == 0 { 0 } else { xxh3_64_with_seed(target.row().0, target.count) };
    let of_column = move |&at: &usize| {
        let mut cells = at.to_le_bytes().to_vec();
        [source, target].iter().for_each(|side| side.row().cell(at).append_to(&mut cells));
        xxh3_64(&cells)
    };
    // Where many columns differ, those of the row as a whole must do for the rest.
    let of_columns = columns.iter().take(MOST_MARKS).map(of_column);
    [stands_still].into_iter().chain((source.count == 0).then_some(1)).chain(of_columns).map(|it| it as u32)
}

impl Subscription<'_> {
    pub(super) fn view_both(&self) -> Result<[Box<dyn Snapshot>; 2]> {
        let source = self.project.open_source(&self.spec.source, NO_CAPTURE)?.view();
        Ok([
            source.map_err(|it| it.on_server(&self.spec.source))?,
            self.on_target(self.open_target()?.view())?,
        ])
    }

    /// Fills in each table's comparison. Only reads.
    pub fn look_at(&self, tables: &mut [Looked<'_>], cancel: &Stop) -> Result<Writer> {
        if tables.is_empty() {
            return Ok(Writer::None);
        }
        let mut feeder = Feeder::find(self, &tables.iter().map(|it| it.subject).collect::<Vec<_>>())?;
        if let Some(feeder) = &feeder
            && self.look_at_unloads(feeder, tables, cancel)?
        {
            return Ok(Writer::Subscription(feeder.name.clone()));
        }
        let (snapshots, mut room) = (self.view_both()?, MOST_KEYS);
        let views = self.views(snapshots.each_ref().map(|it| &**it), cancel);
        views.glance_at(&tables.iter().map(|it| it.subject).collect::<Vec<_>>())?;
        tables.iter_mut().try_for_each(|table| table.look_first(&views, &mut room))?;
        let mut suspect: Vec<_> = tables.iter_mut().filter(|table| !table.suspects.is_empty()).collect();
        let is_decided = match &mut feeder {
            Some(feeder) if !suspect.is_empty() => explain_by_backlog(feeder, &mut suspect, &views, cancel)?,
            _ => suspect.is_empty(),
        };
        drop(snapshots);
        let has_moved = !is_decided && self.look_until_still(suspect, feeder.as_mut(), cancel)?;
        Ok(feeder.map_or(if has_moved { Writer::Unknown } else { Writer::None }, |it| {
            Writer::Subscription(it.name)
        }))
    }

    /// Returns whether the target changed between the looks.
    fn look_until_still(
        &self,
        mut tables: Vec<&mut Looked<'_>>,
        mut feeder: Option<&mut Feeder<'_>>,
        cancel: &Stop,
    ) -> Result<bool> {
        let mut has_moved = false;
        for look in 1..MOST_LOOKS {
            if feeder.as_mut().is_none_or(|feeder| feeder.await_delivery(STANDSTILL, cancel).is_err()) {
                feeder = None;
                cancel.sleep(FIRST_PAUSE * (1 << (look - 1)))?;
            }
            let (snapshots, mut movement) = (self.view_both()?, Movement::None);
            let views = self.views(snapshots.each_ref().map(|it| &**it), cancel);
            for table in &mut tables {
                movement = movement.max(table.look_again(&views)?);
            }
            tables.retain(|table| !table.suspects.is_empty());
            has_moved |= movement == Movement::OfTarget;
            if tables.is_empty() || movement == Movement::None {
                break;
            }
        }
        Ok(has_moved)
    }
}

/// Returns false if the subscription turns out to be running.
fn explain_by_backlog(
    feeder: &mut Feeder<'_>,
    tables: &mut [&mut Looked<'_>],
    views: &Views<'_>,
    cancel: &Stop,
) -> Result<bool> {
    if feeder.moves(Duration::ZERO, cancel)? {
        return Ok(false);
    }
    let mut touches: Vec<_> = tables.iter().map(|table| (table.subject, Touches::default())).collect();
    for ((_, touches), table) in touches.iter_mut().zip(&*tables) {
        touches.untouched.extend(table.suspects.keys());
    }
    let outcome = feeder.read_backlog(&mut touches, cancel);
    let has_backlog = outcome.is_err() || touches.iter().any(|(_, it)| !it.touched.is_empty());
    if has_backlog && feeder.moves(Duration::from_secs(1), cancel)? {
        return Ok(false);
    }
    for ((_, touches), table) in touches.iter().zip(tables) {
        match &outcome {
            Ok(()) if touches.touched.is_empty() => {}
            Ok(()) => table.set_apart(views, touches)?,
            Err(error) => {
                let (name, cause) = (&feeder.name, error.cause());
                table.comparison.remark = Some(format!(
                    "this includes what {name} has yet to deliver, which cannot be read: {cause}"
                ));
            }
        }
    }
    Ok(true)
}
