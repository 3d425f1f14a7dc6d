//! The form of Debezium's own events.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;
use wakeline_core::{Column, Error, ErrorKind, Result, Table, Type};

use super::form::{Form, key_positions};
use super::kind::{Customs, Decimals, Kind, MICROS, MILLIS};
use super::payload::{Fields, Source, parse};
use super::plain::{ENGINE, PlainCodec};
use super::{Expectation, MOST_BITS, foreign};

/// One of Kafka Connect's schemas.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Schema {
    #[serde(rename = "type")]
    base: String,
    name: String,
    field: String,
    optional: bool,
    default: Option<IgnoredAny>,
    parameters: BTreeMap<String, String>,
    fields: Vec<Schema>,
    items: Option<Box<Schema>>,
}

pub fn form(
    expected: &Expectation,
    source: &Source<'_>,
    schema: Option<&str>,
    row: &Fields<'_>,
    key: Vec<String>,
) -> Result<Form> {
    let destination = expected.destination.as_ref();
    let counterpart = |name: &str| {
        let alike = || destination?.columns.iter().find(|column| column.name.eq_ignore_ascii_case(name));
        destination?.column(name).or_else(alike)
    };
    let (mut columns, mut untyped) = (Vec::new(), Vec::new());
    if let Some(schema) = schema {
        let envelope: Schema = parse(schema)?;
        let after = envelope.fields.iter().find(|field| field.field == "after");
        for field in &after.ok_or_else(|| foreign("its schema has no field after"))?.fields {
            let (kind, column) = field.column(source.is_binlog()).map_err(|it| it.in_column(&field.field))?;
            columns.push((counterpart(&field.field).into_iter().fold(kind, Kind::toward), column));
        }
    } else {
        let is_exact = destination.is_some_and(|table| table.engine == source.engine());
        let customs = Customs { decimals: expected.decimals, is_exact };
        for name in row.names() {
            let found = counterpart(name);
            untyped.extend(found.is_none().then(|| name.to_owned()));
            let canonical = found.map_or(Type::Any, |column| column.canonical.clone());
            let column = Column { name: name.into(), canonical, ..Column::default() };
            columns.push((found.map_or(Kind::Any, |column| Kind::of(column, customs)), column));
        }
    }
    let (kinds, mut columns): (Vec<Kind>, Vec<Column>) = columns.into_iter().unzip();
    for column in &mut columns {
        column.generated =
            counterpart(&column.name).and_then(|it| it.generated.as_ref()).map(|_| String::new());
    }
    let table =
        Table { name: expected.table.clone(), engine: ENGINE.into(), columns, key, ..Table::default() };
    Ok(Form {
        key: key_positions(&table)?,
        table,
        codec: &PlainCodec,
        origin: source.engine().into(),
        is_marked: false,
        is_declared: schema.is_some(),
        untyped,
        kinds,
    })
}

impl Schema {
    fn column(&self, is_binlog: bool) -> Result<(Kind, Column)> {
        let (kind, canonical, native) = self.meaning(is_binlog)?;
        // A type without a canonical one is declared in PostgreSQL's words.
        let native = if canonical == Type::Other && !is_binlog { native } else { String::new() };
        let (name, nullable, has_default) = (self.field.clone(), self.optional, self.default.is_some());
        Ok((kind, Column { name, nullable, has_default, ..Column::of_type(native, canonical) }))
    }

    fn parameter<T: std::str::FromStr>(&self, name: &str) -> Option<T> {
        self.parameters.get(name)?.parse().ok()
    }

