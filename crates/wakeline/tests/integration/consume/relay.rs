//! From a database through Wakeline's own topics into another.

use super::*;
use crate::support::conformance::Scenario;

const LENIENT: &str = "on_misfit = 'null'";

/// `WAKELINE_CASE` names other scenarios by a part of their names.
#[test]
fn scenarios_end_equal() {
    let (postgres, sqlite) = (Engine::POSTGRES, Engine::Sqlite);
    let usual = ["built-in-types", "numbers-and-times", "storage-classes", "portable/keys"];
    let chosen = std::env::var("WAKELINE_CASE").ok();
    let is_chosen = |it: &Scenario| {
        chosen.as_ref().map_or(usual.iter().any(|name| it.name.contains(name)), |part| it.name.contains(part))
    };
    for (folder, source, target) in [
        ("postgres", postgres, postgres),
        ("mysql", Engine::MARIADB, Engine::MARIADB),
        ("sqlite", sqlite, sqlite),
        ("portable", postgres, Engine::MYSQL),
        ("portable", postgres, sqlite),
    ] {
        for Scenario { name, schema, steps, .. } in Scenario::all_in(folder).into_iter().filter(is_chosen) {
            eprintln!("{name}");
            // Text that is not UTF-8 cannot be published.
            let schema = schema.replace("x'ff80'", "x'c380'");
            let relay =
                Relay::on(Kafka::start(), source.database().with(&schema), target.database(), LENIENT);
            relay.pass(&steps[0]);
            relay.pass(&steps[1..].join("\n"));
        }
    }
}

#[test]
fn values_that_debezium_would_change_stay_exact_in_every_form() {
    let table = "CREATE TABLE odd (id numeric PRIMARY KEY, n numeric, m numeric(8, 2), f real, i interval, z timetz, b varbit,
                   a int[], at timestamptz, ts timestamp, d date, t text)";
    for keys in [LENIENT, "schemas = false"] {
        let relay = Relay::on(
            Kafka::start(),
            Engine::POSTGRES.database().with(table),
            Engine::POSTGRES.database(),
            keys,
        );
        relay.pass(
            "INSERT INTO odd VALUES
               (1234, 'NaN', 'NaN', 'NaN', '1 year 2 days', '01:00+05', '0010', '{{1},{2}}', '0044-03-15 10:00+00 BC', 'infinity', '-infinity', '__debezium_unavailable_value'),
               (1e60, -1.2500, -0.05, '-Infinity', '-1 us', '24:00+00', '', '[0:0]={5}', '12345-01-01 00:00+00', '294276-12-31 23:59:59', '4713-01-01 BC', ''),
               (0.10, 'Infinity', 1234, '-0', NULL, NULL, NULL, '{}', '-infinity', '1969-12-31 23:59:59.999999', NULL, NULL)",
        );
        relay.pass("UPDATE odd SET id = id + 1, f = 0.1 WHERE id < 2000");
    }
}

#[test]
fn columns_come_go_and_change() {
    let relay = Relay::new(stocked(Engine::POSTGRES.database()), Engine::POSTGRES.database());
    relay.pass("ALTER TABLE items ADD code varchar(2) UNIQUE, ALTER name SET NOT NULL");
    relay.publish("UPDATE items SET amount = 5; ALTER TABLE items ADD note text; UPDATE items SET note = 'n' WHERE id < 9");
    relay.pass("ALTER TABLE items DROP name, ALTER code TYPE varchar(9); INSERT INTO items VALUES (99, 1, 'long one')");
    relay.pass("ALTER TABLE items RENAME note TO remark; ALTER TABLE items ADD rank int DEFAULT 3, ALTER amount TYPE text");
    assert_eq!(relay.target.count("items WHERE name IS NOT NULL OR note IS NOT NULL"), 0);
    relay.pass("CREATE TABLE later (id int PRIMARY KEY)");
}

