//! Finding, before anything is changed, what would fail or do harm.

use std::collections::{BTreeMap, BTreeSet};

use wakeline_core::contract::Source;
use wakeline_core::{ErrorKind, Finding, Result, TableName};
use wakeline_log::Log;

use crate::Project;
use crate::capture::{ANOTHER_HISTORY, resume_point};
use crate::catalog::Catalog;
use crate::survey::Survey;

/// A table of a database, whatever the model calls its server.
type Located = (String, TableName);

impl Project {
    /// All findings, in the order in which their fixes should be carried out. With `fix`, first
    /// runs the statements that the sources' findings offer.
    pub fn check(&self, fix: bool) -> Result<Vec<Finding>> {
        let catalog = Catalog::preview(&self.state())?;
        let mut findings = Vec::new();
        let mut surveys = BTreeMap::new();
        let meshes = self.meshes();
        for mesh in &meshes {
            let server = mesh.servers().into_iter().next().unwrap_or_default();
            let found = reporting(mesh.check(fix), server, &mut findings)?;
            findings.extend(found.into_iter().flatten());
        }
        let is_unborn =
            |server: &str| meshes.iter().any(|it| it.servers().contains(server) && it.is_unborn(server));
        for server in self.sources().into_iter().filter(|server| !is_unborn(server)) {
            let checked = self.check_source(&server, &catalog, fix);
            let Some(survey) = reporting(checked, &server, &mut findings)? else { continue };
            findings.extend_from_slice(&survey.findings);
            for subscriber in self
                .subscribers_of(&server)
                .iter()
                .filter(|it| !meshes.iter().any(|mesh| mesh.has(it.name())))
            {
                let selection = survey.selection(subscriber.name());
                findings.extend_from_slice(&selection.findings);
                let own = reporting(subscriber.check(&selection), subscriber.target(), &mut findings)?;
                findings.extend(own.into_iter().flatten());
            }
            surveys.insert(server, survey);
        }
        for consumer in self.consumers() {
            let found = reporting(consumer.preview(), &consumer.spec.target, &mut findings)?;
            findings.extend(found.into_iter().flat_map(|(found, _)| found));
        }
        findings.extend(self.check_routes(&surveys));
        let mut seen = BTreeSet::new();
        findings.retain(|finding| {
            seen.insert((finding.server.clone(), finding.table.clone(), finding.problem.clone()))
        });
        Ok(findings)
    }

    fn check_source(&self, server: &str, catalog: &Catalog, fix: bool) -> Result<Survey> {
        // A target that cannot be asked gets a finding of its own.
        let capture = self.capture_name(server, catalog).or_else(|_| self.new_capture_name(server))?;
        let mut source = self.open_source(server, &capture)?;
        let look = |source: &mut dyn Source| {
            let mut survey = Survey::take(self, server, source, &[])?;
            survey.check(source).map(|()| survey)
        };
        let mut survey = look(&mut *source)?;
        if fix {
            let subscribers = self.subscribers_of(server);
            let needs = subscribers.iter().flat_map(|it| it.source_findings(&survey.selection(it.name())));
            apply_fixes(&mut *source, &survey.findings.iter().cloned().chain(needs).collect::<Vec<_>>())?;
            survey = look(&mut *source)?;
        }
        if let Some(problem) = self.lost_continuity(server, &capture, &mut *source)? {
            survey.findings.push(Finding::error(problem, self.start_over()).on_server(server));
        }
        Ok(survey)
    }

