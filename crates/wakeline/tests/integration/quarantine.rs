//! `on_error = "quarantine"`, and the commands that settle a quarantine.

use crate::mappings::{catch_up, check, lines, once, write_maps};
use crate::support::*;

const SETTINGS: &str = "on_error = 'quarantine'\ntables = ['*']";
const ROUTES: [Route; 3] = [
    Route { source: Engine::POSTGRES, target: Engine::MYSQL },
    Route { source: Engine::MARIADB, target: Engine::Sqlite },
    Route { source: Engine::Sqlite, target: Engine::POSTGRES },
];

/// A copied pair whose target takes no amount of 100 or more.
fn guarded_items_on(route: Route) -> Pair {
    let pair = items_on(route);
    pair.target.sql(ITEMS);
    pair.target.sql(
        "
        @postgres,mysql ALTER TABLE items ADD CONSTRAINT small CHECK (amount < 100);
        @sqlite CREATE UNIQUE INDEX small ON items (CASE WHEN amount >= 100 OR id = 20 THEN 1 END);",
    );
    write_maps(&pair, SETTINGS, &[]);
    catch_up(&pair);
    pair
}

const UNGUARD: &str = "
    @postgres,mysql ALTER TABLE items DROP CONSTRAINT small;
    @sqlite DROP INDEX small;";

fn quarantine(pair: &Pair, arguments: &[&str]) -> Outcome {
    pair.wakeline.run(&[&["quarantine"], arguments].concat())
}

/// Each change as its operation and key, marked if it has an error of its own.
#[track_caller]
fn listed(pair: &Pair) -> Vec<String> {
    let show = |change: &Json| {
        let mark = if change["error"].is_null() { "" } else { "!" };
        format!("{} {}{mark}", change["operation"].as_str().unwrap(), change["key"].as_str().unwrap())
    };
    quarantine(pair, &["--json"]).succeeds().json().as_array().unwrap().iter().map(show).collect()
}

fn table_status(status: &Json) -> Json {
    let table = entry(&status["subscribers"][0]["tables"], "name", "items");
    json!([table["state"], table["quarantined"]])
}

#[test]
fn a_refused_row_holds_up_only_its_own_changes() {
    for route in ROUTES {
        let pair = guarded_items_on(route);
        pair.source.sql(
            "
            BEGIN;
            UPDATE items SET amount = 500 WHERE id = 2;
            UPDATE items SET amount = 5 WHERE id = 3;
            INSERT INTO items VALUES (30, 'new', 600);
            COMMIT;
            UPDATE items SET name = 'later' WHERE id IN (2, 4);",
        );
        once(&pair).succeeds().complains(&["items", "id=2", "quarantine"]);
        pair.wakeline.delete_state();
        pair.source.sql(
            "
            UPDATE items SET id = 40, amount = 1 WHERE id = 2;
            UPDATE items SET amount = 2 WHERE id = 40;
            INSERT INTO items VALUES (2, 'again', 0);
            DELETE FROM items WHERE id = 5;",
        );
        once(&pair).succeeds();
        assert_eq!(
            listed(&pair),
            ["update id=2!", "insert id=30!", "update id=2", "update id=2", "update id=40", "insert id=2"]
        );
        assert_eq!(
            lines(&pair.target, "SELECT * FROM items WHERE id IN (2, 3, 4, 5, 30, 40)"),
            ["2|item 2|0", "3|item 3|5", "4|later|0"]
        );
        assert_eq!(table_status(&pair.wakeline.status()), json!(["degraded", 6]));

        // The source has corrected the one row, but not the other.
        quarantine(&pair, &["retry"]).exits(1).prints(&["id=30"]);
        assert_eq!(listed(&pair), ["insert id=30!"]);
        pair.target.sql(UNGUARD);
        quarantine(&pair, &["retry"]).succeeds().prints(&["Applied 1 change"]);
        assert_eq!((table_status(&pair.wakeline.status()), pair.wakeline.drift()), (json!(["live", 0]), 0));
        pair.wakeline.run(&["verify"]).succeeds();
        pair.wakeline.run(&["teardown"]).succeeds();
        assert!(!pair.target.objects().concat().contains("quarantine"));
    }
}

