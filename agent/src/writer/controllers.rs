//! Starts the controllers that run while this agent is the writer.

use std::convert::Infallible;
use std::time::Duration;

use nomadpaas_daemon::watchdog;
use tokio::sync::mpsc;
use tokio::time::Instant;

use super::jobs::inventory;
use super::mesh::Mesh;
use super::reconciler::Reconciler;
use super::tenants::login;
use super::waiting::{self, WaitingIntents};
use super::{NodeViews, Term, capacity, certificates, unmanaged_hosts, work};
use crate::clients::backoff::Backoff;
use crate::clients::consul::Cursor;
use crate::store::Store;
use crate::store::cluster::{local, mirror};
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
    let (cx, records) = (term.cx, &term.records);
    let (wake, woken) = mpsc::channel(WAKE_UPS);
    let waiting = WaitingIntents::new(records, cx.settings);
    let (mesh, logins) = (Mesh::new(cx.store, cx.consul), cx.logins());
    let reconcile_objects = async {
        let reconciler = Reconciler::new(term, &mesh, views.certificates, &waiting).await;
        work::run(cx.store, views, &reconciler, woken).await
    };
    tokio::select! {
        biased;
        never = watchdog::watch("budget", waiting.expire_removals()) => never,
        never = capacity::report(cx.nomad, &cx.store.reporter) => never,
        never = inventory::report(records, cx.nomad, cx.consul, &cx.tenant_cache) => never,
        never = unmanaged_hosts::report(views.catalog, &cx.store.reporter) => never,
        never = work::follow_nomad(cx.store, cx.nomad, &cx.tenant_cache, wake) => never,
        never = reconcile_objects => never,
        never = certificates::order(records, cx.settings, views.orders) => never,
        never = watchdog::watch("logins", logins.maintain()) => never,
        never = watchdog::watch("mesh", mesh.repair()) => never,
    }
}
