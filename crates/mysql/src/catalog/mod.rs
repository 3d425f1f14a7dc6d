//! What the server says of itself and its tables.
//!
//! `information_schema` gives the tables and the types of their columns. All else is read from
//! `SHOW CREATE TABLE`, because MariaDB hides constraints from an account that may only read, and
//! MySQL garbles defaults and expressions. Those statements are pipelined.

mod columns;
mod definition;

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};
use wakeline_core::contract::{Identity, ListedTable};
use wakeline_core::{Result, Table, TableName};
use wakeline_sql::shadow::{MARK, MESH_PREFIX};
use wakeline_sql::{Dialect, list as comma_list};

use crate::connection::{Record, Session, code};
use crate::dialect::Sql;
use definition::Definition;

const TABLES: &str = "FROM information_schema.TABLES WHERE TABLE_TYPE IN ('BASE TABLE', 'SYSTEM VERSIONED')";
const NAMES_PER_QUERY: usize = 500;
const OWN_TABLES: [&str; 4] = ["subscriptions", "tables", "origin", "floor"];

#[derive(Clone, Debug)]
pub struct Described {
    pub table: Table,
    /// Such as `InnoDB`.
    pub storage_engine: String,
    /// Whether MariaDB keeps the history of its rows.
    pub versioned: bool,
}

/// [`Table::options`], as JSON.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Options {
    pub mariadb: bool,
    pub collation: String,
    /// The parts of the primary key, in their parentheses.
    pub primary_key: String,
}

impl Options {
    pub fn of(table: &Table) -> Self {
        serde_json::from_str(&table.options).unwrap_or_default()
    }
}

/// Databases are schemas, so the place is the server. MariaDB has no id that is made for each server.
pub fn identity(session: &mut Session) -> Result<Identity> {
    let id = if session.version.mariadb { "CONCAT(@@server_id, ' ', @@datadir)" } else { "@@server_uuid" };
    let row = session.row(&format!("SELECT DATABASE(), {id}, @@hostname, @@port"))?;
    let [name, id, host, port] = [0, 1, 2, 3].map(|at| row.text(at));
    Ok(Identity {
        name: name.into(),
        place: format!("{id} {host}:{port}"),
        home: format!("{id} {name}"),
        history: id.into(),
        default_schema: name.into(),
    })
}

pub fn is_own_table(name: &str) -> bool {
    name.strip_prefix(crate::OWN_PREFIX).is_some_and(|rest| OWN_TABLES.contains(&rest))
}

/// Whether a table with this name and comment is Wakeline's own, or a mesh's.
pub fn is_hidden(name: &str, comment: &str) -> bool {
    is_own_table(name) || name.starts_with(MESH_PREFIX) || comment.starts_with(MARK)
}

pub fn list(session: &mut Session) -> Result<Vec<ListedTable>> {
    let rows = session.query(&format!(
        "SELECT TABLE_SCHEMA, TABLE_NAME, TABLE_ROWS, DATA_LENGTH, TABLE_COMMENT {TABLES}
           AND TABLE_SCHEMA NOT IN ('mysql', 'sys', 'information_schema', 'performance_schema')"
    ))?;
    let listed = |row: &Record| ListedTable {
        name: name_in(row),
        rows: row.number(2),
        bytes: row.number(3),
        part_of: None,
    };
    let mut tables: Vec<_> =
        rows.iter().filter(|row| !is_hidden(row.text(1), row.text(4))).map(listed).collect();
    tables.sort_by(|a, b| a.name.cmp(&b.name));
    for at in 0..tables.len() {
        let exists = |name: &TableName| tables.binary_search_by(|table| table.name.cmp(name)).is_ok();
        tables[at].part_of = altered_through(&tables[at].name).filter(exists);
    }
    Ok(tables)
}

/// The table for which gh-ost or pt-online-schema-change would make a working table of this name.
fn altered_through(TableName { schema, name }: &TableName) -> Option<TableName> {
    let (stem, suffix) = name.strip_prefix('_')?.rsplit_once('_')?;
    ["gho", "ghc", "del", "new"].contains(&suffix).then(|| TableName::new(schema, stem))
}

fn name_in(row: &Record) -> TableName {
    TableName::new(row.text(0), row.text(1))
}

/// Whether MySQL can have such a name. It has no characters beyond the basic plane.
pub fn is_name(name: &str) -> bool {
    !name.is_empty()
        && !name.ends_with(' ')
        && name.chars().all(|letter| ('\u{1}'..='\u{ffff}').contains(&letter))
}

/// Conditions on `information_schema` that together cover the tables, and perhaps some more that differ in case.
pub fn conditions<'a>(
    names: impl IntoIterator<Item = &'a TableName>,
    [schema_column, name_column]: [&str; 2],
) -> Vec<String> {
    let mut schemas: BTreeMap<(&str, usize), Vec<&str>> = BTreeMap::new();
    // MariaDB takes a list of names that differ only in case for the first of them.
    let mut spellings: HashMap<(&str, String), Vec<&str>> = HashMap::new();
    for table in names.into_iter().filter(|table| is_name(&table.schema) && is_name(&table.name)) {
        let known = spellings.entry((&table.schema, table.name.to_lowercase())).or_default();
        if !known.contains(&&*table.name) {
            schemas.entry((&table.schema, known.len())).or_default().push(&table.name);
            known.push(&table.name);
        }
    }
    let mut conditions = Vec::new();
    for ((schema, _), names) in schemas {
        conditions.extend(names.chunks(NAMES_PER_QUERY).map(|names| {
            let names = comma_list(names.iter().map(|name| Sql.literal(name)));
            format!("{schema_column} = {} AND {name_column} IN ({names})", Sql.literal(schema))
        }));
    }
    conditions
}

