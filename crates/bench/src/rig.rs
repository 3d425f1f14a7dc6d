//! The two servers of a run, and the measurements that all benchmarks share.

use std::path::PathBuf;
use std::thread;
use std::time::{Duration, SystemTime};

use wakeline_testkit::{Database, Outcome, Process};

use crate::contender::{Contender, Follower, Side};
use crate::server::{Engine, Kind, Server};
use crate::usage;

const POLL: Duration = Duration::from_millis(10);

/// Only a contender that is stuck takes this long.
const DEADLINE: Duration = Duration::from_secs(3600);

#[derive(Clone)]
pub struct Options {
    pub wakeline: PathBuf,
    pub scale: f64,
    pub rounds: usize,
    /// Of each round trip to a server.
    pub delay: Duration,
    pub only: Option<Side>,
}

pub struct Rig {
    pub source: Server,
    pub target: Server,
    pub options: Options,
}

/// One contender's turn.
#[derive(Clone, Copy)]
pub struct Turn {
    pub seconds: f64,
    pub source_cpu: f64,
    pub target_cpu: f64,
    /// For a contender that has a process of its own.
    pub own_cpu: Option<f64>,
    pub peak_mebibytes: Option<f64>,
}

impl Rig {
    pub fn start(options: &Options, source: Kind, target: Kind) -> Self {
        Self::of(options, [Engine::start(source, true), Engine::start(target, false)])
    }

    pub fn of(options: &Options, engines: [Engine; 2]) -> Self {
        let [source, target] = engines.map(|engine| Server::new(engine, options.delay));
        Self { source, target, options: options.clone() }
    }

    /// Those of `all` that take part, in an order that changes with each round.
    pub fn entrants<T>(&self, all: Vec<(Contender, T)>, round: usize) -> Vec<(Contender, T)> {
        let mut chosen: Vec<_> =
            all.into_iter().filter(|(it, _)| self.options.only.is_none_or(|side| side == it.side)).collect();
        let first = round % chosen.len().max(1);
        chosen.rotate_left(first);
        chosen
    }

    /// Starts a follower, and times it until the marker is visible on `target`. It keeps running.
    pub fn drain(&self, follower: &mut dyn Follower, target: &Database) -> Turn {
        // Each poll is its own statement: an open snapshot would stop the target from pruning rows.
        let mut watcher = target.session();
        let meter = self.meter();
        let start = follower.start();
        let seconds = poll_until(start, || {
            follower.assert_running();
            watcher.number("SELECT count(*) FROM marker") > 0
        });
        let process = follower.process_id();
        meter(seconds, process, process.and_then(usage::peak_mebibytes))
    }

    /// Times a program from its start to its successful end.
    pub fn time(&self, spawn: impl FnOnce() -> Process) -> Turn {
        self.time_with_outcome(spawn).0
    }

    pub fn time_with_outcome(&self, spawn: impl FnOnce() -> Process) -> (Turn, Outcome) {
        let (turn, outcome) = self.time_any_end(spawn);
        (turn, outcome.succeeds())
    }

    pub fn time_any_end(&self, spawn: impl FnOnce() -> Process) -> (Turn, Outcome) {
        let meter = self.meter();
        let start = SystemTime::now();
        let process = spawn();
        let mut peak = None;
        let seconds = poll_until(start, || {
            peak = usage::peak_mebibytes(process.id()).or(peak);
            usage::has_ended(process.id())
        });
        let turn = meter(seconds, Some(process.id()), peak);
        (turn, process.finish())
    }

    /// Settles both servers, and starts counting their CPU time.
    fn meter(&self) -> impl FnOnce(f64, Option<u32>, Option<f64>) -> Turn {
        let ids = [&self.source, &self.target].map(Server::settle);
        let before = ids.map(usage::cpu_seconds);
        move |seconds, process, peak_mebibytes| {
            let [source_cpu, target_cpu] = [0, 1].map(|at| usage::cpu_seconds(ids[at]) - before[at]);
            Turn { seconds, source_cpu, target_cpu, own_cpu: process.map(usage::cpu_seconds), peak_mebibytes }
        }
    }
}

/// The seconds from `start` until `done`.
pub fn poll_until(start: SystemTime, mut done: impl FnMut() -> bool) -> f64 {
    while !done() {
        assert!(start.elapsed().unwrap() < DEADLINE, "no end after {DEADLINE:?}");
        thread::sleep(POLL);
    }
    start.elapsed().unwrap().as_secs_f64()
}
