//! Inputs far beyond the usual size, each also at a tenth of that, to show how time and memory grow.

use std::fs::File;

use wakeline_testkit::{Database, Flavor, Wakeline};

use crate::report::print_table;
use crate::rig::{Options, Rig};
use crate::server::{Kind, is_postgres};

#[derive(Clone, Copy, Debug)]
pub enum Input {
    HugeCell,
    ManyColumns,
    LongBacklog,
}

/// One table, `big`, in SQL for one engine.
struct Case {
    size: String,
    create: String,
    before_copy: Vec<String>,
    after_copy: Vec<String>,
    /// A query for a value that changes with any cell.
    digest: String,
}

const SUBSCRIPTION: &str = "[subscription.copy]\nsource = 'source'\ntarget = 'target'\ntables = ['big']";
const CONDENSE: &str = "[condense.lake]\nsource = 'source'\nto = 'lake'\ninitial = true";

pub fn measure(options: &Options, postgres: Kind, input: Input) {
    let engines = [("PostgreSQL", postgres), ("MySQL", Kind::Mysql(Flavor::Mysql))];
    let engines = if matches!(input, Input::LongBacklog) { &engines[..1] } else { &engines };
    for &(engine, kind) in engines {
        for scale in [options.scale / 10.0, options.scale] {
            let rig = Rig::start(options, kind, kind);
            let source = rig.source.database();
            let case = match input {
                Input::HugeCell => huge_cell(&source, scale),
                Input::ManyColumns => many_columns(&source, scale),
                Input::LongBacklog => long_backlog(scale),
            };
            let figures = run(&rig, &source, &case, !matches!(input, Input::LongBacklog));
            print_table([&format!("{}, {engine}", case.size), "seconds", "own CPU s", "peak MiB"], figures);
        }
    }
}

fn run(rig: &Rig, source: &Database, case: &Case, has_outputs: bool) -> Vec<[String; 4]> {
    let target = rig.target.database();
    let [replicator, condenser, tailer] = [(); 3].map(|()| Wakeline::new(&rig.options.wakeline));
    replicator.model(&[("source", &source.url), ("target", &target.url)], SUBSCRIPTION);
    condenser.model(&[("source", &source.url)], CONDENSE);
    let mut figures = Vec::new();
    let mut time = |name: &str, wakeline: &Wakeline, arguments: &[&str]| {
        let turn = rig.time(|| wakeline.spawn_into(arguments, File::create("/dev/null").unwrap()));
        let (own, peak) = (turn.own_cpu.unwrap_or_default(), turn.peak_mebibytes.unwrap_or_default());
        figures.push([
            name.into(),
            format!("{:.2}", turn.seconds),
            format!("{own:.2}"),
            format!("{peak:.0}"),
        ]);
    };
    source.sql(&case.create);
    for (phase, statements) in [("first copy", &case.before_copy), ("stream", &case.after_copy)] {
        let mut session = source.session();
        statements.iter().for_each(|statement| session.sql(statement));
        time(phase, &replicator, &["run", "--once"]);
        assert_eq!(source.text(&case.digest), target.text(&case.digest), "the target is unlike the source");
        if has_outputs {
            time(&format!("condense, {phase}"), &condenser, &["run", "--once"]);
            time(&format!("tail, {phase}"), &tailer, &["tail", &source.url, "--once"]);
        }
    }
    time("verify", &replicator, &["verify"]);
    if has_outputs {
        time("extract", &condenser, &["extract", "big"]);
    }
    figures
}

fn digest(source: &Database, columns: &[String]) -> String {
    // A function of PostgreSQL takes at most 100 arguments.
    let parts: Vec<_> =
        columns.chunks(90).map(|part| format!("concat_ws('|', {})", part.join(", "))).collect();
    let hash = format!("left(md5(concat_ws('|', {})), 8)", parts.join(", "));
    let number = match is_postgres(source) {
        true => format!("('x' || {hash})::bit(32)::bigint"),
        false => format!("CAST(conv({hash}, 16, 10) AS UNSIGNED)"),
    };
    format!("SELECT concat_ws(' ', count(*), sum({number})) FROM big")
}

fn huge_cell(source: &Database, scale: f64) -> Case {
    let megabytes = (200.0 * scale).ceil() as u64;
    let kind = if is_postgres(source) { "text" } else { "longtext" };
    let cell = |seed: &str| format!("repeat(md5('{seed}'), {})", megabytes * 1_000_000 / 32);
    Case {
        size: format!("a cell of {megabytes} MB"),
        create: format!("CREATE TABLE big (id int PRIMARY KEY, body {kind})"),
        before_copy: vec![format!("INSERT INTO big VALUES (1, {})", cell("a"))],
        after_copy: vec![
            format!("INSERT INTO big VALUES (2, {})", cell("b")),
            format!("UPDATE big SET body = {} WHERE id = 1", cell("c")),
        ],
        digest: digest(source, &["id".into(), "md5(body)".into()]),
    }
}

fn many_columns(source: &Database, scale: f64) -> Case {
    // InnoDB takes 1,017.
    let count = (if is_postgres(source) { 1500.0 } else { 1000.0 } * scale.min(1.0)) as usize;
    let names: Vec<_> = (1..count).map(|at| format!("c{at}")).collect();
    let values: Vec<_> = (1..count).map(|at| format!("i * {at}")).collect();
    let insert =
        |first: usize| format!("INSERT INTO big SELECT {first} + i, {} FROM {{numbers}}", values.join(", "));
    Case {
        size: format!("{count} columns, 20,000 rows"),
        create: format!("CREATE TABLE big (id int PRIMARY KEY, {} int)", names.join(" int, ")),
        before_copy: vec![insert(0), insert(5000)],
        after_copy: vec![insert(10_000), insert(15_000), "UPDATE big SET c1 = -c1 WHERE id <= 10000".into()],
        digest: digest(source, &[&["id".into()], &names[..]].concat()),
    }
}

/// Updates to rows of a kilobyte, a megabyte to a transaction. No row comes twice in one of Wakeline's batches.
fn long_backlog(scale: f64) -> Case {
    let megabytes = (10_000.0 * scale).ceil() as u64;
    let update = |at: u64| {
        let (first, tidy) = (at % 200 * 1000, if at.is_multiple_of(200) { ";\nVACUUM big" } else { "" });
        format!(
            "UPDATE big SET body = repeat(md5(id || ' {at}'), 31) WHERE id >= {first} AND id < {first} + 1000{tidy}"
        )
    };
    let unhurried = std::iter::once("SET synchronous_commit = off".into());
    Case {
        size: format!("a backlog of {megabytes} MB"),
        create: "CREATE TABLE big (id int PRIMARY KEY, body text)".into(),
        before_copy: vec!["INSERT INTO big SELECT generate_series(0, 199999)".into()],
        after_copy: unhurried.chain((1..=megabytes).map(update)).collect(),
        digest: "SELECT concat_ws(' ', count(*), sum(hashtext(body)::bigint + id)) FROM big".into(),
    }
}
