//! Where and as whom to connect. The parameters are named as the `mysql` client names its options.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use parking_lot::Mutex;
use wakeline_core::{Error, ErrorKind, Result};
use wakeline_net::{TlsFiles, TlsMode, TlsSetup, TlsWords, number, url_parameters};

const PARAMETERS: [&str; 11] = [
    "host",
    "port",
    "user",
    "password",
    "dbname",
    "socket",
    "connect-timeout",
    "ssl-mode",
    "ssl-ca",
    "ssl-cert",
    "ssl-key",
];

pub const TLS: TlsWords = TlsWords {
    mode: "ssl-mode",
    modes: &[
        ("DISABLED", TlsMode::Disabled),
        ("PREFERRED", TlsMode::Preferred),
        ("REQUIRED", TlsMode::Required),
        ("VERIFY_CA", TlsMode::VerifyChain),
        ("VERIFY_IDENTITY", TlsMode::VerifyName),
    ],
    roots: "ssl-ca",
    certificate: "ssl-cert",
    key: "ssl-key",
};

/// Has no `Debug`, because it holds the password.
pub struct Address {
    pub host: String,
    pub port: u16,
    /// The path of a Unix socket, which takes the place of host and port.
    pub socket: Option<String>,
    pub user: String,
    pub password: String,
    pub database: String,
    pub connect_timeout: Duration,
    /// `None` where TLS is not to be used.
    pub tls: Option<TlsSetup>,
    /// What each new session shows.
    pub signs: Mutex<Vec<String>>,
    pub roll: wakeline_net::Roll,
}

impl Address {
    pub fn parse(url: &str, default_password: Option<String>) -> Result<Self> {
        let mut given = url_parameters(url, &PARAMETERS).map_err(invalid)?;
        let mut take = |parameter: &str| given.remove(parameter);
        let mut file = |parameter| take(parameter).map(PathBuf::from);
        let files =
            TlsFiles { roots: file(TLS.roots), certificate: file(TLS.certificate), key: file(TLS.key) };
        let mode = take(TLS.mode).map(|mode| mode.to_ascii_uppercase().replace('-', "_"));
        let names_files = files.roots.is_some() || files.certificate.is_some();
        let default = if names_files { TlsMode::Required } else { TlsMode::Preferred };
        let socket = take("socket");
        let seconds = number("connect-timeout", take("connect-timeout")).map_err(invalid)?;
        Ok(Self {
            host: take("host").unwrap_or_else(|| "localhost".into()),
            port: number("port", take("port")).map_err(invalid)?.unwrap_or(3306),
            user: take("user").ok_or_else(|| invalid("it names no user"))?,
            password: take("password").or(default_password).unwrap_or_default(),
            database: take("dbname").ok_or_else(|| invalid("it names no database"))?,
            connect_timeout: Duration::from_secs(seconds.filter(|&seconds| seconds > 0).unwrap_or(15).into()),
            tls: TLS.set_up(mode.as_deref(), default, &files)?.filter(|_| socket.is_none()),
            socket,
            signs: Mutex::default(),
            roll: Default::default(),
        })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port, database, .. } = self;
        match &self.socket {
            Some(socket) => write!(f, "mysql://localhost/{database}?socket={socket}"),
            None if host.contains(':') => write!(f, "mysql://[{host}]:{port}/{database}"),
            None => write!(f, "mysql://{host}:{port}/{database}"),
        }
    }
}

fn invalid(cause: impl fmt::Display) -> Error {
    Error::new(ErrorKind::Usage, format_args!("the MySQL URL is not valid: {cause}")).with_fix(
        "write mysql://USER:PASSWORD@HOST:PORT/DATABASE, and percent-encode / ? # % in the password",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_schemes_name_one_place_without_the_password() {
        let address = Address::parse("mariadb://app:p%2Fw@d@[::1]/shop", Some("other".into())).unwrap();
        assert_eq!(
            (address.to_string().as_str(), address.password.as_str()),
            ("mysql://[::1]:3306/shop", "p/w@d")
        );
        assert!(address.tls.is_some_and(|tls| !tls.required));
        let local = Address::parse("mysql://app@/shop?socket=/run/my.sock", Some("other".into())).unwrap();
        assert_eq!(local.to_string(), "mysql://localhost/shop?socket=/run/my.sock");
        assert!(local.tls.is_none() && local.password == "other");
    }

    #[test]
    fn bad_urls_are_refused_without_being_shown() {
        for (url, cause) in [
            ("mysql://app:secret@db", "no database"),
            ("mysql://app:12?secret@db/shop", "a parameter"),
            ("mysql://app:secret@db/shop?ssl-mode=yes", "VERIFY_IDENTITY"),
            ("mysql://app:secret@db/shop?ssl-mode=verify_ca", "your own root"),
        ] {
            let error = Address::parse(url, None).err().unwrap().to_string();
            assert!(error.contains(cause) && !error.contains("secret"), "{error}");
        }
    }
}
