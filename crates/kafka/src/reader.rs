//! Reading partitions from offsets that the caller chooses.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::message::{BorrowedMessage, Headers};
use rdkafka::{Message, Offset, TopicPartitionList};
use wakeline_core::contract::{Arrival, Fetched, Member, Partition, TopicReader, Topics};
use wakeline_core::{Error, ErrorKind, Micros, Result, Stop};

use crate::Kafka;
use crate::address::Address;
use crate::client::{PATIENCE, Witness, ask};
use crate::cluster::{Connection, dismiss};
use crate::error::failure;
use crate::member::Membership;

const SETTINGS: [(&str, &str); 9] = [
    // The client reads only if it has a group. It never joins this one.
    ("group.id", "wakeline-reader"),
    ("enable.auto.commit", "false"),
    ("enable.auto.offset.store", "false"),
    ("auto.offset.reset", "error"),
    ("check.crcs", "true"),
    ("fetch.wait.max.ms", "100"),
    // By default a full queue stops fetching for a second, however soon it is emptied.
    ("fetch.queue.backoff.ms", "5"),
    ("queued.max.messages.kbytes", "32768"),
    // This is before decompression, and schema blocks shrink to almost nothing. A larger batch still comes.
    ("fetch.max.bytes", "2097152"),
];
const BETWEEN_ENDS: Duration = Duration::from_millis(300);

impl Topics for Kafka {
    fn reader(&self, stop: &Stop) -> Result<Box<dyn TopicReader>> {
        Ok(Box::new(Reader::open(&self.address, &SETTINGS, stop)?))
    }

    fn join(&self, group: &str, topics: &[String]) -> Result<Box<dyn Member>> {
        Ok(Box::new(Membership::join(self.address.config(), group, topics)?))
    }
}

struct Reader {
    /// Until it is dropped.
    client: Option<BaseConsumer<Witness>>,
    address: Address,
    /// The end that the broker last told, and the true one then.
    ends: HashMap<Partition, (i64, i64)>,
    stop: Stop,
    /// By topic and partition.
    slots: HashMap<String, HashMap<i32, usize>>,
    places: Vec<Place>,
    looked: Instant,
}

/// Asked for an offset within a batch, some brokers go on with the next batch, which looks just like
/// compaction. So reading begins further and further back, until it gives a message that is not too late.
struct Place {
    wanted: i64,
    begun: i64,
    oldest: i64,
    /// Set once such a message has come, or there can be none.
    next: Option<i64>,
    /// Whether a message is known to be on its way.
    expects: bool,
}

impl Place {
    fn new(wanted: i64, kept: &Range<i64>) -> Self {
        // The last batch has no other after it, so a late beginning there would not show.
        let begun = if kept.is_empty() { wanted } else { wanted.min(kept.end - 1) };
        Self { wanted, begun, oldest: kept.start, next: None, expects: false }
    }

    /// Says whether a message is to be handed over, or else where to begin instead. Those brokers also repeat batches.
    #[inline]
    fn pass(&mut self, offset: i64) -> Result<bool, i64> {
        if self.next.is_none() && offset > self.wanted && self.begun > self.oldest {
            self.begun = (self.begun - 8 * (self.wanted - self.begun + 16)).max(self.oldest);
            self.expects = true;
            return Err(self.begun);
        }
        let is_new = self.next.is_none_or(|next| offset >= next);
        self.next = self.next.max(Some(offset + 1));
        Ok(is_new && offset >= self.wanted)
    }
}

pub fn list_of<'a>(offsets: impl Iterator<Item = (&'a Partition, Offset)>) -> Result<TopicPartitionList> {
    let mut list = TopicPartitionList::new();
    for (Partition { topic, number }, offset) in offsets {
        list.add_partition(topic, *number as i32).set_offset(offset).map_err(|error| failure(&error))?;
    }
    Ok(list)
}

impl Drop for Reader {
    fn drop(&mut self) {
        dismiss(self.client.take());
    }
}

impl Reader {
    fn open(address: &Address, settings: &[(&str, &str)], stop: &Stop) -> Result<Self> {
        let mut config = address.config();
        settings.iter().for_each(|(name, value)| _ = config.set(*name, *value));
        let client =
            config.set("receive.message.max.bytes", "1000000000").create_with_context(Witness::default());
        let (client, stop) = (client.map_err(|error| failure(&error))?, stop.clone());
        let (slots, places, ends) = Default::default();
        let (client, address) = (Some(client), address.clone());
        Ok(Self { client, address, ends, stop, slots, places, looked: Instant::now() })
    }

    fn client(&self) -> &BaseConsumer<Witness> {
        self.client.as_ref().expect("it has not been dropped")
    }

    fn ask<T>(&self, request: impl FnMut(Duration) -> KafkaResult<T>) -> Result<T> {
        // Polling would take the messages of any partitions that are assigned.
        let listen =
            || while self.places.is_empty() && self.client().poll(Duration::from_millis(1)).is_some() {};
        ask((self.client().context(), &self.stop), listen, request)
    }

