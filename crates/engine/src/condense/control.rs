//! Commands to running jobs, from any thread.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::mpsc::{Sender, channel};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use serde::{Deserialize, Serialize};
use wakeline_core::{Error, ErrorKind, Result};

use crate::model::{CondenseSpec, Model};
use crate::pause::{hindrance, is_pause};
use crate::project::unknown;

const MOST_WAITING: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum JobCommand {
    /// A cycle.
    Condense,
    /// A cycle, then a file switch.
    Fileswitch,
    /// A cycle, a file switch, and the end of the job.
    Shutcond,
    /// A file switch, and the end of the job.
    Shutdown,
}

/// What a job did between taking a command and finishing it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobReply {
    pub job: String,
    pub closed_files: u64,
    pub closed_records: u64,
    /// The changes that now wait in open files.
    pub open_records: u64,
}

pub struct Request {
    pub command: JobCommand,
    pub reply: Sender<Result<JobReply>>,
}

/// The mailboxes of a model's jobs.
#[derive(Clone)]
pub struct Control(Arc<BTreeMap<String, (CondenseSpec, Mailbox)>>);

#[derive(Default)]
pub struct Mailbox {
    content: Mutex<Content>,
    changed: Condvar,
}

#[derive(Default)]
struct Content {
    requests: Vec<Request>,
    /// `None` until the job has started; then whether it takes commands, or why not.
    state: Option<Result<()>>,
    /// Set for good by a shutdown.
    is_dismissed: bool,
    /// Set while another process runs the job.
    refusal: Option<Error>,
}

impl Control {
    pub(crate) fn new(model: &Model) -> Self {
        let jobs = model.jobs.iter().map(|(name, spec)| (name.clone(), (spec.clone(), Mailbox::default())));
        Self(Arc::new(jobs.collect()))
    }

    pub(crate) fn mailbox(&self, job: &str) -> &Mailbox {
        &self.0[job].1
    }

    /// The name of the job that `service` addresses. It may be left out where there is just one.
    pub fn job(&self, service: Option<&str>) -> Result<&str> {
        let names = || self.0.keys().map(String::as_str);
        let usage = |cause: &str, fix: &str| Err(Error::new(ErrorKind::Usage, cause).with_fix(fix));
        match service {
            _ if self.0.is_empty() => usage("the model has no condense job", "add a [condense.NAME]"),
            Some(wanted) => names()
                .find(|name| self.0[*name].0.answers_to(name, wanted))
                .ok_or_else(|| unknown("condense job", wanted, names())),
            None if self.0.len() == 1 => Ok(names().next().unwrap_or_default()),
            None => usage(
                "the model has several condense jobs",
                &format!("give --service one of: {}", names().collect::<Vec<_>>().join(", ")),
            ),
        }
    }

    /// Returns once the job has done what it is told.
    pub fn command(&self, service: Option<&str>, command: JobCommand) -> Result<JobReply> {
        let job = self.job(service)?;
        let idle = || {
            Error::new(ErrorKind::Setup, format_args!("condense job {job} is not running"))
                .with_fix("start it with `wakeline run`")
        };
        let (mailbox, (reply, replies)) = (self.mailbox(job), channel());
        let mut content = mailbox.content.lock();
        content.refusal.clone().map_or(Ok(()), Err)?;
        // A command may overtake the job's thread as the run starts.
        mailbox.changed.wait_while_for(&mut content, |it| it.state.is_none(), Duration::from_secs(2));
        match content.state.clone() {
            Some(Ok(())) if content.requests.len() >= MOST_WAITING => {
                return Err(Error::new(ErrorKind::Transient, "the job has too many commands waiting"));
            }
            Some(Ok(())) => {
                content.is_dismissed |= command == JobCommand::Shutdown;
                content.requests.push(Request { command, reply });
            }
            // Between two tries the job has no open files.
            Some(Err(error))
                if (error.kind() == ErrorKind::Transient || is_pause(&error))
                    && command == JobCommand::Shutdown =>
            {
                content.is_dismissed = true;
                return Ok(JobReply { job: job.into(), ..JobReply::default() });
            }
            Some(Err(error)) if is_pause(&error) => return Err(hindrance(job)),
            Some(Err(error)) if error.kind() != ErrorKind::Stopped => return Err(error),
            _ => return Err(idle()),
        }
        drop(content);
        mailbox.changed.notify_all();
        replies.recv().unwrap_or_else(|_| {
            let ending = mailbox.content.lock().state.clone().and_then(Result::err);
            match ending.filter(|error| error.kind() != ErrorKind::Stopped) {
                // It broke off a copy or a wait, and has closed nothing.
                None if command == JobCommand::Shutdown => {
                    Ok(JobReply { job: job.into(), ..JobReply::default() })
                }
                ending => Err(ending.unwrap_or_else(idle)),
            }
        })
    }
}

impl Mailbox {
    pub fn refuse(&self, refusal: Option<Error>) {
        self.content.lock().refusal = refusal;
    }

    /// Takes commands while `work` runs. It keeps those that it has begun in the list that it is
    /// given; whatever is unanswered at its end fails with its error.
    pub fn open_for(&self, work: impl FnOnce(&mut Vec<Request>) -> Result<()>) -> Result<()> {
        struct Closing<'a>(&'a Mailbox, Error, Vec<Request>);
        impl Drop for Closing<'_> {
            fn drop(&mut self) {
                let mut content = self.0.content.lock();
                (content.requests, content.state) = (Vec::new(), Some(Err(self.1.clone())));
            }
        }
        self.content.lock().state = Some(Ok(()));
        self.changed.notify_all();
        let mut closing = Closing(self, Error::new(ErrorKind::Stopped, "the job has ended"), Vec::new());
        match self.is_wanted().and_then(|()| work(&mut closing.2)) {
            Err(error) if error.kind() == ErrorKind::Stopped && self.is_wanted().is_err() => Ok(()),
            outcome => outcome.inspect_err(|error| closing.1 = error.clone()),
        }
    }

    /// Has commands wait for the job, which is about to start again.
    pub fn reset(&self) {
        self.content.lock().state = None;
    }

    pub fn is_wanted(&self) -> Result<()> {
        if self.content.lock().is_dismissed {
            Err(Error::new(ErrorKind::Stopped, "shut down"))
        } else {
            Ok(())
        }
    }

    pub fn take(&self) -> Vec<Request> {
        std::mem::take(&mut self.content.lock().requests)
    }

    /// Returns early if a command comes.
    pub fn sleep(&self, time: Duration) {
        self.changed.wait_while_for(&mut self.content.lock(), |content| content.requests.is_empty(), time);
    }
}
