//! Removes what a deleted tenant had, and decides whether its data may be destroyed too.

use std::collections::BTreeSet;

use nomadpaas_shared::model::intent::{Cause, Intent, ObjectKey};
use nomadpaas_shared::model::status::{Condition, Phase};
use nomadpaas_shared::names::{AppId, EnvId, EnvName, TenantName};

use super::record::TenantRecord;
use super::{Tenants, orphans};
use crate::model::error::ReconcileError;
use crate::model::intents::Intents;
use crate::model::owner::Ownership;
use crate::store::cluster::{Entry, Records, tombstones};
use crate::writer::{Result, jobs, secrets};

const FINAL_CHECK: ReconcileError =
    ReconcileError::retry("waiting for a last look at what the deleted tenant had");

impl Tenants<'_> {
    /// Whether the cluster still has what was made for an earlier tenant of this name.
    pub async fn has_previous_owner(&self, intents: &Intents, tenant: &TenantName) -> Result<bool> {
        let Some(intent) = intents.tenant(tenant).filter(|it| it.since.is_some()) else {
            return Ok(false);
        };
        let record = self.open(tenant, intent.version).await?;
        let Some(recorded) = record.get() else { return Ok(false) };
        Ok(matches!(recorded.owner().ownership(intent), Ownership::Ended { .. })
            && !self.is_outdated(recorded, intent).await?)
    }

    /// The cause to remove an app with. Its data is destroyed only if a signed intent names the
    /// tenant that owns its namespace. Otherwise the cause becomes `Deleted`, which keeps the data.
    pub async fn permitted_cause(
        &self,
        intents: &Intents,
        app: &AppId,
        cause: Cause,
    ) -> Result<Cause> {
        if !matches!(cause, Cause::Purged | Cause::Destroyed) {
            return Ok(cause);
        }
        let cx = self.term.cx;
        let recorded =
            Records::read_applied(cx.store, &ObjectKey::Tenant(app.tenant.clone())).await?;
        let owner = orphans::owner_of(cx.nomad, &app.env_id(), recorded.as_ref()).await?;
        let is_permitted = owner.is_some_and(|owner| {
            let tenant = intents.tenant(&app.tenant).map(|it| owner.ownership(it));
            intents.app(app).is_some_and(|it| owner.is_purged_by(it))
                || tenant == Some(Ownership::Ended { may_destroy_data: true })
        });
        Ok(if is_permitted { cause } else { Cause::Deleted })
    }

    pub async fn remove(&self, tenant: &TenantName, removal: &Intent) -> Result<Condition> {
        let (_alone, version) =
            (self.term.cx.tenant_cache.lock_tenant(tenant).await, removal.version);
        self.remove_environments(removal, &mut self.open(tenant, version).await?).await?;
        tombstones::delete_covered(self.term.cx.store, tenant, version).await?;
        Ok(Condition::new(Phase::Healthy, "removed"))
    }

    /// Whether Nomad already has the current tenant's namespace, so that only the record is old.
    pub(super) async fn is_outdated(
        &self,
        recorded: &TenantRecord,
        tenant: &Intent,
    ) -> Result<bool> {
        let env = EnvId { tenant: tenant.key().tenant().clone(), env: EnvName::default() };
        let owner = orphans::owner_of(self.term.cx.nomad, &env, Some(recorded)).await?;
        Ok(owner.is_some_and(|it| it.ownership(tenant) == Ownership::Current))
    }

    /// Removes the environment's orphans, and fails until a pass finds none.
    pub(super) async fn remove_orphans(
        &self,
        env: &EnvId,
        tenant: &Intent,
        recorded: Option<&TenantRecord>,
    ) -> Result<()> {
        let is_clear = Box::pin(orphans::remove_orphans(self.term, env, tenant, recorded)).await?;
        if is_clear { Ok(()) } else { Err(FINAL_CHECK) }
    }

    /// Removes all of a deleted tenant's environments. The record goes last, so a crash loses
    /// nothing.
    pub(super) async fn remove_environments(
        &self,
        intent: &Intent,
        record: &mut Entry<'_, TenantRecord>,
    ) -> Result<()> {
        let (cx, key) = (self.term.cx, intent.key());
        let tenant = key.tenant();
        if self.term.records.has_apps_of(tenant).await? {
            return Err(ReconcileError::retry("waiting for the deleted tenant's apps to stop"));
        }
        cx.tenant_cache.forget(|env| env.tenant == *tenant);
        let recorded = record.get().cloned();
        let mut environments = BTreeSet::from_iter(orphans::environments(cx, tenant).await?);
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
            outcomes.push(secrets::tear_down(self.term, &env).await);
            outcomes.push(self.remove_orphans(&env, intent, recorded.as_ref()).await);
        }
        // A real error is reported in preference to one that only says to wait.
        let errors = outcomes.into_iter().filter_map(Result::err);
        if let Some(error) = errors.min_by_key(|it| matches!(it, ReconcileError::Retry(_))) {
            return Err(error);
        }
        jobs::forget_volumes(self.term, tenant).await?;
        record.delete().await
    }
}
