//! SQL views over the files: each table's history, and its current state.
//!
//! The views read the catalog as they are queried and take only the files that it lists, so they
//! follow new sets. Their columns are fixed, though: once the catalog lists a file that they cannot
//! read rightly, they fail and ask to be made again.

mod current;
mod dialect;

use std::collections::{BTreeMap, HashSet};

use wakeline_core::{Error, ErrorKind, Result, Type};

use crate::catalog::SETS;
use crate::shape::{self, OWN_COLUMNS, Shape, Storage, hash, mark};
use crate::{Catalog, TableEntry};
pub use dialect::Dialect;

/// A column that fails when it is read.
const STALE: &str = "DTL__STALE";

/// What the catalog says of one folder's files.
#[derive(Default)]
struct Folder {
    last_set: u64,
    moves_absent_cells: bool,
}

/// The statements that make the views. With `expires`, old files are deleted, so only a table
/// that was copied has a current state.
pub fn views(catalog: &Catalog, dialect: Dialect, expires: bool) -> Result<String> {
    let location = &catalog.store.location;
    if catalog.progress.set == 0 {
        return Err(Error::new(ErrorKind::Setup, format_args!("{location} holds no closed file yet"))
            .with_fix("wait for the job's first file switch, or ask for one with `wakeline fileswitch`"));
    }
    let mut folders: BTreeMap<String, Folder> = BTreeMap::new();
    for set in catalog.sets(0) {
        let set = set?;
        for file in set.files {
            let folder = folders.entry(file.folder).or_default();
            folder.last_set = set.progress.set;
            folder.moves_absent_cells |= file.moves_absent_cells;
        }
    }
    let entries = format!("{}_files", catalog.progress.job);
    let mut sql = format!(
        "-- These views follow new files. Make them again when one asks for it, or to see a new table.\n{}\n{};\n",
        dialect.create_view(&entries),
        dialect.catalog(location, SETS)
    );
    let mut taken = HashSet::new();
    for (name, entry) in &catalog.tables {
        let table =
            Table { catalog, dialect, entries: dialect.name(&entries), name, entry, folders: &folders };
        // Both dialects ignore the case of names.
        let stem = if taken.insert(name.to_lowercase()) {
            name.clone()
        } else {
            format!("{name}_{}", &hash(name.as_bytes())[..8])
        };
        sql += &format!("\n{}\n{};\n", dialect.create_view(&format!("{stem}_history")), table.history());
        if !entry.whole {
            sql += "\n-- The files hold no copy of this table (initial = true), so they lack rows that have not changed.";
        }
        if entry.whole || !expires {
            let view = format!("{stem}_{}", if entry.whole { "current" } else { "changed" });
            sql += &format!("\n{}\n{};", dialect.create_view(&view), table.current());
        }
        sql += "\n";
    }
    Ok(sql)
}

struct Table<'a> {
    catalog: &'a Catalog,
    dialect: Dialect,
    /// The name of the view of the catalog.
    entries: String,
    name: &'a str,
    entry: &'a TableEntry,
    folders: &'a BTreeMap<String, Folder>,
}

/// Some of a table's shapes, read as one.
struct Union<'a> {
    dialect: Dialect,
    shapes: Vec<&'a Shape>,
}

