//! A connection whose messages are read where they arrived: simple commands, and the copies that
//! carry changes and rows. The SQL driver has no replication mode, and spends more on handing over
//! each row of a copy than Wakeline spends on the row.

use std::time::Duration;

use bytes::{Buf, BytesMut};
use fallible_iterator::FallibleIterator;
use postgres_protocol::message::backend::{ErrorResponseBody, Message};
use postgres_protocol::message::frontend;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use wakeline_core::{Error, ErrorKind, Result, Stop};
use wakeline_net::Badge;

use super::error::{from_server, lost, was_permitted};
use super::socket::{Socket, log_in};
use super::{Address, Driver, SETTINGS, WATCH_CLIENT};
use crate::lease::marking;

const READ_BYTES: usize = 1 << 20;
const HEADER_BYTES: usize = 5;
const COPY_BOTH_RESPONSE: u8 = b'W';

pub struct Wire {
    socket: Socket,
    driver: Driver,
    received: BytesMut,
    _badge: Badge,
}

impl Wire {
    pub fn for_replication(address: &Address, stop: &Stop) -> Result<Self> {
        Self::open(address, stop, true)
    }

    pub fn for_sql(address: &Address, stop: &Stop) -> Result<Self> {
        let mut wire = Self::open(address, stop, false)?;
        if !was_permitted(wire.value(WATCH_CLIENT))? {
            wire.answer(|| {})?;
        }
        Ok(wire)
    }

    fn open(address: &Address, stop: &Stop, replication: bool) -> Result<Self> {
        let driver = Driver::new(stop)?;
        let mut socket = driver.run(Socket::open(address, replication))?;
        drop(driver.run(log_in(&mut socket, address))?);
        let (_badge, marking) = marking(address);
        let mut connection = Self { socket, driver, received: BytesMut::new(), _badge };
        // Without a search path, values such as `regclass` name their schema.
        connection
            .command(&format!("SET search_path = ''; SET lock_timeout = 0; {marking}{SETTINGS}"), || {})?;
        Ok(connection)
    }

    /// Sends a command, and leaves its answer to [`drain`](Self::drain).
    pub fn request(&mut self, text: &str) -> Result<()> {
        let mut message = BytesMut::new();
        frontend::query(text, &mut message).map_err(garbled)?;
        self.write(&message)
    }

    /// The first field of a query's last row; empty if there is none.
    pub fn value(&mut self, query: &str) -> Result<String> {
        Ok(self.command(query, || {})?.into_iter().next().unwrap_or_default())
    }

    /// Runs a command until it is done or starts streaming, and returns its last row.
    /// Calls `slow` for each five seconds of silence.
    pub fn command(&mut self, text: &str, slow: impl Fn()) -> Result<Vec<String>> {
        self.request(text)?;
        self.answer(slow)
    }

    fn answer(&mut self, slow: impl Fn()) -> Result<Vec<String>> {
        let mut row = Vec::new();
        loop {
            while self.complete_message().is_none() {
                if !self.receive(Duration::from_secs(5))? {
                    slow();
                }
            }
            if let Some((COPY_BOTH_RESPONSE, length)) = self.complete_message() {
                self.received.advance(length);
                return Ok(row);
            }
            match self.control_message()? {
                Message::DataRow(body) => {
                    let text = |range: Option<_>| {
                        String::from_utf8_lossy(&body.buffer()[range.unwrap_or(0..0)]).into_owned()
                    };
                    row = body.ranges().map(|range| Ok(text(range))).collect().map_err(garbled)?;
                }
                Message::ReadyForQuery(_) => return Ok(row),
                _ => {}
            }
        }
    }

    /// Reads what has arrived, waiting up to `patience`. Returns whether anything came.
    pub fn receive(&mut self, patience: Duration) -> Result<bool> {
        if self.received.is_empty() && self.received.try_reclaim(8 * READ_BYTES) {
            // Gives back the room that one huge row needed.
            self.received = BytesMut::new();
        }
        self.received.reserve(READ_BYTES);
        let read =
            async { Ok(tokio::time::timeout(patience, self.socket.read_buf(&mut self.received)).await) };
        match self.driver.run(read)? {
            Ok(Ok(0)) => Err(lost("the server closed it")),
            Ok(outcome) => outcome.map(|_| true).map_err(lost),
            Err(_) => Ok(false),
        }
    }

    /// Hands `take` each complete piece of a copy that has been received. Returns whether the command is done.
    #[inline]
    pub fn drain(&mut self, mut take: impl FnMut(&[u8]) -> Result<()>) -> Result<bool> {
        while let Some((tag, length)) = self.complete_message() {
            if tag == b'd' {
                take(&self.received[HEADER_BYTES..length])?;
                self.received.advance(length);
            } else if let Message::ReadyForQuery(_) = self.control_message()? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub fn send(&mut self, payload: &[u8]) -> Result<()> {
        let mut message = BytesMut::new();
        frontend::CopyData::new(payload).map_err(garbled)?.write(&mut message);
        self.write(&message)
    }

    /// Waits a little for the server to hang up: by then it has read all that was sent and freed its slot.
    pub fn close(mut self) -> Result<()> {
        let mut message = BytesMut::new();
        frontend::terminate(&mut message);
        self.write(&message)?;
        let hang_up = async { tokio::io::copy(&mut self.socket, &mut tokio::io::sink()).await };
        let _ = self
            .driver
            .runtime
            .block_on(async { tokio::time::timeout(Duration::from_secs(2), hang_up).await });
        Ok(())
    }

    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.driver.run(async {
            self.socket.write_all(bytes).await.map_err(lost)?;
            self.socket.flush().await.map_err(lost)
        })
    }

    /// The tag and whole length of the next message, once all of it has arrived.
    #[inline]
    fn complete_message(&self) -> Option<(u8, usize)> {
        let &[tag, length @ ..] = self.received.first_chunk::<HEADER_BYTES>()?;
        let length = (u32::from_be_bytes(length) as usize + 1).max(HEADER_BYTES);
        (self.received.len() >= length).then_some((tag, length))
    }

    fn control_message(&mut self) -> Result<Message> {
        match Message::parse(&mut self.received).map_err(garbled)? {
            Some(Message::ErrorResponse(body)) => Err(server_error(&body)),
            message => message.ok_or_else(|| garbled("a message ends early")),
        }
    }
}

fn server_error(body: &ErrorResponseBody) -> Error {
    let field = |kind: u8| {
        let found = body.fields().find(|field| Ok(field.type_() == kind)).ok()??;
        Some(String::from_utf8_lossy(found.value_bytes()).into_owned())
    };
    let [sqlstate, message] = [b'C', b'M'].map(|kind| field(kind).unwrap_or_default());
    from_server(&sqlstate, &message, field(b'D').as_deref(), field(b'H').as_deref())
}

fn garbled(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Damage, format_args!("the replication protocol was broken: {cause}"))
}
