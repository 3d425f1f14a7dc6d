//! From row events to cells that equal a snapshot's, byte for byte.

mod format;
mod images;
mod json;
mod json_diff;
mod number;
mod table_map;
mod temporal;

pub use format::print_uuid;
pub use images::{Images, RowsEvent};
#[cfg(any(test, fuzzing))]
pub use json_diff::print_edited;
pub use number::big_endian;
pub use table_map::{Mapped, TableMap, TableMaps};

/// The binlog's numbers for the types of columns.
mod types {
    pub use crate::connection::field_type::{
        BIT, BLOB, DATE, DATETIME as OLD_DATETIME, DECIMAL, DOUBLE, FLOAT, INT24, LONG, LONGLONG, SHORT,
        STRING, TIME as OLD_TIME, TIMESTAMP as OLD_TIMESTAMP, TINY, YEAR,
    };

    pub const VARCHAR: u8 = 15;
    pub const TIMESTAMP: u8 = 17;
    pub const DATETIME: u8 = 18;
    pub const TIME: u8 = 19;
    pub const COMPRESSED_BLOB: u8 = 140;
    pub const COMPRESSED_VARCHAR: u8 = 141;
    pub const VECTOR: u8 = 242;
    pub const JSON: u8 = 245;
    pub const ENUM: u8 = 247;
    pub const SET: u8 = 248;
    pub const VAR_STRING: u8 = 253;
    pub const GEOMETRY: u8 = 255;
}
