//! Maintains the intentions of Consul's service mesh, between apps and from the edge.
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

use crate::clients::Consul;
use crate::model::event_kind::EventKind;
use crate::model::intents::Intents;
use crate::store::Store;
use crate::writer::Result;

/// How soon an intention that someone changed is put back.
const RECHECK: Duration = Duration::from_secs(15);

/// Keeps the intentions for one term as the writer. It starts with no memory of earlier terms,
/// since what another writer has done meanwhile is not drift.
pub struct Mesh<'a> {
    store: &'a Store,
    consul: &'a Consul,
    last: Mutex<Last>,
}

#[derive(Default)]
struct Last {
    /// The intents that the last pass applied. Empty if the next pass must run in any case.
    intents: Weak<Intents>,
    outcome: Outcome,
}

impl<'a> Mesh<'a> {
    pub fn new(store: &'a Store, consul: &'a Consul) -> Self {
        Self { store, consul, last: Mutex::default() }
    }

    /// Puts the app's intentions in place. That comes before its jobs, since a cluster's default
    /// may be to allow every call.
    pub async fn require(&self, app: &AppIntent) -> Result<()> {
        let services: Vec<_> = members::of_app(app).map(|member| member.service).collect();
        if services.is_empty() {
            return Ok(());
        }
        let mut last = watchdog::waiting(self.last.lock()).await;
        self.converge(&mut last).await?;
        services.iter().find_map(|service| last.outcome.error(service)).map_or(Ok(()), Err)
    }

    /// Deletes the intentions of jobs that have just gone. What fails here is left to
    /// [`Self::repair`].
    pub async fn clean_up(&self) {
        let mut last = watchdog::waiting(self.last.lock()).await;
        if last.outcome.has_leftovers {
            last.intents = Weak::new();
        }
        if let Err(error) = self.converge(&mut last).await {
            tracing::debug!("cannot tidy the mesh: {error}");
        }
    }

    /// Keeps the intentions as the intents want them, for one term as the writer.
    pub async fn repair(&self) -> Infallible {
        let mut intents = self.store.ledger.intents.follow();
        loop {
            let mut last = watchdog::waiting(self.last.lock()).await;
            last.intents = Weak::new();
            // Each affected app gets the same error from `require`, and reports it.
            if let Err(error) = self.converge(&mut last).await {
                tracing::debug!("cannot check the mesh: {error}");
            }
            drop(last);
            let _ = watchdog::waiting(timeout(RECHECK, intents.next())).await;
        }
    }

    /// Makes a pass, unless the last one did all there is to do for the intents as they are now.
    async fn converge(&self, last: &mut Last) -> Result<()> {
        let intents = self.store.intents();
        let current = Arc::downgrade(&intents);
        let is_done = last.intents.ptr_eq(&current) && last.outcome.failures.is_empty();
        if is_done || intents.overlay.cluster_hold().is_some() {
            return Ok(());
        }
        let mark = format!("Managed by NomadPaaS for {}", self.store.cluster());
        last.outcome = pass::run(self.consul, &mark, &intents, &last.outcome.applied).await?;
        last.intents = current;
        for (app, message) in std::mem::take(&mut last.outcome.repairs) {
            let about = ObjectKey::App(app);
            self.store.journal.record(EventKind::MeshDrift, Some(&about), &message).await;
        }
        Ok(())
    }
}
