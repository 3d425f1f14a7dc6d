//! A connection on which the server sends its binlog.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{BufReader, Read, Seek, SeekFrom, Take, Write};
use std::time::Duration;

use wakeline_core::{Error, ErrorKind, Result, Stop};

use super::{Event, damaged, kind, spill_error};
use crate::connection::{Address, FULL_PACKET, Fields, Session};
use crate::source::gtid::Gtids;
use crate::source::place::{Coordinates, file_number};

/// The server sends a heartbeat every two seconds.
const SETTINGS: &str = "SET @master_binlog_checksum = 'CRC32', @source_binlog_checksum = 'CRC32',
    @master_heartbeat_period = 2000000000, @source_heartbeat_period = 2000000000, @mariadb_slave_capability = 4";
const LONGEST_SILENCE: Duration = Duration::from_secs(60);
const CHECKSUM: usize = 4;
const DUMP: u8 = 0x12;
const DUMP_BY_GTID: u8 = 0x1e;
const CANNOT_READ_BINLOG: u16 = 1236;

#[derive(Clone, Copy)]
pub enum Start<'a> {
    /// A file's name, and a position in it.
    At(&'a str, u64),
    After(&'a Gtids),
}

pub enum Received<'a> {
    Event(Event<'a>),
    /// The body of a compressed transaction that is too large to be kept in memory.
    Payload(Take<BufReader<File>>),
}

/// How far a dump has got.
#[derive(Clone, Copy, Default)]
pub struct Cursor {
    /// After the last event.
    pub coordinates: Coordinates,
    pub file_begun: u32,
    /// The number of the last file that ended in a crash of the server.
    pub crashed_in: Option<u32>,
    /// Whether the file has yet to end with a rotation or a shutdown.
    is_open: bool,
    /// What a rotation has announced. It holds from the format event that follows.
    next: Coordinates,
    lacks_checksums: bool,
}

pub struct Dump {
    session: Session,
    pub cursor: Cursor,
    silence: Duration,
}

impl Dump {
    /// Returns once the server has accepted `start` and opened its file.
    pub fn open(address: &Address, stop: &Stop, start: Start<'_>) -> Result<Self> {
        Self::with_flags(address, stop, start, [0, 0])
    }

    /// Only opens the file. The server is told not to wait at the binlog's end, so that it lets go at once.
    pub fn peek(address: &Address, stop: &Stop, start: Start<'_>) -> Result<Cursor> {
        Ok(Self::with_flags(address, stop, start, [1, 0])?.cursor)
    }

    fn with_flags(address: &Address, stop: &Stop, start: Start<'_>, flags: [u8; 2]) -> Result<Self> {
        let mut session = Session::open(address, stop)?;
        session.execute(SETTINGS)?;
        request(&mut session, start, flags)?;
        let mut dump = Self { session, cursor: Cursor::default(), silence: Duration::ZERO };
        while dump.cursor.coordinates.file == 0 {
            dump.next()?;
        }
        // A request has only 32 bits for the position.
        while matches!(start, Start::At(_, at) if dump.cursor.coordinates.at < at && at > u32::MAX.into()) {
            dump.next()?;
        }
        Ok(dump)
    }

    /// Whether an event is at hand, without asking the system.
    pub fn has_event(&self) -> bool {
        self.session.wire.buffered().is_some()
    }

    pub fn await_event(&mut self, patience: Duration) -> Result<bool> {
        let arrived = self.session.wire.has_packet(patience)?;
        self.silence = if arrived { Duration::ZERO } else { self.silence + patience };
        if self.silence >= LONGEST_SILENCE {
            return Err(Error::new(ErrorKind::Transient, "the server has sent no heartbeat for a minute"));
        }
        Ok(arrived)
    }

    /// Waits for the next event. The cursor comes with it, since the event borrows the dump.
    #[inline]
    pub fn next(&mut self) -> Result<(Received<'_>, &Cursor)> {
        while !self.has_event() {
            self.await_event(Duration::from_secs(1))?;
        }
        match self.session.wire.buffered().expect("it was awaited") {
            first @ [0, _, _, _, _, kind::PAYLOAD, ..] if first.len() == FULL_PACKET => {
                return Ok((self.spill_payload()?, &self.cursor));
            }
            [0, ..] => {}
            _ => return Err(self.refusal()),
        }
        let event = self.cursor.accept(&self.session.wire.receive()?[1..])?;
        Ok((Received::Event(event), &self.cursor))
    }

    fn refusal(&mut self) -> Error {
        match self.session.packet().map(drop) {
            Ok(()) => Error::new(ErrorKind::Transient, "the server has stopped sending its binlog"),
            Err(error) if self.session.error_code == CANNOT_READ_BINLOG => Error::new(
                ErrorKind::Gap,
                format_args!("the server cannot send its binlog: {}", error.cause()),
            ),
            Err(error) => error,
        }
    }

    fn spill_payload(&mut self) -> Result<Received<'static>> {
        let mut file = tempfile::tempfile().map_err(spill_error)?;
        let (mut checksum, mut size) = (crc32fast::Hasher::new(), 0);
        let mut piece = self.session.wire.receive_piece()?;
        let (Event { size: declared, end, .. }, mut skipped) = (Event::parse(&piece[1..])?, 1);
        loop {
            checksum.update(&piece[skipped..]);
            file.write_all(&piece[skipped..]).map_err(spill_error)?;
            size += piece.len() - std::mem::take(&mut skipped);
            if piece.len() < FULL_PACKET {
                break;
            }
            piece = self.session.wire.receive_piece()?;
        }
        let trailer = self.cursor.verify(size == declared, || checksum.finalize())?;
        self.cursor.advance(end);
        file.seek(SeekFrom::Start(Event::HEADER as u64)).map_err(spill_error)?;
        Ok(Received::Payload(BufReader::new(file).take((size - Event::HEADER - trailer) as u64)))
    }
}

