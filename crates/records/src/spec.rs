//! What a user says about an unload file.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use wakeline_core::{Error, ErrorKind, Result};

use crate::decode::CodePage;

/// How one table is read from a file. `docs/records.md` explains each field, under the same name.
#[derive(Clone, Debug, Default)]
pub struct Spec {
    pub table: String,
    pub file: PathBuf,
    pub copybook: PathBuf,
    pub recfm: RecordFormat,
    pub lrecl: Option<usize>,
    pub encoding: Encoding,
    pub layout: Vec<String>,
    pub when: Vec<Condition>,
    pub unless: Vec<Condition>,
    pub key: Vec<String>,
    pub columns: Option<Vec<String>>,
    pub exclude: Vec<String>,
    pub binary: Vec<String>,
    pub max_delete: MaxDelete,
    pub ready: Option<String>,
    /// Set for an IMS unload.
    pub segment: Option<String>,
    pub parent: Option<String>,
    pub dbd: Option<PathBuf>,
}

/// A field, and the values of which it must have one.
pub type Condition = (String, Vec<String>);

/// What a copybook leaves open about its fields' bytes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Encoding {
    pub codepage: CodePage,
    pub machine: Option<Machine>,
    pub decimal_comma: bool,
    pub blanks: Blanks,
    /// Whether fields move up behind a table that is not full. Unless it is said, a record's length must show it.
    pub odoslide: Option<bool>,
}

/// Declares an enum that is written as one of a few words, in any case.
macro_rules! words {
    ($(#[$meta:meta])* $name:ident, $key:literal, { $($(#[$doc:meta])* $variant:ident: [$first:literal $(, $other:literal)*],)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $name {
            $($(#[$doc])* $variant),*
        }

        impl FromStr for $name {
            type Err = Error;

            fn from_str(word: &str) -> Result<Self> {
                match &*word.trim().to_lowercase() {
                    $($first $(| $other)* => Ok(Self::$variant),)*
                    _ => Err(unknown($key, word, [$($first),*].join(", "))),
                }
            }
        }
    };
}

words!(#[derive(Default)] RecordFormat, "recfm", {
    #[default]
    Fixed: ["fb", "f"],
    /// With or without block descriptors, as the file shows.
    Variable: ["vb", "v", "vbs"],
    Unblocked: ["rdw"],
    Blocked: ["bdw"],
    Lines: ["text"],
});

words!(
    /// Decides the byte order of COMP-5 and the form of COMP-1 and COMP-2.
    Machine, "machine", {
    Ibm: ["ibm"],
    Intel: ["intel"],
});

words!(
    /// What a number that is all spaces, low values or high values stands for.
    #[derive(Default)] Blanks, "blanks", {
    /// NULL where that loses and invents nothing: spaces and low values, outside the key.
    #[default]
    Unset: ["unset"],
    Null: ["null"],
    Zero: ["zero"],
    Refused: ["error"],
});

pub(crate) fn unknown(key: &str, word: &str, known: impl fmt::Display) -> Error {
    Error::new(ErrorKind::Usage, format_args!("there is no {key} {word:?}"))
        .with_fix(format_args!("use one of {known}"))
}

/// How many of a table's rows one unload may delete.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum MaxDelete {
    /// A tenth, or one row if the table is not left empty; but not the rows at the file's end.
    #[default]
    Usual,
    Percent(f64),
    Rows(u64),
}

impl MaxDelete {
    pub(crate) fn allows(self, deleted: u64, of: u64, left: u64) -> bool {
        match self {
            Self::Usual => deleted <= of / 10 || deleted == 1 && left > 0,
            Self::Percent(percent) => deleted as f64 * 100.0 <= percent * of as f64,
            Self::Rows(most) => deleted <= most,
        }
    }
}

impl FromStr for MaxDelete {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parsed = match text.trim().strip_suffix('%') {
            Some(share) => {
                share.trim().parse().ok().filter(|it| (0.0..=100.0).contains(it)).map(Self::Percent)
            }
            None => text.trim().parse().ok().map(Self::Rows),
        };
        parsed.ok_or_else(|| {
            Error::new(ErrorKind::Usage, format_args!("max_delete cannot be {text:?}"))
                .with_fix("write a share such as \"10%\", or a number of rows")
        })
    }
}

impl fmt::Display for MaxDelete {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Usual => f.write_str("10%"),
            Self::Percent(percent) => write!(f, "{percent}%"),
            Self::Rows(rows) => write!(f, "{rows}"),
        }
    }
}
