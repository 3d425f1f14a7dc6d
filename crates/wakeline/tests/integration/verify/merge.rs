//! Copies into tables that hold rows.

use super::{damage, shop, written_by};
use crate::mappings::{lines, once, write_maps};
use crate::support::*;

/// SQLite does not say whether its cascades were switched on.
const CASCADING: &[&str] = &["--accept-side-effects", "*"];
const REPAIR: &[&str] = &["--existing", "repair"];

#[test]
fn only_what_differs_is_written_and_the_targets_own_columns_stay() {
    let pair = pair(shop(sqlite(), 50), shop(Engine::POSTGRES.database(), 50));
    damage(&pair.target, [3, 5, 99]);
    pair.target.sql("ALTER TABLE items ADD remark text; UPDATE items SET remark = 'mine'");
    pair.once(&[]).exits(1).complains(&["already holds rows", "--existing repair"]);
    assert_eq!(written_by(&pair.target, "items", || drop(pair.catch_up_with(REPAIR))), [3, 5]);
    assert_eq!(pair.target.count("items WHERE remark = 'mine'"), 49);
}

#[test]
fn rows_that_have_swapped_unique_values_are_merged() {
    const TABLE: &str = "CREATE TABLE seats (id integer PRIMARY KEY, place integer NOT NULL UNIQUE);
INSERT INTO seats SELECT i, i FROM {numbers} WHERE i <= 30";
    for engine in [Engine::POSTGRES, Engine::MARIADB, Engine::Sqlite] {
        let pair = pair(sqlite().with(TABLE), engine.database().with(TABLE));
        pair.source.sql(
            "UPDATE seats SET place = -place WHERE id < 4 OR id > 20; UPDATE seats SET place = id % 3 + 1 WHERE id < 4;
             UPDATE seats SET place = id + 1 WHERE id > 20; UPDATE seats SET id = 40 WHERE id = 10",
        );
        let outcome = pair.catch_up_with(REPAIR).complains(&["15 rows differ"]);
        assert!(!outcome.stderr.contains("all rows are replaced"), "{outcome}");
    }
}

/// The account can switch off no foreign key, and these cascade. `WAKELINE_SEEDS` tries more.
#[test]
fn tables_that_foreign_keys_tie_together_end_equal_from_any_state() {
    let plain = Engine::POSTGRES.plain_database().unwrap();
    for seed in 0..std::env::var("WAKELINE_SEEDS").map_or(4, |count| count.parse().unwrap()) {
        let [source, target] = [sqlite(), plain()].map(|database| database.with(RandomWorkload::SCHEMA));
        let (pair, mut workload) = (pair(source, target), RandomWorkload::new(seed));
        workload.run(&pair.source, 60);
        pair.catch_up_with(CASCADING);
        RandomWorkload::new(seed + 100).run(&pair.target, [2, 30][seed as usize % 2]);
        pair.run("resync", &[&["--all"], CASCADING].concat()).succeeds();
        pair.assert_equal();
        workload.run(&pair.source, 10);
        pair.catch_up_with(CASCADING);
    }
}

#[test]
fn a_parent_that_goes_takes_no_child_with_it_that_has_moved() {
    const TABLES: &str = "CREATE TABLE a (id int PRIMARY KEY);
CREATE TABLE b (id int PRIMARY KEY, a int REFERENCES a ON DELETE CASCADE);
CREATE TABLE c (id int PRIMARY KEY, b int REFERENCES b ON DELETE CASCADE);
INSERT INTO a VALUES (1); INSERT INTO b VALUES (1, 1); INSERT INTO c VALUES (1, 1);";
    let pair = pair(sqlite().with(TABLES), Engine::POSTGRES.plain_database().unwrap()().with(TABLES));
    pair.source.sql("INSERT INTO a VALUES (2); UPDATE b SET a = 2; DELETE FROM a WHERE id = 1");
    assert_eq!(
        written_by(&pair.target, "c", || drop(pair.catch_up_with(&[REPAIR, CASCADING].concat()))),
        [0; 0]
    );
}

