//! The DDL for a missing table.

use rusqlite::Connection;
use wakeline_core::contract::Blueprint;
use wakeline_core::{Result, Table, TableName};
use wakeline_sql::names::Names;
use wakeline_sql::{ddl, list};

use crate::catalog::{Catalog, Kind};
use crate::defaults::{self, AUTOINCREMENT};
use crate::definition::{KEY_ORDER, NO_ALIAS, WITHOUT_ROWID};
use crate::dialect::{STRICT_ANY, Sql, column_of_type, is_reserved, quote, same, spell_type};

pub fn design(
    connection: &Connection,
    names: &mut Names,
    name: &TableName,
    source: &Table,
) -> Result<Blueprint> {
    let (mut table, mut notes) =
        ddl::translate(&Sql, name, source, &mut |native| Ok(column_of_type(spell_type(native))))?;
    table.before_images = true;
    if table.key.is_empty() {
        drop_option(&mut table, WITHOUT_ROWID);
    }
    relax_strictness(&mut table, &mut notes);
    settle_key(&mut table);
    table.foreign_keys.retain(|key| {
        let is_whole = key.parent_columns.len() == key.columns.len();
        notes.extend((!is_whole).then(|| format!("the {key} is left out: the parent has no such key")));
        is_whole
    });
    // All names share one space, whatever schema they came with.
    let owner = Table { name: TableName::new("", name.to_string()), ..table.clone() };
    names.reserve(&owner.name);
    let mut unnamed = Vec::new();
    for index in &mut table.indexes {
        if is_reserved(&index.name) {
            let alike = unnamed.iter().filter(|reads| **reads == index.reads).count();
            let number = if alike == 0 { String::new() } else { alike.to_string() };
            index.name = format!("{}_{}_key{number}", owner.name, index.reads.join("_"));
            unnamed.push(index.reads.clone());
        }
        index.name = names.pick(&Sql, &owner, &index.name, |name| {
            Ok(Catalog::around(connection, name)?
                .find(name)
                .is_some_and(|it| it.kind != Kind::Index || !same(&it.table, &owner.name.name)))
        })?;
    }
    let finish =
        table.indexes.iter().map(|index| ddl::create_index(&Sql, name, Some(&index.name), index)).collect();
    Ok(Blueprint { create: vec![create_table(&table)], finish, link: Vec::new(), table, notes })
}

fn drop_option(table: &mut Table, unwanted: &str) {
    table.options = list(table.options.split(", ").filter(|&option| option != unwanted).map(String::from));
}

/// A mapping may bring a type that a `STRICT` table cannot have.
fn relax_strictness(table: &mut Table, notes: &mut Vec<String>) {
    let is_strict = |native: &str| {
        ["INT", "INTEGER", "REAL", "TEXT", "BLOB", STRICT_ANY].iter().any(|it| same(it, native))
    };
    let misfit = table.columns.iter().find(|column| !is_strict(&column.native));
    let Some(column) = misfit.filter(|_| table.options.contains("STRICT")) else { return };
    notes
        .push(format!("the table is not STRICT: column {} has a type that such a table cannot", column.name));
    drop_option(table, "STRICT");
    table
        .columns
        .iter_mut()
        .filter(|column| column.native == STRICT_ANY)
        .for_each(|column| column.native.clear());
}

/// A key of one `INTEGER` column is the rowid, and so a counter; no other column is.
fn settle_key(table: &mut Table) {
    let no_alias =
        table.options.contains(WITHOUT_ROWID) || table.prerequisites.iter().any(|fact| fact.kind == NO_ALIAS);
    for column in &mut table.columns {
        column.nullable &= !table.key.contains(&column.name);
        let is_alias = !no_alias && table.key == [column.name.as_str()] && same(&column.native, "INTEGER");
        if is_alias != column.is_counter() {
            (column.has_default, column.default) = (is_alias, is_alias.then(|| defaults::rowid("")));
        }
    }
}

/// SQLite cannot add a primary or foreign key later, so the table has them from the start.
fn create_table(table: &Table) -> String {
    let fact = |kind: &str, column: &str| {
        table.prerequisites.iter().find(|fact| fact.kind == kind && fact.name.name == column)
    };
    let foreign_keys = table.foreign_keys.iter().map(|key| ddl::foreign_key(&Sql, key) + ddl::deferral(key));
    let mut constraints: Vec<String> = foreign_keys.collect();
    if let [key] = &table.key[..]
        && fact(NO_ALIAS, key).is_some()
    {
        // The one spelling in which an INTEGER key does not become the rowid.
        let mut table = table.clone();
        table
            .columns
            .iter_mut()
            .filter(|column| column.name == *key)
            .for_each(|column| column.native += " PRIMARY KEY DESC");
        return ddl::create_table(&Sql, &table, &constraints);
    }
    let parts =
        table.key.iter().map(|name| quote(name) + fact(KEY_ORDER, name).map_or("", |order| &order.sql));
    let is_declared =
        table.columns.iter().flat_map(|column| &column.default).any(|it| it.native == AUTOINCREMENT);
    if !table.key.is_empty() && !is_declared {
        constraints.insert(0, format!("PRIMARY KEY ({})", list(parts)));
    }
    ddl::create_table(&Sql, table, &constraints)
}
