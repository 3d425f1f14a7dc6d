//! The second half of a join: the donor's snapshot is taken in. Versions decide where they differ;
//! where they do not, only `prefer` can.

use std::collections::BTreeMap;

use bigdecimal::BigDecimal;
use bumpalo::Bump;
use wakeline_core::contract::{Format, Range, Snapshot};
use wakeline_core::{Error, ErrorKind, Layout, Offset, Result, Row, RowBlock, TableName};

use super::conflicts::Register;
use super::join::Joiner;
use super::legs::{Leg, bind};
use super::notes::{DirectionNote, Site};
use super::plan::{Plan, Route};
use super::resolve::{Asks, Attempt, Clash, Kind, Lane, Resolver, Rule, Side, State, Store, Task, Verdict};
use super::spill::Spill;
use super::version::{Mark, Stamp};
use crate::capture::Link;
use crate::cells::{self, Bytes};
use crate::status::TableState;
use crate::subscription::Spelling;

/// The most keys that are locked at once.
const BLOCK: usize = 8192;
const MOST_PUT_OFF: usize = 16 << 20;
pub const PREFER: &str =
    "make the rows equal, or say whose to keep with prefer = \"SERVER\" (--prefer SERVER)";

pub struct Merger<'a> {
    pub plan: &'a Plan,
    /// Of the direction from the donor.
    pub link: &'a Link<'a>,
    pub routes: Vec<&'a Route>,
    pub site: Site,
    inward: Vec<Leg>,
    pub resolver: Resolver,
    register: Register,
    pub donor: Site,
    pub outward: Vec<Leg>,
    pub donor_lanes: Vec<Lane>,
}

/// A key as the donor's snapshot has it.
struct Donation<'a> {
    table: usize,
    key: Bytes,
    mark: Option<Mark>,
    row: Option<Bytes>,
    counts: Vec<BigDecimal>,
    spelling: &'a Spelling,
}

impl<'a> Merger<'a> {
    pub fn new(
        Joiner { mesh, plan, requests, .. }: &'a Joiner<'a>,
        link: &'a Link<'a>,
        pairs: &[[usize; 2]],
    ) -> Result<Self> {
        let route = |from, to| {
            plan.routes.iter().find(|it| (it.from, it.to) == (from, to)).expect("a mesh is complete")
        };
        let (routes, back): (Vec<_>, Vec<_>) = pairs.iter().map(|&[a, b]| (route(a, b), route(b, a))).unzip();
        let [donor, site] =
            [&link.feed.server, link.subscriber.target()].map(|it| Site::open_for_mesh(mesh.project, it));
        let (mut donor, mut site) = (donor?, site?);
        let (inward, mut lanes) = site.on(|site| bind(mesh.project, plan, &routes, site))?;
        let (outward, donor_lanes) = donor.on(|donor| bind(mesh.project, plan, &back, donor))?;
        // Without a tombstone to tell, a parent that has yet to come looks like one that was deleted.
        let keys: Vec<Vec<usize>> = lanes.iter().map(|lane| lane.table.layout.key.clone()).collect();
        lanes.iter_mut().for_each(|lane| lane.references.retain(|it| it.parent_columns == keys[it.parent]));
        let preferred = requests
            .first()
            .map(|it| it.source.as_str())
            .or(mesh.prefer())
            .map(|server| plan.numbers[server]);
        let rule = Rule {
            preferred,
            asks: if preferred.is_none() { Asks::Unversioned } else { Asks::Never },
            ..Rule::default()
        };
        let resolver = Resolver::new(lanes, rule, plan.numbers[&site.server], plan.numbers[&donor.server]);
        let register = site.on(Register::open)?;
        Ok(Self { plan, link, routes, site, inward, resolver, register, donor, outward, donor_lanes })
    }

    pub fn commit<T: Task>(&mut self, tasks: &[T]) -> Result<()> {
        for tasks in tasks.chunks(BLOCK) {
            self.site.on(|site| self.resolver.resolve(&mut site.peer, tasks))?;
            self.commit_collisions()?;
        }
        Ok(())
    }

