//! The model's condense jobs and extraction maps.

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use wakeline_condense::{Image, Location};
use wakeline_core::{Error, ErrorKind, Result};

use super::{Model, Server, parameters, suggestion};

/// A job that writes a source's committed changes to Parquet files.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CondenseSpec {
    /// The name of the server to read. Required, unless the parameter file has a DBID.
    pub source: Option<String>,
    /// A folder, relative to this file, or `s3://bucket/prefix`.
    pub to: String,
    /// Names, or patterns with `*`. Default: the source's registered and subscribed tables, or else all.
    pub tables: Option<Vec<String>>,
    /// Whether the job goes on after its first cycle. Default: "continuous".
    pub mode: Option<Mode>,
    /// The sleep between cycles. Default: "1m".
    pub no_data_wait: Option<Span>,
    /// How long a cycle waits at the end of the log for more. Default: "0s".
    pub cycle_idle: Option<Span>,
    /// When files are closed, which makes them readable. Default: every 30 minutes.
    pub file_switch: Option<FileSwitch>,
    /// Under Full condense, take an update of the key as a delete and an insert, rather than stop.
    pub allow_key_change: Option<bool>,
    /// "ba" insists on before images, and "ai" keeps none. By default they are kept where the source has
    /// them.
    pub image: Option<Image>,
    /// How long to keep closed files. Default: for ever.
    pub retention: Option<Span>,
    /// Starts each file's name.
    pub prefix: Option<String>,
    /// A second name by which `--service` addresses the job.
    pub service: Option<String>,
    /// Start each table with a copy of its rows, so that its files add up to the table.
    #[serde(default)]
    pub initial: bool,
    /// What missing changes do. By default a gap in one table is reloaded, and a lost place stops the job.
    pub on_gap: Option<OnGap>,
    /// The path of a PowerExchange parameter file. Keys that are set here override it.
    pub params: Option<PathBuf>,
    #[serde(skip)]
    pub remarks: Remarks,
}

/// What a parameter file says that no key of the model does.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Remarks {
    pub instance: Option<String>,
    pub kind: Option<String>,
    pub without_effect: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// Cycles until it is shut down.
    Continuous,
    /// Runs one cycle, closes its files and ends.
    Batch,
}

/// What to do when changes to a table are missing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OnGap {
    /// Stop the job.
    Stop,
    /// Record the gap, and a copy of the table's rows.
    Reload,
}

/// Whichever comes first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FileSwitch {
    /// Close the files after this long.
    pub every: Option<Span>,
    /// Close the files after this many changes.
    pub records: Option<NonZeroU64>,
}

/// A length of time, such as `30m`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String", extend("pattern" = r"^\s*(0|[0-9].*[A-Za-z])\s*$"))]
pub struct Span(pub Duration);

impl Span {
    /// So that adding one to the clock cannot overflow.
    const LONGEST: Duration = Duration::from_secs(1000 * 365 * 86_400);

    pub fn seconds(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds).min(Self::LONGEST))
    }
}

impl TryFrom<String> for Span {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let parsed = humantime::parse_duration(&text).map(|time| Self(time.min(Self::LONGEST)));
        parsed.map_err(|_| {
            format!("{text:?} is no length of time; write one such as \"30s\", \"5m\" or \"60d\"")
        })
    }
}

impl CondenseSpec {
    pub fn source(&self) -> &str {
        self.source.as_deref().unwrap_or_default()
    }

    pub fn location(&self, model: &Model) -> Result<Location> {
        Location::parse(&self.to, &model.folder)
    }

    pub fn no_data_wait(&self) -> Duration {
        self.no_data_wait.unwrap_or(Span::seconds(60)).0
    }

    pub fn file_switch(&self) -> FileSwitch {
        self.file_switch.unwrap_or(FileSwitch { every: Some(Span::seconds(30 * 60)), records: None })
    }

