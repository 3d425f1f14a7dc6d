//! The guide's own SQL, model and commands, under load.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::*;

/// Takes orders, of which some are rolled back, until `stopped`.
fn take_orders(shop: &Database, stopped: &AtomicBool) {
    let mut session = shop.session();
    for turn in (0..20_000).take_while(|_| !stopped.load(Relaxed)) {
        session.sql(&format!(
            "BEGIN;\nINSERT INTO orders (customer, total) VALUES (1, {turn});\n\
             UPDATE orders SET status = 'paid' WHERE id = {turn};\n{};",
            if turn % 5 == 4 { "ROLLBACK" } else { "COMMIT" }
        ));
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
    session.sql("BEGIN;\nINSERT INTO customers (name) VALUES ('Nobody');\nROLLBACK;");
}

#[test]
fn the_guide_migrates_under_load_and_goes_back() {
    let (old, new) = (Engine::MYSQL.database(), Engine::POSTGRES.database());
    let address = |database: &Database| database.url.rsplit_once('@').unwrap().1.to_owned();
    let mut guide =
        Guide::sections(PROGRAM, "docs/migration.md", |heading| heading.starts_with(char::is_numeric))
            .replace("migrator", &format!("m_{}", old.name))
            .replace("old-db/shop", &address(&old))
            .replace("new-db/shop", &address(&new))
            .replace("shop.*", &format!("{}.*", old.name))
            .replace("DATABASE shop", &format!("DATABASE {}", new.name))
            .called("MySQL", &old)
            .called("PostgreSQL", &new);
    ["MYSQL_PASSWORD", "POSTGRES_PASSWORD"]
        .iter()
        .for_each(|name| guide.wakeline.set_variable(name, "change-me"));
    guide.play_until("wakeline run &");
    let load = |stopped: &_| take_orders(&old, stopped);
    let early = beside(load, || {
        wait_until("orders", || old.count("orders") > 20);
        guide.play_until("wakeline cutover");
        guide.wakeline.run(&["cutover", "move", "--reverse", "--timeout", "2s"])
    });
    early.exits(1).complains(&["timed out"]);
    guide.play();
    for shop in [&old, &new] {
        let customers = shop.rows("SELECT id, name FROM customers ORDER BY id").concat();
        assert_eq!(
            Vec::from_iter(customers.iter().map(ToString::to_string)),
            ["1", "Ada", "3", "Grace", "4", "Edsger"]
        );
        assert_eq!(shop.count("orders WHERE customer = 3 AND total = 19.90 AND status = 'paid'"), 1);
    }
    let orders = "SELECT concat(id, ' ', customer, ' ', total, ' ', status) FROM orders ORDER BY id";
    assert_eq!(old.rows(orders), new.rows(orders));
    assert_eq!((old.objects(), new.count(SLOTS)), (vec!["table customers".into(), "table orders".into()], 0));
}
