//! What a history adds up to where two rows may have held one key for a moment.
//!
//! `SET id = id + 1` may log the move of 1 to 2 before that of 2 to 3. The last change of key 2 is then a
//! departure, though a row stands there. So each key's changes are replayed in their order: where a row
//! arrives at a key that is held, the next departure in that transaction takes only one of the two.

use rusqlite::{Connection, params};
use wakeline_core::{Blocks, Change, Result, Row, RowBlock};
use wakeline_sql::change_table::Stamp;

use super::latest::{fault, temporary_store};

const DEPARTS: u8 = 0;
const ARRIVES: u8 = 1;
const STAYS: u8 = 2;

/// Takes the changes in any order.
pub struct Replay {
    store: Connection,
    key: Vec<usize>,
}

/// One key's rows so far.
#[derive(Default)]
struct Holders {
    row: Option<Vec<u8>>,
    /// The row that was there when `row` arrived, and the commit of that.
    earlier: Option<(Vec<u8>, Vec<u8>)>,
}

impl Replay {
    pub fn new(key: &[usize]) -> Result<Self> {
        let store =
            temporary_store("CREATE TABLE steps (key BLOB, rank BLOB, unit BLOB, step INTEGER, cells BLOB)")?;
        Ok(Self { store, key: key.into() })
    }

    pub fn add(&mut self, stamp: Stamp, change: Change<'_>) -> Result<()> {
        let steps = match change {
            Change::Insert { new } => [None, Some((ARRIVES, new))],
            Change::Delete { old } => [Some((DEPARTS, old)), None],
            Change::Update { old: Some(old), new } if change.changes_key(&self.key) => {
                [Some((DEPARTS, old)), Some((ARRIVES, new))]
            }
            Change::Update { new, .. } => [None, Some((STAYS, new))],
        };
        let mut insert =
            self.store.prepare_cached("INSERT INTO steps VALUES (?, ?, ?, ?, ?)").map_err(fault)?;
        for (step, row) in steps.into_iter().flatten() {
            let mut key = Vec::new();
            self.key.iter().for_each(|&at| row.cell(at).append_to(&mut key));
            insert
                .execute(params![key, stamp.to_bytes(), stamp.commit.0.to_be_bytes(), step, row.0])
                .map_err(fault)?;
        }
        Ok(())
    }

    /// Hands out the rows that stand at the end.
    pub(super) fn drain(self, blocks: &mut Blocks<impl FnMut(&RowBlock) -> Result<()>>) -> Result<()> {
        let mut steps = self
            .store
            .prepare("SELECT key, unit, cells, step FROM steps ORDER BY key, rank")
            .map_err(fault)?;
        let (mut steps, mut present, mut holders) = (steps.raw_query(), Vec::new(), Holders::default());
        while let Some(step) = steps.next().map_err(fault)? {
            let [key, commit, cells] =
                [0, 1, 2].map(|at| step.get_ref_unwrap(at).as_blob().expect("it is stored so"));
            if key != present {
                key.clone_into(&mut present);
                std::mem::take(&mut holders).row.map_or(Ok(()), |row| blocks.push(Row(&row)))?;
            }
            holders.take(step.get_unwrap(3), commit, cells);
        }
        holders.row.map_or(Ok(()), |row| blocks.push(Row(&row)))
    }
}

impl Holders {
    fn take(&mut self, step: u8, commit: &[u8], cells: &[u8]) {
        let earlier = self.earlier.take().filter(|(_, arrival)| arrival == commit).map(|(row, _)| row);
        match (step, earlier) {
            (DEPARTS, Some(_)) if self.row.as_deref() != Some(cells) => {}
            (DEPARTS, earlier) => self.row = earlier,
            (ARRIVES, _) => self.earlier = self.row.replace(cells.into()).map(|row| (row, commit.into())),
            _ => self.row = Some(cells.into()),
        }
    }
}