/// The mock keeps only the last 5 MB of a partition.
#[test]
fn offsets_lost_to_retention_stop_it_until_the_table_is_published_anew() {
    let source = sqlite().with("CREATE TABLE notes (body text); INSERT INTO notes VALUES ('first')");
    let relay = Relay::on(Kafka::mock(), source, sqlite(), "compression = 'none'");
    relay.pass("");
    relay.publish("INSERT INTO notes SELECT hex(zeroblob(200000)) FROM {numbers} WHERE i <= 16; INSERT INTO notes VALUES ('last')");
    relay.consumer.once().exits(1).complains(&["p.notes", "partition 0", "are gone", "resync"]);
    finding(&relay.consumer.0.run(&["check", "--json"]).exits(1), "error", &["are gone"]);
    assert_eq!(lines(&relay.target, "SELECT body FROM notes"), ["first"]);
    let late = sqlite();
    Consumer::new(&relay.kafka, &late, ALL).once().exits(1).complains(&["are gone"]);

    relay.source.sql("DELETE FROM notes");
    relay.publisher.run(&["resync", "notes"]).succeeds();
    relay.pass("INSERT INTO notes VALUES ('anew')").complains(&["latest snapshot"]);
    Consumer::new(&relay.kafka, &late, ALL).once().succeeds();
    assert_equal(&relay.source, &late);
}

/// The topics are copied to another cluster: as compaction leaves them, or with all their messages twice.
#[test]
fn compaction_and_repeats_change_nothing() {
    let relay = Relay::new(stocked(Engine::POSTGRES.database()), sqlite());
    relay.publish("");
    let early = relay.kafka.read("p.public.items");
    relay.publish(
        "DELETE FROM items WHERE id < 6; INSERT INTO items VALUES (2, 'back', 1), (50, 'brief', 1);
         UPDATE items SET id = id + 100 WHERE id > 15; UPDATE items SET amount = 7; DELETE FROM items WHERE id = 150",
    );
    let all = relay.kafka.read("p.public.items");
    let is_last = |&(at, it): &(usize, &KafkaMessage)| !all[at + 1..].iter().any(|later| later.key == it.key);
    let compacted: Vec<_> = all.iter().enumerate().filter(is_last).map(|(_, it)| it.clone()).collect();
    for rest in [compacted, [&all[..], &early].concat()] {
        let (copy, target) = (Kafka::start(), sqlite());
        for (topic, count, messages) in
            [("p.__wakeline", 1, relay.kafka.read("p.__wakeline")), ("p.public.items", 4, early.clone())]
        {
            copy.create_topic(topic, count);
            copy.write(
                topic,
                &messages
                    .into_iter()
                    .map(|it| KafkaMessage { partition: it.partition % count, ..it })
                    .collect::<Vec<_>>(),
            );
        }
        let consumer = Consumer::new(&copy, &target, ALL);
        consumer.once().succeeds();
        copy.write("p.public.items", &rest);
        consumer.once().succeeds();
        assert_equal(&relay.source, &target);
    }
}

#[test]
fn a_restored_or_dropped_target_catches_up() {
    let relay = Relay::new(stocked(sqlite()), sqlite());
    relay.pass("CREATE TABLE visits (seat integer); INSERT INTO visits VALUES (1)");
    let backup = relay.consumer.0.path("backup.db");
    relay.target.sql(&format!("VACUUM INTO '{}'", backup.display()));
    relay.pass("INSERT INTO visits VALUES (1); DELETE FROM items WHERE id = 3");
    let restored = sqlite();
    std::fs::copy(backup, restored.url.strip_prefix("sqlite:").unwrap()).unwrap();
    Consumer::new(&relay.kafka, &restored, ALL).once().succeeds();
    assert_equal(&relay.source, &restored);
    relay.target.sql("DROP TABLE items");
    relay.catch_up();
}

#[test]
fn keys_that_differ_only_in_case_are_different_rows() {
    let table = "CREATE TABLE words (word varchar(9) COLLATE utf8mb4_general_ci PRIMARY KEY, n integer)";
    let relay = Relay::new(Engine::MARIADB.database().with(table), Engine::MARIADB.database());
    relay.pass("INSERT INTO words SELECT concat('w', i), i FROM {numbers} WHERE i <= 30");
    relay
        .pass("UPDATE words SET word = upper(word);\nUPDATE words SET word = lower(word), n = 0 WHERE n < 9");
}
