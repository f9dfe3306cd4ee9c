//! The one agent per cluster that changes Nomad and Consul.

mod app;
mod gate;
mod queue;
mod setback;
mod term;

use std::convert::Infallible;
use std::time::Duration;

use nomadpaas_daemon::watchdog;
pub use setback::Setback;
pub use term::HOLD;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use crate::Agent;
use crate::cluster::{Lock, Records, horizon};
use crate::edge::certificates;

/// How often every agent checks on its Nomad.
const PROBE: Duration = Duration::from_secs(2);

/// A writer rides out an election or a restart of its Nomad. After that, a peer may do better.
const PATIENCE: Duration = Duration::from_secs(10);

/// Stands for the lock whenever this agent may write and can reach Nomad with a management token, which creating
/// a namespace takes, and serves each term that it wins.
pub async fn run(agent: &Agent, lock: &Lock<'_>) -> Infallible {
    let fit = watch::Sender::new(false);
    tokio::select! {
        biased;
        never = watchdog::watch("probe", probe(agent, &fit)) => never,
        never = stand(agent, lock, fit.subscribe()) => never,
    }
}

async fn probe(agent: &Agent, fit: &watch::Sender<bool>) -> Infallible {
    let mut last_able = None;
    loop {
        match agent.board.outcome("nomad", agent.nomad.is_manager().await) {
            Some(is_manager) => last_able = is_manager.then(Instant::now),
            None => last_able = last_able.filter(|at| at.elapsed() < PATIENCE),
        }
        fit.send_replace(last_able.is_some() && agent.config.live.load().writer);
        sleep(PROBE).await;
    }
}

async fn stand(agent: &Agent, lock: &Lock<'_>, mut fit: watch::Receiver<bool>) -> Infallible {
    loop {
        let _ = fit.wait_for(|fit| *fit).await;
        let serve = async {
            let session = watchdog::watch("lock", lock.acquire()).await;
            tracing::info!("this agent is the writer");
            agent.board.set_writer(true);
            let records = Records { agent, lock, session: &session };
            let work = async {
                if watchdog::watch("catch-up", term::catch_up(agent, PATIENCE)).await {
                    tokio::select! {
                        biased;
                        never = term::serve(&records) => match never {},
                        never = horizon::advance(&records) => match never {},
                    }
                }
            };
            tokio::select! {
                biased;
                () = watchdog::watch("lock", lock.hold(&session)) => tracing::warn!("this agent lost the writer lock"),
                () = work => {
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
        agent.board.clear(term::EVENTS);
        agent.board.clear(HOLD);
        agent.board.clear(gate::BUDGET);
        agent.board.clear(certificates::ORDERS);
        agent.board.clear(crate::tenants::login::PART);
    }
}
