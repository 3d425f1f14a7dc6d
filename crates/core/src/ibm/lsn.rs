//! Log sequence numbers, and the two widths in which they are stored.

use std::fmt;
use std::ops::Deref;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Error, ErrorKind, Offset, Result, Sequence};

/// An architecture level, which is all that decides the width of an LSN.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum Level {
    /// LSNs of 10 bytes.
    #[serde(rename = "0801")]
    V0801,
    /// LSNs of 16 bytes.
    #[default]
    #[serde(rename = "1001")]
    V1001,
}

impl Level {
    /// In bytes.
    pub const fn width(self) -> usize {
        match self {
            Self::V0801 => 10,
            Self::V1001 => 16,
        }
    }

    pub fn of_width(bytes: usize) -> Option<Self> {
        [Self::V0801, Self::V1001].into_iter().find(|level| level.width() == bytes)
    }

    /// Control tables also hold levels between and after the two, such as `0973` and `1021`.
    pub fn from_control_table(text: &str) -> Option<Self> {
        let number: u16 = Some(text.trim()).filter(|digits| digits.len() == 4)?.parse().ok()?;
        Some(if number < 1001 { Self::V0801 } else { Self::V1001 })
    }
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::V0801 => "0801",
            Self::V1001 => "1001",
        })
    }
}

/// The number itself, which is the same at either width.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "Offset", from = "Offset")]
pub struct Lsn(pub u128);

/// An LSN as it is stored.
#[derive(Clone, Copy, Debug)]
pub struct LsnBytes([u8; 16], Level);

impl Deref for LsnBytes {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.0[16 - self.1.width()..]
    }
}

impl Lsn {
    /// Takes either width, and says which it was.
    pub fn parse(bytes: &[u8]) -> Result<(Self, Level)> {
        let level = Level::of_width(bytes.len()).ok_or_else(|| wrong_width(bytes, &"10 or 16"))?;
        Ok((Self::read(bytes, level)?, level))
    }

    #[inline]
    pub fn read(bytes: &[u8], level: Level) -> Result<Self> {
        if bytes.len() != level.width() {
            return Err(wrong_width(bytes, &format_args!("the {} of level {level}", level.width())));
        }
        let mut wide = [0; 16];
        wide[16 - bytes.len()..].copy_from_slice(bytes);
        Ok(Self(u128::from_be_bytes(wide)))
    }

    /// Widening puts six zero bytes on the left. Narrowing fails unless those bytes are zero.
    #[inline]
    pub fn bytes(self, level: Level) -> Result<LsnBytes> {
        if level == Level::V0801 && self.0 >> 80 != 0 {
            let cause = format!("the LSN {self} does not fit in the 10 bytes of level 0801");
            return Err(Error::new(ErrorKind::Setup, cause).with_fix("move the subscription to level 1001"));
        }
        Ok(LsnBytes(self.0.to_be_bytes(), level))
    }
}

#[cold]
fn wrong_width(bytes: &[u8], expected: &dyn fmt::Display) -> Error {
    let shown = hex::encode(&bytes[..bytes.len().min(32)]);
    Error::new(ErrorKind::Setup, format!("the LSN x'{shown}' has {} bytes, not {expected}", bytes.len()))
        .with_fix(
            "finish the move to level 1001, so that the table, its synchpoint and the compatibility agree",
        )
}

impl From<Sequence> for Lsn {
    fn from(sequence: Sequence) -> Self {
        Self(u128::from(sequence.epoch) << 64 | u128::from(sequence.counter))
    }
}

/// For a source with IBM LSNs, whose offsets are its commit LSNs.
impl From<Offset> for Lsn {
    fn from(offset: Offset) -> Self {
        Self(offset.0)
    }
}

impl From<Lsn> for Offset {
    fn from(lsn: Lsn) -> Self {
        Self(lsn.0)
    }
}

/// In the narrower width that holds it.
impl fmt::Display for Lsn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "x'{:01$x}'", self.0, if self.0 >> 80 == 0 { 20 } else { 32 })
    }
}

#[test]
fn widening_adds_six_zero_bytes_and_narrowing_never_cuts() {
    let narrow = [0xff, 2, 3, 4, 5, 6, 7, 8, 9, 10];
    let lsn = Lsn::read(&narrow, Level::V0801).unwrap();
    let wide = lsn.bytes(Level::V1001).unwrap();
    assert_eq!(*wide, [&[0; 6][..], &narrow].concat());
    assert_eq!(Lsn::parse(&wide).unwrap(), (lsn, Level::V1001));
    assert_eq!(*lsn.bytes(Level::V0801).unwrap(), narrow);
    assert!(Lsn(1 << 80).bytes(Level::V0801).is_err());
    assert!(Lsn::read(&wide, Level::V0801).is_err() && Lsn::read(&narrow, Level::V1001).is_err());
    assert!(Lsn::parse(&[0; 12]).is_err());
}
