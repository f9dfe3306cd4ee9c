//! How events are stored: each under several keys, newest first.

use chrono::{DateTime, Utc};
use nomadpaas_shared::api::Event;
use nomadpaas_shared::format::Stored;
use nomadpaas_shared::model::Generation;
use nomadpaas_shared::names::{ClusterName, TenantName};
use serde::{Deserialize, Serialize};

pub const PREFIX: &str = "events/";

#[derive(Serialize, Deserialize)]
pub struct StoredEvent(pub Event);

impl Stored for StoredEvent {}

/// One of the lists that events are stored in. Each event is copied to its tenant's and its
/// cluster's, so that reading those costs the same in a fleet of any size.
pub enum EventIndex {
    All,
    Tenant(TenantName),
    Cluster(ClusterName),
}

impl EventIndex {
    pub fn prefix(&self) -> String {
        match self {
            Self::All => PREFIX.to_owned(),
            Self::Tenant(name) => format!("tenant-events/{name}/"),
            Self::Cluster(name) => format!("cluster-events/{name}/"),
        }
    }

    /// Newer events sort first, so the store only ever scans forwards.
    pub fn key(&self, id: u64) -> String {
        format!("{}{:016x}", self.prefix(), u64::MAX - id)
    }
}

/// Every key that `event` is stored under.
pub fn keys(event: &Event) -> impl Iterator<Item = String> + use<> {
    let (tenant, cluster, id) = (event.tenant.clone(), event.cluster.clone(), event.id);
    let indexes =
        [Some(EventIndex::All), tenant.map(EventIndex::Tenant), cluster.map(EventIndex::Cluster)];
    indexes.into_iter().flatten().map(move |index| index.key(id))
}

/// An id is a generation, which never trails the clock in microseconds.
pub fn first_event_at(time: DateTime<Utc>) -> u64 {
    Generation::at(time).0
}
