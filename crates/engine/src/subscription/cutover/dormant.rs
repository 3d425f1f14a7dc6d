//! A subscription after its cutover, or before its turn: it writes no row and follows no DDL.
//!
//! It goes on reading the change log, so that the source can forget, and so that a write which
//! reaches the old side too late does not go unnoticed, logged or [not](super::unlogged). It stays in front
//! of the first such write.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use wakeline_core::contract::{Durability, Target};
use wakeline_core::{Error, ErrorKind, Result, Stop, TableName};

use super::limit::Limit;
use super::look::scan;
use super::mark::{Opposite, Stage};
use super::refuse;
use super::unlogged::Lookout;
use crate::capture::Link;
use crate::catalog::Catalog;
use crate::status::FlowState;
use crate::subscription::Subscription;
use crate::subscription::ledger::Ledger;

/// Each commit shows in the target's own log, and so costs the way back one.
const STORE_INTERVAL: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(100);

/// Lies dormant if the ledger says so, and then returns true at the end of a run that is meant to end.
pub fn divert(
    subscription: &Subscription<'_>,
    link: &Link<'_>,
    target: &mut dyn Target,
    ledger: &mut Ledger,
) -> Result<bool> {
    let shared = &subscription.desk().cutover;
    let is_undisturbed = !shared.under_way.is_locked();
    *shared.passed.lock() = None;
    if !subscription.is_dormant(&ledger.cutover)? {
        ledger.cutover.stage = Stage::Running;
        if is_undisturbed && subscription.tidy_up(&ledger.cutover) {
            ledger.cutover.opposite = None;
        }
        return Ok(false);
    }
    let is_missing = |it: &Opposite| {
        !it.tables.is_empty() && !subscription.project.model.subscriptions.contains_key(&it.name)
    };
    let has_turned = ledger.cutover.has_turned();
    if is_undisturbed && has_turned && ledger.cutover.opposite.as_ref().is_some_and(is_missing) {
        subscription.take_up_way_back(true)?;
    }
    let (name, server) = (subscription.name, &subscription.spec.source);
    match &ledger.cutover.opposite.as_ref().filter(|_| subscription.opposite().is_some()) {
        Some(opposite) => {
            tracing::info!("{name}: was cut over; {} leads the other way", opposite.name)
        }
        None => tracing::info!("{name}: was cut over, and delivers nothing more"),
    }
    link.tables.lock().clear();
    link.set_state(FlowState::CutOver);
    link.complain(None);
    let Some(cause) = pass_over(subscription, link, target, ledger)? else { return Ok(true) };
    let error = Error::new(ErrorKind::Setup, cause).on_server(server).with_fix(match ledger.cutover.stage {
        Stage::Ended { turns: false, .. } => format!(
            "stop what writes there, and make the change on the new side; or, if the application has not moved, run `wakeline resume {name}`"
        ),
        _ => "stop what writes there; `wakeline verify` lists the rows, which are to be changed on the new side".into(),
    });
    *shared.passed.lock() = Some(Err(error.clone()));
    if link.feed.once {
        return Err(error);
    }
    link.complain(Some(error.to_string()));
    loop {
        subscription.project.lets_run(name).and_then(|()| subscription.project.stop.sleep(POLL))?;
    }
}

fn source_tables(ledger: &Ledger) -> BTreeSet<TableName> {
    let names = ledger.table_names();
    names.iter().filter_map(|name| Some(ledger.table(name)?.source.name.clone())).collect()
}

/// Adds the names that the ledger's tables have been given since. Returns whether any was new.
fn add_later_names(tables: &mut BTreeSet<TableName>, ledger: &Ledger, link: &Link<'_>) -> bool {
    let (known, survey) = (tables.len(), link.feed.shared().survey.clone());
    let roots: BTreeSet<_> =
        ledger.table_names().iter().filter_map(|name| Some(ledger.table(name)?.root)).collect();
    let histories = survey.iter().flat_map(|it| it.tables.values()).map(|it| &it.history);
    for history in histories.filter(|it| roots.contains(&it.root)) {
        let later: Vec<_> =
            history.versions.iter().map(|it| &it.table).skip_while(|&it| !tables.contains(it)).collect();
        tables.extend(later.into_iter().cloned());
    }
    tables.len() > known
}

