//! Nothing goes missing unannounced, and there is always a way on.

use std::fs;

use super::*;

#[test]
fn a_running_tail_carries_on_with_new_columns() {
    let tailed = Tailed::new(stocked(Engine::POSTGRES.database()));
    let mut process = tailed.wakeline.spawn(&tailed.arguments(&[]));
    for (id, change) in [(21, ""), (22, "ADD extra int DEFAULT 5"), (23, "DROP name")] {
        let alter = if change.is_empty() { String::new() } else { format!("ALTER TABLE items {change};\n") };
        tailed.source.sql(&(alter + &insert(id)));
        wait_until("the event", || process.stdout().contains(&format!("\"id\":{id},")));
        process.assert_running();
    }
    let rows: Json = events(&process.stop().stdout).iter().map(|event| event["after"].clone()).collect();
    let expected = json!([
        {"id": 21, "name": null, "amount": null},
        {"id": 22, "name": null, "amount": null, "extra": 5},
        {"id": 23, "amount": null, "extra": 5},
    ]);
    assert_eq!(rows, expected);
}

#[test]
fn a_table_whose_rows_changed_without_events_is_printed_anew() {
    for (engine, script, cause) in [
        (Engine::POSTGRES, "ALTER TABLE items ALTER amount TYPE bigint USING 9;", "rewritten"),
        (Engine::MARIADB, "ALTER TABLE items MODIFY amount decimal(9,2);", "ALTER"),
        (Engine::Sqlite, &format!("DROP TABLE items;\n{ITEMS}\n{}\n{}", insert(1), insert(2)), "triggers"),
    ] {
        let tailed = Tailed::new(stocked(engine.database()).with("DELETE FROM items WHERE id > 2"));
        tailed.source.sql(script);
        let printed = events(&tailed.once(&[]).succeeds().complains(&["items", cause]).stdout);
        let kinds = printed.iter().map(|event| [&event["op"], &event["source"]["snapshot"]]);
        assert_eq!(json!(kinds.collect::<Vec<_>>()), json!([["t", "true"], ["r", "true"], ["r", "true"]]));
        assert!([[1, 2], [2, 1]].map(Vec::from).contains(&ids(&printed[1..])));
        assert_eq!(ids(&tailed.after(&insert(21))), [21]);
    }
}

#[test]
fn a_new_table_begins_with_its_rows_unless_it_was_added_by_name() {
    for engine in [Engine::POSTGRES, Engine::MARIADB, Engine::Sqlite] {
        let tailed = Tailed::new(stocked(engine.database()));
        let kinds_after_making = |table: &str, tables: &str| {
            tailed.source.sql(&format!(
                "CREATE TABLE {table} (id integer PRIMARY KEY);\nINSERT INTO {table} VALUES (7);"
            ));
            let printed = events(&tailed.once(&["--fix", "--tables", tables]).succeeds().stdout);
            printed.iter().map(|event| event["op"].as_str().unwrap().to_owned()).collect::<String>()
        };
        // A binlog has the insert too.
        assert_eq!(kinds_after_making("matched", "*").trim_start_matches('c'), "tr");
        assert_eq!(kinds_after_making("named", "*,named").trim_start_matches('c'), "");
    }
}

#[test]
fn an_accepted_gap_is_not_mended_and_an_unreadable_value_must_be_accepted() {
    let tailed = Tailed::new(stocked(sqlite()));
    tailed.source.sql("UPDATE items SET name = CAST(x'ff' AS text) WHERE id = 3;");
    for _ in 0..2 {
        tailed.once(&[]).exits(1).complains(&["items", "key id=3, column name", "--accept-gaps"]);
    }
    tailed.once(&["--accept-gaps"]).succeeds().complains(&["key id=3"]);
    tailed.source.sql(&format!("DROP TABLE items;\n{ITEMS}"));
    assert_eq!(tailed.once(&["--accept-gaps"]).succeeds().complains(&["triggers"]).stdout, "");
    assert_eq!(ids(&tailed.after(&insert(21))), [21]);
}

#[test]
fn a_lost_state_folder_is_noticed_and_the_source_still_has_the_changes() {
    for engine in ENGINES {
        let tailed = Tailed::new(stocked(engine.database()));
        tailed.source.sql(&insert(21));
        tailed.wakeline.delete_state();
        tailed.once(&[]).exits(1).complains(&["has no position", "--accept-gaps"]);
        assert_eq!(ids(&events(&tailed.once(&["--accept-gaps"]).succeeds().stdout)), [21]);
        assert_eq!(ids(&tailed.after(&insert(22))), [22]);
    }
}

#[test]
fn a_dropped_slot_needs_a_teardown() {
    let tailed = Tailed::new(stocked(Engine::POSTGRES.database()));
    tailed.source.sql(&format!("SELECT pg_drop_replication_slot('{}')", idle_slot(&tailed.source)));
    tailed.once(&[]).exits(1).complains(&["is gone", "wakeline teardown SOURCE"]);
    tailed.teardown();
    tailed.once(&[]).succeeds();
    assert_eq!(ids(&tailed.after(&insert(21))), [21]);
}

#[test]
fn a_state_folder_may_be_moved_but_not_copied_or_newer() {
    let tailed = Tailed::new(stocked(sqlite()));
    let [state, other] = [Wakeline::STATE, "other"].map(|name| tailed.wakeline.path(name));
    let run_other = || tailed.wakeline.run(&["tail", &tailed.source.url, "--once", "--state", "other"]);
    tailed.source.sql(&insert(21));
    Process::spawn(std::process::Command::new("cp").arg("-r").args([&state, &other])).finish().succeeds();
    run_other().exits(1).complains(&["is a copy of"]);
    tailed.wakeline.delete_state();
    assert_eq!(ids(&events(&run_other().succeeds().stdout)), [21]);
    fs::write(other.join("tail-position.json"), r#"{"format": 99}"#).unwrap();
    run_other().exits(1).complains(&["format 99", "newer Wakeline"]);
}
