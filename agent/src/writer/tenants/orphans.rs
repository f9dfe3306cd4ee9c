//! Finds and removes orphans: what a deleted tenant still has in Nomad and Consul.
//!
//! A restored snapshot can bring these back long after their record was deleted, so they are found
//! by the owner's id in their metadata or description.

use std::collections::BTreeSet;
use std::time::Duration;

use nomadpaas_daemon::watchdog;
use nomadpaas_shared::model::intent::{Body, Intent, ObjectKey};
use nomadpaas_shared::names::{EnvId, EnvName, TenantName};
use tokio::time::Instant;
use uuid::Uuid;

use super::teardown::{self, Scope};
use super::{TenantRecord, plan};
use crate::clients::Nomad;
use crate::clients::nomad::Namespace;
use crate::model::error::{ReconcileError, Result};
use crate::model::owner::{self, Owner, Ownership};
use crate::store::Store;
use crate::store::cluster::Records;
use crate::writer::jobs::inventory;
use crate::writer::{Context, Term};

/// One listing serves the passes over all tenants, which come this far apart.
const FRESH: Duration = Duration::from_secs(30);

/// The environments that either server has something of, and when they were listed.
pub type Listing = Option<(Instant, BTreeSet<EnvId>)>;

/// The environments under the tenant's name, whichever tenant they were made for.
pub async fn environments(cx: &Context<'_>, name: &TenantName) -> Result<Vec<EnvName>> {
    let mut listing = watchdog::waiting(cx.tenant_cache.listing.lock()).await;
    if listing.as_ref().is_none_or(|(listed, _)| listed.elapsed() >= FRESH) {
        let namespaces = cx.nomad.namespaces().await?.into_iter();
        let ours = namespaces.filter(|it| owner::is_tenant_namespace(&it.name, &it.meta));
        let mut names: Vec<_> = ours.map(|it| it.name).collect();
        if cx.consul.has_acls().await? {
            let policies = cx.consul.policies().await?.into_iter();
            let ours = policies.filter(|it| plan::made_for(&it.description).is_some());
            names.extend(ours.map(|it| it.name));
        }
        let found = names.iter().filter_map(|name| EnvId::of_namespace(name));
        *listing = Some((Instant::now(), found.collect()));
    }
    let all = listing.iter().flat_map(|(_, found)| found);
    Ok(all.filter(|it| it.tenant == *name).map(|it| it.env.clone()).collect())
}

/// The owner in the metadata of the environment's namespace, or else the one in the tenant's
/// record.
pub async fn owner_of(
    nomad: &Nomad,
    env: &EnvId,
    recorded: Option<&TenantRecord>,
) -> Result<Option<Owner>> {
    let namespace = nomad.namespace(env.namespace().as_str()).await?;
    Ok(owner_by(namespace.as_ref(), env, recorded))
}

/// [`owner_of`], for a caller that has not read the tenant's record.
pub async fn read_owner(store: &Store, nomad: &Nomad, env: &EnvId) -> Result<Option<Owner>> {
    let recorded = Records::read_applied(store, &ObjectKey::Tenant(env.tenant.clone())).await?;
    owner_of(nomad, env, recorded.as_ref()).await
}

/// [`owner_of`], for a namespace that has been read already.
pub fn owner_by(
    namespace: Option<&Namespace>,
    env: &EnvId,
    recorded: Option<&TenantRecord>,
) -> Option<Owner> {
    let from_record =
        recorded.filter(|it| it.environments.contains_key(&env.env)).map(TenantRecord::owner);
    match namespace.and_then(|it| Owner::of(&it.meta)) {
        // Release 0.1.0 put only the tenant's original id on a namespace, so the record knows more.
        Some(marked) if marked.made.is_none() => {
            from_record.filter(|it| it.made_for == marked.made_for).or(Some(marked))
        }
        marked => marked.or(from_record),
    }
}

