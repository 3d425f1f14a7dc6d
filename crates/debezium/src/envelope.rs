//! What surrounds an event's rows: where it came from, and when.

use std::io::Write;

use wakeline_core::{Context, Micros, Offset, Result};

use crate::json::Json;
use crate::table::Image;
use crate::{EVENT_START, Event, TableEncoder};

#[derive(Clone, Copy, Debug)]
pub struct Server<'a> {
    /// [`Traits::engine`](wakeline_core::contract::Traits::engine).
    pub engine: &'a str,
    /// What Debezium calls the topic prefix.
    pub name: &'a str,
    pub database: &'a str,
}

/// The buffers are an event's text, in order, cut wherever it differs from one event to the next.
#[derive(Default)]
pub struct Envelope {
    /// Whether `source` has the fields of Debezium's MySQL connector, or those of its PostgreSQL one.
    is_binlog: bool,
    server: Vec<u8>,
    database: Vec<u8>,
    up_to_number: Vec<u8>,
    up_to_table: Vec<u8>,
    /// Up to the number of a binlog's row.
    after_table: Vec<u8>,
    up_to_op: Vec<u8>,
    end: Vec<u8>,
    offset: Offset,
    /// How many events have had this offset.
    number: u64,
    /// What `source.snapshot` says, while it is not `false`.
    snapshot: Option<&'static str>,
    /// Whether a schema block limits the numbers.
    is_typed: bool,
}

pub(crate) fn connector(engine: &str) -> &str {
    if engine == "postgres" { "postgresql" } else { engine }
}

impl Envelope {
    pub fn new(Server { engine, name, database }: Server<'_>) -> Self {
        let mut envelope = Self { is_binlog: engine == "mysql", ..Self::default() };
        envelope.server.raw(r#","source":{"version":"#).string(env!("CARGO_PKG_VERSION"));
        envelope.server.raw(r#","connector":"#).string(connector(engine)).raw(r#","name":"#).string(name);

        if !envelope.is_binlog {
            envelope.database.raw(r#","db":"#).string(database);
        }
        envelope.set_context(Context::default());
        envelope.set_clock(Micros::default());
        envelope
    }

    /// For events that have a schema block. A number that its type cannot hold is then null or 0.
    pub fn typed(self, is_typed: bool) -> Self {
        Self { is_typed, ..self }
    }

    /// Events are numbered within their context's offset, so one that is written again after a
    /// restart has the `sequence` that it had before.
    pub fn set_context(&mut self, context: Context<'_>) {
        if std::mem::replace(&mut self.offset, context.offset) != context.offset {
            self.number = 0;
        }
        let mut digits = itoa::Buffer::new();
        let offset = digits.format(context.offset.0);
        let Self { is_binlog, server, database, up_to_number, up_to_table, after_table, up_to_op, .. } = self;
        [&mut *up_to_number, up_to_table, after_table, up_to_op].into_iter().for_each(Vec::clear);
        write_millis(context.time, up_to_number.raw(server));
        up_to_number.raw(r#","snapshot":""#).raw(self.snapshot.unwrap_or("false")).raw("\"");
        up_to_number.raw(database).raw(r#","sequence":"[\""#).raw(offset).raw(r#"\",\""#);
        write_finer_times(context.time, up_to_table.raw(r#"\"]""#));
        if *is_binlog {
            up_to_table.raw(r#","db":"#);
            let (file, position) = ((context.offset.0 >> 64) as u32, context.offset.0 as u64);
            after_table.raw(r#","server_id":"#).integer(context.server).raw(r#","gtid":"#);
            match context.author {
                "" => after_table.raw("null"),
                author => after_table.raw("\"").raw(author).integer(context.transaction).raw("\""),
            };
            write!(after_table, r#","file":"{file:06}","pos":{position},"row":"#)
                .expect("a Vec takes every write");
            write_origin(context.origin, up_to_op.raw(r#","thread":null,"query":null"#));
        } else {
            up_to_table.raw(r#","schema":"#);
            match context.transaction {
                0 => up_to_op.raw(r#","txId":null"#),
                number if self.is_typed && number > i64::MAX as u64 => up_to_op.raw(r#","txId":null"#),
                number => up_to_op.raw(r#","txId":"#).integer(number),
            };
            let lsn = if self.is_typed && context.offset.0 > i64::MAX as u128 { "null" } else { offset };
            write_origin(context.origin, up_to_op.raw(r#","lsn":"#).raw(lsn).raw(r#","xmin":null"#));
            up_to_op.raw(r#","origin_lsn":null"#);
        }
        up_to_op.raw(r#"},"transaction":null,"op":""#);
    }

    /// Begins the events of a snapshot, or ends them. They are numbered from its time on, so that they
    /// come after all earlier events of its offset, and are never taken for those of another snapshot.
    pub fn set_snapshot(&mut self, context: Option<Context<'_>>) {
        self.snapshot = context.map(|_| "true");
        if let Some(context) = context {
            self.set_context(context);
            self.number = context.time.0.unsigned_abs();
        }
    }

    /// Says where in a snapshot the next events stand, in Debezium's words.
    pub fn mark_snapshot(&mut self, mark: &'static str, context: Context<'_>) {
        if self.snapshot.replace(mark) != Some(mark) {
            self.set_context(context);
        }
    }

    /// Gives the next event this number, which is at least 1.
    pub(crate) fn set_number(&mut self, number: u64) {
        self.number = number - 1;
    }

    /// Sets the time at which events say that they were written.
    pub fn set_clock(&mut self, now: Micros) {
        self.end.clear();
        write_millis(now, self.end.raw("\""));
        write_finer_times(now, &mut self.end);
        self.end.raw("}");
    }

    /// Appends one event, with no line break in it, or else nothing.
    #[inline]
    pub fn write(&mut self, table: &mut TableEncoder, event: Event<'_>, out: &mut Vec<u8>) -> Result<()> {
        let start = out.len();
        self.number += 1;
        table
            .write(event.before, Image::Before, out.raw(EVENT_START))
            .and_then(|()| table.write(event.after, Image::After, out.raw(r#","after":"#)))
            .inspect_err(|_| out.truncate(start))?;
        out.raw(&self.up_to_number).integer(self.number).raw(&self.up_to_table).raw(&table.source);
        if self.is_binlog {
            let fits = !self.is_typed || self.number <= i32::MAX as u64;
            out.raw(&self.after_table).integer(if fits { self.number - 1 } else { 0 });
        }
        out.raw(&self.up_to_op).raw([event.op]).raw(&self.end);
        Ok(())
    }
}

fn write_origin(origin: &str, out: &mut Vec<u8>) {
    out.raw(r#","origin":"#);
    if origin.is_empty() {
        out.raw("null")
    } else {
        out.string(origin)
    };
}

fn write_millis(Micros(time): Micros, out: &mut Vec<u8>) {
    out.raw(r#","ts_ms":"#).integer(time.div_euclid(1000));
}

fn write_finer_times(Micros(time): Micros, out: &mut Vec<u8>) {
    out.raw(r#","ts_us":"#).integer(time).raw(r#","ts_ns":"#).integer(time.saturating_mul(1000));
}
