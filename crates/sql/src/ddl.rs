//! The parts of a missing table's DDL that all dialects share.

use wakeline_core::{
    Column, ColumnDefault, DefaultValue, Error, ErrorKind, ForeignKey, Index, IndexPart, ReferentialAction,
    Result, Table, TableName, Type,
};

use crate::{Dialect, Filling, Role, list};

/// Translates `source` into a table called `name`, with notes on what does not carry over.
/// An index of the result has a `native` definition only if the engines are the same.
/// `read_type` describes a [`Column::target_type`] as [`Dialect::column_type`] would, or refuses it.
pub fn translate(
    dialect: &dyn Dialect,
    name: &TableName,
    source: &Table,
    read_type: &mut dyn FnMut(&str) -> Result<Column>,
) -> Result<(Table, Vec<String>)> {
    let table = Table {
        name: name.clone(),
        engine: dialect.engine().into(),
        key: source.key.clone(),
        ..Table::default()
    };
    let same_engine = source.engine == table.engine;
    let mut translation = Translation { dialect, source, same_engine, table, notes: Vec::new() };
    for column in &source.columns {
        let chosen = column.target_type.as_deref().map(&mut *read_type).transpose();
        translation.add_column(column, chosen.map_err(|error| error.in_table(name).in_column(&column.name))?);
    }
    source.indexes.iter().for_each(|index| translation.add_index(index));
    source.foreign_keys.iter().for_each(|key| translation.add_foreign_key(key));
    let Translation { mut table, notes, .. } = translation;
    if same_engine {
        table.prerequisites.clone_from(&source.prerequisites);
        table.options.clone_from(&source.options);
    }
    check_names(dialect, &table).map_err(|error| error.in_table(name))?;
    Ok((table, notes))
}

struct Translation<'a> {
    dialect: &'a dyn Dialect,
    source: &'a Table,
    same_engine: bool,
    table: Table,
    notes: Vec<String>,
}

impl Translation<'_> {
    fn add_column(&mut self, source: &Column, chosen: Option<Column>) {
        let name = &source.name;
        if source.uncaptured && !(self.same_engine && chosen.is_none()) {
            return self
                .notes
                .push(format!("column {name} is left out: the source computes it and does not send it"));
        }
        let role = role(self.source, name);
        let typed = chosen.unwrap_or_else(|| match self.same_engine && !source.native.is_empty() {
            true => source.clone(),
            false => self.dialect.column_type(source, role),
        });
        let mut column = if self.same_engine && typed.native == source.native {
            let generated = source.generated.clone().filter(|clause| !clause.is_empty());
            let default = source.default.clone().filter(|default| default.value != DefaultValue::Local);
            Column { generated, default, target_type: None, ..source.clone() }
        } else {
            if source.canonical == Type::Any && matches!(typed.canonical, Type::Text { .. }) {
                let native = &typed.native;
                self.notes
                    .push(format!("column {name} has no type and becomes {native}: numbers turn into text"));
            }
            if !source.extra.is_empty() {
                self.notes.push(format!("column {name} loses {}: it does not translate", source.extra));
            }
            let mut column = Column { name: name.clone(), nullable: source.nullable, ..typed };
            column.default = self.default_of(source, &column, role);
            column
        };
        column.has_default = column.default.is_some();
        if let (Some(lost), None) = (&source.default, &column.default) {
            self.notes.push(match lost.value {
                DefaultValue::Counter => {
                    format!("column {name} does not number new rows: its counter does not translate")
                }
                DefaultValue::Local => {
                    format!(
                        "column {name} loses {}: that needs a function or sequence of the source's own",
                        lost.native
                    )
                }
                _ => format!("column {name} loses {}: it does not translate", lost.native),
            });
        }
        self.table.columns.push(column);
    }

    fn default_of(&self, source: &Column, column: &Column, role: Role<'_>) -> Option<ColumnDefault> {
        let value = &source.default.as_ref()?.value;
        let filling = match value {
            DefaultValue::Now => Filling::Now,
            DefaultValue::Counter => Filling::Counter,
            _ => {
                let stored = value.constant()?.fit(&source.canonical).ok()?;
                Filling::Constant(stored.fit(&column.canonical).ok()?)
            }
        };
        let native = self.dialect.default_clause(column, &filling, role)?;
        Some(ColumnDefault { value: value.clone(), native })
    }

    fn absent<'c>(&self, columns: &'c [String]) -> Option<&'c String> {
        columns.iter().find(|name| self.table.column(name).is_none())
    }

    fn add_index(&mut self, index: &Index) {
        let name = &index.name;
        if let Some(absent) = self.absent(&index.reads) {
            self.notes.push(format!("index {name} is left out: it reads column {absent}"));
        } else if self.same_engine {
            self.table.indexes.push(index.clone());
        } else if index.columns().is_none() || index.partial {
            self.notes.push(format!("index {name} is left out: its definition does not translate"));
        } else {
            if index.exclusive && !index.unique {
                self.notes
                    .push(format!("index {name} becomes a plain index: its constraint does not translate"));
            }
            self.table.indexes.push(Index {
                exclusive: index.unique,
                native: String::new(),
                ..index.clone()
            });
        }
    }

    fn add_foreign_key(&mut self, key: &ForeignKey) {
        if let Some(absent) = self.absent(&key.columns) {
            self.notes.push(format!("the {key} is left out: it reads column {absent}"));
        } else if key.irregular && !self.same_engine {
            self.notes.push(format!("the {key} is left out: its definition does not translate"));
        } else {
            self.table.foreign_keys.push(key.clone());
        }
    }
}

