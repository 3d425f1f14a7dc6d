//! Several consumers end equal to the source, whatever is killed. `WAKELINE_ROUNDS` makes it longer.

use std::thread;
use std::time::Duration;

use super::*;

const SCHEMA: &str = "
    CREATE TABLE seats (id integer PRIMARY KEY, place integer NOT NULL UNIQUE, uses integer NOT NULL, note text);
    ALTER TABLE seats ALTER note SET STORAGE EXTERNAL;
    CREATE TABLE visits (seat integer, mood text);
    ALTER TABLE visits REPLICA IDENTITY FULL;
    CREATE TABLE passing (id integer PRIMARY KEY, round integer);
    INSERT INTO seats SELECT i, i, 0, repeat(md5(i::text), 80) FROM generate_series(1, 40) i;";

/// Long notes are never written twice, so one that is lost stays lost. Visits are equal rows that only add up.
fn load(source: &Database, random: &mut Rng, round: usize) {
    let mut session = source.session();
    for _ in 0..60 {
        let [a, b, id] = [(); 3].map(|()| random.u32(1..=60));
        let statement = match random.u32(..40) {
            0..=9 => format!(
                "UPDATE seats SET place = -1 WHERE place = {a}; UPDATE seats SET place = {a} WHERE place = {b};
                 UPDATE seats SET place = {b} WHERE place = -1"
            ),
            10..=19 => format!("UPDATE seats SET id = {id} WHERE place = {a} AND NOT EXISTS (SELECT FROM seats WHERE id = {id})"),
            20..=22 => format!("UPDATE seats SET uses = uses + 1 WHERE id % 5 = {a} % 5"),
            23 => format!("DELETE FROM seats WHERE id = {id}"),
            24..=26 => format!("INSERT INTO seats VALUES ({id}, {a}, 0, repeat(md5('{b}'), 80)) ON CONFLICT DO NOTHING"),
            27..=31 => format!("INSERT INTO visits SELECT {a} % 4, 'calm' FROM generate_series(1, 3)"),
            32 => format!("UPDATE visits SET mood = 'm{b}' WHERE ctid IN (SELECT ctid FROM visits WHERE seat = {a} % 4 LIMIT 2)"),
            33 => format!("DELETE FROM visits WHERE ctid = (SELECT min(ctid) FROM visits WHERE seat = {a} % 4)"),
            34 => "TRUNCATE passing".into(),
            _ => format!("INSERT INTO passing SELECT i, {round} FROM generate_series({a}, {a} + 8) i ON CONFLICT DO NOTHING"),
        };
        session.sql(&format!("BEGIN; {statement}; COMMIT"));
    }
}

fn owners(target: &Database) -> i64 {
    target.number("SELECT count(DISTINCT document::json ->> 'owner') FROM wakeline.wakeline_offsets")
}

/// Spares the next process the wait for the group.
fn disown(target: &Database) {
    target.sql("UPDATE wakeline.wakeline_offsets SET document = (document::jsonb - 'owner')::text");
}

#[test]
fn two_consumers_end_equal_through_kills_rebalances_and_broker_errors() {
    let rounds = std::env::var("WAKELINE_ROUNDS").map_or(8, |rounds| rounds.parse().unwrap());
    let relay = Relay::new(Engine::POSTGRES.database(), Engine::POSTGRES.database());
    relay.pass(SCHEMA);
    let Relay { source, target, kafka, publisher, consumer } = &relay;
    let folders = [&consumer.0, &Consumer::new(kafka, target, ALL).0, publisher];
    let mut processes = folders.map(|folder| Some(folder.spawn(&["run"])));
    let wait_equal = |process: &mut Process| {
        let statuses =
            || folders.map(|it| std::fs::read_to_string(it.path("state/status.json")).unwrap_or_default());
        process.wait_for("the target to equal the source", || {
            difference(source, target).map_or(Ok(()), |it| Err(format!("{it}\n{}", statuses().join("\n"))))
        })
    };
    let mut random = Rng::with_seed(rounds as u64);
    for round in 0..rounds {
        // A killed member's partitions stay its own for seconds, so the group is given time to settle.
        if round % 8 == 0 {
            processes[0].as_mut().unwrap().wait_until("both to have partitions", || owners(target) == 2);
        }
        load(source, &mut random, round);
        thread::sleep(Duration::from_millis(random.u64(..200)));
        let mut restart = |at: usize| {
            processes[at].take().unwrap().kill();
            processes[at] = Some(folders[at].spawn(&["run"]));
        };
        match round % 8 {
            0 | 4 => restart(2),
            1 => {
                let errors = [
                    KafkaResponse::RD_KAFKA_RESP_ERR_NOT_LEADER_FOR_PARTITION,
                    KafkaResponse::RD_KAFKA_RESP_ERR__TRANSPORT,
                ];
                [KafkaRequest::Fetch, KafkaRequest::Produce]
                    .into_iter()
                    .for_each(|it| kafka.fail(it, &errors));
            }
            2 => {
                kafka.go_down();
                load(source, &mut random, round);
                kafka.come_up();
            }
            3 => wait_equal(processes[0].as_mut().unwrap()),
            5 => _ = publisher.run(&["resync", "passing"]).succeeds(),
            at => restart(at - 6),
        }
    }
    load(source, &mut random, rounds);
    wait_equal(processes[0].as_mut().unwrap());
    wait_until("nothing to wait", || target.count("wakeline.wakeline_waiting") == 0);
    processes.into_iter().flatten().for_each(|process| _ = process.stop());
    disown(target);
    relay.pass("INSERT INTO visits VALUES (9, 'last')");
}

