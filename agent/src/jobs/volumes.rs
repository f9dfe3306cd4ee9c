//! Host volumes, made when a component first needs them and kept until someone says otherwise.

use nomadpaas_shared::model::status::{Condition, Phase};
use nomadpaas_shared::names::AppId;
use nomadpaas_shared::translate::{HostVolume, Job};

use crate::clients::ApiError;
use crate::clients::nomad::Scoped;

/// Creates what is missing, and says why the job cannot be registered yet.
pub async fn prepare(
    nomad: Scoped<'_>,
    _job: &Job,
    wanted: &[HostVolume],
) -> Result<Option<Condition>, ApiError> {
    if wanted.is_empty() {
        return Ok(None);
    }
    let mut existing = nomad.host_volumes().await?;
    existing.retain(|volume| wanted.iter().any(|it| it.name == volume.name));
    for volume in wanted {
        if existing.iter().all(|it| it.name != volume.name) {
            // One allocation mounts them all, so they must be on one node.
            let node_id = existing.first().map(|it| it.node_id.clone());
            existing
                .push(nomad.create_host_volume(&HostVolume { node_id, ..volume.clone() }).await?);
        }
    }
    let unready = existing.into_iter().find(|volume| volume.state != "ready");
    Ok(unready.map(|it| {
        Condition::new(Phase::Progressing, format!("waiting for the volume {}", it.name))
    }))
}

/// The IDs of the app's volumes.
pub async fn of(nomad: Scoped<'_>, app: &AppId) -> Result<Vec<String>, ApiError> {
    let (volumes, prefix) = (nomad.host_volumes().await?, app.volume_prefix());
    Ok(volumes.into_iter().filter(|it| it.name.starts_with(&prefix)).map(|it| it.id).collect())
}
