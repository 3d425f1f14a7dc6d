//! Following a source table through its schema changes.
//!
//! Routes are planned for the tables as they are now. A live table that is behind is first [held](hold) in
//! the shape on its record, until the log shows the next. Then the target table is [altered](alter) to the
//! present shape in one go, and any older rows that the log still has are [given that shape](routing).
//! Whatever is in doubt makes the table stale, and it is resynced.

mod alter;
mod hold;
mod keep;
mod routing;
mod steps;

use std::sync::Arc;

use wakeline_core::contract::{Captured, Connector};
use wakeline_core::{Error, ErrorKind, Finding, Layout, Result, Table, TableName};

use super::Subscription;
use super::ledger::{Ledger, TableRecord};
use super::mapping::{Mapped, Projection};
use super::plan::{Plan, family, map_change};
use super::session::Session;
use crate::history::Passage;
use crate::status::TableState;
use crate::survey::{Selection, Surveyed};
pub use alter::unlink_dropped;
pub use hold::{Held, catch_up};
pub use keep::keep_lost_rows;
pub use routing::{Routed, route, takes};
use steps::Steps;

/// Brings the target's tables to the shapes that they are to have now, and plans for those. With
/// `holds`, a table may stay behind for the time being.
pub fn plan(session: &mut Session<'_>, holds: bool) -> Result<Plan> {
    session.ledger.table_names().iter().try_for_each(|name| alter::resume(session, name))?;
    let has_place = session.place().is_some();
    if holds && has_place {
        session.held = hold::choose(session)?;
    }
    loop {
        let selection = session.select()?;
        // Records from another database describe other tables.
        if has_place || session.ledger.place.as_ref().is_none_or(|place| place.history.is_empty()) {
            follow_all(session, &selection)?;
        }
        let plan = Plan::make(session.subscription, &selection, &mut *session.target, &session.ledger)?;
        // The model may suit only the present shape.
        if session.held.is_empty() || !plan.findings.iter().any(Finding::is_error) {
            return Ok(plan);
        }
        session.held.clear();
    }
}

/// Whether a session may have failed only because it went by an earlier shape than the rows have.
pub fn may_have_outrun(session: &Session<'_>, error: &Error) -> bool {
    use ErrorKind::{Data, Duplicate, Reference, Setup};
    matches!(error.kind(), Data | Duplicate | Reference | Setup)
        && (!session.held.is_empty() || is_outdated(session).unwrap_or(false))
}

/// Whether the source's tables have changed since the session's survey. If so, capture has caught up with that.
pub fn is_outdated(session: &Session<'_>) -> Result<bool> {
    let (link, project) = (session.link, session.subscription.project);
    let is_outdated = session.survey.is_outdated(project, &mut *link.open_source()?)?;
    if is_outdated {
        link.survey(true)?;
    }
    Ok(is_outdated)
}

/// A table's record, and the name of the target table that it is about.
struct Found {
    name: TableName,
    record: TableRecord,
}

/// The record of the table that is to be called `name`: under that name, or under the one that it had.
fn find(session: &Session<'_>, selection: &Selection, at: usize, names: &[TableName]) -> Option<Found> {
    let (source, map) = &selection.tables[at];
    let under =
        |name: TableName| Some(Found { record: session.ledger.table(&name.to_string())?.clone(), name });
    let is_its_own = |found: &Found| source.history.position(found.record.stamp).is_some();
    if let Some(found) = under(names[at].clone()) {
        return Some(found).filter(|Found { record, .. }| {
            record.root == source.history.root || record.source.name == source.captured.table.name
        });
    }
    let identities = (&selection.identity, session.target.identity());
    let earlier = source
        .history
        .versions
        .iter()
        .map(|it| session.subscription.name_on_target(&it.table, *map, identities));
    earlier.filter(|name| !names.contains(name)).filter_map(under).find(is_its_own)
}

fn target_names(session: &Session<'_>, selection: &Selection) -> Vec<TableName> {
    session
        .subscription
        .pairs(selection, session.target.identity())
        .into_iter()
        .map(|(_, name)| name)
        .collect()
}

