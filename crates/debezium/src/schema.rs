//! The schema block, by which Kafka Connect's `JsonConverter` reads a key or a value.
//!
//! It gives no column a default, since the converter would put that in the place of NULL. Only a key's
//! columns are required, since the row before a change may lack the others.

use serde_json::{Value as Json, json};
use wakeline_core::shape::Shape;
use wakeline_core::{Column, Table, Type};

use crate::encoding::Encoding;
use crate::temporal::Unit;

const SNAPSHOT_MARKS: &str =
    "true,first,first_in_data_collection,last_in_data_collection,last,false,incremental";

fn plain(kind: &str) -> Json {
    json!({ "type": kind, "optional": true })
}

fn named(kind: &str, name: &str) -> Json {
    json!({ "type": kind, "optional": true, "name": format!("io.debezium.{name}"), "version": 1 })
}

fn with(mut schema: Json, property: &str, value: impl Into<Json>) -> Json {
    schema[property] = value.into();
    schema
}

fn field(name: &str, schema: Json) -> Json {
    with(schema, "field", name)
}

/// Fields of plain types, each as `NAME TYPE`, with a `?` after one that is optional.
fn fields(list: &str) -> Vec<Json> {
    let one = |(name, kind): (&str, &str)| {
        field(name, with(plain(kind.trim_end_matches('?')), "optional", kind.ends_with('?')))
    };
    list.split(", ").filter_map(|it| it.split_once(' ')).map(one).collect()
}

fn structure(name: String, fields: Vec<Json>) -> Json {
    json!({ "type": "struct", "fields": fields, "optional": false, "name": name })
}

fn composite(name: &str, doc: &str, parts: &str) -> Json {
    with(with(named("struct", name), "fields", fields(parts)), "doc", doc)
}

fn column(column: &Column, encoding: &Encoding, table: Option<&Table>) -> Json {
    let bits = |length: u32| {
        with(named("bytes", "data.Bits"), "parameters", json!({ "length": length.to_string() }))
    };
    match *encoding {
        Encoding::Bool | Encoding::Bit | Encoding::BitField { length: 1 } => plain("boolean"),
        Encoding::Int if column.native.starts_with("year") => named("int32", "time.Year"),
        Encoding::Int | Encoding::Unsigned => match column.canonical {
            Type::Int { bits: ..=16 } => plain("int16"),
            Type::Int { bits: ..=32 } => plain("int32"),
            _ => plain("int64"),
        },
        Encoding::Float32 => plain("float"),
        Encoding::Float64 => plain("double"),
        Encoding::Unscaled(Some(scale)) => {
            let mut parameters = json!({ "scale": scale.to_string() });
            if let Type::Decimal(Some((precision, _))) = column.canonical {
                parameters["connect.decimal.precision"] = precision.to_string().into();
            }
            let name = "org.apache.kafka.connect.data.Decimal";
            with(with(named("bytes", ""), "name", name), "parameters", parameters)
        }
        Encoding::Unscaled(None) => {
            composite("data.VariableScaleDecimal", "Variable scaled decimal", "scale int32, value bytes")
        }
        Encoding::Text => text(column, table),
        Encoding::Decimal | Encoding::Money | Encoding::Any | Encoding::Spelled => plain("string"),
        Encoding::Uuid => named("string", "data.Uuid"),
        Encoding::Map => named("string", "data.Json"),
        Encoding::Bytes => plain("bytes"),
        Encoding::Date => named("int32", "time.Date"),
        Encoding::Time(Unit::Millis) => named("int32", "time.Time"),
        Encoding::Time(Unit::Micros) => named("int64", "time.MicroTime"),
        Encoding::Timestamp(Unit::Millis) => named("int64", "time.Timestamp"),
        Encoding::Timestamp(Unit::Micros) => named("int64", "time.MicroTimestamp"),
        Encoding::Instant { .. } => named("string", "time.ZonedTimestamp"),
        Encoding::ZonedTime => named("string", "time.ZonedTime"),
        Encoding::Duration => named("int64", "time.MicroDuration"),
        Encoding::BitField { length } => bits(length.into()),
        Encoding::Bits { .. } => match column.shape {
            Some(Shape::Bits { length: Some(length), .. }) => bits(length),
            _ => bits(i32::MAX as u32),
        },
        Encoding::Point | Encoding::Geometry { point: true } => composite(
            "data.geometry.Point",
            "Geometry (POINT)",
            "x double, y double, wkb bytes?, srid int32?",
        ),
        Encoding::Geometry { point: false } => {
            composite("data.geometry.Geometry", "Geometry", "wkb bytes, srid int32?")
        }
        Encoding::Array(ref elements) => {
            with(plain("array"), "items", self::column(&elements.0, &elements.1, table))
        }
    }
}

