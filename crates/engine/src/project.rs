//! A model, with a connector for each of its servers.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::Mutex;
use wakeline_core::contract::{Broker, Connector, Source};
use wakeline_core::{Error, ErrorKind, Result, Stop};

use crate::catalog::Catalog;
use crate::condense::Control;
use crate::mesh::TwoWay;
use crate::model::{Model, suggestion};
use crate::order::Board;
use crate::publish::Requests;
use crate::reload::Succession;
use crate::standby::Standby;
use crate::subscriber::Subscriber;
use crate::subscription::Subscription;
use crate::tail::TailState;

pub struct Project {
    pub model: Model,
    pub stop: Stop,
    /// Reaches the condense jobs while they run.
    pub control: Control,
    /// Reaches the subscriptions while they run.
    pub(crate) board: Board,
    connectors: BTreeMap<String, Arc<dyn Connector>>,
    pub(crate) tail: Option<TailState>,
    pub(crate) two_way: TwoWay,
    pub(crate) codecs: crate::consume::Codecs,
    pub(crate) succession: Succession,
    pub(crate) standby: Standby,
    pub(crate) republishing: Requests,
    /// By server. Held while a subscription plans and creates tables there, as several may need the same type or schema.
    pub(crate) creating: BTreeMap<String, Mutex<()>>,
}

/// Eight hex digits that never change between releases, for names that are stored.
pub fn short_hash(parts: &[&str]) -> String {
    format!("{:08x}", xxhash_rust::xxh3::xxh3_64(parts.join("\0").as_bytes()) as u32)
}

/// `name` as up to 30 of `a-z`, `0-9` and `_`.
pub(crate) fn plain(name: &str) -> String {
    name.chars()
        .take(30)
        .map(|c| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '_' })
        .collect()
}

impl Project {
    /// `connect` turns the name of one of the model's servers into a connector.
    pub fn new(
        mut model: Model,
        stop: &Stop,
        connect: impl Fn(&Model, &str) -> Result<Arc<dyn Connector>>,
    ) -> Result<Self> {
        model.add_ways_back()?;
        let connectors = model
            .servers
            .keys()
            .map(|name| Ok((name.clone(), connect(&model, name).map_err(|error| error.on_server(name))?)));
        let creating = model.servers.keys().map(|name| (name.clone(), Mutex::default())).collect();
        let project = Self {
            connectors: connectors.collect::<Result<_>>()?,
            control: Control::new(&model),
            board: Board::new(&model),
            two_way: TwoWay::new(&model),
            model,
            stop: stop.clone(),
            creating,
            tail: None,
            codecs: |_| None,
            succession: Succession::default(),
            standby: Standby::default(),
            republishing: Requests::default(),
        };
        project.check_publishing().map(|()| project)
    }

    /// A project for another model with the same servers.
    pub(crate) fn with_model(&self, model: Model, stop: &Stop) -> Result<Self> {
        Self::new(model, stop, |_, server| Ok(self.connectors[server].clone()))
    }

    pub fn connector(&self, server: &str) -> Result<&dyn Connector> {
        let connector = self.connectors.get(server).map(|connector| &**connector);
        connector.ok_or_else(|| unknown("server", server, self.connectors.keys().map(String::as_str)))
    }

    /// `None` for a server that is a database.
    pub fn broker(&self, server: &str) -> Option<&dyn Broker> {
        self.connectors.get(server)?.broker()
    }

    /// Those between databases. The two-way ones too, from their sources to their targets.
    pub(crate) fn all_subscriptions(&self) -> impl Iterator<Item = Subscription<'_>> {
        let all =
            self.model.subscriptions.iter().map(|(name, spec)| Subscription { project: self, name, spec });
        all.filter(|it| [&it.spec.source, &it.spec.target].iter().all(|server| self.broker(server).is_none()))
    }

    /// Those that are one-way.
    pub(crate) fn subscriptions(&self) -> impl Iterator<Item = Subscription<'_>> {
        self.all_subscriptions().filter(|it| !it.spec.two_way)
    }

    pub(crate) fn subscribers(&self) -> Vec<Box<dyn Subscriber + '_>> {
        let tail = self.tail().map(|tail| Box::new(tail) as Box<dyn Subscriber>);
        self.subscriptions()
            .map(|subscription| Box::new(subscription) as Box<dyn Subscriber>)
            .chain(self.publications().map(|publication| Box::new(publication) as Box<dyn Subscriber>))
            .chain(self.directions().map(|direction| Box::new(direction) as Box<dyn Subscriber>))
            .chain(self.jobs().map(|job| Box::new(job) as Box<dyn Subscriber>))
            .chain(tail)
            .collect()
    }

    /// Those of the subscribers, and of the subscriptions that read Kafka and so no change log.
    pub(crate) fn flow_names(&self) -> Vec<String> {
        let consumers = self.consumers().map(|consumer| consumer.name.into());
        self.subscribers().iter().map(|it| it.name().into()).chain(consumers).collect()
    }

    /// The way on when the source has lost changes.
    pub(crate) fn start_over(&self) -> &'static str {
        match &self.tail {
            Some(_) => crate::tail::START_OVER,
            None => crate::capture::START_OVER,
        }
    }

    pub(crate) fn subscribers_of(&self, server: &str) -> Vec<Box<dyn Subscriber + '_>> {
        self.subscribers().into_iter().filter(|subscriber| subscriber.source() == server).collect()
    }

    /// The servers that are captured from.
    pub(crate) fn sources(&self) -> BTreeSet<String> {
        let registered = self.model.registrations.iter().map(|registration| registration.server.clone());
        registered.chain(self.subscribers().iter().map(|subscriber| subscriber.source().into())).collect()
    }

    /// The name of what is installed on a source. The catalog and every subscriber remember it, so
    /// it outlives the state folder. A new one derives from the first subscriber, so that two
    /// models get two captures, and starting over finds the old one.
    pub(crate) fn capture_name(&self, server: &str, catalog: &Catalog) -> Result<String> {
        if let Some(name) = catalog.capture(server)? {
            return Ok(name);
        }
        for subscriber in self.subscribers_of(server) {
            if let Some(place) = subscriber.recall()? {
                return Ok(place.capture);
            }
        }
        self.new_capture_name(server)
    }

    pub(crate) fn new_capture_name(&self, server: &str) -> Result<String> {
        let subscribers = self.subscribers_of(server);
        let (name, destination) =
            subscribers.first().map(|first| (first.name(), first.destination())).unwrap_or_default();
        Ok(format!(
            "wakeline_{}_{}",
            plain(server),
            short_hash(&[&self.connector(server)?.location(), name, &destination])
        ))
    }

    pub(crate) fn open_source(&self, server: &str, capture: &str) -> Result<Box<dyn Source>> {
        self.connector(server)?.source(capture, &self.stop).map_err(|error| error.on_server(server))
    }
}

pub(crate) fn unknown<'a>(what: &str, name: &str, known: impl Iterator<Item = &'a str> + Clone) -> Error {
    let fix = suggestion(name, known.clone())
        .unwrap_or_else(|| format!("name one of: {}", known.collect::<Vec<_>>().join(", ")));
    Error::new(ErrorKind::Usage, format_args!("the model has no {what} {name}")).with_fix(fix)
}
