//! What a session looks at between batches: the group, the topics, its claims, its lag and its goal.

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use wakeline_core::contract::{Lock, Partition};
use wakeline_core::{Error, ErrorKind, Micros, Result};

use super::apply::Applier;
use super::session::{Ending, Session};
use super::topic::{Topic, within};
use super::waiting::Entry;

const BETWEEN_LOOKS: Duration = Duration::from_millis(500);
const BETWEEN_SEARCHES: Duration = Duration::from_secs(2);
const BETWEEN_GOAL_LOOKS: Duration = Duration::from_millis(50);
/// How long a row may wait, with all that was published applied, before that counts as a fault.
const STUCK: Duration = Duration::from_secs(3);

/// How long another's partition may lie with work undone. By then the group should have handed it on.
const NEGLECT: Duration = Duration::from_secs(12);

fn is_neglect(since: Option<Instant>) -> bool {
    since.is_some_and(|since| since.elapsed() > NEGLECT)
}

/// It outlasts sessions.
#[derive(Default)]
pub struct Watch {
    /// When each is next due; at once if `None`.
    looks: [Option<Instant>; 3],
    /// For `--once`: where each partition ended when it was first seen.
    goal: HashMap<Partition, i64>,
    /// When each was last seen to be applied up to its end, or else first seen.
    level: HashMap<Partition, Micros>,
    /// A waiting row, where its topic's partitions ended, and since when all that has been so.
    standstill: Option<(String, Vec<i64>, Instant)>,
    /// For the other processes' partitions: the revision, and since when it has had work and not changed.
    others: HashMap<Partition, (u64, Option<Instant>)>,
}

impl Watch {
    /// A session begins with a search of its own.
    pub fn postpone_search(&mut self) {
        self.looks[1] = Some(Instant::now() + BETWEEN_SEARCHES);
    }

    /// The partitions that their owners neglect, each with its revision.
    pub fn take_orphans(&mut self) -> HashMap<Partition, u64> {
        let orphans = self.others.extract_if(|_, (_, since)| is_neglect(*since));
        orphans.map(|(partition, (revision, _))| (partition, revision)).collect()
    }

    pub fn hasten(&mut self) {
        self.looks[0] = None;
    }

    fn is_due(&mut self, look: usize, period: Duration, now: Instant) -> bool {
        let is_due = self.looks[look].is_none_or(|due| now >= due);
        if is_due {
            self.looks[look] = Some(now + period);
        }
        is_due
    }
}

impl Session<'_, '_> {
    pub fn look(&mut self, now: Instant) -> Result<Option<Ending>> {
        let flow = self.applier.flow;
        if self.watch.is_due(0, BETWEEN_LOOKS, now) {
            if flow.consumer.on_source(self.member.share())? != self.share {
                return Ok(Some(Ending::Round));
            }
            // A truncate may have sent back a partition that has nothing new.
            let claimed: Vec<_> = self.applier.claimed.iter().collect();
            self.applier.store.confirm(&mut *self.applier.peer, &claimed, Lock::None)?;
            self.report()?;
        }
        if self.watch.is_due(1, BETWEEN_SEARCHES, now) {
            if self.scout.look()?.0 != self.sightings {
                return Ok(Some(Ending::Session));
            } else if self.finds_orphans(now)? {
                return Ok(Some(Ending::Round));
            }
        }
        let is_done =
            flow.once && self.watch.is_due(2, BETWEEN_GOAL_LOOKS, now) && self.has_reached_goal()?;
        Ok(is_done.then_some(Ending::Done))
    }

    /// Some brokers never notice that a member has died, and none that it hangs.
    fn finds_orphans(&mut self, now: Instant) -> Result<bool> {
        let own = BTreeSet::from_iter(self.partitions());
        let (Applier { topics, peer, store, .. }, known) =
            (&mut self.applier, std::mem::take(&mut self.watch.others));
        let others: Vec<_> =
            topics.iter().flat_map(|topic| &topic.partitions).filter(|it| !own.contains(it)).collect();
        let rows =
            store.progress(&mut **peer, others.iter().map(|it| (&*it.topic, it.number)), Lock::None)?;
        let (mut still, mut nexts) = (Vec::new(), Vec::new());
        for (partition, row) in others.into_iter().zip(rows) {
            if known.get(partition).is_some_and(|it| it.0 == row.revision) {
                still.push(partition.clone());
                nexts.push(row.cursor.next);
            }
            self.watch.others.insert(partition.clone(), (row.revision, None));
        }
        let ids = Vec::from_iter(BTreeSet::from_iter(still.iter().map(|it| store.topic_id(&it.topic))));
        let entries: Vec<Entry> = store.waiting.belonging(&mut **peer, &ids)?;
        for ((partition, next), kept) in still.iter().zip(nexts).zip(self.scout.exact_bounds(&still)?) {
            if next < kept.end || entries.iter().any(|entry| entry.is_row() && entry.is_of(partition)) {
                let (revision, since) = known[partition];
                self.watch.others.insert(partition.clone(), (revision, since.or(Some(now))));
            }
        }
        Ok(self.watch.others.values().any(|&(_, since)| is_neglect(since)))
    }

