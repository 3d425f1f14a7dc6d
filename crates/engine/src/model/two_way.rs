//! The model's words for two-way replication.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Existing, MapSpec, Model, SubscriptionSpec, TargetKind};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OnConflict {
    /// The latest or the preferred write wins, and the loser is kept on record.
    #[default]
    Resolve,
    /// It stops its direction until a person has decided.
    Stop,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Resolution {
    /// By a shadow table, which holds each row's version.
    #[default]
    Shadow,
    /// Not at all, which a two-way subscription refuses.
    None,
}

/// Where a two-way table's new keys come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Keys {
    /// The applications give every key, so a sequence or an auto-increment does not matter.
    Supplied,
}

/// The name of a two-way subscription's direction from its target to its source.
pub fn back_name(subscription: &str) -> String {
    format!("{subscription}.back")
}

impl Model {
    /// The sets of servers that two-way subscriptions tie together.
    pub fn meshes(&self) -> Vec<BTreeSet<&str>> {
        let mut meshes: Vec<BTreeSet<&str>> = Vec::new();
        for spec in self.subscriptions.values().filter(|spec| spec.two_way) {
            let ends = BTreeSet::from([spec.source.as_str(), &spec.target]);
            let touched: Vec<_> = meshes.extract_if(.., |mesh| !mesh.is_disjoint(&ends)).flatten().collect();
            meshes.push(ends.into_iter().chain(touched).collect());
        }
        meshes
    }

    pub fn two_way_problems(&self) -> Vec<String> {
        let (mut problems, mut pairs) = (Vec::new(), BTreeSet::new());
        for (name, spec) in &self.subscriptions {
            let mut add = |problem: String| problems.push(format!("subscription {name} {problem}"));
            if !spec.two_way {
                let source = self.servers.get(&spec.source).map(|it| it.url.to_ascii_lowercase());
                let may_merge = source.is_some_and(|url| url.starts_with("kafka://"));
                spec.two_way_keys(may_merge)
                    .for_each(|key| add(format!("has {key}, which needs two_way = true")));
                continue;
            }
            spec.one_way_keys().into_iter().for_each(&mut add);
            if spec.source == spec.target {
                add("is two-way between a server and itself; name another server".into());
            } else if !pairs.insert(BTreeSet::from([&spec.source, &spec.target])) {
                add(format!(
                    "is the second two-way one between {} and {}; make the two one",
                    spec.source, spec.target
                ));
            }
            let back = back_name(name);
            if self.subscriptions.contains_key(&back) || self.jobs.contains_key(&back) {
                add(format!("needs the name {back} for its way back; rename what has it"));
            }
        }
        for mesh in self.meshes() {
            let own =
                || self.subscriptions.values().filter(|spec| spec.two_way && mesh.contains(&*spec.source));
            let servers = Vec::from_iter(mesh.iter().copied()).join(", ");
            let preferred: BTreeSet<&str> = own().filter_map(|spec| spec.prefer.as_deref()).collect();
            if preferred.len() > 1 || !preferred.is_subset(&mesh) {
                problems.push(format!("prefer must name one and the same of the servers {servers}"));
            }
            if [OnConflict::Resolve, OnConflict::Stop]
                .iter()
                .all(|it| own().any(|spec| spec.on_conflict == Some(*it)))
            {
                problems
                    .push(format!("the subscriptions between {servers} differ in on_conflict; give it once"));
            }
        }
        problems
    }
}

impl SubscriptionSpec {
    fn two_way_keys(&self, may_merge: bool) -> impl Iterator<Item = &'static str> {
        let in_map = |is_set: fn(&MapSpec) -> bool| self.maps.iter().any(is_set);
        let keys = [
            ("existing = \"merge\"", self.existing == Some(Existing::Merge) && !may_merge),
            ("prefer", self.prefer.is_some()),
            ("on_conflict", self.on_conflict.is_some()),
            ("keys", self.keys.is_some() || in_map(|map| map.keys.is_some())),
            ("counters", in_map(|map| !map.counters.is_empty())),
            ("shadow", in_map(|map| map.shadow.is_some())),
            ("guarded_triggers", in_map(|map| map.guarded_triggers)),
            ("accept_unique_losses", in_map(|map| map.accept_unique_losses)),
        ];
        keys.into_iter().filter(|(_, is_set)| *is_set).map(|(key, _)| key)
    }

    /// What a two-way subscription cannot have, each with its fix.
    fn one_way_keys(&self) -> Vec<String> {
        let mut problems = Vec::new();
        if self.existing.is_some_and(|existing| existing != Existing::Merge) {
            problems.push(
                "is two-way, so its tables are merged and never replaced; write existing = \"merge\"".into(),
            );
        }
        if self.on_error != super::OnError::Stop {
            problems.push("is two-way, and has no quarantine; take out on_error".into());
        }
        if !self.accept_side_effects.is_empty() {
            problems.push("is two-way, so its triggers must be guarded; take out accept_side_effects".into());
        }
        if self.commit_count.is_some() {
            problems.push("is two-way, and takes no commit_count".into());
        }
        for map in &self.maps {
            let lossy = [
                ("where", map.filter.is_some()),
                ("exclude", !map.exclude.is_empty()),
                ("compute", !map.compute.is_empty()),
                ("rules", !map.rules.is_empty()),
                ("kind", map.kind != TargetKind::Copy),
            ];
            for (key, _) in lossy.into_iter().filter(|(_, is_set)| *is_set) {
                let from = &map.from;
                problems.push(format!("has a map of {from} that cannot be inverted; take out its `{key}`"));
            }
            if map.resolution == Resolution::None {
                problems.push(format!(
                    "needs resolution by shadow table for {}, or the servers would swap their rows; take out resolution = \"none\"",
                    map.from
                ));
            }
        }
        problems
    }
}
