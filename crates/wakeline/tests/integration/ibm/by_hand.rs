//! Change tables that the test writes row by row, in each kind of database.

use super::*;

const ENGINES: [(Engine, &str); 3] =
    [(Engine::POSTGRES, "1001"), (Engine::MARIADB, "0801"), (Engine::Sqlite, "1001")];
const LSNS: &str = "IBMSNAP_COMMITSEQ {blob key}, IBMSNAP_INTENTSEQ {blob key}, IBMSNAP_OPERATION char(1)";
const COPY: &str = "[subscription.copy]\nsource = 'db2'\ntarget = 'copy'\ntables = ['*']\n";
const HISTORY: &str = "[subscription.history]\nsource = 'db2'\ntarget = 'copy'\n\
    [[subscription.history.map]]\nfrom = 'a'\nto = 'history'\nkind = 'ccd'\ncomplete = false\n";

/// The tables `a` and `b`, with CD tables that nobody else writes.
struct Host {
    source: Database,
    copy: Database,
    wakeline: Wakeline,
    level: &'static str,
}

impl Host {
    fn new(engine: Engine, level: &'static str) -> Self {
        eprintln!("on {engine}");
        let source = engine.database();
        create_control_tables(&source, level);
        for name in ["a", "b"] {
            source.sql(&format!(
                "CREATE TABLE {name} (id integer PRIMARY KEY, word varchar(20));
CREATE TABLE cd{name} ({LSNS}, id integer, word varchar(20));
CREATE INDEX cd{name}_order ON cd{name} (IBMSNAP_COMMITSEQ, IBMSNAP_INTENTSEQ);
INSERT INTO {name} VALUES (1, 'one');"
            ));
            register(
                &source,
                &format!(
                    "'', '{}', 'N', 1, 'Y', 'Y', '', 'cd{name}', NULL, 'Y', {}, NULL",
                    name.to_uppercase(),
                    lsn(1, level)
                ),
            );
        }
        Self { source, copy: sqlite(), wakeline: Wakeline::new(PROGRAM), level }
    }

    fn model(&self, rest: &str) {
        self.wakeline.model(
            &[("copy", &self.copy.url), ("db2", &self.source.url)],
            &format!("capture = 'cd'\n{rest}"),
        );
    }

    /// Each change is a table, an intent LSN, and an operation with its values.
    fn commit(&self, commit: u64, changes: &[(&str, u64, &str)]) {
        let (stamp, asn) = (lsn(commit, self.level), asn(&self.source));
        let rows = changes.iter().map(|(table, intent, values)| {
            format!("INSERT INTO cd{table} VALUES ({stamp}, {}, {values});\n", lsn(*intent, self.level))
        });
        let time = format!("2024-05-06 07:08:09.{commit:06}");
        let unit =
            format!("INSERT INTO {asn}IBMSNAP_UOW VALUES ({stamp}, {stamp}, '{time}', '', '', '0', '')");
        self.source.sql(&(rows.collect::<String>() + &unit));
    }

    fn set(&self, column: &str, number: u64, rows: &str) {
        let (asn, value) = (asn(&self.source), lsn(number, self.level));
        self.source.sql(&format!("UPDATE {asn}IBMSNAP_REGISTER SET {column} = {value} WHERE {rows}"));
    }

    fn publish(&self, number: u64) {
        self.set("SYNCHPOINT", number, "GLOBAL_RECORD = 'Y'");
    }

    fn copied(&self, name: &str) -> Vec<String> {
        table(&self.copy, &format!("SELECT id, word FROM {name} ORDER BY id"))
    }

    fn reported(&self) -> u64 {
        let digits =
            self.source.text(&format!("SELECT SYNCHPOINT FROM {}IBMSNAP_PRUNE_SET", asn(&self.source)));
        assert_eq!(digits.len(), if self.level == "0801" { 20 } else { 32 });
        u64::from_str_radix(&digits, 16).unwrap()
    }
}

