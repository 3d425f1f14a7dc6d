//! The state of tables at one LSN.

pub mod ccd;
pub mod cd;
mod latest;
mod replay;

use wakeline_core::ibm::REGISTER;
use wakeline_core::{Error, ErrorKind, Result, Row, RowBlock};

use crate::registered::Registered;

const BLOCK_BYTES: usize = 256 << 10;

/// Gathers rows into blocks.
struct Blocks<'a> {
    block: RowBlock,
    take: &'a mut dyn FnMut(&RowBlock) -> Result<()>,
}

impl<'a> Blocks<'a> {
    fn new(take: &'a mut dyn FnMut(&RowBlock) -> Result<()>) -> Self {
        Self { block: RowBlock::default(), take }
    }

    fn push(&mut self, row: Row<'_>) -> Result<()> {
        self.block.push_with(|cells| cells.extend_from_slice(row.0));
        if self.block.byte_count().max(self.block.row_count()) >= BLOCK_BYTES { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        (self.take)(&self.block)?;
        self.block.clear();
        Ok(())
    }
}

fn allow_refresh(registered: &Registered) -> Result<()> {
    if !registered.entry.forbids_refresh {
        return Ok(());
    }
    Err(Error::new(ErrorKind::Setup, format_args!("it needs a copy, but DISABLE_REFRESH is 1 in {REGISTER}"))
        .with_fix("set that to 0 for as long as the copy takes")
        .in_table(&registered.table.name))
}
