//! Copying tables from a snapshot.
//!
//! An empty table is loaded in ranges by several connections, gets its indexes, and only then goes
//! live; after a restart its copy goes on. Those that foreign keys tie together are loaded parents first,
//! and go live as one. Tables that hold rows are written in a single transaction instead.

mod renew;
mod take_up;
mod tied;

use std::collections::HashMap;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc::{Receiver, channel, sync_channel};

use wakeline_core::contract::{Binding, Durability, Format, Operation, Range, Snapshot, Step, Target};
use wakeline_core::{Change, Context, Error, ErrorKind, Result, RowBlock, Stop, TableName};

use super::Subscription;
use super::cascade::Cascades;
use super::compare::Presence;
use super::ledger::Ledger;
use super::plan::{Action, Route, bind};
use super::session::Session;
use super::write::{is_refusal, locate, parents_first};
use crate::capture::Link;
use crate::status::TableState;
pub use take_up::{discard, take_up};
pub use tied::Entangled;

/// They mostly wait for the servers, so their number does not follow this machine's cores.
const LOADERS: usize = 4;
/// The tables that a loader binds in one go.
const BOUND_AHEAD: usize = 100;
/// How much of a table without ranges one transaction loads.
pub const PIECE_BYTES: usize = 16 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Manner {
    /// All rows, within the open transaction.
    Whole,
    /// The rows that are not there yet, with commits along the way.
    Resumable,
}

/// What the loaders share.
struct Copier<'a> {
    subscription: &'a Subscription<'a>,
    link: &'a Link<'a>,
    snapshot: &'a dyn Snapshot,
    context: Context<'static>,
    routes: Vec<Route>,
    /// The keys that broken-off copies have loaded, by route.
    loaded: HashMap<usize, Presence>,
    abandoned: AtomicBool,
    given_up: Stop,
}

/// Copies every table of the session that is not live. The session stands at the snapshot's position.
pub fn copy(session: &mut Session<'_>, snapshot: &dyn Snapshot, advanced: &mut bool) -> Result<()> {
    let Session { subscription, link, .. } = *session;

    let mut copier = Copier {
        subscription,
        link,
        snapshot,
        context: session.ledger.copy_context(),
        routes: session.routes.clone(),
        loaded: HashMap::new(),
        abandoned: false.into(),
        given_up: session.given_up.clone(),
    };
    let bindings = bind(&mut *session.target, &copier.routes)?;
    take_up::await_merges(session)?;
    let mut together = copier.tied_tables(&bindings);
    let families = copier.first_copies(&bindings, &mut together);
    let mut ranges = Vec::new();
    for at in
        (0..bindings.len()).filter(|at| copier.routes[*at].action != Action::Follow || together.contains(at))
    {
        let division = link.on_source(snapshot.divide(&copier.routes[at].source.captured.table.name))?;
        let table = &mut link.tables.lock()[at];
        (table.rows_estimated, table.rows_copied) = (division.estimated_rows, 0);
        if !together.contains(&at) {
            ranges.extend(division.ranges.into_iter().map(|range| (at, range)));
        }
    }
    let (tied_ranges, ranges): (Vec<_>, Vec<_>) =
        ranges.into_iter().partition(|(at, _)| families.iter().any(|family| family.contains(at)));
    let mut loaded = Loaded { cascades: session.cascades()?, waiting: Vec::new(), advanced };
    copier.find_loaded_rows(&mut *session.target, &together)?;
    copier.load_tables(session, &bindings, &ranges, |session, at| {
        if copier.loaded.contains_key(&at) {
            session.target.commit_rows()?;
            copier.renew(session, &bindings, &[at])?;
            session.target.commit_rows()?;
        }
        loaded.add(session, &[at])
    })?;
    for family in &families {
        copier.load_family(session, &bindings, family, &tied_ranges)?;
        loaded.add(session, family)?;
    }
    if together.is_empty() {
        return Ok(());
    }
    copier.renew(session, &bindings, &together)?;
    loaded.add(session, &together)
}

/// Tables that have their rows. One goes live no sooner than those that cascade to it.
struct Loaded<'a> {
    cascades: Cascades,
    waiting: Vec<usize>,
    advanced: &'a mut bool,
}

impl Loaded<'_> {
    fn add(&mut self, session: &mut Session<'_>, tables: &[usize]) -> Result<()> {
        self.waiting.extend(tables);
        let has_rows = |at: &usize| session.routes[*at].action == Action::Follow || self.waiting.contains(at);
        let (ready, waiting): (Vec<usize>, _) =
            self.waiting.iter().partition(|&&at| self.cascades.ancestors(at).iter().all(has_rows));
        self.waiting = waiting;
        go_live(session, &ready, self.advanced)
    }
}

