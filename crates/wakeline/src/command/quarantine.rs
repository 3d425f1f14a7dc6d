use wakeline_core::Result;
use wakeline_engine::{Choice, Order, QuarantineOrder, QuarantineReport, Quarantined, Settlement};

use crate::Context;
use crate::control::Reach;
use crate::output::{self, count};

#[derive(clap::Args)]
pub struct Arguments {
    /// What to do with the changes [default: list them]
    action: Option<Action>,
    /// Only these tables: names, or patterns with *
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    tables: Vec<String>,
    /// Only this row, written as the list shows it, such as id=7. May be repeated
    #[arg(long)]
    key: Vec<String>,
    /// Only these subscriptions
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    only: Vec<String>,
    #[command(flatten)]
    reach: Reach,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Action {
    /// Try them again. Those that still fail stay, and the exit status is 1
    Retry,
    /// Discard them. Their rows then differ from the source's
    Drop,
}

pub fn run(
    context: &Context,
    Arguments { action, tables, key, only, reach, json }: Arguments,
) -> Result<bool> {
    let settlement = action.map(|action| match action {
        Action::Retry => Settlement::Retry,
        Action::Drop => Settlement::Drop,
    });
    let order =
        QuarantineOrder { choice: Choice { tables, only, ..Choice::default() }, keys: key, settlement };
    let QuarantineReport { found, changes } =
        reach.give(context, &Order::Quarantine(order), || context.load())?;
    let found_changes = count(found, "change");
    match settlement {
        _ if json => output::json(&changes),
        _ if found == 0 => output::line("Nothing is in quarantine."),
        None => print(&changes),
        Some(Settlement::Drop) => output::line(format_args!(
            "Dropped {found_changes}. `wakeline verify --repair` mends their rows."
        )),
        Some(Settlement::Retry) if changes.is_empty() => {
            output::line(format_args!("Applied {found_changes}."))
        }
        Some(Settlement::Retry) => {
            output::line(format_args!("Tried {found_changes} again. These stay in quarantine:"));
            print(&changes);
        }
    }
    Ok(settlement.is_none() || changes.is_empty())
}

fn print(changes: &[Quarantined]) {
    let rows = changes.iter().cloned().map(|change| {
        let error = change.error.unwrap_or("(waits for an earlier change)".into());
        [
            change.subscription,
            change.table,
            change.key,
            change.operation,
            output::time(change.committed_at),
            error,
        ]
    });
    output::table(["SUBSCRIPTION", "TABLE", "KEY", "OPERATION", "COMMITTED", "ERROR"], rows);
}
