//! What every reader of a change log has in common, whatever it delivers to.

use serde::{Deserialize, Serialize};
use wakeline_core::contract::Identity;
use wakeline_core::{Error, ErrorKind, Finding, Offset, Result, TableName};
use wakeline_log::Checkpoint;

use crate::capture::Link;
use crate::document::FORMAT;
use crate::survey::Selection;

/// A table name or pattern that a subscriber asks for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Wish {
    pub tables: String,
    /// Set for a table that has a map of its own: the number of that map. Such a table is left
    /// out of the subscriber's other wishes.
    pub map: Option<usize>,
}

/// How far a subscriber has got. It is stored with the delivered data, never in the state folder.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    pub format: u32,
    pub capture: String,
    pub history: String,
    #[serde(flatten)]
    pub checkpoint: Checkpoint,
}

impl Place {
    pub fn new(capture: &str, history: &str, checkpoint: Checkpoint) -> Self {
        Self { format: FORMAT, capture: capture.into(), history: history.into(), checkpoint }
    }

    pub fn offset(&self) -> Offset {
        self.checkpoint.position.offset
    }
}

pub trait Subscriber: Send + Sync {
    fn name(&self) -> &str;

    /// The model's name of the server that it reads.
    fn source(&self) -> &str;

    /// What `status` calls its destination.
    fn target(&self) -> &str;

    /// The address of its destination, without any secret.
    fn destination(&self) -> String;

    fn wishes(&self) -> Vec<Wish>;

    /// Whether it asks for the table by name, and not only by a pattern.
    fn names(&self, table: &TableName, source: &Identity) -> bool {
        let spellings = [table.to_string(), table.relative_to(&source.default_schema)];
        self.wishes().iter().any(|wish| spellings.iter().any(|name| name.eq_ignore_ascii_case(&wish.tables)))
    }

    /// What is wrong with its own settings, or with the source for their sake. Asks no server.
    fn source_findings(&self, selection: &Selection) -> Vec<Finding>;

    /// Whether it works out for itself what a foreign key did, given the parent's changes.
    fn repeats_cascades(&self) -> bool;

    /// Changes nothing.
    fn recall(&self) -> Result<Option<Place>>;

    /// Changes nothing.
    fn check(&self, selection: &Selection) -> Result<Vec<Finding>>;

    /// Delivers until it is stopped, fails, or has reached the link's goal. It is called again
    /// after a transient error, and sets `advanced` once it has delivered anything.
    fn run(&self, link: &Link<'_>, advanced: &mut bool) -> Result<()>;

    /// Removes its bookkeeping, and none of the data.
    fn teardown(&self) -> Result<()>;
}

/// The error that stops a flow whose check found errors.
pub fn refusal<'a>(findings: impl IntoIterator<Item = &'a Finding>) -> Result<()> {
    let mut errors = findings.into_iter().filter(|finding| finding.is_error());
    let Some(first) = errors.next() else { return Ok(()) };
    let more = match errors.count() {
        0 => String::new(),
        count => format!(" (and {count} more, which `wakeline check` lists)"),
    };
    let sql = if first.sql.is_empty() { String::new() } else { format!(": {};", first.sql.join("; ")) };
    let error = Error::new(ErrorKind::Setup, format_args!("{}{more}", first.problem))
        .with_fix(format_args!("{}{sql}", first.fix));
    let error = if first.server.is_empty() { error } else { error.on_server(&first.server) };
    Err(match &first.table {
        Some(table) => error.in_table(table),
        None => error,
    })
}
