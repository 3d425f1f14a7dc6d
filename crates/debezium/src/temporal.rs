//! Dates and times, as in Debezium's adaptive mode. `None` means that a value has no exact form.

use std::io::Write;

use wakeline_core::calendar::{DAY, Date, Time, Timestamp};
use wakeline_core::shape::Interval;

use crate::json::Json;

/// A twelfth of 365.25 days.
const MONTH: i64 = DAY * 1461 / 48;

/// Debezium's stand-ins for the infinities. Those of timestamps are in microseconds.
pub const TIMESTAMP_BEFORE_ALL: i64 = -9_223_372_036_832_400_000;
pub const TIMESTAMP_AFTER_ALL: i64 = 9_223_372_036_825_200_000;
pub const DATE_BEFORE_ALL: i64 = -2_147_472_691;
pub const DATE_AFTER_ALL: i64 = -2_147_472_692;

/// Its value is its length in microseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Millis = 1000,
    Micros = 1,
}

impl Unit {
    /// For a column that keeps `digits` of a second's fraction.
    pub fn holding(digits: u8) -> Self {
        if digits <= 3 { Self::Millis } else { Self::Micros }
    }

    pub fn since_midnight(self, Time(micros): Time) -> Option<i64> {
        (micros % self as i64 == 0).then_some(micros / self as i64)
    }

    pub fn since_1970(self, at: Timestamp) -> Option<i64> {
        let [before_all, after_all] = [TIMESTAMP_BEFORE_ALL, TIMESTAMP_AFTER_ALL].map(|it| it / self as i64);
        let Some(days) = at.date.to_days() else {
            return Some(if at.date == Date::AfterAll { after_all } else { before_all });
        };
        let count = days.checked_mul(DAY / self as i64)?.checked_add(self.since_midnight(at.time)?)?;
        (before_all < count && count < after_all).then_some(count)
    }
}

pub fn days(date: Date) -> i64 {
    date.to_days().unwrap_or(if date == Date::AfterAll { DATE_AFTER_ALL } else { DATE_BEFORE_ALL })
}

pub fn duration(Interval { months, days, micros }: Interval) -> Option<i64> {
    let total = i128::from(months) * i128::from(MONTH) + i128::from(days) * i128::from(DAY);
    (total + i128::from(micros)).try_into().ok()
}

/// ISO 8601 in UTC, with at least `digits` of a second's fraction.
pub fn write_instant(at: Timestamp, digits: u8, out: &mut Vec<u8>) {
    let Date::Day { year, month, day } = at.date else {
        out.string(if at.date == Date::AfterAll { "infinity" } else { "-infinity" });
        return;
    };
    out.push(b'"');
    if (0..=9999).contains(&year) {
        out.raw(two_digits((year / 100).into())).raw(two_digits((year % 100).into()));
    } else {
        write!(out, "{year:+05}").expect("a Vec takes every write");
    }
    out.raw("-").raw(two_digits(month.into())).raw("-").raw(two_digits(day.into())).raw("T");
    write_clock(at.time, digits, out);
}

/// The time of day in UTC, when a clock that is `ahead` of it shows `time`.
pub fn write_zoned_time(time: Time, ahead: i64, out: &mut Vec<u8>) {
    write_clock(Time((time.0 - ahead).rem_euclid(DAY)), 0, out.raw("\""));
}

fn write_clock(Time(micros): Time, digits: u8, out: &mut Vec<u8>) {
    let (seconds, fraction) = (micros / 1_000_000, micros % 1_000_000);
    let [hour, minute, second] = [seconds / 3600, seconds / 60 % 60, seconds % 60].map(two_digits);
    out.raw(hour).raw(":").raw(minute).raw(":").raw(second);
    let fraction = [fraction / 10_000, fraction / 100 % 100, fraction % 100].map(two_digits);
    let fraction = fraction.as_flattened();
    let needed = fraction.iter().rposition(|&digit| digit != b'0').map_or(0, |last| last + 1);
    let shown = needed.max(digits.min(6).into());
    if shown > 0 {
        out.raw(".").raw(&fraction[..shown]);
    }
    out.raw("Z\"");
}

fn two_digits(number: i64) -> [u8; 2] {
    [b'0' + (number / 10) as u8, b'0' + (number % 10) as u8]
}
