//! A registered table as the engine sees it, and the change table behind it.

use std::collections::{BTreeMap, HashMap};

use wakeline_core::ibm::{COMMITSEQ, INTENTSEQ, LOGMARKER, Lsn, OPERATION};
use wakeline_core::{Column, Error, ErrorKind, Index, Layout, Result, Table, TableName};
use wakeline_sql::change_table::{Header, Images, StampedTable};
use wildmatch::WildMatch;

use crate::control::{Control, column};
use crate::register::{Entry, Register};

const OWN_PREFIX: &str = "IBMSNAP_";

#[derive(Clone)]
pub struct Registered {
    /// As the register spells it.
    pub spelled: TableName,
    pub entry: Entry,
    /// The source table, or the CCD table without what IBM's conventions add to it.
    pub table: Table,
    /// `None` if the register names one that does not exist.
    pub changes: Option<Table>,
    /// Where Capture answered this reader's signal to start. Nothing before it was kept for the reader.
    pub start: Lsn,
    /// Whether the model says that no update changes its key.
    pub has_fixed_key: bool,
}

pub fn is_ibms(name: &str) -> bool {
    name.get(..OWN_PREFIX.len()).is_some_and(|start| start.eq_ignore_ascii_case(OWN_PREFIX))
}

impl Control {
    /// The register's spelling of each table that exists, by its name.
    pub fn spellings(&mut self, register: &Register) -> Result<BTreeMap<TableName, TableName>> {
        let mut spellings = BTreeMap::new();
        for spelled in register.entries.keys() {
            spellings.extend(self.resolve(spelled)?.map(|name| (name, spelled.clone())));
        }
        Ok(spellings)
    }

    /// One answer for each name. `starts` is by the register's spelling.
    pub fn registered(
        &mut self,
        register: &Register,
        starts: &HashMap<TableName, Lsn>,
        names: &[TableName],
    ) -> Result<Vec<Option<Registered>>> {
        let (spellings, mut found) = (self.spellings(register)?, Vec::new());
        let is_loose = self.reads_capture() && !self.takes_signals()?;
        for (name, table) in names.iter().zip(self.connection.describe(names)?) {
            let Some((spelled, table)) = spellings.get(name).zip(table) else {
                found.push(None);
                continue;
            };
            let (entry, start) =
                (register.entries[spelled].clone(), starts.get(spelled).copied().unwrap_or_default());
            let changes = match self.reads_capture() {
                true => match self.resolve(&entry.form.changes)? {
                    Some(changes) => self.connection.describe(&[changes])?.pop().flatten(),
                    None => None,
                },
                false => Some(table.clone()),
            };
            let has_fixed_key = self.has_fixed_key(name);
            let mut registered =
                Registered { spelled: spelled.clone(), entry, table, changes, start, has_fixed_key };
            registered.present(self.reads_capture());
            // Without signals, a copy may already hold changes that are yet to be published.
            registered.table.net_changes |= is_loose;
            found.push(Some(registered));
        }
        Ok(found)
    }

    fn has_fixed_key(&self, table: &TableName) -> bool {
        let names = [table.to_string(), table.relative_to(&self.connection.identity().default_schema)];
        let mut patterns =
            self.server.settings.fixed_keys.iter().map(|it| WildMatch::new_case_insensitive(it));
        patterns.any(|pattern| names.iter().any(|name| pattern.matches(name)))
    }
}

impl Registered {
    /// Turns the table as its database describes it into the source of its changes.
    fn present(&mut self, reads_capture: bool) {
        if !reads_capture {
            self.leave_out_conventions();
        }
        let captured: Vec<bool> =
            self.table.columns.iter().map(|it| self.value(&it.name).is_some()).collect();
        for (column, captured) in self.table.columns.iter_mut().zip(captured) {
            // A missing change table has a finding of its own.
            column.uncaptured = !captured && self.changes.is_some();
        }
        let form = &self.entry.form;
        let has_images = self.captured().all(|column| self.before_image(&column.name).is_some());
        // Wakeline writes an update to a table without a key as a delete and an insert.
        let splits = form.splits_updates == Some(true) || form.key.as_ref().is_some_and(Vec::is_empty);
        let old = if reads_capture { Lsn(0) } else { self.entry.old };
        let incarnation = self.changes.as_ref().map_or("", |changes| &changes.incarnation);
        self.table.lineage = format!("{} {} {incarnation}", self.start.0, old.0);
        self.table.before_images = !form.condensed && (has_images || splits);
        self.table.net_changes = form.condensed || !form.complete;
        self.table.incomplete = !form.complete;
        self.table.whole_rows_sql.clear();
    }

    fn leave_out_conventions(&mut self) {
        let images = self.table.columns.iter().filter_map(|it| self.before_image(&it.name));
        let images: Vec<String> = images.map(|image| image.name.clone()).collect();
        let (table, form) = (&mut self.table, &self.entry.form);
        let is_added = |name: &String| is_ibms(name) || images.contains(name);
        table.columns.retain(|column| !is_added(&column.name));
        table.indexes.retain(|index| !index.reads.iter().any(is_added));
        table.foreign_keys.clear();
        if table.key.is_empty() || table.key.iter().any(is_added) {
            let is_key =
                |index: &Index| form.condensed && index.unique && !index.partial && index.columns().is_some();
            let unique = table.indexes.iter().position(is_key).map(|at| table.indexes.remove(at).reads);
            let key = form.key.clone().or(unique).unwrap_or_default();
            table.key =
                key.iter().map(|name| column(table, name).map_or(name, |it| &it.name).clone()).collect();
            // They may rest on the key that the table had.
            table.options.clear();
        }
        table.columns.iter_mut().for_each(|column| column.nullable &= !table.key.contains(&column.name));
    }

