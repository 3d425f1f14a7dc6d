//! Servers that are sets of unload files, and what their registrations must say.

use schemars::JsonSchema;
use serde::Deserialize;
use wakeline_core::CondenseOption;
use wakeline_core::tag::{TagKind, tag};

use super::{Model, RegistrationSpec, Server};

/// The system whose unloads a server's files are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum UnloadKind {
    Vsam,
    ImsLog,
    ImsSync,
    Adabas,
    Idms,
    Datacom,
}

impl UnloadKind {
    pub fn tag_kind(self) -> TagKind {
        match self {
            Self::Vsam => TagKind::Vsam,
            Self::ImsLog => TagKind::ImsLog,
            Self::ImsSync => TagKind::ImsSync,
            Self::Adabas => TagKind::Adabas,
            Self::Idms => TagKind::Idms,
            Self::Datacom => TagKind::Datacom,
        }
    }
}

/// Text that may be written without quotes where it is a whole number.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "toml::Value")]
pub struct Word(pub String);

impl TryFrom<toml::Value> for Word {
    type Error = String;

    fn try_from(value: toml::Value) -> Result<Self, String> {
        match value {
            toml::Value::String(text) => Ok(Self(text)),
            toml::Value::Integer(number) => Ok(Self(number.to_string())),
            other => Err(format!("expected a string or a whole number, not {}", other.type_str())),
        }
    }
}

/// One word, or a list of them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(try_from = "toml::Value")]
pub struct Words(pub Vec<String>);

impl TryFrom<toml::Value> for Words {
    type Error = String;

    fn try_from(value: toml::Value) -> Result<Self, String> {
        let values = if let toml::Value::Array(values) = value { values } else { vec![value] };
        values.into_iter().map(|value| Ok(Word::try_from(value)?.0)).collect::<Result<_, _>>().map(Self)
    }
}

impl RegistrationSpec {
    /// The columns and the key to pick from the source's table. An unload's table is made from them already.
    pub fn picks(&self) -> [Option<&[String]>; 2] {
        [&self.columns, &self.key].map(|names| names.as_deref().filter(|_| self.file.is_none()))
    }

    /// The keys that it sets of those that only unloads have, each with the kinds that take it; none for all.
    fn unload_keys(&self) -> impl Iterator<Item = (&'static str, &'static [UnloadKind])> {
        use UnloadKind::{Adabas, Datacom, ImsLog, ImsSync};
        let keys: [(&str, bool, &[UnloadKind]); _] = [
            ("file", self.file.is_some(), &[]),
            ("copybook", self.copybook.is_some(), &[]),
            ("recfm", self.recfm.is_some(), &[]),
            ("lrecl", self.lrecl.is_some(), &[]),
            ("codepage", self.codepage.is_some(), &[]),
            ("machine", self.machine.is_some(), &[]),
            ("decimal_comma", self.decimal_comma.is_some(), &[]),
            ("blanks", self.blanks.is_some(), &[]),
            ("odoslide", self.odoslide.is_some(), &[]),
            ("layout", self.layout.is_some(), &[]),
            ("when", self.when.is_some(), &[]),
            ("unless", self.unless.is_some(), &[]),
            ("exclude", self.exclude.is_some(), &[]),
            ("binary", self.binary.is_some(), &[]),
            ("max_delete", self.max_delete.is_some(), &[]),
            ("ready", self.ready.is_some(), &[]),
            ("dataset", self.dataset.is_some(), &[]),
            ("segment", self.segment.is_some(), &[ImsLog, ImsSync]),
            ("parent", self.parent.is_some(), &[ImsLog, ImsSync]),
            ("dbd", self.dbd.is_some(), &[ImsLog, ImsSync]),
            ("database", self.database.is_some(), &[ImsLog, ImsSync]),
            ("database_id", self.database_id.is_some(), &[Adabas, Datacom]),
            ("file_number", self.file_number.is_some(), &[Adabas]),
            ("short_name", self.short_name.is_some(), &[Datacom]),
        ];
        keys.into_iter().filter(|(_, is_set, _)| *is_set).map(|(name, _, kinds)| (name, kinds))
    }

