//! How far the hub's view of the fleet can be trusted yet.
//!
//! Live status is only in memory. After a start, the hub cannot tell a dead cluster from one that
//! has yet to reconnect, and after a restore its records may be out of date too. Every wait for
//! that doubt to pass is here, and most code needs only [`Readiness`]. A new controller that acts
//! on silence should go by it, and keep no start-up timer of its own.
//!
//! Two related questions are answered elsewhere. `link::sync` recovers what one agent holds before
//! it sends that agent anything, which is an order of steps and not a wait. How long one cluster
//! may be silent before it counts as failed is up to [`super::rollouts::gate`] and
//! [`super::moves::mover`]. The API and the `recover` command have their own limits on how long
//! they keep a caller waiting.

use std::collections::BTreeSet;
use std::mem;
use std::time::Duration;

use nomadpaas_shared::wire::IDLE_TIMEOUT;
use uuid::Uuid;

use super::placement::FleetStatus;
use crate::model::{Cluster, World};

/// The longest that a replica waits to hear of the other replicas' agents, before it serves the API
/// or runs the controllers. Some of those replicas may be dead.
pub const REPLICA_WAIT: Duration = Duration::from_secs(3);

/// How long the agents of a lost replica get to find another, before their silence counts.
pub const TIME_TO_MOVE: Duration = Duration::from_secs(30);

/// How long another replica may be silent before this one assumes a partition. A dead replica is
/// off the roster by then, and none of its clusters counts as offline yet.
pub const PARTITIONED_AFTER: Duration = Duration::from_millis(14_500);

/// How long a roll call waits for the other clusters once one is heard. An agent may take 15 s to
/// notice that its hub has gone, and 10 s more to dial again.
const ROLL_CALL_WAIT: Duration = Duration::from_secs(30);

/// How long a rollout that was recovered waits for clusters that the hub has yet to hear of. It
/// counts from a stored time, so a restart does not begin it again.
pub const RECOVERY_WAIT: Duration = Duration::from_mins(10);

/// Whether a [roll call](super::recovery::roll_call) is under way, so no cluster is sent anything.
pub fn is_restoring(world: &World) -> bool {
    world.roll_call().is_some()
}

/// What limits the hub's knowledge of the fleet at one moment.
#[derive(Debug, Clone, Copy, Default)]
pub struct Readiness {
    /// How long the hub has been listening for agents. A controller counts from when its replica
    /// took the lease, because the agents of the previous holder may be reconnecting then.
    pub listened: Duration,
    /// See [`is_restoring`].
    pub is_restoring: bool,
    /// Another replica is running, and this one does not hear of its agents.
    pub is_partitioned: bool,
}

impl Readiness {
    /// Whether a healthy agent may still be on its way back, so that silence means nothing.
    pub fn is_warming_up(self) -> bool {
        self.listened < IDLE_TIMEOUT
    }

    /// Whether the clusters have had their chance to show the hub what a restore made it lose. A
    /// hub cannot always know that it was restored, so it asks this after every start.
    pub fn is_caught_up(self, world: &World, fleet: impl FnOnce() -> FleetStatus) -> bool {
        !self.is_restoring && (!self.is_warming_up() || fleet().absent(world) == 0)
    }
}

/// Decides when the agents have had time to answer a roll call.
#[derive(Default)]
pub struct RollCallTimer {
    /// The value of [`Readiness::listened`] when an agent was first connected during this roll
    /// call.
    first_heard: Option<Duration>,
}

impl RollCallTimer {
    /// Whether the roll call may end. It never does while enrolled clusters have shown no agent.
    pub fn is_over(
        &mut self,
        world: &World,
        Readiness { listened, .. }: Readiness,
        has_agent: impl Fn(&Cluster) -> bool,
    ) -> bool {
        let enrolled = || world.clusters.values().filter(|cluster| cluster.enrolled);
        if self.first_heard.is_none() && enrolled().any(|it| has_agent(it)) {
            self.first_heard = Some(listened);
        }
        // Hearing from every known cluster is not enough: each of them may have been deleted since
        // the backup, which only a later cluster can say.
        let has_waited = self.first_heard.is_some_and(|it| listened >= it + ROLL_CALL_WAIT);
        let is_over = has_waited || enrolled().next().is_none();
        self.first_heard.take_if(|_| is_over);
        is_over
    }
}

/// Finds the clusters that have shown the hub all that they hold, so that their tombstones may go.
#[derive(Default)]
pub struct CaughtUpClusters {
    last_online: BTreeSet<Uuid>,
}

impl CaughtUpClusters {
    /// Those of `online` that were online at the last call too. A cluster that has just connected
    /// may still be returning lost intents.
    pub fn among(&mut self, online: BTreeSet<Uuid>) -> BTreeSet<Uuid> {
        &mem::replace(&mut self.last_online, online) & &self.last_online
    }
}
