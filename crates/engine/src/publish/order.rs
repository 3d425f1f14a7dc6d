//! What commands ask of a publication.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;
use wakeline_core::{Result, Stop};

use super::Publication;
use super::record::Standing;
use super::session::Session;
use crate::subscriber::Subscriber;
use crate::{Choice, Comparison, Project};

/// The resyncs that wait for publications.
#[derive(Default)]
pub struct Requests(Mutex<Vec<Arc<Request>>>);

struct Request {
    publication: String,
    /// `None` for all.
    topics: Option<BTreeSet<String>>,
    stage: Mutex<Stage>,
}

enum Stage {
    Asked,
    /// Its topics are on record as void.
    Taken,
    Done(Vec<Comparison>),
}

/// Withdraws its request when it is dropped.
pub struct Ticket<'a> {
    project: &'a Project,
    request: Arc<Request>,
}

/// A publication and some of its topics, or `None` for all.
pub type Share<'a> = (Publication<'a>, Option<BTreeSet<String>>);

impl Request {
    fn covers(&self, topic: &str) -> bool {
        self.topics.as_ref().is_none_or(|topics| topics.contains(topic))
    }
}

impl Ticket<'_> {
    pub fn name(&self) -> &str {
        &self.request.publication
    }

    pub fn wait(&self, cancel: &Stop) -> Result<Vec<Comparison>> {
        self.project.board.wait_for(self.name(), cancel, || match &*self.request.stage.lock() {
            Stage::Done(tables) => Some(tables.clone()),
            _ => None,
        })
    }
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        self.project.republishing.0.lock().retain(|other| !Arc::ptr_eq(other, &self.request));
    }
}

impl Project {
    /// Those that an order is about, whatever their tables.
    pub(crate) fn chosen_publications(&self, choice: &Choice) -> Vec<Publication<'_>> {
        self.publications().filter(|it| choice.takes(it.name) && self.is_between(choice, it.spec)).collect()
    }

    pub(crate) fn published_shares(&self, choice: &Choice) -> Result<Vec<Share<'_>>> {
        let mut shares = Vec::new();
        for publication in self.chosen_publications(choice) {
            let named = || {
                let tables = publication.spellings()?;
                let meant = choice.tables.iter().flat_map(|wish| choice.meant(wish, &tables, |it| it));
                Ok(meant.map(|[.., topic]| topic.clone()).collect())
            };
            let topics: Option<Result<BTreeSet<_>>> = (!choice.tables.is_empty()).then(named);
            shares.push((publication, topics.transpose()?));
        }
        shares.retain(|(_, topics)| topics.as_ref().is_none_or(|topics| !topics.is_empty()));
        Ok(shares)
    }
}

impl<'a> Publication<'a> {
    /// For each table, what it may be called: first as users write it, and last by its topic.
    pub fn spellings(&self) -> Result<Vec<[String; 5]>> {
        let selection = self.project.survey(self.source())?.selection_at_rest(self.name);
        let (routes, schema) =
            (self.routes(&selection, |_| false, &mut Vec::new()), &selection.identity.default_schema);
        let spell = |it: super::plan::Route| {
            [
                it.table().relative_to(schema),
                it.table().to_string(),
                it.name.relative_to(schema),
                it.name.to_string(),
                it.topic,
            ]
        };
        Ok(routes.into_iter().map(spell).collect())
    }

    /// Those that it has published and not given up.
    pub fn source_tables(&self) -> Result<BTreeSet<String>> {
        let (_, progress) = self.open()?;
        let current = progress.records().filter(|(_, record)| record.standing != Standing::Void);
        Ok(current.map(|(_, record)| record.source.name.to_string()).collect())
    }

    /// Asks for the topics to be published anew, once the publication runs.
    pub fn request(&self, topics: Option<BTreeSet<String>>) -> Ticket<'a> {
        let request =
            Arc::new(Request { publication: self.name.into(), topics, stage: Mutex::new(Stage::Asked) });
        self.project.republishing.0.lock().push(request.clone());
        Ticket { project: self.project, request }
    }
}

impl Session<'_> {
    fn requests(&self, is_at: impl Fn(&Stage) -> bool) -> Vec<Arc<Request>> {
        let all = self.publication.project.republishing.0.lock();
        all.iter()
            .filter(|it| it.publication == self.publication.name && is_at(&it.stage.lock()))
            .cloned()
            .collect()
    }

    pub fn take_requests(&mut self) -> Result<()> {
        for request in self.requests(|stage| matches!(stage, Stage::Asked)) {
            for at in 0..self.routes.len() {
                if request.covers(&self.routes[at].topic) {
                    self.doubt(at, Standing::Void, "a resync was asked for");
                }
            }
            self.save()?;
            *request.stage.lock() = Stage::Taken;
        }
        Ok(())
    }

    /// Every topic must be live.
    pub fn answer_requests(&self) {
        for request in self.requests(|stage| matches!(stage, Stage::Taken)) {
            let done = self.routes.iter().filter(|route| request.covers(&route.topic)).map(|route| {
                let rows = self.progress.record(&route.topic).map_or(0, |record| record.rows);
                Comparison {
                    subscription: self.publication.name.into(),
                    table: route.name.relative_to(&self.survey.identity.default_schema),
                    source_rows: rows,
                    target_rows: rows,
                    topic: Some(route.topic.clone()),
                    ..Comparison::default()
                }
            });
            *request.stage.lock() = Stage::Done(done.collect());
        }
    }
}
