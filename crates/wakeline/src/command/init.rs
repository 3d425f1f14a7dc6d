use std::io::{self, Write};
use std::path::Path;

use wakeline_core::{Error, ErrorKind, Result};
use wakeline_engine::available_tables;
use wakeline_engine::model::{SCHEMA_FILE, json_schema, template};

use crate::connect::{connector, for_model};
use crate::{Context, output};

#[derive(clap::Args)]
pub struct Arguments {
    /// The source's URL
    source: String,
    /// The target's URL
    target: Option<String>,
}

pub fn run(context: &Context, Arguments { source, target }: &Arguments) -> Result<bool> {
    let (path, here) = (&context.model, Path::new(""));
    target.iter().try_for_each(|target| connector(target, here).map(drop))?;
    let tables = available_tables(&*connector(source, here)?, &context.stop)?;
    let folder = path.parent().unwrap_or(here);
    let variables = ["SOURCE_PASSWORD", "TARGET_PASSWORD"];
    let target = target.as_ref().map(|target| for_model(target, folder, variables[1]));
    let text = template(&for_model(source, folder, variables[0]), target.as_deref(), &tables);
    create(path, &text).map_err(|error| {
        let fix = match error.kind() {
            io::ErrorKind::AlreadyExists => "a model is never overwritten: name a new file with -c",
            _ => "name a file in a folder that you can write with -c",
        };
        Error::new(ErrorKind::Setup, format_args!("cannot create {}: {error}", path.display())).with_fix(fix)
    })?;
    // Only editors read it, and one that is there already serves them too.
    let schema = folder.join(SCHEMA_FILE);
    let has_written_schema = create(&schema, &format!("{}\n", json_schema())).is_ok();
    output::line(format_args!("Wrote {}, listing {}.", path.display(), output::count(tables.len(), "table")));
    if has_written_schema {
        output::line(format_args!("Wrote {}, by which editors check it.", schema.display()));
    }
    for variable in variables.into_iter().filter(|variable| text.contains(&format!("${{{variable}}}"))) {
        output::line(format_args!("A password is never stored: set {variable} in the environment."));
    }
    let edit = if text.contains("\n[subscription.") { "" } else { "fill in its target and tables, then " };
    output::line(format_args!("Next: {edit}`wakeline check`, then `wakeline run`."));
    Ok(true)
}

fn create(path: &Path, text: &str) -> io::Result<()> {
    std::fs::File::create_new(path)?.write_all(text.as_bytes())
}
