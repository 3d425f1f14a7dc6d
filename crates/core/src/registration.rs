//! One captured table, in one version.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Layout, TableName};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum RegistrationStatus {
    /// Not captured, until it is active again.
    Inactive,
    /// Captured.
    #[default]
    Active,
    /// Final: this version never captures again.
    History,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum CondenseOption {
    /// Nothing. Subscriptions still get the changes.
    None,
    /// Every committed change, in commit order.
    #[default]
    Part,
    /// One net change for each key and file. Needs a key.
    Full,
}

/// What never changes within a version. The change log stores it ahead of the rows that it describes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Registration {
    pub name: String,
    pub version: u32,
    pub tag: String,
    pub table: TableName,
    pub layout: Layout,
}
