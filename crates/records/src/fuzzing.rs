//! The fuzz target for copybooks, DBDs and the files that they describe.
//!
//! The input is five bytes that choose the options, then the copybook and the DBD, each ended by a zero
//! byte, and then the file.

use std::fs;

use wakeline_core::contract::Codec;
use wakeline_core::{Cell, Column, Row, Stop};

use crate::{Blanks, Encoding, Machine, Preview, RecordCodec, Spec};

pub fn seeds() -> Vec<Vec<u8>> {
    let (kinds, orders) = (include_str!("../fixtures/kinds.cpy"), include_str!("../fixtures/orders.cpy"));
    let dbd = " SEGM NAME=S,PARENT=0,BYTES=2\n FIELD NAME=(K,SEQ,U),START=1,BYTES=1\n";
    let statistics: &[u8] = b"\0\x08\0\0\0\x80\0\0";
    let segment: &[u8] = b"\0\x14\0\0\x01\x80\0\x0e\0\x02\xe2@@@@@@@\xf1\xc1";
    let tables =
        "01 A. 05 K PIC 9. 05 N PIC 9. 05 T OCCURS 0 TO 2 DEPENDING ON N. 10 E PIC -Z9.9. 10 F PIC X.
        05 R PIC XX. 05 Q REDEFINES R PIC S9V9. 66 L RENAMES K THRU N.";
    let seed = |options: [u8; 5], copybook: &str, dbd: &str, file: &[u8]| {
        [&options, copybook.as_bytes(), b"\0", dbd.as_bytes(), b"\0", file].concat()
    };
    vec![
        seed([0; 5], kinds, "", &include_bytes!("../fixtures/kinds.ebcdic")[..172]),
        seed([0, 1, 1, 0, 0], kinds, "", &include_bytes!("../fixtures/kinds.ascii")[..172]),
        seed([1, 0, 0, 0, 1], orders, "", include_bytes!("../fixtures/orders.vb")),
        seed([4, 1, 0, 0, 2], tables, "", b"12-12.5a  3.0b45\n"),
        seed([2, 0, 0, 0, 3], "05 K PIC 9. 05 T PIC X.", dbd, &[statistics, segment, statistics].concat()),
    ]
}

fn one_of<T: Clone>(byte: u8, choices: &[T]) -> T {
    choices[usize::from(byte) % choices.len()].clone()
}

fn spec([recfm, codepage, machine, rules, keys]: [u8; 5]) -> Spec {
    let encoding = Encoding {
        codepage: one_of(codepage, &["037", "ascii", "latin1"]).parse().unwrap(),
        machine: Some(one_of(machine, &[Machine::Ibm, Machine::Intel])),
        decimal_comma: machine & 2 != 0,
        blanks: one_of(rules, &[Blanks::Null, Blanks::Zero, Blanks::Refused]),
        odoslide: one_of(rules / 3, &[None, Some(true), Some(false)]),
    };
    let recfm = one_of(recfm, &["fb", "vb", "rdw", "bdw", "text"]).parse().unwrap();
    let plain = Spec { recfm, encoding, ..Spec::default() };
    let when = vec![("rec-type".into(), vec!["P".into()])];
    match keys % 5 {
        1 => Spec { layout: vec!["purchase".into()], when, ..plain },
        2 => Spec { key: vec!["L".into()], layout: vec!["Q".into()], ..plain },
        3 => Spec { segment: Some("S".into()), ..plain },
        4 => Spec { unless: vec![("K".into(), vec!["7".into()])], binary: vec!["T".into()], ..plain },
        _ => plain,
    }
}

pub fn run(input: &[u8]) -> bool {
    thread_local!(static FOLDER: tempfile::TempDir = tempfile::tempdir().unwrap());
    let Some((&options, rest)) = input.split_first_chunk() else { return false };
    let mut parts = rest.splitn(3, |&byte| byte == 0);
    let [copybook, dbd, file] = ["copybook", "dbd", "file"].map(|name| {
        let path = FOLDER.with(|folder| folder.path().join(name));
        fs::write(&path, parts.next().unwrap_or_default()).unwrap();
        path
    });
    let spec = Spec { copybook, dbd: Some(dbd), file, ..spec(options) };
    let Ok(preview) = Preview::new(&spec) else { return false };
    let mut rows = 0;
    let outcome = preview.rows(&Stop::default(), |row| {
        checked_values(preview.columns(), row);
        rows += 1;
        Ok(rows < 100)
    });
    outcome.is_ok() && rows > 0
}

/// Asserts that each value fits its column, and is encoded again as it was.
pub(crate) fn checked_values(columns: &[Column], row: Row<'_>) -> String {
    assert_eq!(row.cells().count(), columns.len());
    let cells = columns.iter().zip(row.cells()).map(|(column, cell)| {
        let Cell::Value(bytes) = cell else {
            assert!(column.nullable);
            return "NULL".into();
        };
        let (value, mut again) = (RecordCodec.decode(column, bytes).unwrap(), Vec::new());
        assert!(value.clone().fit(&column.canonical).is_ok(), "{value} in {column:?}");
        assert!(RecordCodec.encode(column, &value, &mut again).is_err() || again == bytes, "{value}");
        value.to_string()
    });
    cells.collect::<Vec<_>>().join("|")
}

#[test]
fn the_seeds_are_read() {
    seeds().iter().for_each(|seed| assert!(run(seed), "{}", seed.escape_ascii()));
}
