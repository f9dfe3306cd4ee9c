//! Reads one app's jobs from Nomad, and their services from Consul.

mod probe;

use std::collections::BTreeMap;

use nomadpaas_shared::model::app::Component;
use nomadpaas_shared::model::status::Endpoint;
use nomadpaas_shared::names::AppId;
use nomadpaas_shared::translate;

use crate::clients::Consul;
use crate::clients::consul::{Instance, ServiceEntry};
use crate::clients::nomad::{Allocation, Deployment, JobStub, LiveJob, PlacementFailure, Scoped};
use crate::model::catalog::Host;
use crate::model::error::ApiError;
use crate::writer::Context;

/// Everything under one job ID, whoever put it there.
#[derive(Debug, Default)]
pub struct ObservedJob {
    pub job: Option<LiveJob>,
    pub allocations: Vec<Allocation>,
    pub deployment: Option<Deployment>,
    /// Why some allocation has no node.
    pub unplaced: Option<PlacementFailure>,
    /// The launches of a periodic job, oldest first. They outlive it.
    pub runs: Vec<Run>,
    /// Its instances in Consul; `None` for a job that registers none.
    pub instances: Option<Vec<ServiceEntry>>,
    /// The instances that Consul still has of allocations that have ended. When a task crashes,
    /// Nomad revokes its token before the node's Consul has used that to take it out of the
    /// catalog.
    pub stale: Vec<Instance>,
    pub endpoints: Vec<Endpoint>,
    /// Until this time, in nanoseconds since 1970, another component of the app was starting, so
    /// this job's crashes do not count.
    pub grace_until: i64,
    /// How a check of this version last failed during its deployment. See
    /// [`FailingChecks`](super::FailingChecks).
    pub last_failing_check: Option<String>,
}

#[derive(Debug, Default)]
pub struct Run {
    pub job: JobStub,
    /// Read only for the runs that can matter: see [`observe_runs`].
    pub allocations: Vec<Allocation>,
    pub unplaced: Option<PlacementFailure>,
}

/// By job ID.
pub type Observed = BTreeMap<String, ObservedJob>;

/// Reads every job under the app's prefix. Nomad fails a listing that it cannot complete, so a job
/// that is missing from the result does not exist.
pub async fn observe(
    cx: &Context<'_>,
    app: &AppId,
    components: &[Component],
) -> Result<Observed, ApiError> {
    let namespace = app.env_id().namespace();
    let nomad = cx.nomad.within(namespace.as_str());
    let mut seen = Observed::new();
    for stub in nomad.jobs(&app.job_prefix()).await? {
        if stub.parent_id.is_empty() {
            observe_job(nomad, &stub.id, seen.entry(stub.id.clone()).or_default()).await?;
        } else {
            let parent = seen.entry(stub.parent_id.clone()).or_default();
            parent.runs.push(Run { job: stub, ..Run::default() });
        }
    }
    for family in seen.values_mut() {
        observe_runs(nomad, family).await?;
    }
    for component in components {
        if let Some(seen) = seen.get_mut(app.job(&component.name).as_str()) {
            observe_services(cx.consul, app, component, seen).await?;
            probe::refresh(nomad, component, seen).await;
        }
    }
    super::health::set_grace_periods(&mut seen);
    cx.failing_checks.update(app, &mut seen);
    Ok(seen)
}

pub async fn observe_job(
    nomad: Scoped<'_>,
    id: &str,
    seen: &mut ObservedJob,
) -> Result<(), ApiError> {
    let Some(job) = nomad.job(id).await? else { return Ok(()) };
    // The allocations are read last, so that they are never older than the deployment's status.
    seen.deployment = nomad.latest_deployment(id).await?.filter(|deployment| {
        deployment.job_create_index == job.stub.create_index
            && deployment.job_version == job.version
    });
    seen.allocations = nomad.allocations(id).await?;

    let placed =
        seen.allocations.iter().filter(|it| it.is_wanted() && it.job_version == job.version);
    let is_short = placed.count() < job.count() as usize && !job.stub.is_dead();
    // A system job's count says nothing of how many nodes should have it.
    if is_short || job.r#type == "system" {
        seen.unplaced = placement_failure(nomad, &job.stub, is_short).await?;
    }
    seen.job = Some(job);
    Ok(())
}

/// Unless the job is known to be short of allocations, a failure counts only while Nomad retries
/// it.
async fn placement_failure(
    nomad: Scoped<'_>,
    job: &JobStub,
    is_short: bool,
) -> Result<Option<PlacementFailure>, ApiError> {
    let mut evaluations = nomad.evaluations(&job.id).await?;
    evaluations.retain(|it| it.modify_index >= job.job_modify_index);
    if !is_short && evaluations.iter().all(|it| it.status != "blocked") {
        return Ok(None);
    }
    let failures = evaluations.into_iter().filter(|it| !it.failed_groups.is_empty());
    Ok(failures
        .max_by_key(|it| it.modify_index)
        .and_then(|it| it.failed_groups.into_values().next()))
}

/// Nomad keeps hours of finished runs. Only the last of them, the newest, and those just stopped
/// are read.
async fn observe_runs(nomad: Scoped<'_>, seen: &mut ObservedJob) -> Result<(), ApiError> {
    seen.runs.sort_by_key(|run| run.job.create_index);
    let last_finished = seen.runs.iter().rposition(|run| run.job.is_dead());
    let newest = seen.runs.len().checked_sub(1);
    for (position, run) in seen.runs.iter_mut().enumerate() {
        if run.job.stop || [last_finished, newest].contains(&Some(position)) {
            run.allocations = nomad.allocations(&run.job.id).await?;
            if run.allocations.is_empty() && !run.job.is_dead() {
                run.unplaced = placement_failure(nomad, &run.job, true).await?;
            }
        }
    }
    Ok(())
}

async fn observe_services(
    consul: &Consul,
    app: &AppId,
    component: &Component,
    seen: &mut ObservedJob,
) -> Result<(), ApiError> {
    for (service, port) in translate::services_with_ports(app, component) {
        let (instances, _) = consul.instances(service.as_str()).await?;
        // A lost allocation may well be running, so it does not count.
        let has_ended = |instance: &ServiceEntry| {
            let mut own = seen.allocations.iter().filter(|it| instance.service.id.contains(&it.id));
            own.any(|it| matches!(&*it.client_status, "failed" | "complete"))
        };
        let (stale, instances): (Vec<_>, Vec<_>) = instances.into_iter().partition(has_ended);
        for ServiceEntry { node, service, .. } in stale {
            let sidecar = component.needs_mesh().then(|| translate::sidecar_of(&service.id));
            let ids = sidecar.into_iter().chain([service.id]);
            seen.stale.extend(ids.map(|id| Instance { node: node.name.clone(), id }));
        }
        seen.endpoints.extend(port.iter().flat_map(|port| {
            instances
                .iter()
                .filter_map(|it| Some(Host::parse(it.host())?.with_port(it.service.port)))
                .map(|address| Endpoint {
                    component: component.name.clone(),
                    name: port.name.to_string(),
                    address,
                })
        }));
        seen.instances.get_or_insert_default().extend(instances);
    }
    seen.endpoints.sort();
    Ok(())
}
