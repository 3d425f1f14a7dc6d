//! Metrics, health and errors, also once nothing runs any more.

use std::collections::BTreeSet;

use super::*;

fn metric_names(text: &str) -> BTreeSet<&str> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    words.filter_map(|word| word.strip_prefix("wakeline_")).collect()
}

#[test]
fn a_failed_run_stays_up_says_why_and_can_be_revived() {
    let pair = small_model(REPORTING);
    pair.target.sql(&ITEMS.replace("amount integer", "amount integer CHECK (amount < 100)"));
    let (mut process, api) = listen(&pair.wakeline, &[]);
    add_items(&pair.source, 4);
    api.wait_for("summary", "the changes", |summary| summary["flows"][0]["changes"] == 5);
    assert_eq!(metric(&api, "wakeline_flow_changes_total{flow=\"reporting\"}"), 5.0);

    let metrics = open(&api, "/metrics").body;
    let (served, alerted) =
        (metric_names(&metrics), metric_names(include_str!("../../../../../docs/alerts.yml")));
    assert!(alerted.len() > 10 && alerted.is_subset(&served), "{alerted:?} {served:?}");
    for name in served {
        assert!(include_str!("../../../../../docs/monitoring.md").contains(&format!("`{name}`")), "{name}");
    }

    let fail = |id: u32| {
        pair.source.sql(&format!("UPDATE items SET amount = 100 WHERE id = {id}"));
        api.wait_for("summary", "the failure", |summary| summary["state"] == "failed")
    };
    let error = fail(7)["flows"][0]["error"].clone();
    let cause = error["cause"].as_str().unwrap();
    assert!(cause.contains("id=7") && !cause.contains("fix:") && error["fix"].is_string(), "{error}");
    api.wait_for("summary", "the lag to grow", |it| it["flows"][0]["lag_seconds"].as_f64() >= Some(1.0));
    assert_eq!(metric(&api, "wakeline_flow_state{flow=\"reporting\",state=\"failed\"}"), 1.0);
    assert_eq!(metric(&api, "wakeline_flow_errors_total{flow=\"reporting\"}"), 1.0);
    assert!(!open(&api, "/metrics").body.contains("id=7"));
    assert_eq!(open(&api, "/healthz").json(200), json!({"ok": true, "state": "failed"}));
    assert_eq!(open(&api, "/readyz").json(503), json!({"ok": false, "state": "failed"}));
    from_afar(&api)(&["status", "--max-lag", "1h"]).exits(1).prints(&["failed", "id=7"]);
    pair.wakeline.run(&["status", "--max-lag", "1h"]).exits(1).prints(&["failed", "id=7"]);

    pair.source.sql("UPDATE items SET amount = 1 WHERE id = 7");
    api.post("orders", json!({"command": "resync"}));
    process.wait_equal(&pair.source, &pair.target);
    await_flows(&api);
    let errors = api.get("errors");
    assert_eq!(column(&errors, "cause"), json!([cause]));
    assert!(errors["items"][0]["ended_at"].is_number() && open(&api, "/readyz").status == 200);

    fail(8);
    process.end(Signal::SIGTERM).exits(1);
    pair.wakeline.run(&["run", "--once", "--listen", "0"]).exits(1).complains(&["id=8"]);
}

#[test]
fn a_copy_shows_its_progress() {
    let pair = items_on(Route { source: Engine::POSTGRES, target: Engine::POSTGRES });
    pair.source.sql("ANALYZE items");
    // Each row waits for a lock that the test holds.
    pair.target.sql(
        &ITEMS.replace("amount integer", "amount integer CHECK (pg_advisory_lock_shared(1) IS NOT NULL)"),
    );
    let mut holder = pair.target.session();
    holder.sql("SELECT pg_advisory_lock(1)");
    write_model(&pair, REPORTING);
    let mut process = pair.wakeline.spawn(&["run", "--listen", "0"]);
    let api = Api::of(&mut process);
    let page = api
        .wait_for("tables?state=copying", "a rate", |page| page["items"][0]["rows_per_second"].is_number());
    assert_eq!(column(&page, "rows_estimated"), json!([20]));
    assert_eq!(api.get("summary")["flows"][0]["copy"]["rows_estimated"], 20);
    holder.sql("SELECT pg_advisory_unlock(1)");
    assert!(await_flows(&api)["flows"][0]["copy"].is_null());
    process.stop();
}

#[test]
fn a_standby_is_healthy_but_not_ready_until_it_takes_over() {
    let pair = items_on(Route { source: Engine::POSTGRES, target: Engine::POSTGRES });
    write_model(&pair, REPORTING);
    let (leader, leaders_api) = listen(&pair.wakeline, &[]);
    let second = Wakeline::new(PROGRAM);
    second.model(&[("reports", &pair.target_url), ("shop", &pair.source_url)], REPORTING);
    let mut standby = second.spawn(&["run", "--listen", "0"]);
    let api = Api::of(&mut standby);
    let summary = api.wait_for("summary", "it to wait", |summary| summary["state"] == "standby");
    assert!(summary["sources"][0]["leader"].is_string());
    assert_eq!([open(&api, "/healthz").status, open(&api, "/readyz").status], [200, 503]);
    assert_eq!(metric(&api, "wakeline_state{state=\"standby\"}"), 1.0);
    assert!(api.ask("orders", Some(&json!({"command": "resync"}))).refused(409).contains("another process"));
    leaders_api.wait_for("summary", "the leader to see it", |it| it["sources"][0]["standby"].is_string());

    leader.stop();
    await_flows(&api);
    wait_until("it to be ready", || open(&api, "/readyz").status == 200);
    standby.stop();
}
