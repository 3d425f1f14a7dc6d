//! What a connector must provide. The engine sees databases through these traits alone.
//!
//! Calls block, and each flow runs on its own thread. A call that can wait for long must return
//! [`ErrorKind::Stopped`](crate::ErrorKind::Stopped) soon after its [`Stop`] is requested. After a
//! [`Transient`](crate::ErrorKind::Transient) error the engine drops the connection and opens another.

mod alteration;
mod broker;
mod handover;
mod lease;
mod numbering;
mod peer;
mod source;
mod target;
mod topics;
mod tracer;

pub use alteration::Alteration;
pub use broker::{Broker, Cluster, Compression, Content, Intrusion, NewTopic, Producer, Stretch, TopicState};
pub use handover::{Handover, NamedSequence};
pub use lease::{Arbiter, Holder, Locks};
pub use numbering::{Generator, Numbering, Series, Stride};
pub use peer::{Lock, Lookup, Peer, SHADOW_COLUMNS, SHADOW_MESSAGE, Shadow};
pub use source::{Captured, ChangeSink, ChangeStream, Discard, Flow, Retention, Source};
pub use target::{
    Binding, Blueprint, Commit, Destination, Durability, Loader, Operation, Step, StoredProgress, Target,
    Widening,
};
pub use topics::{Arrival, Fetched, Member, Partition, TopicReader, Topics};
pub use tracer::{Descent, Earlier, Former, Provenance, Tracer};

use crate::ibm::ChangeTables;
use crate::tag::TagKind;
use crate::{
    Cell, Column, Error, ErrorKind, Layout, Misfit, Offset, Result, Row, RowBlock, Stop, Table, TableName,
    Value,
};

/// What a kind of database is and can do.
#[derive(Clone, Copy, Debug)]
pub struct Traits {
    /// Connectors with equal names encode cells alike and read each other's native definitions.
    pub engine: &'static str,
    pub tag_kind: TagKind,
    /// Whether rows that a foreign key's cascade changes are captured like any others.
    pub logs_cascades: bool,
    /// Whether several connections can load rows at once.
    pub parallel_writes: bool,
    /// Whether capture leaves something on the source that keeps its changes. If not, it reads a log
    /// that the server keeps anyway, and a new capture starts at the position of a snapshot.
    pub installs_capture: bool,
    /// Whether other schemas are other databases, which `*` alone does not reach into.
    pub schemas_are_databases: bool,
    /// Whether a name that is written without quotes stands for its lower case alone.
    pub lowers_names: bool,
    /// Set for a source that is read through IBM's tables. Its offsets are its commit LSNs, and its
    /// snapshots put their rows together from cells.
    pub change_tables: Option<ChangeTables>,
    /// Whether changes come from comparing files. Only a stream takes a file in, so a view may be ahead of any snapshot.
    pub compares_files: bool,
}

/// One server's address. Making one opens nothing.
pub trait Connector: Send + Sync {
    fn traits(&self) -> Traits;

    /// The address, without any secret. Names of captures derive from it, so it must not vary.
    fn location(&self) -> String;

    fn codec(&self) -> &'static dyn Codec;

    /// Connects, changing nothing. `capture` (at most 50 of `a-z`, `0-9` and `_`, starting with
    /// `wakeline_`) names everything that this source installs.
    fn source(&self, capture: &str, stop: &Stop) -> Result<Box<dyn Source>>;

    /// Connects, changing nothing.
    fn target(&self, stop: &Stop) -> Result<Box<dyn Target>>;

    /// Connects, changing nothing. Fails where the database cannot take part in two-way replication.
    fn peer(&self, stop: &Stop) -> Result<Box<dyn Peer>>;

    /// Connects, changing nothing. Fails where Wakeline cannot see the application's transactions and counters.
    fn handover(&self, _: &Stop) -> Result<Box<dyn Handover>> {
        Err(Error::new(ErrorKind::Usage, "a cutover cannot tell whether writes to this kind of source have stopped")
            .with_fix("stop them, then run `wakeline run --once` and `wakeline verify`, and set the target's sequences yourself"))
    }

    /// Set for a server that holds topics rather than tables. It refuses all the connections above.
    fn broker(&self) -> Option<&dyn Broker> {
        None
    }

    /// `None` where the server has no locks that end with their session. Its sources can have no standby.
    fn arbiter(&self) -> Option<&dyn Arbiter> {
        None
    }

    /// Says why rows may have changed without being captured between two descriptions of a
    /// captured table, if they may have. Only the columns in `layout` matter.
    fn interruption(&self, earlier: &Table, later: &Table, layout: &Layout) -> Option<String>;

    /// An offset as this database's administrators know it.
    fn show_offset(&self, offset: Offset) -> String;
}

