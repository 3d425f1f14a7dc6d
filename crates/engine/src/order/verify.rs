//! `verify` and `verify --repair`, over all chosen subscriptions.

use std::sync::Arc;

use wakeline_core::{Error, ErrorKind, Result, Stop};

use super::choice::Share;
use super::{Choice, Consent, Venue};
use crate::{Comparison, Project};

impl Project {
    /// Compares each table as it is now on the source with how it is now on the target.
    pub fn verify(&self) -> Result<Vec<Comparison>> {
        self.compare(&Choice::default(), false, Venue::Alone, &self.stop)
    }

    pub(super) fn compare(
        &self,
        choice: &Choice,
        catch_up: bool,
        venue: Venue,
        cancel: &Stop,
    ) -> Result<Vec<Comparison>> {
        let shares = self.shares_to_compare(choice)?;
        let runs = match venue {
            Venue::Alone if !catch_up => Vec::new(),
            Venue::Alone => self.runnable(&shares)?,
            Venue::Running => names(&shares),
        };
        let compare = |(subscription, tables): &Share<'_>| {
            if runs.iter().any(|name| name == subscription.name) && !subscription.spec.two_way {
                match subscription.verify_in_step(tables.as_ref(), cancel) {
                    Err(error) if !catch_up && self.board.is_idle(subscription.name) => {
                        self.stop.check().map_err(|_| error)?
                    }
                    outcome => return outcome,
                }
            }
            subscription.verify_at_rest(tables.as_ref(), cancel)
        };
        self.attended(venue, runs.clone(), || each(&shares, compare))
    }

    pub(super) fn repair(&self, choice: &Choice, venue: Venue, cancel: &Stop) -> Result<Vec<Comparison>> {
        let shares = self.shares_to_compare(choice)?;
        let runs = if venue == Venue::Alone { self.runnable(&shares)? } else { names(&shares) };
        let consent = Arc::new(consent_for(&shares));
        let repair = |share @ (subscription, tables): &Share<'_>| {
            if runs.iter().any(|name| name == subscription.name) {
                self.mend(share, &consent, venue, cancel)
            } else {
                subscription.repair_unreplicated(tables.as_ref(), cancel)
            }
        };
        self.board.with_consent(&consent, || self.attended(venue, runs.clone(), || each(&shares, repair)))
    }

    /// Makes a running subscription's tables equal to the source's.
    pub(super) fn mend(
        &self,
        (subscription, tables): &Share<'_>,
        consent: &Consent,
        venue: Venue,
        cancel: &Stop,
    ) -> Result<Vec<Comparison>> {
        self.reviving(subscription.name, venue, || {
            if subscription.spec.two_way {
                return subscription.merge_again(tables.as_ref(), consent.renews_all, cancel);
            }
            subscription.repair_in_step(tables.as_ref(), consent, cancel)
        })
    }

    fn shares_to_compare(&self, choice: &Choice) -> Result<Vec<Share<'_>>> {
        let shares = self.shares(choice)?;
        if shares.is_empty() && !self.chosen_publications(choice).is_empty() {
            return Err(Error::new(
                ErrorKind::Usage,
                "topics hold events, which cannot be compared with tables",
            )
            .with_fix(
                "compare a database that they are applied to; `wakeline resync` publishes tables anew",
            ));
        } else if shares.is_empty() {
            return Err(Error::new(ErrorKind::Usage, "the model has no subscription to compare")
                .with_fix("add or name a [subscription.NAME]"));
        }
        Ok(shares)
    }

    /// A run with another state folder would let the source forget what the right one still needs.
    fn runnable(&self, shares: &[Share<'_>]) -> Result<Vec<String>> {
        let names = self.established(shares)?;
        let Some(name) = names.first().filter(|_| !self.has_run()) else { return Ok(names) };
        let cause = format!("{} is not the state folder of subscription {name}", self.state().0.display());
        Err(Error::new(ErrorKind::Setup, cause)
            .with_fix("name its folder with --state, or its process with --at; if the folder is lost, run the subscription first"))
    }

    /// The subscriptions that have run before. Comparing never sets up a replication.
    pub(super) fn established(&self, shares: &[Share<'_>]) -> Result<Vec<String>> {
        let mut names = Vec::new();
        for (subscription, _) in shares {
            names.extend(subscription.stored_ledger()?.map(|_| subscription.name.to_owned()));
        }
        Ok(names)
    }
}

pub fn consent_for(shares: &[Share<'_>]) -> Consent {
    let tables = shares.iter().map(|(subscription, tables)| (subscription.name.to_owned(), tables.clone()));
    Consent { tables: tables.collect(), ..Consent::default() }
}

fn names(shares: &[Share<'_>]) -> Vec<String> {
    shares.iter().map(|(subscription, _)| subscription.name.to_owned()).collect()
}

/// One subscription after the other, so that memory does not grow with their number.
pub fn each(
    shares: &[Share<'_>],
    work: impl Fn(&Share<'_>) -> Result<Vec<Comparison>>,
) -> Result<Vec<Comparison>> {
    Ok(shares.iter().map(work).collect::<Result<Vec<_>>>()?.concat())
}
