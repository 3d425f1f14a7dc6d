//! Kafka as a source.

mod commands;
mod debezium;
mod faults;
mod relay;

use crate::support::*;

/// A model with the subscription `intake`, from the topics that start with `p` to `reports`.
struct Consumer(Wakeline);

impl Consumer {
    /// `rest` goes on with the subscription.
    fn new(kafka: &Kafka, target: &Database, rest: &str) -> Self {
        let consumer = Self(Wakeline::new(PROGRAM));
        consumer.model(kafka, target, rest);
        consumer
    }

    fn model(&self, kafka: &Kafka, target: &Database, rest: &str) {
        self.0.model(
            &[("events", &format!("{}/p", kafka.url())), ("reports", &target.url)],
            &format!("[subscription.intake]\nsource = 'events'\ntarget = 'reports'\n{rest}"),
        );
    }

    fn once(&self) -> Outcome {
        self.0.run(&["run", "--once"])
    }
}

const ALL: &str = "tables = ['*']\n";

/// A source that is published, and a target that is fed from its topics.
struct Relay {
    source: Database,
    target: Database,
    kafka: Kafka,
    publisher: Wakeline,
    consumer: Consumer,
}

impl Relay {
    fn new(source: Database, target: Database) -> Self {
        Self::on(Kafka::start(), source, target, "")
    }

    /// `keys` go on with those of `publish`.
    fn on(kafka: Kafka, source: Database, target: Database, keys: &str) -> Self {
        eprintln!("from {} to {}", source.family(), target.family());
        let (publisher, partitions) =
            (Wakeline::new(PROGRAM), if kafka.is_mock() { "" } else { "partitions = 4" });
        publisher.model(
            &[("shop", &source.url), ("events", &format!("{}/p", kafka.url()))],
            &format!(
                "[subscription.feed]\nsource = 'shop'\ntarget = 'events'\n{ALL}[subscription.feed.publish]\n{partitions}\n{keys}"
            ),
        );
        Self { consumer: Consumer::new(&kafka, &target, ALL), source, target, kafka, publisher }
    }

    #[track_caller]
    fn publish(&self, script: &str) {
        self.source.sql(script);
        self.publisher.run(&["check", "--fix"]);
        self.publisher.run(&["run", "--once"]).succeeds();
    }

    #[track_caller]
    fn pass(&self, script: &str) -> Outcome {
        self.publish(script);
        self.catch_up()
    }

    #[track_caller]
    fn catch_up(&self) -> Outcome {
        let outcome = self.consumer.once().succeeds();
        assert_equal(&self.source, &self.target);
        outcome
    }
}

/// Each row of a query with one column of text.
fn lines(database: &Database, query: &str) -> Vec<String> {
    database.rows(query).iter().map(|row| row[0].to_string().trim_matches(['\'', '"']).into()).collect()
}
