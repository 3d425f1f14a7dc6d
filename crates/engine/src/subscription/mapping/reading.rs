//! One image of one row on its way through a mapping.

use std::cell::RefCell;
use std::sync::atomic::Ordering;

use wakeline_core::{Cell, Error, ErrorKind, Misfit, Result, Row, Type, Value};
use wakeline_expr::{Facts, Inputs, as_declared};

use super::rules::Slot;
use super::{Computed, Mapping, Treatment};
use crate::model::Remedy;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Image {
    After,
    Before,
    /// An after image that stands in for a missing before image, of which it tells the key alone.
    KeyBefore,
}

pub struct Reading<'a> {
    mapping: &'a Mapping,
    row: Row<'a>,
    facts: Facts<'a>,
    pub image: Image,
    /// The rules that were needed.
    used: RefCell<Vec<usize>>,
}

/// Why an expression has no value.
pub enum Failure {
    /// The change does not hold this column.
    Unknown(usize),
    /// This column's cell is no value of its type.
    Unreadable(usize, Misfit),
    Undefined(Misfit),
}

impl From<Misfit> for Failure {
    fn from(misfit: Misfit) -> Self {
        Self::Undefined(misfit)
    }
}

impl<'a> Inputs<'a> for Reading<'a> {
    type Error = Failure;

    #[inline]
    fn column(&self, at: usize) -> Result<Option<Value<'a>>, Failure> {
        let Mapping { source, decoder, cell_rules, rules, .. } = self.mapping;
        let bytes = match self.row.cell(at) {
            _ if self.image == Image::KeyBefore && !source.key.contains(&at) => {
                return Err(Failure::Unknown(at));
            }
            Cell::Unchanged => return Err(Failure::Unknown(at)),
            Cell::Null => return Ok(None),
            Cell::Value(bytes) => bytes,
        };
        let column = &source.columns[at];
        let declared = |value| as_declared(value, &column.canonical);
        decoder.decode(column, bytes).and_then(declared).map(Some).or_else(|misfit| {
            let stand_in = cell_rules[at].and_then(|rule| Some((rule, rules[rule].rule.stand_in()?)));
            let Some((rule, stand_in)) = stand_in else { return Err(Failure::Unreadable(at, misfit)) };
            self.note_use(rule);
            stand_in.clone().map(declared).transpose().map_err(|misfit| Failure::Unreadable(at, misfit))
        })
    }

    fn facts(&self) -> Facts<'a> {
        self.facts
    }
}

impl<'a> Reading<'a> {
    #[inline]
    pub fn new(mapping: &'a Mapping, row: Row<'a>, facts: Facts<'a>, image: Image) -> Self {
        Self { mapping, row, facts, image, used: RefCell::default() }
    }

    #[inline]
    pub fn passes(&self) -> Result<bool> {
        let Some(filter) = &self.mapping.filter else { return Ok(true) };
        match filter.evaluate(self) {
            Ok(verdict) => Ok(matches!(verdict, Some(Value::Bool(true)))),
            Err(failure) => Err(self.explain(failure, "the filter")),
        }
    }

    /// Appends the target's row.
    pub fn convert(&self, must_be_whole: bool, out: &mut Vec<u8>) -> Result<()> {
        let mapping = self.mapping;
        // The source logs the rest of such an image for the filter's sake.
        let is_key_only = mapping.filter.is_some() && !mapping.keeps_before && self.only_finds_row();
        let mut slots = mapping.target.columns.iter().map(|column| Slot { column, codec: mapping.encoder });
        for (at, (cell, &treatment)) in self.row.cells().zip(&mapping.cells).enumerate() {
            let Some(slot) = (treatment != Treatment::Skip).then(|| slots.next()).flatten() else { continue };
            match (cell, treatment) {
                _ if is_key_only && !mapping.source.key.contains(&at) => Cell::Unchanged.append_to(out),
                (Cell::Value(bytes), Treatment::Convert) => {
                    let decode = || mapping.decoder.decode(&mapping.source.columns[at], bytes);
                    if let Err(misfit) = decode().and_then(|value| slot.write(Some(value), out)) {
                        self.mend_cell(at, bytes, misfit, slot, out)?;
                    }
                }
                (Cell::Unchanged, _) if must_be_whole => {
                    return Err(self.explain(Failure::Unknown(at), "a row that enters the filter"));
                }
                _ => cell.append_to(out),
            }
        }
        mapping
            .computed
            .iter()
            .zip(slots)
            .try_for_each(|(computed, slot)| self.compute(computed, slot, must_be_whole, out))
    }

    /// A key finds the row, so what its other columns held before matters only to a history.
    #[inline]
    fn only_finds_row(&self) -> bool {
        self.image == Image::Before && !self.mapping.source.key.is_empty() && self.mapping.ccd.is_none()
    }

