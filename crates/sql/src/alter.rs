//! The steps in altering a table that all dialects spell alike.

use wakeline_core::contract::{Alteration, Codec};
use wakeline_core::upgrade::Fill;
use wakeline_core::{Column, ColumnDefault, DefaultValue, Error, ErrorKind, Result, Table};

use crate::{Dialect, Filling, Role, ddl, list};

/// The statement for a step. Those that differ between databases are the caller's, and give `None`.
pub fn statement(
    dialect: &dyn Dialect,
    codec: &dyn Codec,
    table: &Table,
    alteration: &Alteration,
) -> Result<Option<String>> {
    let (name, quote) = (dialect.table(&table.name), |name: &str| dialect.quote(name));
    let constant = |column: &Column, fill: &Fill| constant(dialect, codec, table, column, fill);
    Ok(Some(match alteration {
        Alteration::RenameColumn { from, to } => {
            format!("ALTER TABLE {name} RENAME COLUMN {} TO {}", quote(from), quote(to))
        }
        Alteration::Add { column, fill } => {
            let clause = constant(column, fill)?.map(|constant| format!("DEFAULT {constant}"));
            let default = clause.map(|native| ColumnDefault { value: DefaultValue::Native, native });
            let column = Column { default, ..column.clone() };
            format!("ALTER TABLE {name} ADD COLUMN {}", ddl::column_definition(dialect, &column))
        }
        Alteration::Fill { column, fill } => {
            let value = table.column(column).map(|column| constant(column, fill)).transpose()?.flatten();
            update(dialect, table, column, value.as_deref().unwrap_or("NULL"))
        }
        Alteration::Relabel { column, from, to } => {
            let update = update(dialect, table, column, &dialect.literal(to));
            format!("{update} WHERE {} = {}", quote(column), dialect.literal(from))
        }
        Alteration::DropComputed(column) => format!("ALTER TABLE {name} DROP COLUMN {}", quote(column)),
        Alteration::CopyTo(copy) => {
            let columns = list(table.columns.iter().map(|column| quote(&column.name)));
            format!("CREATE TABLE {} AS SELECT {columns} FROM {name}", dialect.table(copy))
        }
        _ => return Ok(None),
    }))
}

/// The fill as SQL, unless it is NULL.
fn constant(
    dialect: &dyn Dialect,
    codec: &dyn Codec,
    table: &Table,
    column: &Column,
    fill: &Fill,
) -> Result<Option<String>> {
    let Fill::Cell(cell) = fill else { return Ok(None) };
    let role = Role { table, in_constraint: false };
    let value = codec.decode(column, cell).ok();
    let clause = value.and_then(|value| dialect.default_clause(column, &Filling::Constant(value), role));
    match clause.as_deref().and_then(|clause| clause.strip_prefix("DEFAULT ")) {
        Some(constant) => Ok(Some(constant.into())),
        None => Err(Error::new(ErrorKind::Data, "its default cannot be spelled").in_column(&column.name)),
    }
}

/// Columns that would note the time of the update keep their values.
fn update(dialect: &dyn Dialect, table: &Table, column: &str, value: &str) -> String {
    let stamped = table.columns.iter().filter(|it| it.name != column && it.extra.contains("ON UPDATE"));
    let kept = stamped.map(|it| format!("{0} = {0}", dialect.quote(&it.name)));
    let assignments = list([format!("{} = {value}", dialect.quote(column))].into_iter().chain(kept));
    format!("UPDATE {} SET {assignments}", dialect.table(&table.name))
}
