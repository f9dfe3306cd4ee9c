//! Gives each environment of each tenant a Nomad namespace and its rights in Consul, repairs them,
//! and removes them with the tenant. `Tenants::converge` is the pass over one environment:
//! [`provision`] observes and applies, and [`plan`] decides.

mod cache;
pub mod login;
mod orphans;
mod plan;
mod provision;
mod record;
mod removal;
mod teardown;
pub mod token;

use crate::model::event_kind::EventKind;
use std::collections::BTreeSet;

use cache::Provisioned;
pub use cache::TenantCache;
use nomadpaas_shared::model::intent::{Body, Intent, ObjectKey};
use nomadpaas_shared::model::status::{Condition, Phase};
use nomadpaas_shared::model::{Hash, Version};
use nomadpaas_shared::names::{EnvId, EnvName, TenantName};
pub use orphans::confirm_namespace;
use record::{Completed, TenantRecord};

use crate::model::error::ReconcileError;
use crate::model::intents::Intents;
use crate::model::owner::Ownership;
use crate::store::cluster::{Entry, binding};
use crate::writer::{Result, Term, secrets};

/// Reconciles tenants for one term.
#[derive(Clone, Copy)]
pub struct Tenants<'a> {
    term: &'a Term<'a>,
}

impl<'a> Tenants<'a> {
    /// Empties the cache, since another writer may have changed anything since this agent's last
    /// term.
    pub async fn new(term: &'a Term<'a>) -> Self {
        term.cx.tenant_cache.forget(|_| true);
        term.cx.tenant_cache.invalidate().await;
        Self { term }
    }

    /// Provisions the environment, unless the cache has it as provisioned for the tenant's current
    /// version.
    pub async fn require(&self, env: &EnvId) -> Result<()> {
        let cx = self.term.cx;
        let _alone = cx.tenant_cache.lock_tenant(&env.tenant).await;
        let version = cx.store.ledger.intents.load().tenant(&env.tenant).map(|it| it.version);
        if cx
            .tenant_cache
            .provisioned(env)
            .is_none_or(|it| it.is_stale || Some(it.version) != version)
        {
            self.provision(env).await?;
        }
        Ok(())
    }

    /// Repairs the default environment and every other that has had an app here.
    pub async fn reconcile(
        &self,
        intents: &Intents,
        tenant: &TenantName,
        version: Version,
    ) -> Result<Condition> {
        let _alone = self.term.cx.tenant_cache.lock_tenant(tenant).await;
        let (cx, record) = (self.term.cx, self.open(tenant, version).await?);
        let intent = intents.tenant(tenant).ok_or(ReconcileError::Conflict)?;
        let recorded = record.get().filter(|it| it.owner().ownership(intent) == Ownership::Current);
        let mut environments = BTreeSet::from([EnvName::default()]);
        environments
            .extend(recorded.iter().flat_map(|recorded| recorded.environments.keys().cloned()));
        let running = intents.running().filter(|(_, app, _)| app.id.tenant == *tenant);
        environments.extend(running.map(|(_, app, _)| app.id.env.clone()));

        let mut conditions = Vec::new();
        for env in environments {
            let id = EnvId { tenant: tenant.clone(), env: env.clone() };
            let provisioned = match self.provision(&id).await {
                Ok(()) => secrets::provision(self.term, &id).await,
                error => error,
            };
            conditions.push((
                env,
                provisioned.map_or_else(Into::into, |()| Condition::new(Phase::Healthy, "ready")),
            ));
        }
        let record = self.open(tenant, version).await?;
        // While the record is a deleted tenant's, its apps may still be stopping, so nothing is
        // removed yet.
        if let Some(recorded) =
            record.get().filter(|it| it.owner().ownership(intent) == Ownership::Current)
        {
            for env in orphans::environments(cx, tenant).await? {
                let id = EnvId { tenant: tenant.clone(), env: env.clone() };
                if !recorded.environments.contains_key(&env) {
                    let removed = self.remove_orphans(&id, intent, Some(recorded)).await;
                    conditions.extend(removed.err().map(|error| (env, error.into())));
                }
            }
        }
        Ok(Condition::worst(conditions).expect("there is always the default environment"))
    }

