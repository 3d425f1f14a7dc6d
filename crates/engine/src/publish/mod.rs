//! A publication: a subscription whose target is a broker. Each table's changes go to a topic, as Debezium's events.
//!
//! No event is missing, because the position is stored on the broker only once that has acknowledged
//! every event before it, and the log and the source forget only what the stored position contains.
//! After a fault the events past it come again, in the same order and with the same stamps. All topics
//! share the one position. A table whose events do not add up to its rows is published anew: the others
//! are brought to a snapshot's position, and it gets a truncate and that snapshot's rows.

mod adopt;
mod audit;
mod order;
mod outlet;
mod plan;
mod progress;
mod record;
mod session;
mod snapshot;
mod wire;

use std::borrow::Cow;

use wakeline_core::contract::{Broker, Cluster, Identity};
use wakeline_core::{Error, ErrorKind, Finding, Result};
use wakeline_debezium::topic;

use crate::Project;
use crate::capture::Link;
use crate::model::{PublishSpec, SubscriptionSpec};
use crate::project::short_hash;
use crate::subscriber::{Place, Subscriber, Wish, refusal};
use crate::subscription::{Subscription, TargetSchema};
use crate::survey::Selection;
pub use order::Requests;
use progress::Progress;
use wire::Wire;

#[derive(Clone, Copy)]
pub struct Publication<'a> {
    pub project: &'a Project,
    pub name: &'a str,
    pub spec: &'a SubscriptionSpec,
    broker: &'a dyn Broker,
}

impl Project {
    pub(crate) fn publications(&self) -> impl Iterator<Item = Publication<'_>> {
        let from_databases =
            self.model.subscriptions.iter().filter(|(_, it)| self.broker(&it.source).is_none());
        from_databases.filter_map(|(name, spec)| {
            Some(Publication { project: self, name, spec, broker: self.broker(&spec.target)? })
        })
    }

    /// Refuses the model's keys that do not go with what their subscription's target is.
    pub(crate) fn check_publishing(&self) -> Result<()> {
        let mut problems = Vec::new();
        for (name, spec) in &self.model.subscriptions {
            let mut own = match self.broker(&spec.target) {
                Some(_) => spec.publishing_problems(),
                None => Vec::from_iter(
                    spec.publish.as_ref().map(|_| "has `publish`, but its target is a database".into()),
                ),
            };
            let prefix = self.publications().find(|it| it.name == name).and_then(|it| it.given_prefix());
            if prefix.is_some_and(|prefix| {
                !(1..=100).contains(&prefix.len()) || !prefix.chars().all(topic::is_legal)
            }) {
                own.push(
                    "has a prefix that no topic can start with; use 1 to 100 of a-z, A-Z, 0-9 . _ and -"
                        .into(),
                );
            }
            problems.extend(own.into_iter().map(|problem| format!("subscription {name} {problem}")));
        }
        if problems.is_empty() {
            Ok(())
        } else {
            Err(Error::new(ErrorKind::Usage, problems.join("\n  and: ")))
        }
    }
}

