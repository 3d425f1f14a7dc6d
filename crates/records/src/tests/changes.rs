use std::collections::BTreeMap;

use wakeline_core::ErrorKind;
use wakeline_core::contract::Connector;

use super::rig::{BOOK, Rig, spec, unload};
use super::*;

#[test]
fn changes_are_exact_whatever_the_order() {
    let (mut random, mut rig, mut table) = (fastrand::Rng::with_seed(8), Rig::of(""), BTreeMap::new());
    for _ in 0..15 {
        let before = table.clone();
        for _ in 0..1 << random.u32(..10) {
            match random.u32(..400) {
                id if random.u8(..3) == 0 => table.remove(&id),
                id => table.insert(id, random.char('a'..='c')),
            };
        }
        let mut records: Vec<String> = table.iter().map(|(id, name)| format!("{id}{name}")).collect();
        random.shuffle(&mut records);
        rig.write("t.dat", unload(&records.join(" ")));
        let row = |table: &BTreeMap<u32, char>, id| {
            table.get(&id).map_or(String::new(), |name| format!("{id}|{name}"))
        };
        let changed = (0..400).filter(|id| before.get(id) != table.get(id));
        let mut expected: Vec<String> =
            changed.map(|id| format!("{}>{}", row(&before, id), row(&table, id))).collect();
        let commits = rig.poll().unwrap();
        let mut changes = names(&commits.concat());
        [&mut changes, &mut expected].into_iter().for_each(|list| list.sort());
        assert_eq!((commits.len(), &changes), (usize::from(!expected.is_empty()), &expected));
        assert_eq!(rig.rows(0).len(), table.len());
    }
    rig.acknowledge();
    assert_eq!((rig.source().retention().unwrap().held_bytes, rig.stored().len()), (0, 4));
}

#[test]
fn other_bytes_for_the_same_values_are_no_change() {
    let mut rig = Rig::of("1a 2b");
    rig.write("t.dat", ebcdic("000Bb   ?0001a\0\0\0!"));
    assert_eq!(rig.once().unwrap(), [""; 0]);
}

#[test]
fn a_refused_unload_changes_nothing() {
    let mut rig = Rig::of("1a 2b 3c 4d 5e 6f 7g 8h 9i 10j");
    rig.specs[0].max_delete = Default::default();
    let (rows, files) = (rig.rows(0), rig.stored());
    for (data, words) in [
        (unload("1a 2b 3c 4d 5e 6f 7g 8x"), &["would delete 2 of 10 rows", "max_delete is 10%"][..]),
        (Vec::new(), &["would delete 10 of 10"]),
        (unload("1a 2b 3c 2x"), &["key ID=2", "record 4 at offset 27", "X'F0F0F0F2', which record 2 has"]),
        ([unload("1x"), ebcdic("00?2b    ")].concat(), &["record 2, field ID"]),
    ] {
        rig.write("t.dat", data);
        let errors = [rig.once().unwrap_err(), rig.poll().unwrap_err()];
        assert_eq!(errors.each_ref().map(|error| error.kind()), [ErrorKind::Data, ErrorKind::Transient]);
        errors.iter().for_each(|error| assert_has(error, words));
        assert!(rig.source().check(&rig.tables).unwrap().iter().all(|finding| !finding.is_error()));
        assert_eq!((rig.rows(0), rig.stored()), (rows.clone(), files.clone()));
    }
    rig.write("t.dat", unload("1a 2b 3c 4d 5e 6f 7g 8h 9x 11k"));
    assert_eq!(rig.once().unwrap(), ["10|j> 9|i>9|x >11|k"]);
}

#[test]
fn a_refused_file_holds_up_no_other() {
    let mut rig = Rig::new(vec![spec("t", "t.dat"), spec("u", "u.dat")]);
    ["t.dat", "u.dat"].into_iter().for_each(|file| rig.write(file, unload("1a")));
    rig.install().unwrap();
    rig.write("t.dat", unload("1a 1b"));
    rig.write("u.dat", unload("1b"));
    let before = rig.position.offset;
    assert_has(rig.poll().unwrap_err(), &["table t", "duplicate"]);
    assert!(rig.position.offset > before && rig.rows(1) == ["1|b"]);
}

#[test]
fn a_stream_starts_only_where_the_store_can_prove_it() {
    let mut rig = Rig::of("1a");
    let (start, backup) =
        (rig.position.clone(), rig.stored().into_iter().map(|path| (fs::read(&path).unwrap(), path)));
    let backup: Vec<_> = backup.collect();
    rig.write("t.dat", unload("1b"));
    assert_eq!(rig.once().unwrap(), ["1|a>1|b"]);
    rig.position = start.clone();
    fs::remove_file(rig.path("t.dat")).unwrap();
    assert_eq!(rig.once().unwrap(), ["1|a>1|b"]);
    rig.acknowledge();
    let is_gap =
        |rig: &Rig, position| rig.source().prove(position).is_err_and(|it| it.kind() == ErrorKind::Gap);
    assert!(is_gap(&rig, &start) && !is_gap(&rig, &rig.position));
    backup.iter().for_each(|(bytes, path)| fs::write(path, bytes).unwrap());
    rig.write("t.dat", unload("1c"));
    assert_eq!(rig.source().barrier().unwrap(), rig.position.offset);
    assert!(is_gap(&rig, &rig.position));
    rig.source().teardown(None).unwrap();
    assert!(is_gap(&rig, &start) && !rig.path("wakeline-images").exists());
}

