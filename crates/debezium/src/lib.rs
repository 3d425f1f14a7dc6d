//! Changes as Debezium's JSON events. Nothing here does I/O, and cells are read only through their
//! source's [`Codec`](wakeline_core::contract::Codec). `docs/tail.md` and `docs/kafka.md` describe the format.
//!
//! A change becomes one or two [`Event`]s. An [`Envelope`] holds what the events of a transaction
//! share, and a [`TableEncoder`] what those of a table do, both as ready-made JSON, so that writing
//! an event is mostly copying.

mod computed;
mod encoding;
mod envelope;
mod event;
mod json;
pub mod marks;
mod message;
pub mod read;
mod schema;
mod table;
mod temporal;
pub mod topic;
mod unscaled;

pub use computed::with_computed;
pub use envelope::{Envelope, Server};
pub use event::Event;
pub use message::{Form, Post, TopicEncoder};
pub use table::TableEncoder;

/// How every event starts.
pub const EVENT_START: &[u8] = br#"{"before":"#;