    pub fn captured(&self) -> impl Iterator<Item = &Column> {
        self.table.columns.iter().filter(|column| !column.uncaptured)
    }

    /// The change table's column for one of the source's.
    pub fn value(&self, name: &str) -> Option<&Column> {
        column(self.changes.as_ref()?, name)
    }

    pub fn before_image(&self, name: &str) -> Option<&Column> {
        let (prefix, changes) = (&self.entry.form.before_prefix, self.changes.as_ref()?);
        let image = column(changes, &format!("{prefix}{name}")).filter(|_| !prefix.is_empty())?;
        // A source table can have a column of that name itself. In a CCD table only its values tell.
        (changes.name == self.table.name || column(&self.table, &image.name).is_none()).then_some(image)
    }

    /// Wakeline gives no column of its own CCD tables the name of a before image.
    fn is_anothers_ccd_table(&self) -> bool {
        self.entry.form.changes == self.spelled && self.entry.form.key.is_none()
    }

    /// Whether each `U` row has the key that its row had. Wakeline writes the change of a key as a
    /// delete and an insert, and a condensed table has a row for each key that there ever was.
    pub fn keeps_keys(&self, layout: &Layout) -> bool {
        let form = &self.entry.form;
        let is_in = |key: &Vec<String>, name: &str| {
            key.is_empty() || key.iter().any(|it| it.eq_ignore_ascii_case(name))
        };
        self.has_fixed_key
            || form.condensed
            || form.key.as_ref().is_some_and(|key| layout.key_names().all(|name| is_in(key, name)))
    }

    /// The change table, with the values and before images of `columns`.
    pub fn stamped<'a>(
        &self,
        control: &Control,
        columns: impl Iterator<Item = &'a Column>,
    ) -> Result<StampedTable> {
        let changes = self.changes.as_ref().ok_or_else(|| {
            Error::new(
                ErrorKind::Setup,
                format_args!("its CD table {} does not exist", self.entry.form.changes),
            )
            .with_fix("register the table with IBM's Capture again")
        })?;
        let [commit, intent, operation] =
            [COMMITSEQ, INTENTSEQ, OPERATION].map(|name| required(changes, name));
        // Where a CD table has the column, it is a user's own, and does not hold the time of the commit.
        let time = if control.reads_capture() { None } else { Some(required(changes, LOGMARKER)?) };
        let header = Header { commit: commit?, change: Some([intent?, operation?]), time };
        let values =
            columns.flat_map(|it| self.value(&it.name).into_iter().chain(self.before_image(&it.name)));
        let codec = control.server.host.codec();
        Ok(StampedTable::new(control.syntax, codec, &changes.name, header, values.cloned().collect()))
    }

    /// Where the cells of `layout` lie in the rows of a [`stamped`](Self::stamped) table.
    pub fn images(&self, stamped: &StampedTable, layout: &Layout) -> Result<Images> {
        let place = |column: &Column| stamped.values().iter().position(|value| value.name == column.name);
        let places = |name: &str| {
            let gone =
                || Error::new(ErrorKind::Transient, "the column has just been dropped").in_column(name);
            Ok((self.value(name).and_then(place).ok_or_else(gone)?, self.before_image(name).and_then(place)))
        };
        let form = &self.entry.form;
        let presumed = |name: &str| {
            let image = self.before_image(name).filter(|_| self.is_anothers_ccd_table())?;
            Some((image.name.clone(), place(image)?, place(self.value(name)?)?))
        };
        Ok(Images {
            presumed: layout.names().filter_map(presumed).collect(),
            columns: layout.names().map(places).collect::<Result<_>>()?,
            key: layout.key.clone(),
            pairs: form.splits_updates != Some(false),
            condensed: form.condensed,
            keeps_keys: self.keeps_keys(layout),
            keys_may_overlap: !form.condensed && form.key.is_none() && !layout.key.is_empty(),
        })
    }
}

pub fn required(table: &Table, name: &str) -> Result<Column> {
    column(table, name).cloned().ok_or_else(|| {
        Error::new(ErrorKind::Setup, format_args!("{} has no column {name}", table.name))
            .with_fix("give it the layout that IBM SQL Replication prescribes")
    })
}

/// A lineage is where capture started, where a CCD table was last loaded, and the change table's incarnation.
pub fn interruption(earlier: &Table, later: &Table) -> Option<String> {
    let [then, now] = [earlier, later].map(|table| {
        let mut marks = table.lineage.splitn(3, ' ');
        let mut number = || marks.next().and_then(|digits| digits.parse::<u128>().ok());
        (number(), number(), marks.next())
    });
    let was_captured = |name: &str| earlier.column(name).is_some_and(|column| !column.uncaptured);
    if then.0 != now.0 {
        Some("IBM's Capture was cold started, or began to capture the table again".into())
    } else if then.1 > now.1 || then.2 != now.2 {
        Some("its change table was made anew".into())
    } else {
        // Change tables do not say from which row on they hold a new column.
        let added = later.columns.iter().find(|column| !column.uncaptured && !was_captured(&column.name))?;
        Some(format!("column {} was added to its change table", added.name))
    }
}
