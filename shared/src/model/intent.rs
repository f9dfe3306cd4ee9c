//! Intents: the desired state that the hub signs and sends to a cluster's agents.

use std::collections::BTreeSet;
use std::str::FromStr;

use derive_more::Display;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::app::Component;
use super::encrypted::{EncryptedCertificate, EncryptedSecret};
use super::tenant::Tenant;
use super::{Blob, Version};
use crate::format::Stored;
use crate::names::{AppId, CertificateId, ClusterName, InvalidName, SecretId, TenantName};

/// The desired state of one object in one cluster. The intent with the highest version wins.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Intent {
    pub version: Version,
    /// For a tenant, the version at which the last tenant of this name was deleted. Older intents
    /// under the name belong to that deleted tenant.
    pub since: Option<Version>,
    /// Set for a rollback. The earlier revision's `task` components have run, and do not run again.
    #[serde(default, rename = "rollback", skip_serializing_if = "std::ops::Not::not")]
    pub is_rollback: bool,
    /// The API request that deployed an app, for the agent's log.
    #[serde(rename = "request")]
    pub request_id: Option<String>,
    /// The id of the tenant that the object belongs to. A tenant's own intent has it in its body.
    pub owner: Option<Uuid>,
    /// Set for a tenant or a tombstone, except for a tenant that release 0.1.0 created.
    pub lineage: Option<Box<TenantHistory>>,
    pub body: Body,
}

/// The ids of the other tenants that have had this tenant's name.
#[serde_with::apply(BTreeSet => #[serde(skip_serializing_if = "BTreeSet::is_empty")])]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TenantHistory {
    /// Deleted tenants. This tenant inherits none of their data or rights.
    pub deleted: BTreeSet<Uuid>,
    /// The deleted tenants whose data was to be deleted with them.
    pub purged: BTreeSet<Uuid>,
    /// Other ids of this same tenant, from a hub restore. It owns whatever they own.
    pub merged: BTreeSet<Uuid>,
    /// The apps whose mesh grants to this name were meant for a deleted tenant, and do not apply.
    pub void_grants: BTreeSet<AppId>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Body {
    Tenant(Tenant),
    Certificate(EncryptedCertificate),
    Secret(EncryptedSecret),
    App(AppIntent),
    Removal(Removal),
}

/// The part of an app's revision that one cluster runs. It does not name the cluster, so clusters
/// that run the same components get the same bytes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AppIntent {
    pub id: AppId,
    /// The number that people know this revision by.
    pub revision: u32,
    pub components: Vec<Component>,
    /// The submitted document, which only the hub can decrypt. A hub that was restored from a
    /// backup recovers the revisions that it lost from this.
    pub source: Blob,
}

/// A tombstone: the record that an object was deleted or moved. Nothing else makes an agent delete.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Removal {
    pub key: ObjectKey,
    pub clusters: BTreeSet<ClusterName>,
    pub cause: Cause,
    /// A user forced or confirmed it, so it goes ahead even past a cluster's deletion budget.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub forced: bool,
    /// For an app that moved, the revision that moved it. Its new clusters may not have that yet,
    /// and a restored hub that recovered only the tombstone would run the app nowhere.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub successor: Option<Box<Successor>>,
}

/// A revision without its components. Agents only keep it, for a restored hub to recover.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Successor {
    pub version: Version,
    pub app: AppIntent,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Cause {
    /// The app has moved to other clusters.
    Moved,
    Deleted,
    /// Deleted together with its volumes.
    Purged,
    /// A claim, deleted together with its data as its policy asks.
    Destroyed,
}

impl Intent {
    pub fn new(version: Version, body: Body) -> Self {
        let (since, request_id, owner, lineage) = Default::default();
        Self { version, since, is_rollback: false, request_id, owner, lineage, body }
    }

    pub fn key(&self) -> ObjectKey {
        match &self.body {
            Body::Tenant(tenant) => ObjectKey::Tenant(tenant.name.clone()),
            Body::Certificate(certificate) => ObjectKey::Certificate(certificate.id.clone()),
            Body::Secret(secret) => ObjectKey::Secret(secret.id.clone()),
            Body::App(app) => ObjectKey::App(app.id.clone()),
            Body::Removal(removal) => removal.key.clone(),
        }
    }
}

impl Stored for Intent {}

/// What an intent is about, written `tenant/acme`, `certificate/acme/www`,
/// `secret/acme/default/db` or `app/acme/default/shop`.
///
/// Apps sort last, so whatever goes through keys in order meets what an app needs before the app.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, Display)]
#[serde(try_from = "String", into = "String")]
pub enum ObjectKey {
    #[display("tenant/{_0}")]
    Tenant(TenantName),
    #[display("certificate/{_0}")]
    Certificate(CertificateId),
    #[display("secret/{_0}")]
    Secret(SecretId),
    #[display("app/{_0}")]
    App(AppId),
}

impl ObjectKey {
    pub fn tenant(&self) -> &TenantName {
        match self {
            Self::Tenant(name) => name,
            Self::Certificate(id) => &id.tenant,
            Self::Secret(id) => &id.env.tenant,
            Self::App(id) => &id.tenant,
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum InvalidKey {
    #[error("{0:?} is not a known kind of object")]
    Kind(String),
    #[error(transparent)]
    Name(#[from] InvalidName),
}

impl FromStr for ObjectKey {
    type Err = InvalidKey;

    fn from_str(text: &str) -> Result<Self, InvalidKey> {
        match text.split_once('/') {
            Some(("tenant", name)) => Ok(Self::Tenant(name.parse()?)),
            Some(("certificate", id)) => Ok(Self::Certificate(id.parse()?)),
            Some(("secret", id)) => Ok(Self::Secret(id.parse()?)),
            Some(("app", id)) => Ok(Self::App(id.parse()?)),
            _ => Err(InvalidKey::Kind(text.to_owned())),
        }
    }
}

crate::names::serialized_as_text!(ObjectKey);
