//! Throwaway servers, workloads and the conformance suite.
//!
//! Nothing here uses product code: rows are written and read through the databases' own drivers,
//! and Wakeline is only ever run as a program. Helpers panic on failure, as tests want them to.

mod api;
mod beside;
mod browser;
mod compare;
pub mod conformance;
mod database;
mod engine;
pub mod ibm;
mod kafka;
mod kafka_gate;
mod lake;
mod manual;
mod mysql;
#[cfg(feature = "odbc")]
mod odbc;
mod pair;
mod postgres;
mod process;
mod proxy;
mod sqlite;
mod wait;
mod wakeline;
mod watchdog;
mod workload;

pub use api::{Api, Reply};
pub use beside::beside;
pub use browser::Browser;
pub use compare::{assert_equal, difference};
pub use database::{Cell, Database, Row, Session, SqlError};
pub use engine::{Engine, Route};
pub use fastrand::Rng;
pub use kafka::{Kafka, KafkaMessage, KafkaRequest, KafkaResponse};
pub use kafka_gate::KafkaGate;
pub use lake::{DuckDb, S3};
pub use manual::{Block, Guide, Page, python_with_jsonschema, repository};
pub use mysql::{Flavor, Mysql};
#[cfg(feature = "odbc")]
pub use odbc::odbc;
pub use pair::Pair;
pub use postgres::{Authority, Postgres, Shutdown};
pub use process::{Outcome, Process, Signal};
pub use proxy::{End, Proxy};
pub use serde_json::{Value as Json, json};
pub use sqlite::{sqlite, sqlite_at};
pub use wait::wait_until;
pub use wakeline::Wakeline;
pub use workload::{Pgbench, RandomWorkload};
