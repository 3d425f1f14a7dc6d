//! The thread that fetches messages and parses them, while the flow's own waits for the target.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::mpsc::{SyncSender, TrySendError};
use std::time::Duration;

use wakeline_core::contract::{Arrival, Fetched, TopicReader};
use wakeline_core::{Error, ErrorKind, Result, Stop};
use wakeline_debezium::read::{Decoder, Form, HEADERS, Op, Reading};

use super::cursor::{Cursor, Mark, Verdict};

/// Two batches exist at once.
const BATCH_BYTES: usize = 16 << 20;

/// A new event that has a row.
pub struct Event {
    pub topic: usize,
    pub partition: u32,
    /// Among the batch's.
    pub form: usize,
    /// Whether the table, which has no key, is to be emptied first.
    pub begins_anew: bool,
    pub reading: Reading,
}

#[derive(Default)]
pub struct Batch {
    pub rows: Vec<u8>,
    pub forms: Vec<Arc<Form>>,
    pub events: Vec<Event>,
    /// By slot: those that have had a message.
    pub cursors: Vec<(usize, Cursor)>,
    /// The slots that have passed offsets without a message.
    pub holed: BTreeSet<usize>,
    /// What comes next and ends the intake.
    pub halt: Option<Halt>,
}

pub enum Halt {
    Truncate(usize, Mark),
    /// The table has been published anew. Its rows may not fit the table until the old ones are gone,
    /// so whichever partition finds out first does not wait for the one that has the truncate.
    Generation(usize, u64),
    /// With the slot and offset of the message, if it is about one.
    Fault(Option<(usize, i64)>, Error),
}

/// A partition that is being read.
pub struct Slot {
    pub topic: usize,
    pub partition: u32,
    /// How many its topic has. Debezium's keys move when that changes.
    pub partitions: u32,
    pub cursor: Cursor,
    pub has_moved: bool,
}

pub struct Intake<'a> {
    /// One for each topic.
    pub decoders: &'a mut [Decoder],
    pub slots: Vec<Slot>,
    /// The slots that the reader has, in its order.
    pub assigned: Vec<usize>,
}

pub fn is_misplaced(error: &Error) -> bool {
    error.cause() == MISPLACED
}

const MISPLACED: &str = "the event is not in its key's partition, as after partitions were added, so a row's events may be out of order";

impl Batch {
    fn is_full(&self) -> bool {
        self.halt.is_some() || self.rows.len() + self.events.len() * size_of::<Event>() >= BATCH_BYTES
    }
}

impl Intake<'_> {
    /// A batch goes as soon as it is wanted, and grows until then.
    pub fn run(mut self, reader: &mut dyn TopicReader, batches: &SyncSender<Batch>, ended: &Stop) {
        let mut batch = Batch::default();
        while !ended.requested() {
            let wait = Duration::from_millis(if batch.cursors.is_empty() { 50 } else { 2 });
            let polled = reader.poll(wait, HEADERS, &mut |slot, arrival| {
                self.take(self.assigned[slot], arrival, &mut batch);
                Ok(!batch.is_full())
            });
            batch.halt = batch.halt.take().or(polled.err().map(|error| Halt::Fault(None, error)));
            let moved = self.slots.iter().enumerate().filter(|(_, slot)| slot.has_moved);
            batch.cursors = moved.map(|(at, slot)| (at, slot.cursor.clone())).collect();
            let halts = batch.halt.is_some();
            let sent = match batch.is_full() {
                true => batches.send(batch).map_err(|it| TrySendError::Disconnected(it.0)),
                false if batch.cursors.is_empty() => Err(TrySendError::Full(batch)),
                false => batches.try_send(batch),
            };
            batch = match sent {
                Err(TrySendError::Full(kept)) => kept,
                Ok(()) if !halts => {
                    self.slots.iter_mut().for_each(|slot| slot.has_moved = false);
                    Batch::default()
                }
                _ => return,
            };
        }
    }

    #[inline]
    fn take(&mut self, at: usize, arrival: Arrival<'_>, batch: &mut Batch) {
        let slot = &mut self.slots[at];
        let (Arrival::End(offset) | Arrival::Message(Fetched { offset, .. })) = arrival;
        if offset > slot.cursor.next {
            batch.holed.insert(at);
        }
        match arrival {
            Arrival::End(end) if end <= slot.cursor.next => {}
            Arrival::End(end) => (slot.cursor.next, slot.has_moved) = (end, true),
            Arrival::Message(message) => {
                let outcome = match message.offset < slot.cursor.next {
                    true => slot.cursor.recognise(&message).map(|()| slot.has_moved = true),
                    false => self.read(at, &message, batch),
                };
                if let Err(error) = outcome {
                    batch.halt = Some(Halt::Fault(Some((at, message.offset)), error));
                }
            }
        }
    }

    #[inline]
    fn read(&mut self, at: usize, message: &Fetched<'_>, batch: &mut Batch) -> Result<()> {
        let (slot, start) = (&mut self.slots[at], batch.rows.len());
        let decoder = &mut self.decoders[slot.topic];
        let reading = decoder.read(message, &mut batch.rows)?;
        let form = decoder.form().filter(|_| reading.before.is_some() || reading.after.is_some());
        let is_keyless = form.is_some_and(|form| form.table.key.is_empty());
        if let Some(key) = message.key.filter(|_| !reading.is_marked && form.is_some() && !is_keyless)
            && wakeline_debezium::topic::partition(key, slot.partitions) != slot.partition
            && slot.cursor.clone().judge(message.offset, &reading, false) != Verdict::Repeat
        {
            return Err(Error::new(ErrorKind::Setup, MISPLACED)
                .with_fix("have Debezium take a new snapshot into a new topic, with Kafka's own partitioner, and drop the table here"));
        }
        if reading.is_marked && reading.stamp.generation > slot.cursor.mark.stamp.generation {
            batch.halt = Some(Halt::Generation(at, reading.stamp.generation));
            return Ok(());
        }
        // The cursor stays before a truncate, which is a repeat once it has been applied.
        if reading.op == Op::Truncate
            && slot.cursor.clone().judge(message.offset, &reading, false) == Verdict::New
        {
            batch.halt = Some(Halt::Truncate(at, Mark::of_truncate(&reading)));
            return Ok(());
        }
        let verdict = slot.cursor.judge(message.offset, &reading, is_keyless);
        slot.cursor.pass(message);
        slot.has_moved = true;
        let Some(form) = form.filter(|_| verdict != Verdict::Repeat) else {
            batch.rows.truncate(start);
            return Ok(());
        };
        let form = batch.forms.iter().rposition(|known| Arc::ptr_eq(known, form)).unwrap_or_else(|| {
            batch.forms.push(form.clone());
            batch.forms.len() - 1
        });
        let begins_anew = is_keyless && verdict == Verdict::BeginsSnapshot;
        batch.events.push(Event { topic: slot.topic, partition: slot.partition, form, begins_anew, reading });
        Ok(())
    }
}
