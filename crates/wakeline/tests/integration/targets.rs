//! Targets with a life of their own: rows, triggers, other writers, narrower columns.

use crate::support::*;

#[test]
fn a_table_that_holds_rows_is_refused_unless_it_may_be_replaced() {
    for route in LIKE_ROUTES {
        let pair = items_on(route);
        pair.target.sql(ITEMS);
        pair.target.sql("INSERT INTO items VALUES (1, 'theirs', 0), (999, 'theirs', 0)");
        pair.once(&[]).exits(1).complains(&["items", "--existing"]);
        assert_eq!(pair.target.count("items WHERE name = 'theirs'"), 2);
        pair.catch_up_with(&["--existing", "replace"]);
    }
}

#[test]
fn a_dropped_target_table_is_copied_again() {
    for route in LIKE_ROUTES {
        let pair = items_on(route);
        pair.catch_up();
        pair.target.sql("DROP TABLE items");
        add_items(&pair.source, 5);
        pair.catch_up();
    }
}

#[test]
fn missing_tables_get_keys_not_null_and_indexes() {
    for route in Route::all() {
        let pair = items_on(route);
        pair.source.sql(
            "CREATE TABLE people (id integer PRIMARY KEY, email {key} NOT NULL UNIQUE, city {key});
             CREATE INDEX people_city ON people (city);
             INSERT INTO people VALUES (1, 'a@x', 'Oslo');",
        );
        pair.catch_up();
        for row in ["(1, 'b@x', NULL)", "(2, 'a@x', NULL)", "(2, NULL, NULL)"] {
            let result = pair.target.session().try_sql(&format!("INSERT INTO people VALUES {row}"));
            assert!(result.is_err_and(|error| error.breaks_constraint), "the target took {row}");
        }
        let indexes = match route.target {
            Engine::Postgres(_) => "pg_indexes WHERE tablename = 'people' AND indexdef LIKE '%(city)'",
            Engine::Mysql(_) => {
                "information_schema.statistics WHERE table_schema = database() AND column_name = 'city'"
            }
            Engine::Sqlite => "sqlite_schema WHERE type = 'index' AND sql LIKE '%city%'",
        };
        assert_eq!(pair.target.count(indexes), 1);
    }
}

/// `items` with a trigger that notes each write in `audit`.
const AUDITED: &str = "
    CREATE TABLE items (id integer PRIMARY KEY, name text, amount integer);
    CREATE TABLE audit (item integer);
    @postgres ALTER TABLE audit REPLICA IDENTITY FULL;
    @postgres CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO public.audit VALUES (NEW.id); RETURN NEW; END';
    @postgres CREATE TRIGGER note_write AFTER INSERT OR UPDATE ON items FOR EACH ROW EXECUTE FUNCTION note();
    @sqlite CREATE TRIGGER note_insert AFTER INSERT ON items BEGIN INSERT INTO audit VALUES (NEW.id); END;
    @sqlite CREATE TRIGGER note_update AFTER UPDATE ON items BEGIN INSERT INTO audit VALUES (NEW.id); END;";

#[test]
fn the_targets_triggers_do_not_fire_a_second_time() {
    for route in LIKE_ROUTES {
        eprintln!("on {route}");
        let pair = pair(route.source.database().with(AUDITED), route.target.database().with(AUDITED));
        for count in [20, 1, 200] {
            add_items(&pair.source, count);
            pair.catch_up();
        }
        pair.target.sql("INSERT INTO items VALUES (-1, 'local', 0)");
        assert_eq!(
            pair.target.count("audit WHERE item = -1"),
            1,
            "the trigger is off for the application too"
        );
    }
}

#[test]
fn triggers_that_the_account_cannot_keep_from_firing_must_be_accepted() {
    let target = Engine::POSTGRES.plain_database().unwrap()().with(AUDITED);
    let pair = pair(stocked(Engine::POSTGRES.database()), target);
    pair.target.sql("CREATE RULE spare AS ON DELETE TO items DO ALSO INSERT INTO audit VALUES (OLD.id)");
    let refusal =
        finding(&pair.run("check", &["--json"]).exits(1), "error", &["items", "note_write", "spare"]);
    assert_eq!(refusal["server"], "target");
    pair.once(&["--accept-side-effects", "audit"]).exits(1).complains(&["--accept-side-effects items"]);
    assert_eq!(pair.target.count("audit"), 0);
    pair.catch_up_with(&["--accept-side-effects", "items"]);
    assert_eq!(pair.target.count("audit"), 20);
}