/// Between a database's own encoding of cells and canonical values.
pub trait Codec: Send + Sync {
    fn decode<'a>(&self, column: &Column, cell: &'a [u8]) -> Result<Value<'a>, Misfit>;

    /// Appends `value`, which [`Value::fit`] has fitted to the column's canonical type, or refuses
    /// it if the database would store another value.
    fn encode(&self, column: &Column, value: &Value<'_>, cell: &mut Vec<u8>) -> Result<(), Misfit>;
}

/// As `id=7`. A row without a key is known by its first columns.
pub fn show_key(codec: &dyn Codec, layout: &Layout, row: Row<'_>) -> String {
    let columns =
        if layout.key.is_empty() { (0..layout.columns.len().min(4)).collect() } else { layout.key.clone() };
    let show = |at: usize| {
        let column = &layout.columns[at];
        let value = match row.cell(at) {
            Cell::Value(bytes) => codec.decode(column, bytes).map_or("?".into(), |value| value.excerpt()),
            Cell::Null => "NULL".into(),
            Cell::Unchanged => "?".into(),
        };
        format!("{}={value}", column.name)
    };
    columns.into_iter().map(show).collect::<Vec<_>>().join(" ")
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    /// The database's name: the default instance in tags.
    pub name: String,
    /// Equal for two connections just if they reach the same database.
    pub place: String,
    /// Tells apart databases with one address, such as `localhost`, and outlasts restarts.
    pub home: String,
    /// Offsets are comparable only within one history.
    pub history: String,
    /// Where a table without a schema belongs; empty where there are no schemas.
    pub default_schema: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ListedTable {
    pub name: TableName,
    /// Estimates, where the database has them cheaply.
    pub rows: Option<u64>,
    pub bytes: Option<u64>,
    /// Set for a partition, or the working table of an online schema change, which patterns leave out.
    pub part_of: Option<TableName>,
}

/// What sources and targets both offer.
pub trait Database: Send {
    fn identity(&self) -> &Identity;

    /// All user tables, by name. Wakeline's own are never among them.
    fn list(&mut self) -> Result<Vec<ListedTable>>;

    /// One answer for each name: `None` where there is no such table.
    fn describe(&mut self, tables: &[TableName]) -> Result<Vec<Option<Table>>>;

    fn describe_one(&mut self, table: &TableName) -> Result<Option<Table>> {
        Ok(self.describe(std::slice::from_ref(table))?.pop().flatten())
    }

    /// A consistent view of the database as it is now.
    fn view(&mut self) -> Result<Box<dyn Snapshot>>;
}

/// How rows travel in a copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// Rows whose cells are encoded exactly as in captured changes.
    Cells,
    /// The engine's own bulk format: one opaque "row" for each row. See [`Binding::takes_dump`].
    Dump,
}

/// A share of a table's rows. Its bounds mean something only to the snapshot that made it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Range {
    pub start: Option<u64>,
    pub end: Option<u64>,
}

impl Range {
    pub const ALL: Self = Self { start: None, end: None };
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Division {
    /// At least one; together they hold each row once.
    pub ranges: Vec<Range>,
    pub estimated_rows: Option<u64>,
}

/// One unchanging state of a database, which several threads may read at once.
pub trait Snapshot: Send + Sync {
    /// Splits a table into ranges that are worth reading in parallel.
    fn divide(&self, table: &TableName) -> Result<Division>;

    /// Hands `take` the range's rows in blocks of some hundred KiB. Fails as transient if the
    /// table was rewritten since the snapshot began.
    fn read(
        &self,
        table: &TableName,
        layout: &Layout,
        range: Range,
        format: Format,
        take: &mut dyn FnMut(&RowBlock) -> Result<()>,
    ) -> Result<()>;

    /// `None` unless the database can hash such rows for less than it costs to read them.
    fn digester(&self, _: &Layout) -> Option<&dyn Digester> {
        None
    }
}

/// The rows of one bucket: how many, and the sum of their hashes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Digest {
    pub rows: u64,
    pub sum: i128,
}

/// Sums a snapshot's rows in buckets that their keys decide. Where two databases of one engine, with
/// columns of the same types, have equal sums for a bucket, its rows have the same cells in both.
pub trait Digester: Sync {
    /// One for each bucket. Those of several ranges add up.
    fn digests(&self, table: &TableName, layout: &Layout, range: Range) -> Result<Vec<Digest>>;

    /// Like [`Snapshot::read`] in cells, for the rows of some buckets.
    fn read_buckets(
        &self,
        table: &TableName,
        layout: &Layout,
        range: Range,
        buckets: &[usize],
        take: &mut dyn FnMut(&RowBlock) -> Result<()>,
    ) -> Result<()>;
}
