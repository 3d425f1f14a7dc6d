//! A database in memory, with a unique constraint, shadow triggers and a change log.

use std::collections::BTreeMap;

use wakeline_core::contract::{Codec, Lookup, Operation, SHADOW_COLUMNS, Step};
use wakeline_core::{
    Cell, Change, Column, Error, ErrorKind, Layout, Misfit, Result, Row, TableName, Type, Value,
};

use crate::cells::{self, Bytes};
use crate::mesh::resolve::{Lane, Reference, Store};
use crate::mesh::shadowed::Shadowed;
use crate::mesh::version::{Mark, Stamp};

/// The columns of the one table, whose rows may refer to each other.
pub const ID: usize = 0;
pub const VALUE: usize = 1;
pub const UNIQUE: usize = 2;
pub const COUNTER: usize = 3;
pub const PARENT: usize = 4;
pub type Fields = [Option<i64>; 5];

pub const ROWS: usize = 0;
pub const SHADOWS: usize = 1;
const STAMPED: usize = 2;

struct Numbers;

impl Codec for Numbers {
    fn decode<'a>(&self, column: &Column, cell: &'a [u8]) -> Result<Value<'a>, Misfit> {
        Ok(match column.canonical {
            Type::Bytes => Value::Bytes(cell.into()),
            _ => Value::Int(i64::from_be_bytes(cell.try_into().unwrap())),
        })
    }

    fn encode(&self, _: &Column, value: &Value<'_>, cell: &mut Vec<u8>) -> Result<(), Misfit> {
        match value {
            Value::Bytes(bytes) => cell.extend_from_slice(bytes),
            _ => cell.extend(value.as_int().unwrap().to_be_bytes()),
        }
        Ok(())
    }
}

pub fn lane(splits_updates: bool, sets_null: bool, counts: bool) -> Lane {
    let column = |name: &str| Column { name: name.into(), ..Column::of_type("", Type::Int { bits: 64 }) };
    let layout =
        Layout { columns: ["id", "value", "unique", "counter", "parent"].map(column).into(), key: vec![ID] };
    let shadow = ["k1"].into_iter().chain(SHADOW_COLUMNS).chain(counts.then_some("c1")).map(column);
    let shadow = Layout { columns: shadow.chain([Column::of_type("", Type::Bytes)]).collect(), key: vec![0] };
    Lane {
        table: Shadowed {
            name: TableName::default(),
            codec: &Numbers,
            layout,
            counters: Vec::from_iter(counts.then_some(COUNTER)),
            shadow,
        },
        handle: ROWS,
        shadow_handle: SHADOWS,
        stamped_handle: STAMPED,
        can_presume: true,
        uniques: vec![vec![UNIQUE]],
        references: vec![Reference { columns: vec![PARENT], parent: 0, parent_columns: vec![ID], sets_null }],
        splits_updates,
        keeps_spelling: true,
        generates_key: false,
    }
}

pub fn encode(fields: &[Option<i64>]) -> Bytes {
    let numbers: Vec<_> = fields.iter().map(|field| field.map(i64::to_be_bytes)).collect();
    cells::join(numbers.iter().map(|number| number.as_ref().map_or(Cell::Null, |it| Cell::Value(it))))
}

pub fn field(row: &[u8], at: usize) -> Option<i64> {
    if let Cell::Value(bytes) = Row(row).cell(at) {
        Some(i64::from_be_bytes(bytes.try_into().unwrap()))
    } else {
        None
    }
}

pub struct Logged {
    pub table: usize,
    pub old: Option<Bytes>,
    pub new: Option<Bytes>,
}

impl Logged {
    pub fn change(&self) -> Change<'_> {
        match (self.old.as_deref().map(Row), self.new.as_deref().map(Row)) {
            (None, new) => Change::Insert { new: new.unwrap() },
            (Some(old), None) => Change::Delete { old },
            (old, Some(new)) => Change::Update { old, new },
        }
    }
}

#[derive(Default)]
pub struct Server {
    pub number: i64,
    pub skew: i64,
    pub floor: i64,
    pub tables: [BTreeMap<i64, Bytes>; 2],
    /// The open transaction, and where its last attempt began.
    pub logged: Vec<Logged>,
    attempt_start: usize,
}

impl Server {
    pub fn row(&self, id: i64) -> Option<Fields> {
        self.tables[ROWS].get(&id).map(|row| std::array::from_fn(|at| field(row, at)))
    }

