//! Copies that run beside a subscription's live tables, under pressure and through breaks.

use crate::support::*;

/// Without a key, a row that is written twice shows.
const NOTES: &str = "CREATE TABLE notes (id integer, n integer);";
const WAITING: &str = "pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'";

fn with_notes() -> String {
    REPORTING.replace("'items'", "'items', 'notes'")
}

fn await_running(pair: &Pair, process: &mut Process) {
    pair.wakeline.wait_for_status(process, "it to run", |it| it["subscribers"][0]["state"] == "running");
}

#[test]
fn a_table_joins_behind_a_backlog_that_is_larger_than_the_log() {
    let pair = pair(stocked(Engine::POSTGRES.database()), Engine::POSTGRES.database());
    write_model(&pair, REPORTING);
    pair.wakeline.run(&["run", "--once"]).succeeds();
    let noise = "(SELECT string_agg(md5(random()::text), '') FROM generate_series(id, id + 399))";
    for _ in 0..16 {
        pair.source.sql(&format!("UPDATE items SET name = {noise}"));
    }
    pair.source.sql("CREATE TABLE notes (id integer PRIMARY KEY);\nINSERT INTO notes VALUES (1)");
    write_model(&pair, &format!("log_limit = '1MiB'\n{}", with_notes()));
    let mut process = pair.wakeline.spawn(&["run"]);
    await_running(&pair, &mut process);
    pair.wait_equal(&mut process);
}

#[test]
fn a_merge_that_broke_off_waits_for_the_last_commit_before_it_and_keeps_rows_aside_once() {
    let pair = pair(stocked(sqlite()), Engine::POSTGRES.database());
    pair.source.sql(&format!("{NOTES}\nINSERT INTO notes VALUES (1, 0)"));
    write_model(&pair, &with_notes());
    let mut process = pair.wakeline.spawn(&["run"]);
    await_running(&pair, &mut process);
    // As a connection of a process that was killed would, whose commit is still on its way.
    let mut late = pair.target.session();
    late.sql("BEGIN;\nINSERT INTO notes VALUES (2, 0);\nSELECT * FROM notes FOR UPDATE");
    pair.source.sql(&format!("BEGIN; DROP TABLE notes; {NOTES} INSERT INTO notes VALUES (2, 0); COMMIT"));
    process.wait_until("the merge", || pair.target.count(WAITING) > 0);
    process.kill();
    pair.target.sql(&format!("SELECT pg_terminate_backend(pid, 10000) FROM {WAITING}"));
    let mut process = pair.wakeline.spawn(&["run"]);
    process.wait_until("the next merge", || pair.target.count(WAITING) > 0);
    late.sql("COMMIT");
    await_running(&pair, &mut process);
    assert_eq!(pair.target.count("notes"), 1);
    assert_eq!(pair.target.count("notes_wakeline_kept"), 1);
    assert_eq!(pair.target.count("pg_tables WHERE tablename LIKE 'notes_wakeline_kept%'"), 1);
}

#[test]
fn a_table_that_is_written_as_it_joins_survives_kills() {
    for route in [(Engine::POSTGRES, Engine::MARIADB), (Engine::MARIADB, Engine::POSTGRES)] {
        let pair = items_on(Route { source: route.0, target: route.1 });
        pair.source.sql(&format!("{NOTES}\nINSERT INTO notes SELECT i, 0 FROM {{numbers}} WHERE i <= 500"));
        if route.0 == Engine::POSTGRES {
            pair.source.sql("ALTER TABLE notes REPLICA IDENTITY FULL");
        }
        write_model(&pair, REPORTING);
        pair.wakeline.run(&["run", "--once"]).succeeds();
        write_model(&pair, &with_notes());
        let mut session = pair.source.session();
        let mut write = |id: u64| {
            session.sql(&format!(
                "INSERT INTO notes VALUES ({id}, 0);\nUPDATE notes SET n = n + 1 WHERE id = {id} - 1;
                 UPDATE items SET amount = {id} WHERE id = 1"
            ))
        };
        for round in 1..=8 {
            let (process, started) = (pair.wakeline.spawn(&["run"]), std::time::Instant::now());
            (1..).take_while(|_| started.elapsed().as_millis() < round * 70).for_each(&mut write);
            process.kill();
        }
        let mut process = pair.wakeline.spawn(&["run"]);
        await_running(&pair, &mut process);
        pair.wait_equal(&mut process);
        assert!(!process.stop().stderr.contains("drifted"));
    }
}

#[test]
fn a_further_connection_commits_nothing_once_the_claim_is_lost() {
    use wakeline_core::contract::Connector;

    for engine in [Engine::POSTGRES, Engine::MARIADB, Engine::MYSQL] {
        let database = engine.database().with(&format!("{NOTES}\nINSERT INTO notes VALUES (1, 1)"));
        let connector: Box<dyn Connector> = match engine {
            Engine::Postgres(_) => Box::new(wakeline_postgres::Postgres::new(&database.url).unwrap()),
            _ => Box::new(wakeline_mysql::Mysql::new(&database.url).unwrap()),
        };
        let [mut first, mut further, mut next] =
            [(); 3].map(|()| connector.target(&Default::default()).unwrap());
        first.claim("reporting").unwrap();
        further.work_for("reporting", first.claimant().unwrap()).unwrap();
        let mut write = || {
            further.execute(&["UPDATE notes SET n = n + 1".into()]).unwrap();
            further.commit_rows()
        };
        write().unwrap();
        drop(first);
        next.claim("reporting").unwrap();
        assert_eq!(write().unwrap_err().kind(), wakeline_core::ErrorKind::Transient);
        assert_eq!(database.number("SELECT n FROM notes"), 2);
    }
}
