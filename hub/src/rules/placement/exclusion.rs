//! What keeps a component off a cluster that its file sends it to.

use nomadpaas_shared::model::app::Component;
use nomadpaas_shared::model::intent::ObjectKey;
use nomadpaas_shared::names::{AppName, ClusterName};

use super::{Part, Placement};
use crate::model::Cluster;

/// A cluster with this label takes only that environment's apps, and the platform tenant's apps in
/// `default`.
pub const ENV_LABEL: &str = "env";

/// Why a component may not run on a cluster. It is shown as a sentence about the cluster.
#[derive(Debug, Clone, PartialEq, derive_more::Display)]
pub enum Exclusion {
    #[display("it is not one of the tenant's clusters")]
    Tenant,
    #[display("it is cordoned")]
    Cordon,
    #[display("it takes only the environment {_0}")]
    Environment(String),
    #[display("its {key} is {found}, and the affinity asks for {wanted}")]
    Affinity { key: &'static str, found: String, wanted: String },
    #[display("the resource {claim} is on the cluster {home}")]
    Resource { claim: AppName, home: ClusterName },
}

impl Placement<'_> {
    /// Why `part` may not run on `cluster`. A cluster that lacks the label which an affinity names
    /// is not excluded, since its nodes may still match.
    pub fn exclusion(self, part: &Part<'_>, cluster: &Cluster) -> Option<Exclusion> {
        let cordon =
            || (!part.is_pinned() && self.is_cordoned_off(cluster)).then_some(Exclusion::Cordon);
        let resource = || self.resource_elsewhere(part.component, &cluster.name);
        self.app_exclusion(cluster).or_else(cordon).or_else(resource).or_else(|| {
            affinities(part.component).find_map(|(key, wanted)| {
                let found = cluster.labels.get(key).filter(|found| *found != wanted)?.clone();
                Some(Exclusion::Affinity { key, found, wanted: wanted.to_owned() })
            })
        })
    }

    /// Whether a cordon keeps the app's selectors from matching the cluster. It does if the app was
    /// not there when the cordon was set, or has left since.
    fn is_cordoned_off(self, cluster: &Cluster) -> bool {
        let id = &self.app.id;
        cluster.cordon.as_ref().is_some_and(|cordon| {
            !cordon.residents.contains(id)
                || self.world.removed(&ObjectKey::App(id.clone()), &cluster.name).is_some()
        })
    }

    /// Whether a cordon keeps a new revision from naming or choosing the cluster.
    ///
    /// This is not an [`Exclusion`], which would take the app off the cluster even if it runs
    /// nowhere else. That matters when a restored hub learns of a cordon before the moves that
    /// followed it.
    pub fn is_refused_by_cordon(self, cluster: &Cluster) -> bool {
        let current = || self.world.live_app(&self.app.id);
        cluster.cordon.is_some()
            && !current().is_some_and(|app| self.world.placement(app).includes(&cluster.name))
    }

    pub fn app_exclusion(self, cluster: &Cluster) -> Option<Exclusion> {
        let id = &self.app.id;
        let owner = self.world.tenants.get(&id.tenant);
        if owner.is_some_and(|owner| !owner.tenant.placement.allows(&cluster.name)) {
            return Some(Exclusion::Tenant);
        }
        let env = cluster.labels.get(ENV_LABEL).filter(|env| *env != id.env.as_str());
        env.filter(|_| !(id.tenant.is_platform() && id.env.is_default()))
            .cloned()
            .map(Exclusion::Environment)
    }

    /// Excludes a component that is bound to a claim on another cluster. The claim's connection
    /// secret exists only there, even for a resource in a cloud.
    fn resource_elsewhere(self, component: &Component, cluster: &ClusterName) -> Option<Exclusion> {
        component.bindings.iter().find_map(|name| {
            let claim = self.world.live_claim(&self.app.id.env_id().app(name.clone()))?;
            let home = claim.home.filter(|home| *home != cluster)?;
            Some(Exclusion::Resource { claim: name.clone(), home: home.clone() })
        })
    }

    /// Why a claim cannot be placed on `cluster`: its data, or an app that is bound to it, is
    /// elsewhere. Like a cordon, this refuses a new placement and evicts nothing.
    pub fn claim_obstacle(self, cluster: &ClusterName) -> Option<String> {
        let id = self.app.as_claim().map(|_| &self.app.id)?;
        if let Some((home, _)) = self.world.data_of(id) {
            return (home != cluster).then(|| format!("its data is on the cluster {home}"));
        }
        self.world.bound_to(id).find_map(|app| {
            // An old copy does not count, since the new one may need the claim to become healthy.
            let placement = self.world.placement(app).without_old_copies();
            let needs_it = |other: &ClusterName| {
                let mut parts = placement.parts_on(other).into_iter().chain(placement.due(other));
                parts.any(|part| part.component.bindings.contains(&id.name))
            };
            let mut others = placement.candidates().map(|other| &other.name);
            let other = others.find(|other| *other != cluster && needs_it(other))?;
            Some(format!("the app {} is bound to it, and runs on the cluster {other}", app.id.name))
        })
    }
}

/// The cluster labels that the component's `affinity` speaks of, and the values that it wants.
pub(super) fn affinities(component: &Component) -> impl Iterator<Item = (&'static str, &str)> {
    let wishes = [("cloud", &component.placement.cloud), ("region", &component.placement.region)];
    wishes.into_iter().filter_map(|(key, value)| Some((key, value.as_ref()?.as_str())))
}
