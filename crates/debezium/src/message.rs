//! Events as the messages of a topic: a key, a value and headers.
//!
//! The buffers keep their schema blocks from one message to the next, so those cost nothing to write.

use wakeline_core::contract::Codec;
use wakeline_core::{Layout, Result, Row};

use crate::json::Json;
use crate::marks::{self, Description, Marker, Stamp};
use crate::{Envelope, Event, TableEncoder, schema};

/// A buffer that one long row has grown gives back what is beyond this.
const ROOM: usize = 16 << 10;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Form {
    /// Whether keys and values have a schema block, and so hold nothing that their types cannot.
    pub schemas: bool,
    /// Whether decimals are Kafka Connect's rather than strings. That too binds each column to one type.
    pub precise: bool,
    /// Whether a cell that its type cannot hold is written as null, rather than refused.
    pub nulls_misfits: bool,
}

/// Takes a key, a value and headers.
pub trait Post: FnMut(Option<&[u8]>, Option<&[u8]>, &[(&str, &[u8])]) -> Result<()> {}

impl<T: FnMut(Option<&[u8]>, Option<&[u8]>, &[(&str, &[u8])]) -> Result<()>> Post for T {}

/// For one version of a table.
pub struct TopicEncoder {
    pub table: TableEncoder,
    marker: Marker,
    has_key: bool,
    key: Part,
    value: Part,
    header: Vec<u8>,
    other_key: Vec<u8>,
}

struct Part {
    text: Vec<u8>,
    /// Where its payload starts: 0 without a schema block.
    start: usize,
}

impl Part {
    fn new(schema: Option<serde_json::Value>) -> Self {
        let mut text = Vec::new();
        if let Some(schema) = schema {
            schema::write(&schema, text.raw(r#"{"schema":"#));
            text.raw(r#","payload":"#);
        }
        Self { start: text.len(), text }
    }

    #[inline]
    fn fill(&mut self, write: impl FnOnce(&mut Vec<u8>) -> Result<()>) -> Result<()> {
        self.text.truncate(self.start);
        write(&mut self.text)?;
        self.text.raw(if self.start > 0 { "}" } else { "" });
        Ok(())
    }
}

impl TopicEncoder {
    /// `layout` has the columns of the description's table.
    pub fn new(description: &Description, layout: &Layout, codec: &'static dyn Codec, form: Form) -> Self {
        let Description { topic, table: described, .. } = description;
        let table = TableEncoder::in_form(&described.name, layout, codec, form);
        let typed = |&at: &usize| (&layout.columns[at], table.encoding(at));
        let all = (0..layout.columns.len()).map(|at| typed(&at));
        Self {
            key: Part::new(form.schemas.then(|| schema::key(topic, described, layout.key.iter().map(typed)))),
            value: Part::new(form.schemas.then(|| schema::value(topic, described, all))),
            marker: Marker::new(description, codec),
            has_key: !layout.key.is_empty(),
            header: Vec::new(),
            other_key: Vec::new(),
            table,
        }
    }

    /// What every key starts with.
    pub fn key_schema(&self) -> &[u8] {
        &self.key.text[..self.key.start]
    }

    /// Posts an event, and with `tombstones` the one that follows a delete. Each half of a key change
    /// has the other as its `partner`.
    #[inline]
    pub fn write(
        &mut self,
        (envelope, stamp): (&mut Envelope, Stamp),
        (event, partner): (Event<'_>, Option<Event<'_>>),
        tombstones: bool,
        mut post: impl Post,
    ) -> Result<()> {
        let Self { table, marker, key, value, header, other_key, .. } = self;
        let subject = event.subject().filter(|_| self.has_key);
        subject.map_or(Ok(()), |row| key.fill(|out| table.write_key(row, out)))?;
        envelope.set_number(stamp.number);
        table.misfits.clear();
        value.fill(|out| envelope.write(table, event, out))?;
        let (is_delete, key) = (event.op == b'd', subject.map(|_| &key.text[..]));
        let successor = partner.filter(|_| is_delete);
        header.clear();
        marker.also_keep(event, &table.misfits);
        marker.write(stamp, event, successor, header);
        other_key.clear();
        partner.and_then(Event::subject).map_or(Ok(()), |row| table.write_key(row, other_key))?;
        let other = (if is_delete { "__debezium.newkey" } else { "__debezium.oldkey" }, &other_key[..]);
        let headers = 1 + usize::from(partner.is_some());
        post(key, Some(&value.text), &[(marks::HEADER, &header[..]), other][..headers])?;
        if is_delete && tombstones && key.is_some() {
            header.clear();
            marker.write_tombstone(stamp, event, successor, header);
            post(key, None, &[(marks::HEADER, &header[..]), other][..headers])?;
        }
        if value.text.capacity() > 2 * value.start + 4 * ROOM {
            value.text.truncate(value.start);
            value.text.shrink_to(value.start + ROOM);
            *header = Vec::new();
        }
        Ok(())
    }
}

impl<'a> Event<'a> {
    /// The row whose key the event has.
    pub fn subject(self) -> Option<Row<'a>> {
        self.after.or(self.before)
    }
}
