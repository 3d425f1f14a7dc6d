//! Seeded faults and a soak for every kind of flow. Run them with `scripts/faults`.
//!
//! A *trial* sets up one flow (`rig`) beside an application that writes (`application`), and strikes it with
//! one fault after the other (`fault`), the first during its first copy. After each, the `oracle` demands
//! equal data, or a message whose way on (`halt`) leads there. Wakeline is only ever run as a program.

mod application;
mod campaign;
mod chore;
mod damage;
mod fault;
mod flow;
mod halt;
mod history;
mod holdings;
mod machine;
mod model;
mod oracle;
mod rig;
mod site;
mod soak;
mod stand_ins;

pub use campaign::Campaign;
pub use fault::Fault;
pub use flow::Flow;
pub use machine::Machine;
pub use soak::soak;
