//! What MySQL's foreign keys do to rows is not in the binlog.

use crate::support::*;

/// Three levels whose keys grow, a tree, a second path to the same rows, and a child without a key.
const SHOP: &str = "
CREATE TABLE customers (id int PRIMARY KEY, sponsor int, FOREIGN KEY (sponsor) REFERENCES customers (id) ON DELETE CASCADE);
CREATE TABLE orders (customer int, n int, payer int, PRIMARY KEY (customer, n),
  FOREIGN KEY (customer) REFERENCES customers (id) ON DELETE CASCADE ON UPDATE CASCADE,
  FOREIGN KEY (payer) REFERENCES customers (id) ON DELETE SET NULL ON UPDATE SET NULL);
CREATE TABLE items (id int PRIMARY KEY, customer int, n int, note varchar(20),
  FOREIGN KEY (customer, n) REFERENCES orders (customer, n) ON DELETE CASCADE ON UPDATE CASCADE);
CREATE TABLE visits (customer int, day date, FOREIGN KEY (customer) REFERENCES customers (id) ON DELETE SET NULL ON UPDATE CASCADE);";

fn shop(flavor: Flavor) -> Database {
    Mysql::shared(flavor).database().with(SHOP)
}

/// The server refuses many of the statements, which is part of the mix.
fn churn(source: &Database, rng: &mut Rng, statements: usize) {
    let mut session = source.session();
    for _ in 0..statements {
        let [a, b, n, id] = [12, 12, 3, 60].map(|most| rng.u32(1..=most));
        let statement = match rng.u32(..20) {
            0..=2 => format!("INSERT INTO customers VALUES ({a}, NULL)"),
            3 => format!("INSERT INTO customers VALUES ({a}, {b})"),
            4..=7 => format!("INSERT INTO orders VALUES ({a}, {n}, {b})"),
            8..=10 => format!(
                "REPLACE INTO items SELECT {id}, customer, n, 'it''s' FROM orders WHERE customer = {a} LIMIT 1"
            ),
            11 | 12 => format!("INSERT INTO visits VALUES ({a}, '2024-02-0{n}')"),
            13 => format!("DELETE FROM customers WHERE id IN ({a}, {b}) AND {n} = 1"),
            14 | 15 => format!("UPDATE customers SET id = {b} WHERE id = {a}"),
            16 => format!("UPDATE orders SET n = {n} WHERE customer = {a} LIMIT 1"),
            17 => format!("REPLACE INTO orders VALUES ({a}, {n}, NULL)"),
            18 => "DELETE FROM visits WHERE customer IS NULL LIMIT 1".into(),
            _ => ["BEGIN", "COMMIT"][rng.usize(..2)].into(),
        };
        let _ = session.try_sql(&statement);
    }
    session.sql("COMMIT");
}

#[test]
fn every_target_repeats_random_cascades() {
    let plain = shared_server().database_of(&shared_server().account(""));
    let enforcing = shared_server().database_of(&shared_server().account("")).with(SHOP);
    let targets =
        [Engine::POSTGRES.database(), plain, enforcing, sqlite(), Mysql::shared(Flavor::Mysql).database()];
    for (seed, target) in targets.into_iter().enumerate() {
        eprintln!("target {seed}");
        let (pair, mut rng) =
            (pair(shop([Flavor::Mariadb, Flavor::Mysql][seed % 2]), target), Rng::with_seed(seed as u64));
        for _ in 0..3 {
            churn(&pair.source, &mut rng, 400);
            pair.catch_up();
        }
        assert_eq!(pair.wakeline.drift(), 0);
    }
}

#[test]
fn nothing_cascades_where_the_session_ignored_foreign_keys_and_no_cascade_is_too_large() {
    let pair = pair(shop(Flavor::Mariadb), sqlite());
    pair.source.sql(
        "INSERT INTO customers SELECT i, NULL FROM {numbers} WHERE i <= 700;
INSERT INTO orders SELECT id, 1, NULL FROM customers;
INSERT INTO items SELECT i, 1, 1, repeat('x', 20) FROM {numbers};
INSERT INTO items SELECT items.id + 5000 * customers.id, 1, 1, note FROM items, customers WHERE customers.id <= 5;
INSERT INTO items VALUES (0, 2, 1, 'stays'), (-1, 700, 1, 'goes');",
    );
    pair.catch_up();
    pair.source.sql(
        "BEGIN;
SET foreign_key_checks = 0;
DELETE FROM customers WHERE id = 2;
SET foreign_key_checks = 1;
DELETE FROM customers;
COMMIT;",
    );
    pair.catch_up();
    assert_eq!(
        (pair.target.text("SELECT group_concat(note) FROM items"), pair.wakeline.drift()),
        ("stays".into(), 0)
    );
}

