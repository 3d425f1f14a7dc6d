//! The lists and the actions, over the API and with `--at`.

use super::*;

#[test]
fn lists_are_paged_and_are_what_the_commands_print() {
    let tables = 12;
    let all = REPORTING.replace("'items'", "'*'");
    let pair =
        small_model(&format!("{all}[condense.lake]\nsource = 'shop'\nto = 'lake'\nno_data_wait = '1h'"));
    let create = |number| format!("CREATE TABLE t{number:04} (id integer PRIMARY KEY);\n");
    pair.source.sql(&(1..tables).map(create).collect::<String>());
    let (process, api) = listen(&pair.wakeline, &[]);

    let summary = api.ask("summary", None);
    assert!(summary.body.len() < 2000, "{}", summary.body);
    let summary = summary.json(200);
    let (flow, shop) =
        (entry(&summary["flows"], "name", "reporting"), entry(&summary["servers"], "name", "shop"));
    assert_eq!(
        json!([flow["kind"], flow["tables"]["live"], flow["copy"]]),
        json!(["subscription", tables, null])
    );
    assert_eq!([&shop["kind"], &entry(&summary["flows"], "name", "lake")["kind"]], ["sqlite", "condense"]);

    let page = api.get("tables?flow=reporting&q=T0&offset=1&limit=2&sort=name");
    assert_eq!(
        json!([page["total"], page["more"], column(&page, "name")]),
        json!([tables - 1, true, ["t0002", "t0003"]])
    );
    assert_eq!(column(&api.get("tables?sort=rows_copied&limit=1"), "rows_copied"), json!([20]));
    assert_eq!(api.get("tables?state=stale")["total"], 0);
    assert_eq!(api.get("collisions")["total"], 0);
    assert_eq!(
        column(&api.get("registrations?q=item&server=shop"), "columns"),
        json!([["id", "name", "amount"]])
    );

    let available = |query: &str| api.get(&format!("available?server=reports&{query}"));
    let items = &available("q=items")["items"][0];
    assert_eq!(
        json!([items["key"], items["columns"][1]["name"], items["problems"]]),
        json!([["id"], "name", []])
    );
    pair.target.sql("CREATE TABLE later (id integer PRIMARY KEY)");
    assert_eq!([&available("q=later&max_age=600")["total"], &available("q=later")["total"]], [0, 1]);
    assert!(api.ask("available?server=sqlite:other.db", None).refused(400).contains("no server"));

    // More sets than are read at once.
    for _ in 0..66 {
        pair.source.sql("UPDATE items SET amount = amount + 1 WHERE id = 1");
        assert_eq!(api.post("condense", json!({"command": "fileswitch"}))["closed_files"], 1);
    }
    let (newest, oldest) = (api.get("files?limit=2"), api.get("files?offset=62&job=lake"));
    assert_eq!(
        json!([newest["total"], newest["more"], column(&newest, "set")]),
        json!([null, true, [66, 65]])
    );
    assert_eq!(
        json!([oldest["total"], oldest["more"], column(&oldest, "set")]),
        json!([66, false, [4, 3, 2, 1]])
    );

    let far = from_afar(&api);
    for command in [&["registrations"][..], &["files"], &["tables", "shop"], &["files", "--json"]] {
        assert_eq!(far(command).succeeds().stdout, pair.wakeline.run(command).succeeds().stdout);
    }
    far(&["status", "--max-lag", "2h"]).succeeds().prints(&["shop > reports", "t0001"]);
    far(&["tables", "sqlite:other.db"]).exits(2);
    process.stop();
}

