//! What an app that is to leave a cluster does next, or why it waits.

use std::collections::BTreeSet;
use std::fmt;

use nomadpaas_shared::api::Departure;
use nomadpaas_shared::api::rollout::RolloutState;
use nomadpaas_shared::model::status::{Condition, Phase};
use nomadpaas_shared::names::ClusterName;

use crate::placement::{Outlook, Part, Placement};
use crate::state::{App, World};

/// What the agents report, as far as a move depends on it.
pub trait Sight {
    /// `Unknown` while the cluster is out of touch.
    fn condition(&self, app: &App, cluster: &ClusterName) -> Condition;
    fn is_offline(&self, cluster: &ClusterName) -> bool;
    fn outlook(&self) -> &Outlook;
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Step {
    /// Start on whichever other cluster the strategy picks.
    Move,
    /// Make this cluster the chosen one again.
    Return,
    Leave,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Wait {
    Starting {
        on: ClusterName,
        condition: Condition,
    },
    /// A rollout has frozen which clusters run what.
    Rollout(RolloutState),
    Unreachable,
    Removing,
    Pinned,
    Volumes,
    Resources,
    NoRefuge,
    NoPeer,
    FleetLost,
}

/// `cluster` is draining, or lost, or the app is already on its way from there.
pub fn next(
    world: &World,
    sight: &impl Sight,
    app: &App,
    cluster: &ClusterName,
) -> Result<Step, Wait> {
    let (placement, chosen) = (world.placement(app), app.chosen.as_ref().map(|it| &it.cluster));
    let (share, successor) = (placement.share(cluster), chosen.filter(|_| app.is_leaving(cluster)));
    if app.deleting || (share.is_empty() && successor.is_none()) {
        Err(Wait::Removing)
    } else if let Some(rollout) = app.underway() {
        Err(Wait::Rollout(rollout.public_state()))
    } else if let Some(successor) = successor {
        finish(world, sight, app, (cluster, successor))
    } else if share.iter().any(|part| part.component.is_tied_to_resource()) {
        Err(Wait::Resources)
    } else if share.iter().any(|part| part.component.has_volumes()) {
        Err(Wait::Volumes)
    } else if chosen == Some(cluster) {
        placement.refuges(sight.outlook()).next().map(|_| Step::Move).ok_or(Wait::NoRefuge)
    } else if share.iter().any(Part::is_pinned) {
        Err(Wait::Pinned)
    } else if !is_served_elsewhere(placement, sight, &share) {
        Err(Wait::NoPeer)
    } else {
        leave_if_reachable(&sight.condition(app, cluster))
    }
}

fn finish(
    world: &World,
    sight: &impl Sight,
    app: &App,
    (old, new): (&ClusterName, &ClusterName),
) -> Result<Step, Wait> {
    // It was forgotten, and keeps what it runs.
    let Some(cluster) = world.clusters.get(old) else { return Ok(Step::Leave) };
    let (old_copy, new_copy) = (sight.condition(app, old), sight.condition(app, new));
    let is_hopeless = new_copy.phase == Phase::Failed || !world.clusters.contains_key(new);
    if new_copy.phase == Phase::Healthy {
        leave_if_reachable(&old_copy)
    } else if is_hopeless && old_copy.phase == Phase::Healthy && cluster.cordon.is_none() {
        Ok(Step::Return)
    } else {
        Err(Wait::Starting { on: new.clone(), condition: new_copy })
    }
}

/// A removal that waited for its cluster could arrive when the new copy is no longer healthy.
fn leave_if_reachable(old_copy: &Condition) -> Result<Step, Wait> {
    if old_copy.phase == Phase::Unknown { Err(Wait::Unreachable) } else { Ok(Step::Leave) }
}

/// Whether each of the components is healthy on some cluster that is not draining.
fn is_served_elsewhere(placement: Placement<'_>, sight: &impl Sight, share: &[Part<'_>]) -> bool {
    let mut unserved: BTreeSet<_> = share.iter().map(|part| &part.component.name).collect();
    placement.candidates().filter(|peer| !peer.is_draining()).any(|peer| {
        let theirs = placement.share(&peer.name);
        if !theirs.is_empty() && sight.condition(placement.app, &peer.name).phase == Phase::Healthy
        {
            unserved.retain(|name| theirs.iter().all(|part| part.component.name != **name));
        }
        unserved.is_empty()
    })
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

/// Reads as a remark on the app.
impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Starting { on, condition: Condition { phase, message } } => {
                return write!(f, "it is {phase} on the cluster {on}: {message}");
            }
            Self::Rollout(state) => return write!(f, "its rollout comes first, and is {state}"),
            Self::Unreachable => {
                "it is healthy elsewhere, and goes once the cluster is back or has been forgotten"
            }
            Self::Removing => "the cluster has yet to confirm its removal",
            Self::Pinned => "its file names the cluster; deploy it to another",
            Self::Volumes => "its volumes cannot follow it; copy the data, and deploy it elsewhere",
            Self::Resources => {
                "a resource stays with its data, and so do the apps that are bound to it"
            }
            Self::NoRefuge => "no other cluster that can take it is online and free of a cordon",
            Self::NoPeer => "it is healthy on none of the other clusters that it selects",
            Self::FleetLost => "most of the fleet looks lost, so the fault may be the hub's own",
        })
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Move => "it is about to start on another cluster",
            Self::Return => "it is about to return",
            Self::Leave => "it is healthy elsewhere, and about to be removed",
        })
    }
}
