use wakeline_core::Result;
use wakeline_core::tag::{TagKind, tags};

use crate::output;

#[derive(clap::Args)]
#[command(after_help = kinds())]
pub struct Arguments {
    /// One of the kinds below
    kind: String,
    /// Its parts, in order
    #[arg(value_name = "PART")]
    parts: Vec<String>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

fn kinds() -> String {
    let lines = TagKind::ALL.map(|kind| format!("\n  {:<10} {}", kind.name(), kind.part_names().join(", ")));
    format!("Kinds, and their parts:{}", lines.concat())
}

pub fn run(Arguments { kind, parts, json }: &Arguments) -> Result<bool> {
    let tags = tags(kind.parse()?, &parts.iter().map(String::as_str).collect::<Vec<_>>())?;
    if *json {
        output::json(&tags);
    } else {
        tags.iter().for_each(output::line);
    }
    Ok(true)
}
