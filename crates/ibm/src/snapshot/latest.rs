//! What a table's changes add up to, in whatever order they come and however many they are.

use rusqlite::{Connection, params};
use wakeline_core::{Blocks, Change, Error, ErrorKind, Result, Row, RowBlock};
use wakeline_sql::change_table::Stamp;

/// The last change of each key. Without a key, each distinct row and how often it stands.
pub struct Latest {
    store: Connection,
    key: Vec<usize>,
    scratch: Vec<u8>,
}

const KEEP_LATER: &str = "INSERT INTO latest VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE
    SET rank = excluded.rank, cells = excluded.cells, times = excluded.times WHERE excluded.rank >= rank";
const COUNT: &str =
    "INSERT INTO latest VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE SET times = times + excluded.times";

pub(super) fn fault(error: rusqlite::Error) -> Error {
    Error::new(ErrorKind::Setup, format_args!("cannot keep rows in a temporary file: {error}"))
        .with_fix("make room in the temporary folder, or name another with TMPDIR")
}

/// What outgrows its cache goes to a temporary file without a name.
pub(super) fn temporary_store(schema: &str) -> Result<Connection> {
    let store = Connection::open("").map_err(fault)?;
    let setup = format!("PRAGMA journal_mode = OFF; PRAGMA cache_size = -32768; BEGIN; {schema}");
    store.execute_batch(&setup).map(|()| store).map_err(fault)
}

impl Latest {
    pub fn new(key: &[usize]) -> Result<Self> {
        let store = temporary_store(
            "CREATE TABLE latest (key BLOB PRIMARY KEY, rank BLOB, cells BLOB, times INTEGER) WITHOUT ROWID",
        )?;
        Ok(Self { store, key: key.into(), scratch: Vec::new() })
    }

    pub fn add(&mut self, stamp: Stamp, change: Change<'_>) -> Result<()> {
        let gone = change
            .before()
            .filter(|_| change.after().is_none() || self.key.is_empty() || change.changes_key(&self.key));
        let rank = stamp.to_bytes();
        for (row, times) in [(gone, -1), (change.after(), 1)] {
            let Some(row) = row else { continue };
            self.find_key(row);
            let statement = self.store.prepare_cached(if self.key.is_empty() { COUNT } else { KEEP_LATER });
            statement
                .and_then(|mut it| it.execute(params![self.scratch, rank, row.0, times]))
                .map_err(fault)?;
        }
        Ok(())
    }

    /// Whether any change was to the row's key.
    pub fn has(&mut self, row: Row<'_>) -> Result<bool> {
        self.find_key(row);
        let statement = self.store.prepare_cached("SELECT 1 FROM latest WHERE key = ?1");
        statement.and_then(|mut it| it.exists([&self.scratch])).map_err(fault)
    }

    fn find_key(&mut self, row: Row<'_>) {
        self.scratch.clear();
        self.key.iter().for_each(|&at| row.cell(at).append_to(&mut self.scratch));
        if self.key.is_empty() {
            self.scratch.extend_from_slice(row.0);
        }
    }

    /// Hands out the rows that stand at the end.
    pub(super) fn drain(self, blocks: &mut Blocks<impl FnMut(&RowBlock) -> Result<()>>) -> Result<()> {
        let mut statement =
            self.store.prepare("SELECT cells, times FROM latest WHERE times > 0").map_err(fault)?;
        let mut rows = statement.raw_query();
        while let Some(row) = rows.next().map_err(fault)? {
            let cells = row.get_ref_unwrap(0).as_blob().expect("cells are stored as a blob");
            (0..row.get_unwrap::<_, i64>(1)).try_for_each(|_| blocks.push(Row(cells)))?;
        }
        Ok(())
    }
}