    async fn open(&self, tenant: &TenantName, version: Version) -> Result<Entry<'a, TenantRecord>> {
        self.term.records.open(&ObjectKey::Tenant(tenant.clone()), version).await
    }

    /// Reads the intent afresh, since the tenant may have been deleted while this waited for its
    /// lock.
    async fn provision(&self, env: &EnvId) -> Result<()> {
        let cx = self.term.cx;
        let intent = cx.store.ledger.intents.load().tenant(&env.tenant).cloned();
        let intent = intent.ok_or(ReconcileError::Conflict)?;
        let Body::Tenant(tenant) = &intent.body else { return Err(ReconcileError::Conflict) };
        let mut record = self.open(&env.tenant, intent.version).await?;
        // A new tenant inherits nothing from a deleted one of its name, even on a cluster that
        // missed the deletion.
        if let Some(recorded) = record.get().cloned() {
            match recorded.owner().ownership(&intent) {
                Ownership::Current => {}
                _ if self.is_outdated(&recorded, &intent).await? => record.delete().await?,
                Ownership::Ended { .. } => self.remove_environments(&intent, &mut record).await?,
                Ownership::Foreign => return Err(orphans::conflict(cx, env, recorded.owner())),
            }
        }
        self.remove_orphans(env, &intent, record.get()).await?;
        let mut recorded = if let Some(recorded) = record.get() {
            recorded.clone()
        } else {
            let marked = orphans::owner_of(cx.nomad, env, None).await?;
            orphans::check_not_deleted(marked, &intent)?;
            TenantRecord::new(marked, tenant.id, intent.version)
        };
        recorded.transfer_to(tenant.id, intent.lineage.is_some());
        let wanted = self.converge(env, &intent, recorded, &mut record).await?;
        if wanted.edition.has_acls {
            cx.logins().require().await?;
        }
        let token = wanted.edition.has_acls.then_some(wanted.token);
        cx.tenant_cache
            .set_provisioned(env, Provisioned { version: intent.version, token, is_stale: false });
        Ok(())
    }

    async fn converge(
        &self,
        env: &EnvId,
        tenant: &Intent,
        mut recorded: TenantRecord,
        record: &mut Entry<'_, TenantRecord>,
    ) -> Result<plan::Desired> {
        let cx = self.term.cx;
        let (wanted, mut seen) = provision::observe(cx, env, recorded.tenant).await?;
        let owner = orphans::owner_by(seen.namespace.as_ref(), env, Some(&recorded));
        orphans::check_not_deleted(owner, tenant)?;
        let mut marks = recorded.owner().marks();
        marks.insert(binding::ID_KEY.to_owned(), binding::id(cx.store));
        let wanted = wanted.marked(marks);
        if !recorded.environments.contains_key(&env.env)
            && let Some(obstacle) = wanted.obstacle(&seen)
        {
            return Err(ReconcileError::Terminal(obstacle));
        }
        let before = recorded.environments.entry(env.env.clone()).or_default().clone();
        if before.is_some() && cx.store.ledger.intents.load().overlay.cluster_hold().is_some() {
            return Ok(wanted);
        }
        let about = ObjectKey::Tenant(env.tenant.clone());
        let (changes, hash) = (wanted.plan(&seen), Hash::of(&wanted));
        if !changes.is_empty() {
            // This fails if Consul was restored during the pass, so no older policy is relabelled.
            record.fence(recorded.clone()).await?;
            for (step, finding) in changes {
                provision::apply(cx.nomad, cx.consul, &step).await?;
                if before.as_ref().is_some_and(|it| it.wanted == hash) {
                    let message = format!("{finding}; restored it");
                    cx.store.journal.record(EventKind::TenantDrift, Some(&about), &message).await;
                }
            }
            tracing::info!("provisioned the environment {env}");
            (_, seen) = provision::observe(cx, env, recorded.tenant).await?;
        }

        let role = seen.role.and_then(|role| role.id);
        let mut token_created = None;
        if wanted.edition.has_acls {
            token_created = cx.consul.token_created(&wanted.token.accessor_id).await?;
            if token_created < before.as_ref().and_then(|it| it.token_created) {
                record.fence(recorded.clone()).await?;
                token_created = token::replace(cx.consul, &wanted.token).await?;
                let message = format!("replaced the Consul token of {env}, which had been revoked");

                cx.store.journal.record(EventKind::TenantDrift, Some(&about), &message).await;
            }
        }
        if let Some(old) = before.and_then(|it| it.role)
            && role.as_ref().is_some_and(|new| *new != old)
        {
            provision::reassign_role(cx.consul, &old, &wanted.role.name).await?;
        }
        recorded
            .environments
            .insert(env.env.clone(), Some(Completed { wanted: hash, role, token_created }));
        record.set(recorded).await?;
        Ok(wanted)
    }
}
