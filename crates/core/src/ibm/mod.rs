//! The conventions of IBM SQL Replication: LSNs, the names in its tables, and which levels work together.

pub mod compatibility;
mod lsn;
pub mod register;
#[cfg(test)]
mod tests;

use schemars::JsonSchema;
use serde::Deserialize;

pub use lsn::{Level, Lsn, LsnBytes};

use crate::TableName;
use crate::tag::TagKind;

/// The columns that a CCD table has beside its source's. A CD table has the first three.
pub const COMMITSEQ: &str = "IBMSNAP_COMMITSEQ";
pub const INTENTSEQ: &str = "IBMSNAP_INTENTSEQ";
pub const OPERATION: &str = "IBMSNAP_OPERATION";
pub const LOGMARKER: &str = "IBMSNAP_LOGMARKER";

pub const REGISTER: &str = "IBMSNAP_REGISTER";
pub const CAPPARMS: &str = "IBMSNAP_CAPPARMS";
/// Of the control tables.
pub const DEFAULT_SCHEMA: &str = "ASN";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Platform {
    /// Linux, UNIX and Windows.
    #[default]
    Luw,
    /// z/OS.
    Zos,
    /// IBM i.
    I,
}

impl Platform {
    pub fn tag_kind(self) -> TagKind {
        match self {
            Self::Luw => TagKind::Db2Luw,
            Self::Zos => TagKind::Db2Zos,
            Self::I => TagKind::Db2I,
        }
    }
}

/// The tables through which a server's changes are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ChangeTables {
    /// Those that IBM's Capture writes.
    Cd,
    /// External CCD tables, whoever maintains them.
    Ccd,
}

/// The names that a control table may have, the likeliest first. Outside Db2, names that were
/// written without quotes may be in lower case, and there may be no schema to put them in.
pub fn control_table_names(
    table: &str,
    declared_schema: Option<&str>,
    default_schema: &str,
    schemas_are_databases: bool,
) -> Vec<TableName> {
    let spellings = |name: &str| [name.to_owned(), name.to_uppercase(), name.to_lowercase()];
    let mut schemas = spellings(declared_schema.unwrap_or(DEFAULT_SCHEMA)).to_vec();
    match declared_schema {
        _ if default_schema.is_empty() => schemas = vec![String::new()],
        Some(_) => {}
        None if schemas_are_databases => schemas.insert(0, default_schema.into()),
        None => schemas.push(default_schema.into()),
    }
    let mut names = Vec::new();
    for name in schemas.iter().flat_map(|schema| spellings(table).map(|name| TableName::new(schema, name))) {
        if !names.contains(&name) {
            names.push(name);
        }
    }
    names
}
