//! The writer: what one agent does for its whole cluster. The agents compete for a lock in Consul,
//! and its holder turns intents into namespaces, secrets, intentions, jobs and certificates. It may
//! use `store`, `clients` and `model`, and never `link` or `node`.
//!
//! Start with [`controllers::serve`], which lists what runs while the lock is held. A new
//! controller is a module here and a line there, and any key that it reports a problem under goes
//! in [`controllers::PROBLEM_KEYS`]. Before it changes anything, it must ask `Overlay` whether the
//! cluster or the app is on hold. A deploy goes from [`work`] to [`reconciler`], [`app`] and
//! [`jobs`]. This file only competes for the lock.

mod app;
mod capacity;
mod certificates;
mod context;
mod controllers;
mod instances;
mod jobs;
mod mesh;
mod reconciler;
pub mod requests;
mod resources;
pub mod secrets;
pub mod tenants;
mod unmanaged_hosts;
mod waiting;
mod work;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

pub use context::{Context, NodeViews, Term};
use nomadpaas_daemon::watchdog;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use crate::model::error::Result;
use crate::store::cluster::{Lock, binding, restore};

/// How often every agent checks on its Nomad.
const PROBE: Duration = Duration::from_secs(2);

/// How often an agent that may write checks the cluster's ID in Nomad and Consul, and restores it
/// if it is lost. Other agents check less often.
const BINDING_CHECK: Duration = Duration::from_secs(10);
/// How long a writer waits out an election, a restart of Nomad or a failure to catch up. After that
/// it gives up the lock, since another agent may do better.
const GRACE_PERIOD: Duration = Duration::from_secs(10);

/// Competes for the writer's lock, and runs the controllers while this agent holds it.
pub async fn run(cx: &Context<'_>, lock: &Lock<'_>, views: &NodeViews<'_>) -> Infallible {
    let eligible = watch::Sender::new(false);
    tokio::select! {
        biased;
        never = watchdog::watch("probe", probe(cx, &eligible)) => never,
        never = keep_replicas(cx, eligible.subscribe()) => never,
        never = campaign(cx, lock, views, eligible.subscribe()) => never,
    }
}

/// Keeps `eligible` current. A writer must be allowed by its settings, have a Nomad management
/// token (creating a namespace needs one), and have found that its servers are this cluster's.
async fn probe(cx: &Context<'_>, eligible: &watch::Sender<bool>) -> Infallible {
    let (mut last_able, mut last_bound) = (None, None::<Instant>);
    loop {
        match cx.store.reporter.report("nomad", cx.nomad.has_management_token().await) {
            Some(can_manage) => last_able = can_manage.then(Instant::now),
            None => last_able = last_able.filter(|at| at.elapsed() < GRACE_PERIOD),
        }
        let may_write = last_able.is_some() && cx.settings.load().writer;
        let period = if may_write { BINDING_CHECK } else { BINDING_CHECK * 6 };
        if last_bound.is_none_or(|at| at.elapsed() >= period) {
            match Box::pin(binding::check(cx.store, may_write)).await {
                Ok(is_bound) => last_bound = is_bound.then(Instant::now),
                Err(error) => tracing::debug!("cannot check the cluster's marks: {error}"),
            }
        }
        eligible.send_replace(may_write && last_bound.is_some());
        sleep(PROBE).await;
    }
}

/// Keeps this node's copies of the cluster's records current, from the first time that it is
/// eligible. It goes on while Nomad is unreachable.
async fn keep_replicas(cx: &Context<'_>, mut eligible: watch::Receiver<bool>) -> Infallible {
    let _ = eligible.wait_for(|eligible| *eligible).await;
    Box::pin(restore::follow(cx.store)).await
}

/// Runs the controllers, and restarts them after each restore of Consul, since nothing that they
/// read before can be trusted. Returns if this agent cannot catch up.
async fn run_term(term: &Term<'_>, views: &NodeViews<'_>) {
    let mut restores = term.store.restores.subscribe();
    while watchdog::watch("catch-up", controllers::catch_up(term.store, GRACE_PERIOD)).await {
        tokio::select! {
            biased;
            _ = restores.changed() => tracing::warn!("Consul has lost recent changes, as after a restore; checking every object again"),
            never = controllers::serve(term, views) => match never {},
        }
    }
}

async fn campaign(
    cx: &Context<'_>,
    lock: &Lock<'_>,
    views: &NodeViews<'_>,
    mut eligible: watch::Receiver<bool>,
) -> Infallible {
    loop {
        let _ = eligible.wait_for(|eligible| *eligible).await;
        let serve = async {
            let session = watchdog::watch("lock", lock.acquire()).await;
            tracing::info!("this agent is the writer");
            cx.store.reporter.set_writer(true);
            cx.tenant_cache.set_session(Some(Arc::clone(&session)));
            let term = Term::new(cx, &session);
            tokio::select! {
                biased;
                () = watchdog::watch("lock", lock.hold(&session)) => tracing::warn!("this agent lost the writer lock"),
                () = run_term(&term, views) => {
                    tracing::warn!("this agent cannot read the cluster's state from Consul, so it \
                                    gives up the writer lock");
                    lock.release().await;
                    cx.store.reporter.set_writer(false);
                    sleep(GRACE_PERIOD).await;
                }
            }
        };
        tokio::select! {
            biased;
            () = serve => {}
            () = async { drop(eligible.wait_for(|eligible| !eligible).await) } => lock.release().await,
        }
        cx.store.reporter.set_writer(false);
        cx.tenant_cache.set_session(None);
        for key in controllers::PROBLEM_KEYS {
            cx.store.reporter.clear(key);
        }
    }
}
