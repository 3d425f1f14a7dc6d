//! Copying a table some of whose rows the target cannot take.
//!
//! A copy is tried in bulk first. If a row fails, the next session copies that table as inserts in
//! one transaction, which can be set aside like any other changes.

use bumpalo::Bump;
use wakeline_core::contract::{Format, Range, Snapshot};
use wakeline_core::{Change, Context, Result, Row, RowBlock};

use super::{Origin, Policy, Quarantine};
use crate::model::OnError;
use crate::status::TableState;
use crate::subscription::apply::Halt;
use crate::subscription::copy::{self, go_live};
use crate::subscription::plan::{self, Action, Route};
use crate::subscription::session::Session;
use crate::subscription::write::{Writer, is_refusal, parents_first};

/// The rows that go one by one if one of them is refused.
const ROWS_PER_TRY: u64 = 32;

/// Copies every table of the session that is not live, or says that another session must.
pub fn copy(session: &mut Session<'_>, snapshot: &dyn Snapshot, advanced: &mut bool) -> Result<Option<Halt>> {
    let (subscription, refusing) = (session.subscription, &session.subscription.desk().refusing);
    let sifted = to_sift(session)?;
    copy::discard(session, &sifted)?;
    for at in sifted {
        let name = session.routes[at].table.name.clone();
        sift(session, snapshot, at).map_err(|error| error.in_table(name))?;
        go_live(session, &[at], advanced)?;
    }
    let Err(error) = copy::copy(session, snapshot, advanced) else {
        refusing.lock().clear();
        return Ok(None);
    };
    let may_keep = |route: &&Route| is_refusal(&error) && may_sift(session, route);
    match session.routes.iter().filter(may_keep).find(|route| error.table() == Some(&route.record)) {
        Some(route) if refusing.lock().insert(route.record.clone()) => {
            tracing::warn!(
                "{}: {}; the table is copied again, row by row",
                subscription.name,
                error.problem()
            );
            Ok(Some(Halt::Replan))
        }
        _ => Err(error),
    }
}

/// The table is emptied first, which must cost it nothing of its own.
fn may_sift(session @ Session { subscription, .. }: &Session<'_>, route: &Route) -> bool {
    subscription.spec.on_error == OnError::Quarantine
        && subscription.obstacle(route).is_none()
        && route.action != Action::Follow
        && session.loss_by_emptying(route).is_none()
}

/// The tables that have refused a row, and those that their foreign keys wait for; parents first.
fn to_sift(session: &mut Session<'_>) -> Result<Vec<usize>> {
    let refusing = session.subscription.desk().refusing.lock().clone();
    if refusing.is_empty() {
        return Ok(Vec::new());
    }
    let Session { target, routes, .. } = session;
    let bindings = plan::bind(&mut **target, &*routes)?;
    let tables: Vec<_> = session.routes.iter().map(|route| &route.table.name).zip(&bindings).collect();
    let mut chosen: Vec<usize> = Vec::new();
    for at in parents_first(&tables).into_iter().rev() {
        let route = &session.routes[at];
        let is_awaited = chosen.iter().any(|&child| bindings[child].parents.contains(&route.table.name));
        let would_orphan = route.action == Action::Replace && !bindings[at].children.is_empty();
        if (is_awaited || refusing.contains(&route.record)) && may_sift(session, route) && !would_orphan {
            chosen.insert(0, at);
        } else if is_awaited && route.action != Action::Follow {
            return Ok(Vec::new());
        }
    }
    Ok(chosen)
}

fn sift(session: &mut Session<'_>, snapshot: &dyn Snapshot, at: usize) -> Result<()> {
    let may_hold_rows = session.routes[at].action == Action::Replace;
    session.routes[at].action = Action::Follow;
    let quarantine = Quarantine::open(session)?;
    let Session { subscription, target, ledger, routes, link, .. } = &mut *session;
    let mut writer = Writer::new(&mut **target, routes)?;
    writer.quarantine = quarantine;
    if may_hold_rows {
        writer.clear(&mut **target, vec![at])?;
    }
    link.tables.lock()[at].state = TableState::Copying;
    let (context @ Context { time, .. }, Route { source, mapping, .. }) =
        (ledger.copy_context(), &routes[at]);
    let (source, mut ordinal, mut mapped) = (&source.captured, 0, RowBlock::default());
    let read = snapshot.read(&source.table.name, &source.layout, Range::ALL, Format::Cells, &mut |rows| {
        subscription.project.lets_run(subscription.name)?;
        let (arena, mut items) = (Bump::new(), Vec::new());
        for new in rows.rows() {
            mapped.clear();
            let insert = mapping.map_row(new, &context, &mut mapped).map(|()| {
                mapped.rows().next().map(|row| Change::Insert { new: Row(arena.alloc_slice_copy(row.0)) })
            });
            let origin =
                Origin { ordinal, change: Change::Insert { new }, time, transaction: 0, misfit: None };
            items.extend(origin.item(at, (ordinal / ROWS_PER_TRY) as u32, insert, Policy::Keep, &arena)?);
            ordinal += 1;
        }
        link.tables.lock()[at].rows_copied += items.len() as u64;
        subscription.on_target(writer.write_items(&mut **target, routes, items))
    });
    link.on_source(read)?;
    writer.quarantine.iter_mut().try_for_each(|quarantine| quarantine.flush(session))?;
    let shown = &mut session.link.tables.lock()[at];
    shown.rows_copied -= shown.quarantined;
    Ok(())
}