    pub fn mark(&self, table: &Shadowed, id: i64) -> Option<Mark> {
        self.tables[SHADOWS].get(&id).map(|row| table.read_shadow(Row(row)).unwrap().mark)
    }

    pub fn holder(&self, column: usize, value: i64) -> Option<i64> {
        self.tables[ROWS].iter().find(|(_, row)| field(row, column) == Some(value)).map(|(id, _)| *id)
    }

    /// Replaces the row with key `id`, if there is one, by `new`.
    pub fn put(&mut self, table: usize, id: i64, new: Option<Bytes>) {
        let old = self.tables[table].remove(&id);
        self.tables[table].extend(new.clone().map(|new| (field(&new, ID).unwrap(), new)));
        self.logged.push(Logged { table, old, new });
    }

    /// What a trigger does after the application has changed a key from `old` to `new`.
    pub fn shadow(
        &mut self,
        table: &Shadowed,
        now: i64,
        id: i64,
        old: Option<Fields>,
        new: Option<Fields>,
    ) -> Mark {
        let (stored, time) = (self.mark(table, id), now + self.skew);
        let version =
            time.max(stored.map_or(if old.is_none() { self.floor } else { 0 }, |it| it.stamp.version) + 1);
        let (stamp, stored) = (Stamp { version, origin: self.number }, stored.unwrap_or_default());
        let generation = if old.is_none() { stamp } else { stored.generation };
        let mark = Mark {
            stamp,
            replaced: stored.stamp,
            generation,
            time,
            deleted: new.is_none(),
            ..Mark::default()
        };
        let counts = [old.and_then(|old| old[COUNTER]).unwrap_or_default().into()];
        self.put(SHADOWS, id, Some(table.shadow_row(&encode(&[Some(id)]), &mark, &counts, None).unwrap()));
        mark
    }

    fn write(&mut self, step: &Step<'_>, change: Change<'_>) -> Result<u64> {
        let id = field(change.subject().0, ID).unwrap();
        if step.handle == STAMPED {
            let is_it = |row: &Bytes| (1..3).all(|at| field(row, at) == field(change.subject().0, at));
            let is_there = self.tables[SHADOWS].get(&id).is_some_and(is_it);
            return if is_there { self.write(&Step { handle: SHADOWS, ..*step }, change) } else { Ok(0) };
        }
        let (exists, inserts) =
            (self.tables[step.handle].contains_key(&id), step.operation == Operation::Insert);
        let value = change.after().filter(|_| step.handle == ROWS).and_then(|new| field(new.0, UNIQUE));
        if exists && inserts || value.and_then(|value| self.holder(UNIQUE, value)).is_some_and(|it| it != id)
        {
            return Err(Error::new(ErrorKind::Duplicate, "a duplicate"));
        }
        if exists || inserts {
            self.put(step.handle, id, change.after().map(|new| new.0.into()));
        }
        Ok(u64::from(exists || inserts))
    }
}

impl Store for Server {
    fn look_up(
        &mut self,
        lookup: Lookup<'_>,
        take: &mut dyn FnMut(usize, Row<'_>) -> Result<()>,
    ) -> Result<()> {
        for (at, value) in lookup.values.iter().enumerate() {
            let (table, wanted) = (&self.tables[lookup.handle], field(value.0, 0));
            match lookup.columns {
                [ID] => table.get(&wanted.unwrap()).into_iter().try_for_each(|row| take(at, Row(row)))?,
                _ => table
                    .values()
                    .filter(|row| field(row, lookup.columns[0]) == wanted)
                    .try_for_each(|row| take(at, Row(row)))?,
            }
        }
        Ok(())
    }

    fn attempt(&mut self, steps: &[Step<'_>]) -> Result<Vec<u64>> {
        self.attempt_start = self.logged.len();
        steps.iter().map(|step| step.changes.iter().map(|&change| self.write(step, change)).sum()).collect()
    }

    fn undo(&mut self) -> Result<()> {
        for Logged { table, old, new } in self.logged.drain(self.attempt_start..).rev() {
            new.inspect(|new| drop(self.tables[table].remove(&field(new, ID).unwrap())));
            self.tables[table].extend(old.map(|old| (field(&old, ID).unwrap(), old)));
        }
        Ok(())
    }
}
