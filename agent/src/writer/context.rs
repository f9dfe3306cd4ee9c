//! What the writer's reconcilers are given.

use nomadpaas_daemon::snapshot::Snapshot;
use tokio::sync::Mutex;

use super::jobs::{FailingChecks, PendingReservations};
use super::tenants::TenantCache;
use super::tenants::login::Logins;
use crate::clients::{Clients, Consul, Nomad, Vault};
use crate::model::catalog::Catalog;
use crate::model::certificates::Certificates;
use crate::model::certificates::orders::CertificateOrders;
use crate::model::settings::LiveSettings;
use crate::store::Store;
use crate::store::cluster::Records;

/// The store, the clients and the in-memory state that reconcilers and the hub's requests share. It
/// outlives a [`Term`]. A function that needs only one or two of its fields takes those.
pub struct Context<'a> {
    pub store: &'a Store,
    pub settings: &'a Snapshot<LiveSettings>,
    pub nomad: &'a Nomad,
    pub consul: &'a Consul,
    pub vault: Option<&'a Vault>,
    pub tenant_cache: TenantCache,
    /// The writer reconciles several apps at once. They choose their volumes' nodes one at a time,
    /// under this lock, so that each counts the capacity that the others are about to use.
    pub reservations: Mutex<PendingReservations>,
    pub failing_checks: FailingChecks,
}

impl<'a> Context<'a> {
    pub fn new(
        store: &'a Store,
        settings: &'a Snapshot<LiveSettings>,
        (nomad, consul, vault): &'a Clients,
    ) -> Self {
        Self {
            store,
            settings,
            nomad,
            consul,
            vault: vault.as_ref(),
            tenant_cache: TenantCache::default(),
            reservations: Mutex::default(),
            failing_checks: FailingChecks::default(),
        }
    }

    pub fn logins(&self) -> Logins<'_> {
        let Self { store, nomad, consul, .. } = *self;
        Logins { store, nomad, consul, trusted_keys: &self.tenant_cache.trusted_keys }
    }
}

/// One unbroken period in which this agent holds the writer's lock. A function that records a
/// change takes this, and its writes fail once another agent has the lock. It derefs to the
/// [`Context`].
#[derive(derive_more::Deref)]
pub struct Term<'a> {
    #[deref(forward)]
    cx: &'a Context<'a>,
    pub records: Records<'a>,
}

impl<'a> Term<'a> {
    /// `session` is the Consul session that holds the lock.
    pub fn new(cx: &'a Context<'a>, session: &'a str) -> Self {
        Self { cx, records: Records { store: cx.store, session } }
    }
}

/// What the node's controllers keep current, and the writer reads.
pub struct NodeViews<'a> {
    pub catalog: &'a Snapshot<Option<Catalog>>,
    pub certificates: &'a Snapshot<Certificates>,
    pub orders: &'a Snapshot<Option<CertificateOrders>>,
}
