//! Lag, rates and bytes over time, in a fixed number of points for each flow.

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};
use wakeline_core::Micros;

use super::summary::Summary;
use crate::control::page::passes;

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Range {
    #[default]
    Recent,
    Day,
}

impl Range {
    const ALL: [Self; 2] = [Self::Recent, Self::Day];

    fn step_seconds(self) -> i64 {
        [2, 120][self as usize]
    }

    fn points(self) -> usize {
        [450, 720][self as usize]
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Excerpt {
    range: Range,
    after: Micros,
    flow: Option<String>,
}

trait Sample: Copy {
    /// Takes in the `count`th sample of a step.
    fn add(&mut self, other: &Self, count: f64);
}

#[derive(Clone, Copy, Serialize)]
struct SourceSample {
    lag_seconds: f64,
    log_bytes: u64,
    source_bytes: u64,
}

#[derive(Clone, Copy, Serialize)]
struct FlowSample {
    lag_seconds: f64,
    lag_bytes: u64,
    changes_per_second: f64,
    rows_per_second: f64,
}

impl Sample for SourceSample {
    fn add(&mut self, other: &Self, _: f64) {
        self.lag_seconds = self.lag_seconds.max(other.lag_seconds);
        self.log_bytes = self.log_bytes.max(other.log_bytes);
        self.source_bytes = self.source_bytes.max(other.source_bytes);
    }
}

impl Sample for FlowSample {
    fn add(&mut self, other: &Self, count: f64) {
        self.lag_seconds = self.lag_seconds.max(other.lag_seconds);
        self.lag_bytes = self.lag_bytes.max(other.lag_bytes);
        self.changes_per_second += (other.changes_per_second - self.changes_per_second) / count;
        self.rows_per_second += (other.rows_per_second - self.rows_per_second) / count;
    }
}

#[derive(Clone, Copy, Serialize)]
struct Point<S> {
    /// The end of its step.
    at: Micros,
    #[serde(flatten)]
    sample: S,
    #[serde(skip)]
    count: f64,
}

/// By name, for each range. The last point is still being made, and is not shown: a shown one never changes.
struct Lines<S>(BTreeMap<String, [VecDeque<Point<S>>; 2]>);

#[derive(Serialize)]
struct Line<S> {
    name: String,
    points: Vec<Point<S>>,
}

#[derive(Serialize)]
pub struct Charts {
    step_seconds: i64,
    sources: Vec<Line<SourceSample>>,
    flows: Vec<Line<FlowSample>>,
}

pub struct History {
    sources: Lines<SourceSample>,
    flows: Lines<FlowSample>,
}

impl Default for History {
    fn default() -> Self {
        Self { sources: Lines(BTreeMap::new()), flows: Lines(BTreeMap::new()) }
    }
}

impl History {
    pub fn observe(&mut self, summary: &Summary) {
        let sources = summary.sources.iter().map(|it| {
            let (lag_seconds, log_bytes, source_bytes) = (it.flow.lag_seconds, it.log_bytes, it.source_bytes);
            (&it.flow.name, SourceSample { lag_seconds, log_bytes, source_bytes })
        });
        let flows = summary.flows.iter().map(|it| {
            let (lag_seconds, lag_bytes, changes_per_second) =
                (it.flow.lag_seconds, it.lag_bytes, it.changes_per_second);
            let rows_per_second =
                it.copy.as_ref().and_then(|copy| copy.pace.rows_per_second).unwrap_or_default();
            (&it.flow.name, FlowSample { lag_seconds, lag_bytes, changes_per_second, rows_per_second })
        });
        self.sources.extend(sources, summary.updated_at);
        self.flows.extend(flows, summary.updated_at);
    }

    pub fn excerpt(&self, excerpt: &Excerpt) -> Charts {
        let (sources, flows) = (self.sources.excerpt(excerpt), self.flows.excerpt(excerpt));
        Charts { step_seconds: excerpt.range.step_seconds(), sources, flows }
    }
}

impl<S: Sample> Lines<S> {
    /// A line without a sample has left the model, and is forgotten.
    fn extend<'a>(&mut self, samples: impl Iterator<Item = (&'a String, S)>, now: Micros) {
        let mut earlier = std::mem::take(&mut self.0);
        for (name, sample) in samples {
            let mut ranges = earlier.remove(name).unwrap_or_default();
            for (range, points) in Range::ALL.into_iter().zip(&mut ranges) {
                let step = range.step_seconds() * 1_000_000;
                let at = Micros((now.0 / step + 1) * step);
                // A clock that was set back adds to the last point, so that times still ascend.
                if let Some(last) = points.back_mut().filter(|last| last.at >= at) {
                    last.count += 1.0;
                    last.sample.add(&sample, last.count);
                    continue;
                }
                points.drain(..points.len().saturating_sub(range.points()));
                points.push_back(Point { at, sample, count: 1.0 });
            }
            self.0.insert(name.clone(), ranges);
        }
    }

    fn excerpt(&self, Excerpt { range, after, flow }: &Excerpt) -> Vec<Line<S>> {
        let line = |(name, ranges): (&String, &[VecDeque<Point<S>>; 2])| {
            let points = &ranges[*range as usize];
            let done = points.iter().take(points.len().saturating_sub(1));
            Line { name: name.clone(), points: done.filter(|point| point.at > *after).copied().collect() }
        };
        self.0.iter().filter(|(name, _)| passes(flow, *name)).map(line).collect()
    }
}

#[test]
fn two_days_leave_a_bounded_history_that_keeps_peaks_and_means() {
    let (mut lines, name) = (Lines(BTreeMap::new()), String::from("a"));
    for second in 0..=2 * 86_400 {
        let (lag_seconds, changes_per_second) = ((second % 120) as f64, (second % 2 * 10) as f64);
        let sample = FlowSample { lag_seconds, lag_bytes: 0, changes_per_second, rows_per_second: 0.0 };
        lines.extend([(&name, sample)].into_iter(), Micros(second * 1_000_000));
    }
    for range in Range::ALL {
        let points = &lines.excerpt(&Excerpt { range, ..Excerpt::default() })[0].points;
        let Point { at, sample, .. } = points[points.len() - 1];
        assert_eq!((points.len(), at, sample.lag_seconds), (range.points(), Micros(172_800_000_000), 119.0));
        assert!((sample.changes_per_second - 5.0).abs() < 1e-6);
    }
}
