//! MySQL's compressed transactions, and MariaDB's compressed events and columns.

use std::io::{BufRead, BufReader, Read};

use flate2::bufread::{DeflateDecoder, ZlibDecoder};
use wakeline_core::{Error, Result};
use zstd::zstd_safe::{DCtx, ResetDirective};

use super::{Event, damaged};
use crate::connection::Fields;
use crate::source::row::big_endian;

/// Neither server makes an event or a value that is longer.
const LONGEST: u64 = 1 << 30;

fn unreadable(error: impl std::fmt::Display) -> Error {
    damaged(format_args!("compressed data that cannot be read ({error})"))
}

/// Appends the text or the rows of a compressed event.
pub fn inflate_event(bytes: &[u8], out: &mut Vec<u8>) -> Result<()> {
    let mut fields = Fields(bytes);
    // The method, which can only be zlib; whether its wrapper is left out; the width of the length.
    let header = fields.integer(1)?;
    let length = big_endian(fields.take(header as usize & 7)?);
    if header >> 4 != 8 || length > LONGEST {
        return Err(unreadable("its header is not known"));
    }
    let read = if header & 8 == 0 {
        ZlibDecoder::new(fields.0).take(length + 1).read_to_end(out)
    } else {
        DeflateDecoder::new(fields.0).take(length + 1).read_to_end(out)
    };
    if read.map_err(unreadable)? as u64 == length { Ok(()) } else { Err(unreadable("its length is wrong")) }
}

/// Appends the value of a `COMPRESSED` column, which stores short values as they are.
pub fn inflate_cell(bytes: &[u8], out: &mut Vec<u8>) -> Result<()> {
    match bytes {
        [] => {}
        [0, plain @ ..] => out.extend_from_slice(plain),
        _ => inflate_event(bytes, out)?,
    }
    Ok(())
}

/// Unpacks compressed transactions one event at a time.
#[derive(Default)]
pub struct Payloads {
    context: DCtx<'static>,
    event: Vec<u8>,
}

impl Payloads {
    pub fn for_each(
        &mut self,
        mut body: impl BufRead,
        take: impl FnMut(&Event<'_>) -> Result<()>,
    ) -> Result<()> {
        const ZSTD: u64 = 0;
        const NONE: u64 = 255;
        let (mut header, mut method) = (Fields(body.fill_buf().map_err(unreadable)?), ZSTD);
        let before = header.0.len();
        while let field @ 1.. = header.length()? {
            let value = header.bytes()?;
            if field == 2 {
                method = Fields(value).length()?;
            }
        }
        let length = before - header.0.len();
        body.consume(length);
        match method {
            NONE => split(body, &mut self.event, take),
            ZSTD => {
                self.context.reset(ResetDirective::SessionOnly).map_err(unreadable)?;
                let events = zstd::stream::read::Decoder::with_context(body, &mut self.context);
                split(BufReader::new(events), &mut self.event, take)
            }
            other => Err(unreadable(format_args!("method {other} is not known"))),
        }
    }
}

fn split(
    mut events: impl BufRead,
    event: &mut Vec<u8>,
    mut take: impl FnMut(&Event<'_>) -> Result<()>,
) -> Result<()> {
    while !events.fill_buf().map_err(unreadable)?.is_empty() {
        event.resize(Event::HEADER, 0);
        events.read_exact(event).map_err(unreadable)?;
        let size = Event::parse(event)?.size;
        if !(Event::HEADER..=LONGEST as usize).contains(&size) {
            return Err(unreadable("an event has an impossible size"));
        }
        // Room is taken as the bytes come, since the size may be wrong.
        (&mut events).take((size - Event::HEADER) as u64).read_to_end(event).map_err(unreadable)?;
        if event.len() < size {
            return Err(unreadable("it ends within an event"));
        }
        take(&Event::parse(event)?)?;
    }
    event.clear();
    event.shrink_to(1 << 20);
    Ok(())
}

#[test]
fn a_size_alone_takes_no_memory() {
    let (header, mut event) = ([&[0; 9][..], &(LONGEST as u32).to_le_bytes(), &[0; 6]].concat(), Vec::new());
    assert!(split(&header[..], &mut event, |_| Ok(())).is_err());
    assert!(event.capacity() < 1 << 20);
}
