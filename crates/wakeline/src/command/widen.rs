use wakeline_core::Result;

use crate::{Context, output};

#[derive(clap::Args)]
pub struct Arguments {
    /// Its name in the model
    subscription: String,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(context: &Context, arguments: &Arguments) -> Result<bool> {
    let widened = context.load()?.widen(&arguments.subscription)?;
    if arguments.json {
        output::json(&widened);
        return Ok(true);
    }
    widened.tables.iter().for_each(|table| output::line(format_args!("{table} holds 16-byte LSNs.")));
    output::line(format_args!("Subscription {} is at level 1001.", widened.subscription));
    Ok(true)
}
