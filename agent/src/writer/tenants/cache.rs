//! What the writer knows of its environments, shared by its passes and its answers to the hub.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use nomadpaas_daemon::watchdog;
use nomadpaas_shared::model::Version;
use nomadpaas_shared::names::{EnvId, TenantName};
use tokio::sync::{Mutex as AsyncMutex, OwnedMutexGuard};
use uuid::Uuid;

use super::orphans::Listing;
use crate::clients::consul::Token;
use crate::model::error::ReconcileError;
use crate::writer::Result;

#[derive(Default)]
pub struct TenantCache {
    locks: Mutex<BTreeMap<TenantName, Arc<AsyncMutex<()>>>>,
    ready: Mutex<BTreeMap<EnvId, Provisioned>>,
    /// The ids of the tenants whose environments are in the way of the hub's of the same names.
    conflicts: Mutex<BTreeMap<TenantName, Uuid>>,
    pub store_choice: AsyncMutex<()>,
    pub(super) listing: AsyncMutex<Listing>,
    /// The Consul session that holds the lock, while this agent is the writer.
    session: Mutex<Option<Arc<String>>>,
    /// Nomad's keys when Consul was last seen to admit its workloads.
    pub trusted_keys: AsyncMutex<Option<BTreeSet<String>>>,
}

/// An environment that was seen complete.
#[derive(Clone)]
pub(super) struct Provisioned {
    /// Of its tenant's intent.
    pub version: Version,
    /// `None` where Consul has no ACLs.
    pub token: Option<Token>,
    pub is_stale: bool,
}

impl TenantCache {
    pub fn session(&self) -> Result<Arc<String>> {
        lock(&self.session).clone().ok_or(ReconcileError::Conflict)
    }

    pub fn conflicts(&self) -> BTreeMap<TenantName, Uuid> {
        lock(&self.conflicts).clone()
    }

    pub(super) fn note_conflict(&self, tenant: &TenantName, id: Uuid) {
        lock(&self.conflicts).insert(tenant.clone(), id);
    }

    pub fn set_session(&self, session: Option<Arc<String>>) {
        *lock(&self.session) = session;
    }

    /// Has each environment looked at again before it is used. A server may have been restored.
    pub async fn invalidate(&self) {
        *self.listing.lock().await = None;
        *self.trusted_keys.lock().await = None;
        lock(&self.ready).values_mut().for_each(|ready| ready.is_stale = true);
    }

    /// Whether the jobs of an environment that has been required log in to Consul. It follows from
    /// Consul and from no setting, so every writer says the same.
    pub fn has_logins(&self, env: &EnvId) -> bool {
        self.provisioned(env).is_some_and(|ready| ready.token.is_some())
    }

    /// The version of its tenant's intent for which the environment was last seen complete.
    pub fn provisioned_version(&self, env: &EnvId) -> Option<Version> {
        self.provisioned(env).map(|ready| ready.version)
    }

    /// Work on one tenant is done by one party at a time.
    pub(super) async fn lock_tenant(&self, tenant: &TenantName) -> OwnedMutexGuard<()> {
        let mutex = Arc::clone(lock(&self.locks).entry(tenant.clone()).or_default());
        watchdog::waiting(mutex.lock_owned()).await
    }

    pub(super) fn provisioned(&self, env: &EnvId) -> Option<Provisioned> {
        lock(&self.ready).get(env).cloned()
    }

    pub(super) fn set_provisioned(&self, env: &EnvId, ready: Provisioned) {
        lock(&self.conflicts).remove(&env.tenant);
        lock(&self.ready).insert(env.clone(), ready);
    }

    pub(super) fn forget(&self, which: impl Fn(&EnvId) -> bool) {
        lock(&self.ready).retain(|env, _| !which(env));
        lock(&self.locks).retain(|_, mutex| Arc::strong_count(mutex) > 1);
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
