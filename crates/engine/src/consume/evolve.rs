//! Fitting a target table to a new form of its topic's messages.
//!
//! Partitions reach a new form at different times, so the table must take the old one and the new at
//! once. Every step therefore only makes room. The exception is a table that a truncate has just
//! emptied, since nothing from before that is applied any more.

use wakeline_core::contract::{Alteration, Lock, Operation, Peer};
use wakeline_core::upgrade::Fill;
use wakeline_core::{Column, Error, ErrorKind, Result, Table, Type};

use super::Consumer;
use super::store::{Store, TableRecord, id, overtaken};
use super::topic::{Outlet, Resolved};
use crate::document::json;
use crate::subscription::counterpart;

fn hash(outline: &Table) -> String {
    id(&[&serde_json::to_vec(outline).expect("it is plain data")])
}

fn type_of(column: &Column) -> String {
    json(&(&column.native, &column.canonical))
}

pub fn note_outline(record: &mut TableRecord, outline: &Table) {
    (record.outline, record.key, record.is_fresh) = (hash(outline), outline.key.clone(), false);
    record.columns = outline.columns.iter().map(|column| (column.name.clone(), type_of(column))).collect();
}

/// No transaction may be open. Returns whether the table may have been altered.
pub fn evolve(
    consumer: Consumer<'_>,
    (peer, store): (&mut dyn Peer, &Store),
    (topic, outlet): (&str, &Outlet),
    resolved: &Resolved,
) -> Result<bool> {
    let name = outlet.name.to_string();
    let recall = |peer: &mut dyn Peer, store: &Store| {
        store
            .record(peer, topic, Lock::None)?
            .and_then(|mut it| it.tables.remove(&name))
            .ok_or_else(overtaken)
    };
    if !resolved.form.is_declared || recall(peer, store)?.outline == hash(&resolved.outline) {
        return Ok(false);
    }
    consumer.alone(|peer, store| {
        let look = |peer: &mut dyn Peer| peer.describe_one(&outlet.name)?.ok_or_else(overtaken);
        let (mut record, mut table, mut is_altered) = (recall(peer, store)?, look(peer)?, false);
        let designed = peer.design(&outlet.name, &resolved.outline)?.table;
        let is_blank = resolved.form.is_marked && record.is_fresh && peer.is_empty(&outlet.name)?;
        for step in
            (Fitting { resolved, designed: &designed, table: &table, record: &record, is_blank }).steps()?
        {
            let statements = step.remainder(&table).map(|left| peer.alter(&table, &left)).transpose()?;
            if let Some(statements) = statements.filter(|it| !it.is_empty()) {
                peer.execute(&statements)?;
                peer.commit_rows()?;
                (table, is_altered) = (look(peer)?, true);
            }
        }
        if is_altered {
            tracing::info!("{}: altered {name}, whose events have changed", consumer.name);
            record.incarnation = table.incarnation;
        }
        note_outline(&mut record, &resolved.outline);
        let mut whole = store.record(peer, topic, Lock::Exclusive)?.ok_or_else(overtaken)?;
        whole.tables.insert(name.clone(), record);
        store.put_record(peer, Operation::Update, &whole)?;
        peer.commit_rows().map(|()| is_altered)
    })
}

struct Fitting<'a> {
    resolved: &'a Resolved,
    designed: &'a Table,
    table: &'a Table,
    record: &'a TableRecord,
    is_blank: bool,
}

