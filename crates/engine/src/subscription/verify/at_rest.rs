//! Comparing and mending tables without running their subscription.

use std::collections::HashSet;

use wakeline_core::contract::{Snapshot, Target};
use wakeline_core::{Error, ErrorKind, Finding, Result, Stop};

use super::looks::{Looked, Writer};
use super::{Tables, patiently};
use crate::subscriber::refusal;
use crate::subscription::Subscription;
use crate::subscription::compare::{Comparison, Subject};
use crate::subscription::mapping::Mapping;
use crate::subscription::merge::{Lane, Mend, Merger, stuck};
use crate::subscription::plan::{self, Action, Route};
use crate::subscription::write::parents_first;

/// A table's report, and its route unless the report says why it has none.
type Listed = (Comparison, Option<Route>);

impl Subscription<'_> {
    pub fn verify_at_rest(&self, tables: Tables<'_>, cancel: &Stop) -> Result<Vec<Comparison>> {
        let look = || {
            let mut listed = self.list(&mut *self.open_target()?, tables)?;
            self.compare_routes(&mut listed, cancel)?;
            Ok(listed.into_iter().map(|(comparison, _)| comparison).collect())
        };
        patiently(cancel, look)
    }

    /// Those of the tables that can be compared.
    pub fn routes_at_rest(&self) -> Result<Vec<Route>> {
        Ok(self.list(&mut *self.open_target()?, None)?.into_iter().filter_map(|(_, route)| route).collect())
    }

    /// Fills in the report of each route. Only reads.
    pub fn compare_routes(&self, listed: &mut [Listed], cancel: &Stop) -> Result<Writer> {
        let subjects: Vec<_> = listed.iter().map(|(_, route)| route.as_ref().map(Subject::of)).collect();
        let mut looked = Vec::new();
        for ((comparison, _), subject) in listed.iter_mut().zip(&subjects) {
            let Some(subject) = subject else { continue };
            looked.extend(subject.is_comparable(comparison).then(|| Looked::new(subject, comparison)));
        }
        self.look_at(&mut looked, cancel)
    }

    /// For tables that this subscription has never replicated. Installs and records nothing.
    pub fn repair_unreplicated(&self, tables: Tables<'_>, cancel: &Stop) -> Result<Vec<Comparison>> {
        let mut target = self.open_target()?;
        let mut listed = self.list(&mut *target, tables)?;
        let before = self.on_target(target.view())?;
        let writer = self.compare_routes(&mut listed, cancel)?;
        match writer {
            _ if listed.iter().all(|(it, _)| it.differing + it.pending == 0) => {}
            Writer::None => self.on_target(self.merge_listed(&mut *target, before, &mut listed, cancel))?,
            Writer::Subscription(name) => {
                let cause = format!("subscription {name} writes these tables, and a repair would race it");
                return Err(Error::new(ErrorKind::Setup, cause).with_fix(
                    "repair them through that subscription: with its model, or its --name and --state",
                ));
            }
            Writer::Unknown => return Err(is_being_written()),
        }
        Ok(listed.into_iter().map(|(comparison, _)| comparison).collect())
    }

    /// `before` is the target as it was when the comparison began.
    fn merge_listed(
        &self,
        target: &mut dyn Target,
        before: Box<dyn Snapshot>,
        listed: &mut [Listed],
        cancel: &Stop,
    ) -> Result<()> {
        let (mut reports, routes): (Vec<_>, Vec<Route>) =
            listed.iter_mut().filter_map(|(report, route)| Some((report, route.take()?))).unzip();
        let bindings = plan::bind(target, &routes)?;
        let tables: Vec<_> = routes.iter().map(|route| &route.table.name).zip(&bindings).collect();
        let (snapshots, identity) = (self.view_both()?, target.identity().clone());
        let views = self.views(snapshots.each_ref().map(|it| &**it), cancel);
        for (_, route) in reports.iter().zip(&routes).filter(|(report, _)| report.differing > 0) {
            let (subject, earlier) = (Subject::of(route), self.views([views.source, &*before], cancel));
            if subject.target_digest(&earlier)? != subject.target_digest(&views)? {
                return Err(is_being_written().in_table(&route.table.name));
            }
        }
        drop(before);
        let mut merger = Merger::new(target, &routes);
        for at in parents_first(&tables) {
            if reports[at].differing > 0 && routes[at].mapping.ccd.is_none() {
                let lane = Lane { route: &routes[at], binding: &bindings[at] };
                let (blank, has_children) =
                    (self.blank_comparison(tables[at].0, &identity), lane.has_children());
                let mend = Mend::plan(&views, &Subject::of(lane.route), has_children, blank, |_| {})?;
                *reports[at] = Comparison { repaired: true, ..mend.comparison.clone() };
                merger.add(lane, mend, &HashSet::new())?;
            }
        }
        if merger.finish()? { target.commit_rows() } else { Err(stuck()) }
    }

    fn list(&self, target: &mut dyn Target, tables: Tables<'_>) -> Result<Vec<Listed>> {
        let selection = self.project.survey(&self.spec.source)?.selection_at_rest(self.name);
        refusal(&selection.findings)?;
        let (ends, mut findings) = (self.connectors()?, Vec::new());
        let projections = self.projections(&selection, &mut findings);
        if projections.iter().any(Option::is_none) {
            refusal(findings.iter().filter(|finding| finding.sql.is_empty()))?;
        }
        let mut pairs: Vec<_> = self
            .pairs(&selection, target.identity())
            .into_iter()
            .zip(projections.into_iter().flatten())
            .collect();
        pairs.retain(|((_, name), _)| tables.is_none_or(|tables| tables.contains(&name.to_string())));
        let names: Vec<_> = pairs.iter().map(|((_, name), _)| name.clone()).collect();
        let mut listed = Vec::new();
        for (((source, name), projection), table) in
            pairs.into_iter().zip(self.on_target(target.describe(&names))?)
        {
            let (mut comparison, mut findings) =
                (self.blank_comparison(&name, target.identity()), Vec::new());
            let route = table.map(|table| {
                let mapping = Mapping::new(&source.captured, &projection, &table, ends, &mut findings);
                let (record, outline) = (name.to_string(), Default::default());
                Route { source, table, record, projection, outline, mapping, action: Action::Follow }
            });
            comparison.problem = match route {
                Some(_) => findings.into_iter().find(Finding::is_error).map(|finding| finding.problem),
                None => Some("the target has no such table".into()),
            };
            let route = route.filter(|_| comparison.problem.is_none());
            listed.push((comparison, route));
        }
        Ok(listed)
    }
}

fn is_being_written() -> Error {
    Error::new(
        ErrorKind::Setup,
        "the target changed while it was compared, and a repair would race whatever writes it",
    )
    .with_fix("stop that, or replicate the tables with existing = \"repair\"")
}
