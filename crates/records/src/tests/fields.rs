use std::io::Write;
use std::process::{Command, Stdio};

use wakeline_core::decimal;

use super::*;
use crate::{Blanks, CodePage, RecordFormat};

/// Numbers without their padding.
fn plain<'a>(row: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let cells = row.filter(|&cell| cell != "end");
    let unpadded =
        |cell: &'a str| cell.strip_prefix('0').filter(|rest| rest.parse::<u8>().is_ok()).unwrap_or(cell);
    cells.map(|cell| unpadded(decimal::trimmed(cell))).collect()
}

/// Against the lines that GnuCOBOL printed, of those that begin with `start`.
pub fn assert_as_printed(spec: &Spec, printed: &str, start: &str) {
    let (rows, printed) = (rows(spec).unwrap(), fs::read_to_string(fixture(printed)).unwrap());
    let lines: Vec<&str> = printed.lines().filter(|line| line.starts_with(start)).collect();
    assert!(rows.len() == lines.len() && rows.len() > 3);
    rows.iter().zip(lines).for_each(|(row, line)| assert_eq!(plain(row.split('|')), plain(line.split('|'))));
}

pub fn kinds(file: &str, codepage: &str) -> Spec {
    let encoding = encoding(codepage, Some(Machine::Intel));
    Spec { file: fixture(file), copybook: fixture("kinds.cpy"), encoding, ..Spec::default() }
}

#[test]
fn every_kind_of_field_reads_as_gnucobol_reads_it() {
    assert_as_printed(&kinds("kinds.ascii", "ascii"), "kinds.txt", "");
    for codepage in ["037", "273", "500", "1047", "1140"] {
        assert_as_printed(&kinds("kinds.ebcdic", codepage), "kinds.txt", "");
    }
    let unsaid = Spec { encoding: encoding("ascii", None), ..kinds("kinds.ascii", "ascii") };
    assert_has(rows(&unsaid).unwrap_err(), &["NATIVE_WORD", "set machine"]);
}

#[test]
fn record_types_and_varying_tables_read_as_gnucobol_reads_them() {
    for (layout, letter) in [("customer", "C"), ("purchase", "P")] {
        let spec = Spec {
            file: fixture("orders.vb"),
            copybook: fixture("orders.cpy"),
            recfm: RecordFormat::Variable,
            layout: names(layout),
            when: vec![("rec-type".into(), names(letter))],
            ..Spec::default()
        };
        assert_as_printed(&spec, "orders.txt", letter);
    }
}