/// Without a `table`, an enumeration is plain text.
fn text(column: &Column, table: Option<&Table>) -> Json {
    let own = format!("CREATE TYPE {} AS ENUM (", column.native);
    let declared =
        table.into_iter().flat_map(|table| &table.prerequisites).find_map(|it| it.sql.strip_prefix(&own));
    let listed = |word| column.native.strip_prefix(word).filter(|_| table.is_some());
    let choice = |name, list| with(named("string", name), "parameters", json!({ "allowed": labels(list) }));
    match (declared.or(listed("enum(")), listed("set(")) {
        (Some(list), _) => choice("data.Enum", list),
        (_, Some(list)) => choice("data.EnumSet", list),
        _ if column.canonical == Type::Json => named("string", "data.Json"),
        _ if column.native == "xml" => named("string", "data.Xml"),
        _ => plain("string"),
    }
}

/// From SQL's `'a', 'b''c'` to `a,b'c`.
fn labels(list: &str) -> String {
    let pieces: Vec<&str> = list.split('\'').collect();
    let inner = pieces.get(1..pieces.len() - 1).unwrap_or_default().iter().enumerate();
    let spell = |(at, piece): (usize, &&str)| match (at % 2, piece.is_empty()) {
        (0, _) => piece.replace(',', "\\,"),
        (_, true) => "'".into(),
        (_, false) => ",".into(),
    };
    inner.map(spell).collect()
}

fn row<'a>(
    columns: impl Iterator<Item = (&'a Column, &'a Encoding)>,
    table: &Table,
    is_key: bool,
) -> Vec<Json> {
    // A key's bytes decide its partition, so they must not change when an enumeration gains a label.
    let one = |(it, encoding): (&Column, _)| {
        let is_optional = it.nullable || !table.key.contains(&it.name);
        field(&it.name, with(column(it, encoding, Some(table).filter(|_| !is_key)), "optional", is_optional))
    };
    columns.map(one).collect()
}

pub fn key<'a>(
    topic: &str,
    table: &Table,
    columns: impl Iterator<Item = (&'a Column, &'a Encoding)>,
) -> Json {
    structure(format!("{topic}.Key"), row(columns, table, true))
}

pub fn value<'a>(
    topic: &str,
    table: &Table,
    columns: impl Iterator<Item = (&'a Column, &'a Encoding)>,
) -> Json {
    let image = with(structure(format!("{topic}.Value"), row(columns, table, false)), "optional", true);
    let block = fields("id string, total_order int64, data_collection_order int64");
    let transaction = with(with(structure("event.block".into(), block), "optional", true), "version", 1);
    let mut all = vec![field("before", image.clone()), field("after", image)];
    all.extend([field("source", source(&table.engine)), field("transaction", transaction)]);
    all.extend(fields("op string, ts_ms int64?, ts_us int64?, ts_ns int64?"));
    with(structure(format!("{topic}.Envelope"), all), "version", 2)
}

fn source(engine: &str) -> Json {
    let snapshot = with(named("string", "data.Enum"), "parameters", json!({ "allowed": SNAPSHOT_MARKS }));
    let mut all = fields("version string, connector string, name string, ts_ms int64");
    all.push(field("snapshot", with(snapshot, "default", "false")));
    all.extend(fields("db string, sequence string?, ts_us int64?, ts_ns int64?"));
    all.extend(fields(match engine {
        "mysql" => {
            "table string?, server_id int64, gtid string?, file string, pos int64, row int32, thread int64?, \
             query string?, origin string?"
        }
        _ => "schema string, table string, txId int64?, lsn int64?, xmin int64?, origin string?, origin_lsn int64?",
    }));
    let name = format!("io.debezium.connector.{}.Source", crate::envelope::connector(engine));
    with(structure(name, all), "version", 1)
}

/// With the properties in Kafka Connect's order, so that a key has the bytes that Debezium would give it.
pub fn write(schema: &Json, out: &mut Vec<u8>) {
    use crate::json::Json as _;
    const ORDER: [&str; 10] =
        ["type", "fields", "items", "optional", "name", "version", "doc", "parameters", "default", "field"];
    out.raw("{");
    for (property, value) in ORDER.iter().filter_map(|&it| Some((it, schema.get(it)?))) {
        out.string(property).raw(":");
        match (property, value) {
            ("fields", Json::Array(fields)) => {
                out.raw("[");
                for field in fields {
                    write(field, out);
                    out.raw(",");
                }
                out.close(b']');
            }
            ("items", _) => write(value, out),
            _ => _ = out.raw(value.to_string()),
        }
        out.raw(",");
    }
    out.close(b'}');
}

#[test]
fn labels_keep_their_quotes_and_commas() {
    assert_eq!(labels("'sad', 'it''s', '','a,b') CHARACTER SET x"), "sad,it's,,a\\,b");
}
