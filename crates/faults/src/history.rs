//! Replaying a history of changes strictly: each must find what it expects.

use std::collections::BTreeMap;

pub type Cells = Vec<String>;

pub struct Change {
    /// `I`, `U`, `D` or `T`.
    pub action: String,
    /// Of the row that it changes.
    pub key: String,
    pub cells: Cells,
}

/// The rows that `changes` add up to. From `counted_from` on, each update must raise the second cell by one.
pub fn replay(table: &str, changes: Vec<Change>, counted_from: usize) -> Vec<Cells> {
    let mut rows = BTreeMap::<String, Cells>::new();
    for (at, Change { action, key, cells }) in changes.into_iter().enumerate() {
        let place = || format!("change {at} of {table}, {action} of row {key},");
        if action == "T" {
            assert!(at < counted_from, "{} copies the table again without a gap", place());
            rows.clear();
        }
        if action == "U" || action == "D" {
            let old = rows.remove(&key).unwrap_or_else(|| panic!("{} finds no row", place()));
            let count = |cells: &Cells| cells[1].parse::<i64>().unwrap();
            let follows = action == "D" || at < counted_from || count(&cells) == count(&old) + 1;
            assert!(follows, "{} goes from update {} to {}", place(), old[1], cells[1]);
        }
        if action == "U" || action == "I" {
            assert!(rows.insert(cells[0].clone(), cells).is_none(), "{} is doubled", place());
        }
    }
    rows.into_values().collect()
}

#[test]
fn a_lost_or_doubled_change_is_refused() {
    let replays = |history: &'static str| {
        let change = |word: &str| Change {
            action: word[..1].into(),
            key: "7".into(),
            cells: vec!["7".into(), word[1..].into()],
        };
        std::panic::catch_unwind(|| replay("t", history.split(' ').map(change).collect(), 0)).is_ok()
    };
    assert!(replays("I0 U1 U2 D2 I0"));
    assert!(!["I0 I0", "I0 U2", "I0 U1 U1", "U1", "I0 D0 D0", "I0 T0 I0"].into_iter().any(replays));
}
