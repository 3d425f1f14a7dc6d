//! A job's loop: cycles, sleep, file switches and commands. Each turn is between two transactions.

use std::time::{Duration, Instant};

use wakeline_core::{ErrorKind, Offset, Result};

use super::control::{JobCommand, JobReply, Request};
use super::read::Cursor;
use super::session::Session;
use crate::status::FlowState;

/// How often a sleeping job looks at the clock, the log's size and the request to stop.
const NAP: Duration = Duration::from_millis(200);
/// The least time between two writes that serve only to let the source forget.
const SAVE_INTERVAL: Duration = Duration::from_secs(10);
const EXPIRY_INTERVAL: Duration = Duration::from_secs(3600);
/// What a standby is left to read again, of the change log and of the source's own. Each takes a second or two.
const TAKEOVER_LOG_BYTES: u64 = 32 << 20;
const TAKEOVER_SOURCE_BYTES: u64 = 128 << 20;

struct Cycles<'a, 's> {
    session: Session<'s>,
    cursor: Cursor,
    /// What the cycle under way must reach.
    goal: Offset,
    /// The commands that wait for that, and what had been closed when the first of them came.
    requests: &'a mut Vec<Request>,
    closed_before: (u64, u64),
    next_expiry: Instant,
}

pub fn run(session: Session<'_>, requests: &mut Vec<Request>, advanced: &mut bool) -> Result<()> {
    let (cursor, goal) = (session.cursor(None)?, barrier(&session)?);
    let mut cycles =
        Cycles { session, cursor, goal, requests, closed_before: (0, 0), next_expiry: Instant::now() };
    let first_offset = cycles.session.offset();
    loop {
        let goes_on = cycles.turn()?;
        *advanced |= cycles.session.unsaved_bytes == 0 && cycles.session.offset() > first_offset;
        if !goes_on {
            return Ok(());
        }
    }
}

/// An offset that contains all that is committed, or all that a run that is meant to end is to deliver.
fn barrier(session: &Session<'_>) -> Result<Offset> {
    session.link.feed.goal.get().copied().map_or_else(|| session.link.barrier(), Ok)
}

impl Cycles<'_, '_> {
    /// Returns whether there is to be another.
    fn turn(&mut self) -> Result<bool> {
        let (job, link) = (self.session.job, self.session.link);
        self.take_commands();
        let stopped = job.project.lets_run(job.name);
        if stopped.is_err() || self.is_asked(JobCommand::Shutdown) {
            self.session.switch()?;
            self.answer(|command| command == JobCommand::Shutdown);
            return stopped.map(|()| false);
        }
        let is_pressed = link.log().bytes() >= self.session.log_limit() / 2;
        let slows_takeover = self.slows_takeover();
        if self.session.schedule.is_asleep() {
            let tail = link.log().tail().position.offset;
            if self.session.schedule.is_time_to_wake(Instant::now())
                || (is_pressed || slows_takeover || self.strains_source()) && tail > self.session.offset()
            {
                self.begin(tail);
            }
        }
        let has_read = !self.session.schedule.is_asleep() && self.read()?;
        let has_goal = !self.session.schedule.is_asleep() && self.session.offset() >= self.goal;
        let has_ended = has_goal && (link.feed.once || self.session.schedule.ends_cycle(Instant::now()));
        let is_last = has_goal && self.is_asked(JobCommand::Shutcond)
            || has_ended && (link.feed.once || job.is_batch());
        let is_level = has_goal || self.session.schedule.is_asleep();
        let unsaved = self.session.unsaved_bytes;
        let eases_takeover = slows_takeover && (is_level && unsaved > 0 || unsaved >= TAKEOVER_LOG_BYTES);
        if is_last
            || eases_takeover
            || has_goal && self.is_asked(JobCommand::Fileswitch)
            || self.is_switch_due(is_pressed)
        {
            self.session.switch()?;
        }
        if is_last || Instant::now() >= self.next_expiry {
            self.session.expire()?;
            self.next_expiry = Instant::now() + EXPIRY_INTERVAL;
        }
        if has_goal {
            self.answer(|_| true);
        }
        if self.session.open.records() == 0 {
            link.report(&self.session.reached);
        }
        if !is_last && !has_read {
            self.wait()?;
        }
        Ok(!is_last)
    }