impl Table<'_> {
    /// The shapes that have files in set `first` or later.
    fn union(&self, first: u64) -> Union<'_> {
        let has_files =
            |shape: &&Shape| self.folders.get(&shape.folder()).is_some_and(|it| it.last_set >= first);
        Union { dialect: self.dialect, shapes: self.entry.shapes.iter().filter(has_files).collect() }
    }

    fn history(&self) -> String {
        let (union, dialect) = (self.union(0), self.dialect);
        let mut names: Vec<&str> = self.entry.layout.names().collect();
        for name in union.shapes.iter().flat_map(|shape| shape.layout().names()) {
            if !names.iter().any(|known| known.to_lowercase() == name.to_lowercase()) {
                names.push(name);
            }
        }
        let columns = |shape: Option<&Shape>| {
            let image = |prefix: &'static str| {
                let union = &union;
                names.iter().map(move |name| {
                    let value = union.value(shape, name, prefix, self.entry);
                    format!("{value} AS {}", dialect.name(&format!("{prefix}{name}")))
                })
            };
            let own = OWN_COLUMNS.map(|(name, storage)| union.own(shape, name, storage, name));
            image("").chain(own).chain(image(shape::BEFORE_PREFIX)).collect()
        };
        self.rows(&union, "false", columns)
    }

    /// The rows of the union's files. A last branch gives none, but fails if the catalog lists a
    /// file of the table in a new folder, or one that is `unreadable`.
    fn rows(
        &self,
        union: &Union<'_>,
        unreadable: &str,
        columns: impl Fn(Option<&Shape>) -> Vec<String>,
    ) -> String {
        let Self { dialect, entries, .. } = self;
        let branches = union.shapes.iter().map(|&shape| {
            let folder = shape.folder();
            let names = format!("SELECT name FROM {entries} WHERE folder = '{folder}'");
            let files = dialect.files(&self.catalog.store.location, &folder, &names);
            format!("  SELECT {}\n    FROM {files}", columns(Some(shape)).join(", "))
        });
        let known: String = union.shapes.iter().map(|shape| format!("'{}', ", shape.folder())).collect();
        // Each of its columns fails too, or a query's own conditions could prune the branch.
        let guard = format!(
            "  SELECT {}
    FROM (SELECT CASE WHEN records >= 0 THEN {} ELSE name END AS {STALE} FROM {entries}
      WHERE registration = {} AND last_token > '{}' AND (folder NOT IN ({known}'') OR {unreadable}))
    WHERE {STALE} <> ''",
            columns(None).join(", "),
            dialect.fail("this view is out of date: make it again with wakeline views"),
            dialect.string(self.name),
            self.catalog.progress.token,
        );
        branches.chain([guard]).collect::<Vec<_>>().join("\n  UNION ALL\n")
    }
}

impl Union<'_> {
    /// A column has its own type where all shapes agree on it, and is text otherwise.
    fn storage(&self, name: &str, entry: &TableEntry) -> Storage {
        let mut stored = self.shapes.iter().filter_map(|shape| Some(shape.storage[shape.position(name)?]));
        let declared = entry.layout.columns.iter().find(|column| column.name == name);
        match stored.next() {
            Some(first) if stored.all(|storage| storage == first) => first,
            Some(_) => Storage::Text,
            None => declared.map_or(Storage::Text, |column| Storage::of(&column.canonical)),
        }
    }

    fn value(&self, shape: Option<&Shape>, name: &str, prefix: &str, entry: &TableEntry) -> String {
        let (dialect, storage) = (self.dialect, self.storage(name, entry));
        let Some((shape, at)) = shape.and_then(|shape| Some((shape, shape.position(name)?))) else {
            return dialect.cast(if shape.is_some() { "NULL" } else { STALE }, storage);
        };
        let value = dialect.name(&format!("{prefix}{name}"));
        match shape.storage[at] {
            // The reader's own spelling, since it spells the floats of earlier files.
            Storage::Text if shape.layout().columns[at].canonical == Type::Float64 => format!(
                "CASE WHEN {} = '{}' THEN CAST(TRY_CAST({value} AS DOUBLE) AS STRING) ELSE {value} END",
                self.mark(Some(shape), name, prefix),
                mark::ORDINARY as char
            ),
            stored if stored == storage => value,
            stored => dialect.text(&value, stored),
        }
    }

    fn mark(&self, shape: Option<&Shape>, name: &str, prefix: &str) -> String {
        let ordinary = format!("'{}'", mark::ORDINARY as char);
        let Some((shape, at)) = shape.and_then(|shape| Some((shape, shape.position(name)?))) else {
            // Files from before a column was there say nothing of it.
            return if shape.is_some() { format!("'{}'", mark::ABSENT as char) } else { ordinary };
        };
        let place = 1 + at + if prefix.is_empty() { 0 } else { shape.storage.len() };
        format!("coalesce(substr({}, {place}, 1), {ordinary})", shape::CELLS)
    }

    fn own(&self, shape: Option<&Shape>, name: &str, storage: Storage, alias: &str) -> String {
        match shape {
            Some(_) if name == alias => name.into(),
            Some(_) => format!("{name} AS {alias}"),
            None => format!("{} AS {alias}", self.dialect.cast(STALE, storage)),
        }
    }
}