#[test]
fn a_child_that_only_the_target_has_does_not_stand_in_the_way() {
    let pair = pair(shop(sqlite(), 20), shop(Engine::POSTGRES.plain_database().unwrap()(), 20));
    damage(&pair.target, [3, 5, 99]);
    pair.target.sql(
        "CREATE TABLE notes (item int REFERENCES items ON DELETE CASCADE); INSERT INTO notes VALUES (3)",
    );
    pair.catch_up_with(REPAIR);
    assert_eq!(pair.target.count("notes"), 1);
}

#[test]
fn a_column_that_depends_on_the_change_is_kept_unless_its_expression_is_another() {
    let pair = pair(stocked(sqlite()), sqlite());
    let resync = |map: &str| {
        write_maps(&pair, "", &[&format!("from = 'items'\n{map}")]);
        pair.wakeline.run(&["resync", "items"]).succeeds();
    };
    write_maps(&pair, "", &["from = 'items'\ncompute = { how = 'operation()' }"]);
    pair.wakeline.run(&["run", "--once"]).succeeds();
    add_items(&pair.source, 2);
    pair.wakeline.run(&["run", "--once"]).succeeds();
    resync("compute = { how = 'operation()' }\nwhere = 'id > 2'");
    assert_eq!([pair.target.count("items"), pair.target.count("items WHERE how = 'insert'")], [20, 2]);
    resync("compute = { how = 'upper(operation())' }\nwhere = 'id > 2'");
    assert_eq!(pair.target.count("items WHERE how = 'COPY'"), 20);

    pair.target.sql("ALTER TABLE items ADD remark text; UPDATE items SET remark = 'mine'");
    write_maps(&pair, "", &["from = 'items'\ncompute = { how = 'operation()' }"]);
    pair.wakeline
        .run(&["resync", "items"])
        .exits(1)
        .complains(&["only the target has", "--existing replace"]);
    assert_eq!(pair.target.count("items WHERE remark = 'mine'"), 20);
}

#[test]
fn a_merge_that_is_stuck_costs_no_kept_row_and_no_other_table() {
    const TABLE: &str = "CREATE TABLE users (id integer PRIMARY KEY, email text UNIQUE);";
    let archive = "from = 'users'\nwhere = \"operation() <> 'delete'\"";
    for settings in ["", "on_error = 'quarantine'"] {
        let pair = pair(sqlite().with(TABLE).with("INSERT INTO users VALUES (1, 'a')"), sqlite().with(TABLE));
        write_maps(&pair, settings, &[archive]);
        once(&pair).succeeds();
        pair.source.sql("DELETE FROM users; INSERT INTO users VALUES (2, 'a')");
        pair.wakeline.run(&["resync", "--all"]).exits(1).complains(&["rows that its filter has kept"]);
        assert_eq!(lines(&pair.target, "SELECT * FROM users"), ["1|a"]);
    }

    let pair = pair(stocked(sqlite()).with(TABLE), stocked(Engine::POSTGRES.database()));
    pair.source.sql("INSERT INTO users VALUES (1, 'a')");
    pair.target.sql(
        "CREATE TABLE users (id integer PRIMARY KEY, email text); INSERT INTO users VALUES (1, 'b');
         CREATE FUNCTION skip() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
         CREATE TRIGGER skip BEFORE UPDATE ON users FOR EACH ROW EXECUTE FUNCTION skip();
         ALTER TABLE users ENABLE ALWAYS TRIGGER skip; UPDATE items SET name = 'damaged' WHERE id = 3",
    );
    let merge = || drop(pair.catch_up_with(REPAIR).complains(&["users cannot be merged"]));
    assert_eq!(written_by(&pair.target, "items", merge), [3]);
}

