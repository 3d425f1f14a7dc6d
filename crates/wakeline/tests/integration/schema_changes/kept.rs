//! What only the target holds outlasts the source's DDL.

use super::*;

#[test]
fn a_table_that_is_emptied_for_a_new_key_leaves_its_dropped_columns_in_a_copy() {
    for target in [Engine::POSTGRES, Engine::MYSQL, Engine::MARIADB, Engine::Sqlite] {
        let source = sqlite()
            .with("CREATE TABLE t (code int PRIMARY KEY, fax int);\nINSERT INTO t VALUES (10, 11), (20, 22)");
        let pair = copied(pair(source, target.database()));
        resyncs(
            &pair,
            "
             CREATE TABLE next (code int NOT NULL, id integer PRIMARY KEY);
             INSERT INTO next VALUES (10, 2), (20, 1);
             DROP TABLE t;
             ALTER TABLE next RENAME TO t;",
        )
        .complains(&["kept its rows in"]);
        assert_eq!(lines(&pair.target, "SELECT code, fax FROM t_wakeline_kept"), ["10|11", "20|22"]);
        assert_eq!(pair.target.count("t WHERE fax IS NOT NULL"), 0);
    }
}

const CHILD: &str =
    "CREATE TABLE child (id int PRIMARY KEY, parent int REFERENCES parent (id) ON DELETE CASCADE)";

/// The target's account cannot switch foreign keys off.
fn family() -> Pair {
    let source = Engine::POSTGRES.database().with(&format!(
        "
         CREATE TABLE parent (id int PRIMARY KEY);
         {CHILD};
         INSERT INTO parent VALUES (1), (2);
         INSERT INTO child VALUES (1, 1), (2, 2);"
    ));
    let server = shared_server();
    copied(pair(source, server.database_of(&server.account(""))))
}

#[test]
fn emptying_a_table_for_a_new_key_does_not_cascade() {
    let pair = family();
    pair.source.sql(
        "
         CREATE UNIQUE INDEX once ON parent (id);
         ALTER TABLE parent DROP CONSTRAINT parent_pkey CASCADE, ADD number serial PRIMARY KEY;
         ALTER TABLE child ADD FOREIGN KEY (parent) REFERENCES parent (id) ON DELETE CASCADE;",
    );
    pair.once(&[]).exits(1).complains(&["child refers to them"]);
    assert_eq!(pair.target.count("child"), 2);
    pair.target.sql("ALTER TABLE child DROP CONSTRAINT child_parent_fkey");
    pair.catch_up();
}

#[test]
fn a_dropped_table_keeps_its_rows_when_their_parents_go() {
    let (pair, keys) = (family(), "pg_constraint WHERE contype = 'f'");
    pair.source.sql("DROP TABLE child;\nDELETE FROM parent WHERE id = 1");
    pair.catch_up().complains(&["may lack its last changes"]);
    assert_eq!(pair.target.count("child"), 2);
    pair.source.sql(&format!("{CHILD};\nINSERT INTO child VALUES (3, 2)"));
    pair.catch_up();
    assert_eq!(pair.target.count(keys), 1);
}

const REMADE: &str =
    "DROP TABLE items;\nCREATE TABLE items (id integer PRIMARY KEY, name text, amount integer);";

#[test]
fn the_rows_of_a_table_that_is_made_again_are_kept_aside() {
    for (at, route) in ROUTES.into_iter().enumerate() {
        let pair = copied(items_on(route));
        pair.target.sql("ALTER TABLE items ADD remark text;\nUPDATE items SET remark = 'mine'");
        let mut old = lines(&pair.target, "SELECT id, name, remark FROM items");
        // The drop is seen by itself, together with the new table, or with no history to go by.
        let (drop, create) = REMADE.split_once('\n').unwrap();
        pair.source.sql(&format!("CREATE TABLE other (id integer PRIMARY KEY);\n{drop}"));
        match at {
            3 => std::mem::drop(pair.catch_up()),
            4 | 5 => pair.wakeline.delete_state(),
            _ => {}
        }
        pair.source.sql(&format!(
            "{create}\nINSERT INTO items VALUES (1, 'new', 0), (2, 'item 2', 0), (50, 'new', 0)"
        ));
        pair.catch_up().complains(&["19 rows", "items_wakeline_kept"]);
        old.retain(|row| !row.starts_with("2|"));
        assert_eq!(lines(&pair.target, "SELECT id, name, remark FROM items_wakeline_kept"), old);
        if at == 0 {
            let onward = sqlite();
            Wakeline::new(PROGRAM).run(&["replicate", &pair.target.url, &onward.url, "--once"]).succeeds();
            assert_eq!(onward.tables(), ["\"items\"", "\"other\""]);
        }
    }
}

#[test]
fn a_rebuild_keeps_nothing_aside_but_values_that_a_narrower_type_would_lose() {
    let table = |kind| format!("CREATE TABLE next (id int PRIMARY KEY, price {kind}, more int DEFAULT 7);");
    let source = Engine::POSTGRES.database().with("CREATE TABLE t (id int PRIMARY KEY, price numeric(9, 2))");
    let pair = copied(pair(source.with("INSERT INTO t VALUES (1, 1.25)"), Engine::POSTGRES.database()));
    let swap = "INSERT INTO next SELECT id, price FROM t;\nDROP TABLE t;\nALTER TABLE next RENAME TO t";
    for kind in ["numeric(12, 2)", "integer"] {
        resyncs(&pair, &format!("{}\n{swap}", table(kind)));
    }
    assert_eq!(pair.target.tables().len(), 1);
    assert_eq!(pair.target.text("SELECT price_dropped::text FROM t"), "1.25");

    pair.source.sql("DROP TABLE t;\nCREATE TABLE t (id int PRIMARY KEY, price integer)");
    pair.catch_up_with(&["--existing", "replace"]);
    assert_eq!(pair.target.tables().len(), 1);
}

#[test]
fn rows_that_cannot_be_kept_aside_stay_where_they_are() {
    let server = shared_server();
    let account = server.account("");
    let pair = copied(pair(stocked(sqlite()), server.database_of(&account)));
    let owner = format!("\"{account}\"");
    pair.target.sql(&format!("REVOKE CREATE ON SCHEMA public FROM PUBLIC, pg_database_owner, {owner}"));
    pair.source.sql(REMADE);
    pair.once(&[]).exits(1).complains(&["cannot be kept", "--existing replace"]);
    assert_eq!(pair.target.count("items"), 20);
}

#[test]
fn a_new_column_takes_over_the_targets_own_only_if_that_holds_nothing() {
    for route in &ROUTES[..3] {
        let pair = copied(items_on(*route));
        pair.target.sql(
            "ALTER TABLE items ADD remark text;\nUPDATE items SET remark = 'mine' WHERE id = 20;
             ALTER TABLE items ADD ahead integer DEFAULT 7;",
        );
        replays(&pair, "ALTER TABLE items ADD remark text;\nALTER TABLE items ADD ahead integer DEFAULT 7")
            .conceals("ahead_dropped");
        assert_eq!(pair.target.text("SELECT remark_dropped FROM items WHERE id = 20"), "mine");
    }
}
