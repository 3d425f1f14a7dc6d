//! What the topics hold.

use super::*;

const ALL: &str = "tables = ['*']\n";

#[test]
fn each_change_has_debeziums_messages() {
    for engine in [Engine::POSTGRES, Engine::MYSQL, Engine::Sqlite] {
        let source = engine
            .database()
            .with(ITEMS)
            .with("CREATE TABLE notes (line text); INSERT INTO notes VALUES ('a')");
        add_items(&source, 3);
        let published = Published::new(source, ALL);
        published.wakeline.run(&["check", "--fix"]).succeeds();
        published.once().succeeds();
        published.after(
            "INSERT INTO items VALUES (4, 'new', 0); UPDATE items SET amount = 5 WHERE id = 4;
             UPDATE items SET id = 9 WHERE id = 2; DELETE FROM items WHERE id = 3; DELETE FROM notes",
        );
        assert_eq!([published.operations("items"), published.operations("notes")], ["rrrcud-cd-", "rd"]);
        published.assert_items_equal();
        let messages = published.messages("items");
        let marks = messages[..4].iter().map(|it| event(it)["source"]["snapshot"].clone());
        assert_eq!(Json::from_iter(marks), json!(["first", "true", "last_in_data_collection", "false"]));
        assert_eq!(messages[0].key_json()["schema"]["name"], format!("{}.Key", published.topic("items")));
        assert_eq!(messages[5].header("__debezium.newkey"), Some(&br#"{"id":9}"#[..]));
        assert_eq!(messages[7].header("__debezium.oldkey"), Some(&br#"{"id":2}"#[..]));
        assert!(published.messages("notes").iter().all(|it| it.key.is_none() && it.partition == 0));
    }
}

#[test]
fn maps_decide_what_leaves_the_source() {
    let map = "publish = { schemas = false, tombstones = false }\n[[subscription.feed.map]]\nfrom = 'people'\nto = 'adults'\n\
               where = 'age >= 18'\nexclude = ['secret']\nrename = { name = 'called' }\n\
               compute = { loud = 'upper(name)', next = 'age + 1', old = 'age > 60', half = 'age * 0.5', seen = 'commit_time()' }\n";
    for engine in [Engine::POSTGRES, Engine::MARIADB] {
        let source = engine.database().with(
            "CREATE TABLE people (id integer PRIMARY KEY, name varchar(20), age integer, secret varchar(20) DEFAULT 'hush');
             INSERT INTO people (id, name, age) VALUES (1, 'ann', 31), (2, 'bob', 17)",
        );
        let published = Published::new(source, map);
        published.wakeline.run(&["check", "--fix"]).succeeds();
        published.once().succeeds();
        published.after("UPDATE people SET age = 18 WHERE id = 2; UPDATE people SET age = 3 WHERE id = 1");
        assert_eq!(published.operations("adults"), "rcd");
        let events: Vec<_> = published.messages("adults").iter().map(KafkaMessage::value_json).collect();
        let mut row = events[0]["after"].clone();
        assert!(!row["seen"].take().is_null());
        let expected = json!({"id": 1, "called": "ann", "age": 31, "loud": "ANN", "next": 32, "old": false, "half": "15.5", "seen": null});
        assert_eq!((row, &events[2]["before"]["called"]), (expected, &json!("ann")));
        for (topic, _) in published.kafka.topics() {
            let texts = published.kafka.read(&topic).into_iter().flat_map(|it| it.value);
            assert!(
                !String::from_utf8_lossy(&texts.flatten().collect::<Vec<_>>()).contains("hush"),
                "in {topic}"
            );
        }
    }
}

#[test]
fn a_table_is_published_anew_only_where_its_events_do_not_add_up() {
    let source = Engine::POSTGRES.database().with(ITEMS);
    add_items(&source, 1);
    let published = Published::new(source, ALL);
    published.once().succeeds();
    published
        .after("UPDATE items SET amount = 2; ALTER TABLE items ADD note text; UPDATE items SET note = 'x'");
    assert_eq!(published.operations("items"), "ruu");
    published
        .after("UPDATE items SET amount = 3; ALTER TABLE items ADD size integer DEFAULT 7")
        .complains(&["added with a value"]);
    assert_eq!(published.operations("items"), "ruuutr");
    assert_eq!(published.replayed("items", "size")[&1], 7);
    published.model("[[subscription.feed.map]]\nfrom = 'items'\nexclude = ['note']\n");
    published.after("UPDATE items SET note = 'hush'").complains(&["`exclude` has changed"]);
    assert_eq!(published.operations("items"), "ruuutrtr");

    published.model("tables = ['*']\n[[subscription.feed.map]]\nfrom = 'items'\nexclude = ['note']\n");
    let mut process = published.wakeline.spawn(&["run"]);
    published.wakeline.wait_for_status(&mut process, "it to run", |it| {
        it["subscribers"][0]["state"] == "running" && it["running"] == true
    });
    published.source.sql("CREATE TABLE \"späte Ware\" (id integer PRIMARY KEY); INSERT INTO \"späte Ware\" VALUES (1); TRUNCATE items");
    process.wait_until("the new table", || published.operations("sp_te_Ware") == "r");
    process.stop();
    assert_eq!(published.operations("items"), "ruuutrtrt");
}

#[test]
fn a_binlogs_events_name_their_server_and_gtid() {
    for (engine, author) in
        [(Engine::MARIADB, "CONCAT('0-', @@server_id, '-')"), (Engine::MYSQL, "CONCAT(@@server_uuid, ':')")]
    {
        let source = engine.database().with("CREATE TABLE sums (id integer PRIMARY KEY, sum decimal(5, 2))");
        let published =
            Published::new(source, "tables = ['*']\npublish = { schemas = false, decimals = 'precise' }");
        published.once().succeeds();
        published.after("INSERT INTO sums VALUES (1, 12.34)");
        let event = published.messages("sums")[0].value_json();
        assert_eq!(event["after"], json!({"id": 1, "sum": "BNI="}));
        assert_eq!(event["source"]["server_id"], published.source.number("SELECT @@server_id"));
        let author = published.source.text(&format!("SELECT {author}"));
        let number =
            event["source"]["gtid"].as_str().and_then(|gtid| gtid.strip_prefix(&author)?.parse::<u64>().ok());
        assert!(number > Some(0), "{event}");
    }
}
