//! SIGKILL at any moment loses nothing, repeats nothing, and shows no reader half a transaction.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use crate::support::*;

fn pause(random: &mut Rng, most_millis: u64) {
    thread::sleep(Duration::from_millis(random.u64(..most_millis)));
}

#[test]
fn every_read_balances_through_25_kills_under_pgbench() {
    let server = shared_server();
    let pair = pair(server.database(), server.database());
    let load = Pgbench::prepare(&server, &pair.source).start();
    pair.once(&[]).succeeds();

    let mut seen = BTreeSet::new();
    thread::scope(|scope| {
        let killer = scope.spawn(|| {
            let mut random = Rng::with_seed(25);
            for round in 0..25 {
                let before = pair.target.count("pgbench_history");
                let mut process = pair.spawn("replicate", &[]);
                // Two kills in three fall while changes flow; the third may fall into the start.
                if round % 3 != 0 {
                    process.wait_until("changes to flow", || pair.target.count("pgbench_history") > before);
                }
                pause(&mut random, 250);
                process.kill();
            }
        });
        while !killer.is_finished() {
            let transfers = Pgbench::audit(&pair.target);
            assert!(seen.last().is_none_or(|&last| last <= transfers), "the target went back to {transfers}");
            seen.insert(transfers);
            thread::sleep(Duration::from_millis(30));
        }
    });
    assert!(seen.len() > 10, "the reader saw only {} states", seen.len());

    load.kill();
    wait_until("pgbench to be gone", || {
        pair.source
            .count("pg_stat_activity WHERE application_name = 'pgbench' AND datname = current_database()")
            == 0
    });
    pair.catch_up();
    assert_eq!(pair.wakeline.drift(), 0);
}

#[test]
fn kills_lose_nothing_on_any_route() {
    for route in Route::all() {
        eprintln!("on {route}");
        let [source, target] =
            [route.source, route.target].map(|engine| engine.database().with(RandomWorkload::SCHEMA));
        let pair = pair(source, target);
        let (mut workload, mut random) = (RandomWorkload::new(2), Rng::with_seed(2));
        workload.run(&pair.source, 100);
        pair.catch_up();
        for _ in 0..6 {
            let process = pair.spawn("replicate", &[]);
            workload.run(&pair.source, random.usize(20..120));
            pause(&mut random, 100);
            process.kill();
        }
        pair.catch_up();
        assert_eq!(pair.wakeline.drift(), 0);
    }
}

#[test]
fn a_kill_during_the_first_copy_keeps_finished_tables() {
    const SCHEMA: &str = "CREATE TABLE early (id int PRIMARY KEY); CREATE TABLE late (id int PRIMARY KEY)";
    let pair = pair(shared_server().database().with(SCHEMA), private_server(&[]).database().with(SCHEMA));
    pair.source
        .sql("INSERT INTO early SELECT generate_series(1, 3000); INSERT INTO late VALUES (1), (2); ANALYZE");
    let mut locker = pair.target.session();
    locker.sql("BEGIN; LOCK late IN SHARE MODE");

    let mut process = pair.spawn("replicate", &[]);
    process.wait_until("one table to be done and one stuck", || {
        pair.target.count("early") == 3000 && blocked_on(&pair.target, "late")
    });
    // A table's rows may be visible a moment before it is recorded as finished.
    thread::sleep(Duration::from_secs(1));
    process.kill();
    locker.sql("COMMIT");

    let writers = "SELECT DISTINCT xmin::text FROM early WHERE id BETWEEN 2 AND 3000 ORDER BY 1";
    let first_writers = pair.target.rows(writers);
    pair.source
        .sql("DELETE FROM early WHERE id = 1; INSERT INTO early VALUES (0); INSERT INTO late VALUES (3)");
    pair.catch_up();
    assert_eq!(pair.target.rows(writers), first_writers, "the finished table was copied again");
}

#[test]
fn a_first_copy_that_is_killed_again_and_again_ends_whole() {
    let pair = items_on(POSTGRES_ROUTE);
    pair.source.sql(
        "INSERT INTO items SELECT i, md5(i::text), i FROM generate_series(21, 60000) AS i;
         CREATE INDEX ON items (amount);
         CREATE TABLE keyless AS SELECT i % 100 AS n FROM generate_series(1, 60000) AS i;
         ALTER TABLE keyless REPLICA IDENTITY FULL;",
    );
    let mut random = Rng::with_seed(3);
    for round in 0..8 {
        let mut process = pair.spawn("replicate", &[]);
        if round == 3 {
            process.wait_until("the copy to begin", || !pair.target.tables().is_empty());
        }
        pause(&mut random, 150);
        process.kill();
        add_items(&pair.source, 5);
        pair.source.sql("INSERT INTO keyless VALUES (1)");
    }
    pair.catch_up();
    assert_eq!(pair.target.count("pg_indexes WHERE tablename = 'items'"), 2);
}

const MYSQL_ROUTES: [Route; 2] = [
    Route { source: Engine::MYSQL, target: Engine::MARIADB },
    Route { source: Engine::MARIADB, target: Engine::MYSQL },
];

/// Moves money between accounts until `done`, and notes each transfer in a table without a key.
fn transfer(bank: &Database, done: impl Fn() -> bool) {
    let (mut session, mut random) = (bank.session(), Rng::with_seed(4));
    while !done() {
        let (first, amount) = (random.u32(1..=400), random.u32(1..100));
        let count = if random.u32(..10) == 0 { 40 } else { 1 };
        session.sql(&format!(
            "
             BEGIN;
             UPDATE accounts SET balance = balance + {amount} WHERE id >= {first} AND id < {first} + {count};
             INSERT INTO transfers VALUES ({amount} * {count});
             UPDATE totals SET balance = balance + {amount} * {count};
             COMMIT;"
        ));
        pause(&mut random, 10);
    }
}