#[test]
fn changes_are_read_up_to_the_synchpoint_with_their_own_lsns_and_times() {
    for (engine, level) in ENGINES {
        let host = Host::new(engine, level);
        host.model(&format!("{COPY}{HISTORY}"));
        once(&host.wakeline).succeeds();
        // A pair, a pair whose rows share their LSNs and come in the wrong order, and two changes that are none.
        host.commit(
            0x100,
            &[("a", 20, "'D', 1, 'one'"), ("a", 21, "'I', 1, 'uno'"), ("b", 30, "'I', 2, NULL")],
        );
        host.commit(0x200, &[("a", 10, "'I', 3, 'tres'"), ("a", 10, "'D', 1, 'uno'")]);
        host.commit(0x300, &[("a", 40, "'D', 3, 'tres'"), ("a", 41, "'I', 4, 'four'")]);
        host.commit(0x400, &[("a", 50, "'U', 4, 'vier'"), ("b", 51, "'D', 1, 'one'")]);
        host.publish(0x3ff);
        once(&host.wakeline).succeeds();
        assert_eq!([host.copied("a"), host.copied("b")], [&["4|four"][..], &["1|one", "2|NULL"]]);
        assert_eq!(host.reported(), 0x3ff);

        // The register promises pairs, so nothing says that this update has kept its key.
        host.publish(0x400);
        once(&host.wakeline).exits(1).complains(&["cda", "which key", "fixed_keys"]);
        host.model(&format!("fixed_keys = ['A']\n{COPY}{HISTORY}"));
        once(&host.wakeline).succeeds();
        assert_eq!([host.copied("a"), host.copied("b")], [["4|vier"], ["2|NULL"]]);
        let columns = "'x' || substr(hex(IBMSNAP_COMMITSEQ), -3), IBMSNAP_OPERATION, id, substr(IBMSNAP_LOGMARKER, 1, 26)";
        let history = table(
            &host.copy,
            &format!("SELECT {columns} FROM history ORDER BY IBMSNAP_COMMITSEQ, IBMSNAP_INTENTSEQ"),
        );
        let expected =
            [(0x100, "U|1"), (0x200, "D|1"), (0x200, "I|3"), (0x300, "D|3"), (0x300, "I|4"), (0x400, "U|4")];
        assert_eq!(
            history,
            expected.map(|(commit, change)| format!("x{commit:x}|{change}|2024-05-06 07:08:09.{commit:06}"))
        );
        assert_eq!(
            host.copy.number("SELECT max(length(IBMSNAP_INTENTSEQ)) FROM history"),
            if level == "0801" { 10 } else { 16 }
        );

        // It sorts nowhere near its place.
        let other = Host { level: if level == "0801" { "1001" } else { "0801" }, ..host };
        other.commit(0x500, &[("b", 60, "'I', 5, 'five'")]);
        let host = Host { level, ..other };
        host.publish(0x500);
        once(&host.wakeline).exits(1).complains(&["cdb", "bytes, not the", level]);
        assert_eq!((host.copied("b").len(), host.reported()), (1, 0x400));
    }
}

#[test]
fn a_backlog_is_paged_without_cutting_a_transaction() {
    let host = Host::new(Engine::Sqlite, "0801");
    let lake = "[condense.lake]\nsource = 'db2'\nto = 'lake'\nmode = 'batch'\ntables = ['*']\n";
    host.model(&format!("{COPY}{lake}"));
    once(&host.wakeline).succeeds();
    // The first transaction is larger than a page, and the tables' pages end at different commits.
    let [commit, intent] =
        ["10 + max(i, 1500) / 7", "2 * i"].map(|number| format!("unhex(printf('%020x', {number}))"));
    host.source.sql(&format!(
        "INSERT INTO cda SELECT {commit}, {intent}, 'I', i + 1, 'a' FROM {{numbers}};
INSERT INTO cdb SELECT {commit}, unhex(printf('%020x', 2 * i + 1)), 'I', i + 1, 'b' FROM {{numbers}} WHERE i % 3 = 0;
INSERT INTO IBMSNAP_UOW SELECT DISTINCT x'', IBMSNAP_COMMITSEQ, '2024-01-01 00:00:00', '', '', '0', '' FROM cda;"
    ));
    host.publish(9999);
    host.model(
        &format!("{COPY}{lake}")
            .replace("source = 'db2'\ntarget", "source = 'db2'\ncommit_count = 1\ntarget"),
    );
    once(&host.wakeline).exits(1).complains(&["commit_count", "0801"]);
    host.model(&format!("{COPY}{lake}"));
    once(&host.wakeline).succeeds();
    assert_eq!((host.copy.count("a"), host.copy.count("b")), (5001, 1667));
    let extracted = host.wakeline.run(&["extract", "b"]).succeeds().stdout;
    let changes =
        extracted.lines().map(|line| line.parse::<Json>().unwrap()).filter(|row| row["word"] == "b");
    assert!(changes.map(|row| row["id"].as_i64().unwrap()).eq((4..=5001).step_by(3)));
}

