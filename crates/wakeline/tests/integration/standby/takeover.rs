//! Whether the leader is killed or frozen, nothing is lost or doubled.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use super::{Machine, on_mysql, without_superuser};
use crate::support::*;

const BANK: &str = "
    CREATE TABLE totals (id integer PRIMARY KEY, balance bigint);
    INSERT INTO totals VALUES (1, 0);
    CREATE TABLE rates (id integer PRIMARY KEY, old integer, rate integer);
    CREATE TABLE transfers (amount integer);
@postgres ALTER TABLE transfers REPLICA IDENTITY FULL;";
const AUDIT: &str = "SELECT (SELECT balance FROM totals), (SELECT coalesce(sum(amount), 0) FROM transfers)";

/// Commits the amounts 1, 2, 3 and so on, and checks that the target only ever shows a later whole prefix of them.
fn transfer(source: &Database, target: &Database, is_done: &AtomicBool) {
    let (mut writer, mut reader, mut seen) = (source.session(), target.session(), 0);
    for amount in (1..).take_while(|_| !is_done.load(Ordering::Relaxed)) {
        writer.sql(&format!(
            "BEGIN;\nINSERT INTO transfers VALUES ({amount});\nUPDATE totals SET balance = balance + {amount};\nCOMMIT;"
        ));
        let sums: Vec<u64> =
            reader.rows(AUDIT)[0].iter().map(|sum| sum.to_string().parse().unwrap()).collect();
        assert!(
            sums[0] == sums[1] && std::mem::replace(&mut seen, sums[0]) <= seen,
            "the target shows {sums:?}"
        );
        thread::sleep(Duration::from_millis(25));
    }
}

fn await_changes(machine: &mut Machine, source: &Database, target: &Database) {
    let wanted = source.count("transfers") + 3;
    machine.process().wait_until("changes to flow", || target.count("transfers") >= wanted);
}

/// Leaves the leader with an open transaction that has locked a row of the target.
fn freeze_in_a_transaction(leader: &mut Machine, target: &Database) {
    let mut locker = target.session();
    locker.sql("BEGIN;\nSELECT 1 FROM totals FOR UPDATE;");
    let waiting = match target.family() {
        "postgres" => "pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'",
        _ => {
            "information_schema.processlist WHERE db = database() AND info LIKE '%totals%' AND id <> connection_id() AND time > 0"
        }
    };
    leader.process().wait_until("the leader to wait for the row", || target.count(waiting) > 0);
    leader.process().signal(Signal::SIGSTOP);
    locker.sql("COMMIT");
}

