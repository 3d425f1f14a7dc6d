//! Appending what the stream does not tell row by row: a first copy, a new copy, a `TRUNCATE`.

use bumpalo::Bump;
use wakeline_core::contract::{Durability, Format, Range, Snapshot, Target};
use wakeline_core::ibm::{Level, Lsn};
use wakeline_core::{Change, Context, Result, RowBlock};

use super::history::History;
use super::{Mark, Numbering, Register, Stamp, check};
use crate::status::TableState;
use crate::subscription::copy::{PIECE_BYTES, add_indexes, discard, go_live};
use crate::subscription::plan::{Action, Route};
use crate::subscription::session::Session;
use crate::subscription::write::{Item, Writer};

/// Of rows that are written at once.
const BLOCK_BYTES: usize = 1 << 20;

/// Copies each CCD table of the session that is not live. The session stands at the snapshot's position.
///
/// A first copy commits as it goes, since the register vouches for none of it until the end. If it breaks
/// off, the next appends what leads from its rows to the new snapshot. Any later copy is one transaction.
pub fn copy(session: &mut Session<'_>, snapshot: &dyn Snapshot, advanced: &mut bool) -> Result<()> {
    let is_due = |route: &Route| route.mapping.ccd.is_some() && route.action != Action::Follow;
    let due: Vec<usize> = (0..session.routes.len()).filter(|&at| is_due(&session.routes[at])).collect();
    if due.is_empty() {
        return Ok(());
    }
    let Session { subscription, target, ledger, .. } = session;
    let (level, mut routes) = (subscription.level()?, session.routes.clone());
    due.iter().for_each(|&at| routes[at].action = Action::Follow);
    let register = Register::open(subscription, &mut **target, ledger)?;
    let writer = Writer::new(&mut **target, &routes)?;
    let context = ledger.copy_context();
    let own = subscription.conventions().has_lsns.then_some(context.offset.into());
    let commit = ledger.numbering.unwrap_or_default().for_copy(ledger.checkpoint().sequence, own);
    let mut copier = Copier { snapshot, context, routes: &routes, register, writer, level, commit };
    for at in due {
        copier.copy(session, at).map_err(|error| error.in_table(&routes[at].table.name))?;
        go_live(session, &[at], advanced)?;
        session.publish(&copier.register)?;
        session.commit_durably()?;
    }
    Ok(())
}

struct Copier<'a> {
    snapshot: &'a dyn Snapshot,
    context: Context<'static>,
    routes: &'a [Route],
    register: Register,
    writer: Writer,
    level: Level,
    /// Shared by the tables, unless one already has rows beyond it.
    commit: Lsn,
}

impl Copier<'_> {
    /// Returns whether the table has rows of a first copy that can go on.
    fn take_up(&self, session: &mut Session<'_>, at: usize) -> Result<bool> {
        let route = &self.routes[at];
        if session.routes[at].action != Action::Refill || session.target.is_empty(&route.table.name)? {
            return Ok(false);
        }
        if self.register.read(&mut *session.target, route)?.is_none_or(|mark| mark.level != self.level) {
            return discard(session, &[at]).map(|()| false);
        }
        // Its key keeps a row that comes back from standing beside its own deletion.
        if route.mapping.ccd.as_ref().is_some_and(|ccd| ccd.form.condensed) && route.table.key.is_empty() {
            add_indexes(session, &[at]).and_then(|()| session.commit_durably())?;
        }
        tracing::info!("{}: the copy of {} goes on where it was", session.link.name(), route.table.name);
        Ok(true)
    }

    fn copy(&mut self, session: &mut Session<'_>, at: usize) -> Result<()> {
        let goes_on = self.take_up(session, at)?;
        let Session { subscription, target, ledger, link, .. } = session;
        let (target, route, level, time) = (&mut **target, &self.routes[at], self.level, self.context.time);
        let has_rows = session.routes[at].action == Action::Replace;
        let is_complete = route.mapping.ccd.as_ref().is_some_and(|ccd| ccd.form.complete);
        link.tables.lock()[at].state = TableState::Copying;
        let published = self.register.read(target, route)?;
        if let Some(mark) = published.filter(|mark| has_rows && mark.level != level) {
            return crate::subscriber::refusal([&check::other_level(subscription, mark.level, level)]);
        }
        let (handle, folder) = (self.writer.binding(at).handle, subscription.project.model.state_folder());
        let mut history = (has_rows || goes_on)
            .then(|| History::read(target, handle, route, level, &folder))
            .transpose()?;
        let seen = published.into_iter().flat_map(|mark| [mark.oldest, mark.synchpoint]).flatten();
        let highest = seen.chain(history.as_ref().map(|history| history.commit)).max().unwrap_or_default();
        self.commit = self.commit.max(Lsn(highest.0 + 1));
        let commit = self.commit;
        let mut mark = Mark { level, oldest: Some(commit), synchpoint: None, time };
        if has_rows {
            // The differences mend a complete table, so its readers go on where they are.
            mark = Mark { oldest: mark.oldest.filter(|_| !is_complete), synchpoint: Some(commit), ..mark };
        } else {
            self.register.write(target, &[route], mark)?;
            ledger.commit(target, Durability::Accepted)?;
        }
        let last =
            ledger.numbering.unwrap_or_default().intent.max(history.as_ref().map_or(Lsn(0), |it| it.intent));
        let stamp = Stamp { level, commit, intent: Lsn(last.0 + 1), time };
        let (snapshot, context, source) = (self.snapshot, self.context, &route.source.captured);
        let mut appender = Appender::new(target, &mut self.writer, self.routes, at, stamp);
        appender.uncommitted = (!has_rows).then_some(0);
        if is_complete || has_rows {
            let estimate = link.on_source(snapshot.divide(&source.table.name))?;
            link.tables.lock()[at].rows_estimated = estimate.estimated_rows;
            let mut mapped = RowBlock::default();
            let read =
                snapshot.read(&source.table.name, &source.layout, Range::ALL, Format::Cells, &mut |rows| {
                    subscription.project.lets_run(subscription.name)?;
                    mapped.clear();
                    let written = route.mapping.map_rows(rows, &context, &mut mapped).and_then(|()| {
                        mapped.rows().try_for_each(|new| match &mut history {
                            Some(history) => history.want(new),
                            None => appender.push(Change::Insert { new }),
                        })
                    });
                    link.tables.lock()[at].rows_copied += mapped.row_count() as u64;
                    subscription.on_target(written)
                });
            link.on_source(read)?;
        }
        history.iter().try_for_each(|history| history.differences(|change| appender.push(change)))?;
        let intent = appender.finish()?;
        ledger.numbering = Some(Numbering { level, commit, intent });
        if has_rows { self.register.write(target, &[route], mark) } else { Ok(()) }
    }
}

