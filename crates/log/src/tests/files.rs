//! The public API on real files.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, thread};

use tempfile::{TempDir, tempdir};
use wakeline_core::{Change, Context, ErrorKind, Micros, Offset, Row};

use super::model::{Follower, Model, START, origin, registration, start};
use crate::{Batch, Entry, Limit, Log, LogWriter};

const LIMIT: Limit = Limit { bytes: 1 << 20, changes: usize::MAX };

fn fresh() -> (TempDir, Log, LogWriter) {
    let dir = tempdir().unwrap();
    let (log, writer) = Log::create(dir.path(), origin(), start()).unwrap();
    (dir, log, writer)
}

fn files(dir: &Path) -> Vec<PathBuf> {
    let mut files: Vec<_> = dir.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    files.sort();
    files
}

fn at(step: u128) -> Offset {
    Offset(START.0 + step)
}

fn begin(writer: &mut LogWriter, step: u128, rows: &[&[u8]]) {
    let table = registration("t", 1);
    writer.context(Context { offset: at(step), ..Context::default() }).unwrap();
    rows.iter().for_each(|row| writer.change(&table, Change::Insert { new: Row(row) }).unwrap());
}

fn commit(writer: &mut LogWriter, step: u128, rows: &[&[u8]]) {
    begin(writer, step, rows);
    writer.commit(at(step), b"proof", Micros(7)).unwrap();
}

#[test]
fn a_log_is_private_and_named_by_its_ranges() {
    let parent = tempdir().unwrap();
    let dir = parent.path().join("state/log");
    assert!(Log::open(&dir).unwrap().is_none() && Log::inspect(&dir).unwrap().is_none());
    let (log, mut writer) = Log::create(&dir, origin(), start()).unwrap();
    assert_eq!((log.start(), log.tail().position), (start(), start()));
    commit(&mut writer, 1, &[b"a"]);
    commit(&mut writer, 2, &[]);
    writer.roll().unwrap();
    writer.roll().unwrap();

    let names = ["00000000000000000001-00000000000000000002.log", "00000000000000000003.open"];
    assert_eq!(files(&dir), names.map(|name| dir.join(name)));
    let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!(mode(&dir), 0o700);
    assert!(files(&dir).iter().all(|file| mode(file) == 0o600));
    assert_eq!(Log::inspect(&dir).unwrap().unwrap().0, origin());
    assert_eq!(Log::create(&dir, origin(), start()).err().unwrap().kind(), ErrorKind::Setup);
}

#[test]
fn opening_cuts_what_is_uncommitted_or_torn() {
    let (dir, log, mut writer) = fresh();
    let mut model = Model::new(1);
    model.transaction(&mut writer, 20_000).unwrap();
    writer.sync().unwrap();
    let (tail, bytes) = (log.tail(), log.bytes());
    (0..20_000).for_each(|_| model.write(&mut writer).unwrap());
    assert!(log.bytes() > bytes);
    drop(writer);
    let file = fs::File::options().write(true).open(&files(dir.path())[0]).unwrap();
    file.set_len(log.bytes() - 5).unwrap();

    let (log, mut writer) = Log::open(dir.path()).unwrap().unwrap();
    assert_eq!((log.tail(), log.bytes(), file.metadata().unwrap().len()), (tail, bytes, bytes));
    model.cut(1);
    model.transaction(&mut writer, 10).unwrap();
    writer.sync().unwrap();
    model.check(&log).unwrap();
}

#[test]
fn a_rollback_spares_the_pieces_of_a_commit_that_is_not_yet_synced() {
    let (_dir, log, mut writer) = fresh();
    let mut model = Model::new(3);
    model.transaction(&mut writer, 20_000).unwrap();
    model.write(&mut writer).unwrap();
    writer.rollback().unwrap();
    writer.sync().unwrap();
    assert_eq!(log.tail().sequence.counter, 1);
    model.check(&log).unwrap();
}

#[test]
fn only_a_transaction_beyond_the_limit_is_cut() {
    let (_dir, log, mut writer) = fresh();
    writer.set_segment_bytes(1 << 19);
    let row: &[u8] = &[7; 1000];
    (1..=20).for_each(|step| commit(&mut writer, step, &[row; 300]));
    commit(&mut writer, 21, &[row; 4000]);
    writer.sync().unwrap();

    let (mut reader, mut batch, mut ends) = (log.reader(START).unwrap(), Batch::default(), Vec::new());
    while reader.read(&mut batch, LIMIT).unwrap() {
        assert!(batch.bytes() < LIMIT.bytes + (260 << 10));
        assert!(matches!(batch.entries().next(), Some(Ok(Entry::Context(_)))));
        ends.push(batch.end().map(|end| end.sequence.counter));
    }
    let whole = [3, 6, 9, 12, 15, 18, 20].map(Some);
    assert_eq!(ends, [&whole[..], &[None, None, None, Some(21)]].concat());
}

