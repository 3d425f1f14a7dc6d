//! The ways back that cutovers have added to a model.
//!
//! The state folder lists them, so that reading a model asks no server. The ledgers have the truth:
//! a subscription that finds its way back missing puts it on the list again.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};
use wakeline_core::Result;

use super::mark::{Mirrored, Opposite};
use crate::Venue;
use crate::model::{MapSpec, Model, Name, SubscriptionSpec};
use crate::state::StateFolder;
use crate::status::FlowState;
use crate::subscription::Subscription;

pub const TURNS: &str = "ways-back.json";

/// A subscription that has a way back.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Turned {
    /// The addresses of its source and its target, and its `tables`: all that a command without a model was given.
    pub ends: [String; 2],
    pub tables: Vec<String>,
    opposite: Opposite,
}

impl Turned {
    /// By the subscriptions' names.
    pub fn all(state: &Path) -> Result<BTreeMap<String, Self>> {
        StateFolder(state.into()).recall(TURNS)
    }
}

impl Model {
    pub(crate) fn add_ways_back(&mut self) -> Result<()> {
        Turned::all(&self.state_folder())?
            .iter()
            .for_each(|(name, it)| self.add_way_back(name, &it.opposite));
        Ok(())
    }

    /// One that the model has itself goes first.
    pub(super) fn add_way_back(&mut self, name: &str, opposite: &Opposite) {
        let Some(forward) = self.subscriptions.get(name).filter(|spec| !spec.two_way) else { return };
        let map = |Mirrored { from, to, rename, exclude }: &Mirrored| MapSpec {
            from: from.clone(),
            to: Some(Name(to.clone())),
            rename: rename.iter().map(|(from, to)| (from.clone(), Name(to.clone()))).collect(),
            exclude: exclude.clone(),
            ..MapSpec::default()
        };
        let spec = SubscriptionSpec {
            source: forward.target.clone(),
            target: forward.source.clone(),
            maps: opposite.tables.iter().map(map).collect(),
            accept_side_effects: forward.accept_side_effects.clone(),
            ..SubscriptionSpec::default()
        };
        self.subscriptions.entry(opposite.name.clone()).or_insert(spec);
    }
}

impl Subscription<'_> {
    /// For a process that waits while another has cut over.
    pub fn learn_way_back(&self) -> Result<()> {
        let leads_back = self.mark()?.way_back().is_some_and(|it| !it.tables.is_empty());
        if leads_back && self.opposite().is_none() { self.take_up_way_back(true).map(drop) } else { Ok(()) }
    }

    /// Makes the way back part of the model, and of the `running` process. Returns the generation that runs it.
    pub(super) fn take_up_way_back(&self, running: bool) -> Result<u64> {
        let (project, state) = (self.project, self.project.state());
        let generation = project.generation(Venue::Running).unwrap_or_default();
        if let Some(opposite) = self.opposite() {
            if running && project.board.flow(opposite.name).0 == FlowState::Failed {
                project.board.restart(&project.stop, None);
            }
            return Ok(generation);
        }
        let Some(opposite) = self.mark()?.opposite else { return Ok(generation) };
        let (ends, tables) = (self.connectors()?.map(|it| it.location()), self.spec.tables.clone());
        let mut all = Turned::all(&state.0)?;
        all.insert(self.name.into(), Turned { ends, tables, opposite });
        state.remember(TURNS, &all)?;
        if running {
            project.hand_over(project.with_model(project.model.clone(), &project.stop)?)
        } else {
            Ok(generation)
        }
    }
}
