//! The handle that the writer and the readers share: which segments exist, and what is published.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use wakeline_core::{Error, ErrorKind, Micros, Offset, Position, Result, Sequence};

use crate::disk::{Access, Folder};
use crate::frame::Frames;
use crate::recover::{Recovered, recover};
use crate::segment::{self, Name, Segment};
use crate::{Checkpoint, LogReader, LogWriter, Origin};

/// How exactly [`Log::bytes_after`] counts.
const MARK_BYTES: u64 = 128 << 10;

/// The caller must keep other writers out of the folder, with the state folder's lock.
#[derive(Clone)]
pub struct Log(Arc<Shared>);

struct Shared {
    folder: Folder,
    origin: Origin,
    bytes: AtomicU64,
    /// Held, before `state`, to open, rename or delete a segment, so that names in `state` are true.
    names: Mutex<()>,
    /// Never held during I/O.
    state: Mutex<State>,
    changed: Condvar,
}

struct State {
    /// Oldest first. The last is the open one, so there is always one.
    segments: VecDeque<Segment>,
    tail: Checkpoint,
    wakes: u64,
    /// Some of the commits that this process wrote, each with its segment's length at its end.
    marks: VecDeque<(Offset, u64)>,
}

impl State {
    /// The segment that holds, or will hold, the first commit above `after`.
    fn segment_after(&self, after: Offset) -> Result<&Segment> {
        let count = self.segments.partition_point(|segment| segment.start.position.offset <= after);
        count.checked_sub(1).map(|index| &self.segments[index]).ok_or_else(|| {
            let (after, start) = (after.0, self.segments[0].start.position.offset.0);
            let cause =
                format!("changes after offset {after} are needed, but the change log starts at {start}");
            Error::new(ErrorKind::Gap, cause).with_fix("resync the subscriber's tables")
        })
    }

    /// The length of `segment` at its last mark that `offset` contains.
    fn marked_length(&self, segment: &Segment, offset: Offset) -> u64 {
        let mark = self.marks.range(..self.marks.partition_point(|mark| mark.0 <= offset)).next_back();
        mark.filter(|mark| mark.0 > segment.start.position.offset).map_or(0, |mark| mark.1)
    }

    fn open_segment(&mut self) -> &mut Segment {
        self.segments.back_mut().expect("the open segment is never released")
    }
}

/// How much of a segment there is to read.
pub(crate) struct Extent {
    pub length: u64,
    /// Once it is closed, the commit that it must end with.
    pub end: Option<Checkpoint>,
}

/// Reads up to the first byte that is not an intact frame. The writer may cut the file meanwhile.
fn last_commit(mut frames: Frames, mut last: Checkpoint) -> Result<Checkpoint> {
    let (length, mut payload) = (frames.file.length()?, Vec::new());
    while let Ok(Some(head)) = frames.next(length, &mut payload) {
        if head.contents.commits > 0 {
            frames.pass_commits(head.contents, &payload, &mut last)?;
        }
        payload.clear();
    }
    Ok(last)
}

impl Log {
    /// Makes an empty log whose first commit will follow `start`. Refuses to replace a log.
    pub fn create(dir: &Path, origin: Origin, start: Position) -> Result<(Log, LogWriter)> {
        Self::create_in(Folder::at(dir), origin, start)
    }

    /// `None` if there is no log. Cuts a torn tail and any uncommitted transaction.
    pub fn open(dir: &Path) -> Result<Option<(Log, LogWriter)>> {
        Self::open_in(Folder::at(dir))
    }

    /// The origin and the last commit. Changes nothing, and is safe while another process writes.
    pub fn inspect(dir: &Path) -> Result<Option<(Origin, Checkpoint)>> {
        let folder = Folder::at(dir);
        let mut tried = None;
        loop {
            let Some(&newest) = Name::list(&folder)?.last() else { return Ok(None) };
            match segment::open(&folder, newest, Access::Read) {
                Ok((header, frames)) => return Ok(Some((header.origin, last_commit(frames, header.start)?))),
                Err(error) if tried == Some(newest) => return Err(error),
                // A roll may have renamed it.
                Err(_) => tried = Some(newest),
            }
        }
    }

    pub(crate) fn create_in(folder: Folder, origin: Origin, start: Position) -> Result<(Log, LogWriter)> {
        folder.make()?;
        if !Name::list(&folder)?.is_empty() {
            let cause = format!("{} already holds a change log", folder.path.display());
            return Err(
                Error::new(ErrorKind::Setup, cause).with_fix("delete it, or use another state folder")
            );
        }
        let sequence = Sequence { epoch: origin.epoch, counter: 0 };
        let tail = Checkpoint { sequence, position: start, time: Micros::now() };
        let (segment, frames) = segment::create(&folder, &origin, &tail)?;
        Ok(Self::assemble(folder, Recovered { origin, segments: [segment].into(), frames, tail, slots: 0 }))
    }

    pub(crate) fn open_in(folder: Folder) -> Result<Option<(Log, LogWriter)>> {
        Ok(recover(&folder)?.map(|recovered| Self::assemble(folder, recovered)))
    }

    fn assemble(folder: Folder, recovered: Recovered) -> (Log, LogWriter) {
        let Recovered { origin, segments, frames, tail, slots } = recovered;
        let bytes = AtomicU64::new(segments.iter().map(|segment| segment.length).sum());
        let state = Mutex::new(State { segments, tail, wakes: 0, marks: VecDeque::new() });
        let (names, changed) = Default::default();
        let log = Self(Arc::new(Shared { folder, origin, bytes, names, state, changed }));
        (log.clone(), LogWriter::new(log, frames, slots))
    }

