//! A bank that writes all the time, and in which a lost or doubled change shows.
//!
//! Each transaction adds to some balances, and appends their sum to `entries`, so the two tables have equal sums
//! in every committed state. Each update counts itself in `touched`. Guests' accounts come, change key and go.

use std::collections::VecDeque;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use wakeline_testkit::{Database, Rng};

use crate::chore::Chore;
use crate::site::Site;

/// The first column tells the rows apart.
pub const TABLES: [(&str, &[&str]); 2] =
    [("accounts", &["id", "touched", "balance", "note"]), ("entries", &["serial_no", "amount"])];
pub const FIRST_ENTRIES: i64 = 1000;
pub const LONGEST_NOTE: usize = 1500;
const ACCOUNTS: i64 = 300;
/// Only something that is stuck holds a write up for this long, however busy the machine.
const LONGEST_WAIT: Duration = Duration::from_secs(25);

pub fn create_tables(database: &Database, entries_have_key: bool) {
    let key = if entries_have_key { "PRIMARY KEY" } else { "NOT NULL" };
    database.sql(&format!(
        "
        CREATE TABLE accounts (id bigint PRIMARY KEY, touched bigint NOT NULL, balance bigint NOT NULL, note varchar({LONGEST_NOTE}) NOT NULL);
        CREATE TABLE entries (serial_no bigint {key}, amount bigint NOT NULL);
        @postgres ALTER TABLE accounts REPLICA IDENTITY FULL;
        @postgres ALTER TABLE entries REPLICA IDENTITY FULL;
        INSERT INTO accounts SELECT i, 0, 0, 'first' FROM {{numbers}} WHERE i <= {ACCOUNTS};
        INSERT INTO entries SELECT i, 0 FROM {{numbers}} WHERE i <= {FIRST_ENTRIES};"
    ));
}

#[derive(Clone, Copy)]
pub struct Load {
    /// Between two transactions.
    pub pause: Duration,
    /// Old entries are deleted, so that the tables keep their size. Their sums then differ.
    pub forgets: bool,
}

pub struct Application {
    desk: Arc<Mutex<Desk>>,
    _chore: Chore,
}

#[derive(Default)]
struct Desk {
    is_paused: bool,
    writing_since: Option<Instant>,
    /// The length of the notes that the next transaction gives all accounts.
    notes: Option<usize>,
    commits: u64,
    complaint: Option<String>,
}

impl Application {
    /// Those of a two-way flow have a `branch` each, which keeps their new keys apart.
    pub fn start(site: &Site, branch: i64, random: Rng, load: Load) -> Self {
        let desk = Arc::new(Mutex::new(Desk::default()));
        let (shared, was_down) = (desk.clone(), site.was_down.clone());
        let mut teller = Teller { random, serial: (branch + 1) * 10_000_000, guests: VecDeque::new(), load };
        let mut has_failed = false;
        let chore = Chore::start(&site.database, load.pause, move |session| {
            let notes = match &mut *shared.lock().unwrap() {
                Desk { is_paused: true, .. } => return Ok(()),
                desk => (desk.writing_since = Some(Instant::now()), desk.notes).1,
            };
            let outcome = session.try_sql(&teller.transaction(notes));
            let mut desk = shared.lock().unwrap();
            desk.writing_since = None;
            match &outcome {
                Ok(()) => {
                    desk.commits += 1;
                    desk.notes.take_if(|wanted| Some(*wanted) == notes);
                    was_down.fetch_and(!std::mem::take(&mut has_failed), Ordering::SeqCst);
                }
                // As with any other writer of two-way tables.
                Err(error) if error.message.to_lowercase().contains("deadlock") => {}
                Err(_) if was_down.load(Ordering::SeqCst) => has_failed = true,
                Err(error) => desk.complaint = Some(error.message.clone()),
            }
            outcome
        });
        Self { desk, _chore: chore }
    }

    pub fn set_paused(&self, is_paused: bool) {
        self.desk.lock().unwrap().is_paused = is_paused;
    }

    /// With long notes that is about a megabyte of changes.
    pub fn order_notes(&self, length: usize) {
        self.desk.lock().unwrap().notes = Some(length);
    }

    pub fn has_orders(&self) -> bool {
        self.desk.lock().unwrap().notes.is_some()
    }

    pub fn is_writing(&self) -> bool {
        self.desk.lock().unwrap().writing_since.is_some()
    }

    pub fn commits(&self) -> u64 {
        self.desk.lock().unwrap().commits
    }

    pub fn assert_unharmed(&self) {
        let desk = self.desk.lock().unwrap();
        let (complaint, wait) = (desk.complaint.clone(), desk.writing_since.map(|since| since.elapsed()));
        drop(desk);
        assert!(complaint.is_none(), "a write of the application has failed: {complaint:?}");
        assert!(wait < Some(LONGEST_WAIT), "a write of the application has waited for {LONGEST_WAIT:?}");
    }
}

struct Teller {
    random: Rng,
    serial: i64,
    guests: VecDeque<i64>,
    load: Load,
}

impl Teller {
    fn transaction(&mut self, notes: Option<usize>) -> String {
        self.serial += 1;
        let Self { random, serial, guests, load } = self;
        let (count, amount) = (if random.u8(..10) == 0 { 15 } else { 1 }, random.i64(1..1000));
        let first = random.i64(1..=ACCOUNTS + 1 - count);
        let update = |set: String, rows: String| {
            format!("UPDATE accounts SET touched = touched + 1, {set} WHERE {rows}")
        };
        let mut statements = vec![
            "@sqlite BEGIN IMMEDIATE;\n@postgres,mysql BEGIN".into(),
            update(
                format!("balance = balance + {amount}"),
                format!("id BETWEEN {first} AND {}", first + count - 1),
            ),
            format!("INSERT INTO entries VALUES ({serial}, {})", amount * count),
        ];
        match (random.u8(..8), guests.len()) {
            (0, ..20) => {
                guests.push_back(*serial);
                statements.push(format!("INSERT INTO accounts VALUES ({serial}, 0, 0, 'guest')"));
            }
            (1, 5..) => {
                statements.push(format!("DELETE FROM accounts WHERE id = {}", guests.pop_front().unwrap()))
            }
            (2, 1..) => {
                let guest = std::mem::replace(&mut guests[0], *serial);
                statements.push(update(format!("id = {serial}"), format!("id = {guest}")));
            }
            _ => {}
        }
        statements.extend(notes.map(|length| {
            let note: String = std::iter::repeat_with(|| random.alphabetic()).take(length).collect();
            update(format!("note = '{note}'"), format!("id <= {ACCOUNTS}"))
        }));
        statements
            .extend(load.forgets.then(|| format!("DELETE FROM entries WHERE serial_no = {}", *serial - 200)));
        statements.join(";\n") + ";\nCOMMIT;"
    }
}