#[test]
fn code_pages_agree_with_iconv() {
    let all: Vec<u8> = (0..=255).collect();
    for name in ["IBM037", "IBM273", "IBM500", "IBM1047", "IBM1140", "LATIN1"] {
        let mut iconv = Command::new("iconv");
        let iconv = iconv.args(["-f", name, "-t", "UTF-8"]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let (mut iconv, mut text) = (iconv.spawn().unwrap(), Vec::new());
        iconv.stdin.take().unwrap().write_all(&all).unwrap();
        name.parse::<CodePage>().unwrap().decode(&all, &mut text).unwrap();
        assert_eq!(text, iconv.wait_with_output().unwrap().stdout, "{name}");
    }
    assert_has("1252".parse::<CodePage>().unwrap_err(), &["037, 273, 500, 1047, 1140, ascii"]);
}

fn one(clauses: &str, digits: &str, spec: &Spec) -> String {
    read(&format!("01 R. 05 F {clauses}."), &bytes(digits), spec)
}

#[test]
fn values_at_the_edges() {
    let (nines, zeros) = ("9".repeat(38), "0".repeat(18));
    for (clauses, digits, expected) in [
        ("COMP-1", "41100000", "1.0"),
        ("COMP-1", "C276A000", "-118.625"),
        ("COMP-1", "80000000", "0.0"),
        ("COMP-1", "3F100000", "0.00390625"),
        ("COMP-2", "401999999999999A", "0.1"),
        ("COMP-2", "413243F6A8885A30", "3.141592653589793"),
        ("PIC S9(4) COMP-5", "8000", "-32768"),
        ("PIC 9(4) COMP", "FFFF", "65535"),
        ("PIC 99V99 COMP", "FFFF", "655.35"),
        ("PIC S9(2)PP COMP", "FFFE", "-200"),
        ("PIC S9(18) COMP", "8000000000000000", "-9223372036854775808"),
        ("PIC S9(16)V99 COMP", "8000000000000000", "-92233720368547758.08"),
        ("PIC 9(18) COMP-5", "FFFFFFFFFFFFFFFF", "18446744073709551615"),
        ("PIC XXX COMP-X", "010000", "65536"),
        ("PIC S9(38) COMP-3", &format!("0{nines}D"), &format!("-{nines}")),
        ("PIC 9P(18)", "F7", &format!("7{zeros}")),
        ("PIC S9V99 COMP-3", "000D", "0.00"),
        ("PIC S999 COMP-3", "123B", "-123"),
        ("PIC 999 COMP-3", "123C", "123"),
        ("PIC S999", "4040D5", "-5"),
        ("PIC 999 BLANK WHEN ZERO", "404040", "0"),
        ("PIC ZZ9,99", "40F1F26BF5F0", " 12,50"),
        ("PIC ZZ.ZZ9", "F1F24BF3F4F5", "12.345"),
        ("PIC ZZ.ZZ9", "4040404040F5", "     5"),
        ("PIC ZZ.ZZ", "40404BF0F5", "0.05"),
        ("PIC ZZ9,999", "40F1F26BF5F0F0", " 12,500"),
        ("PIC 9(4),999", "F0F0F1F26BF5F0F0", "0012,500"),
        ("PIC 999,999", "F0F1F26BF5F0F0", "12500"),
        ("PIC ZZZ,ZZ9", "40F1F26BF5F0F0", "12500"),
        ("PIC N(2) DISPLAY-1", "45624566", "\\x45624566"),
        ("PIC G DISPLAY-1", "4562", "\\x4562"),
        ("PIC X(11)", "40C1 00 C2 40 00 4040404040", " A\0B"),
        ("PIC N(3)", "20AC 00E9 0020", "€é"),
    ] {
        assert_eq!(one(clauses, digits, &Spec::default()), expected, "{clauses}");
    }
    let german =
        Spec { encoding: Encoding { decimal_comma: true, ..Encoding::default() }, ..Spec::default() };
    assert_eq!(one("PIC Z.ZZ9,99-", "F14BF2F3F46BF5F060", &german), "-1234.50");
    let ascii = Spec { encoding: encoding("ascii", None), ..Spec::default() };
    assert_eq!(read("01 F PIC S99.", b"1{1I1}1R1y", &ascii), "10\n19\n-10\n-19\n-19");
    assert_eq!(one("PIC XX", "0040", &Spec { binary: names("f"), ..Spec::default() }), "\\x0040");
}

#[test]
fn blanks_are_null_unless_that_would_lose_or_invent_a_value() {
    let blanks = |blanks| Spec { encoding: Encoding { blanks, ..Encoding::default() }, ..Spec::default() };
    let (all, key) = ("4040 0000 FFFF", Spec { key: names("F"), ..Spec::default() });
    for clauses in ["PIC S99", "PIC S999 COMP-3", "PIC Z9", "PIC S9 LEADING SEPARATE"] {
        assert_eq!(one(clauses, "4040 0000", &Spec::default()), "NULL\nNULL", "{clauses}");
        assert_has(one(clauses, all, &Spec::default()), &["record 3", "high values", "blanks = "]);
        assert_has(one(clauses, all, &key), &["record 1", "a key cannot be NULL", "unless"]);
        assert_eq!(one(clauses, all, &blanks(Blanks::Null)), "NULL\nNULL\nNULL");
        assert_eq!(one(clauses, all, &blanks(Blanks::Zero)), "0\n0\n0");
        assert_has(one(clauses, all, &blanks(Blanks::Refused)), &["record 1", "X'4040'"]);
    }
    assert_eq!(one("PIC S999 COMP-3", all, &Spec { key: names("F"), ..blanks(Blanks::Null) }), "0\n0\n999");
    assert_eq!(one("PIC S9(4) COMP", all, &Spec::default()), "16448\n0\n-1");
    assert_eq!(one("PIC XX", all, &Spec::default()), "\nNULL\n\u{9f}\u{9f}");
    assert_eq!(one("PIC N", "0020 0000 FFFF", &Spec::default()), "\nNULL\n\u{ffff}");
    let ascii = Spec { encoding: encoding("ascii", None), ..Spec::default() };
    assert_eq!(one("PIC XX", "2020 0000 FFFF", &ascii), "\nNULL\nÿÿ");
    assert_eq!(one("PIC XX", all, &key), "\n\n\u{9f}\u{9f}");
}

#[test]
fn bad_bytes_are_named_with_record_field_and_offset() {
    let error =
        read("01 R. 05 A PIC X. 05 THE-SUM PIC S999 COMP-3.", &bytes("C1 123C C2 1A3C"), &Spec::default());
    assert_has(
        error,
        &[
            "record 2, field THE_SUM",
            "offset 1 of the record and 4 of the file",
            "X'1A3C' has an invalid packed digit",
        ],
    );
    for (clauses, digits, flaw) in [
        ("PIC S999 COMP-3", "1234", "packed sign"),
        ("PIC S99 COMP-3", "123C", "more digits"),
        ("PIC 999 COMP-3", "123D", "no S"),
        ("PIC 999", "F140F3", "zoned digit"),
        ("PIC 999", "F1F240", "zoned digit"),
        ("PIC 999", "C1F2F3", "zoned digit"),
        ("PIC S99", "F1CA", "zoned digit"),
        ("PIC S9 TRAILING SEPARATE", "F1F2", "invalid sign"),
        ("PIC ZZ9.9", "F140F24BF3", "edited picture"),
        ("PIC ZZ9.9", "40F1F26BF3", "edited picture"),
        ("PIC N", "D800", "UTF-16"),
    ] {
        assert_has(one(clauses, digits, &Spec::default()), &[flaw, digits]);
    }
    assert_has(
        one("PIC X", "C1", &Spec { encoding: encoding("ascii", None), ..Spec::default() }),
        &["X'C1' is not ASCII"],
    );
    let table = "01 R. 05 N PIC 9. 05 T PIC X OCCURS 2 DEPENDING ON N.";
    assert_has(read(table, &ebcdic("3AB"), &Spec::default()), &["field N", "X'F3' is no count from 0 to 2"]);
}
