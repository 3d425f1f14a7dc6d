use std::path::{Path, PathBuf};
use std::time::Duration;

use bytesize::ByteSize;
use wakeline_core::{Error, ErrorKind, Result};
use wakeline_engine::model::DEFAULT_STATE;
use wakeline_engine::status::{FlowState, FlowStatus, Run, Status};

use crate::Context;
use crate::control::Reach;
use crate::output::{self, word};

#[derive(clap::Args)]
pub struct Arguments {
    /// Exit with 1 if anything lags by more than this (such as 30s), has stopped, or has changes in quarantine
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    max_lag: Option<Duration>,
    /// Read this state folder instead of the model's
    #[arg(long, value_name = "DIR", conflicts_with = "at")]
    state: Option<PathBuf>,
    /// How many of each subscriber's latest runs to list; JSON has all that are kept
    #[arg(long, value_name = "N", default_value_t = 3)]
    runs: usize,
    #[command(flatten)]
    reach: Reach,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(context: &Context, arguments: &Arguments) -> Result<bool> {
    let status = match &arguments.state {
        Some(folder) => Status::read(folder)?,
        None if arguments.reach.is_remote() => arguments.reach.status(context)?,
        None if context.model.exists() || !Path::new(DEFAULT_STATE).is_dir() => context.load()?.status()?,
        None => without_model()?,
    };
    let Some(status) = status else {
        return Err(Error::new(ErrorKind::Setup, "nothing has run with this state folder")
            .with_fix("start a run, or name its folder with --state"));
    };
    if arguments.json {
        output::json(&status);
    } else {
        print(&status, arguments.runs);
    }
    let is_well = |flow: &FlowStatus, most: Duration| {
        flow.lag_seconds <= most.as_secs_f64()
            && flow.error.is_none()
            && !matches!(
                flow.state,
                FlowState::Stopped | FlowState::Paused | FlowState::Failed | FlowState::Detached
            )
    };
    let is_whole = status.subscribers.iter().flat_map(|it| &it.tables).all(|table| table.quarantined == 0);
    Ok(arguments.max_lag.is_none_or(|most| is_whole && status.flows().all(|flow| is_well(flow, most))))
}

/// Everything that `replicate` and `tail` have run from this folder.
fn without_model() -> Result<Option<Status>> {
    let mut folders: Vec<PathBuf> =
        std::fs::read_dir(DEFAULT_STATE).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    folders.sort();
    let all = folders
        .iter()
        .filter(|folder| folder.is_dir())
        .map(|folder| Status::read(folder))
        .collect::<Result<Vec<_>>>()?;
    Ok(all.into_iter().flatten().reduce(|mut sum, status| {
        sum.running |= status.running;
        sum.sources.extend(status.sources);
        sum.subscribers.extend(status.subscribers);
        sum.runs.extend(status.runs);
        sum
    }))
}

fn print(status: &Status, shown_runs: usize) {
    let columns = |flow: &FlowStatus| {
        let lag = whole_seconds(flow.lag_seconds);
        (flow.name.clone(), word(flow.state), flow.position.clone().unwrap_or_default(), lag)
    };
    let sources = status.sources.iter().map(|source| {
        let (name, state, position, lag) = columns(&source.flow);
        [
            name,
            state,
            position,
            lag,
            ByteSize(source.log_bytes).to_string(),
            ByteSize(source.source_bytes).to_string(),
        ]
    });
    output::table(["SOURCE", "STATE", "POSITION", "LAG", "IN LOG", "ON SOURCE"], sources);
    output::line("");
    let subscribers = status.subscribers.iter().map(|subscriber| {
        let (name, state, position, lag) = columns(&subscriber.flow);
        [
            name,
            format!("{} > {}", subscriber.source, subscriber.target),
            state,
            position,
            lag,
            subscriber.changes_per_second.to_string(),
        ]
    });
    output::table(["SUBSCRIBER", "ROUTE", "STATE", "POSITION", "LAG", "CHANGES/S"], subscribers);
    output::line("");
    let tables = status.subscribers.iter().flat_map(|subscriber| {
        subscriber.tables.iter().map(|table| {
            let [copied, changes, drift] =
                [table.rows_copied, table.changes, table.drift].map(|number| number.to_string());
            [table.name.clone(), subscriber.flow.name.clone(), word(table.state), copied, changes, drift]
        })
    });
    output::table(["TABLE", "SUBSCRIBER", "STATE", "COPIED", "CHANGES", "DRIFT"], tables);
    for subscriber in &status.subscribers {
        let collisions: u64 = subscriber.tables.iter().map(|table| table.collisions).sum();
        if collisions > 0 {
            output::line(format_args!(
                "\n{}: {} in this run, which `wakeline conflicts` lists",
                subscriber.flow.name,
                output::count(collisions, "collision")
            ));
        }
    }
    print_rule_uses(status);
    print_runs(status, shown_runs);
    for source in status.sources.iter().filter(|_| status.running) {
        let name = &source.flow.name;
        source
            .leader
            .iter()
            .for_each(|who| output::line(format_args!("\n{name}: this process waits; leader: {who}")));
        source
            .standby
            .iter()
            .for_each(|who| output::line(format_args!("\n{name}: this process leads; standby: {who}")));
    }
    for source in status.sources.iter().filter(|source| source.beyond_budget) {
        output::line(format_args!(
            "\n{}: past its source_budget, the source was let forget changes that a subscriber still needs. Only the state folder has them.",
            source.flow.name
        ));
    }
    for subscriber in &status.subscribers {
        for table in subscriber.tables.iter().filter(|table| table.quarantined > 0) {
            let (name, changes) = (&subscriber.flow.name, output::count(table.quarantined, "change"));
            output::line(format_args!("\n{name}: {} lacks {changes}; see `wakeline quarantine`", table.name));
        }
    }
    for flow in status.flows() {
        flow.error.iter().for_each(|error| output::line(format_args!("\n{}: {error}", flow.name)));
    }
}

fn print_rule_uses(status: &Status) {
    let mut rows = Vec::new();
    for subscriber in &status.subscribers {
        for table in &subscriber.tables {
            rows.extend(table.rule_uses.iter().map(|(column, uses)| {
                [table.name.clone(), subscriber.flow.name.clone(), column.clone(), uses.to_string()]
            }));
        }
    }
    if !rows.is_empty() {
        output::line("");
        output::table(["TABLE", "SUBSCRIBER", "COLUMN", "RULE USES"], rows);
    }
}

fn print_runs(status: &Status, most: usize) {
    let of_one = status.runs.chunk_by(|a, b| a.subscriber == b.subscriber);
    let row = |run: &Run| {
        let seconds = run.ended_at.unwrap_or(status.updated_at).seconds_since(run.started_at);
        [
            run.subscriber.clone(),
            output::time(run.started_at),
            whole_seconds(seconds),
            word(run.outcome),
            run.counts.rows_copied.to_string(),
            run.counts.changes.to_string(),
            run.position.clone().unwrap_or_default(),
            run.counts.errors.to_string(),
            run.counts.last_error.clone().unwrap_or_default(),
        ]
    };
    let rows: Vec<_> = of_one.flat_map(|runs| runs.iter().rev().take(most)).map(row).collect();
    if !rows.is_empty() {
        output::line("");
        output::table(
            ["RUN OF", "STARTED", "TOOK", "OUTCOME", "COPIED", "CHANGES", "POSITION", "ERRORS", "LAST ERROR"],
            rows,
        );
    }
}

fn whole_seconds(seconds: f64) -> String {
    humantime::format_duration(Duration::from_secs(seconds.round() as u64)).to_string()
}
