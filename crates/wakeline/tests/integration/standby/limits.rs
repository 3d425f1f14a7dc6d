//! When there is no takeover, and processes that never meet.

use super::Machine;
use crate::support::*;

#[test]
fn a_leader_outlasts_cut_connections_and_a_source_that_is_down() {
    let server = shared_server();
    let (shop, depot, reports) = (stocked(server.database()), stocked(server.database()), server.database());
    let [to_shop, to_depot] = [(); 2].map(|()| Proxy::to(server.port()));
    let (shop_url, depot_url) = (to_shop.url(&shop.url), to_depot.url(&depot.url));
    let rest = format!(
        "{REPORTING}[subscription.stock]\nsource = 'depot'\ntarget = 'reports'\nmap = [{{ from = 'items', to = 'stock' }}]"
    );
    let [mut first, mut second] =
        Machine::pair(&[("shop", &shop_url), ("depot", &depot_url), ("reports", &reports.url)], &rest);
    first.start(&[]).shows("running", &["reporting", "stock"]);
    to_depot.go_down();
    second.start(&[]).shows("standby", &["shop", "reporting"]);
    for _ in 0..2 {
        to_shop.cut();
        add_items(&shop, 5);
        first.process().wait_equal(&shop, &reports);
    }
    assert!(!second.process().stderr().contains("takes over"));

    // As if a pooler had handed one of the leader's sessions to the application.
    let mut application = shop.session();
    let marked = "SELECT count(*) FROM pg_replication_slots WHERE database = current_database()
        AND pg_try_advisory_lock_shared(hashtextextended('wakeline under lease ' || slot_name, 0))";
    assert!(application.number(marked) > 0);
    first.process().signal(Signal::SIGSTOP);
    add_items(&shop, 5);
    second.process().wait_equal(&shop, &reports);
    assert_eq!(application.number("SELECT 1"), 1);
    add_items(&depot, 5);
    to_depot.come_up();
    second.process().wait_until("the other source", || reports.count("stock") == 25);
    first.process().signal(Signal::SIGCONT);
    first.shows("standby", &["shop", "depot"]);
}

#[test]
fn state_folders_that_take_turns_unseen_go_on_from_each_other() {
    for engine in [Engine::POSTGRES, Engine::MARIADB] {
        let (shop, reports) = (stocked(engine.database()), engine.database());
        let machines = Machine::pair(&[("shop", &shop.url), ("reports", &reports.url)], REPORTING);
        for machine in machines.iter().cycle().take(4) {
            add_items(&shop, 5);
            machine.run("run --once").succeeds();
            assert_equal(&shop, &reports);
            assert_eq!(machine.wakeline.drift(), 0);
        }
    }
}

#[test]
fn only_splits_a_model_unless_the_parts_share_a_slot() {
    for engine in [Engine::MARIADB, Engine::POSTGRES] {
        let (shop, reports, other) = (stocked(engine.database()), engine.database(), engine.database());
        let rest =
            format!("{REPORTING}[subscription.other]\nsource = 'shop'\ntarget = 'other'\ntables = ['items']");
        let [mut first, mut second] =
            Machine::pair(&[("shop", &shop.url), ("reports", &reports.url), ("other", &other.url)], &rest);
        first.start(&["--only", "reporting"]).process().wait_equal(&shop, &reports);
        second.start(&["--only", "other"]);
        if engine == Engine::MARIADB {
            second.process().wait_equal(&shop, &other);
        } else {
            second.wait_for("a warning", |it| {
                it["sources"][0]["error"].to_string().contains("other subscribers")
            });
            second.run("status --max-lag 1h").exits(1);
        }
        first.shows("running", &["shop", "reporting"]);
    }
}

#[test]
fn a_standby_does_not_give_up_changes_that_only_the_leader_has() {
    let (shop, reports) = (stocked(Engine::POSTGRES.database()), Engine::POSTGRES.database());
    let rest = format!("source_budget = '64KiB'\n{REPORTING}");
    let [mut first, mut second] = Machine::pair(&[("reports", &reports.url), ("shop", &shop.url)], &rest);
    first.start(&[]).process().wait_equal(&shop, &reports);
    first.run("pause reporting").succeeds();
    add_items(&shop, 1000);
    let holds_off = |status: &Json| status["sources"][0]["error"].to_string().contains("does not take over");
    second.start(&[]).wait_for("it to hold off", holds_off);
    first.kill();
    second.wait_for("it to miss the leader", |it| holds_off(it) && it["sources"][0]["leader"] == "none now");
    // Longer than a lease takes to lapse.
    std::thread::sleep(std::time::Duration::from_secs(6));
    first.start(&[]).shows("running", &["shop"]);
    first.run("resume reporting").succeeds();
    first.process().wait_equal(&shop, &reports);
    second.shows("standby", &["shop", "reporting"]);
}

#[test]
fn a_standby_notices_a_place_that_it_lacks_and_has_files_switched_early() {
    let (shop, reports) = (stocked(Engine::POSTGRES.database()), Engine::POSTGRES.database());
    shop.sql("CREATE TABLE pages (id integer PRIMARY KEY, body text)");
    let rest = format!("{REPORTING}[condense.lake]\nsource = 'shop'\ntables = ['pages']\nto = 'lake'");
    let [mut first, mut second] = Machine::pair(&[("shop", &shop.url), ("reports", &reports.url)], &rest);
    let says = |text: &'static str| move |it: &Json| it["sources"][0]["error"].to_string().contains(text);
    first.start(&[]).shows("running", &["reporting", "lake"]);
    second.wakeline.write("lake", "not a folder");
    second.start(&[]).wait_for("a warning", says("a takeover would wait"));
    std::fs::remove_file(second.wakeline.path("lake")).unwrap();

    shop.sql("INSERT INTO pages SELECT id, repeat('x', 1 << 20) FROM generate_series(1, 33) AS id");
    let set = first.wakeline.path("lake/catalog/sets/0000000001.json");
    first.process().wait_until("an early file switch", || set.exists());
    second.wait_for("it to hold off", says("shared folder"));
}
