//! Writing a run of changes into the target's open transaction.
//!
//! Replaying the changes one by one, in order, defines the result. Everything faster is an attempt:
//! it stands only if the target takes it and every statement touches exactly the rows it should,
//! and is undone otherwise. The attempts go from the cheapest to the most faithful:
//!
//! 1. everything folded, and written in sets;
//! 2. each group of tables that foreign keys tie together on its own, in other orders;
//! 3. ordered replay, pipelined, in slices of whole transactions;
//! 4. each transaction of a slice that failed, folded, since the source may have checked a
//!    constraint only at the end of a statement;
//! 5. one change at a time, which mends drift or names the row that the target refuses.
//!
//! A CCD table's changes come as its finished rows: to be appended or, where it is condensed, to stand
//! for their keys.

mod careful;
mod script;

use std::collections::HashMap;
use std::sync::Arc;

use bumpalo::Bump;
use wakeline_core::contract::{Binding, Operation, Step, Target};
use wakeline_core::{Change, Error, ErrorKind, Result, TableName};

use super::plan::{Action, Route, bind};
use super::quarantine::{Origin, Quarantine};
pub use careful::locate;
use script::{Script, Tactic};

/// The changes in one pipelined piece of ordered replay, unless a transaction is longer.
const SLICE: usize = 256;
const LONGEST_SLICE: usize = 8192;
/// How many runs a group keeps a slower tactic before it tries the fastest again.
const TACTIC_LIFETIME: u32 = 50;

/// A change in the target's terms.
#[derive(Clone, Copy)]
pub struct Item<'a> {
    pub route: u32,
    /// Equal for the changes of one source transaction.
    pub transaction: u32,
    pub change: Change<'a>,
    /// Set if it may have to be set aside.
    pub origin: Option<&'a Origin<'a>>,
}

/// What was done to one route since the last commit.
#[derive(Default)]
pub struct Tally {
    pub route: usize,
    pub changes: u64,
    pub drift: u64,
    pub first_drift: Option<String>,
}

pub struct Writer {
    arrangement: Arc<Arrangement>,
    groups: Vec<Group>,
    tallies: foldhash::HashMap<usize, Tally>,
    /// Without one, a change that the target refuses is an error.
    pub quarantine: Option<Quarantine>,
}

/// How changes are arranged for their first attempt.
#[derive(Clone)]
pub struct Arrangement {
    /// One for each route; those that are not live are never written.
    lanes: Arc<[Lane]>,
    /// One for each group.
    tactics: Vec<Tactic>,
}

/// Changes, and their first attempt.
pub struct Run<'a> {
    items: Vec<Item<'a>>,
    script: Script<'a>,
    arrangement: &'a Arrangement,
}

impl Arrangement {
    pub fn run<'a>(&'a self, items: Vec<Item<'a>>, arena: &'a Bump) -> Run<'a> {
        // A run with a change that could not be mapped is arranged anew without it.
        let is_mapped = items.iter().all(|item| item.origin.is_none_or(|origin| origin.misfit.is_none()));
        let script =
            is_mapped.then(|| Script::folded(&self.lanes, &items, |group| self.tactics[group], arena));
        Run { script: script.unwrap_or_default(), items, arrangement: self }
    }
}

#[derive(Default)]
struct Lane {
    binding: Binding,
    group: usize,
    /// Parents come before their children.
    rank: usize,
    key: Vec<usize>,
    keeping: Keeping,
    /// Whether it mirrors a source whose changes do not tell which keys have a row.
    is_net: bool,
    /// Whether an update may be written as a delete and an insert without anyone noticing.
    splits_updates: bool,
    /// The columns that a unique or exclusion constraint other than the key reads.
    guarded: Vec<usize>,
}

/// What a table does with its changes.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Keeping {
    #[default]
    Mirror,
    /// They are all inserts, and none folds into another.
    Append,
    /// Each is a whole row that is to stand for its key, whether or not that has one.
    Latest,
}

