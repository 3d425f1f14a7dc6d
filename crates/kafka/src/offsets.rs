//! Finding where partitions end, and reading them up to there.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::BorrowedMessage;
use rdkafka::{Message, Offset, TopicPartitionList};
use wakeline_core::contract::TopicState;
use wakeline_core::{Error, ErrorKind, Result};

use crate::client::{PATIENCE, Witness};
use crate::cluster::{Connection, dismiss};
use crate::error::failure;

fn list<'a>(places: impl Iterator<Item = (&'a str, u32, Offset)>) -> Result<TopicPartitionList> {
    let mut list = TopicPartitionList::new();
    for (topic, partition, offset) in places {
        list.add_partition_offset(topic, partition as i32, offset).map_err(|error| failure(&error))?;
    }
    Ok(list)
}

impl Connection {
    /// Sets each partition's end to where it is now. Some brokers name the start of the last batch instead,
    /// so an end that is not the expected one is read up to.
    pub fn find_ends<'a>(&self, topics: impl Iterator<Item = &'a mut TopicState>) -> Result<()> {
        let mut topics: HashMap<String, _> = topics.map(|it| (it.name.clone(), &mut it.ends)).collect();
        let all = topics
            .iter()
            .flat_map(|(name, ends)| (0..ends.len() as u32).map(|at| (name.as_str(), at, Offset::End)));
        let wanted = list(all)?;
        if wanted.count() == 0 {
            return Ok(());
        }
        let found = self.ask(|timeout| {
            let found = self.client.offsets_for_times(wanted.clone(), timeout)?;
            found.elements().iter().try_for_each(|partition| partition.error()).map(|()| found)
        })?;
        let (found, mut unexpected) = (found.elements(), Vec::new());
        for it in &found {
            let (Offset::Offset(end), Some(ends)) = (it.offset(), topics.get_mut(it.topic())) else {
                let cause = format!("Kafka does not tell where topic {} ends", it.topic());
                return Err(Error::new(ErrorKind::Transient, cause));
            };
            let (partition, end) = (it.partition() as u32, end as u64);
            if std::mem::replace(&mut ends[partition as usize], end) != end && end > 0 {
                unexpected.push((it.topic(), partition, end - 1));
            }
        }
        self.scan(&unexpected, |message| {
            let end =
                &mut topics.get_mut(message.topic()).expect("it was asked for")[message.partition() as usize];
            *end = (message.offset() as u64 + 1).max(*end);
            Ok(true)
        })
    }

    /// Hands `take` the messages from these topics, partitions and offsets on, until all have ended or it wants no more.
    pub fn scan(
        &self,
        from: &[(&str, u32, u64)],
        mut take: impl FnMut(&BorrowedMessage<'_>) -> Result<bool>,
    ) -> Result<()> {
        if from.is_empty() {
            return Ok(());
        }
        // librdkafka reads only under a group's name. The group is never joined, and gets no offsets.
        let mut config = self.address.config();
        config.set("group.id", "wakeline").set("enable.auto.commit", "false");
        config.set("enable.partition.eof", "true").set("auto.offset.reset", "earliest");
        config.set("fetch.wait.max.ms", "10").set("fetch.queue.backoff.ms", "10");
        config.set("fetch.error.backoff.ms", "50");
        config.set("queued.max.messages.kbytes", "4096").set("fetch.max.bytes", "1048576");
        let consumer: BaseConsumer<_> =
            config.create_with_context(Witness::default()).map_err(|it| failure(&it))?;
        let wanted = list(
            from.iter().map(|&(topic, partition, start)| (topic, partition, Offset::Offset(start as i64))),
        )?;
        consumer.assign(&wanted).map_err(|error| failure(&error))?;
        let (mut heard, mut unfinished) = (Instant::now(), from.len());
        while unfinished > 0 {
            match consumer.poll(Duration::from_millis(50)) {
                Some(Ok(message)) if take(&message)? => heard = Instant::now(),
                Some(Ok(_)) => break,
                Some(Err(KafkaError::PartitionEOF(_))) => unfinished -= 1,
                Some(Err(KafkaError::MessageConsumption(Code::GroupAuthorizationFailed))) => {}
                Some(Err(error)) => return Err(failure(&error)),
                None if heard.elapsed() > PATIENCE / 2 => return Err(consumer.context().silence()),
                None => self.stop.check()?,
            }
        }
        dismiss(consumer);
        Ok(())
    }
}
