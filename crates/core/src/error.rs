//! The one error type: what went wrong, where, and what to do about it.

use std::fmt;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What a caller may do about an error. Connectors classify their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// A lost connection, a lock timeout, a deadlock: trying again may succeed.
    Transient,
    /// A write met a unique or exclusion constraint; another order of writes may not.
    Duplicate,
    /// A write met a foreign key; another order of writes may not.
    Reference,
    /// A value or row that the target cannot take.
    Data,
    /// Continuity cannot be proven: changes may be missing.
    Gap,
    /// Stored or received bytes are not what their format allows.
    Damage,
    /// A right, setting or object that a person must provide.
    Setup,
    /// A bad command line or an invalid model.
    Usage,
    /// The process was asked to stop.
    Stopped,
}

#[derive(Clone, Debug)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    kind: ErrorKind,
    cause: String,
    fix: Option<String>,
    server: Option<String>,
    table: Option<String>,
    key: Option<String>,
    column: Option<String>,
}

/// Each setter keeps a value that is already there: the innermost caller knows best.
macro_rules! setters {
    ($($method:ident => $field:ident),*) => {$(
        #[must_use]
        pub fn $method(mut self, $field: impl fmt::Display) -> Self {
            self.0.$field.get_or_insert_with(|| $field.to_string());
            self
        }
    )*};
}

impl Error {
    pub fn new(kind: ErrorKind, cause: impl fmt::Display) -> Self {
        let cause = cause.to_string();
        Self(Box::new(Details { kind, cause, fix: None, server: None, table: None, key: None, column: None }))
    }

    setters!(with_fix => fix, on_server => server, in_table => table, at_key => key, in_column => column);

    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// Whether it broke the work off, and so tells nothing of whether that can be done.
    pub fn is_inconclusive(&self) -> bool {
        matches!(self.kind(), ErrorKind::Transient | ErrorKind::Stopped)
    }

    pub fn cause(&self) -> &str {
        &self.0.cause
    }

    pub fn server(&self) -> Option<&str> {
        self.0.server.as_deref()
    }

    pub fn table(&self) -> Option<&str> {
        self.0.table.as_deref()
    }

    pub fn column(&self) -> Option<&str> {
        self.0.column.as_deref()
    }

    pub fn fix(&self) -> Option<&str> {
        self.0.fix.as_deref()
    }

    /// The place and the cause, without the fix.
    pub fn problem(&self) -> String {
        let Details { server, table, key, column, cause, .. } = &*self.0;
        let place: Vec<String> = [("server", server), ("table", table), ("key", key), ("column", column)]
            .into_iter()
            .filter_map(|(label, name)| Some(format!("{label} {}", name.as_ref()?)))
            .collect();
        if place.is_empty() { cause.clone() } else { format!("{}: {cause}", place.join(", ")) }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.problem())?;
        self.fix().map_or(Ok(()), |fix| write!(f, "\n  fix: {fix}"))
    }
}

impl std::error::Error for Error {}