/// Tables whose writes must keep an order among themselves.
#[derive(Clone, Copy, Default)]
struct Group {
    runs_left: u32,
    has_references: bool,
    has_guards: bool,
    /// Whether it is one table whose rows may be overwritten by a delete and an insert.
    may_overwrite: bool,
}

/// The order in which tables can be filled: each after the parents that it refers to, as far as there is no cycle.
pub fn parents_first(tables: &[(&TableName, &Binding)]) -> Vec<usize> {
    let index: HashMap<&TableName, usize> =
        tables.iter().enumerate().map(|(at, (name, _))| (*name, at)).collect();
    let (mut order, mut seen) = (Vec::new(), vec![false; tables.len()]);
    let mut stack: Vec<(usize, bool)> = (0..tables.len()).rev().map(|at| (at, false)).collect();
    while let Some((at, parents_done)) = stack.pop() {
        if parents_done {
            order.push(at);
        } else if !std::mem::replace(&mut seen[at], true) {
            stack.push((at, true));
            stack.extend(tables[at].1.parents.iter().filter_map(|parent| Some((*index.get(parent)?, false))));
        }
    }
    order
}

impl Writer {
    pub fn new(target: &mut dyn Target, routes: &[Route]) -> Result<Self> {
        let mut lanes = Vec::new();
        let mut bindings =
            bind(target, routes.iter().filter(|route| route.action == Action::Follow))?.into_iter();
        for route in routes {
            lanes.push(if route.action == Action::Follow {
                Lane::new(bindings.next().expect("each live route has one"), route)
            } else {
                Lane { binding: Binding { handle: usize::MAX, ..Binding::default() }, ..Lane::default() }
            });
        }
        let tables: Vec<_> =
            routes.iter().zip(&lanes).map(|(route, lane)| (&route.table.name, &lane.binding)).collect();
        let order = parents_first(&tables);
        // Group 0 holds all tables that foreign keys or triggers may tie together. Any other has a group to itself.
        let mut groups = vec![Group { has_references: true, ..Group::default() }];
        for (rank, at) in order.into_iter().enumerate() {
            let lane = &mut lanes[at];
            if lane.binding.parents.is_empty()
                && lane.binding.children.is_empty()
                && !lane.binding.fires_triggers
            {
                lane.group = groups.len();
                let may_overwrite = lane.keeping == Keeping::Latest && lane.splits_updates;
                groups.push(Group { may_overwrite, ..Group::default() });
            }
            lane.rank = rank;
            groups[lane.group].has_guards |= !lane.guarded.is_empty();
        }
        let arrangement =
            Arrangement { lanes: lanes.into(), tactics: vec![Tactic::default(); groups.len()] }.into();
        Ok(Self { arrangement, groups, tallies: foldhash::HashMap::default(), quarantine: None })
    }

    pub fn arrangement(&self) -> Arc<Arrangement> {
        self.arrangement.clone()
    }

    pub fn binding(&self, route: usize) -> &Binding {
        &self.lanes()[route].binding
    }

    /// Whether an update of the route's table may be written as a delete and an insert.
    pub fn splits_updates(&self, route: usize) -> bool {
        self.lanes()[route].splits_updates
    }

