//! The record of collisions, in `wakeline_conflict`. Each is written in the transaction that settles it.

use std::collections::HashMap;
use std::sync::atomic::{AtomicI64, Ordering};

use serde::{Deserialize, Serialize};
use wakeline_core::contract::Operation;
use wakeline_core::{Cell, Column, Micros, Result, Row, TableName, Type, Value};
use xxhash_rust::xxh3::xxh3_128;

use super::notes::Site;
use super::plan::Plan;
use super::resolve::{Collision, Kind, Resolver, Side};
use super::shadowed::Shadowed;
use super::version::Stamp;
use crate::document::write_document;
use crate::own_table::OwnTable;

pub const CONFLICTS: &str = "wakeline_conflict";
const STATE: usize = 1;

/// The last id that this process gave.
static LAST_ID: AtomicI64 = AtomicI64::new(0);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Conflict {
    /// When it was found, in microseconds since 1970.
    pub id: i64,
    pub state: ConflictState,
    /// Where it was found. Table, key and rows are in that server's terms.
    pub server: String,
    pub table: TableName,
    pub key: String,
    /// Equal for the collisions of one key on all servers, as far as they spell it alike.
    pub subject: String,
    pub kind: Kind,
    /// Of one that waits, the write that would win as the latest.
    pub winner: Party,
    pub loser: Party,
    /// The origin that a person chose, and the latest version that the choice covers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub decision: Option<Stamp>,
    pub restorable: Restorable,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ConflictState {
    Resolved,
    /// Its direction has stopped for a person.
    Waiting,
    Decided,
    /// The losing row was put back.
    Restored,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Party {
    /// Empty where that is not known.
    pub server: String,
    pub stamp: Stamp,
    pub written_at: Option<Micros>,
    pub transaction: Option<i64>,
    /// Each column with its value as text; `None` for a delete.
    pub row: Option<Vec<(String, Option<String>)>>,
}

/// The losing row to the byte, or just its key for a delete.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Restorable {
    /// Name and type.
    pub columns: Vec<(String, String)>,
    pub key: Vec<usize>,
    pub counters: Vec<usize>,
    #[serde(with = "hex")]
    pub cells: Vec<u8>,
}

pub struct Register(pub OwnTable);

impl ConflictState {
    fn word(self) -> Value<'static> {
        Value::Text(format!("{self:?}").to_lowercase().into())
    }
}

impl Register {
    /// Makes the table if it is missing, and commits.
    pub fn open(site: &mut Site) -> Result<Self> {
        let word = Type::Text { length: Some(20), padded: false };
        let columns = [
            ("id", Type::Int { bits: 64 }),
            ("state", word),
            ("table_name", Type::TEXT),
            ("document", Type::TEXT),
        ];
        OwnTable::create(&mut *site.peer, site.codec, CONFLICTS, &columns).map(Self)
    }

    pub fn in_state(&self, site: &mut Site, state: ConflictState) -> Result<Vec<Conflict>> {
        self.0.find(&mut *site.peer, STATE, state.word())
    }

    /// By table and key.
    pub fn decisions(&self, site: &mut Site) -> Result<HashMap<(String, String), Stamp>> {
        let mut decided = self.in_state(site, ConflictState::Decided)?;
        decided.sort_by_key(|it| it.decision);
        Ok(decided
            .into_iter()
            .filter_map(|it| Some(((it.table.to_string(), it.key), it.decision?)))
            .collect())
    }

    pub fn write(&self, site: &mut Site, operation: Operation, conflicts: &[Conflict]) -> Result<()> {
        let row = |it: &Conflict| {
            let [table, document] =
                [it.table.to_string(), write_document(it)].map(|text| Value::Text(text.into()));
            vec![Value::Int(it.id), it.state.word(), table, document]
        };
        self.0.write(&mut *site.peer, operation, conflicts.iter().map(row)).map(drop)
    }

