//! What a subscription's ledger remembers of cutovers.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use wakeline_core::{Micros, Result};

use crate::model::back_name;
use crate::subscription::Subscription;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Mark {
    pub stage: Stage,
    /// Noted before anything is installed for it, so that it is never left behind.
    pub opposite: Option<Opposite>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    #[default]
    Running,
    /// It stands where both sides were equal, and runs once its opposite has ended and `turns`.
    Armed,
    Ended {
        at: Micros,
        turns: bool,
    },
}

/// The subscription in the other direction.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Opposite {
    pub name: String,
    /// What it reads, which is also the origin that its writes carry.
    pub capture: String,
    pub tables: Vec<Mirrored>,
}

/// A map of the way back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mirrored {
    pub from: String,
    pub to: String,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub rename: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub exclude: Vec<String>,
}

impl Mark {
    pub fn is_blank(&self) -> bool {
        *self == Self::default()
    }

    /// Of a subscription that is dormant: whether the opposite direction may write to its source.
    pub(super) fn has_turned(&self) -> bool {
        !matches!(self.stage, Stage::Ended { turns: false, .. })
    }

    /// The opposite, if this subscription has given way to it.
    pub fn way_back(&self) -> Option<&Opposite> {
        self.opposite.as_ref().filter(|_| matches!(self.stage, Stage::Ended { turns: true, .. }))
    }
}

impl<'a> Subscription<'a> {
    /// As the target has it.
    pub(in crate::subscription) fn mark(&self) -> Result<Mark> {
        Ok(self.stored_ledger()?.map(|ledger| ledger.cutover).unwrap_or_default())
    }

    pub(super) fn opposite_name(&self) -> String {
        let mut names = self.project.model.subscriptions.keys();
        names.find(|name| back_name(name) == self.name).cloned().unwrap_or_else(|| back_name(self.name))
    }

    /// If the model has it.
    pub(super) fn opposite(&self) -> Option<Subscription<'a>> {
        let (name, ends) = (self.opposite_name(), (&self.spec.target, &self.spec.source));
        self.project.subscriptions().find(|it| it.name == name && (&it.spec.source, &it.spec.target) == ends)
    }

    pub(super) fn opposite_mark(&self) -> Result<Option<Mark>> {
        self.opposite().map(|opposite| opposite.mark()).transpose()
    }

    /// Whether a subscription with this mark must not write.
    pub(in crate::subscription) fn is_dormant(&self, mark: &Mark) -> Result<bool> {
        Ok(match mark.stage {
            Stage::Running => false,
            Stage::Armed => self.opposite_mark()?.is_none_or(|it| it.way_back().is_none()),
            Stage::Ended { .. } => true,
        })
    }

    /// Whether a cutover has left the tables to the opposite direction. A target that cannot be asked has not.
    pub fn has_given_way(&self) -> bool {
        self.opposite().is_some() && self.mark().and_then(|mark| self.is_dormant(&mark)).unwrap_or(false)
    }
}
