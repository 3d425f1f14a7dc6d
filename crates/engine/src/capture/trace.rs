//! Adding what DDL has done since the last stream to each table's history.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use wakeline_core::contract::{Captured, Descent, Earlier, Former, Provenance, Source};
use wakeline_core::{Layout, Offset, Position, Registration, Result, TableName};

use super::coverage::Coverage;
use super::feed::Feed;
use crate::history::{History, Version};
use crate::survey::Survey;

/// What capture remembers of a table's shapes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Line {
    history: History,
    /// See [`Earlier::as_of`].
    as_of: Offset,
    all_columns: bool,
    /// The shape that the table had where the log ends, until the log has passed its changes.
    behind: Option<Behind>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Behind {
    earlier: Earlier,
    stamp: u64,
    changed_after: Option<Offset>,
    settled: Offset,
}

/// By the tables' present names.
pub struct Lines(pub BTreeMap<TableName, Line>);

/// Notes the new names of captured tables that `survey` misses. Returns whether there are any.
pub fn follow_renames(feed: &Feed<'_>, source: &mut dyn Source, survey: &Survey) -> Result<bool> {
    let (Some(log), mut stored) = (feed.log.get(), feed.catalog.coverage(&feed.server)?) else {
        return Ok(false);
    };
    let captured: Vec<TableName> =
        stored.iter().filter(|it| it.is_captured).map(|it| it.table.name.clone()).collect();
    let missed = stored.iter_mut().filter(|it| it.is_captured && !survey.tables.contains_key(&it.table.name));
    let mut gone: Vec<&mut Coverage> = missed.collect();
    if gone.is_empty() {
        return Ok(false);
    }
    let mut found =
        source.describe(&Vec::from_iter(gone.iter().map(|it| it.table.name.clone())))?.into_iter();
    gone.retain(|_| found.next().flatten().is_none());
    let Some(tracer) = source.tracer().filter(|_| !gone.is_empty()) else { return Ok(false) };
    let earlier: Vec<Earlier> = gone.iter().map(|it| it.earlier()).collect();
    let names = tracer.new_names(&Vec::from_iter(&earlier), &log.tail().position)?;
    let mut any = false;
    for (coverage, name) in gone.into_iter().zip(names) {
        // A table that takes another's name goes on as that one.
        coverage.renamed_to = name.filter(|name| !captured.contains(name));
        any |= coverage.renamed_to.is_some();
    }
    feed.catalog.set_coverage(&feed.server, &stored).map(|()| any)
}

impl Coverage {
    fn earlier(&self) -> Earlier {
        let (table, layout, all_columns) = (self.table.clone(), self.layout.clone(), self.line.all_columns);
        Earlier { captured: Captured { table, layout, all_columns }, as_of: self.line.as_of }
    }
}

impl Lines {
    /// Traces the survey's tables, and retires the registrations of those that need a new version.
    pub fn trace(feed: &Feed<'_>, source: &mut dyn Source, survey: &Survey) -> Result<Self> {
        // A new log may start before all that an earlier one had passed.
        let stored = if feed.log.get().is_some() { feed.catalog.coverage(&feed.server)? } else { Vec::new() };
        let from = feed.log.get().map(|log| log.tail().position).unwrap_or_default();
        let forebears = Coverage::by_present_name(&stored);
        let tables = survey.capturable();
        let known = |name| forebears.get(name).copied().filter(|then| !then.line.history.versions.is_empty());
        let pairs: Vec<_> = (tables.iter().map(|table| &table.captured))
            .filter_map(|now| {
                Some((last_seen(feed, known(&now.table.name).filter(|it| it.is_captured)?), now))
            })
            .collect();
        let mut traced: BTreeMap<_, _> = (descend(feed, source, &pairs, &from)?.into_iter().zip(pairs))
            .map(|(descent, (earlier, now))| (&now.table.name, (earlier, descent)))
            .collect();
        let (mut lines, mut barrier) = (BTreeMap::new(), source.tracer().is_none().then(Offset::default));
        let mut barrier = || Result::<_>::Ok(*barrier.insert(barrier.map_or_else(|| source.barrier(), Ok)?));
        for table in tables {
            let (now, name) = (&table.captured, &table.captured.table.name);
            let line = match known(name) {
                None => Line::first(now, barrier()?),
                Some(then) => {
                    let (earlier, descent) = traced.remove(name).unwrap_or_else(|| {
                        let descent = Descent::by_name(&then.table, &now.table, Provenance::Changed);
                        (
                            then.earlier(),
                            Descent { doubt: Some("it was not captured for a time".into()), ..descent },
                        )
                    });
                    let line = then.line.next(earlier, now, &descent, from.offset, &mut barrier)?;
                    if line.history.is_renewed_since(&then.line.history) {
                        [&then.table.name, name]
                            .into_iter()
                            .try_for_each(|it| feed.catalog.retire(&feed.server, it))?;
                    }
                    line
                }
            };
            lines.insert(name.clone(), line);
        }
        Ok(Self(lines))
    }

