//! A server that is a source, a target and one end of a two-way subscription. A fixture has its
//! tables as SQL, and the test gives them to another server, as after a failover or a restore.

use std::process::Command;

use wakeline_core::contract::{Codec, Connector};
use wakeline_core::{Cell as Stored, Layout, Table};
use wakeline_log::{Batch, Entry, Limit, Log};

use super::*;

const KINDS: &str = r#"
CREATE TABLE kinds (id integer PRIMARY KEY, n numeric(12, 3), f double precision, t varchar(9), b {blob}, d date, at {timestamp}, h time);
@postgres ALTER TABLE kinds ADD yes boolean DEFAULT true, ADD list text[] DEFAULT '{a,NULL}', ADD z timestamptz DEFAULT '2024-01-01 01:00+01', ADD j jsonb DEFAULT '{"a":1}';
@mysql ALTER TABLE kinds ADD bits bit(9) DEFAULT 257, ADD e enum('a', 'é') DEFAULT 'é', ADD l varchar(9) CHARACTER SET latin1 DEFAULT 'ÿ', ADD j json DEFAULT ('{"a": 1}');
"#;

/// Changes of `kinds` wait in the change log, and one of `items` in the server's quarantine. `stock` has had a collision.
fn play(scene: &mut Scene, server: &Database) {
    scene.0.set_variable("SERVER", &server.url);
    let local = scene.database("local").with(STOCKED);
    server.sql(KINDS);
    server.sql(
        "CREATE TABLE stock (id integer PRIMARY KEY, note varchar(9), amount integer NOT NULL);
        INSERT INTO stock VALUES (1, 'first', 10), (2, 'first', 10), (3, 'first', 10);",
    );
    let subscriptions = [
        subscription("ahead", "server", "ahead", "kinds"),
        subscription("behind", "server", "behind", "kinds"),
        subscription("inward", "local", "server", "items") + "on_error = 'quarantine'\n",
        subscription("both", "server", "local", "stock") + "two_way = true\nkeys = 'supplied'\n",
    ];
    let rest = "[[subscription.both.map]]\nfrom = 'stock'\ncounters = ['amount']\n[server.server]\nurl = '${SERVER}'";
    scene.model(&["ahead", "behind", "local"], &(subscriptions.concat() + rest));
    scene.run("check --fix");
    scene.run("run --once");

    server.sql("CREATE UNIQUE INDEX refusal ON items (amount);");
    server.sql("UPDATE stock SET note = 'loser', amount = amount + 1 WHERE id = 1;");
    local.sql("INSERT INTO items VALUES (4, 'refused', 10);");
    std::thread::sleep(std::time::Duration::from_millis(10));
    local.sql("UPDATE stock SET note = 'winner', amount = amount + 2 WHERE id = 1;");
    scene.run("run --once").complains(&["quarantine"]);

    local.sql("UPDATE items SET amount = 21 WHERE id = 2;\nUPDATE stock SET note = 'local' WHERE id = 2;");
    server.sql(
        "DELETE FROM stock WHERE id = 3;
        INSERT INTO kinds (id, n, f, t, b, d, at, h) VALUES (1, -12.5, 0.1, 'één', {hex}'00ff', '2024-02-29', '2024-02-29 23:59:59', '12:30:00');
        INSERT INTO kinds (id) VALUES (2), (3);
        UPDATE kinds SET t = 'later' WHERE id = 2;
        DELETE FROM kinds WHERE id = 3;",
    );
    scene.run("run --once --only ahead");
}

