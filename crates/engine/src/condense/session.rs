//! A job from opening its catalog to its end or first error, and what it makes durable.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Instant;

use wakeline_condense::{Catalog, Image, OpenSet, Options};
use wakeline_core::{Micros, Offset, Result, Sequence, TableName};
use wakeline_log::Checkpoint;

use super::schedule::Schedule;
use super::{Job, follow, stored_place};
use crate::capture::Link;
use crate::survey::Survey;

/// What all of a process's jobs hold of their open files, between them.
const MEMORY: usize = 32 << 20;
const LEAST_MEMORY: usize = 4 << 20;

pub struct Session<'a> {
    pub job: &'a Job<'a>,
    pub link: &'a Link<'a>,
    pub catalog: Catalog,
    pub open: OpenSet,
    pub schedule: Schedule,
    /// The source's tables as the routes know them.
    pub survey: Arc<Survey>,
    pub routes: HashMap<TableName, Route>,
    /// The tables that need a copy, each with the gap that calls for it, if any. Nothing is
    /// published while there is one, so readers never see a table that is known to be wrong.
    pub to_copy: BTreeMap<TableName, Option<String>>,
    /// The last commit that the open files hold.
    pub reached: Checkpoint,
    /// How much of the log has been read since the place was last stored, and when that was.
    pub unsaved_bytes: u64,
    pub saved_at: Instant,
    /// How much the source's own log has grown since then, and its size at the last look.
    pub source_growth: u64,
    pub source_written: Option<u64>,
    /// The files and records closed so far.
    pub closed: (u64, u64),
}

pub struct Route {
    /// The registration's name.
    pub name: String,
    /// Its place among the tables in the status, unless the source no longer has it.
    pub shown: Option<usize>,
    /// Set until its first copy, which holds all that the log has of it until then.
    pub is_new: bool,
}

impl<'a> Session<'a> {
    pub fn open(job: &'a Job<'a>, link: &'a Link<'a>) -> Result<Self> {
        let survey = link.survey_while(false, &|| job.is_wanted())?;
        job.parameter_findings().iter().for_each(|finding| tracing::warn!("{}", finding.problem));
        let (project, log, mut catalog) = (job.project, link.log(), job.catalog()?);
        if link.feed.has_rival() {
            catalog = catalog.fence(Micros::now())?;
        }
        catalog.sweep(Micros::now())?;
        let place = stored_place(&catalog)?.filter(|place| link.goes_on_from(place));
        place.iter().try_for_each(|place| link.check_not_ahead(&place.checkpoint))?;
        let options = Options {
            allows_key_change: job.spec.allow_key_change.unwrap_or(false),
            before_images: job.spec.image != Some(Image::After),
            memory: (MEMORY / project.model.jobs.len()).max(LEAST_MEMORY),
        };
        let codec = project.connector(&survey.server)?.codec();
        let mut session = Self {
            job,
            link,
            open: OpenSet::new(&project.state().0, codec, options, catalog.progress.token)?,
            catalog,
            schedule: Schedule::new(job.spec, Instant::now()),
            survey,
            routes: HashMap::new(),
            to_copy: BTreeMap::new(),
            reached: place
                .as_ref()
                .map_or_else(|| first_place(link), |place| Ok(place.checkpoint.clone()))?,
            unsaved_bytes: 0,
            saved_at: Instant::now(),
            source_growth: 0,
            source_written: None,
            closed: (0, 0),
        };
        let is_lost = place.is_none() && !session.catalog.tables.is_empty();
        if is_lost {
            link.detach()?;
        }
        session.follow(is_lost.then_some(follow::PLACE_LOST))?;
        match place {
            Some(_) => link.release(session.offset())?,
            None => link.hold_everything()?,
        }
        let sequence = session.reached.sequence;
        session.open.pass(sequence.max(Sequence { epoch: log.origin().epoch, counter: 0 }));
        session.copy_tables(place.is_some())?;
        session.switch()?;
        Ok(session)
    }

    pub fn offset(&self) -> Offset {
        self.reached.position.offset
    }

    /// Publishes the open files, if there are any, with the place that they reach.
    pub fn switch(&mut self) -> Result<()> {
        assert!(self.to_copy.is_empty(), "a table that needs a copy is never published");
        self.link.confirm_lead()?;
        let place = self.link.place(self.reached.clone());
        self.catalog.progress.place = Some(serde_json::to_value(place).expect("a place is plain data"));
        let prefix = self.job.spec.prefix.as_ref().filter(|it| !it.is_empty());
        let prefix = prefix.map_or(String::new(), |prefix| format!("{prefix}."));
        let files = self.catalog.publish(&mut self.open, &prefix, Micros::now())?;
        self.closed.0 += files.len() as u64;
        self.closed.1 += files.iter().map(|file| file.records).sum::<u64>();
        (self.unsaved_bytes, self.saved_at, self.source_growth) = (0, Instant::now(), 0);
        if !files.is_empty() {
            self.schedule.switched(self.saved_at);
        }
        self.link.report(&self.reached);
        self.link.release(self.offset())
    }

    pub fn expire(&mut self) -> Result<()> {
        let Some(retention) = self.job.spec.retention else { return Ok(()) };
        let now = Micros::now();
        let count = self.catalog.expire(Micros(now.0 - retention.0.as_micros() as i64), now)?;
        if count > 0 {
            tracing::info!(
                "{}: deleted {count} of its files, which were past their retention",
                self.job.name
            );
        }
        Ok(())
    }
}

/// A new job takes all that was captured since it joined the model, but not what the log holds from before.
fn first_place(link: &Link<'_>) -> Result<Checkpoint> {
    let (log, feed) = (link.log(), link.feed);
    let joined = feed.catalog.joined(&feed.server, link.name(), &log.tail().position)?;
    let position = std::cmp::max_by_key(joined, log.start(), |position| position.offset);
    Ok(Checkpoint {
        sequence: Sequence { epoch: log.origin().epoch, counter: 0 },
        position,
        time: Micros::now(),
    })
}