#[test]
fn a_target_may_cascade_only_as_its_source_does() {
    let family = |action: &str| {
        format!(
            "CREATE TABLE parents (id integer PRIMARY KEY);
             CREATE TABLE children (id integer PRIMARY KEY, parent integer {action});"
        )
    };
    let cascade = "REFERENCES parents (id) ON DELETE CASCADE";
    let target = || Engine::POSTGRES.plain_database().unwrap()().with(&family(cascade));
    for (source, action, status) in [
        (Engine::POSTGRES, cascade, 0),
        (Engine::POSTGRES, "", 1),
        (Engine::POSTGRES, "REFERENCES parents (id) ON DELETE SET NULL", 1),
        (Engine::Sqlite, cascade, 1),
    ] {
        let outcome = pair(source.database().with(&family(action)), target()).once(&[]).exits(status);
        assert_eq!(outcome.stderr.contains("would cascade"), status == 1, "{outcome}");
    }
}

#[test]
fn drift_is_mended_and_counted() {
    for route in LIKE_ROUTES {
        // One row takes the path of single statements, and many that of sets.
        for rows in [1, 30] {
            let pair = items_on(route);
            add_items(&pair.source, 60);
            pair.catch_up();
            pair.target.sql(&format!("DELETE FROM items WHERE id <= {}", 2 * rows));
            pair.source.sql(&format!(
                "UPDATE items SET amount = 7 WHERE id <= {rows} OR id > 60;
                 DELETE FROM items WHERE id > {rows} AND id <= {};",
                2 * rows
            ));
            pair.catch_up().complains(&["drift", "items"]);
            assert_eq!(pair.wakeline.drift(), 2 * rows);
        }
    }
}

#[test]
fn a_value_that_does_not_fit_stops_the_flow_by_table_key_and_column() {
    for source in [Engine::POSTGRES, Engine::Sqlite] {
        for (column, value) in [("amount", "40000"), ("name", "'too long for the column'")] {
            for neighbours in [1, 50] {
                let pair = items_on(Route { source, target: Engine::POSTGRES });
                pair.target
                    .sql("CREATE TABLE items (id integer PRIMARY KEY, name varchar(10), amount smallint)");
                pair.catch_up();
                pair.source.sql(&format!(
                    "BEGIN;
                     INSERT INTO items SELECT 70700 + i, 'fits', 0 FROM {{numbers}} WHERE i <= {neighbours};
                     INSERT INTO items (id, {column}) VALUES (70777, {value});
                     COMMIT;"
                ));
                pair.once(&[]).exits(1).complains(&["items", "70777", column]);
                assert_eq!(pair.target.count("items"), 20, "part of the transaction arrived");
            }
        }
    }
}

#[test]
fn a_value_that_does_not_fit_stops_the_copy_until_the_column_is_widened() {
    let pair = pair(stocked(sqlite()), Engine::POSTGRES.database().with(ITEMS));
    pair.source.sql("INSERT INTO items VALUES (70777, 'any class goes', 'plenty')");
    pair.once(&[]).exits(1).complains(&["items", "70777", "amount", "plenty"]);
    pair.target.sql("ALTER TABLE items ALTER amount TYPE text");
    pair.once(&[]).succeeds();
    assert_eq!(pair.target.text("SELECT amount FROM items WHERE id = 70777"), "plenty");
    assert_eq!(pair.target.count("items"), 21);
}

