//! How one column's values are stored in a row image, and how they become cells.

use std::io::Write;
use std::net::Ipv4Addr;

use wakeline_core::Result;

use super::json::{Binary, longest};
use super::number::{Decimal, big_endian, little_endian, print_integer, print_padded, signed};
use super::temporal::{Temporal, print_stored_date};
use crate::connection::Fields;
use crate::source::binlog::{damaged, inflate_cell};

#[derive(Clone, Copy, Debug)]
pub enum Extent {
    Fixed(usize),
    /// The value follows its length, which has this many bytes.
    Counted(usize),
}

impl Extent {
    #[inline]
    pub fn take<'a>(self, image: &mut Fields<'a>) -> Result<&'a [u8]> {
        let length = match self {
            Self::Fixed(width) => width,
            Self::Counted(width) => image.integer(width)? as usize,
        };
        image.take(length)
    }
}

#[derive(Clone, Debug)]
pub enum Format {
    Signed,
    Unsigned,
    Float,
    Double,
    Decimal(Decimal),
    Bit,
    Year,
    Date,
    Temporal(Temporal),
    Bytes,
    /// Of this length. The binlog drops the zeros at the end, here and from the next three.
    Binary(usize),
    Uuid,
    Inet4,
    Inet6,
    Compressed,
    Enum(Vec<Vec<u8>>),
    Set(Vec<Vec<u8>>),
    Json,
}

impl Format {
    #[inline]
    pub fn print(&self, value: &[u8], out: &mut Vec<u8>) -> Result<()> {
        match self {
            Self::Signed => print_integer(signed(value), out),
            Self::Unsigned => print_integer(little_endian(value), out),
            Self::Float => print_float(f32::from_bits(little_endian(value) as u32), out),
            Self::Double => print_float(f64::from_bits(little_endian(value)), out),
            Self::Decimal(decimal) => decimal.print(value, out)?,
            Self::Bit => print_integer(big_endian(value), out),
            Self::Year => print_padded(if value == [0] { 0 } else { 1900 + little_endian(value) }, 4, out),
            Self::Date => print_stored_date(value, out),
            Self::Temporal(temporal) => temporal.print(value, out),
            Self::Bytes => out.extend_from_slice(value),
            Self::Binary(length) => {
                out.extend_from_slice(value);
                out.resize(out.len() + length.saturating_sub(value.len()), 0);
            }
            Self::Uuid => print_uuid(&padded(value), out),
            Self::Inet4 => print_inet4(padded(value), out),
            Self::Inet6 => print_inet6(padded(value), out),
            Self::Compressed => inflate_cell(value, out)?,
            // 0 stands for a value that was not valid.
            Self::Enum(labels) => {
                if let Some(at) = little_endian(value).checked_sub(1) {
                    out.extend_from_slice(
                        labels.get(at as usize).ok_or_else(|| damaged("an ENUM without a label"))?,
                    );
                }
            }
            Self::Set(labels) => {
                let (members, start) = (little_endian(value), out.len());
                for (label, _) in labels.iter().zip(0..64).filter(|(_, bit)| members >> bit & 1 == 1) {
                    out.extend((out.len() > start).then_some(b','));
                    out.extend_from_slice(label);
                }
            }
            Self::Json => Binary::document(value).print(0, longest(value.len(), out), out)?,
        }
        Ok(())
    }
}

fn print_float(number: impl zmij::Float, out: &mut Vec<u8>) {
    out.extend_from_slice(zmij::Buffer::new().format(number).as_bytes());
}

fn padded<const N: usize>(value: &[u8]) -> [u8; N] {
    std::array::from_fn(|at| value.get(at).copied().unwrap_or(0))
}

pub fn print_uuid(bytes: &[u8; 16], out: &mut Vec<u8>) {
    let mut text = [b'-'; 36];
    for (dashes, part) in [0..4, 4..6, 6..8, 8..10, 10..16].into_iter().enumerate() {
        let digits = &mut text[2 * part.start + dashes..2 * part.end + dashes];
        hex::encode_to_slice(&bytes[part], digits).expect("there are two digits for each byte");
    }
    out.extend_from_slice(&text);
}

fn print_inet4(bytes: [u8; 4], out: &mut Vec<u8>) {
    write!(out, "{}", Ipv4Addr::from(bytes)).expect("a Vec takes all");
}

/// Unlike the standard form, MariaDB's shortens even one zero, and knows IPv4-compatible addresses.
fn print_inet6(bytes: [u8; 16], out: &mut Vec<u8>) {
    let groups: [u64; 8] = std::array::from_fn(|at| big_endian(&bytes[2 * at..][..2]));
    let zeros_from = |at: usize| at..at + groups[at..].iter().take_while(|&&group| group == 0).count();
    let gap = (0..8).rev().map(zeros_from).max_by_key(ExactSizeIterator::len).expect("there are groups");
    if gap == (0..6) || gap == (0..5) && groups[5] == 0xffff {
        out.extend_from_slice(if gap.end == 6 { b"::" } else { b"::ffff:" });
        return print_inet4(padded(&bytes[12..]), out);
    }
    let print_groups = |groups: &[u64], out: &mut Vec<u8>| {
        for (at, group) in groups.iter().enumerate() {
            write!(out, "{}{group:x}", if at == 0 { "" } else { ":" }).expect("a Vec takes all");
        }
    };
    print_groups(&groups[..gap.start], out);
    out.extend_from_slice(if gap.is_empty() { b"" } else { b"::" });
    print_groups(&groups[gap.end..], out);
}
