//! Gives each environment of each tenant a Nomad namespace and its rights in Consul, repairs them,
//! and removes them with the tenant. [`converge`] is the pass over one environment:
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

use std::collections::BTreeSet;

pub use cache::TenantCache;
use nomadpaas_shared::model::intent::{Body, Intent, ObjectKey};
use nomadpaas_shared::model::status::{Condition, Phase};
use nomadpaas_shared::model::{Hash, Version};
use nomadpaas_shared::names::{EnvId, EnvName, TenantName};
pub use orphans::confirm_namespace;
use record::{Completed, TenantRecord};
pub use removal::{has_previous_owner, permitted_cause, remove};
use removal::{is_outdated, remove_environments};

use crate::model::error::{ReconcileError, Result};
use crate::model::event_kind::EventKind;
use crate::model::intents::Intents;
use crate::model::owner::Ownership;
use crate::store::cluster::{Entry, binding};
use crate::writer::{Term, secrets};

/// Provisions the environment, unless the cache has it as provisioned for the tenant's current
/// version.
pub async fn require(term: &Term<'_>, env: &EnvId) -> Result<()> {
    let _alone = term.tenant_cache.lock_tenant(&env.tenant).await;
    let version = term.store.intents().tenant(&env.tenant).map(|it| it.version);
    match term.tenant_cache.provisioned(env) {
        Some(ready) if !ready.is_stale && Some(ready.version) == version => Ok(()),
        _ => provision(term, env).await,
    }
}

/// Repairs the default environment and every other that has had an app here.
pub async fn reconcile(
    term: &Term<'_>,
    intents: &Intents,
    tenant: &TenantName,
    version: Version,
) -> Result<Condition> {
    let _alone = term.tenant_cache.lock_tenant(tenant).await;
    let record = TenantRecord::open(term, tenant, version).await?;
    let intent = intents.tenant(tenant).ok_or(ReconcileError::Conflict)?;
    let is_current = |it: &&TenantRecord| it.owner().ownership(intent) == Ownership::Current;
    let recorded = record.get().filter(is_current);
    let mut environments = BTreeSet::from([EnvName::default()]);
    environments.extend(recorded.iter().flat_map(|it| it.environments.keys().cloned()));
    let running = intents.running().filter(|(_, app, _)| app.id.tenant == *tenant);
    environments.extend(running.map(|(_, app, _)| app.id.env.clone()));

    let mut conditions = Vec::new();
    for env in environments {
        let id = EnvId { tenant: tenant.clone(), env: env.clone() };
        let repair = async {
            provision(term, &id).await?;
            secrets::provision(term, &id).await.map(|()| Condition::new(Phase::Healthy, "ready"))
        };
        conditions.push((env, repair.await.unwrap_or_else(Into::into)));
    }
    let record = TenantRecord::open(term, tenant, version).await?;
    // While the record is a deleted tenant's, its apps may still be stopping, so nothing is
    // removed yet.
    if let Some(recorded) = record.get().filter(is_current) {
        for env in orphans::environments(term, tenant).await? {
            let id = EnvId { tenant: tenant.clone(), env: env.clone() };
            if !recorded.environments.contains_key(&env) {
                let removed = orphans::remove(term, &id, intent, Some(recorded)).await;
                conditions.extend(removed.err().map(|error| (env, error.into())));
            }
        }
    }
    Ok(Condition::worst(conditions).expect("there is always the default environment"))
}

