//! `condense`, `fileswitch`, `shutcond` and `shutdown`.

use wakeline_core::Result;
use wakeline_engine::{JobCommand, JobReply};

use crate::Context;
use crate::control::Reach;
use crate::output::{self, count};

#[derive(clap::Args)]
pub struct Arguments {
    /// The job, where there are several
    #[arg(long, value_name = "JOB")]
    service: Option<String>,
    #[command(flatten)]
    reach: Reach,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(context: &Context, command: JobCommand, arguments: &Arguments) -> Result<bool> {
    let reply = arguments.reach.command_job(context, arguments.service.as_deref(), command)?;
    if arguments.json {
        output::json(&reply);
        return Ok(true);
    }
    let JobReply { job, closed_files, closed_records, open_records } = reply;
    let closed = format!("closed {} with {}", count(closed_files, "file"), count(closed_records, "record"));
    output::line(match command {
        JobCommand::Condense => format!("{job}: {closed}; open files hold {}", count(open_records, "change")),
        JobCommand::Fileswitch => format!("{job}: {closed}"),
        JobCommand::Shutcond | JobCommand::Shutdown => format!("{job}: {closed}, and shut down"),
    });
    Ok(true)
}
