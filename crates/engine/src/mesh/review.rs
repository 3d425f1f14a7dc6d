//! What a person does about collisions: list them, restore a loser, decide one that waits, clear them.

use std::collections::BTreeMap;

use wakeline_core::contract::{Destination, Lock, Lookup, Operation, Step};
use wakeline_core::{Cell, Change, Error, ErrorKind, Layout, Micros, Result, Row, Table, Value};

use super::conflicts::{CONFLICTS, Conflict, ConflictState, Register, Restorable};
use super::notes::{ServerNote, Site};
use super::resolve::find;
use super::version::Stamp;
use crate::Project;
use crate::cells;
use crate::own_table::OwnTable;
use crate::project::unknown;

const BLOCK: usize = 1000;

impl Project {
    fn registers(&self) -> Result<Vec<(Site, Register)>> {
        let (meshes, mut registers) = (self.meshes(), Vec::new());
        if meshes.is_empty() {
            return Err(Error::new(ErrorKind::Usage, "the model has no two-way subscription")
                .with_fix("only a subscription with two_way = true has collisions"));
        }
        for server in meshes.iter().flat_map(|mesh| mesh.servers()) {
            let mut site = Site::open(self, server)?;
            let table = site.on(|site| OwnTable::open(&mut *site.peer, site.codec, CONFLICTS))?;
            registers.extend(table.map(|table| (site, Register(table))));
        }
        Ok(registers)
    }

    /// Up to `limit` wanted collisions, those that wait and then the latest, oldest first; and how many there are.
    pub fn conflicts(
        &self,
        limit: usize,
        is_wanted: impl Fn(&Conflict) -> bool,
    ) -> Result<(Vec<Conflict>, u64)> {
        let (mut kept, mut count) = (BTreeMap::new(), 0);
        for (mut site, register) in self.registers()? {
            let server = site.server.clone();
            let keep = |conflict: Conflict| {
                if !is_wanted(&conflict) {
                    return self.stop.check();
                }
                count += 1;
                let conflict = Conflict { server: server.clone(), ..conflict };
                kept.insert(
                    (conflict.state == ConflictState::Waiting, conflict.id, server.clone()),
                    conflict,
                );
                if kept.len() > limit {
                    kept.pop_first();
                }
                self.stop.check()
            };
            site.on(|site| register.0.scan(&mut *site.peer, keep))?;
        }
        Ok((kept.into_values().collect(), count))
    }

    fn find_conflict(registers: &mut [(Site, Register)], id: i64) -> Result<(usize, Conflict)> {
        for (at, (site, register)) in registers.iter_mut().enumerate() {
            if let Some(found) = site.on(|site| register.0.find(&mut *site.peer, 0, Value::Int(id)))?.pop() {
                return Ok((at, found));
            }
        }
        Err(Error::new(ErrorKind::Usage, format_args!("there is no collision {id}"))
            .with_fix("see what `wakeline conflicts` lists"))
    }

    /// Writes the losing row as an application would, so that it reaches every server.
    pub fn restore_loser(&self, id: i64) -> Result<Conflict> {
        let mut registers = self.registers()?;
        let (at, mut conflict) = Self::find_conflict(&mut registers, id)?;
        if matches!(conflict.state, ConflictState::Waiting | ConflictState::Decided) {
            return Err(Error::new(ErrorKind::Usage, format_args!("collision {id} has no loser of its own"))
                .with_fix("decide it with --settle and run again; the loser is then listed anew"));
        }
        let (site, register) = &mut registers[at];
        conflict.state = ConflictState::Restored;
        site.on(|site| {
            restore(site, &conflict)
                .map_err(|error| error.in_table(&conflict.table).at_key(&conflict.key))?;
            register.write(site, Operation::Update, std::slice::from_ref(&conflict))?;
            site.peer.commit_rows()
        })?;
        Ok(conflict)
    }

    /// Decides a collision that waits, or all, wherever it was found. Returns how many records that settles.
    pub fn settle_conflicts(&self, id: Option<i64>, keep: &str) -> Result<usize> {
        let mut registers = self.registers()?;
        let servers: Vec<String> = registers.iter().map(|(site, _)| site.server.clone()).collect();
        let kept = servers.iter().position(|server| server == keep);
        let kept = kept.ok_or_else(|| unknown("two-way server", keep, servers.iter().map(String::as_str)))?;
        let origin = registers[kept].0.on(|site| site.note::<ServerNote>(""))?.map_or(0, |note| note.number);
        let chosen = id.map(|id| Self::find_conflict(&mut registers, id)).transpose()?.map(|(_, it)| it);
        if let Some(chosen) = chosen.as_ref().filter(|it| it.state != ConflictState::Waiting) {
            return Err(Error::new(
                ErrorKind::Usage,
                format_args!("collision {} does not wait for a decision", chosen.id),
            )
            .with_fix("to undo its outcome, use --restore"));
        }
        let stamps = |it: &Conflict| [it.winner.stamp, it.loser.stamp];
        let is_meant = |it: &Conflict| chosen.as_ref().is_none_or(|chosen| chosen.subject == it.subject);
        let mut count = 0;
        for (site, register) in &mut registers {
            site.on(|site| {
                let mut waiting = register.in_state(site, ConflictState::Waiting)?;
                waiting.retain(is_meant);
                for conflict in &mut waiting {
                    let version =
                        stamps(conflict).iter().fold(Micros::now().0, |latest, it| latest.max(it.version));
                    (conflict.state, conflict.decision) =
                        (ConflictState::Decided, Some(Stamp { version, origin }));
                }
                count += waiting.len();
                register.write(site, Operation::Update, &waiting).and_then(|()| site.peer.commit_rows())
            })?;
        }
        Ok(count)
    }