/// Reads the intent afresh, since the tenant may have been deleted while this waited for its
/// lock.
async fn provision(term: &Term<'_>, env: &EnvId) -> Result<()> {
    let intent = term.store.intents().tenant(&env.tenant).cloned();
    let intent = intent.ok_or(ReconcileError::Conflict)?;
    let Body::Tenant(tenant) = &intent.body else { return Err(ReconcileError::Conflict) };
    let mut record = TenantRecord::open(term, &env.tenant, intent.version).await?;
    // A new tenant inherits nothing from a deleted one of its name, even on a cluster that
    // missed the deletion.
    if let Some(recorded) = record.get().cloned() {
        match recorded.owner().ownership(&intent) {
            Ownership::Current => {}
            _ if is_outdated(term, &recorded, &intent).await? => record.delete().await?,
            Ownership::Ended { .. } => remove_environments(term, &intent, &mut record).await?,
            Ownership::Foreign => return Err(orphans::conflict(term, env, recorded.owner())),
        }
    }
    orphans::remove(term, env, &intent, record.get()).await?;
    let mut recorded = if let Some(recorded) = record.get() {
        recorded.clone()
    } else {
        let marked = orphans::owner_of(term.nomad, env, None).await?;
        orphans::check_not_deleted(marked, &intent)?;
        TenantRecord::new(marked, tenant.id, intent.version)
    };
    recorded.transfer_to(tenant.id, intent.lineage.is_some());
    let wanted = converge(term, env, &intent, recorded, &mut record).await?;
    if wanted.edition.has_acls {
        term.logins().require().await?;
    }
    let token = wanted.edition.has_acls.then_some(wanted.token);
    term.tenant_cache.set_provisioned(env, intent.version, token);
    Ok(())
}

async fn converge(
    term: &Term<'_>,
    env: &EnvId,
    tenant: &Intent,
    mut recorded: TenantRecord,
    record: &mut Entry<'_, TenantRecord>,
) -> Result<plan::Desired> {
    let (wanted, mut seen) = provision::observe(term, env, recorded.tenant).await?;
    let owner = orphans::owner_by(seen.namespace.as_ref(), env, Some(&recorded));
    orphans::check_not_deleted(owner, tenant)?;
    let mut marks = recorded.owner().to_meta();
    marks.insert(binding::ID_KEY.to_owned(), binding::id(term.store));
    let wanted = wanted.marked(marks);
    if !recorded.environments.contains_key(&env.env)
        && let Some(obstacle) = wanted.obstacle(&seen)
    {
        return Err(ReconcileError::Terminal(obstacle));
    }
    let before = recorded.environments.entry(env.env.clone()).or_default().clone();
    if before.is_some() && term.store.intents().overlay.cluster_hold().is_some() {
        return Ok(wanted);
    }
    let about = ObjectKey::Tenant(env.tenant.clone());
    let (changes, hash) = (wanted.plan(&seen), Hash::of(&wanted));
    if !changes.is_empty() {
        // This fails if Consul was restored during the pass, so no older policy is relabelled.
        record.fence(recorded.clone()).await?;
        for (step, finding) in changes {
            provision::apply(term.nomad, term.consul, &step).await?;
            if before.as_ref().is_some_and(|it| it.wanted == hash) {
                let message = format!("{finding}; restored it");
                term.store.journal.record(EventKind::TenantDrift, Some(&about), &message).await;
            }
        }
        tracing::info!("provisioned the environment {env}");
        (_, seen) = provision::observe(term, env, recorded.tenant).await?;
    }

    let role = seen.role.and_then(|role| role.id);
    let mut token_created = None;
    if wanted.edition.has_acls {
        token_created = term.consul.token_created(&wanted.token.accessor_id).await?;
        if token_created < before.as_ref().and_then(|it| it.token_created) {
            record.fence(recorded.clone()).await?;
            token_created = token::replace(term.consul, &wanted.token).await?;
            let message = format!("replaced the Consul token of {env}, which had been revoked");
            term.store.journal.record(EventKind::TenantDrift, Some(&about), &message).await;
        }
    }
    if let Some(old) = before.and_then(|it| it.role)
        && role.as_ref().is_some_and(|new| *new != old)
    {
        provision::reassign_role(term.consul, &old, &wanted.role.name).await?;
    }
    let completed = Completed { wanted: hash, role, token_created };
    recorded.environments.insert(env.env.clone(), Some(completed));
    record.set(recorded).await?;
    Ok(wanted)
}
