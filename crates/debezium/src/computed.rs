//! Cells for the columns that a map computes. They have no type of the source's, which its codec may need.

use std::collections::BTreeMap;
use std::sync::Mutex;

use wakeline_core::contract::Codec;
use wakeline_core::{Column, Misfit, Type, Value};

struct WithComputed(&'static dyn Codec);

/// The codec of `engine`, except that it keeps a computed column's value as its text.
pub fn with_computed(engine: &str, codec: &'static dyn Codec) -> &'static dyn Codec {
    static MADE: Mutex<BTreeMap<String, &'static WithComputed>> = Mutex::new(BTreeMap::new());
    let mut made = MADE.lock().expect("nothing here panics");
    *made.entry(engine.into()).or_insert_with(|| Box::leak(Box::new(WithComputed(codec))))
}

fn is_computed(column: &Column) -> bool {
    column.native.is_empty() && column.canonical != Type::Any
}

impl Codec for WithComputed {
    fn decode<'a>(&self, column: &Column, cell: &'a [u8]) -> Result<Value<'a>, Misfit> {
        if !is_computed(column) {
            return self.0.decode(column, cell);
        }
        match (&column.canonical, str::from_utf8(cell)) {
            (Type::Bytes, _) | (_, Err(_)) => Ok(Value::Bytes(cell.into())),
            (Type::Float32 | Type::Float64, Ok(text)) if let Ok(number) = text.parse() => {
                Ok(Value::Float(number))
            }
            (Type::Decimal(_), Ok(text)) => Ok(Value::Decimal(text.into())),
            (canonical, Ok(text)) => Value::Text(text.into()).fit(canonical),
        }
    }

    fn encode(&self, column: &Column, value: &Value<'_>, cell: &mut Vec<u8>) -> Result<(), Misfit> {
        match value {
            _ if !is_computed(column) => return self.0.encode(column, value, cell),
            Value::Bytes(bytes) => cell.extend_from_slice(bytes),
            _ => value.write_text(cell),
        }
        Ok(())
    }
}
