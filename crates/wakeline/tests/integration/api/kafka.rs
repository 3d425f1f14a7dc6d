//! Flows to and from Kafka.

use super::*;

#[test]
fn a_publication_is_watched_commanded_and_drafted() {
    let (pair, kafka) = (small_model(""), Kafka::start());
    let servers = [("shop", pair.source_url.as_str()), ("events", &format!("{}/p", kafka.url()))];
    pair.wakeline
        .model(&servers, "[subscription.feed]\nsource = 'shop'\ntarget = 'events'\ntables = ['items']");
    let (process, api) = listen(&pair.wakeline, &["--log-format", "json"]);
    assert_eq!(entry(&api.get("summary")["servers"], "name", "events")["kind"], "kafka");
    for route in ["tables", "registrations"] {
        assert_eq!(column(&api.get(route), "name"), json!(["items"]));
    }
    for route in ["quarantine", "quarantine?flow=feed", "collisions", "files", "errors"] {
        assert_eq!(api.get(route)["total"], 0, "{route}");
    }
    assert!(api.ask("available?server=events", None).refused(400).contains("the server is Kafka"));
    assert!(
        api.ask("orders", Some(&json!({"command": "verify"}))).refused(400).contains("topics hold events")
    );

    let pause = |paused| {
        api.post("orders", json!({"command": "pause", "choice": {"only": ["feed"]}, "paused": paused}))
    };
    pause(true);
    add_items(&pair.source, 4);
    api.wait_for("summary", "a backlog", |it| {
        it["flows"][0]["state"] == "paused" && it["flows"][0]["lag_seconds"].as_f64() > Some(0.0)
    });
    pause(false);
    api.wait_for("summary", "the changes", |it| it["flows"][0]["changes"] == 5);
    assert_eq!(
        column(&json!({"items": api.post("orders", json!({"command": "resync"}))}), "topic"),
        json!(["p.items"])
    );
    await_flows(&api);
    assert_eq!(metric(&api, "wakeline_flow_changes_total{flow=\"feed\"}"), 5.0);

    let wish = json!({"name": "few", "source": "shop", "target": "events", "tables": [{"from": "items", "to": "few"}]});
    let draft = api.post("draft", wish);
    assert!(draft["valid"] == true && kafka.topics().iter().all(|it| !it.0.contains("few")), "{draft}");

    kafka.go_down();
    pair.source.sql("UPDATE items SET amount = amount + 1");
    api.wait_for("summary", "the lag to grow", |it| it["flows"][0]["lag_seconds"].as_f64() > Some(1.5));
    assert_eq!(open(&api, "/healthz").status, 200);
    assert_eq!(metric(&api, "wakeline_flow_changes_total{flow=\"feed\"}"), 5.0);
    kafka.come_up();
    api.wait_for("summary", "the changes", |it| it["flows"][0]["changes"].as_u64() > Some(5));
    for line in process.stop().stderr.lines() {
        serde_json::from_str::<Json>(line).unwrap_or_else(|_| panic!("not JSON: {line}"));
    }
}

#[test]
fn a_consumer_is_watched_commanded_and_drafted() {
    let (pair, kafka, reader) = (small_model(""), Kafka::start(), Wakeline::new(PROGRAM));
    let events = format!("{}/p", kafka.url());
    let flow = |source, target| {
        format!("[subscription.feed]\nsource = '{source}'\ntarget = '{target}'\ntables = ['items']")
    };
    pair.wakeline.model(&[("shop", &pair.source_url), ("events", &events)], &flow("shop", "events"));
    reader.model(&[("events", &events), ("reports", &pair.target_url)], &flow("events", "reports"));
    pair.wakeline.run(&["run", "--once"]).succeeds();
    let (process, api) = listen(&reader, &[]);
    api.wait_for("summary", "the rows", |it| it["flows"][0]["changes"] == 20);
    assert_eq!(metric(&api, "wakeline_flow_changes_total{flow=\"feed\"}"), 20.0);
    assert_eq!(open(&api, "/readyz").status, 200);
    for route in ["registrations", "collisions", "files", "errors"] {
        assert_eq!(api.get(route)["total"], 0, "{route}");
    }
    assert!(api.ask("orders", Some(&json!({"command": "verify"}))).refused(400).contains("reads Kafka"));
    let wish = json!({"name": "few", "source": "events", "target": "reports", "tables": [{"from": "items", "to": "few"}]});
    let draft = api.post("draft", wish);
    assert!(draft["valid"] == true && !format!("{:?}", pair.target.tables()).contains("few"), "{draft}");
    api.post("orders", json!({"command": "pause", "choice": {"only": ["feed"]}, "paused": true}));
    api.wait_for("summary", "a growing lag", |it| {
        it["flows"][0]["state"] == "paused" && it["flows"][0]["lag_seconds"].as_f64() > Some(0.0)
    });
    process.stop();
}
