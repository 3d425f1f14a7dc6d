//! From a source into CCD tables, and from those into a copy, by two processes.

use super::*;

/// Each table's name, and its form.
const FORMS: [(&str, &str); 4] = [
    ("history", ""),
    ("latest", "condensed = true"),
    ("changes", "complete = false"),
    ("news", "complete = false\ncondensed = true"),
];
const ROWS: &str = "SELECT id, name, amount FROM";

struct Chain {
    source: Database,
    hub: Database,
    copy: Database,
    capture: Wakeline,
    apply: Wakeline,
    rng: Rng,
}

impl Chain {
    fn new([source, hub, copy]: [Engine; 3], level: &str) -> Self {
        eprintln!("from {source} through {hub} to {copy}");
        let source = stocked(source.database()).with("@postgres ALTER TABLE items REPLICA IDENTITY FULL;");
        let [capture, apply] = [(); 2].map(|()| Wakeline::new(PROGRAM));
        let chain = Self {
            source,
            hub: hub.database(),
            copy: copy.database(),
            capture,
            apply,
            rng: Rng::with_seed(3),
        };
        chain.set_level(level);
        let copy = "capture = 'ccd'\n[subscription.copy]\nsource = 'hub'\ntarget = 'copy'\ntables = ['*']";
        chain.apply.model(&[("copy", &chain.copy.url), ("hub", &chain.hub.url)], copy);
        once(&chain.capture).succeeds();
        chain
    }

    fn set_level(&self, level: &str) {
        let map = |(name, form)| {
            format!("[[subscription.ccd.map]]\nfrom = 'items'\nto = '{name}'\nkind = 'ccd'\n{form}\n")
        };
        let rest = format!(
            "compatibility = '{level}'\n[subscription.ccd]\nsource = 'shop'\ntarget = 'hub'\n{}",
            FORMS.map(map).concat()
        );
        self.capture.model(&[("hub", &self.hub.url), ("shop", &self.source.url)], &rest);
    }

    /// Few keys, so that each is often deleted and inserted again.
    fn churn(&mut self, transactions: usize) {
        let mut session = self.source.session();
        for _ in 0..transactions {
            let [id, other] = [(); 2].map(|()| self.rng.u8(1..30));
            session.sql(&match self.rng.u8(..4) {
                0 => format!("DELETE FROM items WHERE id = {id}"),
                1 => format!("{{insert new}} items VALUES ({id}, 'again', {other}) {{only}}"),
                2 => format!("BEGIN;\nDELETE FROM items WHERE id = {other};\nUPDATE items SET id = {other} WHERE id = {id};\nCOMMIT;"),
                _ => format!("UPDATE items SET amount = amount + 1 WHERE id BETWEEN {id} AND {}", id + 2),
            });
        }
    }

    /// Runs both beside the application, and kills them.
    fn run_and_kill(&mut self, rounds: usize) {
        for _ in 0..rounds {
            let mut processes = [&self.capture, &self.apply].map(|wakeline| wakeline.spawn(&["run"]));
            for _ in 0..self.rng.usize(2..8) {
                self.churn(6);
                std::thread::sleep(std::time::Duration::from_millis(70));
            }
            self.rng.shuffle(&mut processes);
            processes.into_iter().for_each(Process::kill);
        }
    }

    #[track_caller]
    fn assert_ends_equal(&self, width: i64) {
        once(&self.capture).succeeds();
        once(&self.apply).succeeds();
        let rows = |database, name| table(database, &format!("{ROWS} {name} ORDER BY id"));
        let items = rows(&self.source, "items");
        assert_eq!([rows(&self.copy, "history"), rows(&self.copy, "latest")], [items.clone(), items.clone()]);
        // The others have just the rows that have changed.
        let changed = table(&self.hub, &format!("{ROWS} news WHERE IBMSNAP_OPERATION <> 'D' ORDER BY id"));
        assert!(!changed.is_empty() && changed.iter().all(|row| items.contains(row)));
        assert_eq!([rows(&self.copy, "changes"), rows(&self.copy, "news")], [changed.clone(), changed]);
        assert_eq!(self.hub.count(&format!("history WHERE length(IBMSNAP_COMMITSEQ) <> {width}")), 0);
        assert_eq!(self.apply.drift(), 0);
    }
}

#[test]
fn a_copy_of_each_form_ends_equal_at_both_widths_across_the_move_and_kills() {
    let rounds = std::env::var("WAKELINE_CHAIN_KILLS").map_or(2, |count| count.parse().unwrap());
    for engines in [
        [Engine::Sqlite, Engine::POSTGRES, Engine::POSTGRES],
        [Engine::POSTGRES, Engine::MYSQL, Engine::Sqlite],
        [Engine::Sqlite, Engine::Sqlite, Engine::MARIADB],
    ] {
        let mut chain = Chain::new(engines, "0801");
        chain.churn(30);
        once(&chain.capture).succeeds();
        chain.run_and_kill(rounds);
        chain.assert_ends_equal(10);

        // The reader has a backlog of narrow rows, and is running, when they are widened.
        chain.churn(30);
        once(&chain.capture).succeeds();
        chain.set_level("1001");
        let reader = chain.apply.spawn(&["run"]);
        chain.capture.run(&["widen", "ccd"]).succeeds();
        chain.churn(30);
        once(&chain.capture).succeeds();
        reader.kill();
        chain.apply.delete_state();
        chain.run_and_kill(rounds);
        chain.assert_ends_equal(16);
        chain.apply.run(&["verify"]).succeeds();
    }
}

