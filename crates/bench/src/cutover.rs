//! How long an application must stand still for a cutover, apart from the comparison.

use std::time::Instant;

use wakeline_testkit::{Flavor, Wakeline};

use crate::report::{Goal, Report};
use crate::rig::{Options, Rig};
use crate::server::{Engine, Kind};
use crate::workload::Workload;

pub fn measure(options: &Options, postgres: Kind, report: &mut Report) {
    for (name, source) in [("cutover", postgres), ("cutover from MySQL", Kind::Mysql(Flavor::Mysql))] {
        // The target is captured too.
        let rig = Rig::of(options, [source, postgres].map(|kind| Engine::start(kind, true)));
        let pauses = (0..options.rounds).map(|_| pause(&rig)).collect();
        report.judge(name, "seconds, apart from verify", pauses, Goal::AtMost(5.0));
    }
}

/// From the application's last commit to the end of the command, with the way back running.
fn pause(rig: &Rig) -> f64 {
    let (source, target) = (rig.source.database(), rig.target.database());
    let (workload, wakeline) =
        (Workload::oltp(rig.options.scale / 10.0), Wakeline::new(&rig.options.wakeline));
    workload.fill(&source);
    let spawn = |command: &str, options: &[&str]| {
        wakeline.spawn(&[&[command, &source.url, &target.url, "--state", Wakeline::STATE], options].concat())
    };
    rig.time(|| spawn("replicate", &["--once"]));
    let mut process = spawn("replicate", &[]);
    wakeline.wait_for_status(&mut process, "replication", |it| it["subscribers"][0]["state"] == "running");
    workload.build_backlog(&source);
    let started = Instant::now();
    let answer = spawn("cutover", &["--reverse", "--json"]).finish().succeeds().json();
    let mut seconds = started.elapsed().as_secs_f64();
    for phase in answer["phases"].as_array().unwrap() {
        let (name, took) = (phase["name"].as_str().unwrap(), phase["seconds"].as_f64().unwrap());
        println!("{took:6.2} s  {name}");
        seconds -= if name == "verify" { took } else { 0.0 };
    }
    target.sql("INSERT INTO marker VALUES (2)");
    process.wait_until("the way back", || source.count("marker") == 2);
    process.stop();
    spawn("teardown", &[]).finish().succeeds();
    seconds
}
