//! Host volumes, made when a component first needs them and kept until someone says otherwise.

mod node;
mod room;
mod writers;

use nomadpaas_shared::model::status::{Condition, Phase};
use nomadpaas_shared::names::AppId;
use nomadpaas_shared::translate::{HostVolume, Job};
use room::Promises;
use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::clients::ApiError;
use crate::clients::nomad::Scoped;

/// The writer passes over several apps at once. They choose their nodes one at a time, under this
/// lock, so that each counts the room that the others are about to take.
static PROMISES: Mutex<Promises> = Mutex::const_new(Promises::new());

/// Creates what is missing, and says why the job cannot be registered yet.
pub async fn prepare(
    nomad: Scoped<'_>,
    job: &Job,
    wanted: &[HostVolume],
) -> Result<Option<Condition>, ApiError> {
    let wait = |message: String| Ok(Some(Condition::new(Phase::Progressing, message)));
    if wanted.is_empty() {
        return Ok(None);
    }
    let mut existing = nomad.host_volumes().await?;
    existing.retain(|volume| wanted.iter().any(|it| it.name == volume.name));

    // One allocation mounts them all, so they must be on one node.
    let node = {
        let mut promises = PROMISES.lock().await;
        let node = match existing.first() {
            Some(volume) => volume.node_id.clone(),
            None => match node::choose(nomad, job, &promises).await? {
                Ok(node) => node,
                Err(why) => return wait(why),
            },
        };
        promises.renew(job, &node, Instant::now());
        node
    };
    for volume in wanted {
        if existing.iter().all(|it| it.name != volume.name) {
            let volume = HostVolume { node_id: Some(node.clone()), ..volume.clone() };
            existing.push(nomad.create_host_volume(&volume).await?);
        }
    }

    if let Some(unready) = existing.iter().find(|volume| volume.state != "ready") {
        return wait(format!("waiting for the volume {}", unready.name));
    }
    writers::awaited(nomad, job, &existing).await?.map_or(Ok(None), wait)
}

/// The IDs of the app's volumes.
pub async fn of(nomad: Scoped<'_>, app: &AppId) -> Result<Vec<String>, ApiError> {
    let (volumes, prefix) = (nomad.host_volumes().await?, app.volume_prefix());
    Ok(volumes.into_iter().filter(|it| it.name.starts_with(&prefix)).map(|it| it.id).collect())
}