/// Fails if `owner` is a deleted tenant. Nomad can be restored in the middle of a pass, so this is
/// checked again just before a namespace is labelled or data is attached in it.
pub fn check_not_deleted(owner: Option<Owner>, tenant: &Intent) -> Result<()> {
    match owner.map(|it| it.ownership(tenant)) {
        Some(Ownership::Ended { .. }) => {
            Err(ReconcileError::retry("waiting for a deleted tenant's namespace to be removed"))
        }
        _ => Ok(()),
    }
}

/// [`check_not_deleted`], for the environment's namespace as Nomad has it now.
pub async fn confirm_namespace(store: &Store, nomad: &Nomad, env: &EnvId) -> Result<()> {
    let owner = read_owner(store, nomad, env).await?;
    let intents = store.intents();
    check_not_deleted(owner, intents.tenant(&env.tenant).ok_or(ReconcileError::Conflict)?)
}

/// Removes whatever of the environment belonged to a deleted tenant, and fails until a pass finds
/// nothing. `tenant` is the intent in effect for its name.
pub async fn remove(
    term: &Term<'_>,
    env: &EnvId,
    tenant: &Intent,
    recorded: Option<&TenantRecord>,
) -> Result<()> {
    let owner = owner_of(term.nomad, env, recorded).await?;
    if let Some(owner) = owner.filter(|it| it.ownership(tenant) == Ownership::Foreign) {
        return Err(conflict(term, env, owner));
    }
    let current = current_ids(tenant, owner.into_iter().chain(recorded.map(TenantRecord::owner)));
    // If no tenant of this name was ever deleted, a policy with another id is another hub's, and
    // stays.
    let has_predecessor = tenant.since.is_some() || current.is_empty();
    let mut described = Vec::new();
    if has_predecessor && term.consul.has_acls().await? {
        // A write that was on its way during a restore may have deleted or relabelled the policy or
        // the role. So both are read, and a deleted tenant's id on either one counts.
        let name = env.namespace();
        let (policy, role) =
            tokio::try_join!(term.consul.policy(name.as_str()), term.consul.role(name.as_str()))?;
        let labels = [policy.map(|it| it.description), role.map(|it| it.description)];
        described.extend(labels.iter().flatten().filter_map(|it| plan::made_for(it)));
    }
    let scope = scope(tenant, owner, &current, &described);
    if !scope.nomad && scope.consul.is_none() {
        return Ok(());
    }
    if term.store.intents().overlay.cluster_hold().is_some() {
        return Err(ReconcileError::retry(
            "waiting for the hold to end before removing what a deleted tenant left on this \
             cluster",
        ));
    }
    Box::pin(teardown::tear_down(term, env, scope)).await
}

/// The ids that the tenant's own objects may bear. There are several after a merge.
fn current_ids(tenant: &Intent, owners: impl Iterator<Item = Owner>) -> Vec<Uuid> {
    let id = if let Body::Tenant(it) = &tenant.body { Some(it.id) } else { None };
    let owners = owners.filter(|it| it.ownership(tenant) == Ownership::Current);
    owners.map(|it| it.made_for).chain(id).collect()
}

/// What to remove, given the namespace's `owner` and the ids that Consul's policy and role bear.
fn scope(tenant: &Intent, owner: Option<Owner>, current: &[Uuid], described: &[Uuid]) -> Scope {
    let (ended, may_destroy_data) = match owner.map(|it| (it.made_for, it.ownership(tenant))) {
        Some((id, Ownership::Ended { may_destroy_data })) => (Some(id), may_destroy_data),
        _ => (None, false),
    };
    let consul = match described.iter().copied().min_by_key(|id| current.contains(id)) {
        Some(id) if current.contains(&id) && Some(id) != ended => None,
        described => described.or(ended),
    };
    Scope { nomad: ended.is_some(), consul, may_destroy_data }
}

/// The error for a name that two tenants have. It is also reported to the hub, where an admin can
/// merge them.
pub fn conflict(cx: &Context<'_>, env: &EnvId, owner: Owner) -> ReconcileError {
    cx.tenant_cache.note_conflict(&env.tenant, owner.id);
    inventory::refresh(cx);
    ReconcileError::Terminal(format!(
        "this cluster has another tenant of that name, with the id {}; if both are the same team, \
         run `nomadpaas tenant merge NAME`",
        owner.id
    ))
}
