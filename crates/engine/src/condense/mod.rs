//! A condense job: a subscriber that writes the change log's transactions into files.
//!
//! The job's place is stored in the catalog write that shows a set's files, and the log is released
//! only up to that place. Open files are scratch: after any failure, or the loss of the state
//! folder, they are written again from the place, so no change is missing or doubled.

mod control;
mod cycle;
mod follow;
mod read;
mod schedule;
mod session;

use std::sync::Arc;

use wakeline_condense::{Catalog, Image, Store, name_clash};
use wakeline_core::{CondenseOption, Error, ErrorKind, Finding, RegistrationStatus, Result};

use crate::Project;
use crate::capture::Link;
use crate::document::read_document;
use crate::model::{CondenseSpec, Mode};
use crate::subscriber::{Place, Subscriber, Wish};
use crate::survey::{Selection, Surveyed, find_name};
pub use control::{Control, JobCommand, JobReply};

#[derive(Clone, Copy)]
pub struct Job<'a> {
    project: &'a Project,
    pub name: &'a str,
    pub spec: &'a CondenseSpec,
}

impl Project {
    pub fn jobs(&self) -> impl Iterator<Item = Job<'_>> {
        self.model.jobs.iter().map(|(name, spec)| Job { project: self, name, spec })
    }
}

impl Job<'_> {
    /// The catalog of its files. Changes nothing.
    pub fn catalog(&self) -> Result<Catalog> {
        let mut catalog = Catalog::open(Store::open(&self.spec.location(&self.project.model)?)?)?;
        let owner = std::mem::replace(&mut catalog.progress.job, self.name.into());
        if owner.is_empty() || owner == self.name {
            return Ok(catalog);
        }
        let cause = format!("{} holds the files of another condense job, {owner}", catalog.store.location);
        Err(Error::new(ErrorKind::Setup, cause)
            .with_fix("give this job a place of its own, or that job's name"))
    }

    /// Fails once the job is told to shut down or pause. For waits in which it takes no other command.
    fn is_wanted(&self) -> Result<()> {
        self.project.control.mailbox(self.name).is_wanted().and_then(|()| self.project.lets_run(self.name))
    }

    pub(crate) fn is_batch(&self) -> bool {
        self.spec.mode == Some(Mode::Batch)
    }

    /// What the job needs of its tables, and does not get.
    fn findings(&self, selection: &Selection) -> Vec<Finding> {
        let mut findings = Vec::new();
        for table in condensed(selection) {
            let own = self.table_findings(table).into_iter();
            findings.extend(own.map(|finding| finding.in_table(&table.captured.table.name)));
        }
        if condensed(selection).next().is_none() && !selection.findings.iter().any(Finding::is_error) {
            let problem = format!("condense job {} has no table to write", self.name);
            findings.push(Finding::warning(problem, "give a registration condense = \"part\" or \"full\""));
        }
        findings.extend(self.parameter_findings());
        findings.into_iter().map(|finding| finding.on_server(self.source())).collect()
    }

    fn table_findings(&self, table: &Surveyed) -> Vec<Finding> {
        let layout = &table.captured.layout;
        let mut findings = Vec::from_iter(name_clash(layout).map(|column| {
            let problem = format!("in condense files, column {column} would be confused with another");
            Finding::error(problem, "rename it, or leave it out of the registration's columns")
        }));
        let maps = || self.project.model.extraction_maps.iter().filter(|map| map.registration == table.name);
        for map in maps() {
            for column in map.named_columns().filter(|column| find_name(column, layout.names()).is_none()) {
                let problem =
                    format!("extraction map {} names column {column}, which is not captured", map.name);
                findings.push(Finding::error(problem, "name columns of the registration"));
            }
        }
        let map =
            maps().find(|map| map.needs_before_images()).map(|map| format!("extraction map {}", map.name));
        let job =
            (self.spec.image == Some(Image::BeforeAndAfter)).then(|| format!("condense job {}", self.name));
        match job.or(map) {
            Some(user) if self.spec.image == Some(Image::After) => findings.push(Finding::error(
                format!("{user} needs before images, which condense job {} does not keep", self.name),
                "give the job image = \"ba\" (CAPT_IMAGE=BA)",
            )),
            Some(user) if !table.captured.table.before_images => {
                let problem = format!("{user} needs before images, which the table does not log");
                let sql = table.captured.table.whole_rows_sql.clone();
                findings.push(Finding { sql, ..Finding::error(problem, "have it log whole rows") });
            }
            _ => {}
        }
        findings
    }

    fn parameter_findings(&self) -> Vec<Finding> {
        let remarks = &self.spec.remarks;
        let mut findings = Vec::new();
        if !remarks.without_effect.is_empty() {
            let names = remarks.without_effect.join(", ");
            let problem =
                format!("these parameters of condense job {} have no effect here: {names}", self.name);
            findings.push(Finding::warning(problem, "none is needed; they may be taken out"));
        }
        let kind = self.project.connector(self.source()).map(|connector| connector.traits().tag_kind);
        if let (Some(wanted), Ok(kind)) = (&remarks.kind, kind)
            && !kind.has_code(wanted)
        {
            let problem =
                format!("condense job {} has DB_TYPE={wanted}, which is not this server's kind", self.name);
            findings.push(Finding::error(problem, "correct DB_TYPE or DBID, or give the job a source"));
        }
        findings
    }

    /// Maps whose registration no job takes. Only a model's one source can tell.
    fn stray_maps(&self, selection: &Selection) -> Vec<Finding> {
        let model = &self.project.model;
        let is_taken = |name: &String| condensed(selection).any(|table| table.name == *name);
        let maps = model.extraction_maps.iter().filter(|_| model.jobs.len() == 1);
        let problems = maps.filter_map(|map| match (is_taken(&map.name), is_taken(&map.registration)) {
            (true, _) => Some(format!("extraction map {} hides the generated map of that name", map.name)),
            (_, false) => Some(format!(
                "extraction map {} names {}, which is not condensed",
                map.name, map.registration
            )),
            _ => None,
        });
        let finding = |problem| Finding::error(problem, "see the names that `wakeline registrations` lists");
        problems.map(|problem| finding(problem).on_server(self.source())).collect()
    }
}

