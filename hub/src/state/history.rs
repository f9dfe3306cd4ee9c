//! What the hub must know of a cluster's past, to judge an agent that returns after a restore.

use std::collections::BTreeMap;

use nomadpaas_shared::model::Generation;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

/// It outlives its cluster.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct History {
    pub cluster: Uuid,
    /// When each label was last set or removed.
    pub labelled: BTreeMap<String, Generation>,
    /// When its cordon was last put up, changed or lifted.
    #[serde(default)]
    pub cordoned: Generation,
    /// Tells a cluster that was deleted from one that the hub has lost.
    pub forgotten: bool,
}
