//! A publication and a consumer, with all the messages between them in `topics.jsonl`.

use super::*;

const EVENTS: &str = "[server.events]\nurl = 'kafka://${BROKER}/p'\n";
pub const PUBLISH: &str = "run --once -c publisher.toml";

/// Row 4 waits on the target for a row that is in its way, and the topic has more.
pub fn relay(scene: &mut Scene) {
    let (kafka, shop) = (Kafka::mock(), scene.database("shop").with(STOCKED));
    scene.0.set_variable("BROKER", &kafka.address);
    scene.model(&["shop"], &(subscription("feed", "shop", "events", "*") + EVENTS));
    scene.0.write("publisher.toml", &scene.read("wakeline.toml").replace("\"state\"", "\"publisher\""));
    scene.model(&["reports"], &(subscription("intake", "events", "reports", "*") + EVENTS));
    shop.sql(
        "CREATE TABLE kinds (id integer PRIMARY KEY, v);\nCREATE UNIQUE INDEX amounts ON items (amount);",
    );
    scene.run(PUBLISH);
    scene.run("run --once");
    scene.database("reports").sql("INSERT INTO items VALUES (9, 'in the way', 40);");
    shop.sql("INSERT INTO items VALUES (4, 'waits', 40);");
    scene.run(PUBLISH);
    scene.attempt("run --once").exits(1);
    assert_eq!(scene.database("reports").count("wakeline_waiting"), 1);
    shop.sql("UPDATE items SET id = 5 WHERE id = 3;\nINSERT INTO kinds VALUES (1, x'00ff'), (2, 0.1);");
    scene.run(PUBLISH);
    shop.sql("UPDATE items SET amount = 21 WHERE id = 2;");

    let text = |bytes: Vec<u8>| String::from_utf8(bytes).unwrap();
    let mut lines = String::new();
    for (topic, partitions) in kafka.topics() {
        let messages = kafka.read_timed(&topic).into_iter().map(|(time, message)| {
            let headers =
                Vec::from_iter(message.headers.into_iter().map(|(name, value)| (name, text(value))));
            json!([time, message.partition, message.key.map(text), message.value.map(text), headers])
        });
        lines += &format!("{}\n", json!([topic, partitions, Vec::from_iter(messages)]));
    }
    scene.0.write("topics.jsonl", &lines);
}

type Message = (Option<i64>, i32, Option<String>, Option<String>, Vec<(String, String)>);

pub fn restore(scene: &mut Scene) -> Kafka {
    let kafka = Kafka::mock();
    scene.0.set_variable("BROKER", &kafka.address);
    for line in scene.read("topics.jsonl").lines() {
        let (topic, partitions, messages): (String, i32, Vec<Message>) = serde_json::from_str(line).unwrap();
        let messages = Vec::from_iter(messages.into_iter().map(|(time, partition, key, value, headers)| {
            let headers = headers.into_iter().map(|(name, value)| (name, value.into())).collect();
            (time, KafkaMessage { partition, key: key.map(Vec::from), value: value.map(Vec::from), headers })
        }));
        kafka.create_topic(&topic, partitions);
        kafka.write_timed(&topic, messages.iter().map(|(time, message)| (*time, message)));
    }
    kafka
}

#[test]
fn a_publication_and_a_consumer_go_on() {
    for mut scene in Scene::stored("kafka") {
        let (kafka, reports) = (restore(&mut scene), scene.database("reports").with(ADD_WITNESS));
        let stored = kafka.read("p.items").len();
        // Its position is then known only from Kafka.
        std::fs::remove_dir_all(scene.0.path("publisher")).unwrap();
        scene.run(PUBLISH);
        assert_eq!(kafka.read("p.items").len(), stored + 1);

        reports.sql("DELETE FROM items WHERE id = 9;");
        scene.run("run --once");
        remove_witness(&reports);
        assert_equal(&scene.database("shop"), &reports);
    }
}
