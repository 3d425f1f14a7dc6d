//! The manual's models, its reference of keys, and the JSON Schema.

use std::process::Command;

use wakeline_engine::model::Model;

use super::assert_none;
use crate::support::*;

const SCHEMA: &str = "docs/wakeline.schema.json";

/// Prints the faults of each model in a JSON list.
const VALIDATOR: &str = "
import json, sys, jsonschema
schema, models = (json.load(open(path)) for path in sys.argv[1:])
jsonschema.Draft7Validator.check_schema(schema)
validator = jsonschema.Draft7Validator(schema)
print(json.dumps([[fault.message for fault in validator.iter_errors(model)] for model in models]))
";

fn printed_schema() -> String {
    Wakeline::new(PROGRAM).run(&["generate", "json-schema"]).succeeds().stdout
}

/// What Python's `jsonschema` has against each model.
fn objections(models: &[Json]) -> Vec<Vec<String>> {
    let folder = Wakeline::new(PROGRAM);
    folder.write("schema.json", &printed_schema());
    folder.write("models.json", &json!(models).to_string());
    let mut python = Command::new(python_with_jsonschema());
    python.args(["-c", VALIDATOR]).args(["schema.json", "models.json"].map(|name| folder.path(name)));
    serde_json::from_value(Process::spawn(&mut python).finish().succeeds().json()).unwrap()
}

fn load(model: &Json) -> Result<(), String> {
    let text = toml::to_string(model).unwrap();
    let loaded = Model::parse(&text, "wakeline.toml".as_ref(), &|_| Some("secret".into()));
    loaded.map(drop).map_err(|error| error.to_string())
}

/// An excerpt, with what it takes for granted: the ends of its subscriptions, and the servers that it names.
fn completed(excerpt: &str) -> Json {
    let mut model: Json = toml::from_str(excerpt).unwrap_or_else(|error| panic!("{error}in\n{excerpt}"));
    let mut servers = vec![("any".into(), json!({ "url": "sqlite:any" }))];
    for (kind, entries) in model.as_object_mut().unwrap().iter_mut().filter(|(kind, _)| *kind != "server") {
        let entries: Vec<&mut Json> = match entries {
            Json::Array(listed) => listed.iter_mut().collect(),
            Json::Object(named) => named.values_mut().collect(),
            _ => continue,
        };
        for entry in entries {
            if kind == "subscription" && entry["source"].is_null() {
                (entry["source"], entry["target"]) = ("one".into(), "other".into());
            }
            let is_unload = entry.get("copybook").is_some();
            let server =
                if is_unload { json!({ "kind": "ims-log" }) } else { json!({ "url": "sqlite:any" }) };
            let names = ["source", "target", "server"].into_iter().filter_map(|key| entry.get(key)?.as_str());
            servers.extend(names.map(|name| (name.to_owned(), server.clone())));
        }
    }
    for (name, server) in servers {
        if model["server"][&name].is_null() {
            model["server"][name] = server;
        }
    }
    model
}

#[test]
fn every_model_in_the_manual_loads_and_fits_the_schema() {
    let blocks = Page::all().into_iter().flat_map(|page| page.blocks).filter(|it| it.language == "toml");
    let (mut places, mut models): (Vec<_>, Vec<_>) = blocks.map(|it| (it.place, completed(&it.text))).unzip();
    assert!(models.len() > 10);

    let (wakeline, source) = (Wakeline::new(PROGRAM), stocked(sqlite()));
    wakeline.run(&["init", &source.url, "sqlite:copy.db"]).succeeds();
    let read = |name| std::fs::read_to_string(wakeline.path(name)).unwrap();
    let written = read("wakeline.toml");
    assert_eq!(read(written.lines().next().unwrap().strip_prefix("#:schema ").unwrap()), printed_schema());
    places.push("init".into());
    models.push(toml::from_str(&written).unwrap());

    let faults =
        models.iter().zip(objections(&models)).map(|(model, all)| all.into_iter().chain(load(model).err()));
    assert_none(
        places.iter().zip(faults).flat_map(|(place, all)| all.map(move |it| format!("{place}: {it}"))),
    );
}

