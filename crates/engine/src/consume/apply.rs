//! Writing a batch, in one transaction with its offsets.

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use wakeline_core::contract::{Lock, Operation, Peer};
use wakeline_core::{Error, ErrorKind, Micros, Result};

use super::evolve::evolve;
use super::flow::Flow;
use super::intake::{Batch, Event};
use super::lane::Lane;
use super::store::{Progress, Store};
use super::topic::{Resolved, Topic};
use super::waiting::Waiting;
use crate::subscriber::refusal;

const BETWEEN_RETRIES: Duration = Duration::from_millis(50);
const LONGEST_BETWEEN_RETRIES: Duration = Duration::from_secs(1);

pub struct Applier<'a> {
    pub flow: &'a Flow<'a>,
    pub topics: &'a [Topic],
    pub peer: Box<dyn Peer>,
    pub store: Store,
    /// By topic: for each form that it has had, one for each outlet.
    pub lanes: HashMap<usize, Vec<Vec<Lane>>>,
    /// By slot, as last written.
    pub claimed: Vec<Progress>,
    pub waiting: Waiting,
    /// When the waiting rows are next tried.
    pub retry: Instant,
}

impl Applier<'_> {
    pub fn is_retry_due(&self) -> bool {
        !self.waiting.is_empty() && Instant::now() >= self.retry
    }

    pub fn apply(&mut self, batch: &mut Batch) -> Result<()> {
        batch.events.sort_by_key(|event| event.topic);
        let runs: Vec<&[Event]> =
            batch.events.chunk_by(|a, b| (a.topic, a.form) == (b.topic, b.form)).collect();
        while !runs
            .iter()
            .try_fold(true, |all, run| Result::<_>::Ok(self.open_lanes(batch, &run[0])? && all))?
        {}
        let retries = self.is_retry_due();
        let mut slots: BTreeSet<usize> = batch.cursors.iter().map(|&(slot, _)| slot).collect();
        let waiting = if retries { self.waiting.partitions() } else { BTreeSet::new() };
        slots.extend(
            (0..self.claimed.len())
                .filter(|&at| waiting.contains(&(&*self.claimed[at].topic, self.claimed[at].partition))),
        );
        if slots.is_empty() {
            return Ok(());
        }
        let peer = &mut *self.peer;
        self.store.confirm(
            peer,
            &slots.iter().map(|&slot| &self.claimed[slot]).collect::<Vec<_>>(),
            Lock::Exclusive,
        )?;
        let mut tallies = Vec::new();
        for run in runs {
            let forms = self.lanes.get_mut(&run[0].topic).into_iter().flatten();
            for lane in
                forms.flatten().filter(|lane| std::sync::Arc::ptr_eq(&lane.form, &batch.forms[run[0].form]))
            {
                let drift = lane.write(run, &batch.rows, peer, &mut self.waiting);
                let drift = drift.map_err(|error| error.in_table(&lane.route.table.name))?;
                tallies.push((lane.route.record.clone(), run.len() as u64, drift));
            }
        }
        let start = Instant::now();
        self.waiting.release(peer, &self.store, retries)?;
        if retries {
            let waited =
                self.waiting.rows().map(|row| Micros::now().seconds_since(row.since)).reduce(f64::min);
            let patience = Duration::from_secs_f64(waited.unwrap_or(0.0) / 4.0).min(LONGEST_BETWEEN_RETRIES);
            self.retry = Instant::now() + (4 * start.elapsed()).max(BETWEEN_RETRIES).max(patience);
        }
        self.commit(batch)?;
        tallies.into_iter().for_each(|(table, changes, drift)| self.flow.tally(&table, changes, drift));
        Ok(())
    }

    fn commit(&mut self, batch: &mut Batch) -> Result<()> {
        let (now, mut cursors) = (Micros::now(), batch.cursors.drain(..).peekable());
        let moved = self.claimed.iter_mut().enumerate().filter_map(|(at, progress)| {
            let (_, cursor) = cursors.next_if(|&(slot, _)| slot == at)?;
            progress.trail.leave(&std::mem::replace(&mut progress.cursor, cursor), now);
            Some(progress)
        });
        self.store.put_progress(&mut *self.peer, Operation::Update, moved)?;
        // A constraint that is checked only now may hold once other partitions have gone on.
        self.peer.commit_rows().map_err(|error| match error.kind() {
            ErrorKind::Duplicate => Error::new(ErrorKind::Transient, error.problem()),
            _ => error,
        })
    }

    /// Returns false if a table was altered for the event's form, so that its other lanes had to go.
    fn open_lanes(&mut self, batch: &Batch, event: &Event) -> Result<bool> {
        let (consumer, topic, form) =
            (self.flow.consumer, &self.topics[event.topic], &batch.forms[event.form]);
        let forms = self.lanes.entry(event.topic).or_default();
        if forms.iter().any(|lanes| std::sync::Arc::ptr_eq(&lanes[0].form, form)) {
            return Ok(true);
        }
        let (mut lanes, mut is_altered) = (Vec::new(), false);
        for outlet in &topic.outlets {
            let mut open = || {
                let (peer, place, mut findings) = (&mut *self.peer, (&*topic.name, outlet), Vec::new());
                let resolved = Resolved::new(consumer, outlet, form, &mut findings);
                refusal(&findings)?;
                let resolved = resolved.expect("there was no error");
                is_altered |= evolve(consumer, (peer, &self.store), place, &resolved)?;
                Lane::new(consumer, place, resolved, peer)
            };
            lanes.push(open().map_err(|error| error.in_table(&outlet.name))?);
        }
        if is_altered {
            forms.clear();
        }
        forms.push(lanes);
        Ok(!is_altered)
    }
}
