//! Writes that concern a topic as a whole: its beginning, added partitions, and truncates.
//!
//! Each locks the topic's row and then those of all its partitions, and raises their revisions. So it
//! comes wholly before or after every batch of every process, and none of those goes on unaware of it.

use std::ops::Range;

use wakeline_core::contract::{Destination, Lock, Operation, Partition, Peer, Step};
use wakeline_core::{Error, ErrorKind, Layout, Micros, Result};

use super::Consumer;
use super::cursor::{Cursor, Mark, Trail};
use super::evolve::note_outline;
use super::plan::{Beginning, Plan};
use super::scout::Scout;
use super::store::{Progress, Store, TableRecord, TopicRecord, overtaken};
use super::topic::Topic;
use crate::subscriber::refusal;

pub struct Ground<'a> {
    pub peer: &'a mut dyn Peer,
    pub store: &'a Store,
    pub topic: &'a Topic,
}

/// Creates what is missing, and gives each topic and partition its row. Changes nothing unless all is well.
pub fn prepare(consumer: Consumer<'_>, scout: &mut Scout<'_>, topics: &[Topic]) -> Result<()> {
    let all: Vec<_> = topics.iter().flat_map(|topic| topic.partitions.clone()).collect();
    let start = |it: &Partition| scout.starts.get(&it.topic)?.offsets.get(it.number as usize).copied();
    let bounds = scout.bounds_reaching(&all, &Vec::from_iter(all.iter().map(|it| start(it).unwrap_or(0))))?;
    consumer.alone(|peer, store| {
        let (records, mut bounds) = (store.records(peer)?, &bounds[..]);
        let mut inputs = Vec::new();
        for topic in topics {
            let kept = bounds.split_off(..topic.partitions.len()).expect("there is one for each partition");
            let input = (records.get(&topic.name), scout.starts.get(&topic.name), kept);
            refusal(&Plan::make(consumer, topic, input, peer)?.findings)?;
            inputs.push(input);
        }
        // Each is planned again, since an earlier one may have made a type or schema that it needs too.
        for (topic, input @ (record, _, kept)) in topics.iter().zip(inputs) {
            let plan = Plan::make(consumer, topic, input, peer)?;
            let mut ground = Ground { peer, store, topic };
            let is_current = |it: &TopicRecord| {
                (it.partitions as usize, it.tables.len()) == (kept.len(), topic.outlets.len())
            };
            match plan.beginning.is_some() {
                true => ground.lay(consumer, plan)?,
                false if record.is_some_and(is_current) => {}
                false => ground.follow(kept)?,
            }
        }
        Ok(())
    })
}

