//! A database whose changes are captured.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Database, Snapshot, Tracer};
use crate::{Change, Context, Finding, Layout, Micros, Offset, Position, Result, Table, TableName};

/// A table to capture, as last described, and the columns and key of interest.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Captured {
    pub table: Table,
    pub layout: Layout,
    /// Whether a column that is added to the table would be of interest too.
    pub all_columns: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Retention {
    /// What the source keeps because it has not been acknowledged; an estimate will do.
    pub held_bytes: u64,
    /// How much more it will keep before it drops changes, if it ever does.
    pub headroom_bytes: Option<u64>,
    /// Grows with all that a stream would have to read through, captured or not. It may fall at any time.
    pub written_bytes: u64,
}

pub trait Source: Database {
    /// Everything that would make capturing `tables` fail or do harm. Changes nothing.
    fn check(&mut self, tables: &[Captured]) -> Result<Vec<Finding>>;

    /// Runs the `sql` of a finding.
    fn apply_fix(&mut self, statements: &[String]) -> Result<()>;

    /// The oldest position from which changes can still be had, or `None` if this capture is not installed.
    fn oldest(&mut self) -> Result<Option<Position>>;

    /// Makes the source capture exactly `tables` from now on. Changes nothing where it already
    /// does. A table whose capture starts or starts again gets a new [`Table::lineage`].
    fn install(&mut self, tables: &[Captured]) -> Result<()>;

    /// Removes all that `install` made, or with `only` just the capture of those tables. Returns
    /// the statements that are left to someone with more rights.
    fn teardown(&mut self, only: Option<&[TableName]>) -> Result<Vec<String>>;

    /// The commits after `from`. Either this call or a poll before the first commit fails with
    /// [`Gap`](crate::ErrorKind::Gap) unless the source can prove that none is missing.
    fn stream(&mut self, tables: &[Captured], from: &Position) -> Result<Box<dyn ChangeStream>>;

    /// Fails with [`Gap`](crate::ErrorKind::Gap) where a stream from `position` would. Where a
    /// capture is installed, none of its streams may be open.
    fn prove(&mut self, position: &Position) -> Result<()>;

    /// An offset that contains everything committed so far, and that a stream will reach unaided.
    fn barrier(&mut self) -> Result<Offset>;

    /// A consistent view in which `tables` hold exactly the changes that its position contains.
    fn snapshot(&mut self, tables: &[TableName]) -> Result<(Position, Box<dyn Snapshot>)>;

    fn retention(&mut self) -> Result<Retention>;

    /// `None` where the source cannot tell what DDL has done.
    fn tracer(&mut self) -> Option<&mut dyn Tracer> {
        None
    }
}

/// What a poll found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    /// The stream is level with the source, as far as it can tell.
    Level,
    /// More is waiting, or a transaction is half read.
    Behind,
    /// A table's definition has changed, or a new stream would be faster. The engine drops whatever is uncommitted, describes
    /// and installs the tables again, and opens a new stream.
    Redefined,
}

pub trait ChangeStream: Send {
    /// Hands `sink` what the source has now, waiting up to `patience` if that is nothing.
    /// Returns often, so that commits become durable soon.
    fn poll(&mut self, sink: &mut dyn ChangeSink, patience: Duration) -> Result<Flow>;

    /// Lets the source forget the changes that `offset` contains. A stream can still start there.
    fn acknowledge(&mut self, offset: Offset) -> Result<()>;

    /// Ends the stream once the source has taken the last acknowledgement.
    fn close(self: Box<Self>) -> Result<()>;
}

/// Takes committed transactions in commit order. `table` indexes the stream's tables.
pub trait ChangeSink {
    fn context(&mut self, context: Context<'_>) -> Result<()>;

    fn change(&mut self, table: usize, change: Change<'_>) -> Result<()>;

    /// The tables that one statement emptied.
    fn truncate(&mut self, tables: &[usize]) -> Result<()>;

    /// Rows of `table` changed here in a way that cannot be captured; copies of it are void.
    fn interruption(&mut self, table: usize, cause: &str) -> Result<()>;

    /// Takes back all since the last commit, for a source that logs work before it is rolled back.
    fn rollback(&mut self) -> Result<()>;

    /// Offsets rise from commit to commit. One without changes moves an idle source's position on.
    fn commit(&mut self, offset: Offset, proof: &[u8], time: Micros) -> Result<()>;
}

/// A sink that keeps nothing.
pub struct Discard;

impl ChangeSink for Discard {
    fn context(&mut self, _: Context<'_>) -> Result<()> {
        Ok(())
    }

    fn change(&mut self, _: usize, _: Change<'_>) -> Result<()> {
        Ok(())
    }

    fn truncate(&mut self, _: &[usize]) -> Result<()> {
        Ok(())
    }

    fn interruption(&mut self, _: usize, _: &str) -> Result<()> {
        Ok(())
    }

    fn rollback(&mut self) -> Result<()> {
        Ok(())
    }

    fn commit(&mut self, _: Offset, _: &[u8], _: Micros) -> Result<()> {
        Ok(())
    }
}
