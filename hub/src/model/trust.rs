//! What the hub stores about its agents, its CAs, and a roll call after a restore.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use nomadpaas_shared::model::{Generation, Hash};
use nomadpaas_shared::names::{ClusterName, NodeName};
use nomadpaas_shared::tls::{Epoch, Pin};
use nomadpaas_shared::wire::journal::Positions;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Revocations, World};

/// An enrolled agent. The record outlives its cluster, so that no event is logged twice.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Member {
    /// The key that it first enrolled with.
    pub id: Pin,
    pub cluster: ClusterName,
    pub cluster_id: Uuid,
    pub node: NodeName,
    pub current_key: Pin,
    /// The CA that its current key was made for.
    pub epoch: Epoch,
    /// The join token that it used, unless the hub was restored from before then.
    pub token: Option<Hash>,
    /// It once connected with a key that the hub had no record of issuing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub had_unknown_key: bool,
    pub enrolled_at: DateTime<Utc>,
    pub journal: Positions,
}

impl Member {
    /// The first 16 digits of its id, which are too many to collide by chance or by design.
    pub fn short_id(&self) -> String {
        format!("{:.16}", self.id)
    }
}

/// Which certificates the hub issues and accepts, and what it has revoked.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trust {
    #[serde(skip)]
    pub id: Singleton,
    pub epoch: Epoch,
    /// The CAs before this one are retired.
    pub oldest: Epoch,
    /// The keys of the agents that were still on those CAs at their retirement. They may reconnect.
    pub awaited: BTreeSet<Pin>,
    #[serde(with = "humantime_serde")]
    pub lifetime: Duration,
    /// When each agent was revoked, by [`Member::id`].
    pub revoked: BTreeMap<Pin, DateTime<Utc>>,
    #[serde(default, skip_serializing_if = "Revocations::is_empty")]
    pub revocations: Revocations,
}

impl Default for Trust {
    fn default() -> Self {
        Self {
            id: Singleton,
            epoch: Epoch::FIRST,
            oldest: Epoch::FIRST,
            awaited: BTreeSet::new(),
            // A weekend offline leaves an agent's certificate valid. A longer absence gets noticed.
            lifetime: Duration::from_hours(24 * 7),
            revoked: BTreeMap::new(),
            revocations: Revocations::default(),
        }
    }
}

/// The key of a table's one record.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, derive_more::Display)]
#[display("only")]
pub struct Singleton;

impl World {
    pub fn trust(&self) -> Arc<Trust> {
        self.trust.get(&Singleton).cloned().unwrap_or_default()
    }
}

/// A wait after a restore, until the agents have told the hub what was revoked since its backup.
/// See `rules::recovery::roll_call`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RollCall {
    #[serde(skip)]
    pub id: Singleton,
    /// When it began, which tells it from the roll call of an earlier restore.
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
