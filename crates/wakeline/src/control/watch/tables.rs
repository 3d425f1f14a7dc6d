//! The tables of all flows, filtered and sorted.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};
use wakeline_engine::status::{TableState, TableStatus};

use super::Watch;
use super::pace::Pace;
use crate::control::page::{Page, Paging, passes};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TableFilter {
    flow: Option<String>,
    state: Option<TableState>,
    sort: Sort,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Sort {
    #[default]
    State,
    Name,
    Changes,
    RowsCopied,
    Drift,
    Collisions,
    Quarantined,
}

#[derive(Serialize)]
pub struct TableRow {
    flow: String,
    #[serde(flatten)]
    table: TableStatus,
    #[serde(flatten)]
    pace: Pace,
}

impl Sort {
    /// The heaviest come first.
    fn weight(self, table: &TableStatus) -> u64 {
        match self {
            Self::State => match table.state {
                TableState::Stale => 4,
                TableState::Degraded => 3,
                TableState::Copying => 2,
                TableState::Pending => 1,
                TableState::Live => 0,
            },
            Self::Name => 0,
            Self::Changes => table.changes,
            Self::RowsCopied => table.rows_copied,
            Self::Drift => table.drift,
            Self::Collisions => table.collisions,
            Self::Quarantined => table.quarantined,
        }
    }
}

impl Watch {
    pub fn tables(&self, filter: &TableFilter, paging: &Paging) -> Page<TableRow> {
        let (status, search) = (self.status().unwrap_or_default(), paging.search());
        let flows = status.subscribers.iter().filter(|it| passes(&filter.flow, &it.flow.name));
        let mut tables: Vec<_> = flows
            .flat_map(|it| it.tables.iter().map(move |table| (&it.flow.name, table)))
            .filter(|(_, table)| passes(&filter.state, &table.state) && search(&[&table.name]))
            .collect();
        tables.sort_by_key(|&(flow, table)| (Reverse(filter.sort.weight(table)), &table.name, flow));
        paging.cut(tables).map(|(flow, table)| TableRow {
            flow: flow.clone(),
            pace: self.paces.of(flow, Some(&table.name), table.rows_copied, table.rows_estimated),
            table: table.clone(),
        })
    }
}
