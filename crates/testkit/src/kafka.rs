//! A Kafka cluster on loopback: librdkafka's mock, or with `WAKELINE_KAFKA=tansu` a real broker.
//!
//! The mock keeps only the last 5 MB of each partition, and makes a missing topic with four partitions.

use std::collections::BTreeSet;
use std::net::TcpStream;
use std::process::Command;
use std::sync::mpsc::{Sender, channel};
use std::time::Duration;

use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::message::{Header, Headers, OwnedHeaders};
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{BaseProducer, BaseRecord, DefaultProducerContext, Producer};
pub use rdkafka::types::{RDKafkaApiKey as KafkaRequest, RDKafkaRespErr as KafkaResponse};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};

use crate::postgres::{free_port, servers_folder};
use crate::wait::{PATIENCE, wait_for};
use crate::{Json, Process, Proxy};

type Mock = MockCluster<'static, DefaultProducerContext>;
type Errand = Box<dyn FnOnce(&Mock) + Send>;

/// No client gets anywhere without these.
const USUAL: [KafkaRequest; 5] = [
    KafkaRequest::Metadata,
    KafkaRequest::Produce,
    KafkaRequest::Fetch,
    KafkaRequest::ListOffsets,
    KafkaRequest::Heartbeat,
];

pub struct Kafka {
    /// `127.0.0.1:PORT`.
    pub address: String,
    server: Server,
}

enum Server {
    /// The mock cannot leave the thread that made it.
    Mock(Sender<Errand>),
    /// It tells its clients the proxy's port.
    Tansu { proxy: Proxy, _process: Box<Process> },
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct KafkaMessage {
    pub partition: i32,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub headers: Vec<(String, Vec<u8>)>,
}

impl KafkaMessage {
    /// Null where there is none, here and below.
    pub fn key_json(&self) -> Json {
        json(self.key.as_deref())
    }

    pub fn value_json(&self) -> Json {
        json(self.value.as_deref())
    }

    pub fn header(&self, name: &str) -> Option<&[u8]> {
        self.headers.iter().find(|header| header.0 == name).map(|header| &*header.1)
    }
}

fn json(bytes: Option<&[u8]>) -> Json {
    bytes.map_or(Json::Null, |bytes| serde_json::from_slice(bytes).unwrap())
}

impl Kafka {
    pub fn start() -> Self {
        match std::env::var("WAKELINE_KAFKA").as_deref() {
            Ok("tansu") => Self::tansu(),
            Ok("mock") | Err(_) => Self::mock(),
            Ok(other) => panic!("WAKELINE_KAFKA is {other}, which is neither mock nor tansu"),
        }
    }

    /// For a test that needs what only the mock can do.
    pub fn mock() -> Self {
        let ((errands, inbox), (tell, told)) = (channel::<Errand>(), channel());
        std::thread::spawn(move || {
            let mock = Mock::new(1).unwrap();
            tell.send(mock.bootstrap_servers()).unwrap();
            inbox.iter().for_each(|errand| errand(&mock));
        });
        Self { address: told.recv().unwrap(), server: Server::Mock(errands) }
    }

    fn tansu() -> Self {
        let program = format!("{}/tansu/bin/tansu", servers_folder());
        assert!(
            std::fs::exists(&program).unwrap(),
            "tansu is not installed: run `scripts/install-servers tansu`"
        );
        let port = free_port();
        let proxy = Proxy::to(port);
        let address = format!("127.0.0.1:{}", proxy.port());
        let mut command = Command::new(program);
        command.env_clear().args(["broker", "--silent", "--storage-engine", "memory://tansu/"]);
        command.args(["--listener-url", &format!("tcp://127.0.0.1:{port}")]);
        let mut process =
            Process::spawn(command.args(["--advertised-listener-url", &format!("tcp://{address}")]));
        process.wait_until("tansu", || TcpStream::connect(("127.0.0.1", port)).is_ok());
        Self { address, server: Server::Tansu { proxy, _process: Box::new(process) } }
    }

    pub fn url(&self) -> String {
        format!("kafka://{}", self.address)
    }

    pub fn is_mock(&self) -> bool {
        matches!(self.server, Server::Mock(_))
    }

    fn either(&self, on_mock: impl FnOnce(&Mock) + Send + 'static, on_real: impl FnOnce(&Proxy)) {
        match &self.server {
            Server::Mock(errands) => {
                let (tell, told) = channel();
                let errand = move |mock: &Mock| {
                    on_mock(mock);
                    tell.send(()).unwrap();
                };
                errands.send(Box::new(errand)).unwrap();
                told.recv().unwrap();
            }
            Server::Tansu { proxy, .. } => on_real(proxy),
        }
    }

    /// The next requests of this kind get these answers. A real broker has its connections cut instead.
    pub fn fail(&self, request: KafkaRequest, errors: &[KafkaResponse]) {
        let errors = errors.to_vec();
        self.either(move |mock| mock.request_errors(request, &errors), Proxy::cut);
    }