#[test]
fn a_gap_is_a_full_refresh_or_an_error_where_the_target_is_not_complete() {
    let host = Host::new(Engine::Sqlite, "1001");
    host.model(&format!("{COPY}{HISTORY}"));
    once(&host.wakeline).succeeds();
    host.source.sql(
        "UPDATE a SET word = 'pruned';\nINSERT INTO a VALUES (2, 'kept');\nINSERT INTO b VALUES (2, 'two');",
    );
    host.commit(10, &[("b", 9, "'I', 2, 'two'")]);
    host.commit(30, &[("a", 29, "'I', 2, 'kept'")]);
    host.set("CD_OLD_SYNCHPOINT", 20, "SOURCE_TABLE = 'A'");
    host.publish(30);
    host.source.sql("UPDATE IBMSNAP_REGISTER SET DISABLE_REFRESH = 1");
    once(&host.wakeline).exits(1).complains(&["DISABLE_REFRESH"]);
    assert_eq!(host.copied("a"), ["1|one"]);
    host.source.sql("UPDATE IBMSNAP_REGISTER SET DISABLE_REFRESH = 0");
    once(&host.wakeline).exits(1).complains(&["history", "pruned", "not complete"]);
    assert_eq!([host.copied("a"), host.copied("b")], [["1|pruned", "2|kept"], ["1|one", "2|two"]]);
    assert_eq!(host.copy.count("history"), 0);
}

#[test]
fn a_table_that_would_hide_a_change_of_key_is_refused_unless_its_keys_are_fixed() {
    let host = Host::new(Engine::Sqlite, "1001");
    host.source.sql("UPDATE IBMSNAP_REGISTER SET CHG_UPD_TO_DEL_INS = 'N'");
    host.model(&format!("fixed_keys = ['b']\n{COPY}"));
    once(&host.wakeline).exits(1).complains(&["old key", "fixed_keys = [\"a\"]"]);
    host.model(&format!("fixed_keys = ['*']\n{COPY}"));
    once(&host.wakeline).succeeds();
    host.commit(10, &[("a", 9, "'U', 1, 'uno'")]);
    host.publish(10);
    once(&host.wakeline).succeeds();
    assert_eq!(host.copied("a"), ["1|uno"]);
}

#[test]
fn a_statement_that_shifts_keys_loses_no_row() {
    let host = Host::new(Engine::Sqlite, "1001");
    host.source.sql("INSERT INTO a VALUES (2, 'two')");
    host.model(COPY);
    once(&host.wakeline).succeeds();
    let moves = |name, [first, second]: [&'static str; 2]| {
        [(name, 1, "'D', 1, 'one'"), (name, 2, "'I', 2, 'one'"), (name, 3, first), (name, 4, second)]
    };
    host.source.sql("UPDATE a SET id = 3 WHERE id = 2;\nUPDATE a SET id = 2 WHERE id = 1;");
    host.commit(10, &moves("a", ["'D', 2, 'two'", "'I', 3, 'two'"]));
    // One row that moves twice needs no new copy, which would bring back the source's row.
    host.commit(20, &moves("b", ["'D', 2, 'one'", "'I', 3, 'one'"]));
    host.publish(20);
    once(&host.wakeline).succeeds();
    assert_eq!([host.copied("a"), host.copied("b")], [&["2|one", "3|two"][..], &["3|one"]]);
}

#[test]
fn no_column_of_a_ccd_table_may_pass_for_a_before_image() {
    let source = sqlite().with("CREATE TABLE a (id integer PRIMARY KEY, xid integer, word text)");
    let (copy, wakeline) = (sqlite(), Wakeline::new(PROGRAM));
    let model = |rest: &str| {
        wakeline.model(
            &[("copy", &copy.url), ("db2", &source.url)],
            &format!("{HISTORY}before_image = ['word']\n{rest}"),
        );
    };
    model("");
    once(&wakeline).exits(1).complains(&["before image of id", "before_image_prefix"]);
    model("before_image_prefix = 'B_'");
    once(&wakeline).succeeds();
}

