//! [`Hub`], which bundles the state, the fleet and the keys.

use std::collections::BTreeSet;
use std::time::Duration;

use nomadpaas_daemon::snapshot::Snapshot;
use nomadpaas_shared::api::rollout::Outcome;
use nomadpaas_shared::model::app::Strategy;
use nomadpaas_shared::names::AppId;
use tokio::time::timeout;

use super::State;
use super::fleet::Fleet;
use crate::model::Keys;
use crate::model::settings::GitopsSettings;
use crate::rules::placement::FleetStatus;
use crate::rules::quotas;

/// The parts that the API and the link share.
pub struct Hub {
    pub state: State,
    pub fleet: Fleet,
    pub keys: Keys,
    pub gitops: Snapshot<GitopsSettings>,
    /// The addresses that go into join tokens.
    pub advertise: Vec<String>,
    /// The default placement strategy, used when neither the app nor its tenant names one.
    pub strategy: Snapshot<Strategy>,
}

/// How long to wait for the store, so that a status request is still answered while it is down.
const STORE_TIMEOUT: Duration = Duration::from_secs(2);

impl Hub {
    /// Stores the outcome of the app's revision now, if its clusters have reported one.
    ///
    /// The monitor does the same a moment later. A request that shows an outcome or depends on one
    /// calls this, so that a client which has seen `healthy` finds that stored on every replica.
    pub async fn record_outcome(&self, id: &AppId) {
        let world = self.state.world();
        let Some(app) = world.apps.get(id) else { return };
        if world.outcome(app) == Some(Outcome::Healthy) {
            return;
        }
        let seen = self.fleet.view(&world, |view| view.new_outcome(app, &view.app(app).clusters));
        let Some(seen) = seen else { return };
        let stored = self.state.update(|draft| draft.record_outcome(app, &seen));
        if !matches!(timeout(STORE_TIMEOUT, Box::pin(stored)).await, Ok(Ok(()))) {
            tracing::debug!("the outcome of {id} is not stored yet; the monitor will try again");
        }
    }

    /// Frees the quota reserved for rollbacks. A controller does so every few seconds; a deploy
    /// calls this too, so that a client that has seen a smaller revision healthy can use it.
    pub async fn release_fallbacks(&self) {
        let world = self.state.world();
        let spare = self.fleet.spare_fallbacks(&world);
        let released = self.state.update(|draft| quotas::release_fallbacks(draft, &spare));
        if !spare.is_empty()
            && let Err(error) = Box::pin(released).await
        {
            tracing::error!("cannot free the quota of replaced revisions: {error}");
        }
    }

    /// What a placement strategy needs to know of the fleet.
    pub fn fleet_status(&self) -> FleetStatus {
        self.fleet.fleet_status(&self.state.world(), *self.strategy.load())
    }

    /// Where agents reach this replica, and then the others.
    pub fn addresses(&self) -> Vec<String> {
        let roster = self.state.roster().borrow().clone();
        let all = self.advertise.iter().chain(roster.members().flat_map(|it| &it.advertise));
        let mut seen = BTreeSet::new();
        all.filter(|address| seen.insert(*address)).cloned().collect()
    }
}
