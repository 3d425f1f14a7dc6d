//! Applying a backlog from Kafka, beside applying it straight from its source.
//!
//! Both are timed as one run with `--once`: a marker row says nothing of the other partitions.

use wakeline_testkit::{Kafka, Wakeline};

use crate::contender::{Contender, Side, WAKELINE};
use crate::rig::Rig;
use crate::server::Digest;
use crate::throughput::{Race, build_backlog};
use crate::workload::Workload;

const DIRECT: Contender = Contender { name: "wakeline without Kafka", side: Side::Peer };

pub fn backlog(rig: &Rig, workload: Workload, round: usize) -> Race {
    let (source, kafka, wakeline) =
        (rig.source.database(), Kafka::start(), Wakeline::new(&rig.options.wakeline));
    workload.fill(&source);
    // The mock keeps 5 MB of a partition, so it needs many of them, and the best compression.
    let partitions = if kafka.is_mock() { (64.0 * rig.options.scale).ceil().max(4.0) as i32 } else { 4 };
    for table in source.tables() {
        kafka.create_topic(&format!("bench.public.{}", table.trim_matches('"')), partitions);
    }
    let topics = format!("{}/bench", kafka.url());
    wakeline.model(
        &[("source", &source.url), ("topics", &topics)],
        "[subscription.bench]\nsource = 'source'\ntarget = 'topics'\ntables = ['*']\npublish = { compression = 'zstd' }",
    );
    let publish = || rig.time(|| wakeline.spawn(&["run", "--once"]));
    let entrants = rig.entrants(vec![(DIRECT, &source.url), (WAKELINE, &topics)], round);
    let targets: Vec<_> = entrants.iter().map(|_| rig.target.database().with(&workload.schema())).collect();
    let apply =
        |at: usize| rig.time(|| wakeline.spawn(&["replicate", entrants[at].1, &targets[at].url, "--once"]));
    publish();
    (0..entrants.len()).for_each(|at| _ = apply(at));

    let count = build_backlog(&source, workload);
    publish();
    let expected = Digest::of(&source);
    let turns = entrants.iter().zip(&targets).enumerate().map(|(at, (&(contender, _), target))| {
        target.sql("REINDEX SCHEMA public;\nVACUUM (FREEZE, ANALYZE);");
        let turn = apply(at);
        expected.assert_matches(target, contender.name);
        (contender, turn)
    });
    Race { count, turns: turns.collect() }
}
