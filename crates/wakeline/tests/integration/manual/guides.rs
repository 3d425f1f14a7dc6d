//! The walk-throughs. Those of migration and two-way stand with their features' tests.

use crate::support::*;

/// With the two empty databases of "Getting started", whose account is no superuser.
fn play_on_postgres(page: &str, start: impl FnOnce(&mut Guide, &Database)) {
    let server = shared_server();
    let account = server.account("REPLICATION");
    let [shop, reports] = [(); 2].map(|()| server.database_of(&account));
    let mut guide = Guide::walk_through(PROGRAM, page)
        .server("postgres://app@db1/shop", &shop)
        .server("postgres://app@db2/reports", &reports);
    start(&mut guide, &shop);
    guide.play();
    assert_eq!(shop.count(SLOTS), 0, "the guide leaves a slot behind");
}

macro_rules! walk_throughs {
    ($($test:ident: $page:literal,)*) => {$(
        #[test]
        fn $test() {
            play_on_postgres($page, |_, _| {});
        }
    )*};
}

walk_throughs! {
    ccd: "docs/ccd.md",
    condense: "docs/condense.md",
    ibm: "docs/ibm.md",
    mappings: "docs/mappings.md",
    quarantine: "docs/quarantine.md",
    schema_changes: "docs/schema-changes.md",
    tail: "docs/tail.md",
    verify: "docs/verify.md",
}

#[test]
fn recovery() {
    play_on_postgres("docs/recovery.md", |guide, shop| {
        guide.play_until("pg_drop_replication_slot");
        idle_slot(shop);
    });
}

#[test]
fn unload_files() {
    Guide::walk_through(PROGRAM, "docs/records.md").play();
}

#[test]
fn getting_started() {
    // The guide makes its own accounts and databases, the same account on both servers.
    let (db1, db2) = (shared_server(), Postgres::shared(15));
    Guide::sections(PROGRAM, "docs/getting-started.md", |_| true)
        .replace("psql ", &format!("{} -v ON_ERROR_STOP=1 ", db1.program("psql").display()))
        .replace("@db1/", &format!("@127.0.0.1:{}/", db1.port()))
        .replace("@db2/", &format!("@127.0.0.1:{}/", db2.port()))
        .play();
    assert_eq!(db1.database_called("shop").count(SLOTS), 0);
}

#[test]
fn the_readmes_quick_start() {
    let old = Engine::MARIADB.database().with(
        "CREATE TABLE customers (id int PRIMARY KEY, name varchar(80));
         CREATE TABLE orders (id int PRIMARY KEY, customer int, total decimal(10, 2));
         INSERT INTO customers VALUES (1, 'Ada');
         INSERT INTO orders VALUES (1, 1, 19.90);",
    );
    let new = Engine::POSTGRES.database();
    Guide::sections(PROGRAM, "README.md", |heading| heading == "Quick start")
        .server("mysql://app@db1/shop", &old)
        .server("postgres://app@db2/shop", &new)
        .play();
    assert_eq!(new.text("SELECT name || ' ' || total FROM customers, orders"), "Ada 19.90");
}
