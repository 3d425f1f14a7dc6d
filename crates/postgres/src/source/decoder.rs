//! From `pgoutput`'s messages to changes of the captured tables.

#[cfg(any(test, fuzzing))]
pub mod fuzzing;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use tokio_postgres::types::PgLsn;
use wakeline_core::contract::{Captured, ChangeSink, Former};
use wakeline_core::upgrade::Fill;
use wakeline_core::{Cell, Change, Context, Error, ErrorKind, Offset, Result, Row, Stop};

use super::continuity::Landmark;
use super::lookout::Lookout;
use super::pgoutput::{Input, Message, Relation, malformed};
use super::shape::{Labels, Past, Shape};
use crate::ORIGIN_MESSAGE;
use crate::catalog::Lineage;
use crate::connection::{Address, Session};
use crate::database::Server;

pub const BARRIER_MESSAGE: &str = "wakeline.barrier";

pub struct Decoder {
    address: Arc<Address>,
    stop: Stop,
    tables: Vec<(Captured, Lineage)>,
    /// By table.
    past: HashMap<usize, Past>,
    lookout: Lookout,
    /// Later transactions came after the tables were described.
    described_at: Offset,
    /// The captured table that each partition, or plain table, belongs to.
    owners: HashMap<u32, usize>,
    relations: foldhash::HashMap<u32, Option<Reading>>,
    transaction: Transaction,
    origin: String,
    images: [Vec<u8>; 3],
    /// Set, with an error, at a partition, column or label that the descriptions lack. No row is logged
    /// before its partition is on record, or its later loss could go unnoticed.
    pub is_outdated: bool,
}

#[derive(Default)]
struct Transaction {
    context: Context<'static>,
    announced: bool,
    has_barrier: bool,
    interrupted: Vec<usize>,
}

/// How the rows of one relation become rows of a captured table.
struct Reading {
    table: usize,
    /// Whether each sent column is part of the replica identity.
    in_identity: Vec<bool>,
    /// The sent column for each captured one, unless they are the same.
    projection: Option<Vec<usize>>,
    /// Stand after the sent columns, for those that had yet to be added.
    fills: Vec<Fill>,
    labels: Labels,
    /// Set where rows from before the table was described may be of other columns than they seem.
    is_doubtful: bool,
    /// Why no row can be captured, and why no update or delete can.
    unreadable: Option<String>,
    unidentifiable: bool,
}

impl Decoder {
    pub fn new(server: &Server, tables: &[Captured], former: &[Former]) -> Result<Self> {
        let written: PgLsn = server.session.value("SELECT pg_catalog.pg_current_wal_insert_lsn()", &[])?;
        Ok(Self::of(
            &server.address,
            server.session.stop(),
            tables,
            former,
            Offset(u64::from(written).into()),
        ))
    }

    fn of(
        address: &Arc<Address>,
        stop: &Stop,
        tables: &[Captured],
        former: &[Former],
        described_at: Offset,
    ) -> Self {
        let past =
            (tables.len()..).zip(former).map(|(index, former)| (former.table, Past::new(index, former)));
        let tables: Vec<_> =
            tables.iter().map(|captured| (captured.clone(), Lineage::of(&captured.table))).collect();
        let owners = tables
            .iter()
            .enumerate()
            .flat_map(|(table, (_, lineage))| lineage.leaves.keys().map(move |&oid| (oid, table)));
        Self {
            address: address.clone(),
            past: past.collect(),
            lookout: Lookout::new(address, stop),
            described_at,
            stop: stop.clone(),
            owners: owners.collect(),
            tables,
            relations: foldhash::HashMap::default(),
            transaction: Transaction::default(),
            origin: String::new(),
            images: Default::default(),
            is_outdated: false,
        }
    }

    pub fn begin(&mut self, landmark: Landmark, xid: u32) {
        let offset = Offset(u128::from(landmark.commit_lsn) + 1);
        let context = Context { offset, transaction: xid.into(), time: landmark.time, ..Context::default() };
        self.transaction = Transaction { context, ..Transaction::default() };
        self.origin.clear();
    }

    /// Whether the transaction so far holds anything that its commit must be logged for.
    pub fn matters(&self) -> bool {
        self.transaction.announced || self.transaction.has_barrier
    }

    /// Takes a message from within a transaction.
    #[inline]
    pub fn decode(&mut self, message: Message<'_>, sink: &mut dyn ChangeSink) -> Result<()> {
        match message {
            Message::Row { relation, is_insert, images } => {
                return self.row(relation, is_insert, images, sink);
            }
            Message::Relation(relation) => return self.learn(&relation),
            Message::Truncate(relations) => return self.truncate(&relations, sink),
            Message::Logical { transactional: true, prefix, content }
                if prefix == ORIGIN_MESSAGE.as_bytes() =>
            {
                self.origin = String::from_utf8_lossy(content).into_owned();
            }
            Message::Logical { transactional: true, prefix, .. } => {
                self.transaction.has_barrier |= prefix == BARRIER_MESSAGE.as_bytes();
            }
            Message::Logical { .. } | Message::Remark => {}
            Message::Begin { .. } | Message::Commit { .. } => return Err(malformed("transactions overlap")),
        }
        Ok(())
    }

