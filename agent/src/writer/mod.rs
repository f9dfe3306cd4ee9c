//! The one agent per cluster that changes Nomad and Consul.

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

use crate::model::error::ReconcileError;
use crate::store::cluster::{Lock, binding, cutoff, rewind};

type Result<T, E = ReconcileError> = std::result::Result<T, E>;

/// How often every agent checks on its Nomad.
const PROBE: Duration = Duration::from_secs(2);

/// How soon a mark that Nomad or Consul has lost is back. A reader looks less often.
const BINDING_CHECK: Duration = Duration::from_secs(10);
/// A writer rides out an election or a restart of its Nomad. After that, a peer may do better.
const GRACE_PERIOD: Duration = Duration::from_secs(10);

/// Stands for the lock whenever this agent may write and can reach Nomad with a management token, which creating
/// a namespace takes, and serves each term that it wins.
pub async fn run(cx: &Context<'_>, lock: &Lock<'_>, views: &NodeViews<'_>) -> Infallible {
    let eligible = watch::Sender::new(false);
    tokio::select! {
        biased;
        never = watchdog::watch("probe", probe(cx, &eligible)) => never,
        never = keep_replicas(cx, eligible.subscribe()) => never,
        never = campaign(cx, lock, views, eligible.subscribe()) => never,
    }
}

async fn probe(cx: &Context<'_>, eligible: &watch::Sender<bool>) -> Infallible {
    let (mut last_able, mut last_bound) = (None, None::<Instant>);
    loop {
        match cx.store.reporter.report("nomad", cx.nomad.is_manager().await) {
            Some(is_manager) => last_able = is_manager.then(Instant::now),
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

/// An agent that may write goes on keeping replicas while its Nomad is away.
async fn keep_replicas(cx: &Context<'_>, mut eligible: watch::Receiver<bool>) -> Infallible {
    let _ = eligible.wait_for(|eligible| *eligible).await;
    Box::pin(rewind::follow(cx.store)).await
}

/// Begins anew after each restore of Consul, since nothing that was seen before can be trusted.
async fn run_term(term: &Term<'_>, views: &NodeViews<'_>) {
    let mut rewinds = term.cx.store.rewinds.subscribe();
    while watchdog::watch("catch-up", controllers::catch_up(term.cx.store, GRACE_PERIOD)).await {
        tokio::select! {
            biased;
            _ = rewinds.changed() => tracing::warn!("Consul went back in time; checking everything"),
            never = controllers::serve(term, views) => match never {},
            never = cutoff::advance(&term.records, term.cx.settings) => match never {},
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
                    tracing::warn!("this agent cannot catch up, and leaves the lock to another");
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
