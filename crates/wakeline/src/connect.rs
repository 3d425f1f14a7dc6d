//! From URLs to connectors. Only this file knows every kind of database.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use wakeline_core::contract::{Codec, Connector};
use wakeline_core::ibm::ChangeTables;
use wakeline_core::{Error, ErrorKind, Result};
use wakeline_engine::model::{Model, Server, odbc_string};
use wakeline_ibm::{Ibm, Settings};
use wakeline_kafka::Kafka;
use wakeline_mysql::Mysql;
use wakeline_odbc::{Address, Odbc};
use wakeline_postgres::Postgres;
use wakeline_sql::Host;
use wakeline_sqlite::Sqlite;

/// How a source that no model describes is read.
#[derive(clap::Args, Clone, Default)]
pub struct Reading {
    /// Read the source through the CD tables of IBM's Capture, or through external CCD tables [default for odbc: cd]
    #[arg(long, value_name = "cd|ccd", requires = "source", value_parser = change_tables)]
    capture: Option<ChangeTables>,
    /// The schema of IBMSNAP_REGISTER [default: ASN]
    #[arg(long, value_name = "SCHEMA", requires = "source")]
    capture_schema: Option<String>,
    /// Vouch that no update changes this table's key, where its CD or CCD table would not show that
    #[arg(long, value_name = "TABLE", requires = "source")]
    fixed_keys: Vec<String>,
}

fn change_tables(word: &str) -> Result<ChangeTables, &'static str> {
    match word {
        "cd" => Ok(ChangeTables::Cd),
        "ccd" => Ok(ChangeTables::Ccd),
        _ => Err("write cd or ccd"),
    }
}

impl Reading {
    pub fn server(&self, url: &str) -> Server {
        let Self { capture, capture_schema, fixed_keys } = self.clone();
        Server { capture, capture_schema, fixed_keys, ..Server::new(url) }
    }
}

pub fn server_connector(model: &Model, name: &str) -> Result<Arc<dyn Connector>> {
    let server = &model.servers[name];
    if let Some(kind) = server.kind {
        return Ok(Arc::new(crate::unloads::unloads(model, name, kind)?));
    }
    database(server, &model.folder, model.state_folder())
}

/// That of the connectors whose traits name this engine.
pub fn codec(engine: &str) -> Option<&'static dyn Codec> {
    Some(match engine {
        "postgres" => &wakeline_postgres::TextCodec,
        "mysql" => &wakeline_mysql::MysqlCodec,
        "sqlite" => &wakeline_sqlite::SqliteCodec,
        "odbc" => &wakeline_odbc::OdbcCodec,
        "records" => &wakeline_records::RecordCodec,
        _ => return None,
    })
}

/// A relative path starts from `folder`.
pub fn connector(url: &str, folder: &Path) -> Result<Arc<dyn Connector>> {
    database(&Server::new(url), folder, std::env::temp_dir())
}

fn database(server: &Server, folder: &Path, scratch_folder: PathBuf) -> Result<Arc<dyn Connector>> {
    if scheme(&server.url).as_deref() == Some("kafka") {
        return Ok(Arc::new(Kafka::new(&server.url, folder)?));
    }
    let host = host(&server.url, folder)?;
    let by_default = odbc_string(&server.url).map(|_| ChangeTables::Cd);
    let Some(tables) = server.capture.or(by_default) else { return Ok(host) };
    let Server { platform, compatibility, .. } = *server;
    let (schema, journal, fixed_keys) =
        (server.capture_schema.clone(), server.journal(), server.fixed_keys.clone());
    Ok(Arc::new(Ibm::new(
        host,
        Settings { tables, schema, platform, compatibility, journal, fixed_keys, scratch_folder },
    )))
}

fn host(url: &str, folder: &Path) -> Result<Arc<dyn Host>> {
    if let Some(connection_string) = odbc_string(url) {
        return Ok(Arc::new(Odbc::new(connection_string)?));
    }
    if let Some(path) = file_path(url) {
        return Ok(Arc::new(Sqlite::new(folder.join(path))));
    }
    match scheme(url).as_deref() {
        Some("postgres" | "postgresql") => Ok(Arc::new(Postgres::new(url)?)),
        Some("mysql" | "mariadb") => Ok(Arc::new(Mysql::new(url)?)),
        _ => Err(Error::new(ErrorKind::Usage, "the URL names no kind of database that Wakeline knows")
            .with_fix("write postgres://USER@HOST/DATABASE, mysql://USER@HOST/DATABASE, sqlite:PATH, odbc:DSN=NAME or kafka://HOST:PORT")),
    }
}

fn scheme(url: &str) -> Option<String> {
    url.split_once("://").map(|(scheme, _)| scheme.to_ascii_lowercase())
}

fn file_path(url: &str) -> Option<&Path> {
    let (_, path) = url.split_once(':').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("sqlite"))?;
    Some(path.strip_prefix("//").unwrap_or(path)).filter(|path| !path.is_empty()).map(Path::new)
}

/// The URL as a model in `folder` should hold it, with `${variable}` in place of its password.
pub fn for_model(url: &str, folder: &Path, variable: &str) -> String {
    if let Some(path) = file_path(url) {
        let path = std::path::absolute(path).ok().filter(|_| folder != Path::new("")).unwrap_or(path.into());
        return format!("sqlite:{}", path.display());
    }
    let secret = format!("${{{variable}}}");
    if let Some(text) = odbc_string(url) {
        return format!(
            "odbc:{}",
            Address::parse(text).map(|it| it.without_secrets(&secret)).unwrap_or_default()
        );
    }
    let (address, query) = url.split_once('?').unwrap_or((url, ""));
    let credentials =
        address.split_once("://").and_then(|(scheme, rest)| Some((scheme, rest.rsplit_once('@')?)));
    let address = match credentials
        .and_then(|(scheme, (login, host))| Some((scheme, login.split_once(':')?.0, host)))
    {
        Some((scheme, user, host)) => format!("{scheme}://{user}:{secret}@{host}"),
        None => address.into(),
    };
    let pairs = query
        .split('&')
        .map(|pair| if pair.starts_with("password=") { format!("password={secret}") } else { pair.into() });
    if query.is_empty() { address } else { format!("{address}?{}", pairs.collect::<Vec<_>>().join("&")) }
}

#[test]
fn a_model_gets_no_password() {
    let hidden = |url| for_model(url, Path::new(""), "P");
    assert_eq!(
        hidden("postgres://app:a@b:c@db:5/shop?sslmode=require"),
        "postgres://app:${P}@db:5/shop?sslmode=require"
    );
    assert_eq!(
        hidden("postgres://app@db/shop?password=x&port=5"),
        "postgres://app@db/shop?password=${P}&port=5"
    );
    assert_eq!(hidden("odbc:DSN=shop;PWD={a;b}"), "odbc:DSN=shop;PWD=${P}");
    assert_eq!(hidden("odbc:DSN=pass;pqopt={password=x}"), "odbc:DSN=pass;pqopt=${P}");
    assert_eq!(hidden("sqlite:a:b@c.db"), "sqlite:a:b@c.db");
}