    fn commit_collisions(&mut self) -> Result<()> {
        if let Some(doubt) = self.resolver.collisions.iter().find(|it| it.clash.waits) {
            let (table, donor) = (&self.resolver.lanes[doubt.table].table, &self.donor.server);
            let error = Error::new(
                ErrorKind::Setup,
                format_args!("the row cannot be united with those of server {donor}"),
            );
            return Err(error
                .on_server(&self.site.server)
                .in_table(&table.name)
                .at_key(table.show_key(&doubt.key))
                .with_fix(PREFER));
        }
        self.site.on(|site| {
            self.register.record(site, self.plan, &mut self.resolver)?;
            site.peer.commit_rows()
        })
    }

    /// Takes in a snapshot of the donor, whose offset it adds to `merged`.
    pub fn merge(&mut self, merged: &mut BTreeMap<String, Offset>) -> Result<()> {
        let (link, plan) = (self.link, self.plan);
        let members = || self.routes.iter().map(|route| &plan.members[route.from]);
        let tables: Vec<TableName> =
            members().flat_map(|member| [member.name().clone(), member.shadow.clone()]).collect();
        let mut source = link.open_source()?;
        let (position, snapshot) = link.snapshot(&mut *source, &tables)?;
        link.await_position(&mut *source, &position, &|| Ok(()))?;
        merged.insert(link.name().into(), position.offset);
        let floor = self.donor.on(|donor| donor.peer.floor())?;
        self.site.on(|site| {
            site.peer.raise_floor(floor)?;
            for (direction, &offset) in &*merged {
                let note = site.direction(direction)?;
                site.put(&DirectionNote { seen: note.seen.max(offset), ..note })?;
            }
            site.peer.commit_rows()
        })?;
        link.tables.lock().clear();
        link.show_tables(plan.shown_names(&self.routes, &self.site), |_, _| {});
        let legs = std::mem::take(&mut self.inward);
        for (table, leg) in legs.iter().enumerate() {
            self.merge_table(&*snapshot, table, leg).map_err(|error| error.in_table(&leg.source.name))?;
            link.tables.lock()[table].log_copied(link.name());
        }
        while self.site.on(|site| self.resolver.remove_orphans(&mut site.peer))? {
            self.commit_collisions()?;
        }
        Ok(())
    }

    fn merge_table(&mut self, snapshot: &dyn Snapshot, table: usize, leg: &Leg) -> Result<()> {
        let (link, source, mut arena) = (self.link, &leg.source, Bump::new());
        let estimate = link.on_source(snapshot.divide(&source.name))?.estimated_rows;
        {
            let shown = &mut link.tables.lock()[table];
            (shown.state, shown.rows_estimated) = (TableState::Copying, estimate);
        }
        let mut donation = |key, mark, row, counts| {
            let (key, row) = leg.map(key, row, &mut arena)?;
            Ok(Donation { table, key, mark, row, counts, spelling: &leg.spelling })
        };
        let mut marks = Spill::new(&link.feed.project.model.state_folder());
        scan(link, snapshot, &self.plan.members[self.routes[table].from].shadow, &source.shadow, |rows| {
            let mut tombstones = Vec::new();
            for shadow in rows.rows().map(|row| source.read_shadow(row)) {
                match shadow? {
                    it if it.mark.deleted => {
                        tombstones.push(donation(it.key.into(), Some(it.mark), None, it.counts)?)
                    }
                    it => marks.put(it.key.into(), it.mark)?,
                }
            }
            self.commit(&tombstones)
        })?;
        // A row may want a unique value that a stale row has yet to give up.
        let (mut put_off, mut bytes) = (Vec::new(), 0);
        scan(link, snapshot, &source.name, &source.layout, |rows| {
            let donations = rows.rows().map(|Row(row)| {
                let key = source.key_of(row);
                let mark = marks.take(&key)?;
                donation(key, mark, Some(row.into()), source.counts(row)?)
            });
            let donations = donations.collect::<Result<Vec<_>>>()?;
            self.resolver.put_off = (bytes < MOST_PUT_OFF).then(Default::default);
            self.commit(&donations)?;
            let keys = self.resolver.put_off.take().unwrap_or_default();
            for donation in donations.into_iter().filter(|it| keys.contains(&it.key)) {
                bytes += size_of::<Donation<'_>>() + donation.row.as_ref().map_or(0, Vec::len);
                put_off.push(donation);
            }
            link.tables.lock()[table].rows_copied += rows.row_count() as u64;
            Ok(())
        })?;
        self.site.on(|site| self.resolver.resolve(&mut site.peer, &put_off))?;
        self.commit_collisions()
    }
}

