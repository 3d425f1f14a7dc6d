//! One connection's work on a fixed set of topics, in *rounds*. A round claims partitions, and applies
//! them until the group shares them out anew or their rows on the target are moved.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::time::{Duration, Instant};

use wakeline_core::contract::{Lock, Member, Operation, Partition, TopicReader};
use wakeline_core::{Error, ErrorKind, Result, Stop};
use wakeline_debezium::marks::Stamp;
use wakeline_debezium::read::{Decoder, lacks_description};

use super::apply::Applier;
use super::crowd::Allowance;
use super::cursor::Mark;
use super::ground::Ground;
use super::intake::{Batch, Halt, Intake, Slot, is_misplaced};
use super::plan::Beginning;
use super::scout::{Scout, Sighting};
use super::store::{Progress, TopicRecord, is_overtaken, overtaken};
use super::topic::within;
use super::waiting::Waiting;
use super::watch::Watch;

const TICK: Duration = Duration::from_millis(25);

pub enum Ending {
    /// A run with `--once` has reached its goal.
    Done,
    Round,
    /// There are other topics, partitions or descriptions now.
    Session,
}

pub struct Session<'a, 's> {
    pub applier: Applier<'s>,
    pub scout: &'s mut Scout<'a>,
    pub sightings: &'s [Sighting],
    pub member: &'s dyn Member,
    pub watch: &'s mut Watch,
    pub records: BTreeMap<String, TopicRecord>,
    /// As it was when the round began.
    pub share: Option<BTreeSet<Partition>>,
    /// The slots whose last message has yet to come again, and show that the topic is the same.
    pub unproven: BTreeSet<usize>,
    /// By topic, once asked for. `None` unless it is known to be compacted.
    pub tombstone_lives: BTreeMap<String, Option<Duration>>,
    pub advanced: &'s mut bool,
}

impl Session<'_, '_> {
    pub fn run(&mut self) -> Result<Ending> {
        let consumer = self.applier.flow.consumer;
        let mut reader = consumer.on_source(consumer.broker().reader(&consumer.project.stop))?;
        let mut decoders: Vec<_> =
            self.applier.topics.iter().map(|it| Decoder::new(it.expected.clone())).collect();
        loop {
            match self.round(&mut *reader, &mut decoders) {
                Ok(Ending::Round) => {}
                Err(error) if is_overtaken(&error) => {
                    self.applier.peer.rollback()?;
                    consumer.project.stop.sleep(TICK)?;
                }
                outcome => return outcome,
            }
        }
    }

    fn round(&mut self, reader: &mut dyn TopicReader, decoders: &mut [Decoder]) -> Result<Ending> {
        if !self.claim()? {
            return Ok(Ending::Session);
        }
        let (consumer, topics) = (self.applier.flow.consumer, self.applier.topics);
        let partitions = self.partitions();
        let nexts: Vec<i64> = self.applier.claimed.iter().map(|it| it.cursor.next).collect();
        let bounds = self.scout.bounds_reaching(&partitions, &nexts)?;
        let (mut starts, mut slots) = (Vec::new(), Vec::new());
        for (at, (partition, kept)) in partitions.iter().zip(bounds).enumerate() {
            let (topic, cursor) = (self.topic_of(at), self.applier.claimed[at].cursor.clone());
            match cursor.resumption(&kept) {
                Ok(offset) => starts.push((partition.clone(), offset)),
                Err(error) => return self.mend_gap(at, &error),
            }
            let partitions = topics[topic].partitions.len() as u32;
            slots.push(Slot { topic, partition: partition.number, partitions, cursor, has_moved: false });
        }
        self.unproven = (0..starts.len()).filter(|&at| starts[at].1 < nexts[at]).collect();
        let (assigned, allowance) = self.slots_to_read()?;
        consumer.on_source(reader.assign(&Vec::from_iter(assigned.iter().map(|&at| starts[at].clone()))))?;
        let ((sender, batches), ended) = (sync_channel(0), &Stop::default());
        std::thread::scope(|threads| {
            threads.spawn(move || Intake { decoders, slots, assigned }.run(reader, &sender, ended));
            // Even a panic must let the intake go.
            let mut ending = Ok(Ending::Round);
            let outcome = crate::run::contain_panic(|| {
                ending = self.follow(batches, &allowance);
                Ok(())
            });
            ended.request();
            outcome.and(ending)
        })
    }

