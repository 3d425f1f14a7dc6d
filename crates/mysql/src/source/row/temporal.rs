//! Dates and times, from the binlog's forms to the text that the server prints.

use wakeline_core::calendar::Date;

use super::number::{big_endian, little_endian, print_padded, signed};

const POWERS: [u64; 7] = [1, 10, 100, 1_000, 10_000, 100_000, 1_000_000];
/// The largest time and one second.
const TIME_LIMIT_SECONDS: u64 = 839 * 3600;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clock {
    Time,
    DateTime,
    Timestamp,
}

/// A type that has a time, and `digits` of a second's fraction: at most six.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Temporal {
    pub clock: Clock,
    pub digits: usize,
    /// From before MySQL 5.6. MariaDB still has tables in these forms, and its own for fractions.
    pub is_old: bool,
}

/// Hours, minutes, seconds and microseconds.
type TimeParts = [u64; 4];

impl Temporal {
    pub fn width(self) -> usize {
        let fraction = self.digits.div_ceil(2);
        match (self.clock, self.is_old) {
            (Clock::Timestamp, _) => 4 + fraction,
            (Clock::Time, false) => 3 + fraction,
            (Clock::DateTime, false) => 5 + fraction,
            (Clock::Time, true) => [3, 4, 4, 5, 5, 5, 6][self.digits],
            (Clock::DateTime, true) => [8, 6, 6, 7, 7, 7, 8][self.digits],
        }
    }

    /// `bytes` has the type's width.
    pub fn print(self, bytes: &[u8], out: &mut Vec<u8>) {
        let fraction_bytes = self.digits.div_ceil(2);
        let micros_in_unit = POWERS[6 - if self.is_old { self.digits } else { 2 * fraction_bytes }];
        match (self.clock, self.is_old) {
            (Clock::Timestamp, true) if self.digits == 0 => print_instant(little_endian(bytes), 0, 0, out),
            (Clock::Timestamp, _) => {
                let (seconds, fraction) = bytes.split_at(4);
                print_instant(big_endian(seconds), big_endian(fraction) * micros_in_unit, self.digits, out);
            }
            (clock, false) => {
                // One number, with the fraction in its low bytes, raised by half its range.
                let number = big_endian(bytes).wrapping_sub(1 << (8 * bytes.len() - 1)) as i64;
                let (size, bits) = (number.unsigned_abs(), 8 * fraction_bytes);
                let packed = ((size >> bits << 24) + (size & ((1 << bits) - 1)) * micros_in_unit) as i64;
                print_packed(clock, packed.wrapping_mul(number.signum()), self.digits, out);
            }
            (Clock::Time, true) if self.digits == 0 => {
                out.extend((signed(bytes) < 0).then_some(b'-'));
                print_time(decimal_time(signed(bytes).unsigned_abs()), 0, out);
            }
            (Clock::Time, true) => {
                let units = big_endian(bytes) as i64 - (TIME_LIMIT_SECONDS * POWERS[self.digits]) as i64;
                out.extend((units < 0).then_some(b'-'));
                print_time(split_micros(units.unsigned_abs() * micros_in_unit), self.digits, out);
            }
            (Clock::DateTime, true) if self.digits == 0 => {
                let (date, time) = (little_endian(bytes) / 1_000_000, little_endian(bytes) % 1_000_000);
                print_both([date / 10_000, date / 100 % 100, date % 100], decimal_time(time), 0, out);
            }
            (Clock::DateTime, true) => {
                let [hours, minutes, seconds, micros] =
                    split_micros(big_endian(bytes).wrapping_mul(micros_in_unit));
                print_both(split_days(hours / 24), [hours % 24, minutes, seconds, micros], self.digits, out);
            }
        }
    }
}

fn decimal_time(number: u64) -> TimeParts {
    [number / 10_000, number / 100 % 100, number % 100, 0]
}

fn split_micros(micros: u64) -> TimeParts {
    let seconds = micros / 1_000_000;
    [seconds / 3600, seconds / 60 % 60, seconds % 60, micros % 1_000_000]
}

/// Of a calendar with 13 months of 32 days, which has room for the zeros.
fn split_days(days: u64) -> [u64; 3] {
    [days / 32 / 13, days / 32 % 13, days % 32]
}

/// The server's form in memory, and in JSON: fields of bits above 24 bits of microseconds.
pub fn print_packed(clock: Clock, packed: i64, digits: usize, out: &mut Vec<u8>) {
    let (whole, micros) = (packed.unsigned_abs() >> 24, packed.unsigned_abs() & 0xff_ffff);
    let time = |hours| [hours, whole >> 6 & 63, whole & 63, micros];
    if clock == Clock::Time {
        out.extend((packed < 0).then_some(b'-'));
        print_time(time(whole >> 12 & 1023), digits, out);
    } else {
        print_both(split_days(whole >> 17), time(whole >> 12 & 31), digits, out);
    }
}

pub fn print_packed_date(packed: i64, out: &mut Vec<u8>) {
    print_date(split_days(packed.unsigned_abs() >> 41), out);
}

pub fn print_stored_date(bytes: &[u8], out: &mut Vec<u8>) {
    let bits = little_endian(bytes);
    print_date([bits >> 9, bits >> 5 & 15, bits & 31], out);
}

fn print_instant(seconds: u64, micros: u64, digits: usize, out: &mut Vec<u8>) {
    let date = match Date::from_days((seconds / 86_400) as i64) {
        Date::Day { year, month, day } if seconds > 0 || micros > 0 => {
            [year as u64, month.into(), day.into()]
        }
        _ => [0; 3],
    };
    print_both(date, split_micros(seconds % 86_400 * 1_000_000 + micros), digits, out);
}

fn print_both(date: [u64; 3], time: TimeParts, digits: usize, out: &mut Vec<u8>) {
    print_date(date, out);
    out.push(b' ');
    print_time(time, digits, out);
}

#[inline]
fn pair(number: u64) -> [u8; 2] {
    [b'0' + (number / 10 % 10) as u8, b'0' + (number % 10) as u8]
}

fn print_date([year, month, day]: [u64; 3], out: &mut Vec<u8>) {
    let ([a, b], [c, d], [e, f], [g, h]) = (pair(year / 100), pair(year), pair(month), pair(day));
    out.extend_from_slice(&[a, b, c, d, b'-', e, f, b'-', g, h]);
}

fn print_time([hours, minutes, seconds, micros]: TimeParts, digits: usize, out: &mut Vec<u8>) {
    out.extend((hours >= 100).then(|| pair(hours / 100)[1]));
    let ([a, b], [c, d], [e, f]) = (pair(hours), pair(minutes), pair(seconds));
    out.extend_from_slice(&[a, b, b':', c, d, b':', e, f]);
    if digits > 0 {
        out.push(b'.');
        print_padded(micros / POWERS[6 - digits], digits, out);
    }
}

#[test]
fn any_bytes_are_printed() {
    for clock in [Clock::Time, Clock::DateTime, Clock::Timestamp] {
        for (digits, is_old) in (0..=6).flat_map(|digits| [(digits, false), (digits, true)]) {
            let temporal = Temporal { clock, digits, is_old };
            for [first, rest] in [[0, 0], [0, 0xff], [0x7f, 0xff], [0x80, 0], [0xff, 0xff]] {
                let (mut bytes, mut text) = (vec![rest; temporal.width()], Vec::new());
                bytes[0] = first;
                temporal.print(&bytes, &mut text);
                assert!(text.is_ascii() && text.contains(&b':'), "{temporal:?} {bytes:?}");
            }
        }
    }
}