pub fn scan(
    link: &Link<'_>,
    snapshot: &dyn Snapshot,
    table: &TableName,
    layout: &Layout,
    mut take: impl FnMut(&RowBlock) -> Result<()>,
) -> Result<()> {
    snapshot.read(table, layout, Range::ALL, Format::Cells, &mut |rows| {
        link.feed.project.stop.check().and_then(|()| take(rows))
    })
}

/// Whether a mapped row is not a `stored` one. Under one version, counters may differ by peers' deltas.
pub fn differ(spelling: &Spelling, lane: &Lane, is_one_write: bool, stored: &[u8], mapped: &[u8]) -> bool {
    let counters = if is_one_write { &lane.table.counters[..] } else { &[] };
    let mapped = cells::splice(mapped, counters, &cells::pick(stored, counters));
    let [mut a, mut b] = [Vec::new(), Vec::new()];
    mapped != stored && {
        spelling.write(Row(stored), &mut a);
        spelling.write(Row(&mapped), &mut b);
        a != b
    }
}

impl Task for Donation<'_> {
    fn key(&self) -> (usize, &[u8]) {
        (self.table, &self.key)
    }

    fn run(donations: &[Self], attempt: &mut Attempt<'_>, store: &mut dyn Store) -> Result<()> {
        for (donation, at) in donations.iter().zip(attempt.hold(store, donations.iter().map(Self::key))?) {
            attempt.slots.all[at].is_donated = true;
            if let Some(clash) = donation.unite(attempt.resolver, &mut attempt.slots.all[at].now) {
                attempt.record(at, clash);
            }
        }
        Ok(())
    }
}

impl Donation<'_> {
    fn unite(&self, Resolver { lanes, rule, own, peer, .. }: &Resolver, now: &mut State) -> Option<Clash> {
        let (lane, held, given) = (&lanes[self.table], now.mark(), self.mark.unwrap_or_default());
        let rows_differ = match (&now.row, &self.row) {
            (Some(stored), Some(row)) => {
                differ(self.spelling, lane, self.mark.is_some() && held.stamp == given.stamp, stored, row)
            }
            (stored, _) => stored.is_some(),
        };
        // This server's deltas may or may not be in the snapshot, or in its stream. A new generation ends all doubt.
        let is_own = held.stamp.origin == *own && held.stamp != given.stamp;
        let recounts = is_own && !lane.table.counters.is_empty();
        let donated = Side { mark: given, row: self.row.clone() };
        if held.stamp > given.stamp && (now.row.is_some() || held.deleted) {
            // An offer is judged by the donor. An application's write of just now may seem there to follow the donor's row.
            let is_unrelated =
                !held.resolved && held.replaced == given.stamp && self.mark.is_none() && self.row.is_some();
            let loser =
                Side { mark: Mark { stamp: Stamp { version: 0, origin: *peer }, ..given }, ..donated };
            let clash =
                is_unrelated.then(|| Clash::new(Kind::Merge, Verdict::Latest, true, now.side(), loser));
            if recounts && (held.generation.origin != *own || held.generation <= given.stamp) {
                now.rewrite(*own, held.stamp, true);
            }
            return clash;
        }
        let is_tie = held.stamp == given.stamp && rows_differ;
        let verdict = if is_tie { rule.verdict(&lane.table, &self.key, 0, false) } else { Verdict::Latest };
        let is_lost = rows_differ && (is_tie || held.stamp == Stamp::default())
            || (rows_differ || recounts) && is_own && given.replaced != held.stamp;
        let of = |mut side: Side, server: i64| {
            side.mark.stamp.origin =
                if is_tie || side.mark.stamp.origin == 0 { server } else { side.mark.stamp.origin };
            side
        };
        let keeps_own = verdict == Verdict::Keep(*own);
        let clash = is_lost
            .then(|| Clash::new(Kind::Merge, verdict, keeps_own, of(now.side(), *own), of(donated, *peer)));
        if keeps_own {
            now.rewrite(*own, held.stamp, true);
            return clash;
        }
        if rows_differ || now.row.is_none() {
            now.row.clone_from(&self.row);
        }
        now.mark = self.mark.or(now.mark).map(|mark| Mark { deleted: self.row.is_none(), ..mark });
        now.counts.clone_from(&self.counts);
        if recounts {
            now.rewrite(*own, given.stamp.max(held.stamp), true);
        }
        clash
    }
}
