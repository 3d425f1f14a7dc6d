//! Who wins, and what a person can do about it.

use super::*;

const NOTES: &str = "SELECT id, note, amount FROM stock ORDER BY id";

fn collide(mesh: &Mesh) {
    mesh.sites[0].sql(
        "UPDATE stock SET note = 'east', amount = amount - 3 WHERE id <= 2; DELETE FROM stock WHERE id > 2",
    );
    std::thread::sleep(std::time::Duration::from_millis(5));
    mesh.sites[1].sql("UPDATE stock SET note = 'west', amount = amount - 2 WHERE id IN (1, 3); DELETE FROM stock WHERE id = 2");
}

#[test]
fn the_latest_write_wins_and_the_loser_can_be_restored() {
    for other in [Engine::MARIADB, Engine::Sqlite] {
        let mesh = Mesh::new(&[Engine::POSTGRES, other]).start(COUNTED);
        collide(&mesh);
        mesh.ends_with(NOTES, "1 west 5, 3 west 8");
        let conflicts = mesh.conflicts();
        let found = |server: &str, key: &str| {
            conflicts.iter().find(|it| it["found_on"] == server && it["key"] == key).unwrap()
        };
        let first = found("west", "id=1");
        assert_eq!(
            (conflicts.len(), &first["kind"], &found("east", "id=3")["kind"]),
            (6, &"update-update".into(), &"update-delete".into())
        );
        assert_eq!(
            [&first["winner"]["server"], &first["loser"]["server"], &first["loser"]["row"]["note"]],
            ["west", "east", "east"]
        );
        assert!(first["winner"]["written_at"].as_str() > first["loser"]["written_at"].as_str());
        mesh.wakeline.run(&["conflicts"]).succeeds().prints(&[
            "id=2: update-delete",
            "deleted it",
            "note=east",
        ]);

        for conflict in [first, found("east", "id=2"), found("west", "id=3")] {
            mesh.wakeline.run(&["conflicts", "--restore", &conflict["id"].to_string()]).succeeds();
        }
        mesh.ends_with(NOTES, "1 east 5, 2 east 7");
        mesh.wakeline.run(&["conflicts", "--restore", "7"]).exits(2).complains(&["no collision 7"]);
        mesh.wakeline.run(&["conflicts", "--clear", "1h"]).succeeds().prints(&["0 records"]);
        mesh.wakeline.run(&["conflicts", "--clear", "0s"]).succeeds().prints(&["6 records"]);
        assert_eq!(mesh.sites[1].count("wakeline_conflict"), 0);
    }
}

#[test]
fn a_preferred_server_wins_though_it_wrote_first() {
    let mesh = Mesh::new(&[Engine::MYSQL, Engine::Sqlite]).start(&format!("prefer = 'east'\n{COUNTED}"));
    collide(&mesh);
    mesh.ends_with(NOTES, "1 east 5, 2 east 7");
    assert!(mesh.conflicts().iter().all(|conflict| conflict["winner"]["server"] == "east"));
    mesh.sites[1].sql("UPDATE stock SET note = 'later' WHERE id = 1");
    mesh.ends_with(NOTES, "1 later 5, 2 east 7");
}

#[test]
fn a_model_can_stop_for_a_person() {
    let mesh = Mesh::new(&[Engine::Sqlite; 2]).start(&format!("on_conflict = 'stop'\n{COUNTED}"));
    collide(&mesh);
    let before = mesh.read(NOTES);
    for _ in 0..2 {
        mesh.once().exits(1).complains(&["waits for a person", "id=1", "--settle"]);
    }
    let waiting = mesh.conflicts();
    assert_eq!((mesh.read(NOTES), waiting.len()), (before, 6));
    let first = entry(&waiting.into(), "key", "id=1")["id"].to_string();
    mesh.wakeline
        .run(&["conflicts", "--settle", &first, "--keep", "eest"])
        .exits(2)
        .complains(&["did you mean east"]);
    mesh.wakeline.run(&["conflicts", "--settle", &first, "--keep", "east"]).succeeds().prints(&["2 records"]);
    mesh.once().exits(1).complains(&["id=2"]);
    mesh.wakeline.run(&["conflicts", "--settle", "--keep", "west"]).succeeds().prints(&["4 records"]);
    mesh.ends_with(NOTES, "1 east 5, 3 west 8");

    mesh.sites.iter().for_each(|site| site.sql("UPDATE stock SET amount = amount + 1 WHERE id = 1"));
    mesh.once().exits(1).complains(&["id=1"]);
}

