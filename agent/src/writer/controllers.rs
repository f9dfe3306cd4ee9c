//! Starts the controllers that run while this agent is the writer.

use std::convert::Infallible;
use std::time::Duration;

use nomadpaas_daemon::watchdog;
use tokio::sync::mpsc;
use tokio::time::Instant;

use super::app::Apps;
use super::jobs::{LostTokens, inventory};
use super::mesh::Mesh;
use super::reconciler::Reconciler;
use super::tenants::login;
use super::waiting::{self, WaitingIntents};
use super::{NodeViews, Term, capacity, certificates, unmanaged_hosts, work};
use crate::clients::backoff::Backoff;
use crate::clients::consul::Cursor;
use crate::store::Store;
use crate::store::cluster::{cutoff, local, mirror};
use crate::store::status::HOLD;

/// The keys under which these controllers report problems. Each is cleared when a term ends.
pub const PROBLEM_KEYS: [&str; 5] =
    [work::EVENTS, HOLD, waiting::BUDGET, certificates::ORDERS, login::PART];

/// Wake-ups waiting to be queued. Queueing one takes no time, so this is only ever briefly full.
const WAKE_UPS: usize = 256;

/// Reads from Consul the intents and local decisions that the last writer may have acted on and
/// this agent lacks. Returns false if that still fails after `timeout`, as on a full disk.
pub async fn catch_up(store: &Store, timeout: Duration) -> bool {
    let pull = async || {
        local::pull(store, &mut Cursor::default()).await?;
        mirror::pull(store, &mut Cursor::default()).await
    };
    let (mut backoff, started) = (Backoff::local(), Instant::now());
    while store.reporter.report("mirror", pull().await).is_none() {
        if started.elapsed() >= timeout {
            return false;
        }
        backoff.pause().await;
    }
    true
}

/// Runs every controller. The agent must have [caught up](catch_up) since it got the lock.
pub async fn serve(term: &Term<'_>, views: &NodeViews<'_>) -> Infallible {
    let records = &term.records;
    let (wake, woken) = mpsc::channel(WAKE_UPS);
    let waiting = WaitingIntents::new(records, term.settings);
    let (mesh, logins) = (Mesh::new(term.store, term.consul), term.logins());
    let reconcile_objects = async {
        // Another writer may have changed anything since this agent's last term.
        term.tenant_cache.forget(|_| true);
        term.tenant_cache.invalidate().await;
        let (certificates, lost_tokens) = (views.certificates, LostTokens::default());
        let apps = Apps { term, mesh: &mesh, certificates, lost_tokens };
        work::run(term.store, views, &Reconciler { waiting: &waiting, apps }, woken).await
    };
    tokio::select! {
        biased;
        never = watchdog::watch("budget", waiting.expire_removals()) => never,
        never = capacity::report(term.nomad, &term.store.reporter) => never,
        never = inventory::report(records, term.nomad, term.consul, &term.tenant_cache) => never,
        never = unmanaged_hosts::report(views.catalog, &term.store.reporter) => never,
        never = work::follow_nomad(term.store, term.nomad, &term.tenant_cache, wake) => never,
        never = reconcile_objects => never,
        never = certificates::order(records, term.settings, views.orders) => never,
        never = watchdog::watch("logins", logins.maintain()) => never,
        never = watchdog::watch("mesh", mesh.repair()) => never,
        never = cutoff::advance(records, term.settings) => never,
    }
}
