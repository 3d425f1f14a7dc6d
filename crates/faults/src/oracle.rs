//! Judging a flow after a fault, by what the databases themselves hold.

use std::collections::BTreeMap;

use wakeline_testkit::{Database, Json, Wakeline};

use crate::application::{FIRST_ENTRIES, TABLES};
use crate::flow::{Delivery, Source};
use crate::halt::Halt;
use crate::history::{Cells, Change, replay};
use crate::holdings::{change_rows, wal_bytes};
use crate::rig::Rig;

/// What has been found out about the flow.
#[derive(Default)]
pub struct Findings {
    /// Whether the data has ever been equal.
    pub is_live: bool,
    /// Since the last verdict.
    pub halts: Vec<Halt>,
    /// Whether a `resync` has been needed since the last verdict. A history then lacks the steps in between.
    pub has_gap: bool,
    /// Whether the state folder has been damaged. That may come to light at any later time.
    pub is_damaged: bool,
    /// The length of each table's history at the last verdict, and now.
    judged: [usize; 2],
    replayed: [usize; 2],
    /// What a two-way flow's counters have lost in gaps, where the rows are merged instead.
    imbalance: i64,
}

fn read(database: &Database, query: &str) -> Result<Vec<Cells>, String> {
    let rows = database.try_session().and_then(|mut session| session.try_rows(query));
    Ok(rows
        .map_err(|error| error.message)?
        .iter()
        .map(|row| row.iter().map(ToString::to_string).collect())
        .collect())
}

impl Rig {
    /// Waits until the data is equal, taking any way on that is named and excused. Returns the halts.
    pub fn verdict(&mut self) -> Vec<Halt> {
        self.await_writes();
        self.wait(|rig| {
            if rig.heed() {
                rig.await_writes();
            }
            rig.set_load_paused(true);
            rig.difference().err()
        });
        self.note("the data is equal");
        self.assert_nothing_was_mended();
        self.excused.remove(&Halt::FirstStart);
        (self.findings.is_live, self.findings.has_gap) = (true, false);
        self.findings.judged = self.findings.replayed;
        std::mem::take(&mut self.findings.halts)
    }

    /// Ends a trial: the source is let go of all, and it stops cleanly.
    pub fn conclude(&mut self) {
        self.set_load_paused(false);
        self.verdict();
        self.await_release();
        self.process.take().unwrap().stop();
        self.difference().unwrap();
    }

    /// Waits until the source holds next to nothing for Wakeline.
    pub fn await_release(&mut self) {
        self.wait(|rig| {
            rig.heed();
            let source = &rig.source.database;
            let (bytes, rows) = (wal_bytes(source, "confirmed_flush_lsn"), change_rows(source));
            (bytes > 200_000 || rows > 20)
                .then(|| format!("the source holds {bytes} bytes and {rows} changes"))
        });
    }

    /// Waits for the moment before the first copy.
    pub fn await_capture(&mut self) {
        self.wait(|rig| {
            rig.process().assert_running();
            let has_log =
                rig.wakeline.state_paths().iter().any(|path| path.extension() == Some("open".as_ref()));
            (!has_log).then(|| "there is no change log".into())
        });
    }

    /// Whether the first copy has arrived.
    pub fn is_copied(&self) -> bool {
        match &self.target {
            Some(target) => read(&target.database, "SELECT count(*) FROM entries")
                .is_ok_and(|rows| rows[0][0].parse().is_ok_and(|count: i64| count >= FIRST_ENTRIES)),
            None => self.wakeline.path("lake/catalog/sets").exists(),
        }
    }

    /// A reader of a copy must never see a part of a transaction.
    pub fn audit(&self) {
        let is_atomic = self.flow.delivery == Delivery::Copy && self.flow.source != Source::Unloads;
        if is_atomic && self.findings.is_live && !self.findings.has_gap && !self.load.forgets {
            let imbalance = imbalance(&self.target.as_ref().unwrap().database);
            assert!(imbalance.unwrap_or(0) == 0, "a reader of the target has seen a part of a transaction");
        }
    }

    /// Whoever watches the status must learn of an outage that has lasted half a minute.
    pub fn assert_lag_shows(&mut self) {
        let lags: Vec<_> = self.subscribers().iter().filter_map(|it| it["lag_seconds"].as_f64()).collect();
        let shows = lags.iter().any(|&lag| lag > 15.0);
        assert!(shows || self.process().status().is_some(), "the status shows lags of {lags:?} s");
    }

