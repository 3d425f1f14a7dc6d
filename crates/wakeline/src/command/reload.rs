use std::time::{Duration, Instant};

use wakeline_core::{Error, ErrorKind, Result};
use wakeline_engine::{Order, Project, ReloadReport};

use crate::control::Reach;
use crate::{Context, output};

const POLL: Duration = Duration::from_millis(50);
const PATIENCE: Duration = Duration::from_secs(120);

#[derive(clap::Args)]
pub struct Arguments {
    /// Make the changes to the sources that `check` would print
    #[arg(long)]
    fix: bool,
    #[command(flatten)]
    reach: Reach,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(context: &Context, Arguments { fix, reach, json }: Arguments) -> Result<bool> {
    let open = || context.load();
    let report: ReloadReport = reach.give(context, &Order::Reload { fix }, open)?;
    await_generation(context, &reach, report.generation, open)?;
    if json {
        output::json(&report);
        return Ok(true);
    }
    report.added.iter().for_each(|name| output::line(format_args!("{name}: added")));
    report
        .removed
        .iter()
        .for_each(|name| output::line(format_args!("{name}: removed; what it delivered stays")));
    report.remarks.iter().for_each(|remark| output::remark(format_args!("warning: {remark}")));
    output::line("The process runs the model as it is now.");
    Ok(true)
}

/// Returns once the process runs the model that it has accepted. It takes no commands in between.
pub fn await_generation(
    context: &Context,
    reach: &Reach,
    wanted: u64,
    open: impl Fn() -> Result<Project>,
) -> Result<()> {
    let started = Instant::now();
    loop {
        let cause = match reach.give::<Option<u64>>(context, &Order::Generation, &open) {
            Ok(Some(generation)) if generation >= wanted => return Ok(()),
            Ok(None) => "the process has ended",
            _ if started.elapsed() > PATIENCE => "the process has not started its flows again yet",
            _ => {
                context.stop.sleep(POLL)?;
                continue;
            }
        };
        return Err(Error::new(ErrorKind::Setup, cause).with_fix("see its log, and `wakeline status`"));
    }
}