/// Gives those of `tables` that Wakeline created the indexes that they lack.
pub fn add_indexes(session: &mut Session<'_>, tables: &[usize]) -> Result<()> {
    let Session { target, ledger, routes, .. } = session;
    let is_new = |at: &&usize| {
        ledger
            .table(&routes[**at].record)
            .is_some_and(|record| record.created && record.state == TableState::Copying)
    };
    let created: Vec<usize> = tables.iter().filter(is_new).copied().collect();
    let uncertain: Vec<&Route> =
        created.iter().map(|&at| &routes[at]).filter(|route| route.may_seem_new()).collect();
    if !uncertain.is_empty() {
        uncertain
            .iter()
            .for_each(|route| ledger.edit_table(&route.record, |record| record.incarnation.clear()));
        ledger.commit(&mut **target, Durability::Accepted)?;
    }
    created.into_iter().try_for_each(|at| build_indexes(&mut **target, ledger, &mut routes[at]))
}

/// Adds their indexes, and commits the tables as live.
pub fn go_live(session: &mut Session<'_>, tables: &[usize], advanced: &mut bool) -> Result<()> {
    add_indexes(session, tables)?;
    set_live(session, tables, advanced)
}

pub fn set_live(session: &mut Session<'_>, tables: &[usize], advanced: &mut bool) -> Result<()> {
    let Session { ledger, routes, link, .. } = &mut *session;
    for &at in tables {
        let route = &mut routes[at];
        let rows = link.tables.lock()[at].rows_copied;
        ledger.edit_table(&route.record, |record| {
            (record.state, record.cause, record.rows_copied, record.drift) =
                (TableState::Live, None, rows, 0);
            record.is_remade = false;
        });
        route.action = Action::Follow;
    }
    session.commit_durably()?;
    for &at in tables.iter().filter(|_| !session.ledger.is_scratch) {
        let table = &mut session.link.tables.lock()[at];
        table.state = TableState::Live;
        session.link.health.count(|counts| counts.rows_copied += table.rows_copied);
        table.log_copied(session.link.name());
    }
    *advanced = true;
    Ok(())
}

fn build_indexes(target: &mut dyn Target, ledger: &mut Ledger, route: &mut Route) -> Result<()> {
    let blueprint = route.design(target)?;
    target.execute(&blueprint.finish).map_err(|error| error.in_table(&route.table.name))?;
    if route.may_seem_new()
        && let Some(table) = target.describe_one(&route.table.name)?
    {
        ledger.edit_table(&route.record, |record| record.incarnation = table.incarnation);
    }
    route.table.indexes = blueprint.table.indexes;
    Ok(())
}

/// Commits now and then, so that a restart keeps most of what was loaded. A loader cannot end in the
/// middle of a read, so the rows are read on a thread of their own.
fn load_in_pieces(
    target: &mut dyn Target,
    handle: usize,
    format: Format,
    read: impl FnOnce(&mut dyn FnMut(&RowBlock) -> Result<()>) -> Result<()> + Send,
) -> Result<()> {
    let mut write = |blocks: &Receiver<RowBlock>| loop {
        let (mut loader, mut bytes) = (target.load(handle, format)?, 0);
        while bytes < PIECE_BYTES {
            let Ok(block) = blocks.recv() else { return loader.finish() };
            loader.write(&block)?;
            bytes += block.byte_count();
        }
        loader.finish()?;
        target.commit_rows()?;
    };
    let failure = &OnceLock::<Error>::new();
    std::thread::scope(|threads| {
        let (send, blocks) = sync_channel(2);
        let failed = |_| failure.get().expect("only a failure ends the writing early").clone();
        let reader = threads.spawn(move || read(&mut |rows| send.send(rows.clone()).map_err(failed)));
        let written = write(&blocks).inspect_err(|error| _ = failure.set(error.clone()));
        drop(blocks);
        written.and(reader.join().expect("reading does not panic"))
    })
}

impl Route {
    /// Where a table cannot be told from another for certain, its own DDL may make it seem another.
    pub(super) fn may_seem_new(&self) -> bool {
        !self.table.incarnation.contains('/')
    }
}

