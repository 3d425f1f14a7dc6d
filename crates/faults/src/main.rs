//! The command line of `scripts/faults`.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, ValueEnum};
use wakeline_faults::{Campaign, Fault, Flow, soak};

/// Runs every kind of flow under load, injects seeded faults, and checks the outcome of each.
#[derive(Parser)]
#[command(bin_name = "scripts/faults")]
struct Arguments {
    /// Of the first trial; each further one has the next
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// How many to inject, ten in each trial
    #[arg(long, default_value_t = 280)]
    faults: usize,
    /// Sources, deliveries or both, as in postgres,kafka,ibm-ccd [default: all; for a soak, one of each]
    #[arg(long, value_delimiter = ',')]
    flows: Vec<String>,
    /// The kinds of fault [default: all]
    #[arg(long, value_delimiter = ',')]
    kinds: Vec<Fault>,
    /// How many trials run side by side
    #[arg(long, default_value = "6")]
    rigs: NonZeroUsize,
    /// Injects nothing, and fails if what Wakeline uses grows over this time, such as 30m
    #[arg(long, value_name = "TIME", conflicts_with_all = ["faults", "kinds", "rigs"])]
    soak: Option<humantime::Duration>,
    /// The program to test [default: the one beside this program]
    #[arg(long, value_name = "PATH")]
    wakeline: Option<PathBuf>,
}

fn main() -> ExitCode {
    let Arguments { seed, faults, mut flows, mut kinds, rigs, soak: time, wakeline } = Arguments::parse();
    let program = wakeline.unwrap_or_else(|| std::env::current_exe().unwrap().with_file_name("wakeline"));
    if flows.is_empty() && time.is_some() {
        flows = Flow::SOAKED.map(String::from).into();
    }
    if kinds.is_empty() {
        kinds = Fault::value_variants().into();
    }
    let flows = match Flow::named(&flows) {
        Ok(flows) => flows,
        Err(error) => clap::Error::raw(clap::error::ErrorKind::InvalidValue, error + "\n").exit(),
    };
    let passed = match time {
        Some(time) => soak(&program, &flows, seed, *time),
        None => Campaign { program, seed, faults, flows, kinds, rigs: rigs.get() }.run(),
    };
    if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
