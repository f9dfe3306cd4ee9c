//! Says what each move is waiting for, in the status of apps and clusters.

use std::collections::BTreeMap;
use std::sync::Arc;

use nomadpaas_shared::api::{AppOnCluster, CordonView, Departure, Occupant};
use nomadpaas_shared::model::status::{Condition, Phase};

use super::check::MoveCheck;
use super::decide::{self, Reports, Step};
use crate::model::{App, Cluster, World, some_of};
use crate::rules::cordons;

/// How many apps a drain's status explains. Each may take a search of the fleet.
const OCCUPANTS_SHOWN: usize = 100;

/// Adds to the status of each of the app's `clusters` that has an old copy what the copy waits for.
pub fn explain_old_copies(world: &World, app: &App, clusters: &mut [AppOnCluster]) {
    if app.deleting || app.old_copies.is_empty() {
        return;
    }
    let conditions: BTreeMap<_, _> = clusters
        .iter()
        .map(|it| (it.name.clone(), Condition::new(it.phase, &it.message)))
        .collect();
    let placement = world.placement(app);
    let mut check = MoveCheck::new(placement, |name| {
        conditions.get(name).cloned().unwrap_or_else(unknown_condition)
    });
    for status in clusters {
        let Some(copy) = placement.old_copy(&status.name) else { continue };
        let names = some_of(copy.share.intent.components.iter().map(|it| &it.name), ", ");
        let of = if copy.is_whole || names.is_empty() { "the app" } else { &names };
        let next = match check.of_old_copy(&status.name) {
            Ok(()) => Step::Leave.to_string(),
            Err(wait) => wait.to_string(),
        };
        let message = format!("keeping the old copy of {of} ({next}); {}", status.message);
        status.message = Condition::new(status.phase, message).message;
    }
}

pub fn unknown_condition() -> Condition {
    Condition::new(Phase::Unknown, "the cluster has not reported on it")
}

pub fn explain(world: &World, reports: &impl Reports, cluster: &Cluster) -> Option<CordonView> {
    let mut view = cluster.cordon.as_ref()?.view();
    if cluster.is_draining() {
        let occupants = cordons::occupants(world, cluster);
        view.remaining = Some(occupants.len());
        view.apps = describe(world, reports, cluster, occupants);
    }
    Some(view)
}

/// What each of the first few `apps` waits for before it leaves `cluster`.
pub fn describe<'a>(
    world: &World,
    reports: &impl Reports,
    cluster: &Cluster,
    apps: impl IntoIterator<Item = &'a Arc<App>>,
) -> Vec<Occupant> {
    let describe = |app: &Arc<App>| {
        let (state, message) = match decide::next(world, reports, app, &cluster.name) {
            Ok(step) => (Departure::Moving, step.to_string()),
            Err(wait) => (wait.departure(), wait.to_string()),
        };
        Occupant { app: app.id.to_string(), state, message }
    };
    apps.into_iter().take(OCCUPANTS_SHOWN).map(describe).collect()
}
