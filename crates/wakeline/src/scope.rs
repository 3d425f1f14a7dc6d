//! What a command works on: a model file, or a model made from two URLs.

use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use wakeline_core::Result;

use wakeline_engine::model::{DEFAULT_STATE, Existing, Keys, Model, Server, SubscriptionSpec};
use wakeline_engine::{Choice, Project, Turned, short_hash};

use crate::Context;
use crate::connect::{Reading, connector, server_connector};

#[derive(Args, Clone, Default)]
pub struct Scope {
    /// The source's URL: postgres://USER@HOST/DATABASE, mysql://USER@HOST/DATABASE or sqlite:PATH
    #[arg(requires = "target")]
    pub source: Option<String>,
    /// The target's URL
    pub target: Option<String>,
    /// Names, or patterns with * [default: all user tables]
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub tables: Vec<String>,
    /// The state folder [default: one for this pair in ./wakeline-state]
    #[arg(long, value_name = "DIR", requires = "source")]
    pub state: Option<PathBuf>,
    /// What to do with a target table that needs a copy but holds rows [default: refuse]
    #[arg(long, requires = "source")]
    pub existing: Option<ExistingArgument>,
    #[command(flatten)]
    pub reading: Reading,
    /// The subscription's name on the target [default: derived from the source's address]
    #[arg(long, requires = "source")]
    pub name: Option<String>,
    /// Tables that may miss what a foreign key does to them, which MySQL does not log
    #[arg(long, value_name = "A,B", value_delimiter = ',', requires = "source")]
    pub accept_lost_cascades: Vec<String>,
    /// Target tables whose own triggers and cascades may act on Wakeline's writes
    #[arg(long, value_name = "A,B", value_delimiter = ',', requires = "source")]
    pub accept_side_effects: Vec<String>,
    /// Replicate in both directions
    #[arg(long, requires = "source")]
    pub two_way: bool,
    /// The server whose writes win collisions [default: the latest write]
    #[arg(long, requires = "two_way", value_parser = ["source", "target"])]
    pub prefer: Option<String>,
    /// The applications give every key, so sequences and auto-increments do not matter
    #[arg(long, requires = "two_way")]
    pub supplied_keys: bool,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum ExistingArgument {
    /// Write just the rows that differ from the source's, in one transaction
    Repair,
    /// Swap its rows for the source's, in one transaction
    Replace,
    /// Unite the rows of both sides, with --two-way; or from Kafka, write over the rows that are there
    Merge,
}

impl Context {
    pub fn load(&self) -> Result<Project> {
        self.project(Model::load(&self.model)?)
    }

    pub fn project(&self, model: Model) -> Result<Project> {
        Project::new(model, &self.stop, server_connector)?.with_codecs(crate::connect::codec)
    }
}

fn locations(source: &str, target: &str) -> Result<[String; 2]> {
    let location = |name, url| {
        connector(url, Path::new(""))
            .map(|connector| connector.location())
            .map_err(|error| error.on_server(name))
    };
    Ok([location("source", source)?, location("target", target)?])
}

impl Scope {
    pub fn open(&self, context: &Context) -> Result<Project> {
        let (Some(source), Some(target)) = (&self.source, &self.target) else { return context.load() };
        let [from, to] = locations(source, target)?;
        if let Some(forward) = self.turned_round([&to, &from])? {
            return forward.open(context);
        }
        let (name, state) = self.name_and_state([&from, &to]);
        let mut model = Model::new(state);
        model
            .servers
            .extend([("source".into(), self.reading.server(source)), ("target".into(), Server::new(target))]);
        model.accept_lost_cascades("source", &self.accept_lost_cascades);
        let subscription = SubscriptionSpec {
            source: "source".into(),
            target: "target".into(),
            tables: if self.tables.is_empty() { vec!["*".into()] } else { self.tables.clone() },
            existing: self.existing.map(|existing| match existing {
                ExistingArgument::Repair => Existing::Repair,
                ExistingArgument::Replace => Existing::Replace,
                ExistingArgument::Merge => Existing::Merge,
            }),
            accept_side_effects: self.accept_side_effects.clone(),
            two_way: self.two_way,
            prefer: self.prefer.clone(),
            keys: self.supplied_keys.then_some(Keys::Supplied),
            ..SubscriptionSpec::default()
        };
        model.subscriptions.insert(name, subscription);
        match model.two_way_problems().pop() {
            Some(problem) => Err(wakeline_core::Error::new(wakeline_core::ErrorKind::Usage, problem)),
            None => context.project(model),
        }
    }

    fn name_and_state(&self, [from, to]: [&str; 2]) -> (String, PathBuf) {
        let kind = if self.two_way { "two-way" } else { "replicate" };
        let name = self.name.clone().unwrap_or_else(|| format!("{kind}-{}", short_hash(&[from])));
        let own_state = Path::new(DEFAULT_STATE).join(format!("replicate-{}", short_hash(&[&name, to])));
        (name, self.state.clone().unwrap_or(own_state))
    }

    /// The replication between `ends`, if a cutover has given it a way back. The URLs then name it in either order.
    fn turned_round(&self, ends: [&str; 2]) -> Result<Option<Self>> {
        let (name, state) = self.name_and_state(ends);
        let turned = Turned::all(&state)?.remove(&name).filter(|it| it.ends == ends && ends[0] != ends[1]);
        let (source, target) = (self.target.clone(), self.source.clone());
        Ok(turned.map(|turned| Self { source, target, tables: turned.tables, ..self.clone() }))
    }

    /// For a command that should find a two-way replication between the two without being told.
    pub fn open_as_installed(&self, context: &Context) -> Result<Project> {
        let both_ways = (self.source.is_some() && !self.two_way)
            .then(|| Self { two_way: true, existing: None, ..self.clone() }.open(context).ok())
            .flatten();
        // A server that is out of reach, or cannot be two-way, is reported by the work itself.
        both_ways.filter(|it| it.has_two_way_tables().unwrap_or(false)).map_or_else(|| self.open(context), Ok)
    }

    /// For a command that may run the subscription, and whose `--tables` only choose among its tables.
    pub fn open_to_run(&self, context: &Context) -> Result<Project> {
        let mut project = self.open_as_installed(context)?;
        if self.source.is_some() && !project.is_running() {
            project.keep_replicated_tables()?;
        }
        Ok(project)
    }

    /// What an order is about.
    pub fn choice(&self, tables: Vec<String>, only: Vec<String>) -> Result<Choice> {
        let between = self.source.as_ref().zip(self.target.as_ref()).map(|(from, to)| locations(from, to));
        Ok(Choice { tables, only, between: between.transpose()?, exact: false })
    }

    /// For a command to which `--tables` means nothing under a model.
    pub fn open_whole(&self, context: &Context) -> Result<Project> {
        if self.source.is_none() && !self.tables.is_empty() {
            return Err(wakeline_core::Error::new(
                wakeline_core::ErrorKind::Usage,
                "--tables needs SOURCE and TARGET",
            )
            .with_fix("with a model, its subscriptions name the tables"));
        }
        self.open(context)
    }
}