impl Ground<'_> {
    fn lay(&mut self, consumer: Consumer<'_>, plan: Plan) -> Result<()> {
        let (earlier, mut tables) = (self.store.record(self.peer, &self.topic.name, Lock::None)?, Vec::new());
        for (outlet, (resolved, blueprint)) in self.topic.outlets.iter().zip(plan.tables) {
            let name = outlet.name.to_string();
            let mut record =
                earlier.as_ref().and_then(|it| it.tables.get(&name)).cloned().unwrap_or_default();
            if let Some(blueprint) = blueprint {
                self.peer.execute(&[blueprint.create, blueprint.finish].concat())?;
                self.peer.commit_rows()?;
                tracing::info!("{}: created {name}", consumer.name);
                let uniques =
                    resolved.outline.indexes.iter().filter(|it| it.exclusive).map(|it| it.reads.clone());
                record = TableRecord { created: true, uniques: uniques.collect(), ..TableRecord::default() };
            }
            record.incarnation = self.peer.describe_one(&outlet.name)?.ok_or_else(overtaken)?.incarnation;
            record.map.clone_from(&resolved.projection.marks);
            note_outline(&mut record, &resolved.outline);
            tables.push((name, record));
        }
        let beginning = plan.beginning.expect("only a topic that begins is laid");
        self.begin(&beginning, |record| {
            (record.subscription, record.tables) = (consumer.name.into(), tables.into_iter().collect());
            Ok(())
        })
    }

    /// `amend` sees the topic's row under its lock.
    pub fn begin(
        &mut self,
        beginning: &Beginning,
        amend: impl FnOnce(&mut TopicRecord) -> Result<()>,
    ) -> Result<()> {
        self.rewrite(!beginning.keeps_rows, |record, rows| {
            amend(record)?;
            record.floor = beginning.floor.clone();
            rows.resize_with(rows.len().max(beginning.offsets.len()), Progress::default);
            // A topic that was made again may have fewer partitions.
            for (row, &offset) in rows.iter_mut().zip(beginning.offsets.iter().chain(std::iter::repeat(&0))) {
                (row.cursor, row.trail) = (Cursor::new(offset, beginning.floor.clone()), Trail::default());
            }
            Ok(())
        })
    }

    /// Takes in added partitions, and forgets the tables that the model no longer has.
    fn follow(&mut self, kept: &[Range<i64>]) -> Result<()> {
        let topic = self.topic;
        self.rewrite(false, |record, rows| {
            record
                .tables
                .retain(|name, _| topic.outlets.iter().any(|outlet| outlet.name.to_string() == *name));
            let added = Progress { cursor: Cursor::new(0, record.floor.clone()), ..Progress::default() };
            rows.resize(rows.len().max(kept.len()), added);
            Ok(())
        })
    }

    /// Applies the truncate that comes next in the partition of `own`. The other partitions may be
    /// behind it or ahead: those skip what precedes it, and these go back for what follows it.
    pub fn truncate(&mut self, own: &Progress, truncate: &Mark) -> Result<()> {
        self.rewrite(true, |record, rows| {
            if rows.get(own.partition as usize).is_none_or(|row| row.revision != own.revision) {
                return Err(overtaken());
            }
            record.floor = truncate.clone();
            for Progress { partition, cursor, trail, .. } in rows {
                match *partition == own.partition {
                    true => trail.restart(cursor, truncate),
                    false => trail.rewind(cursor, truncate),
                }
            }
            Ok(())
        })
    }

    /// Commits.
    fn rewrite(
        &mut self,
        clears: bool,
        change: impl FnOnce(&mut TopicRecord, &mut Vec<Progress>) -> Result<()>,
    ) -> Result<()> {
        let clearing = if clears { self.clearing()? } else { Vec::new() };
        let Self { peer, store, topic: Topic { name, .. } } = self;
        let stored = store.record(*peer, name, Lock::Exclusive)?;
        let operation = if stored.is_some() { Operation::Update } else { Operation::Insert };
        let mut record =
            stored.unwrap_or_else(|| TopicRecord { topic: name.clone(), ..TopicRecord::default() });
        let known = record.partitions;
        let mut rows =
            store.progress(*peer, (0..known).map(|number| (name.as_str(), number)), Lock::Exclusive)?;
        change(&mut record, &mut rows)?;
        if clears {
            peer.attempt(&clearing)?;
            store.forget_waiting(*peer, name)?;
            record.tables.values_mut().for_each(|table| table.is_fresh = true);
        }
        rows.iter_mut()
            .skip(if clears { 0 } else { known as usize })
            .for_each(|row| row.level = Micros::now());
        record.partitions = rows.len() as u32;
        rows.iter_mut()
            .zip(0..)
            .for_each(|(row, number)| (row.topic, row.partition) = (name.clone(), number));
        let (old, new) = rows.split_at_mut(known as usize);
        store.put_progress(*peer, Operation::Update, old)?;
        store.put_progress(*peer, Operation::Insert, new)?;
        store.put_record(*peer, operation, &record)?;
        peer.commit_rows()
    }

    fn clearing(&mut self) -> Result<Vec<Step<'static>>> {
        let mut steps = Vec::new();
        for outlet in &self.topic.outlets {
            let gone =
                || Error::new(ErrorKind::Transient, "the table has been dropped").in_table(&outlet.name);
            let mut columns = self.peer.describe_one(&outlet.name)?.ok_or_else(gone)?.columns;
            columns.retain(|column| column.generated.is_none());
            let layout = Layout { columns, key: Vec::new() };
            let handle = self.peer.bind(Destination { table: &outlet.name, layout: &layout })?.handle;
            steps.push(Step { handle, operation: Operation::Clear, changes: &[] });
        }
        Ok(steps)
    }
}
