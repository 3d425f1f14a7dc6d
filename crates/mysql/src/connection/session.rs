//! A connection for SQL.

use wakeline_core::{Error, ErrorKind, Result, Stop};
use xxhash_rust::xxh3::xxh3_128;

use super::error::from_server;
use super::login::log_in;
use super::wire::Wire;
use super::{Address, Done, Field, Fields, Record, Reply, malformed};

/// Fixes the meaning of SQL and the text of values, and lifts the limits that a server may set.
/// Results come in each column's own character set. A reader may be held up by a slow target for long.
const SETTINGS: &str = "SET NAMES utf8mb4; SET character_set_results = NULL, sql_mode = 'NO_ENGINE_SUBSTITUTION',
    time_zone = '+00:00', lc_messages = 'en_US', autocommit = 1, completion_type = 0, sql_quote_show_create = 1,
    sql_select_limit = 18446744073709551615, max_join_size = 18446744073709551615, sql_big_selects = 1,
    sql_safe_updates = 0, sql_auto_is_null = 0, sql_buffer_result = 0, explicit_defaults_for_timestamp = 1,
    lock_wait_timeout = 10, wait_timeout = 2147483, net_read_timeout = 600, net_write_timeout = 86400";
const MYSQL_SETTINGS: &str = "max_execution_time = 0, range_optimizer_max_mem_size = 0";
const MARIADB_SETTINGS: &str =
    "max_statement_time = 0, idle_transaction_timeout = 0, idle_write_transaction_timeout = 0,
    idle_readonly_transaction_timeout = 0, system_versioning_asof = DEFAULT";

const QUERY: u8 = 0x03;
const PREPARE: u8 = 0x16;
const EXECUTE: u8 = 0x17;
const LONG_DATA: u8 = 0x18;
const CLOSE: u8 = 0x19;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Version {
    pub mariadb: bool,
    pub number: (u16, u16, u16),
}

pub struct Session {
    pub wire: Wire,
    pub version: Version,
    /// The server's number for the error in the last packet, or 0.
    pub error_code: u16,
    pub badge: wakeline_net::Badge,
}

impl Session {
    pub fn open(address: &Address, stop: &Stop) -> Result<Self> {
        let (wire, badge) = (log_in(address, stop)?, address.roll.badge());
        let mut session = Self { wire, version: Version::default(), error_code: 0, badge };
        let text = session.value("SELECT CAST(VERSION() AS BINARY) LIMIT 1")?;
        let mut numbers = text.split(['.', '-']).map(|digits| digits.parse().unwrap_or(0));
        let mut next = || numbers.next().unwrap_or(0);
        let version = Version { mariadb: text.contains("MariaDB"), number: (next(), next(), next()) };
        let (oldest, own) =
            if version.mariadb { ((10, 11, 0), MARIADB_SETTINGS) } else { ((8, 0, 0), MYSQL_SETTINGS) };
        if version.number < oldest {
            return Err(too_old(&text));
        }
        session.version = version;
        // The commit ends any transaction that the server's `init_connect` has left open.
        session.execute(&format!("{SETTINGS}, {own}; COMMIT"))?;
        crate::lease::enrol(&mut session, address)?;
        Ok(session)
    }

    pub fn stop(&self) -> &Stop {
        self.wire.stop()
    }

    /// Runs statements that semicolons separate, up to the first that fails.
    pub fn execute(&mut self, sql: &str) -> Result<()> {
        self.query(sql).map(drop)
    }

    /// Runs a statement that the server may refuse.
    pub fn permits(&mut self, sql: &str) -> Result<bool> {
        match self.execute(sql) {
            Err(error) if matches!(error.kind(), ErrorKind::Setup | ErrorKind::Data) => Ok(false),
            outcome => outcome.map(|()| true),
        }
    }

    /// The rows of all the statements.
    pub fn query(&mut self, sql: &str) -> Result<Vec<Record>> {
        self.send(sql);
        self.records()
    }

    pub fn row(&mut self, sql: &str) -> Result<Record> {
        self.query(sql)?.pop().ok_or_else(malformed)
    }

    /// Empty for NULL.
    pub fn value(&mut self, sql: &str) -> Result<String> {
        Ok(self.row(sql)?.text(0).into())
    }

