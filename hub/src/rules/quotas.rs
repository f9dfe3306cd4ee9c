//! What a tenant uses across the fleet, against its quotas.
//!
//! Usage is computed from the apps' records and stored nowhere. Changes are serial, so two deploys
//! cannot both take the last of it.

use std::collections::BTreeMap;

use nomadpaas_shared::api::FieldNote;
use nomadpaas_shared::model::app::Kind;
use nomadpaas_shared::model::quota::{Quotas, Usage};
use nomadpaas_shared::model::tenant::Tenant;
use nomadpaas_shared::names::{AppId, ClusterName, TenantName};
use nomadpaas_shared::oam::Manifest;

use super::placement::update;
use crate::model::{App, Draft, Outcomes, Refusal, Result, World, note};

pub(super) fn limits(world: &World, tenant: &TenantName) -> Quotas {
    world.tenants.get(tenant).map(|record| record.tenant.quotas).unwrap_or_default()
}

pub fn usage(world: &World, tenant: &TenantName) -> Usage {
    total(world, world.apps_of(tenant).map(|app| &**app))
}

/// The tenant's usage once the newest revision of the app `id` is healthy everywhere.
pub(super) fn usage_once_healthy(world: &World, id: &AppId) -> Usage {
    let Some(outcomes) = world.outcomes.get(id) else { return usage(world, &id.tenant) };
    let settled = Outcomes { fallbacks: BTreeMap::new(), ..Outcomes::clone(outcomes) };
    usage(&world.with(settled), &id.tenant)
}

/// An app, and a cluster on which it reserves quota for going back to a larger revision.
pub type Fallback<'a> = (&'a App, &'a ClusterName);

/// The fallbacks that are no longer needed: the app has left the cluster, or its newest revision
/// `is_healthy` there.
pub fn spare_fallbacks(
    world: &World,
    is_healthy: impl Fn(&App, &ClusterName) -> bool,
) -> Vec<Fallback<'_>> {
    let all = world.outcomes.values().flat_map(|it| it.fallbacks.keys().map(|name| (&it.id, name)));
    let all = all.filter_map(|(id, cluster)| Some((&**world.apps.get(id)?, cluster)));
    let spare = all.filter(|(app, cluster)| {
        let placement = world.placement(app);
        !placement.includes(cluster)
            || (placement.earlier(cluster).is_none() && is_healthy(app, cluster))
    });
    spare.collect()
}

/// Stops counting the `spare` fallbacks, except those of an app that has changed since.
pub fn release_fallbacks(draft: &mut Draft, spare: &[Fallback<'_>]) {
    for &(app, cluster) in spare {
        let is_current = draft.apps.get(&app.id).is_some_and(|now| now.version == app.version);
        let Some(outcomes) = draft.outcomes.get(&app.id).filter(|_| is_current) else { continue };
        let mut outcomes = Outcomes::clone(outcomes);
        outcomes.fallbacks.remove(cluster);
        draft.put(outcomes);
        update::admit(draft, &app.id.tenant);
    }
}

/// A warning for each `cron-task` whose runs the quota keeps from overlapping.
pub(super) fn cron_warnings(tenant: &Tenant, manifest: &Manifest) -> Vec<FieldNote> {
    const WARNING: &str = "the tenant's quota counts one run at a time, so a run is skipped while \
        another is going, as with `concurrencyPolicy: Forbid`";

    let is_limited = |kind: &Kind| matches!(kind, Kind::CronTask(own, _) if !own.forbid_overlap && tenant.quotas.limits_compute());
    let components = manifest.app.components.iter().filter(|it| is_limited(&it.kind));
    components.map(|it| note(manifest.origins.component(&it.name), WARNING)).collect()
}

fn total<'a>(world: &World, apps: impl Iterator<Item = &'a App>) -> Usage {
    apps.filter(|app| !app.deleting).fold(Usage::default(), |sum, app| {
        Usage { apps: sum.apps + 1, ..sum }.plus(world.placement(app).demand())
    })
}

/// Refuses the revision `app` if it raises the tenant's usage of something past its quota.
pub(super) fn check(world: &World, app: &App) -> Result<()> {
    let tenant = &app.id.tenant;
    let limits = limits(world, tenant);
    if limits == Quotas::default() {
        return Ok(());
    }
    let others = world.apps_of(tenant).map(|other| &**other).filter(|other| other.id != app.id);
    let (now, then) = (usage(world, tenant), total(world, others.chain([app])));
    let overruns: Vec<_> = limits.overruns(now, then).map(|it| it.to_string()).collect();
    if overruns.is_empty() {
        return Ok(());
    }
    Err(Refusal::Forbidden.because(format!(
        "with this app, the tenant {tenant} {}; every cluster counts, and so do an autoscaler's \
         maximum, `limit.memory`, and a larger revision until the one after it is healthy",
        overruns.join(", and ")
    )))
}

#[cfg(test)]
mod tests;
