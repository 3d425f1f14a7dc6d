//! Asking the catalog whether a table's description still holds. If it does, rows are not of a later shape.
//!
//! An answer is good for each transaction that had ended when it was given. So one question about all
//! tables serves a whole backlog, in which the server describes each table again and again.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio_postgres::Row;
use tokio_postgres::types::PgLsn;
use wakeline_core::contract::Captured;
use wakeline_core::{Context, Result, Stop};

use crate::catalog::Lineage;
use crate::connection::{Address, Session};

pub struct Lookout {
    address: Arc<Address>,
    stop: Stop,
    session: Option<Session>,
    overview: Option<Overview>,
}

/// The partitions whose descriptions held at one moment.
struct Overview {
    is_in_order: HashMap<u32, bool>,
    /// The end of the WAL by then, which keeps a transaction's id from being mistaken after a wraparound.
    written: u64,
    /// Of the transactions: the first that had not ended, nor any after it, and the earlier ones that had not.
    horizon: u32,
    running: Vec<u32>,
}

impl Lookout {
    pub fn new(address: &Arc<Address>, stop: &Stop) -> Self {
        Self { address: address.clone(), stop: stop.clone(), session: None, overview: None }
    }

    /// `None` if table `at` has been altered, or else whether this partition has its columns in the same order.
    pub fn look(
        &mut self,
        tables: &[(Captured, Lineage)],
        at: usize,
        partition: u32,
        transaction: &Context<'_>,
    ) -> Result<Option<bool>> {
        if self.overview.is_none() {
            self.overview = Some(self.ask(|session| Overview::take(session, tables))?);
        }
        let (xid, lineage) = (transaction.transaction as u32, &tables[at].1);
        let overview = self.overview.as_ref().filter(|overview| overview.covers(transaction));
        if let Some(&is_in_order) = overview.and_then(|overview| overview.is_in_order.get(&partition)) {
            return Ok(Some(is_in_order));
        }
        self.ask(|session| {
            await_visibility(session, lineage, xid)?;
            Ok(Columns::read(session, &[lineage.oid, partition])?.judge(lineage, partition))
        })
    }

    fn ask<T>(&mut self, question: impl Fn(&Session) -> Result<T>) -> Result<T> {
        // The server may have closed a session that lay idle.
        if let Some(Ok(answer)) = self.session.as_ref().map(&question) {
            return Ok(answer);
        }
        question(self.session.insert(Session::open(&self.address, &self.stop)?))
    }
}

impl Overview {
    fn take(session: &Session, tables: &[(Captured, Lineage)]) -> Result<Self> {
        let moment = session.row(
            "SELECT pg_current_wal_insert_lsn(), pg_snapshot_xmax(s)::xid::text::oid,
               ARRAY(SELECT x::xid::text::oid FROM pg_snapshot_xip(s) x) FROM pg_current_snapshot() s",
            &[],
        )?;
        let partitions =
            tables.iter().flat_map(|(_, lineage)| lineage.leaves.keys().map(move |&oid| (lineage, oid)));
        let oids: Vec<u32> = partitions.clone().flat_map(|(lineage, oid)| [lineage.oid, oid]).collect();
        let columns = Columns::read(session, &oids)?;
        Ok(Self {
            is_in_order: partitions
                .filter_map(|(lineage, oid)| Some((oid, columns.judge(lineage, oid)?)))
                .collect(),
            written: moment.get::<_, PgLsn>(0).into(),
            horizon: moment.get(1),
            running: moment.get(2),
        })
    }

    fn covers(&self, transaction: &Context<'_>) -> bool {
        let xid = transaction.transaction as u32;
        transaction.offset.0 <= self.written.into()
            && self.horizon.wrapping_sub(xid).cast_signed() > 0
            && !self.running.contains(&xid)
    }
}

/// A commit can be decoded a moment before it is visible.
fn await_visibility(session: &Session, lineage: &Lineage, xid: u32) -> Result<()> {
    while session.value(
        "WITH held AS (SELECT * FROM pg_catalog.pg_locks WHERE granted)
         SELECT EXISTS (SELECT FROM held own JOIN held other USING (virtualtransaction)
           WHERE own.transactionid::text = $1 AND other.relation = $2 AND other.mode = 'AccessExclusiveLock')",
        &[&xid.to_string(), &lineage.oid],
    )? {
        session.stop().sleep(Duration::from_millis(10))?;
    }
    Ok(())
}

/// A row for each table, by its oid.
struct Columns(HashMap<u32, Row>);

impl Columns {
    fn read(session: &Session, tables: &[u32]) -> Result<Self> {
        let rows = session.query(
            "SELECT c.oid, c.relnatts, coalesce(a.names, '{}'), coalesce(a.numbers, '{}'), coalesce(a.writers, '{}')
             FROM pg_catalog.pg_class c, LATERAL (
               SELECT array_agg(attname::text ORDER BY attnum) AS names, array_agg(attnum ORDER BY attnum) AS numbers,
                      array_agg(xmin::text::oid ORDER BY attnum) AS writers
               FROM pg_catalog.pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped) a
             WHERE c.oid = ANY($1)",
            &[&tables],
        )?;
        Ok(Self(rows.into_iter().map(|row| (row.get(0), row)).collect()))
    }

    fn judge(&self, lineage: &Lineage, partition: u32) -> Option<bool> {
        let table = self.0.get(&lineage.oid)?;
        let (names, numbers, writers): (Vec<&str>, Vec<i16>, Vec<u32>) =
            (table.get(2), table.get(3), table.get(4));
        let is_as_described = |(name, marks): (&&str, (i16, u32))| {
            lineage
                .columns
                .get(*name)
                .is_some_and(|described| (described.number, described.altered_by) == marks)
        };
        let holds = table.get::<_, i16>(1) == lineage.width
            && names.len() == lineage.columns.len()
            && names.iter().zip(numbers.into_iter().zip(writers)).all(is_as_described);
        holds.then(|| {
            self.0.get(&partition).map(|row| row.get::<_, Vec<&str>>(2)).unwrap_or_default() == names
        })
    }
}
