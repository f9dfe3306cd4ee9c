//! Warnings that only live status can give: of a rate limit or a circuit breaker, which Caddy
//! lacks, and of hosts that are taken from services that the platform does not manage.

use std::collections::BTreeSet;

use nomadpaas_shared::api::FieldNote;
use nomadpaas_shared::hosts;
use nomadpaas_shared::model::status::{Condition, Phase, UnmanagedHost};

use super::View;
use crate::model::{App, Cluster, World, remark};
use crate::rules::placement::Placement;

impl View<'_> {
    /// A deploy's warnings: one for each cluster whose Caddy lacks a feature that the app uses.
    pub fn caddy_warnings(self, app: &App) -> Vec<FieldNote> {
        /// Enough to show the problem. The status has every cluster.
        const MOST: usize = 10;

        let placement = self.world.placement(app).once_settled();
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
        for part in placement.parts_on(&cluster.name) {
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

    /// The hosts that a deploy takes from unmanaged services. The view's world has the deploy of
    /// `app`, and `before` does not.
    pub fn takeovers(self, before: &World, app: &App) -> Vec<FieldNote> {
        let (placement, mut notes) = (self.world.placement(app).once_settled(), BTreeSet::new());
        for name in placement.clusters() {
            let writer = self.world.clusters.get(name).and_then(|cluster| self.writer(cluster));
            let unmanaged = writer.map_or(&[][..], |it| &it.health.unmanaged_hosts);
            if unmanaged.is_empty() {
                continue;
            }
            let share = placement.parts_on(name);
            let claims =
                share.iter().flat_map(|it| hosts::routes(std::slice::from_ref(it.component)));
            for claimed in claims.map(|claim| claim.host) {
                let was_claimed = || {
                    let mut apps = before.apps_of(&app.id.tenant);
                    apps.any(|old| {
                        before.placement(old).includes(name)
                            && old
                                .variants_in_use()
                                .flat_map(hosts::routes)
                                .any(|it| it.host == claimed)
                    })
                };
                let taken = unmanaged.iter().filter(|it| claimed.overlaps(&it.host));
                for UnmanagedHost { host, service } in taken.filter(|_| !was_claimed()) {
                    let host = if host.covers(claimed) { claimed } else { host };
                    notes.insert(format!(
                        "on {name}, this takes {host} from the unmanaged service {service:?} as \
                         soon as the app can serve it"
                    ));
                }
            }
        }
        notes.into_iter().map(remark).collect()
    }
}