/// Returns what keeps it from going on, or `None` at the link's goal.
fn pass_over(
    subscription: &Subscription<'_>,
    link: &Link<'_>,
    target: &mut dyn Target,
    ledger: &mut Ledger,
) -> Result<Option<String>> {
    let (mut tables, log, mut stored_at) = (source_tables(ledger), link.log(), Instant::now());
    let has_turned = ledger.cutover.has_turned();
    let own = ledger.cutover.opposite.as_ref().filter(|_| has_turned).map(|it| it.capture.clone());
    let (mut stored, mut lookout) = (None, Lookout::default());
    loop {
        let Some(place) = ledger.place.as_ref().filter(|place| link.goes_on_from(place)) else {
            link.detach()?;
            return Ok(Some(
                "changes since the cutover are lost, so it cannot be told whether it was written".into(),
            ));
        };
        let first = place.offset();
        let scanned = scan(log, first, &tables, own.as_deref())?;
        // Capture shows a new name before it logs under it, so none that was just read is missed.
        if add_later_names(&mut tables, ledger, link) {
            continue;
        }
        let unlogged = lookout.look(subscription, link, ledger, scanned.interrupted)?;
        let lacking =
            |table| format!("table {table} was written after the cutover, and the new side lacks that");
        if let Some(cause) = unlogged {
            return Ok(Some(scanned.written.map_or(cause, lacking)));
        }
        let place = ledger.place.as_mut().expect("it was just seen");
        scanned.passed.into_iter().for_each(|passed| place.checkpoint = passed);
        link.report(&place.checkpoint);
        let (offset, allowed) = (place.offset(), subscription.project.lets_run(link.name()));
        let is_ending = scanned.written.is_some() || link.is_done(offset) || allowed.is_err();
        if stored.is_none() || stored < Some(offset) && (is_ending || stored_at.elapsed() >= STORE_INTERVAL) {
            ledger.commit(target, Durability::Durable).and_then(|()| link.release(offset))?;
            (stored, stored_at) = (Some(offset), Instant::now());
        }
        if let Some(table) = scanned.written {
            return Ok(Some(lacking(table)));
        }
        *subscription.desk().cutover.passed.lock() = Some(Ok(offset));
        if link.is_done(offset) {
            return Ok(None);
        }
        allowed?;
        std::thread::sleep(POLL);
        if offset == first {
            link.await_more(offset)?;
        }
    }
}

impl Subscription<'_> {
    /// Fails if the source has been written since the cutover.
    pub(super) fn confirm_unwritten(&self, limit: &Limit) -> Result<()> {
        let (server, board) = (&self.spec.source, &self.project.board);
        let tables = Vec::from_iter(source_tables(&self.stored_ledger()?.unwrap_or_default()));
        self.await_writers(&mut *self.open_handover(server, &limit.stop)?, &tables, limit)?;
        limit.awaits(format!("{} has not caught up", self.name));
        let mut barrier = None;
        loop {
            let (passed, (state, error)) = (self.desk().cutover.passed.lock().clone(), board.flow(self.name));
            match (passed.transpose()?, barrier) {
                (Some(offset), Some(barrier)) if offset >= barrier => return Ok(()),
                // Capture has started, so the barrier is one that it will reach.
                (Some(_), None) => {
                    let capture =
                        self.project.capture_name(server, &Catalog::preview(&self.project.state())?)?;
                    barrier = Some(self.project.open_source(server, &capture)?.barrier()?);
                }
                _ => {}
            }
            match error
                .filter(|_| matches!(state, FlowState::Failed | FlowState::Stopped | FlowState::Paused))
            {
                Some(error) => return Err(error),
                None => limit.stop.sleep(POLL / 5)?,
            }
        }
    }

    /// Lets a subscription that was cut over deliver again. Returns whether it was.
    pub fn undo_cutover(&self, running: bool, cancel: &Stop) -> Result<bool> {
        let mark = self.mark()?;
        if !self.is_dormant(&mark)? {
            return Ok(false);
        } else if mark.has_turned() {
            let (name, opposite) = (self.name, self.opposite_name());
            return Err(refuse(
                format_args!(
                    "{name} has given way to {opposite}, and the two would send changes round for ever"
                ),
                format_args!("turn round with `wakeline cutover {opposite} --reverse`"),
            ));
        }
        let held = self.project.hold(self.name, running, cancel)?;
        self.edit_ledger(cancel, |ledger| ledger.cutover.stage = Stage::Running)?;
        drop(held);
        let board = &self.project.board;
        while running && matches!(board.state(self.name), FlowState::CutOver | FlowState::Paused) {
            cancel.sleep(POLL)?;
        }
        Ok(true)
    }

    /// For a subscription that does not run. Its last connection may take a moment to end.
    pub(super) fn edit_ledger(&self, stop: &Stop, mut edit: impl FnMut(&mut Ledger)) -> Result<()> {
        let attempt = |_: &mut bool| {
            let mut target = self.open_target()?;
            let mut ledger = Ledger::read(target.claim(self.name)?)?;
            edit(&mut ledger);
            ledger.commit(&mut *target, Durability::Durable)
        };
        self.on_target(crate::retry::with_backoff(stop, true, attempt, |_| Ok(())))
    }
}
