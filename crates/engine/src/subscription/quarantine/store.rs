//! The table on the target that holds all its subscriptions' quarantines.

use wakeline_core::calendar::{DAY, Timestamp};
use wakeline_core::contract::{Blueprint, Codec, Destination, Durability, Operation, Step, Target};
use wakeline_core::{
    Cell, Change, Column, Error, ErrorKind, Layout, Micros, Result, Row, RowBlock, Table, TableName, Type,
    Value,
};

use super::Origin;
use crate::project::short_hash;
use crate::subscription::Subscription;
use crate::subscription::ledger::Ledger;
use crate::subscription::mapping::{Slot, counterpart};
use crate::subscription::plan::Route;

const NAME: &str = "wakeline_quarantine";
const FORMAT: i64 = 1;
const NUMBER: Type = Type::Int { bits: 64 };
/// The first two are the key.
const COLUMNS: [(&str, Type); 11] = [
    ("subscription", Type::Text { length: Some(100), padded: false }),
    ("number", NUMBER),
    ("format", NUMBER),
    ("target_table", Type::TEXT),
    ("row_key", Type::TEXT),
    ("error", Type::TEXT),
    ("committed_at", Type::Instant { digits: 6 }),
    ("transaction_id", NUMBER),
    ("layout", Type::TEXT),
    ("old_row", Type::Bytes),
    ("new_row", Type::Bytes),
];
/// Of the row that a change has where it lacks a before image.
const NO_IMAGE: &[u8] = b"";

/// One change, in the source's encoding.
#[derive(Clone)]
pub struct Entry {
    /// The target table's name in the ledger.
    pub table: String,
    pub key: String,
    /// `None` for a change that only queues behind another.
    pub error: Option<String>,
    pub time: Micros,
    pub transaction: u64,
    /// The [`mark`] of the rows' layout.
    pub layout: String,
    /// An insert has no old row, and a delete no new one.
    old: Option<Vec<u8>>,
    new: Option<Vec<u8>>,
}

pub fn mark(layout: &Layout) -> String {
    let columns = layout.columns.iter().flat_map(|column| [column.name.as_str(), &column.native]);
    short_hash(&columns.chain(layout.key_names()).collect::<Vec<_>>())
}

impl Entry {
    /// No value of an excluded column is kept.
    pub fn new(
        Route { record, mapping, projection, .. }: &Route,
        origin: &Origin<'_>,
        error: Option<&str>,
    ) -> Self {
        let image = |row: Row<'_>| {
            let mut kept = Vec::with_capacity(row.0.len());
            for (cell, name) in row.cells().zip(mapping.source.names()) {
                if projection.excluded.contains(name) { Cell::Null } else { cell }.append_to(&mut kept);
            }
            kept
        };
        let printable = |text: &str| text.replace('\0', "\\0");
        let Origin { change, time, transaction, .. } = *origin;
        let is_update = matches!(change, Change::Update { .. });
        Self {
            table: record.clone(),
            key: printable(&mapping.show_source_key(change.subject())),
            error: error.map(printable),
            time,
            transaction,
            layout: mark(&mapping.source),
            old: change.before().map(image).or_else(|| is_update.then(|| NO_IMAGE.into())),
            new: change.after().map(image),
        }
    }

    pub fn change(&self) -> Change<'_> {
        match (self.old.as_deref(), self.new.as_deref().map(Row)) {
            (None, Some(new)) => Change::Insert { new },
            (old, Some(new)) => Change::Update { old: old.filter(|&old| old != NO_IMAGE).map(Row), new },
            (old, None) => Change::Delete { old: Row(old.unwrap_or_default()) },
        }
    }

    pub fn bytes(&self) -> usize {
        self.old.iter().chain(&self.new).map(Vec::len).chain(self.error.as_ref().map(String::len)).sum()
    }
}

pub struct Store {
    subscription: String,
    name: TableName,
    layout: Layout,
    handle: usize,
    codec: &'static dyn Codec,
}

fn name(subscription: &Subscription<'_>) -> Result<TableName> {
    let [_, connector] = subscription.connectors()?;
    Ok(connector.peer(&subscription.project.stop)?.own_table(NAME))
}

/// Forgets a subscription's quarantine. The table goes with the last subscription.
pub fn teardown(subscription: &Subscription<'_>) -> Result<()> {
    let [_, connector] = subscription.connectors()?;
    let target = &mut *connector.peer(&subscription.project.stop)?;
    let name = target.own_table(NAME);
    let Some(store) = Store::existing(subscription, target, &name)? else { return Ok(()) };
    let numbers: Vec<u64> = store.read(target)?.into_iter().map(|(number, _)| number).collect();
    store.remove(target, &numbers)?;
    target.commit_rows()?;
    if target.is_empty(&name)? && target.subscriptions()?.is_empty() {
        target.remove_own_tables(&[name])?;
    }
    Ok(())
}

impl Store {
    /// Creates the table if need be. No transaction may be open.
    pub fn open(
        subscription: &Subscription<'_>,
        target: &mut dyn Target,
        ledger: &mut Ledger,
    ) -> Result<Self> {
        let (name, _creating) =
            (name(subscription)?, subscription.project.creating[&subscription.spec.target].lock());
        if let Some(store) = Self::existing(subscription, target, &name)? {
            return Ok(store);
        }
        let column = |(at, (name, canonical)): (usize, (&str, Type))| Column {
            name: name.into(),
            canonical,
            nullable: at >= 2,
            ..Column::default()
        };
        let columns: Vec<Column> = COLUMNS.into_iter().enumerate().map(column).collect();
        let key = columns[..2].iter().map(|column| column.name.clone()).collect();
        let Blueprint { create, finish, .. } =
            target.design(&name, &Table { columns, key, ..Table::default() })?;
        target.execute(&[create, finish].concat()).map_err(|error| error.in_table(&name))?;
        ledger.commit(target, Durability::Accepted)?;
        let created = Self::existing(subscription, target, &name)?;
        created.ok_or_else(|| Error::new(ErrorKind::Transient, "the new table is gone").in_table(name))
    }