    /// None while the status cannot be read.
    fn subscribers(&self) -> Vec<Json> {
        let status = self.wakeline.run(&["status", "--json", "--state", Wakeline::STATE]);
        status.stdout.parse::<Json>().unwrap_or_default()["subscribers"]
            .as_array()
            .cloned()
            .unwrap_or_default()
    }

    /// Equal rows are not enough: a doubled change may have been taken for drift, or counted on both sides.
    fn assert_nothing_was_mended(&mut self) {
        if self.flow.delivery == Delivery::TwoWay && !self.load.forgets {
            let now = imbalance(&self.source.database).unwrap();
            let before = std::mem::replace(&mut self.findings.imbalance, now);
            assert!(now == before || self.findings.has_gap, "the counters are off by {}", now - before);
        }
        for table in self.subscribers().iter().flat_map(|it| it["tables"].as_array()).flatten() {
            assert!(table["drift"] == 0, "changes have found the target other than the source was: {table}");
        }
    }

    pub fn difference(&mut self) -> Result<(), String> {
        // A lack shows in `entries` at less cost.
        for (at, (table, columns)) in TABLES.into_iter().enumerate().rev() {
            let mut surplus = BTreeMap::<Cells, i64>::new();
            let found = self.delivered_rows(at)?;
            let expected =
                read(&self.source.database, &format!("SELECT {} FROM {table}", columns.join(", ")))?;
            for (rows, weight) in [(expected, 1), (found, -1)] {
                rows.into_iter().for_each(|row| *surplus.entry(row).or_default() += weight);
            }
            surplus.retain(|_, count| *count != 0);
            if let Some((row, count)) = surplus.first_key_value() {
                let (side, row) = (if *count > 0 { "source" } else { "target" }, row.join(", "));
                return Err(format!(
                    "{table} differs in {} rows; the {side} has more of {row:.80}",
                    surplus.len()
                ));
            }
        }
        Ok(())
    }

    fn delivered_rows(&mut self, at: usize) -> Result<Vec<Cells>, String> {
        let (table, columns) = TABLES[at];
        let spell = if self.flow.source == Source::Unloads { str::to_uppercase } else { str::to_owned };
        let columns: Vec<String> = columns.iter().copied().map(spell).collect();
        let list = format!("\"{}\"", columns.join("\", \""));
        let changes = match &self.target {
            None => self.extract(table, &columns)?,
            Some(target) if self.flow.delivery == Delivery::Ccd => {
                let query = format!(
                    "SELECT {list}, IBMSNAP_OPERATION FROM {table} ORDER BY IBMSNAP_COMMITSEQ, IBMSNAP_INTENTSEQ"
                );
                let change =
                    |mut cells: Cells| Change { action: cells.pop().unwrap(), key: cells[0].clone(), cells };
                read(&target.database, &query)?.into_iter().map(change).collect()
            }
            Some(target) => return read(&target.database, &format!("SELECT {list} FROM {table}")),
        };
        let Findings { is_live, has_gap, judged, replayed, .. } = &mut self.findings;
        replayed[at] = changes.len();
        // An unload shows only the state at its time.
        let has_each_step = *is_live && !*has_gap && self.flow.source != Source::Unloads;
        Ok(replay(table, changes, if has_each_step { judged[at] } else { usize::MAX }))
    }

    fn extract(&self, table: &str, columns: &[String]) -> Result<Vec<Change>, String> {
        let outcome = self.wakeline.run(&["extract", table]);
        let text = |value: &Json| value.as_str().map_or_else(|| value.to_string(), String::from);
        let change = |line: &str| {
            let row: Json = line.parse().unwrap();
            let key = text(&row.get("DTL__OLD_KEY").unwrap_or(&row)[&columns[0]]);
            let cells = columns.iter().map(|column| text(&row[column])).collect();
            Change { action: text(&row["DTL__CAPXACTION"]), key, cells }
        };
        if outcome.status.success() {
            Ok(outcome.stdout.lines().map(change).collect())
        } else {
            Err(outcome.stderr)
        }
    }
}

/// In one statement, and so in one state.
fn imbalance(database: &Database) -> Result<i64, String> {
    let query = "SELECT (SELECT sum(balance) FROM accounts) - (SELECT sum(amount) FROM entries)";
    Ok(read(database, query)?[0][0].parse().expect("a reader has seen an empty table"))
}
