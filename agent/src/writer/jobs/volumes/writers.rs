//! Keeps a job from starting on a volume while an allocation that writes to it is still stopping.
//!
//! Nomad holds a new allocation back only for the one that it replaces in an update. It starts one
//! at once beside an allocation that was already stopping, as after `nomad job stop`.

use std::time::Duration;

use chrono::Utc;
use nomadpaas_shared::translate::Job;

use crate::clients::nomad::{Scoped, Volume};
use crate::model::error::ApiError;

/// For a node to hear of a purge, and for a killed container to end.
const MARGIN: Duration = Duration::from_secs(3);

/// What the job has to wait for, if anything.
pub async fn awaited(
    nomad: Scoped<'_>,
    job: &Job,
    volumes: &[Volume],
) -> Result<Option<String>, ApiError> {
    let written: Vec<_> = volumes.iter().filter(|it| writes_to(job, &it.name)).collect();
    let Some(Volume { name: first, .. }) = written.first() else { return Ok(None) };
    for volume in &written {
        for writer in nomad.writers(volume).await? {
            // A job is stopped a moment before the scheduler stops its allocations.
            if writer.is_stopping() || nomad.job(&writer.job).await?.is_none_or(|it| it.stub.stop) {
                let (id, name) = (writer.id, &volume.name);
                return Ok(Some(format!(
                    "waiting for the instance {id:.8} to stop writing to {name}"
                )));
            }
        }
    }

    // A purge erases the allocations from Nomad's lists while their tasks are still stopping. Only
    // the clock can say that they have ended.
    let Some(purged) = nomad.purged_at(job.id.as_str()).await? else { return Ok(None) };
    let ended = purged + time_to_stop(job, nomad.max_kill_timeout().await?) + MARGIN;
    Ok((Utc::now() < ended)
        .then(|| format!("waiting for the purged job to stop writing to {first}")))
}

fn writes_to(job: &Job, volume: &str) -> bool {
    let group = job.group();
    let mounts = group.tasks.iter().flat_map(|task| &task.volume_mounts);
    let mut requests =
        mounts.filter(|it| !it.read_only).filter_map(|it| group.volumes.get(&it.volume));
    requests.any(|request| request.source == volume)
}

/// The longest that an allocation of the job can take. `limit` is Nomad's on any one task.
fn time_to_stop(job: &Job, limit: Option<Duration>) -> Duration {
    let group = job.group();
    // Nomad stops the main tasks first, and their sidecars after them.
    let stage = |is_sidecar: bool| {
        let tasks = group
            .tasks
            .iter()
            .filter(|task| task.lifecycle.as_ref().is_some_and(|it| it.sidecar) == is_sidecar);
        let longest = tasks.map(|task| task.kill_timeout.0).max().unwrap_or(0);
        Duration::from_secs(longest.into()).min(limit.unwrap_or(Duration::MAX))
    };
    let delay = Duration::from_secs(group.shutdown_delay.map_or(0, |it| it.0).into());
    delay + stage(false) + stage(true)
}
