//! One elementary item: its column, and the way from its bytes to a cell.

use wakeline_core::{Cell, Column, Result, Type};

use super::edited::Edited;
use super::number::{self, Flaw, Precision, write_eight};
use super::short;
use crate::copybook::{Category, Item, MOST_DIGITS, Sign, Usage};
use crate::fault::setup;
use crate::spec::{Blanks, Encoding, Machine};

const BLANK_KEY: Flaw = "is no number, and a key cannot be NULL";
const HIGH_VALUES: Flaw = "is high values, which may mean more than that there is no number";

/// The way past a flaw that the model can accept.
pub fn fix_for(flaw: &str) -> Option<&'static str> {
    match flaw {
        BLANK_KEY => Some(
            "leave such records out with `unless`; or set blanks = \"null\", which reads such a key as 0, or as nines for high values",
        ),
        HIGH_VALUES => Some(
            "keep the field's bytes by naming it in `binary`; or set blanks = \"null\", which reads them as NULL",
        ),
        _ => None,
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Form {
    Text,
    National,
    Bytes,
    Zoned(Precision, Sign),
    Packed(Precision),
    Edited(Box<Edited>),
    Binary(Precision),
    /// The machine decides on these two.
    Native(Precision),
    Float,
}

#[derive(Clone, Debug)]
pub struct Field {
    pub name: String,
    /// As the copybook declares it.
    pub native: String,
    pub offset: usize,
    pub size: usize,
    pub form: Form,
    pub blank_when_zero: bool,
    /// A key is never NULL.
    pub is_key: bool,
}

/// What a field held.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Held {
    Value,
    Blanks,
}

impl Field {
    /// A group is text.
    pub fn new(item: &Item, decimal_comma: bool) -> Self {
        let entry = &item.entry;
        let (usage, picture) = (entry.usage.unwrap_or_default(), entry.picture.as_ref());
        let mut native = picture.map_or(String::new(), |it| format!("PIC {}", it.text)) + usage.suffix();
        let (signed, scale) = match picture.map(|it| &it.category) {
            Some(&Category::Number { signed, scale }) => (signed, scale),
            _ => (false, 0),
        };
        let precision = Precision { digits: picture.map_or(0, |it| it.width), scale, signed };
        let form = match (usage, picture.map(|it| &it.category)) {
            _ if !item.areas.is_empty() => Form::Text,
            (Usage::Binary | Usage::Compact | Usage::Address, _) => {
                Form::Binary(number::binary_precision(item.size, scale, signed))
            }
            (Usage::Native, _) => Form::Native(number::binary_precision(item.size, scale, signed)),
            (Usage::ShortFloat | Usage::LongFloat, _) => Form::Float,
            (Usage::Packed, _) => Form::Packed(precision),
            (_, Some(Category::Number { .. })) => {
                let sign = entry.sign.filter(|_| signed).unwrap_or_default();
                native += if sign.leading {
                    " LEADING"
                } else if sign.separate {
                    " TRAILING"
                } else {
                    ""
                };
                native += if sign.separate { " SEPARATE" } else { "" };
                Form::Zoned(precision, sign)
            }
            (_, Some(Category::Edited(symbols))) => {
                Edited::new(symbols, decimal_comma).map_or(Form::Text, |it| Form::Edited(it.into()))
            }
            (Usage::DoubleByte, _) | (_, Some(Category::DoubleByte)) => Form::Bytes,
            (_, Some(Category::National)) => Form::National,
            (_, Some(Category::Text) | None) => Form::Text,
        };
        Self {
            name: entry.name.clone(),
            native: native.trim().into(),
            offset: item.offset,
            size: item.size,
            blank_when_zero: entry.blank_when_zero || matches!(&form, Form::Edited(it) if it.blanks_zero()),
            form,
            is_key: false,
        }
    }

    pub fn keep_bytes(&mut self) {
        self.form = Form::Bytes;
        self.native += " AS BYTES";
    }

    /// Whether a transfer in text mode leaves it intact.
    pub fn is_printable(&self) -> bool {
        matches!(self.form, Form::Text | Form::Zoned(..) | Form::Edited(_))
    }

    /// Files in ASCII come from machines of both kinds, and their bytes do not tell.
    pub fn check_machine(&self, encoding: Encoding) -> Result<()> {
        if encoding.machine.is_some()
            || encoding.codepage.is_ebcdic()
            || !matches!(self.form, Form::Native(_) | Form::Float)
        {
            return Ok(());
        }
        Err(setup(
            format_args!(
                "the bytes of {} ({}) depend on the machine that wrote the file",
                self.name, self.native
            ),
            "set machine to \"intel\" (little-endian, IEEE floats) or \"ibm\" (big-endian, hexadecimal floats)",
        ))
    }

    pub fn column(&self) -> Column {
        let text = |length: usize| Type::Text { length: Some(length as u32), padded: false };
        let canonical = match &self.form {
            Form::Text => text(self.size),
            Form::National => text(self.size / 2),
            Form::Bytes => Type::Bytes,
            Form::Zoned(precision, _) | Form::Packed(precision) => precision.canonical(),
            Form::Edited(edited) => edited.precision.canonical(),
            Form::Binary(precision) | Form::Native(precision) => number::binary_type(self.size, *precision),
            Form::Float => Type::Float64,
        };
        Column { name: self.name.clone(), nullable: !self.is_key, ..Column::of_type(&self.native, canonical) }
    }

