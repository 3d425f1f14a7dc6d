//! Looking whether the source is being written, and delivering all that it has.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use wakeline_core::contract::Handover;
use wakeline_core::{Offset, Result, TableName};
use wakeline_log::{Batch, Checkpoint, Entry, Limit as BatchLimit, Log};

use super::drawn::Tally;
use super::limit::Limit;
use super::mark::Stage;
use super::{meanwhile, refuse};
use crate::subscription::Subscription;
use crate::subscription::apply::{Applier, Halt};
use crate::subscription::desk::Turn;
use crate::subscription::plan::Route;
use crate::subscription::session::Session;
use crate::survey::Survey;

/// For how long nothing may be written before writes count as stopped, unless the timeout is short.
const QUIET: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_millis(200);
const BATCH: BatchLimit = BatchLimit { bytes: 1 << 20, changes: 8 << 10 };

/// What the change log holds after an offset.
pub struct Scanned {
    /// The last commit before any write.
    pub passed: Option<Checkpoint>,
    pub written: Option<TableName>,
    /// The tables with interruptions that may be the work of `own`.
    pub interrupted: BTreeSet<TableName>,
}

/// Reads up to the first change to one of `tables` that was not made by the capture `own`.
///
/// An interruption stands for changes that the log lacks, unless there is an `own`: the DDL that
/// it follows can cause one too, and carries no origin.
pub fn scan(log: &Log, after: Offset, tables: &BTreeSet<TableName>, own: Option<&str>) -> Result<Scanned> {
    let (end, mut reader, mut batch) = (log.tail().position.offset, log.reader(after)?, Batch::default());
    let (mut passed, mut is_own, mut interrupted) = (None::<Checkpoint>, false, BTreeSet::new());
    while passed.as_ref().is_none_or(|it| it.position.offset < end) && reader.read(&mut batch, BATCH)? {
        for entry in batch.entries() {
            let written = match entry? {
                Entry::Context(context) => {
                    is_own = Some(context.origin) == own;
                    None
                }
                _ if is_own => None,
                Entry::Change(registration, _) => tables.get(&registration.table),
                Entry::Truncate(registrations) => registrations.iter().find_map(|it| tables.get(&it.table)),
                Entry::Interruption(registration, _) if own.is_none() => tables.get(&registration.table),
                Entry::Interruption(registration, _) => {
                    interrupted.extend(tables.get(&registration.table).cloned());
                    None
                }
                Entry::Commit { .. } => None,
            };
            if written.is_some() {
                return Ok(Scanned { passed, written: written.cloned(), interrupted });
            }
        }
        passed = batch.end().cloned().or(passed);
    }
    Ok(Scanned { passed, written: None, interrupted })
}

/// The subscription at a look.
#[derive(Clone, Copy)]
struct Sight {
    offset: Offset,
    session: u64,
}

struct Looked {
    sight: Sight,
    routes: Vec<Route>,
    /// What has happened since the look before.
    change: Option<String>,
}

pub struct Watch<'a> {
    subscription: &'a Subscription<'a>,
    limit: &'a Limit,
    /// Held by the subscription's thread from its last look at the limit until it has committed.
    deciding: Arc<Mutex<()>>,
    source: Box<dyn Handover>,
    tally: Tally<'a>,
    last: Option<Sight>,
    routes: Vec<Route>,
}

impl Drop for Watch<'_> {
    fn drop(&mut self) {
        *self.subscription.desk().cutover.watched.lock() = None;
    }
}

impl<'a> Watch<'a> {
    pub fn new(
        subscription: &'a Subscription<'a>,
        limit: &'a Limit,
        deciding: Arc<Mutex<()>>,
    ) -> Result<Self> {
        let source = subscription.open_handover(&subscription.spec.source, &limit.stop)?;
        let tally = Tally::new(subscription, &limit.stop)?;
        Ok(Self { subscription, limit, deciding, source, tally, last: None, routes: Vec::new() })
    }

    pub fn drain(&mut self) -> Result<()> {
        self.limit.awaits(format!("{} has not caught up", self.subscription.name));
        self.look(None).map(drop)
    }

    /// Returns the routes, once two looks that lie apart have found nothing between them.
    pub fn await_quiet(&mut self) -> Result<Vec<Route>> {
        self.limit.awaits("that was too short to see whether writes have stopped");
        self.tally.read(&self.routes)?;
        loop {
            self.limit.stop.sleep(QUIET.min(self.limit.timeout / 4))?;
            // While changes flow anyway, the application is spared the locks that finding its writers may take.
            let change = match self.look(None)? {
                None => self.await_writers().and_then(|()| self.look(None))?,
                change => change,
            };
            match change.or(self.tally.read(&self.routes)?) {
                Some(change) => self.limit.awaits(format!("writes have not stopped: {change}")),
                None => return Ok(self.routes.clone()),
            }
        }
    }

