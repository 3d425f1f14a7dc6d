//! From events to transactions. The input is a byte that is odd for MariaDB, and then events. Each is
//! its kind, a byte of length, and its body.

use std::io::Read;
use std::sync::{Arc, LazyLock};

use wakeline_core::contract::{ChangeSink, Codec};
use wakeline_core::{Cell, Change, Context, Micros, Offset, Position, Result};

use super::{access, json, query};
use crate::MysqlCodec;
use crate::source::access::Access;
use crate::source::binlog::{Cursor, Event, kind};
use crate::source::gtid::Gtids;
use crate::source::place::Place;
use crate::source::reader::Reader;

/// A declaration; the type, its details and further topics in a table map; and a value.
type Sample = (&'static str, u8, &'static [u8], &'static [u8], &'static [u8]);

const UNICODE: &[u8] = b"\x03\x01\x2d";
const SAMPLES: [Sample; 22] = [
    ("int", 3, b"", b"", b"\xff\xff\xff\x7f"),
    ("bigint unsigned", 8, b"", b"\x01\x01\x80", b"\xff\xff\xff\xff\xff\xff\xff\xff"),
    ("float", 4, b"\x04", b"", b"\0\0\xc0\x3f"),
    ("double", 5, b"\x08", b"", b"\0\0\0\0\0\0\xf8\x3f"),
    ("decimal(12,2)", 246, b"\x0c\x02", b"", b"\x81\0\0\0\x02\x03"),
    ("bit(10)", 16, b"\x02\x01", b"", b"\x01\x02"),
    ("year", 13, b"", b"", b"\x7c"),
    ("date", 10, b"", b"", b"\x21\xd0\x0f"),
    ("time(3)", 19, b"\x03", b"", b"\x80\x10\0\0\x0a"),
    ("time(2)", 11, b"", b"", b"\x12\x34\x56\x78"),
    ("datetime(6)", 18, b"\x06", b"", b"\x99\xb2\x42\0\0\0\0\x01"),
    ("datetime(3)", 12, b"", b"", b"\0\x42\0\0\0\0\0"),
    ("timestamp(1)", 17, b"\x01", b"", b"\x65\0\0\0\x0a"),
    ("varchar(100)", 15, b"\x90\x01", UNICODE, b"\x02\0ab"),
    ("char(3) character set sjis", 254, b"\xfe\x06", b"\x02\x01\x0d", b"\x02\x82\xa0"),
    ("binary(4)", 254, b"\xfe\x04", b"", b"\x01a"),
    ("text", 140, b"\x02", UNICODE, b"\x03\0\0ab"),
    ("enum('a','b')", 254, b"\xf7\x01", b"\x0b\x01\x2d\x06\x05\x02\x01a\x01b", b"\x02"),
    ("set('a','b')", 254, b"\xf8\x01", b"\x0a\x01\x2d\x05\x05\x02\x01a\x01b", b"\x03"),
    ("uuid", 254, b"\xfe\x10", b"", b"\x02\x12\x34"),
    ("inet6", 254, b"\xfe\x10", b"", b"\x04\x20\x01\x0d\xb8"),
    ("json", 245, b"\x01", b"", b"\x08\x02\x01\0\x07\0\x05\x07\0"),
];

fn event(kind: u8, body: &[u8]) -> Vec<u8> {
    [&[kind, body.len().try_into().unwrap()], body].concat()
}

