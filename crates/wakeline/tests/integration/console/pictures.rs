//! The manual's screenshots.

use std::path::Path;
use std::time::{Duration, Instant};

use super::*;

const SHOP: &str = "
    CREATE TABLE customers (id int PRIMARY KEY, name varchar(60), city varchar(40));
    CREATE TABLE orders (id int PRIMARY KEY, customer int, total numeric(10, 2));
    INSERT INTO customers SELECT i, concat('Customer ', i), 'Leeds' FROM {numbers};
    INSERT INTO orders SELECT i, i, 20 FROM {numbers}";
const PRODUCTS: &str = "
    CREATE TABLE products (sku int PRIMARY KEY, name varchar(60), price numeric(8, 2), stock int, note varchar(60));
    INSERT INTO products SELECT i, 'Desk lamp', 40, 10, NULL FROM {numbers} WHERE i <= 900";
const MODEL: &str = "
    [subscription]
    reporting = { source = 'shop', target = 'warehouse', tables = ['*'] }
    finance = { source = 'warehouse', target = 'ledger', tables = ['orders'] }
    catalogue = { source = 'london', target = 'paris', tables = ['*'], two_way = true, keys = 'supplied' }
    [condense.history]
    source = 'shop'
    to = 'lake'";

#[test]
#[ignore = "writes the pictures in docs/"]
fn make() {
    let [shop, warehouse, london] = [(); 3].map(|()| Engine::POSTGRES.database());
    let (ledger, paris) = (sqlite(), Engine::MYSQL.database());
    shop.sql(SHOP);
    london.sql(PRODUCTS);
    let servers = [
        ("shop", &shop),
        ("warehouse", &warehouse),
        ("ledger", &ledger),
        ("london", &london),
        ("paris", &paris),
    ];
    let wakeline = Wakeline::new(PROGRAM);
    wakeline.model(&servers.map(|(name, database)| (name, database.url.as_str())), MODEL);
    // The chain's second link needs the first one's tables.
    warehouse.sql(SHOP.split("INSERT").next().unwrap());
    wakeline.run(&["check", "--fix"]).succeeds();
    wakeline.run(&["run", "--once"]).succeeds();
    london.sql("UPDATE products SET price = 35, stock = 7 WHERE sku IN (117, 412); DELETE FROM products WHERE sku = 90");
    paris.sql("UPDATE products SET price = 45, note = 'Spring range' WHERE sku IN (90, 117, 412)");

    let (run, browser) = (Run::start(wakeline), Browser::start());
    browser.open(&run.link());
    let (start, mut random) = (Instant::now(), Rng::with_seed(1));
    let mut sessions = [&shop, &london, &paris].map(Database::session);
    while start.elapsed() < Duration::from_secs(100) {
        let swell = (60.0 + 25.0 * (start.elapsed().as_secs_f64() / 9.0).sin()) as u32;
        let first = random.u32(1..4800);
        sessions[0].sql(&format!(
            "UPDATE orders SET total = total + 1 WHERE id BETWEEN {first} AND {first} + {swell};
             UPDATE customers SET city = 'York' WHERE id BETWEEN {first} AND {first} + 20"
        ));
        sessions[1].sql(&format!(
            "UPDATE products SET stock = stock + 1 WHERE sku BETWEEN 500 AND {}",
            random.u32(505..520)
        ));
        sessions[2].sql(&format!(
            "UPDATE products SET stock = stock + 1 WHERE sku BETWEEN 700 AND {}",
            random.u32(700..708)
        ));
        std::thread::sleep(Duration::from_millis(100));
    }
    let docs = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs");
    browser.resize(1280, 775);
    browser.screenshot(&docs.join("console.png"));
    browser.click("Dark");
    browser.click("Collisions");
    browser.click("Show sku=412 of public.products, found on london");
    browser.resize(1280, 560);
    browser.screenshot(&docs.join("console-collision.png"));
}
