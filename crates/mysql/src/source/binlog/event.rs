//! The layouts of events, other than those that hold rows.

use wakeline_core::{Micros, Result};

use super::damaged;
use crate::connection::Fields;
use crate::source::gtid::{Author, DomainPlace, Gtid};

/// The types of events. Those from 160 on are MariaDB's.
pub mod kind {
    pub const QUERY: u8 = 2;
    pub const STOP: u8 = 3;
    pub const ROTATE: u8 = 4;
    pub const FORMAT: u8 = 15;
    pub const COMMIT: u8 = 16;
    pub const LOAD_QUERY: u8 = 18;
    pub const TABLE_MAP: u8 = 19;
    pub const INCIDENT: u8 = 26;
    pub const HEARTBEAT: u8 = 27;
    pub const GTID: u8 = 33;
    pub const ANONYMOUS_GTID: u8 = 34;
    pub const XA_PREPARE: u8 = 38;
    pub const PAYLOAD: u8 = 40;
    pub const HEARTBEAT_V2: u8 = 41;
    pub const TAGGED_GTID: u8 = 42;
    pub const MARIADB_GTID: u8 = 162;
    pub const COMPRESSED_QUERY: u8 = 165;

    /// Whether such an event changes no rows and bounds no transaction.
    pub fn is_inert(kind: u8) -> bool {
        match kind {
            STOP | ROTATE | FORMAT | HEARTBEAT | HEARTBEAT_V2 => true,
            // Variables and file contents for a statement that follows.
            5 | 9 | 11 | 13 | 14 | 17 => true,
            // Comments, such as the statement that made some rows.
            28 | 29 | 160 => true,
            // Lists of earlier GTIDs, group membership, checkpoints, the start of encryption.
            35 | 36 | 37 | 161 | 163 | 164 => true,
            _ => false,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Event<'a> {
    pub seconds: u32,
    pub kind: u8,
    pub server: u32,
    /// With header and checksum.
    pub size: usize,
    /// The low 32 bits of the position after it; 0 for one that is not from that place in the file.
    pub end: u32,
    pub flags: u16,
    pub body: &'a [u8],
}

impl<'a> Event<'a> {
    pub const HEADER: usize = 19;

    /// The body is whatever follows the header.
    #[inline]
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        let mut fields = Fields(bytes);
        Ok(Self {
            seconds: fields.integer(4)? as u32,
            kind: fields.integer(1)? as u8,
            server: fields.integer(4)? as u32,
            size: fields.integer(4)? as usize,
            end: fields.integer(4)? as u32,
            flags: fields.integer(2)? as u16,
            body: fields.0,
        })
    }

    /// Whether a statement used a temporary table, which may hide a table of its name.
    pub fn used_temporary_table(&self) -> bool {
        self.flags & 4 != 0
    }
}

/// What starts each transaction.
pub struct Begin {
    pub gtid: Option<Gtid>,
    pub server: u32,
    pub time: Micros,
    /// Whether it ends with its first statement, unless that is a `BEGIN`.
    pub stands_alone: bool,
    pub is_xa: bool,
}

impl Begin {
    pub fn parse(event: &Event<'_>) -> Result<Self> {
        let mut fields = Fields(event.body);
        let (gtid, micros) = match event.kind {
            kind::MARIADB_GTID => {
                let (number, domain, flags) =
                    (fields.integer(8)?, fields.integer(4)? as u32, fields.integer(1)?);
                return Ok(Self {
                    gtid: Some(Gtid::Mariadb(DomainPlace { domain, server: event.server, number })),
                    server: event.server,
                    time: Micros(i64::from(event.seconds) * 1_000_000),
                    stands_alone: flags & 1 != 0,
                    is_xa: flags & 64 != 0,
                });
            }
            kind::TAGGED_GTID => tagged(fields)?,
            _ => {
                let (_flags, uuid) = (fields.take(1)?, fields.take(16)?.try_into().expect("16 were taken"));
                let (number, _logical_clock) = (fields.integer(8)?, fields.take(17)?);
                // The top bit says whether another server's time follows.
                (Gtid::Mysql(Author { uuid, tag: String::new() }, number), fields.integer(7)? & !(1 << 55))
            }
        };
        let gtid = (event.kind != kind::ANONYMOUS_GTID).then_some(gtid);
        Ok(Self { gtid, server: event.server, time: Micros(micros as i64), stands_alone: true, is_xa: false })
    }
}

/// A GTID with a tag, and its time. After a version, a size and a count, each field follows its number.
fn tagged(mut fields: Fields<'_>) -> Result<(Gtid, u64)> {
    let (version, _, _) = (variable(&mut fields)?, variable(&mut fields)?, variable(&mut fields)?);
    if version != 1 {
        return Err(damaged(format_args!("a tagged GTID in the unknown format {version}")));
    }
    let (mut author, mut number) = (Author { uuid: [0; 16], tag: String::new() }, 0);
    loop {
        match variable(&mut fields)? {
            1 => {
                for byte in &mut author.uuid {
                    *byte = variable(&mut fields)? as u8;
                }
            }
            // The lowest bit is a sign.
            2 => number = variable(&mut fields)? >> 1,
            3 => {
                let length = variable(&mut fields)? as usize;
                author.tag = String::from_utf8_lossy(fields.take(length)?).into();
            }
            6 => return Ok((Gtid::Mysql(author, number), variable(&mut fields)?)),
            _ => drop(variable(&mut fields)?),
        }
    }
}

/// An integer with one more byte for each of its lowest bits that is set.
fn variable(fields: &mut Fields<'_>) -> Result<u64> {
    match fields.0.first().map_or(0, |first| first.trailing_ones() as usize) {
        8 => fields.take(1).and_then(|_| fields.integer(8)),
        more => Ok(fields.integer(more + 1)? >> (more + 1)),
    }
}

/// A statement.
pub struct Query<'a> {
    pub database: &'a [u8],
    /// In the client's character set, and compressed in a compressed event.
    pub text: &'a [u8],
    variables: &'a [u8],
}