/// The reader's log holds the insert and the delete in one batch, although its target has the row.
#[test]
fn a_condensed_insert_and_delete_do_not_cancel_out() {
    let chain = Chain::new([Engine::Sqlite; 3], "1001");
    let model = std::fs::read_to_string(chain.apply.path("wakeline.toml")).unwrap();
    let lake = "[condense.lake]\nsource = 'hub'\nto = 'lake'\nmode = 'batch'\ntables = ['latest']\n\
        [[registration]]\nserver = 'hub'\ntable = 'latest'\ncondense = 'full'\n\
        [subscription.other]\nsource = 'hub'\ntarget = 'copy'\n[[subscription.other.map]]\nfrom = 'latest'\nto = 'other'";
    chain.apply.write("wakeline.toml", &format!("{model}{lake}"));
    once(&chain.apply).succeeds();
    for changes in [
        "DELETE FROM items WHERE id = 5;\nINSERT INTO items VALUES (5, 'back', 0);",
        "DELETE FROM items WHERE id = 5",
    ] {
        chain.source.sql(changes);
        once(&chain.capture).succeeds();
        chain.apply.run(&["run", "--once", "--only", "other"]).succeeds();
    }
    once(&chain.apply).succeeds();
    assert_eq!((chain.copy.count("latest"), chain.copy.count("other"), chain.apply.drift()), (19, 19, 0));
    let extracted = chain.apply.run(&["extract", "latest"]).succeeds().stdout;
    let last: Json = extracted.lines().last().unwrap().parse().unwrap();
    assert_eq!((&last["id"], &last["DTL__CAPXACTION"]), (&json!(5), &json!("D")));
}

#[test]
fn a_ccd_table_that_is_not_complete_cannot_mend_its_gap() {
    let chain = Chain::new([Engine::Sqlite; 3], "1001");
    add_items(&chain.source, 2);
    once(&chain.capture).succeeds();
    once(&chain.apply).succeeds().complains(&["not complete"]);
    add_items(&chain.source, 2);
    once(&chain.capture).succeeds();
    chain.hub.sql(
        "DELETE FROM changes;\nUPDATE IBMSNAP_REGISTER SET CCD_OLD_SYNCHPOINT = SYNCHPOINT WHERE SOURCE_TABLE = 'changes'",
    );
    once(&chain.apply).exits(1).complains(&["changes", "pruned", "not complete"]);
    assert_eq!(chain.copy.count("changes"), 3);
}

#[cfg(feature = "odbc")]
#[test]
fn each_form_is_read_through_odbc() {
    let mut chain = Chain::new([Engine::Sqlite, Engine::POSTGRES, Engine::Sqlite], "1001");
    let model = std::fs::read_to_string(chain.apply.path("wakeline.toml")).unwrap();
    let url = format!("odbc:{}", connection_string(&chain.hub));
    chain.apply.write("wakeline.toml", &model.replace(&chain.hub.url, &url));
    for _ in 0..2 {
        chain.churn(30);
        chain.assert_ends_equal(16);
    }
}

#[test]
fn ccd_tables_are_verified_and_resynced_while_they_are_written() {
    let mut chain = Chain::new([Engine::Sqlite, Engine::POSTGRES, Engine::Sqlite], "1001");
    chain.source.sql("INSERT INTO items VALUES (100, 'at rest', 0)");
    once(&chain.capture).succeeds();
    let mut processes = [&chain.capture, &chain.apply].map(|wakeline| wakeline.spawn(&["run"]));
    chain
        .apply
        .wait_for_status(&mut processes[1], "it to run", |it| it["subscribers"][0]["state"] == "running");
    let mut under_load = |arguments: &[&str]| {
        chain.churn(20);
        let command = chain.apply.spawn(arguments);
        chain.churn(20);
        let outcome = command.finish();
        if arguments.len() == 1 {
            FORMS.iter().for_each(|(name, _)| {
                chain.copy.sql(&format!("UPDATE {name} SET name = 'damaged' WHERE id = 100"))
            });
        }
        outcome
    };
    under_load(&["verify"]).succeeds();
    let differing = under_load(&["verify"]).exits(1).stdout;
    assert_eq!(differing.matches("differs in 1 row").count(), FORMS.len(), "{differing}");
    under_load(&["resync", "--all"]).succeeds();
    processes.into_iter().for_each(|process| drop(process.stop()));
    chain.assert_ends_equal(16);
}
