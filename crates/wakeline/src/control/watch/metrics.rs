//! The summary, for Prometheus.
//!
//! Labels hold names from the model and fixed words, never a table or an error. So the model bounds
//! the series, and they can be open to those who have no token.

use std::fmt;
use std::sync::Arc;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet, prometheus_text};
use prometheus_client::metrics::MetricType::{self, Counter, Gauge};
use prometheus_client::registry::Registry;
use wakeline_engine::status::FlowState;

use super::summary::{Flow, ProcessState, Source, Subscriber, Summary};
use crate::output::word;

/// Name, type, help and value. A counter's name gets `_total`.
type Figure<T> = (&'static str, MetricType, &'static str, fn(&T) -> f64);
type Labels = Vec<(&'static str, String)>;

const OF_PROCESS: [Figure<Summary>; 3] = [
    ("start_time_seconds", Gauge, "When the process started.", |it| it.started_at.0 as f64 / 1e6),
    ("report_time_seconds", Gauge, "When these figures were taken.", |it| it.updated_at.0 as f64 / 1e6),
    ("reloads", Counter, "Models that the process had before this one.", |it| it.generation as f64),
];

const OF_BOTH: [Figure<Flow>; 2] = [
    ("lag_seconds", Gauge, "The age of the oldest commit that may be still to come.", |it| it.lag_seconds),
    ("error", Gauge, "1 while it shows an error.", |it| f64::from(it.error.is_some())),
];

const OF_SOURCES: [Figure<Source>; 5] = [
    ("has_standby", Gauge, "1 if another process waits to take over.", |it| f64::from(it.standby.is_some())),
    ("held_bytes", Gauge, "What the source keeps for Wakeline.", |it| it.source_bytes as f64),
    ("log_bytes", Gauge, "The size of the source's change log.", |it| it.log_bytes as f64),
    ("beyond_budget", Gauge, "1 if only the change log has changes that are needed.", |it| {
        f64::from(it.beyond_budget)
    }),
    ("errors", Counter, "Errors, with those that were tried again.", |it| it.errors as f64),
];

const OF_FLOWS: [Figure<Subscriber>; 7] = [
    ("lag_bytes", Gauge, "What the change log holds that is not delivered.", |it| it.lag_bytes as f64),
    ("changes", Counter, "Changes delivered.", |it| it.counts.changes as f64),
    ("copied_rows", Gauge, "The rows of the tables' latest copies, so far.", |it| it.rows_copied as f64),
    ("collisions", Counter, "Collisions of two-way writes.", |it| it.counts.collisions as f64),
    ("drift", Counter, "Changes that found the target other than the source had been.", |it| {
        it.counts.drift as f64
    }),
    ("quarantined_changes", Gauge, "Changes that are in quarantine.", |it| it.quarantined as f64),
    ("errors", Counter, "Errors, with those that were tried again.", |it| it.counts.errors as f64),
];

pub fn metrics(summary: Arc<Summary>) -> String {
    let (mut registry, mut text) = (Registry::with_prefix("wakeline"), String::new());
    registry.register_collector(Box::new(summary));
    prometheus_text::encode(&mut text, &registry).expect("a String takes every write");
    text
}

impl Collector for Summary {
    fn encode(&self, encoder: DescriptorEncoder<'_>) -> fmt::Result {
        use ProcessState::{Failed, Running, Standby, Starting};
        let mut page = Exposition(encoder);
        page.write("build_info", Gauge, "The release.", [(vec![("version", self.version.into())], 1.0)])?;
        let states = [Starting, Running, Standby, Failed]
            .map(|it| (vec![("state", word(it))], f64::from(it == self.state)));
        page.write("state", Gauge, "1 for the state that the process is in.", states)?;
        for (name, kind, help, value) in OF_PROCESS {
            page.write(name, kind, help, [(Vec::new(), value(self))])?;
        }
        page.group("source", &self.sources, |it| &it.flow, &OF_SOURCES)?;
        page.group("flow", &self.flows, |it| &it.flow, &OF_FLOWS)?;
        let routes = self.flows.iter().map(|it| {
            let (name, source, target) = (it.flow.name.clone(), it.source.clone(), it.target.clone());
            (vec![("flow", name), ("kind", word(it.kind)), ("source", source), ("target", target)], 1.0)
        });
        page.write("flow_info", Gauge, "What the flow reads and writes.", routes)?;
        let tables = self.flows.iter().flat_map(|Subscriber { flow, tables: it, .. }| {
            [
                ("pending", it.pending),
                ("copying", it.copying),
                ("live", it.live),
                ("degraded", it.degraded),
                ("stale", it.stale),
            ]
            .map(|(state, count)| (vec![("flow", flow.name.clone()), ("state", state.into())], count as f64))
        });
        page.write("flow_tables", Gauge, "The flow's tables in each state.", tables)
    }
}

struct Exposition<'a>(DescriptorEncoder<'a>);

impl Exposition<'_> {
    /// `label` holds each item's name, and starts each metric's.
    fn group<T>(
        &mut self,
        label: &'static str,
        items: &[T],
        flow: fn(&T) -> &Flow,
        own: &[Figure<T>],
    ) -> fmt::Result {
        let labels = |item: &T| vec![(label, flow(item).name.clone())];
        let states = items.iter().flat_map(|item| {
            let with_state = |state| [labels(item), vec![("state", word(state))]].concat();
            FlowState::ALL.map(|state| (with_state(state), f64::from(state == flow(item).state)))
        });
        self.write(&format!("{label}_state"), Gauge, "1 for the state that it is in.", states)?;
        for (name, kind, help, value) in OF_BOTH {
            self.write(
                &format!("{label}_{name}"),
                kind,
                help,
                items.iter().map(|it| (labels(it), value(flow(it)))),
            )?;
        }
        own.iter().try_for_each(|&(name, kind, help, value)| {
            self.write(&format!("{label}_{name}"), kind, help, items.iter().map(|it| (labels(it), value(it))))
        })
    }

    fn write(
        &mut self,
        name: &str,
        kind: MetricType,
        help: &str,
        series: impl IntoIterator<Item = (Labels, f64)>,
    ) -> fmt::Result {
        let mut family = self.0.encode_descriptor(name, help, None, kind)?;
        series.into_iter().try_for_each(|(labels, value)| {
            let mut one = family.encode_family(&labels)?;
            match kind {
                Counter => one.encode_counter::<NoLabelSet, _, f64>(&value, None),
                _ => one.encode_gauge(&value),
            }
        })
    }
}
