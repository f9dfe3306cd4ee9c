//! One spell as the writer: passes over each object, woken by events and backed by a timer.

use std::convert::Infallible;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use nomadpaas_daemon::snapshot::Snapshot;
use nomadpaas_daemon::watchdog;
use nomadpaas_shared::model::intent::{Body, ObjectKey};
use nomadpaas_shared::model::status::{Condition, Phase, Status, Subject};
use nomadpaas_shared::names::{AppId, SecretId, SecretPath};
use nomadpaas_shared::translate;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use super::app;
use super::mesh::Mesh;
use super::queue::Queue;
use super::waiting::WaitingIntents;
use crate::clients::backoff::Backoff;
use crate::clients::consul::Cursor;
use crate::model::catalog::Catalog;
use crate::model::certificates::Certificates;
use crate::model::certificates::orders::CertificateOrders;
use crate::model::error::{ApiError, ReconcileError};
use crate::model::intents::{DesiredState, Intents};
use crate::store::Store;
use crate::store::cluster::{local, mirror};
use crate::store::status::HOLD;
use crate::writer::tenants::Tenants;
use crate::writer::{Context, Term, jobs, mesh, secrets};

pub const EVENTS: &str = "events";

/// Nomad allows one address 100 connections, and this node's other programs need some too.
const PARALLEL_PASSES: usize = 8;

/// How soon an object that is on its way somewhere is looked at again.
const UNSETTLED: Duration = Duration::from_secs(2);

/// How soon any other is. This finds what no event announces, such as a deleted policy.
const SETTLED: Duration = Duration::from_secs(30);

/// One change in Nomad is a burst of events, which this turns into one pass.
const EVENT_BURST: Duration = Duration::from_millis(100);

/// Wake-ups waiting to be queued. Queueing one takes no time, so this is only ever briefly full.
const WAKE_UPS: usize = 256;

/// What the node's controllers keep current, and the writer reads.
pub struct NodeViews<'a> {
    pub catalog: &'a Snapshot<Option<Catalog>>,
    pub certificates: &'a Snapshot<Certificates>,
    pub orders: &'a Snapshot<Option<CertificateOrders>>,
}

/// Takes in the intents and rulings that the last writer may have gone by, and this ledger lacks.
/// False if that still fails after `patience`, as it does on a full disk.
pub async fn catch_up(store: &Store, patience: Duration) -> bool {
    let pull = async || {
        local::pull(store, &mut Cursor::default()).await?;
        mirror::pull(store, &mut Cursor::default()).await
    };
    let (mut backoff, started) = (Backoff::local(), Instant::now());
    while store.reporter.report("mirror", pull().await).is_none() {
        if started.elapsed() >= patience {
            return false;
        }
        backoff.pause().await;
    }
    true
}

/// Only for an agent that has [caught up](catch_up) since it got the lock.
pub async fn serve(term: &Term<'_>, views: &NodeViews<'_>) -> Infallible {
    let cx = term.cx;
    let (wake, woken) = mpsc::channel(WAKE_UPS);
    let (waiting, mesh) =
        (WaitingIntents::new(&term.records, cx.settings), Mesh::new(cx.store, cx.consul));
    tokio::select! {
        biased;
        never = watchdog::watch("budget", waiting.expire_removals()) => never,
        never = crate::writer::capacity::report(cx.nomad, &cx.store.reporter) => never,
        never = jobs::inventory::report(term) => never,
        never = super::unmanaged_hosts::report(views.catalog, &cx.store.reporter) => never,
        never = follow_nomad(cx, wake) => never,
        never = work(term, views, &mesh, &waiting, woken) => never,
        never = super::certificates::order(&term.records, cx.settings, views.orders) => never,
        never = watchdog::watch("logins", crate::writer::tenants::login::maintain(cx)) => never,
        never = watchdog::watch("mesh", mesh.repair()) => never,
    }
}