impl Fitting<'_> {
    fn steps(&self) -> Result<Vec<Alteration>> {
        let (Self { designed, table, record, .. }, Resolved { outline, form, .. }) = (self, self.resolved);
        let mut steps = Vec::new();
        if record.created && !designed.prerequisites.is_empty() {
            steps.push(Alteration::Provide(designed.prerequisites.clone()));
        }
        let is_lifted = |reads: &Vec<String>| {
            record.uniques.contains(reads)
                && !outline.indexes.iter().any(|it| it.exclusive && it.reads == *reads)
        };
        let lifted = table.indexes.iter().filter(|index| index.exclusive && is_lifted(&index.reads));
        steps.extend(lifted.map(|index| Alteration::DropIndex(index.name.clone())));
        let gone: Vec<&String> =
            record.columns.keys().filter(|name| outline.column(name).is_none()).collect();
        for (source, wanted) in outline.columns.iter().filter_map(|it| Some((it, designed.column(&it.name)?)))
        {
            match counterpart(&wanted.name, table) {
                _ if source.generated.is_some() => {}
                Some(actual) if record.created => steps.push(self.redefine(source, wanted, actual)),
                None if !record.columns.contains_key(&wanted.name) => {
                    steps.push(self.add(source, wanted, gone.first().copied())?);
                }
                _ => {}
            }
        }
        if outline.key != record.key && !form.is_marked {
            return Err(Error::new(
                ErrorKind::Setup,
                "the events have another key now, so their order is lost",
            )
            .with_fix("publish the table to a new topic, and drop it here"));
        } else if outline.key != record.key && record.created {
            steps.push(Alteration::Rekey(designed.key.clone()));
        }
        // Wakeline's rows without a column would have NULL in it, and Debezium's its default.
        let is_in_the_way =
            |it: &&Column| if it.has_default { form.is_marked && record.created } else { !it.nullable };
        let absent =
            gone.iter().filter_map(|name| counterpart(name, table)).filter(|it| it.generated.is_none());
        steps.extend(absent.filter(is_in_the_way).map(|column| Alteration::Redefine(optional(column))));
        Ok(steps)
    }

    /// Wakeline publishes a table anew when a new column has values in its rows. Debezium says nothing.
    fn add(&self, source: &Column, wanted: &Column, gone: Option<&String>) -> Result<Alteration> {
        let doubt = match gone {
            _ if self.resolved.form.is_marked => None,
            Some(gone) => Some(format!("it may be column {gone} under another name")),
            None => (source.has_default || !source.nullable)
                .then(|| "the existing rows may have a value in it".into()),
        };
        let Some(doubt) = doubt else {
            return Ok(Alteration::Add { column: optional(wanted), fill: Fill::Null });
        };
        Err(Error::new(
            ErrorKind::Setup,
            format_args!("the events have a new column {}, and {doubt}", source.name),
        )
        .with_fix("add the column on the target, give the existing rows their values, and run again"))
    }

    fn redefine(&self, source: &Column, wanted: &Column, actual: &Column) -> Alteration {
        let nullable = actual.nullable || wanted.nullable;
        let is_retyped = self.record.columns.get(&source.name).is_some_and(|known| *known != type_of(source));
        Alteration::Redefine(
            match is_retyped && (self.is_blank || widens(&actual.canonical, &wanted.canonical)) {
                true => Column { name: actual.name.clone(), nullable, ..wanted.clone() },
                false => Column { nullable, ..actual.clone() },
            },
        )
    }
}

fn optional(column: &Column) -> Column {
    Column { nullable: true, has_default: false, default: None, extra: String::new(), ..column.clone() }
}

/// Whether `new` holds more than `old`, and all that it holds.
fn widens(old: &Type, new: &Type) -> bool {
    match (old, new) {
        (Type::Int { bits: old }, Type::Int { bits: new })
        | (Type::Time { digits: old }, Type::Time { digits: new })
        | (Type::Duration { digits: old }, Type::Duration { digits: new })
        | (Type::Timestamp { digits: old }, Type::Timestamp { digits: new })
        | (Type::Instant { digits: old }, Type::Instant { digits: new }) => old < new,
        (Type::Text { length: Some(old), padded }, Type::Text { length, padded: still }) => {
            padded == still && length.is_none_or(|new| *old < new)
        }
        (&Type::Decimal(Some((precision, scale))), &Type::Decimal(limits)) => {
            let whole = |precision: u16, scale: i16| i32::from(precision) - i32::from(scale);
            old != new
                && limits.is_none_or(|(more, finer)| {
                    scale <= finer && whole(precision, scale) <= whole(more, finer)
                })
        }
        (Type::Float32, Type::Float64) | (Type::Int { .. }, Type::Decimal(None)) => true,
        _ => false,
    }
}
