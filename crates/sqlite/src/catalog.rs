//! What a database file holds.

use std::collections::HashMap;

use rusqlite::{Connection, Params};
use wakeline_core::contract::ListedTable;
use wakeline_core::{Error, Result, Table, TableName};
use wakeline_sql::shadow::{MARK, MESH_PREFIX};

use crate::connection::Query;
use crate::definition::Definition;
use crate::dialect::{is_own, is_reserved, quote, same};
use crate::fault::{Outcome, setup};

/// Tables with fewer rows are counted; larger ones are estimated.
const COUNTED_ROWS: i64 = 10_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Table,
    /// A virtual table, or a table in which one keeps its data.
    Virtual,
    View,
    Index,
    Trigger,
}

/// A row of `sqlite_schema`.
#[derive(Clone, Debug)]
pub struct Object {
    /// Of two tables, or two triggers, the one created later has the greater rank, even after `VACUUM`.
    pub rank: i64,
    pub kind: Kind,
    pub name: String,
    pub table: String,
    pub root_page: i64,
    pub sql: String,
    pub without_rowid: bool,
    pub strict: bool,
}

impl Object {
    /// What a shadow table's definition says of it.
    pub fn shadow_mark(&self) -> Option<&str> {
        let first_column = self.sql.split_once("(\n  \"k1\" ")?.1.lines().next()?;
        first_column.rsplit_once("/* ")?.1.strip_suffix(" */,").filter(|comment| comment.starts_with(MARK))
    }

    /// Such a table is not listed, but otherwise like the application's.
    pub fn is_of_mesh(&self) -> bool {
        self.name.starts_with(MESH_PREFIX) || self.shadow_mark().is_some()
    }
}

pub struct Catalog<'c> {
    pub connection: &'c Connection,
    pub objects: Vec<Object>,
    /// The place in `objects`, by the name in lower case and whether it is a trigger's.
    places: HashMap<(String, bool), usize>,
}

impl<'c> Catalog<'c> {
    /// Must run in a transaction, which the catalog is then true of.
    pub fn load(connection: &'c Connection) -> Outcome<Self> {
        Self::read(connection, "pragma_table_list", "TRUE", [])
    }

    /// Like [`Self::load`], with just what describes one table: itself, its indexes and triggers, and
    /// its parents. Reading all for each of many tables would take the square of their number.
    pub fn around(connection: &'c Connection, name: &str) -> Outcome<Self> {
        let names = "(SELECT ?1 AS asked UNION SELECT \"table\" FROM pragma_foreign_key_list(?1, 'main'))";
        let condition = format!("s.tbl_name = ?1 COLLATE NOCASE OR s.name COLLATE NOCASE IN {names}");
        Self::read(connection, &format!("{names}, pragma_table_list(asked)"), &condition, [name])
    }

    fn read(connection: &'c Connection, tables: &str, condition: &str, given: impl Params) -> Outcome<Self> {
        // The pragmas answer from a cache that only a query brings up to date.
        connection.has_row("SELECT 1 FROM sqlite_schema")?;
        let sql = format!(
            "WITH listed AS MATERIALIZED (SELECT DISTINCT name, type, wr, strict FROM {tables} WHERE schema = 'main') \
             SELECT s.rowid, coalesce(l.type, s.type), s.name, s.tbl_name, coalesce(s.rootpage, 0), \
                    coalesce(s.sql, ''), l.wr IS 1, l.strict IS 1 \
             FROM sqlite_schema s LEFT JOIN listed l ON l.name = s.name AND s.type = 'table' \
             WHERE {condition} ORDER BY 1"
        );
        let objects = connection.all(&sql, given, |row| {
            let kind = match row.get::<_, String>(1)?.as_str() {
                "table" => Kind::Table,
                "view" => Kind::View,
                "index" => Kind::Index,
                "trigger" => Kind::Trigger,
                _ => Kind::Virtual,
            };
            Ok(Object {
                rank: row.get(0)?,
                kind,
                name: row.get(2)?,
                table: row.get(3)?,
                root_page: row.get(4)?,
                sql: row.get(5)?,
                without_rowid: row.get(6)?,
                strict: row.get(7)?,
            })
        })?;
        let key = |object: &Object| (object.name.to_ascii_lowercase(), object.kind == Kind::Trigger);
        Ok(Self { connection, places: objects.iter().map(key).zip(0..).collect(), objects })
    }

    /// The table, view or index of this name. Triggers have names of their own.
    pub fn find(&self, name: &str) -> Option<&Object> {
        self.places.get(&(name.to_ascii_lowercase(), false)).map(|&at| &self.objects[at])
    }

    /// The object of any kind whose name is spelled just so.
    pub fn named(&self, name: &str) -> Option<&Object> {
        let place = |is_trigger| self.places.get(&(name.to_ascii_lowercase(), is_trigger));
        let objects = [true, false].into_iter().filter_map(place).map(|&at| &self.objects[at]);
        objects.filter(|object| object.name == name).min_by_key(|object| object.rank)
    }

