//! The fuzz target for the definitions of tables and indexes. SQLite is the oracle: from any
//! definition that it takes, Wakeline must lift pieces that it takes too.
//!
//! The first line follows `CREATE TABLE t (`, and each other `CREATE UNIQUE INDEX name ON t (`.

use rusqlite::Connection;
use wakeline_core::TableName;

use crate::catalog::Catalog;
use crate::tokens;

pub fn seeds() -> Vec<Vec<u8>> {
    let definitions = [
        "a INTEGER PRIMARY KEY AUTOINCREMENT, b text COLLATE NOCASE DEFAULT 'it''s', c DEFAULT (1 + .5), \
         d blob DEFAULT x'00', e DEFAULT -1e3, f date DEFAULT CURRENT_DATE, g DEFAULT word, h AS (a + 1))",
        "a CONSTRAINT n REFERENCES p (x) ON DELETE CASCADE NOT DEFERRABLE INITIALLY DEFERRED, [b c] int, \
         FOREIGN KEY ([b c]) REFERENCES t DEFERRABLE /* ) */ INITIALLY DEFERRED, PRIMARY KEY (a DESC)) WITHOUT ROWID",
        "a int CHECK (t.a > 0), \"b\"\"\" any NOT NULL, CONSTRAINT k CHECK (main.t.`b\"` IN (1, 'a')), UNIQUE (a)) STRICT",
        "a, b decimal(10, 2))\nsubstr(a, 1, 2) COLLATE NOCASE DESC, b ASC) WHERE t.b > 1.e3 -- why\n(a || ')'))",
    ];
    definitions.map(Vec::from).into()
}

pub fn run(input: &[u8]) -> bool {
    let Some(text) = str::from_utf8(input).ok().filter(|text| !text.contains([';', '\0'])) else {
        return false;
    };
    let connection = Connection::open_in_memory().unwrap();
    for (number, line) in text.split('\n').enumerate() {
        let start =
            if number == 0 { "CREATE TABLE t (" } else { &format!("CREATE UNIQUE INDEX i{number} ON t (") };
        if connection.execute(&format!("{start}{line}"), []).is_err() {
            return false;
        }
    }
    let definition = Catalog::load(&connection).unwrap().require(&TableName::new("", "t")).unwrap();
    let takes = |sql: String| {
        let prepared = connection.prepare(&sql);
        assert!(prepared.is_ok(), "{sql}: {prepared:?}");
    };
    let table = &definition.table;
    assert_eq!(tokens::foreign_keys(&definition.object.sql).len(), table.foreign_keys.len());
    for check in tokens::checks(&definition.object.sql) {
        takes(format!("CREATE TABLE other ({}, CHECK ({check}))", names(&definition.table)));
    }
    for index in &table.indexes {
        takes(format!("CREATE INDEX other ON t {}", index.native));
    }
    for default in table.columns.iter().filter_map(|column| column.default.as_ref()) {
        takes(format!("CREATE TABLE other (a INTEGER {})", default.native));
    }
    true
}

fn names(table: &wakeline_core::Table) -> String {
    wakeline_sql::list(table.columns.iter().map(|column| crate::dialect::quote(&column.name)))
}

#[test]
fn the_seeds_are_read() {
    seeds().iter().for_each(|seed| assert!(run(seed), "{}", seed.escape_ascii()));
}
