//! MySQL's binary JSON, to the text that the server prints for it.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use wakeline_core::{Error, Result};

use super::number::{Decimal, little_endian, print_integer, signed};
use super::temporal::{Clock, print_packed, print_packed_date};
use super::types;
use crate::connection::Fields;
use crate::source::binlog::damaged;

/// The server's own limit is 100.
const DEEPEST: usize = 128;

pub fn bad_json() -> Error {
    damaged("JSON that cannot be read")
}

/// The length that `out` cannot pass by the text of so many bytes. Only values that share their bytes
/// take it further, and a few hundred bytes of those would fill any memory.
pub fn longest(stored: usize, out: &[u8]) -> usize {
    out.len() + 8 * stored
}

/// A value's type, and bytes that start with the value.
#[derive(Clone, Copy)]
pub struct Binary<'a> {
    kind: u8,
    data: &'a [u8],
}

/// An object or an array: a count, a size, a table of keys and a table of values.
pub struct Container<'a> {
    pub is_object: bool,
    pub count: usize,
    /// Of the count, the size and each position.
    width: usize,
    data: &'a [u8],
}

impl<'a> Binary<'a> {
    /// The server reads an empty document as `null`.
    pub fn document(bytes: &'a [u8]) -> Self {
        bytes.split_first().map_or(Self { kind: 4, data: &[0] }, |(&kind, data)| Self { kind, data })
    }

    pub fn container(self) -> Result<Option<Container<'a>>> {
        if self.kind > 3 {
            return Ok(None);
        }
        let width = if self.kind & 1 == 0 { 2 } else { 4 };
        let count = Fields(self.data).integer(width)? as usize;
        Ok(Some(Container { is_object: self.kind < 2, count, width, data: self.data }))
    }

    pub fn print(self, depth: usize, longest: usize, out: &mut Vec<u8>) -> Result<()> {
        let mut fields = Fields(self.data);
        match self.kind {
            _ if depth > DEEPEST || out.len() > longest => return Err(bad_json()),
            0..=3 => {
                let container = self.container()?.expect("it has the type of one");
                print_members(container.is_object, container.count, out, |at, out| {
                    container.key(at)?.inspect(|key| print_key(key, out));
                    container.value(at)?.print(depth + 1, longest, out)
                })?;
            }
            4 => out.extend(
                ["null", "true", "false"].get(fields.integer(1)? as usize).ok_or_else(bad_json)?.bytes(),
            ),
            5 | 7 | 9 => print_integer(signed(fields.take(2 << ((self.kind - 5) / 2))?), out),
            6 | 8 | 10 => print_integer(fields.integer(2 << ((self.kind - 6) / 2))?, out),
            11 => match f64::from_bits(fields.integer(8)?) {
                number if number.is_finite() => print_double(number, out),
                _ => return Err(bad_json()),
            },
            12 => print_string(counted(&mut fields)?, out),
            15 => print_opaque(fields.integer(1)? as u8, counted(&mut fields)?, out)?,
            _ => return Err(bad_json()),
        }
        Ok(())
    }
}

impl<'a> Container<'a> {
    fn from(&self, position: usize) -> Result<Fields<'a>> {
        self.data.get(position..).map(Fields).ok_or_else(bad_json)
    }

    /// `None` in an array.
    pub fn key(&self, at: usize) -> Result<Option<&'a [u8]>> {
        if !self.is_object {
            return Ok(None);
        }
        let mut entry = self.from(2 * self.width + at * (self.width + 2))?;
        let (position, length) = (entry.integer(self.width)?, entry.integer(2)?);
        self.from(position as usize)?.take(length as usize).map(Some)
    }

    pub fn value(&self, at: usize) -> Result<Binary<'a>> {
        let keys = if self.is_object { self.count * (self.width + 2) } else { 0 };
        let mut entry = self.from(2 * self.width + keys + at * (self.width + 1))?;
        let kind = entry.integer(1)? as u8;
        // A value that fits stands in place of its position.
        let is_in_place = matches!((kind, self.width), (4..=6, _) | (7 | 8, 4));
        let data = if is_in_place { entry.0 } else { self.from(entry.integer(self.width)? as usize)?.0 };
        Ok(Binary { kind, data })
    }
}

