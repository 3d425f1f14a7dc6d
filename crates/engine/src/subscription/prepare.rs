//! Reading batches of the change log, and getting them ready to be written. Nothing here touches
//! the target, so the next batch can be prepared while it works on the one before.

use std::collections::{BTreeSet, HashMap};
use std::mem::take;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bumpalo::Bump;
use wakeline_core::{Change, Context, Offset, Position, Registration, Result, Row, Sequence, TableName};
use wakeline_log::{Batch, Checkpoint, Entry, Limit, LogReader};

use super::apply::Halt;
use super::cascade::{Cascades, Pending};
use super::ccd::{Numberer, Numbering, Stamp};
use super::evolve::{self, Routed};
use super::mapping::CountedRule;
use super::plan::{Action, Route};
use super::quarantine::{Origin, Policy};
use super::session::Session;
use super::write::{Arrangement, Item, Run};
use crate::capture::out_of_step;

const PARTIAL: &str = "a change was logged without its whole row";

/// A part of a batch, in the target's terms.
pub enum Piece<'a> {
    Write(Run<'a>),
    /// The routes whose tables one statement emptied.
    Clear(Vec<usize>),
    /// The route of a CCD table whose source was emptied, and the stamp of the first row that says so.
    Truncate(usize, Stamp),
    Cascade(Pending<'a>),
    /// A route, one of its rules, and how often the batch used that.
    Uses(usize, usize, u64),
    /// With the last numbers that the pieces before it have given to CCD rows.
    Commit(Checkpoint, Numbering),
    Halt(Halt),
}

/// What a batch's pieces borrow from.
pub struct Stock {
    batch: Batch,
    arena: Bump,
    arrangement: Arc<Arrangement>,
}

type Pieces<'a> = Result<Vec<Piece<'a>>>;

self_cell::self_cell!(
    pub struct Prepared {
        owner: Stock,
        #[covariant]
        dependent: Pieces,
    }
);

impl Prepared {
    /// Fails if a change could not be mapped.
    pub fn pieces(&self) -> Result<&[Piece<'_>]> {
        self.borrow_dependent().as_deref().map_err(Clone::clone)
    }

    /// `None` inside a transaction.
    pub fn end(&self) -> Option<&Checkpoint> {
        self.borrow_owner().batch.end()
    }
}

pub struct Preparer {
    reader: LogReader,
    limit: Limit,
    /// With counts of their own, so that a commit records only the uses of rules that it carries.
    routes: Vec<Route>,
    cascades: Arc<Cascades>,
    routing: Routing,
    until: Option<Offset>,
    /// The last commit read.
    last: Sequence,
    /// One for each route.
    policies: Vec<Policy>,
    /// How many items there have been.
    ordinal: u64,
    numberer: Numberer,
    commit_count: Option<NonZeroU32>,
    /// The transactions with changes for the routes since the target's last commit, and whether the open one has any.
    uncommitted: u32,
    is_concerned: bool,
    spare: (Batch, Bump),
}

/// The live routes of each registration version, found by its address.
#[derive(Default)]
struct Routing {
    known: foldhash::HashMap<usize, (Arc<Registration>, Routed)>,
    by_table: HashMap<TableName, Vec<usize>>,
}

impl Preparer {
    /// Starts at the session's place. Changes beyond `until` are left out.
    pub fn new(
        session: &Session<'_>,
        limit: Limit,
        cascades: Arc<Cascades>,
        until: Option<Offset>,
    ) -> Result<Self> {
        let Session { subscription, link, ledger, routes, .. } = session;
        let start = ledger.checkpoint();
        let mut routing = Routing::default();
        for (at, route) in routes.iter().enumerate().filter(|(_, route)| route.action == Action::Follow) {
            let earlier = route.source.history.versions.iter().map(|version| &version.table);
            for name in BTreeSet::from_iter(earlier.chain([&route.source.captured.table.name])) {
                routing.by_table.entry(name.clone()).or_default().push(at);
            }
        }
        let mut routes = routes.to_vec();
        for Route { mapping, .. } in &mut routes {
            mapping.rules = mapping.rules.iter().map(CountedRule::unused).collect();
        }
        Ok(Self {
            reader: link.log().reader(start.position.offset)?,
            limit,
            policies: routes.iter().map(|route| subscription.policy(route, ledger)).collect(),
            ordinal: 0,
            routes,
            cascades,
            routing,
            until,
            last: start.sequence,
            numberer: Numberer::new(ledger.numbering.unwrap_or_default()),
            commit_count: subscription.spec.commit_count,
            uncommitted: 0,
            is_concerned: false,
            spare: Default::default(),
        })
    }

    /// `None` if the log holds nothing more for now.
    pub fn next(&mut self, arrangement: Arc<Arrangement>) -> Result<Option<Prepared>> {
        if !self.reader.read(&mut self.spare.0, self.limit)? {
            return Ok(None);
        }
        let (batch, mut arena) = take(&mut self.spare);
        arena.reset();
        let prepared = Prepared::new(Stock { batch, arena, arrangement }, |stock| self.divide(stock));
        self.last = prepared.end().map_or(self.last, |end| end.sequence);
        Ok(Some(prepared))
    }

    /// Whether a batch is so large that more is likely to be waiting.
    pub fn is_large(&self, prepared: &Prepared) -> bool {
        let batch = &prepared.borrow_owner().batch;
        batch.bytes() > self.limit.bytes / 16 || batch.change_count() > self.limit.changes / 16
    }

    /// Keeps a written batch's memory for the next.
    pub fn recycle(&mut self, prepared: Prepared) {
        let Stock { batch, arena, .. } = prepared.into_owner();
        self.spare = (batch, arena);
    }

    pub fn shrink(&mut self) {
        self.spare = Default::default();
    }

    fn divide<'a>(&mut self, stock: &'a Stock) -> Pieces<'a> {
        if self.numberer.reading.is_none() {
            let first = stock.batch.entries().find_map(|entry| match entry {
                Ok(Entry::Commit { sequence, .. }) => {
                    Some(Sequence { counter: sequence.counter - 1, ..sequence })
                }
                _ => None,
            });
            self.numberer.pass(first.unwrap_or(self.reader.passed().sequence));
        }
        let start = (self.numberer, self.uncommitted, self.is_concerned);
        let (mut divider, halt) = self.divide_until(stock, None)?;
        let Some(halt) = halt else { return Ok(divider.pieces) };
        // No new copy could give a history the transactions that came before the halt.
        if divider.transaction > 0 && self.routes.iter().any(|route| route.mapping.ccd.is_some()) {
            (self.numberer, self.uncommitted, self.is_concerned) = start;
            self.routes
                .iter()
                .flat_map(|route| &*route.mapping.rules)
                .for_each(|rule| rule.uses.store(0, Relaxed));
            divider = self.divide_until(stock, Some(divider.transaction))?.0;
        } else {
            divider.pieces.clear();
        }
        divider.pieces.push(Piece::Halt(halt));
        Ok(divider.pieces)
    }

    /// Goes through the batch, or so many of its `transactions`, unless something halts it.
    fn divide_until<'a>(
        &mut self,
        stock: &'a Stock,
        transactions: Option<u32>,
    ) -> Result<(Divider<'a>, Option<Halt>)> {
        let mut divider = Divider::new(stock);
        for entry in stock.batch.entries() {
            let halt = match entry? {
                Entry::Context(next) if self.until.is_some_and(|until| next.offset > until) => break,
                Entry::Context(next) => {
                    divider.context = next;
                    None
                }
                Entry::Commit { sequence, offset, proof, time } => {
                    self.pass(&mut divider, sequence)?;
                    let is_last = transactions == Some(divider.transaction);
                    if is_last || self.is_commit_due(stock, sequence) {
                        let position = Position { offset, proof: proof.into() };
                        self.finish(&mut divider, Some(Checkpoint { sequence, position, time }));
                    }
                    if is_last {
                        return Ok((divider, None));
                    }
                    None
                }
                Entry::Change(registration, change) => self.add_change(&mut divider, registration, change)?,
                Entry::Truncate(registrations) => {
                    self.add_truncate(&mut divider, &registrations);
                    None
                }
                Entry::Interruption(registration, cause) => self
                    .routing
                    .takers(registration, &self.routes)
                    .next()
                    .map(|at| void(&self.routes[at], cause)),
            };
            if halt.is_some() {
                return Ok((divider, halt));
            }
        }
        self.finish(&mut divider, stock.batch.end().cloned());
        Ok((divider, None))
    }

    #[inline]
    fn pass(&mut self, divider: &mut Divider<'_>, commit: Sequence) -> Result<()> {
        divider.transaction += 1;
        let is_numbered_alike = commit.epoch == self.last.epoch && self.last.counter > 0;
        if is_numbered_alike && commit.counter != self.last.counter + u64::from(divider.transaction) {
            return Err(out_of_step());
        }
        self.numberer.pass(commit);
        self.uncommitted += u32::from(take(&mut self.is_concerned));
        Ok(())
    }

    /// Whether `commit_count` calls for a commit of the target before the batch's end.
    #[inline]
    fn is_commit_due(&self, stock: &Stock, commit: Sequence) -> bool {
        self.commit_count.is_some_and(|most| self.uncommitted >= most.get())
            && stock.batch.end().is_some_and(|end| end.sequence != commit)
    }

    /// Rounds off the pieces so far, with a commit of the target if they end at one of the source.
    fn finish(&mut self, divider: &mut Divider<'_>, end: Option<Checkpoint>) {
        divider.cut();
        for (at, route) in self.routes.iter().enumerate() {
            let uses = route.mapping.rules.iter().map(|rule| rule.uses.swap(0, Relaxed)).enumerate();
            divider.pieces.extend(uses.map(|(rule, uses)| Piece::Uses(at, rule, uses)));
        }
        if let Some(end) = end {
            self.uncommitted = 0;
            divider.pieces.push(Piece::Commit(end, self.numberer.last));
        }
    }

    #[inline]
    fn add_change<'a>(
        &mut self,
        divider: &mut Divider<'a>,
        registration: &Arc<Registration>,
        change: Change<'a>,
    ) -> Result<Option<Halt>> {
        let Self { routes, cascades, routing, numberer, policies, ordinal, .. } = self;
        let (found, upgrade) = match routing.of(registration, routes) {
            Ok(found) => found,
            Err((route, cause)) => return Ok(Some(void(&routes[*route], cause))),
        };
        let Some(&first) = found.first() else { return Ok(None) };
        self.is_concerned = true;
        let change = match upgrade {
            None => change,
            Some(upgrade) => change.try_map(|row| {
                divider.scratch.clear();
                upgrade.append(row, &mut divider.scratch);
                Result::<_>::Ok(Row(divider.stock.arena.alloc_slice_copy(&divider.scratch)))
            })?,
        };
        if cascades.must_precede(&divider.pending, first, change) {
            divider.cut();
        }
        let Divider { stock, items, pending, transaction, context, scratch, .. } = divider;
        let mut stamp = None;
        for &at in found {
            let route @ Route { mapping, table, .. } = &routes[at];
            let mapped = mapping.map_change(change, context, &stock.arena, scratch);
            let (time, number) = (context.time, context.transaction);
            let origin = Origin { ordinal: *ordinal, change, time, transaction: number, misfit: None };
            *ordinal += 1;
            let item = origin.item(at, *transaction, mapped, policies[at], &stock.arena);
            match (item.map_err(|error| error.in_table(&table.name))?, &mapping.ccd) {
                (None, _) => {}
                (Some(item), None) => items.push(item),
                (Some(item), Some(ccd)) if !ccd.can_record(item.change) => {
                    return Ok(Some(void(route, PARTIAL)));
                }
                (Some(item), Some(ccd)) => {
                    let mut next = *stamp.get_or_insert_with(|| numberer.stamp(context));
                    let add = |change| items.push(Item { change, ..item });
                    ccd.record(item.change, &mut next, (&stock.arena, scratch), add).map_err(|error| {
                        error.in_table(&table.name).at_key(mapping.show_source_key(change.subject()))
                    })?;
                    numberer.used(next);
                }
            }
        }
        cascades
            .note(pending, first, change, context)
            .map_err(|error| error.in_table(&routes[first].table.name))?;
        Ok(None)
    }

    fn add_truncate(&mut self, divider: &mut Divider<'_>, registrations: &[&Arc<Registration>]) {
        let emptied = registrations.iter().flat_map(|it| self.routing.takers(it, &self.routes));
        let (histories, copies): (Vec<usize>, Vec<usize>) =
            emptied.partition(|&route| self.routes[route].mapping.ccd.is_some());
        if histories.is_empty() && copies.is_empty() {
            return;
        }
        self.is_concerned = true;
        divider.cut();
        divider.pieces.extend((!copies.is_empty()).then_some(Piece::Clear(copies)));
        for route in histories {
            divider.pieces.push(Piece::Truncate(route, self.numberer.reserve(&divider.context)));
        }
    }
}