fn follow_all(session: &mut Session<'_>, selection: &Selection) -> Result<()> {
    let pairs = session.subscription.pairs(selection, session.target.identity());
    let (names, projections) =
        (target_names(session, selection), session.subscription.projections(selection, &mut Vec::new()));
    let family = family(&pairs, &projections);
    for (at, ((source, name), projection)) in pairs.iter().zip(&projections).enumerate() {
        let (Some(projection), Some(found)) = (projection, find(session, selection, at, &names)) else {
            continue;
        };
        let is_held = session.held.iter().any(|held| Arc::ptr_eq(&held.source, source));
        if is_held || names[..at].contains(name) {
            continue;
        }
        let mapped = Mapped { source: &source.captured, projection, name };
        let outline = || mapped.outline(&family).0;
        follow(session, source, mapped, found, &outline).map_err(|error| error.in_table(name))?;
    }
    Ok(())
}

/// Puts the present shape on a table's record, together with the steps that lead the target there, and takes those.
fn follow(
    session: &mut Session<'_>,
    source: &Surveyed,
    mapped: Mapped<'_>,
    Found { name: old_name, record }: Found,
    outline: &dyn Fn() -> Table,
) -> Result<()> {
    let (Mapped { projection, name, .. }, ends) = (mapped, session.subscription.connectors()?);
    let (now, stamp) = (projection.redact(&source.captured), source.history.stamp());
    let record = TableRecord {
        is_remade: record.is_remade || went_stale_untraced(session, &record, source),
        ..record
    };
    session.ledger.edit_table(&old_name.to_string(), |stored| stored.is_remade = record.is_remade);
    if (record.stamp, &record.source, &record.layout) == (stamp, &now.table, &now.layout) {
        return Ok(());
    }
    let passage = passage(&record, source, &now, ends[0]);
    let follows_by_itself = record.state == TableState::Live || record.resyncs;
    let is_remade = record.is_remade || follows_by_itself && may_be_remade(&record, source, &passage);
    let record = TableRecord { is_remade, ..record };
    let mut next = TableRecord {
        root: source.history.root,
        stamp,
        targets: targets(projection, &now.layout),
        ..record.clone()
    };
    let mut doubt = passage.doubt.clone();
    if record.is_reshaped_by(&now) || record.stamp != stamp && (record.stamp != 0 || doubt.is_some()) {
        let mut found = session.target.describe(&[old_name.clone(), name.clone()])?.into_iter();
        let (Some(table), taken) = (found.next().flatten(), found.next().flatten()) else { return Ok(()) };
        if old_name != *name && taken.is_some_and(|it| it.name != table.name) {
            return Ok(());
        }
        if record.incarnation == table.incarnation {
            next.incarnation.clear();
        }
        let outline = outline();
        let designed = session.target.design(name, &outline)?.table;
        let steps = Steps::derive(
            &record,
            mapped,
            &passage,
            (Table { name: old_name.clone(), ..table }, &designed),
            ends,
            &mut |column, harmless| keep::holds_values(&mut *session.target, &old_name, column, harmless),
        )?;
        let is_remapped = record.layout.difference(&now.layout).and_then(|_| map_change(&record, projection));
        doubt = is_remapped.or(doubt).or(steps.doubt);
        (next.pending, next.retired) = (steps.list, steps.retired);
        next.linked &= !steps.unlinks;
    }
    (next.source, next.layout) = (now.table, now.layout);
    let (key, has_steps) = (name.to_string(), !next.pending.is_empty());
    if old_name != *name {
        session.ledger.set_table(&old_name.to_string(), None);
    }
    session.ledger.set_table(&key, Some(next));
    doubt.inspect(|cause| session.resync(&key, cause));
    if has_steps {
        session.commit_durably()?;
    }
    alter::resume(session, &key)
}

