//! Capture by logical decoding: one slot and one publication, both named after the capture.
//!
//! An offset is a WAL position. A commit's offset is the end of its commit record, and its changes
//! lie one past the start of that record, so a position contains just the transactions that
//! PostgreSQL itself would not send again from there.

mod catch_up;
mod check;
mod continuity;
mod decoder;
mod lookout;
mod pgoutput;
mod progress;
mod publication;
mod shape;
mod stream;
mod tracer;

use std::sync::Arc;
use std::time::Duration;

use tokio_postgres::types::PgLsn;
use wakeline_core::contract::{Captured, ChangeStream, Retention, Snapshot, Source, Tracer};
use wakeline_core::{Error, ErrorKind, Finding, Offset, Position, Result, Stop, TableName};
use wakeline_sql::Dialect;

use crate::connection::{Address, Wire};
use crate::database::{Server, database_through_server};
use crate::dialect::Sql;
use crate::snapshot::PostgresSnapshot;
#[cfg(any(test, fuzzing))]
pub use decoder::fuzzing;
use publication::Publication;

/// From this version on, standbys can keep a copy of a slot, from which capture goes on once one is promoted.
const FAILOVER_SLOTS: i32 = 170_000;

pub struct PostgresSource {
    server: Server,
}

database_through_server!(PostgresSource);

struct Slot {
    /// `None` while the slot is being made.
    confirmed: Option<u64>,
    lost: bool,
    /// Whether it could be kept on standbys, but is not.
    lacks_failover: bool,
    retention: Retention,
}

pub fn show_lsn(lsn: u64) -> String {
    PgLsn::from(lsn).to_string()
}

fn parse_lsn(text: &str) -> Result<u64> {
    let lsn = text
        .parse::<PgLsn>()
        .map_err(|_| Error::new(ErrorKind::Damage, format_args!("{text} is not a WAL position")))?;
    Ok(lsn.into())
}

fn at(lsn: u64) -> Position {
    Position { offset: Offset(lsn.into()), proof: Vec::new() }
}

impl Server {
    fn slot(&self) -> Result<Option<Slot>> {
        let rows = self.session.query(
            "SELECT confirmed_flush_lsn, wal_status = 'lost' OR to_jsonb(s)->>'invalidation_reason' IS NOT NULL,
                    (pg_current_wal_lsn() - confirmed_flush_lsn)::bigint, safe_wal_size,
                    database = current_database() AND plugin = 'pgoutput',
                    to_jsonb(s)->>'failover' = 'false' AND NOT active
             FROM pg_replication_slots s WHERE slot_name::text = $1",
            &[&self.capture],
        )?;
        let Some(row) = rows.first() else { return Ok(None) };
        if row.get::<_, Option<bool>>(4) != Some(true) {
            return Err(Error::new(
                ErrorKind::Setup,
                format_args!("slot {} belongs to another database", self.capture),
            )
            .with_fix(
                "give the subscription another name, or tear down the replication that uses the slot",
            ));
        }
        let bytes = |column| row.get::<_, Option<i64>>(column).map(|bytes| bytes.max(0) as u64);
        let held_bytes = bytes(2).unwrap_or(0);
        Ok(Some(Slot {
            confirmed: row.get::<_, Option<PgLsn>>(0).map(u64::from),
            lost: row.get::<_, Option<bool>>(1) == Some(true),
            lacks_failover: row.get::<_, Option<bool>>(5) == Some(true),
            retention: Retention { held_bytes, headroom_bytes: bytes(3), written_bytes: held_bytes },
        }))
    }

    /// A slot that a killed process began to make is listed for a while, and then either stays or goes.
    fn settled_slot(&self) -> Result<Option<Slot>> {
        let mut looks = 0;
        loop {
            match self.slot()? {
                Some(Slot { confirmed: None, lost: false, .. }) => looks += 1,
                slot => return Ok(slot),
            }
            if looks % 100 == 0 {
                tracing::info!("waiting for transactions that are open on {} to end", self.address);
            }
            self.session.stop().sleep(Duration::from_millis(50))?;
        }
    }

    /// Commits a marker, and returns its position. The commit flushes the WAL, and with it any earlier asynchronous commit.
    fn mark(&self, prefix: &str) -> Result<u64> {
        self.session.execute("SET synchronous_commit = local")?;
        self.session
            .value::<PgLsn>("SELECT pg_catalog.pg_logical_emit_message(true, $1, '')", &[&prefix])
            .map(u64::from)
    }

    fn flushed(&self) -> Result<u64> {
        self.session.value::<PgLsn>("SELECT pg_catalog.pg_current_wal_flush_lsn()", &[]).map(u64::from)
    }

    /// A name for a slot that lasts no longer than a connection.
    fn temporary_slot(&self) -> Result<String> {
        self.session.value("SELECT 'wakeline_temporary_' || pg_catalog.pg_backend_pid()", &[])
    }

    /// Where the slot stands, if there is one.
    fn confirmed(&self) -> Result<Option<u64>> {
        match self.slot()? {
            None => Ok(None),
            Some(Slot { lost: true, .. }) => Err(Error::new(
                ErrorKind::Gap,
                format_args!("the server gave up slot {} and the changes it held", self.capture),
            )),
            Some(Slot { confirmed: None, .. }) => Err(Error::new(
                ErrorKind::Transient,
                format_args!("slot {} is still being made", self.capture),
            )),
            Some(Slot { confirmed, .. }) => Ok(confirmed),
        }
    }