impl<'a> Query<'a> {
    pub fn parse(event: &Event<'a>) -> Result<Self> {
        let mut fields = Fields(event.body);
        let (_thread_and_duration, database) = (fields.take(8)?, fields.integer(1)? as usize);
        let (_error, variables) = (fields.take(2)?, fields.integer(2)? as usize);
        if event.kind == kind::LOAD_QUERY {
            fields.take(13)?;
        }
        let (variables, database, _) = (fields.take(variables)?, fields.take(database)?, fields.take(1)?);
        Ok(Self { database, text: fields.0, variables })
    }

    /// The session's `sql_mode`, and the collation of its client. Both come before all that is not known here.
    pub fn settings(&self) -> Result<(u64, Option<u16>)> {
        let (mut fields, mut sql_mode) = (Fields(self.variables), 0);
        while !fields.0.is_empty() {
            match fields.integer(1)? {
                0 | 3 => drop(fields.take(4)?),
                1 => sql_mode = fields.integer(8)?,
                4 => return Ok((sql_mode, Some(fields.integer(2)? as u16))),
                6 => drop(fields.bytes()?),
                _ => break,
            }
        }
        Ok((sql_mode, None))
    }
}

/// What ends the work of an XA transaction.
pub struct Prepare {
    /// Whether it commits at once.
    pub one_phase: bool,
    /// As the server spells it in the `XA COMMIT` that it logs, in lower case.
    pub xid: String,
}

impl Prepare {
    pub fn parse(event: &Event<'_>) -> Result<Self> {
        let mut fields = Fields(event.body);
        let (one_phase, format) = (fields.integer(1)? != 0, fields.integer(4)?);
        let (global, branch) = (fields.integer(4)? as usize, fields.integer(4)? as usize);
        let (global, branch) = (hex::encode(fields.take(global)?), hex::encode(fields.take(branch)?));
        Ok(Self { one_phase, xid: format!("x'{global}',x'{branch}',{format}") })
    }
}
