//! Filters and computed columns: a subset of SQL's expressions, with PostgreSQL's meanings.
//!
//! An [`Expression`] is parsed when the model is loaded. Binding it to a table's columns settles
//! every type, and gives a [`Program`] that reads only the cells it needs.

mod bind;
mod cast;
mod eval;
pub mod fragment;
mod function;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod number;
mod syntax;
mod text;
mod time;
mod typing;

pub use bind::Program;
pub use cast::{as_declared, cast};
pub use eval::{Facts, Inputs};
pub use syntax::Expression;
