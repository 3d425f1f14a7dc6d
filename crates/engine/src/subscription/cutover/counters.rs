//! Moving the target's sequences and auto-increments past all that the source has issued.
//!
//! Rows alone do not tell how far that is: a number may have gone to a row that was deleted, to a
//! transaction that was rolled back, or to no row at all. So each counter passes both the rows that it
//! numbers and its counterpart on the source: the same column's, and the sequence of the same name.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use wakeline_core::contract::{Generator, Handover, Identity, NamedSequence, Series, Traits};
use wakeline_core::{Error, ErrorKind, Result, Stop, Table, TableName, Type};

use super::refuse;
use crate::subscription::Subscription;
use crate::subscription::plan::Route;

/// A counter of the target. Numbers are text, as JSON has no room for all of them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Advanced {
    /// A sequence, or a table and its column.
    pub name: String,
    /// Its next value before and after; `None` for a sequence that was created.
    pub from: Option<String>,
    pub to: String,
}

/// The values that a counter of the target must not issue again lie before these.
#[derive(Clone, Copy, Default)]
struct Bounds {
    up: Option<i128>,
    down: Option<i128>,
}

impl Bounds {
    fn add(&mut self, other: Self) {
        self.up = self.up.max(other.up);
        self.down = self.down.into_iter().chain(other.down).min();
    }

    fn of(sequence: &NamedSequence) -> Result<Self> {
        let next = Some(next_of(sequence)?);
        Ok(if sequence.step > 0 { Self { up: next, down: None } } else { Self { up: None, down: next } })
    }
}

fn next_of(sequence: &NamedSequence) -> Result<i128> {
    let cause = || format!("the account may not read sequence {}", sequence.name);
    sequence.next.ok_or_else(|| refuse(cause(), format_args!("grant it SELECT on {}", sequence.sql)))
}

/// For a table whose generators cannot be had.
pub fn unreadable(error: Error, table: &Table) -> Error {
    error.in_table(&table.name).with_fix("grant the account SELECT on the table's sequences")
}

/// Whether a sequence of the source belongs to its database, and to no column.
pub fn is_free(sequence: &NamedSequence, traits: Traits, source: &Identity) -> bool {
    !sequence.is_owned && (!traits.schemas_are_databases || sequence.name.schema == source.default_schema)
}

/// The first value from `next` on, in steps of `step`, that has reached `bound`.
fn reaching(next: i128, step: i128, bound: i128) -> i128 {
    let behind = ((bound - next) * step.signum()).max(0);
    next + (behind + step.abs() - 1) / step.abs() * step
}

struct Side<'a> {
    server: &'a str,
    handover: Box<dyn Handover>,
    sequences: Vec<NamedSequence>,
}

impl Side<'_> {
    fn on<T>(&mut self, work: impl FnOnce(&mut dyn Handover) -> Result<T>) -> Result<T> {
        work(&mut *self.handover).map_err(|error| error.on_server(self.server))
    }

    fn generators(&mut self, table: &Table) -> Result<Vec<Generator>> {
        self.on(|it| it.generators(table).map_err(|error| unreadable(error, table)))
    }

    fn sequence(&self, generator: &Generator) -> Option<&NamedSequence> {
        self.sequences.iter().find(|it| it.sql == generator.sequence)
    }

    /// One more than the greatest number in the generator's column.
    fn past_rows(&mut self, table: &Table, generator: &Generator) -> Result<Option<i128>> {
        let is_number = |it: &Type| matches!(it, Type::Int { .. } | Type::Decimal(_));
        let is_cycling = self.sequence(generator).is_some_and(|it| it.cycles);
        if is_cycling
            || !generator.follows_rows
                && !table.column(&generator.column).is_some_and(|it| is_number(&it.canonical))
        {
            return Ok(None);
        }
        let among = Series { first: -generator.capacity, step: 1, last: generator.capacity };
        Ok(self.on(|it| it.greatest(table, &generator.column, among))?.map(|greatest| greatest + 1))
    }

    /// How far a generator of the source has got.
    fn bounds(&self, generator: &Generator) -> Result<Bounds> {
        let own = Bounds { up: Some(generator.issues.first), down: None };
        self.sequence(generator).map_or(Ok(own), Bounds::of).map_err(|error| error.on_server(self.server))
    }
}

