use std::path::Path;
use std::time::{Duration, Instant};

use rusqlite::Connection;
use wakeline_core::{Error, ErrorKind, Result};
use wakeline_engine::model::{MapSpec, Model, Server, SubscriptionSpec};
use wakeline_engine::{Comparison, RunOptions};

use crate::output::{self, count};
use crate::{Context, scope::Scope};

const SHOP: &str = "
PRAGMA journal_mode = WAL;
CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT NOT NULL, email TEXT NOT NULL UNIQUE);
CREATE TABLE orders (id INTEGER PRIMARY KEY, customer INTEGER NOT NULL REFERENCES customers ON DELETE CASCADE,
  total NUMERIC(10, 2) NOT NULL, status TEXT NOT NULL);
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 2000)
  INSERT INTO customers SELECT i, 'Customer ' || i, 'c' || i || '@example.com' FROM n;
INSERT INTO orders (customer, total, status)
  SELECT id, abs(random() % 20000) / 100.0, 'open' FROM customers, (VALUES (1), (2), (3), (4), (5));";

const PRODUCTS: &str = "
PRAGMA journal_mode = WAL;
CREATE TABLE products (name TEXT NOT NULL PRIMARY KEY, price INTEGER NOT NULL, stock INTEGER NOT NULL);
INSERT INTO products VALUES ('lamp', 40, 10);";

/// What each step shows, and its SQL.
const STEPS: [(&str, &str); 3] = [
    ("Half of the orders ship", "UPDATE orders SET status = 'shipped' WHERE id % 2 = 0"),
    (
        "Two customers swap their unique addresses",
        "UPDATE customers SET email = '' WHERE id = 1;
         UPDATE customers SET email = 'c1@example.com' WHERE id = 2;
         UPDATE customers SET email = 'c2@example.com' WHERE id = 1",
    ),
    ("A hundred customers leave, and their orders cascade", "DELETE FROM customers WHERE id > 1900"),
];

pub fn run(context: &Context) -> Result<bool> {
    let folder = tempfile::tempdir().map_err(failed)?;
    let [shop, copy] = ["shop.db", "copy.db"].map(|name| folder.path().join(name));
    let application = Connection::open(&shop).map_err(failed)?;
    application.execute_batch(SHOP).map_err(failed)?;
    let [source, target] = [&shop, &copy].map(|path| Some(format!("sqlite:{}", path.display())));
    let project = Scope { source, target, state: Some(folder.path().join("state")), ..Scope::default() }
        .open(context)?;
    let replicate = || {
        let (started, mut changes) = (Instant::now(), 0);
        let all_well = project.run(&RunOptions { once: true, only: Vec::new() }, &mut |status| {
            changes = status
                .subscribers
                .iter()
                .flat_map(|subscriber| &subscriber.tables)
                .map(|table| table.changes)
                .sum::<u64>();
        })?;
        let applied =
            if changes == 0 { "copied".into() } else { format!("{} applied", count(changes, "change")) };
        output::line(format_args!("   {applied} in {} ms", started.elapsed().as_millis()));
        if all_well { Ok(()) } else { Err(failed("replication failed")) }
    };

    output::line(
        "1. A shop has customers and orders: wakeline replicate sqlite:shop.db sqlite:copy.db --once",
    );
    replicate()?;
    for ((story, sql), number) in STEPS.into_iter().zip(2..) {
        output::line(format_args!("{number}. {story}; the same command again"));
        application.execute_batch(sql).map_err(failed)?;
        replicate()?;
    }
    let number = STEPS.len() + 2;
    collide(context, folder.path(), number)?;
    output::line(format_args!(
        "{}. Every row of the shop is compared: wakeline verify sqlite:shop.db sqlite:copy.db",
        number + 1
    ));
    let tables = project.verify()?;
    tables.iter().for_each(super::verify::print);
    Ok(tables.iter().all(Comparison::is_equal))
}

/// Two sites change one product at the same time.
fn collide(context: &Context, folder: &Path, number: usize) -> Result<()> {
    let paths = ["east.db", "west.db"].map(|name| folder.join(name));
    let write = |site: usize, sql| {
        Connection::open(&paths[site]).and_then(|it| it.execute_batch(sql)).map_err(failed)
    };
    write(0, PRODUCTS)?;
    let mut model = Model::new(folder.join("two-way"));
    let sites = ["east", "west"].into_iter().zip(&paths);
    model
        .servers
        .extend(sites.map(|(name, path)| (name.into(), Server::new(&format!("sqlite:{}", path.display())))));
    let map = MapSpec { from: "products".into(), counters: vec!["stock".into()], ..MapSpec::default() };
    let (source, target) = ("east".into(), "west".into());
    let spec =
        SubscriptionSpec { source, target, maps: vec![map], two_way: true, ..SubscriptionSpec::default() };
    model.subscriptions.insert("products".into(), spec);
    let project = context.project(model)?;
    let replicate = || match project.run(&RunOptions { once: true, only: Vec::new() }, &mut |_| {})? {
        true => Ok(()),
        false => Err(failed("two-way replication failed")),
    };
    replicate()?;
    output::line(format_args!(
        "{number}. Two-way: of 10 lamps, east sells 3 and west sells 2, and both change the price: wakeline conflicts"
    ));
    write(0, "UPDATE products SET stock = stock - 3, price = 35")?;
    // SQLite's clock ticks once a millisecond.
    context.stop.sleep(Duration::from_millis(2))?;
    write(1, "UPDATE products SET stock = stock - 2, price = 45")?;
    replicate()?;
    let (conflicts, _) = project.conflicts(1, |_| true)?;
    conflicts.iter().for_each(|it| {
        super::conflicts::show(&it.clone().into())
            .lines()
            .for_each(|line| output::line(format_args!("   {line}")))
    });
    for (site, path) in ["east", "west"].into_iter().zip(&paths) {
        let read = |it: Connection| {
            it.query_row("SELECT price, stock FROM products", [], |row| <(i64, i64)>::try_from(row))
        };
        let (price, stock) = Connection::open(path).and_then(read).map_err(failed)?;
        output::line(format_args!("   {site} now has price={price} stock={stock}"));
    }
    Ok(())
}

fn failed(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Setup, format_args!("the demo cannot run: {cause}"))
        .with_fix("see that the folder for temporary files is writable")
}
