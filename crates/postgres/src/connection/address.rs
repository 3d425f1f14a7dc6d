//! Where and as whom to connect, read as libpq reads it: the URL first, then the `PG*` variables.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use parking_lot::Mutex;
use tokio_postgres::config::ChannelBinding;
use wakeline_core::{Error, ErrorKind, Result};
use wakeline_net::{TlsFiles, number, url_parameters};

use super::password_file;
use super::tls::Tls;

const PARAMETERS: [(&str, &str); 14] = [
    ("host", "PGHOST"),
    ("port", "PGPORT"),
    ("user", "PGUSER"),
    ("password", "PGPASSWORD"),
    ("passfile", "PGPASSFILE"),
    ("dbname", "PGDATABASE"),
    ("options", "PGOPTIONS"),
    ("application_name", "PGAPPNAME"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
];

/// Has no `Debug`, because it holds the password.
pub struct Address {
    /// A name, an IP address, or the folder of a Unix socket.
    pub host: String,
    pub port: u16,
    pub user: String,
    pub password: Option<String>,
    pub database: String,
    pub options: Option<String>,
    pub application_name: String,
    pub connect_timeout: Duration,
    pub channel_binding: ChannelBinding,
    /// `None` where TLS is not to be used.
    pub tls: Option<Tls>,
    /// What each new session shows.
    pub signs: Mutex<Vec<String>>,
    pub roll: wakeline_net::Roll,
}

impl Address {
    pub fn parse(url: &str, environment: &dyn Fn(&str) -> Option<String>) -> Result<Self> {
        let mut given = url_parameters(url, &PARAMETERS.map(|(parameter, _)| parameter)).map_err(invalid)?;
        for (parameter, variable) in PARAMETERS {
            if let Some(value) = environment(variable).filter(|value| !value.is_empty()) {
                given.entry(parameter).or_insert(value);
            }
        }
        let mut take = |parameter: &str| given.remove(parameter);
        let home = PathBuf::from(environment("HOME").unwrap_or_default());
        let host = take("host").unwrap_or_else(|| "localhost".into());
        let port = number("port", take("port")).map_err(invalid)?.unwrap_or(5432);
        let user =
            take("user").or_else(|| whoami::username().ok()).ok_or_else(|| invalid("it names no user"))?;
        let database = take("dbname").unwrap_or_else(|| user.clone());
        let password_file = take("passfile").map_or_else(|| home.join(".pgpass"), PathBuf::from);
        let password = take("password")
            .or_else(|| password_file::look_up(&password_file, &host, port, &database, &user));
        let mut file = |parameter, default| {
            take(parameter)
                .map(PathBuf::from)
                .or(Some(home.join(".postgresql").join(default)).filter(|path| path.exists()))
        };
        let files = TlsFiles {
            roots: file("sslrootcert", "root.crt"),
            certificate: file("sslcert", "postgresql.crt"),
            key: file("sslkey", "postgresql.key"),
        };
        let tls = Tls::new(take("sslmode").as_deref(), &files)?.filter(|_| !host.starts_with('/'));
        let channel_binding = match take("channel_binding").as_deref() {
            Some("disable") => ChannelBinding::Disable,
            Some("prefer") | None => ChannelBinding::Prefer,
            Some("require") => ChannelBinding::Require,
            Some(_) => return Err(invalid("channel_binding must be disable, prefer or require")),
        };
        let seconds = number("connect_timeout", take("connect_timeout"))
            .map_err(invalid)?
            .filter(|&seconds| seconds > 0);
        Ok(Self {
            options: take("options"),
            application_name: take("application_name").unwrap_or_else(|| "wakeline".into()),
            connect_timeout: Duration::from_secs(seconds.unwrap_or(15).into()),
            host,
            port,
            user,
            password,
            database,
            channel_binding,
            tls,
            signs: Mutex::default(),
            roll: Default::default(),
        })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (open, close) = if self.host.contains(':') { ("[", "]") } else { ("", "") };
        write!(f, "postgres://{open}{}{close}:{}/{}", self.host, self.port, self.database)
    }
}

fn invalid(cause: impl fmt::Display) -> Error {
    Error::new(ErrorKind::Usage, format_args!("the PostgreSQL URL is not valid: {cause}")).with_fix(
        "write postgres://USER:PASSWORD@HOST:PORT/DATABASE with one host, and percent-encode / ? # % in the password",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(url: &str, variables: &[(&str, &str)]) -> Result<Address> {
        Address::parse(url, &|name| {
            variables.iter().find(|pair| pair.0 == name).map(|pair| pair.1.to_owned())
        })
    }

    #[test]
    fn the_url_wins_over_variables() {
        let variables =
            [("PGHOST", "other"), ("PGPORT", "6000"), ("PGPASSWORD", "no"), ("PGDATABASE", "shop")];
        let address = parse("postgresql://app:p%2Fw@d+@[::1]", &variables).unwrap();
        assert_eq!(address.to_string(), "postgres://[::1]:6000/shop");
        assert_eq!(address.password.as_deref(), Some("p/w@d+"));
    }

    #[test]
    fn sockets_are_named_both_ways() {
        for url in ["postgres://app@/shop?host=/run/pg", "postgres://app@%2Frun%2Fpg/shop"] {
            let address = parse(url, &[]).unwrap();
            assert_eq!(
                (address.host.as_str(), address.user.as_str(), address.tls.is_none()),
                ("/run/pg", "app", true)
            );
        }
    }

    #[test]
    fn a_misread_password_is_never_shown() {
        for password in ["sec/ret", "12/secret", "12?secret", "12#secret", "secret%ff"] {
            let error = parse(&format!("postgres://app:{password}@db/shop"), &[]).err().unwrap();
            assert!(!error.to_string().contains("sec"), "{error}");
        }
    }
}