#[test]
fn a_copy_that_broke_off_goes_on_where_it_was() {
    const ROWS: &str = "CREATE TABLE big (id integer PRIMARY KEY, n integer, filler text);
INSERT INTO big SELECT i, 0, hex(zeroblob(5000)) FROM {numbers} WHERE i <= 2200;
UPDATE big SET n = 'no number' WHERE id = 2100";
    for engine in [Engine::POSTGRES, Engine::MARIADB] {
        let pair = pair(sqlite().with(ROWS), engine.database());
        pair.once(&[]).exits(1).complains(&["id=2100"]);
        let kept = pair.target.count("big");
        assert!((1000..2100).contains(&kept), "{kept} rows were kept");
        pair.source.sql("UPDATE big SET n = 1 WHERE id IN (7, 2100); DELETE FROM big WHERE id = 8");
        let go_on = || drop(pair.catch_up().complains(&["goes on where it was", "2 rows differ"]));
        if engine == Engine::POSTGRES {
            let expected: Vec<i64> = [7].into_iter().chain(kept + 1..=2200).collect();
            assert_eq!(written_by(&pair.target, "big", go_on), expected);
        } else {
            go_on();
        }
    }
}

#[test]
fn a_copy_goes_on_past_a_unique_value_that_has_moved_to_a_new_row() {
    const TABLE: &str = "CREATE TABLE big (id integer PRIMARY KEY, n integer UNIQUE, filler text);";
    let pair = pair(sqlite().with(TABLE), Engine::POSTGRES.database().with(TABLE));
    pair.source.sql(
        "INSERT INTO big SELECT i, i, hex(zeroblob(5000)) FROM {numbers} WHERE i <= 2200;
         UPDATE big SET n = 'no number' WHERE id = 2100",
    );
    pair.once(&[]).exits(1);
    pair.source.sql("DELETE FROM big WHERE id IN (1, 2100); INSERT INTO big VALUES (9000, 1, '')");
    pair.catch_up().complains(&["goes on where it was"]);
}

#[test]
fn a_copy_in_ranges_that_was_killed_keeps_the_ranges_that_were_in() {
    const TABLE: &str = "CREATE TABLE big (id integer PRIMARY KEY, n integer) WITH (fillfactor = 10)";
    const ROWS: i64 = 100_000;
    let server = private_server(&[]);
    let pair = pair(Engine::POSTGRES.database().with(TABLE), server.database().with(TABLE));
    pair.source.sql(&format!("INSERT INTO big SELECT generate_series(1, {ROWS}), 0"));
    // The last range waits for this row.
    let mut blocker = pair.target.session();
    blocker.sql(&format!("BEGIN; INSERT INTO big VALUES ({ROWS}, 0)"));
    let mut process = pair.spawn("replicate", &[]);
    process.wait_until("the first range", || pair.target.count("big") > 0);
    process.kill();
    blocker.sql("ROLLBACK");
    let kept = pair.target.count("big");
    pair.source.sql("UPDATE big SET n = 1 WHERE id = 7; DELETE FROM big WHERE id = 8");
    let written = written_by(&pair.target, "big", || drop(pair.catch_up()));
    assert!(
        kept < ROWS && written == Vec::from_iter([7].into_iter().chain(kept + 1..=ROWS)),
        "{kept} were kept"
    );
}

/// The target's account can switch off no foreign key.
#[test]
fn a_copy_of_tables_that_foreign_keys_tie_together_goes_on_where_it_was() {
    const TABLES: &str = "CREATE TABLE a (id integer PRIMARY KEY, boss integer REFERENCES a);
CREATE TABLE big (id integer PRIMARY KEY, a integer REFERENCES a, n integer, filler text);";
    for is_parent_live in [false, true] {
        let pair = pair(sqlite().with(TABLES), Engine::POSTGRES.plain_database().unwrap()().with(TABLES));
        pair.source.sql(
            "INSERT INTO a SELECT i, 3000 FROM {numbers} WHERE i <= 3000;
             INSERT INTO big SELECT i, i, 0, hex(zeroblob(5000)) FROM {numbers} WHERE i <= 1900;
             UPDATE big SET n = 'no number' WHERE id = 1850",
        );
        if is_parent_live {
            pair.once(&["--tables", "a"]).succeeds();
        }
        pair.once(&[]).exits(1).complains(&["id=1850"]);
        let kept = pair.target.count("big");
        assert!((1000..1850).contains(&kept), "{kept} rows were kept");
        pair.source.sql(
            "INSERT INTO a VALUES (4000, 1); UPDATE big SET n = 1, a = 4000 WHERE id IN (7, 1850);
             DELETE FROM big WHERE id = 8; DELETE FROM a WHERE id IN (7, 8)",
        );
        let expected: Vec<i64> = [7].into_iter().chain(kept + 1..=1900).collect();
        assert_eq!(written_by(&pair.target, "big", || drop(pair.catch_up())), expected);
    }
}

