//! Resource classes, claims, and the data that clusters report. A claim is stored among the apps.

use std::collections::BTreeSet;
use std::sync::Arc;

use nomadpaas_shared::model::Generation;
use nomadpaas_shared::model::app::{Application, Claim, DataOrigin, DeletionPolicy};
use nomadpaas_shared::model::inventory::Inventory;
use nomadpaas_shared::names::{AppId, AppName, ClassName, ClusterName};
use nomadpaas_shared::oam::resource::Class;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{App, Cluster, Refusal, Result, World};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ClassRecord {
    pub name: ClassName,
    pub document: String,
    /// `None` for a class that comes with the hub, and is not stored.
    pub generation: Option<Generation>,
}

/// The data that a deleted claim left behind. Only a claim that can take it over may use the name.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Retained {
    pub id: AppId,
    pub cluster: ClusterName,
    #[serde(rename = "footing")]
    pub data_origin: DataOrigin,
}

impl ClassRecord {
    pub fn read(&self) -> Result<Class> {
        Ok(Class::parse(self.document.as_bytes())?)
    }
}

/// What a record in the table of apps stands for. Apps and claims share names and are deployed
/// alike. It is displayed as its noun in messages and in the types of events.
#[derive(Debug, Clone, Copy, PartialEq, derive_more::Display)]
pub enum AppKind {
    #[display("app")]
    App,
    #[display("resource")]
    Claim,
}

impl AppKind {
    pub fn of(spec: &Application) -> Self {
        if spec.claim().is_some() { Self::Claim } else { Self::App }
    }
}

/// An app's record that is known to be a claim.
#[derive(Clone, Copy)]
pub struct ClaimRecord<'a> {
    pub spec: &'a Claim,
    /// The cluster that its file names, or else the one that a strategy chose.
    pub home: Option<&'a ClusterName>,
}

impl ClaimRecord<'_> {
    pub fn retains_data(self) -> bool {
        self.spec.deletion_policy == DeletionPolicy::Retain
    }
}

impl App {
    pub fn kind(&self) -> AppKind {
        AppKind::of(&self.spec)
    }

    pub fn as_claim(&self) -> Option<ClaimRecord<'_>> {
        let (spec, named) =
            (self.spec.claim()?, self.spec.components.first()?.target_clusters.first());
        Some(ClaimRecord { spec, home: named.or(self.chosen.as_ref().map(|it| &it.cluster)) })
    }

    /// The claims that it is bound to, on any cluster and at any stage of a rollout.
    pub fn bindings(&self) -> BTreeSet<&AppName> {
        self.variants_in_use().flatten().flat_map(|component| &component.bindings).collect()
    }
}

impl World {
    pub fn claim(&self, id: &AppId) -> Result<Arc<App>> {
        let claim = self.apps.get(id).filter(|app| app.kind() == AppKind::Claim);
        let missing = || format!("there is no resource {} in {}", id.name, id.env_id());
        claim.cloned().ok_or_else(|| Refusal::NotFound.because(missing()))
    }

    /// The claim, unless it is being deleted.
    pub fn live_claim(&self, id: &AppId) -> Option<ClaimRecord<'_>> {
        self.live_app(id)?.as_claim()
    }

    /// The cluster that has the data of this claim, live or deleted, and the class and parameters
    /// that the data was created with.
    pub fn data_of(&self, id: &AppId) -> Option<(&ClusterName, DataOrigin)> {
        if let Some(live) = self.live_claim(id) {
            return Some((live.home?, live.spec.data_origin()));
        }
        let retained =
            self.retained.get(id).filter(|it| self.clusters.contains_key(&it.cluster))?;
        Some((&retained.cluster, retained.data_origin.clone()))
    }

    pub fn bound_to<'a>(&'a self, claim: &'a AppId) -> impl Iterator<Item = &'a Arc<App>> {
        self.apps_of(&claim.tenant).filter(|app| {
            !app.deleting && app.id.env == claim.env && app.bindings().contains(&claim.name)
        })
    }
}

/// The volumes and retained data that a cluster last reported, stored for while it is offline.
/// Backups leave these out, so a restored hub can tell which clusters it has yet to hear from.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ClusterInventory {
    pub cluster: Uuid,
    /// `None` while the writer is of release 0.1.0, which reports none.
    pub inventory: Option<Inventory>,
}

impl ClusterInventory {
    pub fn is_key(key: &str) -> bool {
        key.starts_with(<Self as super::world::Record>::PREFIX)
    }
}

impl World {
    /// The enrolled clusters that have not said what data they have.
    pub fn unreported(&self) -> impl Iterator<Item = &Cluster> {
        let clusters = self.clusters.values().map(AsRef::as_ref);
        clusters.filter(|it| it.enrolled && !self.inventories.contains_key(&it.id))
    }
}