/// With `WAKELINE_LAKE=s3`, the files go to S3 rather than a folder.
fn takes_over_and_back(route: Route) {
    let s3 = std::env::var("WAKELINE_LAKE").is_ok_and(|it| it == "s3").then(S3::start);
    let (source, shop) = without_superuser(route.source, true);
    let ((target, reports), shared) = (without_superuser(route.target, false), Wakeline::new(PROGRAM));
    source.sql(BANK);
    let rest = format!(
        "[subscription.reporting]\nsource = 'shop'\ntarget = 'reports'\ntables = ['*']\n\
         [condense.held]\nsource = 'shop'\nto = {:?}\n\
         [condense.lake]\nsource = 'shop'\nto = {:?}\nno_data_wait = '1s'\nfile_switch = {{ records = 40 }}",
        shared.path("held"),
        s3.as_ref().map_or(shared.path("lake"), |_| format!("s3://{}/files", S3::BUCKET).into())
    );
    let [mut first, mut second] = Machine::pair(&[("shop", &shop), ("reports", &reports)], &rest);
    for machine in [&mut first, &mut second] {
        s3.iter().for_each(|s3| S3::introduce(&mut machine.wakeline, s3.port));
    }
    first.run("run --once").succeeds();
    source.sql("ALTER TABLE totals ADD note text");
    first.start(&[]).shows("running", &["reporting", "lake", "held"]);
    first.run("pause held").succeeds();
    let tag = |machine: &Machine| {
        let registrations = machine.run("registrations --json").succeeds().json();
        let is_present = |it: &&Json| it["name"] == "totals" && it["status"] == "active";
        registrations.as_array().unwrap().iter().find(is_present).unwrap()["tag"].as_str().unwrap().to_owned()
    };
    assert!(tag(&first).ends_with("totals2"));

    let load = |is_done: &_| transfer(&source, &target, is_done);
    beside(load, || {
        for command in ["run --once", "pause reporting", "resync totals"] {
            second.run(command).exits(1).complains(&["another process leads"]);
        }
        second.run("teardown").exits(1).complains(&["another process runs this model"]);
        second.start(&[]).shows("standby", &["shop", "reporting", "lake"]);
        second.shows("paused", &["held"]);
        first.wait_for("its standby", |status| status["sources"][0]["standby"].is_string());
        second.run("status").succeeds().prints(&["this process waits; leader: "]);
        for command in ["verify", "pause reporting", "cutover reporting", "fileswitch --service lake"] {
            second.run(command).exits(1).complains(&["another process leads"]);
        }
        second.run("reload").succeeds();
        second.shows("standby", &["shop"]);
        first.run("fileswitch --service lake").succeeds();

        source.sql("INSERT INTO rates VALUES (1, 10, 100)");
        freeze_in_a_transaction(&mut first, &target);
        // Nobody sees this happen, and the rows of both shapes have three integers.
        source.sql(
            "INSERT INTO rates VALUES (2, 20, 200);
             ALTER TABLE rates DROP old, ADD fee integer DEFAULT 7;
             INSERT INTO rates VALUES (3, 300, 8);",
        );
        await_changes(&mut second, &source, &target);
        second.shows("running", &["reporting", "lake"]);
        first.process().signal(Signal::SIGCONT);
        first.shows("standby", &["shop", "reporting", "lake"]);
        await_changes(&mut second, &source, &target);
        second.shows("paused", &["held"]);
        assert_eq!(tag(&second), tag(&first));
        assert_eq!(second.wakeline.drift(), 0);
        second.run("resume held").succeeds();
        first.shows("standby", &["held"]);

        second.kill();
        await_changes(&mut first, &source, &target);
    });
    first.process().wait_equal(&source, &target);
    assert_eq!(first.wakeline.drift(), 0);
    let expected: Vec<i64> = (1..=source.count("transfers")).collect();
    for job in ["lake", "held"] {
        first.run(&format!("fileswitch --service {job}")).succeeds();
        let rows = first.run(&format!("extract transfers --service {job}")).succeeds().stdout;
        let rows: Vec<Json> = rows.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        assert_eq!(Vec::from_iter(rows.iter().map(|row| row["amount"].as_i64().unwrap())), expected);
        assert!(rows.is_sorted_by_key(|row| row["DTL__CAPXRESTART1"].as_str()));
        let rows = first.run(&format!("extract rates --service {job}")).succeeds().stdout;
        let rows = rows.lines().map(|line| serde_json::from_str::<Json>(line).unwrap());
        let rates: BTreeSet<_> =
            rows.filter_map(|row| Some((row["id"].as_i64()?, row["rate"].as_i64()))).collect();
        assert_eq!(Vec::from_iter(rates), [(1, Some(100)), (2, Some(200)), (3, Some(300))]);
    }
    let log = first.stop().stderr;
    assert!(!log.contains("resync") && !log.contains("has stopped"), "{log}");
    first.run("teardown").succeeds();
}

#[test]
fn postgres_goes_on_after_a_freeze_and_after_a_kill() {
    takes_over_and_back(Route { source: Engine::Postgres(14), target: Engine::POSTGRES });
}

#[test]
fn mysql_goes_on_after_a_freeze_and_after_a_kill() {
    takes_over_and_back(Route { source: Engine::MYSQL, target: Engine::MARIADB });
}

#[test]
fn a_first_copy_is_taken_over_from_a_frozen_leader() {
    // Only root can write there, as only replication can on a replica.
    let (source, shop) = on_mysql(&Mysql::private(Flavor::Mariadb, &["read-only"]), true);
    let (target, reports) = without_superuser(Engine::POSTGRES, false);
    let (source, target) = (stocked(source), target.with(ITEMS));
    let [mut first, mut second] = Machine::pair(&[("shop", &shop), ("reports", &reports)], REPORTING);
    let mut locker = target.session();
    locker.sql("BEGIN; LOCK items IN SHARE MODE");
    first.start(&[]).process().wait_until("the copy to begin", || blocked_on(&target, "items"));
    first.process().signal(Signal::SIGSTOP);
    locker.sql("COMMIT");
    add_items(&source, 5);
    // It never sees the leader alive.
    second.start(&[]).process().wait_equal(&source, &target);
    first.process().signal(Signal::SIGCONT);
    first.shows("standby", &["shop", "reporting"]);
    add_items(&source, 5);
    second.process().wait_equal(&source, &target);
}

