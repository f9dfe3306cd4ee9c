//! Classes, and claims. A claim is stored among the apps.

use std::collections::BTreeSet;
use std::sync::Arc;

use nomadpaas_shared::model::Generation;
use nomadpaas_shared::model::app::{Claim, DeletionPolicy, Footing};
use nomadpaas_shared::names::{AppId, AppName, ClassName, ClusterName};
use nomadpaas_shared::oam::resource::Class;
use serde::{Deserialize, Serialize};

use super::{App, World};
use crate::model::{Refusal, Result};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ClassRecord {
    pub name: ClassName,
    pub document: String,
    /// `None` for a class that comes with the hub, and is not stored.
    pub generation: Option<Generation>,
}

/// The data of a claim that was deleted. It keeps the name for a claim that can take it over.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Retained {
    pub id: AppId,
    pub cluster: ClusterName,
    pub footing: Footing,
}

impl ClassRecord {
    pub fn read(&self) -> Result<Class> {
        Ok(Class::parse(self.document.as_bytes())?)
    }
}

impl App {
    /// A claim's cluster.
    pub fn home(&self) -> Option<&ClusterName> {
        let component = self.spec.components.first().filter(|it| it.claim().is_some())?;
        component.target_clusters.first().or(self.chosen.as_ref().map(|choice| &choice.cluster))
    }

    pub fn retains_data(&self) -> bool {
        self.spec.claim().is_some_and(|claim| claim.deletion_policy == DeletionPolicy::Retain)
    }

    /// The claims that it is bound to, on any cluster and at any stage of a rollout.
    pub fn bindings(&self) -> BTreeSet<&AppName> {
        self.lineups().flatten().flat_map(|component| &component.bindings).collect()
    }
}

impl World {
    pub fn claim(&self, id: &AppId) -> Result<Arc<App>> {
        let claim = self.apps.get(id).filter(|app| app.spec.claim().is_some());
        let missing = || format!("there is no resource {} in {}", id.name, id.env_id());
        claim.cloned().ok_or_else(|| Refusal::NotFound.because(missing()))
    }

    /// The claim, unless it is being deleted.
    pub fn live_claim(&self, id: &AppId) -> Option<&Arc<App>> {
        self.apps.get(id).filter(|app| !app.deleting && app.spec.claim().is_some())
    }

    /// Where the data under a claim's name is, in use or retained, and what it was made with.
    pub fn data_of(&self, id: &AppId) -> Option<(&ClusterName, Footing)> {
        if let Some(live) = self.live_claim(id) {
            return live.home().zip(live.spec.claim().map(Claim::footing));
        }
        let retained =
            self.retained.get(id).filter(|it| self.clusters.contains_key(&it.cluster))?;
        Some((&retained.cluster, retained.footing.clone()))
    }

    pub fn bound_to<'a>(&'a self, claim: &'a AppId) -> impl Iterator<Item = &'a Arc<App>> {
        self.apps_of(&claim.tenant).filter(|app| {
            !app.deleting && app.id.env == claim.env && app.bindings().contains(&claim.name)
        })
    }
}
