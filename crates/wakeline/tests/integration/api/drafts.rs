//! From picked tables to model text.

use super::*;

#[test]
fn a_draft_is_checked_changes_nothing_and_runs_once_saved() {
    let mut pair = small_model(REPORTING);
    pair.wakeline.set_variable("HIDDEN", "from-the-environment");
    pair.source
        .sql("CREATE TABLE \"<script>\" (id integer PRIMARY KEY); INSERT INTO \"<script>\" VALUES (1)");
    let (mut process, api) = listen(&pair.wakeline, &[]);
    let written = std::fs::read_to_string(pair.wakeline.path("wakeline.toml")).unwrap();
    let picked = json!({"from": "items", "to": "few", "rename": {"name": "la bel"}, "exclude": ["amount"], "where": "id <= 3"});
    let wish = json!({"name": "more \"of\" it", "source": "shop", "target": "reports", "tables": [{"from": "<script>"}, picked]});
    let with = |field: &str, value: Json| {
        let mut wish = wish.clone();
        wish[field] = value;
        wish
    };

    for (wish, words) in [
        (with("name", json!("reporting")), "already has"),
        (with("target", json!("sqlite:other.db")), "unknown server"),
        (with("source", json!("${HIDDEN}")), "unknown server ${HIDDEN}"),
        (with("existing", json!("repiar")), "did you mean repair"),
        (with("tables", json!([])), "has no tables"),
        (with("tables", json!([{"from": "itmes"}])), "itmes"),
        (with("tables", json!([{"from": "items", "to": "few", "where": "${HIDDEN} >"}])), ""),
        (with("tables", json!([{"from": "items", "to": "few", "exclude": ["nothing"]}])), "nothing"),
        (with("tables", json!([{"from": "x\"]\n[server.x]\nurl = 'sqlite:other.db'\n"}])), "server.x"),
    ] {
        let draft = api.post("draft", wish);
        assert!(draft["valid"] == false && draft["findings"].to_string().contains(words), "{draft}");
    }
    for field in ["url", "model", "state"] {
        api.ask("draft", Some(&with(field, json!("sqlite:other.db")))).refused(400);
    }
    assert!(!api.heard().contains("from-the-environment") && !pair.wakeline.path("other.db").exists());

    let draft = api.post("draft", wish);
    let (text, addition) = (draft["text"].as_str().unwrap(), draft["addition"].as_str().unwrap());
    assert!(draft["valid"] == true && text == format!("{}\n\n{addition}", written.trim_end()), "{draft}");
    assert_eq!(pair.target.tables().len(), 1);
    pair.wakeline.write("wakeline.toml", text);
    assert_eq!(pair.wakeline.run(&["check", "--json"]).succeeds().json(), draft["findings"]);

    // The address answers throughout a reload, and the charts go on.
    let points = |history: &Json| entry(&history["flows"], "name", "reporting")["points"].clone();
    let first =
        points(&api.wait_for("history", "a point", |history| points(history)[0].is_object()))[0].clone();
    assert_eq!(
        api.post("orders", json!({"command": "reload", "fix": false}))["added"],
        json!(["more \"of\" it"])
    );
    api.wait_for("summary", "the new model", |summary| summary["generation"] == 1);
    assert_eq!(await_flows(&api)["flows"].as_array().unwrap().len(), 2);
    assert_eq!(points(&api.get("history"))[0], first);
    assert_ne!(points(&api.get(&format!("history?after={}", first["at"])))[0], first);
    process.assert_running();
    assert_eq!(
        [pair.target.count("few WHERE \"la bel\" LIKE 'item%'"), pair.target.count("\"<script>\"")],
        [3, 1]
    );
    assert_eq!(metric(&api, r#"wakeline_flow_copied_rows{flow="more \"of\" it"}"#), 4.0);
    process.stop();
}