async fn work(
    term: &Term<'_>,
    views: &NodeViews<'_>,
    mesh: &Mesh<'_>,
    waiting: &WaitingIntents<'_>,
    mut woken: mpsc::Receiver<ObjectKey>,
) -> Infallible {
    let (cx, tenants) = (term.cx, Tenants::new(term).await);
    let (mut new_intents, mut new_catalog) =
        (cx.store.ledger.intents.follow(), views.catalog.follow());
    let (mut intents, mut catalog) = (cx.store.ledger.intents.load(), views.catalog.load());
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
        cx.store
            .reporter
            .report(HOLD, hold.map_or(Ok(()), |it| Err(format!("the cluster is held {it}"))));
        let due = queue.next_due().filter(|_| passes.len() < PARALLEL_PASSES);
        tokio::select! {
            biased;
            () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => {
                passes.extend(queue.take().map(|key| watchdog::watch("writer", pass(term, &tenants, (mesh, views.certificates), waiting, key))));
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

/// An app's fate depends on its tenant, so a tenant's change counts for its apps too. A removal
/// that waits may have waited for any of the changes. A secret's change counts for its readers.
fn changed_intents(old: &Intents, new: &Intents) -> Vec<ObjectKey> {
    let ruled = |app| old.overlay.serial(app) != new.overlay.serial(app);
    let differs = |key: &ObjectKey| {
        old.version(key) != new.version(key)
            || old.version_in_effect(key) != new.version_in_effect(key)
    };
    let keys = new.keys();
    let changed = keys.iter().filter(|key| {
        let is_own = match key {
            ObjectKey::App(id) => ruled(Some(id)),
            _ => new.waiting.contains_key(key),
        };
        is_own || ruled(None) || differs(key) || differs(&ObjectKey::Tenant(key.tenant().clone()))
    });
    let mut changed: Vec<_> = changed.cloned().collect();
    let secrets = changed.iter().filter_map(|key| match key {
        ObjectKey::Secret(id) => Some(id.clone()),
        _ => None,
    });
    changed.extend(jobs::readers(new, &secrets.collect()));
    changed
}

/// The apps that are bound to `key`, if it is a claim. Its pass may have changed their secret.
fn bound_apps(intents: &Intents, key: &ObjectKey) -> Vec<ObjectKey> {
    let ObjectKey::App(id) = key else { return Vec::new() };
    let DesiredState::Run(app, _) = intents.desired_state(id).1 else { return Vec::new() };
    if app.components.iter().all(|component| component.claim().is_none()) {
        return Vec::new();
    }
    let secret = SecretId { env: id.env_id(), path: SecretPath::of_connection(&id.name) };
    jobs::readers(intents, &[secret].into())
}

fn changed_backends(intents: &Intents, old: &Catalog, new: &Catalog) -> Vec<ObjectKey> {
    let apps = intents.running().map(|(_, app, _)| app).filter(|app| {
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
    let apps = intents.running().map(|(_, app, _)| app);
    let apps = apps.filter(|app| old.condition(app) != new.condition(app));
    apps.map(|app| ObjectKey::App(app.id.clone())).collect()
}

/// Reconciles one object, and says how soon to do so again.
async fn pass(
    term: &Term<'_>,
    tenants: &Tenants<'_>,
    others: (&Mesh<'_>, &Snapshot<Certificates>),
    waiting: &WaitingIntents<'_>,
    key: ObjectKey,
) -> (ObjectKey, Option<Duration>) {
    let cx = term.cx;
    let kept_out = waiting.review(&key).await;
    let intents = cx.store.ledger.intents.load();
    let version = match &key {
        ObjectKey::App(id) => Some(intents.desired_state(id).0),
        _ => intents.version_in_effect(&key),
    };
    let mut status = reconcile(term, tenants, others, &intents, &key)
        .await
        .unwrap_or_else(|error| version.map(|version| Status::new(version, error.into())));

    let phase = status.as_ref().map(|status| status.condition.phase);
    let again = pace(&intents, &key, phase, kept_out.as_ref().map(|(_, why)| why.phase));

    if let (ObjectKey::App(id), Some(status)) = (&key, &mut status) {
        app::annotate(&intents, id, status);
    }
    if let Some((version, condition)) = kept_out {
        let status = status.get_or_insert_with(|| Status::new(version, condition.clone()));
        (status.version, status.condition) = (version, condition);
    }
    match status {
        Some(status) => {
            let Condition { phase, message } = status.condition.clone();
            if cx.store.reporter.set_status(Subject::Object(key.clone()), status) {
                tracing::info!(%key, %phase, "{message}");
            }
        }
        None => cx.store.reporter.remove_status(&Subject::Object(key.clone())),
    }
    (key, again)
}

/// How soon to look again, given the phase of what is in effect and that of what waits.
fn pace(
    intents: &Intents,
    key: &ObjectKey,
    in_effect: Option<Phase>,
    waiting: Option<Phase>,
) -> Option<Duration> {
    let (hold, replacement) = match key {
        ObjectKey::App(id) => (intents.overlay.hold_on(id), intents.replacement(id)),
        _ => (intents.overlay.cluster_hold(), None),
    };
    let is_removal =
        intents.in_effect.get(key).is_some_and(|it| matches!(it.body, Body::Removal(_)));
    match (in_effect, waiting) {
        _ if hold.is_some() => Some(SETTLED),
        (_, Some(Phase::Progressing | Phase::Unknown)) => Some(UNSETTLED),
        (None, None) => None,
        (Some(Phase::Healthy), None) if is_removal && replacement.is_none() => None,
        (None | Some(Phase::Healthy | Phase::RolledBack | Phase::Failed), _) => Some(SETTLED),
        _ => Some(UNSETTLED),
    }
}

/// Carries out what is in effect for the object; `None` if nothing is.
async fn reconcile(
    term: &Term<'_>,
    tenants: &Tenants<'_>,
    others: (&Mesh<'_>, &Snapshot<Certificates>),
    intents: &Intents,
    key: &ObjectKey,
) -> Result<Option<Status>, ReconcileError> {
    if let ObjectKey::App(id) = key {
        return app::reconcile(term, tenants, others, intents, id).await;
    }
    let Some(intent) = intents.in_effect.get(key) else { return Ok(None) };
    mirror::publish(term.cx.store, intent).await?;
    let version = intent.version;
    if let Some(hold) = intents.overlay.cluster_hold() {
        let condition = Condition::new(Phase::Pending, format!("the cluster is held {hold}"));
        return Ok(Some(Status::new(version, condition)));
    }
    let condition = match (key, &intent.body) {
        (ObjectKey::Tenant(name), Body::Tenant(_)) => {
            tenants.reconcile(intents, name, version).await?
        }
        (ObjectKey::Tenant(name), _) => tenants.remove(name, intent).await?,
        (ObjectKey::Secret(id), _) => {
            secrets::reconcile(term, tenants, intents, id, intent).await?
        }
        _ => Condition::new(Phase::Healthy, "shared with the cluster"),
    };
    Ok(Some(Status::new(version, condition)))
}

/// Events only say where to look, so one that is lost costs time and nothing else.
async fn follow_nomad(cx: &Context<'_>, wake: mpsc::Sender<ObjectKey>) -> Infallible {
    let mut backoff = Backoff::local();
    loop {
        let follow = async {
            let mut events = cx.nomad.events().await?;
            cx.store.reporter.clear(EVENTS);
            backoff.reset();
            let mut keys: Vec<_> = cx.store.ledger.intents.load().keys().into_iter().collect();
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
        cx.store.reporter.report(EVENTS, ended);
        // A restore of Nomad ends the stream.
        cx.tenant_cache.invalidate().await;
        backoff.pause().await;
    }
}
