//! Two-way replication, and the shadow tables that it rests on.

mod fights;
mod generated_keys;
mod look_ups;
pub mod shadow_rig;
mod shadow_setup;
mod shadow_writes;
mod sites;
mod situations;
