//! SQLite's errors as Wakeline's.

use rusqlite::{ErrorCode, ffi};
use wakeline_core::{Error, ErrorKind};

/// An [`Error`] that `?` can also make from the driver's.
#[derive(Debug)]
pub struct Fault(pub Error);

pub type Outcome<T> = Result<T, Fault>;

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        fault.0
    }
}

impl From<rusqlite::Error> for Fault {
    fn from(error: rusqlite::Error) -> Self {
        let (code, message) = match &error {
            // SQLite calls this a disk I/O error.
            rusqlite::Error::SqliteFailure(code, _)
                if code.extended_code.get() == ffi::SQLITE_IOERR_SHMSIZE =>
            {
                (*code, "the disk is full, or something else keeps its -shm file from growing".into())
            }
            rusqlite::Error::SqliteFailure(code, _) => (*code, error.to_string()),
            rusqlite::Error::SqlInputError { error, msg, .. } => (*error, msg.clone()),
            _ => {
                return Self(Error::new(
                    ErrorKind::Damage,
                    format!("unexpected answer from SQLite: {error}"),
                ));
            }
        };
        let (kind, fix) = classify(code);
        let error = Error::new(kind, message);
        Self(if let Some(fix) = fix { error.with_fix(fix) } else { error })
    }
}

fn classify(error: ffi::Error) -> (ErrorKind, Option<&'static str>) {
    use ErrorCode::*;
    match (error.code, error.extended_code.get()) {
        (
            _,
            ffi::SQLITE_CONSTRAINT_UNIQUE | ffi::SQLITE_CONSTRAINT_PRIMARYKEY | ffi::SQLITE_CONSTRAINT_ROWID,
        ) => (ErrorKind::Duplicate, None),
        (_, ffi::SQLITE_CONSTRAINT_FOREIGNKEY) => (ErrorKind::Reference, None),
        (ConstraintViolation | TypeMismatch | TooBig, _) => (ErrorKind::Data, None),
        (DatabaseBusy | DatabaseLocked, _) => {
            (ErrorKind::Transient, Some("end the transaction that another connection keeps open"))
        }
        (SchemaChanged | FileLockingProtocolFailed, _) | (_, ffi::SQLITE_READONLY_DBMOVED) => {
            (ErrorKind::Transient, None)
        }
        (OperationInterrupted, _) => (ErrorKind::Stopped, None),
        (DatabaseCorrupt, _) => (ErrorKind::Damage, Some("run PRAGMA integrity_check, and restore a backup")),
        (NotADatabase, _) => (ErrorKind::Setup, Some("name an unencrypted SQLite database")),
        (DiskFull, _) | (_, ffi::SQLITE_IOERR_SHMSIZE) => {
            (ErrorKind::Setup, Some("free space beside the database and in SQLITE_TMPDIR"))
        }
        (SystemIoFailure, _) => {
            (ErrorKind::Setup, Some("check the disk that holds the database, and that it has room"))
        }
        (ReadOnly | CannotOpen | PermissionDenied, _) => (ErrorKind::Setup, Some(GRANT_ACCESS)),
        _ => (ErrorKind::Setup, None),
    }
}

pub const GRANT_ACCESS: &str = "let this user read and write the file and its folder";

pub fn setup(cause: impl std::fmt::Display, fix: &str) -> Error {
    Error::new(ErrorKind::Setup, cause).with_fix(fix)
}