#[test]
fn a_restored_source_is_noticed() {
    let host = Host::new(Engine::Sqlite, "1001");
    host.model(COPY);
    for number in [1, 10, 20] {
        host.publish(number);
        once(&host.wakeline).succeeds();
    }
    host.publish(15);
    once(&host.wakeline).exits(1).complains(&["restored"]);
    // It has since gone past the same place, with other changes.
    host.publish(30);
    host.source.sql(&format!("UPDATE IBMSNAP_PRUNE_SET SET SYNCHPOINT = {}", lsn(1, "1001")));
    once(&host.wakeline).exits(1).complains(&["IBMSNAP_PRUNE_SET", "restored"]);
}

#[test]
fn check_says_what_is_wrong_with_a_registration() {
    let host = Host::new(Engine::POSTGRES, "1001");
    host.model(COPY);
    host.source.sql(
        "
        ALTER TABLE a ADD photo bytea, ADD left_out integer;
        ALTER TABLE cda ADD photo char(1);
        DROP INDEX cda_order;
        ALTER TABLE b DROP CONSTRAINT b_pkey;
        UPDATE ASN.IBMSNAP_REGISTER SET CHG_UPD_TO_DEL_INS = 'N';
        UPDATE ASN.IBMSNAP_REGISTER SET STATE = 'S', STATE_INFO = 'ASN0057E' WHERE SOURCE_TABLE = 'B';",
    );
    let outcome = host.wakeline.run(&["check", "--json"]).exits(1);
    finding(&outcome, "error", &["photo", "LOB"]);
    finding(&outcome, "warning", &["left_out"]);
    finding(&outcome, "warning", &["cda", "no index"]);
    finding(&outcome, "error", &["old key", "CHG_UPD_TO_DEL_INS", "fixed_keys"]);
    finding(&outcome, "error", &["public.b", "no key"]);
    finding(&outcome, "error", &["public.b", "ASN0057E"]);
    host.model(&format!("platform = 'i'\n{COPY}"));
    finding(&host.wakeline.run(&["check", "--json"]), "error", &["IBMSNAP_SIGNAL", "journal"]);
    host.model(&format!("capture_schema = 'ELSEWHERE'\n{COPY}"));
    finding(&host.wakeline.run(&["check", "--json"]), "error", &["IBMSNAP_REGISTER", "capture_schema"]);
    assert_eq!(host.source.count("ASN.IBMSNAP_PRUNE_SET"), 0);
}

#[test]
fn tail_prints_cd_rows_without_a_model() {
    let host = Host::new(Engine::Sqlite, "1001");
    let tail =
        || host.wakeline.run(&["tail", &host.source.url, "--capture", "cd", "--once"]).succeeds().stdout;
    assert_eq!(tail(), "");
    host.commit(7, &[("b", 5, "'D', 1, 'one'"), ("b", 6, "'I', 1, 'uno'")]);
    host.publish(7);
    let event: Json = tail().parse().unwrap();
    assert_eq!([&event["op"], &event["before"]["word"], &event["after"]["word"]], ["u", "one", "uno"]);
    host.wakeline.run(&["teardown", &host.source.url, "--capture", "cd"]).succeeds();
    assert_eq!(host.source.count("IBMSNAP_PRUNE_SET") + host.source.count("IBMSNAP_PRUNCNTL"), 0);
}

