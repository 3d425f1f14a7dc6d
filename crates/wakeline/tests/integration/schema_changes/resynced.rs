//! What cannot be replayed is noticed, and its table altered and resynced, under default settings.

use super::*;

#[test]
fn postgres_changes_that_log_no_rows() {
    let pair = copied(items_on(POSTGRES_ROUTE));
    for script in [
        "ALTER TABLE items ALTER amount TYPE integer USING amount + 100",
        "ALTER TABLE items ALTER amount TYPE bigint;\nINSERT INTO items VALUES (30, 'big', 9000000000)",
        "ALTER TABLE items ADD chance float8 DEFAULT random()",
        // The target cannot convert these.
        "ALTER TABLE items ALTER name TYPE integer USING length(name)",
        // The stream shows nothing of this.
        "INSERT INTO items VALUES (31, 1, 1, 1);\nALTER TABLE items DROP chance, ADD chance float8;\nINSERT INTO items VALUES (32, 2, 2, 2)",
        "ALTER TABLE items ADD twice int GENERATED ALWAYS AS (id * 2) STORED",
        "ALTER TABLE items ALTER twice DROP EXPRESSION;\nUPDATE items SET twice = 0 WHERE id = 1",
    ] {
        resyncs(&pair, script);
    }
    assert_eq!(pair.target.count("items WHERE chance_dropped IS NOT NULL"), 21);
}

#[test]
fn swapped_names_a_new_key_and_a_table_that_is_made_again() {
    for route in &ROUTES[..3] {
        let pair = copied(items_on(*route));
        resyncs(
            &pair,
            "
             ALTER TABLE items RENAME COLUMN name TO x;
             ALTER TABLE items RENAME COLUMN amount TO name;
             ALTER TABLE items RENAME COLUMN x TO amount;
             UPDATE items SET name = 5 WHERE id = 2;",
        );
        resyncs(
            &pair,
            "
             CREATE TABLE next (id integer NOT NULL, part integer NOT NULL, name bigint, PRIMARY KEY (id, part));
             INSERT INTO next SELECT id, 1, name + 1 FROM items;
             DROP TABLE items;
             ALTER TABLE next RENAME TO items;
             INSERT INTO items VALUES (1, 2, 9000000000);",
        );
        replays(&pair, "UPDATE items SET name = 0 WHERE part = 2");
    }
}

#[test]
fn mysql_changes_that_convert_or_make_up_values() {
    for source in [Engine::MYSQL, Engine::MARIADB] {
        let pair = copied(items_on(Route { source, target: source }));
        for script in [
            "ALTER TABLE items ADD stamp datetime(6) DEFAULT CURRENT_TIMESTAMP(6) ON UPDATE CURRENT_TIMESTAMP(6) FIRST",
            "SET sql_mode = '';\nALTER TABLE items MODIFY name varchar(2);\nALTER TABLE items MODIFY name text",
            "ALTER TABLE items MODIFY amount decimal(9,2);\nUPDATE items SET amount = 1.5 WHERE id = 3",
        ] {
            resyncs(&pair, script);
        }
        replays(
            &pair,
            "UPDATE items SET amount = 2 WHERE id = 4;\nALTER TABLE items DROP amount, ADD amount decimal(9,2) DEFAULT 4",
        );
        assert_eq!(pair.target.text("SELECT amount_dropped FROM items WHERE id = 4"), "2.00");
    }
}

#[test]
fn a_mysql_target_gets_its_foreign_keys_back_after_both_ends_have_widened() {
    let source = Engine::POSTGRES.database().with(
        "
         CREATE TABLE parent (id int PRIMARY KEY);
         CREATE TABLE child (id int PRIMARY KEY, parent int REFERENCES parent);
         INSERT INTO parent VALUES (1);
         INSERT INTO child VALUES (1, 1);",
    );
    let pair = copied(pair(source, Engine::MYSQL.database()));
    resyncs(
        &pair,
        "ALTER TABLE parent ALTER id TYPE bigint;\nALTER TABLE child ALTER parent TYPE bigint;\nINSERT INTO parent VALUES (9000000000)",
    );
    assert_eq!(
        pair.target.count("information_schema.REFERENTIAL_CONSTRAINTS WHERE CONSTRAINT_SCHEMA = DATABASE()"),
        1
    );
}

fn split_source() -> Database {
    Engine::POSTGRES.database().with(
        "
         CREATE TABLE split (id int PRIMARY KEY) PARTITION BY RANGE (id);
         CREATE TABLE split_low PARTITION OF split FOR VALUES FROM (0) TO (100);
         INSERT INTO split VALUES (1);",
    )
}

