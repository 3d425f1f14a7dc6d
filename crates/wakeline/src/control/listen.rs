//! `--listen`: the network address, its certificate and its token.

use std::fs::File;
use std::io::IsTerminal;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, ToSocketAddrs};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use axum_server::tls_rustls::RustlsConfig;
use wakeline_core::{Error, ErrorKind, Result};

use super::guard::Rules;
use super::{TOKEN_VARIABLE, random_word, runtime, token};
use crate::output;

#[derive(clap::Args, Default)]
pub struct Listen {
    /// Serve the console, metrics and remote commands at PORT on loopback [7878], or at HOST:PORT. Off loopback this needs TLS, and a token in WAKELINE_TOKEN
    #[arg(long, value_name = "ADDR", num_args = 0..=1, default_missing_value = "7878")]
    listen: Option<String>,
    /// The certificate chain for --listen, as PEM
    #[arg(long, value_name = "FILE", requires_all = ["listen", "tls_key"])]
    tls_cert: Option<PathBuf>,
    /// Its private key, as PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
}

/// A network address that is bound, but not yet served.
pub struct Remote {
    pub(super) listener: TcpListener,
    pub(super) tls: Option<RustlsConfig>,
    pub(super) rules: Rules,
}

fn usage(cause: String, fix: &str) -> Error {
    Error::new(ErrorKind::Usage, cause).with_fix(fix)
}

impl Listen {
    pub fn bind(&self) -> Result<Option<Remote>> {
        let Some(text) = &self.listen else { return Ok(None) };
        let address = address(text).ok_or_else(|| {
            usage(format!("{text} is no address"), "write one such as 7878 or 127.0.0.1:7878")
        })?;
        let is_loopback = address.ip().is_loopback();
        let is_made_up = is_loopback && std::env::var_os(TOKEN_VARIABLE).is_none();
        let token = if is_made_up { random_word() } else { token("--listen")? };
        let tls = self.tls()?;
        if tls.is_none() && !is_loopback {
            let cause = format!("{address} is not on loopback, so it needs TLS");
            return Err(usage(cause, "give --tls-cert and --tls-key"));
        }
        let bound = TcpListener::bind(address).and_then(|listener| {
            listener.set_nonblocking(true)?;
            Ok((listener.local_addr()?, listener))
        });
        let (address, listener) = bound.map_err(|error| {
            Error::new(ErrorKind::Setup, format_args!("cannot listen on {address}: {error}"))
                .with_fix("choose another address")
        })?;
        let rules = Rules { token, is_loopback, has_tls: tls.is_some(), pass: random_word() };
        tracing::info!("listening on {}://{address}", rules.scheme());
        // One that was given outlives the process, so it reaches no file or pipe either.
        let shows_token = std::io::stdout().is_terminal() || is_made_up && !prints_to_journal();
        if is_made_up && !shows_token {
            tracing::warn!("the journal gets no token; set {TOKEN_VARIABLE} to use the console and the API");
        }
        output::line(format_args!("console: {}", link(text, address, &rules, shows_token)));
        Ok(Some(Remote { listener, tls, rules }))
    }

    fn tls(&self) -> Result<Option<RustlsConfig>> {
        let Some((chain, key)) = self.tls_cert.as_ref().zip(self.tls_key.as_ref()) else { return Ok(None) };
        runtime()?.block_on(RustlsConfig::from_pem_file(chain, key)).map(Some).map_err(|error| {
            usage(format!("cannot use the certificate and its key: {error}"), "give both as PEM files")
        })
    }
}

/// Others may read systemd's journal. Children inherit its variable, so it names the stream that it means.
fn prints_to_journal() -> bool {
    let output = std::io::stdout().as_fd().try_clone_to_owned().and_then(|it| File::from(it).metadata());
    output.is_ok_and(|it| std::env::var("JOURNAL_STREAM") == Ok(format!("{}:{}", it.dev(), it.ino())))
}

fn address(text: &str) -> Option<SocketAddr> {
    match text.strip_prefix(':').unwrap_or(text).parse::<u16>() {
        Ok(port) => Some((Ipv4Addr::LOCALHOST, port).into()),
        Err(_) => text.to_socket_addrs().ok()?.next(),
    }
}

/// A browser sends no fragment to any server. A certificate is for the name that was `written`.
fn link(written: &str, mut address: SocketAddr, rules: &Rules, shows_token: bool) -> String {
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() {
            Ipv4Addr::LOCALHOST.into()
        } else {
            Ipv6Addr::LOCALHOST.into()
        });
    }
    let name = written.rsplit_once(':').map(|(name, _)| name).filter(|name| !name.is_empty());
    let name = name.filter(|_| rules.has_tls && written.parse::<SocketAddr>().is_err());
    let place = name.map_or(address.to_string(), |name| format!("{name}:{}", address.port()));
    let token: String = url::form_urlencoded::byte_serialize(rules.token.as_bytes()).collect();
    let fragment = if shows_token { format!("#token={token}") } else { String::new() };
    format!("{}://{place}/{fragment}", rules.scheme())
}

#[test]
fn a_port_alone_is_on_loopback() {
    for text in ["7878", ":7878", "127.0.0.1:7878"] {
        assert_eq!(address(text), "127.0.0.1:7878".parse().ok());
    }
    assert_eq!(address("78780"), None);
}
