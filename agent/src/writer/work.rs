//! The work queue: which object is reconciled when, and what wakes it.
//!
//! A new intent, a Nomad event, or a change in the catalog or the certificates queues the objects
//! that it affects. Each pass also asks to be run again later, which makes up for a lost event.

mod queue;

use std::convert::Infallible;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use nomadpaas_daemon::watchdog;
use nomadpaas_shared::model::intent::ObjectKey;
use nomadpaas_shared::names::{AppId, SecretId, SecretPath};
use nomadpaas_shared::translate;
use queue::Queue;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use super::reconciler::Reconciler;
use super::tenants::TenantCache;
use super::{NodeViews, jobs, mesh};
use crate::clients::Nomad;
use crate::clients::backoff::Backoff;
use crate::model::catalog::Catalog;
use crate::model::certificates::Certificates;
use crate::model::error::ApiError;
use crate::model::intents::{ClaimApp, DesiredState, Intents};
use crate::store::Store;
use crate::store::status::HOLD;

pub const EVENTS: &str = "events";

/// Nomad allows one address 100 connections, and this node's other programs need some too.
const PARALLEL_PASSES: usize = 8;

/// One change in Nomad is a burst of events, which this turns into one pass.
const EVENT_BURST: Duration = Duration::from_millis(100);

/// Reconciles each object when it is due, several at a time. `woken` is fed by [`follow_nomad`].
pub async fn run(
    store: &Store,
    views: &NodeViews<'_>,
    reconciler: &Reconciler<'_, '_>,
    mut woken: mpsc::Receiver<ObjectKey>,
) -> Infallible {
    let (mut new_intents, mut new_catalog) =
        (store.ledger.intents.follow(), views.catalog.follow());
    let (mut intents, mut catalog) = (store.intents(), views.catalog.load());
    let (mut new_certificates, mut certificates) =
        (views.certificates.follow(), views.certificates.load());
    let (mut queue, mut passes) = (Queue::default(), FuturesUnordered::new());
    let wake_all = |queue: &mut Queue, keys: Vec<ObjectKey>| {
        let now = Instant::now();
        for key in keys {
            queue.schedule(key, now);
        }
    };
    wake_all(&mut queue, intents.keys().into_iter().collect());
    loop {
        let hold = intents.overlay.cluster_hold();
        let outcome = hold.map_or(Ok(()), |it| {
            Err(format!(
                "the cluster is held {it}; to end the hold, run `nomadpaas-agent release \
                 --cluster` on a node"
            ))
        });
        store.reporter.report(HOLD, outcome);
        let due = queue.next_due().filter(|_| passes.len() < PARALLEL_PASSES);
        tokio::select! {
            biased;
            () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => {
                passes.extend(queue.take().map(|key| watchdog::watch("writer", reconciler.pass(key))));
            }
            Some((key, again)) = passes.next() => {
                queue.done(&key);
                wake_all(&mut queue, bound_apps(&intents, &key));
                if let Some(pause) = again {
                    queue.schedule(key, Instant::now() + pause);
                }
            }
            Some(key) = woken.recv() => queue.schedule(key, Instant::now() + EVENT_BURST),
            next = new_intents.next() => {
                wake_all(&mut queue, changed_intents(&intents, &next));
                wake_all(&mut queue, mesh::changed_grantees(&intents, &next));
                intents = next;
            }
            next = new_catalog.next() => {
                if let (Some(old), Some(new)) = (&*catalog, &*next) {
                    wake_all(&mut queue, changed_backends(&intents, old, new));
                }
                catalog = next;
            }
            next = new_certificates.next() => {
                wake_all(&mut queue, changed_certificates(&intents, &certificates, &next));
                certificates = next;
            }
        }
    }
}

/// The objects to reconcile after a change of intents or local decisions. A tenant's change affects
/// all of its objects, and a secret's affects the apps that read it. A waiting removal is always
/// included, since any change may be what it waited for.
fn changed_intents(old: &Intents, new: &Intents) -> Vec<ObjectKey> {
    let decided = |app| old.overlay.serial(app) != new.overlay.serial(app);
    let differs = |key: &ObjectKey| {
        old.version(key) != new.version(key)
            || old.version_in_effect(key) != new.version_in_effect(key)
    };
    let keys = new.keys();
    let changed = keys.iter().filter(|key| {
        let is_own = match key {
            ObjectKey::App(id) => decided(Some(id)),
            _ => new.waiting.contains_key(*key),
        };
        is_own || decided(None) || differs(key) || differs(&ObjectKey::Tenant(key.tenant().clone()))
    });
    let mut changed: Vec<_> = changed.cloned().collect();
    let secrets = changed.iter().filter_map(|key| match key {
        ObjectKey::Secret(id) => Some(id.clone()),
        _ => None,
    });
    changed.extend(jobs::readers(new, &secrets.collect()));
    changed
}

/// If `key` is a claim, the apps that read its connection secret, which its pass may have changed.
fn bound_apps(intents: &Intents, key: &ObjectKey) -> Vec<ObjectKey> {
    let ObjectKey::App(id) = key else { return Vec::new() };
    let DesiredState::Run(app, _) = intents.desired_state(id).1 else { return Vec::new() };
    if ClaimApp::of(app).is_none() {
        return Vec::new();
    }
    let secret = SecretId { env: id.env_id(), path: SecretPath::of_connection(&id.name) };
    jobs::readers(intents, &[secret].into())
}

/// The apps whose services have changed in Consul's catalog.
fn changed_backends(intents: &Intents, old: &Catalog, new: &Catalog) -> Vec<ObjectKey> {
    let apps = intents.running_apps().filter(|app| {
        let mut services = app.components.iter().flat_map(|it| translate::services(&app.id, it));
        services
            .any(|service| old.services.get(service.as_str()) != new.services.get(service.as_str()))
    });
    apps.map(|app| ObjectKey::App(app.id.clone())).collect()
}

fn changed_certificates(
    intents: &Intents,
    old: &Certificates,
    new: &Certificates,
) -> Vec<ObjectKey> {
    let apps = intents.running_apps();
    let apps = apps.filter(|app| old.condition(app) != new.condition(app));
    apps.map(|app| ObjectKey::App(app.id.clone())).collect()
}

/// Wakes the apps that Nomad's events are about, and every object after a reconnect. An event
/// carries no state, so losing one only delays a pass.
pub async fn follow_nomad(
    store: &Store,
    nomad: &Nomad,
    tenants: &TenantCache,
    wake: mpsc::Sender<ObjectKey>,
) -> Infallible {
    let mut backoff = Backoff::local();
    loop {
        let follow = async {
            let mut events = nomad.events().await?;
            store.reporter.clear(EVENTS);
            backoff.reset();
            let mut keys: Vec<_> = store.intents().keys().into_iter().collect();
            loop {
                for key in keys {
                    let _ = wake.send(key).await;
                }
                let batch = events.next().await?;
                let jobs = batch.iter().flat_map(|it| it.keys().map(|job| (&it.namespace, job)));
                let apps = jobs.filter_map(|(namespace, job)| {
                    AppId::of_job(namespace, job).or_else(|| AppId::of_run_job(namespace, job))
                });
                keys = apps.map(ObjectKey::App).collect();
            }
        };
        let ended: Result<Infallible, ApiError> = follow.await;
        store.reporter.report(EVENTS, ended);
        // The stream may have ended because Nomad was restored, so nothing cached can be trusted.
        tenants.invalidate().await;
        backoff.pause().await;
    }
}
