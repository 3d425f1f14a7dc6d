//! A consumer: a subscription that reads Kafka's topics into a database. Kafka is its log, so it has no
//! capture and keeps nothing in the state folder.
//!
//! Each partition has a row on the target with its next offset, which commits with the data. A writer
//! locks that row and must find the revision that it last saw, so of two that each take a partition for
//! their own only one can write. The consumer group merely advises who should try.
//!
//! Offsets make each message count once, and stamps each event ([`cursor`]). A key's events share a
//! partition, and so keep their order. Three things tie partitions together, and none makes one wait for
//! another: a truncate moves all the topic's rows at once ([`ground`]), and a row that needs another
//! partition's unique value or cells waits beside its table ([`waiting`]).

mod apply;
mod check;
mod crowd;
mod cursor;
mod evolve;
mod expiry;
mod flow;
mod ground;
mod intake;
mod lane;
mod plan;
mod scout;
mod session;
mod settle;
mod store;
mod topic;
mod waiting;
mod watch;

use std::time::{Duration, Instant};

use wakeline_core::contract::{Broker, Codec, Commit, Durability, Peer};
use wakeline_core::{Error, ErrorKind, Result, Table};

use crate::model::SubscriptionSpec;
use crate::subscription::Subscription;
use crate::{Choice, Project};
pub use flow::Flow;
use store::Store;

/// How long a process waits for another that is creating or altering tables.
const PATIENCE: Duration = Duration::from_secs(30);

/// The codec of each kind of database, by [`Traits::engine`](wakeline_core::contract::Traits::engine).
pub type Codecs = fn(&str) -> Option<&'static dyn Codec>;

#[derive(Clone, Copy)]
pub struct Consumer<'a> {
    pub project: &'a Project,
    pub name: &'a str,
    pub spec: &'a SubscriptionSpec,
}

impl Project {
    pub(crate) fn consumers(&self) -> impl Iterator<Item = Consumer<'_>> + Clone {
        let all = self.model.subscriptions.iter().map(|(name, spec)| Consumer { project: self, name, spec });
        all.filter(|it| self.broker(&it.spec.source).is_some())
    }

    /// Wakeline's topics hold cells of the database that they come from, which this model need not have.
    /// Refuses a model that asks of Kafka what it cannot give.
    pub fn with_codecs(mut self, codecs: Codecs) -> Result<Self> {
        self.codecs = codecs;
        let needless = self
            .model
            .subscriptions
            .iter()
            .find(|(_, it)| it.decimals.is_some() && self.broker(&it.source).is_none());
        let needless = needless.map(|(name, _)| {
            (name.as_str(), ("has decimals, but does not read Kafka".into(), "take it out"))
        });
        let first = self.consumers().find_map(|it| Some((it.name, it.problem()?))).or(needless);
        match first {
            Some((name, (problem, fix))) => {
                Err(Error::new(ErrorKind::Usage, format_args!("subscription {name} {problem}")).with_fix(fix))
            }
            None => Ok(self),
        }
    }

    /// The consumer that an order is about, if it is about nothing else.
    pub(crate) fn chosen_consumer(&self, choice: &Choice) -> Option<Consumer<'_>> {
        let is_alone = self.consumers().count() == self.model.subscriptions.len();
        self.consumers().find(|it| if choice.only.is_empty() { is_alone } else { choice.takes(it.name) })
    }

    /// For the orders that need a source's tables or its log.
    pub(crate) fn refuse_consumers(&self, choice: &Choice) -> Result<()> {
        let Some(Consumer { name, .. }) = self.chosen_consumer(choice) else { return Ok(()) };
        Err(Error::new(ErrorKind::Usage, format_args!("{name} reads Kafka, and this command needs a database as the source"))
            .with_fix("to load a table again, resync it where it is published; to compare, run `wakeline verify SOURCE TARGET` with both databases"))
    }
}

impl<'a> Consumer<'a> {
    fn subscription(self) -> Subscription<'a> {
        Subscription { project: self.project, name: self.name, spec: self.spec }
    }

    fn broker(self) -> &'a dyn Broker {
        self.project.broker(&self.spec.source).expect("that is what makes it a consumer")
    }

    fn on_source<T>(self, outcome: Result<T>) -> Result<T> {
        outcome.map_err(|error| error.on_server(&self.spec.source))
    }

    fn target_codec(self) -> &'static dyn Codec {
        self.project.connector(&self.spec.target).expect("the model has its servers").codec()
    }

    fn codec_of(self, table: &Table) -> Result<&'static dyn Codec> {
        let codec = (self.project.codecs)(&table.engine).ok_or_else(|| {
            let cause = format!(
                "the table comes from a kind of database that this Wakeline does not know: {}",
                table.engine
            );
            Error::new(ErrorKind::Setup, cause)
                .in_table(&table.name)
                .with_fix("use the version that publishes it")
        })?;
        Ok(wakeline_debezium::with_computed(&table.engine, codec))
    }

    fn open_peer(self) -> Result<Box<dyn Peer>> {
        self.project
            .connector(&self.spec.target)?
            .peer(&self.project.stop)
            .map_err(|it| it.on_server(&self.spec.target))
    }

    /// A connection that no other process of the subscription has meanwhile, with the revision of its claim.
    fn claim(self) -> Result<(Box<dyn Peer>, i64)> {
        let (mut peer, start) = (self.open_peer()?, Instant::now());
        loop {
            match peer.claim(self.name) {
                Err(error) if error.kind() == ErrorKind::Transient && start.elapsed() < PATIENCE => {
                    self.project.stop.sleep(Duration::from_millis(20))?;
                    peer = self.open_peer()?;
                }
                Ok(stored) if !stored.checkpoint.is_empty() => {
                    let cause = format!("subscription {} was fed here straight from a database", self.name);
                    return Err(Error::new(ErrorKind::Setup, cause)
                        .with_fix("tear that down, or give this one another name"));
                }
                stored => return stored.map(|stored| (peer, stored.revision)),
            }
        }
    }

    /// For creating and altering tables.
    fn alone<T>(self, work: impl FnOnce(&mut dyn Peer, &Store) -> Result<T>) -> Result<T> {
        let _creating = self.project.creating[&self.spec.target].lock();
        let (mut peer, _) = self.claim()?;
        let store = Store::create(&mut *peer, self.target_codec(), self.name)?;
        work(&mut *peer, &store)
    }

    /// Batches do not wait for the disk, since Kafka still has them. A run that ends does.
    fn make_durable(self) -> Result<()> {
        let (mut peer, revision) = self.claim()?;
        peer.commit(Commit { revision, checkpoint: "", tables: &[], durability: Durability::Durable })
    }

    /// Removes its offsets and the rows that wait, and none of the data.
    pub fn teardown(self) -> Result<()> {
        let mut peer = self.open_peer()?;
        let store = Store::open(&mut *peer, self.target_codec(), self.name)?;
        let removed =
            store.map_or(Ok(()), |store| store.teardown(&mut *peer)).and_then(|()| peer.teardown(self.name));
        removed.map_err(|error| error.on_server(&self.spec.target))
    }
}
