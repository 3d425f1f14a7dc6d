//! The lists that are read from the model's servers. A command and its route give the same one.

mod collisions;
mod files;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use wakeline_core::{CondenseOption, RegistrationStatus, Result};
use wakeline_engine::{
    AvailableTable, Choice, Order, QuarantineOrder, QuarantineReport, Quarantined, RegistrationEntry,
    available_tables,
};

use super::desk::Scene;
use super::page::{Page, Paging, passes};
pub use collisions::{Collision, CollisionOrder, CollisionReport, Collisions, Write};
pub use files::{ClosedFile, Files, chosen_jobs};

/// Its fields are the route's own parameters.
pub trait List: Serialize + DeserializeOwned + Send + 'static {
    const ROUTE: &str;
    type Item: Serialize + DeserializeOwned + Send + 'static;

    fn page(&self, paging: &Paging, scene: &Scene<'_>) -> Result<Page<Self::Item>>;
}

/// The last answers that cost a survey of a server, for those who page through them.
#[derive(Default)]
pub struct Recent {
    registrations: Kept<Registered>,
    available: Kept<AvailableTable>,
}

/// By server, so the model bounds it.
struct Kept<T>(Mutex<HashMap<String, Dated<T>>>);
type Dated<T> = (Instant, Arc<[T]>);

impl<T> Default for Kept<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Kept<T> {
    fn get(&self, key: &str, max_age: u64, read: impl FnOnce() -> Result<Vec<T>>) -> Result<Arc<[T]>> {
        if let Some((_, items)) = self.0.lock().get(key).filter(|(at, _)| at.elapsed().as_secs() < max_age) {
            return Ok(items.clone());
        }
        let (at, items) = (Instant::now(), Arc::<[T]>::from(read()?));
        self.0.lock().insert(key.into(), (at, items.clone()));
        Ok(items)
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Registrations {
    server: Option<String>,
    max_age: u64,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Registered {
    pub server: String,
    pub name: String,
    pub table: String,
    pub version: u32,
    pub tag: String,
    pub status: RegistrationStatus,
    pub condense: CondenseOption,
    columns: Vec<String>,
    key: Vec<String>,
}

impl From<RegistrationEntry> for Registered {
    fn from(RegistrationEntry { server, registration, status, condense }: RegistrationEntry) -> Self {
        Self {
            server,
            table: registration.table.to_string(),
            columns: registration.layout.names().map(String::from).collect(),
            key: registration.layout.key_names().map(String::from).collect(),
            name: registration.name,
            version: registration.version,
            tag: registration.tag,
            status,
            condense,
        }
    }
}

impl List for Registrations {
    const ROUTE: &str = "/api/v1/registrations";
    type Item = Registered;

    fn page(&self, paging: &Paging, scene: &Scene<'_>) -> Result<Page<Registered>> {
        let read = || Ok(scene.project.registrations()?.into_iter().map(Registered::from).collect());
        let (all, search) = (scene.recent.registrations.get("", self.max_age, read)?, paging.search());
        let is_wanted =
            |it: &&Registered| passes(&self.server, &it.server) && search(&[&it.name, &it.table, &it.tag]);
        Ok(paging.cut(all.iter().filter(is_wanted)).map(Clone::clone))
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Available {
    pub server: String,
    #[serde(default)]
    pub max_age: u64,
}

impl List for Available {
    const ROUTE: &str = "/api/v1/available";
    type Item = AvailableTable;

    fn page(&self, paging: &Paging, scene: &Scene<'_>) -> Result<Page<AvailableTable>> {
        let connector = scene.project.connector(&self.server)?;
        let read =
            || available_tables(connector, scene.cancel).map_err(|error| error.on_server(&self.server));
        let (all, search) = (scene.recent.available.get(&self.server, self.max_age, read)?, paging.search());
        Ok(paging.cut(all.iter().filter(|table| search(&[&table.name]))).map(Clone::clone))
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Quarantine {
    flow: Option<String>,
}

impl List for Quarantine {
    const ROUTE: &str = "/api/v1/quarantine";
    type Item = Quarantined;

    fn page(&self, paging: &Paging, scene: &Scene<'_>) -> Result<Page<Quarantined>> {
        let choice = Choice { only: self.flow.iter().cloned().collect(), ..Choice::default() };
        let order = Order::Quarantine(QuarantineOrder { choice, ..QuarantineOrder::default() });
        let answer = scene.project.carry_out(&order, scene.venue, scene.cancel)?;
        let report: QuarantineReport = serde_json::from_value(answer).expect("that is this order's answer");
        let search = paging.search();
        Ok(paging.cut(report.changes.into_iter().filter(|change| search(&[&change.table, &change.key]))))
    }
}
