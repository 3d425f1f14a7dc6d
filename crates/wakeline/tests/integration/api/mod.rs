//! `run --listen`: the JSON API, metrics and health, and the commands that use them.

mod access;
mod drafts;
mod kafka;
mod lists;
mod monitoring;

use crate::support::*;

/// Starts the model, and waits until all its flows are up.
#[track_caller]
fn listen(wakeline: &Wakeline, options: &[&str]) -> (Process, Api) {
    let mut process = wakeline.spawn(&[&["run", "--listen", "0"], options].concat());
    let api = Api::of(&mut process);
    await_flows(&api);
    (process, api)
}

#[track_caller]
fn await_flows(api: &Api) -> Json {
    api.wait_for("summary", "all flows to run", |summary| {
        let mut flows = summary["flows"].as_array().unwrap().iter();
        summary["state"] == "running" && flows.all(|flow| flow["state"] == "running")
    })
}

/// A model of two SQLite databases, `shop` with its items and `reports`.
fn small_model(rest: &str) -> Pair {
    let pair = items_on(Route { source: Engine::Sqlite, target: Engine::Sqlite });
    write_model(&pair, rest);
    pair
}

/// A folder without a model, from which commands are given with `--at`.
fn from_afar(api: &Api) -> impl Fn(&[&str]) -> Outcome {
    let mut far = Wakeline::new(PROGRAM);
    far.set_variable("WAKELINE_TOKEN", &api.token);
    move |words| far.run(&[words, &["--at", &api.address]].concat())
}

/// One field of each item of a page.
fn column(page: &Json, field: &str) -> Json {
    page["items"].as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}

fn open(api: &Api, path: &str) -> Reply {
    api.request("GET", path, &[], "")
}

/// The value of one series, written in full.
#[track_caller]
fn metric(api: &Api, series: &str) -> f64 {
    let metrics = open(api, "/metrics").body;
    let value = metrics.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' '));
    value.unwrap_or_else(|| panic!("no {series} in {metrics}")).parse().unwrap()
}

/// The routes under `/api/v1` that the manual names, as method and route.
fn documented_routes() -> std::collections::BTreeSet<(&'static str, &'static str)> {
    let quoted = include_str!("../../../../../docs/api.md").split('`');
    let routes =
        quoted.filter_map(|text| text.split_once(" /api/v1/")).filter(|it| ["GET", "POST"].contains(&it.0));
    routes.map(|(method, route)| (method, route.split('?').next().unwrap())).collect()
}
