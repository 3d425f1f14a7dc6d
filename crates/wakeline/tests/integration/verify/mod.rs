//! `verify`, its repairs, merges, and recovery by `resync`.

mod at_rest;
mod live;
mod merge;
mod recovery;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use crate::support::*;

/// Each engine once as a source and once as a target.
const ROUND_TRIP: [Route; 3] = [
    Route { source: Engine::POSTGRES, target: Engine::MARIADB },
    Route { source: Engine::MYSQL, target: Engine::Sqlite },
    Route { source: Engine::Sqlite, target: Engine::POSTGRES },
];

/// `items`, and `visits`, which has no key and equal rows.
fn shop(database: Database, rows: u32) -> Database {
    database.sql(ITEMS);
    database.sql(
        "CREATE TABLE visits (item integer, note text);
@postgres ALTER TABLE visits REPLICA IDENTITY FULL;
INSERT INTO visits SELECT i % 7, 'seen' FROM {numbers} WHERE i <= 30;",
    );
    (0..rows).step_by(5000).for_each(|done| add_items(&database, (rows - done).min(5000)));
    database
}

/// Runs `work` while one transaction after the other is committed. Each changes item 1, and the
/// items with even ids come and go.
fn under_load<T>(source: &Database, rows: u32, work: impl FnOnce() -> T) -> T {
    let load = |ended: &AtomicBool| {
        let (mut session, mut random) = (source.session(), fastrand::Rng::with_seed(7));
        while !ended.load(Relaxed) {
            let [changed, gone, back] = [(); 3].map(|()| random.u32(1..rows / 2) * 2);
            session.sql(&format!(
                "BEGIN;
                 UPDATE items SET amount = amount + 1 WHERE id IN (1, {changed});
                 DELETE FROM items WHERE id = {gone};
                 {{insert new}} items VALUES ({back}, 'back', 0) {{only}};
                 INSERT INTO visits VALUES ({}, 'again');
                 DELETE FROM visits WHERE item = {} AND note = 'again';
                 COMMIT;",
                changed % 5,
                gone % 11
            ));
            std::thread::sleep(Duration::from_millis(4));
        }
    };
    beside(load, work)
}

/// Each listed key of a JSON report, as `TABLE DIFFERENCE KEY COLUMNS...`, sorted.
#[track_caller]
fn listed(outcome: &Outcome, field: &str) -> Vec<String> {
    let (report, mut lines) = (outcome.json(), Vec::new());
    for table in report["tables"].as_array().unwrap() {
        for key in table[field].as_array().unwrap() {
            let words = [&table["table"], &key["difference"], &key["key"]];
            let words = words.into_iter().chain(key["columns"].as_array().unwrap());
            lines.push(words.map(|word| word.as_str().unwrap()).collect::<Vec<_>>().join(" "));
        }
    }
    lines.sort();
    lines
}

/// Changes, removes and adds one row of `items`, and says how `verify` should list them.
fn damage(target: &Database, [changed, removed, added]: [u32; 3]) -> Vec<String> {
    target.sql(&format!(
        "UPDATE items SET name = 'damaged' WHERE id = {changed};
         DELETE FROM items WHERE id = {removed};
         INSERT INTO items VALUES ({added}, 'stray', 0);"
    ));
    vec![
        format!("items different id={changed} name"),
        format!("items extra id={added}"),
        format!("items missing id={removed}"),
    ]
}

/// The ids of those rows of a PostgreSQL table that `work` has written.
fn written_by(database: &Database, table: &str, work: impl FnOnce()) -> Vec<i64> {
    let before = database.number("SELECT txid_current() % 4294967296");
    work();
    let rows =
        database.rows(&format!("SELECT id FROM {table} WHERE xmin::text::bigint > {before} ORDER BY id"));
    rows.iter().map(|row| row[0].to_string().parse().unwrap()).collect()
}
