//! The two tables in which a target remembers its subscriptions.
//!
//! `subscriptions` has one small row for each, which every commit updates by compare-and-set.
//! `tables` has a row for each target table, which changes rarely. The documents in them carry
//! their own format version.

use wakeline_core::{Error, ErrorKind, TableName};

use crate::Dialect;

/// Parameter 1 of each statement is the subscription's name.
#[derive(Clone, Debug)]
pub struct ProgressSql {
    /// The table whose presence shows that both exist.
    pub subscriptions: TableName,
    pub create: [String; 2],
    pub drop: [String; 2],
    pub forget: [String; 2],
    /// Gives a row if any subscription is left. Takes no parameter.
    pub any_left: String,
    /// Gives each subscription's name. Takes no parameter.
    pub list: String,
    pub enrol: String,
    /// Gives revision and checkpoint.
    pub read_checkpoint: String,
    /// Gives table and document.
    pub read_tables: String,
    /// Takes the expected revision and the new checkpoint; touches no row if the revision is another.
    pub advance: String,
    /// Takes table and document.
    pub store_table: String,
    /// Takes the table.
    pub forget_table: String,
}

impl ProgressSql {
    pub fn new(dialect: &dyn Dialect) -> Self {
        let name = dialect.own_table("subscriptions");
        let (subscriptions, tables) = (dialect.table(&name), dialect.table(&dialect.own_table("tables")));
        let [first, second, third] = [1, 2, 3].map(|number| dialect.parameter(number));
        let mine = format!("WHERE subscription = {first}");
        Self {
            subscriptions: name,
            create: [
                format!(
                    "CREATE TABLE IF NOT EXISTS {subscriptions} (subscription text NOT NULL PRIMARY KEY, \
                     revision bigint NOT NULL, checkpoint text NOT NULL)"
                ),
                format!(
                    "CREATE TABLE IF NOT EXISTS {tables} (subscription text NOT NULL, target_table text NOT NULL, \
                     document text NOT NULL, PRIMARY KEY (subscription, target_table))"
                ),
            ],
            drop: [&subscriptions, &tables].map(|table| format!("DROP TABLE {table}")),
            forget: [&subscriptions, &tables].map(|table| format!("DELETE FROM {table} {mine}")),
            any_left: format!("SELECT 1 FROM {subscriptions} LIMIT 1"),
            list: format!("SELECT subscription FROM {subscriptions} ORDER BY 1"),
            enrol: format!("INSERT INTO {subscriptions} VALUES ({first}, 0, '') ON CONFLICT DO NOTHING"),
            read_checkpoint: format!("SELECT revision, checkpoint FROM {subscriptions} {mine}"),
            read_tables: format!("SELECT target_table, document FROM {tables} {mine}"),
            advance: format!(
                "UPDATE {subscriptions} SET revision = revision + 1, checkpoint = {third} {mine} AND revision = {second}"
            ),
            store_table: format!(
                "INSERT INTO {tables} VALUES ({first}, {second}, {third}) \
                 ON CONFLICT (subscription, target_table) DO UPDATE SET document = excluded.document"
            ),
            forget_table: format!("DELETE FROM {tables} {mine} AND target_table = {second}"),
        }
    }
}

/// The error for a compare-and-set that found another revision.
pub fn overtaken() -> Error {
    Error::new(ErrorKind::Transient, "another writer moved this subscription's position")
        .with_fix("run each subscription in one Wakeline process only")
}

/// The error for rows whose claimant has lost its claim.
pub fn unclaimed() -> Error {
    Error::new(ErrorKind::Transient, "the connection that had claimed the subscription is gone")
}