pub fn seeds() -> Vec<Vec<u8>> {
    let said = |text: &str| event(kind::QUERY, &query(0, 45, text.as_bytes()));
    let gtid = |number: u64| event(kind::GTID, &[&[0; 17][..], &number.to_le_bytes(), &[0; 24]].concat());
    let (begin, commit) = ([vec![0], gtid(1), said("BEGIN")].concat(), event(kind::COMMIT, &[0; 8]));
    let map = |at: usize| {
        let (_, kind, details, topics, _) = SAMPLES[at];
        let start = [1, b'd', 0, 1, b'a' + at as u8, 0, 1, kind, details.len() as u8];
        event(kind::TABLE_MAP, &[&[0; 8][..], &start, details, b"\x01\x04\x02\x01v", topics].concat())
    };
    let rows = |kind, rest: &[&[u8]]| event(kind, &[&[0; 8][..], &[2, 0, 1, 1], &rest.concat()].concat());
    let changes = |at: usize| {
        let row = [&[0], SAMPLES[at].4].concat();
        [map(at), rows(30, &[&row]), rows(31, &[&[1], &row, &[1]]), rows(32, &[&row])].concat()
    };
    let mut deflated = vec![0x81, 5];
    flate2::read::ZlibEncoder::new(&[0; 5][..], Default::default()).read_to_end(&mut deflated).unwrap();
    let payload = |events: &[Vec<u8>]| {
        let whole = events.iter().flat_map(|event| {
            let size = (Event::HEADER as u32 + u32::from(event[1])).to_le_bytes();
            [&[0; 4][..], &event[..1], &[0; 4], &size, &[0; 6], &event[2..]].concat()
        });
        event(kind::PAYLOAD, &[b"\x02\x03\xfc\xff\0\0", &Vec::from_iter(whole)[..]].concat())
    };
    let tagged =
        event(kind::TAGGED_GTID, &[&[2, 0, 0, 2][..], &[2; 16], b"\x04\x04\x06\x02t\x0c\x02"].concat());
    let (mariadb, last) = (event(kind::MARIADB_GTID, &[1; 13]), SAMPLES.len() - 1);
    let edits = [&[json::EDITS[0].len() as u8], json::EDITS[0]].concat();
    let transactions = [
        vec![
            begin.clone(),
            said("SAVEPOINT `s`"),
            changes(0),
            said("ROLLBACK TO `s`"),
            changes(1),
            said("COMMIT"),
        ],
        vec![vec![0], tagged, said("XA START x'',x'',0"), changes(0), event(kind::XA_PREPARE, &[0; 13])]
            .into_iter()
            .chain([gtid(2), said("XA COMMIT x'',x'',0")])
            .collect(),
        vec![
            begin.clone(),
            payload(&[map(0), rows(30, &[&[0; 5]]), commit.clone()]),
            gtid(2),
            said("TRUNCATE a"),
        ],
        vec![vec![1], mariadb, said("BEGIN"), map(0), rows(169, &[&deflated]), commit.clone()],
        vec![
            begin.clone(),
            map(last),
            rows(39, &[&[1, 0], SAMPLES[last].4, &[1, 1, 0], &edits]),
            commit.clone(),
        ],
    ];
    let typed = (0..SAMPLES.len()).map(|at| vec![begin.clone(), changes(at), commit.clone()]);
    typed.chain(transactions).map(|events| events.concat()).collect()
}

pub fn run(mut input: &[u8]) -> bool {
    static ACCESS: LazyLock<[Arc<Access>; 2]> =
        LazyLock::new(|| [false, true].map(|mariadb| access(SAMPLES.iter().map(|it| it.0), mariadb)));
    let access = &ACCESS[input.split_off_first().map_or(0, |&flavor| usize::from(flavor & 1))];
    let mut reader = Reader::new(access.clone(), Place { gtids: Some(Gtids::default()), ..Place::default() });
    let mut sink = Checked { access, changes: 0, commits: 0 };
    while let Some(&[kind, length]) = input.split_off(..2)
        && let Some(body) = input.split_off(..usize::from(length))
    {
        let event = Event { seconds: 0, kind, server: 1, size: body.len(), end: 0, flags: 0, body };
        let outcome = match kind {
            kind::PAYLOAD => reader.unpack(body, &Cursor::default(), &mut sink),
            _ => reader.handle(&event, &Cursor::default(), &mut sink),
        };
        if outcome.is_err() {
            return false;
        }
    }
    sink.changes > 0 && sink.commits > 0
}

/// Holds changes and positions to what the engine relies on.
struct Checked<'a> {
    access: &'a Access,
    changes: usize,
    commits: usize,
}

impl ChangeSink for Checked<'_> {
    fn change(&mut self, table: usize, change: Change<'_>) -> Result<()> {
        for row in change.before().into_iter().chain(change.after()) {
            assert!(row.cells().count() == 1 && row.is_whole());
            if let Cell::Value(bytes) = row.cell(0) {
                drop(MysqlCodec.decode(&self.access.tables.all[table].layout.columns[0], bytes));
            }
        }
        self.changes += 1;
        Ok(())
    }

    fn commit(&mut self, offset: Offset, proof: &[u8], _: Micros) -> Result<()> {
        Place::of(&Position { offset, proof: proof.into() }).expect("a position reads back");
        self.commits += 1;
        Ok(())
    }

    fn context(&mut self, _: Context<'_>) -> Result<()> {
        Ok(())
    }

    fn truncate(&mut self, _: &[usize]) -> Result<()> {
        Ok(())
    }

    fn interruption(&mut self, _: usize, _: &str) -> Result<()> {
        Ok(())
    }

    fn rollback(&mut self) -> Result<()> {
        Ok(())
    }
}