    /// The gaps that show without opening a stream.
    fn lost_continuity(
        &self,
        server: &str,
        capture: &str,
        source: &mut dyn Source,
    ) -> Result<Option<String>> {
        let oldest = match source.oldest() {
            Err(error) if error.kind() == ErrorKind::Gap => return Ok(Some(error.problem())),
            Err(error) if error.kind() == ErrorKind::Transient => return Ok(None),
            oldest => oldest?,
        };
        let from = match Log::inspect(&self.state().log(server))? {
            Some((origin, _)) if origin.history != source.identity().history => {
                return Ok(Some(ANOTHER_HISTORY.into()));
            }
            Some((_, tail)) => Some(tail.position),
            None => resume_point(self, server, source).ok().and_then(|resumption| resumption.from),
        };
        let Some(from) = from else { return Ok(None) };
        if !self.connector(server)?.traits().installs_capture {
            // Any other fault has a finding of its own.
            let gap = source.prove(&from).err().filter(|error| error.kind() == ErrorKind::Gap);
            return Ok(gap.map(|gap| gap.problem()));
        }
        let is_lost = oldest.is_none_or(|oldest| from.offset < oldest.offset);
        Ok(is_lost.then(|| format!("changes are lost: the slot or change table {capture} is gone, was made again, or has moved past the subscribers")))
    }

    /// Finds tables that two subscriptions would write, and changes that would go round in a circle.
    fn check_routes(&self, surveys: &BTreeMap<String, Survey>) -> Vec<Finding> {
        let mut findings = Vec::new();
        let mut fed_by: BTreeMap<Located, (Located, String, String)> = BTreeMap::new();
        let mut feed = |table: Located, from, server: &str, name: &str| {
            if let Some((_, _, other)) = fed_by.insert(table.clone(), (from, server.into(), name.into())) {
                let finding = Finding::error(
                    format!("subscriptions {other} and {name} both write the table"),
                    "map one of them to another table",
                );
                findings.push(finding.in_table(table.1).on_server(server));
            }
        };
        for subscription in
            self.subscriptions().filter(|it| self.model.subscriptions.len() > 1 && !it.has_given_way())
        {
            let (Some(survey), Ok(target)) =
                (surveys.get(&subscription.spec.source), subscription.open_target())
            else {
                continue;
            };
            let server = &subscription.spec.target;
            for (source, name) in subscription.pairs(&survey.selection(subscription.name), target.identity())
            {
                let from = (survey.identity.place.clone(), source.captured.table.name.clone());
                feed((target.identity().place.clone(), name), from, server, subscription.name);
            }
        }
        for consumer in self.consumers().filter(|_| self.model.subscriptions.len() > 1) {
            let (place, names) = consumer.written().unwrap_or_default();
            for name in names {
                feed((place.clone(), name), Located::default(), &consumer.spec.target, consumer.name);
            }
        }
        for (table, (from, server, _)) in fed_by.iter().filter(|(table, (from, ..))| from != *table) {
            let mut upstream =
                std::iter::successors(Some(from), |from| fed_by.get(from).map(|(from, ..)| from))
                    .take(fed_by.len());
            if upstream.any(|from| from == table) {
                let finding = Finding::error(
                    "the subscriptions lead the table's changes back to it, where they would circle for ever",
                    "replicate it in one direction only",
                );
                findings.push(finding.in_table(&table.1).on_server(server));
            }
        }
        findings
    }
}

/// A fix that fails is reported, and its finding stays.
pub(crate) fn apply_fixes(source: &mut dyn Source, findings: &[Finding]) -> Result<()> {
    let mut tried = BTreeSet::new();
    for finding in findings.iter().filter(|finding| !finding.sql.is_empty() && tried.insert(&finding.sql)) {
        match source.apply_fix(&finding.sql) {
            Ok(()) => tracing::info!("server {}: ran {}", finding.server, finding.sql.join("; ")),
            Err(error) if error.kind() == ErrorKind::Stopped => return Err(error),
            Err(error) => tracing::warn!(
                "server {}: could not run {}: {}",
                finding.server,
                finding.sql.join("; "),
                error.problem()
            ),
        }
    }
    Ok(())
}

/// Turns an error into a finding, so that checking goes on.
fn reporting<T>(outcome: Result<T>, server: &str, findings: &mut Vec<Finding>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() != ErrorKind::Stopped => {
            findings.push(Finding::from(&error).on_server(error.server().unwrap_or(server)));
            Ok(None)
        }
        outcome => outcome.map(Some),
    }
}
