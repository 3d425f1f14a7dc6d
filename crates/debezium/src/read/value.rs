//! From the JSON of one field to a canonical value.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use bigdecimal::BigDecimal;
use bigdecimal::num_bigint::BigInt;
use serde::Deserialize;
use serde_json::value::RawValue;
use wakeline_core::calendar::{Date, Time, Timestamp};
use wakeline_core::{Misfit, Value, decimal};

use super::kind::{Decimals, Kind, MICROS, Nanos};
use crate::temporal::{DATE_AFTER_ALL, DATE_BEFORE_ALL, TIMESTAMP_AFTER_ALL, TIMESTAMP_BEFORE_ALL};

/// Beyond the digits of any database's numbers.
const MOST_DIGITS: usize = 200_000;

#[derive(Deserialize)]
struct Scaled<'a> {
    scale: i32,
    #[serde(borrow)]
    value: Cow<'a, str>,
}

#[derive(Deserialize)]
struct Spatial<'a> {
    x: Option<f64>,
    y: Option<f64>,
    #[serde(borrow)]
    wkb: Option<Cow<'a, str>>,
    srid: Option<u32>,
}

impl Kind {
    /// `json` is not null. The value may borrow from `scratch`.
    #[inline]
    pub fn read<'a>(&self, json: &'a str, scratch: &'a mut Vec<u8>) -> Result<Value<'a>, Misfit> {
        scratch.clear();
        let value = match (self, string(json)) {
            (Self::Json, _) => Some(Value::Text(json.into())),
            (Self::Unknown(reason), _) => return Err(Misfit(format!("the value cannot be read: {reason}"))),
            (&Self::Decimal { scale, strings }, Some(text)) => {
                return decimal_string(text, scale, strings, scratch);
            }
            (_, Some(text)) => self.read_string(text, scratch),
            (_, None) => self.read_other(json, scratch),
        };
        value.ok_or_else(|| {
            Misfit::new(&Value::Text(json.into()), "is not written as Debezium writes its type")
        })
    }

    #[inline]
    fn read_string<'a>(&self, text: Cow<'a, str>, scratch: &'a mut Vec<u8>) -> Option<Value<'a>> {
        Some(match self {
            Self::Float => Value::Float(text.parse().ok()?),
            Self::Bytes => Value::Bytes(bytes(&text, scratch)?.into()),
            Self::Instant => instant(&text).map_or(Value::Text(text), Value::Instant),
            // In the connector's `isostring` mode these claim to be in UTC.
            Self::Date | Self::Time(_) => Value::Text(text.trim_end_matches('Z').to_owned().into()),
            &Self::Bits(least) => bits(bytes(&text, scratch)?, least),
            Self::BitField => {
                let mut number = [0; 8];
                let bytes = bytes(&text, scratch)?;
                number.get_mut(..bytes.len())?.copy_from_slice(bytes);
                Value::Decimal(u64::from_le_bytes(number).to_string().into())
            }
            Self::Map => map(&text)?,
            _ => Value::Text(text),
        })
    }

    #[inline]
    fn read_other<'a>(&self, json: &'a str, scratch: &'a mut Vec<u8>) -> Option<Value<'a>> {
        let count = || json.parse::<i64>().ok();
        Some(match (self, json.parse::<bool>()) {
            (Self::Bits(_), Ok(flag)) => Value::Text(if flag { "1" } else { "0" }.into()),
            (Self::Bool | Self::Int | Self::BitField | Self::Any, Ok(flag)) => Value::Bool(flag),
            (Self::Int | Self::Bool, _) => Value::Int(count()?),
            (Self::Float, _) => Value::Float(json.parse().ok()?),
            (Self::Decimal { .. }, _) if json.starts_with('{') => {
                let Scaled { scale, value } = serde_json::from_str(json).ok()?;
                scaled(&value, scale, scratch)?
            }
            (Self::Decimal { .. }, _) => number(json)?,
            (Self::Date, _) => Value::Date(date(count()?)?),
            (&Self::Time(unit), _) => Value::Time(Time(micros(count()?, unit)?.try_into().ok()?)),
            (&Self::Timestamp(unit), _) => Value::Timestamp(timestamp(count()?, unit)?),
            (Self::Interval, _) => Value::Text(Value::Time(Time(count()?)).to_string().into()),
            (Self::Point | Self::Geometry | Self::GeometryText, _) => {
                self.spatial(&serde_json::from_str(json).ok()?, scratch)?
            }
            (Self::Map, _) => map(json)?,
            (Self::Array(element), _) => array(element, json, scratch)?,
            (Self::Any, _) => {
                count().map(Value::Int).or_else(|| number(json)).unwrap_or(Value::Text(json.into()))
            }
            _ => return None,
        })
    }

