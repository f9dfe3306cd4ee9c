//! What is stored of cordons and of moves.

use std::collections::BTreeSet;

use chrono::{DateTime, Utc};
use nomadpaas_shared::api::{CordonStage, CordonView};
use nomadpaas_shared::names::{AppId, ClusterName};
use serde::{Deserialize, Serialize};

use super::{App, Choice, Cluster};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Cordon {
    pub stage: CordonStage,
    pub since: DateTime<Utc>,
    /// The apps that were there when it was put up. A selector brings no other.
    pub residents: BTreeSet<AppId>,
}

impl Cordon {
    pub fn view(&self) -> CordonView {
        CordonView { stage: self.stage, since: self.since, remaining: None, apps: Vec::new() }
    }
}

impl Cluster {
    pub fn is_draining(&self) -> bool {
        self.cordon.as_ref().is_some_and(|cordon| cordon.stage == CordonStage::Draining)
    }
}

impl App {
    /// The clusters that it is moving away from, and that keep their copy for now.
    pub fn leaving(&self) -> impl Iterator<Item = &ClusterName> {
        self.chosen.iter().flat_map(|choice| &choice.leaving)
    }

    pub fn is_leaving(&self, cluster: &ClusterName) -> bool {
        self.leaving().any(|name| name == cluster)
    }
}

impl Choice {
    /// The first half of a move: `cluster` gains the app, and no other loses it.
    pub fn moved_to(&self, cluster: &ClusterName) -> Self {
        let copies = self.leaving.iter().chain([&self.cluster]);
        let leaving = copies.filter(|name| *name != cluster).cloned().collect();
        Self { cluster: cluster.clone(), leaving, ..self.clone() }
    }
}
