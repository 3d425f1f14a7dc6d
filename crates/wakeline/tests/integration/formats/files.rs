//! Scenes that are nothing but files.

use std::fs;

use super::*;

const MAPS: &str = "on_error = 'quarantine'
[[subscription.reporting.map]]
from = 'items'
[[subscription.reporting.map]]
from = 'items'
to = 'large'
where = 'amount >= 20'
rename = { name = 'title' }
compute = { twice = 'amount * 2' }
rules = { name = 'cut' }
[[subscription.reporting.map]]
from = 'items'
to = 'history'
kind = 'ccd'
[condense.lake]
source = 'shop'
to = 'lake'
";

/// Changes wait in each place: quarantine, condense files, the change log and the source's change table.
pub fn one_way(scene: &mut Scene) {
    let shop = scene.database("shop").with(STOCKED).with("CREATE TABLE kinds (id integer PRIMARY KEY, v);");
    scene.model(&["shop", "reports"], &(subscription("reporting", "shop", "reports", "kinds") + MAPS));
    scene.run("run --once");
    scene.database("reports").sql("CREATE UNIQUE INDEX refusal ON items (amount);");
    shop.sql("INSERT INTO items VALUES (4, 'refused', 10);");
    scene.run("run --once").complains(&["quarantine"]);
    scene.run("extract items --application billing");
    scene.run("pause reporting");
    shop.sql(
        "UPDATE items SET amount = 21 WHERE id = 2;
        DELETE FROM items WHERE id = 3;
        INSERT INTO kinds VALUES (1, -7), (2, 0.1), (3, 'ß'), (4, x'00ff'), (5, NULL);",
    );
    scene.run("run --once --only lake");
    shop.sql("ALTER TABLE kinds ADD w DEFAULT 'new';\nINSERT INTO kinds VALUES (6, 6, 6);");
    scene.run("run --once --only lake");
    shop.sql("INSERT INTO items VALUES (5, 'five', 50);");
}

#[test]
fn subscriptions_and_condense_jobs_go_on_with_their_state_folder_and_without() {
    for keeps_state in [true, false] {
        for scene in Scene::stored("one-way") {
            let (shop, reports) = (scene.database("shop"), scene.database("reports").with(ADD_WITNESS));
            let epoch =
                || reports.number("SELECT checkpoint ->> '$.sequence.epoch' FROM _wakeline_subscriptions");
            let (stored_epoch, status) = (epoch(), scene.0.status());
            assert_eq!(entry(&status["subscribers"], "name", "lake")["state"], "stopped");
            if keeps_state {
                scene.attempt("run --once").exits(1).complains(&["reporting is paused"]);
                scene.run("resume reporting");
            } else {
                scene.0.delete_state();
            }
            shop.sql("UPDATE items SET id = 6 WHERE id = 5;");
            scene.run("run --once");
            assert_eq!(epoch() == stored_epoch, keeps_state);

            assert_eq!(scene.run("quarantine --json").json()[0]["key"], "id=4");
            reports.sql("DROP INDEX refusal;");
            scene.run("quarantine retry");
            remove_witness(&reports);
            assert_equal(&shop, &reports);
            assert_eq!(shown(&reports, "SELECT id, title, twice FROM large"), "2 two 42, 6 five 100");
            let history =
                "SELECT IBMSNAP_OPERATION, id FROM history ORDER BY IBMSNAP_COMMITSEQ, IBMSNAP_INTENTSEQ";
            assert_eq!(shown(&reports, history), "I 1, I 2, I 3, I 4, U 2, D 3, I 5, D 5, I 6");

            let fields = ["/DTL__CAPXACTION", "/id", "/amount"];
            assert_eq!(
                scene.lines("extract items --application billing", &fields),
                "U 2 21, D 3 30, I 5 50, U 6 50"
            );
            assert_eq!(scene.lines("extract kinds", &["/v"]), r"-7, 0.1, ß, \\x00ff, null, 6");
            scene.run("teardown");
            assert_eq!(shop.objects(), ["table items", "table kinds"]);
        }
    }
}

pub const TAIL: &str = "tail sqlite:shop.db --state state --once";

pub fn tail(scene: &mut Scene) {
    let shop = scene.database("shop").with(STOCKED);
    scene.run(TAIL);
    shop.sql("DELETE FROM items WHERE id = 1;");
    scene.run(TAIL);
    shop.sql("UPDATE items SET amount = 21 WHERE id = 2;");
}