    /// Changes nothing, and leaves no transaction open.
    pub fn list(subscription: &Subscription<'_>, target: &mut dyn Target) -> Result<Vec<(u64, Entry)>> {
        let Some(store) = Self::existing(subscription, target, &name(subscription)?)? else {
            return Ok(Vec::new());
        };
        let entries = store.read(target)?;
        target.rollback().map(|()| entries)
    }

    fn existing(
        subscription: &Subscription<'_>,
        target: &mut dyn Target,
        name: &TableName,
    ) -> Result<Option<Self>> {
        let Some(table) = target.describe_one(name)? else { return Ok(None) };
        let columns =
            COLUMNS.iter().map(|(name, _)| counterpart(name, &table).cloned()).collect::<Option<_>>();
        let layout = Layout { columns: columns.ok_or_else(|| unreadable(name))?, key: vec![0, 1] };
        let handle = target.bind(Destination { table: name, layout: &layout })?.handle;
        let codec = subscription.connectors()?[1].codec();
        Ok(Some(Self { subscription: subscription.name.into(), name: name.clone(), layout, handle, codec }))
    }

    /// In the order of their numbers.
    pub fn read(&self, target: &mut dyn Target) -> Result<Vec<(u64, Entry)>> {
        let (mut own, mut entries) = (Vec::new(), Vec::new());
        self.encode([Some(Value::Text(self.subscription.as_str().into()))], &mut own)?;
        target.find(self.handle, &[0], &[Row(&own)], &mut |row| {
            entries.push(self.decode(row).ok_or_else(|| unreadable(&self.name))?);
            Ok(())
        })?;
        entries.sort_by_key(|(number, _)| *number);
        Ok(entries)
    }

    pub fn add<'a>(
        &self,
        target: &mut dyn Target,
        entries: impl Iterator<Item = (u64, &'a Entry)>,
    ) -> Result<()> {
        let (text, bytes) = (|it: &'a str| Value::Text(it.into()), |it: &'a [u8]| Value::Bytes(it.into()));
        let mut rows = RowBlock::default();
        for (number, entry) in entries {
            let rest = [
                Some(Value::Int(FORMAT)),
                Some(text(&entry.table)),
                Some(text(&entry.key)),
                entry.error.as_deref().map(text),
                Some(Value::Instant(Timestamp::from_micros(entry.time.0))),
                Some(Value::Int(entry.transaction as i64)),
                Some(text(&entry.layout)),
                entry.old.as_deref().map(bytes),
                entry.new.as_deref().map(bytes),
            ];
            rows.push_with(|out| self.encode(self.key(number).into_iter().chain(rest), out))?;
        }
        self.attempt(
            target,
            Operation::Insert,
            &rows.rows().map(|new| Change::Insert { new }).collect::<Vec<_>>(),
        )
    }

    pub fn remove(&self, target: &mut dyn Target, numbers: &[u64]) -> Result<()> {
        let mut rows = RowBlock::default();
        for &number in numbers {
            let values = self.key(number).into_iter().chain(std::iter::repeat(None));
            rows.push_with(|out| self.encode(values, out))?;
        }
        self.attempt(
            target,
            Operation::Delete,
            &rows.rows().map(|old| Change::Delete { old }).collect::<Vec<_>>(),
        )
    }

    fn attempt(&self, target: &mut dyn Target, operation: Operation, changes: &[Change<'_>]) -> Result<()> {
        if changes.is_empty() {
            return Ok(());
        }
        let outcome = target.attempt(&[Step { handle: self.handle, operation, changes }]);
        outcome.map(drop).map_err(|error| error.in_table(&self.name))
    }

    fn key(&self, number: u64) -> [Option<Value<'static>>; 2] {
        [Value::Text(self.subscription.clone().into()), Value::Int(number as i64)].map(Some)
    }

    fn encode<'a>(
        &self,
        values: impl IntoIterator<Item = Option<Value<'a>>>,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        self.layout.columns.iter().zip(values).try_for_each(|(column, value)| {
            let slot = Slot { column, codec: self.codec };
            slot.write(value, out).map_err(|misfit| slot.refusal(misfit).in_table(&self.name))
        })
    }

    fn decode(&self, row: Row<'_>) -> Option<(u64, Entry)> {
        let value = |at: usize| {
            let Cell::Value(bytes) = row.cell(at) else { return None };
            self.codec.decode(&self.layout.columns[at], bytes).and_then(|it| it.fit(&COLUMNS[at].1)).ok()
        };
        let (number, text) = (|at| value(at)?.as_int(), |at| value(at).map(|it| it.to_string()));
        let bytes = |at| if let Value::Bytes(bytes) = value(at)? { Some(bytes.into_owned()) } else { None };
        let Value::Instant(at) = value(6).filter(|_| number(2) == Some(FORMAT))? else { return None };
        let entry = Entry {
            table: text(3)?,
            key: text(4)?,
            error: text(5),
            time: Micros(at.date.to_days()? * DAY + at.time.0),
            transaction: number(7)? as u64,
            layout: text(8)?,
            old: bytes(9),
            new: bytes(10),
        };
        Some((number(1)? as u64, entry))
    }
}

fn unreadable(name: &TableName) -> Error {
    Error::new(ErrorKind::Damage, "the quarantine is not as this Wakeline writes it")
        .in_table(name)
        .with_fix("use the Wakeline that wrote it; or drop the table, and its tables get a new copy")
}
