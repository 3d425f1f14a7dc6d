//! A short part of `scripts/faults`.

use wakeline_faults::{Campaign, Fault::*, Flow, Machine};

use crate::support::*;

#[test]
fn seeded_faults_leave_the_data_equal_or_name_the_way_on() {
    let flows = ["postgres-two-way", "mariadb-ccd", "sqlite-condense", "ibm-copy"];
    let kinds =
        vec![Kill, Crash, Cut, FullDisk, DamagedLog, DamagedCatalog, LostState, SecondProcess, ClockJump];
    let flows = Flow::named(&flows).unwrap();
    assert!(Campaign { program: PROGRAM.into(), seed: 1, faults: 40, flows, kinds, rigs: 4 }.run());
}

/// Each server would keep them for a minute or for hours, and with them the slot and the claim.
#[test]
fn sessions_whose_end_the_server_has_missed_are_ended() {
    for (engine, port, sessions) in [
        (
            Engine::POSTGRES,
            shared_server().port(),
            "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid() AND application_name LIKE 'wakeline%'",
        ),
        (
            Engine::MARIADB,
            Mysql::shared(Flavor::Mariadb).port(),
            "SELECT id FROM information_schema.processlist WHERE db = database() AND id <> connection_id()",
        ),
    ] {
        let (mut pair, proxy) = (items_on(Route { source: engine, target: engine }), Proxy::to(port));
        (pair.source_url, pair.target_url) = (proxy.url(&pair.source.url), proxy.url(&pair.target.url));
        let mut process = pair.follow();
        let stranded = pair.target.rows(sessions);
        proxy.strand(End::Server);
        add_items(&pair.source, 5);
        pair.wait_equal(&mut process);
        assert!(!stranded.is_empty() && !pair.target.rows(sessions).iter().any(|it| stranded.contains(it)));
        let said = process.stop().stderr;
        assert!(!said.contains("another Wakeline process") && !said.contains("is active"), "{said}");
    }
}

#[test]
fn a_frozen_two_way_flow_does_not_hold_the_application_up_for_long() {
    let freeze = |target: Database, is_blocked: &str| {
        let pair = pair(stocked(sqlite()), target);
        let mut process = pair.spawn("replicate", &["--two-way", "--fix", "--supplied-keys"]);
        pair.wakeline
            .wait_for_status(&mut process, "it to run", |it| it["subscribers"][0]["state"] == "running");
        add_items(&pair.source, 1);
        process.wait_until("a change", || pair.target.count("items") == 21);
        let mut application = pair.target.session();
        let is_free =
            || !pair.target.rows("SELECT id FROM items WHERE id = 2 FOR UPDATE SKIP LOCKED").is_empty();
        let rows = |database: &Database| database.rows("SELECT * FROM items ORDER BY id");
        // It may be waiting for another lock, or finish before the signal lands.
        let was_frozen_with_the_lock = (7..17).any(|amount| {
            application.sql("BEGIN;\nSELECT id FROM items WHERE id = 2 FOR UPDATE;");
            pair.source.sql(&format!("UPDATE items SET amount = {amount} WHERE id = 2"));
            process.wait_until("its write to wait", || pair.target.count(is_blocked) > 0);
            process.signal(Signal::SIGSTOP);
            application.sql("COMMIT");
            wait_until("its write to go on", || pair.target.count(is_blocked) == 0);
            let has_the_lock = !is_free();
            wait_until("the server to take the lock from it", is_free);
            process.signal(Signal::SIGCONT);
            process.wait_until("equal rows", || rows(&pair.source) == rows(&pair.target));
            has_the_lock
        });
        assert!(was_frozen_with_the_lock);
    };
    std::thread::scope(|threads| {
        threads.spawn(|| freeze(private_server(&[]).database(), "pg_locks WHERE NOT granted"));
        let is_blocked =
            "information_schema.processlist WHERE db = database() AND info LIKE 'UPDATE%items%' AND time > 0";
        freeze(Engine::MARIADB.database(), is_blocked);
    });
}

#[test]
fn lag_shows_after_the_clock_was_set_back() {
    let (mut pair, proxy) =
        (pair(stocked(sqlite()), shared_server().database()), Proxy::to(shared_server().port()));
    pair.target_url = proxy.url(&pair.target.url);
    let machine = Machine::under(&mut pair.wakeline);
    machine.set_clock(86_400);
    let mut process = pair.follow();
    machine.set_clock(0);
    proxy.go_down();
    add_items(&pair.source, 1);
    pair.wakeline.wait_for_status(&mut process, "a lag", |it| {
        it["subscribers"][0]["lag_seconds"].as_f64() > Some(0.5)
    });
}

#[test]
fn the_resync_that_a_message_names_mends_all_tables_that_need_it() {
    let pair = pair(stocked(sqlite()), sqlite());
    let model = |filter: &str| {
        let map =
            |to| format!("[[subscription.reporting.map]]\nfrom = 'items'\nto = '{to}'\nwhere = '{filter}'\n");
        write_model(&pair, &format!("{REPORTING}{}{}", map("one"), map("other")));
        pair.wakeline.run(&["run", "--once"])
    };
    model("id > 5").succeeds();
    let said = model("id > 9").exits(1).stderr;
    let command = said.split("fix: run `wakeline ").nth(1).unwrap().split('`').next().unwrap();
    pair.wakeline.run(&Vec::from_iter(command.split(' '))).succeeds();
    assert_eq!([pair.target.count("one"), pair.target.count("other")], [11; 2]);
}

#[test]
fn a_full_disk_under_a_sqlite_target_is_called_that() {
    let mut pair = pair(stocked(sqlite()), sqlite().with("PRAGMA journal_mode = WAL"));
    let machine = Machine::under(&mut pair.wakeline);
    machine.set_room(Some(0));
    pair.run("check", &[]).exits(1).prints(&["the disk is full", "free space"]);
    machine.set_room(None);
    pair.catch_up();
}

#[test]
fn a_job_that_starts_on_a_full_disk_asks_for_room() {
    let mut lake = crate::condense::Lake::of_items(Engine::Sqlite, "");
    Machine::under(&mut lake.wakeline).set_room(Some(0));
    let said = lake.run("run").exits(1).complains(&["No space left"]).stderr;
    assert!(said.split("fix: ").skip(1).all(|fix| fix.contains("room") || fix.contains("space")), "{said}");
}

/// As a kill leaves it between noting a table and making its shadow table.
#[test]
fn a_half_installed_two_way_flow_goes_on_without_its_state_folder() {
    let (pair, options) =
        (pair(stocked(Engine::POSTGRES.database()), sqlite()), ["--two-way", "--fix", "--supplied-keys"]);
    pair.once(&options).succeeds();
    let drops = "SELECT format('DROP %s \"%w\"', type, name) FROM sqlite_schema
        WHERE name LIKE '%shadow%' AND type IN ('trigger', 'table') ORDER BY type DESC";
    pair.target.rows(drops).concat().iter().for_each(|drop| pair.target.sql(&drop.to_string()));
    pair.wakeline.delete_state();
    add_items(&pair.source, 2);
    pair.once(&options).succeeds();
    assert_eq!(pair.target.count("items"), 22);
}