    pub fn learn(&mut self, relation: &Relation<'_>) -> Result<()> {
        let table = self.owners.get(&relation.oid).copied();
        if table.is_none() && self.is_new_partition(relation.oid)? {
            return self.outdated();
        }
        let reading = match table {
            Some(table) => {
                match self.lookout.look(&self.tables, table, relation.oid, &self.transaction.context)? {
                    Some(is_in_order) => Some(self.reading(table, relation, is_in_order)),
                    None => return self.outdated(),
                }
            }
            None => None,
        };
        self.relations.insert(relation.oid, reading);
        Ok(())
    }

    fn xid(&self) -> u32 {
        self.transaction.context.transaction as u32
    }

    fn outdated(&mut self) -> Result<()> {
        self.is_outdated = true;
        Err(Error::new(ErrorKind::Transient, "a table has changed since it was described"))
    }

    fn reading(&self, table: usize, relation: &Relation<'_>, is_in_order: bool) -> Reading {
        let present @ (captured, lineage) = &self.tables[table];
        let Some(past) = self.past.get(&table) else {
            return Reading {
                labels: Labels::new(&captured.layout, lineage, &[lineage]),
                ..Reading::new(table, present, relation)
            };
        };
        let labels = |(captured, own): &(Captured, Lineage)| {
            Labels::new(&captured.layout, own, &[&past.table.1, lineage])
        };
        let reading =
            match if is_in_order { past.shape(present, relation, self.xid()) } else { Shape::Unknown } {
                Shape::Former => {
                    return Reading {
                        labels: labels(&past.table),
                        ..Reading::new(past.index, &past.table, relation)
                    };
                }
                Shape::Present => Reading::new(table, present, relation),
                Shape::Unknown => Reading { is_doubtful: true, ..Reading::new(table, present, relation) },
                Shape::Between(sent) => {
                    let width = relation.columns.len();
                    let projection =
                        sent.iter().enumerate().map(|(at, sent)| sent.unwrap_or(width + at)).collect();
                    let fills = past.fills.iter().map(|fill| fill.clone().unwrap_or(Fill::Null)).collect();
                    Reading { fills, ..Reading::projecting(table, captured, relation, projection, None) }
                }
            };
        Reading { labels: labels(present), ..reading }
    }

    /// A partition that is gone again took its rows along.
    fn is_new_partition(&self, relation: u32) -> Result<bool> {
        if !self.tables.iter().any(|(_, lineage)| lineage.partitioned) {
            return Ok(false);
        }
        let session = Session::open(&self.address, &self.stop)?;
        // A commit can be decoded a moment before it is visible.
        let xid = self.transaction.context.transaction.to_string();
        while session.value(
            "SELECT EXISTS (SELECT FROM pg_locks WHERE transactionid::text = $1 AND granted)",
            &[&xid],
        )? {
            self.stop.sleep(Duration::from_millis(10))?;
        }
        let ancestors: Vec<u32> = session
            .value("SELECT ARRAY(SELECT relid::oid FROM pg_partition_ancestors($1::oid))", &[&relation])?;
        Ok(self.tables.iter().any(|(_, lineage)| ancestors.contains(&lineage.oid)))
    }

    #[inline]
    fn announce(&mut self, sink: &mut dyn ChangeSink) -> Result<()> {
        if std::mem::replace(&mut self.transaction.announced, true) {
            return Ok(());
        }
        sink.context(Context { origin: &self.origin, ..self.transaction.context })
    }

    fn interrupt(&mut self, table: usize, cause: &str, sink: &mut dyn ChangeSink) -> Result<()> {
        if self.transaction.interrupted.contains(&table) {
            return Ok(());
        }
        self.transaction.interrupted.push(table);
        self.announce(sink)?;
        sink.interruption(table, cause)
    }

    #[inline]
    fn row(
        &mut self,
        relation: u32,
        is_insert: bool,
        mut input: Input<'_>,
        sink: &mut dyn ChangeSink,
    ) -> Result<()> {
        let reading = self
            .relations
            .get(&relation)
            .ok_or_else(|| malformed("a row precedes its table's description"))?;
        let Some(reading) = reading else { return Ok(()) };
        let table = reading.table;
        let [old, new, spare] = &mut self.images;
        let (mut has_old, mut has_new) = (false, false);
        let is_past = self.transaction.context.offset <= self.described_at;
        if let Some(cause) = reading.obstacle(is_insert, is_past) {
            return self.interrupt(table, &cause, sink);
        }
        while let Some(marker) = input.marker() {
            let (image, present) =
                if marker == b'N' { (&mut *new, &mut has_new) } else { (&mut *old, &mut has_old) };
            reading.read(&mut input, marker == b'K', image)?;
            *present = true;
            if !reading.labels.respell(image, spare) {
                let cause = "rows were logged with an enum label that has since been renamed";
                return if is_past { self.interrupt(table, cause, sink) } else { self.outdated() };
            }
        }
        // A large value that an update left alone is in the old image only, if anywhere.
        if has_old && has_new && !Row(new).is_whole() {
            spare.clear();
            let cells = Row(new).cells().zip(Row(old).cells());
            cells.for_each(|(new, old)| if new == Cell::Unchanged { old } else { new }.append_to(spare));
            std::mem::swap(new, spare);
        }
        self.announce(sink)?;
        let (old, new) = (Row(&self.images[0]), Row(&self.images[1]));
        let change = match (is_insert, has_old, has_new) {
            (true, false, true) if new.is_whole() => Change::Insert { new },
            (false, _, true) => Change::Update { old: has_old.then_some(old), new },
            (false, true, false) => Change::Delete { old },
            _ => return Err(malformed("a change lacks its row")),
        };
        sink.change(table, change)
    }

