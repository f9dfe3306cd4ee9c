//! A claim stays on one cluster, and the apps that are bound to it run there.

use nomadpaas_shared::model::app::Component;
use nomadpaas_shared::names::ClusterName;

use super::{Exclusion, Placement};

impl Placement<'_> {
    /// A claim's secret is only on its own cluster, even for a resource in a cloud.
    pub(super) fn resource_elsewhere(
        self,
        component: &Component,
        cluster: &ClusterName,
    ) -> Option<Exclusion> {
        component.bindings.iter().find_map(|name| {
            let claim = self.world.live_claim(&self.app.id.env_id().app(name.clone()))?;
            let home = claim.home.filter(|home| *home != cluster)?;
            Some(Exclusion::Resource { claim: name.clone(), home: home.clone() })
        })
    }

    /// Why a claim cannot be placed on `cluster`. Like a cordon, this is no [`Exclusion`].
    pub fn tie(self, cluster: &ClusterName) -> Option<String> {
        let id = self.app.as_claim().map(|_| &self.app.id)?;
        if let Some((home, _)) = self.world.data_of(id) {
            return (home != cluster).then(|| format!("its data is on the cluster {home}"));
        }
        self.world.bound_to(id).find_map(|app| {
            // An old copy does not count, since the new one may need the claim to become healthy.
            let placement = self.world.placement(app).without_old_copies();
            let needs_it = |other: &ClusterName| {
                let mut parts = placement.share(other).into_iter().chain(placement.due(other));
                parts.any(|part| part.component.bindings.contains(&id.name))
            };
            let mut others = placement.candidates().map(|other| &other.name);
            let other = others.find(|other| *other != cluster && needs_it(other))?;
            Some(format!("the app {} is bound to it, and runs on the cluster {other}", app.id.name))
        })
    }
}
