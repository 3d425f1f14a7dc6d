//! Which table goes to which topic, and what stands in the way.

use std::collections::BTreeMap;
use std::sync::Arc;

use wakeline_core::contract::{Captured, Identity, TopicState};
use wakeline_core::{Error, ErrorKind, Finding, Result, TableName, Type};
use wakeline_debezium::marks::catalog_topic;
use wakeline_debezium::topic;

use super::Publication;
use super::progress::Progress;
use crate::model::{Existing, MapSpec};
use crate::subscriber::Subscriber;
use crate::subscription::Projection;
use crate::survey::{Selection, Surveyed};

pub struct Route {
    pub source: Arc<Surveyed>,
    pub map: Option<usize>,
    pub projection: Projection,
    /// What its events call the table.
    pub name: TableName,
    pub topic: String,
}

impl Route {
    pub fn table(&self) -> &TableName {
        &self.source.captured.table.name
    }
}

impl Publication<'_> {
    pub(super) fn project(
        &self,
        source: &Captured,
        map: Option<usize>,
        findings: &mut Vec<Finding>,
    ) -> Projection {
        let plain = MapSpec::default();
        Projection::new(source, map.map_or(&plain, |at| &self.spec.maps[at]), self.source(), findings)
    }

    /// A route for each table, unless its map is wrong or its topic is taken. Adds to `findings` what is, and what
    /// the maps need of the source. A table that `is_known` keeps its topic against a new one.
    pub(super) fn routes(
        &self,
        selection: &Selection,
        is_known: impl Fn(&TableName) -> bool,
        findings: &mut Vec<Finding>,
    ) -> Vec<Route> {
        let (prefix, mut routes) = (self.prefix(&selection.identity), Vec::new());
        let mut taken =
            BTreeMap::from([(topic::likeness(&catalog_topic(&prefix)), "Wakeline's catalog".to_owned())]);
        let mut tables: Vec<_> = selection.tables.iter().collect();
        tables.sort_by_key(|(source, _)| !is_known(&source.captured.table.name));
        for (source, map) in tables {
            let (captured, mut found) = (&source.captured, Vec::new());
            let projection = self.project(captured, *map, &mut found);
            let name = self.name_in_events(&captured.table.name, *map);
            let topic = topic::name(&[&prefix, &name.schema, &name.name]);
            if let Some(other) =
                taken.insert(topic::likeness(&topic), format!("table {}", captured.table.name))
            {
                let problem =
                    format!("its topic {topic} is that of {other} too, or differs from it only in . and _");
                found.push(Finding::error(problem, "give it another name, with `to` in a map"));
            }
            if captured.table.incomplete {
                let problem =
                    "the source has only the rows that changed of late, so its topic could get no snapshot";
                found.push(Finding::error(problem, "leave it out, or make it a complete table"));
            }
            if !found.iter().any(Finding::is_error) {
                found.extend(projection.demand(captured).or_else(|| demand(captured, &projection)));
                routes.push(Route { source: source.clone(), map: *map, projection, name, topic });
            }
            let placed = |it: Finding| it.in_table(&captured.table.name).on_server(self.source());
            findings.extend(found.into_iter().map(placed));
        }
        routes.sort_by(|one, other| one.topic.cmp(&other.topic));
        routes
    }

    fn name_in_events(&self, table: &TableName, map: Option<usize>) -> TableName {
        let Some(to) = map.and_then(|at| self.spec.maps[at].to.as_ref()) else { return table.clone() };
        let (schema, name) = to.0.split_once('.').unwrap_or((&table.schema, &to.0));
        TableName::new(schema, name)
    }

    /// Those of the routes, then the catalog, and last that of the progress.
    pub(super) fn topics(&self, routes: &[Route], source: &Identity) -> Vec<String> {
        let own = [catalog_topic(&self.prefix(source)), self.progress_topic()];
        routes.iter().map(|route| route.topic.clone()).chain(own).collect()
    }

    /// Whether topics may get a truncate and a snapshot for a cause that their readers should know of.
    pub(super) fn may_replace(&self, topic: Option<&str>) -> bool {
        self.spec.existing == Some(Existing::Replace) || self.project.board.consents(self.name, topic)
    }

    /// `states` are those of [`Self::topics`].
    pub(super) fn check_topics(
        &self,
        routes: &[Route],
        states: &[Option<TopicState>],
        progress: &Progress,
    ) -> Vec<Finding> {
        let mut findings = Vec::new();
        for (route, state) in
            routes.iter().zip(states).filter_map(|(route, state)| Some((route, state.as_ref()?)))
        {
            let Route { topic, source, .. } = route;
            let is_foreign = progress.record(topic).is_none() && state.ends.iter().any(|&end| end > 0);
            let finding = if is_foreign && !self.may_replace(Some(topic)) {
                Finding::error(
                    format!("topic {topic} has had messages that are not on this subscription's record"),
                    "choose another prefix; or stop whatever writes there, and set existing = \"replace\" \
                     (--existing replace), which appends a truncate and a snapshot",
                )
            } else if state.compacts == Some(true) && source.captured.layout.key.is_empty() {
                let problem = format!(
                    "the table has no key, and topic {topic} is compacted, so it takes no message without one"
                );
                Finding::error(
                    problem,
                    "give the table or its registration a key, or the topic cleanup.policy=delete",
                )
            } else {
                continue;
            };
            findings.push(finding.in_table(route.table()));
        }
        for state in states[routes.len()..].iter().flatten().filter(|state| state.expires == Some(true)) {
            let problem = format!("topic {} would drop Wakeline's records as they age", state.name);
            findings.push(Finding::error(problem, "give it cleanup.policy=compact"));
        }
        findings.into_iter().map(|finding| finding.on_server(self.target())).collect()
    }

    pub(super) fn check_history(&self, progress: &Progress, source: &Identity) -> Result<()> {
        let is_foreign =
            progress.place.as_ref().is_some_and(|it| !["", &source.history].contains(&&*it.history));
        if !is_foreign || self.may_replace(None) {
            return Ok(());
        }
        let cause = format!("topic {} holds a position in another database's history", progress.topic);
        Err(Error::new(ErrorKind::Gap, cause).with_fix(
            "give the subscription another name or prefix; or, if this database has taken the other's place, \
             run `wakeline resync --all`",
        ))
    }

    /// Finds topics that another subscription of the model writes too. Its own faults are its own findings.
    pub(super) fn check_neighbours(&self, routes: &[Route]) -> Vec<Finding> {
        let cluster =
            |it: &Publication<'_>| it.broker.cluster(&self.project.stop).map(|it| it.id().to_owned()).ok();
        let shares_cluster =
            |other: &Publication<'_>| other.target() == self.target() || cluster(other) == cluster(self);
        let mut findings = Vec::new();
        for other in self.project.publications().filter(|other| other.name < self.name).filter(shares_cluster)
        {
            let Ok(survey) = self.project.survey(other.source()) else { continue };
            let theirs = other.routes(&survey.selection_at_rest(other.name), |_| false, &mut Vec::new());
            let theirs: Vec<_> = theirs.iter().map(|route| topic::likeness(&route.topic)).collect();
            findings.extend(routes.iter().filter(|it| theirs.contains(&topic::likeness(&it.topic))).map(
                |route| {
                    let problem = format!(
                        "subscriptions {} and {} both write topic {}",
                        other.name, self.name, route.topic
                    );
                    Finding::error(problem, "give one of them another topic_prefix").in_table(route.table())
                },
            ));
        }
        findings
    }
}

/// Only text can say that a value is unavailable, so any other computed column must always be known.
fn demand(source: &Captured, projection: &Projection) -> Option<Finding> {
    let Captured { table, layout, .. } = source;
    let may_be_unsent = |at: &&usize| {
        !layout.key.contains(at)
            && matches!(
                layout.columns[**at].canonical,
                Type::Text { .. } | Type::Bytes | Type::Json | Type::Other
            )
    };
    let mut computed =
        projection.outputs.iter().filter(|it| !matches!(it.column.canonical, Type::Text { .. }));
    let (output, at) = computed.find_map(|it| Some((it, it.program()?.reads.iter().find(may_be_unsent)?)))?;
    let problem = format!(
        "computed column {} needs column {} also when an update leaves it alone, and the table does not log whole rows",
        output.column.name, layout.columns[*at].name
    );
    let finding =
        Finding { sql: table.whole_rows_sql.clone(), ..Finding::error(problem, "have it log whole rows") };
    (!table.before_images && !layout.key.is_empty()).then_some(finding)
}
