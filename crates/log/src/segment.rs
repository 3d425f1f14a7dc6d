//! Segment files: their names and their headers.

use std::fmt;

use crc32c::crc32c;
use serde::{Deserialize, Serialize};
use wakeline_core::{Error, ErrorKind, Result};

use crate::disk::{Access, File, Folder};
use crate::frame::Frames;
use crate::{Checkpoint, Origin};

const MAGIC: &[u8; 8] = b"WAKELOG\n";
const FORMAT_VERSION: u32 = 1;
/// The magic, the version and the length of the JSON.
const PREFIX_BYTES: usize = 16;
const MAX_JSON_BYTES: usize = 16 << 20;
/// A segment has this name until its header is durable. One left by a crash is overwritten.
const DRAFT: &str = "next.tmp";

/// The counters of a segment's first and, once it is closed, last commit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Name {
    pub first: u64,
    pub last: Option<u64>,
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.last {
            Some(last) => write!(f, "{:020}-{last:020}.log", self.first),
            None => write!(f, "{:020}.open", self.first),
        }
    }
}

impl Name {
    /// The folder's segments, oldest first.
    pub fn list(folder: &Folder) -> Result<Vec<Self>> {
        let mut names: Vec<Self> = folder.list()?.iter().filter_map(|name| Self::parse(name)).collect();
        names.sort();
        Ok(names)
    }

    fn parse(text: &str) -> Option<Self> {
        let first = text.get(..20)?.parse().ok()?;
        let name = Self { first, last: text.get(21..41).and_then(|digits| digits.parse().ok()) };
        (name.to_string() == text).then_some(name)
    }

    /// Gives an open segment the name of a closed one. Recovery does so again if a crash undoes it.
    pub fn close(self, folder: &Folder, last: u64) -> Result<Self> {
        let closed = Self { last: Some(last), ..self };
        folder.rename(&self.to_string(), &closed.to_string())?;
        Ok(closed)
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Header {
    pub origin: Origin,
    /// The commit before the segment's first.
    pub start: Checkpoint,
    /// A random number that starts each of the segment's frames.
    pub salt: u32,
}

/// What the log keeps in memory about a segment.
#[derive(Clone)]
pub(crate) struct Segment {
    pub name: Name,
    pub start: Checkpoint,
    /// Where its last published commit ends.
    pub length: u64,
}

/// Durably makes the empty segment that follows `start`.
pub(crate) fn create(folder: &Folder, origin: &Origin, start: &Checkpoint) -> Result<(Segment, Frames)> {
    let name = Name { first: start.sequence.counter + 1, last: None };
    // Odd, so that a run of zeros never looks like the start of a frame.
    let salt = folder.disk.random() | 1;
    let header = Header { origin: origin.clone(), start: start.clone(), salt };
    let json = serde_json::to_vec(&header).expect("a header is plain data");
    if json.len() > MAX_JSON_BYTES {
        return Err(Error::new(ErrorKind::Data, "the source's position is too large for the change log"));
    }
    let bytes = header_bytes(&json);

    let mut file = folder.open(DRAFT, Access::Create)?;
    file.write(0, &bytes)?;
    file.sync()?;
    folder.rename(DRAFT, &name.to_string())?;
    folder.sync()?;
    file.path.set_file_name(name.to_string());
    let length = bytes.len() as u64;
    Ok((Segment { name, start: header.start, length }, Frames::new(file, salt, length)))
}

pub(crate) fn header_bytes(json: &[u8]) -> Vec<u8> {
    let length = json.len() as u32;
    let mut bytes = [MAGIC.as_slice(), &FORMAT_VERSION.to_le_bytes(), &length.to_le_bytes(), json].concat();
    bytes.extend(crc32c(&bytes).to_le_bytes());
    bytes
}

pub(crate) fn open(folder: &Folder, name: Name, access: Access) -> Result<(Header, Frames)> {
    let file = folder.open(&name.to_string(), access)?;
    let (header, length) = read_header(&file)?;
    if name.first > u64::MAX / 2 || name.first.checked_sub(1) != Some(header.start.sequence.counter) {
        return Err(file.damage(0, "the file's name does not match its header"));
    }
    let frames = Frames::new(file, header.salt, length);
    Ok((header, frames))
}

fn read_header(file: &File) -> Result<(Header, u64)> {
    let word = |bytes: &[u8], at: usize| u32::from_le_bytes(bytes.as_chunks().0[at / 4]);
    let mut bytes = vec![0; PREFIX_BYTES];
    file.read(0, &mut bytes)?;
    let (version, json_bytes) = (word(&bytes, 8), word(&bytes, 12) as usize);
    if !bytes.starts_with(MAGIC) || json_bytes > MAX_JSON_BYTES {
        return Err(file.damage(0, "this is not a segment header"));
    }
    bytes.resize(PREFIX_BYTES + json_bytes + 4, 0);
    file.read(0, &mut bytes)?;
    let (checked, crc) = bytes.split_at(PREFIX_BYTES + json_bytes);
    if crc32c(checked) != word(crc, 0) {
        return Err(file.damage(0, "the header fails its checksum"));
    }
    if version != FORMAT_VERSION {
        let path = file.path.display();
        let cause =
            format!("{path} has log format {version}, and this Wakeline reads format {FORMAT_VERSION}");
        return Err(Error::new(ErrorKind::Setup, cause).with_fix("run the newer Wakeline that wrote it"));
    }
    let header = serde_json::from_slice(&checked[PREFIX_BYTES..]).map_err(|error| file.damage(0, error))?;
    Ok((header, bytes.len() as u64))
}