fn request(session: &mut Session, start: Start<'_>, flags: [u8; 2]) -> Result<()> {
    // The server ends any other dump with this id. People choose low ones.
    let server_id = (RandomState::new().hash_one(()) as u32 | 1 << 31).to_le_bytes();
    let (name, at) = match start {
        Start::At(name, at) => (name, u32::try_from(at).unwrap_or(4)),
        Start::After(gtids) if session.version.mariadb => {
            session.execute(&format!("SET @slave_connect_state = '{gtids}', @slave_gtid_strict_mode = 1"))?;
            ("", 4)
        }
        Start::After(gtids) => {
            let (no_name, at, set) = ([0; 4], 4u64.to_le_bytes(), gtids.to_binary());
            let length = (set.len() as u32).to_le_bytes();
            let parts: [&[u8]; _] = [&[DUMP_BY_GTID], &flags, &server_id, &no_name, &at, &length, &set];
            session.wire.command(|packet| packet.extend(parts.concat()));
            return Ok(());
        }
    };
    let parts: [&[u8]; _] = [&[DUMP], &at.to_le_bytes(), &flags, &server_id, name.as_bytes()];
    session.wire.command(|packet| packet.extend(parts.concat()));
    Ok(())
}

impl Cursor {
    #[inline]
    fn accept<'a>(&mut self, bytes: &'a [u8]) -> Result<Event<'a>> {
        const MADE_UP: u16 = 0x20;
        let mut event = Event::parse(bytes)?;
        if event.kind == kind::FORMAT {
            // It names the method for its file, before a checksum that it has in any case.
            self.lacks_checksums = matches!(event.body, [.., 0, _, _, _, _]);
        }
        let trailer = self.verify(event.size == bytes.len(), || crc32fast::hash(bytes))?;
        event.body = &event.body[..event.body.len().saturating_sub(trailer)];
        match event.kind {
            kind::ROTATE => {
                let mut fields = Fields(event.body);
                let at = fields.integer(8)?;
                self.next = Coordinates { file: file_number(&String::from_utf8_lossy(fields.0))?, at };
                self.is_open &= event.flags & MADE_UP != 0;
            }
            // Places stay before it, so that a dump from any of them sees how the file ends.
            kind::STOP => self.is_open = false,
            kind::FORMAT => self.begin_file(&event)?,
            kind::HEARTBEAT | kind::HEARTBEAT_V2 => {}
            _ if event.flags & MADE_UP != 0 => {}
            _ => self.advance(event.end),
        }
        Ok(event)
    }

    /// Gives the length of the checksum. `checksum` is of the whole event, with its own at the end.
    #[inline]
    fn verify(&self, has_its_size: bool, checksum: impl FnOnce() -> u32) -> Result<usize> {
        /// The CRC-32 of any bytes that end in their CRC-32.
        const RESIDUE: u32 = 0x2144_df1c;
        if has_its_size && (self.lacks_checksums || checksum() == RESIDUE) {
            return Ok(if self.lacks_checksums { 0 } else { CHECKSUM });
        }
        Err(damaged(format_args!("an event after {} whose checksum or size is wrong", self.coordinates))
            .with_fix("check the file with mysqlbinlog --verify-binlog-checksum; if it is sound, run again"))
    }

    fn begin_file(&mut self, event: &Event<'_>) -> Result<()> {
        const VERSION_4: [u8; 2] = [4, 0];
        if !event.body.starts_with(&VERSION_4) {
            return Err(damaged("a file in a format that is not known"));
        }
        if self.next.file <= self.coordinates.file {
            return Err(Error::new(ErrorKind::Gap, "the binlog was reset while it was being read"));
        }
        if std::mem::replace(&mut self.is_open, true) {
            self.crashed_in = Some(self.coordinates.file);
        }
        (self.coordinates, self.file_begun) = (self.next, event.seconds);
        self.advance(event.end);
        Ok(())
    }

    #[inline]
    fn advance(&mut self, end: u32) {
        if end != 0 {
            self.coordinates.at += u64::from(end.wrapping_sub(self.coordinates.at as u32));
        }
    }
}