    /// The triggers on a table that are not Wakeline's.
    pub fn application_triggers(&self, table: &str) -> impl Iterator<Item = &Object> {
        let on_table = move |object: &&Object| object.kind == Kind::Trigger && same(&object.table, table);
        self.objects.iter().filter(on_table).filter(|trigger| !is_own(&trigger.name))
    }

    fn user_table(&self, name: &TableName) -> Option<&Object> {
        let object = self.find(&name.to_string())?;
        (matches!(object.kind, Kind::Table | Kind::Virtual) && !is_reserved(&object.name)).then_some(object)
    }

    /// An ordinary table's definition, if there is such a table.
    pub fn definition(&self, name: &TableName) -> Outcome<Option<Definition>> {
        let table = self.user_table(name).filter(|object| object.kind == Kind::Table);
        table.map(|object| Definition::read(self, object, name)).transpose()
    }

    /// An ordinary table's definition, or why there is none.
    pub fn require(&self, name: &TableName) -> Result<Definition> {
        self.definition(name)?.ok_or_else(|| self.unusable(name).in_table(name))
    }

    fn unusable(&self, name: &TableName) -> Error {
        if self.user_table(name).is_some() {
            setup("it is a virtual table or part of one, which cannot be replicated", "leave the table out")
        } else {
            setup("there is no such table", "create the table, or leave it out")
        }
    }

    /// A virtual table is described too, without columns, so that a check can say what is wrong with it.
    pub fn describe(
        &self,
        names: &[TableName],
        lineage: impl Fn(&Definition) -> String,
    ) -> Outcome<Vec<Option<Table>>> {
        let describe = |name: &TableName| {
            Ok(match self.definition(name)? {
                Some(definition) => Some(Table { lineage: lineage(&definition), ..definition.table }),
                None => self.user_table(name).map(|object| Definition::outline(object, name)),
            })
        };
        names.iter().map(describe).collect()
    }

    pub fn list(&self) -> Outcome<Vec<ListedTable>> {
        let tables =
            self.objects.iter().filter(|object| object.kind == Kind::Table && !is_reserved(&object.name));
        let listed = tables.filter(|table| !table.is_of_mesh()).map(|table| ListedTable {
            name: TableName::new("", &table.name),
            // A table that needs the application's collations or functions has no estimate.
            rows: self.estimate_rows(table).ok().flatten(),
            bytes: None,
            part_of: None,
        });
        let mut listed: Vec<_> = listed.collect();
        listed.sort_by(|one, other| one.name.cmp(&other.name));
        Ok(listed)
    }

    pub fn estimate_rows(&self, table: &Object) -> Outcome<Option<u64>> {
        const LEAST_ROW_BYTES: i64 = 8;
        let (name, number) = (quote(&table.name), |sql: &str| self.connection.number(sql));
        let counted = number(&format!("SELECT count(*) FROM (SELECT 1 FROM {name} LIMIT {COUNTED_ROWS})"))?;
        if counted < COUNTED_ROWS || table.without_rowid {
            return Ok((counted < COUNTED_ROWS).then_some(counted.unsigned_abs()));
        }
        let bound = |which: &str| number(&format!("SELECT CAST({which}(_rowid_) AS INTEGER) FROM {name}"));
        let span = bound("max")?.abs_diff(bound("min")?).saturating_add(1);
        let room = number("PRAGMA page_count")? * number("PRAGMA page_size")? / LEAST_ROW_BYTES;
        Ok((span <= room.unsigned_abs()).then_some(span))
    }
}

#[test]
fn the_part_around_a_table_describes_it_as_the_whole_does() {
    let connection = Connection::open_in_memory().unwrap();
    let schema = "CREATE TABLE Parent (id integer PRIMARY KEY, code text UNIQUE) STRICT;
        CREATE TABLE child (id integer PRIMARY KEY REFERENCES CHILD, a REFERENCES PARENT, b REFERENCES parent (code),
                            c REFERENCES gone, d REFERENCES seen) WITHOUT ROWID;
        CREATE INDEX by_sum ON CHILD (a + b) WHERE c;
        CREATE VIEW seen AS SELECT 1 AS one;
        CREATE VIRTUAL TABLE words USING fts5 (word);
        CREATE TABLE other (id);
        CREATE TRIGGER child AFTER INSERT ON other BEGIN SELECT 1; END";
    connection.execute_batch(schema).unwrap();
    let whole = Catalog::load(&connection).ok().unwrap();
    for name in ["parent", "Child", "words", "words_data", "seen", "by_sum", "gone"] {
        let part = Catalog::around(&connection, name).ok().unwrap();
        let describe = |it: &Catalog<'_>| it.describe(&[TableName::new("", name)], |_| String::new()).ok();
        assert_eq!(describe(&part).unwrap(), describe(&whole).unwrap(), "{name}");
        assert_eq!(part.find(name).map(|it| it.kind), whole.find(name).map(|it| it.kind), "{name}");
        assert!(part.find("other").is_none());
    }
}
