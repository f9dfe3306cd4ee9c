//! Which revision a failed rollout goes back to.

use std::sync::Arc;

use nomadpaas_shared::api::rollout::Outcome;
use nomadpaas_shared::hosts;
use nomadpaas_shared::oam::SourceMap;

use crate::model::{App, OldCopies, World};

impl World {
    /// The baseline for a rollout that replaces `previous`: the last revision that was healthy.
    ///
    /// If none was, it is `previous` itself, which the clusters have anyway, unless that has failed.
    pub fn baseline_after(&self, previous: &App) -> Option<Arc<App>> {
        if let Some(rollout) = previous.active_rollout() {
            return rollout.baseline.clone();
        }
        let itself = || Some(Arc::new(App { rollout: None, ..previous.clone() }));
        match self.outcome(previous) {
            None | Some(Outcome::Healthy) => itself(),
            Some(Outcome::Pending | Outcome::Superseded) => {
                self.last_healthy_before(previous).or_else(itself)
            }
            Some(Outcome::Failed | Outcome::RolledBack) => self.last_healthy_before(previous),
        }
    }

    /// The last healthy revision before `app`, if it could still run. Its hosts and clusters have
    /// not been reserved since it was replaced.
    fn last_healthy_before(&self, app: &App) -> Option<Arc<App>> {
        let stored = self.outcomes.get(&app.id)?.last_healthy.as_deref()?;
        let mut healthy = App { old_copies: OldCopies::default(), ..stored.clone() };
        // A drain or a failover may have moved the app in the meantime.
        if healthy.chosen.is_some() && app.chosen.is_some() {
            healthy.chosen.clone_from(&app.chosen);
        }
        let has_cluster = !self.placement(&healthy).clusters().is_empty();
        (has_cluster && self.are_routes_free(&healthy)).then(|| Arc::new(healthy))
    }

    fn are_routes_free(&self, app: &App) -> bool {
        let Some(record) = self.tenants.get(&app.id.tenant) else { return false };
        let origins = SourceMap::default();
        app.variants_in_use().all(|own| {
            let others = self.live_apps_of(&app.id.tenant);
            let others =
                others.flat_map(|other| other.variants_in_use().map(|all| (&other.id, all)));
            hosts::foreign(own, &record.tenant.domain, &origins).is_empty()
                && hosts::taken(&app.id, own, others, &origins).is_empty()
        })
    }
}
