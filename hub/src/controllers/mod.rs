//! Background work: rollouts, moves, Git syncs, webhooks and retention.
//!
//! A controller observes live status, decides with a function in `rules`, and commits through
//! `state`. It may use `link`, `state`, `rules` and `model`, but not `api`. Of several replicas,
//! only the one that holds the lease runs the controllers.
//!
//! Start with [`Harness`]; [`quotas`] is the smallest example. To add one, implement [`Controller`]
//! in a new file and add a line to [`Controllers::run`].

pub mod gitops;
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
use monitor::Monitor;
use moves::Moves;
use nomadpaas_daemon::snapshot::Snapshot;
use nomadpaas_daemon::watchdog;
use quotas::Quotas;
use retention::Retention;
use roll_call::RollCall;
use rollouts::Rollouts;
use tokio::sync::Semaphore;
use tokio::time::Instant;
use webhooks::Webhook;

use crate::model::Result;
use crate::model::settings::ApiSettings;
use crate::rules::moves::mover::Mover;
use crate::rules::readiness::{Readiness, RollCallTimer};
use crate::state::fleet::Fleet;
use crate::state::{Hub, State};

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

pub trait Controller {
    /// Names it in the log and to the watchdog.
    const NAME: &'static str;

    /// Returns when the next pass is due. It may wait for as long as it likes.
    async fn wait(&mut self);

    /// One pass. `readiness` says how far the fleet's status can be trusted. An error is logged,
    /// and the next pass tries again. The watchdog stops the hub if a pass gets stuck.
    async fn reconcile(&mut self, readiness: Readiness) -> Result<()>;
}

/// Runs controllers, from the moment that this hub starts or takes the lease.
#[derive(Clone, Copy)]
pub struct Harness<'a> {
    state: &'a State,
    fleet: &'a Fleet,
    started: Instant,
}

impl<'a> Harness<'a> {
    pub fn start(state: &'a State, fleet: &'a Fleet) -> Self {
        Self { state, fleet, started: Instant::now() }
    }

    pub async fn run<C: Controller>(self, mut controller: C) -> Infallible {
        let passes = async {
            loop {
                watchdog::waiting(controller.wait()).await;
                let readiness = self.fleet.readiness(&self.state.world(), self.started);
                if let Err(error) = controller.reconcile(readiness).await {
                    tracing::error!(
                        "the {} controller failed, and will try again: {error}",
                        C::NAME
                    );
                }
            }
        };
        watchdog::watch(C::NAME, Box::pin(passes)).await
    }
}
