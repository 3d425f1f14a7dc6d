//! Sending messages, in order and without holes.
//!
//! A broker has one request at a time, so a batch that it refuses is sent again before any later one.
//! That holds even where it would not check sequence numbers, as for a producer's first batch. With them,
//! a batch whose answer was lost is not stored twice. No message times out by itself, since the next
//! would then pass it: the whole producer is given up instead, as it is when one fails for good.
//!
//! Each partition's offsets must follow one another. Where they do not, someone else has written.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::{BorrowedMessage, Header, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer as _, ProducerContext};
use rdkafka::{ClientContext, Message};
use wakeline_core::contract::{Compression, Content, Intrusion, Producer, TopicState};
use wakeline_core::{Error, Result};

use crate::client::{PATIENCE, Witness};
use crate::cluster::Connection;
use crate::error::{classify, failure};

/// Of the messages that are on their way. A larger one travels alone.
const MOST_BYTES: usize = 16 << 20;
/// What the client keeps beside each message.
const OVERHEAD: usize = 256;
/// A receipt has its topic's number in so many bits, and its message's weight above them.
const TOPIC_BITS: u32 = 24;
const BATCH_BYTES: usize = 1_000_000;
/// How long the cluster gets to take the rest once a stop is requested.
const GRACE: Duration = Duration::from_secs(2);

pub struct Sender {
    producer: BaseProducer<Receipts>,
    connection: Connection,
    names: Vec<String>,
    /// In bytes, ever. The receipts have their own count.
    sent: usize,
    /// How much may have been sent before the receipts are looked at again.
    next_look: usize,
}

struct Receipts {
    witness: Witness,
    tally: Mutex<Tally>,
}

#[derive(Default)]
struct Tally {
    /// Their ends follow the receipts.
    topics: Vec<TopicState>,
    bytes: usize,
    intrusions: Vec<Intrusion>,
    /// A batch fails as a whole, so its largest message gets the blame. This has its size.
    refusal: Option<(usize, Error)>,
}

fn weight(Content { key, value, headers }: Content<'_>) -> usize {
    let headers: usize = headers.iter().map(|(_, value)| value.len()).sum();
    OVERHEAD + key.map_or(0, <[u8]>::len) + value.map_or(0, <[u8]>::len) + headers
}

impl Tally {
    fn reach(&mut self, topic: usize, partition: u32, offset: u64) -> &mut u64 {
        let end = &mut self.topics[topic].ends[partition as usize];
        if offset != *end {
            let goes_on = |it: &&mut Intrusion| {
                (it.topic, it.partition) == (topic, partition) && !it.offsets.is_empty()
            };
            match self.intrusions.iter_mut().find(goes_on).filter(|_| offset > *end) {
                Some(earlier) => earlier.offsets.end = offset,
                None => self.intrusions.push(Intrusion { topic, partition, offsets: *end..offset }),
            }
        }
        *end = offset;
        end
    }

    #[cold]
    fn refuse(&mut self, error: &KafkaError, message: &BorrowedMessage<'_>) {
        let (code, size) = (error.rdkafka_error_code().unwrap_or(Code::Fail), message.payload_len());
        let is_bystander = matches!(code, Code::PurgeQueue | Code::PurgeInflight | Code::Fatal);
        if !is_bystander && self.refusal.as_ref().is_none_or(|(largest, _)| size > *largest) {
            let cause = format!("topic {} refuses a message of {size} bytes: {code}", message.topic());
            let key = String::from_utf8_lossy(message.key().unwrap_or(b"none"));
            let payload = key.split_once(r#","payload":"#).and_then(|(_, rest)| rest.strip_suffix('}'));
            self.refusal = Some((size, classify(code, &cause).at_key(payload.unwrap_or(&key))));
        }
    }
}

impl ClientContext for Receipts {
    fn log(&self, _: RDKafkaLogLevel, _: &str, _: &str) {}

    fn error(&self, error: KafkaError, reason: &str) {
        self.witness.error(error, reason);
    }
}

impl ProducerContext for Receipts {
    type DeliveryOpaque = usize;

