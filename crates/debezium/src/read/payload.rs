//! The parts of a message, borrowed from it.

use std::borrow::Cow;
use std::fmt;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use wakeline_core::{Error, ErrorKind, Micros, Offset, Result};

use super::{Gtid, Op, Snapshot, foreign};
use crate::marks::Stamp;

pub fn parse<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T> {
    // The error's own text may quote a value.
    serde_json::from_str(json).map_err(|error| match error.to_string() {
        text if text.starts_with("missing field") => foreign(text),
        _ => foreign(format_args!("its JSON is not as expected at column {}", error.column())),
    })
}

/// Takes the schema block off the keys or the values of one topic.
#[derive(Default)]
pub struct Wrapping {
    /// All that came before the last payload, unless that was not the end of its message.
    start: Vec<u8>,
    schema: String,
    number: u64,
    is_wrapped: bool,
}

impl Wrapping {
    #[inline]
    pub fn unwrap<'a>(&mut self, message: &'a [u8]) -> Result<&'a str> {
        let text = |bytes| str::from_utf8(bytes).map_err(|_| foreign("it is not JSON"));
        let known = message.strip_prefix(&self.start[..]).filter(|_| !self.start.is_empty());
        let payload = known.and_then(|rest| rest.strip_suffix(b"}"));
        self.is_wrapped = payload.is_some();
        match payload {
            Some(payload) => text(payload),
            None if message.starts_with(crate::EVENT_START) => text(message),
            None => self.learn(text(message)?),
        }
    }

    fn learn<'a>(&mut self, message: &'a str) -> Result<&'a str> {
        let Some(Fields(fields)) = parse::<Option<Fields<'_>>>(message)? else { return Ok("null") };
        let named = |wanted| fields.iter().find(|(name, _)| name == wanted).map(|&(_, value)| value);
        let is_wrapping = |&(schema, _): &(&str, &str)| fields.len() == 2 && schema.starts_with(['{', 'n']);
        let Some((schema, payload)) = named("schema").zip(named("payload")).filter(is_wrapping) else {
            return Ok(message);
        };
        self.is_wrapped = schema != "null";
        let length = payload.as_ptr().addr() - message.as_ptr().addr();
        let is_last = self.is_wrapped && length + payload.len() + 1 == message.len();
        message.as_bytes()[..if is_last { length } else { 0 }].clone_into(&mut self.start);
        schema.clone_into(&mut self.schema);
        self.number = xxhash_rust::xxh3::xxh3_64(schema.as_bytes());
        Ok(payload)
    }

    /// The last message's, here and below.
    pub fn schema(&self) -> Option<&str> {
        self.is_wrapped.then_some(&self.schema)
    }

    pub fn number(&self) -> u64 {
        if self.is_wrapped { self.number } else { 0 }
    }
}

/// An object's names, each with the JSON of its value.
#[derive(Default)]
pub struct Fields<'a>(pub Vec<(Cow<'a, str>, &'a str)>);

impl<'a> Fields<'a> {
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(name, _)| &**name)
    }

    /// `at` is where it is likely to be.
    #[inline]
    pub fn get(&self, name: &str, at: usize) -> Option<&'a str> {
        let is_it = |field: &&(Cow<'a, str>, &'a str)| field.0 == name;
        self.0.get(at).filter(is_it).or_else(|| self.0.iter().find(is_it)).map(|field| field.1)
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Fields<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Name<'a>(#[serde(borrow)] Cow<'a, str>);
        struct Collector;
        impl<'de> Visitor<'de> for Collector {
            type Value = Fields<'de>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Fields<'de>, A::Error> {
                let mut fields = Vec::with_capacity(16);
                while let Some((Name(name), value)) = map.next_entry::<Name<'de>, &'de RawValue>()? {
                    fields.push((name, value.get()));
                }
                Ok(Fields(fields))
            }
        }
        deserializer.deserialize_map(Collector)
    }
}

#[derive(Deserialize)]
pub struct Envelope<'a, S> {
    #[serde(borrow)]
    pub before: Option<Fields<'a>>,
    #[serde(borrow)]
    pub after: Option<Fields<'a>>,
    pub source: S,
    op: &'a str,
    ts_ms: i64,
    ts_us: Option<i64>,
}

