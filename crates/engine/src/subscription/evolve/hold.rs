//! Keeping a table in its old shape until the log has a row of a newer one, or has passed the change.

use std::collections::HashMap;
use std::sync::Arc;

use wakeline_core::contract::Captured;
use wakeline_core::{Offset, Position, Result};
use wakeline_log::{Batch, Checkpoint, Entry, Limit};

use super::{find, target_names};
use crate::status::TableState;
use crate::subscription::apply::{Applier, Halt};
use crate::subscription::session::Session;
use crate::survey::Surveyed;

const BATCH: Limit = Limit { bytes: 1 << 20, changes: usize::MAX };

pub struct Held {
    /// The table as it is, and as its records have it.
    pub present: Arc<Surveyed>,
    pub source: Arc<Surveyed>,
    /// The tags of the versions since, and an offset that contains the first of them.
    newer: Vec<String>,
    settled: Offset,
}

/// The live tables whose next change lies ahead.
pub fn choose(session: &Session<'_>) -> Result<Vec<Held>> {
    let selection = session.select()?;
    let names = target_names(session, &selection);
    let behind = |at: usize| {
        let present = &selection.tables[at].0;
        let record = find(session, &selection, at, &names)?.record;
        let position = present.history.position(record.stamp)?;
        let since = &present.history.versions[position + 1..];
        // Rows tell their shape by their tag.
        let settled =
            since.first().filter(|next| next.tag != present.history.versions[position].tag)?.settled;
        if record.state != TableState::Live {
            return None;
        }
        let captured = Captured { table: record.source, layout: record.layout, ..present.captured.clone() };
        let source = Surveyed {
            captured,
            history: present.history.until(position).into(),
            ..Surveyed::clone(present)
        };
        let newer = since.iter().map(|version| version.tag.clone()).collect();
        Some(Held { present: present.clone(), source: source.into(), newer, settled })
    };
    let mut held = Vec::new();
    // All routes of one table read its rows alike.
    for routes in Vec::from_iter(0..names.len())
        .chunk_by(|&a, &b| Arc::ptr_eq(&selection.tables[a].0, &selection.tables[b].0))
    {
        let all: Option<Vec<Held>> = routes.iter().map(|&at| behind(at)).collect();
        let agree = |all: &Vec<Held>| all.iter().all(|it| it.newer == all[0].newer);
        held.extend(all.filter(agree).and_then(|mut all| all.pop()));
    }
    while let (None, Some(due)) = look_ahead(session, &held, true)? {
        held.remove(due);
    }
    Ok(held)
}

/// Applies the log up to the first change of a held table.
pub fn catch_up(session: &mut Session<'_>, advanced: &mut bool) -> Result<Halt> {
    loop {
        let (until, due) = look_ahead(session, &session.held, false)?;
        if until.is_some() {
            match Applier::new(session, until)?.run(advanced)? {
                Halt::Done => {}
                halt => return Ok(halt),
            }
        } else if due.is_none() {
            session.subscription.project.stop.check()?;
            session.link.await_more(offset(session))?;
        }
        if due.is_some() || !session.link.is_current(&session.survey) {
            return Ok(Halt::Replan);
        }
    }
}

fn offset(session: &Session<'_>) -> Offset {
    session.place().map(|place| place.offset()).unwrap_or_default()
}

/// The last commit before a held table changes, and which table that is, as far as the log tells.
/// With `is_brief`, it looks no further than one commit.
fn look_ahead(
    session: &Session<'_>,
    held: &[Held],
    is_brief: bool,
) -> Result<(Option<Checkpoint>, Option<usize>)> {
    let settled_by = |offset| held.iter().position(|held| held.settled <= offset);
    let start = offset(session);
    if held.is_empty() || settled_by(start).is_some() {
        return Ok((None, settled_by(start)));
    }
    let tags = held.iter().enumerate().flat_map(|(at, held)| held.newer.iter().map(move |tag| (tag, at)));
    let newer: HashMap<&String, usize> = tags.collect();
    let (mut reader, mut batch, mut last) = (session.link.log().reader(start)?, Batch::default(), None);
    while reader.read(&mut batch, BATCH)? {
        session.subscription.project.stop.check()?;
        for entry in batch.entries() {
            let due = match entry? {
                Entry::Context(_) => None,
                Entry::Change(it, _) | Entry::Interruption(it, _) => newer.get(&it.tag).copied(),
                Entry::Truncate(all) => all.iter().find_map(|it| newer.get(&it.tag).copied()),
                Entry::Commit { sequence, offset, proof, time } => {
                    last = Some(Checkpoint {
                        sequence,
                        position: Position { offset, proof: proof.into() },
                        time,
                    });
                    settled_by(offset)
                }
            };
            if due.is_some() || is_brief && last.is_some() {
                return Ok((last, due));
            }
        }
    }
    Ok((last, None))
}
