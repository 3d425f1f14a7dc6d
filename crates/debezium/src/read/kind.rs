//! How a field's JSON stands for its value.

use wakeline_core::shape::Shape;
use wakeline_core::{Column, Type};

use crate::temporal::Unit;

/// How a connector writes decimals: its `decimal.handling.mode`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decimals {
    Precise,
    String,
}

/// A count of time, by how many nanoseconds each is.
pub type Nanos = i64;
pub const MICROS: Nanos = 1000;
pub const MILLIS: Nanos = 1000 * MICROS;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Kind {
    Bool,
    Int,
    Float,
    Text,
    Bytes,
    /// A string is base64 or digits, as `strings` says. The scale is that of the former.
    Decimal {
        scale: Option<i32>,
        strings: Option<Decimals>,
    },
    Date,
    Time(Nanos),
    Timestamp(Nanos),
    Instant,
    /// Microseconds, which become the text of an interval.
    Interval,
    /// A boolean or a little-endian number, which becomes at least so many `0`s and `1`s.
    Bits(u32),
    /// The same, which stays a number.
    BitField,
    Point,
    /// As in [`Shape::Geometry`].
    Geometry,
    /// It becomes the text that PostGIS reads.
    GeometryText,
    /// An object, or a string that holds one, which becomes the text of a [`Shape::Map`].
    Map,
    Array(Box<Kind>),
    /// The value is its own JSON.
    Json,
    /// Each value is what it looks like.
    Any,
    /// No value can be read, for this reason.
    Unknown(&'static str),
}

/// What decides how a connector has written a column.
#[derive(Clone, Copy)]
pub struct Customs {
    pub decimals: Option<Decimals>,
    /// Whether the column has the source's own precision and scale.
    pub is_exact: bool,
}

impl Kind {
    /// For values that were written from a column like this one.
    pub fn of(column: &Column, customs: Customs) -> Self {
        let counted = |kind: fn(Nanos) -> Self, digits| match customs.is_exact {
            true => kind(Unit::holding(digits) as i64 * MICROS),
            false => {
                Self::Unknown("its unit is known only from a schema block, or a table of the source's kind")
            }
        };
        match (&column.shape, &column.canonical) {
            (Some(Shape::Array(element)), _) => Self::Array(Self::of(element, customs).into()),
            (&Some(Shape::Bits { length, varying }), _) => {
                Self::Bits(length.filter(|_| !varying).unwrap_or(0))
            }
            (Some(Shape::BitField { .. }), _) => Self::BitField,
            (Some(Shape::Geometry { .. }), _) => Self::Geometry,
            (Some(Shape::Interval), _) => Self::Interval,
            (Some(Shape::Map), _) => Self::Map,
            (Some(Shape::Money), _) => Self::Decimal { scale: Some(2), strings: customs.decimals },
            (Some(Shape::Point), _) => Self::Point,
            (Some(Shape::Unsigned), _) => Self::Decimal { scale: Some(0), strings: Some(Decimals::Precise) },
            (Some(Shape::Integer), _) | (_, Type::Int { .. }) => Self::Int,
            (_, Type::Bool) => Self::Bool,
            (_, Type::Float32 | Type::Float64) => Self::Float,
            (_, Type::Decimal(limits)) => {
                let scale = limits.filter(|_| customs.is_exact).map(|(_, scale)| scale.into());
                Self::Decimal { scale, strings: customs.decimals }
            }
            (_, Type::Text { .. } | Type::Json | Type::Uuid | Type::Other) => Self::Text,
            (_, Type::Bytes) => Self::Bytes,
            (_, Type::Date) => Self::Date,
            (_, &Type::Time { digits }) => counted(Self::Time, digits),
            (_, Type::Duration { .. }) => counted(Self::Time, 6),
            (_, &Type::Timestamp { digits }) => counted(Self::Timestamp, digits),
            (_, Type::Instant { .. }) => Self::Instant,
            (_, Type::Any) => Self::Any,
        }
    }

    /// A schema block does not say all that the column which takes the values needs.
    pub fn toward(self, column: &Column) -> Self {
        match (self, Self::of(column, Customs { decimals: Some(Decimals::String), is_exact: true })) {
            (Self::Bool | Self::Bits(_), wanted @ (Self::Bits(_) | Self::BitField))
            | (Self::BitField, wanted @ Self::Bits(_))
            | (Self::Text | Self::Json, wanted @ Self::Map)
            | (Self::Text, wanted @ Self::Decimal { .. }) => wanted,
            (Self::Text, Self::Bytes) => Self::Unknown("a string does not say how it stands for bytes"),
            (Self::Array(element), _) => match &column.shape {
                Some(Shape::Array(inner)) => Self::Array(element.toward(inner).into()),
                _ => Self::Array(element),
            },
            (kind, _) => kind,
        }
    }
}
