//! How fast copies go, and when they will be done.

use std::collections::HashMap;

use serde::Serialize;
use wakeline_core::Micros;
use wakeline_engine::status::{Status, TableState};

/// The rate is a mean in which what is this old counts for about a third. Rows come in bursts.
const MEMORY_SECONDS: f64 = 20.0;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Pace {
    pub rows_per_second: Option<f64>,
    seconds_left: Option<f64>,
}

#[derive(Clone, Copy, Default)]
struct Meter {
    at: Micros,
    rows: u64,
    /// Both fade alike.
    recent_rows: f64,
    recent_seconds: f64,
}

/// By flow and table; without a table, of all the flow's.
#[derive(Default)]
pub struct Paces(HashMap<(String, Option<String>), Meter>);

impl Paces {
    pub fn observe(&mut self, status: &Status, now: Micros) {
        let earlier = std::mem::take(&mut self.0);
        for flow in status.subscribers.iter().filter(|flow| flow.is_copying()) {
            let tables = flow.tables.iter().filter(|table| table.state == TableState::Copying);
            let whole = (None, flow.tables.iter().map(|table| table.rows_copied).sum());
            for (table, rows) in
                tables.map(|table| (Some(table.name.clone()), table.rows_copied)).chain([whole])
            {
                let key = (flow.flow.name.clone(), table);
                let meter = earlier.get(&key).and_then(|meter| meter.advanced(rows, now));
                self.0.insert(key, meter.unwrap_or(Meter { at: now, rows, ..Meter::default() }));
            }
        }
    }

    pub fn of(&self, flow: &str, table: Option<&str>, copied: u64, estimated: Option<u64>) -> Pace {
        let meter = self.0.get(&(flow.into(), table.map(String::from))).filter(|it| it.recent_seconds > 0.0);
        let rate = meter.map(|meter| (meter.recent_rows / meter.recent_seconds).round());
        // Past the estimate, there is no telling.
        let left = estimated.filter(|&rows| rows > copied).map(|rows| (rows - copied) as f64);
        let seconds_left = left.zip(rate.filter(|&rate| rate > 0.0)).map(|(rows, rate)| (rows / rate).ceil());
        Pace { rows_per_second: rate, seconds_left }
    }
}

impl Meter {
    /// `None` if the copy has started over.
    fn advanced(&self, rows: u64, now: Micros) -> Option<Self> {
        let (added, seconds) = (rows.checked_sub(self.rows)? as f64, now.seconds_since(self.at));
        let kept = (-seconds / MEMORY_SECONDS).exp();
        let (recent_rows, recent_seconds) =
            (self.recent_rows * kept + added, self.recent_seconds * kept + seconds);
        Some(Self { at: now, rows, recent_rows, recent_seconds })
    }
}

#[test]
fn the_time_left_follows_from_the_rate() {
    use wakeline_engine::status::{FlowState, SubscriberStatus, TableStatus};
    let mut paces = Paces::default();
    let mut after = |seconds: i64, rows_copied| {
        let table = TableStatus { state: TableState::Copying, rows_copied, ..TableStatus::default() };
        let mut flow = SubscriberStatus { tables: vec![table], ..SubscriberStatus::default() };
        flow.flow.state = FlowState::Copying;
        paces.observe(&Status { subscribers: vec![flow], ..Status::default() }, Micros(seconds * 1_000_000));
        let Pace { rows_per_second, seconds_left } = paces.of("", Some(""), rows_copied, Some(1000));
        [rows_per_second, seconds_left]
    };
    assert_eq!(after(0, 100), [None, None]);
    assert_eq!(after(2, 300), [Some(100.0), Some(7.0)]);
    assert_eq!(after(10, 1100), [Some(100.0), None]);
    assert_eq!(after(11, 0), [None, None]);
    assert_eq!(after(12, 0), [Some(0.0), None]);
}
