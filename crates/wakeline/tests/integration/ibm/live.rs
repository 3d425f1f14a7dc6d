//! CD tables beside a Capture that lags and an application that never rests.
//!
//! With `WAKELINE_TEST_DB2` set to a connection string, the test through ODBC runs against that
//! Db2 and the Capture that serves it. The SQL here is what both Db2 and PostgreSQL take.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use super::*;

const ACCOUNTS: &str =
    "id integer NOT NULL, owner varchar(40), balance decimal(12,2), opened timestamp, ratio double precision";
const BEFORE: &str =
    "xid integer, xowner varchar(40), xbalance decimal(12,2), xopened timestamp, xratio double precision";
const SUBSCRIPTION: &str =
    "[subscription.bank]\nsource = 'db2'\ntarget = 'copy'\ntables = ['WLTEST.ACCOUNTS', 'WLTEST.VAULTS']";
const OWN_ROWS: &str = "WHERE APPLY_QUAL = 'WAKELINE'";

/// Runs `work` beside IBM's layout in PostgreSQL, and a stand-in for Capture.
fn with_hosted_capture(level: &str, work: impl FnOnce(&Database)) {
    let host = shared_server().database();
    install_capture(&host, level);
    let capture = |stops: &AtomicBool| {
        let mut session = host.session();
        while !stops.load(Relaxed) {
            session.sql(CAPTURE_CYCLE);
            std::thread::sleep(Duration::from_millis(120));
        }
    };
    beside(capture, || work(&host));
}

/// `accounts` has before images, and `vaults` has each update as a delete and an insert.
fn create_bank(source: &Database, is_db2: bool) {
    let (bits, long) = if is_db2 { ("VARCHAR(16) FOR BIT DATA", "varchar(3000)") } else { ("bytea", "text") };
    let vaults = format!("id integer NOT NULL, amount decimal(12,2), remark {long}");
    source.sql("CREATE SCHEMA WLTEST");
    for (name, columns, images, form) in [
        ("ACCOUNTS", ACCOUNTS, format!(", {BEFORE}"), "'X', 'N'"),
        ("VAULTS", &vaults, String::new(), "NULL, 'Y'"),
    ] {
        let logged = match is_db2 {
            true => format!("ALTER TABLE WLTEST.{name} DATA CAPTURE CHANGES"),
            false => format!(
                "CREATE TRIGGER logged AFTER INSERT OR UPDATE OR DELETE ON WLTEST.{name} FOR EACH ROW EXECUTE FUNCTION db2.write()"
            ),
        };
        source.sql(&format!(
            "CREATE TABLE WLTEST.{name} ({columns}, PRIMARY KEY (id));\n{logged};
CREATE TABLE WLTEST.CD{name} (IBMSNAP_COMMITSEQ {bits} NOT NULL, IBMSNAP_INTENTSEQ {bits} NOT NULL, IBMSNAP_OPERATION char(1) NOT NULL, {columns}{images});
CREATE UNIQUE INDEX WLTEST_{name} ON WLTEST.CD{name} (IBMSNAP_COMMITSEQ, IBMSNAP_INTENTSEQ);"
        ));
        register(
            source,
            &format!("'WLTEST', '{name}', 'N', 1, 'Y', 'Y', 'WLTEST', 'CD{name}', {form}, NULL, NULL"),
        );
    }
    source.sql("UPDATE ASN.IBMSNAP_REGISTER SET PHYS_CHANGE_OWNER = CD_OWNER, PHYS_CHANGE_TABLE = CD_TABLE WHERE SOURCE_OWNER = 'WLTEST'");
    let accounts: Vec<_> =
        (0..300).map(|id| format!("({id}, 'Zoë {id}', 0, '2024-02-29 23:59:59.123456', 0.1)")).collect();
    source.sql(&format!("INSERT INTO WLTEST.ACCOUNTS VALUES {}", accounts.join(", ")));
    source.sql(&format!(
        "INSERT INTO WLTEST.VAULTS VALUES (0, 0, '{}'), (1, 0, ''), (2, 0, NULL)",
        "ü".repeat(1400)
    ));
}

