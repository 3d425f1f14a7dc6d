//! What a database's SQL must supply.

use wakeline_core::{Column, Table, TableName, Value};

/// What a column is to its table.
#[derive(Clone, Copy, Debug)]
pub struct Role<'a> {
    /// The source's, for limits that all columns of an index or a row share.
    pub table: &'a Table,
    /// In the key, a unique index or a foreign key, all of which need the whole value.
    pub in_constraint: bool,
}

/// A default that means the same in every database.
#[derive(Clone, Debug, PartialEq)]
pub enum Filling<'a> {
    /// Fitted to the column's canonical type.
    Constant(Value<'a>),
    Now,
    Counter,
}

pub trait Dialect {
    /// The connector's [`Traits::engine`](wakeline_core::contract::Traits::engine).
    fn engine(&self) -> &'static str;

    /// The placeholder of the parameter with this number, from 1.
    fn parameter(&self, number: usize) -> String;

    /// The type that best holds the values of another engine's column, as the catalog would describe
    /// it: a [`Column::of_type`], perhaps with a collation or a shape.
    fn column_type(&self, source: &Column, role: Role<'_>) -> Column;

    /// The clause that gives `column` this default, if it can have it. Empty if it has it anyway.
    fn default_clause(&self, column: &Column, filling: &Filling<'_>, role: Role<'_>) -> Option<String>;

    /// The limit that a name exceeds, as in `63 bytes`, if it does.
    fn name_limit(&self, name: &str) -> Option<&'static str>;

    /// Where Wakeline keeps its own table `name`.
    fn own_table(&self, name: &str) -> TableName;

    fn quote(&self, identifier: &str) -> String {
        format!("\"{}\"", identifier.replace('"', "\"\""))
    }

    fn literal(&self, text: &str) -> String {
        format!("'{}'", text.replace('\'', "''"))
    }

    fn table(&self, table: &TableName) -> String {
        let name = self.quote(&table.name);
        if table.schema.is_empty() { name } else { format!("{}.{name}", self.quote(&table.schema)) }
    }
}

/// Joins with commas.
pub fn list(items: impl IntoIterator<Item = String>) -> String {
    items.into_iter().collect::<Vec<_>>().join(", ")
}
