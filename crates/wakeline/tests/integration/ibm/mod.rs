//! Sources that are read through IBM's CD and CCD tables, and the levels that must agree.

mod by_hand;
mod chains;
mod levels;
mod live;

use crate::support::ibm::*;
use crate::support::*;

/// Each row's cells between bars. Numbers are shown alike whatever their type.
#[track_caller]
fn table(database: &Database, query: &str) -> Vec<String> {
    let shown =
        |cell: &Cell| cell.to_string().parse::<f64>().map_or_else(|_| cell.to_string(), |it| it.to_string());
    database.rows(query).iter().map(|row| row.iter().map(shown).collect::<Vec<_>>().join("|")).collect()
}

#[track_caller]
fn once(wakeline: &Wakeline) -> Outcome {
    wakeline.run(&["run", "--once"])
}

/// The account is trusted, so any password does.
#[cfg(feature = "odbc")]
fn connection_string(host: &Database) -> String {
    let (port, name) = (shared_server().port(), &host.name);
    format!(
        "Driver={{PostgreSQL Unicode}};Server=127.0.0.1;Port={port};Database={name};UID=postgres;PWD={{hunter2;}}}}x}}"
    )
}
