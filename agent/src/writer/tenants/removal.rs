//! Takes away what a deleted tenant had, and decides whether its data may go too.

use std::collections::BTreeSet;

use nomadpaas_shared::model::intent::{Cause, Intent, ObjectKey};
use nomadpaas_shared::model::status::{Condition, Phase};
use nomadpaas_shared::names::{AppId, EnvId, EnvName, TenantName};

use super::claim::Claim;
use super::{Tenants, leftovers};
use crate::model::error::ReconcileError;
use crate::model::intents::Intents;
use crate::model::owner::Standing;
use crate::store::cluster::{Entry, Records, tombstones};
use crate::writer::{jobs, secrets};

const LAST_LOOK: ReconcileError =
    ReconcileError::retry("waiting for a last look at what the deleted tenant had");

impl Tenants<'_> {
    /// Whether the cluster still has what was made for an earlier tenant of this name.
    pub async fn is_changing_hands(
        &self,
        intents: &Intents,
        tenant: &TenantName,
    ) -> Result<bool, ReconcileError> {
        let Some(intent) = intents.tenant(tenant).filter(|it| it.since.is_some()) else {
            return Ok(false);
        };
        let record = self.open(tenant, intent.version).await?;
        let Some(claim) = record.get() else { return Ok(false) };
        Ok(matches!(claim.owner().standing(intent), Standing::Ended { .. })
            && !self.is_outdated(claim, intent).await?)
    }

    /// The cause to remove an app with. Its data is destroyed only if a signed intent names the
    /// tenant that its namespace is marked for.
    pub async fn permitted(
        &self,
        intents: &Intents,
        app: &AppId,
        cause: Cause,
    ) -> Result<Cause, ReconcileError> {
        if !matches!(cause, Cause::Purged | Cause::Destroyed) {
            return Ok(cause);
        }
        let cx = self.term.cx;
        let claim = Records::peek(cx.store, &ObjectKey::Tenant(app.tenant.clone())).await?;
        let owner = leftovers::owner_of(cx, &app.env_id(), claim.as_ref()).await?;
        let is_permitted = owner.is_some_and(|owner| {
            let tenant = intents.tenant(&app.tenant).map(|it| owner.standing(it));
            intents.app(app).is_some_and(|it| owner.is_purged_by(it))
                || tenant == Some(Standing::Ended { may_destroy_data: true })
        });
        Ok(if is_permitted { cause } else { Cause::Deleted })
    }

    pub async fn remove(
        &self,
        tenant: &TenantName,
        removal: &Intent,
    ) -> Result<Condition, ReconcileError> {
        let (_alone, version) = (self.term.cx.tenancy.turn(tenant).await, removal.version);
        self.withdraw(removal, &mut self.open(tenant, version).await?).await?;
        tombstones::bury(self.term.cx.store, tenant, version).await?;
        Ok(Condition::new(Phase::Healthy, "removed"))
    }

    /// Whether Nomad already has the current tenant's namespace, so that only the record is old.
    pub(super) async fn is_outdated(
        &self,
        claim: &Claim,
        tenant: &Intent,
    ) -> Result<bool, ReconcileError> {
        let env = EnvId { tenant: tenant.key().tenant().clone(), env: EnvName::default() };
        let owner = leftovers::owner_of(self.term.cx, &env, Some(claim)).await?;
        Ok(owner.is_some_and(|it| it.standing(tenant) == Standing::Current))
    }

    /// Fails until nothing of the environment is a deleted tenant's.
    pub(super) async fn evict(
        &self,
        env: &EnvId,
        tenant: &Intent,
        claim: Option<&Claim>,
    ) -> Result<(), ReconcileError> {
        let is_clear = Box::pin(leftovers::evict(self.term, env, tenant, claim)).await?;
        if is_clear { Ok(()) } else { Err(LAST_LOOK) }
    }

    /// The record goes last, so a crash loses nothing.
    pub(super) async fn withdraw(
        &self,
        intent: &Intent,
        record: &mut Entry<'_, Claim>,
    ) -> Result<(), ReconcileError> {
        let (cx, key) = (self.term.cx, intent.key());
        let tenant = key.tenant();
        if self.term.records.has_apps_of(tenant).await? {
            return Err(ReconcileError::retry("waiting for the deleted tenant's apps to stop"));
        }
        cx.tenancy.forget(|env| env.tenant == *tenant);
        let claim = record.get().cloned();
        let mut environments = BTreeSet::from_iter(leftovers::environments(cx, tenant).await?);
        if let Some(claim) = &claim {
            // A writer that was replaced must not take apart what the name's next owner has.
            record.fence(claim.clone()).await?;
            environments.extend(claim.environments.keys().cloned());
        }
        let mut outcomes = Vec::new();
        for env in environments {
            let env = EnvId { tenant: tenant.clone(), env };
            // A sealed Vault must not keep the tenant's rights in Consul alive.
            outcomes.push(secrets::dismantle(self.term, &env).await);
            outcomes.push(self.evict(&env, intent, claim.as_ref()).await);
        }
        // A fault says more than the wait for a second look.
        let errors = outcomes.into_iter().filter_map(Result::err);
        if let Some(error) = errors.min_by_key(|it| matches!(it, ReconcileError::Retry(_))) {
            return Err(error);
        }
        jobs::forget_volumes(self.term, tenant).await?;
        record.delete().await
    }
}