/// The rest of [`play`], once the server is being captured again.
fn assert_target_and_mesh_go_on(scene: &Scene, server: &Database) {
    let local = scene.database("local");
    server.sql("@postgres DROP INDEX refusal;\n@mysql DROP INDEX refusal ON items;");
    scene.run("quarantine retry");
    remove_witness(server);
    assert_eq!(
        shown(server, "SELECT * FROM items ORDER BY id"),
        "1 één 10, 2 two 21, 3 NULL 30, 4 refused 10"
    );
    assert_eq!(shown(server, "SELECT * FROM stock ORDER BY id"), "1 winner 13, 2 local 10");

    let conflicts = scene.run("conflicts --json").json();
    let first = entry(&conflicts, "kind", "update-update");
    scene.run(&format!("conflicts --restore {}", first["id"]));
    server.sql("UPDATE stock SET amount = amount + 5 WHERE id = 2;");
    scene.run("run --once");
    assert_eq!(shown(&local, "SELECT * FROM stock ORDER BY id"), "1 loser 13, 2 local 15");
}

/// All the rows of `kinds` in the server's change log, as canonical values.
fn logged_rows(scene: &Scene, codec: &dyn Codec) -> Vec<String> {
    let folder = scene.paths().into_iter().find(|path| path.to_str().unwrap().contains("/log-server-"));
    let (log, _) = Log::open(&folder.unwrap()).unwrap().unwrap();
    let mut batch = Batch::default();
    log.reader(log.start().offset)
        .unwrap()
        .read(&mut batch, Limit { bytes: 1 << 20, changes: 1000 })
        .unwrap();
    let show = |entry| match entry {
        Entry::Change(registration, change) if registration.name == "kinds" => {
            let row = change.after().unwrap_or(change.subject());
            let cells =
                registration.layout.columns.iter().zip(row.cells()).map(|(column, cell)| match cell {
                    Stored::Value(bytes) => codec.decode(column, bytes).unwrap().to_string(),
                    Stored::Null => "-".into(),
                    Stored::Unchanged => "?".into(),
                });
            Some(format!("{} {}", change.verb(), Vec::from_iter(cells).join("|")))
        }
        _ => None,
    };
    batch.entries().map(Result::unwrap).filter_map(show).collect()
}

pub fn postgres(scene: &mut Scene) {
    let server = shared_server().database();
    play(scene, &server);
    let mut dump = Command::new(shared_server().program("pg_dump"));
    let dump = Process::spawn(dump.args(["--no-owner", &server.url])).finish().succeeds().stdout;
    let is_sql = |line: &&str| !line.is_empty() && !line.starts_with("--") && !line.contains("restrict ");
    scene.0.write("server.sql", &(Vec::from_iter(dump.lines().filter(is_sql)).join("\n") + "\n"));
}

/// A slot cannot be kept in a fixture, so the change log is only read, and the server is captured anew.
#[test]
fn postgres_goes_on_as_a_target_and_its_change_log_is_read() {
    for mut scene in Scene::stored("postgres") {
        let same = r#"true|{a,NULL}|2024-01-01 00:00:00+00:00|{"a": 1}"#;
        let rows = logged_rows(&scene, &wakeline_postgres::TextCodec);
        assert_eq!(
            rows[0],
            format!(r"insert 1|-12.500|0.1|één|\x00ff|2024-02-29|2024-02-29 23:59:59|12:30:00|{same}")
        );
        assert_eq!(
            rows[3..],
            [format!("update 2|-|-|later|-|-|-|-|{same}"), "delete 3|?|?|?|?|?|?|?|?|?|?|?".into()]
        );

        let stored = scene.database("behind").text("SELECT document -> '$.source' FROM _wakeline_tables");
        let stored: Table = serde_json::from_str(&stored).unwrap();
        let server = shared_server().database();
        let connector = wakeline_postgres::Postgres::new(&server.url).unwrap();
        let is_interrupted = |later| connector.interruption(&stored, later, &Layout::default()).is_some();
        assert!(!is_interrupted(&stored) && is_interrupted(&Table::default()), "the lineage is not read");

        let mut psql = Command::new(shared_server().program("psql"));
        psql.args(["--no-psqlrc", "--set=ON_ERROR_STOP=1", &server.url, "--file"])
            .arg(scene.0.path("server.sql"));
        Process::spawn(&mut psql).finish().succeeds();
        server.sql(ADD_WITNESS);
        scene.0.set_variable("SERVER", &server.url);
        scene.run("resync --all --only ahead --only behind --only both");
        scene.run("run --once");
        assert_target_and_mesh_go_on(&scene, &server);
    }
}

