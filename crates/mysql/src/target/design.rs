//! The DDL for a missing table. It is always one plain InnoDB table, made with its primary key,
//! since InnoDB would have to rebuild it to add that.

use std::collections::HashSet;

use wakeline_core::contract::Blueprint;
use wakeline_core::{Column, ColumnDefault, DefaultValue, Error, ErrorKind, Result, Table, TableName, Type};
use wakeline_sql::{Dialect, Filling, Role, ddl};

use super::collations::Collations;
use super::indexes::{self, stored_bytes};
use super::{MysqlTarget, links};
use crate::catalog::{self, Options};
use crate::database::Server;
use crate::dialect::{Sql, json_text};
use crate::native::{EXACT_COLLATION, Kind, Native, column_of};
use crate::tokens::characters;

/// What a row may take apart from its large values, and what of that must fit in half a page; both with room to spare.
const ROW_BYTES: u32 = 65_000;
const PAGE_BYTES: u32 = 8_000;
/// What stays in the page of a value that can be stored apart.
const POINTER_BYTES: u32 = 41;

pub fn design(target: &mut MysqlTarget, name: &TableName, source: &Table) -> Result<Blueprint> {
    let session = &mut target.server.session;
    let (mariadb, options) =
        (session.version.mariadb, (source.engine == crate::ENGINE).then(|| Options::of(source)));
    let collations = match &mut target.collations {
        Some(collations) => collations,
        unread => unread.insert(Collations::read(session)?),
    };
    let (mut table, mut notes) = translate(name, source.clone(), mariadb, collations)?;
    check_names(&table).map_err(|error| error.in_table(name))?;
    let crosses = options.as_ref().is_some_and(|options| options.mariadb != mariadb);
    let mut columns = std::mem::take(&mut table.columns);
    for column in &mut columns {
        column.nullable &= !table.key.contains(&column.name);
        if crosses || table.key.contains(&column.name) {
            store_values(column, &mut notes);
        }
        if crosses {
            restate_default(column, source, &mut notes);
        }
        choose_collation(column, &table, collations, &mut notes);
    }
    table.columns = columns;
    let collation =
        options.as_ref().map(|options| options.collation.as_str()).filter(|name| !name.is_empty());
    table.options = format!(
        "ENGINE=InnoDB ROW_FORMAT=DYNAMIC COLLATE={}",
        collations.nearest(collation.unwrap_or(EXACT_COLLATION), false)
    );
    let primary_key = options.as_ref().map_or("", |options| &options.primary_key);
    let (first, finish) = indexes::design(&mut table, primary_key, crosses, mariadb, &mut notes);

    let mut create = Vec::from_iter(ensure_database(&mut target.server, &name.schema)?);
    create.push(ddl::create_table(&Sql, &with_checks(&table), &first));
    let link = links::design(target, &mut table, source, &mut notes)?;
    Ok(Blueprint { table, create, finish, link, notes })
}

/// The statement that makes a database, if it is missing.
pub fn ensure_database(server: &mut Server, name: &str) -> Result<Option<String>> {
    let query =
        format!("SELECT 1 FROM information_schema.SCHEMATA WHERE SCHEMA_NAME = {}", Sql.literal(name));
    let is_missing = name != server.identity.default_schema && server.session.query(&query)?.is_empty();
    Ok(is_missing.then(|| format!("CREATE DATABASE IF NOT EXISTS {}", Sql.quote(name))))
}

/// Where this server lacks a type, or a row would be too wide, a column gets another type as if the model said so.
fn translate(
    name: &TableName,
    mut source: Table,
    mariadb: bool,
    collations: &Collations,
) -> Result<(Table, Vec<String>)> {
    let same_engine = source.engine == crate::ENGINE;
    for column in source.columns.iter_mut().filter(|column| same_engine && column.target_type.is_none()) {
        column.target_type = stand_in(column, mariadb, collations);
    }
    loop {
        let (table, notes) =
            ddl::translate(&Sql, name, &source, &mut |declared| read_type(declared, mariadb))?;
        let movable = |name: &str| {
            let is_free = source.column(name).is_some_and(|column| column.target_type.is_none());
            is_free && !same_engine && !is_constrained(&table, name)
        };
        let moved = too_wide(&table, movable);
        if moved.is_empty() {
            return Ok((table, notes));
        }
        for column in source.columns.iter_mut().filter(|column| moved.contains(&column.name.as_str())) {
            column.target_type = Some("text".into());
        }
    }
}

fn stand_in(column: &Column, mariadb: bool, collations: &Collations) -> Option<String> {
    let native = Native::of(&column.native);
    Some(match (native.kind, native.character_set()) {
        (Kind::Json, _) if mariadb => "json".into(),
        (Kind::Uuid, _) if !mariadb => "char(36) collate ascii_bin".into(),
        (Kind::Other, _) if !mariadb && column.native.starts_with("inet") => {
            "varchar(45) collate ascii_bin".into()
        }
        (kind, Some(set)) if native.hides_labels() => {
            let lengths = native.labels().map(|label| label.chars().count());
            let length: usize = if kind == Kind::Set { lengths.sum() } else { lengths.max()? };
            format!("varchar({length}){}", if set == "binary" { "" } else { " character set utf8mb4" })
        }
        (_, Some(set)) if !collations.has_set(set) => column.native.rsplit_once(" character set ")?.0.into(),
        _ => return None,
    })
}

