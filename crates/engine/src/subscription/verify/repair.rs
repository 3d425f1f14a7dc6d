//! Mending the tables of a running subscription.
//!
//! The differences are found at one position while the subscription goes on, and are written by the
//! subscription itself, between two of its transactions. A key that the change log has not touched
//! since that position is on both sides as it was then, so its write is still right. Any other is
//! left alone, and the table is compared again; by then its changes have mended it, as a rule.
//! A table that cannot be mended so is marked stale, and merged while the subscription waits.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use wakeline_core::contract::Binding;
use wakeline_core::{Context, Offset, Result, Stop, TableName};
use wakeline_log::{Batch, Entry, Limit, Log};

use super::in_step::Aligned;
use super::touches::Touches;
use super::{MOST_KEYS, Tables, patiently};
use crate::capture::Hold;
use crate::order::Consent;
use crate::subscription::Subscription;
use crate::subscription::compare::{Comparison, Subject};
use crate::subscription::desk::Turn;
use crate::subscription::merge::{Lane, Mend, Merger};
use crate::subscription::plan::Route;
use crate::subscription::resync::ASKED_FOR;
use crate::subscription::session::Session;

const ROUNDS: usize = 2;
const LOG_LIMIT: Limit = Limit { bytes: 4 << 20, changes: 32 << 10 };

/// What was found at one position.
struct Findings {
    offset: Offset,
    session: u64,
    reports: Vec<(String, Comparison)>,
    patches: Vec<Patch>,
    /// The tables that differ, and have no patch.
    to_merge: Vec<String>,
}

struct Patch {
    record: String,
    subject: Subject,
    mend: Mend,
    touches: Touches,
}

/// What may leave a table unequal once all is written.
#[derive(Default)]
struct Aftermath {
    quarantined: BTreeMap<String, u64>,
    with_triggers: BTreeSet<String>,
}

impl Subscription<'_> {
    pub fn repair_in_step(
        &self,
        tables: Tables<'_>,
        consent: &Consent,
        cancel: &Stop,
    ) -> Result<Vec<Comparison>> {
        let _alone = self.desk().repairing.lock();
        // Tables that needed a new copy have had it once this is answered.
        self.call(cancel, |_| Ok(Turn::Done(())))?;
        let mut reports = consent.merges_of(self.name);
        let outcome = self.mend_in_rounds(tables, consent.renews_all, &mut reports, cancel);
        // This also waits for the tables that were marked stale.
        let released = self.call(&Stop::default(), |session| {
            session.hold_for_repair(false);
            aftermath(session).map(Turn::Done)
        });
        let Aftermath { quarantined, mut with_triggers } = outcome.and(released)?;
        for (table, merge) in consent.merges_of(self.name) {
            reports.entry(table).and_modify(|report| {
                if report.differing == 0 {
                    *report = merge
                }
            });
        }
        reports.retain(|name, _| tables.is_none_or(|tables| tables.contains(name)));
        with_triggers.retain(|name| reports.get(name).is_some_and(|report| report.differing > 0));
        let again = match with_triggers.is_empty() {
            true => Vec::new(),
            false => self.verify_in_step(Some(&with_triggers), cancel)?,
        };
        for (name, report) in &mut reports {
            report.quarantined = quarantined.get(name).copied().unwrap_or(0);
            let still_differs = again.iter().any(|it| it.table == report.table && it.differing > 0);
            let problem = match report.quarantined {
                0 => still_differs
                    .then_some("rows still differ, as the target's triggers may change what is written"),
                _ => Some("the target still refuses some of its rows, which `wakeline quarantine` lists"),
            };
            report.problem = report.problem.take().or(problem.map(String::from));
            report.repaired = report.differing > 0 && report.problem.is_none();
        }
        Ok(reports.into_values().collect())
    }

    fn mend_in_rounds(
        &self,
        tables: Tables<'_>,
        renews_all: bool,
        reports: &mut BTreeMap<String, Comparison>,
        cancel: &Stop,
    ) -> Result<()> {
        let mut settled: Arc<BTreeSet<String>> = Arc::new(reports.keys().cloned().collect());
        let mut tables = tables.cloned();
        for round in 1..=ROUNDS {
            let skipped = std::mem::take(&mut settled);
            let find = move |it: &Subscription<'_>, aligned, cancel: &Stop| {
                find(it, aligned, &skipped, renews_all, cancel)
            };
            let mut findings = patiently(cancel, || self.in_step(tables.as_ref(), true, cancel, &find))?;
            for (record, report) in findings.reports.drain(..) {
                let problem = report.problem.clone();
                let first = reports.entry(record).or_insert(report);
                first.problem = first.problem.take().or(problem);
            }
            if findings.patches.is_empty() && findings.to_merge.is_empty() {
                break;
            }
            let unsure = self.call(cancel, move |session| write(session, &mut findings, round == ROUNDS))?;
            if unsure.is_empty() {
                break;
            }
            tables = Some(unsure);
        }
        Ok(())
    }
}

