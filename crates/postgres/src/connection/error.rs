//! One table from PostgreSQL's errors to what may be done about them.

use std::error::Error as _;
use std::io;

use wakeline_core::{Error, ErrorKind};
pub use wakeline_net::lost;

pub fn classify(error: tokio_postgres::Error) -> Error {
    if let Some(db) = error.as_db_error() {
        let classified = from_server(db.code().code(), db.message(), db.detail(), db.hint());
        return match db.column() {
            Some(column) => classified.in_column(column),
            None => classified,
        };
    }
    match error.source() {
        Some(cause) if cause.is::<io::Error>() => lost(cause),
        None if error.is_closed() => lost("the server closed it"),
        Some(cause) => Error::new(ErrorKind::Setup, format_args!("{error}: {cause}")),
        None => Error::new(ErrorKind::Setup, error),
    }
}

/// Tells a statement that the server refused from one that failed.
pub fn was_permitted<T>(outcome: Result<T, Error>) -> Result<bool, Error> {
    match outcome {
        Err(error) if matches!(error.kind(), ErrorKind::Setup | ErrorKind::Data) => Ok(false),
        outcome => outcome.map(|_| true),
    }
}

pub fn from_server(sqlstate: &str, message: &str, detail: Option<&str>, hint: Option<&str>) -> Error {
    let kind = match (sqlstate, sqlstate.get(..2).unwrap_or_default()) {
        ("23505" | "23P01", _) => ErrorKind::Duplicate,
        ("23503" | "23001", _) => ErrorKind::Reference,
        // Lock timeout, a slot in use, an idle transaction, and a server that has become read-only in a failover.
        ("55P03" | "55006" | "25P03" | "25006", _) | (_, "08" | "40" | "53" | "57" | "58") => {
            ErrorKind::Transient
        }
        (_, "21" | "22" | "23" | "27" | "44" | "54" | "P0") => ErrorKind::Data,
        _ => ErrorKind::Setup,
    };
    // The detail of a failed check or NOT NULL constraint is the whole row.
    let error = match detail.filter(|_| kind != ErrorKind::Data) {
        Some(detail) => Error::new(kind, format_args!("{message} ({})", detail.trim_end_matches('.'))),
        None => Error::new(kind, message),
    };
    match (sqlstate, hint) {
        ("42501", _) => error.with_fix("run `wakeline check`, which prints the grants that are missing"),
        (_, Some(hint)) => error.with_fix(hint),
        _ => error,
    }
}
