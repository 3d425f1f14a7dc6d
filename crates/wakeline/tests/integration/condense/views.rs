//! DuckDB reads the files, and the current-state views equal the source.

use wakeline_testkit::conformance::Scenario;

use super::*;

/// `option` is the condense option of every table that has a key.
fn scenarios_end_equal(engine: Engine, folder: &str, option: &str) {
    for scenario in Scenario::all_in(folder) {
        eprintln!("{}", scenario.name);
        let keys = "tables = ['*']\ninitial = true\nallow_key_change = true\non_gap = 'reload'\n";
        let lake = Lake::new(engine.database().with(&scenario.schema), keys);
        let registrations = lake.run("registrations --json").succeeds().json();
        let keyed = registrations.as_array().unwrap().iter().filter(|it| it["key"] != json!([]));
        let options = keyed.map(|it| registration(&text(&it["table"]), &format!("condense = '{option}'")));
        lake.configure(&(keys.to_owned() + &options.collect::<String>()));
        for step in &scenario.steps {
            lake.source.sql(step);
            lake.once();
        }
        lake.assert_current(&DuckDb::new(&lake.views()));
    }
}

#[test]
fn portable_scenarios_under_part() {
    scenarios_end_equal(Engine::POSTGRES, "portable", "part");
}

#[test]
fn portable_scenarios_under_full() {
    scenarios_end_equal(Engine::Sqlite, "portable", "full");
}

#[test]
fn postgres_scenarios_under_part() {
    scenarios_end_equal(Engine::POSTGRES, "postgres", "part");
}

#[test]
fn postgres_scenarios_under_full() {
    scenarios_end_equal(Engine::POSTGRES, "postgres", "full");
}

#[test]
fn views_follow_new_sets_and_read_only_catalogued_files() {
    let lake = Lake::new(stocked(Engine::POSTGRES.database()), "");
    lake.configure_at("it's a [lake]*", "", "initial = true");
    lake.run("views --dialect duckdb").exits(1).complains(&["no closed file yet"]);
    lake.once();
    let (duckdb, first) = (DuckDb::new(&lake.views()), text(&lake.files()[0]["path"]));
    std::fs::copy(&first, first.replace(".parquet", "-orphan.parquet")).unwrap();
    add_items(&lake.source, 5);
    lake.source.sql("DELETE FROM items WHERE id = 2; UPDATE items SET id = 2 WHERE id = 3;");
    lake.once();
    lake.assert_current(&duckdb);
    let history = duckdb.rows("SELECT count(*) AS n, min(DTL__TAG) AS tag FROM items_history");
    assert_eq!(history, [json!({ "n": 28, "tag": lake.files()[0]["tag"] })]);
}

#[test]
fn a_new_version_starts_new_files_even_with_its_number_taken() {
    let lake = Lake::new(stocked(Engine::POSTGRES.database()), "initial = true");
    lake.once();
    lake.source.sql("ALTER TABLE items ADD colour text DEFAULT 'red'");
    lake.once();
    lake.assert_current(&DuckDb::new(&lake.views()));
    lake.wakeline.delete_state();
    add_items(&lake.source, 2);
    lake.once();
    assert_eq!(lake.files().iter().map(|file| &file["version"]).collect::<Vec<_>>(), [1, 2, 1]);
    lake.assert_current(&DuckDb::new(&lake.views()));
    lake.assert_replays("items", &["id"], &["id", "amount", "colour"]);
}

#[test]
fn files_on_s3_survive_an_outage_and_duckdb_reads_them() {
    let (s3, mut lake) = (S3::start(), Lake::new(stocked(Engine::POSTGRES.database()), ""));
    let (proxy, to) = (Proxy::to(s3.port), format!("s3://{}/a b/c", S3::BUCKET));
    S3::introduce(&mut lake.wakeline, proxy.port());
    lake.configure_at(&to, "", "initial = true");
    let mut process = lake.start(&[]);
    let duckdb = s3.duckdb(&lake.views());

    proxy.go_down();
    add_items(&lake.source, 5);
    lake.run("fileswitch").exits(1).complains(&["cannot use s3://lake", "nothing is lost"]);
    lake.wakeline
        .wait_for_status(&mut process, "the error", |status| status["subscribers"][0]["state"] == "retrying");
    proxy.come_up();
    process.wait_until("the job to work again", || lake.run("shutcond").status.success());
    process.finish().succeeds().conceals(S3::SECRET);
    lake.assert_current(&duckdb);

    lake.configure_at(&to, "", "initial = true\nmode = 'batch'");
    // Enough for an upload in parts.
    lake.source.sql(
        "INSERT INTO items SELECT 100 + i, (SELECT string_agg(md5((i * 1000 + j)::text), '') FROM generate_series(1, 1000) AS j), 0
         FROM generate_series(1, 300) AS i",
    );
    proxy.go_down();
    lake.run("run").exits(1).complains(&["cannot use s3://lake"]);
    proxy.come_up();
    lake.wakeline.delete_state();
    lake.run("run").succeeds();
    assert!(lake.files().last().unwrap()["bytes"].as_u64().unwrap() > 8 << 20);
    lake.assert_items_replay();
    assert_eq!(duckdb.rows("SELECT count(*) AS n FROM items_current"), [json!({ "n": 325 })]);

    lake.wakeline.set_variable("AWS_SECRET_ACCESS_KEY", "another-secret");
    lake.run("files").exits(1).complains(&["AWS_SECRET_ACCESS_KEY"]).conceals("another-secret");
}

#[test]
fn a_value_that_no_file_holds_is_never_shown_as_null() {
    let source = Engine::POSTGRES.database().with(
        "CREATE TABLE t (id int PRIMARY KEY, n int, body text);
         ALTER TABLE t ALTER body SET STORAGE EXTERNAL;
         INSERT INTO t VALUES (1, 0, repeat('x', 9000)), (2, 0, repeat('y', 9000));",
    );
    let lake = Lake::new(source, "");
    lake.once();
    lake.source.sql("DELETE FROM t WHERE id = 2; INSERT INTO t VALUES (3, 0, NULL)");
    lake.once();
    let duckdb = DuckDb::new(&lake.views());
    duckdb.run("FROM t_current").exits(1).complains(&["t_current", "does not exist"]);
    assert_eq!(duckdb.rows("FROM t_changed"), [json!({ "id": 3, "n": 0, "body": null })]);
    lake.source.sql("UPDATE t SET n = 1 WHERE id = 1");
    lake.once();
    duckdb.run("FROM t_changed").exits(1).complains(&["body", "initial = true"]);
}
