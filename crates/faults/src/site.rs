//! A database on a server that no other trial uses meanwhile, behind a proxy.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use wakeline_testkit::{Database, Engine, Mysql, Postgres, Proxy, Shutdown, sqlite};

enum Server {
    Postgres(Postgres),
    Mysql(Mysql),
}

/// Servers between two trials, since starting one costs more than several faults.
#[derive(Default)]
pub struct Pool(Mutex<Vec<(Engine, Server)>>);

pub struct Site {
    pub engine: Engine,
    /// SQLite has neither this nor a server.
    pub proxy: Option<Proxy>,
    pub database: Arc<Database>,
    server: Option<Server>,
    /// Set by a restart of the server, and cleared by the application once it has written again.
    pub was_down: Arc<AtomicBool>,
}

impl Pool {
    pub fn site(&self, engine: Engine) -> Site {
        let mut idle = self.0.lock().unwrap();
        let server = idle.iter().position(|it| it.0 == engine).map(|at| idle.swap_remove(at).1);
        drop(idle);
        let server = server.or_else(|| match engine {
            Engine::Postgres(version) => {
                Some(Server::Postgres(Postgres::private(version, &["autovacuum = on"])))
            }
            Engine::Mysql(flavor) => Some(Server::Mysql(Mysql::private(flavor, &[]))),
            Engine::Sqlite => None,
        });
        let (database, port) = match &server {
            Some(Server::Postgres(server)) => (server.database(), Some(server.port())),
            Some(Server::Mysql(server)) => (server.database(), Some(server.port())),
            None => (sqlite().with("PRAGMA journal_mode = WAL"), None),
        };
        Site {
            engine,
            proxy: port.map(Proxy::to),
            database: database.into(),
            server,
            was_down: Arc::default(),
        }
    }

    pub fn take_back(&self, Site { engine, proxy, database, server, .. }: Site) {
        drop((proxy, database));
        self.0.lock().unwrap().extend(server.map(|server| (engine, server)));
    }
}

impl Site {
    /// As Wakeline gets it.
    pub fn url(&self) -> String {
        let url = &self.database.url;
        self.proxy.as_ref().map_or_else(|| url.clone(), |proxy| proxy.url(url))
    }

    pub fn restart(&self, how: Shutdown) {
        self.was_down.store(true, Ordering::SeqCst);
        match self.server.as_ref().expect("SQLite has no server") {
            Server::Postgres(server) => server.restart(how),
            Server::Mysql(server) => server.restart(how),
        }
    }
}