/// Records the deletion of each row that a route's table adds up to, numbered from `stamp` on.
/// One that is not complete cannot name them all, so its readers are told of a gap.
pub fn truncate(
    session: &mut Session<'_>,
    writer: &mut Writer,
    register: &Register,
    at: usize,
    stamp: Stamp,
) -> Result<()> {
    let Session { subscription, target, routes, link, .. } = session;
    let (target, route, folder) = (&mut **target, &routes[at], subscription.project.model.state_folder());
    let history = History::read(target, writer.binding(at).handle, route, stamp.level, &folder)?;
    let mut appender = Appender::new(target, writer, routes, at, stamp);
    history.differences(|change| appender.push(change))?;
    appender.finish()?;
    if route.mapping.ccd.as_ref().is_some_and(|ccd| ccd.form.complete) {
        return Ok(());
    }
    let (name, table, commit) = (link.name(), &route.table.name, Some(stamp.commit));
    tracing::warn!(
        "{name}: the source of {table} was truncated; it records the deletion of just the rows that it knows"
    );
    register.write(
        target,
        &[route],
        Mark { level: stamp.level, oldest: commit, synchpoint: commit, time: stamp.time },
    )
}

/// Writes any number of changes to one CCD table, a block at a time.
struct Appender<'a> {
    target: &'a mut dyn Target,
    writer: &'a mut Writer,
    routes: &'a [Route],
    at: usize,
    stamp: Stamp,
    rows: RowBlock,
    /// For each of the rows.
    are_inserts: Vec<bool>,
    spare: (Bump, Vec<u8>),
    /// The bytes since the last commit, if it may commit along the way.
    uncommitted: Option<usize>,
}

impl<'a> Appender<'a> {
    fn new(
        target: &'a mut dyn Target,
        writer: &'a mut Writer,
        routes: &'a [Route],
        at: usize,
        stamp: Stamp,
    ) -> Self {
        let (rows, are_inserts, spare) = Default::default();
        Self { target, writer, routes, at, stamp, rows, are_inserts, spare, uncommitted: None }
    }

    fn push(&mut self, change: Change<'_>) -> Result<()> {
        let Self { rows, are_inserts, spare: (arena, scratch), .. } = self;
        let stamping = self.routes[self.at].mapping.ccd.as_ref().expect("it is a CCD table");
        arena.reset();
        stamping.record(change, &mut self.stamp, (arena, scratch), |write| {
            rows.push_with(|out| out.extend_from_slice(write.subject().0));
            are_inserts.push(matches!(write, Change::Insert { .. }));
        })?;
        if rows.byte_count() < BLOCK_BYTES { Ok(()) } else { self.flush() }
    }

    fn flush(&mut self) -> Result<()> {
        let writes = self.rows.rows().zip(self.are_inserts.drain(..));
        let items = writes.map(|(new, is_insert)| {
            let change = if is_insert { Change::Insert { new } } else { Change::Update { old: None, new } };
            Item { route: self.at as u32, transaction: 0, change, origin: None }
        });
        self.writer.write_items(self.target, self.routes, items.collect())?;
        if let Some(bytes) = &mut self.uncommitted {
            *bytes += self.rows.byte_count();
            if *bytes >= PIECE_BYTES {
                *bytes = 0;
                self.target.commit_rows()?;
            }
        }
        self.rows.clear();
        Ok(())
    }

    /// Gives the last intent used.
    fn finish(mut self) -> Result<Lsn> {
        self.flush().map(|()| Lsn(self.stamp.intent.0 - 1))
    }
}