    /// Ties each table's last version to its registration, and gives the survey the histories.
    pub fn register(&mut self, current: &BTreeMap<TableName, Arc<Registration>>, survey: &mut Survey) {
        for (name, Line { history, .. }) in &mut self.0 {
            let (last, tag) =
                (history.versions.last_mut().expect("a line has a version"), &current[name].tag);
            if last.tag.is_empty() {
                last.tag.clone_from(tag);
            } else if last.tag != *tag {
                let Version { table, columns, settled, .. } = last.clone();
                history.push(Version { tag: tag.clone(), table, columns, settled, ..Version::default() });
            }
            let surveyed = survey.tables.get_mut(name).expect("lines are of the survey's tables");
            Arc::make_mut(surveyed).history = Arc::new(history.clone());
        }
    }

    /// The former shapes of `tables` that a stream may meet, and the registration of each.
    pub fn former(
        &self,
        feed: &Feed<'_>,
        tables: &[Captured],
    ) -> Result<(Vec<Former>, Vec<Arc<Registration>>)> {
        let is_any_behind = self.0.values().any(|line| line.behind.is_some());
        let registered =
            if is_any_behind { feed.catalog.registrations_of(&feed.server)? } else { Vec::new() };
        let former = |(table, captured): (usize, &Captured)| {
            let Line { history, behind, .. } = &self.0[&captured.table.name];
            let Behind { earlier, stamp, changed_after, settled } = behind.clone()?;
            let at = history.position(stamp)?;
            let entry = registered.iter().find(|entry| entry.registration.tag == history.versions[at].tag)?;
            let fills = history.passage(at).columns.into_iter().map(|it| it.err().flatten()).collect();
            Some((
                Former { table, earlier, changed_after, settled, fills },
                Arc::new(entry.registration.clone()),
            ))
        };
        Ok(tables.iter().enumerate().filter_map(former).unzip())
    }
}

/// The watch may have seen a table since it was last written down, such as after a `TRUNCATE`.
fn last_seen(feed: &Feed<'_>, then: &Coverage) -> Earlier {
    let mut earlier = then.earlier();
    let watched =
        feed.shared().survey.as_ref().and_then(|survey| survey.tables.get(&then.table.name).cloned());
    let is_alike = |it: &&Arc<crate::survey::Surveyed>| {
        it.history.stamp() == then.line.history.stamp() && it.captured.table.columns == then.table.columns
    };
    if let Some(watched) = watched.as_ref().filter(is_alike) {
        earlier.captured.table.clone_from(&watched.captured.table);
    }
    earlier
}

fn descend(
    feed: &Feed<'_>,
    source: &mut dyn Source,
    pairs: &[(Earlier, &Captured)],
    from: &Position,
) -> Result<Vec<Descent>> {
    let connector = feed.project.connector(&feed.server)?;
    let tables: Vec<_> = pairs.iter().map(|(earlier, now)| (earlier, &now.table)).collect();
    let untraced = |(Earlier { captured: then, .. }, now): &(Earlier, &Captured)| Descent {
        doubt: then
            .layout
            .difference(&now.layout)
            .or_else(|| connector.interruption(&then.table, &now.table, &then.layout)),
        ..Descent::by_name(&then.table, &now.table, Provenance::Kept)
    };
    let mut descents = match source.tracer().filter(|_| feed.log.get().is_some()) {
        Some(tracer) => tracer.trace(&tables, from)?,
        None => return Ok(pairs.iter().map(untraced).collect()),
    };
    for (descent, (Earlier { captured: then, .. }, now)) in descents.iter_mut().zip(pairs) {
        let of_table = || connector.interruption(&then.table, &now.table, &Layout::default());
        descent.doubt = descent.doubt.take().or_else(of_table);
    }
    Ok(descents)
}

