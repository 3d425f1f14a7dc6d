//! The errors that flows have shown, so that one which has passed can still be read.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use wakeline_core::Micros;

use super::summary::{Flow, Summary, Trouble};
use crate::control::page::{Page, Paging};

/// Those that last are kept besides.
const MOST_KEPT: usize = 200;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NoFilter {}

#[derive(Clone, Serialize)]
pub struct Incident {
    flow: String,
    is_source: bool,
    #[serde(flatten)]
    trouble: Trouble,
    began_at: Micros,
    ended_at: Option<Micros>,
}

/// The newest first.
#[derive(Default)]
pub struct Incidents(VecDeque<Incident>);

impl Incidents {
    pub fn observe(&mut self, summary: &Summary) {
        let (sources, now) = (summary.sources.iter().map(|it| (&it.flow, true)), summary.updated_at);
        let flows = sources.chain(summary.flows.iter().map(|it| (&it.flow, false)));
        let mut shown: Vec<(&Flow, bool, &Trouble)> =
            flows.filter_map(|(flow, is_source)| Some((flow, is_source, flow.error.as_ref()?))).collect();
        for open in self.0.iter_mut().filter(|it| it.ended_at.is_none()) {
            let before = shown.len();
            shown.retain(|&(flow, is_source, trouble)| {
                (&flow.name, is_source, trouble) != (&open.flow, open.is_source, &open.trouble)
            });
            open.ended_at = (shown.len() == before).then_some(now);
        }
        for (flow, is_source, trouble) in shown {
            let (flow, trouble) = (flow.name.clone(), trouble.clone());
            self.0.push_front(Incident { flow, is_source, trouble, began_at: now, ended_at: None });
        }
        let mut seen = 0;
        self.0.retain(|incident| {
            seen += 1;
            seen <= MOST_KEPT || incident.ended_at.is_none()
        });
    }

    pub fn page(&self, paging: &Paging) -> Page<Incident> {
        let search = paging.search();
        paging.cut(self.0.iter().filter(|it| search(&[&it.flow, &it.trouble.cause]))).map(Clone::clone)
    }
}
