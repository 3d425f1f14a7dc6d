//! One flow at work: its servers, its application, and Wakeline's process.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use wakeline_testkit::{Kafka, Outcome, Process, Rng, Wakeline};

use crate::application::{self, Application, Load};
use crate::chore::Chore;
use crate::flow::{Delivery, ENGINES, Flow, Source};
use crate::halt::Halt;
use crate::machine::Machine;
use crate::oracle::Findings;
use crate::site::{Pool, Site};
use crate::stand_ins;

/// Longer than it takes TCP to give up on a peer that has vanished.
const PATIENCE: Duration = Duration::from_secs(170);

pub struct Rig {
    pub flow: Flow,
    pub process: Option<Process>,
    pub applications: Vec<Application>,
    stand_in: Option<Chore>,
    pub wakeline: Wakeline,
    pub machine: Machine,
    pub source: Site,
    /// A condense job has none.
    pub target: Option<Site>,
    pub kafka: Option<Kafka>,
    pub load: Load,
    /// The halts for which there is a cause now. Any other fails the trial.
    pub excused: BTreeSet<Halt>,
    pub findings: Findings,
    diary: Diary,
}

/// What was done and what Wakeline said. It is printed if the trial fails.
struct Diary(Instant, RefCell<String>);

impl Drop for Diary {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("--- course of {}\n{}", thread::current().name().unwrap_or_default(), self.1.borrow());
        }
    }
}

impl Rig {
    /// The application is writing, and Wakeline has yet to start.
    pub fn new(program: &Path, pool: &Pool, flow: Flow, load: Load, random: &mut Rng) -> Self {
        let (mut wakeline, source) = (Wakeline::new(program), pool.site(flow.source.engine()));
        let target =
            (flow.delivery != Delivery::Condense).then(|| pool.site(random.choice(ENGINES).unwrap()));
        let needs_key = flow.delivery == Delivery::TwoWay || !matches!(flow.source, Source::Database(_));
        application::create_tables(&source.database, needs_key);
        let rig = Self {
            flow,
            process: None,
            stand_in: match flow.source {
                Source::Database(_) => None,
                Source::Ibm => Some(stand_ins::capture(&source)),
                Source::Unloads => Some(stand_ins::unload_job(&source, &wakeline)),
            },
            applications: vec![Application::start(&source, 0, random.fork(), load)],
            machine: Machine::under(&mut wakeline),
            kafka: (flow.delivery == Delivery::Kafka).then(Kafka::mock),
            wakeline,
            source,
            target,
            load,
            excused: BTreeSet::from([Halt::FirstStart]),
            findings: Findings::default(),
            diary: Diary(Instant::now(), RefCell::default()),
        };
        rig.note(&format!("{flow}, to {:?}", rig.target.as_ref().map(|target| target.engine)));
        rig.write_model("");
        rig
    }

    /// In a two-way flow, once the target has its tables.
    pub fn write_on_target(&mut self, random: &mut Rng) {
        if let Some(target) = self.target.as_ref().filter(|_| self.flow.delivery == Delivery::TwoWay) {
            self.applications.push(Application::start(target, 1, random.fork(), self.load));
        }
    }

    pub fn dismantle(self, pool: &Pool) {
        drop((self.process, self.applications, self.stand_in));
        [self.source].into_iter().chain(self.target).for_each(|site| pool.take_back(site));
    }

    pub fn note(&self, text: &str) {
        let Diary(began, diary) = &self.diary;
        *diary.borrow_mut() += &format!("{:7.2} {text}\n", began.elapsed().as_secs_f64());
    }

    pub fn start(&mut self) {
        self.note("wakeline run");
        assert!(self.process.replace(self.wakeline.spawn(&["run"])).is_none(), "it runs already");
    }

    pub fn process(&mut self) -> &mut Process {
        self.process.as_mut().expect("it has been started")
    }

    pub fn kill(&mut self) {
        self.heed();
        self.bury();
    }

    /// Kills the process if it still runs.
    pub fn bury(&mut self) {
        let said = self.process.take().expect("it has been started").stderr();
        self.note(&format!("the process is gone, having said:\n{said}"));
    }

    pub fn command(&mut self, arguments: &[&str]) -> Outcome {
        let mut process = self.wakeline.spawn(arguments);
        self.wait(|_| process.status().is_none().then(|| format!("{arguments:?} has not ended")));
        let outcome = process.finish();
        self.note(&outcome.to_string());
        outcome
    }

    pub fn delete_state(&mut self) {
        self.findings.is_damaged = false;
        self.note("the state folder is deleted");
        if self.wakeline.path(Wakeline::STATE).exists() {
            self.wakeline.delete_state();
        }
    }

    /// Lets time pass, in which the application and the target's readers must see nothing wrong.
    pub fn pass(&self, millis: u64) {
        let until = Instant::now() + Duration::from_millis(millis);
        loop {
            self.applications.iter().for_each(Application::assert_unharmed);
            let left = until.saturating_duration_since(Instant::now());
            thread::sleep(left.min(Duration::from_millis(400)));
            if left < Duration::from_millis(400) {
                return;
            }
            self.audit();
        }
    }

    /// Polls until `lack` finds nothing lacking. A lack that changes gets more time.
    pub fn wait(&mut self, mut lack: impl FnMut(&mut Self) -> Option<String>) {
        let (began, mut last) = (Instant::now(), (Instant::now(), String::new()));
        while let Some(lacking) = lack(self) {
            let is_stuck = last.0.elapsed() > PATIENCE || began.elapsed() > PATIENCE * 3;
            assert!(!is_stuck, "after {:?}, {lacking}", began.elapsed());
            if lacking != last.1 {
                last = (Instant::now(), lacking);
            }
            self.pass((began.elapsed().as_millis() as u64 / 4).clamp(5, 1500));
        }
    }

    /// A pause returns once no transaction is open.
    pub fn set_load_paused(&mut self, is_paused: bool) {
        self.applications.iter().for_each(|application| application.set_paused(is_paused));
        let is_busy = |rig: &mut Self| is_paused && rig.applications.iter().any(Application::is_writing);
        self.wait(|rig| is_busy(rig).then(|| "the application still writes".into()));
    }

    /// Waits until each application has committed a few more transactions.
    pub fn await_writes(&mut self) {
        let before: Vec<_> = self.applications.iter().map(Application::commits).collect();
        self.wait(|rig| {
            let lags = rig.applications.iter().zip(&before).any(|(it, before)| it.commits() < before + 3);
            lags.then(|| "the application does not write".into())
        });
    }
}
