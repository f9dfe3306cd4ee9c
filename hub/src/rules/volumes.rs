//! Host volumes and retained data, which outlive their apps.

use std::collections::BTreeSet;

use nomadpaas_shared::api::FieldNote;
use nomadpaas_shared::api::volumes::VolumeView;
use nomadpaas_shared::model::app::{Component, Source};
use nomadpaas_shared::model::intent::{Cause, ObjectKey};
use nomadpaas_shared::model::inventory::Inventory;
use nomadpaas_shared::names::{AppId, ClusterName, EnvName, TenantName, VolumeName};

use crate::model::{
    App, AppKind, Cluster, ClusterInventory, Draft, EventKind, Refusal, Result, Retained, World,
    remark,
};
use crate::rules::readiness::is_restoring;

/// Stores what the cluster's writer has reported, and recovers retained claims that the hub lost.
pub fn report(draft: &mut Draft, name: &ClusterName, reported: Option<&Inventory>) {
    let Some(cluster) = draft.clusters.get(name).map(|it| it.id) else { return };
    let before = draft.inventories.get(&cluster).and_then(|it| it.inventory.clone());
    let before = before.unwrap_or_default().retained;
    draft.put(ClusterInventory { cluster, inventory: reported.cloned() });
    let Some(inventory) = reported else { return };
    for (tenant, id) in &inventory.name_conflicts {
        super::recovery::tenancy::note_conflict(draft, name, tenant, *id);
    }
    for id in before.keys().filter(|id| !inventory.retained.contains_key(id)) {
        if let Some(gone) = draft.retained.get(id).filter(|it| it.cluster == *name).cloned() {
            draft.remove(&*gone);
        }
    }
    for (id, data_origin) in inventory.retained.iter().filter(|(id, _)| !before.contains_key(id)) {
        let is_owned = draft.live_tenant(&id.tenant).is_some()
            && draft.conflicting_tenant(&id.tenant, name).is_none();
        match draft.data_of(id).map(|(home, _)| home.clone()) {
            None if is_owned && !is_being_destroyed(draft, id, name) => {
                let (id, cluster, data_origin) = (id.clone(), name.clone(), data_origin.clone());
                draft.put(Retained { id, cluster, data_origin });
            }
            Some(home) if home != *name => {
                let message = format!(
                    "the resource is on the cluster {home}, and {name} has retained data of that name"
                );
                draft.event(EventKind::HubConflict, id, message);
            }
            _ => {}
        }
    }
}

/// Notes that a cluster which is just being enrolled has no data, so that no claim waits for it. A
/// hub that was just restored cannot know that, since other nodes may have joined after its backup.
pub(super) fn start_empty(draft: &mut Draft, cluster: &Cluster) {
    if !is_restoring(draft) {
        draft.put(ClusterInventory { cluster: cluster.id, inventory: Some(Inventory::default()) });
    }
}

/// Refuses to choose a cluster for a claim while some cluster may have its data, since the claim
/// would start empty. A restored hub does not know of data from after its backup, and during its
/// roll call it may not know all the clusters.
pub(super) fn check_choice(world: &World, app: &App) -> Result<()> {
    if app.kind() == AppKind::App || app.chosen.is_none() || world.data_of(&app.id).is_some() {
        return Ok(());
    }
    if is_restoring(world) {
        return Err(Refusal::Conflict.because(
            "the hub was restored or rebuilt, and is waiting for its clusters, one of which may \
             have data of this name; try again once they are online, or name the resource's cluster",
        ));
    }
    let rules = world.tenants.get(&app.id.tenant).map(|it| &it.tenant.placement);
    let mut unheard = world.unreported().filter(|it| rules.is_none_or(|r| r.allows(&it.name)));
    unheard.next().map_or(Ok(()), |cluster| {
        Err(Refusal::Conflict.because(format!(
            "the cluster {} may have data of this name, and has not been heard from since the hub \
             was restored or upgraded; wait for it, or name the resource's cluster",
            cluster.name
        )))
    })
}

