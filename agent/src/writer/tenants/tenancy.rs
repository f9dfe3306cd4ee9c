//! What the writer knows of its environments, shared by its passes and its answers to the hub.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use nomadpaas_daemon::watchdog;
use nomadpaas_shared::model::Version;
use nomadpaas_shared::names::{EnvId, TenantName};
use tokio::sync::{Mutex as Turn, OwnedMutexGuard};
use uuid::Uuid;

use super::leftovers::Survey;
use crate::clients::consul::Token;
use crate::model::error::ReconcileError;

#[derive(Default)]
pub struct Tenancy {
    turns: Mutex<BTreeMap<TenantName, Arc<Turn<()>>>>,
    ready: Mutex<BTreeMap<EnvId, Ready>>,
    /// The ids of the tenants whose environments are in the way of the hub's of the same names.
    namesakes: Mutex<BTreeMap<TenantName, Uuid>>,
    pub store_choice: Turn<()>,
    pub(super) survey: Turn<Survey>,
    /// The Consul session that holds the lock, while this agent is the writer.
    session: Mutex<Option<Arc<String>>>,
    /// Nomad's keys when Consul was last seen to admit its workloads.
    pub(super) admitted: Turn<Option<BTreeSet<String>>>,
}

/// An environment that was seen complete.
#[derive(Clone)]
pub(super) struct Ready {
    /// Of its tenant's intent.
    pub version: Version,
    /// `None` where Consul has no ACLs.
    pub token: Option<Token>,
    pub is_in_doubt: bool,
}

impl Tenancy {
    pub fn session(&self) -> Result<Arc<String>, ReconcileError> {
        lock(&self.session).clone().ok_or(ReconcileError::Conflict)
    }

    pub fn namesakes(&self) -> BTreeMap<TenantName, Uuid> {
        lock(&self.namesakes).clone()
    }

    pub(super) fn note_namesake(&self, tenant: &TenantName, id: Uuid) {
        lock(&self.namesakes).insert(tenant.clone(), id);
    }

    pub fn set_session(&self, session: Option<Arc<String>>) {
        *lock(&self.session) = session;
    }

    /// Has each environment looked at again before it is used. A server may have been restored.
    pub async fn doubt_all(&self) {
        *self.survey.lock().await = None;
        *self.admitted.lock().await = None;
        lock(&self.ready).values_mut().for_each(|ready| ready.is_in_doubt = true);
    }

    /// Whether the jobs of an environment that has been required log in to Consul. It follows from
    /// Consul and from no setting, so every writer says the same.
    pub fn has_logins(&self, env: &EnvId) -> bool {
        self.ready(env).is_some_and(|ready| ready.token.is_some())
    }

    /// The version of its tenant's intent for which the environment was last seen complete.
    pub fn made(&self, env: &EnvId) -> Option<Version> {
        self.ready(env).map(|ready| ready.version)
    }

    /// Work on one tenant is done by one party at a time.
    pub(super) async fn turn(&self, tenant: &TenantName) -> OwnedMutexGuard<()> {
        let turn = Arc::clone(lock(&self.turns).entry(tenant.clone()).or_default());
        watchdog::waiting(turn.lock_owned()).await
    }

    pub(super) fn ready(&self, env: &EnvId) -> Option<Ready> {
        lock(&self.ready).get(env).cloned()
    }

    pub(super) fn mark(&self, env: &EnvId, ready: Ready) {
        lock(&self.namesakes).remove(&env.tenant);
        lock(&self.ready).insert(env.clone(), ready);
    }

    pub(super) fn forget(&self, which: impl Fn(&EnvId) -> bool) {
        lock(&self.ready).retain(|env, _| !which(env));
        lock(&self.turns).retain(|_, turn| Arc::strong_count(turn) > 1);
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
