//! Adding the foreign keys of created tables, once all tables are live.
//!
//! A design leaves out the keys that its table already has, so after a kill this simply starts
//! again, even where DDL commits by itself. A table is on record as linked only after its last key.

use wakeline_core::contract::{Durability, Target};
use wakeline_core::{Error, Result, TableName};

use super::ledger::Ledger;
use super::session::Session;

pub fn add_foreign_keys(session: &mut Session<'_>) -> Result<()> {
    let Session { target, ledger, routes, link, .. } = session;
    let is_new = |record: &str| ledger.table(record).is_some_and(|record| record.created && !record.linked);
    let new: Vec<&TableName> =
        routes.iter().filter(|route| is_new(&route.record)).map(|route| &route.table.name).collect();
    if new.is_empty() {
        return Ok(());
    }
    for route in routes.iter().filter(|route| !route.outline.foreign_keys.is_empty()) {
        // A parent that is made again, or joins later, gets its children's keys too.
        let mut ends = route.outline.foreign_keys.iter().map(|key| &key.parent).chain([&route.table.name]);
        if !ledger.table(&route.record).is_some_and(|record| record.created)
            || !ends.any(|end| new.contains(&end))
        {
            continue;
        }
        let statements = route.design(&mut **target)?.link;
        // One key that the target refuses costs neither the others nor the rows.
        let singly = match attempt(&mut **target, ledger, &statements)? {
            Some(_) => route.design(&mut **target)?.link,
            None => Vec::new(),
        };
        for statement in singly.chunks(1) {
            if let Some(refusal) = attempt(&mut **target, ledger, statement)? {
                let (name, table, problem) = (link.name(), &route.table.name, refusal.problem());
                tracing::warn!(
                    "{name}: table {table} is left without a foreign key: {problem}; this failed: {}",
                    statement[0]
                );
            }
        }
        // DDL can make a table seem another.
        if let Some(table) = target.describe_one(&route.table.name)? {
            ledger.edit_table(&route.record, |record| record.incarnation = table.incarnation);
        }
    }
    routes.iter().for_each(|route| ledger.edit_table(&route.record, |record| record.linked = record.created));
    session.commit_durably()
}

/// Commits the statements, or takes them back and gives the target's reason.
fn attempt(target: &mut dyn Target, ledger: &mut Ledger, statements: &[String]) -> Result<Option<Error>> {
    match target.execute(statements) {
        Ok(()) => ledger.commit(target, Durability::Accepted).map(|()| None),
        Err(error) if error.is_inconclusive() => Err(error),
        Err(refusal) => target.rollback().map(|()| Some(refusal)),
    }
}
