//! Background work: rollouts, moves, Git syncs, webhooks and retention.
//!
//! A controller observes live status, decides with a function in `rules`, and commits through
//! `state`. It may use `link`, `state`, `rules` and `model`, but not `api`. Of several replicas,
//! only the one that holds the lease runs the controllers.
//!
//! Start with [`harness`]; [`quotas`] is the smallest example. To add one, implement [`Controller`]
//! in a new file and add a line to [`Controllers::run`].

pub mod gitops;
mod harness;
mod monitor;
mod moves;
mod quotas;
mod retention;
mod roll_call;
mod rollouts;
pub mod webhooks;

use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::Arc;

use gitops::Gitops;
use harness::{Controller, Harness};
use monitor::Monitor;
use moves::Moves;
use nomadpaas_daemon::snapshot::Snapshot;
use quotas::Quotas;
use retention::Retention;
use roll_call::RollCall;
use rollouts::Rollouts;
use tokio::sync::Semaphore;
use webhooks::Webhook;

use crate::model::settings::ApiSettings;
use crate::rules::moves::mover::Mover;
use crate::rules::readiness::RollCallTimer;
use crate::state::Hub;

/// The settings that only controllers use. A reload replaces the snapshots.
#[derive(Default)]
pub struct Controllers {
    pub webhooks: Snapshot<Vec<Webhook>>,
    pub retention: Snapshot<ApiSettings>,
    /// Where Git sources are fetched to.
    pub git_folder: PathBuf,
}

impl Controllers {
    /// Runs every controller, and gives each only the parts of the hub that it needs.
    pub async fn run(&self, hub: &Hub) -> Infallible {
        let Hub { state, fleet, keys, strategy, gitops: settings, .. } = hub;
        let (folder, turns) = (&self.git_folder, Semaphore::new(gitops::FETCHES));
        let git = gitops::Context { state, fleet, keys, strategy, settings, folder, turns };
        let (harness, mover) = (Harness::start(state, fleet), Mover::default());
        let webhooks = |all: Arc<Vec<_>>| async move { webhooks::run(harness, state, &all).await };
        tokio::select! {
            biased;
            never = harness.run(Monitor::new(state, fleet)) => never,
            never = harness.run(Rollouts::new(state, fleet, keys)) => never,
            never = harness.run(Moves { state, fleet, keys, strategy, mover }) => never,
            never = harness.run(RollCall { state, fleet, timer: RollCallTimer::default() }) => never,
            never = harness.run(Quotas { state, fleet }) => never,
            never = harness.run(Gitops::new(&git)) => never,
            never = harness.run(Retention::new(state, fleet, &self.retention)) => never,
            never = self.webhooks.rerun(webhooks) => never,
        }
    }
}
