//! The steps that lead a target table from the shape on its record to the present one.
//!
//! Only what has changed on the source is touched, so a table that a person made keeps its own types and
//! columns. No step drops stored values: a column that the source has dropped stays, and steps aside
//! once another needs its name.

mod names;
mod types;

use std::collections::BTreeSet;

use wakeline_core::contract::{Alteration, Connector};
use wakeline_core::upgrade::Fill;
use wakeline_core::{Column, Error, ErrorKind, Result, Table};

use crate::history::Passage;
use crate::status::TableState;
use crate::subscription::ledger::{Pending, TableRecord};
use crate::subscription::mapping::Mapped;
use crate::survey::find_name;

pub struct Steps<'a> {
    pub list: Pending,
    pub retired: BTreeSet<String>,
    /// Why the steps do not make the rows right.
    pub doubt: Option<String>,
    /// Whether foreign keys must be added again afterwards.
    pub unlinks: bool,
    record: &'a TableRecord,
    mapped: Mapped<'a>,
    designed: &'a Table,
    ends: [&'a dyn Connector; 2],
    /// As the steps so far leave it.
    table: Table,
    /// The columns that are to allow NULL once they have left the key.
    loosened: Vec<String>,
    /// Whether a column of the key has swapped its name with another.
    has_swapped_key: bool,
}

/// Whether a column of the target has a value that is not among some cells.
pub type HoldsValues<'a> = &'a mut dyn FnMut(&Column, &[Vec<u8>]) -> Result<bool>;

/// A column that the target is to have.
struct Strand<'a> {
    name: String,
    source: &'a Column,
    /// The source's column as the record has it, and what the target has called it.
    earlier: Option<(&'a Column, String)>,
    /// For a new one, in the source's terms.
    fill: Option<Fill>,
    labels: Vec<(String, String)>,
}

impl<'a> Steps<'a> {
    pub fn derive(
        record: &'a TableRecord,
        mapped: Mapped<'a>,
        passage: &Passage,
        (table, designed): (Table, &'a Table),
        ends: [&'a dyn Connector; 2],
        holds_values: HoldsValues<'_>,
    ) -> Result<Self> {
        let is_history = mapped.projection.ccd.is_some();
        let list = Pending { table: mapped.name.clone(), is_history, ..Pending::default() };
        let retired = record.retired.clone();
        let mut steps = Self {
            list,
            retired,
            doubt: None,
            unlinks: false,
            record,
            mapped,
            designed,
            ends,
            table,
            loosened: Vec::new(),
            has_swapped_key: false,
        };
        steps.check_map(passage)?;
        if steps.table.name != *mapped.name {
            steps.push(Alteration::RenameFrom(steps.table.name.clone()));
        }
        let mut strands = steps.strands(passage);
        steps.loosen_constraints(&strands);
        steps.retire(&strands);
        steps.rename(&mut strands);
        strands.iter().try_for_each(|strand| steps.spare_own_column(strand, holds_values))?;
        strands.iter().for_each(|strand| steps.relabel(strand));
        if record.source.prerequisites != mapped.source.table.prerequisites
            && !designed.prerequisites.is_empty()
        {
            steps.push(Alteration::Provide(designed.prerequisites.clone()));
        }
        strands.iter().for_each(|strand| steps.shape(strand, &strands));
        steps.add_computed(&strands);
        steps.rekey(passage);
        steps.loosen_old_key();
        steps.loosen_retired();
        let written: Vec<String> =
            designed.columns.iter().filter_map(|it| steps.on_target(&it.name)).collect();
        steps.list.has_own_columns = record.is_remade
            || steps.table.columns.iter().any(|it| it.generated.is_none() && !written.contains(&it.name));
        Ok(steps)
    }

    fn push(&mut self, step: Alteration) {
        if step.remainder(&self.table).is_some() {
            step.foresee(&mut self.table);
            self.list.steps.push(step);
        }
    }

    fn on_target(&self, name: &str) -> Option<String> {
        find_name(name, self.table.columns.iter().map(|column| column.name.as_str())).map(String::from)
    }

    /// What the target has called the record's column at this place, if it got it.
    fn earlier_name(&self, at: usize) -> Option<&'a str> {
        match self.record.targets.get(at) {
            Some(name) => name.as_deref(),
            None => self.mapped.projection.name_of(&self.record.layout.columns[at].name),
        }
    }

    /// A map goes by names, which may have passed to other columns.
    fn check_map(&mut self, passage: &Passage) -> Result<()> {
        let (Mapped { source, projection, .. }, record) = (self.mapped, self.record);
        let programs =
            projection.outputs.iter().filter_map(|output| output.program()).chain(&projection.filter);
        let read: BTreeSet<usize> = programs.flat_map(|program| program.reads.iter().copied()).collect();
        for (at, (column, place)) in source.layout.columns.iter().zip(&passage.columns).enumerate() {
            let earlier =
                place.as_ref().ok().map(|&place| (&record.layout.columns[place], self.earlier_name(place)));
            let is_alike =
                earlier.is_some_and(|(it, _)| (&it.name, &it.canonical) == (&column.name, &column.canonical));
            if read.contains(&at) && (!is_alike || passage.labels.iter().any(|label| label.0 == at)) {
                self.doubt = Some(format!(
                    "column {} has changed, which `compute` or `where` in its map reads",
                    column.name
                ));
            }
            let Some((earlier, None)) = earlier.filter(|_| projection.name_of(&column.name).is_some()) else {
                continue;
            };
            if record.map.get("exclude") == projection.marks.get("exclude") {
                let cause = format_args!(
                    "column {}, which the map excludes, is now called {}",
                    earlier.name, column.name
                );
                return Err(
                    Error::new(ErrorKind::Setup, cause).with_fix("add the new name to the map's exclude")
                );
            }
        }
        Ok(())
    }

    fn strands(&self, passage: &Passage) -> Vec<Strand<'a>> {
        let (Mapped { source, projection, .. }, mut strands) = (self.mapped, Vec::new());
        for (at, (column, place)) in source.layout.columns.iter().zip(&passage.columns).enumerate() {
            let Some(name) = projection.name_of(&column.name) else { continue };
            let earlier = place
                .as_ref()
                .ok()
                .and_then(|&at| Some((&self.record.layout.columns[at], self.earlier_name(at)?)));
            let labels =
                || passage.labels.iter().filter(move |it| it.0 == at).map(|it| (it.1.clone(), it.2.clone()));
            let strand = |prefix: &str, fill| Strand {
                name: format!("{prefix}{name}"),
                source: column,
                earlier: earlier.map(|(it, old)| (it, format!("{prefix}{old}"))),
                fill,
                labels: labels().collect(),
            };
            strands.push(strand("", place.clone().err().flatten()));
            let image = projection.ccd.as_ref().filter(|ccd| ccd.before_images.iter().any(|it| it == name));
            strands.extend(image.map(|ccd| strand(&ccd.prefix, Some(Fill::Null))));
        }
        for (_, name) in strands.iter_mut().filter_map(|strand| strand.earlier.as_mut()) {
            *name = self.on_target(name).unwrap_or(name.clone());
        }
        strands
    }

