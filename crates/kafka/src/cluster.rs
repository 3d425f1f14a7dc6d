//! Describing, creating and reading topics.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rdkafka::Message;
use rdkafka::admin::{self, AdminClient, AdminOptions, ResourceSpecifier, TopicReplication};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::message::Headers;
use rdkafka::metadata::Metadata;
use wakeline_core::contract::{Cluster, Compression, Content, NewTopic, Producer, Stretch, TopicState};
use wakeline_core::{Error, ErrorKind, Result, Stop};

use crate::address::Address;
use crate::client::{PATIENCE, Witness, ask, complete};
use crate::error::{classify, failure};
use crate::producer::Sender;

/// Only closed segments are compacted, so small ones keep such a topic quick to read.
const COMPACTED: [(&str, &str); 2] = [("cleanup.policy", "compact"), ("segment.bytes", "4194304")];

#[derive(Clone)]
pub struct Connection {
    pub address: Address,
    pub stop: Stop,
    /// In no group: it only asks.
    pub client: Arc<BaseConsumer<Witness>>,
    id: String,
    brokers: Vec<i32>,
}

impl Connection {
    pub fn open(address: &Address, stop: &Stop) -> Result<Self> {
        let client = address.config().create_with_context(Witness::default()).map_err(|it| failure(&it))?;
        let (address, stop, client) = (address.clone(), stop.clone(), Arc::new(client));
        let mut connection = Self { address, stop, client, id: String::new(), brokers: Vec::new() };
        connection.brokers = connection.metadata()?.brokers().iter().map(|broker| broker.id()).collect();
        connection.id = connection.client.client().fetch_cluster_id(Duration::ZERO).unwrap_or_default();
        Ok(connection)
    }

    pub fn ask<T>(&self, request: impl FnMut(Duration) -> KafkaResult<T>) -> Result<T> {
        let listen = || while self.client.poll(Duration::from_millis(1)).is_some() {};
        ask((self.client.context(), &self.stop), listen, request)
    }

    /// Of all topics, since some brokers create one that is asked for by name.
    fn metadata(&self) -> Result<Metadata> {
        self.ask(|timeout| self.client.fetch_metadata(None, timeout))
    }

    fn admin(&self) -> Result<AdminClient<Witness>> {
        self.address.config().create_with_context(Witness::default()).map_err(|error| failure(&error))
    }

    /// Asks one broker after the other, until one is up and in charge. `None` if they know no such request.
    fn administer<T>(&self, request: impl Fn(&AdminOptions) -> Result<KafkaResult<T>>) -> Result<Option<T>> {
        let mut last = self.client.context().silence();
        for &broker in &self.brokers {
            let options = AdminOptions::new().broker_id(broker).request_timeout(Some(PATIENCE));
            last = match request(&options.operation_timeout(Some(PATIENCE / 2)))? {
                Ok(answer) => return Ok(Some(answer)),
                Err(KafkaError::AdminOp(Code::UnsupportedFeature)) => return Ok(None),
                Err(error) => failure(&error),
            };
        }
        Err(last)
    }

    /// An account that may not read a topic's settings gets none.
    fn find_settings(&self, topics: &mut [&mut TopicState]) -> Result<()> {
        let names: Vec<_> = topics.iter().map(|topic| ResourceSpecifier::Topic(&topic.name)).collect();
        let admin = self.admin()?;
        let found =
            self.administer(|options| complete(&self.stop, admin.describe_configs(&names, options)))?;
        dismiss(admin);
        for (topic, settings) in topics.iter_mut().zip(found.into_iter().flatten()) {
            let setting = |name| settings.as_ref().ok()?.get(name)?.value.as_deref();
            let policy = setting("cleanup.policy");
            let is_limited = ["retention.ms", "retention.bytes"].iter().any(|it| setting(it) != Some("-1"));
            topic.largest_message = setting("max.message.bytes").and_then(|bytes| bytes.parse().ok());
            topic.compacts = policy.map(|policy| policy.contains("compact"));
            topic.tombstone_life =
                setting("delete.retention.ms").and_then(|it| it.parse().ok()).map(Duration::from_millis);
            topic.expires = policy.map(|policy| policy.contains("delete") && is_limited);
        }
        Ok(())
    }

