//! `[[subscription.NAME.map]]`: how one source table becomes one target table.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::Deserialize;
use wakeline_core::{Value, decimal};
use wakeline_expr::{Expression, fragment};

use super::suggestion;

/// How one source table becomes one target table.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MapSpec {
    /// The source table.
    pub from: String,
    /// The target table, as `name` or `schema.name`. Default: the source's name.
    pub to: Option<Name>,
    /// A condition in SQL. The target holds the rows for which it is true.
    #[serde(rename = "where")]
    pub filter: Option<Sql>,
    /// New names for columns, as `{ old = "new" }`.
    #[serde(default)]
    pub rename: BTreeMap<String, Name>,
    /// Columns that the target does not get.
    #[serde(default)]
    pub exclude: Vec<String>,
    /// Further columns, each with its expression in SQL.
    #[serde(default)]
    pub compute: BTreeMap<Name, Sql>,
    /// Types for the created table's columns, in the target's own SQL.
    #[serde(default)]
    pub types: BTreeMap<String, TypeName>,
    /// For each column, what becomes of a value that does not fit. By default it stops the subscription.
    #[serde(default)]
    pub rules: BTreeMap<String, Rule>,
    /// What the target table holds. Default: "copy".
    #[serde(default)]
    pub kind: TargetKind,
    /// For a CCD table: whether it starts with a row for each of the source's. Default: true.
    pub complete: Option<bool>,
    /// For a CCD table: whether it keeps only the last change of each key. Default: false.
    pub condensed: Option<bool>,
    /// For a CCD table: the columns that get a second one with their earlier value, or true for all.
    pub before_image: Option<BeforeImage>,
    /// For a CCD table: starts the names of before images. Up to 4 bytes. Default: "X".
    pub before_image_prefix: Option<Name>,
    /// With `two_way`: columns whose concurrent changes add up.
    #[serde(default)]
    pub counters: Vec<String>,
    /// With `two_way`: the shadow table's name, on each server.
    pub shadow: Option<Name>,
    /// How collisions are settled. Default: "shadow".
    #[serde(default)]
    pub resolution: super::Resolution,
    /// With `two_way`: where the keys of new rows come from.
    pub keys: Option<super::Keys>,
    /// With `two_way`: vouches that the table's own triggers do nothing for Wakeline's writes.
    #[serde(default)]
    pub guarded_triggers: bool,
    /// With `two_way`: accepts that a collision in a partial, prefix or expression index may cost both rows.
    #[serde(default)]
    pub accept_unique_losses: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum TargetKind {
    /// The source's rows.
    #[default]
    Copy,
    /// A copy in which each row has the time of its last commit.
    PointInTime,
    /// A row for each change, as in IBM's consistent-change-data tables.
    Ccd,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CcdForm {
    /// Whether it starts from a full load.
    pub complete: bool,
    /// Whether it keeps one row for each key.
    pub condensed: bool,
}

/// The columns whose earlier values a CCD table keeps too.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected true, false or a list of columns")]
pub enum BeforeImage {
    All(bool),
    Of(Vec<String>),
}

/// What `IBMSNAP_REGISTER` has room for.
const LONGEST_PREFIX: usize = 4;

impl MapSpec {
    pub fn ccd(&self) -> Option<CcdForm> {
        let (complete, condensed) = (self.complete.unwrap_or(true), self.condensed.unwrap_or(false));
        (self.kind == TargetKind::Ccd).then_some(CcdForm { complete, condensed })
    }

    /// Keys that do not go together.
    pub(super) fn problem(&self) -> Option<String> {
        let given = [
            ("complete", self.complete.is_some()),
            ("condensed", self.condensed.is_some()),
            ("before_image", self.before_image.is_some()),
            ("before_image_prefix", self.before_image_prefix.is_some()),
        ];
        let from = &self.from;
        if let Some((key, _)) = given.iter().find(|(_, is_given)| *is_given && self.ccd().is_none()) {
            return Some(format!("the map of {from} has `{key}`, which needs kind = \"ccd\""));
        }
        let long = self.before_image_prefix.as_ref().filter(|prefix| prefix.0.len() > LONGEST_PREFIX);
        long.map(|_| format!("the before_image_prefix of {from} is longer than {LONGEST_PREFIX} bytes"))
    }
}

/// A name on the target.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct Name(pub String);

/// An expression in SQL.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub struct Sql(pub Expression);

/// A type in the target's own SQL.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct TypeName(pub String);

/// What becomes of a value that does not fit. Each remedy works on what the last one left, until the value fits.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "toml::Value")]
pub struct Rule(pub Vec<Remedy>);

#[derive(Clone, Debug, PartialEq)]
pub enum Remedy {
    StripNul,
    Cut,
    Round,
    Nearest,
    /// `None` is NULL.
    Replace(Option<Value<'static>>),
}

impl Remedy {
    /// Those that have a word, the gentlest first.
    pub const NAMED: [(&str, Self); 5] = [
        ("strip-nul", Self::StripNul),
        ("round", Self::Round),
        ("cut", Self::Cut),
        ("nearest", Self::Nearest),
        ("null", Self::Replace(None)),
    ];

    fn read(remedy: &toml::Value) -> Result<Self, String> {
        let words = || Self::NAMED.iter().map(|named| named.0);
        let choices = format!("use {}, or {{ value = ... }}", words().collect::<Vec<_>>().join(", "));
        if let Some(word) = remedy.as_str() {
            let named = Self::NAMED.into_iter().find(|named| named.0.eq_ignore_ascii_case(word));
            let unknown =
                || format!("there is no rule {word}; {}", suggestion(word, words()).unwrap_or(choices));
            return named.map(|named| named.1).ok_or_else(unknown);
        }
        let given = remedy.as_table().filter(|table| table.len() == 1).and_then(|table| table.get("value"));
        Ok(Self::Replace(Some(match given {
            Some(toml::Value::String(text)) => Value::Text(text.clone().into()),
            Some(toml::Value::Integer(number)) => Value::Int(*number),
            Some(toml::Value::Float(number)) => Value::Decimal(decimal::from_float(*number).into()),
            Some(toml::Value::Boolean(truth)) => Value::Bool(*truth),
            Some(toml::Value::Datetime(at)) => Value::Text(at.to_string().into()),
            _ => return Err(format!("this is no rule; {choices}")),
        })))
    }
}

/// As the model spells it.
impl fmt::Display for Remedy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (Self::NAMED.iter().find(|named| named.1 == *self), self) {
            (Some((word, _)), _) => write!(f, "\"{word}\""),
            (None, Self::Replace(Some(Value::Text(text)))) => {
                write!(f, "{{ value = {} }}", toml::Value::from(&**text))
            }
            (None, Self::Replace(Some(value))) => write!(f, "{{ value = {value} }}"),
            (None, _) => unreachable!("all others have a word"),
        }
    }
}

