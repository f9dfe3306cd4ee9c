//! What the writer keeps in memory about tenants, for its passes and its answers to the hub.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use nomadpaas_daemon::watchdog;
use nomadpaas_shared::model::Version;
use nomadpaas_shared::names::{EnvId, TenantName};
use parking_lot::Mutex;
use tokio::sync::{Mutex as AsyncMutex, OwnedMutexGuard};
use uuid::Uuid;

use super::orphans::Listing;
use crate::clients::consul::Token;
use crate::model::error::{ReconcileError, Result};

#[derive(Default)]
pub struct TenantCache {
    locks: Mutex<BTreeMap<TenantName, Arc<AsyncMutex<()>>>>,
    ready: Mutex<BTreeMap<EnvId, Provisioned>>,
    /// By name, the ids of tenants that this cluster has and that conflict with the hub's of the
    /// same name.
    conflicts: Mutex<BTreeMap<TenantName, Uuid>>,
    /// Held while the secret store is chosen.
    pub store_choice: AsyncMutex<()>,
    pub(super) listing: AsyncMutex<Listing>,
    /// The Consul session that holds the lock, while this agent is the writer.
    session: Mutex<Option<Arc<String>>>,
    /// Nomad's signing keys when Consul was last seen to trust them.
    pub trusted_keys: AsyncMutex<Option<BTreeSet<String>>>,
}

/// An environment that was last seen fully provisioned.
#[derive(Clone)]
pub(super) struct Provisioned {
    /// The version of its tenant's intent.
    pub version: Version,
    /// `None` where Consul has no ACLs.
    pub token: Option<Token>,
    pub is_stale: bool,
}

impl TenantCache {
    pub fn session(&self) -> Result<Arc<String>> {
        self.session.lock().clone().ok_or(ReconcileError::Conflict)
    }

    pub fn conflicts(&self) -> BTreeMap<TenantName, Uuid> {
        self.conflicts.lock().clone()
    }

    pub(super) fn note_conflict(&self, tenant: &TenantName, id: Uuid) {
        self.conflicts.lock().insert(tenant.clone(), id);
    }

    pub fn set_session(&self, session: Option<Arc<String>>) {
        *self.session.lock() = session;
    }

    /// Has each environment checked again before it is used, since a server may have been restored.
    pub async fn invalidate(&self) {
        *self.listing.lock().await = None;
        *self.trusted_keys.lock().await = None;
        self.ready.lock().values_mut().for_each(|ready| ready.is_stale = true);
    }

    /// Whether the jobs of a provisioned environment log in to Consul. That depends on whether
    /// Consul has ACLs and on no setting, so every writer agrees.
    pub fn has_logins(&self, env: &EnvId) -> bool {
        self.provisioned(env).is_some_and(|ready| ready.token.is_some())
    }

    /// The version of its tenant's intent for which the environment was last seen complete.
    pub fn provisioned_version(&self, env: &EnvId) -> Option<Version> {
        self.provisioned(env).map(|ready| ready.version)
    }

    /// Locks the tenant, so that only one pass or request works on it at a time.
    pub(super) async fn lock_tenant(&self, tenant: &TenantName) -> OwnedMutexGuard<()> {
        let mutex = Arc::clone(self.locks.lock().entry(tenant.clone()).or_default());
        watchdog::waiting(mutex.lock_owned()).await
    }

    pub(super) fn provisioned(&self, env: &EnvId) -> Option<Provisioned> {
        self.ready.lock().get(env).cloned()
    }

    pub(super) fn set_provisioned(&self, env: &EnvId, version: Version, token: Option<Token>) {
        self.conflicts.lock().remove(&env.tenant);
        self.ready.lock().insert(env.clone(), Provisioned { version, token, is_stale: false });
    }

    /// Drops what is known of these environments, so that each is provisioned again before use.
    pub fn forget(&self, which: impl Fn(&EnvId) -> bool) {
        self.ready.lock().retain(|env, _| !which(env));
        self.locks.lock().retain(|_, mutex| Arc::strong_count(mutex) > 1);
    }
}
