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
    /// Subscribers; all if empty.
    pub only: Vec<String>,
    /// The addresses of a source and a target: only the subscriptions from the one to the other.
    pub between: Option<[String; 2]>,
}

/// A subscription and some of its target tables, or `None` for all.
pub type Share<'a> = (Subscription<'a>, Option<BTreeSet<String>>);

impl Choice {
    pub fn takes(&self, subscriber: &str) -> bool {
        self.only.is_empty() || self.only.iter().any(|name| name == subscriber)
    }

    /// One for each of its tables.
    pub(crate) fn patterns(&self) -> Vec<WildMatch> {
        self.tables
            .iter()
            .map(|wish| WildMatch::new_case_insensitive(&wish.trim().replace('"', "")))
            .collect()
    }
}

impl Project {
    pub(crate) fn is_between(&self, choice: &Choice, spec: &SubscriptionSpec) -> bool {
        let ends =
            [&spec.source, &spec.target].map(|server| self.connector(server).map(|it| it.location()).ok());
        choice.between.as_ref().is_none_or(|between| between.clone().map(Some) == ends)
    }

    pub(crate) fn shares(&self, choice: &Choice) -> Result<Vec<Share<'_>>> {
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
        let mut patterns: Vec<_> = choice.patterns().into_iter().map(|pattern| (pattern, false)).collect();
        let (mut shares, mut known) = (Vec::new(), BTreeSet::new());
        for publication in self.chosen_publications(choice) {
            for spellings in publication.spellings()? {
                patterns.iter_mut().for_each(|it| it.1 |= spellings.iter().any(|name| it.0.matches(name)));
                known.insert(spellings[0].clone());
            }
        }
        for subscription in chosen {
            let selection = self.survey(&subscription.spec.source)?.selection_at_rest(subscription.name);
            let (target, mut tables) = (subscription.open_target()?, BTreeSet::new());
            for (source, name) in subscription.pairs(&selection, target.identity()) {
                let source = &source.captured.table.name;
                let short = source.relative_to(&selection.identity.default_schema);
                let spellings = [
                    &short,
                    &source.to_string(),
                    &name.relative_to(&target.identity().default_schema),
                    &name.to_string(),
                ];
                for (pattern, is_matched) in &mut patterns {
                    if spellings.iter().any(|spelling| pattern.matches(spelling)) {
                        (*is_matched, _) = (true, tables.insert(name.to_string()));
                    }
                }
                known.insert(short);
            }
            shares.extend((!tables.is_empty()).then_some((subscription, Some(tables))));
        }
        match choice.tables.iter().zip(patterns).find(|(_, (_, is_matched))| !is_matched) {
            Some((wish, _)) => Err(unknown("replicated table", wish, known.iter().map(String::as_str))),
            None => Ok(shares),
        }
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
