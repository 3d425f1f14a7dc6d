use std::time::{Duration, Instant};

use wakeline_core::Result;
use wakeline_engine::{Advanced, CutoverOrder, CutoverReport, Order, Phase};

use super::pause::Subject;
use crate::control::Reach;
use crate::{Context, output};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    subject: Subject,
    /// From then on, replicate from the target to the source, without a copy
    #[arg(long)]
    reverse: bool,
    /// Make the changes to the target that its capture needs, as `check --fix` does on a source
    #[arg(long, requires = "reverse")]
    fix: bool,
    /// Tables of the source that are not replicated and may stay behind: names, or patterns with *
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    leave: Vec<String>,
    /// How long to wait for writes to stop and to be delivered; the comparison does not count
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = humantime::parse_duration)]
    timeout: Duration,
    #[command(flatten)]
    reach: Reach,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(context: &Context, arguments: Arguments) -> Result<bool> {
    let Arguments { subject, reverse, fix, leave, timeout, reach, json } = arguments;
    let (scope, only) = subject.resolve()?;
    let order = Order::Cutover(CutoverOrder {
        choice: scope.choice(Vec::new(), only)?,
        reverse,
        fix,
        leave: leave.clone(),
        timeout,
    });
    let open = || {
        let project = scope.open_as_installed(context)?;
        let is_unclear = scope.source.is_some() && scope.tables.is_empty() && !project.is_running();
        if is_unclear { project.check_none_left_out(&leave).map(|()| project) } else { Ok(project) }
    };
    let mut report: CutoverReport = reach.give(context, &order, open)?;
    if report.running && report.way_back.is_some() {
        let started = Instant::now();
        // The cutover stands: the new side's changes are being kept.
        if let Err(error) =
            super::reload::await_generation(context, &reach, report.generation, || scope.open(context))
        {
            report.running = false;
            report.remarks.push(error.problem());
        }
        report
            .phases
            .push(Phase { name: "start the way back".into(), seconds: started.elapsed().as_secs_f64() });
    }
    if json {
        output::json(&report);
    } else {
        print(&report);
        conclude(&report, scope.source.is_none());
    }
    Ok(report.safe)
}

fn print(report: &CutoverReport) {
    report.tables.iter().for_each(super::verify::print);
    for Advanced { name, from, to } in &report.counters {
        output::line(match from {
            None => format!("{name}: created, and goes on at {to}"),
            Some(from) if from == to => format!("{name}: goes on at {to}"),
            Some(from) => format!("{name}: advanced from {from} to {to}"),
        });
    }
    report.remarks.iter().for_each(|remark| output::remark(format_args!("warning: {remark}")));
    let pause = report.phases.iter().filter(|it| it.name != CutoverReport::VERIFY).map(|it| it.seconds).sum();
    let phases =
        report.phases.iter().map(|it| (it.name.as_str(), it.seconds)).chain([("all but verify", pause)]);
    output::line("");
    output::table(["PHASE", "SECONDS"], phases.map(|(name, seconds)| [name.into(), format!("{seconds:.2}")]));
    output::line("");
}

fn conclude(report: &CutoverReport, has_model: bool) {
    let name = &report.subscription;
    if let Some(at) = report.earlier.filter(|_| !report.safe) {
        return output::line(format_args!(
            "{name} was cut over at {}, and the two sides differ now, as they will once the application has moved. If it has not, do not switch until they are equal again.",
            output::time(at)
        ));
    } else if !report.safe {
        return output::line(
            "Do not switch: the target differs from the source. Replication goes on; `wakeline verify --repair` mends the target.",
        );
    }
    if let Some(at) = report.earlier {
        output::line(format_args!(
            "{name} was cut over at {}, and the two sides are still equal.",
            output::time(at)
        ));
    }
    let start = if has_model { "`wakeline run`" } else { "the same `wakeline replicate` command as before" };
    output::line(match &report.way_back {
        Some(back) if report.running => {
            format!(
                "{name} delivers nothing more. The running process now carries changes back, as {back}; after a restart, so does {start}."
            )
        }
        Some(back) => format!(
            "{name} delivers nothing more. The new side's changes are being kept: {start} carries them back, as {back}."
        ),
        None => format!(
            "{name} delivers nothing more. Once you have switched, stop it and run `wakeline teardown`."
        ),
    });
    output::line("It is safe to switch.");
}
