//! Cells for the values of Debezium's own events, which are in no database's encoding: a byte for the
//! kind of value, and then its bytes.

use wakeline_core::calendar::{Date, Time, Timestamp};
use wakeline_core::contract::Codec;
use wakeline_core::{Column, Misfit, Value};

pub const ENGINE: &str = "debezium";

pub struct PlainCodec;

impl Codec for PlainCodec {
    #[inline]
    fn decode<'a>(&self, _: &Column, cell: &'a [u8]) -> Result<Value<'a>, Misfit> {
        decode(cell).ok_or_else(|| Misfit("the cell holds no value".into()))
    }

    #[inline]
    fn encode(&self, _: &Column, value: &Value<'_>, cell: &mut Vec<u8>) -> Result<(), Misfit> {
        let mut put = |kind: u8, bytes: &[u8]| {
            cell.push(kind);
            cell.extend_from_slice(bytes);
        };
        let point = |at: Timestamp| [days(at.date).to_le_bytes(), at.time.0.to_le_bytes()];
        match *value {
            Value::Bool(flag) => put(b'?', &i64::from(flag).to_le_bytes()),
            Value::Int(number) => put(b'i', &number.to_le_bytes()),
            Value::Float(number) => put(b'f', &number.to_le_bytes()),
            Value::Decimal(ref digits) => put(b'n', digits.as_bytes()),
            Value::Text(ref text) => put(b's', text.as_bytes()),
            Value::Bytes(ref bytes) => put(b'b', bytes),
            Value::Date(date) => put(b'd', &days(date).to_le_bytes()),
            Value::Time(time) => put(b't', &time.0.to_le_bytes()),
            Value::Timestamp(at) => put(b'T', point(at).as_flattened()),
            Value::Instant(at) => put(b'Z', point(at).as_flattened()),
        }
        Ok(())
    }
}

fn days(date: Date) -> i64 {
    date.to_days().unwrap_or(if date == Date::AfterAll { i64::MAX } else { i64::MIN })
}

#[inline]
fn decode(cell: &[u8]) -> Option<Value<'_>> {
    let (kind, bytes) = cell.split_first()?;
    let number = |at: usize| Some(i64::from_le_bytes(*bytes.get(at..)?.first_chunk()?));
    let date = || {
        number(0).map(|days| match days {
            i64::MAX => Date::AfterAll,
            i64::MIN => Date::BeforeAll,
            _ => Date::from_days(days),
        })
    };
    let point = || Some(Timestamp { date: date()?, time: Time(number(8)?) });
    Some(match kind {
        b'?' => Value::Bool(number(0)? == 1),
        b'i' => Value::Int(number(0)?),
        b'f' => Value::Float(f64::from_bits(number(0)? as u64)),
        b'n' => Value::Decimal(str::from_utf8(bytes).ok()?.into()),
        b's' => Value::Text(str::from_utf8(bytes).ok()?.into()),
        b'b' => Value::Bytes(bytes.into()),
        b'd' => Value::Date(date()?),
        b't' => Value::Time(Time(number(0)?)),
        b'T' => Value::Timestamp(point()?),
        b'Z' => Value::Instant(point()?),
        _ => return None,
    })
}
