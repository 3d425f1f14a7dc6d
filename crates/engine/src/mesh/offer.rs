//! The first half of a join: what the donor lacks becomes writes of the joining server's.
//!
//! Until a server has first been through this, its rows and the donor's have nothing to do with each
//! other, so their versions decide nothing. Two different rows with one key are then *in doubt*, and
//! a tombstone says nothing of the other side's row.

use bumpalo::Bump;
use wakeline_core::contract::{Binding, Lock, Lookup};
use wakeline_core::{Error, ErrorKind, Result, Row};

use super::merge::{Merger, PREFER, differ, scan};
use super::notes::{Site, TableNote};
use super::resolve::{Attempt, Clash, Kind, Lane, State, Store, Task, Verdict, find, read};
use super::version::{Mark, Stamp};
use crate::cells::{self, Bytes};
use crate::subscription::parents_first;

struct Offer {
    table: usize,
    key: Bytes,
    deed: Deed,
}

#[derive(Clone, Copy)]
enum Deed {
    /// `follows` is the donor's version, if the key's latest write may have replaced just that.
    Write {
        above: Stamp,
        follows: Option<Stamp>,
    },
    ForgetVersion,
    /// The peers have deleted the row, and purged its tombstone, whose version was at most this.
    Remove(i64),
}

/// One key on both servers.
struct Meeting {
    key: Bytes,
    ours: State,
    theirs: State,
    /// Our row in the donor's terms.
    mapped: Option<Bytes>,
    rows_differ: bool,
}

fn peek(site: &mut Site, lane: &Lane, keys: &[Bytes]) -> Result<Vec<State>> {
    let keys: Vec<Row<'_>> = keys.iter().map(|key| Row(key)).collect();
    let states = site.on(|site| read(&mut site.peer, lane, &keys, Lock::None))?;
    site.on(|site| site.peer.rollback()).map(|()| states.into_iter().map(|(state, _)| state).collect())
}

