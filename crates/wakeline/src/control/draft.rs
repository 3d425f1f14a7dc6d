//! The model's file with one more subscription, checked but not saved.
//!
//! A wish holds names and filters only, and they become TOML by a serializer. So whatever is opened or
//! read for the check is named by the user's own file.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};
use wakeline_core::{Error, ErrorKind, Finding, Result, Stop};
use wakeline_engine::Project;
use wakeline_engine::model::Model;

use super::secrets::without_secrets;
use crate::Context;

#[derive(Serialize, Deserialize)]
pub struct Wish {
    name: String,
    source: String,
    target: String,
    #[serde(default)]
    two_way: bool,
    existing: Option<String>,
    tables: Vec<Pick>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Pick {
    from: String,
    to: Option<String>,
    #[serde(rename = "where")]
    filter: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    exclude: Vec<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    rename: BTreeMap<String, String>,
}

#[derive(Serialize)]
struct Subscription<'a> {
    source: &'a str,
    target: &'a str,
    two_way: Option<bool>,
    existing: Option<&'a str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tables: Vec<&'a str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    map: Vec<&'a Pick>,
}

#[derive(Serialize)]
pub struct Draft {
    valid: bool,
    text: String,
    addition: String,
    variables: Vec<String>,
    findings: Vec<Finding>,
}

impl Wish {
    pub fn draft(&self, file: &Path, cancel: &Stop) -> Result<Draft> {
        let context = Context { model: file.into(), stop: cancel.clone() };
        let open = |text: &str| context.project(Model::parse(text, file, &|name| std::env::var(name).ok())?);
        // Only in a model that loads is it sure where the passwords are.
        let written = Model::read(file)?;
        let (present, addition) = (open(&written)?, self.addition());
        let extended = |text: &str| format!("{}\n\n{addition}", text.trim_end());
        let checked = self.check_name(&present).and_then(|()| open(&extended(&written))?.check(false));
        let findings = match checked {
            Err(error) if error.kind() == ErrorKind::Stopped => return Err(error),
            checked => checked.unwrap_or_else(|error| vec![Finding::from(&error)]),
        };
        let (shown, variables) = without_secrets(&written, &present.model);
        let (valid, text) = (!findings.iter().any(Finding::is_error), extended(&shown));
        Ok(Draft { valid, text, addition, variables, findings })
    }

    fn check_name(&self, present: &Project) -> Result<()> {
        if !present.topology().kinds.contains_key(&self.name) {
            return Ok(());
        }
        Err(Error::new(ErrorKind::Usage, format_args!("the model already has a subscriber {}", self.name))
            .with_fix("choose another name"))
    }

    fn addition(&self) -> String {
        let needs_map = |it: &&Pick| {
            it.to.as_ref().is_some_and(|to| *to != it.from)
                || it.filter.is_some()
                || it.exclude.len() + it.rename.len() > 0
        };
        let (map, plain): (Vec<_>, Vec<_>) = self.tables.iter().partition(needs_map);
        let subscription = Subscription {
            source: &self.source,
            target: &self.target,
            two_way: self.two_way.then_some(true),
            existing: self.existing.as_deref(),
            tables: plain.iter().map(|pick| pick.from.as_str()).collect(),
            map,
        };
        let document = BTreeMap::from([("subscription", BTreeMap::from([(&self.name, subscription)]))]);
        toml::to_string_pretty(&document).expect("a subscription is plain data")
    }
}
