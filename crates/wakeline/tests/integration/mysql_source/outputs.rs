//! `tail` and condense jobs on a binlog.

use super::on_both;
use crate::condense::Lake;
use crate::support::*;

fn tail(wakeline: &Wakeline, source: &Database, more: &[&str]) -> Outcome {
    wakeline.run(&[&["tail", &source.url, "--state", Wakeline::STATE, "--once"], more].concat())
}

fn events(outcome: Outcome) -> Vec<Json> {
    outcome.succeeds().stdout.lines().map(|line| line.parse().unwrap()).collect()
}

#[test]
fn a_tail_starts_from_now_and_keeps_to_its_database() {
    on_both(|flavor| {
        let (server, wakeline) = (Mysql::shared(flavor), Wakeline::new(PROGRAM));
        let (source, neighbour) = (stocked(server.database()), stocked(server.database()));
        assert!(events(tail(&wakeline, &source, &[]).complains(&["starts from now, at "])).is_empty());
        add_items(&neighbour, 1);
        source.sql(
            "UPDATE items SET name = 'é' WHERE id = 2; DELETE FROM items WHERE id = 3; TRUNCATE items; \
             CREATE TABLE later (id integer); INSERT INTO later VALUES (7)",
        );
        let seen = events(tail(&wakeline, &source, &[]));
        assert_eq!(seen.iter().map(|event| event["op"].as_str().unwrap()).collect::<String>(), "udtctr");
        assert_eq!(seen[0]["before"], json!({"id": 2, "name": "item 2", "amount": 0}));
        assert_eq!((&seen[0]["after"]["name"], &seen[3]["after"]["id"]), (&json!("é"), &json!(7)));
    });
}

#[test]
fn applied_changes_show_their_origin_and_none_of_wakelines_tables() {
    on_both(|flavor| {
        let (pair, wakeline) =
            (pair(stocked(sqlite()), Mysql::shared(flavor).database()), Wakeline::new(PROGRAM));
        pair.catch_up();
        tail(&wakeline, &pair.target, &[]).succeeds();
        pair.source.sql("DELETE FROM items WHERE id = 1");
        pair.catch_up();
        pair.target.sql("DELETE FROM items WHERE id = 2");
        let seen = events(tail(&wakeline, &pair.target, &[]));
        let [applied, own] = &seen[..] else { panic!("{seen:?}") };
        assert!(applied["source"]["origin"].as_str().unwrap().starts_with("wakeline_"));
        assert!(own["source"]["origin"].is_null());
    });
}

#[test]
fn a_condense_job_writes_the_rows_and_then_the_changes() {
    on_both(|flavor| {
        let lake = Lake::new(stocked(Mysql::shared(flavor).database()), "initial = true");
        lake.once();
        lake.source.sql("UPDATE items SET name = 'changed' WHERE id = 2; DELETE FROM items WHERE id = 3");
        lake.once();
        let records = lake.extract("items");
        assert_eq!(
            (records.len(), &records[20]["name"], &records[21]["id"]),
            (22, &json!("changed"), &json!(3))
        );
    });
}
