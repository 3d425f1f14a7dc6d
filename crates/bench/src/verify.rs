//! `wakeline verify` beside the engines' own dump programs, which only read.

use std::process::Command;

use wakeline_testkit::{Database, Flavor, Process, Wakeline};

use crate::contender::{Contender, Side, WAKELINE};
use crate::rig::{Rig, Turn};
use crate::server::{Engine, Server};
use crate::throughput::Race;
use crate::workload::Workload;

const DUMPS: Contender = Contender { name: "both dumps at once", side: Side::Peer };

/// The rounds on equal tables, and for its memory's sake a turn in which every row differs.
pub fn measure(rig: &Rig, workload: Workload) -> (Vec<Race>, Option<Race>) {
    let (source, target) = (rig.source.database(), rig.target.database());
    workload.without_second_index().fill(&source);
    let wakeline = Wakeline::new(&rig.options.wakeline);
    let spawn = |command: &str, options: &[&str]| {
        wakeline.spawn(&[&[command, &source.url, &target.url], options].concat())
    };
    rig.time(|| spawn("replicate", &["--once"]));
    spawn("teardown", &[]).finish().succeeds();
    target.sql("VACUUM (FREEZE, ANALYZE)");
    let race = |turns| Race { count: workload.rows(), turns };
    let round = |round| {
        let turns =
            rig.entrants(vec![(WAKELINE, ()), (DUMPS, ())], round).into_iter().map(|(contender, ())| {
                let verify = || rig.time(|| spawn("verify", &[]));
                (contender, if contender == WAKELINE { verify() } else { dump_both(rig, &source, &target) })
            });
        race(turns.collect())
    };
    let equal = (0..rig.options.rounds).map(round).collect();
    let differing = (rig.options.only != Some(Side::Peer)).then(|| {
        target.sql("UPDATE wide SET k = -k - 1;\nVACUUM (FULL, FREEZE, ANALYZE) wide");
        let (turn, outcome) = rig.time_any_end(|| spawn("verify", &["--tables", "wide", "--json"]));
        assert_eq!(outcome.exits(1).json()["tables"][0]["differing"], workload.rows());
        race(vec![(WAKELINE, turn)])
    });
    (equal, differing)
}

fn dump_both(rig: &Rig, source: &Database, target: &Database) -> Turn {
    let dump = |server: &Server, database: &Database| match &server.engine {
        Engine::Postgres(server) => {
            format!("'{}' --data-only '{}'", server.program("pg_dump").display(), database.url)
        }
        Engine::Mysql(_) => format!(
            "'{}' --no-defaults --single-transaction --ssl-mode=DISABLED -h 127.0.0.1 -P {} -u root {}",
            Flavor::Mysql.program("mysqldump").display(),
            server.port(),
            database.name
        ),
    };
    let both = format!(
        "{} >/dev/null & {} >/dev/null && wait $!",
        dump(&rig.source, source),
        dump(&rig.target, target)
    );
    // The peak would be only the shell's.
    Turn { peak_mebibytes: None, ..rig.time(|| Process::spawn(Command::new("sh").args(["-c", &both]))) }
}
