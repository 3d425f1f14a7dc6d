//! The subscriptions and tables that an order is about.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use wakeline_core::{Error, ErrorKind, Result};
use wildmatch::WildMatch;

use crate::Project;
use crate::catalog::Catalog;
use crate::inspect::NO_CAPTURE;
use crate::model::SubscriptionSpec;
use crate::project::unknown;
use crate::subscription::Subscription;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Choice {
    /// Names or patterns, on the source or on the target; all tables if empty.
    pub tables: Vec<String>,
    /// Whether `tables` are only names on the target, to the letter, as status and reports show them.
    pub exact: bool,
    /// Subscribers; all if empty.
    pub only: Vec<String>,
    /// The addresses of a source and a target: only the subscriptions from the one to the other.
    pub between: Option<[String; 2]>,
}

/// A subscription and some of its target tables, or `None` for all.
pub type Share<'a> = (Subscription<'a>, Option<BTreeSet<String>>);

/// Of a table's spellings, its name on the target without the default schema.
const ON_TARGET: usize = 2;

impl Choice {
    pub fn takes(&self, subscriber: &str) -> bool {
        self.only.is_empty() || self.only.iter().any(|name| name == subscriber)
    }

    /// The tables that `wish` stands for. A table's very name means that table, though it may read as a pattern too.
    pub(crate) fn meant<'a, T>(
        &self,
        wish: &str,
        tables: &'a [T],
        spellings: impl Fn(&T) -> &[String],
    ) -> Vec<&'a T> {
        if self.exact {
            return tables.iter().filter(|table| spellings(table)[ON_TARGET] == wish).collect();
        }
        let those = |fits: &dyn Fn(&String) -> bool| {
            Vec::from_iter(tables.iter().filter(|table| spellings(table).iter().any(fits)))
        };
        let (named, pattern) =
            (those(&|name| name == wish), WildMatch::new_case_insensitive(&wish.trim().replace('"', "")));
        if named.is_empty() { those(&|name| pattern.matches(name)) } else { named }
    }
}

impl Project {
    pub(crate) fn is_between(&self, choice: &Choice, spec: &SubscriptionSpec) -> bool {
        let ends =
            [&spec.source, &spec.target].map(|server| self.connector(server).map(|it| it.location()).ok());
        choice.between.as_ref().is_none_or(|between| between.clone().map(Some) == ends)
    }

    pub(crate) fn shares(&self, choice: &Choice) -> Result<Vec<Share<'_>>> {
        self.refuse_consumers(choice)?;
        let subscribers = self.subscribers();
        let names = || subscribers.iter().map(|subscriber| subscriber.name());
        if let Some(name) = choice.only.iter().find(|&name| names().all(|known| known != name)) {
            return Err(unknown("subscriber", name, names()));
        }
        let mut chosen: Vec<_> = self
            .all_subscriptions()
            .filter(|it| choice.takes(it.name) && self.is_between(choice, it.spec))
            .collect();
        chosen.retain(|it| !choice.only.is_empty() || choice.between.is_some() || !it.has_given_way());
        if chosen.is_empty() && choice.between.is_some() && self.chosen_publications(choice).is_empty() {
            return Err(Error::new(
                ErrorKind::Usage,
                "the state folder's process replicates other databases",
            )
            .with_fix("write the URLs as it has them, or name another state folder"));
        }
        if choice.tables.is_empty() {
            return Ok(chosen.into_iter().map(|subscription| (subscription, None)).collect());
        }
        self.find_tables(chosen, choice)
    }

    fn find_tables<'a>(&self, chosen: Vec<Subscription<'a>>, choice: &Choice) -> Result<Vec<Share<'a>>> {
        // Each table's spellings; for a subscription's, also its number and the name on its target.
        let mut candidates = Vec::new();
        for publication in self.chosen_publications(choice) {
            candidates
                .extend(publication.spellings()?.into_iter().map(|spellings| (spellings.to_vec(), None)));
        }
        for (at, subscription) in chosen.iter().enumerate() {
            let selection = self.survey(&subscription.spec.source)?.selection_at_rest(subscription.name);
            let target = subscription.open_target()?;
            for (source, name) in subscription.pairs(&selection, target.identity()) {
                let source = &source.captured.table.name;
                let spellings = vec![
                    source.relative_to(&selection.identity.default_schema),
                    source.to_string(),
                    name.relative_to(&target.identity().default_schema),
                    name.to_string(),
                ];
                candidates.push((spellings, Some((at, name.to_string()))));
            }
        }
        let mut tables = vec![BTreeSet::new(); chosen.len()];
        for wish in &choice.tables {
            let meant = choice.meant(wish, &candidates, |(spellings, _)| spellings);
            if meant.is_empty() {
                let known =
                    BTreeSet::from_iter(candidates.iter().map(|(spellings, _)| spellings[0].as_str()));
                return Err(unknown("replicated table", wish, known.iter().copied()));
            }
            for (at, name) in meant.into_iter().filter_map(|(_, place)| place.clone()) {
                tables[at].insert(name);
            }
        }
        let shares = chosen.into_iter().zip(tables).filter(|(_, tables)| !tables.is_empty());
        Ok(shares.map(|(subscription, tables)| (subscription, Some(tables))).collect())
    }

    /// For a model that was made from two URLs and is about to run: gives its subscription the tables
    /// that it had when it last ran, since a run with others would add or give up tables.
    pub fn keep_replicated_tables(&mut self) -> Result<()> {
        let (name, spec, mut known) = match (self.all_subscriptions().next(), self.publications().next()) {
            (Some(it), _) => {
                (it.name, it.spec, it.stored_ledger()?.map(|it| it.source_tables()).unwrap_or_default())
            }
            (_, Some(it)) => (it.name, it.spec, it.source_tables()?),
            _ => return Ok(()),
        };
        let (name, server) = (name.to_owned(), &spec.source);
        let coverage = Catalog::preview(&self.state())?.coverage(server)?;
        known.extend(coverage.iter().filter(|it| it.is_captured).map(|it| it.table.name.to_string()));
        known.extend(self.two_way_tables(server)?.iter().map(ToString::to_string));
        self.two_way_own_tables(server)?.iter().for_each(|own| _ = known.remove(&own.to_string()));
        let listed = self.open_source(server, NO_CAPTURE)?.list().map_err(|error| error.on_server(server))?;
        let listed: BTreeSet<String> = listed.iter().map(|table| table.name.to_string()).collect();
        let tables = &mut self.model.subscriptions.get_mut(&name).expect("it was just seen").tables;
        // A table that is gone may live on under another name, which only a pattern finds.
        if !known.is_empty() && known.is_subset(&listed) {
            tables.clear();
        }
        tables.extend(known.intersection(&listed).cloned());
        Ok(())
    }
}
