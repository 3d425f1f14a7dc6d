//! What a later release has stored is refused, and not taken for damage or for nothing.

use std::fs;

use super::*;

const NEWER: [&str; 2] = ["format 99", "Wakeline that"];

fn any(name: &str) -> Scene {
    Scene::stored(name).next().unwrap()
}

#[test]
fn files_of_a_later_format_are_refused() {
    for (name, part, command) in [
        ("one-way", "/status.json", "status"),
        ("one-way", "/paused.json", "run --once"),
        ("one-way", "/catalog/head.json", "files"),
        ("one-way", "/catalog/sets/", "extract items"),
        ("one-way", "/catalog/tables/", "extract items"),
        ("one-way", "/catalog/readers/", "extract items --application billing"),
        ("cutover", "/ways-back.json", "run --once"),
        ("tail", "/tail-position.json", files::TAIL),
        ("tail", "/tail-tables.json", files::TAIL),
        ("unloads", "/manifest.json", "run --once"),
    ] {
        let scene = any(name);
        for file in scene.paths().iter().filter(|path| path.to_str().unwrap().contains(part)) {
            let mut document: Json = fs::read_to_string(file).unwrap().parse().unwrap();
            document["format"] = 99.into();
            fs::write(file, document.to_string()).unwrap();
        }
        scene.attempt(command).exits(1).complains(&NEWER);
    }
}

#[test]
fn tables_of_a_later_format_are_refused() {
    let raise = |table, column| format!("UPDATE {table} SET {column} = json_set({column}, '$.format', 99)");
    for (name, database, script) in [
        // A later format has another checksum too.
        ("unloads", "state/catalog", "PRAGMA user_version = 99;\nPRAGMA application_id = 1;".into()),
        ("unloads", "behind", raise("_wakeline_subscriptions", "checkpoint")),
        ("unloads", "behind", raise("_wakeline_tables", "document")),
    ] {
        let scene = any(name);
        scene.database(database).sql(&script);
        scene.attempt("run --once").exits(1).complains(&NEWER);
    }

    let scene = any("one-way");
    scene.database("reports").sql("UPDATE wakeline_quarantine SET format = 99");
    scene.attempt("quarantine").exits(1).complains(&["the Wakeline that wrote it"]);
    let shop = scene.database("shop");
    let state = shop.text("SELECT name FROM sqlite_schema WHERE name LIKE '%$state'");
    shop.sql(&format!("UPDATE \"{state}\" SET format = 99"));
    scene.attempt("run --once --only lake").exits(1).complains(&NEWER);

    let mut scene = any("kafka");
    scene.0.write("topics.jsonl", &scene.read("topics.jsonl").replace(r#"\"format\":1"#, r#"\"format\":99"#));
    let _kafka = kafka::restore(&mut scene);
    scene.attempt(kafka::PUBLISH).exits(1).complains(&NEWER);
    scene.attempt("run --once").exits(1).complains(&["newer format"]);
}