    fn spatial(&self, spatial: &Spatial<'_>, scratch: &mut Vec<u8>) -> Option<Value<'static>> {
        if *self == Self::Point {
            return Some(Value::Text(format!("({:?},{:?})", spatial.x?, spatial.y?).into()));
        }
        let (srid, binary) = (spatial.srid.unwrap_or(0), bytes(spatial.wkb.as_ref()?, scratch)?);
        Some(match self {
            Self::Geometry => Value::Bytes([&srid.to_le_bytes(), binary].concat().into()),
            _ => Value::Text(format!("SRID={srid};{}", &Value::Bytes(binary.into()).to_string()[2..]).into()),
        })
    }
}

/// `json` is known to be valid.
#[inline]
pub fn string(json: &str) -> Option<Cow<'_, str>> {
    let inner = json.strip_prefix('"')?.strip_suffix('"')?;
    if inner.as_bytes().contains(&b'\\') { serde_json::from_str(json).ok() } else { Some(inner.into()) }
}

fn bytes<'a>(base64: &str, scratch: &'a mut Vec<u8>) -> Option<&'a [u8]> {
    BASE64_STANDARD.decode_vec(base64, scratch).ok().map(|()| &scratch[..])
}

fn decimal_string<'a>(
    text: Cow<'a, str>,
    scale: Option<i32>,
    strings: Option<Decimals>,
    scratch: &'a mut Vec<u8>,
) -> Result<Value<'a>, Misfit> {
    let refuse = |reason| Misfit::new(&Value::Text((&*text).into()), reason);
    let digits = match &*text {
        "NAN" => "NaN",
        "POSITIVE_INFINITY" => "Infinity",
        "NEGATIVE_INFINITY" => "-Infinity",
        digits => digits,
    };
    let is_digits = decimal::is_valid(digits);
    let may_be_bytes = || text.len().is_multiple_of(4) && !text.contains(['.', '-', '_']);
    match (strings, scale) {
        (None, _) if is_digits && may_be_bytes() => Err(refuse(
            "may be digits or base64; set the subscription's decimals to the connector's decimal.handling.mode",
        )),
        (None | Some(Decimals::String), _) if is_digits && digits == text => Ok(Value::Decimal(text)),
        (None | Some(Decimals::String), _) if is_digits => Ok(Value::Decimal(digits.to_owned().into())),
        (Some(Decimals::String), _) => Err(refuse("is not a number")),
        (_, None) => Err(refuse("has no scale: that needs a schema block, or a table of the source's kind")),
        (_, Some(scale)) => scaled(&text, scale, scratch).ok_or_else(|| refuse("is not a decimal in base64")),
    }
}

/// Big-endian two's complement, with `scale` digits after the point.
fn scaled<'a>(base64: &str, scale: i32, scratch: &'a mut Vec<u8>) -> Option<Value<'a>> {
    let unscaled = bytes(base64, scratch)?;
    let mut small = [if *unscaled.first()? < 0x80 { 0 } else { 0xff }; 16];
    if unscaled.len() > MOST_DIGITS / 2 || scale.unsigned_abs() as usize > MOST_DIGITS {
        return None;
    } else if unscaled.len() > small.len() || !(0..1000).contains(&scale) {
        let number = BigDecimal::new(BigInt::from_signed_bytes_be(unscaled), scale.into());
        return Some(Value::Decimal(number.to_plain_string().into()));
    }
    small[16 - unscaled.len()..].copy_from_slice(unscaled);
    let (number, scale) = (i128::from_be_bytes(small), scale as usize);
    scratch.clear();
    let (sign, width) = (if number < 0 { "-" } else { "" }, scale + 1);
    write!(scratch, "{sign}{:0width$}", number.unsigned_abs()).ok()?;
    if scale > 0 {
        scratch.insert(scratch.len() - scale, b'.');
    }
    Some(Value::Decimal(str::from_utf8(scratch).ok()?.into()))
}

