//! `pause` and `resume`, for each kind of subscriber.

use crate::support::*;

#[test]
fn a_pause_holds_one_subscriber_across_restarts_and_loses_nothing() {
    for source in [Engine::POSTGRES, Engine::MARIADB, Engine::Sqlite] {
        let (shop, held, other) = (stocked(source.database()), source.database(), sqlite());
        let wakeline = Wakeline::new(PROGRAM);
        let rest = "[subscription.other]\nsource = 'shop'\ntarget = 'other'\ntables = ['items']\n[condense.lake]\nsource = 'shop'\nto = 'lake'";
        wakeline.model(
            &[("shop", &shop.url), ("reports", &held.url), ("other", &other.url)],
            &format!("{REPORTING}{rest}"),
        );
        let state = |name| entry(&wakeline.status()["subscribers"], "name", name)["state"].clone();
        let give = |arguments: &[&str]| wakeline.run(arguments).succeeds();
        give(&["run", "--once"]);
        give(&["pause", "lake"]).prints(&["lake: paused"]);
        assert_eq!(state("lake"), "paused");

        let mut process = wakeline.spawn(&["run"]);
        wakeline.wait_for_status(&mut process, "it to run", |it| it["running"] == true);
        give(&["pause", "reporting"]);
        assert_eq!(state("reporting"), "paused");
        add_items(&shop, 5);
        process.wait_equal(&shop, &other);
        for refused in [&["fileswitch"][..], &["resync", "items", "--only", "reporting"]] {
            wakeline.run(refused).exits(1).complains(&["is paused", "wakeline resume"]);
        }
        wakeline.run(&["status", "--max-lag", "1h"]).exits(1);
        process.kill();

        add_items(&shop, 5);
        wakeline.run(&["run", "--once"]).exits(1).complains(&["reporting is paused"]);
        assert_eq!([held.count("items"), other.count("items")], [20, 30]);
        let mut process = wakeline.spawn(&["run"]);
        wakeline.wait_for_status(&mut process, "it to run", |it| it["running"] == true);
        give(&["resume", "reporting"]).prints(&["reporting: resumed"]);
        process.wait_equal(&shop, &held);
        give(&["resume", "lake"]);
        give(&["condense"]);
        give(&["pause", "lake"]);
        // Ten inserts and two updates, in the files that the pause has closed.
        assert_eq!(give(&["extract", "items"]).stdout.lines().count(), 12);
        process.stop();
    }
}

#[test]
fn a_two_way_subscription_pauses_in_both_directions() {
    let pair = items_on(LIKE_ROUTES[1]);
    let mut process = pair.spawn("replicate", &["--two-way", "--supplied-keys"]);
    pair.wakeline.wait_for_status(&mut process, "it to run", |it| it["subscribers"][0]["state"] == "running");
    pair.run("pause", &[]).succeeds().prints(&[".back: paused"]);
    pair.source.sql("UPDATE items SET amount = 5 WHERE id = 2");
    pair.target.sql("DELETE FROM items WHERE id = 3");
    process.stop();

    let mut process = pair.spawn("replicate", &["--two-way", "--supplied-keys"]);
    pair.wakeline.wait_for_status(&mut process, "its captures", |it| {
        it["running"] == true
            && (0..2).all(|at| {
                it["sources"][at]["state"] == "running" && it["subscribers"][at]["state"] == "paused"
            })
    });
    assert_eq!([pair.source.count("items"), pair.target.count("items WHERE amount = 5")], [20, 0]);
    pair.run("resume", &[]).succeeds();
    process.wait_until("both writes", || {
        pair.source.count("items") == 19 && pair.target.count("items WHERE amount = 5") == 1
    });
    process.stop();
}

/// The target holds the copy up at one row, until the pause has been asked for.
#[test]
fn a_pause_breaks_off_a_copy_that_goes_row_by_row_or_by_a_merge() {
    for (setting, stock) in [
        ("on_error = 'quarantine'", "ALTER TABLE a ADD CHECK (id <> 1)"),
        ("existing = 'repair'", "INSERT INTO a VALUES (0, ''); INSERT INTO b VALUES (0, '')"),
    ] {
        let tables =
            "CREATE TABLE a (id integer PRIMARY KEY, name text); CREATE TABLE b (LIKE a INCLUDING ALL);";
        let pair = pair(shared_server().database().with(tables), shared_server().database().with(tables));
        pair.source.sql("INSERT INTO a SELECT i, repeat('x', 1000) FROM generate_series(1, 1000) i");
        pair.target.sql(&format!(
            "{stock};
             CREATE FUNCTION gate() RETURNS bool LANGUAGE sql AS 'SELECT true FROM pg_advisory_xact_lock_shared(7)';
             ALTER TABLE a ADD CHECK (id <> 100 OR gate());"
        ));
        write_model(&pair, &format!("{}{setting}", REPORTING.replace("'items'", "'a', 'b'")));
        let mut gate = pair.target.session();
        gate.sql("SELECT pg_advisory_lock(7)");
        let mut process = pair.wakeline.spawn(&["run"]);
        let waiting = "pg_stat_activity WHERE datname = current_database() AND wait_event = 'advisory'";
        process.wait_until("the copy to reach the gate", || pair.target.count(waiting) > 0);
        let mut pause = pair.wakeline.spawn(&["pause", "reporting"]);
        pause.wait_until("the pause to be noted", || {
            pair.wakeline.path(Wakeline::STATE).join("paused.json").exists()
        });
        gate.sql("SELECT pg_advisory_unlock(7)");
        pause.finish().succeeds();
        assert_eq!(pair.target.count("a WHERE id > 0"), 0, "with {setting}");
        pair.wakeline.run(&["resume", "reporting"]).succeeds();
        process.wait_until("the copy to end", || pair.target.count("a WHERE id > 1") == 999);
        process.stop();
    }
}