/// `folds_names` is set where the server ignores the case of table names.
pub fn describe(
    session: &mut Session,
    names: &[TableName],
    folds_names: bool,
) -> Result<Vec<Option<Described>>> {
    let fold = |name: &TableName| match folds_names {
        true => TableName::new(name.schema.to_lowercase(), name.name.to_lowercase()),
        false => name.clone(),
    };
    let (mut heads, mut columns) = (BTreeMap::new(), HashMap::<TableName, BTreeMap<u32, Record>>::new());
    for condition in conditions(names, ["TABLE_SCHEMA", "TABLE_NAME"]) {
        let tables = format!(
            "SELECT TABLE_SCHEMA, TABLE_NAME, ENGINE, TABLE_TYPE, TABLE_COLLATION, CREATE_TIME {TABLES} AND {condition}"
        );
        heads.extend(session.query(&tables)?.into_iter().map(|row| (fold(&name_in(&row)), row)));
        for row in session.query(&format!("{} WHERE {condition}", columns::QUERY))? {
            columns.entry(fold(&name_in(&row))).or_default().insert(row.number(2).unwrap_or(0), row);
        }
    }
    let printed = definitions(session, heads.values().map(name_in).collect(), &[code::NO_TABLE])?;
    let mut found = BTreeMap::new();
    for (folded, head) in &heads {
        if let Some((sql, columns)) = printed.get(&name_in(head)).zip(columns.get(folded)) {
            found.insert(folded, assemble(head, columns.values(), sql, session.version.mariadb)?);
        }
    }
    mark_irregular_keys(
        session,
        found.values_mut().map(|described| &mut described.table).collect(),
        printed,
    )?;
    Ok(names.iter().map(|name| found.get(&fold(name)).cloned()).collect())
}

/// Leaves out the tables for which the server gives one of the `excused` errors.
fn definitions(
    session: &mut Session,
    names: Vec<TableName>,
    excused: &[u16],
) -> Result<HashMap<TableName, String>> {
    names.iter().for_each(|name| session.send(&format!("SHOW CREATE TABLE {}", Sql.table(name))));
    let (mut printed, mut failure) = (HashMap::new(), Ok(()));
    for name in names {
        match session.records() {
            Ok(rows) => printed.extend(rows.first().map(|row| (name, row.text(1).to_owned()))),
            Err(error) if session.error_code == 0 => return Err(error),
            Err(_) if excused.contains(&session.error_code) => {}
            Err(error) => failure = failure.and(Err(error.in_table(name))),
        }
    }
    failure.map(|()| printed)
}

pub fn assemble<'a>(
    head: &Record,
    columns: impl Iterator<Item = &'a Record>,
    sql: &str,
    mariadb: bool,
) -> Result<Described> {
    let name = name_in(head);
    let definition = Definition::read(sql, &name.schema);
    let columns = columns.map(|row| columns::describe(row, &definition, mariadb));
    let options =
        Options { mariadb, collation: head.text(4).into(), primary_key: definition.primary_parts.into() };
    let mut table = Table {
        columns: columns.collect::<Result<_>>().map_err(|error| error.in_table(&name))?,
        name,
        engine: crate::ENGINE.into(),
        key: definition.primary_key,
        indexes: definition.indexes,
        foreign_keys: definition.foreign_keys,
        options: serde_json::to_string(&options).expect("options are plain data"),
        before_images: true,
        // An `ALTER TABLE` may move this time too.
        incarnation: head.text(5).into(),
        ..Table::default()
    };
    if table.key.is_empty() {
        let is_solid = |name: &&str| {
            table.column(name).is_some_and(|column| !column.nullable && column.generated.is_none())
        };
        let mut unique =
            table.indexes.iter().filter(|index| index.unique).filter_map(|index| index.columns());
        table.key =
            unique.find(|names| names.iter().all(is_solid)).into_iter().flatten().map(String::from).collect();
    }
    Ok(Described {
        table,
        storage_engine: head.text(2).into(),
        versioned: head.text(3) == "SYSTEM VERSIONED",
    })
}

/// InnoDB lets a foreign key refer to columns that are not unique.
fn mark_irregular_keys(
    session: &mut Session,
    tables: Vec<&mut Table>,
    mut printed: HashMap<TableName, String>,
) -> Result<()> {
    let keys: Vec<_> = tables.into_iter().flat_map(|table| &mut table.foreign_keys).collect();
    let mut unseen: Vec<_> =
        keys.iter().map(|key| key.parent.clone()).filter(|parent| !printed.contains_key(parent)).collect();
    unseen.sort();
    unseen.dedup();
    printed.extend(definitions(
        session,
        unseen,
        &[code::NO_TABLE, code::NO_DATABASE, code::TABLE_DENIED, code::DATABASE_DENIED],
    )?);
    for key in keys {
        key.irregular = printed
            .get(&key.parent)
            .is_some_and(|sql| !Definition::read(sql, "").is_unique(&key.parent_columns));
    }
    Ok(())
}