impl Session<'_> {
    /// Has the change log keep what follows the present position, or no longer.
    pub fn hold_for_repair(&self, holds: bool) {
        let (name, hold) = (format!("the repair of {}", self.link.name()), Hold::After(self.offset()));
        self.link.feed.announce(|shared| {
            if holds { shared.holds.insert(name, hold) } else { shared.holds.remove(&name) }
        });
    }
}

fn aftermath(Session { target, routes, ledger, .. }: &mut Session<'_>) -> Result<Aftermath> {
    let mut aftermath = Aftermath::default();
    for route @ Route { record, .. } in routes.iter() {
        aftermath.quarantined.extend(ledger.table(record).map(|it| (record.clone(), it.quarantined)));
        aftermath
            .with_triggers
            .extend(target.bind(route.destination())?.fires_triggers.then(|| record.clone()));
    }
    Ok(aftermath)
}

fn find(
    subscription: &Subscription<'_>,
    Aligned { offset, snapshots, session, mut tables }: Aligned,
    skipped: &BTreeSet<String>,
    renews_all: bool,
    cancel: &Stop,
) -> Result<Findings> {
    let views = subscription.views(snapshots.each_ref().map(|it| &**it), cancel);
    let mut findings =
        Findings { offset, session, reports: Vec::new(), patches: Vec::new(), to_merge: Vec::new() };
    let (logs_cascades, mut room) = (subscription.connectors()?[0].traits().logs_cascades, MOST_KEYS);
    tables.retain(|it| !skipped.contains(&it.0.record));
    views.glance_at(&tables.iter().map(|it| Subject::of(&it.0)).collect::<Vec<_>>())?;
    for (route, binding, mut report) in tables {
        let (subject, record) = (Subject::of(&route), route.record.clone());
        if let Some(ccd) = route.mapping.ccd.as_ref().filter(|_| route.mapping.is_history()) {
            subject.is_comparable(&mut report);
            if renews_all && ccd.form.complete {
                report.remark = Some("whatever it lacked has been appended".into());
                findings.to_merge.push(record.clone());
            }
        } else if !renews_all && !subject.is_comparable(&mut report) {
            // Nothing says which of its rows are wrong.
        } else if !renews_all && report.quarantined > 0 {
            // A retry would apply them on top of the mended rows.
            report.problem = Some("its changes in quarantine must be retried or dropped first".into());
        } else if report.quarantined == 0 && can_be_patched(&route, &binding, logs_cascades) {
            let mut touches = Touches::default();
            let note = |key| touches.untouched.extend((touches.untouched.len() <= room).then_some(key));
            let mend = Mend::plan(&views, &subject, false, report, note)?;
            report = mend.comparison.clone();
            match room.checked_sub(touches.untouched.len()) {
                _ if report.differing == 0 => {}
                Some(left) => {
                    findings.patches.push(Patch { record: record.clone(), subject, mend, touches });
                    room = left;
                }
                None => findings.to_merge.push(record.clone()),
            }
        } else {
            let summary = subject.compare(&views, &mut report, |it| Ok(subject.would_mend(it)))?;
            summary.unfit.map_or(Ok(()), Err)?;
            findings.to_merge.extend((report.differing + report.quarantined > 0).then(|| record.clone()));
        }
        findings.reports.push((record, report));
    }
    Ok(findings)
}

