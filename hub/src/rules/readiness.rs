//! How far the hub's view of the fleet can be trusted yet.
//!
//! Live status is only in memory. After a start, the hub cannot tell a dead cluster from one that
//! has yet to reconnect, and after a restore its records may be out of date too. So the status of
//! clusters and the controllers for moves, rollouts and Git all go by [`Readiness`]. A new
//! controller that acts on silence should too, and keep no start-up timer of its own.

use std::time::Duration;

use nomadpaas_shared::wire::IDLE_TIMEOUT;

use super::placement::FleetStatus;
use crate::model::World;

/// What limits the hub's knowledge of the fleet at one moment.
#[derive(Debug, Clone, Copy, Default)]
pub struct Readiness {
    /// How long the hub has been listening for agents. A controller counts from when its replica
    /// took the lease, because the agents of the previous holder may be reconnecting then.
    pub listened: Duration,
    /// A [roll call](super::recovery::roll_call) is under way, so no cluster is sent anything.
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
