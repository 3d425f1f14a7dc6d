//! The model, the catalog, and the loops that capture, copy, apply and verify.
//!
//! A [`Project`] is a model with a connector for each server. Each command is one of its methods.

mod capture;
mod cascades;
mod catalog;
mod cells;
mod check;
mod condense;
mod consume;
mod document;
mod history;
mod inspect;
mod mesh;
pub mod model;
mod order;
mod own_table;
mod pause;
mod project;
mod publish;
mod reload;
mod retry;
mod row_name;
mod run;
mod standby;
mod state;
pub mod status;
mod subscriber;
mod subscription;
mod survey;
mod tail;
mod teardown;

pub use catalog::RegistrationEntry;
pub use condense::{Control, Job, JobCommand, JobReply};
pub use inspect::{AvailableTable, available_tables};
pub use mesh::{Conflict, ConflictState, Party};
pub use order::{Choice, Order, QuarantineOrder, QuarantineReport, Venue};
pub use pause::PauseReport;
pub use project::{Project, short_hash};
pub use reload::ReloadReport;
pub use run::RunOptions;
pub use subscription::cutover::{Advanced, CutoverOrder, CutoverReport, Phase, Turned};
pub use subscription::{Comparison, DifferingKey, Kind, Quarantined, Settlement, TargetSchema, Widened};
pub use tail::TailSpec;