#[test]
fn every_read_balances_through_kills_between_mysql_and_mariadb() {
    const BANK: &str = "
        CREATE TABLE accounts (id int PRIMARY KEY, balance bigint) SELECT i AS id, 0 AS balance FROM {numbers} WHERE i <= 500;
        CREATE TABLE totals (id int PRIMARY KEY, balance bigint) SELECT 1 AS id, 0 AS balance;
        CREATE TABLE transfers (amount int);";
    const AUDIT: &str = "SELECT (SELECT sum(balance) FROM accounts), (SELECT sum(balance) FROM totals),
        (SELECT coalesce(sum(amount), 0) FROM transfers)";
    for route in MYSQL_ROUTES {
        eprintln!("on {route}");
        let pair = pair(route.source.database().with(BANK), route.target.database());
        pair.catch_up();
        let (mut seen, killing) = (BTreeSet::new(), AtomicBool::new(true));
        thread::scope(|scope| {
            scope.spawn(|| transfer(&pair.source, || !killing.load(Ordering::Relaxed)));
            let killer = scope.spawn(|| {
                let mut random = Rng::with_seed(12);
                for round in 0..12 {
                    let before = pair.target.count("transfers");
                    let mut process = pair.spawn("replicate", &[]);
                    if round % 3 != 0 {
                        process.wait_until("changes to flow", || pair.target.count("transfers") > before);
                    }
                    pause(&mut random, 150);
                    process.kill();
                }
            });
            let (mut reader, mut reads) = (pair.target.session(), Vec::new());
            while !killer.is_finished() {
                reads.push(reader.rows(AUDIT).concat());
                thread::sleep(Duration::from_millis(20));
            }
            killing.store(false, Ordering::Relaxed);
            for sums in reads {
                let total: u64 = sums[0].to_string().parse().unwrap();
                assert!(sums.iter().all(|sum| *sum == sums[0]), "a reader saw half a transaction: {sums:?}");
                assert!(seen.last().is_none_or(|&last| last <= total), "the target went back to {total}");
                seen.insert(total);
            }
        });
        assert!(seen.len() > 5, "the reader saw only {} states", seen.len());
        pair.catch_up();
        assert_eq!(pair.wakeline.drift(), 0);
    }
}

/// DDL commits by itself there, so a kill can fall between a statement and the record of it.
#[test]
fn a_first_copy_into_mysql_that_is_killed_at_each_step_ends_with_all_its_indexes() {
    const MADE: &str = "SELECT (SELECT count(*) FROM information_schema.tables WHERE table_schema = database() AND table_name LIKE 't_'),
        (SELECT count(*) FROM information_schema.statistics WHERE table_schema = database() AND index_name = 'by_note'),
        (SELECT count(*) FROM information_schema.referential_constraints WHERE constraint_schema = database())";
    for route in MYSQL_ROUTES {
        eprintln!("on {route}");
        let pair = pair(route.source.database(), route.target.database());
        for table in 1..=3 {
            pair.source.sql(&format!(
                "
                 CREATE TABLE t{table} (id int PRIMARY KEY, note int, KEY by_note (note), FOREIGN KEY (note) REFERENCES t1 (id));
                 INSERT INTO t{table} SELECT i, 1 FROM {{numbers}} WHERE i <= 1000"
            ));
        }
        // So that a later ALTER TABLE falls into another second than the CREATE TABLE.
        let mut pause_once = Some(Duration::from_secs(1));
        let mut watcher = pair.target.session();
        let mut made = || {
            watcher
                .rows(MADE)
                .concat()
                .iter()
                .map(|count| count.to_string().parse::<u32>().unwrap())
                .sum::<u32>()
        };
        while let before @ ..9 = made() {
            let mut process = pair.spawn("replicate", &[]);
            let deadline = Instant::now() + Duration::from_secs(60);
            while made() == before {
                process.assert_running();
                assert!(Instant::now() < deadline, "the copy is stuck: {}", process.stderr());
            }
            process.kill();
            pause_once.take_if(|_| made() >= 3).into_iter().for_each(thread::sleep);
            pair.source.sql("INSERT INTO t2 SELECT max(id) + 1, 1 FROM t2");
        }
        pair.catch_up();
        assert_eq!(made(), 9);
    }
}

#[test]
fn a_slot_that_a_killed_process_left_half_made_is_not_taken_for_a_whole_one() {
    let server = private_server(&[]);
    for (command, options) in [("teardown", &[][..]), ("replicate", &["--once"])] {
        let pair = pair(stocked(server.database()), Engine::Sqlite.database());
        let mut open = pair.source.session();
        open.sql("BEGIN;\nSELECT pg_current_xact_id()");
        let process = pair.spawn("replicate", &[]);
        wait_until("the slot", || pair.source.count(SLOTS) == 1);
        process.kill();
        let maker = pair.source.text(&format!("SELECT active_pid FROM {SLOTS}"));
        let next = pair.spawn(command, options);
        std::thread::sleep(std::time::Duration::from_millis(700));
        pair.source.sql(&format!("SELECT pg_terminate_backend({maker})"));
        open.sql("COMMIT");
        next.finish().succeeds();
        assert_eq!(pair.source.count(SLOTS), i64::from(command == "replicate"));
    }
}