#[test]
fn the_schema_and_the_loader_agree_on_what_is_wrong() {
    let server = "[server.a]\nurl = 'sqlite:a'\n";
    let subscription = "[subscription.s]\nsource = 'a'\ntarget = 'b'\ntables = ['*']\n";
    let map = "[[subscription.s.map]]\nfrom = 't'\n";
    let job = "[condense.c]\nsource = 'a'\nto = 'lake'\n";
    let registration = "[[registration]]\nserver = 'a'\ntable = 't'\nfile = 'f'\ncopybook = 'c'\n";
    let cases = [
        ("", "state = 's'", "stat = 's'"),
        ("", "state = 's'", "state = 1"),
        (server, "log_limit = '1.5 GB'", "log_limit = 'plenty'"),
        (server, "log_limit = 2000000", "log_limit = -1"),
        (server, "compatibility = '0801'", "compatibility = 801"),
        (server, "members = 2", "members = 0"),
        (subscription, "on_error = 'quarantine'", "on_error = 'skip'"),
        (subscription, "existing = 'repair'", "exists = 'repair'"),
        (subscription, "two_way = true", "two_way = 'yes'"),
        ("[subscription.s]\nsource = 'a'\ntarget = 'b'\n", "tables = ['t']", "tables = 't'"),
        ("[[subscription.s.map]]\n", "from = 't'", "to = 't'"),
        (map, "rules = { a = ['cut', { value = 1.5 }] }", "rules = { a = 'trim' }"),
        (map, "rules = { a = { value = 'x' } }", "rules = { a = [] }"),
        (map, "kind = 'ccd'\nbefore_image = true", "kind = 'ccd'\nbefore_image = 'a'"),
        (job, "retention = '1h 30m'", "retention = '60'"),
        (job, "file_switch = { records = 5 }", "file_switch = { minutes = 5 }"),
        (registration, "when = { A = ['x', 1], B = 2 }", "when = { A = true }"),
        (registration, "codepage = 500", "condense = 'most'"),
    ];
    let texts =
        cases.map(|(head, right, wrong)| [format!("{head}{right}"), format!("{head}{wrong}")]).concat();
    let models = Vec::from_iter(texts.iter().map(|text| completed(text)));
    for (number, objections) in objections(&models).iter().enumerate() {
        let (is_right, loaded) = (number % 2 == 0, load(&models[number]));
        assert_eq!(
            [objections.is_empty(), loaded.is_ok()],
            [is_right; 2],
            "{}: {objections:?} {loaded:?}",
            texts[number]
        );
    }
}

#[test]
fn the_schema_in_the_repository_is_current() {
    let kept = std::fs::read_to_string(repository().join(SCHEMA)).unwrap();
    assert!(kept == printed_schema(), "run `cargo run -- generate json-schema > {SCHEMA}`");
}

/// Each key below `schema`, with the header of the table that holds it, such as `subscription.NAME.map`.
fn keys<'a>(schema: &'a Json, header: &str) -> Vec<(String, &'a String, &'a Json)> {
    let mut found = Vec::new();
    for (key, value) in schema["properties"].as_object().into_iter().flatten() {
        found.push((header.to_owned(), key, value));
        let path = format!("{header}.{key}").trim_start_matches('.').to_owned();
        found.extend(keys(value, &path));
        found.extend(keys(&value["items"], &path));
        found.extend(keys(&value["additionalProperties"], &format!("{path}.NAME")));
    }
    found
}

#[test]
fn every_key_and_each_of_its_words_is_in_the_reference() {
    let (schema, page) = (serde_json::from_str(&printed_schema()).unwrap(), Page::read("docs/model.md"));
    let sections = page.text.split("\n## ").map(|section| {
        let heading = section.lines().next().unwrap().trim_matches(['`', '[', ']']);
        (if heading == "The top level" { "" } else { heading }, section)
    });
    let rows = sections.flat_map(|(header, section)| {
        let rows = section.lines().filter_map(|row| Some((row.strip_prefix("| `")?.split_once('`')?.0, row)));
        rows.map(move |(key, row)| (format!("{header}.{}", key.trim_matches(['[', ']'])), row))
    });
    let mut rows = Vec::from_iter(rows.filter(|(path, _)| !path.starts_with("Tags")));
    let mut faults = Vec::new();
    for (header, key, value) in keys(&schema, "") {
        let path = format!("{header}.{key}");
        faults.extend(
            value["description"].is_null().then(|| format!("{path} has no comment in the model's type")),
        );
        let Some((_, row)) = rows.extract_if(.., |(documented, _)| *documented == path).next() else {
            faults.push(format!("{path} has no row in {}", page.path));
            continue;
        };
        let choices = value["oneOf"].as_array().into_iter().flatten().chain([value]);
        let words = choices.flat_map(|it| it["enum"].as_array().into_iter().flatten().chain(it.get("const")));
        faults.extend(
            words
                .filter(|word| !row.contains(&word.to_string()))
                .map(|word| format!("the row of {path} lacks {word}")),
        );
    }
    assert_none(faults.into_iter().chain(rows.iter().map(|(path, _)| format!("{path} is no key"))));
}
