//! The DDL for a missing table. A partitioned source becomes one plain table.

use wakeline_core::contract::Blueprint;
use wakeline_core::{Column, Index, Prerequisite, Result, Table, TableName, Type};
use wakeline_sql::names::Names;
use wakeline_sql::{Dialect, ddl, list};

use super::link::link;
use crate::catalog::{CONSTRAINT_PREFIX, TABLE_OID, read_type};
use crate::connection::Session;
use crate::database::Server;
use crate::dialect::Sql;

/// The bytes that always fit an entry of a B-tree.
const LONGEST_ENTRY: usize = 2600;

/// How SQLite calls the index of a `UNIQUE` constraint.
const UNNAMED_INDEX: &str = "sqlite_autoindex_";

/// `as_replica` tells whether the account's writes pass by foreign keys.
pub fn design(
    server: &Server,
    as_replica: bool,
    names: &mut Names,
    name: &TableName,
    source: &Table,
) -> Result<Blueprint> {
    let session = &server.session;
    let (mut table, mut notes) =
        ddl::translate(&Sql, name, source, &mut |native| read_type(session, native))?;
    for column in table.columns.iter_mut().filter(|_| session.version < 180_000) {
        if let Some(expression) = column.generated.as_ref().and_then(|clause| clause.strip_suffix(" VIRTUAL"))
        {
            column.generated = Some(format!("{expression} STORED"));
        }
    }
    table.indexes.retain(|index| {
        let portable = index.columns().is_some() || !index.native.is_empty();
        if !portable {
            notes.push(format!(
                "index {} is left out: it needs a function or operator of the source's own",
                index.name
            ));
        }
        portable
    });
    avoid_long_entries(&mut table, &mut notes);
    let mut create = Vec::new();
    for prerequisite in &table.prerequisites {
        if !exists(session, prerequisite)? {
            ensure_schema(session, &prerequisite.name.schema, &mut create)?;
            create.push(prerequisite.sql.clone());
        }
    }
    let wanted: Vec<&str> = table.indexes.iter().map(|index| &*index.name).collect();
    let found = session.row(&surroundings(), &[&name.schema, &name.name, &table.key.is_empty(), &wanted])?;
    let (lacks_schema, is_indexed, free): (bool, bool, Vec<&str>) =
        (found.get(0), found.get(1), found.get(2));
    create.extend(Some(create_schema(&name.schema)).filter(|sql| lacks_schema && !create.contains(sql)));
    create.push(ddl::create_table(&Sql, &table, &[]));

    names.reserve(name);
    let mut pick = |wanted: &str| {
        let query = format!("SELECT {TABLE_OID} IS NOT NULL");
        names.pick(&Sql, &table, wanted, |picked| {
            Ok(!free.contains(&picked) && session.value(&query, &[&name.schema, &picked])?)
        })
    };
    let add_key = |key| format!("ALTER TABLE {} ADD {key}", Sql.table(name));
    let mut finish = Vec::from_iter(key_constraint(&table).map(add_key));
    for index in &table.indexes {
        let keeps_name = source.name.name == name.name && !index.name.starts_with(UNNAMED_INDEX);
        finish.push(create_index(name, keeps_name.then(|| pick(&index.name)).transpose()?.as_deref(), index));
    }
    // They come in one transaction, which an earlier copy may have committed.
    if is_indexed {
        finish.clear();
    }
    for column in table.columns.iter().filter(|column| column.is_counter()) {
        let clause = column.default.as_ref().map_or("", |default| &default.native);
        if clause.is_empty() {
            let sequence = TableName::new(&name.schema, pick(&format!("{}_{}_seq", name.name, column.name))?);
            create.extend(add_sequence(name, column, &sequence));
        }
        finish.push(advance_counter(name, column, clause.contains("INCREMENT BY -")));
    }
    let link = link(server, as_replica, source, &mut table, &mut notes)?;
    if !table.columns.iter().flat_map(|column| &column.generated).any(|clause| clause.ends_with(" VIRTUAL")) {
        table.whole_rows_sql = vec![format!("ALTER TABLE {} REPLICA IDENTITY FULL", Sql.table(name))];
    }
    Ok(Blueprint { table, create, finish, link, notes })
}

/// A query for what most designs need to know: whether the schema is missing, whether the table has
/// its indexes, and which of some names are free.
fn surroundings() -> String {
    format!(
        "SELECT to_regnamespace(quote_ident($1::text)) IS NULL,
           EXISTS (SELECT FROM pg_catalog.pg_index WHERE indrelid = {TABLE_OID} AND (indisunique OR $3)),
           ARRAY(SELECT wanted FROM unnest($4::text[]) wanted WHERE {} IS NULL)",
        TABLE_OID.replace("$2", "wanted")
    )
}

