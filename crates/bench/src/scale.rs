//! What one process carries: many tables of one source, and many sources.

use std::fs;
use std::thread;
use std::time::{Duration, Instant};

use wakeline_testkit::{Api, Database, Flavor, Postgres, Process, Wakeline, assert_equal};

use crate::contender::console;
use crate::report::print_table;
use crate::rig::{Options, Rig};
use crate::server::{Engine, Kind};
use crate::usage;

const ROWS: usize = 100;
/// Each updates all rows of one table.
const TRANSACTIONS_PER_TABLE: usize = 4;
const SETTLE: Duration = Duration::from_secs(3);
const WATCH: Duration = Duration::from_secs(15);

pub fn many_tables(options: &Options, postgres: Kind) {
    let tables = scaled(1000, options);
    for (name, kind) in [("PostgreSQL", postgres), ("MySQL", Kind::Mysql(Flavor::Mysql))] {
        let rig = Rig::start(options, kind, kind);
        let sources = [stocked(rig.source.database(), 0, tables)];
        measure(&rig, &format!("{tables} tables, {name}"), &sources);
    }
}

/// The sources are databases of one server, and all go into one database.
pub fn many_sources(options: &Options, postgres: Kind) {
    const TABLES: usize = 10;
    let Kind::Postgres(version) = postgres else { unreachable!("it is measured on PostgreSQL") };
    let count = scaled(50, options);
    let settings = ["max_connections = 600", "max_replication_slots = 200", "max_wal_senders = 200"];
    let rig = Rig::of(options, [(); 2].map(|()| Engine::Postgres(Postgres::durable(version, &settings))));
    let sources: Vec<_> = (0..count).map(|at| stocked(rig.source.database(), at * TABLES, TABLES)).collect();
    measure(&rig, &format!("{count} sources of {TABLES} tables"), &sources);
}

fn scaled(count: usize, options: &Options) -> usize {
    ((count as f64 * options.scale).round() as usize).max(1)
}

fn stocked(database: Database, first: usize, tables: usize) -> Database {
    let rows: Vec<_> = (0..ROWS).map(|id| format!("({id}, 0, 'the note of row {id}')")).collect();
    let (rows, mut session) = (rows.join(", "), database.session());
    for table in first..first + tables {
        session.sql(&format!(
            "CREATE TABLE t{table} (id integer PRIMARY KEY, amount bigint, note varchar(100));\nINSERT INTO t{table} VALUES {rows};"
        ));
    }
    drop(session);
    database
}

/// Goes round the tables, and returns the number of changes.
fn build_backlog(source: &Database) -> usize {
    let (tables, mut session) = (source.tables(), source.session());
    for table in tables.iter().cycle().take(tables.len() * TRANSACTIONS_PER_TABLE) {
        session.sql(&format!("UPDATE {table} SET amount = amount + id + 1"));
    }
    tables.len() * TRANSACTIONS_PER_TABLE * ROWS
}

