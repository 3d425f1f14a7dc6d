use std::path::PathBuf;

use wakeline_core::{Error, ErrorKind, Result};
use wakeline_engine::{Order, PauseReport};

use crate::control::Reach;
use crate::{Context, output, scope::Scope};

/// A subscriber of the model, or the one that `replicate` runs.
#[derive(clap::Args)]
pub struct Subject {
    /// Its name in the model. Without a model, the URL of the source
    #[arg(value_name = "NAME|SOURCE")]
    first: String,
    /// Without a model: the URL of the target
    target: Option<String>,
    /// Without a model: as for replicate
    #[arg(long, value_name = "A,B", value_delimiter = ',', requires = "target")]
    tables: Vec<String>,
    /// Without a model: as for replicate
    #[arg(long, value_name = "DIR", requires = "target")]
    state: Option<PathBuf>,
    /// Without a model: as for replicate
    #[arg(long, requires = "target")]
    name: Option<String>,
    /// Without a model: as for replicate
    #[arg(long, value_name = "A,B", value_delimiter = ',', requires = "target")]
    accept_lost_cascades: Vec<String>,
    /// Without a model: as for replicate
    #[arg(long, value_name = "A,B", value_delimiter = ',', requires = "target")]
    accept_side_effects: Vec<String>,
}

impl Subject {
    /// The scope, and the subscriber's name if it has a model.
    pub fn resolve(self) -> Result<(Scope, Vec<String>)> {
        let Self { first, target, tables, state, name, accept_lost_cascades, accept_side_effects } = self;
        if target.is_some() {
            let source = Some(first);
            return Ok((
                Scope {
                    source,
                    target,
                    tables,
                    state,
                    name,
                    accept_lost_cascades,
                    accept_side_effects,
                    ..Scope::default()
                },
                Vec::new(),
            ));
        }
        // It may hold a password, so it must not be quoted as an unknown name.
        if super::resync::is_url(&first) {
            return Err(Error::new(ErrorKind::Usage, "the target's URL is missing")
                .with_fix("give the two URLs of `replicate`, or a name from the model"));
        }
        Ok((Scope::default(), vec![first]))
    }
}

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    subject: Subject,
    #[command(flatten)]
    reach: Reach,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(context: &Context, paused: bool, Arguments { subject, reach, json }: Arguments) -> Result<bool> {
    let (scope, only) = subject.resolve()?;
    let order = Order::Pause { choice: scope.choice(Vec::new(), only)?, paused };
    let report: PauseReport = reach.give(context, &order, || scope.open_as_installed(context))?;
    if json {
        output::json(&report);
        return Ok(true);
    }
    let said = match (paused, report.changed, report.running) {
        (true, true, _) => "paused until `wakeline resume`; its changes are kept",
        (true, false, _) => "was paused already",
        (false, true, true) => "resumed",
        (false, true, false) => "resumed; it goes on with the next run",
        (false, false, _) => "was not paused",
    };
    report.subscribers.iter().for_each(|name| output::line(format_args!("{name}: {said}")));
    Ok(true)
}