impl Merger<'_> {
    fn note(&self, table: usize) -> &TableNote {
        self.plan.members[self.routes[table].to].note.as_ref().expect("it was installed")
    }

    /// Hands over the keys of the joining server's rows, and of its tombstones if they are wanted.
    /// A parent's come first, or the donor could take a child for an orphan.
    fn each_block(
        &mut self,
        wants_tombstones: bool,
        take: impl Fn(&mut Self, usize, Vec<Meeting>) -> Result<()>,
    ) -> Result<()> {
        let (view, lanes) = (self.site.on(|site| site.peer.view())?, &self.donor_lanes);
        let parents =
            |lane: &Lane| lane.references.iter().map(|it| lanes[it.parent].table.name.clone()).collect();
        let bindings: Vec<_> =
            lanes.iter().map(|lane| Binding { parents: parents(lane), ..Binding::default() }).collect();
        for table in
            parents_first(&lanes.iter().map(|lane| &lane.table.name).zip(&bindings).collect::<Vec<_>>())
        {
            let (link, own, shadow) =
                (self.link, self.outward[table].source.clone(), self.outward[table].shadow.clone());
            let mut take =
                |keys: Vec<Bytes>| self.meet(table, keys).and_then(|meetings| take(self, table, meetings));
            scan(link, &*view, &own.name, &own.layout, |rows| {
                take(rows.rows().map(|row| own.key_of(row.0)).collect())
            })?;
            if wants_tombstones {
                scan(link, &*view, &shadow, &own.shadow, |rows| {
                    let shadows = rows.rows().map(|row| own.read_shadow(row)).collect::<Result<Vec<_>>>()?;
                    take(shadows.iter().filter(|it| it.mark.deleted).map(|it| it.key.into()).collect())
                })?;
            }
        }
        Ok(())
    }

    fn meet(&mut self, table: usize, keys: Vec<Bytes>) -> Result<Vec<Meeting>> {
        let (leg, lane, own, mut arena) =
            (&self.outward[table], &self.donor_lanes[table], &self.resolver.lanes[table], Bump::new());
        let mapped = keys
            .iter()
            .map(|key| Ok(leg.map(key.clone(), None, &mut arena)?.0))
            .collect::<Result<Vec<_>>>()?;
        let (theirs, ours) = (peek(&mut self.donor, lane, &mapped)?, peek(&mut self.site, own, &keys)?);
        let meeting = |((key, ours), theirs): ((Bytes, State), State)| {
            let map =
                |row: &Bytes| leg.map_row(&leg.source.row_in(&own.table.message(Some(row)))?, &mut arena);
            let mapped = ours.row.as_ref().map(map).transpose()?;
            let is_one_write = ours.mark().stamp == theirs.mark().stamp && theirs.mark.is_some();
            let rows = theirs.row.as_ref().zip(mapped.as_ref());
            let rows_differ = rows
                .is_some_and(|(stored, mapped)| differ(&leg.spelling, lane, is_one_write, stored, mapped));
            Ok(Meeting { key, ours, theirs, mapped, rows_differ })
        };
        keys.into_iter().zip(ours).zip(theirs).map(meeting).collect()
    }

    /// Unless a server is preferred, fails at two rows that no version can choose between. Changes nothing.
    pub fn refuse_doubts(&mut self) -> Result<()> {
        if self.resolver.rule.preferred.is_some() {
            return Ok(());
        }
        self.each_block(false, |merger, table, meetings| merger.refuse_doubt(table, &meetings))
    }

    fn refuse_doubt(&mut self, table: usize, meetings: &[Meeting]) -> Result<()> {
        let (lane, own, is_first) =
            (&self.donor_lanes[table], &self.resolver.lanes[table].table, !self.note(table).is_related);
        let (server, donor) = (&self.site.server, self.donor.server.clone());
        let refusal = |meeting: &Meeting, what: String| {
            let error = Error::new(ErrorKind::Setup, what).on_server(server).in_table(&own.name);
            Err(error.at_key(own.show_key(&meeting.key)).with_fix(PREFER))
        };
        let is_doubt =
            |it: &&Meeting| it.rows_differ && (is_first || it.ours.mark().stamp == it.theirs.mark().stamp);
        if let Some(doubt) = meetings.iter().find(is_doubt) {
            return refusal(doubt, format!("server {donor} has another row with this key"));
        }
        for columns in lane.uniques.iter().filter(|_| is_first) {
            let unknown = meetings.iter().filter(|it| it.theirs.row.is_none());
            let (rows, values): (Vec<&Meeting>, Vec<Bytes>) = unknown
                .filter_map(|it| Some((it, cells::pick_comparable(it.mapped.as_ref()?, columns)?)))
                .unzip();
            let values: Vec<Row<'_>> = values.iter().map(|value| Row(value)).collect();
            let lookup =
                Lookup { handle: lane.handle, columns, values: &values, lock: Lock::None, limit: Some(1) };
            if let Some((at, other)) = self.donor.on(|donor| find(&mut donor.peer, lookup))?.pop() {
                let (key, column) = (
                    lane.table.show_key(&lane.table.key_of(&other)),
                    &lane.table.layout.columns[columns[0]].name,
                );
                return refusal(
                    rows[at],
                    format!("row {key} of server {donor} has the same {column}, which is unique"),
                );
            }
        }
        Ok(())
    }

    /// Takes back the versions from before a first join. Those writes must not be in the server's stream either.
    pub fn forget_versions(&mut self) -> Result<()> {
        let (link, view) = (self.link, self.site.on(|site| site.peer.view())?);
        for table in (0..self.routes.len()).filter(|&table| !self.note(table).is_related).collect::<Vec<_>>()
        {
            let (own, shadow) = (self.outward[table].source.clone(), self.outward[table].shadow.clone());
            scan(link, &*view, &shadow, &own.shadow, |rows| {
                let keys = rows.rows().map(|row| cells::pick(row.0, &own.shadow.key));
                self.commit(
                    &keys.map(|key| Offer { table, key, deed: Deed::ForgetVersion }).collect::<Vec<_>>(),
                )
            })?;
        }
        Ok(())
    }

    pub fn offer(&mut self) -> Result<()> {
        let floor = self.donor.on(|donor| donor.peer.floor())?;
        self.each_block(true, |merger, table, meetings| {
            let is_preferred = merger.resolver.rule.preferred == Some(merger.resolver.own);
            let is_first = !merger.note(table).is_related;
            let missed_purge = merger.plan.members[merger.routes[table].to].missed_purge;
            let offers = meetings.into_iter().filter_map(|meeting| {
                let deed =
                    meeting.removal(missed_purge).or_else(|| meeting.write(floor, is_first, is_preferred))?;
                Some(Offer { table, key: meeting.key, deed })
            });
            merger.commit(&offers.collect::<Vec<_>>())
        })?;
        (0..self.routes.len())
            .try_for_each(|table| self.site.keep(&TableNote { is_related: true, ..self.note(table).clone() }))
    }
}