#[test]
fn a_mesh_is_taken_over_as_a_whole() {
    let (east, west) = (stocked(Engine::POSTGRES.database()), Engine::MYSQL.database());
    east.sql("ALTER TABLE items REPLICA IDENTITY FULL");
    let rest = format!("{REPORTING}two_way = true\nkeys = 'supplied'");
    let [mut first, mut second] = Machine::pair(&[("shop", &east.url), ("reports", &west.url)], &rest);
    first.start(&[]).process().wait_equal(&east, &west);
    second.start(&[]).shows("standby", &["shop", "reports", "reporting"]);
    first.process().signal(Signal::SIGSTOP);
    east.sql("UPDATE items SET amount = 7 WHERE id = 2");
    west.sql("DELETE FROM items WHERE id = 3");
    second.process().wait_equal(&east, &west);
    first.process().signal(Signal::SIGCONT);
    first.shows("standby", &["shop", "reports", "reporting"]);
    west.sql("UPDATE items SET amount = 8 WHERE id = 2");
    second.process().wait_equal(&east, &west);
    assert_eq!([east.count("items"), east.count("items WHERE amount = 8")], [19, 1]);
    assert_eq!(second.run("conflicts --json").succeeds().json(), json!([]));
}

#[test]
fn the_way_back_of_a_cutover_is_taken_over_too() {
    let (old, new) = (stocked(Engine::POSTGRES.database()), Engine::POSTGRES.database());
    let [mut first, mut second] = Machine::pair(&[("shop", &old.url), ("reports", &new.url)], REPORTING);
    first.start(&[]).shows("running", &["reporting"]);
    second.start(&[]).shows("standby", &["shop"]);
    first.run("cutover reporting --reverse").succeeds();
    second.shows("standby", &["shop", "reports"]);
    first.kill();
    add_items(&new, 5);
    second.process().wait_equal(&new, &old);
    second.shows("cutover", &["reporting"]);
}

#[test]
fn a_leader_that_has_lost_only_its_source_leaves_the_targets_alone() {
    let (server, kafka) = (shared_server(), Kafka::start());
    let (shop, reports, proxy) = (stocked(server.database()), server.database(), Proxy::to(server.port()));
    let rest =
        format!("{REPORTING}[subscription.feed]\nsource = 'shop'\ntarget = 'events'\ntables = ['items']");
    let (events, far) = (format!("{}/{}", kafka.url(), shop.name), proxy.url(&shop.url));
    let servers = |shop| [("shop", shop), ("reports", &*reports.url), ("events", &*events)];
    let [mut first, mut second] = Machine::pair(&servers(&far), &rest);
    second.wakeline.model(&servers(&shop.url), &rest);
    first.start(&[]).shows("running", &["reporting", "feed"]);
    second.start(&[]);
    first.wait_for("its standby", |status| status["sources"][0]["standby"].is_string());
    proxy.go_down();
    add_items(&shop, 5);
    second.process().wait_equal(&shop, &reports);
    first.wait_for("it to hold back", |status| {
        entry(&status["subscribers"], "name", "feed")["error"].to_string().contains("may have taken over")
    });
    proxy.come_up();
    first.shows("standby", &["shop", "reporting", "feed"]);
    add_items(&shop, 5);
    second.process().wait_equal(&shop, &reports);
    let ids = || {
        let messages = kafka.read(&format!("{}.public.items", shop.name));
        let mut ids =
            Vec::from_iter(messages.iter().map(|it| it.key_json()["payload"]["id"].as_i64().unwrap()));
        ids.sort();
        ids
    };
    second.process().wait_until("the events", || ids().len() >= 32);
    // The first row is copied, and updated twice.
    assert_eq!(ids(), Vec::from_iter([1, 1].into_iter().chain(1..=30)));
}
