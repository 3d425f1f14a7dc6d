//! What a database holds for Wakeline's sake.

use wakeline_testkit::Database;

/// The WAL from one of the slots' positions on, such as `restart_lsn`.
pub fn wal_bytes(database: &Database, from: &str) -> i64 {
    let query = format!(
        "SELECT coalesce(max(pg_current_wal_lsn() - {from}), 0)::bigint FROM pg_replication_slots
         WHERE database = current_database()"
    );
    if database.family() == "postgres" { database.number(&query) } else { 0 }
}

pub fn change_rows(database: &Database) -> i64 {
    rows_of_tables(database, &["%$changes", "cdaccounts", "cdentries", "ibmsnap_signal"])
}

pub fn shadow_rows(database: &Database) -> i64 {
    rows_of_tables(database, &["%shadow%"])
}

fn rows_of_tables(database: &Database, patterns: &[&str]) -> i64 {
    let tables = match database.family() {
        "postgres" => {
            "SELECT schemaname AS place, tablename AS name FROM pg_tables WHERE schemaname <> 'pg_catalog'"
        }
        "mysql" => {
            "SELECT table_schema AS place, table_name AS name FROM information_schema.tables WHERE table_schema = database()"
        }
        _ => "SELECT 'main' AS place, name FROM sqlite_schema WHERE type = 'table'",
    };
    let (mut session, patterns) = (database.session(), patterns.join("' OR name LIKE '"));
    let query = format!(
        r#"SELECT '"' || place || '"."' || name || '"' FROM ({tables}) AS t WHERE name LIKE '{patterns}'"#
    );
    session
        .rows(&query)
        .concat()
        .iter()
        .map(|table| session.number(&format!("SELECT count(*) FROM {table}")))
        .sum()
}