    /// The parts of an unload's tag, less any version.
    fn tag_parts(&self, kind: UnloadKind, instance: &str) -> Vec<String> {
        let name = self.name.as_ref().unwrap_or(&self.table);
        let or = |given: &Option<String>, default: &str| given.clone().unwrap_or(default.into());
        let number = |given: Option<u32>| given.unwrap_or(0).to_string();
        match kind {
            UnloadKind::Vsam => vec![or(&self.dataset, name)],
            UnloadKind::ImsLog | UnloadKind::Idms => vec![instance.into(), name.clone()],
            UnloadKind::ImsSync => {
                vec![or(&self.database, instance), or(&self.segment, &self.table.to_uppercase())]
            }
            UnloadKind::Adabas => vec![instance.into(), number(self.database_id), number(self.file_number)],
            UnloadKind::Datacom => {
                let start = format!("{:_<3.3}", name.to_uppercase());
                vec![instance.into(), number(self.database_id), or(&self.short_name, &start)]
            }
        }
    }

    fn unload_problem(&self, server: &Server) -> Option<String> {
        let Some(kind) = server.kind else {
            let (key, _) = self.unload_keys().next()?;
            return Some(format!("has `{key}`, which is for unload files, but its server has no `kind`"));
        };
        let tag_kind = kind.tag_kind();
        let mut parts = self.tag_parts(kind, server.instance.as_ref().unwrap_or(&self.server));
        parts.extend(tag_kind.is_versioned().then(|| "1".into()));
        let parts: Vec<&str> = parts.iter().map(String::as_str).collect();
        let stray = self.unload_keys().find(|(_, kinds)| !kinds.is_empty() && !kinds.contains(&kind));
        Some(if self.file.is_none() || self.copybook.is_none() {
            "needs a `file` and a `copybook`".into()
        } else if let Some((key, _)) = stray {
            format!("has `{key}`, which means nothing on a server of kind {tag_kind}")
        } else if self.condense == CondenseOption::Full
            && matches!(kind, UnloadKind::Adabas | UnloadKind::Idms)
        {
            format!("has condense = \"full\", which is refused for {tag_kind}; use \"part\"")
        } else {
            format!("has no valid tag: {}", tag(tag_kind, &parts, &|_| false).err()?.cause())
        })
    }
}

impl Model {
    /// The parts of the tag of a server's registration, less any version.
    pub fn tag_parts(&self, server: &str, instance: &str, name: &str) -> Vec<String> {
        let mut specs = self.registrations.iter().filter(|spec| spec.server == server);
        let is_named = |spec: &&RegistrationSpec| spec.name.as_ref().unwrap_or(&spec.table) == name;
        let unload = self.servers[server].kind.and_then(|kind| Some((kind, specs.find(is_named)?)));
        unload.map_or_else(|| vec![instance.into(), name.into()], |(kind, it)| it.tag_parts(kind, instance))
    }

    pub(super) fn unload_problems(&self) -> Vec<String> {
        let servers = self.servers.iter().filter_map(|(name, server)| {
            let problem = match (server.kind, server.url.is_empty()) {
                (None, true) => "needs a `url`, or for unload files a `kind`",
                (Some(_), false) => "has both a `url` and a `kind`; unload files need no url",
                (None, _) if server.images.is_some() || server.settle.is_some() => {
                    "has `images` or `settle`, which are for unload files"
                }
                (Some(_), _) if self.subscriptions.values().any(|it| it.target == *name) => {
                    "is a set of unload files, which cannot be a target"
                }
                _ => return None,
            };
            Some(format!("server {name} {problem}"))
        });
        let registrations = self.registrations.iter().filter_map(|spec| {
            let problem = spec.unload_problem(self.servers.get(&spec.server)?)?;
            Some(format!("the registration of {} {problem}", spec.table))
        });
        servers.chain(registrations).collect()
    }
}
