//! Whatever keeps a cutover from being safe leaves the replication as it was.

use super::*;

#[test]
fn an_open_transaction_holds_it_up() {
    for source in [Engine::POSTGRES, Engine::MARIADB, Engine::MYSQL, Engine::Sqlite] {
        let mut pair = items_on(Route { source, target: Engine::Sqlite });
        if source == Engine::MARIADB {
            let server = Mysql::shared(Flavor::Mariadb);
            let account = server.account("");
            server
                .administer(&format!("GRANT SELECT, REPLICATION SLAVE, BINLOG MONITOR ON *.* TO {account}"));
            pair.source_url = server.url(&account, &pair.source.name);
            pair.catch_up();
            pair.run("cutover", &[]).exits(1).complains(&["LOCK TABLES", "PROCESS"]);
            server.administer(&format!("GRANT PROCESS ON *.* TO {account}"));
        }
        let (mut process, mut session) = (pair.follow(), pair.source.session());
        session.sql("BEGIN;\nUPDATE items SET amount = 7 WHERE id = 3;");
        let mut seconds = 1;
        // On a slow machine the time may run out before the transaction is seen.
        wait_until("it to name the transaction", || {
            seconds += 1;
            let outcome = pair
                .run("cutover", &["--timeout", &format!("{seconds}s")])
                .exits(1)
                .complains(&["timed out"]);
            outcome.stderr.contains("writes have not stopped")
        });
        session.sql("COMMIT");
        pair.wait_equal(&mut process);
        process.stop();
    }
}

#[test]
fn differences_quarantine_and_lossy_maps_refuse_it() {
    let target = sqlite()
        .with("CREATE TABLE items (id integer PRIMARY KEY, name text, amount integer CHECK (amount < 50))");
    let pair = pair(stocked(sqlite()), target);
    let cut_over = || pair.wakeline.run(&["cutover", "reporting", "--reverse"]);
    write_model(&pair, &format!("{REPORTING}on_error = 'quarantine'"));
    cut_over().exits(1).complains(&["has not run"]);
    pair.wakeline.run(&["cutover", "reportin"]).exits(2).complains(&["did you mean reporting"]);
    pair.wakeline.run(&["cutover", "postgres://app:hunter2@db/x"]).exits(2).conceals("hunter2");
    pair.wakeline.run(&["run", "--once"]).succeeds();

    let objects = [pair.source.objects(), pair.target.objects()];
    pair.target.sql("UPDATE items SET name = 'wrong' WHERE id = 4");
    assert!(!cut_over().exits(1).prints(&["id=4", "Do not switch"]).stdout.contains(SAFE));
    assert_eq!([pair.source.objects(), pair.target.objects()], objects);

    pair.source.sql("UPDATE items SET amount = 99 WHERE id = 5");
    cut_over().exits(1).complains(&["in quarantine"]);

    let pair = items_on(LIKE_ROUTES[1]);
    write_model(
        &pair,
        &format!("{REPORTING}[[subscription.reporting.map]]\nfrom = 'items'\nwhere = 'id < 9'"),
    );
    pair.wakeline.run(&["run", "--once"]).succeeds();
    pair.wakeline.run(&["cutover", "reporting", "--reverse"]).exits(1).complains(&["leaves out rows"]);
}

#[test]
fn a_write_during_the_cutover_refuses_it() {
    let source = stocked(sqlite()).with("CREATE TABLE visits (page integer)");
    let pair = pair(source, Engine::POSTGRES.database());
    let mut process = pair.follow();
    pair.target.sql("ALTER TABLE visits REPLICA IDENTITY DEFAULT");
    pair.run("cutover", &["--reverse"]).exits(1).complains(&["way back cannot start", "visits", "--fix"]);

    // The way back's slot waits for this transaction, after the writes were seen to have stopped.
    let mut blocker = pair.target.session();
    blocker.sql("BEGIN;\nSELECT txid_current();");
    let command = pair.spawn("cutover", &["--reverse", "--fix"]);
    wait_until("the way back's capture", || pair.target.count("pg_publication") > 0);
    // No comparison could see this.
    pair.source.sql("UPDATE items SET amount = 8 WHERE id = 2;\nUPDATE items SET amount = 0 WHERE id = 2;");
    blocker.sql("COMMIT");
    command.finish().exits(1).complains(&["during the cutover, table items was written"]);
    assert_eq!(pair.target.count(SLOTS) + pair.target.count("pg_publication"), 0);
    add_items(&pair.source, 2);
    pair.wait_equal(&mut process);
    process.stop();
}

#[test]
fn a_table_is_never_left_behind_unnoticed() {
    let pair = items_on(LIKE_ROUTES[1]);
    pair.catch_up();
    pair.source.sql("CREATE TABLE notes (id integer PRIMARY KEY);\nINSERT INTO notes VALUES (1);");
    pair.run("cutover", &[]).exits(2).complains(&["not replicated: notes", "--tables"]);
    pair.run("cutover", &["--tables", "items"]).exits(1).complains(&["not replicated: notes", "--leave"]);
    pair.source.sql("CREATE TABLE scratch (id integer PRIMARY KEY)");
    let options = ["--tables", "items,notes", "--leave", "scr*"];
    pair.run("cutover", &options)
        .succeeds()
        .prints(&["notes: equal, 1 row"])
        .complains(&["not replicated: scratch"]);
}

#[test]
fn a_number_that_is_drawn_during_the_cutover_refuses_it() {
    let source = stocked(Engine::POSTGRES.database()).with("CREATE SEQUENCE invoices");
    let pair = pair(source, Engine::POSTGRES.database());
    let process = pair.follow();
    // The way back's slot waits for this transaction.
    let mut blocker = pair.target.session();
    blocker.sql("BEGIN;\nSELECT txid_current();");
    let command = pair.spawn("cutover", &["--reverse"]);
    wait_until("the way back's capture", || pair.target.count("pg_publication") > 0);
    pair.source.sql("SELECT nextval('invoices')");
    blocker.sql("COMMIT");
    command.finish().exits(1).complains(&["during the cutover", "invoices gave out a number"]);
    process.stop();
}
