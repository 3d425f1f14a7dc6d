use wakeline_condense::{Dialect, views};
use wakeline_core::Result;

use crate::control::lists::chosen_jobs;
use crate::{Context, output};

#[derive(clap::Args)]
pub struct Arguments {
    /// The engine that will read the views
    #[arg(long, value_parser = ["duckdb", "spark"])]
    dialect: String,
    /// The job, where there are several
    #[arg(long, value_name = "JOB")]
    service: Option<String>,
}

pub fn run(context: &Context, arguments: &Arguments) -> Result<bool> {
    let project = context.load()?;
    let dialect = if arguments.dialect == "spark" { Dialect::Spark } else { Dialect::DuckDb };
    for job in chosen_jobs(&project, Some(project.control.job(arguments.service.as_deref())?))? {
        output::line(views(&job.catalog()?, dialect, job.spec.retention.is_some())?.trim_end());
    }
    Ok(true)
}