    fn offsets(&self, partitions: &[Partition], which: Offset) -> Result<Vec<i64>> {
        let wanted = list_of(partitions.iter().map(|partition| (partition, which)))?;
        let found = self.ask(|timeout| {
            let found = self.client().offsets_for_times(wanted.clone(), timeout)?;
            found.elements().iter().try_for_each(|partition| partition.error()).map(|()| found)
        })?;
        let found = found.to_topic_map();
        let offset = |Partition { topic, number }: &Partition| match found
            .get(&(topic.clone(), *number as i32))
        {
            Some(&Offset::Offset(offset)) => Ok(offset),
            _ => {
                Err(Error::new(ErrorKind::Transient, format_args!("Kafka tells no offsets of topic {topic}")))
            }
        };
        partitions.iter().map(offset).collect()
    }

    fn slot(&self, topic: &str, partition: i32) -> Option<usize> {
        self.slots.get(topic)?.get(&partition).copied()
    }

    /// The client's position passes the markers of transactions. It may still be that of an earlier
    /// assignment, until a message has come under this one. Among aborted records none ever does.
    fn tell_ends(&mut self, take: &mut dyn FnMut(usize, Arrival<'_>) -> Result<bool>) -> Result<()> {
        self.looked = Instant::now();
        for partition in self.client().position().map_err(|error| failure(&error))?.elements() {
            let slot = self.slot(partition.topic(), partition.partition());
            let (Some(slot), Offset::Offset(end)) = (slot, partition.offset()) else { continue };
            let Place { wanted, oldest, next, expects, .. } = self.places[slot];
            let has_passed = match next {
                Some(next) => next < end,
                None if expects || end <= wanted => false,
                None => {
                    let from = (partition.topic(), partition.partition() as u32, oldest as u64);
                    self.places[slot].expects = self.has_message(from, wanted..end)?;
                    !self.places[slot].expects
                }
            };
            if has_passed {
                self.places[slot].next = Some(end);
                take(slot, Arrival::End(end))?;
            }
        }
        Ok(())
    }

    /// Whether a client of its own, which reads a topic's partition from an offset on, finds one among `offsets`.
    fn has_message(&self, from: (&str, u32, u64), offsets: Range<i64>) -> Result<bool> {
        let mut found = false;
        Connection::open(&self.address, &self.stop)?.scan(&[from], |message| {
            found = offsets.contains(&message.offset());
            Ok(message.offset() < offsets.start)
        })?;
        Ok(found)
    }

    /// The client mends a lost connection by itself.
    fn judge(&self, error: &KafkaError) -> Result<()> {
        self.client().context().check()?;
        match error.rdkafka_error_code() {
            Some(Code::BrokerTransportFailure | Code::AllBrokersDown | Code::Resolve) => Ok(()),
            Some(Code::AutoOffsetReset | Code::OffsetOutOfRange) => {
                Err(Error::new(ErrorKind::Gap, "a partition does not have the offset that comes next"))
            }
            _ => Err(failure(error)),
        }
    }
}

#[inline]
fn fetched<'a>(message: &'a BorrowedMessage<'_>, wanted: [&str; 3]) -> Fetched<'a> {
    let mut headers = [None; 3];
    for header in message.headers().into_iter().flat_map(|headers| headers.iter()) {
        wanted.iter().position(|&name| name == header.key).inspect(|&at| headers[at] = header.value);
    }
    let time = Micros(message.timestamp().to_millis().unwrap_or(0).saturating_mul(1000));
    Fetched { offset: message.offset(), time, key: message.key(), value: message.payload(), headers }
}

impl TopicReader for Reader {
    /// Asks for all topics, since some brokers create one that is asked for by name.
    fn list(&mut self) -> Result<BTreeMap<String, u32>> {
        let metadata = self.ask(|timeout| self.client().fetch_metadata(None, timeout))?;
        Ok(metadata.topics().iter().map(|it| (it.name().into(), it.partitions().len() as u32)).collect())
    }

    fn bounds(&mut self, partitions: &[Partition]) -> Result<Vec<Range<i64>>> {
        if partitions.is_empty() {
            return Ok(Vec::new());
        }
        let (starts, ends) =
            (self.offsets(partitions, Offset::Beginning)?, self.offsets(partitions, Offset::End)?);
        Ok(starts.into_iter().zip(ends).map(|(start, end)| start..end).collect())
    }

