//! Bringing a session's routes and records in line with the source's tables as they are now.

use std::collections::{BTreeMap, BTreeSet};

use wakeline_core::contract::TopicState;
use wakeline_core::{Finding, Result};
use wakeline_debezium::marks::Entry;

use super::outlet::{Lane, Outlet};
use super::plan::Route;
use super::record::{Standing, TopicRecord};
use super::session::Session;
use crate::status::TableState;
use crate::subscriber::{Subscriber, refusal};

/// `None` for a topic that is not there.
type States = Vec<Option<TopicState>>;

impl Session<'_> {
    pub fn adopt(&mut self) -> Result<()> {
        // The producer may be replaced, and with it what it has noticed.
        if self.wire.is_connected() {
            self.audit()?;
        }
        let (routes, states) = self.plan()?;
        let topics = std::mem::replace(&mut self.routes, routes).into_iter().map(|route| route.topic);
        let earlier: BTreeMap<String, Lane> = topics.zip(self.lanes.drain(..)).collect();
        self.versions.clear();
        let lane = |route: &Route| earlier.get(&route.topic).copied().unwrap_or_else(|| self.resumed(route));
        self.lanes = self.routes.iter().map(lane).collect();
        self.show_tables();
        if let Some(states) = states {
            self.connect(states)?;
        }
        self.update_records()?;
        self.retire_records();
        self.show_tables();
        self.wire.flush().and_then(|()| self.save())
    }

    /// Also gives the states of the routes' topics, unless the producer has those topics. A new table that
    /// cannot be published is only reported: it must not stop those that were flowing.
    fn plan(&mut self) -> Result<(Vec<Route>, Option<States>)> {
        let (publication, link, identity) = (self.publication, self.link, &self.survey.identity);
        let known: BTreeSet<String> =
            self.progress.records().map(|(_, it)| it.source.name.to_string()).collect();
        let is_new = |table: &str| !known.is_empty() && !known.contains(table);
        let (selection, mut findings) = (link.select(&self.survey, is_new)?, Vec::new());
        let mut routes = publication.routes(&selection, |table| !is_new(&table.to_string()), &mut findings);
        let (topics, mut states) = (publication.topics(&routes, identity), None);
        if !self.wire.topics.iter().map(|state| &state.name).eq(&topics) {
            let described = states.insert(self.wire.describe(&topics)?);
            findings.extend(publication.check_topics(&routes, described, &self.progress));
        }
        let waits =
            |it: &mut Finding| it.is_error() && !link.feed.once && it.table.as_deref().is_some_and(is_new);
        let waiting: Vec<Finding> = findings.extract_if(.., waits).collect();
        refusal(&findings)?;
        if let Err(error) = refusal(&waiting) {
            link.complain(Some(format!("a table is not being published: {error}")));
            routes.retain(|route| waiting.iter().all(|it| it.table != Some(route.table().to_string())));
            states = Some(self.wire.describe(&publication.topics(&routes, identity))?);
        }
        Ok((routes, states))
    }

    fn resumed(&self, route: &Route) -> Lane {
        let Some(TopicRecord { standing, start: Some(start), .. }) = self.progress.record(&route.topic)
        else {
            return Lane::default();
        };
        let (partitions, has_past) =
            (start.offsets.len() as u32, self.progress.ends(&route.topic).iter().any(|&end| end > 0));
        Lane { standing: *standing, stamp: start.stamp, partitions, has_past, ..Lane::default() }
    }

    /// Makes a new producer.
    pub fn connect(&mut self, states: States) -> Result<()> {
        self.wire.connect(self.publication.topics(&self.routes, &self.survey.identity), states)?;
        self.audit_absence().inspect_err(|_| self.wire.disconnect())
    }

    /// Takes in each table as it is now, and notes those whose rows have changed in a way that gave no events.
    fn update_records(&mut self) -> Result<()> {
        let (publication, survey) = (self.publication, self.survey.clone());
        let from = publication.project.connector(publication.source())?;
        let interrupted = self.link.feed.catalog.interruptions(&survey.server, self.offset())?;
        for at in 0..self.routes.len() {
            let (route, outlet) = (&self.routes[at], self.present_outlet(at)?);
            let earlier = self.progress.record(&route.topic);
            let record =
                earlier.unwrap_or(&TopicRecord::default()).updated(route, outlet.marks(publication, route));
            let lost = self.place.is_none().then(|| (Standing::Void, "its position is lost".to_owned()));
            let doubt = lost
                .or_else(|| earlier?.doubt(&record, route, from))
                .or_else(|| Some((Standing::Stale, interrupted.get(route.table())?.clone())));
            let is_reshaped = earlier.is_some_and(|it| it.layout.difference(&record.layout).is_some());
            self.lanes[at].revision += u64::from(is_reshaped || doubt.is_some());
            let start = record.start.clone().map(Entry::Start);
            self.progress.set(&route.topic, record);
            if let Some((standing, cause)) = doubt {
                self.doubt(at, standing, &cause);
            }
            // A table that gets a snapshot is described then.
            if self.lanes[at].standing == Standing::Live {
                [outlet.description]
                    .iter()
                    .chain(&start)
                    .try_for_each(|it| self.wire.announce(it).map(drop))?;
            }
        }
        Ok(())
    }

    pub fn present_outlet(&self, at: usize) -> Result<Outlet> {
        let (route, schema) = (&self.routes[at], &self.survey.identity.default_schema);
        let outlet = Outlet::new(self.publication, (at, route), &route.source.captured.layout, schema)?;
        Ok(outlet.expect("a route's map fits its table"))
    }

    /// A topic without a table stays on record, since its table may come back.
    fn retire_records(&mut self) {
        let routed: BTreeSet<&String> = self.routes.iter().map(|route| &route.topic).collect();
        let left = self
            .progress
            .records()
            .filter(|(topic, it)| it.standing != Standing::Void && !routed.contains(topic));
        for topic in left.map(|(topic, _)| topic.clone()).collect::<Vec<_>>() {
            tracing::warn!(
                "{}: topic {topic} is no longer written, and may lack its table's last changes",
                self.link.name()
            );
            self.progress.edit(&topic, |record| record.standing = Standing::Void);
        }
    }

    fn show_tables(&self) {
        let names =
            self.routes.iter().map(|route| route.name.relative_to(&self.survey.identity.default_schema));
        self.link.show_tables(names, |at, shown| {
            shown.rows_estimated = None;
            (shown.state, shown.rows_copied) = match self.progress.record(&self.routes[at].topic) {
                Some(record) if self.lanes[at].standing == Standing::Live => (TableState::Live, record.rows),
                Some(TopicRecord { start: Some(_), .. }) => (TableState::Stale, 0),
                _ => (TableState::Pending, 0),
            };
        });
    }
}