impl<S> Envelope<'_, S> {
    pub fn op(&self) -> Result<Op> {
        Ok(match self.op {
            "c" => Op::Create,
            "u" => Op::Update,
            "d" => Op::Delete,
            "r" => Op::Read,
            "t" => Op::Truncate,
            other => return Err(foreign(format_args!("its op is {other:.10}"))),
        })
    }

    pub fn written(&self) -> Micros {
        time(self.ts_ms, self.ts_us)
    }
}

fn time(millis: i64, micros: Option<i64>) -> Micros {
    Micros(micros.unwrap_or(millis.saturating_mul(1000)))
}

/// All that is needed of `source` where marks give the position.
#[derive(Deserialize)]
pub struct Timing {
    ts_us: i64,
    #[serde(rename = "txId")]
    transaction: Option<u64>,
}

impl Timing {
    pub fn time(&self) -> Micros {
        Micros(self.ts_us)
    }

    pub fn transaction(&self) -> u64 {
        self.transaction.unwrap_or(0)
    }
}

#[derive(Deserialize)]
pub struct Source<'a> {
    connector: &'a str,
    ts_ms: i64,
    ts_us: Option<i64>,
    #[serde(borrow)]
    snapshot: Option<&'a RawValue>,
    #[serde(borrow)]
    sequence: Option<&'a RawValue>,
    /// Some connectors have a string here.
    #[serde(borrow, rename = "txId")]
    transaction: Option<&'a RawValue>,
    lsn: Option<u64>,
    #[serde(borrow)]
    file: Option<Cow<'a, str>>,
    pos: Option<u64>,
    pub row: Option<u64>,
    #[serde(borrow)]
    gtid: Option<Cow<'a, str>>,
}

impl Source<'_> {
    pub fn time(&self) -> Micros {
        time(self.ts_ms, self.ts_us)
    }

    pub fn transaction(&self) -> u64 {
        self.transaction.and_then(|number| number.get().parse().ok()).unwrap_or(0)
    }

    pub fn is_binlog(&self) -> bool {
        matches!(self.connector, "mysql" | "mariadb")
    }

    /// As [`Traits::engine`](wakeline_core::contract::Traits::engine) calls it.
    pub fn engine(&self) -> &'static str {
        if self.is_binlog() { "mysql" } else { "postgres" }
    }

    /// PostgreSQL's `lsn` alone falls where transactions overlap, so the commit before it comes first.
    /// MySQL's `row` is left out: a compressed transaction has one `pos`, at which `row` starts again and again.
    pub fn stamp(&self) -> Result<Stamp> {
        let (offset, number) = if self.is_binlog() {
            let file = self.file.as_deref().and_then(|name| name.rsplit('.').next()?.parse::<u64>().ok());
            (u128::from(file.unwrap_or(0)) << 64 | u128::from(self.pos.unwrap_or(0)), None)
        } else if self.connector == "postgresql" {
            let first = self.sequence.and_then(|pair| pair.get().split(',').next()).unwrap_or_default();
            (first.trim_matches(|letter: char| !letter.is_ascii_digit()).parse().unwrap_or(0), self.lsn)
        } else {
            let cause = format!("the positions of Debezium's {:.30} connector are not known", self.connector);
            return Err(Error::new(ErrorKind::Data, cause)
                .with_fix("read topics of its PostgreSQL, MySQL or MariaDB connector, or of Wakeline"));
        };
        Ok(Stamp { generation: 0, offset: Offset(offset), number: number.unwrap_or(0) })
    }

    /// MySQL writes `SERVER:NUMBER`, and MariaDB `DOMAIN-SERVER-NUMBER`.
    pub fn gtid(&self) -> Option<Gtid> {
        let gtid = self.gtid.as_deref()?;
        let (series, number) =
            gtid.rsplit_once(':').or_else(|| gtid.split('-').next().zip(gtid.rsplit('-').next()))?;
        Some((xxhash_rust::xxh3::xxh3_64(series.as_bytes()), number.parse().ok()?))
    }

    pub fn snapshot(&self) -> Option<Snapshot> {
        match self.snapshot?.get().trim_matches('"') {
            "first" | "first_in_data_collection" => Some(Snapshot::First),
            "true" => Some(Snapshot::Middle),
            "last" | "last_in_data_collection" => Some(Snapshot::Last),
            _ => None,
        }
    }
}