    pub fn partitions(&self) -> Vec<Partition> {
        self.applier
            .claimed
            .iter()
            .map(|it| Partition { topic: it.topic.clone(), number: it.partition })
            .collect()
    }

    fn topic_of(&self, slot: usize) -> usize {
        let name = &self.applier.claimed[slot].topic;
        self.applier
            .topics
            .iter()
            .position(|topic| topic.name == *name)
            .expect("only their partitions are claimed")
    }

    /// The group takes seconds to give out shares, so a process also has what nobody else has claimed.
    /// Returns false if another process knows of more partitions.
    fn claim(&mut self) -> Result<bool> {
        let Applier { flow, topics, peer, store, lanes, .. } = &mut self.applier;
        self.share = flow.consumer.on_source(self.member.share())?;
        let (all, orphans) = (topics.iter().flat_map(|topic| &topic.partitions), self.watch.take_orphans());
        let is_wanted = |it: &Progress| {
            let partition = Partition { topic: it.topic.clone(), number: it.partition };
            it.owner.as_ref().is_none_or(|owner| *owner == flow.token)
                || self.share.as_ref().is_some_and(|share| share.contains(&partition))
                || orphans.get(&partition) == Some(&it.revision)
        };
        // The others' rows may be locked for long.
        let mut seen = store.progress(&mut **peer, all.map(|it| (&*it.topic, it.number)), Lock::None)?;
        seen.retain(is_wanted);
        let mut claimed =
            store.progress(&mut **peer, seen.iter().map(|it| (&*it.topic, it.partition)), Lock::Exclusive)?;
        claimed.retain(is_wanted);
        claimed.iter_mut().for_each(|progress| progress.owner = Some(flow.token.clone()));
        store.put_progress(&mut **peer, Operation::Update, &mut claimed)?;
        peer.commit_rows()?;
        let records = store.records(&mut **peer)?;
        let floor = |records: &BTreeMap<String, TopicRecord>, at: usize| {
            Some(records.get(&topics[at].name)?.floor.clone())
        };
        // After a truncate, another process may give a table's columns other types.
        lanes.retain(|&at, _| floor(&records, at) == floor(&self.records, at));
        let has_grown = |at: usize| {
            let count =
                |records: &BTreeMap<String, TopicRecord>| Some(records.get(&topics[at].name)?.partitions);
            count(&records) != count(&self.records)
        };
        if (0..topics.len()).any(has_grown) {
            return Ok(false);
        }
        self.applier.waiting = Waiting::load(&mut **peer, store, flow.consumer.name, &claimed)?;
        (self.applier.claimed, self.records) = (claimed, records);
        self.watch.hasten();
        Ok(true)
    }

    /// Lets the next process begin without waiting for the group.
    pub fn let_go(&mut self) -> Result<()> {
        let Applier { flow, peer, store, claimed, .. } = &mut self.applier;
        peer.rollback()?;
        let mut rows = store.progress(
            &mut **peer,
            claimed.iter().map(|it| (&*it.topic, it.partition)),
            Lock::Exclusive,
        )?;
        rows.retain_mut(|row| row.owner.take_if(|owner| *owner == flow.token).is_some());
        store.put_progress(&mut **peer, Operation::Update, &mut rows)?;
        peer.commit_rows()
    }

    fn follow(&mut self, batches: Receiver<Batch>, allowance: &Allowance) -> Result<Ending> {
        let consumer = self.applier.flow.consumer;
        loop {
            consumer.project.lets_run(consumer.name)?;
            let mut batch = match batches.recv_timeout(TICK) {
                Err(RecvTimeoutError::Disconnected) => return Ok(Ending::Round),
                batch => batch.unwrap_or_default(),
            };
            for &slot in &batch.holed {
                if let Some(error) = self.doubt_hole(slot)? {
                    return self.mend_gap(slot, &error);
                }
            }
            batch.cursors.retain(|(slot, cursor)| {
                self.unproven.remove(slot);
                *cursor != self.applier.claimed[*slot].cursor
            });
            let has_moved = !batch.cursors.is_empty();
            self.applier.apply(&mut batch)?;
            *self.advanced |= has_moved;
            let ending = match batch.halt {
                Some(halt) => Some(self.halt(halt)?),
                None => self.look(Instant::now())?,
            };
            if let Some(ending) = ending {
                return Ok(ending);
            } else if allowance.is_spent(self.applier.waiting.bytes()) {
                return Ok(Ending::Round);
            }
        }
    }