#[test]
fn another_programs_ccd_table_is_read_by_the_registrations_key() {
    let host = Host::new(Engine::Sqlite, "0801");
    host.source.sql(&format!(
        "CREATE TABLE log ({LSNS}, IBMSNAP_LOGMARKER text, IBMSNAP_AUTHID text, id integer, word text, B_id integer)"
    ));
    register(&host.source, "'', 'LOG', 'N', 9, 'N', 'Y', NULL, NULL, 'B_', NULL, NULL, NULL");
    let append = |rows: &[(u64, &str, &str)], synchpoint| {
        for (commit, operation, values) in rows {
            let stamp = lsn(*commit, host.level);
            let header = format!("{stamp}, {stamp}, '{operation}', '2024-01-01 00:00:00', 'APP'");
            host.source.sql(&format!("INSERT INTO log VALUES ({header}, {values})"));
        }
        host.set("SYNCHPOINT", synchpoint, "SOURCE_TABLE = 'LOG'");
    };
    // In no order, with a key that changes, and a row that is not yet published.
    append(
        &[
            (5, "U", "3, 'moved', 2"),
            (2, "I", "1, 'one', NULL"),
            (3, "I", "2, 'two', NULL"),
            (9, "D", "1, NULL, NULL"),
        ],
        8,
    );
    let model = |rest: &str| {
        let servers = [("copy", &*host.copy.url), ("db2", &host.source.url)];
        host.wakeline.model(&servers, &format!("capture = 'ccd'\n{COPY}{rest}"));
    };
    model("");
    once(&host.wakeline).exits(1).complains(&["no key", "[[registration]]"]);
    model("[[registration]]\nserver = 'db2'\ntable = 'log'\nkey = ['id']");
    once(&host.wakeline).succeeds();
    assert_eq!(table(&host.copy, "SELECT * FROM log ORDER BY id"), ["1|one", "3|moved"]);
    append(&[(10, "U", "4, 'again', 3")], 10);
    once(&host.wakeline).succeeds();
    assert_eq!((host.copied("log"), host.wakeline.drift(), host.reported()), (vec!["4|again".into()], 0, 10));

    host.source.sql("ALTER TABLE log ADD extra integer DEFAULT 7");
    append(&[(11, "I", "5, 'wider', NULL, 8")], 11);
    once(&host.wakeline).succeeds();
    assert_eq!(table(&host.copy, "SELECT id, extra FROM log ORDER BY id"), ["4|7", "5|8"]);
}

/// Another program's CCD table `log`, in which each row is a commit, an operation and its values.
fn foreign_history(columns: &str, rows: &[(u64, &str)]) -> Host {
    let host = Host::new(Engine::Sqlite, "0801");
    host.source.sql(&format!("CREATE TABLE log ({LSNS}, {columns}, IBMSNAP_LOGMARKER text)"));
    register(&host.source, "'', 'LOG', 'N', 9, 'N', 'Y', NULL, NULL, 'X', NULL, NULL, NULL");
    for (intent, (commit, values)) in rows.iter().enumerate().rev() {
        let [commit, intent] = [*commit, intent as u64 + 1].map(|number| lsn(number, host.level));
        host.source
            .sql(&format!("INSERT INTO log VALUES ({commit}, {intent}, {values}, '2024-01-01 00:00:00')"));
    }
    host.set("SYNCHPOINT", 99, "SOURCE_TABLE = 'LOG'");
    host.wakeline.model(
        &[("copy", &host.copy.url), ("db2", &host.source.url)],
        &format!("capture = 'ccd'\nfixed_keys = ['log']\n{COPY}[[registration]]\nserver = 'db2'\ntable = 'log'\nkey = ['id']"),
    );
    host
}

#[test]
fn a_copy_of_another_programs_ccd_table_has_the_rows_whose_keys_were_shifted() {
    let rows = [
        (1, "'I', 1, 'one', NULL"),
        (1, "'I', 2, 'two', NULL"),
        (1, "'I', 11, 'eleven', NULL"),
        (1, "'I', 12, 'twelve', NULL"),
        (1, "'I', 21, 'twice', NULL"),
        (2, "'U', 2, 'one', 1"),
        (2, "'U', 3, 'two', 2"),
        (3, "'D', 11, 'eleven', NULL"),
        (3, "'I', 12, 'eleven', NULL"),
        (3, "'D', 12, 'twelve', NULL"),
        (3, "'I', 13, 'twelve', NULL"),
        (4, "'U', 22, 'twice', 21"),
        (4, "'U', 23, 'twice', 22"),
        (5, "'D', 13, NULL, NULL"),
    ];
    let host = foreign_history("id integer, word text, xid integer", &rows);
    once(&host.wakeline).succeeds();
    assert_eq!(host.copied("log"), ["2|one", "3|two", "12|eleven", "23|twice"]);
}

#[test]
fn a_column_of_another_programs_ccd_table_is_not_lost_for_its_name() {
    let host = foreign_history("id integer, word text, xword text", &[(1, "'I', 1, 'one', 'puzzle'")]);
    once(&host.wakeline).exits(1).complains(&["xword", "before image", "BEFORE_IMG_PREFIX"]);
    host.source.sql("UPDATE IBMSNAP_REGISTER SET BEFORE_IMG_PREFIX = NULL");
    once(&host.wakeline).succeeds();
    assert_eq!(table(&host.copy, "SELECT * FROM log"), ["1|one|puzzle"]);
}
