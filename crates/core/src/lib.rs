//! What every other crate shares: values, schemas, changes, positions, tags, the fold and the
//! contracts that connectors fulfil. Nothing here does I/O.

pub mod calendar;
mod change;
pub mod contract;
pub mod decimal;
mod error;
mod finding;
pub mod fold;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
pub mod ibm;
pub mod json;
pub mod loss;
mod position;
mod registration;
mod row;
mod schema;
pub mod shape;
mod stop;
pub mod tag;
pub mod upgrade;
mod value;

pub use change::{Change, Context};
pub use error::{Error, ErrorKind, Result};
pub use finding::{Finding, Severity, SideEffect};
pub use position::{Micros, Offset, Position, Sequence};
pub use registration::{CondenseOption, Registration, RegistrationStatus};
pub use row::{Blocks, Cell, Row, RowBlock};
pub use schema::{
    Column, ColumnDefault, DefaultValue, ForeignKey, Index, IndexPart, Layout, Prerequisite,
    ReferentialAction, Strays, Table, TableName, Type,
};
pub use stop::Stop;
pub use value::{Misfit, Value, narrow_float};
