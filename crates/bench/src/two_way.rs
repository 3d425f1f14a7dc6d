//! What two-way replication costs: in its rate of applying, and in the application's transactions.

use std::process::Command;

use wakeline_testkit::{Database, Process, Shutdown, Wakeline};

use crate::contender::{Attach, Contender, Side, WAKELINE, attach_two_way, attach_wakeline, pglogical};
use crate::report::{Goal, Report};
use crate::rig::{Options, Rig};
use crate::server::{Digest, Engine, Kind};
use crate::throughput::Race;
use crate::workload::Workload;

const ONE_WAY: Contender = Contender { name: "wakeline one-way", side: Side::Peer };
const PGLOGICAL: Contender = Contender { name: "pglogical two-way", side: Side::Peer };

/// Both servers are sources.
fn rig(options: &Options, kind: Kind) -> Rig {
    Rig::of(options, [kind; 2].map(|kind| Engine::start(kind, true)))
}

pub fn apply(options: &Options, report: &mut Report) {
    for (name, workload) in [("oltp", Workload::oltp(options.scale)), ("bulk", Workload::bulk(options.scale))]
    {
        let rig = rig(options, Kind::Postgres(pglogical::POSTGRES));
        let races = Vec::from_iter((0..options.rounds).map(|round| race(&rig, workload, round)));
        let goal = |peer: &str| (peer == ONE_WAY.name).then_some(0.5);
        report.races_with_goals(&format!("two-way, {name}"), "changes", goal, &races);
    }
}

/// Each contender has a source of its own, since shadow tables are part of the backlog.
fn race(rig: &Rig, workload: Workload, round: usize) -> Race {
    let all: Vec<(_, Attach)> =
        vec![(ONE_WAY, attach_wakeline), (PGLOGICAL, pglogical::attach), (WAKELINE, attach_two_way)];
    let turns = rig.entrants(all, round).into_iter().map(|(contender, attach)| {
        let own =
            (contender == PGLOGICAL).then(|| self::rig(&rig.options, Kind::Postgres(pglogical::POSTGRES)));
        let rig = own.as_ref().inspect(|own| pglogical::load(own)).unwrap_or(rig);
        let (source, target) = (rig.source.database(), rig.target.database().with(&workload.schema()));
        workload.fill(&source);
        let mut follower = attach(rig, &source, &target);
        workload.build_backlog(&source);
        [&source, &target].into_iter().for_each(|database| database.sql("VACUUM (FREEZE, ANALYZE)"));
        let turn = rig.drain(&mut *follower, &target);
        follower.stop();
        drop(follower);
        Digest::of(&source).assert_matches(&target, contender.name);
        // With pglogical loaded, DROP DATABASE waits for ever.
        own.iter()
            .flat_map(|own| [&own.source, &own.target])
            .for_each(|it| it.postgres().stop(Shutdown::Immediate));
        (contender, turn)
    });
    Race { count: workload.plain_changes(), turns: turns.collect() }
}

/// pgbench on plain tables, and on those of a mesh whose Wakeline is stopped. Its history has no key,
/// so it cannot be two-way. Commits that do not wait for the disk are the harder case.
pub fn triggers(options: &Options, kind: Kind, report: &mut Report) {
    let rig = rig(options, kind);
    let pgbench = |database: &Database, arguments: &[&str]| {
        let mut command = Command::new(rig.source.postgres().program("pgbench"));
        rig.time_with_outcome(|| Process::spawn(command.env_clear().args(arguments).arg(&database.url))).1
    };
    let sides = [(); 2].map(|()| rig.source.database());
    let scale = format!("--scale={}", (10.0 * options.scale).ceil());
    sides.iter().for_each(|side| drop(pgbench(side, &["--initialize", "--quiet", &scale])));
    let (other, tables) = (rig.target.database(), "pgbench_accounts,pgbench_tellers,pgbench_branches");
    let (wakeline, shadowed) = (Wakeline::new(&options.wakeline), &sides[1].url);
    rig.time(|| {
        wakeline.spawn(&[
            "replicate",
            shadowed,
            &other.url,
            "--two-way",
            "--fix",
            "--once",
            "--tables",
            tables,
        ])
    });
    let time = format!("--time={}", (15.0 * options.scale).ceil());
    for setting in ["on", "off"] {
        let rate = |side: &Database| {
            side.sql(&format!("ALTER DATABASE {} SET synchronous_commit = {setting}", side.name));
            let printed = pgbench(side, &["--client=2", &time]).stdout;
            let figure =
                printed.split("tps = ").nth(1).and_then(|rest| rest.split(' ').next()?.parse::<f64>().ok());
            figure.expect("pgbench prints its rate")
        };
        let losses = (0..options.rounds).map(|_| {
            let [plain, shadowed] = sides.each_ref().map(rate);
            println!("synchronous_commit {setting}: {plain:.0} transactions a second, and {shadowed:.0} with shadows");
            100.0 * (1.0 - shadowed / plain)
        });
        let measure = format!("% of pgbench's rate lost, synchronous_commit {setting}");
        report.judge("two-way-triggers", &measure, losses.collect(), Goal::AtMost(25.0));
    }
}