fn role<'a>(table: &'a Table, column: &String) -> Role<'a> {
    let whole = table.indexes.iter().filter(|index| !index.partial && index.columns().is_some());
    let mut indexes = whole.filter(|index| index.reads.contains(column));
    let in_constraint = table.key.contains(column)
        || indexes.any(|index| index.unique)
        || table.foreign_keys.iter().any(|key| key.columns.contains(column));
    Role { table, in_constraint }
}

/// Applications know tables and columns by their names, so these are never shortened.
fn check_names(dialect: &dyn Dialect, table: &Table) -> Result<()> {
    let tables = [&table.name.schema, &table.name.name].map(|name| (name, "to = \"...\"".to_owned()));
    let columns =
        table.columns.iter().map(|Column { name, .. }| (name, format!("rename = {{ {name:?} = \"...\" }}")));
    for (name, setting) in tables.into_iter().chain(columns) {
        if let Some(limit) = dialect.name_limit(name) {
            let problem = format!("the name {name} is longer than the target's {limit}");
            return Err(Error::new(ErrorKind::Setup, problem)
                .with_fix(format!("map the table, and give a shorter name with {setting}")));
        }
    }
    Ok(())
}

/// `CREATE TABLE`, with `constraints` after the columns.
pub fn create_table(dialect: &dyn Dialect, table: &Table, constraints: &[String]) -> String {
    let columns = table.columns.iter().map(|column| column_definition(dialect, column));
    let body = columns.chain(constraints.iter().cloned()).collect::<Vec<_>>().join(",\n  ");
    format!("CREATE TABLE {} (\n  {body}\n) {}", dialect.table(&table.name), table.options).trim_end().into()
}

pub fn column_definition(dialect: &dyn Dialect, column: &Column) -> String {
    let collation = column.collation.as_ref().map(|collation| format!("COLLATE {collation}"));
    let not_null = (!column.nullable).then(|| "NOT NULL".to_owned());
    let words = [
        Some(dialect.quote(&column.name)),
        Some(column.native.clone()),
        collation,
        column.generated.clone(),
        not_null,
        column.default.as_ref().map(|default| default.native.clone()),
        Some(column.extra.clone()),
    ];
    words.into_iter().flatten().filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}

/// The `PRIMARY KEY` constraint, if the table has a key.
pub fn primary_key(dialect: &dyn Dialect, table: &Table) -> Option<String> {
    (!table.key.is_empty()).then(|| format!("PRIMARY KEY ({})", quoted(dialect, &table.key)))
}

/// The `FOREIGN KEY` constraint, named if the key is. It says nothing of deferral.
pub fn foreign_key(dialect: &dyn Dialect, key: &ForeignKey) -> String {
    let name =
        if key.name.is_empty() { String::new() } else { format!("CONSTRAINT {} ", dialect.quote(&key.name)) };
    let [columns, parent_columns] = [&key.columns, &key.parent_columns].map(|names| quoted(dialect, names));
    let mut sql =
        format!("{name}FOREIGN KEY ({columns}) REFERENCES {} ({parent_columns})", dialect.table(&key.parent));
    if key.match_full {
        sql += " MATCH FULL";
    }
    for (event, action) in [("DELETE", key.on_delete), ("UPDATE", key.on_update)] {
        if action != ReferentialAction::NoAction {
            sql += &format!(" ON {event} {}", action.sql());
        }
    }
    sql
}

/// What follows a foreign key in a database that can defer it.
pub fn deferral(key: &ForeignKey) -> &'static str {
    match (key.deferrable, key.deferred) {
        (_, true) => " DEFERRABLE INITIALLY DEFERRED",
        (true, false) => " DEFERRABLE",
        (false, false) => "",
    }
}

fn quoted(dialect: &dyn Dialect, names: &[String]) -> String {
    list(names.iter().map(|name| dialect.quote(name)))
}

/// `CREATE INDEX`, with the index's native definition, if it has one, after the table's name.
/// Without `name` the database picks one.
pub fn create_index(dialect: &dyn Dialect, table: &TableName, name: Option<&str>, index: &Index) -> String {
    let columns = index.parts.iter().filter_map(|part| match part {
        IndexPart::Column { name, descending } => {
            Some(dialect.quote(name) + if *descending { " DESC" } else { "" })
        }
        IndexPart::Expression => None,
    });
    let definition =
        if index.native.is_empty() { format!("({})", list(columns)) } else { index.native.clone() };
    let unique = if index.unique { "UNIQUE " } else { "" };
    let name = name.map(|name| dialect.quote(name) + " ").unwrap_or_default();
    format!("CREATE {unique}INDEX {name}ON {} {definition}", dialect.table(table))
}