fn condensed(selection: &Selection) -> impl Iterator<Item = &Arc<Surveyed>> {
    selection.tables.iter().map(|(table, _)| table).filter(|table| table.condense != CondenseOption::None)
}

fn stored_place(catalog: &Catalog) -> Result<Option<Place>> {
    catalog.progress.place.as_ref().map(|place| read_document(&place.to_string())).transpose()
}

impl Subscriber for Job<'_> {
    fn name(&self) -> &str {
        self.name
    }

    fn source(&self) -> &str {
        self.spec.source()
    }

    fn target(&self) -> &str {
        &self.spec.to
    }

    fn destination(&self) -> String {
        self.spec.location(&self.project.model).map(|location| location.to_string()).unwrap_or_default()
    }

    /// By default, what the model registers on the source, by name or through a subscription. If
    /// that is nothing, every table.
    fn wishes(&self) -> Vec<Wish> {
        let registrations = self.project.model.registrations.iter().filter(|it| it.server == self.source());
        let subscriptions = self.project.all_subscriptions().filter(|it| it.source() == self.source());
        let published =
            self.project.publications().filter(|it| it.source() == self.source()).flat_map(|it| it.wishes());
        let subscribed: Vec<String> =
            subscriptions.flat_map(|it| it.wishes()).chain(published).map(|wish| wish.tables).collect();
        let tables = match &self.spec.tables {
            Some(tables) => tables.clone(),
            None if subscribed.is_empty() && registrations.clone().next().is_none() => vec!["*".into()],
            None => {
                let active = registrations.filter(|it| it.status == RegistrationStatus::Active);
                active.map(|it| it.table.clone()).chain(subscribed).collect()
            }
        };
        tables.into_iter().map(|tables| Wish { tables, map: None }).collect()
    }

    fn source_findings(&self, selection: &Selection) -> Vec<Finding> {
        self.findings(selection)
    }

    fn repeats_cascades(&self) -> bool {
        false
    }

    fn recall(&self) -> Result<Option<Place>> {
        stored_place(&self.catalog()?)
    }

    fn check(&self, selection: &Selection) -> Result<Vec<Finding>> {
        let mut findings = [self.findings(selection), self.stray_maps(selection)].concat();
        let (catalog, connector) = (self.catalog()?, self.project.connector(self.source())?);
        let is_placed =
            stored_place(&catalog)?.is_some_and(|place| place.history == selection.identity.history);
        for table in condensed(selection) {
            let Some(entry) = catalog.tables.get(&table.name) else { continue };
            let cause = if is_placed {
                follow::gap(entry, table, connector)
            } else {
                Some(follow::PLACE_LOST.into())
            };
            let error = cause.and_then(|cause| follow::tolerate(self.spec, &entry.source.name, &cause).err());
            findings.extend(error.map(|error| Finding::from(&error).on_server(self.source())));
        }
        Ok(findings)
    }

    fn run(&self, link: &Link<'_>, advanced: &mut bool) -> Result<()> {
        let is_left_behind = || {
            let place = self.recall().ok().flatten();
            place.is_some_and(|place| link.is_left_behind(place.offset()))
        };
        let outcome = self.project.control.mailbox(self.name).open_for(|requests| {
            loop {
                match cycle::run(session::Session::open(self, link)?, requests, advanced) {
                    // The log has dropped what the job needs. The next session says so, or reloads.
                    Err(error) if error.kind() == ErrorKind::Gap && is_left_behind() => {}
                    outcome => return outcome,
                }
            }
        });
        outcome.map_err(|error| match error.kind() {
            // A batch is meant to end, and its scheduler runs it again.
            ErrorKind::Transient if self.is_batch() => {
                Error::new(ErrorKind::Setup, error.problem()).with_fix(error.fix().unwrap_or("run it again"))
            }
            _ => error,
        })
    }

    fn teardown(&self) -> Result<()> {
        let mut catalog = self.catalog()?;
        if catalog.progress.place.take().is_some() { catalog.save() } else { Ok(()) }
    }
}
