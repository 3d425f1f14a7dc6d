//! The state of tables at one LSN.

pub mod ccd;
pub mod cd;
mod latest;
mod replay;

use wakeline_core::ibm::REGISTER;
use wakeline_core::{Error, ErrorKind, Result};

use crate::registered::Registered;

fn allow_refresh(registered: &Registered) -> Result<()> {
    if !registered.entry.forbids_refresh {
        return Ok(());
    }
    Err(Error::new(ErrorKind::Setup, format_args!("it needs a copy, but DISABLE_REFRESH is 1 in {REGISTER}"))
        .with_fix("set that to 0 for as long as the copy takes")
        .in_table(&registered.table.name))
}