#[test]
fn commands_reach_a_running_subscription() {
    let source = stocked(Engine::Sqlite.database());
    let pair = pair(source, Engine::POSTGRES.database().with(&ITEMS.replace("text", "varchar(8)")));
    write_maps(&pair, SETTINGS, &[]);
    let mut process = pair.wakeline.spawn(&["run"]);
    let mut await_table = |state: &str, count: u32| {
        pair.wakeline
            .wait_for_status(&mut process, state, |status| table_status(status) == json!([state, count]));
    };
    await_table("live", 0);
    pair.source.sql(
        "
        UPDATE items SET name = 'far too long' WHERE id IN (1, 2);
        UPDATE items SET id = 50 WHERE id = 2;
        UPDATE items SET amount = 7 WHERE id IN (3, 50);",
    );
    await_table("degraded", 4);
    pair.wakeline.run(&["status", "--max-lag", "1h"]).exits(1).prints(&["degraded", "wakeline quarantine"]);
    quarantine(&pair, &[]).succeeds().prints(&["column name", "longer than 8"]);
    quarantine(&pair, &["drop", "--key", "id=9"]).exits(2).complains(&["id=9"]);
    quarantine(&pair, &["drop", "--tables", "items", "--key", "id=50"]).succeeds();
    assert_eq!(listed(&pair), ["update id=1!"]);
    pair.target.sql("ALTER TABLE items ALTER name TYPE text;");
    quarantine(&pair, &["retry"]).succeeds();
    await_table("live", 0);
    assert_eq!(
        lines(&pair.target, "SELECT * FROM items WHERE id IN (1, 2, 3, 50)"),
        ["1|far too long|1", "2|item 2|0", "3|item 3|7"]
    );
    assert_eq!(pair.wakeline.drift(), 2);
    pair.wakeline.run(&["verify", "--repair"]).succeeds();
    pair.wait_equal(&mut process);
}

#[test]
fn a_new_rule_lets_a_retry_through_and_no_excluded_value_is_kept() {
    let source = stocked(Engine::Sqlite.database());
    let pair = pair(source, Engine::POSTGRES.database());
    let map = "from = 'items'\nexclude = ['name']";
    write_maps(&pair, "on_error = 'quarantine'", &[map]);
    catch_up(&pair);
    pair.source.sql("INSERT INTO items VALUES (30, 'secret', 'no number');");
    once(&pair).succeeds();
    assert_eq!(
        pair.target.count("wakeline.wakeline_quarantine WHERE position('no number' IN new_row) > 0"),
        1
    );
    assert_eq!(pair.target.count("wakeline.wakeline_quarantine WHERE position('secret' IN new_row) > 0"), 0);

    // Without the setting, what is held stays held, and anything new stops the subscription.
    write_maps(&pair, "", &[map]);
    pair.source.sql(
        "UPDATE items SET id = 31, amount = 3 WHERE id = 30;\nUPDATE items SET name = 'x' WHERE id = 31;",
    );
    once(&pair).succeeds();
    assert_eq!(listed(&pair), ["insert id=30!", "update id=30", "update id=31"]);
    pair.source.sql("UPDATE items SET amount = 'none' WHERE id = 4;");
    once(&pair).exits(1).complains(&["id=4"]);
    write_maps(&pair, "on_error = 'quarantine'", &[map]);
    once(&pair).succeeds();
    write_maps(&pair, "on_error = 'quarantine'", &[&format!("{map}\nrules = {{ amount = 'null' }}")]);
    quarantine(&pair, &["retry"]).succeeds();
    assert_eq!(lines(&pair.target, "SELECT * FROM items WHERE id IN (4, 30, 31)"), ["31|3", "4|NULL"]);

    write_maps(&pair, "on_error = 'quarantine'", &["from = 'items'\nto = 'history'\nkind = 'ccd'"]);
    finding(&check(&pair).succeeds(), "warning", &["still stops", "CCD"]);
}

#[test]
fn a_dropped_row_comes_back_once_the_source_corrects_it() {
    let pair = items_on(Route { source: Engine::Sqlite, target: Engine::POSTGRES });
    write_maps(&pair, SETTINGS, &[]);
    catch_up(&pair);
    pair.source.sql("INSERT INTO items VALUES (30, 'new', 'no number');");
    once(&pair).succeeds();
    quarantine(&pair, &["drop"]).succeeds().prints(&["Dropped 1 change"]);
    pair.source.sql("UPDATE items SET amount = 1 WHERE id = 30;");
    catch_up(&pair);
}

