//! Flows under a steady load and without faults, in which nothing may grow.

use std::fs;
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use comfy_table::{Table, presets};
use wakeline_testkit::Rng;

use crate::Flow;
use crate::application::Load;
use crate::campaign::isolated;
use crate::holdings::{change_rows, shadow_rows, wal_bytes};
use crate::rig::Rig;
use crate::site::Pool;

const LOAD: Load = Load { pause: Duration::from_millis(100), forgets: true };
const SAMPLES: u32 = 360;
/// Each with the growth that is noise, on top of a tenth.
const MEASURES: [(&str, i64); 7] = [
    ("memory, KiB", 0),
    ("descriptors", 2),
    ("threads", 1),
    ("disk, KiB", 64),
    ("WAL, KiB", 256),
    ("change rows", 100),
    ("shadow rows", 100),
];

type Sample = [i64; MEASURES.len()];

/// Prints each measure's level in the second and the last third of the time. Returns whether none has grown.
pub fn soak(program: &Path, flows: &[Flow], seed: u64, time: Duration) -> bool {
    let (pool, mut table, mut passed) = (&Pool::default(), Table::new(), true);
    table.load_style(presets::ASCII_MARKDOWN);
    table.set_header(["flow", "commits"].into_iter().chain(MEASURES.map(|measure| measure.0)));
    thread::scope(|threads| {
        let start = |(&flow, seed): (&Flow, u64)| {
            threads.spawn(move || isolated(flow.to_string(), || watch(program, pool, flow, seed, time)))
        };
        let watchers: Vec<_> = flows.iter().zip(seed..).map(start).collect();
        for (flow, watcher) in flows.iter().zip(watchers) {
            let Some((commits, samples)) = watcher.join().unwrap() else {
                passed = false;
                continue;
            };
            let cells = MEASURES.iter().enumerate().map(|(at, (_, noise))| {
                let (earlier, later) = levels(&Vec::from_iter(samples.iter().map(|sample| sample[at])));
                let has_grown = later > earlier + earlier / 10 + noise;
                passed &= !has_grown;
                format!("{earlier}, {later}{}", if has_grown { " GROWN" } else { "" })
            });
            table.add_row([flow.to_string(), commits.to_string()].into_iter().chain(cells));
        }
    });
    println!("{table}");
    passed
}

/// Of the second and the last third; the first is for warming up. Most measures rise and fall like a saw, so
/// the level is what nine samples in ten stay below.
fn levels(series: &[i64]) -> (i64, i64) {
    let level = |third: usize| {
        let mut part = series[series.len() * third / 3..series.len() * (third + 1) / 3].to_vec();
        part.sort();
        part[part.len() * 9 / 10]
    };
    (level(1), level(2))
}

fn watch(program: &Path, pool: &Pool, flow: Flow, seed: u64, time: Duration) -> (u64, Vec<Sample>) {
    let mut random = Rng::with_seed(seed);
    let mut rig = Rig::new(program, pool, flow, LOAD, &mut random);
    // Segments are an eighth of it, and only whole ones are deleted.
    rig.write_model("log_limit = '2MiB'");
    rig.start();
    rig.verdict();
    rig.write_on_target(&mut random);
    rig.set_load_paused(false);
    let (began, mut samples) = (Instant::now(), Vec::new());
    for count in 1..=SAMPLES {
        rig.pass((time * count / SAMPLES).saturating_sub(began.elapsed()).as_millis() as u64);
        rig.heed();
        samples.push(sample(&mut rig));
    }
    rig.conclude();
    let commits = rig.applications.iter().map(|application| application.commits()).sum();
    rig.dismantle(pool);
    (commits, samples)
}

fn sample(rig: &mut Rig) -> Sample {
    let process = Path::new("/proc").join(rig.process().id().to_string());
    let status = fs::read_to_string(process.join("status")).unwrap();
    let field = |name: &str| {
        let line = status.lines().find_map(|line| line.strip_prefix(name)).unwrap();
        line.split_whitespace().next().unwrap().parse().unwrap()
    };
    let descriptors: Vec<_> =
        fs::read_dir(process.join("fd")).unwrap().flatten().map(|it| it.path()).collect();
    let is_nameless = |file: &fs::Metadata| std::os::unix::fs::MetadataExt::nlink(file) == 0;
    let temporary: u64 =
        descriptors.iter().flat_map(fs::metadata).filter(is_nameless).map(|it| it.len()).sum();
    let folders: u64 =
        ["state", "wakeline-images"].map(|name| bytes_in(&rig.wakeline.path(name))).iter().sum();
    let databases = || [&rig.source].into_iter().chain(&rig.target).map(|site| &*site.database);
    [
        field("RssAnon:"),
        descriptors.len() as i64,
        field("Threads:"),
        (folders + temporary) as i64 / 1024,
        databases().map(|database| wal_bytes(database, "restart_lsn")).sum::<i64>() / 1024,
        databases().map(change_rows).sum(),
        databases().map(shadow_rows).sum(),
    ]
}

fn bytes_in(folder: &Path) -> u64 {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let size = |entry: fs::DirEntry| {
        entry.metadata().map_or(0, |it| if it.is_dir() { bytes_in(&entry.path()) } else { it.len() })
    };
    entries.map(size).sum()
}

#[test]
fn a_saw_is_level_and_a_slope_is_not() {
    assert_eq!(levels(&Vec::from_iter((0..360).map(|at| at % 30))), (27, 27));
    assert_eq!(levels(&Vec::from_iter(0..360)), (228, 348));
}