fn number(json: &str) -> Option<Value<'_>> {
    if decimal::is_valid(json) {
        return Some(Value::Decimal(json.into()));
    }
    let number: BigDecimal = json.parse().ok().filter(|_| json.len() < MOST_DIGITS)?;
    let is_sane = number.fractional_digit_count().unsigned_abs() < MOST_DIGITS as u64;
    is_sane.then(|| Value::Decimal(number.to_plain_string().into()))
}

fn date(days: i64) -> Option<Date> {
    match days {
        DATE_AFTER_ALL => Some(Date::AfterAll),
        DATE_BEFORE_ALL => Some(Date::BeforeAll),
        _ => i32::try_from(days).ok().map(|_| Date::from_days(days)),
    }
}

fn micros(count: i64, unit: Nanos) -> Option<i128> {
    let nanos = i128::from(count) * i128::from(unit);
    (nanos % i128::from(MICROS) == 0).then_some(nanos / i128::from(MICROS))
}

/// The stand-ins for the infinities come in the field's unit, or as they are.
fn timestamp(count: i64, unit: Nanos) -> Option<Timestamp> {
    let is = |stand_in: i64| count == stand_in || count == stand_in / (unit / MICROS).max(1);
    let date = match (is(TIMESTAMP_AFTER_ALL), is(TIMESTAMP_BEFORE_ALL)) {
        (true, _) => Date::AfterAll,
        (_, true) => Date::BeforeAll,
        _ => {
            let (micros, day) = (micros(count, unit)?, i128::from(wakeline_core::calendar::DAY));
            let days = i32::try_from(micros.div_euclid(day)).ok()?;
            return Some(Timestamp {
                date: Date::from_days(days.into()),
                time: Time(micros.rem_euclid(day) as i64),
            });
        }
    };
    Some(Timestamp { date, time: Time(0) })
}

/// ISO 8601 gives years before 1 and after 9999 a sign, and calls 1 BC the year 0.
fn instant(text: &str) -> Option<Timestamp> {
    Timestamp::parse(text).or_else(|| {
        let (year, rest) = text.split_at(text.get(1..)?.find('-')? + 1);
        let year = i64::from(year.parse::<i32>().ok()?);
        Timestamp::parse(&if year > 0 {
            format!("{year:04}{rest}")
        } else {
            format!("{:04}{rest} BC", 1 - year)
        })
    })
}

fn bits(number: &[u8], least: u32) -> Value<'static> {
    let digits: String = number.iter().rev().map(|byte| format!("{byte:08b}")).collect();
    let digits = digits.trim_start_matches('0');
    Value::Text(("0".repeat((least as usize).saturating_sub(digits.len())) + digits).into())
}

fn quoted(text: Option<&str>) -> String {
    text.map_or("NULL".into(), |text| format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"")))
}

fn map(json: &str) -> Option<Value<'static>> {
    let entries: BTreeMap<String, Option<String>> = serde_json::from_str(json).ok()?;
    let entry =
        |(key, value): (&String, &Option<String>)| [quoted(Some(key)), quoted(value.as_deref())].join("=>");
    Some(Value::Text(entries.iter().map(entry).collect::<Vec<_>>().join(", ").into()))
}

/// Elements are quoted only where PostgreSQL would, so that a text column gets its spelling.
fn array(element: &Kind, json: &str, scratch: &mut Vec<u8>) -> Option<Value<'static>> {
    let mut elements = Vec::new();
    for json in serde_json::from_str::<Vec<Option<&RawValue>>>(json).ok()? {
        let text =
            json.map(|json| element.read(json.get(), scratch).map(|it| it.to_string())).transpose().ok()?;
        let is_special = |letter: char| letter.is_ascii_whitespace() || "\x0b{},\"\\".contains(letter);
        let is_bare = |text: &&str| {
            !(text.is_empty() || text.eq_ignore_ascii_case("null") || text.contains(is_special))
        };
        elements.push(text.as_deref().filter(is_bare).map_or_else(|| quoted(text.as_deref()), String::from));
    }
    Some(Value::Text(format!("{{{}}}", elements.join(",")).into()))
}