#[test]
fn a_key_drops_one_row_though_others_begin_alike() {
    let schema = "
        CREATE TABLE long (id text PRIMARY KEY, amount integer);
        CREATE TABLE bag (a integer, b integer, c integer, d integer, amount integer);
        CREATE TABLE items (id integer PRIMARY KEY, amount integer);
        CREATE TABLE parts (id integer PRIMARY KEY, amount integer);";
    let pair = pair(Engine::Sqlite.database().with(schema), Engine::POSTGRES.database());
    write_maps(&pair, SETTINGS, &[]);
    catch_up(&pair);
    pair.source.sql(&format!(
        "
        INSERT INTO long VALUES ('{0}1', 'x'), ('{0}2', 'x');
        INSERT INTO bag VALUES (1, 1, 1, 1, 'x'), (1, 1, 1, 1, 'y');
        INSERT INTO items VALUES (7, 'x');
        INSERT INTO parts VALUES (7, 'x');",
        "k".repeat(70)
    ));
    once(&pair).succeeds();
    let changes = quarantine(&pair, &["--json"]).succeeds().json();
    let key = |table: &str| {
        let mut changes = changes.as_array().unwrap().iter();
        changes.find(|it| it["table"] == table).unwrap()["key"].as_str().unwrap()
    };
    quarantine(&pair, &["drop", "--key", "id=7"]).exits(2).complains(&["items and parts", "--tables"]);
    quarantine(&pair, &["drop", "--key", key("long"), "--key", key("bag")]).succeeds();
    assert_eq!((listed(&pair).len(), pair.wakeline.drift()), (4, 2));
}

#[test]
fn children_wait_for_a_refused_parent() {
    let schema = "
        CREATE TABLE items (id integer PRIMARY KEY, amount integer);
        CREATE TABLE parts (id integer PRIMARY KEY, item integer REFERENCES items);
        CREATE TABLE bag (item integer REFERENCES items);";
    let target = Engine::POSTGRES.plain_database().unwrap()().with(schema);
    let pair = pair(Engine::Sqlite.database().with(schema), target);
    pair.target.sql("ALTER TABLE items ADD CONSTRAINT small CHECK (amount < 100);");
    write_maps(&pair, SETTINGS, &[]);
    catch_up(&pair);
    pair.source.sql(
        "
        INSERT INTO items VALUES (1, 500), (2, 0);
        INSERT INTO parts VALUES (1, 1), (2, 2);
        INSERT INTO bag VALUES (1), (1), (2);",
    );
    once(&pair).succeeds();
    assert_eq!(listed(&pair), ["insert id=1!", "insert id=1!", "insert item=1!", "insert item=1"]);
    pair.target.sql(UNGUARD);
    quarantine(&pair, &["retry"]).succeeds();
    pair.assert_equal();
}

#[test]
fn a_row_that_the_targets_cascades_could_reach_is_not_held_back() {
    let schema = "
        CREATE TABLE items (id integer PRIMARY KEY);
        CREATE TABLE parts (id integer PRIMARY KEY, item integer REFERENCES items ON DELETE CASCADE);";
    let target = Engine::POSTGRES.plain_database().unwrap()().with(schema);
    let pair = pair(Engine::POSTGRES.database().with(schema), target);
    pair.source.sql("INSERT INTO items VALUES (1), (2);\nINSERT INTO parts VALUES (1, 1);");
    pair.target.sql("ALTER TABLE parts ADD CONSTRAINT first CHECK (item = 1);");
    write_maps(&pair, SETTINGS, &[]);
    catch_up(&pair);
    finding(&check(&pair).succeeds(), "warning", &["still stops", "parts", "cascades"]);
    pair.source.sql("UPDATE parts SET item = 2;\nDELETE FROM items WHERE id = 1;");
    once(&pair).exits(1).complains(&["parts", "id=1"]);
    assert_eq!(pair.target.count("parts"), 1);
}

#[test]
fn a_retry_that_fails_under_a_later_key_says_so() {
    let pair = guarded_items_on(Route { source: Engine::Sqlite, target: Engine::Sqlite });
    pair.source.sql(
        "
        INSERT INTO items VALUES (30, 'new', 500);
        UPDATE items SET id = 31 WHERE id = 30;
        UPDATE items SET name = 'later' WHERE id = 31;",
    );
    once(&pair).succeeds();
    quarantine(&pair, &["retry", "--key", "id=30"]).exits(1).prints(&["id=31"]);
}

#[test]
fn truncate_and_a_new_copy_settle_a_quarantine() {
    let pair = guarded_items_on(POSTGRES_ROUTE);
    pair.source.sql("UPDATE items SET amount = 500 WHERE id = 2;");
    once(&pair).succeeds();
    assert_eq!(listed(&pair).len(), 1);
    pair.source.sql("TRUNCATE items;\nINSERT INTO items VALUES (2, 'b', 0), (3, 'c', 500);");
    once(&pair).succeeds();
    assert_eq!((listed(&pair), pair.target.count("items")), (vec!["insert id=3!".to_owned()], 1));

    pair.target.sql(&format!("{UNGUARD}\n    DELETE FROM wakeline.wakeline_quarantine;"));
    write_maps(&pair, &format!("{SETTINGS}\nexisting = 'repair'"), &[]);
    catch_up(&pair);
    assert_eq!(table_status(&pair.wakeline.status()), json!(["live", 0]));
}

