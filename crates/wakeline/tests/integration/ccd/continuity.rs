//! Numbers that only rise, and a history that stays, whatever happens.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::*;

#[test]
fn history_outlives_a_lost_state_folder_and_a_new_copy() {
    for route in ROUTES {
        let pair = whole_items_on(route);
        write_maps(&pair, "", &[HISTORY, LATEST]);
        let mut kept = Vec::new();
        let mut go_on = |added: usize| {
            catch_up(&pair);
            assert_items_add_up(&pair);
            let commits = lsn(&pair.target, "IBMSNAP_COMMITSEQ", &format!("history {IN_ORDER}"));
            let (old, new) = commits.split_at(kept.len());
            assert!(old == kept && new.first() > old.last(), "{old:?} then {new:?}");
            assert_eq!(
                (new.len(), registered(&pair.target, "history", "CCD_OLD_SYNCHPOINT")),
                (added, commits[0].clone())
            );
            kept = commits;
        };
        go_on(20);
        add_items(&pair.source, 2);
        go_on(3);
        pair.wakeline.delete_state();
        add_items(&pair.source, 2);
        go_on(3);

        // The next log starts at a lower epoch, and the target has forgotten its numbers.
        pair.wakeline.run(&["teardown"]).succeeds();
        pair.source.sql("DELETE FROM items WHERE id = 7;");
        add_items(&pair.source, 1);
        once(&pair).exits(1).complains(&["already holds rows", "keeps its rows"]);
        write_maps(&pair, "existing = 'replace'", &[HISTORY, LATEST]);
        go_on(3);
        assert_eq!(entries(&pair.target, "latest", "id")[22..], ["D|7", "U|1", "I|25"]);
        add_items(&pair.source, 1);
        go_on(2);
    }
}

#[test]
fn a_transaction_beyond_a_batch_has_one_commit_and_rising_intents() {
    let pair = whole_items_on(Route { source: Engine::POSTGRES, target: Engine::Sqlite });
    write_maps(&pair, "", &[HISTORY]);
    once(&pair).succeeds();
    pair.source.sql(
        "
         INSERT INTO items SELECT i, repeat('x', 10000), 0 FROM generate_series(21, 2020) i;
         DELETE FROM items WHERE id = 1;",
    );
    once(&pair).succeeds();
    let sizes = "SELECT count(*) FROM history GROUP BY IBMSNAP_COMMITSEQ ORDER BY IBMSNAP_COMMITSEQ";
    assert_eq!(pair.target.rows(sizes).concat(), [20, 2000, 1].map(Cell::Int));
    let ids =
        pair.target.rows("SELECT id FROM history ORDER BY IBMSNAP_INTENTSEQ LIMIT 2000 OFFSET 20").concat();
    assert_eq!(ids, (21..=2020).map(Cell::Int).collect::<Vec<_>>());
}

#[test]
fn a_change_without_its_whole_row_costs_a_new_copy_but_no_earlier_change() {
    let pair = whole_items_on(Route { source: Engine::POSTGRES, target: Engine::Sqlite });
    write_maps(&pair, "existing = 'repair'", &[HISTORY]);
    once(&pair).succeeds();
    pair.source.sql(
        "
        UPDATE items SET amount = 5 WHERE id = 2;
        UPDATE items SET amount = 6 WHERE id = 2;
        ALTER TABLE items REPLICA IDENTITY DEFAULT;
        DELETE FROM items WHERE id = 3;
        ALTER TABLE items REPLICA IDENTITY FULL;",
    );
    once(&pair).succeeds();
    assert_eq!(
        entries(&pair.target, "history", "id, name, amount")[20..],
        ["U|2|item 2|5", "U|2|item 2|6", "D|3|item 3|0"]
    );
}

#[test]
fn kills_neither_lose_nor_repeat_a_change() {
    let kills = std::env::var("WAKELINE_KILLS").map_or(3, |kills| kills.parse().unwrap());
    for target in [Engine::POSTGRES, Engine::MARIADB, Engine::Sqlite] {
        let source = Engine::POSTGRES.database().with(RandomWorkload::SCHEMA);
        source.sql("ALTER TABLE players REPLICA IDENTITY FULL;");
        let (pair, mut workload) = (pair(source, target.database()), RandomWorkload::new(6));
        workload.run(&pair.source, 50);
        let maps = [HISTORY, LATEST].map(|map| map.replace("items", "players"));
        write_maps(&pair, "commit_count = 3", &maps.each_ref().map(String::as_str));
        let mut random = Rng::with_seed(6);
        let load = |is_over: &AtomicBool| {
            while !is_over.load(Ordering::Relaxed) {
                workload.run(&pair.source, 3);
                std::thread::sleep(Duration::from_millis(10));
            }
        };
        beside(load, || {
            for _ in 0..kills {
                let process = pair.wakeline.spawn(&["run"]);
                std::thread::sleep(Duration::from_millis(random.u64(100..900)));
                process.kill();
            }
        });
        catch_up(&pair);
        assert_adds_up(&pair, "players", "history", "id, team, mentor, shirt, note");
    }
}

#[test]
fn a_first_copy_that_breaks_off_before_its_key_is_made_again() {
    let pair = whole_items_on(POSTGRES_ROUTE);
    write_maps(&pair, "", &[LATEST]);
    pair.target.sql(
        "CREATE FUNCTION refuse() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN
           IF current_query() ~* '(PRIMARY KEY|UNIQUE)' AND current_query() ~ 'latest' AND tg_tag <> 'CREATE TABLE' THEN RAISE 'not yet'; END IF; END $$;
CREATE EVENT TRIGGER refuse ON ddl_command_start EXECUTE FUNCTION refuse();
ALTER EVENT TRIGGER refuse ENABLE ALWAYS;",
    );
    once(&pair).exits(1).complains(&["not yet"]);
    pair.target.sql("DROP EVENT TRIGGER refuse");
    once(&pair).succeeds();
    assert_eq!(pair.target.count("latest"), 20);
}

#[test]
fn the_register_moves_in_the_transaction_of_the_rows() {
    let pair = whole_items_on(POSTGRES_ROUTE);
    write_maps(&pair, "", &[HISTORY]);
    once(&pair).succeeds();
    let mut process = pair.wakeline.spawn(&["run"]);
    add_items(&pair.source, 1);
    process.wait_until("the first change", || pair.target.count("history") == 22);
    let mut holder = pair.target.session();
    holder.sql("BEGIN;\nLOCK asn.ibmsnap_register IN SHARE MODE;");
    add_items(&pair.source, 1);
    process.wait_until("the register to be written", || blocked_on(&pair.target, "asn.ibmsnap_register"));
    assert_eq!(pair.target.count("history"), 22);
    holder.sql("ROLLBACK;");
    process.wait_until("the second change", || pair.target.count("history") == 24);
    assert_items_add_up(&pair);
}
