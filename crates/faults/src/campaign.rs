//! Many trials side by side, and their tally.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

use clap::ValueEnum;
use comfy_table::{Table, presets};
use wakeline_testkit::Rng;

use crate::application::Load;
use crate::halt::Halt;
use crate::rig::Rig;
use crate::site::Pool;
use crate::{Fault, Flow};

const FAULTS_PER_TRIAL: usize = 10;
const LOAD: Load = Load { pause: Duration::from_millis(40), forgets: false };

pub struct Campaign {
    pub program: PathBuf,
    /// Of the first trial. A seed fixes the flow, the faults and the writes, though not their timing.
    pub seed: u64,
    pub faults: usize,
    pub flows: Vec<Flow>,
    pub kinds: Vec<Fault>,
    pub rigs: usize,
}

struct Verdict {
    fault: Fault,
    struck_copy: bool,
    halts: Vec<Halt>,
}

impl Campaign {
    /// Prints a line for each trial and then the tally. Returns whether all have passed.
    pub fn run(&self) -> bool {
        let shares =
            (0..self.faults).step_by(FAULTS_PER_TRIAL).map(|done| FAULTS_PER_TRIAL.min(self.faults - done));
        let (trials, pool) = (Mutex::new((self.seed..).zip(shares)), Pool::default());
        let (verdicts, replays) = (Mutex::new(Vec::new()), Mutex::new(Vec::new()));
        let work = || {
            while let Some((seed, faults)) = { trials.lock().unwrap().next() } {
                let (flow, began) = (self.flows[seed as usize % self.flows.len()], Instant::now());
                let passed = isolated(format!("seed {seed}, {flow}"), || {
                    self.trial(&pool, seed, flow, faults, &|verdict| verdicts.lock().unwrap().push(verdict));
                });
                let outcome = if passed.is_some() { "passed" } else { "FAILED" };
                println!("seed {seed:5}  {flow:18} {outcome} in {} s", began.elapsed().as_secs());
                replays.lock().unwrap().extend(passed.is_none().then(|| self.replay(seed, flow, faults)));
            }
        };
        thread::scope(|threads| (0..self.rigs).for_each(|_| _ = threads.spawn(work)));
        println!("{}", tally(&verdicts.lock().unwrap()));
        let replays = replays.into_inner().unwrap();
        replays.iter().for_each(|command| println!("FAILED; to replay it: {command}"));
        replays.is_empty()
    }

    fn replay(&self, seed: u64, flow: Flow, faults: usize) -> String {
        let kinds = Vec::from_iter(self.kinds.iter().map(Fault::to_string)).join(",");
        let kinds =
            if self.kinds == Fault::value_variants() { String::new() } else { format!(" --kinds {kinds}") };
        format!("scripts/faults --seed {seed} --faults {faults} --flows {flow}{kinds}")
    }

    fn trial(&self, pool: &Pool, seed: u64, flow: Flow, faults: usize, report: &dyn Fn(Verdict)) {
        let mut random = Rng::with_seed(seed);
        let mut rig = Rig::new(&self.program, pool, flow, LOAD, &mut random);
        rig.start();
        for round in 0..faults {
            // However much a fault draws, the next one is the same.
            let mut random = random.fork();
            let weighted = self.kinds.iter().flat_map(|&fault| vec![fault; fault.weight(&rig)]);
            let fault = random.choice(Vec::from_iter(weighted)).unwrap_or(Fault::Kill);
            rig.set_load_paused(false);
            if round == 0 {
                rig.await_capture();
            }
            rig.pass(random.u64(..if round == 0 { 120 } else { 600 }));
            let struck_copy = round == 0 && !rig.is_copied();
            fault.strike(&mut rig, &mut random);
            report(Verdict { fault, struck_copy, halts: rig.verdict() });
            fault.clear_up(&mut rig);
            if round == 0 {
                rig.write_on_target(&mut random);
            }
        }
        rig.conclude();
        rig.dismantle(pool);
    }
}

/// Runs `work` on a thread whose name its panic shows. Returns nothing after one.
pub(crate) fn isolated<T: Send>(name: String, work: impl FnOnce() -> T + Send) -> Option<T> {
    let work = || catch_unwind(AssertUnwindSafe(work)).ok();
    thread::scope(|threads| {
        thread::Builder::new().name(name).spawn_scoped(threads, work).unwrap().join().unwrap()
    })
}

fn tally(verdicts: &[Verdict]) -> Table {
    let mut rows = BTreeMap::<Option<Fault>, [usize; 6]>::new();
    for Verdict { fault, struck_copy, halts } in verdicts {
        // The last of the ways on says most.
        let worst = [Halt::Gap, Halt::Damage].into_iter().position(|halt| halts.contains(&halt));
        let way = worst.map_or(if halts.is_empty() { 2 } else { 3 }, |at| 5 - at);
        for key in [Some(*fault), None] {
            let row = rows.entry(key).or_default();
            (row[0], row[1], row[way]) = (row[0] + 1, row[1] + usize::from(*struck_copy), row[way] + 1);
        }
    }
    let mut table = Table::new();
    table.load_style(presets::ASCII_MARKDOWN);
    table.set_header([
        "fault",
        "passed",
        "in a first copy",
        "by itself",
        "after a start",
        "after deleting the state",
        "after a resync",
    ]);
    for (fault, counts) in rows {
        let name = fault.map_or("all".into(), |fault| fault.to_string());
        table.add_row([name].into_iter().chain(counts.map(|count| count.to_string())));
    }
    table
}
