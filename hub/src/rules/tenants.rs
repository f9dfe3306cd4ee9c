//! Creating, changing and deleting tenants.

use std::sync::Arc;

use nomadpaas_shared::api::{NewTenant, TenantPatch};
use nomadpaas_shared::model::chain::{ChainSettings, RateLimit, TenantChain};
use nomadpaas_shared::model::intent::{Cause, ObjectKey};
use nomadpaas_shared::model::tenant::Tenant;
use nomadpaas_shared::model::{Generation, Version};
use nomadpaas_shared::names::ClusterName;
use uuid::Uuid;

use super::gitops::sources;
use super::placement::{self, update};
use super::{apps, certificates, hosts, secrets, tenant_names, tombstones, volumes};
use crate::model::{Draft, EventKind, Refusal, Result, TenantRecord, World};

pub fn create(draft: &mut Draft, new: &NewTenant) -> Result<Arc<TenantRecord>> {
    let name = &new.name;
    if let Some(existing) = draft.tenants.get(name) {
        let why = if existing.deleting { "is still being deleted" } else { "already exists" };
        return Err(Refusal::Conflict.at("/name", format!("the tenant {name} {why}")));
    }
    let tenant = Tenant {
        id: Uuid::new_v4(),
        name: name.clone(),
        domain: new.domain.clone(),
        quotas: new.quotas.unwrap_or_default(),
        placement: new.placement.clone().unwrap_or_default(),
        chain: TenantChain::new(chain_settings(new)),
        created_at: draft.now,
    };
    tenant_names::begin(draft, name, tenant.id);
    save(draft, tenant, EventKind::TenantCreate, "created")
}

fn chain_settings(new: &NewTenant) -> ChainSettings {
    ChainSettings {
        rate_limit: new.rate_limit.unwrap_or_default(),
        security_headers: new.security_headers.unwrap_or_default(),
        circuit_breaker: new.circuit_breaker.unwrap_or_default(),
    }
}

/// Puts back the edge settings that the tenant was `declared` with, and that an upgrade dropped.
pub fn restore_chain(draft: &mut Draft, declared: &NewTenant) -> Result<()> {
    let old = &live(draft, declared.name.as_str())?.tenant;
    let tenant = Tenant { chain: old.chain.restored(chain_settings(declared)), ..old.clone() };
    if tenant != *old {
        save(draft, tenant, EventKind::TenantUpdate, "changed")?;
    }
    Ok(())
}

pub fn patch(draft: &mut Draft, tenant: &str, patch: &TenantPatch) -> Result<Arc<TenantRecord>> {
    let record = live(draft, tenant)?;
    let (old, edge) = (&record.tenant, record.tenant.chain.settings);
    let tenant = Tenant {
        domain: patch.domain.clone().unwrap_or_else(|| old.domain.clone()),
        quotas: patch.quotas.unwrap_or(old.quotas),
        placement: patch.placement.clone().unwrap_or_else(|| old.placement.clone()),
        chain: old.chain.with(ChainSettings {
            rate_limit: patch.rate_limit.unwrap_or(edge.rate_limit),
            security_headers: patch.security_headers.unwrap_or(edge.security_headers),
            circuit_breaker: patch.circuit_breaker.unwrap_or(edge.circuit_breaker),
        }),
        ..old.clone()
    };
    if tenant == *old {
        Ok(record)
    } else {
        save(draft, tenant, EventKind::TenantUpdate, "changed")
    }
}

fn save(
    draft: &mut Draft,
    tenant: Tenant,
    event: EventKind,
    verb: &str,
) -> Result<Arc<TenantRecord>> {
    if !RateLimit::PERIODS.contains(&tenant.chain.settings.rate_limit.period) {
        return Err(Refusal::Invalid.at("/rateLimit/period", "the period must be from 1ms to 24h"));
    }
    hosts::check_domain(draft, &tenant)?;
    certificates::check_domain(draft, &tenant)?;
    let (before, name) = (World::clone(draft), tenant.name.clone());
    let record = TenantRecord { tenant, version: draft.generation().into(), deleting: false };
    let affected = check_clusters(&before, &record)?;
    draft.event(event, &name, format!("{verb} the tenant {name}"));
    let record = draft.put(record);
    update::follow(draft, &before, &name, &affected);
    Ok(record)
}