    fn exact_bounds(&mut self, partitions: &[Partition]) -> Result<Vec<Range<i64>>> {
        let mut bounds = self.bounds(partitions)?;
        let is_unknown = |(partition, kept): &(&Partition, &Range<i64>)| {
            !kept.is_empty() && self.ends.get(partition).is_none_or(|&(told, _)| told != kept.end)
        };
        let unknown: Vec<_> = partitions.iter().zip(&bounds).filter(is_unknown).collect();
        if !unknown.is_empty() {
            let mut ends: HashMap<_, _> =
                unknown.iter().map(|&(it, kept)| (it.clone(), (kept.end, kept.end))).collect();
            let lasts: Vec<_> =
                unknown.iter().map(|(it, kept)| (&*it.topic, it.number, kept.end as u64 - 1)).collect();
            let mut partition = Partition { topic: String::new(), number: 0 };
            Connection::open(&self.address, &self.stop)?.scan(&lasts, |message| {
                message.topic().clone_into(&mut partition.topic);
                partition.number = message.partition() as u32;
                ends.get_mut(&partition)
                    .into_iter()
                    .for_each(|(_, end)| *end = (message.offset() + 1).max(*end));
                Ok(true)
            })?;
            self.ends.extend(ends);
        }
        for (partition, kept) in partitions.iter().zip(&mut bounds) {
            kept.end = self.ends.get(partition).filter(|it| it.0 == kept.end).map_or(kept.end, |it| it.1);
        }
        Ok(bounds)
    }

    fn assign(&mut self, starts: &[(Partition, i64)]) -> Result<()> {
        self.slots.clear();
        for (slot, (Partition { topic, number }, _)) in starts.iter().enumerate() {
            self.slots.entry(topic.clone()).or_default().insert(*number as i32, slot);
        }
        let partitions: Vec<_> = starts.iter().map(|(partition, _)| partition.clone()).collect();
        let bounds = self.bounds(&partitions)?;
        self.places =
            starts.iter().zip(&bounds).map(|((_, wanted), kept)| Place::new(*wanted, kept)).collect();
        let list = list_of(partitions.iter().zip(self.places.iter().map(|it| Offset::Offset(it.begun))))?;
        self.client().assign(&list).map_err(|error| failure(&error))
    }

    fn poll(
        &mut self,
        mut wait: Duration,
        headers: [&str; 3],
        take: &mut dyn FnMut(usize, Arrival<'_>) -> Result<bool>,
    ) -> Result<()> {
        let client = self.client.as_ref().expect("it has not been dropped");
        while let Some(polled) = client.poll(std::mem::take(&mut wait)) {
            let message = match polled {
                Ok(message) => message,
                Err(error) => return self.judge(&error),
            };
            let Some(slot) = self.slot(message.topic(), message.partition()) else { continue };
            match self.places[slot].pass(message.offset()) {
                Ok(true) if !take(slot, Arrival::Message(fetched(&message, headers)))? => return Ok(()),
                Ok(_) => {}
                Err(earlier) => {
                    let sought =
                        client.seek(message.topic(), message.partition(), Offset::Offset(earlier), PATIENCE);
                    sought.map_err(|error| failure(&error))?;
                }
            }
        }
        if self.looked.elapsed() > BETWEEN_ENDS { self.tell_ends(take) } else { Ok(()) }
    }
}

#[test]
fn a_beginning_within_a_batch_loses_and_repeats_nothing() {
    let mut place = Place::new(500, &(0..900));
    assert_eq!([600, 600, 0].map(|offset| place.pass(offset)), [Err(372), Err(0), Ok(false)]);
    assert_eq!([500, 501, 500, 503].map(|offset| place.pass(offset)), [true, true, false, true].map(Ok));
    assert_eq!(Place::new(0, &(0..900)).pass(70), Ok(true), "compaction leaves such holes");
}

#[test]
fn a_partition_ends_even_if_it_has_only_a_transactions_marker_to_give() {
    use rdkafka::producer::{BaseProducer, BaseRecord, Producer};

    let mock = rdkafka::mocking::MockCluster::new(1).unwrap();
    mock.create_topic("t", 1, 1).unwrap();
    let address = Address::parse(&format!("kafka://{}", mock.bootstrap_servers()), ".".as_ref()).unwrap();
    let producer: BaseProducer = address.config().set("transactional.id", "t").create().unwrap();
    producer.init_transactions(PATIENCE).and_then(|()| producer.begin_transaction()).unwrap();
    producer.send(BaseRecord::<(), _>::to("t").partition(0).payload("x")).unwrap();
    producer.flush(PATIENCE).and_then(|()| producer.abort_transaction(PATIENCE)).unwrap();

    // The mock gives its markers no checksum.
    let settings = [&SETTINGS[..], &[("check.crcs", "false")]].concat();
    let mut reader = Reader::open(&address, &settings, &Stop::default()).unwrap();
    reader.assign(&[(Partition { topic: "t".into(), number: 0 }, 1)]).unwrap();
    let (start, mut arrived) = (Instant::now(), Vec::new());
    while arrived.is_empty() && start.elapsed() < PATIENCE {
        let take = &mut |_, arrival: Arrival<'_>| {
            arrived.push(format!("{arrival:?}"));
            Ok(true)
        };
        reader.poll(Duration::from_millis(50), [""; 3], take).unwrap();
    }
    assert_eq!(arrived, ["End(2)"]);
}
