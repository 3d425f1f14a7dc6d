//! A connection for SQL.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::{join_all, try_join_all};
use parking_lot::Mutex;
use tokio::task::JoinHandle;
use tokio_postgres::types::{FromSqlOwned, ToSql};
use tokio_postgres::{Client, Row, Statement};
use wakeline_core::{Error, ErrorKind, Result, Stop};

use super::error::was_permitted;
use super::socket::{Socket, log_in};
use super::{Address, Driver, SETTINGS, WATCH_CLIENT, classify};
use crate::lease::{end_dropped, marking};

pub type Parameters<'a> = &'a [&'a (dyn ToSql + Sync)];

const MOST_QUERIES: usize = 100;

pub struct Session {
    /// Dropped before `link`, which then ends the connection.
    pub client: Arc<Client>,
    link: Link,
    /// As `server_version_num`.
    pub version: i32,
    /// What a trivial statement took.
    pub round_trip: Duration,
    queries: Mutex<HashMap<String, Statement>>,
}

struct Link {
    driver: Driver,
    connection: JoinHandle<Result<(), tokio_postgres::Error>>,
    _badge: wakeline_net::Badge,
}

impl Session {
    pub fn open(address: &Address, stop: &Stop) -> Result<Self> {
        let driver = Driver::new(stop)?;
        let (client, connection) =
            driver.run(async { log_in(Socket::open(address, false).await?, address).await })?;
        let (connection, (_badge, marking)) = (driver.runtime.spawn(connection), marking(address));
        let mut session = Self {
            client: client.into(),
            link: Link { driver, connection, _badge },
            version: 0,
            round_trip: Duration::ZERO,
            queries: Mutex::default(),
        };
        session.version =
            session.value("SELECT pg_catalog.current_setting('server_version_num')::int", &[])?;
        if session.version < 140_000 {
            return Err(Error::new(
                ErrorKind::Setup,
                format_args!("PostgreSQL {} is too old", session.version / 10_000),
            )
            .with_fix("upgrade the server to version 14 or later"));
        }
        session.execute(&format!("{marking}{SETTINGS}"))?;
        end_dropped(&session, address)?;
        let asked_at = Instant::now();
        session.permits(WATCH_CLIENT)?;
        session.round_trip = asked_at.elapsed();
        Ok(session)
    }

    pub fn run<T>(&self, work: impl Future<Output = Result<T, tokio_postgres::Error>>) -> Result<T> {
        self.link.driver.run(async { work.await.map_err(classify) })
    }

    pub fn stop(&self) -> &Stop {
        &self.link.driver.stop
    }

    /// Runs statements that take no parameters.
    pub fn execute(&self, sql: &str) -> Result<()> {
        self.run(self.client.batch_execute(sql))
    }

    /// Runs a statement that the server may refuse, outside a transaction.
    pub fn permits(&self, sql: &str) -> Result<bool> {
        was_permitted(self.execute(sql))
    }

    /// Sends statements of a transaction without waiting for each. Gives the first that failed, and why.
    pub fn execute_each<'a>(&self, statements: &[&'a str]) -> Result<(), (&'a str, Error)> {
        let all = async { Ok(join_all(statements.iter().map(|sql| self.client.batch_execute(sql))).await) };
        let outcomes = self.run(all).map_err(|error| ("", error))?;
        statements
            .iter()
            .zip(outcomes)
            .try_for_each(|(&sql, outcome)| outcome.map_err(|error| (sql, classify(error))))
    }

    /// A query with parameters is prepared only once. One without may name a user's table, whose types can change.
    fn prepared(&self, sql: &str, parameters: Parameters<'_>) -> Result<Statement> {
        let mut queries = self.queries.lock();
        if let Some(statement) = queries.get(sql) {
            return Ok(statement.clone());
        }
        let statement = self.run(self.client.prepare(sql))?;
        if queries.len() >= MOST_QUERIES {
            queries.clear();
        }
        queries.extend((!parameters.is_empty()).then(|| (sql.into(), statement.clone())));
        Ok(statement)
    }

    pub fn query(&self, sql: &str, parameters: Parameters<'_>) -> Result<Vec<Row>> {
        self.run(self.client.query(&self.prepared(sql, parameters)?, parameters))
    }

    /// Runs a query for each set of parameters, in one round trip.
    pub fn query_each<const N: usize>(
        &self,
        sql: &str,
        each: &[[&(dyn ToSql + Sync); N]],
    ) -> Result<Vec<Vec<Row>>> {
        let Some(first) = each.first() else { return Ok(Vec::new()) };
        let statement = self.prepared(sql, first)?;
        self.run(try_join_all(each.iter().map(|parameters| self.client.query(&statement, parameters))))
    }

    pub fn row(&self, sql: &str, parameters: Parameters<'_>) -> Result<Row> {
        self.run(self.client.query_one(&self.prepared(sql, parameters)?, parameters))
    }

    pub fn value<T: FromSqlOwned>(&self, sql: &str, parameters: Parameters<'_>) -> Result<T> {
        Ok(self.row(sql, parameters)?.get(0))
    }

    /// Runs `work` in a transaction that `begin` opens and that is always rolled back.
    pub fn tentatively<T>(&self, begin: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let outcome = self.execute(begin).and_then(|()| work());
        let rollback = self.execute("ROLLBACK");
        outcome.and_then(|value| rollback.map(|()| value))
    }

    /// Takes a lock that lasts as long as this connection, unless another connection has it.
    pub fn try_lock(&self, name: &str) -> Result<bool> {
        // A killed Wakeline's connection may take a moment to notice.
        for _ in 0..30 {
            if self.value(
                "SELECT pg_catalog.pg_try_advisory_lock(pg_catalog.hashtextextended($1, 0))",
                &[&name],
            )? {
                return Ok(true);
            }
            self.stop().sleep(Duration::from_millis(50))?;
        }
        Ok(false)
    }
}

impl Drop for Link {
    /// Says goodbye, which keeps the server's log clean.
    fn drop(&mut self) {
        let goodbye = async { tokio::time::timeout(Duration::from_millis(50), &mut self.connection).await };
        let _ = self.driver.runtime.block_on(goodbye);
    }
}
