use bytesize::ByteSize;
use wakeline_core::Result;

use crate::Context;
use crate::control::lists::{ClosedFile, Files};
use crate::control::{Paging, Reach};
use crate::output::{self, word};

#[derive(clap::Args)]
pub struct Arguments {
    /// Only this job's
    #[arg(long, value_name = "JOB")]
    service: Option<String>,
    #[command(flatten)]
    reach: Reach,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(context: &Context, arguments: &Arguments) -> Result<bool> {
    let list = Files { job: arguments.service.clone() };
    let mut files = arguments.reach.list(context, &list, &Paging::all(), || context.load())?.items;
    files.sort_by(|a, b| (&a.job, a.set).cmp(&(&b.job, b.set)));
    if arguments.json {
        output::json(&files);
        return Ok(true);
    }
    let rows = files.into_iter().map(
        |ClosedFile { job, set, tag, condense, records, bytes, closed_at, path, .. }| {
            let (size, closed) = (ByteSize(bytes).to_string(), format!("{closed_at:.19}Z"));
            [job, set.to_string(), tag, word(condense), records.to_string(), size, closed, path]
        },
    );
    output::table(["JOB", "SET", "TAG", "CONDENSE", "RECORDS", "SIZE", "CLOSED", "PATH"], rows);
    Ok(true)
}
