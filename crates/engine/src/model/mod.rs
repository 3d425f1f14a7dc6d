//! `wakeline.toml`. The comments on its keys are for users: they become the JSON Schema's descriptions.

mod condense;
mod ibm;
mod load;
mod map;
mod parameter_lines;
mod parameters;
mod publish;
mod schema;
mod template;
mod two_way;
mod unload;

use std::collections::BTreeMap;
use std::num::NonZeroU16;
use std::path::PathBuf;

use bytesize::ByteSize;
use schemars::JsonSchema;
use serde::Deserialize;
use wakeline_condense::ExtractionMap;
use wakeline_core::ibm::compatibility::Release;
use wakeline_core::ibm::{ChangeTables, Level, Platform};
use wakeline_core::{CondenseOption, RegistrationStatus};

pub use condense::{CondenseSpec, FileSwitch, Mode, OnGap};
pub use ibm::odbc_string;
pub use load::suggestion;
pub use map::{BeforeImage, CcdForm, MapSpec, Name, Remedy, Rule, Sql, TargetKind};
pub use publish::{Decimals, PublishSpec};
pub use schema::{SCHEMA_FILE, json_schema};
pub use template::template;
pub use two_way::{Keys, OnConflict, Resolution, back_name};
pub use unload::{UnloadKind, Word, Words};

pub const DEFAULT_STATE: &str = "wakeline-state";

/// What Wakeline replicates, from where and to where.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "wakeline.toml")]
pub struct Model {
    /// What relative paths start from: the model file's folder.
    #[serde(skip)]
    pub folder: PathBuf,
    /// The folder for the change logs and the catalog, relative to this file.
    #[serde(default = "default_state")]
    pub state: PathBuf,
    /// The databases and other systems, each under a name of your choice.
    #[serde(default, rename = "server")]
    pub servers: BTreeMap<String, Server>,
    /// Captured tables. One that a subscriber names is registered with defaults; write a registration to
    /// change them.
    #[serde(default, rename = "registration")]
    pub registrations: Vec<RegistrationSpec>,
    /// What is replicated, each under a name by which its target knows it. Renaming one starts it afresh.
    #[serde(default, rename = "subscription")]
    pub subscriptions: BTreeMap<String, SubscriptionSpec>,
    /// Condense jobs, which write changes to Parquet files, each under a name of your choice.
    #[serde(default, rename = "condense")]
    pub jobs: BTreeMap<String, CondenseSpec>,
    /// Further views of the changes in condense files, for `wakeline extract`.
    #[serde(default, rename = "extraction_map")]
    pub extraction_maps: Vec<ExtractionMap>,
}

// Has no `Debug`, because the URL may hold a password.
/// A system that is read or written.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Server {
    /// Where the server is, such as `postgres://USER@HOST/DATABASE`, `mysql://USER@HOST/DATABASE`,
    /// `sqlite:PATH` or `odbc:DSN=NAME`. `${NAME}` is an environment variable.
    #[serde(default)]
    pub url: String,
    /// In place of `url`: the mainframe system whose unload files are read.
    pub kind: Option<UnloadKind>,
    /// For unload files: the folder that keeps the last unload of each table. Default: "wakeline-images".
    pub images: Option<PathBuf>,
    /// For unload files: how long a file must have lain unchanged. Default: "5s".
    pub settle: Option<condense::Span>,
    /// Stands in registration tags. Default: the database's name.
    pub instance: Option<String>,
    /// The size of this source's change log at which capture pauses. At least 1 MiB.
    #[schemars(with = "schema::Size")]
    #[serde(default = "default_log_limit")]
    pub log_limit: ByteSize,
    /// How much the source keeps for a subscriber that lags, before the change log alone does.
    #[schemars(with = "schema::Size")]
    #[serde(default = "default_source_budget")]
    pub source_budget: ByteSize,
    /// Capture's level, unless `IBMSNAP_CAPPARMS` has one. Default: "1001", on z/OS "0801".
    pub compatibility: Option<Level>,
    /// Read changes from IBM's tables, rather than capture them. Default for `odbc:` URLs: "cd".
    pub capture: Option<ChangeTables>,
    /// The schema of `IBMSNAP_REGISTER` and Capture's other control tables. Default: "ASN".
    pub capture_schema: Option<String>,
    /// Where Db2 runs. Default: "luw".
    pub platform: Option<Platform>,
    /// The release of IBM's Capture and Apply on this server.
    #[schemars(with = "Option<String>", example = &"10.5")]
    pub release: Option<Release>,
    /// The number of members of a pureScale cluster. Default: 1.
    pub members: Option<NonZeroU16>,
    /// The level of the IBM Apply that reads this server's CD or CCD tables.
    pub apply_level: Option<Level>,
    /// On IBM i, as `LIBRARY/NAME`: the journal whose signal table Capture answers.
    pub journal: Option<String>,
    /// Names and patterns of tables whose keys no update changes, which a change table may not show.
    #[serde(default)]
    pub fixed_keys: Vec<String>,
}

