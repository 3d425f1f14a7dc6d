//! The servers and subscribers of a model, as they may be shown to anyone.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::Project;
use crate::subscriber::Subscriber;

#[derive(Clone, Debug, Default)]
pub struct Topology {
    pub servers: Vec<ServerOutline>,
    /// By subscriber.
    pub kinds: BTreeMap<String, FlowKind>,
}

#[derive(Clone, Debug, Serialize)]
pub struct ServerOutline {
    pub name: String,
    pub kind: &'static str,
    /// Without any secret.
    pub address: String,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum FlowKind {
    #[default]
    Subscription,
    TwoWay,
    Condense,
}

impl Project {
    pub fn topology(&self) -> Topology {
        let outline = |name: &String| {
            let connector = self.connector(name).ok()?;
            Some(ServerOutline {
                name: name.clone(),
                kind: connector.traits().engine,
                address: connector.location(),
            })
        };
        let mut kinds = BTreeMap::new();
        kinds.extend(self.flow_names().into_iter().map(|name| (name, FlowKind::Subscription)));
        kinds.extend(self.directions().map(|it| (it.name().into(), FlowKind::TwoWay)));
        kinds.extend(self.jobs().map(|job| (job.name.into(), FlowKind::Condense)));
        Topology { servers: self.model.servers.keys().filter_map(outline).collect(), kinds }
    }
}