    /// Appends the cell for the field's `bytes`.
    #[inline(always)]
    pub fn decode(&self, bytes: &[u8], encoding: &Encoding, out: &mut Vec<u8>) -> Result<Held, Flaw> {
        let short = match self.form {
            Form::Text => return self.text(bytes, encoding, out),
            Form::Packed(precision) => short::packed(bytes, precision, out),
            Form::Zoned(precision, Sign { leading: false, separate: false }) => {
                short::zoned(bytes, precision, encoding.codepage, out)
            }
            _ => None,
        };
        if short.is_some() { Ok(Held::Value) } else { self.decode_any(bytes, encoding, out) }
    }

    #[inline(never)]
    fn decode_any(&self, bytes: &[u8], encoding: &Encoding, out: &mut Vec<u8>) -> Result<Held, Flaw> {
        let (page, is_intel) = (encoding.codepage, encoding.machine == Some(Machine::Intel));
        let (outcome, precision) = match &self.form {
            Form::Text => return self.text(bytes, encoding, out),
            Form::Zoned(precision, sign) => (number::zoned(bytes, *sign, *precision, page, out), precision),
            Form::Packed(precision) => (number::packed(bytes, *precision, out), precision),
            Form::Edited(edited) => (edited.read(bytes, page, out), &edited.precision),
            form => {
                match form {
                    Form::Binary(precision) => number::binary(bytes, false, *precision, out),
                    Form::Native(precision) => number::binary(bytes, is_intel, *precision, out),
                    Form::Float if is_intel => write_eight(number::intel_float(bytes).to_be_bytes(), out),
                    Form::Float => write_eight(number::hexadecimal_float(bytes).to_be_bytes(), out),
                    Form::National => return self.national(bytes, out),
                    _ => Cell::Value(bytes).append_to(out),
                }
                return Ok(Held::Value);
            }
        };
        match outcome {
            Ok(()) => Ok(Held::Value),
            Err(flaw) => self.blank_number(bytes, *precision, encoding, out).unwrap_or(Err(flaw)),
        }
    }

    /// No valid zoned, packed or edited number is all spaces, low values or high values.
    #[cold]
    fn blank_number(
        &self,
        bytes: &[u8],
        precision: Precision,
        encoding: &Encoding,
        out: &mut Vec<u8>,
    ) -> Option<Result<Held, Flaw>> {
        let space = encoding.codepage.space();
        let fill = [space, 0, 0xff].into_iter().find(|fill| bytes.iter().all(|byte| byte == fill))?;
        match encoding.blanks {
            _ if self.blank_when_zero && fill == space => {
                precision.write(&[], false, out);
                return Some(Ok(Held::Value));
            }
            Blanks::Refused => return None,
            Blanks::Unset if self.is_key => return Some(Err(BLANK_KEY)),
            Blanks::Unset if fill == 0xff => return Some(Err(HIGH_VALUES)),
            _ if self.is_key && fill == 0xff => {
                precision.write(&[b'9'; MOST_DIGITS][..precision.digits], false, out)
            }
            Blanks::Unset | Blanks::Null if !self.is_key => Cell::Null.append_to(out),
            _ => precision.write(&[], false, out),
        }
        Some(Ok(Held::Blanks))
    }

    /// Low values, as not every database can store a NUL. High values are characters like any other.
    #[inline]
    fn is_null_text(&self, bytes: &[u8]) -> bool {
        bytes[0] == 0 && !self.is_key && bytes.iter().all(|&byte| byte == 0)
    }

    #[inline]
    fn text(&self, bytes: &[u8], encoding: &Encoding, out: &mut Vec<u8>) -> Result<Held, Flaw> {
        if self.is_null_text(bytes) {
            Cell::Null.append_to(out);
            return Ok(Held::Blanks);
        }
        let page = encoding.codepage;
        // ASCII has no character for a high value, and borrows that of Latin-1.
        let high_values = |out: &mut Vec<u8>| {
            let is_high = bytes.iter().all(|&byte| byte == 0xff);
            is_high.then(|| bytes.iter().for_each(|_| out.extend_from_slice("ÿ".as_bytes())))
        };
        Cell::append_with(out, |out| page.decode(page.trim(bytes), out).or_else(|| high_values(out)))
            .map(|()| Held::Value)
            .ok_or("is not ASCII")
    }

    fn national(&self, mut bytes: &[u8], out: &mut Vec<u8>) -> Result<Held, Flaw> {
        if self.is_null_text(bytes) {
            Cell::Null.append_to(out);
            return Ok(Held::Blanks);
        }
        while let [rest @ .., 0, 0 | b' '] = bytes {
            bytes = rest;
        }
        Cell::append_with(out, |out| {
            for character in
                char::decode_utf16(bytes.as_chunks().0.iter().map(|&unit| u16::from_be_bytes(unit)))
            {
                let character = character.map_err(|_| "is not UTF-16")?;
                out.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
            }
            Ok(Held::Value)
        })
    }
}