#[test]
fn a_large_row_comes_back_and_its_memory_goes() {
    let (_dir, log, mut writer) = fresh();
    let row: Vec<u8> = (0..5 << 20).map(|index: u32| (index % 251) as u8).collect();
    commit(&mut writer, 1, &[&row]);
    writer.sync().unwrap();
    let mut batch = Batch::default();
    assert!(log.reader(START).unwrap().read(&mut batch, LIMIT).unwrap());
    let expected = Change::Insert { new: Row(&row) };
    assert!(matches!(batch.entries().nth(1), Some(Ok(Entry::Change(_, change))) if change == expected));
    batch.shrink();
    assert_eq!(batch.records.capacity(), 0);
}

#[test]
fn a_released_segment_is_a_gap_only_for_those_who_need_it() {
    let (dir, log, mut writer) = fresh();
    let mut model = Model::new(2);
    let [mut slow, mut fast] = [START; 2].map(|after| Follower::new(&log, after).unwrap());
    for _ in 0..2 {
        model.transaction(&mut writer, 5).unwrap();
        writer.roll().unwrap();
    }
    assert!(fast.read(&model, LIMIT).unwrap());
    log.release(Offset(model.offset().0 - 1)).unwrap();
    assert_eq!(log.start().offset, model.commits[1].0);
    log.release(model.offset()).unwrap();
    assert_eq!((log.start(), files(dir.path()).len()), (log.tail().position, 1));

    model.transaction(&mut writer, 5).unwrap();
    writer.sync().unwrap();
    assert!(fast.read(&model, LIMIT).unwrap());
    assert_eq!(slow.read(&model, LIMIT).unwrap_err().kind(), ErrorKind::Gap);
    assert_eq!(log.reader(START).err().unwrap().kind(), ErrorKind::Gap);
}

#[test]
fn offsets_out_of_order_are_refused() {
    let (_dir, log, mut writer) = fresh();
    commit(&mut writer, 5, &[b"a"]);
    assert!(writer.commit(at(5), &[], Micros(0)).is_err());
    assert!(writer.context(Context { offset: at(5), ..Context::default() }).is_err());
    assert!(writer.change(&registration("t", 1), Change::Insert { new: Row(b"") }).is_err());
    assert!(writer.truncate(&[]).is_err());
    begin(&mut writer, 9, &[b"b"]);
    assert!(writer.commit(at(8), &[], Micros(0)).is_err());
    assert!(writer.roll().is_err());
    writer.commit(at(9), &[], Micros(0)).unwrap();
    writer.sync().unwrap();
    assert_eq!((log.tail().sequence.counter, log.tail().position.offset), (2, at(9)));
}

#[test]
fn a_newer_format_is_refused() {
    let (dir, ..) = fresh();
    let file = &files(dir.path())[0];
    let mut bytes = fs::read(file).unwrap();
    bytes.truncate(bytes.len() - 4);
    bytes[8] = 2;
    bytes.extend(crc32c::crc32c(&bytes).to_le_bytes());
    fs::write(file, bytes).unwrap();
    for error in [Log::open(dir.path()).err().unwrap(), Log::inspect(dir.path()).unwrap_err()] {
        assert!(error.kind() == ErrorKind::Setup && error.problem().contains("log format 2"), "{error}");
    }
}

#[test]
fn waiting_ends_by_time_or_by_a_wake() {
    let (_dir, log, mut writer) = fresh();
    commit(&mut writer, 1, &[]);
    assert!(!log.wait_beyond(START, Duration::from_millis(1)), "the commit is not synced");
    thread::scope(|scope| {
        let waiter = scope.spawn(|| log.wait_beyond(START, Duration::MAX));
        while !waiter.is_finished() {
            log.wake();
            thread::yield_now();
        }
        assert!(!waiter.join().unwrap());
    });
}

#[test]
fn reading_releasing_and_inspecting_run_beside_the_writer() {
    const COMMITS: u128 = 300;
    let (dir, log, mut writer) = fresh();
    writer.set_segment_bytes(2000);
    let mut reader = log.reader(START).unwrap();
    let writing = thread::spawn(move || {
        for step in 1..=COMMITS {
            commit(&mut writer, step, &[&step.to_le_bytes()]);
            writer.sync().unwrap();
        }
    });
    let (mut batch, mut seen) = (Batch::default(), 0);
    while seen < COMMITS {
        assert!(log.wait_beyond(at(seen), Duration::from_secs(120)));
        assert!(reader.read(&mut batch, LIMIT).unwrap());
        for entry in batch.entries() {
            if let Entry::Change(_, change) = entry.unwrap() {
                seen += 1;
                assert_eq!(change.subject().0, seen.to_le_bytes());
            }
        }
        log.release(batch.end().unwrap().position.offset).unwrap();
        assert_eq!(Log::inspect(dir.path()).unwrap().unwrap().0, origin());
    }
    writing.join().unwrap();
}

#[test]
fn a_segment_that_vanishes_is_damage() {
    let (dir, log, mut writer) = fresh();
    commit(&mut writer, 1, &[b"a"]);
    writer.sync().unwrap();
    fs::remove_file(&files(dir.path())[0]).unwrap();
    let read = log.reader(START).and_then(|mut reader| reader.read(&mut Batch::default(), LIMIT));
    assert!(read.unwrap_err().to_string().contains("delete the state folder"));
}
