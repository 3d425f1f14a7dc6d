//! Copying tables while the live ones go on.
//!
//! A second session, whose commits carry no progress, copies them from a snapshot and then applies their
//! changes from the log. Once it is nearly level, whichever session is behind applies exactly up to the
//! other, and one commit makes the tables live at the subscription's position. Until then the ledger has
//! them as unfinished, so whatever a break leaves in them is compared with the next snapshot.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use wakeline_core::{Result, Stop};
use wakeline_log::Checkpoint;

use super::apply::{Applier, Halt};
use super::plan::Action;
use super::session::Session;
use super::write::is_refusal;
use super::{copy, evolve, resync};
use crate::run::contain_panic;
use crate::status::TableState;

/// Catching up ends with a round that takes no longer, or else with the last.
const SHORT_ROUND: Duration = Duration::from_millis(500);
const MOST_ROUNDS: usize = 20;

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
    for route in routes.iter().filter(|route| route.action != Action::Follow) {
        let binding = target.bind(route.destination())?;
        let mut ends = binding.parents.iter().chain(&binding.children);
        let is_tied =
            ends.any(|end| routes.iter().any(|it| it.table.name == *end && it.action == Action::Follow));
        if is_tied || binding.fires_triggers || binding.lacks_transactions || route.mapping.ccd.is_some() {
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
    let (mut second, is_level, mut copied) = (second_session(session)?, Stop::default(), Ok(Halt::Done));
    let given_up = second.given_up.clone();
    let applied = std::thread::scope(|threads| {
        threads.spawn(|| {
            let mut halt = Halt::Done;
            copied =
                contain_panic(|| copy_and_catch_up(&mut second, &joining).map(|it| halt = it)).map(|()| halt);
            is_level.request();
        });
        let applied = Applier::new(session, None).and_then(|it| it.ended_by(&is_level).run(advanced));
        given_up.request();
        applied
    });
    let met = match resync::get_past(session, applied)? {
        Halt::Done => copied.and_then(|halt| match halt {
            Halt::Done => Applier::new(&mut second, Some(checkpoint(session)))?.run(&mut false),
            halt => Ok(halt),
        }),
        halt => return Ok(Some(halt)),
    };
    let halt = match met {
        // Only the subscription's own session can set a row aside.
        Err(error) if is_refusal(&error) => {
            session.subscription.desk().copies_in_turn.store(true, Relaxed);
            Halt::Replan
        }
        Ok(Halt::Done) => {
            let applied = Applier::new(session, Some(checkpoint(&second)))?.run(advanced);
            resync::get_past(session, applied)?
        }
        halt => halt?,
    };
    match halt {
        Halt::Done => adopt(session, second, &joining, advanced).map(|()| None),
        halt => Ok(Some(halt)),
    }
}

fn second_session<'a>(session: &Session<'a>) -> Result<Session<'a>> {
    let Session { subscription, link, .. } = *session;
    let mut target = subscription.open_target()?;
    target.set_origin(link.capture())?;
    let (ledger, routes, survey) = (session.ledger.scratch(), session.routes.clone(), session.survey.clone());
    let (held, floor, given_up) = Default::default();
    Ok(Session { subscription, link, target, ledger, routes, survey, held, floor, given_up })
}

fn checkpoint(session: &Session<'_>) -> Checkpoint {
    session.ledger.place.as_ref().expect("live tables have a place").checkpoint.clone()
}

/// Leaves the `joining` tables as the only live ones of `second`.
fn copy_and_catch_up(second: &mut Session<'_>, joining: &[usize]) -> Result<Halt> {
    let (link, given_up) = (second.link, second.given_up.clone());
    let mut source = link.open_source()?;
    let Some((checkpoint, snapshot)) = second.take_snapshot(&mut *source)? else { return Ok(Halt::Replan) };
    source.barrier().map_err(|error| error.on_server(&link.feed.server))?;
    link.await_offset(checkpoint.position.offset, &|| given_up.check())?;
    second.ledger.place.as_mut().expect("live tables have a place").checkpoint = checkpoint;
    evolve::keep_lost_rows(second, &*snapshot)?;
    copy::copy(second, &*snapshot, &mut false)?;
    drop((snapshot, source));
    for (_, route) in second.routes.iter_mut().enumerate().filter(|(at, _)| !joining.contains(at)) {
        route.action = Action::Fill;
    }
    for _ in 0..MOST_ROUNDS {
        let started = Instant::now();
        match Applier::new(second, Some(link.log().tail()))?.ended_by(&given_up).run(&mut false)? {
            Halt::Done if started.elapsed() > SHORT_ROUND => {}
            halt => return Ok(halt),
        }
    }
    Ok(Halt::Done)
}

/// Both sessions stand at one position.
fn adopt(
    session: &mut Session<'_>,
    second: Session<'_>,
    joining: &[usize],
    advanced: &mut bool,
) -> Result<()> {
    for &at in joining {
        let route = &second.routes[at];
        let copied = second.ledger.table(&route.record).expect("each route has a record");
        session.ledger.edit_table(&route.record, |record| {
            (record.copied_at, record.incarnation) = (copied.copied_at, copied.incarnation.clone());
        });
        session.routes[at].table.clone_from(&route.table);
    }
    session.floor = None;
    copy::set_live(session, joining, advanced)
}
