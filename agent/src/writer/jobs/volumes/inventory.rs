//! Tells the hub what data the cluster has, and deletes a volume when the hub asks.

use std::convert::Infallible;
use std::time::Duration;

use nomadpaas_shared::api::volumes::DeletedVolume;
use nomadpaas_shared::model::intent::Body;
use nomadpaas_shared::model::inventory::Inventory;
use nomadpaas_shared::names::{AppId, VolumeName};
use nomadpaas_shared::wire::{Answer, Rejection};
use tokio::time::sleep;
use uuid::Uuid;

use super::erase;
use super::record::{self, VolumeRecord};
use crate::clients::{Consul, Nomad};
use crate::model::error::{ReconcileError, Result};
use crate::store::Store;
use crate::store::cluster::{self, Records};
use crate::writer::tenants::{self, TenantCache};
use crate::writer::{Context, Term, resources};

/// The writer reports its own changes at once, so this only finds volumes that have no record.
const PERIOD: Duration = Duration::from_secs(30);
const RETRY: Duration = Duration::from_secs(2);

pub async fn report(
    records: &Records<'_>,
    nomad: &Nomad,
    consul: &Consul,
    tenants: &TenantCache,
) -> Infallible {
    loop {
        let found = Box::pin(record_all(records, nomad, consul)).await;
        match &found {
            Ok(()) => records.store.reporter.set_inventory(build(records.store, tenants)),
            Err(error) => tracing::debug!("cannot list the volumes: {error}"),
        }
        sleep(if found.is_ok() { PERIOD } else { RETRY }).await;
    }
}

/// Reports the inventory again, unless the first one is still being built.
pub fn refresh(cx: &Context<'_>) {
    if cx.store.reporter.watch().borrow().health.inventory.is_some() {
        cx.store.reporter.set_inventory(build(cx.store, &cx.tenant_cache));
    }
}

fn build(store: &Store, tenants: &TenantCache) -> Inventory {
    let recorded =
        VolumeRecord::all(store).into_iter().filter(|(_, recorded)| !recorded.locations.is_empty());
    let nodes =
        |it: VolumeRecord| it.locations.into_iter().map(|(name, at)| (name, at.node)).collect();
    let volumes = recorded.map(|(app, recorded)| (app, nodes(recorded)));
    Inventory {
        volumes: volumes.collect(),
        retained: resources::all_retained(store),
        name_conflicts: tenants.conflicts(),
    }
}

async fn record_all(records: &Records<'_>, nomad: &Nomad, consul: &Consul) -> Result<()> {
    let store = records.store;
    // A new agent may become the writer before it has read the records.
    for pair in consul.tree(&cluster::key(store, "records/")).await? {
        store.replicas.merge(&pair.key, &(&pair).into());
    }
    let all = VolumeRecord::all(store);
    for volume in nomad.within("*").host_volumes().await? {
        let Some((app, name)) = record::parse(&volume.name) else { continue };
        let is_recorded =
            |it: &VolumeRecord| it.locations.contains_key(&name) || it.was_deleted(&volume.id);
        if volume.namespace != app.env_id().namespace().as_str()
            || all.get(&app).is_some_and(is_recorded)
        {
            continue;
        }
        let record = async {
            let (mut recorded, mut slot) = VolumeRecord::open(records, &app).await?;
            if is_recorded(&recorded) {
                return Ok(());
            }
            let volume = nomad.within(&volume.namespace).host_volume(&volume.id).await?;
            // A restore may have brought it back from a deleted tenant of the same name.
            if store.intents().tenant(&app.tenant).is_some() {
                tenants::confirm_namespace(store, nomad, &app.env_id()).await?;
            }
            recorded.locations.insert(name.clone(), (&volume).into());
            recorded.save(&mut slot).await
        };
        // One volume must not keep the others from being listed.
        if let Err(error) = record.await {
            tracing::warn!("cannot record the volume {}: {error}", volume.name);
        }
    }
    Ok(())
}

/// Deletes a volume at the hub's request. `tenant` is the id of the tenant that the hub believes
/// owns it.
pub async fn delete(
    cx: &Context<'_>,
    app: &AppId,
    name: &VolumeName,
    tenant: Uuid,
) -> Answer<DeletedVolume> {
    let intents = cx.store.intents();
    let is_theirs = intents.tenant(&app.tenant).is_some_and(|intent| match &intent.body {
        Body::Tenant(it) => it.id == tenant,
        _ => intent.owner == Some(tenant),
    });
    if !is_theirs {
        return Err(Rejection::Conflict(format!(
            "the volume belongs to another tenant called {}",
            app.tenant
        )));
    }
    if let Some(hold) = intents.overlay.hold_on(app) {
        return Err(Rejection::Conflict(format!(
            "{app} is held {hold}; an operator can end that with `nomadpaas-agent release`"
        )));
    }
    let session = cx.tenant_cache.session()?;
    let term = Term::new(cx, &session);
    let namespace = app.env_id().namespace();
    let nomad = cx.nomad.within(namespace.as_str());
    let is_meant = |it: &str| record::parse(it) == Some((app.clone(), name.clone()));
    let mut leftovers = Vec::new();
    for volume in nomad.host_volumes().await?.iter().filter(|it| is_meant(&it.name)) {
        // The write fails if another agent has become the writer.
        let (recorded, mut slot) = VolumeRecord::open(&term.records, app).await?;
        slot.set(&recorded).await?;
        match erase::delete(&term.records, nomad, &volume.id).await {
            Err(ReconcileError::Api(error)) if error.says("in use by allocations") => {
                return Err(Rejection::Conflict(format!(
                    "an instance of {} still mounts the volume; wait until it ends, or scale its component to 0",
                    app.name
                )));
            }
            deleted => leftovers.extend(deleted?),
        }
    }
    leftovers.extend(erase::drop_lost(&term, app, |it| it == name).await?);
    erase::stop_users(nomad, app, name).await?;
    if VolumeRecord::read(cx.store, app).await?.locations.is_empty() {
        resources::forget_retained(&term.records, app).await?;
    }
    refresh(cx);
    Ok(DeletedVolume { leftovers })
}
