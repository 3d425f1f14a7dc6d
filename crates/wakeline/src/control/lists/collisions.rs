//! The collisions of two-way tables, and what a person does about them.

use serde::{Deserialize, Serialize};
use wakeline_core::{Micros, Result};
use wakeline_engine::{Conflict, ConflictState, Party, Project, Venue};

use super::{List, Page, Paging, Scene, passes};
use crate::output::{time, word};

/// Beyond this, JavaScript's numbers have gaps.
const LARGEST_SAFE_INTEGER: u64 = (1 << 53) - 1;

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Collisions {
    state: Option<ConflictState>,
}

#[derive(Serialize, Deserialize)]
pub struct Collision {
    pub id: i64,
    found_at: String,
    pub found_on: String,
    pub state: ConflictState,
    pub kind: String,
    pub table: String,
    pub key: String,
    pub winner: Write,
    pub loser: Write,
}

#[derive(Serialize, Deserialize)]
pub struct Write {
    pub server: String,
    pub written_at: Option<String>,
    version: Exact,
    transaction: Option<Exact>,
    /// Pairs, as a JSON object keeps no order.
    pub row: Option<Vec<(String, Option<String>)>>,
}

/// An integer that a database chose.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Exact {
    Number(i64),
    Digits(String),
}

impl From<i64> for Exact {
    fn from(number: i64) -> Self {
        if number.unsigned_abs() <= LARGEST_SAFE_INTEGER {
            Self::Number(number)
        } else {
            Self::Digits(number.to_string())
        }
    }
}

impl From<Conflict> for Collision {
    fn from(Conflict { id, state, server, table, key, kind, winner, loser, .. }: Conflict) -> Self {
        let [winner, loser] =
            [winner, loser].map(|Party { server, stamp, written_at, transaction, row }| Write {
                server,
                written_at: written_at.map(time),
                version: stamp.version.into(),
                transaction: transaction.map(Exact::from),
                row,
            });
        let (found_at, kind, table) = (time(Micros(id)), word(kind), table.to_string());
        Self { id, found_at, found_on: server, state, kind, table, key, winner, loser }
    }
}

impl List for Collisions {
    const ROUTE: &str = "/api/v1/collisions";
    type Item = Collision;

    fn page(&self, paging: &Paging, scene: &Scene<'_>) -> Result<Page<Collision>> {
        if scene.venue == Venue::Running && scene.project.model.meshes().is_empty() {
            return Ok(paging.cut([]));
        }
        let search = paging.search();
        let is_wanted =
            |it: &Conflict| passes(&self.state, &it.state) && search(&[&it.table.to_string(), &it.key]);
        let (latest, total) = scene.project.conflicts(paging.end(), is_wanted)?;
        let (items, total) =
            (latest.into_iter().rev().skip(paging.offset).map(Collision::from), total as usize);
        Ok(Page { total: Some(total), more: total > paging.end(), items: items.collect() })
    }
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "command", rename_all = "lowercase")]
pub enum CollisionOrder {
    Restore { id: i64 },
    Settle { id: Option<i64>, keep: String },
    Clear { older_than_seconds: f64 },
}

#[derive(Serialize, Deserialize)]
pub struct CollisionReport {
    pub records: u64,
    pub restored: Option<Collision>,
}

impl CollisionOrder {
    pub fn carry_out(&self, project: &Project) -> Result<CollisionReport> {
        let (records, restored) = match self {
            Self::Restore { id } => (1, Some(project.restore_loser(*id)?.into())),
            Self::Settle { id, keep } => (project.settle_conflicts(*id, keep)? as u64, None),
            Self::Clear { older_than_seconds } => {
                let before = Micros(Micros::now().0.saturating_sub((older_than_seconds * 1e6) as i64));
                (project.clear_conflicts(before)?, None)
            }
        };
        Ok(CollisionReport { records, restored })
    }
}

#[test]
fn integers_that_javascript_would_round_are_text() {
    let sent = |number: i64| serde_json::to_string(&Exact::from(number)).unwrap();
    assert_eq!(sent((1 << 53) - 1), "9007199254740991");
    assert_eq!(sent((1 << 53) + 1), "\"9007199254740993\"");
    assert_eq!(sent(i64::MIN), "\"-9223372036854775808\"");
}
