//! Columns that are dropped or renamed, and those that step aside for them.

use wakeline_core::Column;
use wakeline_core::contract::Alteration;

use super::{Steps, Strand};

impl Steps<'_> {
    pub(super) fn retire(&mut self, strands: &[Strand<'_>]) {
        let prefix = self.mapped.projection.ccd.as_ref().map(|ccd| ccd.prefix.as_str());
        let earlier = (0..self.record.layout.columns.len()).filter_map(|at| self.earlier_name(at));
        let names = earlier
            .flat_map(|name| [""].into_iter().chain(prefix).map(move |prefix| format!("{prefix}{name}")));
        let gone: Vec<String> =
            names.filter_map(|name| self.on_target(&name)).filter(|name| !is_used(strands, name)).collect();
        self.retired.extend(gone);
        let table = &self.table;
        self.retired.retain(|name| table.column(name).is_some());
    }

    pub(super) fn rename(&mut self, strands: &mut [Strand<'_>]) {
        loop {
            let is_due = |strand: &Strand<'_>| {
                strand.earlier.as_ref().is_some_and(|(column, old)| {
                    let is_respelled =
                        column.name != strand.source.name || !old.eq_ignore_ascii_case(&strand.name);
                    *old != strand.name && is_respelled && self.table.column(old).is_some()
                })
            };
            let due: Vec<usize> = (0..strands.len()).filter(|&at| is_due(&strands[at])).collect();
            let Some(&at) = due.iter().find(|&&at| !is_used(strands, &strands[at].name)).or(due.first())
            else {
                return;
            };
            if is_used(strands, &strands[at].name) {
                // Names that go round in a circle would look, once passed on, as if they had not been.
                self.doubt = Some("columns have swapped their names".into());
                self.has_swapped_key = due.iter().any(|&at| self.designed.key.contains(&strands[at].name))
                    || due.iter().any(|&at| self.table.key.contains(&strands[at].name));
                let unknown: &'static Column = &UNKNOWN;
                due.into_iter()
                    .for_each(|at| strands[at].earlier = Some((unknown, strands[at].name.clone())));
                return;
            }
            let to = strands[at].name.clone();
            self.vacate(&to, strands);
            if let Some((_, old)) = &mut strands[at].earlier {
                self.push(Alteration::RenameColumn { from: std::mem::replace(old, to.clone()), to });
            }
        }
    }

    /// Has a column that is no longer written step aside for one of its name.
    pub(super) fn vacate(&mut self, name: &str, strands: &[Strand<'_>]) {
        let is_like = |column: &&Column, name: &str| column.name.to_lowercase() == name.to_lowercase();
        let occupant = self.table.columns.iter().find(|it| is_like(it, name) && !is_used(strands, &it.name));
        if let Some(occupant) = occupant.map(|column| column.name.clone()) {
            self.set_aside(occupant);
        }
    }

    pub(super) fn set_aside(&mut self, name: String) {
        let is_free = |to: &String| {
            self.table
                .columns
                .iter()
                .chain(&self.designed.columns)
                .all(|it| it.name.to_lowercase() != to.to_lowercase())
        };
        let to = name_aside(&name, is_free);
        self.retired.remove(&name);
        self.retired.insert(to.clone());
        self.push(Alteration::RenameColumn { from: name, to });
    }
}

/// For a column that keeps what the source no longer has.
fn name_aside(name: &str, is_free: impl Fn(&String) -> bool) -> String {
    let stem = &name[..name.floor_char_boundary(50)];
    let numbered = (2..).map(|number| format!("{stem}_dropped{number}"));
    [format!("{stem}_dropped")].into_iter().chain(numbered).find(is_free).expect("numbers never run out")
}

/// Stands for a column of which nothing is known, so that any other differs from it.
static UNKNOWN: std::sync::LazyLock<Column> = std::sync::LazyLock::new(Column::default);

/// Whether the target's column of this name holds a column that the source still has.
fn is_used(strands: &[Strand<'_>], name: &str) -> bool {
    strands.iter().any(|strand| strand.earlier.as_ref().is_some_and(|(_, old)| old == name))
}
