//! How long changes stand still when the leader is killed or frozen.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, SystemTime};

use wakeline_testkit::{Database, Flavor, Signal, Wakeline};

use crate::report::{Goal, Report};
use crate::rig::{Options, Rig, poll_until};
use crate::server::Kind;

const SCHEMA: &str = "CREATE TABLE marker (id integer PRIMARY KEY);
    CREATE TABLE visits (page integer);
@postgres ALTER TABLE visits REPLICA IDENTITY FULL;";
/// Written before the signal. The new leader reads again those that the condense job has not yet closed.
const HELD_ROWS: f64 = 1e6;

pub fn measure(options: &Options, postgres: Kind, report: &mut Report) {
    for (name, kind) in [("takeover", postgres), ("takeover on MySQL", Kind::Mysql(Flavor::Mysql))] {
        let rig = Rig::start(options, kind, kind);
        for (fate, signal) in [("killed", Signal::SIGKILL), ("frozen", Signal::SIGSTOP)] {
            let gaps = (0..options.rounds).map(|_| gap(&rig, signal)).collect();
            report.judge(name, &format!("seconds, leader {fate}"), gaps, Goal::AtMost(10.0));
        }
    }
}

/// From the signal until a change that was committed after it is on the target.
fn gap(rig: &Rig, signal: Signal) -> f64 {
    let (source, target) = (rig.source.database().with(SCHEMA), rig.target.database());
    let [first, second] = [(); 2].map(|()| Wakeline::new(&rig.options.wakeline));
    let flows = format!(
        "[subscription.bench]\nsource = 'source'\ntarget = 'target'\ntables = ['*']\n[condense.lake]\nsource = 'source'\nto = {:?}",
        first.path("lake")
    );
    let [mut leader, mut standby] = [(&first, "running"), (&second, "standby")].map(|(wakeline, state)| {
        wakeline.model(&[("source", &source.url), ("target", &target.url)], &flows);
        let mut process = wakeline.spawn(&["run"]);
        wakeline.wait_for_status(&mut process, state, |it| it["subscribers"][0]["state"] == state);
        process
    });
    let mut rows = 1;
    source.sql("INSERT INTO visits VALUES (0)");
    while (rows as f64) < HELD_ROWS * rig.options.scale {
        let more = rows.min(50_000);
        source.sql(&format!("INSERT INTO visits SELECT page FROM visits LIMIT {more}"));
        rows += more;
    }
    poll_until(SystemTime::now(), || target.count("visits") == rows);
    let (is_done, mut watcher) = (AtomicBool::new(false), target.session());
    let seconds = thread::scope(|threads| {
        threads.spawn(|| write_until(&source, &is_done));
        thread::sleep(Duration::from_secs(1));
        leader.signal(signal);
        let start = SystemTime::now();
        thread::sleep(Duration::from_millis(100));
        source.sql("INSERT INTO marker VALUES (1)");
        let seconds = poll_until(start, || watcher.number("SELECT count(*) FROM marker") > 0);
        is_done.store(true, Ordering::Relaxed);
        seconds
    });
    standby.wait_equal(&source, &target);
    drop(leader);
    standby.stop();
    second.run(&["teardown"]).succeeds();
    seconds
}

fn write_until(source: &Database, is_done: &AtomicBool) {
    let mut session = source.session();
    for page in (0..).take_while(|_| !is_done.load(Ordering::Relaxed)) {
        session.sql(&format!("INSERT INTO visits VALUES ({})", page % 100));
        thread::sleep(Duration::from_millis(1));
    }
}
