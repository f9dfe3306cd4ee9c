//! What stands in for the tombstones that the hub has dropped.

use nomadpaas_shared::model::Generation;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

/// The hub has seen all that the cluster held up to `generation`. So an object of that age which it
/// does not know is one that it deleted, and not one that it lost.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TombstoneCutoff {
    pub cluster: Uuid,
    pub generation: Generation,
}
