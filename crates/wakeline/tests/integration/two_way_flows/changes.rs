//! Tables that change, and damage that is mended by merging again.

use super::*;

#[test]
fn a_running_mesh_waits_for_both_sides_to_be_altered_and_takes_new_tables() {
    let mesh = Mesh::new(&[Engine::POSTGRES, Engine::MARIADB]).start("");
    let (east, west) = (&mesh.sites[0], &mesh.sites[1]);
    let mut process = mesh.wakeline.spawn(&["run"]);
    mesh.wakeline.wait_for_status(&mut process, "the mesh to run", |status| {
        status["running"] == true && status["subscribers"][0]["state"] == "running"
    });
    east.sql("ALTER TABLE stock ADD colour varchar(9); UPDATE stock SET colour = 'red' WHERE id = 1");
    let says = |words: &'static str| move |status: &Json| status["subscribers"].to_string().contains(words);
    mesh.wakeline.wait_for_status(&mut process, "the mesh to wait", says("no column colour"));
    west.sql("DELETE FROM stock WHERE id > 2; ALTER TABLE stock ADD colour varchar(9); UPDATE stock SET colour = 'blue' WHERE id = 2");
    process.wait_until("both to agree", || {
        mesh.read("SELECT id, colour FROM stock ORDER BY id") == ["1 red, 2 blue"; 2]
    });

    east.sql("CREATE TABLE keyless (n int); CREATE TABLE fresh (id int PRIMARY KEY); ALTER TABLE fresh REPLICA IDENTITY FULL; INSERT INTO fresh VALUES (1)");
    mesh.wakeline.wait_for_status(&mut process, "a complaint", says("needs a key"));
    process
        .wait_until("the new table", || west.tables().concat().contains("fresh") && west.count("fresh") == 1);
    west.sql("INSERT INTO fresh VALUES (2)");
    process.wait_until("its way back", || east.count("fresh") == 2);
    process.stop();
}

#[test]
fn writes_that_passed_by_the_triggers_are_noticed_and_mended() {
    let mesh = Mesh::new(&[Engine::POSTGRES; 2]).start(COUNTED);
    let rows = "SELECT id, note FROM stock WHERE id >= 4 ORDER BY id";
    mesh.sites[1].sql(
        "ALTER TABLE stock DISABLE TRIGGER USER; UPDATE stock SET note = 'damaged' WHERE id = 4; DELETE FROM stock WHERE id = 5;
         INSERT INTO stock VALUES (6, NULL, 'unseen', 0)",
    );
    mesh.once().exits(1).complains(&["must be merged again", "resync"]);
    mesh.wakeline.run(&["verify"]).exits(1).prints(&["id=4", "id=5", "id=6"]);
    mesh.wakeline.run(&["verify", "--repair"]).succeeds();
    assert_eq!(mesh.read(rows), ["4 first, 5 first, 6 unseen"; 2]);
    assert_eq!(mesh.conflicts()[0]["loser"]["row"]["note"], "damaged");

    mesh.sites[0].sql("DELETE FROM stock WHERE id = 4");
    mesh.sites[1].sql(&format!(
        "UPDATE stock SET note = 'kept' WHERE id = 5; SELECT pg_drop_replication_slot('{}')",
        idle_slot(&mesh.sites[1])
    ));
    mesh.once().exits(1).complains(&["resync"]);
    mesh.wakeline.run(&["resync", "--all"]).succeeds();
    mesh.ends_with(rows, "5 kept, 6 unseen");
}

#[test]
fn a_backup_older_than_a_purge_brings_no_deleted_row_back() {
    for (sites, restored) in [(2, 0), (2, 1), (3, 0)] {
        let others = subscription("east", "north") + &subscription("west", "north");
        let mesh = Mesh::new(&vec![Engine::Sqlite; sites]).start(if sites == 3 { &others } else { "" });
        let (site, other) = (&mesh.sites[restored], &mesh.sites[1 - restored]);
        let ids = "SELECT id FROM stock ORDER BY id";
        site.sql("INSERT INTO stock VALUES (6, NULL, 'versioned', 0)");
        mesh.ends_with(ids, "1, 2, 3, 4, 5, 6");
        let (file, backup) =
            (site.url.strip_prefix("sqlite:").unwrap(), tempfile::NamedTempFile::new().unwrap());
        rusqlite::Connection::open(file).unwrap().backup("main", backup.path(), None::<fn(_)>).unwrap();
        other.sql("DELETE FROM stock WHERE id IN (2, 6); INSERT INTO stock VALUES (7, NULL, 'since', 0)");
        mesh.ends_with(ids, "1, 3, 4, 5, 7");

        rusqlite::Connection::open(file).unwrap().restore("main", backup.path(), None::<fn(_)>).unwrap();
        site.sql("INSERT INTO stock VALUES (8, NULL, 'after the restore', 0)");
        mesh.once().exits(1).complains(&["resync"]);
        mesh.wakeline.run(&["resync", "--all"]).succeeds();
        mesh.ends_with(ids, "1, 3, 4, 5, 7, 8");
        assert!(mesh.conflicts().iter().any(|conflict| conflict["loser"]["row"]["note"] == "versioned"));
        other.sql("INSERT INTO stock VALUES (2, NULL, 'again', 0)");
        mesh.ends_with(ids, "1, 2, 3, 4, 5, 7, 8");
    }
}