#[test]
fn a_decision_is_for_one_row_though_others_begin_alike() {
    let mesh = Mesh::new(&[Engine::Sqlite; 2]);
    mesh.sites[0].sql(&format!(
        "CREATE TABLE long (id text PRIMARY KEY, note text);
         INSERT INTO long VALUES ('{0}1', 'first'), ('{0}2', 'first')",
        "k".repeat(70)
    ));
    let mesh = mesh.start("on_conflict = 'stop'");
    mesh.sites
        .iter()
        .zip(NAMES)
        .for_each(|(site, name)| site.sql(&format!("UPDATE long SET note = '{name}'")));
    mesh.once().exits(1);
    let waiting = mesh.conflicts();
    assert_eq!(waiting.len(), 4);
    let first = waiting.iter().find(|it| it.to_string().contains("k1\"")).unwrap()["id"].to_string();
    mesh.wakeline.run(&["conflicts", "--settle", &first, "--keep", "east"]).succeeds();
    mesh.once().exits(1).complains(&["waits for a person"]);
    mesh.wakeline.run(&["conflicts", "--settle", "--keep", "west"]).succeeds();
    mesh.ends_with("SELECT note FROM long ORDER BY id", "east, west");
}

#[test]
fn unique_values_that_are_swapped_or_fought_over_end_alike() {
    let mesh = Mesh::new(&[Engine::POSTGRES; 2]).start("");
    let names = "SELECT id, name FROM stock WHERE name IS NOT NULL ORDER BY id";
    mesh.sites
        .iter()
        .for_each(|site| site.sql("CREATE UNIQUE INDEX ON stock (lower(note)) WHERE note <> 'first'"));
    mesh.once().exits(1).complains(&["stock_lower_idx", "both rows", "accept_unique_losses"]);
    mesh.model("[[subscription.east_west.map]]\nfrom = 'stock'\naccept_unique_losses = true");
    mesh.sites[0].sql("UPDATE stock SET name = 'n' || id WHERE id <= 3");
    mesh.ends_with(names, "1 n1, 2 n2, 3 n3");
    mesh.sites[1].sql(
        "BEGIN; UPDATE stock SET name = NULL WHERE id = 1; UPDATE stock SET name = 'n1' WHERE id = 2;
         UPDATE stock SET name = 'n2' WHERE id = 1; UPDATE stock SET id = 30 WHERE id = 3; COMMIT",
    );
    mesh.ends_with(names, "1 n2, 2 n1, 30 n3");
    assert_eq!(mesh.conflicts(), [] as [Json; 0]);

    mesh.sites[0]
        .sql("UPDATE stock SET name = 'x' WHERE id = 4; INSERT INTO stock VALUES (6, 'n6', 'Same', 0)");
    mesh.sites[1]
        .sql("UPDATE stock SET name = 'x' WHERE id = 5; INSERT INTO stock VALUES (7, 'n7', 'SAME', 0)");
    mesh.once().succeeds();
    let rows = mesh.read(names);
    assert!(rows[0] == rows[1] && rows[0].starts_with("1 n2, 2 n1, 5 x"), "{rows:?}");
    let losers: Vec<String> = mesh
        .conflicts()
        .iter()
        .map(|it| it["loser"]["row"]["id"].as_str().unwrap_or_default().into())
        .collect();
    for id in ["4", "6", "7"] {
        assert!(
            losers.contains(&id.into()) || rows[0].contains(&format!("{id} n{id}")),
            "{id} vanished: {losers:?}"
        );
    }
}