fn void(route: &Route, cause: &str) -> Halt {
    Halt::Void { record: route.record.clone(), cause: cause.into() }
}

struct Divider<'a> {
    stock: &'a Stock,
    pieces: Vec<Piece<'a>>,
    items: Vec<Item<'a>>,
    pending: Pending<'a>,
    /// How many commits of the batch have been passed.
    transaction: u32,
    context: Context<'a>,
    scratch: Vec<u8>,
}

impl<'a> Divider<'a> {
    fn new(stock: &'a Stock) -> Self {
        let (pieces, pending, transaction, context, scratch) = Default::default();
        let items = Vec::with_capacity(stock.batch.change_count());
        Self { stock, pieces, items, pending, transaction, context, scratch }
    }

    /// Ends the present run of changes. Nothing folds across the cut.
    fn cut(&mut self) {
        let Stock { arena, arrangement, .. } = self.stock;
        if !self.items.is_empty() {
            self.pieces.push(Piece::Write(arrangement.run(take(&mut self.items), arena)));
        }
        if !self.pending.is_empty() {
            self.pieces.push(Piece::Cascade(take(&mut self.pending)));
        }
    }
}

impl Routing {
    fn takers(&self, registration: &Registration, routes: &[Route]) -> impl Iterator<Item = usize> {
        let named = self.by_table.get(&registration.table).into_iter().flatten().copied();
        named.filter(|&at| evolve::takes(&routes[at], registration))
    }

    #[inline]
    fn of(&mut self, registration: &Arc<Registration>, routes: &[Route]) -> &Routed {
        let entry = self.known.entry(Arc::as_ptr(registration).addr()).or_insert_with(|| {
            let named = self.by_table.get(&registration.table).map_or(&[][..], Vec::as_slice);
            (registration.clone(), evolve::route(registration, named, routes))
        });
        &entry.1
    }
}
