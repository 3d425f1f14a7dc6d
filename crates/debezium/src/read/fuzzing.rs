//! The fuzz target for a topic's messages.
//!
//! The first line is the description of the table, as the catalog topic has it. Each other is a message:
//! its value, key and header, with tabs between them.

use wakeline_core::shape::Shape;
use wakeline_core::{Cell, Column, Row, Type};

use super::plain::PlainCodec;
use super::*;
use crate::marks::{Description, Entry};

const POSTGRES: &str = r#"{"connector":"postgresql","ts_ms":5,"ts_us":5,"lsn":9,"sequence":"[\"7\",\"9\"]","txId":1,"snapshot":"last"}"#;
const MYSQL: &str = r#"{"connector":"mysql","ts_ms":5,"file":"b.000007","pos":9,"row":2,"gtid":"0-1-5"}"#;

/// A column, its type in a schema block, and a value.
fn samples() -> Vec<(Column, String, &'static str)> {
    let plain = |canonical| Column { name: "v".into(), canonical, ..Column::default() };
    let shaped = |shape| Column { shape: Some(shape), ..plain(Type::Other) };
    let base = |base: &str| format!(r#""type":"{base}""#);
    let named = |name: &str| {
        format!(r#""type":"bytes","name":"io.debezium.{name}","parameters":{{"scale":"2","length":"9"}}"#)
    };
    let array = format!(r#""type":"array","items":{{{}}}"#, base("string"));
    vec![
        (plain(Type::Int { bits: 32 }), base("int32"), "-7"),
        (plain(Type::Bool), base("boolean"), "true"),
        (plain(Type::Float32), base("float"), "1.5e3"),
        (plain(Type::Bytes), base("bytes"), r#""AQE=""#),
        (plain(Type::Decimal(Some((9, 2)))), named("data.Decimal"), r#""AQE=""#),
        (plain(Type::Decimal(None)), named("data.VariableScaleDecimal"), r#"{"scale":3,"value":"/wE="}"#),
        (plain(Type::Date), named("time.Date"), "19000"),
        (plain(Type::Time { digits: 6 }), named("time.MicroTime"), "1000"),
        (plain(Type::Timestamp { digits: 3 }), named("time.Timestamp"), "1700000000000"),
        (plain(Type::Instant { digits: 6 }), named("time.ZonedTimestamp"), r#""-0043-03-15T10:00:00Z""#),
        (shaped(Shape::Interval), named("time.MicroDuration"), "86400000000"),
        (shaped(Shape::Bits { length: Some(9), varying: false }), named("data.Bits"), r#""AQE=""#),
        (shaped(Shape::Point), named("data.geometry.Point"), r#"{"x":1,"y":2,"wkb":"AQ==","srid":4}"#),
        (shaped(Shape::Map), base("map"), r#"{"a":"b","c":null}"#),
        (shaped(Shape::Array(plain(Type::TEXT).into())), array, r#"["a b",null,"\u00e9"]"#),
    ]
}

pub fn seeds() -> Vec<Vec<u8>> {
    let seed = |(column, typed, value): (Column, String, &str)| {
        let id = Column { name: "id".into(), canonical: Type::Int { bits: 64 }, ..Column::default() };
        let (columns, key) = (vec![id, column], vec!["id".into()]);
        let table = Table { engine: "postgres".into(), columns, key, ..Table::default() };
        let description =
            Description { topic: "t".into(), default_schema: String::new(), table, precise_decimals: true };
        let fields = format!(r#"{{"field":"id","type":"int64"}},{{"field":"v",{typed}}}"#);
        let schema = format!(r#"{{"fields":[{{"field":"after","fields":[{fields}]}}]}}"#);
        let (row, key) = (format!(r#"{{"id":1,"v":{value}}}"#), r#"{"id":1}"#);
        let event = |op, source| {
            format!(r#"{{"before":{row},"after":{row},"source":{source},"op":"{op}","ts_ms":6}}"#)
        };
        let lines = [
            String::from_utf8(Entry::Description(description).to_record().1).unwrap(),
            format!("{{\"schema\":{schema},\"payload\":{}}}\t{key}", event("c", POSTGRES)),
            format!("{}\t{key}", event("d", MYSQL)),
            format!("\t{key}"),
            format!("{}\t{key}\tv1 0 1 2 3 -", event("u", POSTGRES)),
            format!("\t{key}\tv1 0 1 2 4 mAAAAAP////8="),
        ];
        lines.join("\n").into_bytes()
    };
    samples().into_iter().map(seed).collect()
}

pub fn run(input: &[u8]) -> bool {
    let mut lines = input.split(|&byte| byte == b'\n');
    let entry = Entry::from_record(b"description 0", lines.next().unwrap_or_default());
    let Ok(Some((_, Entry::Description(description)))) = entry else { return false };
    let Ok(form) = Form::described(&description, &PlainCodec) else { return false };
    let mut decoder = Decoder::new(Expectation {
        described: [(0, form.into())].into(),
        destination: Some(description.table),
        ..Expectation::default()
    });
    let mut read = 0;
    for line in lines {
        let mut parts = line.split(|&byte| byte == b'\t').map(|part| Some(part).filter(|it| !it.is_empty()));
        let [value, key, header] = [(); 3].map(|()| parts.next().flatten());
        let (message, mut rows) =
            (Fetched { key, value, headers: [header, None, None], ..Fetched::default() }, Vec::new());
        let Ok(reading) = decoder.read(&message, &mut rows) else { continue };
        for place in reading.before.into_iter().chain(reading.after) {
            check(decoder.form().expect("a row has a form"), Row(&rows[place]));
            read += 1;
        }
    }
    read >= 4
}

fn check(form: &Form, row: Row<'_>) {
    assert_eq!(row.cells().count(), form.table.columns.len());
    // The cells in a header are in a database's encoding, which is not at hand here.
    for (column, cell) in form.table.columns.iter().zip(row.cells()).filter(|_| !form.is_marked) {
        if let Cell::Value(bytes) = cell {
            let value = form.codec.decode(column, bytes).expect("a cell reads back");
            drop(value.fit(&column.canonical).map(|value| value.excerpt()));
        }
    }
}

#[test]
fn a_description_of_an_impossible_column_is_refused() {
    let nested = r#""shape":{"array":{"#.repeat(30) + &"}}".repeat(30);
    let long = r#""shape":{"bits":{"length":4000000000,"varying":false}}"#;
    for (column, is_read) in
        [("", true), (r#""type":{"int":{"bits":0}}"#, false), (long, false), (&nested, false)]
    {
        let record = format!(
            r#"{{"format":1,"description":{{"topic":"","default_schema":"","precise_decimals":true,"table":{{"columns":[{{{column}}}]}}}}}}"#
        );
        assert_eq!(Entry::from_record(b"description 0", record.as_bytes()).is_ok(), is_read, "{column}");
    }
}

#[test]
fn the_seeds_are_read() {
    seeds().iter().for_each(|seed| assert!(run(seed), "{}", seed.escape_ascii()));
}
