//! `[subscription.NAME.publish]`, and the keys that a subscription to a broker cannot have.

use std::num::NonZeroU16;

use schemars::JsonSchema;
use serde::Deserialize;
use wakeline_core::contract::Compression;
use wakeline_debezium::Form;

use super::{Existing, MapSpec, OnError, SubscriptionSpec, TargetKind};

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PublishSpec {
    /// What the names of the topics start with. By default the path of the target's URL, or else the source's `instance`.
    pub topic_prefix: Option<String>,
    /// Of each topic that Wakeline creates. By default the broker decides.
    pub partitions: Option<NonZeroU16>,
    /// Of each topic that Wakeline creates. By default the broker decides.
    pub replication_factor: Option<NonZeroU16>,
    /// Whether keys and values have Kafka Connect's schema block. Default: true.
    pub schemas: Option<bool>,
    /// How decimals are written. Default: "precise" with the schema block, "string" without.
    pub decimals: Option<Decimals>,
    /// What a value does that its type in Kafka Connect cannot hold, such as a precise decimal's NaN. Default: "stop".
    pub on_misfit: Option<OnMisfit>,
    /// Whether a message without a value follows each delete. Default: true.
    pub tombstones: Option<bool>,
    /// Of each batch of messages. Default: "lz4".
    #[serde(default)]
    #[schemars(with = "String", extend("enum" = ["none", "gzip", "snappy", "lz4", "zstd"]))]
    pub compression: Compression,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Decimals {
    /// Kafka Connect's Decimal, as in Debezium by default.
    Precise,
    /// The digits, as a string.
    String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OnMisfit {
    /// It stops the subscription.
    Stop,
    /// It becomes null. Another Wakeline finds it in the message's header.
    Null,
}

impl PublishSpec {
    pub fn form(&self) -> Form {
        let schemas = self.schemas.unwrap_or(true);
        Form {
            schemas,
            precise: self.decimals.map_or(schemas, |decimals| decimals == Decimals::Precise),
            nulls_misfits: self.on_misfit == Some(OnMisfit::Null),
        }
    }
}

impl SubscriptionSpec {
    /// What a subscription to a broker could only ignore, each with its fix.
    pub(crate) fn publishing_problems(&self) -> Vec<String> {
        let in_map = |is_set: fn(&MapSpec) -> bool| self.maps.iter().any(is_set);
        let keys = [
            ("two_way", self.two_way),
            ("arch_level", self.arch_level.is_some()),
            ("commit_count", self.commit_count.is_some()),
            ("on_error", self.on_error != OnError::Stop),
            ("kind", in_map(|map| map.kind != TargetKind::Copy)),
            ("types", in_map(|map| !map.types.is_empty())),
            ("rules", in_map(|map| !map.rules.is_empty())),
        ];
        let given = keys.into_iter().filter(|(_, is_set)| *is_set);
        let mut problems: Vec<_> =
            given.map(|(key, _)| format!("has `{key}`, which topics have no use for; take it out")).collect();
        if self.existing == Some(Existing::Repair) {
            problems.push("cannot compare topics to repair them; write existing = \"replace\"".into());
        }
        problems
    }
}