struct Counters<'a> {
    source: Side<'a>,
    target: Side<'a>,
    /// By the names of the target's sequences.
    wanted: BTreeMap<TableName, Bounds>,
    /// The source's sequences that columns draw from, each with whether all those have a counter on the target.
    used: BTreeMap<TableName, bool>,
    statements: Vec<String>,
    advanced: Vec<Advanced>,
    remarks: Vec<String>,
}

impl Subscription<'_> {
    pub(super) fn takes_all(&self) -> bool {
        self.spec.tables.iter().any(|wish| wish == "*")
    }

    /// Returns the counters, and remarks on those that the target lacks.
    pub(super) fn advance_counters(
        &self,
        routes: &[Route],
        stop: &Stop,
    ) -> Result<(Vec<Advanced>, Vec<String>)> {
        let [source, target] = [&self.spec.source, &self.spec.target].map(|server| {
            let mut side =
                Side { server, handover: self.open_handover(server, stop)?, sequences: Vec::new() };
            side.sequences = side.on(|it| it.sequences())?;
            Ok::<_, Error>(side)
        });
        let (wanted, used, statements, advanced, remarks) = Default::default();
        let mut counters =
            Counters { source: source?, target: target?, wanted, used, statements, advanced, remarks };
        for route in routes.iter().filter(|route| route.mapping.ccd.is_none()) {
            counters.add_table(route)?;
        }
        let created = counters.add_free_sequences(self)?;
        counters.advance_sequences(&created).map_err(|error| error.on_server(&self.spec.target))?;
        let Counters { mut target, statements, advanced, remarks, .. } = counters;
        let fix = "let the account alter the tables and update their sequences";
        let denied =
            |error: Error| if error.kind() == ErrorKind::Setup { error.with_fix(fix) } else { error };
        if !statements.is_empty() {
            target.on(|it| it.steer(&statements).map_err(denied))?;
        }
        Ok((advanced, remarks))
    }
}