#[test]
fn a_copy_goes_on_into_ccd_tables_and_through_a_map_that_depends_on_the_change() {
    for (map, present) in [
        ("kind = 'ccd'", "IBMSNAP_OPERATION = 'I'"),
        ("kind = 'ccd'\ncondensed = true", "IBMSNAP_OPERATION <> 'D'"),
        ("compute = { at = 'commit_time()' }\nwhere = \"operation() <> 'delete'\"", "true"),
    ] {
        let pair = pair(sqlite(), Engine::POSTGRES.database());
        pair.source.sql(
            "CREATE TABLE big (id integer PRIMARY KEY, n integer, filler text);
             INSERT INTO big SELECT i, 0, hex(zeroblob(5000)) FROM {numbers} WHERE i <= 1900;
             UPDATE big SET n = 'no number' WHERE id = 1850",
        );
        write_maps(&pair, "", &[&format!("from = 'big'\n{map}")]);
        once(&pair).exits(1).complains(&["id=1850"]);
        let (kept, is_ccd) = (pair.target.count("big"), map.contains("ccd"));
        assert!((1000..1850).contains(&kept), "{kept} rows were kept");
        assert!(!is_ccd || pair.target.count("ASN.IBMSNAP_REGISTER WHERE SYNCHPOINT IS NOT NULL") == 0);
        pair.source.sql("UPDATE big SET n = 1 WHERE id IN (7, 1850); DELETE FROM big WHERE id = 8");
        let written = written_by(&pair.target, "big", || drop(once(&pair).succeeds()));
        let expected = [7].into_iter().chain(is_ccd.then_some(8)).chain(kept + 1..=1900);
        assert_eq!(written, Vec::from_iter(expected));
        let is_history = present.contains("'I'");
        assert_eq!(pair.target.count(&format!("big WHERE {present}")), 1899 + i64::from(is_history));
        assert_eq!(pair.target.count("big WHERE n = 1"), 2);
    }
}

#[test]
fn a_table_that_is_resynced_does_not_stop_those_that_foreign_keys_tie_to_it() {
    const TABLES: &str = "CREATE TABLE a (id int PRIMARY KEY, n int);
CREATE TABLE b (id int PRIMARY KEY, a int REFERENCES a, n int);
INSERT INTO a VALUES (1, 0); INSERT INTO b VALUES (1, 1, 0);";
    let pair = pair(Engine::POSTGRES.database().with(TABLES), Engine::POSTGRES.plain_database().unwrap()());
    pair.catch_up();
    for script in [
        "ALTER TABLE a ALTER n TYPE bigint;\nINSERT INTO a VALUES (2, 0);\nINSERT INTO b VALUES (2, 2, 0)",
        "ALTER TABLE b ALTER n TYPE bigint;\nDELETE FROM b WHERE id = 1;\nDELETE FROM a WHERE id = 1",
    ] {
        pair.source.sql(script);
        pair.catch_up();
    }
}

#[test]
fn the_copy_of_a_parent_goes_on_with_its_live_child() {
    const TABLES: &str = "CREATE TABLE a (id integer PRIMARY KEY, n integer);
CREATE TABLE b (id integer PRIMARY KEY, a integer REFERENCES a ON DELETE CASCADE);";
    let pair = pair(sqlite().with(TABLES), Engine::POSTGRES.plain_database().unwrap()().with(TABLES));
    pair.source.sql("INSERT INTO a VALUES (1, 'no number'); INSERT INTO b VALUES (1, NULL)");
    pair.once(&[&["--tables", "b"], CASCADING].concat()).succeeds();
    pair.once(CASCADING).exits(1).complains(&["id=1"]);
    pair.source.sql("UPDATE a SET n = 1");
    pair.catch_up_with(CASCADING).complains(&["merging public.b"]);
}
