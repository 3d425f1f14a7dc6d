//! What `check` reports.

use serde::Serialize;

use crate::Error;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// The flow would fail or do harm, so it does not start.
    Error,
    Warning,
}

/// What a target would do of its own accord when a table is written. Only the engine knows whether that is wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SideEffect {
    Triggers,
    /// The account cannot see whether there are any.
    UnseenTriggers,
    /// Those of the table's foreign keys.
    Cascades,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Finding {
    pub severity: Severity,
    /// The server that `sql` is meant for. The engine fills it in.
    pub server: String,
    pub table: Option<String>,
    pub problem: String,
    pub fix: String,
    /// Statements that carry out the fix, in order, without semicolons.
    pub sql: Vec<String>,
    #[serde(skip)]
    pub side_effect: Option<SideEffect>,
    /// Whether Wakeline may run `sql` itself, on an empty table that it is about to fill.
    #[serde(skip)]
    pub is_preparation: bool,
}

impl Finding {
    pub fn error(problem: impl Into<String>, fix: impl Into<String>) -> Self {
        Self {
            severity: Severity::Error,
            server: String::new(),
            table: None,
            problem: problem.into(),
            fix: fix.into(),
            sql: Vec::new(),
            side_effect: None,
            is_preparation: false,
        }
    }

    pub fn warning(problem: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { severity: Severity::Warning, ..Self::error(problem, fix) }
    }

    #[must_use]
    pub fn on_server(self, server: &str) -> Self {
        Self { server: server.into(), ..self }
    }

    #[must_use]
    pub fn in_table(self, table: impl ToString) -> Self {
        Self { table: Some(table.to_string()), ..self }
    }

    #[must_use]
    pub fn with_sql(mut self, statement: impl Into<String>) -> Self {
        self.sql.push(statement.into());
        self
    }

    #[must_use]
    pub fn about(self, side_effect: SideEffect) -> Self {
        Self { side_effect: Some(side_effect), ..self }
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }
}

impl From<&Error> for Finding {
    fn from(error: &Error) -> Self {
        let finding = Self::error(error.cause(), error.fix().unwrap_or("remove the cause, then check again"));
        Self { table: error.table().map(String::from), ..finding }
    }
}
