//! Blocking connections.
//!
//! `mysql_common` supplies the packets and ciphers of the login. The rest of the protocol is small,
//! and speaking it here lets rows and binlog events be read in place, and statements be pipelined.
//! The connection never offers `LOAD DATA LOCAL`, so a server cannot ask it for a file.

mod address;
mod error;
mod login;
mod reply;
mod session;
mod wire;

pub use address::Address;
pub use error::{code, malformed};
pub use reply::{Done, Field, Fields, Record, Reply, field_type};
pub use session::{Session, lock_name};
pub use wire::FULL as FULL_PACKET;