    pub fn origin(&self) -> &Origin {
        &self.0.origin
    }

    /// The position before the oldest commit still held.
    pub fn start(&self) -> Position {
        self.0.state.lock().segments[0].start.position.clone()
    }

    /// The last fsynced commit, or the start if there has been none.
    pub fn tail(&self) -> Checkpoint {
        self.0.state.lock().tail.clone()
    }

    /// The size on disk, with what is not yet committed.
    pub fn bytes(&self) -> u64 {
        self.0.bytes.load(Relaxed)
    }

    /// The size of the commits that `offset` does not contain. It may count [`MARK_BYTES`] too many,
    /// or the rest of a segment that an earlier process wrote.
    pub fn bytes_after(&self, offset: Offset) -> u64 {
        let state = self.0.state.lock();
        if offset >= state.tail.position.offset {
            return 0;
        }
        let first = state.segments.partition_point(|it| it.start.position.offset <= offset).saturating_sub(1);
        let all: u64 = state.segments.range(first..).map(|segment| segment.length).sum();
        all - state.marked_length(&state.segments[first], offset)
    }

    /// Waits until the tail is past `offset`, and says whether it is.
    pub fn wait_beyond(&self, offset: Offset, timeout: Duration) -> bool {
        let mut state = self.0.state.lock();
        let wakes = state.wakes;
        let waiting = |state: &mut State| state.tail.position.offset <= offset && state.wakes == wakes;
        self.0.changed.wait_while_for(&mut state, waiting, timeout);
        state.tail.position.offset > offset
    }

    /// Makes those who are waiting now return early.
    pub fn wake(&self) {
        self.0.state.lock().wakes += 1;
        self.0.changed.notify_all();
    }

    /// Reads all that `after` does not contain. It may lie inside a commit, or beyond the tail.
    pub fn reader(&self, after: Offset) -> Result<LogReader> {
        LogReader::new(self.clone(), after)
    }

    /// Deletes, oldest first, the closed segments whose commits `upto` contains.
    pub fn release(&self, upto: Offset) -> Result<()> {
        let oldest = || {
            let segments = &self.0.state.lock().segments;
            let passed = segments.get(1).is_some_and(|next| next.start.position.offset <= upto);
            passed.then(|| (segments[0].name, segments[0].length))
        };
        // The first look takes no lock that I/O may hold: callers release after every batch.
        while oldest().is_some() {
            let _names = self.0.names.lock();
            let Some((name, length)) = oldest() else { break };
            // The deletion before must be durable first, or a crash could leave a hole.
            self.0.folder.sync()?;
            self.0.folder.remove(&name.to_string())?;
            self.0.state.lock().segments.pop_front();
            self.0.bytes.fetch_sub(length, Relaxed);
        }
        Ok(())
    }

    /// Opens the segment that holds the first commit above `after`, and says where it starts.
    pub(crate) fn read_segment(&self, after: Offset) -> Result<(Checkpoint, Frames)> {
        let _names = self.0.names.lock();
        let name = self.0.state.lock().segment_after(after)?.name;
        let (header, frames) = segment::open(&self.0.folder, name, Access::Read)?;
        Ok((header.start, frames))
    }

    /// Of the segment that starts after commit `counter`; `None` once that is released.
    pub(crate) fn extent(&self, counter: u64) -> Option<Extent> {
        let segments = &self.0.state.lock().segments;
        let index = segments.binary_search_by_key(&counter, |segment| segment.start.sequence.counter).ok()?;
        let end = segments.get(index + 1).map(|next| next.start.clone());
        Some(Extent { length: segments[index].length, end })
    }

    /// Notes that the open segment's file went from one length to another.
    pub(crate) fn resized(&self, from: u64, to: u64) {
        self.0.bytes.fetch_add(to.wrapping_sub(from), Relaxed);
    }

    pub(crate) fn publish(&self, tail: &Checkpoint, length: u64) {
        let mut state = self.0.state.lock();
        state.open_segment().length = length;
        let (offset, open) = (tail.position.offset, &state.segments[state.segments.len() - 1]);
        if length >= state.marked_length(open, offset) + MARK_BYTES {
            let released =
                state.marks.partition_point(|mark| mark.0 <= state.segments[0].start.position.offset);
            state.marks.drain(..released);
            state.marks.push_back((offset, length));
        }
        tail.position.proof.clone_into(&mut state.tail.position.proof);
        state.tail.position.offset = tail.position.offset;
        (state.tail.sequence, state.tail.time) = (tail.sequence, tail.time);
        drop(state);
        self.0.changed.notify_all();
    }

    /// Closes the open segment, all of which must be published, unless it is empty. The next one
    /// is made first, so that a log without an open segment is known to have lost it.
    pub(crate) fn roll(&self) -> Result<Option<Frames>> {
        let tail = self.tail();
        let name = self.0.state.lock().open_segment().name;
        if tail.sequence.counter < name.first {
            return Ok(None);
        }
        let (next, frames) = segment::create(&self.0.folder, &self.0.origin, &tail)?;
        self.resized(0, next.length);
        {
            let _names = self.0.names.lock();
            let closed = name.close(&self.0.folder, tail.sequence.counter)?;
            let mut state = self.0.state.lock();
            state.open_segment().name = closed;
            state.segments.push_back(next);
        }
        self.0.folder.sync()?;
        Ok(Some(frames))
    }
}
