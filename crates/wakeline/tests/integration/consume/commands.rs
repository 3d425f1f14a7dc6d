//! The model's keys and the commands, where the source is Kafka.

use super::*;

#[test]
fn the_guide_works() {
    let (kafka, [shop, reports]) = (Kafka::start(), [(); 2].map(|()| Engine::POSTGRES.database()));
    Guide::walk_through(PROGRAM, "docs/kafka-source.md")
        .server("postgres://app@db1/shop", &shop)
        .server("postgres://app@db2/reports", &reports)
        .replace("kafka://broker:9092", &kafka.url())
        .play();
}

#[test]
fn status_pause_and_teardown() {
    let relay = Relay::new(stocked(sqlite()), Engine::POSTGRES.database());
    let (wakeline, objects) = (&relay.consumer.0, relay.target.objects());
    // It may start before its publisher.
    let mut process = wakeline.spawn(&["run"]);
    let says =
        |words: &'static str| move |status: &Json| status["subscribers"][0].to_string().contains(words);
    wakeline.wait_for_status(&mut process, "it to wait", says("correct the URL's prefix"));
    wakeline.run(&["status", "--max-lag", "30s"]).exits(1);
    relay.publish("");
    process.wait_equal(&relay.source, &relay.target);
    let is_level = |it: &Json| {
        it["subscribers"][0]["position"] == "0 behind in 4 partitions"
            && it["subscribers"][0]["tables"][0]["changes"] == 20
    };
    wakeline.wait_for_status(&mut process, "it to be level", is_level);
    wakeline.run(&["status", "--max-lag", "30s"]).succeeds().prints(&["intake"]);

    wakeline.run(&["pause", "intake"]).succeeds();
    relay.publish("DELETE FROM items WHERE id > 5");
    let is_late = |it: &Json| {
        it["subscribers"][0]["state"] == "paused" && it["subscribers"][0]["lag_seconds"].as_f64() > Some(1.0)
    };
    wakeline.wait_for_status(&mut process, "its lag to grow", is_late);
    assert_eq!(relay.target.count("items"), 20);
    wakeline.run(&["resume", "intake"]).succeeds();
    process.wait_equal(&relay.source, &relay.target);
    for command in [&["verify"][..], &["resync", "items"], &["cutover", "intake"], &["quarantine", "retry"]] {
        wakeline.run(command).exits(2).complains(&["intake reads Kafka"]);
    }
    wakeline.run(&["quarantine"]).succeeds();
    relay.consumer.model(&relay.kafka, &relay.target, "tables = ['items', 'ordres']");
    wakeline.run(&["reload"]).succeeds();
    wakeline.wait_for_status(&mut process, "it to miss a table", says("no table ordres"));
    process.stop();

    wakeline.run(&["teardown"]).succeeds();
    relay.target.sql("DROP TABLE items");
    assert_eq!(relay.target.objects(), objects);
}

#[test]
fn existing_rows_and_maps() {
    let relay = Relay::new(
        stocked(sqlite()),
        sqlite().with(&format!("{ITEMS} INSERT INTO items VALUES (1, 'x', 0), (77, 'own', 0)")),
    );
    relay.publish("");
    let Relay { consumer, kafka, target, .. } = &relay;
    consumer.once().exits(1).complains(&["already holds rows", "replace"]);
    consumer.model(kafka, target, "tables = ['items']\nexisting = 'merge'");
    consumer.once().succeeds();
    assert_eq!(lines(target, "SELECT name FROM items WHERE id IN (1, 77) ORDER BY id"), ["item 1", "own"]);

    let maps = "[[subscription.intake.map]]\nfrom = 'items'\n[[subscription.intake.map]]\nfrom = 'items'\nto = 'stock'\n\
                where = 'amount > 0'\nrename = { id = 'no' }\nexclude = ['amount']\ncompute = { twice = 'amount * 2' }";
    consumer.model(kafka, target, maps);
    consumer.once().exits(1).complains(&["applied anew", "stock is new"]);
    consumer.model(kafka, target, &format!("existing = 'replace'\n{maps}"));
    consumer.0.run(&["schema"]).succeeds().prints(&["CREATE TABLE", "stock"]);
    relay.pass("UPDATE items SET amount = 4 WHERE id IN (2, 3)");
    relay.pass("UPDATE items SET amount = 0 WHERE id = 2; UPDATE items SET id = 30 WHERE id = 3");
    assert_eq!(
        lines(target, "SELECT no || ' ' || name || ' ' || twice FROM stock ORDER BY no"),
        ["1 item 1 2", "30 item 3 8"]
    );

    for key in [
        "existing = 'repair'",
        "on_error = 'quarantine'",
        "commit_count = 5",
        "two_way = true",
        "[[subscription.intake.map]]\nfrom = 'items'\nkind = 'ccd'",
    ] {
        consumer.model(kafka, target, &format!("{ALL}{key}"));
        consumer.once().exits(2).complains(&["intake", "reads Kafka"]);
    }
    consumer.model(
        kafka,
        target,
        &format!("{ALL}[subscription.twin]\nsource = 'events'\ntarget = 'reports'\n{ALL}"),
    );
    finding(&consumer.0.run(&["check", "--json"]).exits(1), "error", &["intake and twin both write"]);
    consumer.model(kafka, target, "tables = ['itemz']");
    consumer.once().exits(1).complains(&["no table itemz"]);
}

#[test]
fn constraints_that_the_source_lacks_are_named() {
    let plain = Engine::POSTGRES.plain_database().unwrap()();
    let target = plain.with("CREATE TABLE kinds (id int PRIMARY KEY); CREATE TABLE items (id int PRIMARY KEY, name text UNIQUE, amount int CONSTRAINT tie REFERENCES kinds)");
    let relay = Relay::new(stocked(sqlite()), target);
    relay.publish("UPDATE items SET name = 'twin' WHERE id < 3");
    finding(&relay.consumer.0.run(&["check", "--json"]).exits(1), "error", &["foreign key", "kinds"]);
    relay.target.sql("ALTER TABLE items DROP CONSTRAINT tie");
    relay.consumer.once().exits(1).complains(&["items", "waits for a unique value"]);
    assert_eq!(relay.target.count("items"), 19);
    relay.target.sql("ALTER TABLE items DROP CONSTRAINT items_name_key");
    relay.catch_up();
}
