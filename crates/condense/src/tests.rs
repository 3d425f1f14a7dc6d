//! The files and their catalog without a database: spilling, fencing, and retention on a given clock.

use std::collections::BTreeMap;
use std::sync::Arc;

use tempfile::TempDir;
use wakeline_core::contract::Codec;
use wakeline_core::{
    Cell, Change, Column, CondenseOption, Layout, Micros, Misfit, Registration, Result, Row, Sequence,
    TableName, Type, Value,
};

use crate::*;

/// Cells are text, and numbers where they look so.
struct Digits;

impl Codec for Digits {
    fn decode<'a>(&self, _: &Column, cell: &'a [u8]) -> Result<Value<'a>, Misfit> {
        let text = str::from_utf8(cell).unwrap();
        Ok(text.parse().map_or(Value::Text(text.into()), Value::Int))
    }

    fn encode(&self, _: &Column, value: &Value<'_>, _: &mut Vec<u8>) -> Result<(), Misfit> {
        Err(Misfit::new(value, "is never written"))
    }
}

/// A job's part, with so little memory that everything spills.
struct Writer {
    catalog: Catalog,
    open: OpenSet,
    registration: Arc<Registration>,
}

fn catalog(folder: &TempDir) -> Catalog {
    Catalog::open(Store::open(&Location::parse("lake", folder.path()).unwrap()).unwrap()).unwrap()
}

impl Writer {
    fn new(folder: &TempDir, condense: CondenseOption) -> Self {
        let column =
            |name: &str| Column { name: name.into(), canonical: Type::Int { bits: 64 }, ..Column::default() };
        let layout = Layout { columns: vec![column("k"), column("v")], key: vec![0] };
        let mut catalog = catalog(folder);
        let entry = catalog.tables.entry("t".into()).or_default();
        (entry.layout, entry.condense) = (layout.clone(), condense);
        let options = Options { allows_key_change: true, before_images: true, memory: 32 << 10 };
        let open = OpenSet::new(folder.path(), &Digits, options, catalog.progress.token).unwrap();
        let registration =
            Registration { name: "t".into(), table: TableName::new("", "t"), layout, ..Default::default() };
        Self { catalog, open, registration: registration.into() }
    }

    fn change(&mut self, time: i64, key: u32, old: Option<&str>, new: Option<&str>) {
        let [old, new] = [old, new].map(|value| {
            let mut row = Vec::new();
            [&*key.to_string(), value?]
                .iter()
                .for_each(|cell| Cell::Value(cell.as_bytes()).append_to(&mut row));
            Some(row)
        });
        let change = match (old.as_deref().map(Row), new.as_deref().map(Row)) {
            (None, Some(new)) => Change::Insert { new },
            (old, Some(new)) => Change::Update { old, new },
            (old, None) => Change::Delete { old: old.unwrap() },
        };
        let stream = self.open.stream(&self.registration, &self.catalog.tables, "t").unwrap();
        self.open.change(stream, Stamp { time: Micros(time), transaction: time as u64 }, change).unwrap();
    }

    fn publish(&mut self, now: i64) -> Result<Vec<FileEntry>> {
        self.catalog.publish(&mut self.open, "", Micros(now))
    }

    fn insert_and_publish(&mut self, key: u32, now: i64) -> Result<Vec<FileEntry>> {
        self.change(1, key, None, Some("0"));
        self.publish(now)
    }
}

fn extract(folder: &TempDir, application: Option<&str>) -> Vec<serde_json::Value> {
    let (map, mut output) = (ExtractionMap::generated("t"), Vec::new());
    let extraction = Extraction { map, application: application.map(String::from), ..Extraction::default() };
    extraction.run(&catalog(folder), &mut output).unwrap();
    serde_json::Deserializer::from_slice(&output).into_iter().map(Result::unwrap).collect()
}

fn keys(folder: &TempDir) -> Vec<u64> {
    extract(folder, None).iter().map(|row| row["k"].as_u64().unwrap()).collect()
}

#[test]
fn full_gives_each_key_its_net_change_however_many_there_are() {
    for (seed, key_count) in [(1, 3), (2, 300), (3, 10_000)] {
        let (folder, mut random) = (TempDir::new().unwrap(), fastrand::Rng::with_seed(seed));
        let (mut writer, mut table) = (Writer::new(&folder, CondenseOption::Full), BTreeMap::new());
        for _ in 0..2 {
            let (before, mut last_changed) = (table.clone(), BTreeMap::new());
            for time in 1..15_000 {
                let key = random.u32(..key_count);
                let old: Option<String> = table.remove(&key);
                let new = (old.is_none() || random.u8(..3) > 0).then(|| random.u32(..).to_string());
                writer.change(time, key, old.as_deref(), new.as_deref());
                table.extend(new.map(|new| (key, new)));
                last_changed.insert(key, time);
            }
            writer.publish(0).unwrap();
            let expected =
                last_changed.iter().filter_map(|(key, time)| match (before.get(key), table.get(key)) {
                    (None, None) => None,
                    (Some(old), None) => Some(format!("D {key} {old} {time}")),
                    (old, Some(new)) => {
                        Some(format!("{} {key} {new} {time}", if old.is_some() { "U" } else { "I" }))
                    }
                });
            let mut rows = extract(&folder, Some("test"));
            assert!(
                rows.is_sorted_by(|a, b| a["DTL__CAPXRESTART1"].as_str() < b["DTL__CAPXRESTART1"].as_str())
            );
            rows.sort_by_key(|row| row["k"].as_u64());
            let brief = |row: &serde_json::Value| {
                ["DTL__CAPXACTION", "k", "v", "DTL__CAPXUOW"]
                    .map(|name| row[name].to_string().replace('"', ""))
                    .join(" ")
            };
            assert!(rows.iter().map(brief).eq(expected), "with {key_count} keys");
        }
    }
}

