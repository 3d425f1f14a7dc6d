//! A consumer's thread, and what it reports.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use wakeline_core::contract::Member;
use wakeline_core::{Error, ErrorKind, Micros, Result};

use super::Consumer;
use super::apply::Applier;
use super::ground::prepare;
use super::lane::Lane;
use super::scout::{Scout, Sighting};
use super::session::{Ending, Session};
use super::store::{Store, overtaken};
use super::topic::Topic;
use super::watch::Watch;
use crate::pause::is_pause;
use crate::project::{plain, short_hash};
use crate::retry::with_backoff;
use crate::run::contain_panic;
use crate::status::{FlowState, FlowStatus, Health, SubscriberStatus, TableState, TableStatus};

const BETWEEN_SEARCHES: Duration = Duration::from_millis(500);
/// After so long the target frees the partitions that a frozen process has locked.
const FROZEN_SECONDS: u32 = 30;

pub struct Flow<'a> {
    pub consumer: Consumer<'a>,
    pub once: bool,
    /// Names this process in its claims.
    pub token: String,
    pub health: Health,
    shown: Mutex<Shown>,
}

#[derive(Default)]
struct Shown {
    position: Option<String>,
    /// All that was committed before is applied.
    level: Micros,
    is_behind: bool,
    tables: BTreeMap<String, TableStatus>,
    /// When the rate was last worked out, the changes until then, and the rate.
    pace: (Micros, u64, f64),
}

/// What outlasts a lost connection, so that the others in the group are not disturbed.
#[derive(Default)]
struct Standing {
    member: Option<(Vec<String>, Box<dyn Member>)>,
    watch: Watch,
}

impl<'a> Flow<'a> {
    pub fn new(consumer: Consumer<'a>, once: bool) -> Self {
        let token = format!("{:016x}", RandomState::new().hash_one(consumer.name));
        let shown = Shown { level: Micros::now(), ..Shown::default() }.into();
        Self { consumer, once, token, health: Health::default(), shown }
    }

    /// Returns whether it failed.
    pub fn run(&self) -> bool {
        let (Consumer { project, name, .. }, mut standing) = (self.consumer, Standing::default());
        let attempt = |advanced: &mut bool| loop {
            project.rest(name, self.once, &self.health)?;
            match self.work(&mut standing, advanced) {
                Err(error) if is_pause(&error) => standing.member = None,
                outcome => return outcome.map_err(|error| error.on_server(&self.consumer.spec.target)),
            }
        };
        let retrying = |error: &Error| {
            self.health.retrying(name, error);
            Ok(())
        };
        self.health.ended(name, &contain_panic(|| with_backoff(&project.stop, self.once, attempt, retrying)))
    }

    fn work(&self, standing: &mut Standing, advanced: &mut bool) -> Result<()> {
        let consumer = self.consumer;
        let mut scout = Scout::new(consumer)?;
        loop {
            consumer.project.lets_run(consumer.name)?;
            let sampled = scout.samples.len();
            let (sightings, _) = scout.look()?;
            // A new sample's description may have been published since the catalog was read.
            if scout.samples.len() > sampled {
                continue;
            }
            if let Some(error) = scout.lack().filter(|_| self.once) {
                return Err(error);
            } else if sightings.is_empty() && self.once {
                return Ok(());
            } else if sightings.is_empty() {
                self.show_position(0, 0, 0, Micros::now());
                self.show_health(scout.lack().as_ref());
                consumer.project.stop.sleep(BETWEEN_SEARCHES)?;
            } else if let Ending::Done = self.serve(&mut scout, &sightings, standing, advanced)? {
                return consumer.make_durable();
            }
        }
    }

