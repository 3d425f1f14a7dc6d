//! Looking at a source beside its stream: how much it holds, and whether its tables have changed.

use std::sync::Arc;
use std::time::{Duration, Instant};

use wakeline_core::Result;
use wakeline_core::contract::Source;

use super::feed::Feed;
use crate::survey::Survey;

const RETENTION_INTERVAL: Duration = Duration::from_secs(1);
const SURVEY_INTERVAL: Duration = Duration::from_secs(5);
/// With thousands of tables, surveys are spaced out so as to take at most this share of the time.
const SURVEY_SHARE: u32 = 50;

/// Returns once capture has ended.
pub fn watch(feed: &Feed<'_>) {
    let (mut source, mut next_survey) = (None, Instant::now() + SURVEY_INTERVAL);
    while !feed.wait(RETENTION_INTERVAL, |shared| shared.ended) {
        match look(feed, &mut source, &mut next_survey) {
            Ok(()) => {}
            Err(error) if error.is_inconclusive() => source = None,
            // Capture meets the same fault when it starts again, and reports it.
            Err(_) => {
                source = None;
                feed.announce(|shared| shared.restarts_asked += 1);
            }
        }
    }
}

fn look(feed: &Feed<'_>, source: &mut Option<Box<dyn Source>>, next_survey: &mut Instant) -> Result<()> {
    let (Some(known), Some(capture)) = (feed.shared().survey.clone(), feed.capture.get()) else {
        return Ok(());
    };
    let source = match source {
        Some(source) => source,
        None => source.insert(feed.project.open_source(&feed.server, capture)?),
    };
    let retention = source.retention()?;
    feed.shared().retention = retention;
    let started = Instant::now();
    if started < *next_survey {
        return Ok(());
    }
    let earlier: Vec<_> = known.tables.keys().cloned().collect();
    let now = Survey::take(feed.project, &feed.server, &mut **source, &earlier)?.with_findings_of(&known);
    *next_survey =
        Instant::now() + (started.elapsed() * SURVEY_SHARE).clamp(SURVEY_INTERVAL, SURVEY_INTERVAL * 12);
    let holds = known.holds_for(&now, feed.project.connector(&feed.server)?);
    feed.announce(|shared| match &mut shared.survey {
        Some(current) if Arc::ptr_eq(current, &known) && !holds => shared.restarts_asked += 1,
        Some(current) if Arc::ptr_eq(current, &known) && now != *known => *current = Arc::new(now),
        _ => {}
    });
    Ok(())
}
