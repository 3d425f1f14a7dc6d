use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use signal_hook::consts::SIGHUP;
use wakeline_core::{Error, ErrorKind, Finding, Result};
use wakeline_engine::{Project, RunOptions, Venue};

use crate::control::{Hub, Listen, Remote, Server};
use crate::progress::Progress;
use crate::{Context, output};

#[derive(clap::Args)]
pub struct Arguments {
    /// Deliver all that was committed before the start, and exit
    #[arg(long)]
    once: bool,
    /// Run just these subscribers; the change log keeps the others' changes
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    only: Vec<String>,
    #[command(flatten)]
    listen: Listen,
}

pub fn run(context: &Context, Arguments { once, only, listen }: Arguments) -> Result<bool> {
    let (mut project, options, context) = (context.load()?, RunOptions { once, only }, context.clone());
    let hub = Hub::new(Some(context.model.clone()));
    if !once {
        project.allow_reload(&options, move || context.load());
    }
    serve_and_run(&project, &options, false, &hub, listen.bind()?)
}

pub fn check_and_run(project: &Project, options: &RunOptions, fix: bool) -> Result<bool> {
    serve_and_run(project, options, fix, &Hub::new(None), None)
}

/// A first start changes nothing unless all is well. On later ones each flow checks its own part,
/// so that a server that is down holds up no other.
fn serve_and_run(
    project: &Project,
    options: &RunOptions,
    fix: bool,
    hub: &Arc<Hub>,
    remote: Option<Remote>,
) -> Result<bool> {
    let hangup = Arc::new(AtomicBool::new(false));
    if project.may_reload() {
        signal_hook::flag::register(SIGHUP, hangup.clone()).expect("this signal can be handled");
    }
    hub.watch.lock().begin(project.topology(), 0);
    let network = remote.map(|remote| Server::on_network(hub, remote)).transpose()?;
    if fix || !project.has_run() {
        let findings = match project.check(fix) {
            Err(error) if error.kind() == ErrorKind::Stopped && !options.once => return Ok(true),
            findings => findings?,
        };
        findings.iter().for_each(|finding| output::remark(output::finding(finding)));
        // What holds up one flow of the leader must not keep its standby from waiting.
        if findings.iter().any(Finding::is_error) && (options.once || project.leader_elsewhere().is_none()) {
            return Ok(false);
        }
    }
    let (mut successor, mut generation) = (None, 0);
    loop {
        let project = successor.as_ref().unwrap_or(project);
        if network.is_some() {
            project.outlast_failure();
        }
        hub.watch.lock().begin(project.topology(), generation);
        let all_well = serve(project, options, hub, &hangup)?;
        match project.take_successor() {
            None if options.once && project.stop.requested() => {
                return Err(Error::new(ErrorKind::Stopped, "stopped before all was delivered")
                    .with_fix("run it again to go on"));
            }
            None => return Ok(all_well),
            next => (successor, generation) = (next, generation + 1),
        }
        tracing::info!("the flows start again, with the model as it is now");
    }
}

/// Runs one model's flows, and takes commands meanwhile.
fn serve(project: &Project, options: &RunOptions, hub: &Arc<Hub>, hangup: &AtomicBool) -> Result<bool> {
    let (mut progress, mut socket) = (Progress::default(), None);
    let needs_socket = !project.model.jobs.is_empty();
    let open_socket = || {
        Server::in_state_folder(hub, &project.model.state_folder()).inspect_err(|error| {
            if needs_socket { project.stop.request() } else { tracing::warn!("{}", error.problem()) }
        })
    };
    let all_well = std::thread::scope(|threads| {
        let mut attendance = None;
        project.serve(options, &mut |status| {
            hub.watch.lock().observe(status);
            // The first status shows that this process owns the state folder.
            if attendance.is_none() {
                attendance = Some(hub.desk.attend(project, threads));
                socket = (needs_socket || !project.model.subscriptions.is_empty()).then(open_socket);
            }
            if status.running && hangup.swap(false, Ordering::Relaxed) {
                threads.spawn(|| match project.reload(false, Venue::Running) {
                    Ok(report) => report.remarks.iter().for_each(|remark| tracing::warn!("{remark}")),
                    Err(error) => tracing::error!("{error}"),
                });
            }
            progress.show(status, !options.once);
        })
    })?;
    socket.filter(|_| needs_socket).transpose().map(|_| all_well)
}
