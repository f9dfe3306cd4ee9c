//! Creates a host volume when a component first needs it. It stays until it is explicitly deleted.

mod erase;
pub mod inventory;
mod node;
mod record;
mod reservations;
mod writers;

pub use erase::{delete, destroy, forget};
use nomadpaas_daemon::watchdog;
use nomadpaas_shared::model::status::{Condition, Phase};
use nomadpaas_shared::names::{AppId, VolumeName};
use nomadpaas_shared::translate::{HostVolume, Job};
use record::{Location, VolumeRecord};
pub use reservations::PendingReservations;
use tokio::time::Instant;

use crate::clients::nomad::{LiveJob, Scoped, Volume};
use crate::model::error::{ApiError, ReconcileError, Result};
use crate::store::Store;
use crate::store::cluster::Records;
use crate::writer::{Term, tenants};

/// Has the job mount each volume under the name that it has in Nomad now.
pub async fn resolve_names(store: &Store, app: &AppId, job: &mut Job) -> Result<()> {
    let [group] = &mut job.task_groups;
    if group.volumes.is_empty() {
        return Ok(());
    }
    for (name, location) in VolumeRecord::read(store, app).await?.locations {
        for request in group.volumes.values_mut().filter(|it| it.source == app.host_volume(&name)) {
            request.source.clone_from(&location.source);
        }
    }
    Ok(())
}

/// Whether the job mounts that volume of the app, under whatever name it has in Nomad.
pub fn is_mounted_by(job: &LiveJob, app: &AppId, name: &VolumeName) -> bool {
    job.volumes().filter_map(record::parse).any(|it| (&it.0, &it.1) == (app, name))
}

/// Whether Nomad lacks one of the volumes that the job's data is in. It may have an older one of
/// the same name, and so see nothing wrong with the job.
pub async fn is_any_lost(
    records: &Records<'_>,
    nomad: Scoped<'_>,
    wanted: &[HostVolume],
) -> Result<bool> {
    let names: Vec<_> = wanted.iter().filter_map(|it| record::parse(&it.name)).collect();
    let Some((app, _)) = names.first() else { return Ok(false) };
    let ((recorded, _), listed) =
        (VolumeRecord::open(records, app).await?, nomad.host_volumes().await?);
    let mut locations = names.iter().filter_map(|(_, name)| recorded.locations.get(name));
    Ok(locations.any(|location| listed.iter().all(|it| it.id != location.id)))
}

/// Creates what is missing, and says why the job cannot be registered yet.
pub async fn prepare(
    term: &Term<'_>,
    nomad: Scoped<'_>,
    job: &Job,
    wanted: &[HostVolume],
) -> Result<Option<Condition>> {
    let wait = |message: String| Ok(Some(Condition::new(Phase::Progressing, message)));
    let Some((app, _)) = wanted.first().and_then(|it| record::parse(&it.name)) else {
        return Ok(None);
    };
    let (mut recorded, mut slot) = VolumeRecord::open(&term.records, &app).await?;
    let (listed, mut existing, mut missing) = (nomad.host_volumes().await?, Vec::new(), Vec::new());
    // Data that is attached in a deleted tenant's namespace would be erased with that tenant's.
    tenants::confirm_namespace(term.store, term.nomad, &app.env_id()).await?;
    for volume in wanted {
        let Some((_, name)) = record::parse(&volume.name) else { continue };
        let location = recorded.locations.get(&name).cloned();
        let is_it = |it: &&Volume| match &location {
            Some(location) => location.id == it.id,
            None => it.name == volume.name && !recorded.was_deleted(&it.id),
        };
        match (listed.iter().find(is_it), location) {
            (Some(found), Some(_)) => existing.push(found.clone()),
            // An earlier writer created it. Its location is recorded before any job writes there.
            (Some(found), None) => {
                recorded.locations.insert(name, (&nomad.host_volume(&found.id).await?).into());
                recorded.save(&mut slot).await?;
                inventory::refresh(term);
                existing.push(found.clone());
            }
            (None, None) => missing.push((name, volume)),
            (None, Some(location)) => {
                let found = reattach(nomad, volume, &location, &listed).await?;
                recorded.mark_deleted(&location.id);
                recorded.locations.extend(found.map(|it| (name, (&it).into())));
                recorded.save(&mut slot).await?;
                return wait(format!(
                    "looking for the volume {}, which Nomad has lost",
                    volume.name
                ));
            }
        }
    }
    // One allocation mounts them all, so they must be on one node.
    let node = {
        let mut pending = watchdog::waiting(term.reservations.lock()).await;
        let node = match existing.first() {
            Some(volume) => volume.node_id.clone(),
            None => match node::choose(nomad, job, &pending).await? {
                Ok(node) => node,
                Err(why) => return wait(why),
            },
        };
        pending.renew(job, &node, Instant::now());
        node
    };
    for (name, volume) in missing {
        let made = create(nomad, volume, &node, &listed).await?;
        recorded.locations.insert(name, (&made).into());
        recorded.save(&mut slot).await?;
        inventory::refresh(term);
        if made.name != volume.name {
            // The job has yet to be pointed at that name.
            return wait(format!("waiting for the volume {}", made.name));
        }
        existing.push(made);
    }
    if let Some(unready) = existing.iter().find(|volume| volume.state != "ready") {
        return wait(format!("waiting for the volume {}", unready.name));
    }
    writers::awaited(nomad, job, &existing).await?.map_or(Ok(None), wait)
}

/// Creates the volume, with a number after its name if the name is taken. After a restore, Nomad
/// lists volumes that were deleted, and a node keeps the name of each volume that Nomad has lost.
async fn create(
    nomad: Scoped<'_>,
    volume: &HostVolume,
    node: &str,
    listed: &[Volume],
) -> Result<Volume, ApiError> {
    const TRIES: u32 = 20;

    let mut wanted = HostVolume { node_id: Some(node.to_owned()), ..volume.clone() };
    for number in 2..=TRIES {
        if listed.iter().all(|it| it.name != wanted.name) {
            match nomad.create_host_volume(&wanted).await {
                Err(error) if error.says("name already exists on this node") => {}
                answer => return answer,
            }
        }
        wanted.name = format!("{}--{number}", volume.name);
    }
    nomad.create_host_volume(&wanted).await
}

/// Registers the folder of a volume that Nomad has lost. `None` if the folder is gone too.
///
/// The node still has the old name taken, by an ID that Nomad cannot give again. So the folder gets
/// a new name.
async fn reattach(
    nomad: Scoped<'_>,
    volume: &HostVolume,
    location: &Location,
    listed: &[Volume],
) -> Result<Option<Volume>> {
    let name = format!("{}--{:.8}", volume.name, location.id);
    if let Some(earlier) = listed.iter().find(|it| it.name == name) {
        return Ok(Some(nomad.host_volume(&earlier.id).await?));
    }
    let alias = HostVolume { name, node_id: Some(location.node.clone()), ..volume.clone() };
    match nomad.register_host_volume(&alias, &location.path).await {
        Err(error) if error.says("no such file or directory") => Ok(None),
        Err(error) => Err(ReconcileError::Terminal(format!(
            "Nomad has lost the volume {}, whose data is in {} on the node {}: {error}; bring that \
             node back, or run `nomadpaas volume delete --force` to start with an empty one",
            volume.name, location.path, location.node
        ))),
        Ok(found) => Ok(Some(found)),
    }
}