    /// For a broker that takes no request to create a topic, but makes one that a producer asks for.
    fn mention(&self, topics: &[NewTopic<'_>]) -> Result<()> {
        if let Some(topic) = topics.iter().find(|it| !it.compacts && it.partitions.or(it.replicas).is_some())
        {
            let cause = format!("the broker cannot be told how to create topic {}", topic.name);
            return Err(Error::new(ErrorKind::Setup, cause).with_fix("create it yourself"));
        }
        let mut config = self.address.config();
        let client: BaseConsumer<_> = config
            .set("allow.auto.create.topics", "true")
            .create_with_context(Witness::default())
            .map_err(|error| failure(&error))?;
        topics
            .iter()
            .try_for_each(|it| self.ask(|timeout| client.fetch_metadata(Some(it.name), timeout)).map(drop))
    }

    fn await_topics(&self, topics: &[NewTopic<'_>]) -> Result<()> {
        let start = Instant::now();
        loop {
            let known = partition_counts(&self.metadata()?);
            let Some(topic) = topics.iter().find(|it| !matches!(known.get(it.name), Some(Ok(_)))) else {
                return Ok(());
            };
            if start.elapsed() > PATIENCE {
                let cause = format!("the broker has not created topic {}", topic.name);
                return Err(Error::new(ErrorKind::Setup, cause).with_fix("create it yourself"));
            }
            self.stop.sleep(Duration::from_millis(100))?;
        }
    }
}

/// A client takes a tenth of a second to close, which nothing has to wait for.
pub fn dismiss(client: impl Send + 'static) {
    std::thread::spawn(move || drop(client));
}

fn partition_counts(metadata: &Metadata) -> HashMap<String, Result<usize, Code>> {
    let topics = metadata.topics().iter();
    topics
        .map(|it| (it.name().into(), it.error().map_or(Ok(it.partitions().len()), |it| Err(it.into()))))
        .collect()
}

fn in_topic(topic: &str, code: Code) -> Error {
    classify(code, &format!("topic {topic}: {code}"))
}

impl Cluster for Connection {
    fn id(&self) -> &str {
        &self.id
    }

    fn describe(&mut self, topics: &[&str]) -> Result<Vec<Option<TopicState>>> {
        let known = partition_counts(&self.metadata()?);
        let state = |&name: &&str| {
            let partitions = known.get(name).copied().transpose().map_err(|code| in_topic(name, code))?;
            Ok(partitions.map(|it| TopicState {
                name: name.into(),
                ends: vec![0; it],
                ..TopicState::default()
            }))
        };
        let mut states = topics.iter().map(state).collect::<Result<Vec<_>>>()?;
        if states.iter().any(Option::is_some) {
            self.find_settings(&mut states.iter_mut().flatten().collect::<Vec<_>>())?;
            self.find_ends(states.iter_mut().flatten())?;
        }
        Ok(states)
    }

    fn create(&mut self, topics: &[NewTopic<'_>]) -> Result<()> {
        if topics.is_empty() {
            return Ok(());
        }
        let or_default = |number: Option<u16>| number.map_or(-1, i32::from);
        let requests: Vec<_> = topics
            .iter()
            .map(|topic| admin::NewTopic {
                name: topic.name,
                num_partitions: or_default(topic.partitions),
                replication: TopicReplication::Fixed(or_default(topic.replicas)),
                config: if topic.compacts { COMPACTED.into() } else { Vec::new() },
            })
            .collect();
        let admin = self.admin()?;
        let refusal = self.administer(|options| {
            Ok(complete(&self.stop, admin.create_topics(&requests, options))?.and_then(|outcomes| {
                match outcomes
                    .into_iter()
                    .filter_map(|it| it.err())
                    .find(|it| it.1 != Code::TopicAlreadyExists)
                {
                    Some((_, Code::NotController)) => Err(KafkaError::AdminOp(Code::NotController)),
                    refusal => Ok(refusal),
                }
            }))
        })?;
        dismiss(admin);
        match refusal {
            Some(Some((topic, code))) => return Err(in_topic(&format!("{topic} cannot be created"), code)),
            Some(None) => {}
            None => self.mention(topics)?,
        }
        self.await_topics(topics)
    }

    fn read(
        &mut self,
        stretches: &[Stretch<'_>],
        take: &mut dyn FnMut(usize, Content<'_>) -> Result<()>,
    ) -> Result<()> {
        let wanted = stretches.iter().enumerate().filter(|(_, (.., offsets))| !offsets.is_empty());
        let mut left: HashMap<_, _> =
            wanted.map(|(at, it)| ((it.0.to_owned(), it.1), (at, it.2.start))).collect();
        // A scan may end early while a partition grows, and a stretch's last message may be gone.
        let mut has_read = true;
        while std::mem::take(&mut has_read) {
            let from: Vec<_> =
                left.values().map(|&(at, next)| (stretches[at].0, stretches[at].1, next)).collect();
            self.scan(&from, |message| {
                let (place, offset) =
                    ((message.topic().to_owned(), message.partition() as u32), message.offset() as u64);
                let Some((at, next)) = left.get_mut(&place).filter(|(_, next)| offset >= *next) else {
                    return Ok(true);
                };
                let end = stretches[*at].2.end;
                if offset < end {
                    let headers = message.headers().into_iter().flat_map(|headers| headers.iter());
                    let headers: Vec<_> = headers.map(|it| (it.key, it.value.unwrap_or_default())).collect();
                    take(*at, Content { key: message.key(), value: message.payload(), headers: &headers })?;
                }
                (*next, has_read) = (offset + 1, true);
                if *next >= end {
                    left.remove(&place);
                }
                Ok(!left.is_empty())
            })?;
        }
        Ok(())
    }

    fn producer(&mut self, topics: &[TopicState], compression: Compression) -> Result<Box<dyn Producer>> {
        Ok(Box::new(Sender::open(self.clone(), topics, compression)?))
    }
}