impl Counters<'_> {
    fn add_table(&mut self, route: &Route) -> Result<()> {
        let (old, table) = (self.source.generators(&route.source.captured.table)?, &route.table);
        let new = self.target.generators(table)?;
        let is_pair =
            |old: &Generator, new: &Generator| route.columns().any(|it| it == (&old.column, &new.column));
        for generator in &new {
            let mut bounds = Bounds { up: self.target.past_rows(table, generator)?, down: None };
            let rows = bounds.up;
            for old in old.iter().filter(|old| is_pair(old, generator)) {
                bounds.add(self.source.bounds(old)?);
                // A rowid has no counter but its rows, and a map may leave out the greatest.
                if old.follows_rows {
                    let up = self.source.past_rows(&route.source.captured.table, old)?;
                    bounds.add(Bounds { up, down: None });
                }
            }
            match self.target.sequence(generator) {
                Some(sequence) => self.wanted.entry(sequence.name.clone()).or_default().add(bounds),
                None => self.advance_column(table, generator, rows, bounds.up)?,
            }
        }
        for old in &old {
            let is_matched = new.iter().any(|new| is_pair(old, new));
            if let Some(sequence) = self.source.sequence(old) {
                *self.used.entry(sequence.name.clone()).or_insert(true) &= is_matched;
            }
            if let Some((_, column)) = route.columns().find(|it| *it.0 == old.column).filter(|_| !is_matched)
            {
                self.remarks.push(format!(
                    "column {column} of {} does not number new rows, as it does on the source",
                    table.name
                ));
            }
        }
        Ok(())
    }

    /// For a counter that is part of its table, and so is past the `rows` already.
    fn advance_column(
        &mut self,
        table: &Table,
        generator: &Generator,
        rows: Option<i128>,
        bound: Option<i128>,
    ) -> Result<()> {
        let Series { first, step, last } = generator.issues;
        let from = reaching(first, step, rows.unwrap_or(first));
        let to = reaching(from, step, bound.unwrap_or(from));
        let name = format!(
            "{}.{}",
            table.name.relative_to(&self.target.handover.identity().default_schema),
            generator.column
        );
        if to > from {
            if to > last {
                return Err(exhausted(&name, to).on_server(self.target.server));
            }
            let series = Series { first: to, step: 1, last };
            self.statements.extend(self.target.on(|it| it.steering(table, generator, series))?.concat());
        }
        self.advanced.push(Advanced { name, from: Some(from.to_string()), to: to.to_string() });
        Ok(())
    }

    /// Matches the sequences that no column owns by their names. Creates those that the target lacks
    /// and the application is likely to call, and returns their names.
    fn add_free_sequences(&mut self, subscription: &Subscription<'_>) -> Result<Vec<TableName>> {
        let identities = [&self.source, &self.target].map(|side| side.handover.identity().clone());
        let (traits, takes_all) = (subscription.connectors()?[0].traits(), subscription.takes_all());
        let (mut created, mut statements) = (Vec::new(), Vec::new());
        for sequence in &self.source.sequences {
            if !self.used.contains_key(&sequence.name) && !is_free(sequence, traits, &identities[0]) {
                continue;
            }
            let name = subscription.name_on_target(&sequence.name, None, (&identities[0], &identities[1]));
            let bounds = || Bounds::of(sequence).map_err(|error| error.on_server(self.source.server));
            if self.target.sequences.iter().all(|it| it.name != name) {
                if sequence.is_owned
                    || self.used.get(&sequence.name).map_or(!takes_all, |is_matched| *is_matched)
                {
                    continue;
                }
                let Some(creating) = self.target.handover.creating(&name, sequence) else {
                    let next = next_of(sequence).map_err(|error| error.on_server(self.source.server))?;
                    self.remarks.push(format!(
                        "the target cannot have sequence {}, whose next value is {next}",
                        sequence.name
                    ));
                    continue;
                };
                statements.extend(creating);
                created.push(name.clone());
            }
            self.wanted.entry(name).or_default().add(bounds()?);
        }
        if !statements.is_empty() {
            self.target.sequences =
                self.target.on(|it| it.steer(&statements).and_then(|()| it.sequences()))?;
        }
        Ok(created)
    }

    fn advance_sequences(&mut self, created: &[TableName]) -> Result<()> {
        let Side { handover, sequences, .. } = &self.target;
        for (sequence, bounds) in sequences.iter().filter_map(|it| Some((it, self.wanted.get(&it.name)?))) {
            let (from, name) =
                (next_of(sequence)?, sequence.name.relative_to(&handover.identity().default_schema));
            let bound = if sequence.step > 0 { bounds.up } else { bounds.down };
            let to = reaching(from, sequence.step, bound.unwrap_or(from));
            // A sequence may be as exhausted as the source's. One that cycles then starts again.
            if (sequence.least..=sequence.most).contains(&(to - sequence.step)) {
                self.statements.push(handover.advancing(sequence, to)?);
            } else if to != from {
                return Err(exhausted(&name, to));
            }
            let from = (!created.contains(&sequence.name)).then(|| from.to_string());
            self.advanced.push(Advanced { name, from, to: to.to_string() });
        }
        Ok(())
    }
}

fn exhausted(name: &str, next: i128) -> Error {
    refuse(
        format_args!("{name} would have to go on at {next}, which it cannot issue"),
        "give it a wider type or range",
    )
}

#[test]
fn a_counter_keeps_its_step_and_never_goes_back() {
    assert_eq!(
        [reaching(1, 1, 8), reaching(3, 10, 24), reaching(3, 10, 23), reaching(50, 1, 8)],
        [8, 33, 23, 50]
    );
    assert_eq!([reaching(-1, -1, -8), reaching(-1, -5, -8), reaching(-9, -1, 4)], [-8, -11, -9]);
}