#[test]
fn a_copy_sets_aside_the_rows_that_fail() {
    for target in [Engine::POSTGRES, Engine::MARIADB, Engine::Sqlite] {
        let pair = items_on(Route { source: Engine::Sqlite, target });
        pair.source.sql("UPDATE items SET amount = 500 WHERE id = 2;\nUPDATE items SET name = 'far too long' WHERE id = 3;");
        pair.source.sql("CREATE TABLE other (id integer PRIMARY KEY);\nINSERT INTO other VALUES (1);");
        pair.target.sql(
            "
            @postgres,mysql CREATE TABLE items (id integer PRIMARY KEY, name varchar(8), amount integer CHECK (amount < 100));
            @sqlite CREATE TABLE items (id integer PRIMARY KEY, name text CHECK (length(name) < 9), amount integer CHECK (amount < 100));",
        );
        write_maps(&pair, SETTINGS, &[]);
        once(&pair).succeeds();
        assert_eq!(listed(&pair), ["insert id=2!", "insert id=3!"]);
        assert_eq!([pair.target.count("items"), pair.target.count("other")], [18, 1]);
        // A new copy meets the row that is still bad.
        pair.source
            .sql("UPDATE items SET name = 'short' WHERE id = 3;\nALTER TABLE items ADD extra integer;");
        once(&pair).succeeds();
        assert_eq!((listed(&pair), pair.target.count("items")), (vec!["insert id=2!".to_owned()], 19));
        pair.source.sql("UPDATE items SET amount = 5 WHERE id = 2;");
        once(&pair).succeeds();
        quarantine(&pair, &["retry"]).succeeds();
        catch_up(&pair);
    }
}

#[test]
fn a_full_quarantine_stops_the_subscription() {
    let pair = guarded_items_on(Route { source: Engine::Sqlite, target: Engine::Sqlite });
    let add = |from: u32| {
        format!("INSERT INTO items SELECT {from} + i, zeroblob(1 << 20), 500 FROM {{numbers}} WHERE i <= 20;")
    };
    pair.source.sql(&add(100));
    once(&pair).succeeds();
    pair.source.sql(&add(200));
    once(&pair).exits(1).complains(&["quarantine is full", "small", "wakeline quarantine retry"]);
    assert_eq!(listed(&pair).len(), 20);
    pair.target.sql(UNGUARD);
    quarantine(&pair, &["retry"]).succeeds();
    catch_up(&pair);
}

#[test]
fn random_refusals_and_kills_end_equal_after_a_retry() {
    for target in [Engine::POSTGRES, Engine::MARIADB] {
        let pair = pair(Engine::POSTGRES.database().with(RandomWorkload::SCHEMA), target.database());
        write_maps(&pair, SETTINGS, &[]);
        catch_up(&pair);
        pair.target.sql("ALTER TABLE goals ADD CONSTRAINT early CHECK (minute < 30);");
        pair.target.sql("ALTER TABLE players ADD CONSTRAINT low CHECK (shirt < 30);");
        once(&pair).succeeds();
        let mut workload = RandomWorkload::new(7);
        for _ in 0..3 {
            let process = pair.wakeline.spawn(&["run"]);
            workload.run(&pair.source, 150);
            process.kill();
        }
        once(&pair).succeeds();
        assert!(listed(&pair).len() > 10);
        quarantine(&pair, &["retry"]).exits(1);
        workload.run(&pair.source, 50);
        once(&pair).succeeds();
        pair.target.sql("ALTER TABLE goals DROP CONSTRAINT early;\nALTER TABLE players DROP CONSTRAINT low;");
        quarantine(&pair, &["retry"]).succeeds();
        pair.wakeline.run(&["verify"]).succeeds();
        assert_eq!(pair.wakeline.drift(), 0);
    }
}

#[test]
fn a_retried_key_change_takes_no_child_along_that_came_later() {
    const TABLES: &str = "CREATE TABLE a (id int PRIMARY KEY);
CREATE TABLE b (id int PRIMARY KEY, a int REFERENCES a ON UPDATE CASCADE);";
    let target = Engine::POSTGRES.plain_database().unwrap()().with(TABLES);
    let pair = pair(
        Engine::POSTGRES.database().with(TABLES),
        target.with("ALTER TABLE a ADD CONSTRAINT small CHECK (id < 9)"),
    );
    pair.source.sql("INSERT INTO a VALUES (1)");
    write_maps(&pair, SETTINGS, &[]);
    once(&pair).succeeds();
    pair.source.sql("UPDATE a SET id = 10;\nINSERT INTO a VALUES (1);\nINSERT INTO b VALUES (1, 1)");
    once(&pair);
    pair.target.sql("ALTER TABLE a DROP CONSTRAINT small");
    quarantine(&pair, &["retry"]).succeeds();
    catch_up(&pair);
}
