//! The fuzz target for segments. Random bytes would never pass a checksum, so the input gives each
//! frame's fields and payload, and the checksums are added.
//!
//! The input is the header's JSON and a line feed, then frames. Each is a byte of length, four of
//! [`Contents`], one of its sync mark, one that says where to damage it, and the payload.

use std::io;
use std::sync::Arc;

use crc32c::crc32c;
use parking_lot::Mutex;
use wakeline_core::ibm::Lsn;
use wakeline_core::{Change, Context, Micros, Offset, Registration, Result, Row};

use crate::disk::{Access, Disk, DiskFile, Folder};
use crate::frame::{Contents, Head, Place};
use crate::record::{Commit, Record};
use crate::segment::{Header, Name, header_bytes};
use crate::{Batch, Checkpoint, Entry, Limit, Log, Origin};

pub fn seeds() -> Vec<Vec<u8>> {
    let origin = Origin { history: "h".into(), epoch: 0 };
    let header = serde_json::to_vec(&Header { origin, start: Checkpoint::default(), salt: 7 }).unwrap();
    let registration = serde_json::to_vec(&Registration::default()).unwrap();
    let context = |offset| Context { offset: Offset(offset), origin: "o", ..Context::default() };
    let commit = |counter, offset| {
        Record::Commit(Commit { counter, offset: Offset(offset), time: Micros(1), proof: b"p" })
    };
    let row = Row(b"\0\0\0\x01a");
    let frames: [&[Record<'_>]; 3] = [
        &[
            Record::Context(context(1)),
            Record::Registration(&registration),
            Record::Change(0, Change::Insert { new: row }),
        ],
        &[
            Record::Resume(context(1)),
            Record::Change(0, Change::Update { old: Some(row), new: row }),
            commit(1, 2),
        ],
        &[
            Record::Context(Context { intent: Some(Lsn(9)), server: 1, author: "0-1-", ..context(3) }),
            Record::Change(0, Change::Delete { old: row }),
            Record::Truncate(&[[0; 4]]),
            Record::Interruption(0, "why"),
            commit(2, 4),
        ],
    ];
    let mut seed = [&header[..], b"\n"].concat();
    for records in frames {
        let (mut payload, mut contents) = (Vec::new(), [0; 4]);
        for record in records {
            match record {
                Record::Change(..) => contents[0] += 1,
                Record::Registration(_) => contents[1] += 1,
                Record::Commit(_) => (contents[2], contents[3]) = (1, payload.len() as u8),
                _ => {}
            }
            record.append_to(&mut payload);
        }
        seed.extend([&[payload.len() as u8][..], &contents, &[0, 0], &payload].concat());
    }
    vec![seed]
}

pub fn run(input: &[u8]) -> bool {
    let Some(end) = input.iter().position(|&byte| byte == b'\n') else { return false };
    let (json, mut frames) = (&input[..end], &input[end + 1..]);
    let Ok(Header { start, salt, .. }) = serde_json::from_slice(json) else { return false };
    let mut file = header_bytes(json);
    let mut place = Place { at: file.len() as u64, link: 0 };
    while let Some(&[length, a, b, c, d, synced, harm]) = frames.split_off(..7)
        && let Some(payload) = frames.split_off(..usize::from(length))
    {
        records_read_back(payload);
        let [changes, registrations, commits, last_commit] = [a, b, c, d].map(|it| it as i8 as u32);
        let head = Head {
            contents: Contents { changes, registrations, commits, last_commit },
            synced: 8 * u64::from(synced),
            length: length.into(),
            payload_crc: crc32c(payload),
            link: place.link,
        };
        let (bytes, next) = head.encode(salt, place.at);
        let mut frame = [&bytes, payload].concat();
        frame.get_mut(usize::from(harm)).filter(|_| harm > 0).into_iter().for_each(|byte| *byte ^= 1);
        file.extend(frame);
        place = next;
    }
    file.extend(frames);
    let name = Name { first: start.sequence.counter.wrapping_add(1), last: None };
    read(&Memory { name: name.to_string(), bytes: Arc::new(file.into()) }).is_ok_and(|changes| changes > 0)
}

fn records_read_back(mut payload: &[u8]) {
    let written = |record: Record<'_>| {
        let mut bytes = Vec::new();
        record.append_to(&mut bytes);
        bytes
    };
    while let Some(bytes) = Record::take(&mut payload).map(written) {
        assert_eq!(Record::take(&mut &bytes[..]).map(written).as_ref(), Some(&bytes));
    }
}

/// Counts the changes.
fn read(memory: &Memory) -> Result<usize> {
    let open = || Log::open_in(Folder { path: "log".into(), disk: Box::new(memory.clone()) });
    let (log, _) = open()?.expect("there is a segment");
    let (again, _) = open().expect("a mended log opens").expect("there is a segment");
    assert_eq!(again.tail(), log.tail());

    let (start, mut batch, mut changes) = (log.start().offset, Batch::default(), 0);
    for (skipped, bytes) in [(0, usize::MAX), (0, 1), (1, 100), (3, 100)] {
        let mut reader = log.reader(Offset(start.0.saturating_add(skipped)))?;
        while reader.read(&mut batch, Limit { bytes, changes: usize::MAX })? {
            for entry in batch.entries() {
                changes += usize::from(matches!(entry?, Entry::Change(..)));
            }
        }
        assert_eq!(*reader.passed(), log.tail());
    }
    Ok(changes)
}

/// A folder with one file, and that file.
#[derive(Clone)]
struct Memory {
    name: String,
    bytes: Arc<Mutex<Vec<u8>>>,
}

impl Disk for Memory {
    fn make(&self) -> io::Result<()> {
        Ok(())
    }

    fn list(&self) -> io::Result<Vec<String>> {
        Ok(vec![self.name.clone()])
    }

    fn open(&self, _: &str, _: Access) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new(self.clone()))
    }

    fn rename(&self, _: &str, _: &str) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    fn remove(&self, _: &str) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }

    fn random(&self) -> u32 {
        0
    }
}

impl DiskFile for Memory {
    fn length(&self) -> io::Result<u64> {
        Ok(self.bytes.lock().len() as u64)
    }

    fn read(&self, at: u64, bytes: &mut [u8]) -> io::Result<()> {
        io::Read::read_exact(&mut self.bytes.lock().get(at as usize..).unwrap_or_default(), bytes)
    }

    fn write(&self, at: u64, bytes: &[u8]) -> io::Result<()> {
        let mut file = self.bytes.lock();
        let mut cursor = io::Cursor::new(&mut *file);
        cursor.set_position(at);
        io::Write::write_all(&mut cursor, bytes)
    }

    fn cut(&self, length: u64) -> io::Result<()> {
        self.bytes.lock().truncate(length as usize);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }
}

#[test]
fn counts_that_would_overflow_are_refused() {
    let seed = seeds().remove(0);
    let (header, frames) = seed.split_at(seed.iter().position(|&byte| byte == b'\n').unwrap() + 1);
    for counter in [u64::MAX, u64::MAX - 1] {
        let header =
            str::from_utf8(header).unwrap().replace("\"counter\":0", &format!("\"counter\":{counter}"));
        assert!(!run(&[header.as_bytes(), &[0, 0, 0, 2, 0, 0, 0], frames].concat()));
    }
    assert!(!run(&[header, &[0, 0, 0xff, 0, 0, 0, 0], frames].concat()));
}

#[test]
fn the_seeds_are_read() {
    assert!(seeds().iter().all(|seed| run(seed)));
}