#[test]
fn damaged_images_are_noticed() {
    for extension in ["rows", "index"] {
        let mut rig = Rig::of("1a 2b");
        let path =
            rig.stored().into_iter().find(|path| path.extension().is_some_and(|it| it == extension)).unwrap();
        let mut bytes = fs::read(&path).unwrap();
        *bytes.last_mut().unwrap() ^= 1;
        fs::write(path, bytes).unwrap();
        rig.write("t.dat", unload("1x 2y"));
        assert_eq!(rig.poll().unwrap_err().kind(), ErrorKind::Damage);
    }
}

#[test]
fn a_changed_copybook_gives_changes_or_a_new_lineage() {
    let mut rig = Rig::of("1abcde");
    let first = rig.tables[0].clone();
    let interruption =
        |rig: &Rig| rig.connector().interruption(&first.table, &rig.tables[0].table, &first.layout);
    rig.write("t.cpy", "01 R. 05 ID PIC");
    let findings = rig.source().check(&rig.describe()).unwrap();
    assert!(rig.describe() == rig.tables && findings[0].is_error() && findings[0].table.is_none());

    rig.write("t.cpy", "01 R. 05 ID PIC S9999. 05 PIC X. 05 NAME PIC XXXX.");
    rig.install().unwrap();
    assert_eq!((rig.poll().unwrap(), interruption(&rig)), (vec!["1|abcd>1|bcde".into()], None));

    rig.write("t.cpy", BOOK.replace("FILLER", "MORE"));
    rig.write("t.dat", unload("1abcdx"));
    assert!(rig.poll().unwrap().is_empty() && rig.rows(0) == ["1|bcde"]);
    rig.install().unwrap();
    assert_eq!((rig.poll().unwrap(), rig.rows(0)), (vec![String::new()], names("1|abcd|x")));
    assert_has(interruption(&rig).unwrap(), &["other columns"]);
}

#[test]
fn tables_that_trade_their_records_are_read_again() {
    let of = |table, name| Spec { when: vec![("NAME".into(), names(name))], ..spec(table, "t.dat") };
    let mut rig = Rig::new(vec![of("t", "a"), of("u", "b")]);
    rig.write("t.dat", unload("1a 2b"));
    rig.install().unwrap();
    rig.specs = vec![of("u", "a"), of("t", "b")];
    rig.install().unwrap();
    assert_eq!([rig.rows(0), rig.rows(1)], [["1|a"], ["2|b"]]);
}

#[test]
fn low_values_that_become_high_values_are_a_change() {
    let mut rig = Rig::of("1a");
    for (name, change) in [("00000000", "1|a>1|NULL"), ("FFFFFFFF", "1|NULL>1|\u{9f}\u{9f}\u{9f}\u{9f}")] {
        rig.write("t.dat", bytes(&format!("F0F0F0F1 {name} 40")));
        assert_eq!(rig.once().unwrap(), [change]);
    }
}

#[test]
fn a_file_that_lacks_its_last_rows_is_refused_by_default() {
    let take = |max_delete: crate::MaxDelete, ids: Vec<u32>| {
        let records = |ids: Vec<u32>| ids.iter().map(|id| format!("{id}a")).collect::<Vec<_>>().join(" ");
        let mut rig = Rig::of(&records((1..=30).collect()));
        rig.specs[0].max_delete = max_delete;
        rig.write("t.dat", unload(&records(ids)));
        rig.once().map_or_else(|error| error.to_string(), |commits| commits.concat())
    };
    let usual = crate::MaxDelete::default();
    assert_has(take(usual, (1..=28).collect()), &["looks cut off", "send the file again"]);
    assert_has(take(usual, (2..=28).collect()), &["looks cut off"]);
    assert_eq!(take("10%".parse().unwrap(), (1..=28).collect()), "29|a> 30|a>");
    assert_eq!(take(usual, (2..=29).collect()), "1|a> 30|a>");
    assert_eq!(take(usual, (1..=28).chain([31]).collect()), "29|a> 30|a> >31|a");
    assert_eq!(take(usual, (1..=28).rev().collect()), "29|a> 30|a>");
}

#[test]
fn a_small_table_may_lose_one_row_but_not_its_last() {
    let mut rig = Rig::of("1a 2b 3c");
    let mut take = |max_delete, records| {
        rig.specs[0].max_delete = max_delete;
        rig.write("t.dat", unload(records));
        rig.once().map_or_else(|error| error.to_string(), |commits| commits.concat())
    };
    let usual = crate::MaxDelete::default();
    assert_has(take(usual, "1a"), &["would delete 2 of 3"]);
    assert_has(take("10%".parse().unwrap(), "1a 2b"), &["would delete 1 of 3"]);
    assert_eq!([take(usual, "1a 2b"), take(usual, "1a"), take(usual, "4d")], ["3|c>", "2|b>", "1|a> >4|d"]);
    assert_has(take(usual, ""), &["would delete 1 of 1"]);
}