/// One captured table.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RegistrationSpec {
    /// The name of its server in this model.
    pub server: String,
    /// The table, as `name` or `schema.name`.
    pub table: String,
    /// Stands in the tag, and names its condense files. Default: the table's.
    pub name: Option<String>,
    /// The columns of interest. No other reaches the change log. Default: all.
    pub columns: Option<Vec<String>>,
    /// Columns that identify a row: unique, and not NULL. Default: the table's key.
    pub key: Option<Vec<String>>,
    /// What condense jobs write of this table.
    #[serde(default)]
    pub condense: CondenseOption,
    /// Whether the table is captured.
    #[serde(default)]
    pub status: RegistrationStatus,
    /// Lets subscribers miss what a foreign key does to the table, which MySQL does not log.
    #[serde(default)]
    pub accept_lost_cascades: bool,
    /// For unload files: the path of the file. Its last part may be a pattern.
    pub file: Option<PathBuf>,
    /// For unload files: the path of the COBOL copybook.
    pub copybook: Option<PathBuf>,
    /// For unload files: the record format, "fb", "vb", "rdw", "bdw" or "text". Default: "fb", for IMS and
    /// Adabas "vb".
    pub recfm: Option<String>,
    /// For unload files: the length of a fixed record, or the most that any other may have. Default: the
    /// copybook's.
    pub lrecl: Option<usize>,
    /// For unload files: "037" (the default), "273", "500", "1047", "1140", "ascii" or "latin1".
    pub codepage: Option<Word>,
    /// For unload files: "ibm" (the default for EBCDIC), or "intel" for little-endian COMP-5 and IEEE floats.
    pub machine: Option<String>,
    /// For unload files: whether the program had DECIMAL-POINT IS COMMA.
    pub decimal_comma: Option<bool>,
    /// For unload files: what a number of spaces, low values or high values is, "unset" (the default), "null",
    /// "zero" or "error".
    pub blanks: Option<String>,
    /// For unload files: whether fields move up behind an OCCURS DEPENDING ON that is not full.
    pub odoslide: Option<bool>,
    /// For unload files: the redefinitions, or the record of level 01, to read. Default: the first.
    pub layout: Option<Words>,
    /// For unload files: take only records in which each of these fields has one of its values.
    pub when: Option<BTreeMap<String, Words>>,
    /// For unload files: leave out records in which any of these fields has one of its values.
    pub unless: Option<BTreeMap<String, Words>>,
    /// For unload files: fields or groups to leave out.
    pub exclude: Option<Words>,
    /// For unload files: fields to deliver as their bytes.
    pub binary: Option<Words>,
    /// For unload files: the most that one unload may delete, as a share or a number of rows. Default: "10%".
    pub max_delete: Option<Word>,
    /// For unload files: the ending of the marker file that says a transfer is complete, such as ".ok".
    pub ready: Option<String>,
    /// For IMS: the segment. Default: the table's name.
    pub segment: Option<String>,
    /// For IMS without `dbd`: the parent, as a table or a segment.
    pub parent: Option<String>,
    /// For IMS: the path of the DBD's source, which gives parents and keys.
    pub dbd: Option<PathBuf>,
    /// For a VSAM tag: the data set's name. Default: the registration's name.
    pub dataset: Option<String>,
    /// For an `ims-sync` tag: the database. Default: the server's `instance`.
    pub database: Option<String>,
    /// For an Adabas or Datacom tag: the database id. Default: 0.
    pub database_id: Option<u32>,
    /// For an Adabas tag: the file number. Default: 0.
    pub file_number: Option<u32>,
    /// For a Datacom tag: the table's name of 3 characters. Default: the first 3 of the registration's.
    pub short_name: Option<String>,
}

