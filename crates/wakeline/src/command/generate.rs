use std::io;
use std::path::{Path, PathBuf};

use clap::CommandFactory;
use clap_complete::Shell;
use wakeline_core::{Error, ErrorKind, Result};
use wakeline_engine::model::json_schema;

use crate::{Arguments, output};

/// Ends the first man page.
const REFERENCE: &str = "Exit status: 0 when done, 1 for a failure or differences found, 2 for bad usage or an \
    invalid model.\n\nThe manual is in /usr/share/doc/wakeline, or in share/doc/wakeline of the release archive. \
    Start with docs/getting-started.md there; docs/model.md describes wakeline.toml.";

#[derive(clap::Subcommand)]
pub enum What {
    /// Print the script that completes commands and options in a shell
    Completions {
        /// The shell that will read it
        shell: Shell,
    },
    /// Print the JSON Schema of wakeline.toml, for editors
    JsonSchema,
    /// Write a man page for each command
    Man {
        /// Where they go; it is created if missing
        folder: PathBuf,
    },
}

pub fn run(what: What) -> Result<bool> {
    match what {
        What::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "wakeline", &mut script);
            output::line(String::from_utf8_lossy(&script).trim_end());
        }
        What::JsonSchema => output::line(json_schema()),
        What::Man { folder } => write_man_pages(&folder).map_err(|error| {
            Error::new(ErrorKind::Setup, format_args!("cannot write to {}: {error}", folder.display()))
                .with_fix("name a folder that you can write")
        })?,
    }
    Ok(true)
}

fn write_man_pages(folder: &Path) -> io::Result<()> {
    std::fs::create_dir_all(folder)?;
    clap_mangen::generate_to(Arguments::command().after_long_help(REFERENCE), folder)
}
