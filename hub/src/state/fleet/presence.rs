//! The connected agents and their reports, as a value that is cheap to copy and to compare.

use std::collections::{BTreeMap, BTreeSet};
use std::ptr;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use imbl::OrdMap;
use nomadpaas_shared::model::Version;
use nomadpaas_shared::model::intent::ObjectKey;
use nomadpaas_shared::model::status::{Health, Status, Subject};
use nomadpaas_shared::names::{ClusterName, NodeName};
use nomadpaas_shared::tls::Pin;
use parking_lot::Mutex;
use quinn::Connection;
use tokio::time::Instant;
use uuid::Uuid;

use super::clones::{Instance, Processes};
use super::replication::Arrival;
use crate::model::Validity;

/// Each cluster's sessions, by id, so that a new cluster with an old name starts blank.
#[derive(Clone, Default)]
pub struct FleetSessions(pub(super) OrdMap<Uuid, Arc<ClusterSessions>>);

impl FleetSessions {
    pub(super) fn get(&self, cluster: Uuid) -> Option<&ClusterSessions> {
        self.0.get(&cluster).map(Arc::as_ref)
    }
}

#[derive(Clone)]
pub(super) struct ClusterSessions {
    pub name: ClusterName,
    /// The agents that are connected now.
    pub agents: BTreeMap<Pin, Arc<Agent>>,
    /// When the cluster was last heard from, as of the last disconnection.
    pub last_disconnect: Option<Moment>,
    /// The nodes that rendered routes when they were last heard.
    pub edges: BTreeSet<NodeName>,
    pub processes: OrdMap<Pin, Processes>,
}

/// Compares addresses. An edit copies what a snapshot shares, so equal means unchanged.
impl PartialEq for ClusterSessions {
    fn eq(&self, other: &Self) -> bool {
        ptr::eq(self, other)
    }
}

impl ClusterSessions {
    /// The cluster's writer. Just after a takeover two agents may claim to be; the last heard wins.
    pub fn writer(&self) -> Option<&Agent> {
        let claimants = self.agents.values().filter(|agent| agent.health.writer);
        claimants.max_by_key(|agent| agent.heartbeat.last()).map(Arc::as_ref)
    }

    pub fn last_heard(&self) -> Option<Moment> {
        self.agents.values().map(|agent| agent.heartbeat.last()).max().or(self.last_disconnect)
    }
}

#[derive(Clone)]
pub struct Agent {
    pub session: u64,
    pub arrival: Arrival,
    /// `None` for a release that does not say.
    pub instance: Option<Instance>,
    pub route: Option<AgentRoute>,
    /// The validity period of its latest certificate.
    pub validity: Option<Validity>,
    pub node: NodeName,
    pub version: String,
    pub heartbeat: Heartbeat,
    pub health: Arc<Health>,
    pub statuses: OrdMap<Subject, Arc<Status>>,
    /// About how many bytes `statuses` takes.
    pub weight: usize,
    /// Intents that it would not take, and why.
    pub refusals: OrdMap<ObjectKey, (Version, String)>,
}

/// The connection over which a request reaches an agent.
#[derive(Clone)]
pub enum AgentRoute {
    Direct(Connection),
    /// Through the replica that the cluster's writer is connected to.
    Relayed {
        replica: Connection,
        cluster: Uuid,
    },
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment {
    /// On a clock that cannot jump.
    pub instant: Instant,
    pub time: DateTime<Utc>,
}

impl Moment {
    fn now() -> Self {
        Self { instant: Instant::now(), time: Utc::now() }
    }
}

/// When an agent was last heard. Every snapshot shares it, so a heartbeat copies nothing and wakes
/// nobody.
#[derive(Clone)]
pub struct Heartbeat(Arc<Mutex<Moment>>);

impl Heartbeat {
    pub fn start() -> Self {
        Self(Arc::new(Mutex::new(Moment::now())))
    }

    pub fn beat(&self) {
        *self.0.lock() = Moment::now();
    }

    pub fn last(&self) -> Moment {
        *self.0.lock()
    }
}