    /// Breaks the open connections, and every new one until [`Self::come_up`].
    pub fn go_down(&self) {
        // The mock's own way binds its port anew, and aborts if a child that is being spawned still has the socket.
        let breaks = vec![KafkaResponse::RD_KAFKA_RESP_ERR__TRANSPORT; 10_000];
        self.either(
            move |mock| USUAL.into_iter().for_each(|it| mock.request_errors(it, &breaks)),
            Proxy::go_down,
        );
    }

    pub fn come_up(&self) {
        self.either(|mock| USUAL.into_iter().for_each(|it| mock.clear_request_errors(it)), Proxy::come_up);
    }

    pub fn create_topic(&self, topic: &str, partitions: i32) {
        let name = topic.to_owned();
        let on_real = |_: &Proxy| {
            let admin: AdminClient<_> = self.config().create().unwrap();
            let topics = [NewTopic::new(topic, partitions, TopicReplication::Fixed(1))];
            let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
            runtime.block_on(admin.create_topics(&topics, &AdminOptions::new())).unwrap().remove(0).unwrap();
        };
        self.either(move |mock| mock.create_topic(&name, partitions, 1).unwrap(), on_real);
    }

    pub fn config(&self) -> ClientConfig {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", &self.address).set("allow.auto.create.topics", "false");
        config
    }

    fn consumer(&self) -> BaseConsumer {
        let mut config = self.config();
        config.set("group.id", "testkit").set("enable.auto.commit", "false").set("fetch.wait.max.ms", "10");
        config.set("enable.partition.eof", "true").set("auto.offset.reset", "earliest").create().unwrap()
    }

    /// Each with its number of partitions, by name.
    pub fn topics(&self) -> Vec<(String, usize)> {
        topics(&self.config().create().unwrap())
    }

    /// Appends messages, each to the partition that it names, and waits for the broker to have them.
    pub fn write(&self, topic: &str, messages: &[KafkaMessage]) {
        self.write_timed(topic, messages.iter().map(|message| (None, message)));
    }

    /// The same, each with its time in milliseconds if that is not now.
    pub fn write_timed<'a>(
        &self,
        topic: &str,
        messages: impl Iterator<Item = (Option<i64>, &'a KafkaMessage)>,
    ) {
        let producer: BaseProducer = self.config().set("enable.idempotence", "true").create().unwrap();
        for (time, KafkaMessage { partition, key, value, headers }) in messages {
            let add = |all: OwnedHeaders, (key, value): &(String, Vec<u8>)| {
                all.insert(Header { key, value: Some(value) })
            };
            let mut record = BaseRecord::<Vec<u8>, Vec<u8>>::to(topic).partition(*partition);
            (record.key, record.payload, record.timestamp) = (key.as_ref(), value.as_ref(), time);
            let record = record.headers(headers.iter().fold(OwnedHeaders::new(), add));
            producer.send(record).map_err(|(error, _)| error).unwrap();
        }
        producer.flush(PATIENCE).unwrap();
    }

    /// All that a topic holds now, one partition after the other. Nothing if there is no such topic.
    pub fn read(&self, topic: &str) -> Vec<KafkaMessage> {
        self.read_timed(topic).into_iter().map(|(_, message)| message).collect()
    }

    pub fn read_timed(&self, topic: &str) -> Vec<(Option<i64>, KafkaMessage)> {
        let (consumer, mut messages) = (self.consumer(), Vec::new());
        let partitions = topics(&consumer).into_iter().find(|it| it.0 == topic).map_or(0, |it| it.1 as i32);
        let (mut wanted, mut unfinished) = (TopicPartitionList::new(), BTreeSet::from_iter(0..partitions));
        unfinished.iter().for_each(|&at| wanted.add_partition_offset(topic, at, Offset::Beginning).unwrap());
        consumer.assign(&wanted).unwrap();
        wait_for("the topic's messages", || {
            while !unfinished.is_empty() {
                let message = match consumer.poll(Duration::from_millis(100)).ok_or("none comes")? {
                    Err(KafkaError::PartitionEOF(partition)) => {
                        unfinished.remove(&partition);
                        continue;
                    }
                    message => message.map_err(|error| error.to_string())?,
                };
                let headers = message.headers().into_iter().flat_map(|headers| headers.iter());
                messages.push((
                    message.timestamp().to_millis(),
                    KafkaMessage {
                        partition: message.partition(),
                        key: message.key().map(Vec::from),
                        value: message.payload().map(Vec::from),
                        headers: headers
                            .map(|it| (it.key.into(), it.value.unwrap_or_default().into()))
                            .collect(),
                    },
                ));
            }
            Ok(())
        });
        messages.sort_by_key(|(_, message)| message.partition);
        messages
    }
}

fn topics(consumer: &BaseConsumer) -> Vec<(String, usize)> {
    let metadata =
        wait_for("the topics", || consumer.fetch_metadata(None, PATIENCE).map_err(|it| it.to_string()));
    let mut topics: Vec<_> =
        metadata.topics().iter().map(|it| (it.name().into(), it.partitions().len())).collect();
    topics.sort();
    topics
}
