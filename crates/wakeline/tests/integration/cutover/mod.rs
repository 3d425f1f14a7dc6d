//! Ending a migration, and turning round.

mod counters;
mod guide;
mod refusals;

use crate::support::*;

const SAFE: &str = "It is safe to switch.";

fn state_of(status: &Json, name: &str) -> Json {
    entry(&status["subscribers"], "name", name)["state"].clone()
}

/// The same two, for the commands that name them the other way round.
fn backwards(pair: &Pair, command: &str, options: &[&str]) -> Outcome {
    let common = [command, &pair.target_url, &pair.source_url, "--state", Wakeline::STATE];
    pair.wakeline.run(&[&common, options].concat())
}

#[test]
fn the_way_back_needs_no_copy_and_outlasts_the_state_folder() {
    let routes = [(Engine::Sqlite, Engine::MARIADB), (Engine::POSTGRES, Engine::Sqlite)];
    for (source, target) in routes {
        let pair = items_on(Route { source, target });
        pair.catch_up();
        add_items(&pair.source, 5);
        pair.run("cutover", &["--reverse"]).succeeds().prints(&[
            "items: equal, 25 rows",
            "same `wakeline replicate`",
            SAFE,
        ]);
        // A copy or a merge would take this row away.
        pair.source.sql("INSERT INTO items VALUES (-1, 'late', 0)");
        add_items(&pair.target, 5);
        backwards(&pair, "replicate", &["--once"])
            .exits(1)
            .complains(&["items was written after the cutover"]);
        assert_eq!([pair.source.count("items"), pair.target.count("items")], [31, 30]);
        pair.run("cutover", &["--reverse"]).exits(1).complains(&["written after the cutover"]);
        pair.run("resume", &[]).exits(1).complains(&["round for ever"]);
        pair.source.sql("DELETE FROM items WHERE id = -1");

        pair.wakeline.delete_state();
        add_items(&pair.target, 5);
        pair.once(&[]).exits(1);
        pair.assert_equal();

        backwards(&pair, "cutover", &["--reverse"]).succeeds().prints(&[SAFE]);
        add_items(&pair.source, 5);
        pair.catch_up();
        assert_eq!((pair.target.count("items"), pair.wakeline.drift()), (40, 0));
        // The direction that is dormant has now read those writes, and knows them for Wakeline's.
        pair.once(&[]).succeeds();
        pair.run("teardown", &[]).succeeds();
        let objects = [pair.source.objects(), pair.target.objects()].concat();
        assert!(objects.iter().all(|it| !it.contains("wakeline")), "{objects:?}");
    }
}

#[test]
fn a_subscription_that_was_cut_over_only_watches_until_it_is_resumed() {
    let pair = items_on(LIKE_ROUTES[1]);
    write_model(&pair, REPORTING);
    let (wakeline, mut process) = (&pair.wakeline, pair.wakeline.spawn(&["run"]));
    wakeline.wait_for_status(&mut process, "it to run", |it| state_of(it, "reporting") == "running");
    wakeline.run(&["cutover", "reporting"]).succeeds().prints(&["teardown", SAFE]);
    wakeline.run(&["cutover", "reporting"]).succeeds().prints(&["was cut over at", SAFE]);
    wakeline.run(&["cutover", "reporting", "--reverse"]).exits(1).complains(&["without a way back"]);
    wakeline.wait_for_status(&mut process, "it to be cut over", |it| state_of(it, "reporting") == "cutover");
    wakeline.run(&["status", "--max-lag", "1m"]).succeeds();
    wakeline.run(&["resync", "items"]).exits(1).complains(&["was cut over"]);

    pair.source.sql("ALTER TABLE items RENAME COLUMN name TO title");
    pair.source.sql("DELETE FROM items WHERE id > 10");
    wakeline
        .wait_for_status(&mut process, "the late write", |it| it.to_string().contains("after the cutover"));
    assert_eq!(pair.target.count("items WHERE name IS NOT NULL"), 20);
    wakeline.run(&["resume", "reporting"]).succeeds().prints(&["resumed"]);
    process.wait_until("the late write to arrive", || pair.target.count("items") == 10);
    process.stop();
}