#[test]
fn tail_prints_just_what_it_has_not() {
    for scene in Scene::stored("tail") {
        scene.database("shop").sql("INSERT INTO items VALUES (4, 'four', 40);");
        assert_eq!(scene.lines(TAIL, &["/op", "/before/amount", "/after/amount"]), "u 20 21, c null 40");
    }
}

pub fn cutover(scene: &mut Scene) {
    scene.database("old").sql(STOCKED);
    scene.model(&["old", "new"], &subscription("move", "old", "new", "items"));
    scene.run("run --once");
    scene.run("cutover move --reverse");
    scene.database("new").sql("UPDATE items SET amount = 11 WHERE id = 1;");
}

#[test]
fn the_way_back_of_a_cutover_goes_on() {
    for scene in Scene::stored("cutover") {
        scene.run("run --once");
        assert_eq!(shown(&scene.database("old"), "SELECT amount FROM items"), "11, 20, 30");
        scene.attempt("resume move").exits(1).complains(&["round for ever"]);
    }
}

/// `ahead` gets changes that wait in the change log for `behind`.
fn two_copies(source: &str) -> String {
    ["ahead", "behind"].map(|name| subscription(name, source, name, "items")).concat()
}

/// Another Wakeline writes the CCD table that this one reads.
pub fn ccd_source(scene: &mut Scene) {
    let shop = scene.database("shop").with(STOCKED);
    let map = "[subscription.ccd]\nsource = 'shop'\ntarget = 'hub'\n[[subscription.ccd.map]]\nfrom = 'items'\nkind = 'ccd'";
    scene.model(&["shop", "hub"], map);
    scene.0.write("feeder.toml", &scene.read("wakeline.toml").replace("\"state\"", "\"feeder\""));
    scene.model(&["ahead", "behind", "hub"], &format!("capture = 'ccd'\n{}", two_copies("hub")));
    scene.run("run --once -c feeder.toml");
    scene.run("run --once");
    shop.sql("UPDATE items SET amount = 21 WHERE id = 2;\nDELETE FROM items WHERE id = 3;");
    scene.run("run --once -c feeder.toml");
    scene.run("run --once --only ahead");
}

#[test]
fn a_ccd_table_is_read_on() {
    for scene in Scene::stored("ccd-source") {
        let behind = scene.database("behind").with(ADD_WITNESS);
        let shop = scene.database("shop").with("INSERT INTO items VALUES (4, 'four', 40);");
        scene.run("run --once -c feeder.toml");
        scene.run("run --once");
        remove_witness(&behind);
        assert_equal(&shop, &behind);
    }
}

const UNLOADS: &str = "[server.host]\nkind = 'vsam'\nsettle = '10ms'\nimages = 'images'
[[registration]]\nserver = 'host'\ntable = 'items'\ndataset = 'PROD.ITEMS'\nfile = 'items.dat'\ncopybook = 'items.cpy'
key = ['id']\nmax_delete = '100%'\n";

/// Records of an id, a letter, a packed amount and a float.
fn unload(scene: &Scene, items: &[(u8, u8)]) {
    let record = |&(id, tenths): &(u8, u8)| [0xf0 + id, 0xc0 + id, tenths, 0x5d, 0x41, 0x18, 0, 0];
    fs::write(scene.0.path("items.dat"), Vec::from_iter(items.iter().flat_map(record))).unwrap();
}

pub fn unloads(scene: &mut Scene) {
    scene.0.write(
        "items.cpy",
        "01 ITEM. 05 ID PIC 9. 05 NAME PIC X. 05 AMOUNT PIC S99V9 COMP-3. 05 RATE COMP-1.",
    );
    scene.model(&["ahead", "behind"], &(two_copies("host") + UNLOADS));
    unload(scene, &[(1, 1), (2, 2), (3, 3)]);
    scene.run("run --once");
    unload(scene, &[(1, 1), (2, 7), (4, 4)]);
    scene.run("run --once --only ahead");
}

#[test]
fn an_unload_is_compared_with_the_stored_image() {
    for keeps_state in [true, false] {
        for scene in Scene::stored("unloads") {
            let behind = scene.database("behind").with("UPDATE items SET name = 'untouched' WHERE id = 1;");
            if !keeps_state {
                scene.0.delete_state();
            }
            unload(&scene, &[(1, 1), (2, 7), (5, 5)]);
            scene.run("run --once");
            assert_eq!(
                shown(&behind, "SELECT * FROM items"),
                "1 untouched -1.5 1.5, 2 B -7.5 1.5, 5 E -5.5 1.5"
            );
            assert_eq!(scene.0.drift(), 0);
        }
    }
}