    fn halt(&mut self, halt: Halt) -> Result<Ending> {
        let consumer = self.applier.flow.consumer;
        let (slot, offset, error) = match halt {
            Halt::Truncate(slot, mark) => return self.truncate(slot, &mark),
            Halt::Generation(slot, generation) => {
                self.scout.look()?;
                let start = self.scout.starts.get(&self.applier.claimed[slot].topic).map(|it| it.stamp);
                let stamp = start.filter(|stamp| stamp.generation == generation);
                return self
                    .truncate(slot, &Mark::at(stamp.unwrap_or(Stamp { generation, ..Stamp::default() })));
            }
            // The next round finds out which partition it is.
            Halt::Fault(None, error) if error.kind() == ErrorKind::Gap => {
                return consumer.project.stop.sleep(4 * TICK).map(|()| Ending::Round);
            }
            Halt::Fault(None, error) => return consumer.on_source(Err(error)),
            Halt::Fault(Some((slot, offset)), error) => (slot, offset, error),
        };
        let Progress { topic, partition, .. } = self.applier.claimed[slot].clone();
        if lacks_description(&error) || is_misplaced(&error) {
            let known = self.applier.topics[self.topic_of(slot)].expected.described.len();
            let is_same = self.scout.look()?.0 == self.sightings;
            if !is_same || self.scout.published.get(&topic).is_some_and(|it| it.forms.len() > known) {
                return Ok(Ending::Session);
            }
        } else if error.kind() == ErrorKind::Gap {
            return self.mend_gap(slot, &error);
        }
        consumer.on_source(Err(within(
            format_args!("topic {topic}, partition {partition}, offset {offset}"),
            &error,
        )))
    }

    fn truncate(&mut self, slot: usize, mark: &Mark) -> Result<Ending> {
        let own = self.applier.claimed[slot].clone();
        self.ground(slot).truncate(&own, mark).map(|()| Ending::Round)
    }

    fn ground(&mut self, slot: usize) -> Ground<'_> {
        let topic = &self.applier.topics[self.topic_of(slot)];
        Ground { peer: &mut *self.applier.peer, store: &self.applier.store, topic }
    }

    /// Nothing that is missing is needed if a later snapshot is there in full. Otherwise the flow stops.
    fn mend_gap(&mut self, slot: usize, error: &Error) -> Result<Ending> {
        let (consumer, topic) = (self.applier.flow.consumer, &self.applier.topics[self.topic_of(slot)]);
        let own = self.applier.claimed[slot].clone();
        // Another process may have mended it meanwhile.
        self.applier.store.confirm(&mut *self.applier.peer, &[&own], Lock::None)?;
        if self.scout.look()?.0 != self.sightings {
            return Ok(Ending::Session);
        }
        let (floor, kept) =
            (self.records[&topic.name].floor.stamp, self.scout.exact_bounds(&topic.partitions)?);
        let later = self.scout.starts.get(&topic.name).filter(|start| start.stamp > floor);
        let beginning = later.map(|start| Beginning::new(Some(start), &kept, false));
        let Some(beginning) = beginning.filter(|it| it.prove(topic, &kept).is_ok()) else {
            return consumer.on_source(Err(topic.gap(own.partition, error)));
        };
        self.ground(slot)
            .begin(&beginning, |it| if it.floor.stamp == floor { Ok(()) } else { Err(overtaken()) })?;
        tracing::warn!(
            "{}: {}; going on from its latest snapshot",
            consumer.name,
            topic.gap(own.partition, error).problem()
        );
        Ok(Ending::Round)
    }
}
