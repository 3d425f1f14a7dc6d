use wakeline_core::Result;

use crate::Context;
use crate::control::lists::Registrations;
use crate::control::{Paging, Reach};
use crate::output::{self, word};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    reach: Reach,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(context: &Context, arguments: &Arguments) -> Result<bool> {
    let entries =
        arguments.reach.list(context, &Registrations::default(), &Paging::all(), || context.load())?.items;
    if arguments.json {
        output::json(&entries);
        return Ok(true);
    }
    let rows = entries.into_iter().map(|it| {
        [it.server, it.name, it.table, it.version.to_string(), it.tag, word(it.status), word(it.condense)]
    });
    output::table(["SERVER", "NAME", "TABLE", "VERSION", "TAG", "STATUS", "CONDENSE"], rows);
    Ok(true)
}
