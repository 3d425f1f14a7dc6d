//! Beside a running process, while the source is being written.

use super::{ROUND_TRIP, damage, listed, shop, under_load, written_by};
use crate::mappings::write_maps;
use crate::support::*;

fn running(pair: &Pair, mut process: Process) -> Process {
    pair.wakeline.wait_for_status(&mut process, "replication to run", |status| {
        status["running"] == true && status["subscribers"][0]["state"] == "running"
    });
    process
}

/// `WAKELINE_VERIFY_ROWS` and `WAKELINE_VERIFY_RUNS` make it larger, and `WAKELINE_CASE` picks routes.
#[test]
fn three_damaged_rows_are_found_under_load_and_nothing_else() {
    let setting = |name, usual| std::env::var(name).map_or(usual, |number| number.parse::<u32>().unwrap());
    let (rows, runs) = (setting("WAKELINE_VERIFY_ROWS", 2000), setting("WAKELINE_VERIFY_RUNS", 1));
    let wanted = std::env::var("WAKELINE_CASE").unwrap_or_default();
    for route in [POSTGRES_ROUTE].into_iter().chain(ROUND_TRIP).filter(|it| it.to_string().contains(&wanted))
    {
        let pair = pair(shop(route.source.database(), rows), route.target.database());
        let mut process = running(&pair, pair.spawn("replicate", &[]));
        let mut random = fastrand::Rng::with_seed(1);
        under_load(&pair.source, rows, || {
            for run in 1..=runs {
                let odd = random.u32(1..rows / 2 - 2) * 2 + 1;
                let expected = damage(&pair.target, [odd, odd + 2, rows + odd]);
                let found = pair.run("verify", &["--json"]).exits(1);
                assert_eq!(listed(&found, "keys"), expected, "run {run} on {route}");
                assert!(found.json()["tables"][0]["position"].is_string(), "{found}");
                assert_eq!(listed(&pair.run("verify", &["--repair", "--json"]).succeeds(), "keys"), expected);
                eprintln!("{route}: run {run} of {runs} found just the three");
            }
            pair.run("verify", &[]).succeeds().prints(&["items: equal", "visits: equal"]);
        });
        pair.wait_equal(&mut process);
        assert_eq!(pair.wakeline.drift(), 0);
        process.stop();
    }
}

#[test]
fn a_repair_of_rows_that_keep_changing_ends_equal() {
    for route in [POSTGRES_ROUTE, Route { source: Engine::MARIADB, target: Engine::POSTGRES }] {
        let pair = pair(shop(route.source.database(), 60), route.target.database());
        // An update that leaves a long value alone does not carry it, and so never mends it.
        pair.source.sql(
            "@postgres UPDATE items SET name = (SELECT string_agg(md5(i::text), '') FROM {numbers}) WHERE id = 1",
        );
        let mut process = pair.follow();
        under_load(&pair.source, 60, || {
            for command in [["verify", "--repair"], ["resync", "--all"]] {
                pair.target.sql(
                    "UPDATE items SET name = 'damaged' WHERE id = 1;
                     DELETE FROM items WHERE id IN (3, 4, 6, 8, 10, 12);
                     DELETE FROM visits WHERE item = 6;
                     INSERT INTO visits VALUES (1, 'again'), (2, 'again'), (2, 'again'), (3, 'seen');",
                );
                pair.run(command[0], &command[1..])
                    .succeeds()
                    .prints(&["items: repaired", "visits: repaired"]);
                pair.run("verify", &[]).succeeds();
            }
        });
        pair.wait_equal(&mut process);
        process.stop();
    }
}

#[test]
fn maps_are_compared_and_mended_through_and_one_table_can_be_chosen() {
    let pair = pair(shop(sqlite(), 200), Engine::POSTGRES.database());
    let map = "from = 'items'\nto = 'goods'\nwhere = 'id <= 150'\nrename = { name = 'label' }
               compute = { twice = 'amount * 2', at = 'commit_time()' }";
    write_maps(&pair, "tables = ['visits']", &[map]);
    let process = running(&pair, pair.wakeline.spawn(&["run"]));
    pair.target.sql(
        "UPDATE goods SET label = NULL, twice = 1 WHERE id = 9; UPDATE goods SET at = NULL WHERE id = 11;
         INSERT INTO goods VALUES (151, 'item 151', 0); DELETE FROM visits WHERE item = 6",
    );
    under_load(&pair.source, 200, || {
        let found = pair.wakeline.run(&["verify", "--tables", "goods", "--json"]).exits(1);
        assert_eq!(listed(&found, "keys"), ["goods different id=9 label twice", "goods extra id=151"]);
    });
    pair.wakeline.run(&["resync", "itmes"]).exits(2).complains(&["did you mean items"]);
    pair.wakeline.run(&["resync"]).exits(2).complains(&["--all"]);
    pair.wakeline.run(&["verify"]).exits(1);
    let resync =
        || drop(pair.wakeline.run(&["resync", "items"]).succeeds().prints(&["goods: repaired 2 rows"]));
    assert_eq!(written_by(&pair.target, "goods", resync), [9]);
    pair.wakeline.run(&["verify"]).exits(1).prints(&["goods: equal", "visits: differs in 4 rows"]);
    process.stop();
}

