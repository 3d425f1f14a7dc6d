//! A database that changes are applied to.

use super::{Alteration, Database, Format};
use crate::{Change, Column, Finding, Layout, Result, Row, RowBlock, Table, TableName};

/// The DDL for a missing target table.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Blueprint {
    /// The table as it will be described, with the source's columns in their order, less any left out.
    pub table: Table,
    /// Run before the copy. Types and schemas that the target lacks come first.
    pub create: Vec<String>,
    /// Run after the copy: keys and indexes.
    pub finish: Vec<String>,
    /// Run once every table is copied and finished: foreign keys. Design the table again just
    /// before, so that its parents are seen as they are and no key is added twice.
    pub link: Vec<String>,
    /// What is left out or changed. For values that may not fit, see [`loss`](crate::loss).
    pub notes: Vec<String>,
}

/// The statements that take columns of LSNs from 10 bytes to 16. Running either part again does no harm.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Widening {
    /// Makes room where a column's type has none. It changes no value, and may commit by itself.
    pub alter: Vec<String>,
    /// Puts six zero bytes before each value of 10, in the open transaction.
    pub pad: String,
}

/// A target table and the columns that rows for it hold.
#[derive(Clone, Copy, Debug)]
pub struct Destination<'a> {
    pub table: &'a TableName,
    /// The target's columns, in the order of the rows' cells, with the source's key.
    pub layout: &'a Layout,
}

/// A destination that one connection can write to, and what writing there sets off.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Binding {
    /// Names the destination in [`Step`]s.
    pub handle: usize,
    /// The tables at the other end of foreign keys that this connection cannot switch off.
    pub parents: Vec<TableName>,
    pub children: Vec<TableName>,
    /// Whether this connection's writes fire triggers of the application.
    pub fires_triggers: bool,
    /// Whether a source of the same engine, with columns of the same types, may send [`Format::Dump`].
    pub takes_dump: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operation {
    Insert,
    /// Sets the cells that are not *unchanged*; these are the same in all changes of a step.
    Update,
    /// Without a key, each change removes one row that equals it, and likewise for updates.
    Delete,
    /// Deletes all rows, in such a way that older readers still see them.
    Clear,
}

/// Changes of one kind to one table. No two touch the same row, so any order gives the
/// same result, though keeping theirs makes a refusal less likely.
/// An update that changes the key, or is to a table without one, has a step to itself.
#[derive(Clone, Copy, Debug)]
pub struct Step<'a> {
    pub handle: usize,
    pub operation: Operation,
    pub changes: &'a [Change<'a>],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Durability {
    /// Visible, but a crash of the target may take it back, together with all that followed.
    Accepted,
    /// On the target's disk, with all that came before.
    Durable,
}

/// What a target remembers of a subscription. The documents are the engine's.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StoredProgress {
    /// Rises by one with each commit, from 0.
    pub revision: i64,
    /// Empty until the first commit.
    pub checkpoint: String,
    /// Target table and document.
    pub tables: Vec<(String, String)>,
}

#[derive(Clone, Copy, Debug)]
pub struct Commit<'a> {
    /// The commit fails as transient, changing nothing, unless this is the stored revision.
    pub revision: i64,
    pub checkpoint: &'a str,
    /// Table documents to store or, where `None`, to forget.
    pub tables: &'a [(String, Option<String>)],
    pub durability: Durability,
}

/// Every write goes into one open transaction, which the first write begins and a commit ends.
pub trait Target: Database {
    /// Designs `name` to hold the rows of `source`, whose key, columns and indexes are those of interest.
    fn design(&mut self, name: &TableName, source: &Table) -> Result<Blueprint>;

    /// Everything that would make creating `missing` or writing to `existing` fail or do harm,
    /// and the triggers that would fire. Changes nothing.
    fn check(&mut self, missing: &[&Blueprint], existing: &[Destination<'_>]) -> Result<Vec<Finding>>;

    fn is_empty(&mut self, table: &TableName) -> Result<bool>;

    /// Changes nothing.
    fn progress(&mut self, subscription: &str) -> Result<Option<StoredProgress>>;

    /// The names of all that have progress here. Changes nothing.
    fn subscriptions(&mut self) -> Result<Vec<String>>;

    /// Makes this connection the subscription's one writer, creating Wakeline's tables if need be.
    /// Fails as transient while another has it.
    fn claim(&mut self, subscription: &str) -> Result<StoredProgress>;

    /// The number of the connection that has the claim: this one, or the one that it works for.
    fn claimant(&mut self) -> Result<u64>;

    /// For a further connection, where a target takes parallel writes. From now on `commit_rows` fails as
    /// transient once `claimant` has lost its claim, so whoever claims next need only wait for open transactions.
    fn work_for(&mut self, subscription: &str, claimant: u64) -> Result<()>;

    /// Names the capture whose changes this connection writes, for any capture on the target to log with them.
    fn set_origin(&mut self, origin: &str) -> Result<()>;

    /// Forgets a subscription. Wakeline's tables go with the last one.
    fn teardown(&mut self, subscription: &str) -> Result<()>;

    fn widening(&self, table: &TableName, columns: &[&Column]) -> Widening;

    /// The statements that take one step in altering `table`. Changes nothing.
    fn alter(&mut self, table: &Table, alteration: &Alteration) -> Result<Vec<String>>;

    /// Runs the statements of a blueprint, a widening or an alteration.
    fn execute(&mut self, statements: &[String]) -> Result<()>;

    /// Many destinations share their round trips.
    fn bind_all(&mut self, destinations: &[Destination<'_>]) -> Result<Vec<Binding>>;

    fn bind(&mut self, destination: Destination<'_>) -> Result<Binding> {
        Ok(self.bind_all(&[destination])?.remove(0))
    }

    /// Empties a table whose first copy broke off, once no earlier connection is still loading it.
    fn discard_rows(&mut self, table: &TableName) -> Result<()>;

    /// Returns once no earlier connection is still loading a table whose first copy broke off.
    fn await_loads(&mut self, table: &TableName) -> Result<()>;

    fn load(&mut self, handle: usize, format: Format) -> Result<Box<dyn Loader + '_>>;

    /// Runs the steps in order, and counts the rows that each one touched. After an error of kind
    /// `Duplicate`, `Reference` or `Data`, the transaction goes on once `undo` has been called.
    fn attempt(&mut self, steps: &[Step<'_>]) -> Result<Vec<u64>>;

    /// Hands `take` each row of a destination, as the open transaction sees it, whose `columns` the
    /// database takes for equal to the cells of one of `values`: at most 500 distinct rows without NULLs.
    /// The rows found have the destination's layout, and need not fit in memory.
    fn find(
        &mut self,
        handle: usize,
        columns: &[usize],
        values: &[Row<'_>],
        take: &mut dyn FnMut(Row<'_>) -> Result<()>,
    ) -> Result<()>;

    /// Takes back the last attempt, and nothing before it.
    fn undo(&mut self) -> Result<()>;

    /// Takes back the whole transaction, even after a failed load.
    fn rollback(&mut self) -> Result<()>;

    /// Commits together with the claimed subscription's progress, by compare-and-set.
    fn commit(&mut self, commit: Commit<'_>) -> Result<()>;

    /// Commits loaded rows without any progress. A later durable commit on any connection covers them.
    fn commit_rows(&mut self) -> Result<()>;
}

/// Inserts rows in bulk.
pub trait Loader {
    fn write(&mut self, rows: &RowBlock) -> Result<()>;

    fn finish(self: Box<Self>) -> Result<()>;
}
