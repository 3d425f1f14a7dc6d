//! One table from the servers' errors to what may be done about them.

use wakeline_core::{Error, ErrorKind};

/// The error numbers that callers look for.
pub mod code {
    pub const DATABASE_DENIED: u16 = 1044;
    pub const LOGIN_DENIED: u16 = 1045;
    pub const NO_DATABASE: u16 = 1049;
    pub const NO_COLUMN: u16 = 1054;
    pub const INDEX_EXISTS: u16 = 1061;
    pub const NO_SESSION: u16 = 1094;
    pub const TABLE_DENIED: u16 = 1142;
    pub const COLUMN_DENIED: u16 = 1143;
    pub const NO_TABLE: u16 = 1146;
    pub const LOCK_TIMEOUT: u16 = 1205;
    pub const RIGHT_NEEDED: u16 = 1227;
    pub const BAD_SETTING: u16 = 1231;
    pub const TABLE_CHANGED: u16 = 1412;
}

/// Reads an error packet into the server's number for the error, and the error.
pub fn from_server(packet: &[u8]) -> (u16, Error) {
    let [_, low, high, rest @ ..] = packet else { return (0, malformed()) };
    let number = u16::from_le_bytes([*low, *high]);
    let (class, message) = match rest {
        [b'#', a, b, _, _, _, message @ ..] => ([*a, *b], message),
        _ => ([0; 2], rest),
    };
    let kind = match (number, &class) {
        (1022 | 1062 | 1169 | 1586 | 1859, _) => ErrorKind::Duplicate,
        (1216 | 1217 | 1451 | 1452 | 1761 | 1762, _) => ErrorKind::Reference,
        // Out of room, memory, connections or statements.
        (1021 | 1037 | 1038 | 1040 | 1041 | 1114 | 1135 | 1203 | 1206 | 1226 | 1461 | 1637, _)
        // Timed out, killed, or failed in the commit.
        | (1020 | 1180 | code::LOCK_TIMEOUT | 1317 | 1927 | 1969 | 3024 | 3058 | 3100 | 3101 | 3572 | 4031, _)
        // The table changed under a snapshot or a statement; the server turned read-only in a failover.
        | (code::TABLE_CHANGED | 1615 | 1290 | 1836, _) => ErrorKind::Transient,
        // These have the class of a lost connection, but will happen again.
        (1153 | 1251, _) => ErrorKind::Setup,
        (_, b"08" | b"40") => ErrorKind::Transient,
        // An ambiguous column has the class of a constraint.
        (1052, _) => ErrorKind::Setup,
        // Refusals of a row that lack a class of their own.
        (1118 | 1265 | 1300 | 1364 | 1366 | 1526 | 1644 | 3157 | 3643 | 3819 | 3854, _)
        | (_, b"21" | b"22" | b"23") => ErrorKind::Data,
        _ => ErrorKind::Setup,
    };
    let error = Error::new(kind, String::from_utf8_lossy(message));
    let fix = match number {
        code::TABLE_DENIED | code::COLUMN_DENIED | code::RIGHT_NEEDED => {
            "run `wakeline check`, which prints the grants that are missing"
        }
        code::DATABASE_DENIED => "check the database's name, and grant the account rights on it",
        code::LOGIN_DENIED => "check the user and password in the URL, and whether the account requires TLS",
        code::NO_DATABASE => "check the name in the URL, or make the database with CREATE DATABASE",
        1153 => "raise max_allowed_packet on the server",
        _ => return (number, error),
    };
    (number, error.with_fix(fix))
}

pub fn malformed() -> Error {
    Error::new(ErrorKind::Transient, "the server did not answer as MySQL does")
}
