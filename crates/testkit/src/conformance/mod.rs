//! The one suite that every connector must pass: each scenario, on each route, into each kind of target.
//!
//! `WAKELINE_CASE` picks the cases whose names hold all of its words, as in `"cascades to-sqlite empty"`.

mod scenario;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::{fmt, thread};

pub use scenario::Scenario;

use crate::{Database, Engine, Pair, RandomWorkload, Route};

/// Cases spend about half of their time waiting.
const WORKERS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Target {
    /// Wakeline creates the tables.
    Empty,
    /// The tables exist, with all their constraints.
    Prepared,
    /// Prepared, and written by an account for which foreign keys stay in force.
    Plain,
}

impl Target {
    fn all_for(engine: Engine) -> impl Iterator<Item = Self> {
        [Self::Empty, Self::Prepared].into_iter().chain(engine.plain_database().map(|_| Self::Plain))
    }
}

#[derive(Clone)]
enum Script {
    File(Scenario),
    Random { seed: u64 },
}

pub struct Case {
    script: Script,
    route: Route,
    target: Target,
}

/// Unless cases are asked for by name, the kinds of target take turns from one script and route to the next.
fn cases(scripts: impl IntoIterator<Item = Script>, routes: &[Route]) -> Vec<Case> {
    let (mut cases, takes_all) = (Vec::new(), std::env::var_os("WAKELINE_CASE").is_some());
    for (number, script) in scripts.into_iter().enumerate() {
        for (turn, &route) in (number..).zip(routes) {
            let targets =
                (turn..).zip(Target::all_for(route.target)).filter(|(turn, _)| takes_all || turn % 2 == 0);
            cases.extend(targets.map(|(_, target)| Case { script: script.clone(), route, target }));
        }
    }
    cases
}

fn files(folder: &str) -> impl Iterator<Item = Script> {
    Scenario::all_in(folder).into_iter().map(Script::File)
}

/// The portable scenarios, from each family of engines to each.
pub fn portable() -> Vec<Case> {
    cases(files("portable"), &Route::all())
}

/// Each family's own scenarios within each of its versions, and as an upgrade from oldest to newest.
pub fn native() -> Vec<Case> {
    let mut all = Vec::new();
    for versions in Engine::families() {
        let folder = versions[0].family();
        let routes: Vec<_> =
            versions.iter().map(|&engine| Route { source: engine, target: engine }).collect();
        all.extend(cases(files(folder), &routes));
        for route in routes {
            if let Engine::Mysql(flavor) = route.source {
                all.extend(files(flavor.product()).map(|script| Case {
                    script,
                    route,
                    target: Target::Empty,
                }));
            }
        }
        if let [source, .., target] = *versions {
            let route = Route { source, target };
            all.extend(files(folder).map(|script| Case { script, route, target: Target::Empty }));
        }
    }
    all
}

/// The random workload on every route. `WAKELINE_SEED` gives it another course.
pub fn random() -> Vec<Case> {
    let seed =
        std::env::var("WAKELINE_SEED").map_or(1, |seed| seed.parse().expect("WAKELINE_SEED is no number"));
    cases([Script::Random { seed }], &Route::all())
}

/// Replicates each case with the Wakeline at `program`, and fails at the end with all that failed.
pub fn run(program: &str, cases: Vec<Case>) {
    for_each(cases, |case| case.replicate(program));
}

fn for_each(mut cases: Vec<Case>, play: impl Fn(&Case) + Sync) {
    let wanted = std::env::var("WAKELINE_CASE").unwrap_or_default();
    cases.retain(|case| wanted.split_whitespace().all(|word| case.to_string().contains(word)));
    let (queue, failed) = (Mutex::new(cases.iter()), Mutex::new(Vec::new()));
    let next = || queue.lock().unwrap().next();
    thread::scope(|scope| {
        for _ in 0..WORKERS {
            scope.spawn(|| {
                while let Some(case) = next() {
                    if let Err(panic) = catch_unwind(AssertUnwindSafe(|| play(case))) {
                        let message = panic.downcast_ref::<String>().map_or("see above", String::as_str);
                        failed.lock().unwrap().push(format!("=== {case}\n{message}"));
                    }
                }
            });
        }
    });
    let failed = failed.into_inner().unwrap();
    assert!(failed.is_empty(), "{} of {} cases failed:\n{}", failed.len(), cases.len(), failed.join("\n"));
}