impl Line {
    fn first(now: &Captured, as_of: Offset) -> Self {
        let mut history = History { last_id: now.layout.columns.len() as u32, ..History::default() };
        let columns = (1..).zip(now.layout.names().map(String::from)).collect();
        history.push(Version {
            table: now.table.name.clone(),
            columns,
            settled: as_of,
            ..Version::default()
        });
        Self { history, as_of, all_columns: now.all_columns, behind: None }
    }

    /// `from` is where the log ends.
    fn next(
        &self,
        earlier: Earlier,
        now: &Captured,
        descent: &Descent,
        from: Offset,
        barrier: &mut dyn FnMut() -> Result<Offset>,
    ) -> Result<Self> {
        let mut line = Self { all_columns: now.all_columns, ..self.clone() };
        let (version, changes_rows) = line.history.successor(&earlier.captured, now, descent);
        let is_new = version.doubt.is_some()
            || line.history.differs_from(&version)
            || earlier.captured.layout.difference(&now.layout).is_some();
        line.as_of = descent.settled.map_or_else(|| if is_new { barrier() } else { Ok(self.as_of) }, Ok)?;
        if is_new {
            line.history.push(Version { settled: line.as_of, ..version });
        }
        line.behind.take_if(|behind| changes_rows || behind.settled <= from);
        if let Some(settled) = descent.settled.filter(|_| !changes_rows) {
            let (stamp, changed_after) = (self.history.stamp(), descent.changed_after);
            line.behind.get_or_insert(Behind { earlier, stamp, changed_after, settled }).settled = settled;
        }
        Ok(line)
    }
}

impl History {
    /// The version that `now` would be, and whether any value that was captured may have changed unseen.
    fn successor(&mut self, then: &Captured, now: &Captured, descent: &Descent) -> (Version, bool) {
        let last = self.versions.last().expect("a line has a version").clone();
        let id_of = |name: &str| last.columns.iter().find(|column| column.1 == name).map(|column| column.0);
        let Descent { doubt, changed_after, .. } = descent.clone();
        let mut version =
            Version { table: now.table.name.clone(), doubt, changed_after, ..Version::default() };
        let is_lost = |it: &Provenance| matches!(it, Provenance::Changed(_) | Provenance::Added(_));
        version.is_remade = version.doubt.is_some() && descent.columns.iter().all(is_lost);
        let mut unknown = None;
        let provenances = now.table.columns.iter().zip(&descent.columns);
        for (column, provenance) in
            provenances.filter(|(it, _)| now.layout.names().any(|name| name == it.name))
        {
            let name = &column.name;
            let id = match provenance {
                Provenance::Kept(old) | Provenance::Relabelled(old, _) | Provenance::Changed(old) => {
                    id_of(old)
                }
                Provenance::Added(_) => None,
            };
            match (provenance, id) {
                (Provenance::Changed(_), Some(_)) => {
                    version.doubt.get_or_insert(format!(
                        "column {name} was altered in a way that may have changed its values"
                    ));
                }
                (Provenance::Relabelled(_, labels), Some(id)) => {
                    version.labels.extend(labels.iter().map(|(from, to)| (id, from.clone(), to.clone())));
                }
                (_, Some(_)) => {}
                (Provenance::Added(Some(fill)), None) if then.all_columns => {
                    self.fills.insert(self.last_id + 1, fill.clone());
                }
                (_, None) => {
                    unknown =
                        Some(format!("column {name} was added, and no change tells what the rows hold in it"))
                }
            }
            self.last_id += u32::from(id.is_none());
            version.columns.push((id.unwrap_or(self.last_id), name.clone()));
        }
        let key = |layout: &Layout, version: &Version| {
            Vec::from_iter(layout.key.iter().map(|&at| version.columns[at].0))
        };
        if key(&then.layout, &last) != key(&now.layout, &version) {
            version.doubt.get_or_insert("the key changed".into());
        }
        let changes_rows = version.doubt.is_some();
        (Version { doubt: version.doubt.or(unknown), ..version }, changes_rows)
    }

    /// Whether rows of `version` read otherwise than those of the last, even if their layouts are equal.
    fn differs_from(&self, version: &Version) -> bool {
        let is_alike = |last: &Version| (&last.table, &last.columns) == (&version.table, &version.columns);
        !version.labels.is_empty() || !self.versions.last().is_some_and(is_alike)
    }

    fn is_renewed_since(&self, earlier: &Self) -> bool {
        self.stamp() != earlier.stamp() && self.versions.last().is_some_and(|last| earlier.differs_from(last))
    }
}