#[test]
fn partitions_that_come_go_or_are_emptied() {
    let pair = copied(pair(split_source(), Engine::POSTGRES.database()));
    for script in [
        "CREATE TABLE outsider (id int PRIMARY KEY);\nINSERT INTO outsider VALUES (201);
ALTER TABLE split ATTACH PARTITION outsider FOR VALUES FROM (200) TO (300)",
        "CREATE UNLOGGED TABLE split_high PARTITION OF split FOR VALUES FROM (100) TO (200);
INSERT INTO split VALUES (101);\nALTER TABLE split_high SET LOGGED",
        "TRUNCATE split_low",
        "ALTER TABLE split DETACH PARTITION outsider",
        "DROP TABLE split_high",
    ] {
        resyncs(&pair, script);
    }
    let source = Engine::MARIADB.database().with(
        "CREATE TABLE split (id int PRIMARY KEY) PARTITION BY RANGE (id)
           (PARTITION low VALUES LESS THAN (100), PARTITION high VALUES LESS THAN (200));
         CREATE TABLE outsider (id int PRIMARY KEY);
         INSERT INTO split VALUES (1), (101);
         INSERT INTO outsider VALUES (102);",
    );
    let pair = copied(crate::support::pair(source, sqlite()));
    resyncs(&pair, "ALTER TABLE split EXCHANGE PARTITION high WITH TABLE outsider");
    resyncs(&pair, "ALTER TABLE split TRUNCATE PARTITION low");
}

#[test]
fn a_partition_that_came_and_went_while_a_subscription_was_away() {
    let (pair, other) = (pair(split_source(), Engine::POSTGRES.database()), sqlite());
    let subscription =
        |name| format!("[subscription.{name}]\nsource = 'shop'\ntarget = '{name}'\ntables = ['split']\n");
    let servers = [("shop", &*pair.source_url), ("away", &pair.target_url), ("present", &other.url)];
    pair.wakeline.model(&servers, &(subscription("away") + &subscription("present")));
    pair.wakeline.run(&["run", "--once"]).succeeds();
    pair.source.sql("CREATE TABLE split_high PARTITION OF split FOR VALUES FROM (100) TO (200);\nINSERT INTO split VALUES (101)");
    pair.wakeline.run(&["run", "--once", "--only", "present"]).succeeds();
    assert_eq!(other.count("split"), 2);
    pair.source.sql("DROP TABLE split_high");
    pair.wakeline.run(&["run", "--once", "--only", "away"]).succeeds().complains(&[RESYNC, "split_high"]);
    pair.assert_equal();
}

#[test]
fn a_sqlite_column_is_dropped_once_its_triggers_are_gone() {
    let pair = copied(pair(stocked(sqlite()), sqlite()));
    pair.run("teardown", &["--tables", "items"]).succeeds();
    resyncs(&pair, "ALTER TABLE items DROP COLUMN name;\nINSERT INTO items VALUES (30, 1)");
    assert_eq!(pair.target.count("items WHERE name IS NOT NULL"), 20);
}

#[test]
fn a_change_is_noticed_even_if_the_state_folder_is_lost() {
    for route in &ROUTES[..3] {
        let pair = copied(items_on(*route));
        pair.wakeline.delete_state();
        resyncs(
            &pair,
            "ALTER TABLE items ADD extra integer DEFAULT 7;\nUPDATE items SET extra = 8 WHERE id = 1",
        );
    }
}

#[test]
fn a_key_column_that_swaps_its_name_or_leaves_the_key_and_allows_null() {
    for target in [Engine::POSTGRES, Engine::MARIADB, Engine::Sqlite] {
        let source = Engine::POSTGRES.database().with(
            "CREATE TABLE t (a int PRIMARY KEY, b int, c int NOT NULL);\nINSERT INTO t VALUES (1, 5, 7), (2, 6, 8)",
        );
        let pair = copied(pair(source, target.database()));
        for script in [
            "ALTER TABLE t RENAME a TO x;\nALTER TABLE t RENAME b TO a;\nALTER TABLE t RENAME x TO b;
             INSERT INTO t VALUES (3, 5, 9), (4, NULL, 10)",
            "ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (c);\nALTER TABLE t ALTER b DROP NOT NULL;
             INSERT INTO t VALUES (NULL, 0, 11), (3, 0, 12)",
        ] {
            resyncs(&pair, script);
        }
    }
}

#[test]
fn a_truncated_partition_takes_no_rows_of_one_that_a_later_transaction_made() {
    let source = private_server(&[]).database().with(
        "CREATE TABLE split (id int PRIMARY KEY) PARTITION BY RANGE (id);
         CREATE TABLE low PARTITION OF split FOR VALUES FROM (0) TO (100);
         INSERT INTO split VALUES (1)",
    );
    let pair = copied(pair(source, sqlite()));
    let mut earlier = pair.source.session();
    earlier.sql("BEGIN;\nSELECT txid_current()");
    replays(
        &pair,
        "CREATE TABLE high PARTITION OF split FOR VALUES FROM (100) TO (200);\nINSERT INTO split VALUES (101)",
    );
    earlier.sql("TRUNCATE low;\nCOMMIT");
    pair.catch_up();
}