/// Each transaction leaves the sum of the two tables at zero.
fn bank(source: &Database, stops: &AtomicBool) {
    let (mut session, mut rng, mut ids) = (source.session(), Rng::with_seed(7), Vec::from_iter(0..300));
    for fresh in (1000..).take_while(|_| !stops.load(Relaxed)) {
        let (at, vault, amount) = (rng.usize(..ids.len()), rng.u8(..3), rng.i32(-999..999));
        let (id, mut taken) = (ids[at], format!("{amount}.25"));
        let change = match rng.u8(..5) {
            0 => format!(
                "INSERT INTO WLTEST.ACCOUNTS VALUES ({fresh}, 'new ''😀''', {taken}, NULL, {amount}e-7)"
            ),
            1 => format!(
                "UPDATE WLTEST.ACCOUNTS SET id = {fresh}, balance = balance + {taken} WHERE id = {id}"
            ),
            2 => {
                taken = format!("-(SELECT balance FROM WLTEST.ACCOUNTS WHERE id = {id})");
                format!("DELETE FROM WLTEST.ACCOUNTS WHERE id = {id}")
            }
            _ => format!(
                "UPDATE WLTEST.ACCOUNTS SET balance = balance + {taken}, owner = NULL WHERE id = {id}"
            ),
        };
        match &change[..6] {
            "INSERT" => ids.push(fresh),
            "DELETE" => drop(ids.swap_remove(at)),
            _ if change.contains("SET id") => ids[at] = fresh,
            _ => {}
        }
        session.sql(&format!("BEGIN;\nUPDATE WLTEST.VAULTS SET amount = amount - ({taken}) WHERE id = {vault};\n{change};\nCOMMIT;"));
        std::thread::sleep(Duration::from_millis(8));
    }
}

#[track_caller]
fn assert_copied(source: &Database, copy: &Database) {
    for query in ["id, owner, balance, opened, ratio FROM {}ACCOUNTS", "id, amount, remark FROM {}VAULTS"] {
        let rows = |database, schema| {
            table(database, &format!("SELECT {} ORDER BY id", query.replace("{}", schema)))
        };
        assert_eq!(rows(copy, ""), rows(source, "WLTEST."));
    }
}

/// Follows until the copy has changed a few times, and never shows a part of a transaction.
fn follow_for_a_while(wakeline: &Wakeline, copy: &Database) -> Process {
    let mut process = wakeline.spawn(&["run"]);
    wakeline.wait_for_status(&mut process, "both tables to be live", |status| {
        status["running"] == true && status["subscribers"][0]["state"] == "running"
    });
    let mut seen = std::collections::BTreeSet::new();
    process.wait_until("the copy to change", || {
        let sums =
            table(copy, "SELECT (SELECT sum(balance) FROM accounts), (SELECT -sum(amount) FROM vaults)")
                .concat();
        let (accounts, vaults) = sums.split_once('|').unwrap();
        assert_eq!(accounts, vaults);
        seen.insert(sums);
        seen.len() > 3
    });
    process
}

fn copy_and_follow_the_bank(source: &Database, url: &str, keys: &str, tag: &str) -> (Wakeline, Database) {
    let (wakeline, copy) = (Wakeline::new(PROGRAM), sqlite());
    wakeline
        .model(&[("copy", &copy.url), ("db2", url)], &format!("instance = 'BANK'\n{keys}\n{SUBSCRIPTION}"));
    let load = |stops: &_| bank(source, stops);
    beside(load, || {
        follow_for_a_while(&wakeline, &copy).kill();
        follow_for_a_while(&wakeline, &copy).kill();
        wakeline.delete_state();
        follow_for_a_while(&wakeline, &copy).stop();
    });
    once(&wakeline).succeeds();
    assert_copied(source, &copy);
    assert_eq!(wakeline.drift(), 0);
    let registrations = wakeline.run(&["registrations"]).succeeds().stdout.to_uppercase();
    assert!(registrations.contains(&format!("{tag}BANKWLTEST.ACCOUNTS1")), "{registrations}");
    assert_eq!(source.count(&format!("ASN.IBMSNAP_PRUNCNTL {OWN_ROWS}")), 2);
    let unread = format!(
        "WLTEST.CDVAULTS WHERE IBMSNAP_COMMITSEQ > (SELECT SYNCHPOINT FROM ASN.IBMSNAP_PRUNE_SET {OWN_ROWS})"
    );
    assert_eq!(source.count(&unread), 0);
    (wakeline, copy)
}

fn tear_down(source: &Database, wakeline: &Wakeline) {
    wakeline.run(&["teardown"]).succeeds();
    for table in ["PRUNCNTL", "PRUNE_SET"] {
        assert_eq!(source.count(&format!("ASN.IBMSNAP_{table} {OWN_ROWS}")), 0);
    }
}

