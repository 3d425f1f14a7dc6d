//! Results for standard output, and remarks for standard error. A closed pipe is no error.

use std::fmt::Display;
use std::io::Write;

use comfy_table::{Table, presets};
use serde::Serialize;
use wakeline_core::{Finding, Micros};

pub fn line(text: impl Display) {
    let _ = writeln!(std::io::stdout(), "{text}");
}

pub fn remark(text: impl Display) {
    if crate::logging::is_json() {
        return crate::logging::remark(&text.to_string());
    }
    let _ = writeln!(std::io::stderr(), "{text}");
}

pub fn json(value: &impl Serialize) {
    line(serde_json::to_string_pretty(value).expect("a result is plain data"));
}

pub fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) {
    wide_table(header, rows);
}

/// For columns that only the data can name.
pub fn wide_table<'a>(
    header: impl IntoIterator<Item = &'a str>,
    rows: impl IntoIterator<Item = impl IntoIterator<Item = String>>,
) {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header.into_iter().collect::<Vec<_>>());
    table.add_rows(
        rows.into_iter()
            .map(|row| row.into_iter().map(|cell| cell.replace(char::is_control, " ")).collect::<Vec<_>>()),
    );
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    line(table.trim_fmt());
}

/// The name that a value has in JSON.
pub fn word(value: impl Serialize) -> String {
    serde_json::to_value(value).ok().and_then(|value| value.as_str().map(String::from)).unwrap_or_default()
}

pub fn count(number: impl TryInto<u64>, thing: &str) -> String {
    let number = number.try_into().unwrap_or(u64::MAX);
    format!("{} {thing}{}", indicatif::HumanCount(number), if number == 1 { "" } else { "s" })
}

pub fn time(time: Micros) -> String {
    // The last instant that the format can show.
    let since = std::time::Duration::from_micros(time.0.clamp(0, 253_402_300_799_999_999) as u64);
    humantime::format_rfc3339_micros(std::time::UNIX_EPOCH + since).to_string()
}

pub fn finding(finding: &Finding) -> String {
    let Finding { severity, server, table, problem, fix, sql, .. } = finding;
    let table = table.as_ref().map_or(String::new(), |table| format!(", table {table}"));
    let statements: String = sql.iter().map(|statement| format!("\n    {statement};")).collect();
    format!("{}: server {server}{table}: {problem}\n  fix: {fix}{statements}", word(severity))
}