/// Whether the source's table may have been dropped and made again, or swapped for another.
fn may_be_remade(record: &TableRecord, source: &Surveyed, passage: &Passage) -> bool {
    let (then, now) = (&record.source.incarnation, &source.captured.table.incarnation);
    match source.history.position(record.stamp) {
        _ if then.contains('/') => then != now,
        Some(at) => source.history.versions[at + 1..].iter().any(|version| version.is_remade),
        None => then != now || passage.doubt.is_some(),
    }
}

/// Whether a table's resync is due to something from before its history begins, as after a lost state folder.
fn went_stale_untraced(session: &Session<'_>, record: &TableRecord, source: &Surveyed) -> bool {
    let begins = source.history.versions.first().zip(session.place());
    (record.state, record.resyncs) == (TableState::Stale, true)
        && !record.source.incarnation.contains('/')
        && begins.is_some_and(|(first, place)| place.offset() < first.settled)
}

/// The way from a record's shape to the present one. Without a history, names are all there is to go by.
pub fn passage(record: &TableRecord, source: &Surveyed, now: &Captured, from: &dyn Connector) -> Passage {
    let Some(at) = source.history.position(record.stamp) else {
        let place = |name| record.layout.names().position(|old| old == name).ok_or(None);
        let replaced = (record.source.name != now.table.name).then(|| "another table took its name".into());
        let doubt = replaced.or_else(|| record.layout.difference(&now.layout));
        let doubt = doubt.or_else(|| from.interruption(&record.source, &now.table, &record.layout));
        return Passage { columns: now.layout.names().map(place).collect(), labels: Vec::new(), doubt };
    };
    let mut passage = source.history.passage(at);
    let first_change = source.history.versions.get(at + 1).and_then(|version| version.changed_after);
    let was_copied_late = first_change.is_some_and(|after| record.copied_at > after);
    passage.doubt = (passage.doubt)
        .or_else(|| from.interruption(&record.source, &now.table, &Layout::default()))
        .or(was_copied_late.then(|| "it was altered as its copy began".into()));
    passage
}

/// The target's name for each captured column that it gets.
pub fn targets(projection: &Projection, layout: &Layout) -> Vec<Option<String>> {
    layout.names().map(|name| projection.name_of(name).map(String::from)).collect()
}

impl TableRecord {
    /// Whether the source table has changed in more than the marks of its lineage.
    pub fn is_reshaped_by(&self, now: &Captured) -> bool {
        let (then, table) = (&self.source, &now.table);
        (&then.name, &then.columns, &then.prerequisites, &self.layout)
            != (&table.name, &table.columns, &table.prerequisites, &now.layout)
            || (&then.indexes, &then.foreign_keys) != (&table.indexes, &table.foreign_keys)
    }
}

/// What a run will see to by itself is no fault. Only capture can tell whether it takes a resync.
pub fn excuse(subscription: &Subscription<'_>, ledger: &Ledger, plan: &mut Plan) -> Result<()> {
    let [from, _] = subscription.connectors()?;
    for route in &plan.routes {
        let (now, place) = (route.projection.redact(&route.source.captured), Some(route.record.clone()));
        let change =
            ledger.table(&route.record).filter(|it| it.source.name == now.table.name).and_then(|record| {
                let unfinished =
                    (!record.pending.is_empty()).then(|| "its alteration is not finished".into());
                let interruption = || from.interruption(&record.source, &now.table, &record.layout);
                record.layout.difference(&now.layout).or_else(interruption).or(unfinished)
            });
        if let Some(change) = change {
            let server = subscription.spec.target.clone();
            plan.findings.retain(|it| !(it.is_error() && it.server == server && it.table == place));
            let fix = match &route.projection.ccd {
                Some(ccd) if !ccd.form.complete => {
                    "the next run alters the table; if changes were missed it stops, as no copy can mend one that is not complete"
                }
                _ => "none is needed: the next run alters the table, and resyncs it if it must",
            };
            let finding = Finding::warning(format!("the source's table has changed: {change}"), fix);
            plan.findings.push(Finding { server, table: place, ..finding });
        }
    }
    Ok(())
}