#[test]
fn a_late_write_is_not_passed_over_under_a_new_name_or_without_its_rows() {
    let schema = "CREATE TABLE items (id integer PRIMARY KEY) PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF items FOR VALUES FROM (0) TO (10);
        CREATE TABLE high PARTITION OF items FOR VALUES FROM (10) TO (20);";
    let renamed = "ALTER TABLE items RENAME TO things;\nDELETE FROM things WHERE id = 11;";
    for (source, late, table) in [
        (Engine::POSTGRES.database().with(schema), "TRUNCATE high", "items"),
        (sqlite().with("CREATE TABLE items (id integer PRIMARY KEY)"), renamed, "things"),
    ] {
        let pair = pair(source, sqlite());
        let run = |arguments: &[&str]| pair.wakeline.run(arguments);
        pair.source.sql("INSERT INTO items VALUES (1), (11)");
        write_model(&pair, REPORTING);
        run(&["run", "--once"]).succeeds();
        run(&["cutover", "reporting"]).succeeds();
        pair.source.sql(late);
        run(&["cutover", "reporting"]).exits(1).complains(&["written after the cutover"]);
        run(&["resume", "reporting"]).succeeds();
        run(&["run", "--once"]).succeeds();
        assert_eq!(pair.target.count(table), 1);
    }
}

#[test]
fn renames_are_undone_on_the_way_back() {
    let pair = pair(stocked(sqlite()), Engine::POSTGRES.database());
    let map = "[subscription.move]\nsource = 'shop'\ntarget = 'reports'\n[[subscription.move.map]]\nfrom = 'items'\n\
               to = 'stock.articles'\nrename = { name = 'title' }\ncompute = { twice = 'amount * 2' }\n";
    let (wakeline, run) = (&pair.wakeline, || pair.wakeline.run(&["run", "--once"]).succeeds());
    write_model(&pair, map);
    run();
    wakeline.run(&["cutover", "move", "--reverse"]).succeeds();
    pair.target.sql("INSERT INTO stock.articles (id, title, amount, twice) VALUES (21, 'new', 4, 0)");
    run();
    assert_eq!(pair.source.text("SELECT name || amount FROM items WHERE id = 21"), "new4");
    wakeline.run(&["check"]).succeeds();
    wakeline.run(&["verify"]).succeeds().prints(&["items: equal, 21 rows"]);
}

/// `WAKELINE_KILLS` sets the number of kills.
#[test]
fn a_kill_at_any_point_is_safe() {
    let kills = std::env::var("WAKELINE_KILLS").map_or(3, |it| it.parse().unwrap());
    for kill in 0..kills {
        let pair = items_on(Route { source: Engine::Sqlite, target: Engine::POSTGRES });
        let process = pair.follow();
        let command = pair.spawn("cutover", &["--reverse"]);
        wait_until("the way back's capture", || pair.target.count("pg_publication") > 0);
        std::thread::sleep(std::time::Duration::from_millis(kill * 600 / kills));
        process.kill();
        let first = command.finish();
        let again = pair.run("cutover", &["--reverse", "--json"]).succeeds().json();
        assert!(again["earlier"].is_number() || !first.stdout.contains(SAFE), "{first}");
        add_items(&pair.target, 3);
        pair.catch_up();
        assert_eq!((pair.source.count("items"), pair.target.count(SLOTS)), (23, 1));
    }
}

#[test]
fn a_repeated_cutover_compares_and_advances_the_counters_again() {
    let pair = pair(
        stocked(Engine::POSTGRES.database()).with("CREATE SEQUENCE invoices"),
        Engine::POSTGRES.database(),
    );
    pair.catch_up();
    pair.run("cutover", &[]).succeeds();
    pair.source.sql("SELECT setval('invoices', 40)");
    pair.run("cutover", &[]).succeeds().prints(&["items: equal", "invoices: advanced from 1 to 41", SAFE]);
    pair.target.sql("DELETE FROM items WHERE id = 4");
    assert!(!pair.run("cutover", &[]).exits(1).prints(&["id=4", "differ now"]).stdout.contains(SAFE));
}

#[test]
fn rows_that_ddl_changes_late_are_noticed_unless_the_way_back_made_them() {
    let postgres = |by| format!("ALTER TABLE items ALTER amount TYPE bigint USING amount + {by}");
    let mariadb = |by| format!("SET sql_mode = '';\nALTER TABLE items MODIFY name varchar({})", 7 - by);
    let alterations: [(_, &dyn Fn(u8) -> String); 2] =
        [(Engine::POSTGRES, &postgres), (Engine::MARIADB, &mariadb)];
    for (engine, alter) in alterations {
        let pair = items_on(Route { source: engine, target: engine });
        pair.catch_up();
        pair.run("cutover", &["--reverse"]).succeeds();
        pair.catch_up();
        pair.target.sql(&alter(1));
        (0..2).for_each(|_| drop(pair.catch_up()));
        pair.source.sql(&alter(2));
        pair.once(&[]).exits(1).complains(&["items may have been written after the cutover"]);
    }
    let pair = items_on(Route { source: Engine::POSTGRES, target: Engine::Sqlite });
    pair.catch_up();
    pair.run("cutover", &[]).succeeds();
    pair.source.sql(&postgres(1));
    pair.once(&[]).exits(1).complains(&["items may have been written after the cutover"]);
}
