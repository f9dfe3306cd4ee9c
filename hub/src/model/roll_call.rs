//! The record of a roll call that is under way. See `rules::recovery::roll_call`.

use nomadpaas_shared::model::Generation;
use serde::{Deserialize, Serialize};

use super::World;
use super::trust::Singleton;

/// The hub has lost some of its past, and waits for its agents to say what was revoked in that time.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RollCall {
    #[serde(skip)]
    pub id: Singleton,
    /// Tells it from that of an earlier restore.
    pub began: Generation,
    /// The hub knew of no agent, and so cannot tell how many clusters there are to wait for.
    pub is_rebuild: bool,
}

impl World {
    /// Whether a credential comes from a backup, and may have been revoked since. `made_during` is
    /// the roll call during which it was made, if any.
    pub fn is_in_doubt(&self, made_during: Option<Generation>) -> bool {
        self.roll_call().is_some_and(|it| !it.is_rebuild && made_during != Some(it.began))
    }

    pub fn roll_call(&self) -> Option<&RollCall> {
        self.roll_calls.get(&Singleton).map(|it| &**it)
    }
}