    fn truncate(&mut self, relations: &[u32], sink: &mut dyn ChangeSink) -> Result<()> {
        let truncated: HashSet<u32> = relations.iter().copied().collect();
        let mut tables: Vec<usize> =
            relations.iter().filter_map(|relation| self.owners.get(relation).copied()).collect();
        tables.sort_unstable();
        tables.dedup();
        // Even a partition that seems newer may hold rows: transaction ids wrap, and do not order commits.
        let spared = self.owners.iter().filter(|&(oid, _)| !truncated.contains(oid));
        let partly: HashSet<usize> = spared.map(|(_, &table)| table).collect();
        let (partly, wholly): (Vec<usize>, Vec<usize>) =
            tables.into_iter().partition(|table| partly.contains(table));
        for table in partly {
            self.interrupt(table, "some of its partitions were truncated", sink)?;
        }
        if wholly.is_empty() {
            return Ok(());
        }
        self.announce(sink)?;
        sink.truncate(&wholly)
    }
}

impl Reading {
    fn new(table: usize, (captured, lineage): &(Captured, Lineage), relation: &Relation<'_>) -> Self {
        let sent = &relation.columns;
        let mut unreadable = None;
        let mut projection = Vec::new();
        for name in captured.layout.names() {
            let marks = &lineage.columns[name];
            match sent.iter().position(|column| column.name == name.as_bytes()) {
                Some(at)
                    if (sent[at].type_oid, sent[at].type_modifier)
                        == (marks.type_oid, marks.type_modifier) =>
                {
                    projection.push(at)
                }
                Some(_) => unreadable = Some(format!("column {name} changed its type")),
                None => unreadable = Some(format!("column {name} was added, dropped or renamed")),
            }
        }
        let names = sent.iter().map(|column| String::from_utf8_lossy(column.name));
        if let Some(name) =
            names.filter(|_| captured.all_columns).find(|name| !lineage.columns.contains_key(&**name))
        {
            unreadable.get_or_insert(format!("column {name} was added, dropped or renamed"));
        }
        Self::projecting(table, captured, relation, projection, unreadable)
    }

    fn projecting(
        table: usize,
        captured: &Captured,
        relation: &Relation<'_>,
        projection: Vec<usize>,
        unreadable: Option<String>,
    ) -> Self {
        let (sent, key) = (&relation.columns, &captured.layout.key);
        let key_is_sent = unreadable.is_none()
            && !key.is_empty()
            && key.iter().all(|&column| sent.get(projection[column]).is_some_and(|it| it.in_identity));
        Self {
            table,
            in_identity: sent.iter().map(|column| column.in_identity).collect(),
            projection: Some(projection).filter(|projection| !projection.iter().copied().eq(0..sent.len())),
            fills: Vec::new(),
            labels: Labels::default(),
            is_doubtful: false,
            unreadable,
            unidentifiable: !relation.full_identity && !key_is_sent,
        }
    }

    #[inline]
    fn obstacle(&self, is_insert: bool, is_past: bool) -> Option<String> {
        if self.is_doubtful && is_past {
            return Some("rows were logged between changes to its columns, and cannot be told apart".into());
        }
        let unidentified =
            || (self.unidentifiable && !is_insert).then(|| "its replica identity changed".into());
        self.unreadable.clone().or_else(unidentified)
    }

    /// An old key comes with NULLs for all other columns, which are in truth unknown.
    #[inline]
    fn read(&self, input: &mut Input<'_>, key_only: bool, image: &mut Vec<u8>) -> Result<()> {
        let width = self.in_identity.len();
        let known =
            |column: usize, cell| if key_only && !self.in_identity[column] { Cell::Unchanged } else { cell };
        image.clear();
        image.shrink_to(1 << 20);
        let Some(projection) = &self.projection else {
            return input.tuple(width, |column, cell| known(column, cell).append_to(image));
        };
        let mut cells = Vec::with_capacity(width);
        input.tuple(width, |column, cell| cells.push(known(column, cell)))?;
        cells.extend(self.fills.iter().map(Fill::cell));
        projection.iter().for_each(|&column| cells[column].append_to(image));
        Ok(())
    }
}
