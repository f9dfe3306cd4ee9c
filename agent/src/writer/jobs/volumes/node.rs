//! Chooses the node for a job's first host volume.
//!
//! Left to itself, Nomad takes the first node that meets the volume's constraints, even one that is
//! full, ineligible or down. So the nodes are ranked here by their room, and Nomad's dry run says
//! which of them could run the job. That covers constraints, node pools, drivers and ports.

use nomadpaas_shared::model::capacity::Compute;
use nomadpaas_shared::names::AppId;
use nomadpaas_shared::translate::Job;
use nomadpaas_shared::translate::spec::{Constraint, JobType};
use tokio::time::Instant;

use super::reservations::{self, PendingReservations};
use crate::clients::nomad::Scoped;
use crate::model::error::ApiError;
use crate::writer::jobs::cause;

/// The node's ID, or why there is none.
pub async fn choose(
    nomad: Scoped<'_>,
    job: &Job,
    pending: &PendingReservations,
) -> Result<Result<String, String>, ApiError> {
    let nodes = nomad.node_usage().await?;
    let is_running = nodes.values().any(|node| node.reserved.contains_key(&reservations::key(job)));
    let ranked = pending.rank(job, nodes, Instant::now());
    let probe = probe(job, is_running);

    // The volume fixes the job's node for good, so this is the only time that a preference counts.
    let affinities = job.group().affinities.iter().filter(|it| it.weight > 0);
    let preferred = constrained(&probe, affinities.map(|it| it.test.clone()));
    if preferred != probe
        && let Some(node) = first_suitable(nomad, &preferred, &ranked).await?
    {
        return Ok(Ok(node));
    }
    if let Some(node) = first_suitable(nomad, &probe, &ranked).await? {
        return Ok(Ok(node));
    }
    let Compute { cpu_mhz, memory_mb } = reservations::demand(job);
    let no_room = || {
        format!(
            "it cannot be placed: it must run on its volume's node, and no node that suits it has \
             {cpu_mhz} MHz and {memory_mb} MiB free"
        )
    };
    Ok(Err(nomad.plan(&probe).await?.unplaced().map_or_else(no_room, cause::of_placement)))
}

/// The first of `nodes` that Nomad would place the probe on. A plan does not say which node it
/// took, so the list is halved until one is left.
async fn first_suitable(
    nomad: Scoped<'_>,
    probe: &Job,
    mut nodes: &[String],
) -> Result<Option<String>, ApiError> {
    if nodes.is_empty() || !fits_on_one_of(nomad, probe, nodes).await? {
        return Ok(None);
    }
    while nodes.len() > 1 {
        let (better, worse) = nodes.split_at(nodes.len() / 2);
        nodes = if fits_on_one_of(nomad, probe, better).await? { better } else { worse };
    }
    Ok(nodes.first().cloned())
}

async fn fits_on_one_of(
    nomad: Scoped<'_>,
    probe: &Job,
    nodes: &[String],
) -> Result<bool, ApiError> {
    let among = Constraint::new("${node.unique.id}", "set_contains_any", nodes.join(","));
    Ok(nomad.plan(&constrained(probe, [among])).await?.unplaced().is_none())
}

fn constrained(job: &Job, constraints: impl IntoIterator<Item = Constraint>) -> Job {
    let mut job = job.clone();
    job.task_groups[0].constraints.extend(constraints);
    job
}

/// One replica of the job without its host volumes. It is only ever planned, and as a new service,
/// so that the job's schedule, history and update strategy do not change the answer.
fn probe(job: &Job, is_running: bool) -> Job {
    let mut probe = Job { r#type: JobType::Service, periodic: None, ..job.clone() };
    if let Some(app) = AppId::of_job(job.namespace.as_str(), job.id.as_str()) {
        probe.id = app.job(&"nomadpaas-volume-probe".parse().expect("it is a component's name"));
    }
    let [group] = &mut probe.task_groups;
    (group.count, group.scaling, group.update, group.reschedule_policy) = (1, None, None, None);
    group.volumes.retain(|_, volume| volume.r#type != "host");
    let plugin = "${attr.plugins.host_volume.mkdir.version}";
    group.constraints.push(Constraint::new(plugin, "is_set", ""));
    for task in &mut group.tasks {
        task.volume_mounts.retain(|mount| group.volumes.contains_key(&mount.volume));
    }
    // The dry run counts the job's present allocations against the probe, though they will go.
    if is_running {
        group.networks[0].reserved_ports.clear();
        group.services.clear();
        for task in &mut group.tasks {
            (task.resources.cpu, task.resources.memory_mb) = (1, 10);
        }
    }
    probe
}
