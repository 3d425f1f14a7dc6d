//! One connection's worth of a direction's life.
//!
//! Each commit on a target shows in that server's own log. So that traffic ends when the
//! applications' does, a position is stored for its own sake only after changes were passed over,
//! or once the source holds much or has held it for long.

use std::collections::{BTreeMap, HashSet, btree_map};
use std::sync::Arc;
use std::time::{Duration, Instant};

use wakeline_core::contract::{Captured, Durability};
use wakeline_core::{Error, ErrorKind, Offset, Result, Table};
use wakeline_log::{Batch, Limit};

use super::Direction;
use super::crew::Crew;
use super::delivery::Delivery;

use super::legs::bind;
use super::notes::{NOTES, Site};
use super::pairing::Pairing;
use super::plan::{Member, Plan, Route};
use super::reading::Reading;
use super::resolve::{Asks, Resolver, Rule};
use super::standing::{Progress, Sighting};
use crate::capture::Link;
use crate::model::OnConflict;
use crate::status::{FlowState, TableState};
use crate::subscriber::Subscriber;
use crate::survey::Survey;

/// The applications wait for the rows that a batch locks.
pub const MOST_CHANGES: usize = 32 << 10;
const BATCH_BYTES: usize = 8 << 20;
const DURABLE_INTERVAL: Duration = Duration::from_secs(1);
const IDLE_INTERVAL: Duration = Duration::from_secs(600);
const IDLE_BYTES: u64 = 16 << 20;
const BUSY_SOURCE_INTERVAL: Duration = Duration::from_secs(10);
/// After so long without a word, the target frees the rows that a frozen or cut off process has locked.
const SILENCE_SECONDS: u32 = 10;
const WORD_INTERVAL: Duration = Duration::from_secs(2);

pub struct Follower<'a> {
    pub crew: &'a Crew<'a>,
    pub direction: &'a Direction<'a>,
    pub link: &'a Link<'a>,
    /// The most changes in a batch. It shrinks after a failure, which may be a deadlock that a smaller batch avoids.
    pub changes: usize,
}

/// Whether two descriptions of a table lead to the same plan.
fn is_alike(then: &Captured, now: &Captured) -> bool {
    let parts = |it: &'_ Table| (it.before_images, it.indexes.clone(), it.foreign_keys.clone());
    then.layout.difference(&now.layout).is_none() && parts(&then.table) == parts(&now.table)
}

impl Plan {
    /// Whether a direction's source has the tables that were planned with.
    pub fn agrees_with(&self, direction: &Direction<'_>, survey: &Survey) -> bool {
        let sources: Vec<&Member> =
            self.routes_of(direction.name()).iter().map(|it| &self.members[it.from]).collect();
        let is_there = |member: &&Member| {
            survey.tables.get(member.name()).is_some_and(|now| is_alike(member.captured(), &now.captured))
                && survey.tables.contains_key(&member.shadow)
        };
        let planned: HashSet<_> = sources.iter().map(|member| member.name()).collect();
        let is_known = |now: &Captured| {
            let left_out = || self.left_out.get(&(survey.server.clone(), now.table.name.clone()));
            planned.contains(&now.table.name) || left_out().is_some_and(|then| is_alike(&then.captured, now))
        };
        sources.iter().all(is_there)
            && survey.selection_at_rest(direction.name()).tables.iter().all(|(it, _)| is_known(&it.captured))
    }

    pub fn shown_names(&self, routes: &[&Route], site: &Site) -> Vec<String> {
        let schema = &site.peer.identity().default_schema;
        routes.iter().map(|route| self.members[route.to].name().relative_to(schema)).collect()
    }

    /// Up to where a route's writes came by a merge.
    fn start(&self, route: &Route) -> Offset {
        let [from, to] =
            [route.from, route.to].map(|at| self.members[at].note.as_ref().expect("it has joined"));
        from.start.max(to.merged.get(&route.direction).copied().unwrap_or_default())
    }
}

