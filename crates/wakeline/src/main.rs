//! The command line.

mod command;
mod connect;
mod console;
mod control;
mod logging;
mod output;
mod progress;
mod scope;
mod unloads;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use signal_hook::consts::{SIGINT, SIGTERM};
use wakeline_core::{ErrorKind, Stop};

/// Captures the committed changes of databases, and delivers them to others.
#[derive(Parser)]
#[command(name = "wakeline", version)]
struct Arguments {
    /// The model
    #[arg(short = 'c', long = "config", value_name = "FILE", default_value = "wakeline.toml", global = true)]
    model: PathBuf,
    /// How to write the log on standard error
    #[arg(long, value_name = "FORMAT", default_value = "text", global = true)]
    log_format: logging::LogFormat,
    #[command(subcommand)]
    command: command::Command,
}

/// What every command gets.
#[derive(Clone)]
pub struct Context {
    pub model: PathBuf,
    pub stop: Stop,
}

fn main() -> ExitCode {
    let Arguments { model, log_format, command } = Arguments::parse();
    logging::start(log_format);
    // Each source takes some 25 descriptors, and the usual soft limit is 1,024. A lower hard one shows when it is met.
    _ = rlimit::increase_nofile_limit(u64::MAX);
    let context = Context { model, stop: stop_on_signal() };
    match command.run(&context) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            logging::last_word(&error);
            ExitCode::from(if error.kind() == ErrorKind::Usage { 2 } else { 1 })
        }
    }
}

/// The first signal asks the flows to stop. A second ends the process, which loses nothing either.
fn stop_on_signal() -> Stop {
    let stop = Stop::default();
    let mut signals =
        signal_hook::iterator::Signals::new([SIGINT, SIGTERM]).expect("these signals can be handled");
    let requester = stop.clone();
    std::thread::spawn(move || {
        for _ in &mut signals {
            if requester.requested() {
                std::process::exit(1);
            }
            requester.request();
        }
    });
    stop
}
