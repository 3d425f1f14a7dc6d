use wakeline_core::Result;

use crate::{Context, output, scope::Scope};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    scope: Scope,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(context: &Context, arguments: &Arguments) -> Result<bool> {
    let schemas = arguments.scope.open_whole(context)?.schema()?;
    if arguments.json {
        output::json(&schemas);
        return Ok(true);
    }
    // A line break in a name would end the comment.
    let comment = |text: &str| output::line(format_args!("-- {}", text.replace(char::is_control, " ")));
    let statements =
        |all: &[String]| all.iter().for_each(|statement| output::line(format_args!("{statement};")));
    for schema in schemas {
        comment(&format!("Subscription {}, on server {}", schema.subscription, schema.target));
        schema.notes.iter().for_each(|note| comment(note));
        if schema.create.is_empty() {
            comment("Nothing to create.");
        }
        statements(&schema.create);
        if !schema.finish.is_empty() {
            comment("After the copy:");
        }
        statements(&schema.finish);
        if !schema.link.is_empty() {
            comment("Once all tables are copied:");
        }
        statements(&schema.link);
    }
    Ok(true)
}
