//! Kafka as a target.

mod commands;
mod connect;
mod events;
mod faults;

use std::collections::BTreeMap;

use crate::support::*;

/// A model with the subscription `feed`, from `shop` to topics that start with `p`.
struct Published {
    wakeline: Wakeline,
    source: Database,
    kafka: Kafka,
}

impl Published {
    /// `rest` goes on with the subscription.
    fn new(source: Database, rest: &str) -> Self {
        Self::on(Kafka::start(), source, rest)
    }

    fn on(kafka: Kafka, source: Database, rest: &str) -> Self {
        eprintln!("on {}", source.family());
        let published = Self { wakeline: Wakeline::new(PROGRAM), source, kafka };
        published.model(rest);
        published
    }

    fn model(&self, rest: &str) {
        self.wakeline.model(
            &[("shop", &self.source.url), ("events", &format!("{}/p", self.kafka.url()))],
            &format!("[subscription.feed]\nsource = 'shop'\ntarget = 'events'\n{rest}"),
        );
    }

    fn once(&self) -> Outcome {
        self.wakeline.run(&["run", "--once"])
    }

    #[track_caller]
    fn after(&self, script: &str) -> Outcome {
        self.source.sql(script);
        self.once().succeeds()
    }

    fn topic(&self, table: &str) -> String {
        match self.source.family() {
            "postgres" => format!("p.public.{table}"),
            "sqlite" => format!("p.{table}"),
            _ => format!("p.{}.{table}", self.source.name),
        }
    }

    /// In the order of their stamps.
    fn messages(&self, table: &str) -> Vec<KafkaMessage> {
        let mut messages = self.kafka.read(&self.topic(table));
        messages.sort_by_key(stamp);
        messages
    }

    /// The operation of each message, with `-` for a tombstone.
    fn operations(&self, table: &str) -> String {
        self.messages(table).iter().map(|it| event(it)["op"].as_str().unwrap_or("-").to_owned()).collect()
    }

    /// The `id` and one column of each row that a reader ends with, who takes each partition's messages
    /// as they come and knows nothing of repeats.
    fn replayed(&self, table: &str, column: &str) -> BTreeMap<i64, Json> {
        let (messages, mut rows) = (self.kafka.read(&self.topic(table)), BTreeMap::new());
        let emptied = messages.iter().filter(|it| event(it)["op"] == "t").map(stamp).max();
        for message in messages.iter().filter(|it| it.key.is_some()) {
            let (id, after) = (payload(message.key_json())["id"].as_i64(), &event(message)["after"]);
            match id.filter(|_| !after.is_null() && Some(stamp(message)) > emptied) {
                Some(id) => rows.insert(id, after[column].clone()),
                None => id.and_then(|id| rows.remove(&id)),
            };
        }
        rows
    }

    fn amounts(&self) -> BTreeMap<i64, Json> {
        let number = |cell: &Cell| cell.to_string().parse::<i64>().unwrap();
        self.source
            .rows("SELECT id, amount FROM items")
            .iter()
            .map(|row| (number(&row[0]), json!(number(&row[1]))))
            .collect()
    }

    #[track_caller]
    fn assert_items_equal(&self) {
        assert_eq!(self.replayed("items", "amount"), self.amounts());
    }
}

fn payload(json: Json) -> Json {
    json.get("payload").cloned().unwrap_or(json)
}

/// Null for a tombstone.
fn event(message: &KafkaMessage) -> Json {
    payload(message.value_json())
}

/// The generation, the offset and the number; zeros for a message that is not Wakeline's.
fn stamp(message: &KafkaMessage) -> [u128; 3] {
    let Some(header) = message.header("wakeline") else { return [0; 3] };
    let words: Vec<_> = str::from_utf8(header).unwrap().split(' ').collect();
    [2, 3, 4].map(|at| words[at].parse().unwrap())
}