impl Case {
    fn replicate(&self, program: &str) {
        let pair =
            Pair::new(program, self.route.source.database().with(self.script.schema()), self.make_target());
        // SQLite does not say whether its foreign keys were switched on. Here they are.
        let may_skip_cascades = self.target == Target::Plain && self.route.source == Engine::Sqlite;
        self.script.play(&pair.source, |step| {
            let outcome = pair.once(if may_skip_cascades { &["--accept-side-effects", "*"] } else { &[] });
            assert!(outcome.status.success(), "step {step}: {outcome}");
            if let Some(difference) = crate::difference(&pair.source, &pair.target) {
                panic!("step {step}: {difference}");
            }
            // Mending could hide a change that was lost or applied out of order.
            assert_eq!(
                pair.wakeline.drift(),
                0,
                "step {step}: drift, though only Wakeline wrote to the target"
            );
        });
        pair.run("verify", &[]).succeeds();
    }

    fn make_target(&self) -> Database {
        let engine = self.route.target;
        let database = match self.target {
            Target::Empty => return engine.database(),
            Target::Prepared => engine.database(),
            Target::Plain => engine.plain_database().unwrap()(),
        };
        database.sql(self.script.schema());
        match &self.script {
            Script::File(scenario) => database.with(&scenario.prepared),
            Script::Random { .. } => database,
        }
    }
}

impl Script {
    fn schema(&self) -> &str {
        match self {
            Self::File(scenario) => &scenario.schema,
            Self::Random { .. } => RandomWorkload::SCHEMA,
        }
    }

    /// Runs the steps on `source`, and calls `after` with the number of each.
    fn play(&self, source: &Database, mut after: impl FnMut(usize)) {
        match self {
            Self::File(scenario) => {
                for (number, step) in (1..).zip(&scenario.steps) {
                    source.sql(step);
                    after(number);
                }
            }
            Self::Random { seed } => {
                let mut workload = RandomWorkload::new(*seed);
                for (number, transactions) in (1..).zip([150, 3, 40, 300]) {
                    workload.run(source, transactions);
                    after(number);
                }
            }
        }
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.script {
            Script::File(scenario) => f.write_str(&scenario.name)?,
            Script::Random { seed } => write!(f, "random/seed-{seed}")?,
        }
        write!(f, " {} {}", self.route, format!("{:?}", self.target).to_lowercase())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{assert_equal, difference};

    /// With Wakeline replaced by running each step on both sides, every step must first make a
    /// difference and then none. So a case that fails is Wakeline's fault, and no step is idle.
    #[test]
    fn scenarios_mean_the_same_on_both_ends_and_each_step_shows() {
        let mut all: Vec<_> = [portable(), native()].into_iter().flatten().collect();
        all.retain(|case| case.target == Target::Empty && case.route.source != case.route.target);
        all.retain(|case| case.route.source != Engine::Sqlite);
        all.extend(
            native()
                .into_iter()
                .filter(|case| case.route.source == Engine::Sqlite && case.target == Target::Empty),
        );
        for_each(all, |case| {
            let Script::File(scenario) = &case.script else { unreachable!() };
            // MariaDB cuts the fractions of seconds that MySQL rounds.
            let other =
                if scenario.name.starts_with("mysql/") { case.route.source } else { case.route.target };
            let [source, target] =
                [case.route.source, other].map(|engine| engine.database().with(&scenario.schema));
            case.script.play(&source, |step| {
                assert!(difference(&source, &target).is_some(), "step {step} changes nothing");
                target.sql(&scenario.steps[step - 1]);
                assert_equal(&source, &target);
            });
        });
    }

    #[test]
    fn a_plain_account_can_prepare_every_target() {
        let mut all: Vec<_> = [portable(), native(), random()].into_iter().flatten().collect();
        all.retain(|case| case.target == Target::Plain && case.route.source == Engine::POSTGRES);
        for_each(all, |case| {
            let refusal =
                case.make_target().session().try_sql("SET session_replication_role = replica").unwrap_err();
            assert!(refusal.message.contains("permission denied"), "{}", refusal.message);
        });
    }

    #[test]
    fn the_random_workload_fills_every_table_alike_on_each_engine() {
        let databases =
            [Engine::POSTGRES, Engine::Sqlite].map(|engine| engine.database().with(RandomWorkload::SCHEMA));
        for database in &databases {
            Script::Random { seed: 1 }.play(database, |_| {
                assert!(database.tables().iter().all(|table| database.count(table) >= 10));
            });
        }
        assert_equal(&databases[0], &databases[1]);
    }
}
