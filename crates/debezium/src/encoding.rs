//! Debezium's encoding of each type of column.

use std::io::Write;

use wakeline_core::contract::Codec;
use wakeline_core::shape::{self, Interval, Shape};
use wakeline_core::{Column, Type, Value};

use crate::json::Json;
use crate::temporal::{self, Unit};
use crate::unscaled;

const UNAVAILABLE: &str = "__debezium_unavailable_value";
/// The name-based UUID of [`UNAVAILABLE`].
const UNAVAILABLE_UUID: &str = "b68a35a7-17ad-35b3-af2a-ae46edb4545a";

/// Each but `Any` stands for one of Kafka Connect's schemas.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Encoding {
    Bool,
    Int,
    Float32,
    Float64,
    /// As a string.
    Decimal,
    /// Kafka Connect's decimal, with this scale or each value's own.
    Unscaled(Option<i16>),
    Text,
    Uuid,
    Bytes,
    Date,
    Time(Unit),
    Timestamp(Unit),
    Instant {
        digits: u8,
    },
    ZonedTime,
    Duration,
    Bit,
    Bits {
        varying: bool,
    },
    BitField {
        length: u8,
    },
    Unsigned,
    Geometry {
        point: bool,
    },
    Money,
    Point,
    Map,
    Array(Box<(Column, Encoding)>),
    /// Each value is written as what it is.
    Any,
    /// Each value is written as a string, whatever it is.
    Spelled,
}

/// What Debezium's encoding left out of a value, if anything.
pub type Loss = Option<&'static str>;

impl Encoding {
    pub fn of(column: &Column) -> Self {
        match (&column.shape, &column.canonical) {
            (Some(Shape::Array(element)), _) => {
                Self::Array(Box::new(((**element).clone(), Self::of(element))))
            }
            (Some(Shape::Bits { length: Some(1), .. }), _) => Self::Bit,
            (&Some(Shape::Bits { varying, .. }), _) => Self::Bits { varying },
            (Some(Shape::Interval), _) => Self::Duration,
            (Some(Shape::Map), _) => Self::Map,
            (Some(Shape::Money), _) => Self::Money,
            (Some(Shape::Point), _) => Self::Point,
            (Some(Shape::ZonedTime), _) => Self::ZonedTime,
            (Some(Shape::Integer), _) | (None, Type::Int { .. }) => Self::Int,
            (&Some(Shape::BitField { length }), _) => Self::BitField { length },
            (&Some(Shape::Geometry { point }), _) => Self::Geometry { point },
            (Some(Shape::Unsigned), _) => Self::Unsigned,
            (None, Type::Duration { .. }) => Self::Time(Unit::Micros),
            (None, Type::Bool) => Self::Bool,
            (None, Type::Float32) => Self::Float32,
            (None, Type::Float64) => Self::Float64,
            (None, Type::Decimal(_)) => Self::Decimal,
            (None, Type::Text { .. } | Type::Json | Type::Other) => Self::Text,
            (None, Type::Uuid) => Self::Uuid,
            (Some(Shape::Lsn), _) | (None, Type::Bytes) => Self::Bytes,
            (None, Type::Date) => Self::Date,
            (None, &Type::Time { digits }) => Self::Time(Unit::holding(digits)),
            (None, &Type::Timestamp { digits }) => Self::Timestamp(Unit::holding(digits)),
            (None, &Type::Instant { digits }) => Self::Instant { digits },
            (None, Type::Any) => Self::Any,
        }
    }

    /// The encoding under a schema block, which knows no number beyond 63 bits and no column of any type.
    pub fn typed(column: &Column, precise: bool) -> Self {
        match (Self::of(column), &column.canonical) {
            (Self::Array(elements), _) => {
                let encoding = Self::typed(&elements.0, precise);
                Self::Array(Box::new((elements.0, encoding)))
            }
            (Self::Any, _) => Self::Spelled,
            (Self::Unsigned, _) if precise => Self::Unscaled(Some(0)),
            (Self::Unsigned, _) => Self::Decimal,
            (Self::Money, _) if precise => Self::Unscaled(Some(2)),
            (Self::Decimal, Type::Decimal(limits)) if precise => {
                Self::Unscaled(limits.map(|(_, scale)| scale))
            }
            (encoding, _) => encoding,
        }
    }

    /// Fails, perhaps having written a part, if the encoding cannot hold the value.
    #[inline]
    pub fn write(&self, value: &Value<'_>, codec: &dyn Codec, out: &mut Vec<u8>) -> Option<Loss> {
        match (self, value) {
            (Self::Int, &Value::Int(number)) => out.integer(number),
            (Self::Text | Self::Uuid, Value::Text(text)) => out.string(text),
            _ => return self.write_other(value, codec, out),
        };
        Some(None)
    }

