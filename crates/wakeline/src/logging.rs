//! The log on standard error: lines for people, or a JSON object on each.

use std::sync::atomic::{AtomicBool, Ordering};

use wakeline_core::Error;

use crate::{output, progress};

static IS_JSON: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum LogFormat {
    /// Lines for people, and progress bars on a terminal
    Text,
    /// One object on each line, with timestamp, level and message
    Json,
}

pub fn start(format: LogFormat) {
    match format {
        LogFormat::Text => progress::log_to_standard_error(),
        LogFormat::Json => {
            IS_JSON.store(true, Ordering::Relaxed);
            progress::hide_bars();
            let lines = tracing_subscriber::fmt().json().flatten_event(true).with_target(false);
            lines.log_internal_errors(false).with_writer(std::io::stderr).init();
            std::panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
        }
    }
}

/// Whether all that goes to standard error must go through the log.
pub fn is_json() -> bool {
    IS_JSON.load(Ordering::Relaxed)
}

/// For a line that starts with its severity, if it has one.
pub fn remark(text: &str) {
    match text.split_once(": ") {
        Some(("error", message)) => tracing::error!("{message}"),
        Some(("warning", message)) => tracing::warn!("{message}"),
        _ => tracing::info!("{text}"),
    }
}

/// The error that ends the process.
pub fn last_word(error: &Error) {
    if is_json() {
        tracing::error!(fix = error.fix(), "{}", error.problem());
    } else {
        output::remark(format_args!("error: {error}"));
    }
}