#[test]
fn a_schema_change_that_is_not_yet_followed_raises_no_alarm() {
    let pair = items_on(POSTGRES_ROUTE);
    let process = pair.follow();
    for change in ["ALTER amount TYPE bigint USING amount + 1", "RENAME name TO label", "ADD n int DEFAULT 3"]
    {
        pair.source.sql(&format!("ALTER TABLE items {change}"));
        pair.run("verify", &[]).succeeds();
        pair.assert_equal();
    }
    process.stop();
}

#[test]
fn changes_in_quarantine_are_never_applied_on_top_of_a_repair() {
    let pair = pair(shop(sqlite(), 20), Engine::POSTGRES.database());
    write_maps(&pair, "tables = ['*']\non_error = 'quarantine'", &[]);
    let (process, run) =
        (running(&pair, pair.wakeline.spawn(&["run"])), |words: &[&str]| pair.wakeline.run(words));
    pair.target.sql("ALTER TABLE visits ADD CONSTRAINT small CHECK (item < 9)");
    pair.source.sql("INSERT INTO visits VALUES (9, 'refused')");
    run(&["verify"]).exits(1).prints(&["visits: differs in 1 row", "in quarantine: 1 change"]);
    run(&["resync", "visits"]).exits(1).prints(&["visits: not repaired", "in quarantine: 1 change"]);
    pair.target.sql("ALTER TABLE visits DROP CONSTRAINT small");
    run(&["verify", "--repair"]).exits(1).prints(&["must be retried or dropped first"]);
    run(&["resync", "visits"]).succeeds();
    run(&["quarantine", "retry"]).succeeds();
    pair.assert_equal();
    process.stop();
}

#[test]
fn a_process_that_cannot_be_reached_raises_no_false_alarm() {
    let pair = pair(shop(Engine::POSTGRES.database(), 40), sqlite());
    let process = pair.follow();
    let expected = damage(&pair.target, [3, 5, 99]);
    let verify = |options: &[&str]| {
        pair.wakeline.run(&[&["verify", &pair.source.url, &pair.target.url, "--json"], options].concat())
    };
    under_load(&pair.source, 4000, || {
        assert_eq!(listed(&verify(&["--tables", "items"]).exits(1), "keys"), expected);
    });
    verify(&["--repair"]).exits(1).complains(&["--state"]);
    verify(&["--repair", "--name", "other"]).exits(1).complains(&["a repair would race it"]);
    process.stop();
}

#[test]
fn changes_flow_while_a_comparison_waits() {
    let server = private_server(&[]);
    let pair = pair(shop(server.database(), 20), Engine::POSTGRES.database());
    let mut process = pair.follow();
    let mut open = pair.source.session();
    open.sql("BEGIN; INSERT INTO visits VALUES (0, 'slow')");
    let mut verify = pair.spawn("verify", &["--repair"]);
    verify
        .wait_until("the snapshot to wait", || pair.source.count("pg_replication_slots WHERE temporary") > 0);
    add_items(&pair.source, 5);
    pair.wait_equal(&mut process);

    // It then waits to read a table, which holds up no other.
    let mut locker = pair.target.session();
    locker.sql("BEGIN; LOCK TABLE visits");
    open.sql("ROLLBACK");
    verify.wait_until("the comparison to wait", || blocked_on(&pair.target, "visits"));
    add_items(&pair.source, 5);
    process.wait_until("the items", || pair.target.count("items") == 30);
    locker.sql("ROLLBACK");
    verify.finish().succeeds().prints(&["items: equal"]);
    process.stop();
}

#[test]
fn among_many_small_tables_just_those_that_differ_are_found_and_mended() {
    for route in [POSTGRES_ROUTE, Route { source: Engine::MARIADB, target: Engine::Sqlite }] {
        let pair = pair(route.source.database(), route.target.database());
        for at in 1..=9 {
            pair.source.sql(&format!(
                "CREATE TABLE t{at} (id integer PRIMARY KEY, amount integer);
                 INSERT INTO t{at} SELECT i, 0 FROM {{numbers}} WHERE i <= {at};"
            ));
        }
        pair.catch_up();
        pair.target.sql("UPDATE t3 SET amount = 1 WHERE id = 2;\nDELETE FROM t8 WHERE id = 1");
        for (options, status) in [(&["--json"][..], 1), (&["--json", "--repair"], 0)] {
            let report = pair.run("verify", options).exits(status).json();
            for at in 1..=9 {
                let table = entry(&report["tables"], "table", &format!("t{at}"));
                assert_eq!(table["source_rows"], at, "{report}");
                assert_eq!(table["differing"], u64::from(at == 3 || at == 8), "{report}");
            }
        }
        pair.assert_equal();
    }
}
