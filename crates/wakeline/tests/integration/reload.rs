//! A running process takes up its edited model.

use crate::support::*;

#[test]
fn tables_come_and_go_and_a_bad_model_changes_nothing() {
    for engine in [Engine::POSTGRES, Engine::MARIADB, Engine::Sqlite] {
        let pair = items_on(Route { source: engine, target: engine });
        pair.source.sql("CREATE TABLE notes (id integer PRIMARY KEY);\nINSERT INTO notes VALUES (1);");
        let (wakeline, list) =
            (&pair.wakeline, |tables| write_model(&pair, &REPORTING.replace("['items']", tables)));
        list("['items']");
        let mut process = wakeline.spawn(&["run"]);
        wakeline.wait_for_status(&mut process, "it to run", |it| it["subscribers"][0]["state"] == "running");

        list("['items', 'ntoes']");
        wakeline.run(&["reload"]).exits(1).complains(&["old model stays", "did you mean notes"]);
        list("['items'");
        wakeline.run(&["reload"]).exits(2);
        process.signal(Signal::SIGHUP);
        wait_until("the refusal", || process.stderr().contains("old model stays"));
        add_items(&pair.source, 5);
        process.wait_until("the old model's table", || pair.target.count("items") == 25);

        list("['items', 'notes']");
        add_items(&pair.source, 5);
        wakeline.run(&["reload"]).succeeds();
        add_items(&pair.source, 5);
        pair.wait_equal(&mut process);

        list("['notes']");
        process.signal(Signal::SIGHUP);
        wait_until("the table to go", || process.stderr().contains("items is no longer replicated"));
        add_items(&pair.source, 5);
        pair.source.sql("INSERT INTO notes VALUES (2)");
        process.wait_until("the table that stays", || pair.target.count("notes") == 2);
        assert_eq!(pair.target.count("items"), 35);
        assert!(!process.stop().stderr.contains("resync"));
        wakeline.run(&["reload"]).exits(1).complains(&["nothing runs"]);
    }
}

#[test]
fn the_other_tables_flow_while_one_is_added_or_resynced() {
    const NOTES: &str = "CREATE TABLE notes (id integer PRIMARY KEY, n integer);";
    let server = private_server(&[]);
    for source in [Engine::POSTGRES, Engine::MARIADB, Engine::Sqlite] {
        // A snapshot of the same server would wait for the blocker.
        let pair = pair(stocked(source.database()), server.database());
        pair.source.sql(&format!("{NOTES}\nINSERT INTO notes VALUES (1, 0), (2, 0);"));
        pair.target.sql(NOTES);
        write_model(&pair, REPORTING);
        let mut process = pair.wakeline.spawn(&["run"]);
        pair.wakeline
            .wait_for_status(&mut process, "it to run", |it| it["subscribers"][0]["state"] == "running");
        let add = || {
            write_model(&pair, &REPORTING.replace("'items'", "'items', 'notes'"));
            pair.wakeline.run(&["reload"]).succeeds();
        };
        let remake = || {
            pair.source.sql(&format!("DROP TABLE notes;\n{NOTES}\nINSERT INTO notes VALUES (1, 5), (2, 0);"))
        };
        let rounds: [(&dyn Fn(), &str); 2] =
            [(&add, "INSERT INTO notes VALUES (1, 0)"), (&remake, "UPDATE notes SET n = n WHERE id = 1")];
        for (begin, obstacle) in rounds {
            // The copy waits for this row.
            let mut blocker = pair.target.session();
            blocker.sql(&format!("BEGIN;\n{obstacle};"));
            begin();
            let waiting = "pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'";
            process.wait_until("the copy", || pair.target.count(waiting) > 0);
            pair.source
                .sql("UPDATE notes SET n = n + 1;\nINSERT INTO notes SELECT max(id) + 1, 0 FROM notes;");
            add_items(&pair.source, 5);
            process
                .wait_until("the other table", || pair.target.count("items") == pair.source.count("items"));
            blocker.sql("ROLLBACK");
            pair.wakeline
                .wait_for_status(&mut process, "both", |it| it["subscribers"][0]["state"] == "running");
            pair.wait_equal(&mut process);
        }
        assert!(!process.stop().stderr.contains("drifted"));
    }
}