/// The group knows nothing of a process with the same claim, as it does of one that wakes from a freeze.
#[test]
fn a_former_owner_cannot_write() {
    let relay = Relay::new(sqlite(), Engine::POSTGRES.database());
    relay.pass("CREATE TABLE visits (seat integer); INSERT INTO visits VALUES (1)");
    let mut frozen = relay.consumer.0.spawn(&["run"]);
    frozen.wait_until("it to be idle with its partitions", || owners(&relay.target) == 1);
    loop {
        frozen.signal(Signal::SIGSTOP);
        if relay.target.count("pg_locks WHERE relation = 'wakeline.wakeline_offsets'::regclass") == 0 {
            break;
        }
        frozen.signal(Signal::SIGCONT);
    }
    relay.publish("INSERT INTO visits VALUES (1), (1)");
    disown(&relay.target);
    Consumer::new(&relay.kafka, &relay.target, ALL).once().succeeds();
    frozen.signal(Signal::SIGCONT);
    relay.publish("INSERT INTO visits VALUES (2)");
    frozen.wait_until("the last row", || relay.target.count("visits WHERE seat = 2") > 0);
    assert_equal(&relay.source, &relay.target);
    frozen.stop();
}

#[test]
fn a_server_frees_what_a_frozen_process_has_locked() {
    use wakeline_core::{ErrorKind, Stop};
    for database in [Engine::POSTGRES, Engine::MARIADB].map(|engine| stocked(engine.database())) {
        let connector = crate::two_way::shadow_rig::connector(&database.url);
        let mut peer = connector.peer(&Stop::default()).unwrap();
        peer.limit_idleness(1).unwrap();
        peer.execute(&["UPDATE items SET amount = 1".into()]).unwrap();
        wait_until("the locks to go", || {
            !database.rows("SELECT id FROM items FOR UPDATE SKIP LOCKED").is_empty()
        });
        assert_eq!(peer.commit_rows().unwrap_err().kind(), ErrorKind::Transient);
    }
}

/// Otherwise a partition that has long been quiet could not be told from one whose tombstones have expired.
#[test]
fn a_quiet_partition_is_noted_as_level() {
    let relay = Relay::new(stocked(sqlite()), sqlite());
    relay.pass("");
    relay.target.sql("UPDATE wakeline_offsets SET document = json_replace(document, '$.level', 1)");
    relay.catch_up();
    assert_eq!(relay.target.count("wakeline_offsets WHERE document ->> 'level' > 1"), 4);
}

/// The consumer lists the topics, and gets its first message only once the catalog topic has come.
#[test]
fn a_description_that_comes_during_the_search_is_found() {
    let (relay, late) =
        (Relay::on(Kafka::mock(), stocked(Engine::POSTGRES.database()), sqlite(), ""), Kafka::mock());
    relay.publish("");
    let mirror = |topic: &str| {
        late.create_topic(topic, 4);
        late.write(topic, &relay.kafka.read(topic));
    };
    mirror("p.public.items");
    late.fail(KafkaRequest::Fetch, &[KafkaResponse::RD_KAFKA_RESP_ERR_NOT_LEADER_FOR_PARTITION; 1000]);
    let consumer = Consumer::new(&late, &relay.target, ALL);
    std::fs::create_dir(consumer.0.path("state")).unwrap();
    // With a status, the run is not a first one, whose check would search before it.
    consumer.0.write("state/status.json", "{}");
    let mut process = consumer.0.spawn(&["run"]);
    consumer.0.wait_for_status(&mut process, "it to run", |status| status["running"] == true);
    thread::sleep(Duration::from_millis(700));
    mirror("p.__wakeline");
    late.come_up();
    process.wait_equal(&relay.source, &relay.target);
}
