//! What a server remembers of its mesh, in `wakeline_mesh`. That table is captured, so the peers
//! learn of each note at its place among the server's writes.

use std::collections::{BTreeMap, BTreeSet};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use wakeline_core::contract::{Codec, Operation, Peer};
use wakeline_core::{Error, ErrorKind, Offset, Result, TableName, Type, Value};
use xxhash_rust::xxh3::xxh3_128;

use crate::Project;
use crate::document::write_document;
use crate::own_table::OwnTable;

pub const NOTES: &str = "wakeline_mesh";
/// What captures log with the writes of two-way replication itself.
pub const ORIGIN: &str = "wakeline_two_way";
/// The column that tells what a note is.
pub const KIND: usize = 1;

pub trait Note: Serialize + DeserializeOwned {
    const KIND: &str;

    fn name(&self) -> String;
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ServerNote {
    /// The origin of this server's writes.
    pub number: i64,
    /// Raised to ask each peer to say when it has applied all that came before.
    pub probe: i64,
    /// The last that all peers answered.
    #[serde(default)]
    pub purge: Purge,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Purge {
    pub probe: i64,
    /// No tombstone above this version was removed.
    pub floor: i64,
}

/// Of a direction that leads here.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DirectionNote {
    pub direction: String,
    /// All of the source's writes up to here are applied.
    pub applied: Offset,
    /// Later writes on this server may rest on the source's writes up to here.
    pub seen: Offset,
    /// The source's last probe.
    pub probe: i64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TableNote {
    pub table: TableName,
    pub shadow: TableName,
    /// By which a model knows its own tables.
    pub subscriptions: BTreeSet<String>,
    /// Set while Wakeline is creating the table.
    pub is_unfinished: bool,
    pub is_created: bool,
    /// Whether its rows have ever been offered to, or founded, the two-way table.
    pub is_related: bool,
    /// Rises whenever the servers must merge the table again. It is live on those that have joined the highest.
    pub epoch: u64,
    pub has_joined: bool,
    /// This server's writes up to here reached the peers by the merge.
    pub start: Offset,
    /// By direction: the writes that this server got by the merge.
    pub merged: BTreeMap<String, Offset>,
    /// By direction: the probe of its source's last purge before the merge.
    #[serde(default)]
    pub purges: BTreeMap<String, i64>,
}

impl Note for ServerNote {
    const KIND: &str = "server";

    fn name(&self) -> String {
        String::new()
    }
}

impl Note for DirectionNote {
    const KIND: &str = "direction";

    fn name(&self) -> String {
        self.direction.clone()
    }
}

impl Note for TableNote {
    const KIND: &str = "table";

    fn name(&self) -> String {
        self.table.to_string()
    }
}

/// A connection to one server of a mesh.
pub struct Site {
    pub server: String,
    pub peer: Box<dyn Peer>,
    pub codec: &'static dyn Codec,
    notes: Option<OwnTable>,
}

impl Site {
    /// Its writes are an application's. Changes nothing.
    pub fn open(project: &Project, server: &str) -> Result<Self> {
        let connector = project.connector(server)?;
        let (codec, peer) =
            (connector.codec(), connector.peer(&project.stop).map_err(|it| it.on_server(server))?);
        let mut site = Self { server: server.into(), peer, codec, notes: None };
        site.notes = site.on(|site| OwnTable::open(&mut *site.peer, codec, NOTES))?;
        Ok(site)
    }

    /// Its writes fire no shadow triggers, and go no further unless they carry a message.
    pub fn open_for_mesh(project: &Project, server: &str) -> Result<Self> {
        let mut site = Self::open(project, server)?;
        site.on(|site| site.peer.set_origin(ORIGIN).and_then(|()| site.peer.bypass_shadows()))?;
        Ok(site)
    }

    /// Names the server in any error.
    pub fn on<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        work(self).map_err(|error| error.on_server(&self.server))
    }

    pub fn notes_table(&self) -> Option<&TableName> {
        self.notes.as_ref().map(|notes| &notes.name)
    }

    /// Commits.
    pub fn create_notes(&mut self) -> Result<()> {
        let short = Type::Text { length: Some(40), padded: false };
        let columns = [("id", short.clone()), ("kind", short), ("document", Type::TEXT)];
        self.notes = Some(OwnTable::create(&mut *self.peer, self.codec, NOTES, &columns)?);
        Ok(())
    }

    pub fn notes<N: Note>(&mut self) -> Result<Vec<N>> {
        self.notes
            .as_ref()
            .map_or(Ok(Vec::new()), |it| it.find(&mut *self.peer, KIND, Value::Text(N::KIND.into())))
    }

    pub fn note<N: Note>(&mut self, name: &str) -> Result<Option<N>> {
        let found = self.notes.as_ref().map(|it| it.find(&mut *self.peer, 0, id::<N>(name))).transpose()?;
        Ok(found.and_then(|mut found| found.pop()))
    }

    pub fn direction(&mut self, direction: &str) -> Result<DirectionNote> {
        let unwritten = || DirectionNote { direction: direction.into(), ..DirectionNote::default() };
        Ok(self.note(direction)?.unwrap_or_else(unwritten))
    }

    pub fn put<N: Note>(&mut self, note: &N) -> Result<()> {
        let row = vec![
            id::<N>(&note.name()),
            Value::Text(N::KIND.into()),
            Value::Text(write_document(note).into()),
        ];
        if self.write(Operation::Update, row.clone())? == 0 {
            self.write(Operation::Insert, row)?;
        }
        Ok(())
    }

    /// Puts a note, and commits.
    pub fn keep<N: Note>(&mut self, note: &N) -> Result<()> {
        self.on(|site| site.put(note).and_then(|()| site.peer.commit_rows()))
    }

    pub fn forget<N: Note>(&mut self, note: &N) -> Result<()> {
        self.write(Operation::Delete, vec![id::<N>(&note.name())]).map(drop)
    }

    fn write(&mut self, operation: Operation, row: Vec<Value<'_>>) -> Result<u64> {
        let gone = || Error::new(ErrorKind::Transient, format_args!("table {NOTES} is gone"));
        self.notes.as_ref().ok_or_else(gone)?.write(&mut *self.peer, operation, [row])
    }
}

/// A hash, since names may be longer than a key, and differ in case alone.
fn id<N: Note>(name: &str) -> Value<'static> {
    Value::Text(format!("{:032x}", xxh3_128(format!("{} {name}", N::KIND).as_bytes())).into())
}
