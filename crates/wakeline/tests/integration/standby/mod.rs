//! Two processes with one model: one leads, and the other takes over.

mod limits;
mod takeover;

use crate::support::*;

/// One of the processes, in a folder of its own.
struct Machine {
    wakeline: Wakeline,
    process: Option<Process>,
}

impl Machine {
    /// `rest` follows the last of the servers.
    fn pair(servers: &[(&str, &str)], rest: &str) -> [Self; 2] {
        [(); 2].map(|()| {
            let wakeline = Wakeline::new(PROGRAM);
            wakeline.model(servers, rest);
            Self { wakeline, process: None }
        })
    }

    fn start(&mut self, options: &[&str]) -> &mut Self {
        self.process = Some(self.wakeline.spawn(&[&["run"], options].concat()));
        self
    }

    fn process(&mut self) -> &mut Process {
        self.process.as_mut().expect("it does not run")
    }

    fn kill(&mut self) {
        self.process.take().expect("it does not run").kill();
    }

    #[track_caller]
    fn stop(&mut self) -> Outcome {
        self.process.take().expect("it does not run").stop()
    }

    #[track_caller]
    fn run(&self, command: &str) -> Outcome {
        self.wakeline.run(&command.split(' ').collect::<Vec<_>>())
    }

    #[track_caller]
    fn wait_for(&mut self, what: &str, holds: impl Fn(&Json) -> bool) -> Json {
        let process = self.process.as_mut().expect("it does not run");
        self.wakeline.wait_for_status(process, what, |status| status["running"] == true && holds(status))
    }

    /// Waits until the sources or subscribers of these names are all in `state`.
    #[track_caller]
    fn shows(&mut self, state: &str, names: &[&str]) -> Json {
        self.wait_for(&format!("{names:?} to be {state}"), |status| {
            let is_in = |list, name| entry(&status[list], "name", name)["state"] == state;
            names.iter().all(|name| is_in("sources", name) || is_in("subscribers", name))
        })
    }
}

#[test]
fn the_guide_works_as_it_stands() {
    let (shop, reports) = (Engine::POSTGRES.database(), Engine::POSTGRES.database());
    Guide::walk_through(PROGRAM, "docs/standby.md")
        .server("postgres://app@db1/shop", &shop)
        .server("postgres://app@db2/reports", &reports)
        .play();
    assert_equal(&shop, &reports);
}

/// A database, and its URL for an account that has only the rights that the manual names.
fn without_superuser(engine: Engine, is_source: bool) -> (Database, String) {
    match engine {
        Engine::Postgres(version) => {
            let server = Postgres::shared(version);
            let database = server.database_of(&server.account(if is_source { "REPLICATION" } else { "" }));
            let url = database.url.clone();
            (database, url)
        }
        Engine::Mysql(flavor) => on_mysql(&Mysql::shared(flavor), is_source),
        Engine::Sqlite => unreachable!("it has no accounts"),
    }
}

fn on_mysql(server: &Mysql, is_source: bool) -> (Database, String) {
    let (database, account) = (server.database(), server.account(""));
    let rights = if is_source {
        server.administer(&format!("GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO {account}"));
        "SELECT, LOCK TABLES"
    } else {
        "SELECT, INSERT, UPDATE, DELETE, CREATE, ALTER, REFERENCES, DROP, TRIGGER"
    };
    server.administer(&format!("GRANT {rights} ON {}.* TO {account}", database.name));
    let url = server.url(&account, &database.name);
    (database, url)
}
