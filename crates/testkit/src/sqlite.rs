//! Throwaway SQLite files.

use std::path::PathBuf;

use rusqlite::types::ValueRef;
use tempfile::TempDir;

use crate::database::{Connection, Driver, SqlResult, literal};
use crate::wait::PATIENCE;
use crate::{Cell, Database, Row, SqlError};

/// A new, empty database file.
pub fn sqlite() -> Database {
    let folder = TempDir::with_prefix("wakeline-sqlite-").unwrap();
    // Setting a header field makes SQLite write the file.
    file(folder.path().join("app.db"), Some(folder)).with("PRAGMA user_version = 0")
}

/// A file that outlasts the handle, and may be there already.
pub fn sqlite_at(path: PathBuf) -> Database {
    file(path, None)
}

fn file(path: PathBuf, folder: Option<TempDir>) -> Database {
    let (name, url) =
        (path.file_stem().unwrap().to_string_lossy().into(), format!("sqlite:{}", path.display()));
    Database { name, url, driver: Box::new(File { path, _folder: folder }) }
}

struct File {
    path: PathBuf,
    _folder: Option<TempDir>,
}

impl Driver for File {
    fn family(&self) -> &'static str {
        "sqlite"
    }

    fn connect(&self) -> SqlResult<Box<dyn Connection>> {
        let connection = rusqlite::Connection::open(&self.path)?;
        connection.busy_timeout(PATIENCE)?;
        connection.execute_batch("PRAGMA foreign_keys = ON; PRAGMA synchronous = OFF")?;
        Ok(Box::new(connection))
    }

    fn placeholders(&self) -> Vec<(&str, &str)> {
        vec![("{blob}", "BLOB"), ("{blob key}", "BLOB"), ("{hex}'", "x'"), ("{rowid}", "rowid")]
    }

    fn tables_query(&self) -> &'static str {
        r#"SELECT format('"%w"', name) FROM sqlite_schema
           WHERE type = 'table' AND name NOT GLOB 'sqlite_*' AND name NOT GLOB '_wakeline_*' ORDER BY name"#
    }

    fn columns_query(&self, table: &str) -> String {
        let name = table[1..table.len() - 1].replace("\"\"", "\"");
        format!(r#"SELECT format('"%w"', name) FROM pragma_table_xinfo({})"#, literal(&name))
    }

    fn objects_query(&self) -> &'static str {
        // SQLite never lets `sqlite_sequence` go again.
        "SELECT type || ' ' || name FROM sqlite_schema WHERE name <> 'sqlite_sequence' ORDER BY 1"
    }
}

impl Connection for rusqlite::Connection {
    fn execute(&mut self, statement: &str) -> SqlResult<()> {
        Ok(self.execute_batch(statement)?)
    }

    fn query(&mut self, query: &str) -> SqlResult<Vec<Row>> {
        let mut statement = self.prepare(query)?;
        let width = statement.column_count();
        let rows = statement.query_map([], |row| (0..width).map(|at| row.get_ref(at).map(cell)).collect())?;
        Ok(rows.collect::<Result<_, _>>()?)
    }

    fn own_rows(&mut self, table: &str) -> SqlResult<String> {
        Ok(table.into())
    }
}

fn cell(value: ValueRef<'_>) -> Cell {
    match value {
        ValueRef::Null => Cell::Null,
        ValueRef::Integer(number) => Cell::Int(number),
        ValueRef::Real(number) => Cell::Float(format!("{number:?}")),
        ValueRef::Text(text) => {
            String::from_utf8(text.into()).map_or_else(|_| Cell::RawText(text.into()), Cell::Text)
        }
        ValueRef::Blob(bytes) => Cell::Bytes(bytes.into()),
    }
}

impl From<rusqlite::Error> for SqlError {
    fn from(error: rusqlite::Error) -> Self {
        let breaks_constraint = error.sqlite_error_code() == Some(rusqlite::ErrorCode::ConstraintViolation);
        Self { message: error.to_string(), breaks_constraint }
    }
}
