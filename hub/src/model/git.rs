//! What the hub stores of Git sources, and of the objects that they own.

use std::time::Duration;

use chrono::{DateTime, Utc};
use nomadpaas_shared::api::source::{Credential, FileNote, ObjectKind};
use nomadpaas_shared::format::Stored;
use nomadpaas_shared::model::{Blob, Generation, Hash};
use nomadpaas_shared::names::{AppId, ClusterName, EnvName, SourceName, TenantName};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::git_url::GitUrl;
use super::{About, App, AppKind, Keys, Refusal, Result};

#[derive(
    Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, derive_more::Display,
)]
#[display("{}{name}", tenant.as_ref().map(|it| format!("{it}/")).unwrap_or_default())]
pub struct SourceId {
    /// `None` for an admin's source, which may declare tenants and clusters.
    pub tenant: Option<TenantName>,
    pub name: SourceName,
}

impl SourceId {
    pub fn about(&self) -> About<'_> {
        self.tenant.as_ref().map_or(About::Hub, About::Tenant)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct GitSource {
    pub id: SourceId,
    /// The source's id in its webhook's path.
    pub hook: Uuid,
    /// When its settings last changed.
    pub version: Generation,
    pub remote: Remote,
    pub interval: Duration,
    pub prune: bool,
    /// Its [`Secrets`], encrypted.
    pub secrets: Blob,
    pub has_credential: bool,
    /// When a sync was last requested. Storing this is how any replica wakes the one that syncs.
    pub requested: Generation,
    pub status: Status,
    /// The API key that last set the URL, branch or path, or resumed the source.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub added_by: Option<Hash>,
    /// That key was not an admin's, so the repository must be shown to be the tenant's own.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_self_served: bool,
    /// Why it is not synced until someone resumes it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub suspended: Option<String>,
    pub created_at: DateTime<Utc>,
}

/// What to fetch. Empty text stands for the default.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Remote {
    pub url: GitUrl,
    pub branch: String,
    pub path: String,
    /// Each is a type, a space and the key in base64.
    pub host_keys: Vec<String>,
    pub ca_cert: String,
}

impl Remote {
    /// A hash of the URL, branch and path. It changes when the source is pointed at other files.
    pub fn place(&self) -> Hash {
        Hash::of(&(&self.url, &self.branch, &self.path))
    }
}

/// How the last sync went.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    /// The last [`GitSource::requested`] that a sync has answered.
    pub answered: Generation,
    pub commit: Option<String>,
    pub synced_at: Option<DateTime<Utc>>,
    /// Why the repository could not be read.
    pub failure: Option<String>,
    /// That commit's [`Notes`]. They are encrypted, since one may quote a secret.
    pub notes: Blob,
    pub has_problems: bool,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Secrets {
    pub credential: Credential,
    pub webhook: String,
}

impl Stored for Secrets {}

#[derive(Default, PartialEq, Serialize, Deserialize)]
pub struct Notes {
    pub problems: Vec<FileNote>,
    pub warnings: Vec<FileNote>,
}

impl Notes {
    /// The limit of each list, which is more than anyone reads at once.
    const MOST: usize = 100;

    pub fn new(mut problems: Vec<FileNote>, warnings: &[FileNote]) -> Self {
        problems.sort_by(|a, b| a.file.cmp(&b.file));
        problems.truncate(Self::MOST);
        Self { problems, warnings: warnings.iter().take(Self::MOST).cloned().collect() }
    }
}

impl Stored for Notes {}

impl GitSource {
    pub fn secrets(&self, keys: &Keys) -> Result<Secrets> {
        keys.at_rest.decrypt(self.hook, &self.secrets).ok_or_else(|| {
            let name = &self.id.name;
            Refusal::Conflict.because(format!("the source {name} is damaged; add it again"))
        })
    }

    pub fn notes(&self, keys: &Keys) -> Notes {
        keys.at_rest.decrypt(self.hook, &self.status.notes).unwrap_or_default()
    }

    pub fn is_syncing(&self) -> bool {
        self.suspended.is_none() && self.status.answered < self.requested
    }
}

/// What a source can own, in the order in which it is applied.
#[derive(
    Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, derive_more::Display,
)]
#[serde(rename_all = "camelCase")]
pub enum Object {
    #[display("cluster {_0}")]
    Cluster(ClusterName),
    #[display("tenant {_0}")]
    Tenant(TenantName),
    #[display("resource {_0}")]
    Resource(AppId),
    #[display("app {_0}")]
    App(AppId),
}

impl From<&App> for Object {
    fn from(app: &App) -> Self {
        match app.kind() {
            AppKind::App => Self::App(app.id.clone()),
            AppKind::Claim => Self::Resource(app.id.clone()),
        }
    }
}

impl Object {
    /// Its kind, its environment if it has one, and its name.
    pub fn parts(&self) -> (ObjectKind, Option<&EnvName>, &str) {
        match self {
            Self::Cluster(name) => (ObjectKind::Cluster, None, name.as_str()),
            Self::Tenant(name) => (ObjectKind::Tenant, None, name.as_str()),
            Self::Resource(id) => (ObjectKind::Resource, Some(&id.env), id.name.as_str()),
            Self::App(id) => (ObjectKind::App, Some(&id.env), id.name.as_str()),
        }
    }

    pub fn about(&self) -> About<'_> {
        match self {
            Self::Cluster(name) => About::Cluster(name),
            Self::Tenant(name) => About::Tenant(name),
            Self::Resource(id) | Self::App(id) => About::App(id),
        }
    }
}

/// An object that a source has applied.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Owned {
    pub object: Object,
    pub source: SourceId,
    pub file: String,
    /// The commit that last changed its document.
    pub commit: String,
    /// The hash of that document.
    pub digest: Hash,
    /// The source's [place](Remote::place) when it last declared the object.
    pub place: Hash,
    /// A hash of the object after the last sync. `None` once it is known to have changed.
    pub stamp: Option<Hash>,
    /// How the object came to differ from its document. That stays until the document changes.
    pub drift: Option<String>,
    /// Another source that declares it too.
    pub claimed_by: Option<SourceId>,
    pub fault: Option<Fault>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Fault {
    /// A file that may hold it cannot be read, or its document was refused.
    Broken,
    Orphaned(KeepReason),
}

/// Why an object that has left Git is still there.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, derive_more::Display)]
#[serde(rename_all = "camelCase")]
pub enum KeepReason {
    #[display("the source does not prune")]
    NoPruning,
    /// It is a tenant or a cluster, on which too much depends.
    #[display("tenants and clusters are never pruned")]
    NeverPruned,
    #[display("another source is about to take it over")]
    Claimed,
    #[display("an app is still bound to it")]
    Bound,
    #[display("pruning it would delete its data; to do that, run `nomadpaas resource delete`")]
    Destructive,
    #[display("nothing is pruned while the folder has no documents at all")]
    EmptyTree,
    #[display(
        "the source's URL, branch or path has changed since; `nomadpaas source sync --force` \
         prunes it"
    )]
    Moved,
    #[serde(rename = "strayed")]
    #[display("it was changed outside Git; `nomadpaas source sync --force` prunes it")]
    Drifted,
    #[display("another source of the branch has yet to read this commit")]
    Waiting,
    #[display("nothing is pruned while a file has a problem")]
    Problems,
}
