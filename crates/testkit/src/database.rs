//! One way to write and read any database under test.

use std::fmt;
use std::sync::atomic::{AtomicU32, Ordering};

/// A value as the database's own driver gives it. Types without a variant come as their text.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cell {
    Null,
    /// Booleans too, as 0 and 1.
    Int(i64),
    /// The shortest digits that identify the float.
    Float(String),
    Decimal(String),
    Text(String),
    /// Text that is not UTF-8, which SQLite allows.
    RawText(Vec<u8>),
    Bytes(Vec<u8>),
}

pub type Row = Vec<Cell>;

impl fmt::Display for Cell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("NULL"),
            Self::Int(number) => number.fmt(f),
            Self::Float(text) | Self::Decimal(text) | Self::Text(text) => f.write_str(text),
            Self::RawText(bytes) | Self::Bytes(bytes) => f.write_str(&hex::encode(bytes)),
        }
    }
}

/// Shows the kind of value, and only the start of a long one.
impl fmt::Debug for Cell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let whole = self.to_string();
        let mut text: String = whole.chars().take(80).collect();
        if text.len() < whole.len() {
            text += &format!("... ({} bytes)", whole.len());
        }
        match self {
            Self::Null | Self::Int(_) => f.write_str(&text),
            Self::Float(_) => write!(f, "float {text}"),
            Self::Decimal(_) => write!(f, "decimal {text}"),
            Self::Text(_) => write!(f, "{text:?}"),
            Self::RawText(_) => write!(f, "text x'{text}'"),
            Self::Bytes(_) => write!(f, "x'{text}'"),
        }
    }
}

#[derive(Debug)]
pub struct SqlError {
    pub message: String,
    pub breaks_constraint: bool,
}

pub(crate) type SqlResult<T> = Result<T, SqlError>;

/// What each engine provides. Table names are quoted, and lack the default schema.
pub(crate) trait Driver: Send + Sync {
    fn family(&self) -> &'static str;

    /// Tells the members of a family apart, where their SQL differs.
    fn product(&self) -> &'static str {
        self.family()
    }

    fn connect(&self) -> SqlResult<Box<dyn Connection>>;

    /// What the placeholders of portable SQL stand for.
    fn placeholders(&self) -> Vec<(&str, &str)>;

    /// A query for the user's tables, in order, partitions left out.
    fn tables_query(&self) -> &'static str;

    /// A query for the quoted names of a table's columns.
    fn columns_query(&self, table: &str) -> String;

    /// A query that names every object that is not built in, so that two lists show what was installed.
    fn objects_query(&self) -> &'static str;
}

pub(crate) trait Connection: Send {
    fn execute(&mut self, statement: &str) -> SqlResult<()>;

    fn query(&mut self, query: &str) -> SqlResult<Vec<Row>>;

    /// What follows `FROM` to read the rows that belong to `table` itself.
    fn own_rows(&mut self, table: &str) -> SqlResult<String>;
}

/// A throwaway database, removed when dropped. Each call has a connection of its own, so a
/// restart of the server does no harm.
pub struct Database {
    pub name: String,
    /// As Wakeline takes it.
    pub url: String,
    pub(crate) driver: Box<dyn Driver>,
}

impl Database {
    /// The engine, whatever its version.
    pub fn family(&self) -> &'static str {
        self.driver.family()
    }

    /// One connection, for transactions and locks that must outlast a call.
    #[track_caller]
    pub fn session(&self) -> Session<'_> {
        self.try_session().unwrap_or_else(|error| panic!("cannot open {}: {}", self.url, error.message))
    }

    pub fn try_session(&self) -> Result<Session<'_>, SqlError> {
        Ok(Session { driver: &*self.driver, connection: self.driver.connect()? })
    }

    /// See [`Session::sql`].
    #[track_caller]
    pub fn sql(&self, script: &str) {
        self.session().sql(script);
    }

    /// Runs `script`, for a database that is made and filled in one expression.
    #[must_use]
    #[track_caller]
    pub fn with(self, script: &str) -> Self {
        self.sql(script);
        self
    }

    #[track_caller]
    pub fn rows(&self, query: &str) -> Vec<Row> {
        self.session().rows(query)
    }

    #[track_caller]
    pub fn text(&self, query: &str) -> String {
        self.session().text(query)
    }

    #[track_caller]
    pub fn number(&self, query: &str) -> i64 {
        self.session().number(query)
    }

    /// How many rows `FROM` followed by `rows` gives.
    #[track_caller]
    pub fn count(&self, rows: &str) -> i64 {
        self.number(&format!("SELECT count(*) FROM {rows}"))
    }

    /// The user's tables, quoted.
    #[track_caller]
    pub fn tables(&self) -> Vec<String> {
        self.session().tables().unwrap()
    }

    /// Everything that is not built in: tables, triggers, slots and so on.
    #[track_caller]
    pub fn objects(&self) -> Vec<String> {
        self.session().names(self.driver.objects_query()).unwrap()
    }
}

