//! Says where an app's rate limit or circuit breaker has no effect, because Caddy has neither.

use nomadpaas_shared::api::FieldNote;
use nomadpaas_shared::model::status::{Condition, Phase};

use super::View;
use crate::model::{App, Cluster, remark};
use crate::rules::placement::Placement;

impl View<'_> {
    /// A deploy's warnings: one for each cluster whose Caddy lacks a feature that the app uses.
    pub fn caddy_warnings(self, app: &App) -> Vec<FieldNote> {
        /// Enough to show the problem. The status has every cluster.
        const MOST: usize = 10;

        let placement = self.world.placement(app).settled();
        let warnings = placement.clusters().into_iter().filter_map(|name| {
            let gap = self.caddy_gap(app, placement, self.world.clusters.get(name)?)?;
            Some(remark(format!("on {name}, {gap}")))
        });
        warnings.take(MOST).collect()
    }

    /// Adds that warning to a healthy app's status. The app still answers, so it stays healthy.
    pub(super) fn note_caddy(
        self,
        app: &App,
        cluster: &Cluster,
        condition: Condition,
    ) -> Condition {
        let gap = || self.caddy_gap(app, self.world.placement(app), cluster);
        match (condition.phase == Phase::Healthy).then(gap).flatten() {
            Some(gap) => Condition::new(Phase::Healthy, format!("{gap}; {}", condition.message)),
            None => condition,
        }
    }

    fn caddy_gap(self, app: &App, placement: Placement, cluster: &Cluster) -> Option<String> {
        let mut agents = self.presences.get(cluster.id)?.agents.values();
        if !agents.any(|agent| agent.health.caddy) {
            return None;
        }
        let tenant = self.world.tenants.get(&app.id.tenant)?.tenant.chain.settings;
        let (mut lacks_limit, mut lacks_breaker) = (false, false);
        for part in placement.share(&cluster.name) {
            for settings in part.component.ingresses.iter().map(|it| it.options.over(tenant)) {
                lacks_limit |= settings.rate_limit.is_on();
                lacks_breaker |= settings.circuit_breaker.is_on();
            }
        }
        let (features, keys) = match (lacks_limit, lacks_breaker) {
            (false, false) => return None,
            (true, false) => ("rate limit", "`rateLimit` has"),
            (false, true) => ("circuit breaker", "`circuitBreaker` has"),
            (true, true) => {
                ("rate limit or circuit breaker", "`rateLimit` and `circuitBreaker` have")
            }
        };
        Some(format!("Caddy has no {features}, so {keys} no effect on the requests that it serves"))
    }
}
