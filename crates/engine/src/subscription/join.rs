//! Copying tables while the live ones go on.
//!
//! A second session, whose commits carry no progress, copies them from a snapshot and then applies their
//! changes from the log. Once it is nearly level, whichever session is behind applies exactly up to the
//! other, and one commit makes the tables live at the subscription's position. Until then the ledger has
//! them as unfinished, so whatever a break leaves in them is compared with the next snapshot.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use wakeline_core::contract::Snapshot;
use wakeline_core::{Error, Result, Stop};
use wakeline_log::Checkpoint;

use super::apply::{Applier, Halt};
use super::ledger::TableRecord;
use super::plan::{self, Action};
use super::session::Session;
use super::write::is_refusal;
use super::{copy, evolve, resync};
use crate::run::contain_panic;
use crate::status::TableState;

/// Catching up ends with a round that takes no longer, or else with the last.
const SHORT_ROUND: Duration = Duration::from_millis(500);
const MOST_ROUNDS: usize = 20;

/// Why the tables do not join in this session.
enum Break {
    Halted(Halt),
    Failed(Error),
}

type Step<T> = std::result::Result<T, Break>;

impl From<Error> for Break {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

fn go_on(halt: Halt) -> Step<()> {
    if matches!(halt, Halt::Done) { Ok(()) } else { Err(Break::Halted(halt)) }
}

/// Whether there are live tables to keep flowing, and no write to the others can concern them.
pub fn is_possible(session: &mut Session<'_>) -> Result<bool> {
    let (desk, cascades) = (session.subscription.desk(), session.cascades()?);
    let Session { subscription, link, target, routes, .. } = session;
    let is_live = |at: usize| routes[at].action == Action::Follow;
    let crosses = |at: usize| cascades.ancestors(at).into_iter().any(|parent| is_live(parent) != is_live(at));
    if desk.copies_in_turn.swap(false, Relaxed)
        || !desk.refusing.lock().is_empty()
        || link.feed.once
        || !subscription.connectors()?[1].traits().parallel_writes
        || !(0..routes.len()).any(is_live)
        || (0..routes.len()).any(crosses)
    {
        return Ok(false);
    }
    let joining = routes.iter().filter(|route| route.action != Action::Follow);
    for (route, binding) in joining.clone().zip(plan::bind(&mut **target, joining)?) {
        let mut ends = binding.parents.iter().chain(&binding.children);
        let is_tied =
            ends.any(|end| routes.iter().any(|it| it.table.name == *end && it.action == Action::Follow));
        if is_tied || binding.fires_triggers || route.mapping.ccd.is_some() {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Copies every table of the session that is not live, or says why another session must.
pub fn copy(session: &mut Session<'_>, advanced: &mut bool) -> Result<Option<Halt>> {
    let joining =
        Vec::from_iter((0..session.routes.len()).filter(|&at| session.routes[at].action != Action::Follow));
    // The second session could not put on record what its DDL makes them seem.
    for route in joining.iter().map(|&at| &session.routes[at]).filter(|route| route.may_seem_new()) {
        session.ledger.edit_table(&route.record, |record| {
            if record.created && record.state == TableState::Copying {
                record.incarnation.clear();
            }
        });
    }
    session.floor = Some(session.offset());
    session.commit_durably()?;
    match join(session, &joining, advanced) {
        Ok(()) => Ok(None),
        Err(Break::Halted(halt)) => Ok(Some(halt)),
        Err(Break::Failed(error)) => Err(error),
    }
}

fn join(session: &mut Session<'_>, joining: &[usize], advanced: &mut bool) -> Step<()> {
    let mut second = second_session(session)?;
    let snapshot = beside(session, &mut second, advanced, take_snapshot)?;
    // A full log reaches the snapshot only if the backlog before it may go.
    session.floor = Some(second.offset());
    session.commit_durably()?;
    beside(session, &mut second, advanced, |second| {
        second.link.await_offset(second.offset(), &|| second.given_up.check())?;
        Ok(evolve::keep_lost_rows(second, &*snapshot)?)
    })?;
    // Or each break would keep the same rows aside once more.
    carry_over(session, &second, joining, |record, copied| record.is_remade = copied.is_remade);
    session.commit_durably()?;
    beside(session, &mut second, advanced, |second| {
        copy::copy(second, &*snapshot, &mut false)?;
        drop(snapshot);
        catch_up(second, joining)
    })?;
    let met = apply_until(&mut second, session.ledger.checkpoint().clone());
    in_turn_if_refused(session, met)?;
    let applied = Applier::new(session, Some(second.ledger.checkpoint().clone()))?.run(advanced);
    go_on(resync::get_past(session, applied)?)?;
    Ok(adopt(session, second, joining, advanced)?)
}

/// Applies the live tables' changes for as long as `work` takes.
fn beside<'a, T: Send>(
    session: &mut Session<'a>,
    second: &mut Session<'a>,
    advanced: &mut bool,
    work: impl FnOnce(&mut Session<'a>) -> Step<T> + Send,
) -> Step<T> {
    let (has_ended, given_up) = (Stop::default(), Stop::default());
    second.given_up = given_up.clone();
    let (applied, worked) = std::thread::scope(|threads| {
        let worker = threads.spawn(|| {
            let mut worked = None;
            let contained = contain_panic(|| {
                worked = Some(work(second));
                Ok(())
            });
            has_ended.request();
            contained.map(|()| worked.expect("the work has ended"))
        });
        let applied = Applier::new(session, None).and_then(|it| it.ended_by(&has_ended).run(advanced));
        given_up.request();
        (applied, worker.join().expect("its panics are contained"))
    });
    go_on(resync::get_past(session, applied)?)?;
    in_turn_if_refused(session, worked?)
}

/// Only the subscription's own session can set a row aside.
fn in_turn_if_refused<T>(session: &Session<'_>, step: Step<T>) -> Step<T> {
    match step {
        Err(Break::Failed(error)) if is_refusal(&error) => {
            session.subscription.desk().copies_in_turn.store(true, Relaxed);
            Err(Break::Halted(Halt::Replan))
        }
        step => step,
    }
}

fn second_session<'a>(session: &mut Session<'a>) -> Result<Session<'a>> {
    let Session { subscription, link, .. } = *session;
    let target = subscription.open_helper(link, session.target.claimant()?)?;
    let (ledger, routes, survey) = (session.ledger.scratch(), session.routes.clone(), session.survey.clone());
    let (held, floor, given_up) = Default::default();
    Ok(Session { subscription, link, target, ledger, routes, survey, held, floor, given_up })
}

/// Puts `second` at the snapshot's position.
fn take_snapshot(second: &mut Session<'_>) -> Step<Box<dyn Snapshot>> {
    let mut source = second.link.open_source()?;
    let (checkpoint, snapshot) = second.take_snapshot(&mut *source)?.ok_or(Break::Halted(Halt::Replan))?;
    second.link.on_source(source.barrier())?;
    second.ledger.move_to(&checkpoint);
    Ok(snapshot)
}

/// Leaves the `joining` tables as the only live ones of `second`.
fn catch_up(second: &mut Session<'_>, joining: &[usize]) -> Step<()> {
    for (_, route) in second.routes.iter_mut().enumerate().filter(|(at, _)| !joining.contains(at)) {
        route.action = Action::Fill;
    }
    let (link, given_up) = (second.link, second.given_up.clone());
    for _ in 0..MOST_ROUNDS {
        let started = Instant::now();
        go_on(Applier::new(second, Some(link.log().tail()))?.ended_by(&given_up).run(&mut false)?)?;
        if started.elapsed() <= SHORT_ROUND {
            break;
        }
    }
    Ok(())
}

fn apply_until(second: &mut Session<'_>, until: Checkpoint) -> Step<()> {
    go_on(Applier::new(second, Some(until))?.run(&mut false)?)
}

/// Edits the records of the `joining` tables by those that `second` has in memory.
fn carry_over(
    session: &mut Session<'_>,
    second: &Session<'_>,
    joining: &[usize],
    edit: impl Fn(&mut TableRecord, &TableRecord),
) {
    for name in joining.iter().map(|&at| &second.routes[at].record) {
        let copied = second.ledger.table(name).expect("each route has a record");
        session.ledger.edit_table(name, |record| edit(record, copied));
    }
}

/// Both sessions stand at one position.
fn adopt(
    session: &mut Session<'_>,
    second: Session<'_>,
    joining: &[usize],
    advanced: &mut bool,
) -> Result<()> {
    carry_over(session, &second, joining, |record, copied| {
        (record.copied_at, record.incarnation) = (copied.copied_at, copied.incarnation.clone());
    });
    joining.iter().for_each(|&at| session.routes[at].table.clone_from(&second.routes[at].table));
    // A later survey was searched only for the interruptions of tables that were live. So it is taken in again.
    (session.survey, session.floor) = (second.survey, None);
    copy::set_live(session, joining, advanced)
}