    /// Fails if the source has changed since the last look. If not, the subscription enters `stage`.
    pub fn look_again(&mut self, stage: Option<Stage>) -> Result<()> {
        self.await_writers()?;
        self.limit.awaits(format!("{} has not caught up", self.subscription.name));
        let drawn = self.tally.read(&self.routes)?;
        let change = self.look(stage.filter(|_| drawn.is_none()))?.or(drawn);
        change.map_or(Ok(()), |change| Err(meanwhile(change, "; replication goes on meanwhile")))
    }

    fn await_writers(&mut self) -> Result<()> {
        let tables: Vec<_> =
            self.routes.iter().map(|route| route.source.captured.table.name.clone()).collect();
        self.subscription.await_writers(&mut *self.source, &tables, self.limit)
    }

    /// Delivers up to a barrier, and says what has changed since the last look.
    fn look(&mut self, stage: Option<Stage>) -> Result<Option<String>> {
        let (last, stop) = (self.last, &self.limit.stop);
        let barrier = self.subscription.call(stop, |session| take_barrier(session).map(Turn::Done))?;
        let looked = loop {
            let (given_up, deciding) = (stop.clone(), self.deciding.clone());
            let step = move |session: &mut Session<'_>| {
                if let Some(halt) = apply_logged(session, barrier)? {
                    return Ok(Turn::Halted(halt));
                } else if session.offset() < barrier {
                    return Ok(Turn::Done(None));
                }
                let looked = inspect(session, last)?;
                let Some(stage) = stage.filter(|_| looked.change.is_none()) else {
                    return Ok(Turn::Done(Some(looked)));
                };
                let _deciding = deciding.lock();
                given_up.check()?;
                session.ledger.cutover.stage = stage;
                session.commit_durably().map(|()| Turn::Replan(Some(looked)))
            };
            if let Some(looked) = self.subscription.call(stop, step)? {
                break looked;
            }
        };
        *self.subscription.desk().cutover.watched.lock() = Some(looked.sight.offset);
        (self.last, self.routes) = (Some(looked.sight), looked.routes);
        Ok(looked.change)
    }
}

impl Subscription<'_> {
    pub(super) fn open_handover(
        &self,
        server: &str,
        stop: &wakeline_core::Stop,
    ) -> Result<Box<dyn Handover>> {
        self.project.connector(server)?.handover(stop).map_err(|error| error.on_server(server))
    }

    pub(super) fn await_writers(
        &self,
        source: &mut dyn Handover,
        tables: &[TableName],
        limit: &Limit,
    ) -> Result<()> {
        while let Some(writer) = source.open_writer(tables).map_err(|it| it.on_server(&self.spec.source))? {
            limit.awaits(format!("writes have not stopped: {writer}"));
            limit.stop.sleep(RETRY)?;
        }
        Ok(())
    }
}

/// Capture learns of some DDL only from its next survey, which cannot wait here.
fn take_barrier(session: &Session<'_>) -> Result<Offset> {
    let (link, project, known) = (session.link, session.subscription.project, &session.survey);
    let (mut source, earlier) = (link.open_source()?, Vec::from_iter(known.tables.keys().cloned()));
    let on_source = |error: wakeline_core::Error| error.on_server(&known.server);
    let now = Survey::take(project, &known.server, &mut *source, &earlier).map_err(on_source)?;
    if !known.holds_for(&now.with_findings_of(known), project.connector(&known.server)?) {
        link.survey(true)?;
    }
    source.barrier().map_err(on_source)
}

/// Applies what the change log holds, after a short wait if that ends before `barrier`.
fn apply_logged(session: &mut Session<'_>, barrier: Offset) -> Result<Option<Halt>> {
    let link = session.link;
    let logged = link.log().tail().position.offset;
    if logged < barrier && session.offset() >= logged {
        link.await_more(logged)?;
    }
    let halt = Applier::new(session, Some(link.log().tail()))?.run(&mut false)?;
    Ok(Some(halt).filter(|halt| !matches!(halt, Halt::Done)))
}

/// Fails if the target is known to lack anything.
fn inspect(session: &Session<'_>, last: Option<Sight>) -> Result<Looked> {
    let Session { subscription, link, ledger, routes, .. } = session;
    if let Some(trouble) = link.trouble() {
        return Err(refuse(trouble, "see to that first, and give the command again"));
    }
    let is_degraded =
        |route: &&Route| ledger.table(&route.record).is_some_and(|record| record.quarantined > 0);
    if let Some(route) = routes.iter().find(is_degraded) {
        let fix = "settle them with `wakeline quarantine retry` or `drop`, and give the command again";
        return Err(refuse("some of its changes are in quarantine", fix).in_table(&route.table.name));
    }
    let sight = Sight { offset: session.offset(), session: subscription.desk().session() };
    let tables = routes.iter().map(|route| route.source.captured.table.name.clone()).collect();
    let change = match last {
        None => None,
        Some(last) if last.session != sight.session || last.offset < link.log().start().offset => {
            Some(format!("tables were changed, or {} had to start again", subscription.name))
        }
        Some(last) => {
            scan(link.log(), last.offset, &tables, None)?.written.map(|it| format!("table {it} was written"))
        }
    };
    Ok(Looked { sight, routes: routes.clone(), change })
}