/// A B-tree would refuse the long values of which the source indexes only the start. A hash takes any.
fn avoid_long_entries(table: &mut Table, notes: &mut Vec<String>) {
    let mut indexes = std::mem::take(&mut table.indexes);
    indexes.retain_mut(|index| {
        let types: Vec<&Type> =
            index.reads.iter().filter_map(|name| Some(&table.column(name)?.canonical)).collect();
        let bytes = types.iter().map(|canonical| match canonical {
            Type::Text { length: Some(length), .. } => 4 * *length as usize,
            Type::Text { .. } | Type::Bytes | Type::Json => LONGEST_ENTRY + 1,
            _ => 32,
        });
        if !index.prefixed || bytes.sum::<usize>() <= LONGEST_ENTRY {
            return true;
        }
        let is_hashable = matches!(types[..], [Type::Text { .. } | Type::Bytes]);
        let outcome = if is_hashable { "becomes a hash index" } else { "is left out" };
        notes.push(format!("index {} {outcome}: its values may be too long for a B-tree", index.name));
        let column = Sql.quote(&index.reads[0]);
        index.native = match index.unique {
            true => format!("{CONSTRAINT_PREFIX}EXCLUDE USING hash ({column} WITH =)"),
            false => format!("USING hash ({column})"),
        };
        is_hashable
    });
    table.indexes = indexes;
}

/// For a counter that cannot be an identity.
fn add_sequence(table: &TableName, column: &Column, sequence: &TableName) -> [String; 2] {
    let (table, column, sequence) = (Sql.table(table), Sql.quote(&column.name), Sql.table(sequence));
    [
        format!("CREATE SEQUENCE {sequence} OWNED BY {table}.{column}"),
        format!("ALTER TABLE {table} ALTER {column} SET DEFAULT nextval({})", Sql.literal(&sequence)),
    ]
}

/// Moves a counter past the copied rows.
fn advance_counter(table: &TableName, column: &Column, descending: bool) -> String {
    let (last, range) =
        if descending { ("min", "s.seqmin AND s.seqstart") } else { ("max", "s.seqstart AND s.seqmax") };
    let (table, value) = (Sql.table(table), format!("t.{}", Sql.quote(&column.name)));
    format!(
        "SELECT setval(s.seqrelid, (SELECT {last}({value})::bigint FROM {table} t WHERE {value} BETWEEN {range}))\n  \
         FROM pg_sequence s WHERE s.seqrelid = pg_get_serial_sequence({}, {})::regclass",
        Sql.literal(&table),
        Sql.literal(&column.name)
    )
}

/// The source's key is not always its primary key.
fn key_constraint(table: &Table) -> Option<String> {
    let has_primary = table
        .indexes
        .iter()
        .any(|index| index.native.starts_with(&format!("{CONSTRAINT_PREFIX}PRIMARY KEY")));
    if !has_primary {
        return ddl::primary_key(&Sql, table);
    }
    let is_key = |index: &Index| {
        index.unique && !index.partial && index.columns().is_some_and(|columns| columns == table.key)
    };
    (!table.key.is_empty() && !table.indexes.iter().any(is_key))
        .then(|| format!("UNIQUE ({})", list(table.key.iter().map(|name| Sql.quote(name)))))
}

fn create_index(table: &TableName, name: Option<&str>, index: &Index) -> String {
    let Some(constraint) = index.native.strip_prefix(CONSTRAINT_PREFIX) else {
        return ddl::create_index(&Sql, table, name, index);
    };
    let name = name.map_or(String::new(), |name| format!("CONSTRAINT {} ", Sql.quote(name)));
    format!("ALTER TABLE {} ADD {name}{constraint}", Sql.table(table))
}

fn create_schema(schema: &str) -> String {
    format!("CREATE SCHEMA {}", Sql.quote(schema))
}

pub fn ensure_schema(session: &Session, schema: &str, create: &mut Vec<String>) -> Result<()> {
    let statement = create_schema(schema);
    if !create.contains(&statement)
        && session.value("SELECT to_regnamespace($1) IS NULL", &[&Sql.quote(schema)])?
    {
        create.push(statement);
    }
    Ok(())
}

pub fn exists(session: &Session, Prerequisite { kind, name, .. }: &Prerequisite) -> Result<bool> {
    session.value(
        "SELECT CASE $1 WHEN 'extension' THEN EXISTS (SELECT FROM pg_extension WHERE extname::text = $3)
           WHEN 'collation' THEN EXISTS (SELECT FROM pg_collation WHERE collnamespace = to_regnamespace($2) AND collname::text = $3)
           ELSE EXISTS (SELECT FROM pg_type WHERE typnamespace = to_regnamespace($2) AND typname = $3::name) END",
        &[kind, &Sql.quote(&name.schema), &name.name],
    )
}
