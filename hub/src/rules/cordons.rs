//! Cordoning and draining clusters. This only records the state: [`super::moves`] moves the apps.

use std::sync::Arc;

use nomadpaas_shared::api::CordonStage;
use nomadpaas_shared::model::intent::ObjectKey;
use nomadpaas_shared::names::ClusterName;
use nomadpaas_shared::oam::SourceMap;

use super::placement::{Part, update};
use super::recovery::cluster;
use crate::model::{App, Cluster, Cordon, Draft, EventKind, Refusal, Result, World, note};

/// Keeps new apps off the cluster. If it is draining, no further app starts to leave.
pub fn cordon(draft: &mut Draft, name: &str) -> Result<Arc<Cluster>> {
    let cluster = draft.cluster(name)?;
    if cluster.cordon.is_some() && !cluster.is_draining() {
        return Ok(cluster);
    }
    draft.event(EventKind::ClusterCordon, &cluster.name, "the cluster takes no new apps");
    Ok(enter(draft, &cluster, CordonStage::Cordoned))
}

pub fn drain(draft: &mut Draft, name: &str) -> Result<Arc<Cluster>> {
    let cluster = draft.cluster(name)?;
    let stage = cluster.cordon.as_ref().map(|cordon| cordon.stage);
    let is_empty = || occupants(draft, &cluster).is_empty();
    if cluster.is_draining() || (stage == Some(CordonStage::Drained) && is_empty()) {
        return Ok(cluster);
    }
    draft.event(EventKind::ClusterDrain, &cluster.name, "moving the cluster's apps away");
    Ok(enter(draft, &cluster, CordonStage::Draining))
}

/// Lifts the cordon. Apps that select the cluster come back, but not those that a strategy moved.
pub fn uncordon(draft: &mut Draft, name: &str) -> Result<Arc<Cluster>> {
    let cluster = draft.cluster(name)?;
    if cluster.cordon.is_none() {
        return Ok(cluster);
    }
    draft.event(EventKind::ClusterUncordon, &cluster.name, "the cluster takes apps again");
    Ok(store(draft, &cluster, None))
}

/// Ends the cluster's drain if nothing is left there.
pub fn conclude(draft: &mut Draft, name: &ClusterName) {
    let Some(cluster) = draft.clusters.get(name).cloned() else { return };
    if cluster.is_draining() && occupants(draft, &cluster).is_empty() {
        draft.event(EventKind::ClusterDrained, name, "no app is left on the cluster");
        enter(draft, &cluster, CordonStage::Drained);
    }
}

fn enter(draft: &mut Draft, cluster: &Cluster, stage: CordonStage) -> Arc<Cluster> {
    let residents = draft.apps.values().filter(|app| occupies(draft, app, &cluster.name));
    let residents = residents.map(|app| app.id.clone()).collect();
    let since = cluster.cordon.as_ref().map_or(draft.now, |cordon| cordon.since);
    store(draft, cluster, Some(Cordon { stage, since, residents }))
}

fn store(draft: &mut Draft, cluster: &Cluster, cordon: Option<Cordon>) -> Arc<Cluster> {
    cluster::note_cordon(draft, cluster.id);
    update::change_cluster(draft, Cluster { cordon, ..cluster.clone() })
}

/// The apps that a cordoned cluster runs, or has yet to remove.
pub fn occupants<'a>(world: &'a World, cluster: &Cluster) -> Vec<&'a Arc<App>> {
    let is_there = |app: &&Arc<App>| occupies(world, app, &cluster.name);
    let residents = cluster.cordon.iter().flat_map(|cordon| &cordon.residents);
    let left: Vec<_> = residents.filter_map(|id| world.apps.get(id)).filter(is_there).collect();
    // Only a restored hub can have other apps there, so all apps are searched only at the end.
    if left.is_empty() { world.apps.values().filter(is_there).collect() } else { left }
}

/// Whether the cluster runs the app, or has yet to confirm its removal.
pub(super) fn occupies(world: &World, app: &App, cluster: &ClusterName) -> bool {
    let removal = || world.removed(&ObjectKey::App(app.id.clone()), cluster);
    (!app.deleting && world.placement(app).includes(cluster))
        || removal().is_some_and(|it| !it.confirmed)
}

/// Refuses a revision that names a cordoned cluster on which the app does not run yet.
pub(super) fn check(world: &World, app: &App, origins: &SourceMap) -> Result<()> {
    let placement = world.placement(app);
    let clusters = placement.named().into_iter().filter_map(|name| world.clusters.get(name));
    Refusal::Conflict.if_any(clusters.filter_map(|cluster| {
        let (name, due) = (&cluster.name, placement.due(&cluster.name));
        (due.iter().any(Part::is_pinned) && placement.is_refused_by_cordon(cluster)).then(|| {
            let detail =
                format!("the cluster {name} is cordoned, and takes no new apps; name another");
            note(origins.cluster(name), detail)
        })
    }))
}
