use serde_json::json;
use wakeline_core::{ErrorKind, Result};
use wakeline_engine::{Comparison, DifferingKey, Order};

use crate::control::Reach;
use crate::output::{self, count, word};
use crate::progress::while_busy;
use crate::{Context, scope::Scope};

#[derive(clap::Args)]
#[command(mut_arg("tables", |tables| tables.help("Only these tables: names, or patterns with *")))]
pub struct Arguments {
    #[command(flatten)]
    scope: Scope,
    /// Mend what differs: insert, update and delete just those rows on the target
    #[arg(long)]
    repair: bool,
    /// If the subscription is not running, first deliver the changes that are waiting
    #[arg(long)]
    catch_up: bool,
    /// Only these subscriptions
    #[arg(long, value_name = "NAME", value_delimiter = ',', conflicts_with = "source")]
    only: Vec<String>,
    #[command(flatten)]
    reach: Reach,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(context: &Context, arguments: Arguments) -> Result<bool> {
    let Arguments { scope, repair, catch_up, only, reach, json } = arguments;
    let choice = scope.choice(scope.tables.clone(), only)?;
    let order = if repair { Order::Repair(choice) } else { Order::Verify { choice, catch_up } };
    let only_reads = !repair && !catch_up;
    let open = || if only_reads { scope.open(context) } else { scope.open_to_run(context) };
    let tables = match while_busy("comparing", || reach.give(context, &order, open)) {
        // The process does not replicate all of them.
        Err(error) if error.kind() == ErrorKind::Usage && only_reads && scope.source.is_some() => {
            open()?.verify()?
        }
        tables => tables?,
    };
    Ok(report(&tables, json))
}

/// Returns whether all are equal now.
pub fn report(tables: &[Comparison], json: bool) -> bool {
    let equal = tables.iter().all(Comparison::is_equal);
    if json {
        output::json(&json!({ "equal": equal, "tables": tables }));
        return equal;
    }
    let has_several = tables.iter().any(|table| table.subscription != tables[0].subscription);
    for tables in tables.chunk_by(|a, b| a.subscription == b.subscription) {
        has_several.then(|| output::line(format_args!("subscription {}", tables[0].subscription)));
        tables.iter().for_each(print);
    }
    if tables.iter().any(|table| table.pending > 0) {
        output::remark(
            "Pending rows wait for a subscription that is not running. Start it, or add --catch-up.",
        );
    }
    equal
}

pub fn print(comparison: &Comparison) {
    let Comparison { table, source_rows, target_rows, differing, pending, in_flight, .. } = comparison;
    let sizes = format!("({source_rows} on the source, {target_rows} on the target)");
    output::line(match comparison.problem.as_ref().or(comparison.skipped.as_ref()) {
        Some(problem) if *differing > 0 => format!("{table}: not repaired: {problem}"),
        Some(problem) => format!("{table}: not compared: {problem}"),
        None if let Some(topic) = &comparison.topic => {
            format!("{table}: published {} anew to {topic}", count(*source_rows, "row"))
        }
        None if differing + pending == 0 => format!("{table}: equal, {}", count(*source_rows, "row")),
        None if comparison.repaired => format!("{table}: repaired {} {sizes}", count(*differing, "row")),
        None if *pending == 0 => format!("{table}: differs in {} {sizes}", count(*differing, "row")),
        None if *differing == 0 => {
            format!("{table}: differs only in {} {sizes}", count(*pending, "pending row"))
        }
        None => format!(
            "{table}: differs in {} and {} {sizes}",
            count(*differing, "row"),
            count(*pending, "pending row")
        ),
    });
    for column in &comparison.not_compared {
        output::line(format_args!(
            "  not compared: column {column}, which depends on the change that wrote the row"
        ));
    }
    if *in_flight > 0 {
        output::line(format_args!(
            "  in flight: {}, which kept changing on both sides",
            count(*in_flight, "row")
        ));
    }
    if comparison.quarantined > 0 && !comparison.repaired {
        output::line(format_args!("  in quarantine: {}", count(comparison.quarantined, "change")));
    }
    comparison.remark.iter().for_each(|remark| output::line(format_args!("  note: {remark}")));
    comparison.keys.iter().for_each(|key| print_key(&word(key.difference), key));
    if comparison.columns.values().any(|&rows| rows > comparison.keys.len() as u64) {
        for (column, &rows) in &comparison.columns {
            output::line(format_args!("  column {column} differs in {}", count(rows, "row")));
        }
    }
    comparison.pending_keys.iter().for_each(|key| print_key("pending", key));
}

fn print_key(label: &str, DifferingKey { key, columns, .. }: &DifferingKey) {
    let columns = if columns.is_empty() { String::new() } else { format!(" ({})", columns.join(", ")) };
    output::line(format_args!("  {label}: {key}{columns}"));
}