    fn serve(
        &self,
        scout: &mut Scout<'_>,
        sightings: &[Sighting],
        standing: &mut Standing,
        advanced: &mut bool,
    ) -> Result<Ending> {
        let consumer = self.consumer;
        let topics = Topic::all(consumer, scout, sightings, &mut *consumer.open_peer()?)?;
        prepare(consumer, scout, &topics)?;
        let mut peer = consumer.open_peer()?;
        peer.set_origin(&format!("wakeline_kafka_{}", plain(consumer.name)))?;
        peer.limit_idleness(FROZEN_SECONDS)?;
        let names: Vec<String> = topics.iter().map(|topic| topic.name.clone()).collect();
        if standing.member.as_ref().is_none_or(|(known, _)| *known != names) {
            // Each target has a group of its own.
            let group = format!(
                "wakeline-{}-{}",
                plain(consumer.name),
                short_hash(&[consumer.name, &peer.identity().place])
            );
            standing.member = None;
            standing.member =
                Some((names.clone(), consumer.on_source(consumer.broker().join(&group, &names))?));
        }
        for name in topics.iter().flat_map(|topic| &topic.outlets).map(|outlet| outlet.name.to_string()) {
            let table = TableStatus { name: name.clone(), state: TableState::Live, ..TableStatus::default() };
            self.shown.lock().tables.entry(name).or_insert(table);
        }
        let store = Store::open(&mut *peer, consumer.target_codec(), consumer.name)?.ok_or_else(overtaken)?;
        let (records, (lanes, claimed, waiting)) = (store.records(&mut *peer)?, Default::default());
        let applier = Applier {
            flow: self,
            topics: &topics,
            peer,
            store,
            lanes,
            claimed,
            waiting,
            retry: Instant::now(),
        };
        let (member, watch) =
            (&*standing.member.as_ref().expect("it has just joined").1, &mut standing.watch);
        watch.postpone_search();
        let mut session = Session {
            applier,
            scout,
            sightings,
            member,
            watch,
            records,
            share: None,
            unproven: BTreeSet::new(),
            tombstone_lives: BTreeMap::new(),
            advanced,
        };
        let ending = session.set_goal().and_then(|()| session.run());
        let stays = match &ending {
            Ok(ending) => !matches!(ending, Ending::Done),
            Err(error) => error.kind() == ErrorKind::Transient || consumer.project.stop.requested(),
        };
        if !stays {
            // Failing that, the next process waits for the group.
            _ = session.let_go();
        }
        if let Ok(Ending::Done) = ending {
            self.show_position(session.applier.claimed.len(), 0, 0, Micros::now());
        }
        ending
    }

    pub fn tally(&self, table: &str, changes: u64, drift: u64) {
        let mut shown = self.shown.lock();
        let status = shown.tables.get_mut(table).expect("a session lists its tables first");
        if drift > 0 && status.drift == 0 {
            tracing::warn!(
                "{}: table {table} was not as {drift} of its changes expected, and is mended",
                self.consumer.name
            );
        }
        (status.changes, status.drift) = (status.changes + changes, status.drift + drift);
        self.health.count(|counts| counts.drift += drift);
    }

    pub fn show_rule_uses<'l>(&self, lanes: impl Iterator<Item = &'l Lane>) {
        let mut shown = self.shown.lock();
        for (table, rule) in
            lanes.flat_map(|it| it.route.mapping.rules.iter().map(|rule| (&it.route.record, rule)))
        {
            let uses = &mut shown.tables.get_mut(table).expect("a session lists its tables first").rule_uses;
            *uses.entry(rule.column.clone()).or_default() += rule.uses.swap(0, Ordering::Relaxed);
        }
    }

    pub fn show_position(&self, partitions: usize, behind: u64, waiting: usize, level: Micros) {
        let waiting = if waiting > 0 { format!(", {waiting} waiting") } else { String::new() };
        let mut shown = self.shown.lock();
        shown.is_behind = behind > 0 || !waiting.is_empty();
        (shown.position, shown.level) =
            (Some(format!("{behind} behind in {partitions} partitions{waiting}")), level);
    }

    pub fn show_health(&self, hindrance: Option<&Error>) {
        match hindrance {
            Some(error) if self.health.get().1 != Some(error.to_string()) => {
                self.health.retrying(self.consumer.name, error)
            }
            Some(_) => {}
            None => self.health.set(self.consumer.name, FlowState::Running),
        }
    }

    pub fn status(&self, now: Micros) -> SubscriberStatus {
        let (Consumer { name, spec, .. }, (state, error), mut shown) =
            (self.consumer, self.health.get(), self.shown.lock());
        let (changes, (then, earlier, _)) =
            (shown.tables.values().map(|table| table.changes).sum::<u64>(), shown.pace);
        if now.seconds_since(then) >= 0.9 {
            shown.pace = (now, changes, (changes - earlier) as f64 / now.seconds_since(then));
        }
        // The clock may have been set back.
        (shown.pace.0, shown.level) = (shown.pace.0.min(now), shown.level.min(now));
        // A level flow says so twice a second, unless it hangs.
        let age = now.seconds_since(shown.level);
        let lag_seconds = if shown.is_behind || age > 2.0 { age } else { 0.0 };
        SubscriberStatus {
            flow: FlowStatus {
                name: name.into(),
                state,
                position: shown.position.clone(),
                lag_seconds,
                error,
            },
            detached_state: None,
            source: spec.source.clone(),
            target: spec.target.clone(),
            lag_bytes: 0,
            changes_per_second: shown.pace.2,
            tables: shown.tables.values().cloned().collect(),
        }
    }
}
