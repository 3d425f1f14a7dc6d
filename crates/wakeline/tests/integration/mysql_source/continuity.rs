//! Whatever happens to the binlog is either bridged or noticed.

use super::{on_both, server};
use crate::support::*;

/// Begins a new file, and purges all before it. A file goes only once nobody reads or needs it.
pub fn purge(source: &Database) {
    source.sql("FLUSH BINARY LOGS");
    wait_until("the purge", || {
        let files = source.rows("SHOW BINARY LOGS");
        let readers = "SELECT id FROM information_schema.processlist WHERE command LIKE 'Binlog Dump%'";
        for reader in source.rows(readers) {
            let _ = source.session().try_sql(&format!("KILL {}", reader[0]));
        }
        let _ = source.session().try_sql(&format!("PURGE BINARY LOGS TO '{}'", files.last().unwrap()[0]));
        source.rows("SHOW BINARY LOGS").len() == 1
    });
}

/// Expects a stop with `words`, with the state folder and without it, and then starts over.
#[track_caller]
fn is_a_gap(pair: &Pair, words: &str) {
    let before = pair.target.rows("SELECT * FROM items");
    pair.once(&[]).exits(1).complains(&[words, "resync --all"]);
    pair.wakeline.delete_state();
    pair.once(&[]).exits(1).complains(&["resync --all"]);
    assert_eq!(pair.target.rows("SELECT * FROM items"), before);
    pair.run("resync", &["--all"]).succeeds();
    pair.catch_up();
}

fn prepare(source: &Database, xid: &str, work: &str) {
    source.sql(&format!("XA START '{xid}'; {work}; XA END '{xid}'; XA PREPARE '{xid}'"));
}

/// MariaDB lets another session end it only once it has seen the first one go.
fn finish(source: &Database, how: &str) {
    wait_until("the XA transaction to be free", || source.session().try_sql(&format!("XA {how}")).is_ok());
}

fn prepared_work_is_held(pair: &Pair) {
    let source = &pair.source;
    prepare(source, "again", "UPDATE items SET name = 'an earlier use of the id' WHERE id = 2");
    finish(source, "ROLLBACK 'again'");
    prepare(source, "again", "UPDATE items SET name = 'prepared before the copy' WHERE id = 2");
    source.sql("FLUSH BINARY LOGS");
    pair.catch_up();
    prepare(source, "kept", "DELETE FROM items WHERE id = 3");
    prepare(source, "dropped", "DELETE FROM items WHERE id = 4");
    pair.catch_up();
    pair.wakeline.delete_state();
    ["COMMIT 'kept'", "ROLLBACK 'dropped'", "COMMIT 'again'"].iter().for_each(|how| finish(source, how));
    pair.catch_up();
    assert_eq!((pair.target.count("items"), pair.wakeline.drift()), (19, 0));
}

fn binlog_is_proven(flavor: Flavor, by_gtid: bool) {
    let server = server(flavor, by_gtid, &[]);
    let pair = pair(stocked(server.database()), sqlite());
    let source = &pair.source;
    prepared_work_is_held(&pair);

    let mut process = pair.follow();
    add_items(source, 3);
    server.back_up();
    add_items(source, 3);
    pair.wait_equal(&mut process);
    process.stop();
    server.restore();
    (0..4).for_each(|_| add_items(source, 2));
    is_a_gap(&pair, "restored");

    source.sql("FLUSH BINARY LOGS");
    pair.catch_up();
    pair.run("check", &[]).succeeds();
    if by_gtid {
        purge(source);
        add_items(source, 1);
        pair.catch_up();
    }
    add_items(source, 1);
    purge(source);
    finding(&pair.run("check", &["--json"]).exits(1), "error", &["binlog was purged"]);
    is_a_gap(&pair, "purged");

    // The new history has the old one's GTIDs and files, and more.
    let running = pair.follow();
    let reset = || {
        source
            .session()
            .try_sql("RESET MASTER")
            .or_else(|_| source.session().try_sql("RESET BINARY LOGS AND GTIDS"))
    };
    wait_until("the reset", || reset().is_ok());
    for _ in 0..12 {
        source.sql(&format!("{}FLUSH BINARY LOGS", "UPDATE items SET amount = amount + 1;\n".repeat(8)));
    }
    running.finish().exits(1).complains(&["resync --all"]);
    is_a_gap(&pair, "reset");

    source.sql("FLUSH BINARY LOGS");
    prepare(source, "lost", "DELETE FROM items WHERE id = 5");
    source.sql("FLUSH BINARY LOGS");
    pair.catch_up();
    finish(source, "COMMIT 'lost'");
    let newest = source.rows("SHOW BINARY LOGS").pop().unwrap();
    wait_until("the purge", || {
        let _ = source.session().try_sql(&format!("PURGE BINARY LOGS TO '{}'", newest[0]));
        source.rows("SHOW BINARY LOGS").len() == 1
    });
    is_a_gap(&pair, "XA transaction");
}

#[test]
fn by_file_and_position() {
    on_both(|flavor| binlog_is_proven(flavor, false));
}

#[test]
fn by_gtid() {
    on_both(|flavor| binlog_is_proven(flavor, true));
}

#[test]
fn a_crash_is_a_gap_where_commits_are_not_synced() {
    for by_gtid in [false, true] {
        on_both(|flavor| {
            let server = server(flavor, by_gtid, &[]);
            let pair = pair(stocked(server.database()), sqlite());
            pair.catch_up();
            // Orderly ends of files: at the place, and within a backlog.
            for _ in 0..2 {
                server.restart(Shutdown::Fast);
                pair.source.sql("FLUSH BINARY LOGS");
                add_items(&pair.source, 1);
            }
            pair.catch_up();
            for backlog in [0, 1] {
                (0..backlog).for_each(|_| add_items(&pair.source, 1));
                server.lose_power(|| pair.source.sql("UPDATE items SET amount = amount + 1"));
                // MySQL's tables keep their GTIDs, and it takes those that the binlog lacks for purged.
                let words = if by_gtid && flavor == Flavor::Mysql { "lost" } else { "crashed" };
                pair.once(&[]).exits(1).complains(&[words, "resync --all"]);
                pair.run("resync", &["--all"]).succeeds();
                pair.catch_up();
            }
        });
    }
}

#[test]
fn a_damaged_or_unknown_event_stops_the_flow() {
    let server = server(Flavor::Mariadb, false, &[]);
    let pair = pair(stocked(server.database()), sqlite());
    let overwrite = |change: &dyn Fn(&mut [u8])| {
        let file = server.data().join(pair.source.rows("SHOW BINARY LOGS").pop().unwrap()[0].to_string());
        let mut bytes = std::fs::read(&file).unwrap();
        change(&mut bytes);
        std::fs::write(file, bytes).unwrap();
    };
    pair.catch_up();
    pair.source.sql("UPDATE items SET name = 'sound' WHERE id = 1");
    let flip = |bytes: &mut [u8]| bytes[bytes.len() - 42] ^= 1;
    overwrite(&flip);
    pair.once(&[]).exits(1).complains(&["checksum"]);
    overwrite(&flip);
    pair.catch_up();

    pair.source.sql("SET GLOBAL binlog_checksum = NONE;\nDELETE FROM items");
    // The last event is a commit of 27 bytes, whose fifth is its type.
    overwrite(&|bytes| bytes[bytes.len() - 23] = 150);
    pair.once(&[]).exits(1).complains(&["unknown type 150"]);
    assert_eq!(pair.target.count("items"), 20);
}
