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

/// Stops counting the larger revision that `cluster` could have gone back to, unless another
/// revision has replaced `app` since.
pub fn release_fallback(draft: &mut Draft, app: &App, cluster: &ClusterName) {
    let is_current = draft.apps.get(&app.id).is_some_and(|now| now.version == app.version);
    let Some(outcomes) = draft.outcomes.get(&app.id).filter(|_| is_current) else { return };
    let mut outcomes = Outcomes::clone(outcomes);
    outcomes.fallbacks.remove(cluster);
    draft.put(outcomes);
    update::admit(draft, &app.id.tenant);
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