const END_OF_STATEMENT: &str = "\n;;\n";

fn shop_on(flavor: Flavor, settings: &[&str]) -> (Mysql, Database) {
    let strict = if flavor == Flavor::Mariadb { "gtid-strict-mode=ON" } else { "gtid-mode=ON" };
    let server = Mysql::private(flavor, &[&[strict], settings].concat());
    server.administer("SET sql_log_bin = 0; CREATE DATABASE shop");
    let shop = server.database_called("shop");
    (server, shop)
}

pub fn mysql(scene: &mut Scene, flavor: Flavor) {
    let (_server, shop) = shop_on(flavor, &["server-id=1"]);
    play(scene, &shop);
    let (mut tables, mut triggers) = (Vec::new(), Vec::new());
    let mut session = shop.session();
    // Names are then shown in quotes that every mode takes.
    session.sql("SET sql_mode = ''");
    for object in shop.objects() {
        let (kind, name) = object.split_once(' ').unwrap();
        let shown = session.rows(&format!("SHOW CREATE {kind} `{name}`")).remove(0);
        if kind == "trigger" {
            let definition = shown[2].to_string();
            let rest = definition.split_once(" TRIGGER ").unwrap().1;
            triggers.extend([format!("SET sql_mode = '{}'", shown[1]), format!("CREATE TRIGGER {rest}")]);
            continue;
        }
        tables.push(shown[1].to_string());
        for row in shop.rows(&format!("SELECT * FROM `{name}`")) {
            tables.push(format!(
                "INSERT INTO `{name}` VALUES ({})",
                Vec::from_iter(row.iter().map(literal)).join(", ")
            ));
        }
    }
    let (variable, executed) = match flavor {
        Flavor::Mariadb => ("gtid_binlog_state", "gtid_binlog_state"),
        Flavor::Mysql => ("gtid_purged", "gtid_executed"),
    };
    let gtids = format!("SET GLOBAL {variable} = '{}'", shop.text(&format!("SELECT @@GLOBAL.{executed}")));
    let script = [vec![gtids, "SET sql_log_bin = 0".into()], tables, triggers].concat();
    scene.0.write("server.sql", &script.join(END_OF_STATEMENT));
}

fn literal(cell: &Cell) -> String {
    match cell {
        Cell::Text(text) => format!("'{}'", text.replace('\'', "''")),
        Cell::Bytes(_) | Cell::RawText(_) => format!("x'{cell}'"),
        _ => cell.to_string(),
    }
}

/// The new server's binlog has none of the changes, so they can only come from the change log.
fn goes_on_after_a_failover(flavor: Flavor) {
    for mut scene in Scene::stored(flavor.product()) {
        let (_server, shop) = shop_on(flavor, &[]);
        let mut session = shop.session();
        scene.read("server.sql").split(END_OF_STATEMENT).for_each(|statement| drop(session.rows(statement)));
        session.sql(ADD_WITNESS);
        shop.sql("INSERT INTO kinds (id) VALUES (4);");
        let behind = scene.database("behind").with("INSERT INTO kinds (id) VALUES (-1);");
        scene.0.set_variable("SERVER", &shop.url);
        scene.run("run --once");
        let same = r#"257 é ÿ {"a": 1}"#;
        assert_eq!(
            shown(&behind, "SELECT * FROM kinds WHERE id = 1"),
            format!("1 -12.5 0.1 één 00ff 2024-02-29 2024-02-29 23:59:59 12:30:00 {same}")
        );
        assert_eq!(shown(&behind, "SELECT id, t FROM kinds"), "-1 NULL, 1 één, 2 later, 4 NULL");
        assert_target_and_mesh_go_on(&scene, &shop);
    }
}

#[test]
fn mariadb_goes_on_in_each_role() {
    goes_on_after_a_failover(Flavor::Mariadb);
}

#[test]
fn mysql_goes_on_in_each_role() {
    goes_on_after_a_failover(Flavor::Mysql);
}
