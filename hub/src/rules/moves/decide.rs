//! What an app that is to leave a cluster does next, or why it waits.

use nomadpaas_shared::api::Departure;
use nomadpaas_shared::api::rollout::RolloutState;
use nomadpaas_shared::model::status::{Condition, Phase};
use nomadpaas_shared::names::ClusterName;

use super::check::MoveCheck;
use crate::model::{App, World};
use crate::rules::placement::{FleetStatus, Part};

/// What the agents report, as far as a move depends on it.
pub trait Reports {
    /// `Unknown` while the cluster is out of touch.
    fn condition(&self, app: &App, cluster: &ClusterName) -> Condition;
    fn is_offline(&self, cluster: &ClusterName) -> bool;
    fn fleet_status(&self) -> &FleetStatus;
}

#[derive(Debug, Clone, Copy, PartialEq, derive_more::Display)]
pub enum Step {
    /// Start on whichever other cluster the strategy picks.
    #[display("it is about to start on another cluster")]
    Move,
    /// Make this cluster the chosen one again.
    #[display("it is about to return")]
    Return,
    /// Remove the app, or its old copy, from this cluster.
    #[display("it is healthy elsewhere, and about to be removed")]
    Leave,
}

/// Why a move cannot go on yet. The text is for the app's status, where "it" is the app.
#[derive(Debug, Clone, PartialEq, derive_more::Display)]
pub enum Wait {
    #[display("it is {} on the cluster {on}: {}", condition.phase, condition.message)]
    Starting { on: ClusterName, condition: Condition },
    /// A rollout has frozen which clusters run what.
    #[display("its rollout has to finish first, and is {_0}")]
    Rollout(RolloutState),
    #[display(
        "it is healthy elsewhere, and is removed once the cluster is back online or has been \
         deleted"
    )]
    Unreachable,
    #[display("the cluster has yet to confirm its removal")]
    Removing,
    #[display("its file names the cluster; deploy it to another")]
    Pinned,
    #[display("its volumes cannot follow it; copy the data, and deploy it elsewhere")]
    Volumes,
    #[display("a resource stays with its data, and so do the apps that are bound to it")]
    Resources,
    #[display("no other cluster that can take it is online and not cordoned")]
    NoTarget,
    #[display("it is healthy on none of the other clusters that it selects")]
    NoPeer,
    #[display("it has no other cluster; give it one, or delete the app")]
    NoCluster,
    #[display(
        "most of the fleet looks offline, so failover waits in case the fault is in the hub's \
         own network"
    )]
    FleetLost,
}

/// The next step for an app on `cluster`, which is draining or has an old copy of it.
pub fn next(
    world: &World,
    reports: &impl Reports,
    app: &App,
    cluster: &ClusterName,
) -> Result<Step, Wait> {
    if app.deleting || app.old_copies.on(cluster).is_none() {
        return evacuate(world, reports, app, cluster);
    }
    let mut check = MoveCheck::new(world.placement(app), |name| reports.condition(app, name));
    match check.of_old_copy(cluster) {
        Ok(()) => Ok(Step::Leave),
        Err(_) if is_worth_undoing(world, reports, app, cluster) => Ok(Step::Return),
        Err(wait) => Err(wait),
    }
}

/// The next step for an app that is still placed on `cluster`, which is draining or lost.
pub fn evacuate(
    world: &World,
    reports: &impl Reports,
    app: &App,
    cluster: &ClusterName,
) -> Result<Step, Wait> {
    let (placement, chosen) = (world.placement(app), app.chosen.as_ref().map(|it| &it.cluster));
    let share = placement.without_old_copies().parts_on(cluster);
    if app.deleting || share.is_empty() {
        Err(Wait::Removing)
    } else if let Some(rollout) = app.active_rollout() {
        Err(Wait::Rollout(rollout.public_state()))
    } else if share.iter().any(|part| part.component.is_tied_to_resource()) {
        Err(Wait::Resources)
    } else if share.iter().any(|part| part.component.has_volumes()) {
        Err(Wait::Volumes)
    } else if chosen == Some(cluster) {
        let target = placement.failover_targets(reports.fleet_status()).next();
        target.map(|_| Step::Move).ok_or(Wait::NoTarget)
    } else if share.iter().any(Part::is_pinned) {
        Err(Wait::Pinned)
    } else {
        let check = MoveCheck::new(placement, |name| reports.condition(app, name));
        check.of_drained(cluster, &share).map(|()| Step::Leave)
    }
}

/// Whether a strategy moved the app to a cluster where it cannot start, while the same components
/// are healthy on `old`, which would take them back.
fn is_worth_undoing(world: &World, reports: &impl Reports, app: &App, old: &ClusterName) -> bool {
    let Some((choice, cluster)) = app.chosen.as_ref().zip(world.clusters.get(old)) else {
        return false;
    };
    let new = &choice.cluster;
    let is_hopeless =
        !world.clusters.contains_key(new) || reports.condition(app, new).phase == Phase::Failed;
    is_hopeless
        && app.active_rollout().is_none()
        && app.old_copies.destinations.contains(new)
        && cluster.cordon.is_none()
        && reports.condition(app, old).phase == Phase::Healthy
        && world.placement(app).could_return_to(cluster)
}

impl Wait {
    pub fn departure(&self) -> Departure {
        match self {
            Self::Starting { condition, .. }
                if !matches!(condition.phase, Phase::Failed | Phase::RolledBack) =>
            {
                Departure::Moving
            }
            Self::Rollout(
                RolloutState::Progressing | RolloutState::Soaking | RolloutState::Suspended,
            ) => Departure::Moving,
            Self::Removing => Departure::Removing,
            _ => Departure::Blocked,
        }
    }
}
