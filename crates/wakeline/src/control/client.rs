//! Sending a command to a running process, and waiting until it is done.

use std::fs::File;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use reqwest::{Certificate, Client, ClientBuilder, RequestBuilder, StatusCode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use url::Url;
use wakeline_core::{Error, ErrorKind, Result, Stop};

use super::failure::Failure;
use super::{is_loopback, runtime, socket_path, token};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const PAUSE: Duration = Duration::from_millis(50);
/// A run that has only just been started gets this many pauses to make its socket.
const TRIES: usize = 40;

/// The way to one running process.
pub struct Line {
    client: ClientBuilder,
    address: String,
    token: Option<String>,
    /// Keeps the socket's path valid.
    _folder: Option<File>,
}

/// `None` if no process takes commands in the state folder.
pub fn local(state: &Path, stop: &Stop) -> Result<Option<Line>> {
    for _ in 0..TRIES {
        match socket_path(state).and_then(|socket| UnixStream::connect(&socket.0).map(|_| socket)) {
            Ok((path, folder)) => {
                // No certificate is needed, so the system need not have any.
                let client = Client::builder().unix_socket(path).tls_certs_only([]);
                return Ok(Some(Line {
                    client,
                    address: "http://localhost".into(),
                    token: None,
                    _folder: Some(folder),
                }));
            }
            Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => {
                return Err(Error::new(
                    ErrorKind::Setup,
                    format_args!("cannot reach {}: {error}", state.display()),
                )
                .with_fix("give the command as the user who runs the process"));
            }
            Err(_) => stop.sleep(PAUSE)?,
        }
    }
    Ok(None)
}

/// `authority` is a file of the certificates to trust in place of the system's.
pub fn remote(at: &str, authority: Option<&Path>) -> Result<Line> {
    let usage = |cause: &str, fix: &str| Error::new(ErrorKind::Usage, cause).with_fix(fix);
    let url = Url::parse(at)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https") && url.password().is_none());
    let url =
        url.ok_or_else(|| usage("--at is not an address", "write https://HOST:PORT, without a password"))?;
    let is_loopback = url.host().is_some_and(|host| is_loopback(host.to_owned()));
    let client = if is_loopback { Client::builder().no_proxy() } else { Client::builder() };
    let client = match (url.scheme(), authority) {
        ("http", _) if !is_loopback => {
            return Err(usage("off loopback, the token needs TLS", "write https://"));
        }
        ("http", _) => client.tls_certs_only([]),
        (_, None) => client,
        (_, Some(path)) => {
            let roots = std::fs::read(path).ok().and_then(|pem| Certificate::from_pem_bundle(&pem).ok());
            let unreadable =
                || usage(&format!("cannot read certificates from {}", path.display()), "give a PEM file");
            client.tls_certs_only(roots.filter(|roots| !roots.is_empty()).ok_or_else(unreadable)?)
        }
    };
    let address = url.as_str().trim_end_matches('/').into();
    Ok(Line { client, address, token: Some(token("--at")?), _folder: None })
}

pub fn send<T: DeserializeOwned>(line: Line, route: &str, order: &impl Serialize, stop: &Stop) -> Result<T> {
    exchange(line, stop, |client, address| client.post(format!("{address}{route}")).json(order))
}

/// Each field of `parameters` that is set goes into the query.
pub fn fetch<T: DeserializeOwned>(
    line: Line,
    route: &str,
    parameters: &[serde_json::Value],
    stop: &Stop,
) -> Result<T> {
    let fields =
        parameters.iter().filter_map(|it| it.as_object()).flatten().filter(|(_, value)| !value.is_null());
    let pairs =
        fields.map(|(name, value)| (name, value.as_str().map_or_else(|| value.to_string(), String::from)));
    let query = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
    exchange(line, stop, |client, address| client.get(format!("{address}{route}?{query}")))
}

fn exchange<T: DeserializeOwned>(
    line: Line,
    stop: &Stop,
    request: impl FnOnce(&Client, &str) -> RequestBuilder,
) -> Result<T> {
    let (Line { client, address, token, _folder }, runtime) = (line, runtime()?);
    let exchange = async {
        let client =
            client.connect_timeout(CONNECT_TIMEOUT).redirect(reqwest::redirect::Policy::none()).build()?;
        let response =
            token.iter().fold(request(&client, &address), RequestBuilder::bearer_auth).send().await?;
        let Err(refused) = response.error_for_status_ref() else { return response.json().await.map(Ok) };
        let kind =
            if response.status() == StatusCode::BAD_REQUEST { ErrorKind::Usage } else { ErrorKind::Setup };
        let Failure { error, fix } = response.json().await.map_err(|_| refused)?;
        Ok(Err(fix.into_iter().fold(Error::new(kind, error), Error::with_fix)))
    };
    let interrupted = async {
        while !stop.requested() {
            tokio::time::sleep(PAUSE).await;
        }
    };
    runtime.block_on(async {
        tokio::select! {
            outcome = exchange => outcome.unwrap_or_else(|error| Err(unanswered(&error))),
            () = interrupted => Err(Error::new(ErrorKind::Stopped, "stopped waiting; the process may still carry the command out")),
        }
    })
}

fn unanswered(error: &reqwest::Error) -> Error {
    let causes = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
    let cause = causes.last().map(ToString::to_string).unwrap_or_default();
    Error::new(ErrorKind::Setup, format_args!("the process gave no answer: {cause}")).with_fix(
        "see that it runs; with --at, that its --listen address fits, and that --tls-ca vouches for it",
    )
}
