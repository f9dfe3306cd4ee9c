//! Consul's service mesh: the writer's intentions, and each edge's way in.
//!
//! One app's change alters who may call others, so a pass covers the whole cluster. The writer's
//! passes over single apps share it.

mod apply;
mod members;
mod pass;
mod plan;

use std::convert::Infallible;
use std::sync::{Arc, Weak};
use std::time::Duration;

pub use members::{changed_grantees, discoverable};
use nomadpaas_daemon::watchdog;
use nomadpaas_shared::model::intent::{AppIntent, ObjectKey};
use pass::Outcome;
use tokio::sync::Mutex;
use tokio::time::timeout;

use crate::Agent;
use crate::model::error::Setback;
use crate::model::intents::Intents;

/// How soon an intention that someone changed is put back.
const RECHECK: Duration = Duration::from_secs(15);

#[derive(Default)]
pub struct Mesh {
    last: Mutex<Last>,
}

#[derive(Default)]
struct Last {
    /// What the pass was for. Empty if it has to be made again in any case.
    intents: Weak<Intents>,
    outcome: Outcome,
}

impl Last {
    /// Makes a pass, unless the last one did all there is to do for the intents as they are now.
    async fn converge(&mut self, agent: &Agent) -> Result<(), Setback> {
        let intents = agent.ledger.intents.load();
        let current = Arc::downgrade(&intents);
        let is_done = self.intents.ptr_eq(&current) && self.outcome.failures.is_empty();
        if is_done || intents.overlay.cluster_hold().is_some() {
            return Ok(());
        }
        let mark = format!("Managed by NomadPaaS for {}", agent.identity.enrolment.cluster);
        self.outcome = pass::run(&agent.consul, &mark, &intents, &self.outcome.applied).await?;
        self.intents = current;
        for (app, message) in std::mem::take(&mut self.outcome.repairs) {
            agent.journal.record("mesh.drift", Some(&ObjectKey::App(app)), &message).await;
        }
        Ok(())
    }
}

/// Puts the app's intentions in place. That comes before its jobs, since a cluster's default may
/// be to allow every call.
pub async fn require(agent: &Agent, app: &AppIntent) -> Result<(), Setback> {
    let services: Vec<_> = members::of_app(app).map(|member| member.service).collect();
    if services.is_empty() {
        return Ok(());
    }
    let mut last = watchdog::waiting(agent.mesh.last.lock()).await;
    last.converge(agent).await?;
    services.iter().find_map(|service| last.outcome.setback(service)).map_or(Ok(()), Err)
}

/// Deletes the intentions of jobs that have just gone. What fails here is left to [`repair`].
pub async fn tidy(agent: &Agent) {
    let mut last = watchdog::waiting(agent.mesh.last.lock()).await;
    if last.outcome.has_leftovers {
        last.intents = Weak::new();
    }
    if let Err(setback) = last.converge(agent).await {
        tracing::debug!("cannot tidy the mesh: {setback}");
    }
}

/// Keeps the intentions as the intents want them, for one term as the writer.
pub async fn repair(agent: &Agent) -> Infallible {
    // What another writer has done since this one's last term is no drift.
    *watchdog::waiting(agent.mesh.last.lock()).await = Last::default();
    let mut intents = agent.ledger.intents.follow();
    loop {
        let mut last = watchdog::waiting(agent.mesh.last.lock()).await;
        last.intents = Weak::new();
        // Each app that this concerns meets the same setback in `require`, and reports it.
        if let Err(setback) = last.converge(agent).await {
            tracing::debug!("cannot check the mesh: {setback}");
        }
        drop(last);
        let _ = watchdog::waiting(timeout(RECHECK, intents.next())).await;
    }
}
