//! Removes what a deleted tenant had, and decides whether its data may be destroyed too.

use std::collections::BTreeSet;

use nomadpaas_shared::model::intent::{Cause, Intent};
use nomadpaas_shared::model::status::{Condition, Phase};
use nomadpaas_shared::names::{AppId, EnvId, EnvName, TenantName};

use super::orphans;
use super::record::TenantRecord;
use crate::model::error::{ReconcileError, Result};
use crate::model::intents::Intents;
use crate::model::owner::Ownership;
use crate::store::cluster::{Entry, tombstones};
use crate::writer::{Term, jobs, secrets};

/// Whether the cluster still has what was made for an earlier tenant of this name.
pub async fn has_previous_owner(
    term: &Term<'_>,
    intents: &Intents,
    tenant: &TenantName,
) -> Result<bool> {
    let Some(intent) = intents.tenant(tenant).filter(|it| it.since.is_some()) else {
        return Ok(false);
    };
    let record = TenantRecord::open(term, tenant, intent.version).await?;
    let Some(recorded) = record.get() else { return Ok(false) };
    Ok(matches!(recorded.owner().ownership(intent), Ownership::Ended { .. })
        && !is_outdated(term, recorded, intent).await?)
}

/// The cause to remove an app with. Its data is destroyed only if a signed intent names the
/// tenant that owns its namespace. Otherwise the cause becomes `Deleted`, which keeps the data.
pub async fn permitted_cause(
    term: &Term<'_>,
    intents: &Intents,
    app: &AppId,
    cause: Cause,
) -> Result<Cause> {
    if !matches!(cause, Cause::Purged | Cause::Destroyed) {
        return Ok(cause);
    }
    let owner = orphans::read_owner(term.store, term.nomad, &app.env_id()).await?;
    let is_permitted = owner.is_some_and(|owner| {
        let tenant = intents.tenant(&app.tenant).map(|it| owner.ownership(it));
        intents.app(app).is_some_and(|it| owner.is_purged_by(it))
            || tenant == Some(Ownership::Ended { may_destroy_data: true })
    });
    Ok(if is_permitted { cause } else { Cause::Deleted })
}

pub async fn remove(term: &Term<'_>, tenant: &TenantName, removal: &Intent) -> Result<Condition> {
    let (_alone, version) = (term.tenant_cache.lock_tenant(tenant).await, removal.version);
    remove_environments(term, removal, &mut TenantRecord::open(term, tenant, version).await?)
        .await?;
    tombstones::delete_covered(term.store, tenant, version).await?;
    Ok(Condition::new(Phase::Healthy, "removed"))
}

/// Whether Nomad already has the current tenant's namespace, so that only the record is old.
pub(super) async fn is_outdated(
    term: &Term<'_>,
    recorded: &TenantRecord,
    tenant: &Intent,
) -> Result<bool> {
    let env = EnvId { tenant: tenant.key().tenant().clone(), env: EnvName::default() };
    let owner = orphans::owner_of(term.nomad, &env, Some(recorded)).await?;
    Ok(owner.is_some_and(|it| it.ownership(tenant) == Ownership::Current))
}

/// Removes all of a deleted tenant's environments. The record goes last, so a crash loses
/// nothing.
pub(super) async fn remove_environments(
    term: &Term<'_>,
    intent: &Intent,
    record: &mut Entry<'_, TenantRecord>,
) -> Result<()> {
    let key = intent.key();
    let tenant = key.tenant();
    if term.records.has_apps_of(tenant).await? {
        return Err(ReconcileError::retry("waiting for the deleted tenant's apps to stop"));
    }
    term.tenant_cache.forget(|env| env.tenant == *tenant);
    let recorded = record.get().cloned();
    let mut environments = BTreeSet::from_iter(orphans::environments(term, tenant).await?);
    if let Some(recorded) = &recorded {
        // A writer that was replaced must not remove what belongs to a new tenant of the same
        // name.
        record.fence(recorded.clone()).await?;
        environments.extend(recorded.environments.keys().cloned());
    }
    let mut outcomes = Vec::new();
    for env in environments {
        let env = EnvId { tenant: tenant.clone(), env };
        // A sealed Vault must not keep the tenant's rights in Consul alive.
        outcomes.push(secrets::tear_down(term, &env).await);
        outcomes.push(orphans::remove(term, &env, intent, recorded.as_ref()).await);
    }
    // A real error is reported in preference to one that only says to wait.
    let errors = outcomes.into_iter().filter_map(Result::err);
    if let Some(error) = errors.min_by_key(|it| matches!(it, ReconcileError::Retry(_))) {
        return Err(error);
    }
    jobs::forget_volumes(term, tenant).await?;
    record.delete().await
}
