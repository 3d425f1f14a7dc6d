//! Columns that are new, or that need another type.

use wakeline_core::contract::{Alteration, Codec};
use wakeline_core::loss::possible_losses;
use wakeline_core::upgrade::Fill;
use wakeline_core::{Column, Result, Value};

use super::{HoldsValues, Steps, Strand};
use crate::subscription::mapping::Mapped;

impl Steps<'_> {
    /// Adds a strand's column, or gives it the type and nullability that it now needs.
    pub(super) fn shape(&mut self, strand: &Strand<'_>, strands: &[Strand<'_>]) {
        let Some(designed) = self.designed.column(&strand.name) else { return };
        let Some((earlier, _)) = &strand.earlier else {
            if self.on_target(&strand.name).is_some_and(|name| self.retired.contains(&name)) {
                self.vacate(&strand.name, strands);
            }
            let fill = strand.fill.as_ref().and_then(|fill| self.convert(fill, strand.source, designed));
            return self.add(designed, fill);
        };
        let Some(column) = self.on_target(&strand.name).and_then(|name| self.table.column(&name).cloned())
        else {
            return;
        };
        let source = strand.source;
        let is_retyped = (&earlier.native, &earlier.collation) != (&source.native, &source.collation);
        if column.generated.is_some() {
            if is_retyped || earlier.generated != source.generated {
                self.push(Alteration::DropComputed(column.name));
                self.add(designed, None);
            }
            return;
        }
        let (is_key, loosens) =
            (self.table.key.contains(&column.name), designed.nullable && !earlier.nullable);
        let nullable = column.nullable || loosens && !is_key;
        self.loosened.extend((loosens && is_key).then(|| column.name.clone()));
        let [from, to] = self.ends;
        let is_wakelines = self.record.created || column.native == earlier.native;
        if !is_retyped || !is_wakelines && possible_losses([(source, &column)], from, to).is_empty() {
            return self.push(Alteration::Redefine(Column { nullable, ..column }));
        }
        let keeps_values = self.list.is_history || self.record.is_remade;
        if keeps_values && !is_key && !possible_losses([(&column, designed)], to, to).is_empty() {
            self.set_aside(column.name);
            return self.add(designed, None);
        }
        let wanted = Column { name: column.name.clone(), nullable, generated: None, ..designed.clone() };
        let wanted = if column.is_counter() || wanted.is_counter() {
            Column { default: column.default.clone(), ..wanted }
        } else {
            wanted
        };
        if self.record.created && (&column.native, &column.collation) != (&wanted.native, &wanted.collation) {
            self.unlinks = true;
            self.push(Alteration::Unlink(column.name));
        }
        self.push(Alteration::Redefine(wanted));
    }

    /// A new column takes over one of the target's own only if that holds nothing but NULL and defaults,
    /// as when it was added there first. Any other steps aside.
    pub(super) fn spare_own_column(
        &mut self,
        strand: &Strand<'_>,
        holds_values: HoldsValues<'_>,
    ) -> Result<()> {
        let name =
            self.on_target(&strand.name).filter(|it| strand.earlier.is_none() && !self.retired.contains(it));
        let Some(column) = name.and_then(|name| self.table.column(&name)).filter(|it| it.generated.is_none())
        else {
            return Ok(());
        };
        let default =
            column.default.as_ref().and_then(|it| encode(self.ends[1].codec(), column, it.value.constant()?));
        let fill = strand.fill.as_ref().and_then(|fill| self.convert(fill, strand.source, column));
        let cell = |fill| if let Fill::Cell(cell) = fill { Some(cell) } else { None };
        if holds_values(column, &Vec::from_iter(default.into_iter().chain(fill).filter_map(cell)))? {
            self.set_aside(column.name.clone());
        }
        Ok(())
    }

    /// The fill as a cell of the target's, if it fits.
    fn convert(&self, fill: &Fill, source: &Column, target: &Column) -> Option<Fill> {
        let [from, to] = self.ends;
        let is_alike = from.traits().engine == to.traits().engine && source.native == target.native;
        match fill {
            Fill::Cell(cell) if !is_alike => {
                encode(to.codec(), target, from.codec().decode(source, cell).ok()?)
            }
            fill => Some(fill.clone()),
        }
    }

    /// Without a fill, the column stays empty until the resync.
    fn add(&mut self, designed: &Column, fill: Option<Fill>) {
        if fill.is_none() && designed.generated.is_none() {
            self.doubt
                .get_or_insert(format!("column {} is new, and its values must be copied", designed.name));
        }
        let (fill, name) = (fill.unwrap_or(Fill::Null), self.on_target(&designed.name));
        if let Some(column) = name {
            let is_writable = self.table.column(&column).is_some_and(|it| it.generated.is_none());
            return if is_writable && self.doubt.is_none() {
                self.push(Alteration::Fill { column, fill })
            };
        }
        let default = designed.default.clone().filter(|_| !designed.is_counter());
        let constant =
            default.as_ref().map(|it| encode(self.ends[1].codec(), designed, it.value.constant()?));
        let is_default = constant.unwrap_or(Some(Fill::Null)).as_ref() == Some(&fill);
        let column =
            Column { nullable: designed.nullable || fill == Fill::Null, default, ..designed.clone() };
        self.push(Alteration::Add { column: column.clone(), fill });
        if !is_default {
            self.list.steps.push(Alteration::Redefine(column));
        }
    }

    /// Columns that the target or the map computes.
    pub(super) fn add_computed(&mut self, strands: &[Strand<'_>]) {
        let (Mapped { source, projection, .. }, [_, to]) = (self.mapped, self.ends);
        for designed in
            self.designed.columns.iter().filter(|it| strands.iter().all(|strand| strand.name != it.name))
        {
            let column = self.on_target(&designed.name).and_then(|name| self.table.column(&name).cloned());
            let is_mapped =
                projection.outputs.iter().any(|it| it.program().is_some() && it.column.name == designed.name);
            let is_new = source.table.columns.iter().any(|it| {
                projection.name_of(&it.name) == Some(&designed.name)
                    && self.record.source.column(&it.name).is_none()
            });
            match column {
                None if is_new || is_mapped && self.record.map != projection.marks => {
                    self.add(designed, None)
                }
                Some(column)
                    if is_mapped
                        && self.doubt.is_some()
                        && !possible_losses([(designed, &column)], to, to).is_empty() =>
                {
                    self.push(Alteration::Redefine(Column { name: column.name, ..designed.clone() }));
                }
                _ => {}
            }
        }
    }
}

fn encode(codec: &dyn Codec, column: &Column, value: Value<'_>) -> Option<Fill> {
    let mut cell = Vec::new();
    codec.encode(column, &value.fit(&column.canonical).ok()?, &mut cell).ok()?;
    Some(Fill::Cell(cell))
}