    fn delivery(&self, outcome: &DeliveryResult<'_>, receipt: usize) {
        let (mut tally, topic) = (self.tally.lock(), receipt % (1 << TOPIC_BITS));
        match outcome {
            Ok(message) => {
                let partition = message.partition() as u32;
                // A batch that the broker already had may come without offsets.
                let expected = tally.topics[topic].ends[partition as usize];
                *tally.reach(topic, partition, message.offset().try_into().unwrap_or(expected)) += 1;
                tally.bytes += receipt >> TOPIC_BITS;
            }
            Err((error, message)) => tally.refuse(error, message),
        }
    }
}

impl Sender {
    pub fn open(connection: Connection, topics: &[TopicState], compression: Compression) -> Result<Self> {
        let limits = topics.iter().filter_map(|topic| topic.largest_message);
        let codec = match compression {
            Compression::None => "none",
            Compression::Gzip => "gzip",
            Compression::Snappy => "snappy",
            Compression::Lz4 => "lz4",
            Compression::Zstd => "zstd",
        };
        let tally = Mutex::new(Tally { topics: topics.into(), ..Tally::default() });
        let producer: BaseProducer<_> = (connection.address.config())
            .set("enable.idempotence", "true")
            .set("enable.gapless.guarantee", "true")
            .set("max.in.flight.requests.per.connection", "1")
            .set("message.timeout.ms", "0")
            .set("message.max.bytes", "1000000000")
            .set("batch.size", limits.fold(BATCH_BYTES, usize::min).max(1).to_string())
            .set("compression.type", codec)
            .create_with_context(Receipts { witness: Witness::default(), tally })
            .map_err(|error| failure(&error))?;
        // The client asks for its id whenever a broker describes a topic, and otherwise only twice a second.
        // The first answer comes from the address, which it does not count as a broker.
        for topic in topics.last().into_iter().cycle().take(2) {
            _ = producer.client().fetch_metadata(Some(&topic.name), Duration::from_millis(500));
        }
        let names = topics.iter().map(|topic| topic.name.clone()).collect();
        Ok(Self { producer, connection, names, sent: 0, next_look: 0 })
    }

    /// How many bytes are on their way.
    fn pending(&self) -> Result<usize> {
        if let Some((code, reason)) = self.producer.client().fatal_error() {
            // The receipt that names the message may still be on its way.
            self.producer.poll(Duration::from_millis(100));
            let refusal = self.producer.context().tally.lock().refusal.take();
            return Err(refusal.map_or_else(|| classify(code, &reason), |(_, error)| error));
        }
        let Receipts { witness, tally } = &**self.producer.client().context();
        let tally = tally.lock();
        match &tally.refusal {
            Some((_, error)) => Err(error.clone()),
            None => witness.check().map(|()| self.sent - tally.bytes),
        }
    }

    /// Takes receipts until at most `most` bytes are on their way.
    fn drain(&mut self, most: usize) -> Result<()> {
        let (mut pending, mut heard, mut stopping_since) = (self.pending()?, Instant::now(), None);
        loop {
            self.producer.poll(if pending > most { Duration::from_millis(1) } else { Duration::ZERO });
            let earlier = std::mem::replace(&mut pending, self.pending()?);
            if pending < earlier {
                heard = Instant::now();
            } else if pending <= most {
                return Ok(());
            } else if heard.elapsed() > PATIENCE / 2 {
                return Err(self.producer.context().witness.silence());
            }
            let stop = &self.connection.stop;
            if stop.requested() && stopping_since.get_or_insert_with(Instant::now).elapsed() > GRACE {
                stop.check()?;
            }
        }
    }
}

impl Producer for Sender {
    fn send(&mut self, topic: usize, partition: u32, content: Content<'_>) -> Result<()> {
        let Content { key, value: payload, headers } = content;
        let weight = weight(content);
        if self.sent + weight >= self.next_look {
            self.drain(MOST_BYTES.saturating_sub(weight))?;
            self.next_look = self.sent + MOST_BYTES / 64;
        }
        let add =
            |all: OwnedHeaders, &(key, value): &(&str, &[u8])| all.insert(Header { key, value: Some(value) });
        let record = BaseRecord {
            topic: &self.names[topic],
            partition: Some(partition as i32),
            key,
            payload,
            timestamp: None,
            headers: Some(headers.iter().fold(OwnedHeaders::new_with_capacity(headers.len()), add)),
            delivery_opaque: weight << TOPIC_BITS | topic,
        };
        if let Err((error, _)) = self.producer.send(record) {
            return Err(self.pending().err().unwrap_or_else(|| failure(&error)));
        }
        self.sent += weight;
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        self.drain(0)
    }

    fn look(&mut self) -> Result<()> {
        let tally = &self.producer.client().context().tally;
        let mut now = tally.lock().topics.clone();
        self.connection.find_ends(now.iter_mut())?;
        let mut tally = tally.lock();
        for (topic, state) in now.iter().enumerate() {
            for (partition, &end) in (0..).zip(&state.ends) {
                tally.reach(topic, partition, end);
            }
        }
        Ok(())
    }

    fn intrusions(&mut self) -> Vec<Intrusion> {
        std::mem::take(&mut self.producer.context().tally.lock().intrusions)
    }

    fn ends(&self) -> Vec<Vec<u64>> {
        self.producer.context().tally.lock().topics.iter().map(|topic| topic.ends.clone()).collect()
    }
}