impl Follower<'_> {
    /// Returns once the crew halts, which it may itself bring about.
    pub fn run(&mut self, advanced: &mut bool) -> Result<()> {
        let Self { crew, direction, link, .. } = *self;
        let (plan, project, routes) = (crew.plan, crew.mesh.project, crew.plan.routes_of(direction.name()));
        let mut survey = link.survey_while(false, &|| crew.check())?;
        let mut site = Site::open_for_mesh(project, direction.target())?;
        let progress = Progress::read(site.peer.claim(direction.name())?)?;
        let Some(standing) = progress.standing.clone().filter(|standing| link.goes_on_from(&standing.place))
        else {
            return crew.replan(Vec::new());
        };
        link.check_not_ahead(&standing.place.checkpoint)?;
        let (legs, lanes) = bind(project, plan, &routes, &mut site)?;
        link.show_tables(plan.shown_names(&routes, &site), |_, shown| shown.state = TableState::Live);
        let preferred = crew.mesh.prefer().and_then(|server| plan.numbers.get(server)).copied();
        let asks = if crew.mesh.on_conflict() == OnConflict::Stop { Asks::Always } else { Asks::Never };
        let rule = Rule { preferred, asks, ..Rule::default() };
        let resolver =
            Resolver::new(lanes, rule, plan.numbers[direction.target()], plan.numbers[direction.source()]);
        let mut delivery = Delivery::new((crew, direction, link), site, progress, resolver)?;
        self.look_at_tables(&routes, &survey, &mut delivery)?;
        if routes.iter().all(|route| standing.offset() <= plan.start(route)) {
            delivery.standing().needs.clear();
        }
        // What an earlier process committed last may not be on disk yet.
        delivery.commit(Durability::Durable)?;
        link.set_state(FlowState::Running);

        let notes = plan.notes_tables[direction.source()].clone();
        if !survey.tables.contains_key(&notes) {
            return Err(Error::new(
                ErrorKind::Transient,
                format_args!("table {NOTES} is not being captured"),
            ));
        }
        let (starts, pairing) =
            (routes.iter().map(|it| plan.start(it)).collect(), Pairing::new(&project.model.state_folder()));
        let mut reading = Reading::new(&legs, starts, standing.offset(), notes, pairing);
        let (mut reader, mut batch) = (link.log().reader(standing.place.offset())?, Batch::default());
        let mut stored = standing.place.offset();
        let mut next_word = Instant::now();
        loop {
            // Saying it again is the word, for a target that has nothing else to hear.
            if Instant::now() >= next_word {
                delivery.site.on(|site| site.peer.limit_idleness(SILENCE_SECONDS))?;
                next_word = Instant::now() + WORD_INTERVAL;
            }
            let has_read = match reader.read(&mut batch, Limit { bytes: BATCH_BYTES, changes: self.changes })
            {
                Err(error) if error.kind() == ErrorKind::Gap && link.is_left_behind(stored) => {
                    return crew.replan(Vec::new());
                }
                has_read => has_read?,
            };
            // After the read, so that no change is applied under an older survey than it was captured with.
            if !link.is_current(&survey) {
                survey = link.survey(false)?;
                self.look_at_tables(&routes, &survey, &mut delivery)?;
            }
            if has_read {
                for entry in batch.entries() {
                    if let Some((at, cause)) = reading.take(entry?, &mut delivery)? {
                        return crew.replan(vec![plan.members[routes[at].from].void(&cause, true)]);
                    }
                }
                if batch.change_count() > 0 {
                    delivery.accepted_at.get_or_insert_with(Instant::now);
                }
                if batch.end().is_none() {
                    project.stop.check()?;
                    continue;
                }
            }
            if delivery.commit_work(Durability::Accepted)? {
                (*advanced, self.changes) = (true, MOST_CHANGES.min(self.changes + self.changes / 8 + 1));
            }
            let (offset, halted) = (delivery.standing().place.offset(), crew.check());
            if self.is_due(&delivery, offset > stored, halted.is_err()) {
                delivery.commit(Durability::Durable)?;
                stored = offset;
            }
            halted?;
            if !has_read && !link.await_more(offset)? {
                batch.shrink();
            }
        }
    }

    fn is_due(&self, delivery: &Delivery<'_>, has_moved: bool, is_ending: bool) -> bool {
        let rest = if self.link.feed.shared().retention.held_bytes > IDLE_BYTES {
            BUSY_SOURCE_INTERVAL
        } else {
            IDLE_INTERVAL
        };
        delivery.accepted_at.is_some_and(|at| is_ending || at.elapsed() >= DURABLE_INTERVAL)
            || has_moved && (is_ending || delivery.committed_at.elapsed() >= rest)
    }

    /// Halts the crew unless the source's tables are as planned, and their changes were all captured.
    fn look_at_tables(
        &self,
        routes: &[&Route],
        survey: &Arc<Survey>,
        delivery: &mut Delivery<'_>,
    ) -> Result<()> {
        let (plan, feed, mut voids) = (self.crew.plan, self.link.feed, Vec::new());
        if !plan.agrees_with(self.direction, survey) {
            return self.crew.replan(voids);
        }
        let (connector, mut interruptions) = (feed.project.connector(&feed.server)?, BTreeMap::new());
        for route in routes {
            let (member, epoch) = (&plan.members[route.from], plan.epoch(route.from).expect("it has joined"));
            let offset = plan.start(route).max(delivery.standing().offset());
            if let btree_map::Entry::Vacant(entry) = interruptions.entry(offset) {
                entry.insert(feed.catalog.interruptions(&feed.server, offset)?);
            }
            for name in [member.name(), &member.shadow] {
                let Captured { table, layout, .. } = survey.tables[name].captured.clone();
                let earlier = delivery.progress.sighting(&name.to_string())?.filter(|it| it.epoch == epoch);
                let changed = earlier.and_then(|it| {
                    it.layout
                        .difference(&layout)
                        .or_else(|| connector.interruption(&it.table, &table, &it.layout))
                });
                let changed = changed.or_else(|| survey.tables[name].history.ambiguity_after(offset));
                let cause = changed.or_else(|| interruptions[&offset].get(name).cloned());
                voids.extend(cause.map(|cause| member.void(&cause, true)));
                delivery.progress.sight(&name.to_string(), &Sighting { epoch, table, layout });
            }
        }
        if voids.is_empty() { Ok(()) } else { self.crew.replan(voids) }
    }
}