    /// Also refuses the topics whose events have no order.
    pub fn set_goal(&mut self) -> Result<()> {
        let mut all: Vec<_> = self.applier.topics.iter().flat_map(|topic| topic.partitions.clone()).collect();
        all.retain(|partition| self.applier.flow.once && !self.watch.goal.contains_key(partition));
        for (partition, kept) in all.iter().zip(self.scout.exact_bounds(&all)?) {
            self.watch.goal.insert(partition.clone(), kept.end);
        }
        self.refuse_scattered()
    }

    fn refuse_scattered(&mut self) -> Result<()> {
        for topic in self.applier.topics.iter().filter(|topic| topic.may_be_scattered()) {
            topic.refuse_scattered(&self.scout.bounds(&topic.partitions)?)?;
        }
        Ok(())
    }

    fn report(&mut self) -> Result<()> {
        let (flow, partitions, now) = (self.applier.flow, self.partitions(), Micros::now());
        let (mut behind, mut oldest, mut offsets) = (0, now, Vec::new());
        let bounds = self.scout.bounds(&partitions)?;
        self.note_levels(&bounds, now)?;
        for ((partition, kept), progress) in partitions.into_iter().zip(bounds).zip(&self.applier.claimed) {
            let (cursor, level) = (&progress.cursor, self.watch.level.entry(partition.clone()).or_default());
            if cursor.next >= kept.end || *level == Micros::default() && cursor.mark.committed == *level {
                *level = now;
            }
            behind += (kept.end - cursor.next).max(0) as u64;
            oldest = oldest.min(cursor.mark.committed.max(*level));
            offsets.push((partition, cursor.next));
        }
        self.member.announce(&offsets);
        self.refuse_scattered()?;
        let waiting: Vec<&Entry> = self.applier.waiting.rows().collect();
        let oldest = waiting.iter().map(|row| row.since).fold(oldest, Micros::min);
        flow.show_position(offsets.len(), behind, waiting.len(), oldest);
        flow.show_rule_uses(self.applier.lanes.values().flatten().flatten());
        match self.stuck()? {
            Some(error) if flow.once => return Err(error),
            stuck => flow.show_health(stuck.or_else(|| self.scout.lack()).as_ref()),
        }
        Ok(())
    }

    /// The row that has waited longest, if nothing that is published could still let it in.
    fn stuck(&mut self) -> Result<Option<Error>> {
        let applier = &mut self.applier;
        let Some(row) = applier.waiting.rows().min_by_key(|row| row.since) else { return Ok(None) };
        let topic =
            applier.topics.iter().find(|topic| topic.name == row.topic).expect("only their rows are loaded");
        let ends: Vec<i64> = self.scout.bounds(&topic.partitions)?.iter().map(|kept| kept.end).collect();
        let rows = applier.store.progress(
            &mut *applier.peer,
            topic.partitions.iter().map(|it| (&*it.topic, it.number)),
            Lock::None,
        )?;
        let is_level = rows.iter().zip(&ends).all(|(row, &end)| row.cursor.next >= end);
        let earlier =
            self.watch.standstill.take().filter(|it| is_level && (&it.0, &it.1) == (&row.id, &ends));
        let since = self.watch.standstill.insert(earlier.unwrap_or((row.id.clone(), ends, Instant::now()))).2;
        Ok((since.elapsed() > STUCK).then(|| row.complaint()))
    }

    /// Whichever processes have applied it.
    fn has_reached_goal(&mut self) -> Result<bool> {
        let (applier, goal) = (&mut self.applier, &self.watch.goal);
        let all = || applier.topics.iter().flat_map(|topic| &topic.partitions);
        let is_short = |topic: &str, number, next| goal[&Partition { topic: topic.into(), number }] > next;
        if !self.unproven.is_empty()
            || applier.claimed.iter().any(|it| is_short(&it.topic, it.partition, it.cursor.next))
        {
            return Ok(false);
        }
        let rows = applier.store.progress(
            &mut *applier.peer,
            all().map(|it| (&*it.topic, it.number)),
            Lock::None,
        )?;
        let topics = Vec::from_iter(BTreeSet::from_iter(all().map(|it| applier.store.topic_id(&it.topic))));
        Ok(!rows.iter().any(|it| is_short(&it.topic, it.partition, it.cursor.next))
            && !applier
                .store
                .waiting
                .belonging::<Entry>(&mut *applier.peer, &topics)?
                .iter()
                .any(Entry::is_row))
    }
}

impl Topic {
    /// Debezium's events without a key go to any partition, and their repeats to any other.
    pub fn may_be_scattered(&self) -> bool {
        !self.form.is_marked && self.form.table.key.is_empty() && self.partitions.len() > 1
    }

    pub fn refuse_scattered(&self, kept: &[std::ops::Range<i64>]) -> Result<()> {
        if !self.may_be_scattered() || kept.iter().filter(|kept| kept.end > 0).count() < 2 {
            return Ok(());
        }
        let error = Error::new(
            ErrorKind::Setup,
            "its events have no key and lie in several partitions, so their order is lost",
        )
        .with_fix("give the table a key (message.key.columns), or a topic with one partition");
        Err(within(format_args!("topic {}", self.name), &error))
    }
}
