//! What the hub stores. There is no record per app and cluster: a cluster's intents are computed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use chrono::{DateTime, Utc};
use nomadpaas_shared::api::{CordonStage, CordonView, Labels};
use nomadpaas_shared::certificate::Summary;
use nomadpaas_shared::model::app::{Application, Strategy};
use nomadpaas_shared::model::encrypted::{EncryptedCertificate, EncryptedSecret};
use nomadpaas_shared::model::intent::{Cause, ObjectKey};
use nomadpaas_shared::model::tenant::Tenant;
use nomadpaas_shared::model::{Blob, Generation, Hash, Version};
use nomadpaas_shared::names::{AppId, ClusterName};
use nomadpaas_shared::tls::{Epoch, Pin};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::model::{OldCopies, Rollout};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Cluster {
    pub name: ClusterName,
    pub id: Uuid,
    pub labels: Labels,
    /// An agent has joined, so the cluster may hold something.
    pub enrolled: bool,
    /// Its ready nodes, as its writer last reported. Quotas count a daemon once for each.
    pub nodes: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cordon: Option<Cordon>,
    pub created_at: DateTime<Utc>,
}

/// A join token as the hub stores it, with only the hash of its secret.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TokenRecord {
    pub secret: Hash,
    /// The CA that the token names.
    pub epoch: Epoch,
    pub cluster: ClusterName,
    pub expires_at: DateTime<Utc>,
    pub uses: Option<u32>,
    /// The keys of the agents that have used a token with a limit. An agent that lost the reply can
    /// retry without spending another use.
    pub used_by: BTreeSet<Pin>,
    /// The API key that asked for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub made_by: Option<Hash>,
    /// `None` if release 0.1.0 issued it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub issued_at: Option<DateTime<Utc>>,
    /// The [roll call](super::RollCall) during which it was issued. That roll call does not suspend
    /// it, since it cannot come from the backup.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub roll_call: Option<Generation>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TenantRecord {
    pub tenant: Tenant,
    pub version: Version,
    pub deleting: bool,
}

/// An uploaded certificate.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Certificate {
    #[serde(rename = "sealed")]
    pub encrypted: EncryptedCertificate,
    pub summary: Summary,
    pub version: Version,
    pub updated_at: DateTime<Utc>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Secret {
    #[serde(rename = "sealed")]
    pub encrypted: EncryptedSecret,
    pub version: Version,
    pub updated_at: DateTime<Utc>,
}

/// An app's newest revision, or the one that its rollout went back to.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct App {
    pub id: AppId,
    pub revision: u32,
    pub version: Version,
    pub spec: Application,
    /// The cluster for the components that name none.
    pub chosen: Option<Choice>,
    /// Clusters that came to match after the deploy, and for which the quota has no room yet.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub withheld: BTreeSet<ClusterName>,
    /// What still runs on the clusters that the app is moving away from.
    #[serde(default, skip_serializing_if = "OldCopies::is_empty")]
    pub old_copies: OldCopies,
    /// The submitted document, as an encrypted `RevisionSource`.
    pub source: Blob,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rollout: Option<Arc<Rollout>>,
    /// The revision that this one is a rollback to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub restores: Option<u32>,
    pub author: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub request_id: Option<String>,
    pub updated_at: DateTime<Utc>,
    pub deleting: bool,
}

/// The cluster that a strategy picked.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Choice {
    pub cluster: ClusterName,
    pub strategy: Strategy,
    pub made: Generation,
    /// The clusters that the app was moving away from, as release 0.1.0 stored them. They become
    /// the app's old copies when it is loaded, and nothing sets this any more.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub leaving: BTreeSet<ClusterName>,
}

/// The record of an object's removal from each of its clusters. It outlives the object, so that the
/// hub does not recover the object from an agent that missed the deletion.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Tombstone {
    pub key: ObjectKey,
    /// When the object itself was last deleted, as opposed to moved.
    pub deleted: Option<Version>,
    pub clusters: BTreeMap<ClusterName, RemovalRecord>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct RemovalRecord {
    pub version: Version,
    pub cause: Cause,
    /// The removal goes ahead even if the cluster's deletion budget is spent.
    pub forced: bool,
    /// The cluster has reported that nothing is left.
    pub confirmed: bool,
}

impl Tombstone {
    pub fn is_confirmed(&self) -> bool {
        self.unconfirmed().next().is_none()
    }

    pub fn unconfirmed(&self) -> impl Iterator<Item = (&ClusterName, &RemovalRecord)> {
        self.clusters.iter().filter(|(_, removed)| !removed.confirmed)
    }
}

/// Stands in for the tombstones that were dropped for their age. The hub has seen every object on
/// the cluster up to this generation. So if an agent shows an unknown object that is no newer, the
/// hub deleted it long ago, and must not recover it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TombstoneCutoff {
    pub cluster: Uuid,
    pub generation: Generation,
}

/// A mark on a cluster that keeps new apps off it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Cordon {
    pub stage: CordonStage,
    pub since: DateTime<Utc>,
    /// The apps that were on the cluster when it was cordoned. Selectors bring no others to it.
    pub residents: BTreeSet<AppId>,
}

impl Cordon {
    pub fn view(&self) -> CordonView {
        CordonView { stage: self.stage, since: self.since, remaining: None, apps: Vec::new() }
    }
}

impl Cluster {
    pub fn is_draining(&self) -> bool {
        self.cordon.as_ref().is_some_and(|cordon| cordon.stage == CordonStage::Draining)
    }
}

impl Choice {
    /// The same strategy's choice, of `cluster`.
    pub fn moved_to(&self, cluster: &ClusterName) -> Self {
        Self { cluster: cluster.clone(), leaving: BTreeSet::new(), ..self.clone() }
    }
}
