use std::time::Duration;

use serde_json::{Value, json};
use wakeline_core::Result;
use wakeline_engine::ConflictState;

use crate::control::lists::{Collision, CollisionOrder, Collisions, Write};
use crate::control::{Paging, Reach};
use crate::output::{self, count, word};
use crate::{Context, scope::Scope};

/// The characters of a value that the plain listing shows.
const LONGEST_VALUE: usize = 60;

#[derive(clap::Args)]
#[command(mut_arg("at", |at| at.conflicts_with("source")))]
#[command(group = clap::ArgGroup::new("action").args(["restore", "settle", "clear"]))]
pub struct Arguments {
    #[command(flatten)]
    scope: Scope,
    /// How many to list, the latest and those that wait
    #[arg(long, default_value_t = 100, value_name = "N")]
    limit: usize,
    /// Write this collision's losing row again, for every server
    #[arg(long, value_name = "ID")]
    restore: Option<i64>,
    /// Decide a collision that waits for a person; without an ID, all of them
    #[arg(long, value_name = "ID", requires = "keep", num_args = 0..=1)]
    settle: Option<Option<i64>>,
    /// The server whose write is kept
    #[arg(long, value_name = "SERVER", requires = "settle")]
    keep: Option<String>,
    /// Delete the records that are older than this, such as 30d; 0s for all
    #[arg(long, value_name = "AGE", value_parser = humantime::parse_duration)]
    clear: Option<Duration>,
    #[command(flatten)]
    reach: Reach,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(context: &Context, arguments: Arguments) -> Result<bool> {
    let open = || Scope { two_way: true, ..arguments.scope.clone() }.open_whole(context);
    let give = |order| arguments.reach.review(context, &order, open);
    if let Some(id) = arguments.restore {
        if let Some(Collision { found_on, table, key, .. }) = give(CollisionOrder::Restore { id })?.restored {
            output::line(format_args!(
                "Restored {key} of {table} on server {found_on}. It reaches the others as any write does."
            ));
        }
    } else if let (Some(id), Some(keep)) = (arguments.settle, &arguments.keep) {
        let settled = count(give(CollisionOrder::Settle { id, keep: keep.clone() })?.records, "record");
        output::line(format_args!("Decided {settled} for server {keep}. Run again, or reload, to go on."));
    } else if let Some(age) = arguments.clear {
        let deleted = give(CollisionOrder::Clear { older_than_seconds: age.as_secs_f64() })?.records;
        output::line(format_args!("Deleted {}.", count(deleted, "record")));
    } else {
        let page =
            arguments.reach.list(context, &Collisions::default(), &Paging::first(arguments.limit), open)?;
        let oldest_first = page.items.iter().rev();
        if arguments.json {
            output::json(&oldest_first.map(describe).collect::<Vec<_>>());
        } else {
            oldest_first.for_each(|collision| output::line(show(collision)));
        }
        let rest = if page.more { "; --limit lists more" } else { "" };
        output::remark(format_args!(
            "{} on record{rest}",
            count(page.total.unwrap_or_default(), "collision")
        ));
    }
    Ok(true)
}

/// With each row as an object, where scripts find a column by its name.
fn describe(collision: &Collision) -> Value {
    let mut described = json!(collision);
    for (side, write) in [("winner", &collision.winner), ("loser", &collision.loser)] {
        described[side]["row"] = write.row.as_ref().map(|row| Value::from_iter(row.iter().cloned())).into();
    }
    described
}

pub fn show(collision: &Collision) -> String {
    let Collision { id, state, found_on: server, table, key, kind, winner, loser, .. } = collision;
    let is_open = matches!(state, ConflictState::Waiting | ConflictState::Decided);
    let width = winner.server.chars().count().max(loser.server.chars().count());
    let party = |role: &str, it: &Write| {
        let cell = |(name, value): &(String, Option<String>)| match value {
            Some(text) if text.chars().nth(LONGEST_VALUE).is_some() => {
                format!("{name}={}...", text.chars().take(LONGEST_VALUE).collect::<String>())
            }
            value => format!("{name}={}", value.as_deref().unwrap_or("NULL")),
        };
        let row = match &it.row {
            Some(row) => row.iter().map(cell).collect::<Vec<_>>().join(" "),
            None if kind == "orphan" => "deleted the row's parent".into(),
            None if kind == "unique" => "another row, which the constraint does not name".into(),
            None => "deleted it".into(),
        };
        format!("  {role:7} {:width$}  {:27}  {row}", it.server, it.written_at.as_deref().unwrap_or_default())
    };
    let [first, second] = if is_open { ["later", "earlier"] } else { ["won", "lost"] };
    let head = format!("{id}  {table} {key}: {kind}, found on {server}, {}", word(state));
    [head, party(first, winner), party(second, loser)]
        .map(|line| line.replace(char::is_control, " "))
        .join("\n")
}