fn measure(rig: &Rig, name: &str, sources: &[Database]) {
    let (wakeline, target) = (Wakeline::new(&rig.options.wakeline), rig.target.database());
    let flow = |(at, source): (usize, &Database)| {
        format!(
            "[server.s{at}]\nurl = {:?}\n[subscription.s{at}]\nsource = 's{at}'\ntarget = 'target'\ntables = ['*']\n",
            source.url
        )
    };
    wakeline.model(&[("target", &target.url)], &sources.iter().enumerate().map(flow).collect::<String>());
    let once = || {
        let turn = rig.time(|| wakeline.spawn(&["run", "--once"]));
        sources.iter().for_each(|source| assert_equal(source, &target));
        turn
    };
    let time = |arguments: &[&str]| {
        let turn = rig.time(|| wakeline.spawn(arguments));
        let peak = turn.peak_mebibytes.map(|peak| format!(", {peak:.0} MiB")).unwrap_or_default();
        [arguments.join(" "), format!("{:.2} s{peak}", turn.seconds)]
    };
    let mut figures = Vec::from([&["tables", "s0"][..], &["check"], &["schema"]].map(time));
    let (copy, start) = (once(), once());
    let changes: usize = sources.iter().map(build_backlog).sum();
    let stream = once();
    for (measure, turn) in [("first copy", copy), ("start and stop", start), ("backlog, with both", stream)] {
        let (own, peak) = (turn.own_cpu.unwrap_or_default(), turn.peak_mebibytes.unwrap_or_default());
        let cpu =
            format!("CPU of Wakeline {own:.2}, source {:.2}, target {:.2}", turn.source_cpu, turn.target_cpu);
        figures.push([measure.into(), format!("{:.2} s ({cpu}), {peak:.0} MiB", turn.seconds)]);
    }
    figures
        .push(["changes a second".into(), format!("{:.0} (of {changes})", changes as f64 / stream.seconds)]);
    let run = |arguments: &[&str]| {
        let mut process = wakeline.spawn(arguments);
        wakeline.wait_for_status(&mut process, "all to run", |status| {
            status["running"] == true
                && status["subscribers"].as_array().unwrap().iter().all(|it| it["state"] == "running")
        });
        process
    };
    figures.push(idle_with_a_console(run(&["run", "--listen", "0"])));
    let process = run(&["run"]);
    figures.extend(idle(rig, &process));
    figures.extend([&["status"][..], &["registrations"], &["verify"], &["reload"]].map(time));
    process.stop();
    if sources.len() == 1 {
        figures.push(time(&["resync", "--all"]));
    }
    figures.push(time(&["teardown"]));
    print_table([name, ""], figures);
}

/// A console's cost is too small to show in a rate.
fn idle_with_a_console(mut process: Process) -> [String; 2] {
    const POLL: Duration = Duration::from_secs(2);
    let api = Api::of(&mut process);
    thread::sleep(SETTLE);
    let (before, start) = (usage::cpu_seconds(process.id()), Instant::now());
    while start.elapsed() < WATCH {
        console::poll(&api);
        thread::sleep(POLL);
    }
    let share = (usage::cpu_seconds(process.id()) - before) / start.elapsed().as_secs_f64() * 100.0;
    process.stop();
    ["idle with a console open, % of a core".into(), format!("Wakeline {share:.1}")]
}

fn idle(rig: &Rig, process: &Process) -> Vec<[String; 2]> {
    thread::sleep(SETTLE);
    let (id, mut figures) = (process.id(), Vec::new());
    let ids = [id, rig.source.settle(), rig.target.settle()];
    let before = ids.map(usage::cpu_seconds);
    thread::sleep(WATCH);
    let [own, source, target] =
        [0, 1, 2].map(|at| (usage::cpu_seconds(ids[at]) - before[at]) / WATCH.as_secs_f64() * 100.0);
    let mut note = |measure: &str, figure: String| figures.push([measure.into(), figure]);
    note("idle, % of a core", format!("Wakeline {own:.1}, source {source:.1}, target {target:.1}"));
    note("idle memory", format!("{:.0} MiB", usage::resident_mebibytes(id).unwrap()));
    for (measure, folder) in [("threads", "task"), ("descriptors", "fd")] {
        note(measure, fs::read_dir(format!("/proc/{id}/{folder}")).unwrap().count().to_string());
    }
    let [source, target] = [&rig.source, &rig.target].map(|server| connections(server.port()));
    note("connections", format!("source {source}, target {target}"));
    figures
}

/// Those that are established to a port on this machine.
fn connections(port: u16) -> usize {
    let is_to_port = |line: &&str| {
        let fields: Vec<_> = line.split_whitespace().collect();
        fields[2].ends_with(&format!(":{port:04X}")) && fields[3] == "01"
    };
    fs::read_to_string("/proc/net/tcp").unwrap().lines().filter(is_to_port).count()
}
