//! A database that takes part in two-way replication.
//!
//! Triggers keep a shadow row for each key that the application writes. It is captured in the same
//! transaction as the write, so each change travels with its version. A connector only keeps and
//! reads these rows; the engine judges them.

use super::{Numbering, Target};
use crate::{Finding, Result, Row, Table, TableName};

/// A shadow table's columns after the key's, all 64-bit integers that are never NULL. The key's
/// columns come first, as `k1`, `k2`..., each with the type and collation that it has in the table.
/// After these come `c1`, `c2`... with the types of the counters, and last [`SHADOW_MESSAGE`].
///
/// | column | a trigger writes |
/// | --- | --- |
/// | `version` | the clock in microseconds, or one more than the stored version (for an insert without a shadow row: than the floor) if that is greater |
/// | `origin` | [`Shadow::origin`] |
/// | `replaced_version`, `replaced_origin` | the stored `version` and `origin`; 0 without a shadow row |
/// | `generation_version`, `generation_origin` | for an insert, the new `version` and `origin`; otherwise they stay, or are 0 |
/// | `transaction_id` | the transaction's number; 0 where a trigger cannot know it |
/// | `written_at` | the clock in microseconds since 1970 |
/// | `deleted` | 1 for a delete, else 0 |
/// | `resolved` | 0 |
/// | `k1`... | the row's key, to the byte |
/// | `c1`... | for a delete, the row's counters; else NULL |
/// | `message` | NULL |
///
/// A key that changes, if only in its bytes, is a delete and then an insert.
pub const SHADOW_COLUMNS: [&str; 10] = [
    "version",
    "origin",
    "replaced_version",
    "replaced_origin",
    "generation_version",
    "generation_origin",
    "transaction_id",
    "written_at",
    "deleted",
    "resolved",
];

/// Bytes of any length, or NULL.
pub const SHADOW_MESSAGE: &str = "message";

/// A two-way table and its shadow table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shadow {
    pub table: Table,
    pub key: Vec<String>,
    pub counters: Vec<String>,
    /// From [`Peer::own_table`].
    pub name: TableName,
    /// This server's number in the mesh.
    pub origin: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lock {
    None,
    /// No other transaction can delete the row, or change its key.
    Share,
    /// No other transaction can write the row, or add one that refers to it.
    Exclusive,
}

/// A search for the rows of a destination whose `columns` the database takes for equal to the cells
/// of one of `values`. These hold no NULLs; there may be many thousands, and equal ones among them.
#[derive(Clone, Copy, Debug)]
pub struct Lookup<'a> {
    pub handle: usize,
    pub columns: &'a [usize],
    pub values: &'a [Row<'a>],
    pub lock: Lock,
    /// The most rows to find in all.
    pub limit: Option<usize>,
}

/// A target's connection, in whose transaction each statement sees all that is committed.
pub trait Peer: Target + Numbering {
    /// Where a table of Wakeline's own belongs. [`Database::list`](super::Database::list) leaves out
    /// shadow tables and those named `wakeline_*`, yet all else treats them as any table, capture too.
    fn own_table(&self, name: &str) -> TableName;

    /// Everything that would make shadowing fail, do harm or miss a write. Changes nothing.
    fn check_shadows(&mut self, shadows: &[Shadow]) -> Result<Vec<Finding>>;

    /// For each, whether its table and triggers are in place and at work, as `install_shadows` makes them.
    fn has_shadows(&mut self, shadows: &[Shadow]) -> Result<Vec<bool>>;

    /// Makes what is missing or out of date, the floor too, and commits. Shadow rows are kept. Once
    /// it returns, every write that commits is shadowed, or refused as `TRUNCATE` is.
    fn install_shadows(&mut self, shadows: &[Shadow]) -> Result<()>;

    /// Removes these tables of Wakeline's own, with the triggers that feed them, and commits. The
    /// floor goes with the last shadow table.
    fn remove_own_tables(&mut self, tables: &[TableName]) -> Result<()>;

    /// From now on this connection's writes leave shadow tables alone. Those of any other connection
    /// are shadowed, even a one-way subscription's.
    fn bypass_shadows(&mut self) -> Result<()>;

    /// Has the server end this connection once it leaves a transaction open for so long without a
    /// word, or perhaps is idle that long at all. A database without a server cannot.
    fn limit_idleness(&mut self, seconds: u32) -> Result<()>;

    /// Hands `take` each row that is found, in the destination's layout, with the index of the value
    /// that found it; twice if two did. A locked row is read as it is once the lock is had. Locks
    /// last until the transaction ends, whatever attempts are undone.
    fn look_up(
        &mut self,
        lookup: Lookup<'_>,
        take: &mut dyn FnMut(usize, Row<'_>) -> Result<()>,
    ) -> Result<()>;

    /// The highest version that may have been purged.
    fn floor(&mut self) -> Result<i64>;

    /// Raises the floor, if `version` is higher, for triggers in transactions that are already open
    /// too. No transaction may be open on this connection.
    fn raise_floor(&mut self, version: i64) -> Result<()>;
}
