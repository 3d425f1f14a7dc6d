//! The API through which commands, the console and Prometheus reach a running process.
//!
//! The same routes are served on a socket in the state folder, which only its user can reach, and
//! with `--listen` on a network address, which asks for a token.

mod client;
mod desk;
mod draft;
mod failure;
mod guard;
mod listen;
pub mod lists;
mod page;
mod reach;
mod request;
mod routes;
mod secrets;
mod server;
mod watch;

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use url::Host;
use wakeline_core::{Error, ErrorKind, Result};
use wakeline_engine::JobCommand;

pub use listen::{Listen, Remote};
pub use page::Paging;
pub use reach::Reach;
pub use routes::Hub;
pub use server::Server;

const JOB_COMMANDS: &str = "/api/v1/condense";
/// Takes an [`Order`](wakeline_engine::Order).
const ORDERS: &str = "/api/v1/orders";
const STATUS: &str = "/api/v1/status";
/// How long answers that are on their way may hold up a reload, or the end of the process.
const GRACE: Duration = Duration::from_secs(2);
const TOKEN_VARIABLE: &str = "WAKELINE_TOKEN";
const SHORTEST_TOKEN: usize = 16;
const SOCKET_FOLDER: &str = "control";
/// Of the systems' limits on a socket's path, the lowest.
const LONGEST_SOCKET_PATH: usize = 103;

#[derive(Serialize, Deserialize)]
struct JobOrder {
    command: JobCommand,
    service: Option<String>,
}

/// 128 bits that nobody can guess.
fn random_word() -> String {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).expect("the system has random numbers");
    format!("{:032x}", u128::from_le_bytes(bytes))
}

fn is_loopback(host: Host) -> bool {
    match host {
        Host::Ipv4(address) => address.is_loopback(),
        Host::Ipv6(address) => address.is_loopback(),
        Host::Domain(name) => name == "localhost",
    }
}

/// The token comes from the environment, since a command line is open to every user.
fn token(option: &str) -> Result<String> {
    let is_good =
        |token: &String| token.len() >= SHORTEST_TOKEN && token.bytes().all(|it| it.is_ascii_graphic());
    std::env::var(TOKEN_VARIABLE).ok().filter(is_good).ok_or_else(|| {
        Error::new(ErrorKind::Usage, format_args!("{option} needs a token")).with_fix(format_args!(
            "set {TOKEN_VARIABLE}, on both machines, to the same {SHORTEST_TOKEN} or more random letters and digits"
        ))
    })
}

/// The path of a state folder's socket, which holds for as long as the file is open.
fn socket_path(state: &Path) -> io::Result<(PathBuf, File)> {
    let folder = state.join(SOCKET_FOLDER);
    let (path, handle) = (folder.join("socket"), File::open(&folder)?);
    let short = || format!("/proc/self/fd/{}/socket", handle.as_raw_fd()).into();
    Ok((if path.as_os_str().len() <= LONGEST_SOCKET_PATH { path } else { short() }, handle))
}

fn runtime() -> Result<tokio::runtime::Runtime> {
    wakeline_condense::prepare_tls();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.map_err(|error| Error::new(ErrorKind::Setup, error))
}
