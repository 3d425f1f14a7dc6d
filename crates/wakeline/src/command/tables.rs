use std::path::Path;

use bytesize::ByteSize;
use indicatif::HumanCount;
use wakeline_core::{Error, ErrorKind, Result};
use wakeline_engine::available_tables;

use crate::connect::connector;
use crate::control::lists::Available;
use crate::control::{Paging, Reach};
use crate::{Context, output};

#[derive(clap::Args)]
pub struct Arguments {
    /// A server of the model, or a URL
    server: String,
    #[command(flatten)]
    reach: Reach,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(context: &Context, Arguments { server, reach, json }: &Arguments) -> Result<bool> {
    let tables = if server.contains(':') && reach.is_remote() {
        return Err(
            Error::new(ErrorKind::Usage, "--at takes no URL").with_fix("name a server of that run's model")
        );
    } else if server.contains(':') {
        available_tables(&*connector(server, Path::new(""))?, &context.stop)?
    } else {
        let list = Available { server: server.clone(), max_age: 0 };
        reach.list(context, &list, &Paging::all(), || context.load())?.items
    };
    if *json {
        output::json(&tables);
        return Ok(true);
    }
    let rows = tables.into_iter().map(|table| {
        [
            table.name,
            if table.key.is_empty() { "none".into() } else { table.key.join(", ") },
            table.rows.map_or("?".into(), |rows| HumanCount(rows).to_string()),
            table.bytes.map_or("?".into(), |bytes| ByteSize(bytes).to_string()),
            table.problems.join("; "),
        ]
    });
    output::table(["TABLE", "KEY", "ROWS", "SIZE", "PROBLEMS"], rows);
    Ok(true)
}