/// Whether the log shows all that changes the table's rows, and a write to it changes nothing else.
fn can_be_patched(route: &Route, binding: &Binding, logs_cascades: bool) -> bool {
    let keys = &route.source.captured.table.foreign_keys;
    route.mapping.ccd.is_none()
        && binding.children.is_empty()
        && !binding.fires_triggers
        && (logs_cascades || !keys.iter().any(|key| key.cascades()))
}

/// Returns the tables that must be compared again.
fn write(
    session: &mut Session<'_>,
    findings: &mut Findings,
    is_last: bool,
) -> Result<Turn<BTreeSet<String>>> {
    let (mut patches, mut to_merge) = (std::mem::take(&mut findings.patches), findings.to_merge.clone());
    // If this is called again, it is in another session.
    findings.to_merge.extend(patches.iter().map(|patch| patch.record.clone()));
    let is_known = session.subscription.desk().session() == findings.session
        && note_touches(session.link.log(), findings.offset..session.offset(), &mut patches).is_ok();
    let mut unsure = BTreeSet::new();
    for patch in patches {
        let (record, is_sure) = (patch.record.clone(), patch.touches.touched.is_empty());
        if is_known && write_patch(session, patch)? && (is_sure || !is_last) {
            unsure.extend((!is_sure).then_some(record));
        } else {
            to_merge.push(record);
        }
    }
    to_merge.iter().for_each(|record| session.ledger.mark_stale(record, ASKED_FOR));
    session.commit_durably()?;
    Ok(if to_merge.is_empty() { Turn::Done(unsure) } else { Turn::Replan(unsure) })
}

/// Commits a table's writes, or returns false and leaves the table as it was.
fn write_patch(session: &mut Session<'_>, Patch { record, subject, mend, touches }: Patch) -> Result<bool> {
    let Session { target, routes, ledger, link, .. } = session;
    let is_same = |route: &Route| route.record == record && route.mapping.target == subject.mapping.target;
    let Some(at) = routes.iter().position(is_same) else { return Ok(false) };
    let (binding, rows) = (target.bind(routes[at].destination())?, mend.comparison.differing);
    let mut merger = Merger::new(&mut **target, routes);
    merger.add(Lane { route: &routes[at], binding: &binding }, mend, &touches.touched)?;
    if !merger.finish()? {
        return target.rollback().map(|()| false);
    }
    ledger.edit_table(&record, |record| record.drift = 0);
    link.tables.lock()[at].drift = 0;
    tracing::info!("{}: mended {record} ({rows} rows differed)", link.name());
    session.commit_durably().map(|()| true)
}

/// Fails if the log no longer holds all of `offsets`, whose end is included.
fn note_touches(log: &Log, offsets: std::ops::Range<Offset>, patches: &mut [Patch]) -> Result<()> {
    let (mut reader, mut batch) = (log.reader(offsets.start)?, Batch::default());
    let mut by_table: BTreeMap<_, Vec<usize>> = BTreeMap::new();
    patches
        .iter()
        .enumerate()
        .for_each(|(at, it)| by_table.entry(it.subject.source.clone()).or_default().push(at));
    let of = |table: &TableName| by_table.get(table).into_iter().flatten().copied();
    while !patches.is_empty() && reader.read(&mut batch, LOG_LIMIT)? {
        let mut context = Context::default();
        for entry in batch.entries() {
            match entry? {
                Entry::Context(next) if next.offset > offsets.end => return Ok(()),
                Entry::Context(next) => context = next,
                Entry::Change(registration, change) => {
                    for at in of(&registration.table) {
                        let Patch { subject, touches, .. } = &mut patches[at];
                        match subject.mapping.source.difference(&registration.layout) {
                            None => touches.note(subject, change, &context),
                            Some(_) => touches.note_all(),
                        }
                    }
                }
                Entry::Truncate(emptied) => {
                    emptied.iter().flat_map(|it| of(&it.table)).for_each(|at| patches[at].touches.note_all())
                }
                Entry::Interruption(it, _) => of(&it.table).for_each(|at| patches[at].touches.note_all()),
                Entry::Commit { .. } => {}
            }
        }
    }
    Ok(())
}