    /// The source may come to hold rows that a constraint which it has dropped would refuse.
    fn loosen_constraints(&mut self, strands: &[Strand<'_>]) {
        let (then, now, table) = (&self.record.source, &self.mapped.source.table, self.table.clone());
        let was_called = |name: &String| {
            let at = self.record.layout.names().position(|old| old == name)?;
            self.on_target(self.earlier_name(at)?)
        };
        let is_called =
            |name: &String| Some(strands.iter().find(|it| it.source.name == *name)?.earlier.clone()?.1);
        let sets = |columns: Vec<&Vec<String>>,
                    name: &dyn Fn(&String) -> Option<String>|
         -> BTreeSet<BTreeSet<String>> {
            columns.into_iter().filter_map(|names| names.iter().map(name).collect()).collect()
        };
        let dropped =
            |of: fn(&Table) -> Vec<&Vec<String>>| &sets(of(then), &was_called) - &sets(of(now), &is_called);
        let uniques = dropped(|it| it.indexes.iter().filter(|it| it.exclusive).map(|it| &it.reads).collect());
        let keys = dropped(|it| it.foreign_keys.iter().map(|key| &key.columns).collect());
        let set = |names: &[String]| BTreeSet::from_iter(names.iter().cloned());
        for key in table.foreign_keys.iter().filter(|key| keys.contains(&set(&key.columns))) {
            self.push(Alteration::DropForeignKey(key.name.clone()));
        }
        for index in
            table.indexes.iter().filter(|index| index.exclusive && uniques.contains(&set(&index.reads)))
        {
            self.push(Alteration::DropIndex(index.name.clone()));
        }
    }

    fn relabel(&mut self, strand: &Strand<'_>) {
        for (from, to) in strand.labels.iter().cloned() {
            self.push(Alteration::Relabel {
                column: self.on_target(&strand.name).unwrap_or_default(),
                from,
                to,
            });
        }
    }

    fn rekey(&mut self, passage: &Passage) {
        let earlier_places =
            self.mapped.source.layout.key.iter().map(|&at| passage.columns[at].as_ref().ok());
        let is_same = earlier_places.eq(self.record.layout.key.iter().map(Some)) && !self.has_swapped_key;
        // A created table may get its key only after its copy.
        let comes_later =
            self.record.state == TableState::Copying && self.record.created && self.table.key.is_empty();
        if let Some(key) = self.designed.key.iter().map(|name| self.on_target(name)).collect::<Option<_>>()
            && !is_same
            && !comes_later
        {
            self.push(Alteration::Rekey(key));
        }
    }

    fn loosen_old_key(&mut self) {
        for name in std::mem::take(&mut self.loosened) {
            let column = self.table.column(&name).cloned().expect("no step drops a column of the key");
            self.push(Alteration::Redefine(Column { nullable: true, ..column }));
        }
    }

    /// New rows have nothing for a column that the source has dropped.
    fn loosen_retired(&mut self) {
        let is_due = |it: &&Column| {
            self.retired.contains(&it.name) && it.generated.is_none() && !self.table.key.contains(&it.name)
        };
        for column in Vec::from_iter(self.table.columns.iter().filter(is_due).cloned()) {
            self.push(Alteration::Redefine(Column {
                nullable: true,
                default: None,
                extra: String::new(),
                ..column
            }));
        }
    }
}
