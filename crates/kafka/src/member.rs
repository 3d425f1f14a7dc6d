//! Membership of a consumer group, on a thread and a client that never read a message.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::time::Duration;

use parking_lot::Mutex;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer, ConsumerContext};
use rdkafka::error::KafkaError;
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientConfig, ClientContext, Offset, TopicPartitionList};
use wakeline_core::Result;
use wakeline_core::contract::{Member, Partition};

use crate::client::Witness;
use crate::error::failure;
use crate::reader::list_of;

const SETTINGS: [(&str, &str); 5] = [
    ("enable.auto.commit", "false"),
    // The default would give the first partition of every topic to one member.
    ("partition.assignment.strategy", "roundrobin"),
    // The least that brokers allow by default. A member that is wrongly taken for dead does no harm.
    ("session.timeout.ms", "6000"),
    ("heartbeat.interval.ms", "1000"),
    ("topic.metadata.refresh.interval.ms", "5000"),
];
const BETWEEN_POLLS: Duration = Duration::from_millis(50);
/// How long leaving waits for the broker. Without its answer, the group finds out by itself.
const FAREWELL: Duration = Duration::from_millis(500);

#[derive(Default)]
struct Seen {
    witness: Witness,
    share: Mutex<Option<BTreeSet<Partition>>>,
}

struct Listener(Arc<Seen>);

impl ClientContext for Listener {
    fn log(&self, _: RDKafkaLogLevel, _: &str, _: &str) {}

    fn error(&self, error: KafkaError, reason: &str) {
        self.0.witness.error(error, reason);
    }
}

impl ConsumerContext for Listener {
    /// Every rebalance first revokes all. The old share stands until there is a new one, as it is often the same.
    fn rebalance(&self, client: &BaseConsumer<Self>, event: RDKafkaRespErr, list: &mut TopicPartitionList) {
        if event != RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS {
            return drop(client.unassign());
        }
        let elements = list.elements();
        let share =
            elements.iter().map(|it| Partition { topic: it.topic().into(), number: it.partition() as u32 });
        *self.0.share.lock() = Some(share.collect());
        _ = client.assign(&TopicPartitionList::new());
    }
}

pub struct Membership {
    seen: Arc<Seen>,
    /// Dropping it ends the thread, which then drops the sender of `left`.
    offsets: Option<SyncSender<Vec<(Partition, i64)>>>,
    left: Mutex<Receiver<()>>,
}

impl Membership {
    pub fn join(mut config: ClientConfig, group: &str, topics: &[String]) -> Result<Self> {
        SETTINGS.iter().for_each(|(name, value)| _ = config.set(*name, *value));
        let seen = Arc::new(Seen::default());
        let client = config.set("group.id", group).create_with_context(Listener(seen.clone()));
        let client: BaseConsumer<Listener> = client.map_err(|error| failure(&error))?;
        client
            .subscribe(&topics.iter().map(String::as_str).collect::<Vec<_>>())
            .map_err(|it| failure(&it))?;
        let ((offsets, announced), (leaving, left)) = (sync_channel(1), sync_channel(0));
        std::thread::spawn(move || {
            attend(&client, &announced);
            drop((client, leaving));
        });
        Ok(Self { seen, offsets: Some(offsets), left: left.into() })
    }
}

fn attend(client: &BaseConsumer<Listener>, announced: &Receiver<Vec<(Partition, i64)>>) {
    loop {
        while client.poll(Duration::ZERO).is_some() {}
        match announced.recv_timeout(BETWEEN_POLLS) {
            Ok(offsets) => {
                let list =
                    list_of(offsets.iter().map(|(partition, next)| (partition, Offset::Offset(*next))));
                _ = list.map(|list| client.commit(&list, CommitMode::Async));
            }
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
    }
}

impl Member for Membership {
    fn share(&self) -> Result<Option<BTreeSet<Partition>>> {
        self.seen.witness.check().map(|()| self.seen.share.lock().clone())
    }

    fn announce(&self, offsets: &[(Partition, i64)]) {
        _ = self.offsets.as_ref().map(|sender| sender.try_send(offsets.to_vec()));
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        self.offsets = None;
        if self.seen.share.lock().is_some() {
            _ = self.left.lock().recv_timeout(FAREWELL);
        }
    }
}
