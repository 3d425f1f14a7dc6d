//! From a record's bytes to a row's cells.
//!
//! A copybook is flattened once into a list of steps, with every table at its largest. Decoding runs
//! through that list, and counts the bytes that the record's tables of varying length have left out.
//!
//! Some compilers leave nothing out, and keep later fields in their places. So unless the user says
//! which it was, a field is read from another place only if the record is too short for its own.

mod codepage;
mod edited;
mod field;
mod filter;
mod flatten;
mod number;
mod short;

use wakeline_core::{Cell, Row};

use crate::spec::Encoding;
pub use codepage::CodePage;
pub use field::Field;
use field::Held;
pub use filter::Filter;
pub use flatten::Flat;
pub use number::write_eight;

const SAY_ODOSLIDE: &str = "set odoslide to true if fields move up behind a table that is not full, as with IBM's \
    compilers, or to false if they keep their places (NOODOSLIDE)";

/// Each `slot` is a number that one step leaves for a later one.
#[derive(Clone, Debug)]
enum Step<F> {
    Field(F),
    /// Notes where in this record a counter is.
    Counter {
        slot: usize,
        offset: usize,
    },
    /// Begins a table of varying length: reads its counter, whose place is in slot `at`.
    Table {
        slot: usize,
        counter: Box<Field>,
        at: usize,
        most: usize,
    },
    /// Skips to the table's end unless the record has this occurrence.
    Occurrence {
        slot: usize,
        index: usize,
    },
    End {
        slot: usize,
        most: usize,
        size: usize,
    },
    /// Around an area with several definitions, which is as long whatever its tables hold.
    Enter {
        slot: usize,
    },
    Leave {
        slot: usize,
    },
}

/// Bytes that are not what their field declares.
#[derive(Clone, Debug)]
pub struct BadField {
    pub name: String,
    pub native: String,
    /// Within the record, which may end sooner.
    pub bytes: std::ops::Range<usize>,
    pub flaw: String,
    /// If there is a likelier one than correcting the record.
    pub fix: Option<&'static str>,
}

#[derive(Clone, Debug)]
pub struct Decoder {
    steps: Vec<Step<Field>>,
    slots: Vec<usize>,
    encoding: Encoding,
    /// With all tables full: the record's length, and the end of its last field that is no FILLER.
    length: usize,
    reach: usize,
    /// How many key fields have held no number.
    pub blank_keys: u64,
}

impl Decoder {
    pub fn fields(&self) -> impl Iterator<Item = &Field> {
        fields(&self.steps)
    }

    /// Appends a cell for each field.
    pub fn decode(&mut self, record: &[u8], out: &mut Vec<u8>) -> Result<(), Box<BadField>> {
        let Self { steps, slots, encoding, length, reach, blank_keys } = self;
        let (mut steps, mut left_out) = (steps.iter(), 0);
        // The first field that is only presumed to have moved up, and where to.
        let mut moved: Option<(&Field, usize)> = None;
        while let Some(step) = steps.next() {
            match *step {
                Step::Field(ref field) => {
                    let held = read(field, field.offset - left_out, record, encoding, out);
                    if held.map_err(|bad| bad.after(moved))? == Held::Blanks {
                        *blank_keys += u64::from(field.is_key);
                    }
                }
                Step::Counter { slot, offset } => slots[slot] = offset - left_out,
                Step::Table { slot, ref counter, at, most } => {
                    slots[slot] = count(counter, slots[at], most, record, encoding, out)
                        .map_err(|bad| bad.after(moved))?
                }
                Step::Occurrence { slot, index } if index >= slots[slot] => {
                    let is_end =
                        |step: &Step<Field>| matches!(*step, Step::End { slot: it, .. } if it == slot);
                    while steps.as_slice().first().is_some_and(|step| !is_end(step)) {
                        if let Some(Step::Field(_)) = steps.next() {
                            Cell::Null.append_to(out);
                        }
                    }
                }
                Step::Occurrence { .. } => {}
                Step::End { slot, most, .. } if slots[slot] == most || encoding.odoslide == Some(false) => {}
                Step::End { slot, most, size } => {
                    left_out += (most - slots[slot]) * size;
                    if moved.is_none() && encoding.odoslide.is_none() {
                        moved = fields(steps.as_slice())
                            .next()
                            .map(|it| (it, it.offset.saturating_sub(left_out)));
                    }
                    if let Some(moved) = moved.filter(|_| record.len() + left_out > *length) {
                        return Err(misplaced(moved, record, *length - left_out));
                    }
                }
                Step::Enter { slot } => slots[slot] = left_out,
                Step::Leave { slot } => left_out = slots[slot],
            }
        }
        // A record may lack its last FILLER, and so be short although nothing has moved.
        match moved {
            Some(moved) if (*reach..*length - left_out).contains(&record.len()) => {
                Err(misplaced(moved, record, *length - left_out))
            }
            _ => Ok(()),
        }
    }
}

fn fields(steps: &[Step<Field>]) -> impl Iterator<Item = &Field> {
    steps.iter().filter_map(|step| if let Step::Field(field) = step { Some(field) } else { None })
}

impl BadField {
    #[cold]
    fn after(mut self: Box<Self>, moved: Option<(&Field, usize)>) -> Box<Self> {
        if moved.is_some() {
            self.flaw += ", behind a table that is not full";
            self.fix = Some(
                "correct the record or the copybook; if it was written with NOODOSLIDE, set odoslide to false",
            );
        }
        self
    }
}

#[cold]
fn misplaced((field, at): (&Field, usize), record: &[u8], implied: usize) -> Box<BadField> {
    let flaw = format!(
        "may not be its bytes: it follows a table that is not full, and the record has {} bytes where DEPENDING ON implies {implied}",
        record.len()
    );
    BadField { fix: Some(SAY_ODOSLIDE), ..*bad(field, at, &flaw) }.into()
}

#[cold]
fn bad(field: &Field, at: usize, flaw: &str) -> Box<BadField> {
    let Field { name, native, size, .. } = field.clone();
    BadField { name, native, bytes: at..at + size, flaw: flaw.into(), fix: field::fix_for(flaw) }.into()
}

#[inline(always)]
fn read(
    field: &Field,
    at: usize,
    record: &[u8],
    encoding: &Encoding,
    out: &mut Vec<u8>,
) -> Result<Held, Box<BadField>> {
    let bytes = record.get(at..at + field.size).ok_or("is all that the record has of it");
    bytes.and_then(|bytes| field.decode(bytes, encoding, out)).map_err(|flaw| bad(field, at, flaw))
}

/// A blank counter counts nothing. `spare` is left as it was.
fn count(
    counter: &Field,
    at: usize,
    most: usize,
    record: &[u8],
    encoding: &Encoding,
    spare: &mut Vec<u8>,
) -> Result<usize, Box<BadField>> {
    let start = spare.len();
    read(counter, at, record, encoding, spare)?;
    let count = match Row(&spare[start..]).cell(0) {
        Cell::Value(bytes) => bytes.try_into().map_or(-1, i64::from_be_bytes),
        _ => 0,
    };
    spare.truncate(start);
    let count = usize::try_from(count).ok().filter(|&count| count <= most);
    count.ok_or_else(|| bad(counter, at, &format!("is no count from 0 to {most}")))
}
