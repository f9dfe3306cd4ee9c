//! Deletes host volumes, and reports each folder that Nomad leaves on its node.

use nomadpaas_shared::names::{AppId, TenantName, VolumeName};
use nomadpaas_shared::translate::JobKind;

use super::record::{self, Location, VolumeRecord};
use super::{inventory, is_mounted_by};
use crate::clients::nomad::Scoped;
use crate::model::event_kind::EventKind;
use crate::store::Store;
use crate::store::cluster::{self, Entry, Records};
use crate::writer::jobs::{AppRecord, plan};
use crate::writer::{Result, Term};

/// Deletes a volume that Nomad has. Returns a message if its folder is left on the node.
pub async fn delete(records: &Records<'_>, nomad: Scoped<'_>, id: &str) -> Result<Option<String>> {
    let volume = nomad.host_volume(id).await?;
    // The record is read before the deletion. Saving it then fails if a pass has meanwhile found
    // the volume missing and registered its folder again.
    let record = match record::parse(&volume.name) {
        Some((app, _)) => Some(VolumeRecord::open(records, &app).await?),
        None => None,
    };
    nomad.delete_host_volume(id).await?;
    if let Some((mut recorded, mut slot)) = record {
        recorded.mark_deleted(id);
        recorded.save(&mut slot).await?;
    }
    // Nomad's own plugin erases only the folder that is named after the volume's ID.
    let (path, plugin) = (&volume.host_path, volume.plugin_id.as_str());
    if path.is_empty() || path.ends_with(id) || !matches!(plugin, "" | "mkdir") {
        return Ok(None);
    }
    Ok(Some(report_leftover(records.store, &(&volume).into()).await))
}

/// Drops the recorded volumes that Nomad lost in a restore. Their folders are left on their nodes,
/// so this returns a message for each.
pub async fn drop_lost(
    term: &Term<'_>,
    app: &AppId,
    is_meant: impl Fn(&VolumeName) -> bool,
) -> Result<Vec<String>> {
    let (mut recorded, mut slot) = VolumeRecord::open(&term.records, app).await?;
    let (namespace, mut messages) = (app.env_id().namespace(), Vec::new());
    for (_, location) in recorded.locations.clone().iter().filter(|(name, _)| is_meant(name)) {
        let listed = term.nomad.within(namespace.as_str()).host_volumes().await?;
        if listed.iter().all(|it| it.id != location.id) {
            messages.push(report_leftover(term.store, location).await);
            recorded.mark_deleted(&location.id);
            recorded.save(&mut slot).await?;
        }
    }
    Ok(messages)
}

/// Stops the jobs that still mount a deleted volume. The writer puts back any stopped job, and
/// creates an empty volume for it then. A task is left alone, since it must not run twice.
pub async fn stop_users(nomad: Scoped<'_>, app: &AppId, name: &VolumeName) -> Result<()> {
    for stub in nomad.jobs(&app.job_prefix()).await? {
        if let Some(job) = nomad.job(&stub.id).await?
            && plan::kind(&job) != JobKind::Batch
            && stub.is_managed(app.env_id().namespace().as_str())
            && is_mounted_by(&job, app, name)
        {
            nomad.stop(&stub.id).await?;
        }
    }
    Ok(())
}

/// Deletes all of the app's volumes, with their data.
pub async fn destroy(
    term: &Term<'_>,
    nomad: Scoped<'_>,
    app: &AppId,
    record: &mut Entry<'_, AppRecord>,
) -> Result<()> {
    let (volumes, prefix) = (nomad.host_volumes().await?, app.volume_prefix());
    for volume in volumes.iter().filter(|it| it.name.starts_with(&prefix)) {
        record.fence(record.get().cloned().unwrap_or_default()).await?;
        delete(&term.records, nomad, &volume.id).await?;
    }
    drop_lost(term, app, |_| true).await?;
    inventory::refresh(term);
    Ok(())
}

/// Drops the records of a deleted tenant's volumes, once Nomad has none of them.
pub async fn forget(term: &Term<'_>, tenant: &TenantName) -> Result<()> {
    for app in VolumeRecord::all(term.store).keys().filter(|app| app.tenant == *tenant) {
        drop_lost(term, app, |_| true).await?;
    }
    let folder = cluster::key(term.store, format_args!("{}{tenant}/", record::FOLDER));
    term.records.clear(&folder).await?;
    inventory::refresh(term);
    Ok(())
}

async fn report_leftover(store: &Store, Location { source, node, path, .. }: &Location) -> String {
    let message =
        format!("Nomad cannot erase the folder of {source}; delete {path} on the node {node:.8}");
    store.journal.record(EventKind::VolumeLeftover, None, &message).await;
    message
}
