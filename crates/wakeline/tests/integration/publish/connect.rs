//! Kafka Connect's converter and Debezium's unwrapping, on the events of every type.

use std::process::Command;

use wakeline_testkit::conformance::Scenario;

use super::*;

const SCENARIOS: [(Engine, &str, &str); 5] = [
    (Engine::POSTGRES, "postgres", "built-in-types"),
    (Engine::POSTGRES, "postgres", "user-types"),
    (Engine::MYSQL, "mysql", "numbers-and-times"),
    (Engine::MYSQL, "mysql", "strings"),
    (Engine::Sqlite, "sqlite", "storage-classes"),
];

/// Values that no schema can hold, beside some that one must.
const ODD: &str =
    "CREATE TABLE odd (id numeric(30, 2) PRIMARY KEY, free numeric, grid integer[], price money);
                   INSERT INTO odd VALUES (-1.28, 'NaN', '{{1},{2}}', 12.34), (1, 3.14159, '{1,NULL}', NULL)";

/// An update that leaves long values alone, so that they get placeholders.
const UNTOUCHED: &str = "
    CREATE TABLE long (id integer PRIMARY KEY, n integer, words text, bytes bytea, list integer[], sums numeric[]);
    ALTER TABLE long ALTER words SET STORAGE external, ALTER bytes SET STORAGE external,
      ALTER list SET STORAGE external, ALTER sums SET STORAGE external;
    INSERT INTO long VALUES (1, 0, repeat('x', 3000), repeat('x', 3000)::bytea, array_fill(1, '{900}'), array_fill(1, '{400}'))";

const LENIENT: &str = "tables = ['*']\npublish = { on_misfit = 'null' }";

/// Each message with its topic, and how many partitions that has.
fn all_messages(published: &Published) -> Vec<(String, usize, KafkaMessage)> {
    let topics = published.kafka.topics().into_iter().filter(|(topic, _)| !topic.contains("wakeline"));
    let read = |(topic, count): (String, usize)| {
        published.kafka.read(&topic).into_iter().map(move |message| (topic.clone(), count, message))
    };
    topics.flat_map(read).collect()
}

/// Connect reads a float that JSON has no number for as 0, and writes floats in its own way.
fn agree(written: &Json, understood: &Json) -> bool {
    match (written, understood) {
        (Json::Object(ours), Json::Object(theirs)) => {
            ours.len() == theirs.len() && ours.iter().all(|(name, it)| agree(it, &understood[name]))
        }
        (Json::Array(ours), Json::Array(theirs)) => {
            ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(ours, theirs)| agree(ours, theirs))
        }
        (Json::String(word), Json::Number(zero)) if zero.is_f64() => {
            ["NaN", "Infinity", "-Infinity"].contains(&&**word)
        }
        (Json::Number(ours), Json::Number(theirs)) if theirs.is_f64() => {
            ours.as_f64().map(|it| it as f32) == theirs.as_f64().map(|it| it as f32)
        }
        _ => written == understood,
    }
}

/// Its first rows go through the snapshot, and its first changes through the stream.
fn play((engine, folder, name): (Engine, &str, &str)) -> Published {
    let scenario = Scenario::all_in(folder).into_iter().find(|it| it.name.ends_with(name)).unwrap();
    // JSON has no text that is not UTF-8.
    let schema = scenario.schema.replace("x'ff80'", "'é'");
    let published = Published::new(engine.database().with(&schema).with(&scenario.steps[0]), LENIENT);
    published.wakeline.run(&["check", "--fix"]).succeeds();
    published.once().succeeds();
    published.after(&scenario.steps[1]);
    published
}

fn play_oddities() -> Published {
    let published = Published::new(Engine::POSTGRES.database().with(ODD).with(UNTOUCHED), "tables = ['*']");
    published.once().exits(1).complains(&[
        "key id=-1.28, column free",
        "cannot hold the value NaN",
        "on_misfit",
    ]);
    published.model(LENIENT);
    published.once().succeeds().complains(&["column free: for the value NaN"]);
    published.source.sql("UPDATE long SET n = 1; TRUNCATE odd");
    published.model("tables = ['*']");
    published.once().exits(1).complains(&["column sums", "left a long value alone"]);
    published.model(LENIENT);
    published.once().succeeds();
    assert_eq!(published.replayed("long", "words")[&1], "__debezium_unavailable_value");
    let rows: Json = published.messages("odd").iter().map(|it| event(it)["after"].clone()).collect();
    let expected = json!([
        {"id": "gA==", "free": null, "grid": null, "price": "BNI="},
        {"id": "ZA==", "free": {"scale": 5, "value": "BMsv"}, "grid": [1, null], "price": null},
        null,
    ]);
    assert_eq!(rows, expected);
    published.source.sql("INSERT INTO odd (id) VALUES ('NaN')");
    published.once().exits(1).complains(&["key id=NaN", "cannot hold"]);
    published
}

#[test]
fn kafka_connect_understands_every_type() {
    let played = SCENARIOS.into_iter().map(play).chain([play_oddities()]);
    let messages: Vec<_> = played.flat_map(|published| all_messages(&published)).collect();
    let text = |bytes: Option<&[u8]>| bytes.map(|it| String::from_utf8(it.into()).unwrap());
    let lines = messages.iter().map(|(topic, _, it)| {
        let [key, value, header] = [it.key.as_deref(), it.value.as_deref(), it.header("wakeline")].map(text);
        format!("{}\n", json!({"topic": topic, "key": key, "value": value, "header": header}))
    });
    let folder = Wakeline::new(PROGRAM);
    folder.write("messages", &lines.collect::<String>());
    let understood = unwrap(&folder.path("messages"));
    assert!(understood.len() == messages.len() && messages.len() > 100);
    for ((topic, partitions, message), understood) in messages.iter().zip(understood) {
        let (event, key) = (event(message), payload(message.key_json()));
        for (part, written) in [("key", &key), ("event", &event), ("row", &event["after"])] {
            let read: Json = understood[part].as_str().unwrap().parse().unwrap();
            assert!(agree(written, &read), "in {topic}, the {part}\n{written}\nwas read as\n{read}");
        }
        assert_eq!(understood["header"], json!(text(message.header("wakeline"))));
        assert_eq!(understood["hash"].as_i64().unwrap() % *partitions as i64, i64::from(message.partition));
    }
}

fn unwrap(messages: &std::path::Path) -> Vec<Json> {
    let here = env!("CARGO_MANIFEST_DIR");
    let installed =
        Command::new(format!("{here}/../../scripts/install-debezium")).arg("jars").output().unwrap();
    assert!(
        installed.status.success(),
        "cannot install Debezium: {}",
        String::from_utf8_lossy(&installed.stderr)
    );
    let mut java = Command::new("java");
    java.args(["-XX:TieredStopAtLevel=1", "-cp", str::from_utf8(&installed.stdout).unwrap().trim()]);
    java.arg(format!("{here}/tests/integration/publish/Unwrap.java")).arg(messages);
    let printed = Process::spawn(&mut java).finish().succeeds().stdout;
    printed.lines().filter(|line| line.starts_with('{')).map(|line| line.parse().unwrap()).collect()
}