#[test]
fn a_misfit_ends_the_file_and_its_column_stays_text() {
    let folder = TempDir::new().unwrap();
    let mut writer = Writer::new(&folder, CondenseOption::Part);
    (0..2000).for_each(|key| writer.change(1, key, None, Some(if key == 1500 { "n/a" } else { "7" })));
    let files = writer.publish(0).unwrap();
    let later = Writer::new(&folder, CondenseOption::Part).insert_and_publish(2000, 0).unwrap();
    assert!(files.len() == 2 && files[0].folder != files[1].folder && files[1].folder == later[0].folder);
    let rows = extract(&folder, None);
    assert_eq!(
        [&rows[0]["v"], &rows[1500]["v"], &rows[1999]["v"]].map(ToString::to_string),
        ["7", "\"n/a\"", "\"7\""]
    );
    assert!(keys(&folder).into_iter().eq(0..=2000));
}

#[test]
fn a_second_writer_is_fenced_and_its_files_are_swept() {
    let folder = TempDir::new().unwrap();
    let [mut first, mut second, mut idle] = [(); 3].map(|()| Writer::new(&folder, CondenseOption::Part));
    let files = first.insert_and_publish(1, 0).unwrap();
    assert!(idle.publish(0).unwrap_err().cause().contains("another process"));
    // As after a kill between the set and the head, so that only the set's number can fence.
    first.catalog.store.delete("catalog/head.json").unwrap();
    assert!(second.insert_and_publish(2, 0).unwrap_err().cause().contains("another process"));
    let stored = || catalog(&folder).store.list(&files[0].folder).unwrap();
    assert_eq!((keys(&folder), stored().len()), (vec![1], 2));
    catalog(&folder).sweep(Micros(0)).unwrap();
    assert_eq!(stored(), [files[0].path()]);
}

#[test]
fn a_fence_stops_an_earlier_writer_whichever_is_quicker() {
    let folder = TempDir::new().unwrap();
    let (mut earlier, later) = (Writer::new(&folder, CondenseOption::Part), catalog(&folder));
    earlier.insert_and_publish(1, 0).unwrap();
    let mut later = later.fence(Micros(0)).unwrap();
    assert_eq!(later.progress.set, 2);
    for _ in 0..2 {
        let stalled = later.progress.clone();
        later = catalog(&folder).fence(Micros(0)).unwrap();
        later.progress.place = Some(later.progress.set.into());
        later.save().unwrap();
        // Writes that were under way at the fence.
        for path in ["catalog/head.json".into(), format!("catalog/heads/{:010}.json", stalled.set)] {
            later.write(&path, &stalled).unwrap();
        }
        assert_eq!(catalog(&folder).progress, later.progress);
    }
    assert_eq!(later.store.list("catalog/heads").unwrap().len(), 2);
    assert!(earlier.catalog.save().is_err() && earlier.insert_and_publish(2, 0).is_err());
    assert_eq!(keys(&folder), [1]);
}

#[test]
fn sweeping_an_unfinished_set_first_fences_its_writer() {
    let folder = TempDir::new().unwrap();
    let mut stalled = Writer::new(&folder, CondenseOption::Part);
    let file = FileEntry { folder: "data".into(), name: "half".into(), ..FileEntry::default() };
    stalled.catalog.intend(1, std::slice::from_ref(&file)).unwrap();
    stalled.catalog.store.put(&file.path(), vec![1]).unwrap();
    catalog(&folder).sweep(Micros(0)).unwrap();
    assert!(stalled.catalog.store.list("data").unwrap().is_empty());
    assert!(stalled.insert_and_publish(1, 0).is_err());
}

#[test]
fn opening_reads_no_old_set_and_finds_those_after_the_head() {
    let folder = TempDir::new().unwrap();
    let mut writer = Writer::new(&folder, CondenseOption::Part);
    writer.insert_and_publish(1, 0).unwrap();
    let head = writer.catalog.store.get("catalog/head.json").unwrap().unwrap();
    writer.insert_and_publish(2, 0).unwrap();
    writer.catalog.store.put("catalog/head.json", head.into()).unwrap();
    writer.catalog.store.put(&crate::catalog::set_path(1), b"unreadable".into()).unwrap();
    assert_eq!(catalog(&folder).progress, writer.catalog.progress);
}

#[test]
fn retention_goes_by_the_time_of_closing() {
    let folder = TempDir::new().unwrap();
    let mut writer = Writer::new(&folder, CondenseOption::Part);
    (1..=3).for_each(|key| drop(writer.insert_and_publish(key, i64::from(key) * 100).unwrap()));
    for (cutoff, left) in [(100, &[1, 2, 3][..]), (101, &[2, 3]), (999, &[])] {
        writer.catalog.expire(Micros(cutoff), Micros(1000)).unwrap();
        assert_eq!(keys(&folder), left);
    }
    assert_eq!(writer.catalog.store.list(crate::catalog::SETS).unwrap().len(), 1);
    Writer::new(&folder, CondenseOption::Part).insert_and_publish(4, 0).unwrap();
    assert_eq!(keys(&folder), [4]);
}

#[test]
fn tokens_rise_whatever_becomes_of_the_log() {
    let mut token = Token::default();
    let tokens = [(1, 7), (1, 7), (1, 8), (2, 0), (1, 3)].map(|(epoch, counter)| {
        token.pass(Sequence { epoch, counter });
        token.next().to_string()
    });
    assert!(tokens.is_sorted_by(|a, b| a < b) && token.digits() == tokens[4].as_bytes());
    assert_eq!(tokens[3], "00020000000000000001000000000002");
}