    /// Returns the slot's first position, its exported snapshot, and the connection that holds that.
    fn create_slot(&self, name_and_options: &str) -> Result<(u64, String, Wire)> {
        let mut connection = Wire::for_replication(&self.address, self.session.stop())?;
        let waiting = || tracing::info!("waiting for transactions that are open on {} to end", self.address);
        let row = connection.command(&format!("CREATE_REPLICATION_SLOT {name_and_options}"), waiting)?;
        let field = |number: usize| row.get(number).cloned().unwrap_or_default();
        Ok((parse_lsn(&field(1))?, field(2), connection))
    }

    /// Keeps a second process from changing a capture that is in use.
    fn own_capture(&self) -> Result<()> {
        if self.session.try_lock(&self.capture)? {
            return Ok(());
        }
        Err(Error::new(
            ErrorKind::Transient,
            format_args!("another Wakeline process is using slot {}", self.capture),
        )
        .with_fix("stop that process first"))
    }
}

impl PostgresSource {
    pub fn open(address: &Arc<Address>, capture: &str, stop: &Stop) -> Result<Self> {
        Ok(Self { server: Server::open(address, capture, stop)? })
    }

    /// Never queues for a lock for long, since the application's statements would queue behind it.
    fn alter(&self, statement: &str) -> Result<()> {
        let session = &self.server.session;
        session.execute("SET lock_timeout = '500ms'")?;
        let outcome = session.execute(statement);
        if outcome.is_err() {
            session.execute("ROLLBACK")?;
        }
        outcome
    }
}

impl Source for PostgresSource {
    fn check(&mut self, tables: &[Captured]) -> Result<Vec<Finding>> {
        check::check(&self.server, tables)
    }

    fn apply_fix(&mut self, statements: &[String]) -> Result<()> {
        statements.iter().try_for_each(|statement| self.alter(statement))
    }

    fn oldest(&mut self) -> Result<Option<Position>> {
        Ok(self.server.confirmed()?.map(at))
    }

    /// The publication comes first: decoding looks it up as of each change.
    fn install(&mut self, tables: &[Captured]) -> Result<()> {
        self.server.own_capture()?;
        let publication = Publication::read(&self.server)?;
        let wanted: Vec<&TableName> = tables.iter().map(|captured| &captured.table.name).collect();
        let unwanted =
            publication.members.iter().filter(|member| publication.owned && !wanted.contains(member));
        let statements = [publication.removing(unwanted), publication.adding(&self.server, tables)];
        statements.iter().flatten().try_for_each(|statement| self.alter(statement))?;
        let Server { address, session, capture, .. } = &self.server;
        let options = if session.version >= FAILOVER_SLOTS {
            "(SNAPSHOT 'nothing', FAILOVER true)"
        } else {
            "NOEXPORT_SNAPSHOT"
        };
        match self.server.settled_slot()? {
            None => self.server.create_slot(&format!("{capture} LOGICAL pgoutput {options}"))?.2.close(),
            Some(Slot { lacks_failover: true, lost: false, .. }) => {
                let mut connection = Wire::for_replication(address, session.stop())?;
                connection.command(&format!("ALTER_REPLICATION_SLOT {capture} (FAILOVER true)"), || {})?;
                connection.close()
            }
            Some(_) => Ok(()),
        }
    }

    fn teardown(&mut self, only: Option<&[TableName]>) -> Result<Vec<String>> {
        self.server.own_capture()?;
        let publication = Publication::read(&self.server)?;
        let statement = match only {
            Some(tables) => {
                publication.removing(tables.iter().filter(|table| publication.members.contains(table)))
            }
            None => {
                if self.server.settled_slot()?.is_some() {
                    let drop_slot = format!("DROP_REPLICATION_SLOT {} WAIT", self.server.capture);
                    let mut connection =
                        Wire::for_replication(&self.server.address, self.server.session.stop())?;
                    connection.command(&drop_slot, || {
                        tracing::info!("waiting for slot {} to be free", self.server.capture)
                    })?;
                    connection.close()?;
                }
                publication.exists.then(|| format!("DROP PUBLICATION {}", Sql.quote(&self.server.capture)))
            }
        };
        match statement {
            Some(statement) if publication.owned => self.alter(&statement).map(|()| Vec::new()),
            left => Ok(left.into_iter().collect()),
        }
    }

    fn stream(&mut self, tables: &[Captured], from: &Position) -> Result<Box<dyn ChangeStream>> {
        self.stream_since(tables, &[], from)
    }

    fn prove(&mut self, position: &Position) -> Result<()> {
        stream::prove(&self.server, position)
    }

    fn barrier(&mut self) -> Result<Offset> {
        Ok(Offset(self.server.mark(decoder::BARRIER_MESSAGE)?.into()))
    }

    /// Only a new slot yields a snapshot whose WAL position is known. Making it waits for the
    /// transactions that are running, and it is dropped as soon as the snapshot has been taken over.
    fn snapshot(&mut self, _: &[TableName]) -> Result<(Position, Box<dyn Snapshot>)> {
        let slot = format!("{} TEMPORARY LOGICAL pgoutput EXPORT_SNAPSHOT", self.server.temporary_slot()?);
        let (lsn, exported, connection) = self.server.create_slot(&slot)?;
        let snapshot =
            PostgresSnapshot::open(&self.server.address, self.server.session.stop(), Some(&exported))?;
        connection.close()?;
        Ok((at(lsn), Box::new(snapshot)))
    }

    fn tracer(&mut self) -> Option<&mut dyn Tracer> {
        Some(self)
    }

    fn retention(&mut self) -> Result<Retention> {
        Ok(self.server.slot()?.map(|slot| slot.retention).unwrap_or_default())
    }
}
