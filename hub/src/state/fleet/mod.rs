//! The live status of the fleet: which agents are connected, and what they last reported. It is
//! never stored; a restarted hub gets it back as they connect.
//!
//! A connection writes through its [`Session`]. Readers get a [`View`] of a snapshot, so they hold
//! up no report. Start with [`Fleet::view`].

mod clones;
pub mod moves;
mod warnings;

mod presence;
mod replication;
mod resources;
mod session;
mod skew;
mod view;
pub mod worklist;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

pub use clones::{Instance, Refused};
use nomadpaas_shared::model::app::Strategy;
use nomadpaas_shared::model::intent::ObjectKey;
use nomadpaas_shared::model::status::Phase;
use presence::{Agent, ClusterSessions};
pub use presence::{AgentRoute, FleetSessions};
pub use replication::{Mirror, SessionUpdate, StatusDiffer};
pub use session::Session;
use tokio::sync::watch;
use tokio::time::Instant;
pub use view::View;

use crate::model::{Cluster, Member, Validity, World};
use crate::rules::placement::FleetStatus;
use crate::rules::quotas::{self, Fallback};
use crate::rules::readiness::{Readiness, is_restoring};

pub struct Fleet {
    presences: watch::Sender<FleetSessions>,
    sessions: AtomicU64,
    /// Each clone stands for a replica that this one cannot reach.
    partitions: Arc<()>,
    started: Instant,
}

impl Default for Fleet {
    fn default() -> Self {
        let (presences, sessions, partitions) = Default::default();
        Self { presences, sessions, partitions, started: Instant::now() }
    }
}

impl Fleet {
    /// Calls `read` with a view of the desired state in `world` and the current reports.
    pub fn view<T>(&self, world: &World, read: impl FnOnce(View<'_>) -> T) -> T {
        let presences = self.presences.borrow().clone();
        read(self.view_of(world, &presences))
    }

    /// A view of reports that the caller has taken from [`Self::watch`].
    pub fn view_of<'a>(&self, world: &'a World, presences: &'a FleetSessions) -> View<'a> {
        View { world, presences, readiness: self.readiness(world, self.started) }
    }

    /// How far the fleet's status can be trusted by a reader that began to watch it at `since`.
    pub fn readiness(&self, world: &World, since: Instant) -> Readiness {
        Readiness {
            listened: since.elapsed(),
            is_restoring: is_restoring(world),
            is_partitioned: Arc::strong_count(&self.partitions) > 1,
        }
    }

    /// What a placement strategy needs to know of the fleet.
    pub fn fleet_status(&self, world: &World, strategy: Strategy) -> FleetStatus {
        let online = self.view(world, |view| {
            let online = world.clusters.values().filter(|it| view.writer(it).is_some());
            online.map(|cluster| (cluster.name.clone(), view.capacity(cluster))).collect()
        });
        FleetStatus { strategy, online }
    }

    /// The quota that apps reserve for going back to a larger revision, and no longer need.
    pub fn spare_fallbacks<'a>(&self, world: &'a World) -> Vec<Fallback<'a>> {
        self.view(world, |view| {
            quotas::spare_fallbacks(world, |app, cluster| {
                let status = view.app_on(app, &ObjectKey::App(app.id.clone()), cluster);
                status.is_some_and(|it| it.phase == Phase::Healthy)
            })
        })
    }

    /// Wakes when an agent comes, goes or reports a change, but not for heartbeats or silence.
    pub fn watch(&self) -> watch::Receiver<FleetSessions> {
        self.presences.subscribe()
    }

    pub fn route_to_writer(&self, cluster: &Cluster) -> Option<AgentRoute> {
        self.presences.borrow().get(cluster.id)?.writer()?.route.clone()
    }

    /// The validity period of a connected agent's certificate.
    pub fn validity_of(&self, member: &Member) -> Option<Validity> {
        self.presences.borrow().get(member.cluster_id)?.agents.get(&member.id)?.validity
    }
}