/// Tables of one source that are applied together to one target.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SubscriptionSpec {
    /// The name of the server to read.
    pub source: String,
    /// The name of the server to write.
    pub target: String,
    /// Names, or patterns: "*" is every user table, and "sales.*" a schema's.
    #[serde(default)]
    pub tables: Vec<String>,
    /// Tables that change on their way: other names, a filter, computed columns, history.
    #[serde(default, rename = "map")]
    pub maps: Vec<MapSpec>,
    /// What becomes of a target table that needs a copy but holds rows. By default it stops the subscription.
    pub existing: Option<Existing>,
    /// Names or patterns of target tables whose own triggers and cascades may act on Wakeline's writes.
    #[serde(default)]
    pub accept_side_effects: Vec<String>,
    /// Replicate in both directions, and settle collisions.
    #[serde(default)]
    pub two_way: bool,
    /// With `two_way`: the server whose writes win collisions. By default the latest write wins.
    pub prefer: Option<String>,
    /// With `two_way`: what a collision does. Default: "resolve".
    pub on_conflict: Option<OnConflict>,
    /// With `two_way`: where the keys of new rows come from.
    pub keys: Option<Keys>,
    /// The IBM level that the source must have.
    pub arch_level: Option<Level>,
    /// The most source transactions in one of the target's. By default there is no limit.
    pub commit_count: Option<std::num::NonZeroU32>,
    /// What a change that the target cannot take does. Default: "stop".
    #[serde(default)]
    pub on_error: OnError,
    /// With a `kafka://` target: its topics and their messages.
    pub publish: Option<PublishSpec>,
    /// With a `kafka://` source: how Debezium writes decimals in events without a schema block. By default each value must show it.
    pub decimals: Option<Decimals>,
}

/// What becomes of a change that the target cannot take.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OnError {
    /// It stops the subscription.
    #[default]
    Stop,
    /// It is set aside, and the other rows flow on.
    Quarantine,
}

/// What to do with a target table that needs a copy but holds rows. Without one, it is refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Existing {
    /// Write just the rows that differ from the source's, in one transaction.
    Repair,
    /// Swap its rows for the source's, in one transaction.
    Replace,
    /// Unite the rows of both sides of a two-way table; or from Kafka, write over the rows that are there.
    Merge,
}

impl Model {
    /// A model without servers, to be filled in by a command.
    pub fn new(state: PathBuf) -> Self {
        Self {
            folder: PathBuf::new(),
            state,
            servers: BTreeMap::new(),
            registrations: Vec::new(),
            subscriptions: BTreeMap::new(),
            jobs: BTreeMap::new(),
            extraction_maps: Vec::new(),
        }
    }

    /// Registers `tables` with `accept_lost_cascades`.
    pub fn accept_lost_cascades(&mut self, server: &str, tables: &[String]) {
        self.registrations.extend(tables.iter().map(|table| RegistrationSpec {
            server: server.into(),
            table: table.clone(),
            accept_lost_cascades: true,
            ..RegistrationSpec::default()
        }));
    }

    pub fn state_folder(&self) -> PathBuf {
        self.folder.join(&self.state)
    }
}

impl Server {
    pub fn new(url: &str) -> Self {
        Self {
            url: url.into(),
            kind: None,
            images: None,
            settle: None,
            instance: None,
            log_limit: default_log_limit(),
            source_budget: default_source_budget(),
            compatibility: None,
            capture: None,
            capture_schema: None,
            fixed_keys: Vec::new(),
            platform: None,
            release: None,
            members: None,
            apply_level: None,
            journal: None,
        }
    }
}

fn default_state() -> PathBuf {
    DEFAULT_STATE.into()
}

fn default_log_limit() -> ByteSize {
    ByteSize::gib(20)
}

fn default_source_budget() -> ByteSize {
    ByteSize::gib(1)
}
