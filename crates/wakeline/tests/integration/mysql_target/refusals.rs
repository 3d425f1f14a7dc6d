//! Nothing is rounded, cut or defaulted in silence.

use wakeline_core::{TableName, Value};

use super::*;

#[test]
fn values_that_the_server_would_change_are_misfits() {
    let cases = [
        ("tinyint", "128"),
        ("int unsigned", "-1"),
        ("bit(3)", "8"),
        ("year", "69"),
        ("decimal(5,2)", "1.005"),
        ("decimal(5,2)", "NaN"),
        ("double", "Infinity"),
        ("float(5,2)", "1.005"),
        ("datetime", "2024-01-01 00:00:00.5"),
        ("date", "0044-03-15 BC"),
        ("timestamp NULL", "1970-01-01 00:00:00"),
        ("time", "839:00:00"),
        ("char(4)", "a "),
        ("varchar(2)", "ab "),
        ("varchar(4) CHARACTER SET latin1", "ж"),
        ("varchar(4) CHARACTER SET utf8mb3", "😀"),
        ("binary(4)", "ab"),
        ("enum('a', 'b')", "A"),
        ("enum('a', 'b')", "1"),
        ("set('a', 'b')", "b,a"),
        ("json", "[0.12345678901234567890]"),
    ];
    let columns: Vec<_> =
        cases.iter().zip(1..).map(|(case, number)| format!("c{number} {}", case.0)).collect();
    let database = database(Flavor::Mysql).with(&format!("CREATE TABLE t ({})", columns.join(", ")));
    let table =
        connect(&database).describe(&[TableName::new(&database.name, "t")]).unwrap().pop().flatten().unwrap();
    for (column, (_, text)) in table.columns.iter().zip(cases) {
        let fitted = Value::Text(text.into()).fit(&column.canonical);
        let written =
            fitted.and_then(|value| connector(&database).codec().encode(column, &value, &mut Vec::new()));
        assert!(written.is_err(), "{text} into {}", column.native);
    }
}

#[test]
fn check_names_what_would_go_wrong_and_a_refused_row_is_named() {
    for flavor in FLAVORS {
        let source = stocked(sqlite()).with("CREATE TABLE words (word text PRIMARY KEY)");
        let target = database(flavor).with(
            "CREATE TABLE items (id bigint PRIMARY KEY, name text, amount bigint, CHECK (id <> 17)) ENGINE=MyISAM;
             CREATE TABLE words (word varchar(20) PRIMARY KEY);
             CREATE TRIGGER count_updates BEFORE UPDATE ON items FOR EACH ROW SET @updates = 1;",
        );
        let pair = pair(source, target);
        let outcome = pair.run("check", &["--json"]).exits(1);
        finding(&outcome, "error", &["words", "for equal"]);
        finding(&outcome, "error", &["count_updates", "accept_side_effects"]);
        pair.target.sql(finding(&outcome, "warning", &["MyISAM"])["sql"][0].as_str().unwrap());
        pair.target.sql("DROP TABLE words");
        assert_has(&pair.once(&["--accept-side-effects", "items"]).exits(1).stderr, &["items", "id=17"]);
        assert_eq!(pair.target.count("items"), 0);
    }
}

#[test]
fn only_an_empty_myisam_table_is_given_to_innodb() {
    let table = "CREATE TABLE items (id bigint PRIMARY KEY, name text, amount bigint) ENGINE=MyISAM;";
    let myisam = "information_schema.tables WHERE table_schema = database() AND engine = 'MyISAM'";
    for flavor in FLAVORS {
        let target = database(flavor).with(table).with("INSERT INTO items VALUES (-1, 'own', 0)");
        let pair = pair(stocked(sqlite()), target);
        pair.once(&["--existing", "repair"]).exits(1).complains(&["MyISAM", "ENGINE=InnoDB"]);
        pair.target.sql("DELETE FROM items");
        pair.run("check", &[]).exits(0);
        assert_eq!(pair.target.count(myisam), 1);
        pair.catch_up();
        assert_eq!(pair.target.count(myisam), 0);
        assert_eq!(pair.target.count("items"), pair.source.count("items"));
    }
}

#[test]
fn a_table_that_loses_its_transactions_is_refused_from_then_on() {
    let pair = pair(sqlite().with("CREATE TABLE heap (id integer PRIMARY KEY)"), database(Flavor::Mariadb));
    pair.source.sql("INSERT INTO heap VALUES (0)");
    pair.catch_up();
    for engine in ["MEMORY", "MyISAM", "Aria"] {
        pair.target.sql(&format!("ALTER TABLE heap ENGINE={engine}"));
        pair.once(&[]).exits(1).complains(&[engine, "ENGINE=InnoDB"]);
    }
    pair.target.sql("ALTER TABLE heap ENGINE=InnoDB");
    pair.source.sql("INSERT INTO heap VALUES (1)");
    pair.catch_up();
}
