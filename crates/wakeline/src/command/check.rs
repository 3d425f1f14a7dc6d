use wakeline_core::Result;

use crate::output::{self, count};
use crate::{Context, scope::Scope};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    scope: Scope,
    /// First run the statements that the findings on sources offer
    #[arg(long)]
    fix: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(context: &Context, arguments: &Arguments) -> Result<bool> {
    let findings = arguments.scope.open_whole(context)?.check(arguments.fix)?;
    let errors = findings.iter().filter(|finding| finding.is_error()).count();
    if arguments.json {
        output::json(&findings);
    } else {
        findings.iter().for_each(|finding| output::line(output::finding(finding)));
        output::line(format_args!(
            "{}, {}",
            count(errors, "error"),
            count(findings.len() - errors, "warning")
        ));
    }
    Ok(errors == 0)
}