    /// Deletes the records from before `time`, other than those that wait. Returns their number.
    pub fn clear_conflicts(&self, time: Micros) -> Result<u64> {
        let mut count = 0;
        for (mut site, register) in self.registers()? {
            let mut ids = Vec::new();
            site.on(|site| {
                register.0.scan(&mut *site.peer, |it: Conflict| {
                    ids.extend((it.id < time.0 && it.state != ConflictState::Waiting).then_some(it.id));
                    self.stop.check()
                })?;
                ids.chunks(BLOCK).try_for_each(|ids| {
                    count += register.0.write(
                        &mut *site.peer,
                        Operation::Delete,
                        ids.iter().map(|&id| vec![Value::Int(id)]),
                    )?;
                    site.peer.commit_rows()
                })
            })?;
        }
        Ok(count)
    }
}

fn restore(site: &mut Site, conflict: &Conflict) -> Result<()> {
    let Restorable { columns, key, counters, cells: row } = &conflict.restorable;
    let table = site.peer.describe_one(&conflict.table)?.unwrap_or_default();
    let columns =
        columns.iter().map(|(name, native)| table.column(name).filter(|it| it.native == *native).cloned());
    let columns = columns.collect::<Option<_>>().ok_or_else(|| {
        Error::new(ErrorKind::Setup, "the table has changed since")
            .with_fix("write the row yourself, from `wakeline conflicts --json`")
    })?;
    let layout = Layout { columns, key: key.clone() };
    let handle = site.peer.bind(Destination { table: &table.name, layout: &layout })?.handle;
    if conflict.loser.row.is_none() {
        return refuse_children(site, &table).and_then(|()| {
            let changes = &[Change::Delete { old: Row(row) }];
            site.peer.attempt(&[Step { handle, operation: Operation::Delete, changes }]).map(drop)
        });
    }
    require_parents(site, &table, &layout, row)?;
    // The loser's deltas have been added all the same.
    let uncounted = cells::splice(row, counters, &cells::join(counters.iter().map(|_| Cell::Unchanged)));
    let update = Step {
        handle,
        operation: Operation::Update,
        changes: &[Change::Update { old: None, new: Row(&uncounted) }],
    };
    let insert = Step { handle, operation: Operation::Insert, changes: &[Change::Insert { new: Row(row) }] };
    let written = site
        .peer
        .attempt(&[update])
        .and_then(|it| if it[0] == 0 { site.peer.attempt(&[insert]) } else { Ok(it) });
    written
        .map(drop)
        .map_err(|error| error.with_fix("change or delete the row that is in its way, and restore it again"))
}

/// Wakeline's connection passes by foreign keys, so it would neither be refused nor cascade.
fn refuse_children(site: &mut Site, table: &Table) -> Result<()> {
    let names: Vec<_> = site.peer.list()?.into_iter().map(|listed| listed.name).collect();
    let mut tables = site.peer.describe(&names)?.into_iter().flatten();
    let child = tables.find(|other| other.foreign_keys.iter().any(|key| key.parent == table.name));
    child.map_or(Ok(()), |child| {
        Err(Error::new(
            ErrorKind::Setup,
            format_args!("the loser is a delete, and {} refers to this table", child.name),
        )
        .with_fix("delete the row yourself, so that the foreign key takes effect"))
    })
}

fn require_parents(site: &mut Site, table: &Table, layout: &Layout, row: &[u8]) -> Result<()> {
    for key in &table.foreign_keys {
        let columns: Option<Vec<usize>> =
            key.columns.iter().map(|name| layout.names().position(|it| it == name)).collect();
        let Some(value) = columns.and_then(|columns| cells::pick_comparable(row, &columns)) else { continue };
        let parent = site.peer.describe_one(&key.parent)?.unwrap_or_default();
        let columns: Vec<_> =
            key.parent_columns.iter().filter_map(|name| parent.column(name).cloned()).collect();
        let layout = Layout { key: (0..columns.len()).collect(), columns };
        let handle = site.peer.bind(Destination { table: &key.parent, layout: &layout })?.handle;
        let lookup =
            Lookup { handle, columns: &layout.key, values: &[Row(&value)], lock: Lock::None, limit: Some(1) };
        if find(&mut site.peer, lookup)?.is_empty() {
            return Err(Error::new(
                ErrorKind::Reference,
                format_args!("the row has no parent for its {key}"),
            )
            .with_fix("insert the parent again, and then restore the row"));
        }
    }
    Ok(())
}