impl Meeting {
    fn removal(&self, missed_purge: Option<i64>) -> Option<Deed> {
        let is_only_here = self.ours.row.is_some() && self.theirs.row.is_none() && self.theirs.mark.is_none();
        missed_purge
            .filter(|&floor| is_only_here && self.ours.mark().stamp.version <= floor)
            .map(Deed::Remove)
    }

    fn write(&self, floor: i64, is_first: bool, is_preferred: bool) -> Option<Deed> {
        let (ours, theirs) = (self.ours.mark(), self.theirs.mark());
        // Where two joining servers offer one key, the preferred one's is the greater.
        let version = self.theirs.mark.map_or(floor, |_| theirs.stamp.version) + i64::from(is_preferred);
        let above = Stamp { version, ..theirs.stamp };
        let [has_ours, has_theirs] = [&self.ours, &self.theirs].map(|state| state.row.is_some());
        if is_first && has_ours && (!has_theirs || self.rows_differ && is_preferred) {
            return Some(Deed::Write { above, follows: None });
        }
        // A row that is gone without a tombstone was removed behind the triggers' back.
        let is_lacking = !has_theirs && !theirs.deleted && (has_ours || self.theirs.mark.is_some());
        (is_lacking || ours.stamp > theirs.stamp)
            .then_some(Deed::Write { above, follows: Some(theirs.stamp) })
    }
}

impl Task for Offer {
    fn key(&self) -> (usize, &[u8]) {
        (self.table, &self.key)
    }

    fn run(offers: &[Self], attempt: &mut Attempt<'_>, store: &mut dyn Store) -> Result<()> {
        for (offer, at) in offers.iter().zip(attempt.hold(store, offers.iter().map(Self::key))?) {
            let (now, own) = (&mut attempt.slots.all[at].now, attempt.resolver.own);
            let held = now.mark();
            match offer.deed {
                Deed::Write { above, follows } => {
                    now.rewrite(own, held.stamp.max(above), true);
                    // Unless it replaced the donor's write, the donor must record that as a loser.
                    let replaced =
                        follows.filter(|theirs| *theirs == held.replaced).unwrap_or(Stamp::UNRELATED);
                    now.mark.iter_mut().for_each(|mark| mark.replaced = replaced);
                }
                Deed::ForgetVersion => {
                    now.mark = Some(Mark { deleted: now.row.is_none(), ..Mark::default() })
                }
                // The application has written it since.
                Deed::Remove(version) if held.stamp.version > version => {}
                Deed::Remove(version) => {
                    let stamp = Stamp { version, origin: attempt.resolver.peer };
                    let mut loser = now.side();
                    if held.stamp == Stamp::default() {
                        loser.mark.stamp.origin = own;
                    }
                    (now.row, now.mark) = (None, Some(Mark { stamp, deleted: true, ..Mark::default() }));
                    let clash = Clash::new(Kind::Merge, Verdict::Latest, true, now.side(), loser);
                    attempt.record(at, clash);
                }
            }
        }
        Ok(())
    }
}