#[test]
fn quarantine_drift_and_pauses_are_seen_and_mended() {
    let pair = small_model(&REPORTING.replace("['items']", "['*']\non_error = 'quarantine'"));
    pair.target.sql(&ITEMS.replace("amount integer", "amount integer CHECK (amount < 100)"));
    let (mut process, api) = listen(&pair.wakeline, &[]);
    let of_flow = |name: &str| metric(&api, &format!("wakeline_flow_{name}{{flow=\"reporting\"}}"));
    let order = |body| api.post("orders", body);

    pair.target.sql("DELETE FROM items WHERE id = 9");
    pair.source
        .sql("UPDATE items SET amount = 100 WHERE id IN (2, 3); UPDATE items SET name = 'x' WHERE id = 9");
    api.wait_for("summary", "the quarantine", |it| {
        it["flows"][0]["quarantined"] == 2 && it["flows"][0]["drift"] == 1
    });
    assert_eq!([of_flow("quarantined_changes"), of_flow("drift_total")], [2.0, 1.0]);
    assert_eq!(column(&api.get("quarantine?flow=reporting&q=id%3D3"), "key"), json!(["id=3"]));
    let settle = |key, how| order(json!({"command": "quarantine", "keys": [key], "settlement": how}));
    assert_eq!(settle("id=2", "retry")["changes"][0]["key"], "id=2");
    assert_eq!([&settle("id=2", "drop")["found"], &settle("id=3", "drop")["found"]], [1, 1]);
    assert_eq!(order(json!({"command": "verify"}))[0]["differing"], 2);
    pair.source.sql("UPDATE items SET amount = 5 WHERE id IN (2, 3)");
    process.wait_equal(&pair.source, &pair.target);
    for command in ["repair", "resync"] {
        pair.target.sql("DELETE FROM items WHERE id = 4");
        assert_eq!(
            order(json!({"command": command, "only": ["reporting"], "tables": ["items"]}))[0]["repaired"],
            true
        );
        pair.assert_equal();
    }

    // Read as a pattern, this name would also choose items.
    pair.source.sql("CREATE TABLE \"item?\" (id integer PRIMARY KEY)");
    api.wait_for("summary", "the new table", |it| it["flows"][0]["tables"]["live"] == 2);
    let compared = |table| order(json!({"command": "verify", "tables": [table]})).as_array().unwrap().len();
    assert_eq!([compared("item?"), compared("item*")], [1, 2]);

    let pause =
        |paused| order(json!({"command": "pause", "choice": {"only": ["reporting"]}, "paused": paused}));
    let lag = |what, holds: fn(u64) -> bool| {
        api.wait_for("summary", what, |it| holds(it["flows"][0]["lag_bytes"].as_u64().unwrap()))
    };
    let add_a_megabyte = || {
        pair.source.sql("UPDATE items SET name = hex(randomblob(500000)) WHERE id = (SELECT min(id) FROM items WHERE length(name) < 99)")
    };
    add_a_megabyte();
    process.wait_equal(&pair.source, &pair.target);
    assert_eq!(pause(true)["changed"], true);
    add_a_megabyte();
    let paused = lag("just what is not delivered", |bytes| (1_000_000..1_200_000).contains(&bytes));
    assert!(
        paused["flows"][0]["state"] == "paused"
            && paused["sources"][0]["log_bytes"].as_u64() > Some(2_000_000)
    );
    assert!(of_flow("lag_bytes") > 1e6 && open(&api, "/readyz").status == 200);
    pause(false);
    lag("the backlog to drain", |bytes| bytes == 0);
    pair.assert_equal();
    process.stop();
}

#[test]
fn collisions_keep_every_digit_and_are_decided_from_afar() {
    let pair = small_model(&format!("{REPORTING}two_way = true\nkeys = 'supplied'\non_conflict = 'stop'"));
    pair.wakeline.run(&["check", "--fix"]).succeeds();
    pair.wakeline.run(&["run", "--once"]).succeeds();
    pair.source.sql("UPDATE items SET amount = 9007199254740993, name = NULL WHERE id = 7");
    std::thread::sleep(std::time::Duration::from_millis(5));
    pair.target.sql("DELETE FROM items WHERE id = 7");
    let mut process = pair.wakeline.spawn(&["run", "--listen", "0"]);
    let api = Api::of(&mut process);
    let summary = api.wait_for("summary", "both directions to stop", |summary| summary["state"] == "failed");
    assert!(summary["flows"].as_array().unwrap().iter().all(|flow| flow["kind"] == "two-way"));

    let page = api.get("collisions?state=waiting&q=id%3D7&limit=1");
    let Json::Object(found) = &page["items"][0] else { panic!("{page}") };
    assert_eq!(json!([found["kind"], found["winner"]["row"]]), json!(["update-delete", null]));
    assert_eq!(found["loser"]["row"], json!([["id", "7"], ["name", null], ["amount", "9007199254740993"]]));
    assert_eq!(
        [&api.get("collisions?q=id%3D8")["total"], &api.get("collisions?state=resolved")["total"]],
        [0, 0]
    );
    let far = from_afar(&api);
    assert_eq!(far(&["conflicts", "--json"]).json(), pair.wakeline.run(&["conflicts", "--json"]).json());

    far(&["conflicts", "--settle", "--keep", "reports"]).succeeds();
    far(&["reload"]).succeeds();
    process.wait_until("the delete to win", || pair.source.count("items WHERE id = 7") == 0);
    api.wait_for("summary", "it to be counted", |it| {
        it["flows"].as_array().unwrap().iter().any(|it| it["collisions"] == 1)
    });
    let lost = &api.get("collisions?state=resolved")["items"][0];
    assert_eq!(
        api.post("collisions", json!({"command": "restore", "id": lost["id"]}))["restored"]["key"],
        "id=7"
    );
    let has_row = |database: &Database| database.count("items WHERE amount = 9007199254740993") == 1;
    process.wait_until("the row to be back", || has_row(&pair.source) && has_row(&pair.target));
    far(&["conflicts", "--clear", "0s"]).succeeds();
    process.stop();
}