    /// Takes the resolver's collisions into the open transaction.
    pub fn record(&self, site: &mut Site, plan: &Plan, resolver: &mut Resolver) -> Result<()> {
        let collisions = std::mem::take(&mut resolver.collisions);
        let conflicts: Vec<_> =
            collisions.iter().map(|it| Conflict::new(it, resolver, plan, &site.server)).collect();
        self.write(site, Operation::Insert, &conflicts)
    }

    /// Takes back the open transaction, and commits the collisions that wait instead. Returns them.
    pub fn record_waiting(&self, site: &mut Site, plan: &Plan, resolver: &Resolver) -> Result<Vec<Conflict>> {
        site.peer.rollback()?;
        let known = self.in_state(site, ConflictState::Waiting)?;
        let mut known: HashMap<_, _> =
            known.into_iter().map(|it| ((it.table.clone(), it.key.clone()), it)).collect();
        let (mut waiting, mut new) = (Vec::new(), Vec::new());
        for collision in resolver.collisions.iter().filter(|it| it.clash.waits) {
            let conflict = Conflict::new(collision, resolver, plan, &site.server);
            let entry = known.entry((conflict.table.clone(), conflict.key.clone())).or_insert_with(|| {
                new.push(conflict.clone());
                conflict
            });
            waiting.push(entry.clone());
        }
        self.write(site, Operation::Insert, &new)?;
        site.peer.commit_rows().map(|()| waiting)
    }
}

impl Conflict {
    fn new(collision: &Collision, resolver: &Resolver, plan: &Plan, server: &str) -> Self {
        let Collision { key, clash, .. } = collision;
        let [table, winner_table] =
            [collision.table, collision.winner_table].map(|at| &resolver.lanes[at].table);
        let now = Micros::now().0;
        let id = now.max(LAST_ID.update(Ordering::Relaxed, Ordering::Relaxed, |last| now.max(last + 1)) + 1);
        let columns =
            table.layout.columns.iter().map(|column| (column.name.clone(), column.native.clone())).collect();
        let cells = clash.loser.row.clone().unwrap_or_else(|| table.row_of(key));
        Self {
            id,
            state: if clash.waits { ConflictState::Waiting } else { ConflictState::Resolved },
            server: server.into(),
            table: table.name.clone(),
            key: table.show_key(key),
            subject: subject(plan, server, table, key),
            kind: clash.kind,
            winner: Party::new(&clash.winner, winner_table, plan),
            loser: Party::new(&clash.loser, table, plan),
            decision: None,
            restorable: Restorable {
                columns,
                key: table.layout.key.clone(),
                counters: table.counters.clone(),
                cells,
            },
        }
    }
}

fn text(table: &Shadowed, column: &Column, cell: Cell<'_>) -> Option<String> {
    let Cell::Value(bytes) = cell else { return None };
    let value = table.codec.decode(column, bytes);
    Some(value.map_or_else(|_| String::from_utf8_lossy(bytes).into(), |value| value.to_string()))
}

fn subject(plan: &Plan, server: &str, table: &Shadowed, key: &[u8]) -> String {
    let first =
        plan.find(server, &table.name).map(|at| plan.members[plan.members[at].group].name().to_string());
    let cells = table.layout.key.iter().zip(Row(key).cells());
    let parts: Vec<String> = first
        .into_iter()
        .chain(cells.filter_map(|(&at, cell)| text(table, &table.layout.columns[at], cell)))
        .collect();
    format!("{:032x}", xxh3_128(parts.join("\0").as_bytes()))
}

impl Party {
    fn new(Side { mark, row }: &Side, table: &Shadowed, plan: &Plan) -> Self {
        let shown = |row: &Vec<u8>| {
            table
                .layout
                .columns
                .iter()
                .zip(Row(row).cells())
                .map(|(it, cell)| (it.name.clone(), text(table, it, cell)))
                .collect()
        };
        Self {
            server: plan.server_of(mark.stamp.origin).unwrap_or_default().into(),
            stamp: mark.stamp,
            written_at: (mark.time != 0).then_some(Micros(mark.time)),
            transaction: (mark.transaction != 0).then_some(mark.transaction),
            row: row.as_ref().map(shown),
        }
    }
}