/// Returns the clusters that `record` opens or closes to the tenant.
fn check_clusters<'a>(world: &'a World, record: &TenantRecord) -> Result<Vec<&'a ClusterName>> {
    const FIELD: &str = "/placement/clusters";

    let Tenant { name, placement: new, .. } = &record.tenant;
    let old = world.tenants.get(name).map(|it| it.tenant.placement.clone()).unwrap_or_default();
    // Only added names are checked, so a deleted cluster may stay on the list.
    let mut added =
        new.clusters.iter().flatten().filter(|it| old.clusters.is_none() || !old.allows(it));
    if let Some(unknown) = added.find(|it| !world.clusters.contains_key(*it)) {
        return Err(Refusal::Invalid.at(FIELD, format!("there is no cluster {unknown}")));
    }
    let affected: Vec<_> =
        world.clusters.keys().filter(|it| old.allows(it) != new.allows(it)).collect();
    placement::check::change((world, &world.with(record.clone())), name, &affected)
        .map_err(|detail| Refusal::Conflict.at(FIELD, detail))?;
    Ok(affected)
}

/// A tenant that may still be changed and deployed to.
pub fn live(world: &World, tenant: &str) -> Result<Arc<TenantRecord>> {
    let record = world.tenant(tenant)?;
    if record.deleting {
        let name = &record.tenant.name;
        return Err(Refusal::Conflict.because(format!("the tenant {name} is being deleted")));
    }
    Ok(record)
}

pub fn delete(draft: &mut Draft, tenant: &str, force: bool) -> Result<Arc<TenantRecord>> {
    let record = draft.tenant(tenant)?;
    let name = &record.tenant.name;
    if !force && let Some(app) = draft.live_apps_of(name).next() {
        return Err(Refusal::Conflict.because(format!(
            "the tenant {name} has apps, {} among them; delete them first, or use --force",
            app.id
        )));
    }
    if let Some(cluster) =
        draft.clusters.keys().find(|it| draft.conflicting_tenant(name, it).is_some())
    {
        return Err(Refusal::Conflict.because(format!(
            "the cluster {cluster} has another tenant called {name}, which would go too; run \
             `nomadpaas tenant merge {name}` first"
        )));
    }
    // Without force the clusters keep any volume, even one that the hub has not heard of.
    let cause = if force { Cause::Purged } else { Cause::Deleted };
    let tombstone = draft.tombstones.get(&ObjectKey::Tenant(name.clone()));
    let spares_data =
        tombstone.is_some_and(|it| it.unconfirmed().any(|(_, it)| it.cause == Cause::Deleted));
    if !record.deleting || force && spares_data {
        if !force {
            Refusal::Conflict.if_any(volumes::at_risk(draft, name))?;
        }
        let version = draft.generation().into();
        draft.event(EventKind::TenantDelete, name, format!("deleting the tenant {name}"));
        delete_at(draft, &record, version, cause);
    }
    if force && !tombstones::force(draft, |key, _| key.tenant() == name).is_empty() {
        let message = "the tenant's removals go ahead regardless of the deletion budgets";
        draft.event(EventKind::RemovalsForce, name, message);
    }
    Ok(Arc::new(TenantRecord { deleting: true, ..TenantRecord::clone(&record) }))
}

/// Removes the tenant from every cluster, with its secrets, certificates and apps. Its volumes go
/// too if the `cause` is a purge.
pub(super) fn delete_at(draft: &mut Draft, record: &TenantRecord, version: Version, cause: Cause) {
    tenant_names::note_deletion(draft, &record.tenant.name, cause);
    let before = World::clone(draft);
    for secret in before.secrets_of(&record.tenant.name) {
        secrets::delete_at(draft, secret, version);
    }
    for app in before.live_apps_of(&record.tenant.name) {
        apps::delete_at(draft, app, version, cause);
    }
    for certificate in before.certificates_of(&record.tenant.name) {
        certificates::delete_at(draft, certificate, version);
    }
    sources::end_with_tenant(draft, &record.tenant.name, Generation(u64::MAX));
    draft.put(TenantRecord { deleting: true, ..record.clone() });
    let key = ObjectKey::Tenant(record.tenant.name.clone());
    tombstones::remove(draft, &key, before.clusters.keys(), version, cause);
}
