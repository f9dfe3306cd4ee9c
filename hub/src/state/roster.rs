//! The replicas that are running, and the one of them that holds the lease.
//!
//! It changes every few seconds, so it is kept out of the `World`, whose changes wake the links.

use std::collections::BTreeMap;

use nomadpaas_shared::format::Stored;
use nomadpaas_shared::model::Hash;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use uuid::Uuid;

use super::State;
use super::store::Store;
use crate::model::StoreError;

tokio::task_local! {
    /// The replica on whose lease the current task's changes depend.
    static FENCE: Uuid;
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Roster {
    /// Each replica, with the value of `beats` at its own last heartbeat.
    pub replicas: BTreeMap<Uuid, (Replica, u64)>,
    pub holder: Option<Uuid>,
    /// The heartbeats of all replicas so far. A count needs no agreement on the time.
    pub beats: u64,
}

/// One run of one hub process.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Replica {
    pub id: Uuid,
    /// Where other replicas reach it.
    pub address: String,
    /// Where agents reach it.
    pub advertise: Vec<String>,
    pub admin_key: Hash,
}

impl Stored for Roster {}

impl Roster {
    pub const KEY: &str = "roster";

    pub async fn read(store: &dyn Store) -> Result<Self, StoreError> {
        store.get(Self::KEY).await?.map_or_else(|| Ok(Self::default()), |entry| entry.decode())
    }

    pub fn members(&self) -> impl Iterator<Item = &Replica> {
        self.replicas.values().map(|(replica, _)| replica)
    }

    pub(super) fn check_fence(&self) -> Result<(), StoreError> {
        let is_deposed = FENCE.try_with(|replica| self.holder != Some(*replica));
        if is_deposed.unwrap_or(false) { Err(StoreError::Deposed) } else { Ok(()) }
    }
}

impl State {
    pub fn roster(&self) -> watch::Receiver<Roster> {
        self.0.roster.subscribe()
    }

    /// Like [`Self::change`], for the roster.
    pub async fn update_roster<T>(
        &self,
        mut edit: impl FnMut(&mut Roster) -> T,
    ) -> Result<T, StoreError> {
        self.submit(|queue| queue.update_roster(&mut edit)).await
    }

    /// Runs `work`, and refuses its changes once `replica` has lost the lease. Tasks that it spawns
    /// are not covered.
    pub async fn fenced<T>(replica: Uuid, work: impl Future<Output = T>) -> T {
        FENCE.scope(replica, work).await
    }
}