    /// Fills in, from the parameter file, what the model leaves open.
    fn take_parameters(&mut self, folder: &Path, servers: &BTreeMap<String, Server>) -> Result<()> {
        let Some(path) = &self.params else { return Ok(()) };
        let file = parameters::load(&folder.join(path))?;
        macro_rules! fall_back {
            ($($key:ident),*) => { $(self.$key = self.$key.take().or(file.$key);)* };
        }
        fall_back!(
            mode,
            no_data_wait,
            cycle_idle,
            file_switch,
            allow_key_change,
            image,
            retention,
            prefix,
            service
        );
        self.remarks = file.remarks;
        if self.source.is_some() {
            let overridden = [("DBID", self.remarks.instance.take()), ("DB_TYPE", self.remarks.kind.take())];
            self.remarks
                .without_effect
                .extend(overridden.into_iter().filter_map(|(name, value)| value.map(|_| name.into())));
        } else if let Some(instance) = &self.remarks.instance {
            let named: Vec<&String> =
                servers.iter().filter(|it| is_called(it, instance)).map(|it| it.0).collect();
            let [server] = named[..] else {
                let cause = format!("{}: DBID={instance} fits {} servers", path.display(), named.len());
                return Err(Error::new(ErrorKind::Usage, cause).with_fix(format_args!(
                    "give one server instance = {instance:?}, or give the job a source"
                )));
            };
            self.source = Some(server.clone());
        }
        Ok(())
    }

    fn problem(&self, model: &Model) -> Option<String> {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
        let prefix = self.prefix.as_deref().unwrap_or_default();
        let FileSwitch { every, records } = self.file_switch();
        Some(if self.source.is_none() {
            "has no source; name a server, or give its parameter file a DBID".into()
        } else if !model.servers.contains_key(self.source()) {
            let known = model.servers.keys().map(String::as_str);
            let fix = suggestion(self.source(), known).unwrap_or(format!("add [server.{}]", self.source()));
            format!("names the unknown server {}; {fix}", self.source())
        } else if let Err(error) = self.location(model) {
            format!("has a bad `to`: {}; {}", error.cause(), error.fix().unwrap_or_default())
        } else if every.is_some_and(|every| every.0.is_zero()) || every.is_none() && records.is_none() {
            "has no file switch; write file_switch = { every = \"30m\" } or { records = 1000000 }".into()
        } else if prefix.len() > 100 || prefix.starts_with(['.', '_']) || !prefix.chars().all(is_plain) {
            "has a bad prefix; use up to 100 letters, digits, dots, - and _, and start with a letter or digit"
                .into()
        } else if self.tables.as_ref().is_some_and(Vec::is_empty) {
            "has no tables; list them, or leave the key out".into()
        } else {
            return None;
        })
    }
}

/// Without an `instance`, a server goes by its name in the model and by its database's.
fn is_called((name, server): &(&String, &Server), instance: &str) -> bool {
    let address = server.url.split('?').next().unwrap_or_default();
    let database = Path::new(address.rsplit(['/', ':']).next().unwrap_or_default()).file_stem();
    match &server.instance {
        Some(own) => own.eq_ignore_ascii_case(instance),
        None => {
            name.eq_ignore_ascii_case(instance)
                || database.is_some_and(|it| it.eq_ignore_ascii_case(instance))
        }
    }
}

impl Model {
    pub(super) fn take_parameters(&mut self) -> Result<()> {
        self.jobs.values_mut().try_for_each(|job| job.take_parameters(&self.folder, &self.servers))
    }

    pub(super) fn condense_problems(&self) -> Vec<String> {
        let mut problems = Vec::new();
        for (at, (name, job)) in self.jobs.iter().enumerate() {
            problems.extend(job.problem(self).map(|problem| format!("condense job {name} {problem}")));
            if self.subscriptions.contains_key(name) {
                problems
                    .push(format!("a subscription and a condense job are both called {name}; rename one"));
            }
            for (other_name, other) in self.jobs.iter().take(at) {
                let both = format!("condense jobs {other_name} and {name}");
                if job.location(self).is_ok_and(|place| other.location(self).is_ok_and(|it| it == place)) {
                    problems.push(format!("{both} write to the same place; give each its own"));
                }
                if job.answers_to(name, other_name) || other.service.iter().any(|it| job.answers_to(name, it))
                {
                    problems.push(format!("{both} answer to the same service name; give each its own"));
                }
            }
        }
        for (at, map) in self.extraction_maps.iter().enumerate() {
            if self.extraction_maps[..at].iter().any(|other| other.name == map.name)
                || map.name == map.registration
            {
                problems.push(format!("there are two extraction maps called {}; rename one", map.name));
            }
        }
        problems
    }
}

impl CondenseSpec {
    /// Whether `--service` with `wanted` means this job, which the model calls `name`.
    pub fn answers_to(&self, name: &str, wanted: &str) -> bool {
        name == wanted || self.service.as_ref().is_some_and(|service| service.eq_ignore_ascii_case(wanted))
    }
}
