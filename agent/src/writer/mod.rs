//! The one agent per cluster that changes Nomad and Consul.

mod app;
pub mod capacity;
pub mod certificates;
pub mod instances;
pub mod jobs;
pub mod mesh;
mod queue;
pub mod requests;
pub mod resources;
pub mod secrets;
pub mod tenants;
mod term;
pub mod unmanaged_hosts;
mod waiting;

use crate::store::status::HOLD;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use nomadpaas_daemon::watchdog;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use crate::Agent;

use crate::store::cluster::{Lock, Records, binding, horizon, rewind};

/// How often every agent checks on its Nomad.
const PROBE: Duration = Duration::from_secs(2);

/// How soon a mark that Nomad or Consul has lost is back. A reader looks less often.
const BINDING_CHECK: Duration = Duration::from_secs(10);
/// A writer rides out an election or a restart of its Nomad. After that, a peer may do better.
const PATIENCE: Duration = Duration::from_secs(10);

/// Stands for the lock whenever this agent may write and can reach Nomad with a management token, which creating
/// a namespace takes, and serves each term that it wins.
pub async fn run(agent: &Agent, lock: &Lock<'_>) -> Infallible {
    let fit = watch::Sender::new(false);
    tokio::select! {
        biased;
        never = watchdog::watch("probe", probe(agent, &fit)) => never,
        never = keep_replicas(agent, fit.subscribe()) => never,
        never = stand(agent, lock, fit.subscribe()) => never,
    }
}

async fn probe(agent: &Agent, fit: &watch::Sender<bool>) -> Infallible {
    let (mut last_able, mut last_bound) = (None, None::<Instant>);
    loop {
        match agent.board.outcome("nomad", agent.nomad.is_manager().await) {
            Some(is_manager) => last_able = is_manager.then(Instant::now),
            None => last_able = last_able.filter(|at| at.elapsed() < PATIENCE),
        }
        let may_write = last_able.is_some() && agent.config.live.load().writer;
        let period = if may_write { BINDING_CHECK } else { BINDING_CHECK * 6 };
        if last_bound.is_none_or(|at| at.elapsed() >= period) {
            match Box::pin(binding::check(agent, may_write)).await {
                Ok(is_bound) => last_bound = is_bound.then(Instant::now),
                Err(setback) => tracing::debug!("cannot check the cluster's marks: {setback}"),
            }
        }
        fit.send_replace(may_write && last_bound.is_some());
        sleep(PROBE).await;
    }
}

/// An agent that may write goes on keeping replicas while its Nomad is away.
async fn keep_replicas(agent: &Agent, mut fit: watch::Receiver<bool>) -> Infallible {
    let _ = fit.wait_for(|fit| *fit).await;
    Box::pin(rewind::follow(agent)).await
}

/// Begins anew after each restore of Consul, since nothing that was seen before can be trusted.
async fn work(records: &Records<'_>) {
    let mut rewinds = records.agent.rewinds.subscribe();
    while watchdog::watch("catch-up", term::catch_up(records.agent, PATIENCE)).await {
        tokio::select! {
            biased;
            _ = rewinds.changed() => tracing::warn!("Consul went back in time; checking everything"),
            never = term::serve(records) => match never {},
            never = horizon::advance(records) => match never {},
        }
    }
}

async fn stand(agent: &Agent, lock: &Lock<'_>, mut fit: watch::Receiver<bool>) -> Infallible {
    loop {
        let _ = fit.wait_for(|fit| *fit).await;
        let serve = async {
            let session = watchdog::watch("lock", lock.acquire()).await;
            tracing::info!("this agent is the writer");
            agent.board.set_writer(true);
            agent.tenancy.set_session(Some(Arc::clone(&session)));
            let records = Records { agent, session: &session };
            tokio::select! {
                biased;
                () = watchdog::watch("lock", lock.hold(&session)) => tracing::warn!("this agent lost the writer lock"),
                () = work(&records) => {
                    tracing::warn!("this agent cannot catch up, and leaves the lock to another");
                    lock.release().await;
                    agent.board.set_writer(false);
                    sleep(PATIENCE).await;
                }
            }
        };
        tokio::select! {
            biased;
            () = serve => {}
            () = async { drop(fit.wait_for(|fit| !fit).await) } => lock.release().await,
        }
        agent.board.set_writer(false);
        agent.tenancy.set_session(None);
        agent.board.clear(term::EVENTS);
        agent.board.clear(HOLD);
        agent.board.clear(waiting::BUDGET);
        agent.board.clear(certificates::ORDERS);
        agent.board.clear(crate::writer::tenants::login::PART);
    }
}
