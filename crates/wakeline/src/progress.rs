//! Progress on standard error: bars on a terminal, and plain lines elsewhere.

use std::collections::HashMap;
use std::io::{self, Write};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use wakeline_engine::status::{FlowState, Status, TableState, TableStatus};

use crate::output::count;

const PLAIN_INTERVAL: Duration = Duration::from_secs(10);

static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// Writes above the bars.
struct AboveBars;

impl Write for AboveBars {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        BARS.suspend(|| io::stderr().write_all(bytes)).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn log_to_standard_error() {
    tracing_subscriber::fmt().with_target(false).log_internal_errors(false).with_writer(|| AboveBars).init();
}

pub fn hide_bars() {
    BARS.set_draw_target(indicatif::ProgressDrawTarget::hidden());
}

/// Shows on a terminal, for as long as `work` takes, that it goes on.
pub fn while_busy<T>(doing: &'static str, work: impl FnOnce() -> T) -> T {
    let style = ProgressStyle::with_template("{spinner} {msg}, {elapsed}").expect("the template is valid");
    let spinner = BARS.add(ProgressBar::new_spinner().with_style(style).with_message(doing));
    spinner.enable_steady_tick(Duration::from_millis(200));
    let outcome = work();
    spinner.finish_and_clear();
    outcome
}

#[derive(Default)]
pub struct Progress {
    copies: HashMap<(String, String), (ProgressBar, Instant)>,
    states: HashMap<String, FlowState>,
}

impl Progress {
    pub fn show(&mut self, status: &Status, follows: bool) {
        for subscriber in &status.subscribers {
            let name = &subscriber.flow.name;
            subscriber.tables.iter().for_each(|table| self.show_table(name, table));
            let state = subscriber.flow.state;
            if self.states.insert(name.clone(), state) != Some(state)
                && state == FlowState::Running
                && follows
            {
                tracing::info!("{name}: following {}", count(subscriber.tables.len(), "table"));
            }
        }
    }

    fn show_table(&mut self, subscriber: &str, table: &TableStatus) {
        let key = (subscriber.to_owned(), table.name.clone());
        if table.state != TableState::Copying {
            self.copies.remove(&key).inspect(|(bar, _)| bar.finish_and_clear());
            return;
        }
        let (bar, told_at) = self.copies.entry(key).or_insert_with(|| {
            let style = ProgressStyle::with_template(
                "{prefix:24!} {wide_bar} {human_pos:>13} of about {human_len} rows, {eta} left",
            );
            let bar = ProgressBar::no_length()
                .with_style(style.expect("the template is valid"))
                .with_prefix(table.name.clone());
            (BARS.add(bar), Instant::now())
        });
        bar.set_length(table.rows_estimated.unwrap_or(0).max(table.rows_copied));
        bar.set_position(table.rows_copied);
        if BARS.is_hidden() && told_at.elapsed() >= PLAIN_INTERVAL {
            *told_at = Instant::now();
            let of = table
                .rows_estimated
                .map_or(String::new(), |rows| format!(" of about {}", indicatif::HumanCount(rows)));
            tracing::info!("{subscriber}: copying {}: {}{of}", table.name, count(table.rows_copied, "row"));
        }
    }
}
