//! Going on from what each release has stored. The fixtures lie in `tests/formats/RELEASE/SCENE`.
//!
//! A scene is the folder of a Wakeline that has work left to do. One function plays it up to there, for
//! `scripts/write-fixtures`, and a test plays the rest from the fixture of each release. So a scene's
//! rows never change; a new format gets a new scene.

mod files;
mod fixture;
mod kafka;
mod newer;
mod servers;

use crate::support::*;
use fixture::Scene;

#[test]
#[ignore = "writes the fixtures that this release lacks"]
fn write_fixtures() {
    Scene::write("one-way", files::one_way);
    Scene::write("tail", files::tail);
    Scene::write("cutover", files::cutover);
    Scene::write("ccd-source", files::ccd_source);
    Scene::write("unloads", files::unloads);
    Scene::write("kafka", kafka::relay);
    Scene::write("postgres", servers::postgres);
    for flavor in Flavor::ALL {
        Scene::write(flavor.product(), |scene| servers::mysql(scene, flavor));
    }
}

const STOCKED: &str = "CREATE TABLE items (id integer PRIMARY KEY, name text, amount integer);
INSERT INTO items VALUES (1, 'één', 10), (2, 'two', 20), (3, NULL, 30);";

/// A row that a new copy or a merge would take away.
const ADD_WITNESS: &str = "INSERT INTO items (id) VALUES (-1)";

#[track_caller]
fn remove_witness(target: &Database) {
    assert_eq!(target.count("items WHERE id = -1"), 1, "the table was copied again");
    target.sql("DELETE FROM items WHERE id = -1");
}

fn subscription(name: &str, source: &str, target: &str, tables: &str) -> String {
    format!("[subscription.{name}]\nsource = '{source}'\ntarget = '{target}'\ntables = ['{tables}']\n")
}

/// A query's rows on one line.
fn shown(database: &Database, query: &str) -> String {
    let show = |row: &Row| Vec::from_iter(row.iter().map(ToString::to_string)).join(" ");
    Vec::from_iter(database.rows(query).iter().map(show)).join(", ")
}
