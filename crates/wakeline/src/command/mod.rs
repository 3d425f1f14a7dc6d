//! One file for each command. Each returns whether all is well.

mod check;
mod condense;
mod conflicts;
mod cutover;
mod demo;
#[cfg(test)]
mod documented;
mod extract;
mod files;
mod generate;
mod init;
mod pause;
mod preview;
mod quarantine;
mod registrations;
mod reload;
mod replicate;
mod resync;
mod run;
mod schema;
mod status;
mod tables;
mod tag;
mod tail;
mod teardown;
mod verify;
mod views;
mod widen;

use wakeline_core::Result;
use wakeline_engine::JobCommand;

use crate::Context;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show Wakeline at work on two throwaway SQLite databases
    Demo,
    /// Create missing tables, copy them, and follow their changes, without a model
    Replicate(replicate::Arguments),
    /// Print a source's changes from now on, as lines of Debezium's JSON
    Tail(tail::Arguments),
    /// List a server's tables, with keys, sizes and what would stop their capture
    Tables(tables::Arguments),
    /// Decode a file of mainframe records by its copybook
    Preview(Box<preview::Arguments>),
    /// Write a commented model from a source's tables
    Init(init::Arguments),
    /// Test the model and its servers, and print each finding with its fix
    Check(check::Arguments),
    /// Print the DDL that a run would issue on each target
    Schema(schema::Arguments),
    /// Run the model: create and copy its tables, then follow their changes until stopped
    Run(run::Arguments),
    /// Show each source, subscriber and table: state, position, lag and last error
    Status(status::Arguments),
    /// List the registrations, with versions and tags
    Registrations(registrations::Arguments),
    /// Print a registration tag
    Tag(tag::Arguments),
    /// Have a running condense job start a cycle now
    Condense(condense::Arguments),
    /// Have a condense job make all that is committed readable, by a cycle and closing its files
    Fileswitch(condense::Arguments),
    /// Have a condense job run a last cycle, close its files and end
    Shutcond(condense::Arguments),
    /// Have a condense job close its files and end
    Shutdown(condense::Arguments),
    /// List the closed condense files
    Files(files::Arguments),
    /// Print changes from closed condense files
    Extract(extract::Arguments),
    /// Print SQL views over the condense files: history and current state
    Views(views::Arguments),
    /// Compare the tables of source and target, while writes go on, and list or mend the rows that differ
    Verify(verify::Arguments),
    /// Make tables equal to their source again, at the cost of a comparison; also after lost changes
    Resync(resync::Arguments),
    /// Hold a subscriber until it is resumed; the others go on, and its changes are kept
    Pause(pause::Arguments),
    /// Let a paused subscriber go on
    Resume(pause::Arguments),
    /// Have the running process take up its edited model, unless that has a fault
    Reload(reload::Arguments),
    /// End a migration: wait for writes to stop, drain, verify, advance sequences, and say when it is safe to switch
    Cutover(cutover::Arguments),
    /// List the changes that a target could not take, try them again, or drop them
    Quarantine(quarantine::Arguments),
    /// Move a subscription and its CCD tables from level 0801 to 1001: from 10-byte LSNs to 16
    Widen(widen::Arguments),
    /// List the collisions of two-way tables, and restore a loser or decide one
    Conflicts(conflicts::Arguments),
    /// Remove slots, publications, triggers and Wakeline's own tables
    Teardown(teardown::Arguments),
    /// Print shell completions or the model's JSON Schema, or write the man pages
    #[command(subcommand)]
    Generate(generate::What),
}

impl Command {
    pub fn run(self, context: &Context) -> Result<bool> {
        match self {
            Self::Demo => demo::run(context),
            Self::Replicate(arguments) => replicate::run(context, &arguments),
            Self::Tail(arguments) => tail::run(context, &arguments),
            Self::Tables(arguments) => tables::run(context, &arguments),
            Self::Preview(arguments) => preview::run(context, &arguments),
            Self::Init(arguments) => init::run(context, &arguments),
            Self::Check(arguments) => check::run(context, &arguments),
            Self::Schema(arguments) => schema::run(context, &arguments),
            Self::Run(arguments) => run::run(context, arguments),
            Self::Status(arguments) => status::run(context, &arguments),
            Self::Registrations(arguments) => registrations::run(context, &arguments),
            Self::Tag(arguments) => tag::run(&arguments),
            Self::Condense(arguments) => condense::run(context, JobCommand::Condense, &arguments),
            Self::Fileswitch(arguments) => condense::run(context, JobCommand::Fileswitch, &arguments),
            Self::Shutcond(arguments) => condense::run(context, JobCommand::Shutcond, &arguments),
            Self::Shutdown(arguments) => condense::run(context, JobCommand::Shutdown, &arguments),
            Self::Files(arguments) => files::run(context, &arguments),
            Self::Extract(arguments) => extract::run(context, arguments),
            Self::Views(arguments) => views::run(context, &arguments),
            Self::Verify(arguments) => verify::run(context, arguments),
            Self::Resync(arguments) => resync::run(context, arguments),
            Self::Pause(arguments) => pause::run(context, true, arguments),
            Self::Resume(arguments) => pause::run(context, false, arguments),
            Self::Reload(arguments) => reload::run(context, arguments),
            Self::Cutover(arguments) => cutover::run(context, arguments),
            Self::Quarantine(arguments) => quarantine::run(context, arguments),
            Self::Widen(arguments) => widen::run(context, &arguments),
            Self::Conflicts(arguments) => conflicts::run(context, arguments),
            Self::Teardown(arguments) => teardown::run(context, arguments),
            Self::Generate(what) => generate::run(what),
        }
    }
}