    /// With the type's name in PostgreSQL.
    fn meaning(&self, is_binlog: bool) -> Result<(Kind, Type, String)> {
        let decimal = |scale| Kind::Decimal { scale, strings: Some(Decimals::Precise) };
        let time = |digits| if is_binlog { Type::Duration { digits } } else { Type::Time { digits } };
        let name =
            self.name.strip_prefix("io.debezium.").or(self.name.strip_prefix("org.apache.kafka.connect."));
        let (kind, canonical, native) = match (name.unwrap_or_default(), &*self.base) {
            ("data.Decimal", _) => {
                let limits = self.parameter("connect.decimal.precision").zip(self.parameter("scale"));
                (decimal(self.parameter("scale")), Type::Decimal(limits), "numeric")
            }
            ("data.VariableScaleDecimal", _) => (decimal(None), Type::Decimal(None), "numeric"),
            ("time.Date" | "data.Date" | "time.IsoDate", _) => (Kind::Date, Type::Date, "date"),
            ("time.Time" | "data.Time", _) => (Kind::Time(MILLIS), time(3), "time(3)"),
            ("time.MicroTime" | "time.IsoTime", _) => (Kind::Time(MICROS), time(6), "time"),
            ("time.NanoTime", _) => (Kind::Time(1), time(6), "time"),
            ("time.Timestamp" | "data.Timestamp", _) => {
                (Kind::Timestamp(MILLIS), Type::Timestamp { digits: 3 }, "timestamp(3)")
            }
            ("time.MicroTimestamp" | "time.IsoTimestamp", _) => {
                (Kind::Timestamp(MICROS), Type::Timestamp { digits: 6 }, "timestamp")
            }
            ("time.NanoTimestamp", _) => (Kind::Timestamp(1), Type::Timestamp { digits: 6 }, "timestamp"),
            ("time.ZonedTimestamp", _) => (Kind::Instant, Type::Instant { digits: 6 }, "timestamptz"),
            ("time.ZonedTime", _) => (Kind::Text, Type::Other, "time with time zone"),
            ("time.MicroDuration" | "time.Interval", _) => (Kind::Interval, Type::Other, "interval"),
            ("data.Uuid", _) => (Kind::Text, Type::Uuid, "uuid"),
            ("data.Json", _) => (Kind::Text, Type::Json, "json"),
            ("data.Bits", _) if is_binlog => (Kind::BitField, Type::Decimal(Some((20, 0))), ""),
            ("data.Bits", _) => {
                let length = self.parameter("length").filter(|&length| length <= MOST_BITS);
                return Ok((
                    Kind::Bits(length.unwrap_or(0)),
                    Type::Other,
                    match length {
                        Some(length) => format!("bit({length})"),
                        None => "bit varying".into(),
                    },
                ));
            }
            (name, _) if name.starts_with("data.geometry.") && is_binlog => (Kind::Geometry, Type::Bytes, ""),
            ("data.geometry.Point", _) => (Kind::Point, Type::Other, "point"),
            ("data.geometry.Geometry" | "data.geometry.Geography", _) => {
                (Kind::GeometryText, Type::TEXT, "text")
            }
            (name, "array") if name.ends_with("Vector") => (Kind::Json, Type::TEXT, "text"),
            ("" | "time.Year", "int8" | "int16") => (Kind::Int, Type::Int { bits: 16 }, "smallint"),
            ("" | "time.Year", "int32") => (Kind::Int, Type::Int { bits: 32 }, "integer"),
            ("", "int64") => (Kind::Int, Type::Int { bits: 64 }, "bigint"),
            ("", "float" | "float32") => (Kind::Float, Type::Float32, "real"),
            ("", "double" | "float64") => (Kind::Float, Type::Float64, "double precision"),
            ("", "boolean") => (Kind::Bool, Type::Bool, "boolean"),
            ("", "bytes") => (Kind::Bytes, Type::Bytes, "bytea"),
            ("", "map") => (Kind::Json, Type::Json, "json"),
            (_, "string") => (Kind::Text, Type::TEXT, "text"),
            ("", "array") if self.items.as_ref().is_some_and(|items| items.base != "array") => {
                let (kind, _, native) = self.items.as_ref().expect("it was just seen").meaning(is_binlog)?;
                return Ok((Kind::Array(kind.into()), Type::Other, native + "[]"));
            }
            _ => {
                let cause = format!("Wakeline does not know the type {} {}", self.base, self.name);
                return Err(Error::new(ErrorKind::Data, cause.trim_end())
                    .with_fix("put the column in the connector's column.exclude.list"));
            }
        };
        Ok((kind, canonical, native.into()))
    }
}