    #[inline]
    fn compute(
        &self,
        computed: &'a Computed,
        slot: Slot<'_>,
        must_be_whole: bool,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        let Computed { program, rule } = computed;
        if self.only_finds_row() {
            Cell::Unchanged.append_to(out);
            return Ok(());
        }
        let is_untouched =
            || !program.is_volatile && program.reads.iter().all(|&at| self.row.cell(at) == Cell::Unchanged);
        match program.evaluate(self) {
            Ok(value) => slot
                .write(value, out)
                .or_else(|misfit| self.mend(*rule, program.evaluate(self).ok().flatten(), misfit, slot, out)),
            Err(Failure::Unknown(_)) if !must_be_whole && is_untouched() => {
                Cell::Unchanged.append_to(out);
                Ok(())
            }
            Err(Failure::Undefined(misfit)) => self.mend(*rule, None, misfit, slot, out),
            Err(Failure::Unreadable(_, misfit)) if rule.is_some() => {
                self.mend(*rule, None, misfit, slot, out)
            }
            Err(failure) => Err(self.explain(failure, &format!("computed column {}", slot.column.name))),
        }
    }

    #[cold]
    fn mend_cell(
        &self,
        at: usize,
        bytes: &[u8],
        misfit: Misfit,
        slot: Slot<'_>,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        let Mapping { source, decoder, cell_rules, .. } = self.mapping;
        let column = &source.columns[at];
        let value = decoder.decode(column, bytes).ok();
        // A zero date is no date, but text holds it exactly.
        let as_text = column
            .zero_date(bytes)
            .filter(|_| value.is_none() && matches!(slot.column.canonical, Type::Text { .. }));
        if as_text.is_some_and(|text| slot.write(Some(Value::Text(text.into())), out).is_ok()) {
            Ok(())
        } else if source.key.contains(&at) {
            Err(self.refusal(misfit, slot).with_fix(format!("{WIDEN}; {CORRECT}")))
        } else if self.only_finds_row() {
            // The change may be the very one that corrects the value.
            Cell::Unchanged.append_to(out);
            Ok(())
        } else {
            self.mend(cell_rules[at], value, misfit, slot, out)
        }
    }

    /// Appends what the rule makes of a value, which is `None` if there is not even one.
    #[cold]
    fn mend(
        &self,
        rule: Option<usize>,
        value: Option<Value<'_>>,
        misfit: Misfit,
        slot: Slot<'_>,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        let remedies = rule.map_or(&[][..], |rule| &self.mapping.rules[rule].rule.0);
        if slot.mend(remedies, value.clone()).is_some_and(|mended| slot.write(mended, out).is_ok()) {
            rule.inspect(|&rule| self.note_use(rule));
            return Ok(());
        }
        let mut longer = Remedy::NAMED.into_iter().map(|(_, remedy)| [remedies, &[remedy]].concat());
        let working = longer.find(|remedies| {
            slot.mend(remedies, value.clone()).is_some_and(|mended| mended.is_some() || slot.column.nullable)
        });
        let words: Vec<String> = match working {
            Some(remedies) => remedies.iter().map(Remedy::to_string).collect(),
            None => remedies.iter().map(Remedy::to_string).chain(["{ value = ... }".into()]).collect(),
        };
        let proposal = if let [word] = &words[..] { word.clone() } else { format!("[{}]", words.join(", ")) };
        let fix = format!("{}; or {WIDEN}; {CORRECT}", give_rule(&slot.column.name, &proposal));
        Err(self.refusal(misfit, slot).with_fix(fix))
    }

    fn refusal(&self, misfit: Misfit, slot: Slot<'_>) -> Error {
        slot.refusal(misfit).at_key(self.mapping.show_source_key(self.row))
    }

    #[cold]
    fn explain(&self, failure: Failure, user: &str) -> Error {
        let name = |at: usize| &self.mapping.source.columns[at].name;
        match failure {
            Failure::Unknown(at) => self
                .error(format!("{user} needs this column, but the change was logged without it"))
                .in_column(name(at))
                .with_fix("have the table log whole rows (`wakeline check --fix`), then run `wakeline resync` for it"),
            Failure::Unreadable(at, Misfit(reason)) => self
                .error(format!("{user} cannot read the column: {reason}"))
                .in_column(name(at))
                .with_fix(format!("{}; {CORRECT}", give_rule(name(at), "\"null\""))),
            Failure::Undefined(Misfit(reason)) => self
                .error(format!("{user} fails: {reason}"))
                .with_fix("guard against that with CASE or NULLIF; the table then needs a new copy"),
        }
    }

    fn error(&self, cause: String) -> Error {
        Error::new(ErrorKind::Data, cause).at_key(self.mapping.show_source_key(self.row))
    }

    fn note_use(&self, rule: usize) {
        let mut used = self.used.borrow_mut();
        if !used.contains(&rule) {
            used.push(rule);
        }
    }

    #[inline]
    pub fn count_uses(&self) {
        for &rule in self.used.borrow().iter() {
            self.mapping.rules[rule].uses.fetch_add(1, Ordering::Relaxed);
        }
    }
}

const WIDEN: &str = "give the target's column a type that holds the value";
const CORRECT: &str = "or correct it on the source, and run `wakeline resync` for the table";

fn give_rule(column: &str, rule: &str) -> String {
    let is_bare = column.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
    let column = if is_bare { column.into() } else { toml::Value::from(column).to_string() };
    format!("give the table a map with rules = {{ {column} = {rule} }}")
}
