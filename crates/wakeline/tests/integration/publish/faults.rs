//! Kills, a broker's faults, a lost state folder, and a former leader.

use super::*;

const ITEMS_ONLY: &str = "tables = ['items']\n";

/// `WAKELINE_ROUNDS` makes it longer.
#[test]
fn kills_and_broker_errors_lose_nothing_and_keep_the_order() {
    use KafkaResponse::*;
    let rounds = std::env::var("WAKELINE_ROUNDS").map_or(6, |rounds| rounds.parse().unwrap());
    let source = Engine::POSTGRES
        .database()
        .with(ITEMS)
        .with("INSERT INTO items SELECT i, '', 0 FROM generate_series(1, 8) i");
    let (published, mut random) = (Published::new(source, ITEMS_ONLY), Rng::with_seed(1));
    published.once().succeeds();
    let mut session = published.source.session();
    let errors = [
        RD_KAFKA_RESP_ERR_NOT_LEADER_FOR_PARTITION,
        RD_KAFKA_RESP_ERR_NOT_ENOUGH_REPLICAS,
        RD_KAFKA_RESP_ERR_REQUEST_TIMED_OUT,
        RD_KAFKA_RESP_ERR_UNKNOWN,
    ];
    let mut process = published.wakeline.spawn(&["run"]);
    for round in 0..rounds {
        for step in 0..12 {
            session.sql("UPDATE items SET amount = amount + 1");
            if step % 6 == 2 {
                published.kafka.fail(KafkaRequest::Produce, &[errors[(round + step / 6) % errors.len()]]);
            }
            std::thread::sleep(std::time::Duration::from_millis(random.u64(..12)));
        }
        if round % 2 == 0 {
            process
                .wait_until("the changes", || published.replayed("items", "amount") == published.amounts());
            continue;
        }
        process.kill();
        (round % 4 == 1).then(|| published.wakeline.delete_state());
        process = published.wakeline.spawn(&["run"]);
    }
    published.kafka.go_down();
    session.sql("UPDATE items SET amount = amount + 1");
    published.kafka.come_up();
    process.wait_until("the changes", || published.replayed("items", "amount") == published.amounts());
    process.stop();

    // Each amount comes right after the one below it, or again, and then as it came before.
    let (mut highest, mut seen) = (BTreeMap::new(), BTreeMap::new());
    for message in published.kafka.read(&published.topic("items")) {
        let event = event(&message);
        let (Some(id), Some(amount)) = (event["after"]["id"].as_i64(), event["after"]["amount"].as_i64())
        else {
            continue;
        };
        let highest = highest.entry(id).or_insert(-1);
        assert!(amount <= *highest + 1, "row {id} went from {highest} to {amount}");
        *highest = amount.max(*highest);
        if event["op"] == "u" {
            let sequence = &event["source"]["sequence"];
            assert_eq!(seen.entry((id, amount)).or_insert(sequence.clone()), sequence);
        }
    }
    assert_eq!(seen.len(), 8 * (12 * rounds + 1));
}

#[test]
fn an_oversized_message_stops_the_flow_and_names_its_row() {
    let published = Published::new(stocked(sqlite()), ITEMS_ONLY);
    published.once().succeeds();
    published
        .source
        .sql("UPDATE items SET name = hex(zeroblob(600000)) WHERE id = 7; DELETE FROM items WHERE id = 8");
    published.once().exits(1).complains(&["table items, key id=7", "max.message.bytes"]);
    assert_eq!(published.messages("items").len(), 20);
    published.source.sql("UPDATE items SET name = '' WHERE id = 7");
    published.wakeline.run(&["resync", "items"]).succeeds().prints(&["published 19 rows anew to p.items"]);
    published.assert_items_equal();
}