pub struct Session<'a> {
    driver: &'a dyn Driver,
    connection: Box<dyn Connection>,
}

const NUMBERS: &str = "(WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 5000) SELECT i FROM n) AS numbers";

/// What the placeholders stand for unless an engine says otherwise.
const COMMON_PLACEHOLDERS: [(&str, &str); 5] = [
    ("{numbers}", NUMBERS),
    ("{key}", "text"),
    ("{timestamp}", "timestamp"),
    ("{insert new}", "INSERT INTO"),
    ("{only}", "ON CONFLICT DO NOTHING"),
];

impl Session<'_> {
    /// Runs a script in portable SQL (see `scenarios/README.md`), statement by statement.
    #[track_caller]
    pub fn sql(&mut self, script: &str) {
        if let Err(error) = self.try_sql(script) {
            panic!("{}", error.message);
        }
    }

    pub fn try_sql(&mut self, script: &str) -> Result<(), SqlError> {
        for statement in statements(script) {
            let Some(statement) = self.translate(&statement) else { continue };
            self.connection.execute(&statement).map_err(|error| error.about(&statement))?;
        }
        Ok(())
    }

    /// The statement in this engine's SQL, unless it is meant for another engine.
    fn translate(&self, statement: &str) -> Option<String> {
        let statement = match statement.strip_prefix('@').and_then(|marked| marked.split_once(' ')) {
            Some((engines, rest)) => {
                let names = [self.driver.family(), self.driver.product()];
                engines.split(',').any(|engine| names.contains(&engine)).then_some(rest)?
            }
            None => statement,
        };
        let placeholders = self.driver.placeholders().into_iter().chain(COMMON_PLACEHOLDERS);
        Some(placeholders.fold(statement.to_owned(), |text, (from, to)| text.replace(from, to)))
    }

    #[track_caller]
    pub fn rows(&mut self, query: &str) -> Vec<Row> {
        self.try_rows(query).unwrap_or_else(|error| panic!("{}", error.message))
    }

    pub fn try_rows(&mut self, query: &str) -> Result<Vec<Row>, SqlError> {
        self.connection.query(query).map_err(|error| error.about(query))
    }

    /// The one cell that `query` gives.
    #[track_caller]
    pub fn text(&mut self, query: &str) -> String {
        match &self.rows(query).concat()[..] {
            [cell] => cell.to_string(),
            cells => panic!("expected one value, but got {cells:?} from {query}"),
        }
    }

    #[track_caller]
    pub fn number(&mut self, query: &str) -> i64 {
        let text = self.text(query);
        text.parse().unwrap_or_else(|_| panic!("expected an integer, but got {text} from {query}"))
    }

    fn names(&mut self, query: &str) -> SqlResult<Vec<String>> {
        Ok(self.connection.query(query)?.iter().map(|row| row[0].to_string()).collect())
    }

    pub(crate) fn tables(&mut self) -> SqlResult<Vec<String>> {
        self.names(self.driver.tables_query())
    }

    pub(crate) fn columns(&mut self, table: &str) -> SqlResult<Vec<String>> {
        self.names(&self.driver.columns_query(table))
    }

    pub(crate) fn read_table(&mut self, table: &str, columns: &[String]) -> SqlResult<Vec<Row>> {
        let rows = self.connection.own_rows(table)?;
        // Qualified, because SQLite takes a lone quoted name that is no column for a string.
        let columns: Vec<_> = columns.iter().map(|column| format!("t.{column}")).collect();
        self.connection.query(&format!("SELECT {} FROM {rows} AS t", columns.join(", ")))
    }
}

impl SqlError {
    fn about(self, statement: &str) -> Self {
        Self { message: format!("{}\nin: {statement:.600}", self.message), ..self }
    }
}

pub(crate) fn unique_name(prefix: &str) -> String {
    static COUNT: AtomicU32 = AtomicU32::new(1);
    format!("{prefix}{}", COUNT.fetch_add(1, Ordering::Relaxed))
}

pub(crate) fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// A statement ends at a semicolon that ends a line, unless the next line is indented further than
/// the statement's first. So the bodies of triggers and functions need no parser.
fn statements(script: &str) -> Vec<String> {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let mut statements: Vec<String> = Vec::new();
    let mut depth = 0;
    for line in script.lines().filter(|line| !line.trim().is_empty() && !line.starts_with("--")) {
        match statements.last_mut() {
            Some(open) if !open.ends_with(';') || indent(line) > depth => *open += &format!("\n{line}"),
            _ => {
                depth = indent(line);
                statements.push(line.trim_start().into());
            }
        }
    }
    statements
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn indented_lines_continue_a_statement() {
        let script = "\n  A;\n-- why\n  B BEGIN\n    C;\n    END;\n  D\n  E";
        assert_eq!(statements(script), ["A;", "B BEGIN\n    C;\n    END;", "D\n  E"]);
    }
}