    /// Takes a lock on the whole server that lasts as long as this connection, or gives the id of the connection that has it.
    pub fn try_lock(&mut self, name: &str) -> Result<Result<(), u64>> {
        let name = lock_name(name);
        // A killed Wakeline's connection may take a moment to end.
        let row = self.row(&format!("SELECT GET_LOCK({name}, 2), IS_USED_LOCK({name})"))?;
        Ok(if row.is_true(0) { Ok(()) } else { Err(row.number(1).unwrap_or(0)) })
    }

    pub fn unlock(&mut self, name: &str) -> Result<()> {
        self.execute(&format!("DO RELEASE_LOCK({})", lock_name(name)))
    }

    /// Queues statements, whose answer is for [`records`](Self::records) to read.
    pub fn send(&mut self, sql: &str) {
        self.wire.command(|packet| {
            packet.push(QUERY);
            packet.extend_from_slice(sql.as_bytes());
        });
    }

    pub fn records(&mut self) -> Result<Vec<Record>> {
        let mut records = Vec::new();
        loop {
            let done = match self.reply()? {
                Reply::Done(done) => done,
                Reply::Rows(_) => {
                    while let Some(row) = self.next_row()? {
                        records.push(Record::parse(row)?);
                    }
                    Done::parse(self.wire.last())?
                }
            };
            if !done.more {
                return Ok(records);
            }
        }
    }

    /// Gives the statement's id.
    pub fn prepare(&mut self, sql: &str) -> Result<u32> {
        self.send_prepare(sql);
        self.prepared()
    }

    /// Queues the preparing of a statement, whose id is for [`prepared`](Self::prepared) to read.
    pub fn send_prepare(&mut self, sql: &str) {
        self.wire.command(|packet| {
            packet.push(PREPARE);
            packet.extend_from_slice(sql.as_bytes());
        });
    }

    pub fn prepared(&mut self) -> Result<u32> {
        let mut fields = Fields(self.packet()?);
        let (_, id) = (fields.take(1)?, fields.integer(4)?);
        // Each column and each parameter is described in a packet of its own.
        (0..fields.integer(2)? + fields.integer(2)?).try_for_each(|_| self.packet().map(drop))?;
        Ok(id as u32)
    }

    /// Queues a run of a prepared statement, with the parameters that `write` appends.
    pub fn send_prepared<T>(&mut self, id: u32, write: impl FnOnce(&mut Vec<u8>) -> T) -> T {
        self.wire.command(|packet| {
            packet.push(EXECUTE);
            packet.extend(id.to_le_bytes());
            // No cursor, one run.
            packet.extend([0, 1, 0, 0, 0]);
            write(packet)
        })
    }

    /// Queues a piece of a parameter for the next run, which has no answer.
    pub fn send_long_data(&mut self, id: u32, parameter: u16, piece: &[u8]) {
        self.wire.command(|packet| {
            packet.extend([LONG_DATA].into_iter().chain(id.to_le_bytes()).chain(parameter.to_le_bytes()));
            packet.extend_from_slice(piece);
        });
    }

    /// Queues the end of a prepared statement, which has no answer.
    pub fn close_prepared(&mut self, id: u32) {
        self.wire.command(|packet| packet.extend([CLOSE].into_iter().chain(id.to_le_bytes())));
    }

    /// The next packet, or the error in it.
    #[inline]
    pub fn packet(&mut self) -> Result<&[u8]> {
        self.error_code = 0;
        let packet = self.wire.receive()?;
        if packet.first() != Some(&0xff) {
            return Ok(packet);
        }
        let error;
        (self.error_code, error) = from_server(packet);
        Err(error)
    }

    pub fn reply(&mut self) -> Result<Reply> {
        let count = match self.packet()? {
            done @ [0, ..] => return Done::parse(done).map(Reply::Done),
            count => Fields(count).length()?,
        };
        (0..count).map(|_| Field::parse(self.packet()?)).collect::<Result<_>>().map(Reply::Rows)
    }

    #[inline]
    pub fn next_row(&mut self) -> Result<Option<&[u8]>> {
        // A row starts with this byte only where its first value fills more than a packet.
        Ok(Some(self.packet()?).filter(|packet| packet.first() != Some(&0xfe) || packet.len() >= 0xff_ffff))
    }
}

/// The server's names for locks are short, and ignore case.
pub fn lock_name(name: &str) -> String {
    format!("'wakeline {:032x}'", xxh3_128(name.as_bytes()))
}

pub(super) fn too_old(version: &str) -> Error {
    Error::new(ErrorKind::Setup, format_args!("the server's version, {version}, is too old"))
        .with_fix("upgrade it to MySQL 8.0 or MariaDB 10.11, or later")
}