    fn take_commands(&mut self) {
        let job = self.session.job;
        let new = job.project.control.mailbox(job.name).take();
        if self.requests.is_empty() {
            self.closed_before = self.session.closed;
        }
        let needs_cycle = new.iter().any(|request| request.command != JobCommand::Shutdown);
        self.requests.extend(new);
        if needs_cycle {
            match barrier(&self.session) {
                Ok(goal) => self.begin(goal),
                // The job itself can do without the source, and keeps its open files.
                Err(error) => {
                    let failed = self.requests.extract_if(.., |it| it.command != JobCommand::Shutdown);
                    failed.for_each(|request| drop(request.reply.send(Err(error.clone()))));
                }
            }
        }
    }

    fn begin(&mut self, goal: Offset) {
        self.goal = self.goal.max(goal);
        self.session.schedule.stir(Instant::now());
    }

    fn is_asked(&self, command: JobCommand) -> bool {
        self.requests.iter().any(|request| request.command == command)
    }

    fn answer(&mut self, is_done: impl Fn(JobCommand) -> bool) {
        let Session { job, closed, open, .. } = &self.session;
        for request in self.requests.extract_if(.., |request| is_done(request.command)) {
            let _ = request.reply.send(Ok(JobReply {
                job: job.name.into(),
                closed_files: closed.0 - self.closed_before.0,
                closed_records: closed.1 - self.closed_before.1,
                open_records: open.records(),
            }));
        }
    }

    fn read(&mut self) -> Result<bool> {
        let session = &mut self.session;
        let before = (session.open.records(), session.closed);
        let has_read = session.read(&mut self.cursor)?;
        session.refresh()?;
        if !session.to_copy.is_empty() {
            session.copy_tables(true)?;
            session.switch()?;
            self.cursor = session.cursor(None)?;
        }
        if before != (session.open.records(), session.closed) {
            session.schedule.stir(Instant::now());
        }
        Ok(has_read)
    }

    fn is_switch_due(&mut self, is_pressed: bool) -> bool {
        let session = &mut self.session;
        let (feed, records) = (session.link.feed, session.open.records());
        // It may be another subscriber that fills the log, and then small files would not help.
        let fills_log = is_pressed && session.unsaved_bytes >= session.log_limit() / 8;
        let is_holding = session.unsaved_bytes > 0;
        let may_save = is_holding && session.saved_at.elapsed() >= SAVE_INTERVAL;
        session.schedule.is_time_to_switch(records, Instant::now())
            || fills_log
            || is_holding && is_pressed && feed.health.get().0 == FlowState::Paused
            || may_save && (records == 0 && session.schedule.is_asleep() || self.strains_source())
    }

    /// Past its budget the source forgets what only the state folder would then have.
    fn strains_source(&self) -> bool {
        let feed = self.session.link.feed;
        feed.shared().retention.held_bytes > feed.project.model.servers[&feed.server].source_budget.0 / 2
    }

    /// A new leader reads all since the job's stored place before any subscriber gets something new.
    fn slows_takeover(&mut self) -> bool {
        let session = &mut self.session;
        let (link, written) = (session.link, session.link.feed.shared().retention.written_bytes);
        // It is 0 until the source has been asked.
        if written > 0 {
            let before = session.source_written.replace(written).unwrap_or(written);
            session.source_growth += written.saturating_sub(before);
        }
        link.feed.has_standby()
            && (session.source_growth >= TAKEOVER_SOURCE_BYTES
                || session.unsaved_bytes + link.log().bytes_after(session.offset()) >= TAKEOVER_LOG_BYTES)
    }

    fn wait(&mut self) -> Result<()> {
        let Session { job, link, schedule, .. } = &self.session;
        if schedule.is_asleep() && !link.feed.shared().ended {
            self.cursor.shrink();
            job.project.control.mailbox(job.name).sleep(NAP);
            return Ok(());
        }
        match link.await_more(self.session.offset()) {
            // The next turn closes the files.
            Err(error) if error.kind() == ErrorKind::Stopped => Ok(()),
            // Capture has failed, but what it got until then is sound.
            Err(error) => self.session.switch().and(Err(error)),
            Ok(_) if schedule.is_asleep() => {
                self.begin(link.log().tail().position.offset);
                Ok(())
            }
            Ok(_) => Ok(()),
        }
    }
}