    fn write_other(&self, value: &Value<'_>, codec: &dyn Codec, out: &mut Vec<u8>) -> Option<Loss> {
        match (self, value) {
            (Self::Any, _)
            | (Self::Bool, Value::Bool(_))
            | (Self::Bytes, Value::Bytes(_))
            | (Self::Float32 | Self::Float64, Value::Float(_)) => match *value {
                Value::Float(wide) if *self == Self::Float32 && f64::from(wide as f32) == wide => {
                    _ = out.float(wide as f32)
                }
                _ => write_plainly(value, out),
            },
            (Self::Decimal, Value::Decimal(digits)) => _ = out.string(special_decimal(digits)),
            (Self::Decimal, &Value::Int(number)) => _ = out.raw("\"").integer(number).raw("\""),
            (Self::Decimal, Value::Float(number)) if number.is_finite() => {
                write!(out, "\"{number}\"").ok()?
            }
            (&Self::Unscaled(scale), Value::Decimal(digits)) => unscaled::write(digits, scale, out)?,
            (&Self::Unscaled(scale), Value::Text(text)) if text.contains('$') => {
                unscaled::write(str::from_utf8(&Vec::from_iter(shape::money(text))).ok()?, scale, out)?
            }
            (Self::Spelled, Value::Text(_) | Value::Bytes(_)) => write_plainly(value, out),
            (Self::Spelled, _) => _ = out.string(&value.to_string()),
            (Self::Unsigned, _) => _ = out.integer(unsigned(value)?),
            (Self::BitField { length: 1 }, _) => write_plainly(&Value::Bool(unsigned(value)? == 1), out),
            (Self::BitField { length }, _) => {
                out.base64(unsigned(value)?.to_le_bytes().get(..length.div_ceil(8).into())?);
            }
            (&Self::Geometry { point }, Value::Bytes(bytes)) => write_geometry(bytes, point, out)?,
            (Self::Date, &Value::Date(date)) => _ = out.integer(temporal::days(date)),
            (Self::Time(unit), &Value::Time(time)) => _ = out.integer(unit.since_midnight(time)?),
            (Self::Timestamp(unit), &Value::Timestamp(at)) => _ = out.integer(unit.since_1970(at)?),
            (&Self::Instant { digits }, &Value::Instant(at)) => temporal::write_instant(at, digits, out),
            _ => {
                return match (self.canonical(), value) {
                    (Some(canonical), _) => self.write(&borrowed(value).fit(&canonical).ok()?, codec, out),
                    (None, Value::Text(text)) => self.write_shaped(text, codec, out),
                    (None, _) => None,
                };
            }
        }
        Some(None)
    }

    /// The type whose values the encoding takes, unless it takes the text of a shape.
    fn canonical(&self) -> Option<Type> {
        Some(match self {
            Self::Bool => Type::Bool,
            Self::Int => Type::Int { bits: 64 },
            Self::Float32 | Self::Float64 => Type::Float64,
            Self::Decimal | Self::Unscaled(_) => Type::Decimal(None),
            Self::Text | Self::Uuid => Type::TEXT,
            Self::Bytes => Type::Bytes,
            Self::Date => Type::Date,
            Self::Time(_) => Type::Time { digits: 6 },
            Self::Timestamp(_) => Type::Timestamp { digits: 6 },
            Self::Instant { .. } => Type::Instant { digits: 6 },
            _ => return None,
        })
    }

    fn write_shaped(&self, text: &str, codec: &dyn Codec, out: &mut Vec<u8>) -> Option<Loss> {
        let mut loss = None;
        match self {
            Self::ZonedTime => {
                let (time, ahead) = shape::zoned_time(text)?;
                temporal::write_zoned_time(time, ahead, out);
                loss = (ahead != 0 || text.starts_with("24"))
                    .then_some("gives the time of day in UTC, without its zone");
            }
            Self::Duration => {
                let interval = Interval::parse(text)?;
                out.integer(temporal::duration(interval)?);
                loss = (interval.months != 0).then_some("counts a month as 30.4375 days");
            }
            Self::Bit if text.len() == 1 => write_plainly(&Value::Bool(text == "1"), out),
            &Self::Bits { varying } => {
                write_bits(text, out);
                loss = (varying && text.starts_with('0')).then_some("drops a bit string's leading zeros");
            }
            Self::Money => {
                out.raw("\"").extend(shape::money(text));
                out.raw("\"");
            }
            Self::Point => write_point(shape::point(text)?, out),
            Self::Map => write_map(text, out)?,
            Self::Array(elements) => {
                let (column, encoding) = &**elements;
                out.raw("[");
                shape::elements(text, |element| {
                    match element.map(|cell| codec.decode(column, cell.as_bytes())) {
                        Some(value) => loss = encoding.write(&value.ok()?, codec, out)?.or(loss),
                        None => _ = out.raw("null"),
                    }
                    out.raw(",");
                    Some(())
                })?;
                out.close(b']');
            }
            _ => return None,
        }
        Some(loss)
    }