const FAMILY: &str = "CREATE TABLE parents (id int PRIMARY KEY, n int);
CREATE TABLE children (id int PRIMARY KEY, parent int, FOREIGN KEY (parent) REFERENCES parents (id) ON DELETE CASCADE ON UPDATE CASCADE);";

fn family() -> Database {
    let rows = "INSERT INTO parents VALUES (1, 0), (2, 1), (3, 1);\nINSERT INTO children SELECT id, id FROM parents;";
    Mysql::shared(Flavor::Mariadb).database().with(FAMILY).with(rows)
}

#[test]
fn a_cascade_to_a_table_that_is_being_added_touches_no_other() {
    let pair = pair(family(), sqlite());
    pair.once(&["--tables", "parents"]).succeeds();
    pair.source.sql("DELETE FROM parents WHERE id = 1");
    pair.catch_up();
}

#[test]
fn a_target_that_cascades_by_itself_ends_equal_or_stops() {
    let pair = pair(family(), shared_server().database_of(&shared_server().account("")).with(FAMILY));
    pair.catch_up();
    pair.source.sql("UPDATE parents SET id = id + 1 ORDER BY id DESC;\nDELETE FROM parents WHERE id = 2;\nUPDATE parents SET id = 2 WHERE id = 4");
    pair.catch_up();
    pair.source.sql("SET foreign_key_checks = 0;\nDELETE FROM parents");
    pair.once(&[]).exits(1).complains(&["parents", "switched off"]);
    assert_eq!(pair.target.count("children"), 2);
}

#[test]
fn a_cascade_from_a_key_that_cannot_be_read_stops_the_flow() {
    let source = Mysql::shared(Flavor::Mariadb).database().with(
        "SET sql_mode = '';
CREATE TABLE days (day date PRIMARY KEY);
CREATE TABLE shifts (id int PRIMARY KEY, day date, FOREIGN KEY (day) REFERENCES days (day) ON DELETE CASCADE);
INSERT INTO days VALUES ('0000-00-00');
INSERT INTO shifts VALUES (1, '0000-00-00');",
    );
    let target = sqlite().with(
        "CREATE TABLE days (day TEXT PRIMARY KEY);\nCREATE TABLE shifts (id INTEGER PRIMARY KEY, day TEXT);",
    );
    let pair = pair(source, target);
    pair.once(&[]).succeeds();
    pair.source.sql("DELETE FROM days");
    pair.once(&[]).exits(1).complains(&["shifts", "cascades to it"]);
    assert_eq!(pair.target.count("days"), 1);
}

#[test]
fn a_key_whose_collation_may_merge_rows_is_refused() {
    let table = |collation| {
        Mysql::shared(Flavor::Mariadb)
            .database()
            .with(&format!("CREATE TABLE t (k varchar(9) COLLATE {collation} PRIMARY KEY)"))
    };
    pair(table("utf8mb4_bin"), table("utf8mb4_general_ci"))
        .once(&[])
        .exits(1)
        .complains(&["key column k", "for equal"]);
}

#[test]
fn cascades_that_cannot_be_repeated_are_refused_unless_accepted_by_name() {
    let pair = pair(shop(Flavor::Mariadb), sqlite());
    let alone = ["--tables", "visits"];
    pair.once(&alone).exits(1).complains(&[
        "visits",
        "parent is not replicated",
        "--accept-lost-cascades visits",
    ]);
    pair.once(&[&alone[..], &["--accept-lost-cascades", "visits"]].concat()).succeeds();
    pair.run("verify", &alone).succeeds();

    let tail = ["tail", &pair.source_url, "--once", "--tables", "visits"];
    pair.wakeline.run(&tail).exits(1).complains(&["visits", "only a copy in a database"]);
    pair.wakeline.run(&[&tail[..], &["--accept-lost-cascades", "visits"]].concat()).succeeds();

    pair.source.sql(
        "CREATE TABLE lands (code varchar(2) PRIMARY KEY);
CREATE TABLE towns (id int PRIMARY KEY, land varchar(2), FOREIGN KEY (land) REFERENCES lands (code) ON DELETE CASCADE);
CREATE TABLE notes (customer int, twice int AS (customer * 2), FOREIGN KEY (customer) REFERENCES customers (id) ON DELETE SET NULL);",
    );
    write_model(
        &pair,
        "[subscription.s]\nsource = 'shop'\ntarget = 'reports'\ntables = ['*']
[[subscription.s.map]]\nfrom = 'orders'\nwhere = 'n > 1'\nexclude = ['payer']
[[subscription.s.map]]\nfrom = 'visits'\nto = 'calls'\ncompute = { twice = 'customer * 2' }",
    );
    let outcome = pair.wakeline.run(&["check", "--json"]).exits(1);
    for words in [
        ["items", "filtered"],
        ["orders", "payer does not reach"],
        ["visits", "reads column customer"],
        ["towns", "for equal"],
        ["notes", "only stores"],
    ] {
        finding(&outcome, "error", &words);
    }
}
