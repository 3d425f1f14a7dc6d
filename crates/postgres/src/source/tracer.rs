//! What DDL has done to a table, from its marks in the catalogs.
//!
//! A table keeps its oid, a column its number and a label its oid, whatever they are called. DDL that
//! leaves a table in its file changes no stored value, and then the catalog also has what a new column
//! holds in the old rows. A rewrite may have computed anything: `USING` leaves no trace.

use wakeline_core::contract::{Captured, ChangeStream, Descent, Earlier, Former, Provenance, Source, Tracer};
use wakeline_core::upgrade::Fill;
use wakeline_core::{Column, Position, Result, Table, TableName, Type};

use super::PostgresSource;
use super::stream::Stream;
use crate::catalog::{Lineage, table_name};
use crate::connection::Session;

impl Tracer for PostgresSource {
    fn new_names(&mut self, tables: &[&Earlier], _: &Position) -> Result<Vec<Option<TableName>>> {
        let oids: Vec<u32> = tables.iter().map(|earlier| Lineage::of(&earlier.captured.table).oid).collect();
        let answers = self.server.session.query_each(
            "SELECT n.nspname::text, c.relname::text FROM pg_catalog.pg_class c
             JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace WHERE c.oid = $1",
            &oids.iter().map(|oid| [oid as _]).collect::<Vec<_>>(),
        )?;
        Ok(answers.iter().map(|rows| rows.first().map(|row| table_name(row, 0))).collect())
    }

    fn trace(&mut self, tables: &[(&Earlier, &Table)], _: &Position) -> Result<Vec<Descent>> {
        let (mut descents, mut barrier) = (Vec::new(), None);
        for &(Earlier { captured: Captured { table: earlier, .. }, .. }, later) in tables {
            let [then, now] = [earlier, later].map(Lineage::of);
            if then.oid != now.oid {
                descents.push(Descent::by_name(earlier, later, Provenance::Changed));
                continue;
            }
            let provenance = |column: &Column| match then.name_of(now.columns[&column.name].number) {
                Some(name) => Ok(kept(earlier.column(name), column, &then, &now)),
                None if column.generated.is_some() => Ok(Provenance::Added(None)),
                None => fill(&self.server.session, &then, &now, &column.name).map(Provenance::Added),
            };
            let columns = later.columns.iter().map(provenance).collect::<Result<_>>()?;
            let is_altered = (&then.columns, then.width) != (&now.columns, now.width);
            if is_altered && barrier.is_none() {
                barrier = Some(self.barrier()?);
            }
            descents.push(Descent { columns, settled: barrier.filter(|_| is_altered), ..Descent::default() });
        }
        Ok(descents)
    }

    fn stream_since(
        &mut self,
        tables: &[Captured],
        former: &[Former],
        from: &Position,
    ) -> Result<Box<dyn ChangeStream>> {
        Ok(Box::new(Stream::open(&self.server, tables, former, from)?))
    }
}

fn kept(earlier: Option<&Column>, later: &Column, then: &Lineage, now: &Lineage) -> Provenance {
    let Some(earlier) = earlier else { return Provenance::Added(None) };
    let (name, before, after) =
        (earlier.name.clone(), &then.columns[&earlier.name], &now.columns[&later.name]);
    let is_text = |column: &Column| matches!(column.canonical, Type::Text { padded: false, .. });
    let is_printed_alike = before.type_oid == after.type_oid || is_text(earlier) && is_text(later);
    let labels = before.respelled(after);
    let changes_hands = labels.iter().any(|(from, to)| {
        after.labels.values().any(|label| label == from) || before.labels.values().any(|label| label == to)
    });
    if then.is_rewritten(now) && before.altered_by != after.altered_by
        || !is_printed_alike
        || changes_hands
        || earlier.generated != later.generated
    {
        Provenance::Changed(name)
    } else if labels.is_empty() {
        Provenance::Kept(name)
    } else {
        Provenance::Relabelled(name, labels)
    }
}

/// A rewrite puts the value into the rows, and takes it out of the catalog.
fn fill(session: &Session, then: &Lineage, now: &Lineage, column: &str) -> Result<Option<Fill>> {
    let rows = session.query(
        "SELECT c.oid, c.relfilenode, a.atthasmissing, pg_catalog.array_to_string(a.attmissingval, '')
         FROM pg_catalog.pg_class c JOIN pg_catalog.pg_attribute a ON a.attrelid = c.oid
         WHERE c.oid = ANY($1) AND a.attname::text = $2
           AND EXISTS (SELECT FROM pg_catalog.pg_attribute WHERE attrelid = $3 AND attname = a.attname AND attnum = $4)",
        &[&Vec::from_iter(then.leaves.keys().copied()), &column, &now.oid, &now.columns[column].number],
    )?;
    let fill = |row: &tokio_postgres::Row| {
        let fill = if row.get(2) { Fill::Cell(row.get::<_, String>(3).into()) } else { Fill::Null };
        (then.leaves[&row.get::<_, u32>(0)].file == row.get::<_, u32>(1)).then_some(fill)
    };
    let fills: Vec<Option<Fill>> = rows.iter().map(fill).collect();
    let agree = fills.len() == then.leaves.len() && fills.windows(2).all(|pair| pair[0] == pair[1]);
    Ok(fills.into_iter().next().flatten().filter(|_| agree))
}