#[test]
fn cd_tables_are_followed_natively_and_through_a_cold_start() {
    with_hosted_capture("0801", |host| {
        create_bank(host, false);
        let (wakeline, copy) =
            copy_and_follow_the_bank(host, &host.url, "capture = 'cd'\nplatform = 'zos'", "DB2");
        wait_until("Capture to prune", || host.count("WLTEST.CDACCOUNTS") == 0);

        let mut process = wakeline.spawn(&["run"]);
        host.sql("UPDATE WLTEST.ACCOUNTS SET owner = 'before'");
        process.wait_until("the update", || copy.count("accounts WHERE owner IS NOT 'before'") == 0);
        host.sql(
            "
            BEGIN;
            SELECT pg_advisory_xact_lock(2);
            UPDATE WLTEST.ACCOUNTS SET owner = 'never captured';
            UPDATE ASN.IBMSNAP_REGISTER SET STATE = 'I', CD_OLD_SYNCHPOINT = NULL WHERE GLOBAL_RECORD = 'N';
            UPDATE ASN.IBMSNAP_PRUNCNTL SET SYNCHPOINT = NULL;
            TRUNCATE WLTEST.CDACCOUNTS, WLTEST.CDVAULTS;
            COMMIT;",
        );
        process.wait_until("the full refresh", || copy.count("accounts WHERE owner = 'before'") == 0);
        process.stop();
        once(&wakeline).succeeds();
        assert_copied(host, &copy);
        tear_down(host, &wakeline);
    });
}

#[cfg(feature = "odbc")]
#[test]
fn cd_tables_are_followed_through_odbc() {
    if let Ok(db2) = std::env::var("WAKELINE_TEST_DB2") {
        let source = odbc(&db2);
        let tables =
            ["ACCOUNTS", "VAULTS", "CDACCOUNTS", "CDVAULTS"].map(|name| format!("DROP TABLE WLTEST.{name}"));
        let others =
            ["DELETE FROM ASN.IBMSNAP_REGISTER WHERE SOURCE_OWNER = 'WLTEST'", "DROP SCHEMA WLTEST RESTRICT"];
        // An earlier run may have left them.
        tables.iter().map(String::as_str).chain(others).for_each(|it| drop(source.session().try_sql(it)));
        create_bank(&source, true);
        return tear_down(&source, &copy_and_follow_the_bank(&source, &source.url, "", "UDB").0);
    }
    with_hosted_capture("1001", |host| {
        let source = odbc(&connection_string(host));
        create_bank(&source, false);
        let (wakeline, _copy) = copy_and_follow_the_bank(&source, &source.url, "", "UDB");
        let stored = wakeline.state_paths().into_iter().filter_map(|path| std::fs::read(path).ok());
        assert!(stored.into_iter().all(|bytes| !String::from_utf8_lossy(&bytes).contains("hunter2")));
        let listed = wakeline.run(&["init", &source.url]).conceals("hunter2");
        assert!(listed.stderr.contains("wakeline.toml") || listed.stdout.contains("odbc:"), "{listed}");
        tear_down(&source, &wakeline);
    });
}

#[test]
fn a_connection_string_that_fails_shows_no_password() {
    let wakeline = Wakeline::new(PROGRAM);
    let cause = if cfg!(feature = "odbc") { "install the driver" } else { "--features odbc" };
    wakeline
        .run(&["tables", "odbc:Driver=absent;UID=app;PWD=hunter2"])
        .exits(1)
        .complains(&[cause])
        .conceals("hunter2");
    wakeline
        .run(&["tables", "odbc:DSN=x;PWD={hunter2"])
        .exits(2)
        .complains(&["without its }"])
        .conceals("hunter2");
}

#[test]
fn cd_tables_are_verified_and_resynced_under_load() {
    with_hosted_capture("1001", |host| {
        create_bank(host, false);
        let (wakeline, copy) = (Wakeline::new(PROGRAM), sqlite());
        wakeline
            .model(&[("copy", &copy.url), ("db2", &host.url)], &format!("capture = 'cd'\n{SUBSCRIPTION}"));
        host.sql("INSERT INTO WLTEST.VAULTS VALUES (7, 0, 'at rest')");
        let load = |stops: &_| bank(host, stops);
        beside(load, || {
            let process = follow_for_a_while(&wakeline, &copy);
            wakeline.run(&["verify"]).succeeds();
            copy.sql("UPDATE vaults SET remark = 'damaged' WHERE id = 7");
            wakeline.run(&["verify"]).exits(1).prints(&["differs in 1 row", "id=7"]);
            wakeline.run(&["resync", "vaults"]).succeeds().prints(&["repaired 1 row"]);
            process.stop();
            host.sql(&format!("DELETE FROM ASN.IBMSNAP_PRUNE_SET {OWN_ROWS}"));
            once(&wakeline).exits(1).complains(&["resync --all"]);
            wakeline.run(&["resync", "--all"]).succeeds();
        });
        once(&wakeline).succeeds();
        assert_copied(host, &copy);
    });
}
