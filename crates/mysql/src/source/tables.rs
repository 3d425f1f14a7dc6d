//! A stream's tables, and what it takes to recognise them in the binlog.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};

use wakeline_core::contract::Captured;
use wakeline_core::{Column, Layout, Result, Table, TableName};

use crate::codec::CharacterSet;
use crate::database::Server;
use crate::native::column_of;

pub struct Tables {
    pub all: Vec<Captured>,
    pub mariadb: bool,
    folds_names: bool,
    by_name: HashMap<TableName, usize>,
    /// By the ids of collations.
    character_sets: HashMap<u64, String>,
    origin: Captured,
}

impl Tables {
    pub fn new(server: &mut Server, all: &[Captured]) -> Result<Self> {
        let mariadb = server.session.version.mariadb;
        let collations = if mariadb { "COLLATION_CHARACTER_SET_APPLICABILITY" } else { "COLLATIONS" };
        let rows = server
            .session
            .query(&format!("SELECT ID, CHARACTER_SET_NAME FROM information_schema.{collations}"))?;
        let named = |name: &str| if name == "utf8" { "utf8mb3".into() } else { name.into() };
        let character_sets = rows.iter().filter_map(|row| Some((row.number(0)?, named(row.text(1)))));
        Ok(Self::of(all, mariadb, server.folds_names, character_sets.collect()))
    }

    pub fn of(
        all: &[Captured],
        mariadb: bool,
        folds_names: bool,
        character_sets: HashMap<u64, String>,
    ) -> Self {
        let origin = Column { name: "origin".into(), ..column_of("varbinary(255)").expect("it is a type") };
        let layout = Layout { columns: vec![origin], key: Vec::new() };
        let mut tables = Self {
            all: all.into(),
            mariadb,
            folds_names,
            by_name: HashMap::new(),
            character_sets,
            origin: Captured { table: Table::default(), layout, all_columns: false },
        };
        tables.by_name = all.iter().map(|captured| tables.folded(&captured.table.name)).zip(0..).collect();
        tables
    }

    fn folded(&self, TableName { schema, name }: &TableName) -> TableName {
        let fold = |name: &str| if self.folds_names { name.to_lowercase() } else { name.into() };
        TableName::new(fold(schema), fold(name))
    }

    pub fn find(&self, name: &TableName) -> Option<usize> {
        self.by_name.get(&self.folded(name)).copied()
    }

    pub fn in_database(&self, database: &str) -> Vec<usize> {
        let is_in =
            |&at: &usize| self.find(&TableName::new(database, &self.all[at].table.name.name)) == Some(at);
        (0..self.all.len()).filter(is_in).collect()
    }

    /// If `name` is the table in which a target notes its transactions' origin: the column that matters.
    pub fn origin(&self, name: &TableName) -> Option<&Captured> {
        (name.name == crate::ORIGIN_TABLE).then_some(&self.origin)
    }

    /// `table`, and all whose rows a change of its rows can cascade to.
    pub fn with_descendants(&self, table: usize) -> BTreeSet<usize> {
        let (mut found, mut parents) = (BTreeSet::from([table]), vec![table]);
        while let Some(parent) = parents.pop() {
            let children = self.children(&self.all[parent].table.name);
            parents.extend(children.into_iter().filter(|&child| found.insert(child)));
        }
        found
    }

    pub fn children(&self, parent: &TableName) -> Vec<usize> {
        let is_child = |&at: &usize| {
            let mut keys = self.all[at].table.foreign_keys.iter();
            keys.any(|key| key.cascades() && self.folded(&key.parent) == self.folded(parent))
        };
        (0..self.all.len()).filter(is_child).collect()
    }

    pub fn character_set(&self, collation: u64) -> Option<&str> {
        self.character_sets.get(&collation).map(String::as_str)
    }

    pub fn text<'a>(&self, collation: Option<u64>, bytes: &'a [u8]) -> Option<Cow<'a, str>> {
        CharacterSet::called(self.character_set(collation?)?)?.decode(bytes)
    }
}
