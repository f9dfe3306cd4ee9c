//! What is stored of cordons and of moves.

use std::collections::BTreeSet;

use chrono::{DateTime, Utc};
use nomadpaas_shared::api::{CordonStage, CordonView};
use nomadpaas_shared::names::{AppId, ClusterName};
use serde::{Deserialize, Serialize};

use super::{Choice, Cluster};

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

impl Choice {
    /// The same strategy's choice, of `cluster`.
    pub fn moved_to(&self, cluster: &ClusterName) -> Self {
        Self { cluster: cluster.clone(), leaving: BTreeSet::new(), ..self.clone() }
    }
}
