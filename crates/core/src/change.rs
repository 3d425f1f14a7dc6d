//! One change to one row, and the transaction it came in.

use crate::ibm::Lsn;
use crate::{Micros, Offset, Row};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change<'a> {
    /// `new` is whole.
    Insert { new: Row<'a> },
    /// Without `old` the key did not change. The key cells of both images are never *unchanged*,
    /// and a table without a key has two whole images.
    Update { old: Option<Row<'a>>, new: Row<'a> },
    /// `old` holds at least the key.
    Delete { old: Row<'a> },
}

impl<'a> Change<'a> {
    #[inline]
    pub fn before(self) -> Option<Row<'a>> {
        match self {
            Self::Insert { .. } => None,
            Self::Update { old, .. } => old,
            Self::Delete { old } => Some(old),
        }
    }

    #[inline]
    pub fn after(self) -> Option<Row<'a>> {
        match self {
            Self::Insert { new } | Self::Update { new, .. } => Some(new),
            Self::Delete { .. } => None,
        }
    }

    #[inline]
    pub fn verb(self) -> &'static str {
        match self {
            Self::Insert { .. } => "insert",
            Self::Update { .. } => "update",
            Self::Delete { .. } => "delete",
        }
    }

    /// The image that holds the key under which the row is found (for an insert: is stored).
    #[inline]
    pub fn subject(self) -> Row<'a> {
        match self {
            Self::Insert { new } | Self::Update { old: None, new } => new,
            Self::Update { old: Some(old), .. } | Self::Delete { old } => old,
        }
    }

    /// Compares bytes, not values: a key respelled within its collation has changed.
    #[inline]
    pub fn changes_key(self, key: &[usize]) -> bool {
        matches!(self, Self::Update { old: Some(old), new } if key.iter().any(|&c| old.cell(c) != new.cell(c)))
    }

    /// The same change with each image replaced.
    pub fn try_map<'b, E>(self, mut map: impl FnMut(Row<'a>) -> Result<Row<'b>, E>) -> Result<Change<'b>, E> {
        Ok(match self {
            Self::Insert { new } => Change::Insert { new: map(new)? },
            Self::Update { old, new } => {
                Change::Update { old: old.map(&mut map).transpose()?, new: map(new)? }
            }
            Self::Delete { old } => Change::Delete { old: map(old)? },
        })
    }
}

/// Where the changes that follow come from. A source that reveals its transactions gives one
/// context for each; one that does not gives a context for each change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Context<'a> {
    /// Above the offset of the commit before, and at most that of the commit that follows.
    pub offset: Offset,
    /// The source's own transaction number, or 0.
    pub transaction: u64,
    pub time: Micros,
    /// The capture whose changes Wakeline was applying when it made these; empty for an application's.
    pub origin: &'a str,
    /// Set where the source ignored its foreign keys for these changes, so that none cascaded.
    /// A transaction gets another context, with the same offset, wherever this flips.
    pub skips_cascades: bool,
    /// Set by a source with IBM LSNs, which gives each change a context whose `offset` is its commit LSN.
    pub intent: Option<Lsn>,
    /// The number of the server that first committed the changes, where servers have one; otherwise 0.
    pub server: u32,
    /// What precedes `transaction` in the transaction's global id, if it has one.
    pub author: &'a str,
}
