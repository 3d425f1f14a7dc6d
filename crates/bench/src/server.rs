//! The servers that are measured on, and what differs between their engines.

use std::time::Duration;

use wakeline_testkit::{Database, Flavor, Mysql, Postgres};

use crate::delay;

/// Each engine's defaults, fsync included, but with the cache of a small server and without
/// checkpoints that would fall into one contender's turn and not another's.
const FOR_POSTGRES: &[&str] = &[
    "shared_buffers = 512MB",
    "max_wal_size = 16GB",
    "checkpoint_timeout = 1h",
    // Only shortens the waits before a subscription's workers start.
    "wal_retrieve_retry_interval = 100ms",
];
const FOR_MYSQL: &[&str] = &[
    "innodb-buffer-pool-size=1G",
    "innodb-redo-log-capacity=1G",
    "cte-max-recursion-depth=1000000000",
    "max-allowed-packet=1G",
];
const FOR_MARIADB: &[&str] =
    &["innodb-buffer-pool-size=1G", "innodb-log-file-size=1G", "max-recursive-iterations=1000000000"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Postgres(u32),
    Mysql(Flavor),
}

pub struct Server {
    pub engine: Engine,
    /// Where contenders reach it.
    port: u16,
}

pub enum Engine {
    Postgres(Postgres),
    Mysql(Mysql),
}

impl Engine {
    /// Only a source logs its changes for others to read.
    pub fn start(kind: Kind, is_source: bool) -> Self {
        let with =
            |own: &[&'static str], for_target| [own, if is_source { &[] } else { for_target }].concat();
        match kind {
            Kind::Postgres(version) => {
                Self::Postgres(Postgres::durable(version, &with(FOR_POSTGRES, &["wal_level = replica"])))
            }
            Kind::Mysql(flavor) => {
                let own = if flavor == Flavor::Mysql { FOR_MYSQL } else { FOR_MARIADB };
                Self::Mysql(Mysql::durable(flavor, &with(own, &["skip-log-bin"])))
            }
        }
    }

    fn port(&self) -> u16 {
        match self {
            Self::Postgres(server) => server.port(),
            Self::Mysql(server) => server.port(),
        }
    }
}

impl Server {
    pub fn new(engine: Engine, delay: Duration) -> Self {
        Self {
            port: if delay.is_zero() { engine.port() } else { delay::line_to(engine.port(), delay) },
            engine,
        }
    }

    pub fn postgres(&self) -> &Postgres {
        let Engine::Postgres(server) = &self.engine else { panic!("this contender is PostgreSQL's") };
        server
    }

    /// Only its URL leads through the delay.
    pub fn database(&self) -> Database {
        let mut database = match &self.engine {
            Engine::Postgres(server) => server.database(),
            Engine::Mysql(server) => server.database(),
        };
        database.url =
            database.url.replace(&format!(":{}/", self.engine.port()), &format!(":{}/", self.port));
        database
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// Writes out what earlier work has left in the cache, and gives the server's process.
    pub fn settle(&self) -> u32 {
        match &self.engine {
            Engine::Postgres(server) => {
                server.checkpoint();
                server.process_id()
            }
            Engine::Mysql(server) => {
                let database = server.database();
                let tables = database.text(
                    "SELECT coalesce(group_concat(table_schema, '.', table_name), '') FROM information_schema.tables WHERE table_name = 'wide'",
                );
                if !tables.is_empty() {
                    database.sql(&format!("FLUSH LOCAL TABLES {tables} FOR EXPORT;\nUNLOCK TABLES"));
                }
                server.process_id()
            }
        }
    }
}

pub fn is_postgres(database: &Database) -> bool {
    database.family() == "postgres"
}

/// Each table's number of rows and indexes, and a sum of the hashes of its rows, alike in every engine.
#[derive(Debug, PartialEq)]
pub struct Digest(Vec<(String, String)>);

impl Digest {
    pub fn of(database: &Database) -> Self {
        let digest = |table: String| {
            let schema = if is_postgres(database) { "current_schema()" } else { "database()" };
            let own = format!("table_schema = {schema} AND table_name = '{}'", table.trim_matches('"'));
            let columns = database.rows(&format!(
                "SELECT column_name FROM information_schema.columns WHERE {own} ORDER BY ordinal_position"
            ));
            let columns: Vec<_> = columns.iter().map(|row| row[0].to_string()).collect();
            let hash = format!("left(md5(concat_ws('|', {})), 8)", columns.join(", "));
            let (number, indexes) = if is_postgres(database) {
                (
                    format!("('x' || {hash})::bit(32)::bigint"),
                    format!("count(*) FROM pg_index WHERE indrelid = '{table}'::regclass"),
                )
            } else {
                (
                    format!("CAST(conv({hash}, 16, 10) AS UNSIGNED)"),
                    format!("count(DISTINCT index_name) FROM information_schema.statistics WHERE {own}"),
                )
            };
            let sums = database.text(&format!(
                "SELECT concat_ws(' ', count(*), (SELECT {indexes}), sum({number})) FROM {table}"
            ));
            (table, sums)
        };
        Self(
            database
                .tables()
                .into_iter()
                .filter(|table| !table.starts_with("pglogical."))
                .map(digest)
                .collect(),
        )
    }

    pub fn assert_matches(&self, target: &Database, contender: &str) {
        assert_eq!(&Self::of(target), self, "{contender} left the target (left) unlike the source");
    }
}
