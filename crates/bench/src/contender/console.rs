//! `wakeline run` with a thousand idle tables beside the busy ones, with and without an open console.

use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread::JoinHandle;
use std::time::{Duration, SystemTime};

use wakeline_testkit::{Api, Database, Process, Wakeline};

use super::{Attach, Contender, Follower, Side, WAKELINE};
use crate::rig::Rig;

const IDLE_TABLES: f64 = 1000.0;
/// The console polls every two seconds. A backlog may be gone in a few, so this is four times as often.
const PAUSE: Duration = Duration::from_millis(500);
const SUBSCRIPTION: &str = "[subscription.bench]\nsource = 'source'\ntarget = 'target'\ntables = ['*']";

struct Run {
    wakeline: Wakeline,
    is_watched: bool,
    process: Option<Process>,
    /// It ends when the sender is dropped.
    console: Option<(Sender<()>, JoinHandle<()>)>,
}

pub fn followers() -> Vec<(Contender, Attach)> {
    vec![
        (Contender { name: "wakeline without --listen", side: Side::Peer }, attach::<false>),
        (WAKELINE, attach::<true>),
    ]
}

fn attach<'a, const IS_WATCHED: bool>(
    rig: &Rig,
    source: &'a Database,
    target: &'a Database,
) -> Box<dyn Follower + 'a> {
    let create = |number| format!("CREATE TABLE IF NOT EXISTS idle_{number} (id int PRIMARY KEY);\n");
    source.sql(&(0..(IDLE_TABLES * rig.options.scale.min(1.0)) as u32).map(create).collect::<String>());
    let wakeline = Wakeline::new(&rig.options.wakeline);
    wakeline.model(&[("source", &source.url), ("target", &target.url)], SUBSCRIPTION);
    rig.time(|| wakeline.spawn(&["run", "--once"]));
    Box::new(Run { wakeline, is_watched: IS_WATCHED, process: None, console: None })
}

/// All that any of the pages polls, and a scrape besides.
pub fn poll(api: &Api) {
    let since = api.get("summary")["updated_at"].as_i64().expect("a time") - 4_000_000;
    for route in [&format!("history?after={since}"), "tables?limit=100", "errors"] {
        api.get(route);
    }
    assert_eq!(api.request("GET", "/metrics", &[], "").status, 200);
}

impl Follower for Run {
    fn start(&mut self) -> SystemTime {
        let start = SystemTime::now();
        let process = self.wakeline.spawn(if self.is_watched { &["run", "--listen", "0"] } else { &["run"] });
        let process = self.process.insert(process);
        self.console = self.is_watched.then(|| {
            let (api, (close, closed)) = (Api::of(process), channel());
            let watch = move || {
                poll(&api);
                while closed.recv_timeout(PAUSE) == Err(RecvTimeoutError::Timeout) {
                    poll(&api);
                }
            };
            (close, std::thread::spawn(watch))
        });
        start
    }

    fn assert_running(&mut self) {
        self.process.as_mut().expect("not started").assert_running();
    }

    fn process_id(&self) -> Option<u32> {
        self.process.as_ref().map(Process::id)
    }

    fn stop(&mut self) {
        if let Some((close, console)) = self.console.take() {
            drop(close);
            console.join().expect("the console's requests failed");
        }
        self.process.take().expect("not started").stop();
    }
}