impl Rule {
    /// Whether NULL is the only value that it can bring in.
    pub fn only_nulls(&self) -> bool {
        self.0 == [Remedy::Replace(None)]
    }

    /// What takes the place of a value that nothing else mends.
    pub fn stand_in(&self) -> Option<&Option<Value<'static>>> {
        if let Some(Remedy::Replace(value)) = self.0.last() { Some(value) } else { None }
    }

    pub fn spelling(&self) -> Vec<String> {
        self.0.iter().map(Remedy::to_string).collect()
    }
}

impl TryFrom<toml::Value> for Rule {
    type Error = String;

    fn try_from(rule: toml::Value) -> Result<Self, String> {
        let listed = rule.as_array().map_or(std::slice::from_ref(&rule), Vec::as_slice);
        let remedies = listed.iter().map(Remedy::read).collect::<Result<Vec<_>, _>>()?;
        match remedies.split_last() {
            None => Err("the rule is empty".into()),
            Some((_, earlier)) if earlier.iter().any(|remedy| matches!(remedy, Remedy::Replace(_))) => {
                Err("nothing can follow \"null\" or a value in a rule; put that last".into())
            }
            Some(_) => Ok(Self(remedies)),
        }
    }
}

impl TryFrom<String> for Name {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        if name.trim().is_empty() || name.contains('\0') {
            Err(format!("{name:?} cannot be a name"))
        } else {
            Ok(Self(name))
        }
    }
}

impl TryFrom<String> for Sql {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse().map(Self).map_err(|problem| format!("bad expression: {problem}"))
    }
}

impl TryFrom<String> for TypeName {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let name = name.trim();
        if fragment::is_type(name) {
            return Ok(Self(name.into()));
        }
        Err(format!("{name:?} is not a type; write just the type, such as \"numeric(12,2)\""))
    }
}

impl super::SubscriptionSpec {
    pub fn writes_ccd(&self) -> bool {
        self.maps.iter().any(|map| map.ccd().is_some())
    }
}
