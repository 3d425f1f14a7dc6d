//! Changes that may yet be rolled back in part, or committed much later.

use wakeline_core::{Change, Result, Row};

const MEMORY_BYTES: usize = 1 << 20;
/// The length of an image that a change lacks.
const ABSENT: u32 = u32::MAX;

/// A change, its table, and whether it is free of cascades that the binlog lacks.
#[derive(Clone, Copy)]
pub struct Spooled<'a> {
    pub table: usize,
    pub skips_cascades: bool,
    pub change: Change<'a>,
}

pub struct Spool(wakeline_spool::Spool);

impl Default for Spool {
    fn default() -> Self {
        Self(wakeline_spool::Spool::in_temporary_folder(MEMORY_BYTES))
    }
}

impl Spool {
    pub fn push(&mut self, Spooled { table, skips_cascades, change }: Spooled<'_>) -> Result<()> {
        let images = [change.before(), change.after()];
        let [old, new] = images.map(|image| image.map_or(ABSENT, |row| row.0.len() as u32));
        let head = [table as u32, skips_cascades.into(), old, new].map(u32::to_le_bytes);
        let [old, new] = images.map(|image| image.map_or(&[][..], |row| row.0));
        self.0.push(&[head.as_flattened(), old, new])
    }

    /// What [`cut`](Self::cut) can go back to.
    pub fn mark(&self) -> u64 {
        self.0.end()
    }

    pub fn cut(&mut self, mark: u64) {
        self.0.cut(mark);
    }

    pub fn replay(self, mut take: impl FnMut(Spooled<'_>) -> Result<()>) -> Result<()> {
        let mut records = self.0.records(0..self.0.end());
        while records.advance()? {
            let (head, images) = records.current().split_at(size_of::<[u32; 4]>());
            let [table, skips_cascades, old, new] =
                std::array::from_fn(|at| u32::from_le_bytes(head.as_chunks().0[at]));
            let (before, after) = images.split_at(if old == ABSENT { 0 } else { old as usize });
            let change = match (old, new) {
                (ABSENT, _) => Change::Insert { new: Row(after) },
                (_, ABSENT) => Change::Delete { old: Row(before) },
                _ => Change::Update { old: Some(Row(before)), new: Row(after) },
            };
            take(Spooled { table: table as usize, skips_cascades: skips_cascades != 0, change })?;
        }
        Ok(())
    }
}