/// Bytes after their length, which has seven bits in each byte.
fn counted<'a>(fields: &mut Fields<'a>) -> Result<&'a [u8]> {
    let mut length = 0;
    for shift in (0..35).step_by(7) {
        let byte = fields.integer(1)? as usize;
        length |= (byte & 0x7f) << shift;
        if byte < 0x80 {
            return fields.take(length);
        }
    }
    Err(bad_json())
}

pub fn print_members(
    is_object: bool,
    count: usize,
    out: &mut Vec<u8>,
    mut print: impl FnMut(usize, &mut Vec<u8>) -> Result<()>,
) -> Result<()> {
    out.push(if is_object { b'{' } else { b'[' });
    for at in 0..count {
        if at > 0 {
            out.extend_from_slice(b", ");
        }
        print(at, out)?;
    }
    out.push(if is_object { b'}' } else { b']' });
    Ok(())
}

pub fn print_key(key: &[u8], out: &mut Vec<u8>) {
    print_string(key, out);
    out.extend_from_slice(b": ");
}

/// The server escapes just what `serde_json` does, and alike.
fn print_string(text: &[u8], out: &mut Vec<u8>) {
    serde_json::to_writer(out, &String::from_utf8_lossy(text)).expect("a Vec takes all");
}

/// The shortest digits. An exponent stands in for more than 15 places before the point, unless there
/// are places after it too, and for more than 14 zeros after it.
fn print_double(number: f64, out: &mut Vec<u8>) {
    out.extend(number.is_sign_negative().then_some(b'-'));
    // The standard library rounds a tie up, and the server to even, as this does.
    let mut buffer = zmij::Buffer::new();
    let text = buffer.format(number.abs());
    let (mantissa, exponent) =
        text.split_once('e').map_or((text, 0), |(it, power)| (it, power.parse().unwrap_or(0)));
    let all = mantissa.bytes().filter(|&digit| digit != b'.');
    let leading = all.clone().take_while(|&digit| digit == b'0').count();
    let trailing = all.clone().rev().take_while(|&digit| digit == b'0').count();
    let count = all.clone().count().saturating_sub(leading + trailing) as isize;
    let point = mantissa.find('.').unwrap_or(mantissa.len()) as isize - leading as isize + exponent;
    let mut digits = all.skip(leading).take(count as usize);
    let mut print_digits =
        |count: isize, out: &mut Vec<u8>| out.extend((0..count).map(|_| digits.next().unwrap_or(b'0')));
    if count == 0 {
        out.extend_from_slice(b"0.0");
    } else if point < -14 || point > 15 && point >= count {
        print_digits(1, out);
        out.extend((count > 1).then_some(b'.'));
        print_digits(count - 1, out);
        out.push(b'e');
        print_integer(point - 1, out);
    } else if point <= 0 {
        out.extend_from_slice(&b"0.00000000000000"[..2 + point.unsigned_abs()]);
        print_digits(count, out);
    } else {
        print_digits(point, out);
        out.push(b'.');
        print_digits((count - point).max(1), out);
    }
}

/// A value of an SQL type that JSON lacks.
fn print_opaque(kind: u8, data: &[u8], out: &mut Vec<u8>) -> Result<()> {
    if let (types::DECIMAL, [precision, scale, digits @ ..]) = (kind, data) {
        return Decimal::new(*precision, *scale)?.print(digits, out);
    }
    let packed = little_endian(&data[..data.len().min(8)]) as i64;
    out.push(b'"');
    match kind {
        types::DATE => print_packed_date(packed, out),
        types::OLD_TIME => print_packed(Clock::Time, packed, 6, out),
        types::OLD_DATETIME | types::OLD_TIMESTAMP => print_packed(Clock::DateTime, packed, 6, out),
        types::VAR_STRING => {
            out.pop();
            print_string(data, out);
            return Ok(());
        }
        _ => {
            let lines: Vec<String> = data.chunks(57).map(|line| BASE64_STANDARD.encode(line)).collect();
            out.extend(format!("base64:type{kind}:{}", lines.join(r"\n")).bytes());
        }
    }
    out.push(b'"');
    Ok(())
}
