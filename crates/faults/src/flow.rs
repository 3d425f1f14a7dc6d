//! The kinds of flow: each source with each delivery that it can have.

use std::fmt;

use wakeline_testkit::Engine;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Source {
    Database(Engine),
    /// CD tables in PostgreSQL, beside a stand-in for Capture.
    Ibm,
    /// Files that are unloaded from a SQLite database, which Wakeline never sees.
    Unloads,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Delivery {
    Copy,
    Ccd,
    TwoWay,
    Condense,
    /// Out to topics, and from those into a database.
    Kafka,
}

pub(crate) const ENGINES: [Engine; 4] = [Engine::POSTGRES, Engine::MYSQL, Engine::MARIADB, Engine::Sqlite];

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Flow {
    pub(crate) source: Source,
    pub(crate) delivery: Delivery,
}

impl Source {
    /// Where the application writes.
    pub fn engine(self) -> Engine {
        match self {
            Self::Database(engine) => engine,
            Self::Ibm => Engine::POSTGRES,
            Self::Unloads => Engine::Sqlite,
        }
    }
}

impl Flow {
    /// Each source and each delivery.
    pub const SOAKED: [&str; 7] = [
        "postgres-two-way",
        "postgres-condense",
        "mysql-ccd",
        "mariadb-kafka",
        "sqlite-copy",
        "ibm-copy",
        "unloads-copy",
    ];

    fn all() -> impl Iterator<Item = Self> {
        use Delivery::*;
        let sources = ENGINES.map(Source::Database).into_iter().chain([Source::Ibm, Source::Unloads]);
        let flows = sources.flat_map(|source| {
            [Copy, Ccd, TwoWay, Condense, Kafka].map(|delivery| Self { source, delivery })
        });
        flows.filter(|flow| flow.delivery != TwoWay || matches!(flow.source, Source::Database(_)))
    }

    /// Each name is a flow's, a source's or a delivery's. None means all.
    pub fn named(names: &[impl AsRef<str>]) -> Result<Vec<Self>, String> {
        let fits = |flow: &Self, name: &str| flow.words().contains(&name) || flow.to_string() == name;
        let names: Vec<&str> = names.iter().map(AsRef::as_ref).collect();
        if let Some(name) = names.iter().find(|name| !Self::all().any(|flow| fits(&flow, name))) {
            let known: Vec<_> = Self::all().map(|flow| flow.to_string()).collect();
            return Err(format!("there is no flow {name}; there are {}", known.join(", ")));
        }
        Ok(Self::all().filter(|flow| names.is_empty() || names.iter().any(|name| fits(flow, name))).collect())
    }

    fn words(self) -> [&'static str; 2] {
        let source = match self.source {
            Source::Database(Engine::MARIADB) => "mariadb",
            Source::Database(engine) => engine.family(),
            Source::Ibm => "ibm",
            Source::Unloads => "unloads",
        };
        let delivery = match self.delivery {
            Delivery::Copy => "copy",
            Delivery::Ccd => "ccd",
            Delivery::TwoWay => "two-way",
            Delivery::Condense => "condense",
            Delivery::Kafka => "kafka",
        };
        [source, delivery]
    }
}

impl fmt::Display for Flow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.words().join("-"))
    }
}