#[test]
fn a_message_that_the_broker_refuses_is_followed_by_none() {
    let published = Published::on(Kafka::mock(), sqlite().with(ITEMS), ITEMS_ONLY);
    published.kafka.create_topic("p.items", 1);
    published.once().succeeds();
    // The first requests are the catalog's and the position's.
    let mut answers = vec![KafkaResponse::RD_KAFKA_RESP_ERR_NO_ERROR; 2];
    answers.push(KafkaResponse::RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE);
    published
        .source
        .sql("INSERT INTO items SELECT i, hex(zeroblob(300000 + i)), 0 FROM {numbers} WHERE i <= 4");
    published.kafka.fail(KafkaRequest::Produce, &answers);
    published.once().exits(1).complains(&[r#"key {"id":1}"#, "topic p.items refuses"]);
    assert_eq!(published.operations("items"), "");
    published.once().succeeds();
    assert_eq!(published.operations("items"), "cccc");
}

#[test]
fn a_former_leaders_late_messages_are_noticed_and_change_nothing() {
    let (published, progress) =
        (Published::new(stocked(Engine::POSTGRES.database()), ITEMS_ONLY), "wakeline-progress.p.feed");
    published.once().succeeds();
    published.after("UPDATE items SET amount = 5 WHERE id = 3");
    let (late_event, late_records) =
        (published.messages("items").pop().unwrap(), published.kafka.read(progress));
    published.wakeline.delete_state();
    published.source.sql("UPDATE items SET amount = 6 WHERE id = 3");
    let mut process = published.wakeline.spawn(&["run"]);
    process.wait_until("the takeover", || published.replayed("items", "amount")[&3] == 6);
    published.kafka.write(&published.topic("items"), std::slice::from_ref(&late_event));
    process.wait_until("the mending", || published.replayed("items", "amount") == published.amounts());
    process.stop().complains(&["events of another process have landed in topic p.public.items"]);

    published.kafka.write(&published.topic("items"), &[late_event]);
    published.once().succeeds().complains(&["events of another process have landed"]);
    published.assert_items_equal();

    // An event past the position is what a kill leaves behind, and only one that the position contains is late.
    published.after("UPDATE items SET amount = 7 WHERE id = 3");
    let repeat = published.messages("items").pop().unwrap();
    let [_, offset, _] = stamp(&repeat);
    let header = str::from_utf8(repeat.header("wakeline").unwrap()).unwrap();
    let header = header.replace(&format!(" {offset} "), &format!(" {} ", offset + (1 << 40)));
    let ahead = KafkaMessage { headers: vec![("wakeline".into(), header.into_bytes())], ..repeat.clone() };
    for (message, snapshots) in [(ahead, 2), (repeat, 3)] {
        published.kafka.write(&published.topic("items"), &[message]);
        published.once().succeeds();
        assert_eq!(published.operations("items").matches('t').count(), snapshots);
    }

    let count = published.messages("items").len();
    published.kafka.write(progress, &late_records);
    published.after("DELETE FROM items WHERE id = 3");
    assert_eq!(published.messages("items").len(), count + 2);

    // A cluster that has the position, and lacks an event before it, as after an unclean election.
    let elected = Kafka::start();
    for (topic, partitions) in published.kafka.topics() {
        let mut messages = published.kafka.read(&topic);
        (topic == published.topic("items")).then(|| messages.pop());
        elected.create_topic(&topic, partitions as i32);
        elected.write(&topic, &messages);
    }
    let published = Published { kafka: elected, ..published };
    published.model(ITEMS_ONLY);
    published.once().succeeds().complains(&["its topic has lost messages"]);
}

#[test]
fn a_standby_takes_over_from_a_frozen_leader() {
    let (published, standby) =
        (Published::new(stocked(Engine::POSTGRES.database()), ITEMS_ONLY), Wakeline::new(PROGRAM));
    standby
        .write("wakeline.toml", &std::fs::read_to_string(published.wakeline.path("wakeline.toml")).unwrap());
    let is_equal = || published.replayed("items", "amount") == published.amounts();
    let mut leader = published.wakeline.spawn(&["run"]);
    leader.wait_until("the snapshot", is_equal);
    let mut successor = standby.spawn(&["run"]);
    standby.wait_for_status(&mut successor, "it to stand by", |it| it["sources"][0]["state"] == "standby");
    // The leader is frozen with an event in its queue.
    published.kafka.go_down();
    published.source.sql("UPDATE items SET amount = 5 WHERE id = 3");
    published.wakeline.wait_for_status(&mut leader, "the change", |it| {
        it["subscribers"][0]["lag_bytes"] != 0 && it["subscribers"][0]["lag_seconds"].as_f64() > Some(1.0)
    });
    leader.signal(Signal::SIGSTOP);
    published.kafka.come_up();
    published.source.sql("UPDATE items SET amount = 6 WHERE id = 3");
    standby.wait_for_status(&mut successor, "the takeover", |it| {
        it["subscribers"][0]["tables"][0]["changes"].as_u64() > Some(1)
    });
    successor.wait_until("its events", is_equal);
    leader.signal(Signal::SIGCONT);
    published
        .wakeline
        .wait_for_status(&mut leader, "it to give way", |it| it["sources"][0]["state"] == "standby");
    leader.stop();
    successor.wait_until("each row's last event to be its latest", is_equal);
    successor.stop();
}

#[test]
fn a_lost_slot_stops_it_until_a_resync() {
    let published = Published::new(stocked(Engine::POSTGRES.database()), ITEMS_ONLY);
    published.once().succeeds();
    let slot = idle_slot(&published.source);
    published
        .source
        .sql(&format!("SELECT pg_drop_replication_slot('{slot}');\nDELETE FROM items WHERE id > 2"));
    published.once().exits(1).complains(&["resync"]);
    published.wakeline.run(&["resync", "--all"]).succeeds();
    published.after("UPDATE items SET amount = 9");
    published.assert_items_equal();
}