fn read_type(declared: &str, mariadb: bool) -> Result<Column> {
    let is_known = |column: &Column| {
        Native::of(&column.native).kind != Kind::Other
            || mariadb && matches!(&*column.native, "inet4" | "inet6")
    };
    let column = column_of(declared).filter(is_known).ok_or_else(|| {
        Error::new(ErrorKind::Setup, format_args!("{declared} is not a type of MySQL"))
            .with_fix("write a type such as decimal(12,2), bigint unsigned or varchar(40) collate utf8mb4_bin, and nothing else")
    })?;
    Ok(if mariadb && column.canonical == Type::Json { json_text() } else { column })
}

fn is_constrained(table: &Table, column: &str) -> bool {
    let unique = table.indexes.iter().filter(|index| index.unique).flat_map(|index| &index.reads);
    unique
        .chain(&table.key)
        .chain(table.foreign_keys.iter().flat_map(|key| &key.columns))
        .any(|name| name == column)
}

/// The `varchar`s that must become `text` for a row to fit, the widest first.
fn too_wide(table: &Table, movable: impl Fn(&str) -> bool) -> Vec<&str> {
    let in_row = |column: &Column| stored_bytes(column).map_or(12, |bytes| bytes + 2);
    let in_page = |column: &Column| {
        stored_bytes(column).filter(|&bytes| bytes < 256).map_or(POINTER_BYTES, |bytes| bytes + 1)
    };
    let (mut row, mut page) = table
        .columns
        .iter()
        .fold((0, 0), |(row, page), column| (row + in_row(column), page + in_page(column)));
    let mut varchars: Vec<&Column> = table
        .columns
        .iter()
        .filter(|column| Native::of(&column.native).kind == Kind::Varchar && movable(&column.name))
        .collect();
    varchars.sort_by_key(|column| std::cmp::Reverse(in_row(column)));
    let mut moved = Vec::new();
    for column in varchars {
        if row > ROW_BYTES && in_row(column) > POINTER_BYTES
            || page > PAGE_BYTES && in_page(column) > POINTER_BYTES
        {
            (row, page) = (row + 12 - in_row(column), page + POINTER_BYTES - in_page(column));
            moved.push(column.name.as_str());
        }
    }
    moved
}

fn check_names(table: &Table) -> Result<()> {
    let refuse = |cause: String| {
        Err(Error::new(ErrorKind::Setup, cause)
            .with_fix("map the table, and give another name with `to` or `rename`"))
    };
    let (columns, mut seen) = (table.columns.iter().map(|column| &column.name), HashSet::new());
    if let Some(name) =
        columns.clone().chain([&table.name.schema, &table.name.name]).find(|name| !catalog::is_name(name))
    {
        return refuse(format!(
            "MySQL has no names like {name:?}: none is empty, ends with a space or holds a character beyond U+FFFF"
        ));
    }
    match columns.into_iter().find(|name| !seen.insert(name.to_lowercase())) {
        Some(name) => refuse(format!("two columns are called {name} but for case, which MySQL ignores")),
        None => Ok(()),
    }
}

/// The servers have different functions, and print the same ones differently.
fn store_values(column: &mut Column, notes: &mut Vec<String>) {
    if column.generated.take().is_some() {
        notes.push(format!("column {} stores the source's values instead of computing them", column.name));
    }
}

/// Spells the other server's default as this one needs it.
fn restate_default(column: &mut Column, source: &Table, notes: &mut Vec<String>) {
    let Some(default) = column.default.take_if(|default| default.value != DefaultValue::Counter) else {
        return;
    };
    let filling = match &default.value {
        DefaultValue::Now => Some(Filling::Now),
        value => value.constant().and_then(|value| value.fit(&column.canonical).ok()).map(Filling::Constant),
    };
    let role = Role { table: source, in_constraint: false };
    // A zero date has no canonical value.
    let is_date =
        column.strays.is_some() && default.native.strip_prefix("DEFAULT ").and_then(characters).is_some();
    match filling.and_then(|filling| Sql.default_clause(column, &filling, role)) {
        Some(native) => column.default = Some(ColumnDefault { native, ..default }),
        None if is_date => column.default = Some(default),
        None => notes.push(format!("column {} loses {}: it does not translate", column.name, default.native)),
    }
    column.has_default = column.default.is_some();
}

fn choose_collation(column: &mut Column, table: &Table, collations: &Collations, notes: &mut Vec<String>) {
    let Some(wanted) = &column.collation else { return };
    let chosen = collations.nearest(wanted, is_constrained(table, &column.name));
    let Some(restated) =
        column_of(&format!("{} collate {chosen}", column.native)).filter(|_| chosen != *wanted)
    else {
        return;
    };
    if column.lenient_equality || restated.lenient_equality {
        notes.push(format!("column {} gets the collation {chosen}: the server lacks {wanted}", column.name));
    }
    (column.collation, column.lenient_equality) = (restated.collation, restated.lenient_equality);
}

fn with_checks(table: &Table) -> Table {
    let mut table = table.clone();
    for column in
        table.columns.iter_mut().filter(|column| column.canonical == Type::Json && column.native != "json")
    {
        column.extra =
            format!("{} CHECK (json_valid({}))", column.extra, Sql.quote(&column.name)).trim_start().into();
    }
    table
}
