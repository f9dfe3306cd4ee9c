//! What replaces the tombstones that the hub has dropped for their age.

use nomadpaas_shared::model::Generation;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

/// The generation up to which the hub has seen every object on a cluster. If an agent there shows
/// an unknown object that is no newer, the hub deleted it long ago, and must not recover it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TombstoneCutoff {
    pub cluster: Uuid,
    pub generation: Generation,
}