    /// The items that need not be set aside, unless those are all.
    fn sift<'a>(&mut self, routes: &[Route], items: &[Item<'a>]) -> Result<Option<Vec<Item<'a>>>> {
        self.quarantine.as_mut().map_or(Ok(None), |quarantine| quarantine.sift(routes, items))
    }

    fn lanes(&self) -> &[Lane] {
        &self.arrangement.lanes
    }

    /// Those that can make a difference to a group, its present one first.
    fn tactics(&self, group: usize) -> impl Iterator<Item = Tactic> + use<> {
        let (present, Group { has_guards, has_references, may_overwrite, .. }) =
            (self.arrangement.tactics[group], self.groups[group]);
        let all = [(false, false), (true, false), (false, true), (true, true)]
            .map(|(stepwise, deletes_last)| Tactic { stepwise, deletes_last, overwrites: false });
        let all =
            all.into_iter().chain(may_overwrite.then(|| Tactic { overwrites: true, ..Tactic::default() }));
        let helps = move |tactic: &Tactic| {
            (has_guards || !tactic.stepwise) && (has_references || !tactic.deletes_last)
        };
        std::iter::once(present).chain(all.filter(move |tactic| *tactic != present && helps(tactic)))
    }

    fn adopt(&mut self, group: usize, tactic: Tactic) {
        self.groups[group].runs_left = TACTIC_LIFETIME;
        if self.arrangement.tactics[group] != tactic {
            Arc::make_mut(&mut self.arrangement).tactics[group] = tactic;
        }
    }

    fn age_tactics(&mut self) {
        for group in 0..self.groups.len() {
            self.groups[group].runs_left = self.groups[group].runs_left.saturating_sub(1);
            if self.groups[group].runs_left == 0 {
                self.adopt(
                    group,
                    Tactic { stepwise: false, overwrites: false, ..self.arrangement.tactics[group] },
                );
            }
        }
    }

    pub fn take_tallies(&mut self) -> Vec<Tally> {
        self.tallies.drain().map(|(_, tally)| tally).collect()
    }

    fn tally(&mut self, route: usize) -> &mut Tally {
        self.tallies.entry(route).or_insert_with(|| Tally { route, ..Tally::default() })
    }

    pub fn clear(&mut self, target: &mut dyn Target, mut routes: Vec<usize>) -> Result<()> {
        routes.sort_by_key(|&route| std::cmp::Reverse(self.lanes()[route].rank));
        let step = |&route: &usize| Step {
            handle: self.lanes()[route].binding.handle,
            operation: Operation::Clear,
            changes: &[],
        };
        target.attempt(&routes.iter().map(step).collect::<Vec<_>>()).map(drop)
    }

    /// For changes that no preparer has arranged.
    pub fn write_items(
        &mut self,
        target: &mut dyn Target,
        routes: &[Route],
        items: Vec<Item<'_>>,
    ) -> Result<()> {
        if items.is_empty() {
            return Ok(());
        }
        let (arrangement, arena) = (self.arrangement(), Bump::new());
        self.write(target, routes, &arrangement.run(items, &arena))
    }

    /// The first attempt alone. Unless it stands, nothing is written.
    pub fn write_folded(&self, target: &mut dyn Target, items: &[Item<'_>]) -> Result<bool> {
        self.try_folded(target, items, |_| Tactic::default())
    }

    pub fn write(&mut self, target: &mut dyn Target, routes: &[Route], run: &Run<'_>) -> Result<()> {
        let Run { items, script, arrangement } = run;
        if let Some(rest) = self.sift(routes, items)? {
            return self.write_items(target, routes, rest);
        }
        for run in items.chunk_by(|a, b| a.route == b.route) {
            self.tally(run[0].route as usize).changes += run.len() as u64;
        }
        let stands = if std::ptr::eq(*arrangement, &*self.arrangement) {
            self.stands(target, script)?
        } else {
            self.try_folded(target, items, |group| self.arrangement.tactics[group])?
        };
        if stands {
            if items.len() > SLICE {
                self.age_tactics();
            }
            return Ok(());
        }
        let mut items = items.to_vec();
        items.sort_by_key(|item| self.lanes()[item.route as usize].group);
        let group_of: Vec<usize> = self.lanes().iter().map(|lane| lane.group).collect();
        let groups: Vec<_> =
            items.chunk_by(|a, b| group_of[a.route as usize] == group_of[b.route as usize]).collect();
        groups.iter().try_for_each(|items| self.write_group(target, routes, items, groups.len() == 1))
    }

    fn write_group(
        &mut self,
        target: &mut dyn Target,
        routes: &[Route],
        items: &[Item<'_>],
        has_failed: bool,
    ) -> Result<()> {
        let at = self.lanes()[items[0].route as usize].group;
        let group = self.groups[at];
        for tactic in self.tactics(at).skip(usize::from(has_failed)) {
            if self.try_folded(target, items, |_| tactic)? {
                self.adopt(at, tactic);
                return Ok(());
            }
        }
        let mut rest = items;
        while !rest.is_empty() {
            let ends_transaction = |&end: &usize| rest[end - 1].transaction != rest[end].transaction;
            // A foreign key may hold only once its transaction is complete.
            let longest = if group.has_references { rest.len() } else { rest.len().min(LONGEST_SLICE) };
            let slice = rest
                .split_off(..(SLICE..longest).find(ends_transaction).unwrap_or(longest))
                .expect("it is no longer than the rest");
            let sifted = self.sift(routes, slice)?;
            let slice = sifted.as_deref().unwrap_or(slice);
            if !slice.is_empty() && !self.stands(target, &Script::ordered(self.lanes(), slice))? {
                slice
                    .chunk_by(|a, b| a.transaction == b.transaction)
                    .try_for_each(|items| self.write_transaction(target, routes, items))?;
            }
        }
        Ok(())
    }

    fn write_transaction(
        &mut self,
        target: &mut dyn Target,
        routes: &[Route],
        items: &[Item<'_>],
    ) -> Result<()> {
        let sifted = self.sift(routes, items)?;
        let items @ [first, ..] = sifted.as_deref().unwrap_or(items) else { return Ok(()) };
        for tactic in self.tactics(self.lanes()[first.route as usize].group) {
            if self.try_folded(target, items, |_| tactic)? {
                return Ok(());
            }
        }
        careful::write(self, target, routes, items)
    }

    fn try_folded(
        &self,
        target: &mut dyn Target,
        items: &[Item<'_>],
        tactic: impl Fn(usize) -> Tactic,
    ) -> Result<bool> {
        self.stands(target, &Script::folded(self.lanes(), items, tactic, &Bump::new()))
    }

    /// Attempts a script, and undoes it unless it did just what it should.
    fn stands(&self, target: &mut dyn Target, script: &Script<'_>) -> Result<bool> {
        let stands = match target.attempt(&script.steps()) {
            Ok(counts) => script.agrees_with(&counts),
            Err(error) if is_refusal(&error) => false,
            Err(error) => return Err(error),
        };
        if !stands {
            target.undo()?;
        }
        Ok(stands)
    }
}

/// Whether the target refused the rows, rather than failed.
pub fn is_refusal(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Duplicate | ErrorKind::Reference | ErrorKind::Data)
}

impl Lane {
    fn new(binding: Binding, route: &Route) -> Self {
        let layout = route.mapping.stored();
        let mut guards: Vec<&String> = route
            .table
            .indexes
            .iter()
            .filter(|index| index.exclusive)
            .flat_map(|index| &index.reads)
            .collect();
        guards.extend(&route.table.key);
        // A constraint on a computed column may rest on any other.
        let guards_all = guards
            .iter()
            .any(|name| route.table.column(name).is_some_and(|column| column.generated.is_some()));
        let is_guarded = |at: &usize| {
            !layout.key.contains(at) && (guards_all || guards.contains(&&layout.columns[*at].name))
        };
        Self {
            splits_updates: binding.children.is_empty()
                && !binding.fires_triggers
                && !route.mapping.has_own_columns,
            key: layout.key.clone(),
            is_net: route.source.captured.table.net_changes
                && route.mapping.ccd.is_none()
                && !layout.key.is_empty(),
            keeping: match &route.mapping.ccd {
                None => Keeping::Mirror,
                Some(ccd) if ccd.form.condensed => Keeping::Latest,
                Some(_) => Keeping::Append,
            },
            guarded: (0..layout.columns.len()).filter(is_guarded).collect(),
            binding,
            ..Self::default()
        }
    }
}
