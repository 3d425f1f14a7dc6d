//! Finding the process that a command is meant for.

use std::path::PathBuf;

use serde::de::DeserializeOwned;
use serde_json::json;
use wakeline_core::{Error, ErrorKind, Result, Stop};
use wakeline_engine::status::Status;
use wakeline_engine::{JobCommand, JobReply, Order, Project, Venue};

use super::client::{self, Line, fetch, send};
use super::desk::Scene;
use super::lists::{CollisionOrder, CollisionReport, Collisions, List, Recent};
use super::page::{Page, Paging};
use super::{JOB_COMMANDS, JobOrder, ORDERS, STATUS};
use crate::Context;

#[derive(clap::Args, Default)]
pub struct Reach {
    /// The --listen address of a run on another machine. Needs its token in WAKELINE_TOKEN
    #[arg(long, value_name = "URL")]
    at: Option<String>,
    /// The certificates that vouch for --at, as PEM [default: the system's]
    #[arg(long, value_name = "FILE", requires = "at")]
    tls_ca: Option<PathBuf>,
}

impl Reach {
    fn remote(&self) -> Result<Option<Line>> {
        self.at.as_ref().map(|at| client::remote(at, self.tls_ca.as_deref())).transpose()
    }

    pub fn is_remote(&self) -> bool {
        self.at.is_some()
    }

    /// `None` without `--at`.
    pub fn status(&self, context: &Context) -> Result<Option<Status>> {
        self.remote()?.map(|line| fetch(line, STATUS, &[], &context.stop)).transpose()
    }

    /// Without `--at`, this process reads the list itself.
    pub fn list<L: List>(
        &self,
        context: &Context,
        list: &L,
        paging: &Paging,
        open: impl FnOnce() -> Result<Project>,
    ) -> Result<Page<L::Item>> {
        if let Some(line) = self.remote()? {
            return fetch(line, L::ROUTE, &[json!(list), json!(paging)], &context.stop);
        }
        let (project, recent) = (&open()?, &Recent::default());
        list.page(paging, &Scene { project, venue: Venue::Alone, cancel: &context.stop, recent })
    }

    pub fn review(
        &self,
        context: &Context,
        order: &CollisionOrder,
        open: impl FnOnce() -> Result<Project>,
    ) -> Result<CollisionReport> {
        match self.remote()? {
            Some(line) => send(line, Collisions::ROUTE, order, &context.stop),
            None => order.carry_out(&open()?),
        }
    }

    /// Has the running process carry an order out, or this one if none runs. `open` is not needed with `--at`.
    pub fn give<T: DeserializeOwned>(
        &self,
        context: &Context,
        order: &Order,
        open: impl FnOnce() -> Result<Project>,
    ) -> Result<T> {
        if let Some(line) = self.remote()? {
            return send(line, ORDERS, order, &context.stop);
        }
        let project = open()?;
        if project.is_running()
            && let Some(line) = client::local(&project.model.state_folder(), &context.stop)?
        {
            let only_reads = matches!(order, Order::Verify { catch_up: false, .. });
            match send(line, ORDERS, order, &context.stop) {
                // The process has ended meanwhile.
                Err(_) if only_reads && !project.is_running() => context.stop.check()?,
                answer => return answer,
            }
        }
        let answer = project.carry_out(order, Venue::Alone, &Stop::default())?;
        Ok(serde_json::from_value(answer).expect("each order has its kind of answer"))
    }

    pub fn command_job(
        &self,
        context: &Context,
        service: Option<&str>,
        command: JobCommand,
    ) -> Result<JobReply> {
        let order = |service: Option<&str>| JobOrder { command, service: service.map(String::from) };
        if let Some(line) = self.remote()? {
            return send(line, JOB_COMMANDS, &order(service), &context.stop);
        }
        let project = context.load()?;
        let (job, state) = (project.control.job(service)?, project.model.state_folder());
        let line = client::local(&state, &context.stop)?.ok_or_else(|| {
            let cause = format!("no condense job is running with the state folder {}", state.display());
            Error::new(ErrorKind::Setup, cause)
                .with_fix("start it with `wakeline run`, or reach one on another machine with --at")
        })?;
        send(line, JOB_COMMANDS, &order(Some(job)), &context.stop)
    }
}
