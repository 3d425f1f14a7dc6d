//! The commands, and what they refuse.

use super::*;

#[test]
fn the_guide_works() {
    let (shop, kafka) = (shared_server().database(), Kafka::start());
    let guide = Guide::walk_through(PROGRAM, "docs/kafka.md").server("postgres://app@db1/shop", &shop);
    guide.replace("kafka://broker:9092", &kafka.url()).play();
    assert_eq!((kafka.read("store.public.orders").len(), shop.count(SLOTS)), (5, 0));
}

#[test]
fn two_urls_take_every_command() {
    let published = Published::new(stocked(sqlite()).with("CREATE TABLE other (id integer PRIMARY KEY)"), "");
    let Published { wakeline, source, kafka } = &published;
    let url = format!("{}/p", kafka.url());
    let arguments = |words: &'static str| {
        let (command, options) = words.split_once(' ').unwrap_or((words, ""));
        let common = [command, &source.url, &url, "--state", Wakeline::STATE];
        common.into_iter().chain(options.split_whitespace()).collect::<Vec<_>>()
    };
    let run = |words| wakeline.run(&arguments(words));
    run("replicate --once --tables items").succeeds();
    run("resync --all").succeeds().prints(&["items: published 20 rows anew"]);
    assert!(kafka.topics().iter().all(|(topic, _)| topic != "p.other"));
    run("verify").exits(2).complains(&["cannot be compared"]);
    run("cutover").exits(2).complains(&["Kafka"]);
    run("replicate --two-way").exits(2).complains(&["two_way"]);

    let mut process = wakeline.spawn(&arguments("replicate --tables items"));
    let status = wakeline.wait_for_status(&mut process, "it to run", |it| {
        it["running"] == true && it["subscribers"][0]["state"] == "running"
    });
    assert_eq!(status["subscribers"][0]["tables"][0]["rows_copied"], 20);
    run("pause").succeeds();
    add_items(source, 1);
    assert_eq!(published.replayed("items", "amount").len(), 20);
    run("resume").succeeds();
    run("resync items").succeeds().prints(&["21 rows"]);
    process.stop();
    published.assert_items_equal();

    run("teardown").succeeds();
    run("replicate --once --tables items")
        .exits(1)
        .complains(&["p.items has had messages", "--existing replace"]);
    source.sql("DELETE FROM items WHERE id > 1");
    run("replicate --once --tables items --existing replace").succeeds();
    published.assert_items_equal();
}

#[test]
fn what_cannot_be_published_is_refused_before_anything_is() {
    let tables =
        "CREATE TABLE \"a b\" (id integer PRIMARY KEY); CREATE TABLE \"a.b\" (id integer PRIMARY KEY)";
    let published = Published::new(stocked(sqlite()).with(tables), "");
    let map = "[[subscription.feed.map]]\nfrom = 'items'\n";
    let again =
        "tables = ['items']\n[subscription.again]\nsource = 'shop'\ntarget = 'events'\ntables = ['items']";
    for (rest, status, word) in [
        ("tables = ['*']", 1, "differs from it only in"),
        (again, 1, "both write topic p.items"),
        (&format!("{map}exclude = ['nme']"), 1, "unknown column nme"),
        (&format!("{map}types = {{ name = 'text' }}"), 2, "`types`"),
        (&format!("{map}kind = 'ccd'"), 2, "`kind`"),
        ("tables = ['items']\non_error = 'quarantine'", 2, "`on_error`"),
        ("tables = ['items']\npublish = { topic_prefix = 'a b' }", 2, "prefix"),
    ] {
        published.model(rest);
        published.once().exits(status).complains(&[word]);
    }
    assert_eq!(published.kafka.topics(), []);
    let database = sqlite();
    published.wakeline.model(
        &[("shop", &published.source.url), ("reports", &database.url)],
        &format!("{REPORTING}publish = {{}}"),
    );
    published.once().exits(2).complains(&["its target is a database"]);
}

#[test]
fn topics_get_the_partitions_that_the_model_names() {
    let published = Published::new(
        stocked(sqlite()),
        "tables = ['items']\npublish = { partitions = 5, compression = 'zstd' }",
    );
    if published.kafka.is_mock() {
        published.once().exits(1).complains(&["cannot be told how to create topic p.items"]);
        published.kafka.create_topic("p.items", 5);
    }
    published.once().succeeds();
    assert!(published.kafka.topics().contains(&("p.items".into(), 5)));
    published.assert_items_equal();
}

#[test]
fn tls_and_sasl_prove_both_ends_and_show_no_secret() {
    let (kafka, authority, wakeline) = (Kafka::mock(), Authority::new("own"), Wakeline::new(PROGRAM));
    let (source, (certificate, key)) = (stocked(sqlite()), authority.issue_for_localhost());
    let files = [
        ("ca", authority.certificate()),
        ("other", Authority::new("other").certificate()),
        ("crt", certificate),
        ("key", key),
    ];
    files.iter().for_each(|(name, text)| wakeline.write(name, text));
    let [by_password, by_certificate] = [false, true].map(|it| KafkaGate::open(&kafka, &authority, it));
    let run = |command: &[&str], gate: &KafkaGate, (start, rest): (&str, &str)| {
        let url = format!("kafka://{start}:{}/p?{rest}", gate.port);
        wakeline.model(&[("shop", &source.url), ("reports", &url)], REPORTING);
        wakeline.run(command).conceals("s3cret")
    };
    let login = "app:s3cret%40@localhost";
    for mechanism in ["plain", "scram-sha-256"] {
        run(&["check"], &by_password, (login, &format!("sslrootcert=ca&sasl={mechanism}"))).succeeds();
    }
    run(&["check"], &by_certificate, ("localhost", "sslrootcert=ca&sslcert=crt&sslkey=key")).succeeds();
    for (start, rest, word) in [
        ("app:s3cret@localhost", "sslrootcert=ca&sasl=scram-sha-512", "user, password or sasl"),
        (login, "sslrootcert=other", "certificate verify failed"),
        ("app:s3cret%40@127.0.0.1", "sslrootcert=ca", "certificate verify failed"),
        (login, "", "certificate verify failed"),
    ] {
        run(&["check"], &by_password, (start, rest)).exits(1).prints(&[word]);
    }
    run(&["run", "--once"], &by_password, (login, "sslrootcert=ca&sasl=scram-sha-512")).succeeds();
    assert_eq!(kafka.read("p.items").len(), 20);
    let stored = wakeline.state_paths().into_iter().flat_map(std::fs::read);
    assert!(!String::from_utf8_lossy(&stored.flatten().collect::<Vec<_>>()).contains("s3cret"));
}
