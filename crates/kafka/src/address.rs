//! `kafka://[USER:PASSWORD@]HOST[:PORT][,HOST[:PORT]...][/PREFIX][?PARAMETERS]`.

use std::collections::HashMap;
use std::path::Path;

use rdkafka::ClientConfig;
use wakeline_core::{Error, ErrorKind, Result};
use wakeline_net::url_parameters;

const PARAMETERS: &[&str] =
    &["user", "password", "host", "port", "dbname", "sasl", "sslmode", "sslrootcert", "sslcert", "sslkey"];
const FILES: [(&str, &str); 3] = [
    ("sslrootcert", "ssl.ca.location"),
    ("sslcert", "ssl.certificate.location"),
    ("sslkey", "ssl.key.location"),
];
const MECHANISMS: [&str; 3] = ["plain", "scram-sha-256", "scram-sha-512"];

type Given = HashMap<&'static str, String>;
type Settings = Vec<(&'static str, String)>;

/// Has no `Debug`, because it may hold a password.
#[derive(Clone)]
pub struct Address {
    /// Each as `HOST:PORT`, sorted.
    brokers: Vec<String>,
    pub prefix: Option<String>,
    /// In librdkafka's words.
    security: Settings,
}

impl Address {
    pub fn parse(url: &str, folder: &Path) -> Result<Self> {
        Self::read(url, folder).map_err(|cause| {
            Error::new(ErrorKind::Usage, format_args!("the URL is not valid: {cause}")).with_fix(
                "write kafka://[USER:PASSWORD@]HOST:PORT[,HOST:PORT][/PREFIX][?sasl=...&sslmode=...], \
                 with any of @ : / ? # , in the password percent-encoded",
            )
        })
    }

    fn read(url: &str, folder: &Path) -> Result<Self, String> {
        let (_, rest) = url.split_once("://").ok_or("it has no scheme")?;
        let (authority, tail) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        let (login, hosts) = authority.split_at(authority.rfind('@').map_or(0, |at| at + 1));
        // A general URL has one host, so each is read as a URL of its own.
        let (mut brokers, mut given) = (Vec::new(), Given::new());
        for host in hosts.split(',') {
            given = url_parameters(&format!("kafka://{login}{}{tail}", host.trim()), PARAMETERS)?;
            let port = wakeline_net::number("the port", given.remove("port"))?.unwrap_or(9092);
            let host = given.remove("host").ok_or("a host is missing")?.to_ascii_lowercase();
            brokers.push(if host.contains(':') {
                format!("[{host}]:{port}")
            } else {
                format!("{host}:{port}")
            });
        }
        brokers.sort();
        brokers.dedup();
        let (mut security, sasl) = (tls(&given, folder)?, sasl(&given)?);
        let protocol = match (!security.is_empty(), !sasl.is_empty()) {
            (false, false) => "plaintext",
            (true, false) => "ssl",
            (false, true) => "sasl_plaintext",
            (true, true) => "sasl_ssl",
        };
        security.extend(sasl.into_iter().chain([("security.protocol", protocol.into())]));
        Ok(Self { brokers, prefix: given.remove("dbname"), security })
    }

    pub fn location(&self) -> String {
        let prefix = self.prefix.as_ref().map(|prefix| format!("/{prefix}")).unwrap_or_default();
        format!("kafka://{}{prefix}", self.brokers.join(","))
    }

    /// What every client of this cluster needs. It must never be printed.
    pub fn config(&self) -> ClientConfig {
        let mut config = ClientConfig::new();
        config
            .set("bootstrap.servers", self.brokers.join(","))
            .set("client.id", "wakeline")
            .set("allow.auto.create.topics", "false")
            .set("enable.metrics.push", "false")
            .set("socket.keepalive.enable", "true")
            .set("socket.nagle.disable", "true")
            .set("reconnect.backoff.max.ms", "2000");
        self.security.iter().for_each(|(name, value)| _ = config.set(*name, value));
        config
    }
}

/// Empty without TLS. A password or a certificate asks for the strictest, unless the URL says otherwise.
fn tls(given: &Given, folder: &Path) -> Result<Settings, String> {
    let has_files = FILES.iter().any(|(parameter, _)| given.contains_key(parameter));
    let default = if has_files || given.contains_key("user") { "verify-full" } else { "disable" };
    let roots = given.get("sslrootcert").filter(|&roots| roots != "system");
    let (verifies, checks_name) = match given.get("sslmode").map_or(default, String::as_str) {
        "disable" if has_files => return Err("it names a certificate, but has sslmode=disable".into()),
        "disable" => return Ok(Settings::new()),
        "require" => (given.contains_key("sslrootcert"), roots.is_none()),
        "verify-ca" if roots.is_none() => return Err("sslmode=verify-ca needs your own sslrootcert".into()),
        "verify-ca" => (true, false),
        "verify-full" => (true, true),
        _ => return Err("sslmode is not one of disable, require, verify-ca, verify-full".into()),
    };
    if given.contains_key("sslcert") != given.contains_key("sslkey") {
        return Err("sslcert and sslkey go together".into());
    }
    let identification = if verifies && checks_name { "https" } else { "none" };
    let mut settings = vec![
        ("enable.ssl.certificate.verification", verifies.to_string()),
        ("ssl.endpoint.identification.algorithm", identification.into()),
    ];
    for (parameter, setting) in FILES {
        let file = if parameter == "sslrootcert" { roots } else { given.get(parameter) };
        settings.extend(file.map(|file| (setting, folder.join(file).display().to_string())));
    }
    Ok(settings)
}

/// Empty without a user.
fn sasl(given: &Given) -> Result<Settings, String> {
    let mechanism = given.get("sasl").map(|word| word.to_ascii_lowercase());
    let (user, password) = match (given.get("user"), given.get("password")) {
        (None, None) if mechanism.is_none() => return Ok(Settings::new()),
        (Some(user), Some(password)) => (user.clone(), password.clone()),
        _ => return Err("signing in needs both a user and a password".into()),
    };
    let mechanism = mechanism.unwrap_or(MECHANISMS[0].into());
    if !MECHANISMS.contains(&&*mechanism) {
        return Err(format!("sasl is not one of {}", MECHANISMS.join(", ")));
    }
    Ok(vec![
        ("sasl.mechanism", mechanism.to_ascii_uppercase()),
        ("sasl.username", user),
        ("sasl.password", password),
    ])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(url: &str) -> Result<Address> {
        Address::parse(url, Path::new("etc"))
    }

    #[test]
    fn a_location_has_no_secret_and_one_spelling() {
        let address =
            parse("KAFKA://app:p%40ss@B:1,[::1]:2,a/shop?sasl=SCRAM-sha-512&sslrootcert=ca").unwrap();
        assert_eq!(address.location(), "kafka://[::1]:2,a:9092,b:1/shop");
        let config = address.config();
        let settings = ["security.protocol", "sasl.mechanism", "sasl.password", "ssl.ca.location"];
        assert_eq!(
            settings.map(|it| config.get(it).unwrap()),
            ["sasl_ssl", "SCRAM-SHA-512", "p@ss", "etc/ca"]
        );
    }

    #[test]
    fn a_password_travels_only_to_a_proven_broker_by_default() {
        let config = parse("kafka://app:secret@a").unwrap().config();
        let settings = [
            "security.protocol",
            "enable.ssl.certificate.verification",
            "ssl.endpoint.identification.algorithm",
        ];
        assert_eq!(settings.map(|it| config.get(it).unwrap()), ["sasl_ssl", "true", "https"]);
    }

    #[test]
    fn mistakes_are_refused_without_the_password() {
        for rest in
            ["", "a,", "a:x", "app@a", "app:hunter2@a?sasl=x", "app:hun/ter2@a", "app:hunter2@a?tls=1"]
        {
            let error = parse(&format!("kafka://{rest}")).err().unwrap().to_string();
            assert!(!error.contains("ter2"), "{error}");
        }
    }
}