impl Copier<'_> {
    /// The tables that hold rows or are tied to others, parents first. Emptying a parent may cascade, so its children are among them.
    fn tied_tables(&self, bindings: &[Binding]) -> Vec<usize> {
        let is_tied = |at: usize| !bindings[at].parents.is_empty() || !bindings[at].children.is_empty();
        let is_live = |name: &TableName| {
            self.routes.iter().any(|route| route.table.name == *name && route.action == Action::Follow)
        };
        let may_be_emptied = |&at: &usize| match self.routes[at].action {
            Action::Refill => bindings[at].children.iter().any(is_live),
            ref action => *action == Action::Replace,
        };
        let mut emptied: Vec<usize> = (0..bindings.len()).filter(may_be_emptied).collect();
        let mut next = 0;
        while let Some(&parent) = emptied.get(next) {
            for child in &bindings[parent].children {
                let at = self.routes.iter().position(|route| route.table.name == *child);
                emptied.extend(at.filter(|at| !emptied.contains(at)));
            }
            next += 1;
        }
        let tables: Vec<_> =
            self.routes.iter().zip(bindings).map(|(route, binding)| (&route.table.name, binding)).collect();
        let belongs =
            |&at: &usize| emptied.contains(&at) || self.routes[at].action != Action::Follow && is_tied(at);
        parents_first(&tables).into_iter().filter(belongs).collect()
    }

    /// Calls `loaded` for each table whose rows are in. The last of them may be in the open transaction.
    fn load_tables(
        &self,
        session: &mut Session<'_>,
        bindings: &[Binding],
        ranges: &[(usize, Range)],
        mut loaded: impl FnMut(&mut Session<'_>, usize) -> Result<()>,
    ) -> Result<()> {
        if ranges.len() > 1 && self.subscription.connectors()?[1].traits().parallel_writes {
            let claimant = session.target.claimant()?;
            return self.load_in_parallel(claimant, ranges, |at| loaded(session, at));
        }
        ranges.chunk_by(|a, b| a.0 == b.0).try_for_each(|table| {
            let at = table[0].0;
            self.load(&mut *session.target, at, &bindings[at], Range::ALL, Manner::Resumable)?;
            loaded(session, at)
        })
    }

    /// Calls `loaded` on this thread for each table whose last range is in.
    fn load_in_parallel(
        &self,
        claimant: u64,
        ranges: &[(usize, Range)],
        mut loaded: impl FnMut(usize) -> Result<()>,
    ) -> Result<()> {
        let loaders = LOADERS.min(ranges.len());
        let mut ranges_left = vec![0; self.routes.len()];
        ranges.iter().for_each(|&(at, _)| ranges_left[at] += 1);
        let (next, (done, outcomes)) = (AtomicUsize::new(0), channel());
        std::thread::scope(|threads| {
            for _ in 0..loaders {
                let (done, next) = (done.clone(), &next);
                threads.spawn(move || {
                    let claimed = std::iter::from_fn(|| ranges.get(next.fetch_add(1, Ordering::Relaxed)..));
                    let report = |outcome| drop(done.send(outcome));
                    self.load_ranges(claimant, claimed, |at| report(Ok(at)))
                        .unwrap_or_else(|error| report(Err(error)));
                });
            }
            drop(done);
            let outcome = outcomes.iter().try_for_each(|outcome| {
                let at = outcome?;
                ranges_left[at] -= 1;
                if ranges_left[at] == 0 { loaded(at) } else { Ok(()) }
            });
            self.abandoned.store(outcome.is_err(), Ordering::Relaxed);
            outcome
        })
    }

    /// Loads the first range of each list that it claims. The rest are those that nobody had claimed by then.
    fn load_ranges<'r>(
        &self,
        claimant: u64,
        claimed: impl Iterator<Item = &'r [(usize, Range)]>,
        loaded: impl Fn(usize),
    ) -> Result<()> {
        let mut target = self.subscription.open_helper(self.link, claimant)?;
        let mut bound = HashMap::new();
        for ranges in claimed {
            let Some(&(at, range)) = ranges.first() else { break };
            if !bound.contains_key(&at) {
                if !bound.is_empty() {
                    // A connection forgets nothing that it has bound.
                    drop(target);
                    target = self.subscription.open_helper(self.link, claimant)?;
                }
                let tables: Vec<usize> =
                    ranges.chunk_by(|a, b| a.0 == b.0).take(BOUND_AHEAD).map(|it| it[0].0).collect();
                let bindings = bind(&mut *target, tables.iter().map(|&at| &self.routes[at]))?;
                bound = tables.into_iter().zip(bindings).collect();
            }
            self.load(&mut *target, at, &bound[&at], range, Manner::Resumable)?;
            target.commit_rows()?;
            loaded(at);
        }
        Ok(())
    }

    fn load(
        &self,
        target: &mut dyn Target,
        at: usize,
        binding: &Binding,
        range: Range,
        manner: Manner,
    ) -> Result<()> {
        let route = &self.routes[at];
        self.link.tables.lock()[at].state = TableState::Copying;
        let loaded = self.loaded.get(&at).filter(|_| manner == Manner::Resumable);
        let dumps = self.subscription.connectors()?[0].traits().change_tables.is_none();
        let takes_dump = dumps && route.mapping.is_identity && binding.takes_dump && loaded.is_none();
        let format = if takes_dump { Format::Dump } else { Format::Cells };
        let read = |write: &mut dyn FnMut(&RowBlock) -> Result<()>| {
            let mut absent = RowBlock::default();
            self.read(route, range, format, |rows| {
                loaded.inspect(|loaded| loaded.absent(rows, &mut absent));
                write(if loaded.is_some() { &absent } else { rows })?;
                self.link.tables.lock()[at].rows_copied += rows.row_count() as u64;
                Ok(())
            })
        };
        let outcome = if manner == Manner::Resumable && range == Range::ALL {
            load_in_pieces(target, binding.handle, format, read)
        } else {
            target.load(binding.handle, format).and_then(|mut loader| {
                read(&mut |rows| loader.write(rows))?;
                loader.finish()
            })
        };
        match outcome {
            // A row that the source has since given up may hold the value. The merge that follows writes the rest.
            Err(error) if loaded.is_some() && error.kind() == ErrorKind::Duplicate => target.rollback(),
            // Without its parents, which a rollback takes away, every row would be refused.
            Err(error)
                if is_refusal(&error) && error.kind() != ErrorKind::Reference && error.table().is_none() =>
            {
                let located = self
                    .find_refused_row(target, route, binding, range, error.kind())
                    .err()
                    .filter(|located| located.table().is_some());
                Err(located.unwrap_or(error).in_table(&route.table.name))
            }
            outcome => outcome.map_err(|error| error.in_table(&route.table.name)),
        }
    }

    /// Hands `take` the range's rows in the target's terms.
    fn read(
        &self,
        route: &Route,
        range: Range,
        format: Format,
        mut take: impl FnMut(&RowBlock) -> Result<()>,
    ) -> Result<()> {
        let (source, mut converted) = (&route.source.captured, RowBlock::default());
        self.link.on_source(self.snapshot.read(
            &source.table.name,
            &source.layout,
            range,
            format,
            &mut |rows| {
                self.subscription.project.lets_run(self.subscription.name)?;
                if self.abandoned.load(Ordering::Relaxed) || self.given_up.requested() {
                    return Err(Error::new(ErrorKind::Stopped, "another part of the copy failed"));
                }
                if route.mapping.is_identity {
                    return self.subscription.on_target(take(rows));
                }
                converted.clear();
                let conversion = route.mapping.map_rows(rows, &self.context, &mut converted);
                self.subscription.on_target(
                    conversion
                        .map_err(|error| error.in_table(&route.table.name))
                        .and_then(|()| take(&converted)),
                )
            },
        ))
    }

    /// A bulk load does not say which row it failed on. Inserts the rows again, never to be
    /// committed, and fails with the key of the first that is refused in the same way.
    fn find_refused_row(
        &self,
        target: &mut dyn Target,
        route: &Route,
        binding: &Binding,
        range: Range,
        kind: ErrorKind,
    ) -> Result<()> {
        target.rollback()?;
        if range == Range::ALL || route.action == Action::Refill {
            target.attempt(&[Step { handle: binding.handle, operation: Operation::Clear, changes: &[] }])?;
        }
        let mut insert = |changes: &[Change<'_>]| match target.attempt(&[Step {
            handle: binding.handle,
            operation: Operation::Insert,
            changes,
        }]) {
            Err(error) if is_refusal(&error) => {
                target.undo().and(if error.kind() == kind { Err(error) } else { Ok(()) })
            }
            outcome => outcome.map(drop),
        };
        self.read(route, range, Format::Cells, |rows| {
            let changes: Vec<Change<'_>> = rows.rows().map(|new| Change::Insert { new }).collect();
            insert(&changes).or_else(|_| {
                changes.iter().try_for_each(|&change| {
                    insert(&[change]).map_err(|error| {
                        locate(error, route, route.mapping.show_target_key(change.subject()))
                    })
                })
            })
        })
    }
}
