//! Kills in the middle of an alteration, and accounts with few rights.

use super::*;

const CHANGES: &str = "
    ALTER TABLE items RENAME COLUMN amount TO total;
    ALTER TABLE items RENAME COLUMN name TO amount;
    ALTER TABLE items ADD name integer DEFAULT 7;
    INSERT INTO items VALUES (30, 'new', 1, 2);";

#[test]
fn a_kill_between_a_targets_ddl_and_its_commit_does_no_harm() {
    for target in [Engine::MYSQL, Engine::MARIADB] {
        let pair = copied(items_on(Route { source: Engine::Sqlite, target }));
        pair.source.sql(CHANGES);
        // An open transaction holds the first DDL up, which then ends while no one is there to commit.
        let mut reader = pair.target.session();
        reader.sql("BEGIN;\nSELECT * FROM items");
        let mut process = pair.spawn("replicate", &[]);
        let waiting = "information_schema.PROCESSLIST WHERE DB = DATABASE() AND INFO LIKE 'ALTER TABLE%'";
        process.wait_until("the DDL to wait", || pair.target.count(waiting) > 0);
        let mut blocker = pair.target.session();
        blocker.sql("BEGIN;\nSELECT * FROM _wakeline_subscriptions FOR UPDATE");
        reader.sql("COMMIT");
        process.wait_until("the DDL to end", || pair.target.count(waiting) == 0);
        process.kill();
        blocker.sql("COMMIT");
        assert_eq!(pair.target.count("items WHERE total >= 0"), 20);
        pair.catch_up().conceals(RESYNC);
    }
}

/// Expects a refusal, and has the owner run the statements that it gives.
fn owner_runs_the_statements(pair: &Pair) {
    pair.catch_up();
    pair.source.sql(CHANGES);
    let refusal = pair.once(&[]).exits(1).complains(&["items", "could not be altered"]).stderr;
    let statements = refusal.split_once("then start again: ").unwrap().1.lines().next().unwrap();
    pair.target.sql(&statements.replace("; ", ";\n"));
    pair.catch_up().conceals(RESYNC);
}

#[test]
fn an_account_that_may_not_alter_the_target_gets_the_statements() {
    let (server, target) = (shared_server(), Engine::POSTGRES.database().with(ITEMS));
    let (account, mut pair) = (server.account(""), pair(stocked(sqlite()), target));
    pair.target.sql(&format!(
        "GRANT CREATE ON DATABASE {} TO {account};\nGRANT ALL ON items TO {account}",
        pair.target.name
    ));
    pair.target_url = server.url(&account, &pair.target.name);
    owner_runs_the_statements(&pair);

    let (server, target) = (Mysql::shared(Flavor::Mariadb), Engine::MARIADB.database().with(ITEMS));
    let (account, mut pair) = (server.account(""), crate::support::pair(stocked(sqlite()), target));
    server.administer(&format!(
        "GRANT SELECT, INSERT, UPDATE, DELETE, CREATE, TRIGGER ON {}.* TO {account}",
        pair.target.name
    ));
    pair.target_url = server.url(&account, &pair.target.name);
    owner_runs_the_statements(&pair);
}

#[test]
fn no_superuser_is_needed_at_either_end() {
    let server = shared_server();
    let [source, target] = ["REPLICATION", ""].map(|rights| server.database_of(&server.account(rights)));
    let pair = copied(pair(stocked(source), target));
    replays(&pair, CHANGES);
    resyncs(&pair, "ALTER TABLE items ALTER total TYPE bigint USING total * 2");
}