impl<'a> Publication<'a> {
    fn settings(&self) -> Cow<'a, PublishSpec> {
        self.spec.publish.as_ref().map_or_else(|| Cow::Owned(PublishSpec::default()), Cow::Borrowed)
    }

    fn given_prefix(&self) -> Option<&'a str> {
        self.spec.publish.as_ref().and_then(|it| it.topic_prefix.as_deref()).or(self.broker.prefix())
    }

    fn prefix(&self, source: &Identity) -> String {
        let instance = self.project.model.servers[&self.spec.source].instance.as_deref();
        topic::name(&[self.given_prefix().or(instance).unwrap_or(&source.name)])
    }

    /// It does not start with the prefix, so that those who read all of a prefix's topics do not get it.
    fn progress_topic(&self) -> String {
        let hash =
            if self.name.chars().all(topic::is_legal) { String::new() } else { short_hash(&[self.name]) };
        topic::name(&["wakeline-progress", self.given_prefix().unwrap_or_default(), self.name, &hash])
    }

    fn on_target<T>(&self, outcome: Result<T>) -> Result<T> {
        outcome.map_err(|error| error.on_server(&self.spec.target))
    }

    fn open(&self) -> Result<(Box<dyn Cluster>, Progress)> {
        let mut cluster = self.on_target(self.broker.cluster(&self.project.stop))?;
        let progress = self.on_target(Progress::load(&mut *cluster, self.progress_topic()))?;
        Ok((cluster, progress))
    }

    /// Changes the stored progress, if there is any, while the publication does not run.
    fn revise(&self, change: impl FnOnce(&mut Progress, &mut Wire<'_>) -> Result<()>) -> Result<()> {
        let (cluster, mut progress) = self.open()?;
        if progress.is_blank() {
            return Ok(());
        }
        let mut wire = Wire::new(*self, cluster);
        let states = wire.describe(&[&progress.topic])?;
        wire.connect(vec![progress.topic.clone()], states)?;
        change(&mut progress, &mut wire)
    }

    /// For a capture that starts over. A place without a history is none, but keeps its epoch.
    pub fn void_place(&self) -> Result<()> {
        self.revise(|progress, wire| {
            progress.place.iter_mut().for_each(|place| place.history.clear());
            progress.store(wire)
        })
    }

    /// The topics that a run would write, as notes.
    pub fn schema(&self) -> Result<TargetSchema> {
        let selection = self.project.survey(self.source())?.selection_at_rest(self.name);
        let mut findings = selection.findings.clone();
        let routes = self.routes(&selection, |_| false, &mut findings);
        refusal(findings.iter().filter(|finding| finding.sql.is_empty()))?;
        let notes = routes.iter().map(|it| format!("{}: goes to topic {}", it.table(), it.topic)).collect();
        Ok(TargetSchema {
            subscription: self.name.into(),
            target: self.target().into(),
            notes,
            ..TargetSchema::default()
        })
    }
}

impl Subscriber for Publication<'_> {
    fn name(&self) -> &str {
        self.name
    }

    fn source(&self) -> &str {
        &self.spec.source
    }

    fn target(&self) -> &str {
        &self.spec.target
    }

    /// The cluster's id, as its brokers come and go.
    fn destination(&self) -> String {
        let id = self.broker.cluster(&self.project.stop).map(|cluster| cluster.id().to_owned());
        format!("{} {}", id.unwrap_or_default(), self.progress_topic())
    }

    fn wishes(&self) -> Vec<Wish> {
        Subscription { project: self.project, name: self.name, spec: self.spec }.wishes()
    }

    fn source_findings(&self, selection: &Selection) -> Vec<Finding> {
        let mut findings = Vec::new();
        self.routes(selection, |_| false, &mut findings);
        findings
    }

    fn repeats_cascades(&self) -> bool {
        false
    }

    fn recall(&self) -> Result<Option<Place>> {
        Ok(self.open()?.1.place)
    }

    fn check(&self, selection: &Selection) -> Result<Vec<Finding>> {
        let (cluster, progress) = self.open()?;
        let mut findings = Vec::new();
        let routes = self.routes(selection, |table| progress.knows(table), &mut findings);
        let topics = self.topics(&routes, &selection.identity);
        let states = Wire::new(*self, cluster).describe(&topics)?;
        findings.extend(self.check_topics(&routes, &states, &progress));
        findings.extend(self.check_history(&progress, &selection.identity).err().as_ref().map(Finding::from));
        findings.extend(self.check_neighbours(&routes));
        findings.iter_mut().filter(|it| it.server.is_empty()).for_each(|it| it.server = self.target().into());
        Ok(findings)
    }

    fn run(&self, link: &Link<'_>, advanced: &mut bool) -> Result<()> {
        session::run(*self, link, advanced)
    }

    fn teardown(&self) -> Result<()> {
        self.revise(Progress::erase)
    }
}