    /// Whether the placeholder is a value of the encoding's own schema.
    pub fn holds_placeholder(&self) -> bool {
        match self {
            Self::Array(elements) => match elements.1 {
                Self::Int | Self::Float32 | Self::Float64 | Self::Date => true,
                Self::Time(_) | Self::Timestamp(_) | Self::Duration => true,
                ref other => other.holds_placeholder(),
            },
            Self::Text | Self::Spelled | Self::Decimal | Self::Money | Self::Uuid | Self::Map => true,
            Self::Bytes | Self::Bits { .. } | Self::Instant { .. } | Self::ZonedTime => true,
            _ => false,
        }
    }

    /// What stands for a value that an update left alone and the source did not send.
    pub fn write_placeholder(&self, out: &mut Vec<u8>) {
        match self {
            Self::Bytes | Self::Bits { .. } => _ = out.base64(UNAVAILABLE.as_bytes()),
            Self::Map => _ = out.string(&format!(r#"{{"{UNAVAILABLE}":"{UNAVAILABLE}"}}"#)),
            Self::Array(elements) => {
                out.raw("[");
                match &elements.1 {
                    Self::Uuid => _ = out.string(UNAVAILABLE_UUID),
                    Self::Float32 | Self::Float64 => {
                        UNAVAILABLE.bytes().for_each(|byte| _ = out.float(f64::from(byte)).raw(","))
                    }
                    Self::Int | Self::Date | Self::Time(_) | Self::Timestamp(_) | Self::Duration => {
                        UNAVAILABLE.bytes().for_each(|byte| _ = out.integer(byte).raw(","))
                    }
                    other => other.write_placeholder(out),
                }
                out.close(b']');
            }
            _ => _ = out.string(UNAVAILABLE),
        }
    }
}

/// The value as the nearest thing in JSON, whatever its column.
pub fn write_plainly(value: &Value<'_>, out: &mut Vec<u8>) {
    match value {
        Value::Bool(flag) => out.raw(if *flag { "true" } else { "false" }),
        Value::Int(number) => out.integer(*number),
        Value::Float(number) => out.float(*number),
        Value::Decimal(text) | Value::Text(text) => out.string(text),
        Value::Bytes(bytes) => out.base64(bytes),
        other => out.string(&other.to_string()),
    };
}

fn borrowed<'a>(value: &'a Value<'_>) -> Value<'a> {
    match value {
        Value::Text(text) => Value::Text((&**text).into()),
        other => other.clone(),
    }
}

fn special_decimal(digits: &str) -> &str {
    match digits {
        "NaN" => "NAN",
        "Infinity" => "POSITIVE_INFINITY",
        "-Infinity" => "NEGATIVE_INFINITY",
        _ => digits,
    }
}

/// The bits as a little-endian number in as few bytes as hold it.
fn write_bits(digits: &str, out: &mut Vec<u8>) {
    let byte = |digits: &[u8]| digits.iter().fold(0, |byte, digit| byte << 1 | digit & 1);
    out.base64(&digits.trim_start_matches('0').as_bytes().rchunks(8).map(byte).collect::<Vec<u8>>());
}

fn write_point((x, y): (f64, f64), out: &mut Vec<u8>) {
    // Well-known binary: the mark for little-endian, the number of the type, and the coordinates.
    let mut binary = [0; 21];
    binary[..2].fill(1);
    binary[5..13].copy_from_slice(&x.to_le_bytes());
    binary[13..].copy_from_slice(&y.to_le_bytes());
    write_spatial(Some((x, y)), &binary, 0, out);
}

fn write_geometry(bytes: &[u8], is_point: bool, out: &mut Vec<u8>) -> Option<()> {
    let (srid, binary) = bytes.split_first_chunk()?;
    let coordinate =
        |at| Some(f64::from_le_bytes(*binary.get(at..)?.first_chunk().filter(|_| binary[0] == 1)?));
    let point = if is_point { Some((coordinate(5)?, coordinate(13)?)) } else { None };
    write_spatial(point, binary, u32::from_le_bytes(*srid), out);
    Some(())
}

/// An `srid` of 0 stands for none.
fn write_spatial(point: Option<(f64, f64)>, binary: &[u8], srid: u32, out: &mut Vec<u8>) {
    out.raw("{");
    if let Some((x, y)) = point {
        out.raw(r#""x":"#).float(x).raw(r#","y":"#).float(y).raw(",");
    }
    out.raw(r#""wkb":"#).base64(binary).raw(r#","srid":"#);
    if srid == 0 { out.raw("null") } else { out.integer(srid) }.raw("}");
}

fn unsigned(value: &Value<'_>) -> Option<u64> {
    match value {
        Value::Decimal(digits) => digits.parse().ok(),
        _ => value.as_int()?.try_into().ok(),
    }
}

/// A string that holds a JSON object.
fn write_map(text: &str, out: &mut Vec<u8>) -> Option<()> {
    let mut object = Vec::with_capacity(text.len() + 2);
    object.raw("{");
    shape::entries(text, |key, value| {
        object.string(key).raw(":");
        match value {
            Some(value) => object.string(value).raw(","),
            None => object.raw("null,"),
        };
    })?;
    out.string(str::from_utf8(object.close(b'}')).ok()?);
    Some(())
}