#[test]
fn settings_of_either_database_change_no_value() {
    let pair = items_on(POSTGRES_ROUTE);
    for (database, settings) in [
        (
            &pair.source,
            [
                "datestyle = 'SQL, DMY'",
                "intervalstyle = sql_standard",
                "extra_float_digits = -3",
                "timezone = 'Asia/Kathmandu'",
            ],
        ),
        (
            &pair.target,
            [
                "datestyle = 'SQL, MDY'",
                "client_encoding = latin1",
                "search_path = nowhere",
                "standard_conforming_strings = off",
            ],
        ),
    ] {
        settings
            .iter()
            .for_each(|setting| database.sql(&format!("ALTER DATABASE {} SET {setting}", database.name)));
    }
    pair.source.sql(
        "CREATE TYPE sample AS (day date, span interval, ratio float8, at timestamptz, words text);
         CREATE TABLE samples (id int PRIMARY KEY, day date, ratio float8, whole sample);",
    );
    for first in [1, 100] {
        pair.source.sql(&format!(
            r"INSERT INTO samples SELECT i, '2024-02-03', 0.1::float8 + 0.2,
                ROW('2024-02-03', '-1 day +2 hours', 0.1::float8 + 0.2, '2024-02-03 04:05+06', 'é\表')::sample
                FROM generate_series({first}, {first} + 20) AS i"
        ));
        pair.catch_up();
    }
}

#[test]
fn postgres_values_survive_a_round_trip_through_sqlite() {
    const SCHEMA: &str = "
        CREATE TYPE mood AS ENUM ('calm');
        CREATE TABLE wide (id int PRIMARY KEY, n numeric, f float8, r float4, at timestamptz, day date, clock time,
          span interval, u uuid, j jsonb, list int[], m mood, net inet);";
    let out = pair(Engine::POSTGRES.database().with(SCHEMA), sqlite());
    let end = Engine::POSTGRES.database().with(SCHEMA);
    let back = Wakeline::new(PROGRAM);
    for id in [10, 20] {
        out.source.sql(&format!(
            r#"INSERT INTO wide VALUES
                 ({id}, 123456789012345678901234567890.123456789, 'NaN', 0.1, 'infinity', '0044-03-15 BC', '24:00', '1 mon -2 days',
                  gen_random_uuid(), '{{"a": 1.10}}', '{{1,NULL}}', 'calm', '192.0.2.0/24'),
                 ({id} + 1, 'NaN', '-Infinity', 3e38, '2024-01-01 00:00:00.5+05:45', '12000-01-01', '00:00:00.000001', '0',
                  NULL, 'null', '{{}}', NULL, '::1')"#
        ));
        out.once(&[]).succeeds();
        back.run(&["replicate", &out.target.url, &end.url, "--once"]).succeeds();
        assert_equal(&out.source, &end);
    }
}

#[test]
fn a_column_that_the_server_would_round_unseen_needs_a_rule() {
    let table = |kind: &str| format!("CREATE TABLE items (id int PRIMARY KEY, sums {kind});");
    let [source, target] =
        ["numeric[]", "numeric(5,1)[]"].map(|it| Engine::POSTGRES.database().with(&table(it)));
    let pair = pair(source.with("INSERT INTO items VALUES (1, '{1.25}')"), target);
    pair.once(&[]).exits(1).complains(&["sums", "may round", "rules"]);
    write_model(&pair, &format!("{REPORTING}map = [{{ from = 'items', rules = {{ sums = 'round' }} }}]"));
    pair.wakeline.run(&["run", "--once"]).succeeds();
    assert_eq!(pair.target.text("SELECT sums::text FROM items"), "{1.3}");
}

#[test]
#[ignore = "needs a locale: localedef -i ja_JP -f UTF-8 ja_JP.UTF-8"]
fn money_without_cents_is_not_read_as_if_it_had_them() {
    let [source, target] = [(); 2].map(|()| {
        let database = Engine::POSTGRES.database();
        database.sql(&format!("ALTER DATABASE {} SET lc_monetary = 'ja_JP.UTF-8'", database.name));
        database
    });
    let mut pair = pair(
        source.with("CREATE TABLE t (id int PRIMARY KEY, yen money);\nINSERT INTO t VALUES (1, 1234)"),
        target,
    );
    pair.once(&[]).exits(1).complains(&["yen", "0 digits", "options=-clc_monetary%3DC"]);
    pair.source_url += "?options=-clc_monetary%3DC";
    pair.once(&[]).succeeds();
    assert_eq!(pair.target.text("SELECT yen::numeric::text FROM t"), "1234");
}
