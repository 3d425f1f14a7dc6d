//! Measures Wakeline beside its peers, on servers that it starts itself. Run it with `scripts/bench`.

mod change_tables;
mod condense;
mod consume;
mod contender;
mod cutover;
mod delay;
mod latency;
mod limits;
mod memory;
mod publish;
mod report;
mod rig;
mod routes;
mod scale;
mod server;
mod tail;
mod takeover;
mod throughput;
mod two_way;
mod unloads;
mod usage;
mod verify;
mod workload;

use std::cell::LazyCell;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Parser, ValueEnum};
use wakeline_testkit::{Flavor, Postgres};

use contender::{Side, ccd_followers, copiers, followers, mapping_followers, mariadb_followers};
use limits::Input;
use report::Report;
use rig::{Options, Rig};
use server::Kind;
use workload::Workload;

/// Measures Wakeline beside its peers, from PostgreSQL unless a workload says otherwise. Fails if any
/// target ends up unlike its source; a missed goal is only printed.
#[derive(Parser)]
#[command(bin_name = "scripts/bench")]
struct Arguments {
    /// All of them, if none is named
    workloads: Vec<Benchmark>,
    /// PostgreSQL's major version
    #[arg(long, default_value_t = Postgres::NEWEST, value_name = "VERSION")]
    postgres: u32,
    /// Multiplies the numbers of rows and transactions; the goals are for 1
    #[arg(long, default_value_t = 1.0)]
    scale: f64,
    /// How often to measure; the contenders take turns at going first
    #[arg(long, default_value = "1")]
    rounds: NonZeroUsize,
    /// Adds this to each round trip between a contender and a server, except in latency
    #[arg(long, default_value_t = 0, value_name = "MILLISECONDS")]
    delay: u64,
    /// Runs one side alone, as for profiling
    #[arg(long, value_name = "SIDE")]
    only: Option<Side>,
    /// The program to measure [default: the one beside this program]
    #[arg(long, value_name = "PATH")]
    wakeline: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Benchmark {
    /// A backlog of 100,000 pgbench transactions
    Tpcb,
    /// A backlog of 100,000 transactions on random keys among 1,000,000
    Oltp,
    /// A backlog of 100,000 transactions on tables with unique and foreign keys
    Relational,
    /// A backlog of 1,000,000 inserts
    Bulk,
    /// A backlog of 400,000 updates to 1,000 rows
    Hot,
    /// A backlog of 50,000 transactions on JSON documents under UUID keys
    Documents,
    /// A backlog of 100,000 transactions on a key of a text, a date and a number
    Composite,
    /// A backlog of 50,000 transactions on rows of 81 columns
    Columns,
    /// A backlog of 100,000 transactions on 300 small tables
    SmallTables,
    /// A first copy of those 300 tables
    CopySmallTables,
    /// The tpcb and bulk backlogs into condense files, and out of them again
    Condense,
    /// A first copy of 10,000,000 rows, with indexes
    Copy,
    /// Comparing 10,000,000 equal rows, beside dumping both sides at once
    Verify,
    /// The same from MySQL to PostgreSQL
    VerifyAcross,
    /// The pause of a cutover with --reverse, from PostgreSQL and from MySQL, right after 10,000 transactions
    Cutover,
    /// Backlogs of 500,000 and 5,000,000 changes in a CD and a CCD table, beside a plain SELECT
    ChangeTables,
    /// From commit to visible, at 1,000 transactions a second
    Latency,
    /// One transaction of 5,000,000 rows, and idling
    Memory,
    /// The backlog of tpcb as JSON, beside Debezium
    TailTpcb,
    /// The backlog of bulk as JSON, beside Debezium
    TailBulk,
    /// The backlogs of tpcb and bulk into Kafka, beside tail and a bare producer
    Publish,
    /// The backlog of oltp from MariaDB to MariaDB, beside its own replica
    MariadbOltp,
    /// The same with the backlog of bulk, without the second index
    MariadbBulk,
    /// The backlog of bulk from MySQL as JSON, beside Debezium
    TailMysql,
    /// The backlog of oltp and a copy from MySQL, beside those within PostgreSQL
    MysqlToPostgres,
    /// The same into MySQL, beside those within MySQL
    PostgresToMysql,
    /// The backlog of oltp through a filter and a computed column, beside no map
    Mapping,
    /// The backlog of oltp among 1,000 tables with a console's requests, beside no --listen
    Console,
    /// The backlogs of oltp and bulk two-way, beside one-way and pglogical, on PostgreSQL 15
    TwoWay,
    /// pgbench with shadow tables, beside without
    TwoWayTriggers,
    /// Decoding and comparing two unload files of 10,000,000 records
    Unloads,
    /// The backlog of oltp into a CCD table, beside a copy
    CcdOltp,
    /// The same with the backlog of bulk
    CcdBulk,
    /// The backlogs of oltp and bulk from Kafka, with schema blocks, beside applying them directly
    FromKafka,
    /// From killing or freezing a leader until its standby delivers, on PostgreSQL and on MySQL
    Takeover,
    /// 1,000 tables of PostgreSQL and of MySQL: first copy, start, backlog, idling and each command
    ManyTables,
    /// The same for 50 sources in one process
    ManySources,
    /// Cells of 20 and 200 MB through copy, stream, verify, tail, condense and extract
    HugeCell,
    /// The same with 150 and 1,500 columns
    ManyColumns,
    /// Backlogs of 1 and 10 GB; needs 40 GB of disk
    LongBacklog,
}

impl Benchmark {
    fn run(self, options: &Options, postgres: Kind, report: &mut Report) {
        let name = self.to_possible_value().expect("none is skipped").get_name().to_owned();
        eprintln!("measuring {name}");
        let (&Options { scale, rounds, only, .. }, mysql) = (options, Kind::Mysql(Flavor::Mysql));
        let engine = match self {
            Self::MariadbOltp | Self::MariadbBulk => Kind::Mysql(Flavor::Mariadb),
            Self::TailMysql => mysql,
            _ => postgres,
        };
        // New servers each time: no workload inherits another's cache or fills the disk with its log.
        let rig = LazyCell::new(|| Rig::start(options, engine, engine));
        let mut backlog = |workload, followers: fn() -> _, goal| {
            let races: Vec<_> =
                (0..rounds).map(|round| throughput::backlog(&rig, workload, followers(), round)).collect();
            report.races(&name, "changes", goal, &races);
        };
        let tail =
            |workload| -> Vec<_> { (0..rounds).map(|round| tail::backlog(&rig, workload, round)).collect() };
        match self {
            Self::Tpcb => backlog(Workload::tpcb(scale), followers, 2.0),
            Self::Oltp => backlog(Workload::oltp(scale), followers, 2.0),
            Self::Relational => backlog(Workload::relational(scale), followers, 2.0),
            Self::Bulk => backlog(Workload::bulk(scale), followers, 1.3),
            Self::Hot => backlog(Workload::hot(scale), followers, 4.0),
            Self::Documents => backlog(Workload::documents(scale), followers, 2.0),
            Self::Composite => backlog(Workload::composite(scale), followers, 2.0),
            Self::Columns => backlog(Workload::columns(scale), followers, 2.0),
            Self::SmallTables => backlog(Workload::small_tables(scale), followers, 2.0),
            Self::CopySmallTables => report.races(
                &name,
                "rows of a table",
                1.5,
                &throughput::copy(&rig, Workload::small_tables(scale), &copiers()),
            ),
            Self::HugeCell => limits::measure(options, postgres, Input::HugeCell),
            Self::ManyColumns => limits::measure(options, postgres, Input::ManyColumns),
            Self::LongBacklog => limits::measure(options, postgres, Input::LongBacklog),
            Self::MariadbOltp => backlog(Workload::oltp(scale), mariadb_followers, 3.0),
            Self::MariadbBulk => {
                backlog(Workload::bulk(scale).without_second_index(), mariadb_followers, 1.0)
            }
            Self::Mapping => backlog(Workload::oltp(scale), mapping_followers, 0.8),
            Self::Console => backlog(Workload::oltp(scale), contender::console::followers, 0.98),
            Self::TwoWay => two_way::apply(options, report),
            Self::TwoWayTriggers => two_way::triggers(options, postgres, report),
            Self::Condense | Self::Cutover | Self::Memory | Self::Unloads if only == Some(Side::Peer) => {
                eprintln!("{name} has no peer")
            }
            Self::CcdOltp => backlog(Workload::oltp(scale), ccd_followers, 1.0),
            Self::CcdBulk => backlog(Workload::bulk(scale), ccd_followers, 1.0),
            Self::FromKafka => {
                for (kind, workload) in [("oltp", Workload::oltp(scale)), ("bulk", Workload::bulk(scale))] {
                    let races: Vec<_> =
                        (0..rounds).map(|round| consume::backlog(&rig, workload, round)).collect();
                    report.races(&format!("{name}, {kind}"), "changes", 0.7, &races);
                }
            }
            Self::Condense => {
                for (name, workload) in [("tpcb", Workload::tpcb(scale)), ("bulk", Workload::bulk(scale))] {
                    report.condense(name, (0..rounds).map(|_| condense::measure(&rig, workload)).unzip());
                }
            }
            Self::Unloads => {
                report.unloads(&(0..rounds).map(|_| unloads::measure(options)).collect::<Vec<_>>())
            }
            Self::Memory => report.memory(&memory::measure(&rig)),
            Self::Copy => report.races(
                &name,
                "rows",
                1.5,
                &throughput::copy(&rig, Workload::oltp(scale * 10.0), &copiers()),
            ),
            Self::Verify | Self::VerifyAcross => {
                let source = if matches!(self, Self::Verify) { postgres } else { mysql };
                let (equal, peak) =
                    verify::measure(&Rig::start(options, source, postgres), Workload::oltp(scale * 10.0));
                report.races(&name, "rows", 1.0, &equal);
                peak.inspect(|race| {
                    report.races(&format!("{name}, all differing"), "rows", 1.0, std::slice::from_ref(race))
                });
            }
            Self::Cutover => cutover::measure(options, postgres, report),
            Self::Takeover => takeover::measure(options, postgres, report),
            Self::ManyTables => scale::many_tables(options, postgres),
            Self::ManySources => scale::many_sources(options, postgres),
            Self::ChangeTables => change_tables::measure(&rig, report),
            Self::Latency => {
                let rig = Rig::start(&Options { delay: Duration::ZERO, ..options.clone() }, engine, engine);
                report.latencies(&(0..rounds).map(|round| latency::measure(&rig, round)).collect::<Vec<_>>())
            }
            Self::TailTpcb => report.tails(&name, 5.0, &tail(Workload::tpcb(scale))),
            Self::TailBulk => report.tails(&name, 5.0, &tail(Workload::bulk(scale))),
            Self::Publish => publish::measure(&rig, report),
            Self::TailMysql => report.tails(&name, 10.0, &tail(Workload::bulk(scale))),
            Self::MysqlToPostgres | Self::PostgresToMysql => {
                let (source, target) =
                    if matches!(self, Self::MysqlToPostgres) { (mysql, postgres) } else { (postgres, mysql) };
                let [stream, copy] = routes::across(options, source, target);
                report.races(&format!("{name}, stream"), "changes", 0.8, &stream);
                report.races(&format!("{name}, copy"), "rows", 0.8, &copy);
            }
        }
    }
}

fn main() {
    let Arguments { workloads, postgres, scale, rounds, delay, only, wakeline } = Arguments::parse();
    let wakeline = wakeline.unwrap_or_else(|| std::env::current_exe().unwrap().with_file_name("wakeline"));
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    println!(
        "PostgreSQL {postgres}, scale {scale}, delay {delay} ms, {cores} cores for source, target and contender"
    );

    let (options, mut report) = (
        Options { wakeline, scale, rounds: rounds.get(), delay: Duration::from_millis(delay), only },
        Report::default(),
    );
    for benchmark in if workloads.is_empty() { Benchmark::value_variants() } else { &workloads } {
        benchmark.run(&options, Kind::Postgres(postgres), &mut report);
    }
    report.finish();
}