/// The volumes that deleting the tenant would destroy, and that nobody has asked to destroy.
pub(super) fn at_risk(world: &World, tenant: &TenantName) -> Vec<FieldNote> {
    let volumes = world.volumes_of(tenant).into_iter().filter(|it| {
        let app = AppId { tenant: tenant.clone(), env: it.env.clone(), name: it.app.clone() };
        !is_being_destroyed(world, &app, &it.cluster)
    });
    let notes = volumes.map(|VolumeView { name, env, cluster, .. }| {
        remark(format!(
            "the volume {name} in {env} has data on the cluster {cluster}; run `nomadpaas volume \
             delete` first, or use --force"
        ))
    });
    // An agent of release 0.1.0 lists no volume, and erases them all with their tenant.
    let silent = world.clusters.values().filter(|it| {
        it.enrolled && world.inventories.get(&it.id).is_none_or(|it| it.inventory.is_none())
    });
    let silent = silent.map(|it| {
        remark(format!(
            "the cluster {} has not reported its volumes; wait until it is online with an \
             upgraded writer, or use --force",
            it.name
        ))
    });
    notes.chain(silent).collect()
}

fn is_being_destroyed(world: &World, app: &AppId, cluster: &ClusterName) -> bool {
    world.removed(&ObjectKey::App(app.clone()), cluster).is_some_and(|removed| {
        !removed.confirmed && matches!(removed.cause, Cause::Purged | Cause::Destroyed)
    })
}

/// Finds the one volume that a deletion request means. One that an app still uses needs `force`.
pub fn to_delete(
    world: &World,
    tenant: &TenantName,
    (env, name): (&EnvName, &str),
    cluster: Option<&ClusterName>,
    force: bool,
) -> Result<VolumeView> {
    let mut found = world.volumes_of(tenant);
    found
        .retain(|it| it.env == *env && it.name == name && cluster.is_none_or(|c| it.cluster == *c));
    match &found[..] {
        [] => {
            Err(Refusal::NotFound.because(format!("there is no volume {name:?} in {tenant}/{env}")))
        }
        [volume] if volume.retained || force => Ok(volume.clone()),
        [VolumeView { app, cluster, .. }] => Err(Refusal::Conflict.because(format!(
            "the app {app} uses the volume {name} on the cluster {cluster}; delete the app or \
             take the volume out of it first, or use --force while no instance runs"
        ))),
        several => {
            let clusters: Vec<_> = several.iter().map(|it| it.cluster.as_str()).collect();
            Err(Refusal::Conflict.because(format!(
                "the clusters {} each have a volume {name}; name one with --cluster",
                clusters.join(", ")
            )))
        }
    }
}

/// Drops a volume that its cluster has just deleted.
pub fn forget(draft: &mut Draft, cluster: &ClusterName, app: &AppId, volume: &VolumeName) {
    let record = draft.clusters.get(cluster).and_then(|it| draft.inventories.get(&it.id));
    let Some(mut record) = record.map(|it| ClusterInventory::clone(it)) else { return };
    if let Some(volumes) = record.inventory.as_mut().and_then(|it| it.volumes.get_mut(app)) {
        volumes.remove(volume);
        draft.put(record);
    }
}

impl World {
    pub fn volumes_of(&self, tenant: &TenantName) -> Vec<VolumeView> {
        let clusters =
            self.clusters.values().filter(|it| self.conflicting_tenant(tenant, &it.name).is_none());
        let inventories = clusters
            .filter_map(|it| Some((&it.name, self.inventories.get(&it.id)?.inventory.as_ref()?)));
        let mut views = Vec::new();
        for (cluster, inventory) in inventories {
            for (app, volumes) in inventory.volumes.iter().filter(|it| it.0.tenant == *tenant) {
                let mounted = self.mounted(app, cluster);
                views.extend(volumes.iter().map(|(volume, node)| VolumeView {
                    name: format!("{}--{volume}", app.name),
                    env: app.env.clone(),
                    app: app.name.clone(),
                    cluster: cluster.clone(),
                    node: node.clone(),
                    retained: !mounted.contains(volume),
                }));
            }
        }
        views.sort_by_key(VolumeView::key);
        views
    }

    /// The host volumes that some revision of the app may be using on the cluster.
    fn mounted(&self, id: &AppId, cluster: &ClusterName) -> BTreeSet<&VolumeName> {
        let app = self.live_app(id).filter(|app| self.placement(app).includes(cluster));
        host_volumes(app.into_iter().flat_map(|app| app.variants_in_use().flatten())).collect()
    }
}

/// The names of the host volumes that `components` mount.
pub(super) fn host_volumes<'a>(
    components: impl Iterator<Item = &'a Component>,
) -> impl Iterator<Item = &'a VolumeName> {
    components.flat_map(Component::mounts).filter_map(|mount| match &mount.source {
        Source::Host { name } => Some(name),
        _ => None,
    })
}
