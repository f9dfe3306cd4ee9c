//! Git sources, and how far the objects that they declare are in sync.

use std::time::Duration;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::FieldNote;
use crate::names::{EnvName, SourceName, TenantName, displayed_as_serialized};

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct NewSource {
    pub name: SourceName,
    /// It must start with one of the hub's `gitops.allowedUrls`.
    pub url: String,
    /// The repository's default branch unless given.
    pub branch: Option<String>,
    /// The folder to read; the repository's root unless given.
    pub path: Option<String>,
    /// How often to look for a new commit; every minute unless given.
    #[serde(default, with = "humantime_serde")]
    #[schema(value_type = Option<String>, example = "1m")]
    pub interval: Option<Duration>,
    /// Delete what is no longer in Git.
    pub prune: Option<bool>,
    pub credential: Option<Credential>,
    /// For SSH, the server's public keys, as `ssh-keyscan` prints them.
    pub host_keys: Option<String>,
    /// For HTTPS, the CAs to trust for the server, in PEM; the system's unless given.
    pub ca_cert: Option<String>,
}

/// Each field that is given replaces the source's, and an empty one restores the default.
#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct SourcePatch {
    pub url: Option<String>,
    pub branch: Option<String>,
    pub path: Option<String>,
    #[serde(with = "humantime_serde")]
    #[schema(value_type = Option<String>, example = "1m")]
    pub interval: Option<Duration>,
    pub prune: Option<bool>,
    pub credential: Option<Credential>,
    pub host_keys: Option<String>,
    pub ca_cert: Option<String>,
    /// Replace the webhook's secret, and answer with the new one.
    pub rotate_webhook_secret: bool,
    /// Sync a suspended source again.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub resume: bool,
}

/// A credential for a Git repository. The API never returns it.
#[derive(derive_more::Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[debug("Credential(..)")]
pub struct Credential {
    /// For HTTPS; `git` unless given.
    pub username: Option<String>,
    /// For HTTPS, a password or an access token.
    pub password: Option<String>,
    /// For SSH, a private key that has no passphrase.
    pub ssh_key: Option<String>,
}

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SyncRequest {
    /// Also undo changes that were made outside Git with `force`.
    pub force: bool,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct SourceView {
    pub name: SourceName,
    /// Null for a source of the fleet.
    pub tenant: Option<TenantName>,
    pub url: String,
    /// Null for the repository's default branch.
    pub branch: Option<String>,
    pub path: String,
    #[serde(with = "humantime_serde")]
    #[schema(value_type = String, example = "1m")]
    pub interval: Duration,
    pub prune: bool,
    pub has_credential: bool,
    /// The path on the hub that a Git server posts to after a push.
    pub webhook_path: String,
    /// Only in the answer to the request that made it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub webhook_secret: Option<String>,
    pub state: SourceState,
    /// Why the state is not `synced`.
    pub message: String,
    /// The last commit that was read.
    pub commit: Option<String>,
    /// When that commit was first read.
    pub synced_at: Option<DateTime<Utc>>,
    pub object_count: usize,
    /// Lists of sources leave these out.
    pub objects: Vec<SyncedObject>,
    /// The first 100. Lists of sources leave these out.
    pub problems: Vec<FileNote>,
    /// The first 100 warnings, such as unknown keys. Lists of sources leave these out.
    pub warnings: Vec<FileNote>,
    pub created_at: DateTime<Utc>,
}

/// The state of a Git source as a whole.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum SourceState {
    /// A sync has been requested, and has not finished yet.
    Syncing,
    /// The hub has applied the last commit that it read, and every object matches it.
    Synced,
    /// At least one object differs from Git. For example, someone changed it with `--force`, or it
    /// was removed from Git and not pruned.
    OutOfSync,
    /// At least one file has errors or was refused. `nomadpaas source show` lists the problems.
    Failed,
    /// The hub cannot read the repository, and the message says why. Everything that the source
    /// deployed stays as it is.
    Unreachable,
    /// The API key that added the source was revoked, so the hub no longer syncs it. Run `nomadpaas
    /// source update NAME --resume` to continue.
    Suspended,
}

/// An error or a warning about a file of the repository.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct FileNote {
    /// The file's path, relative to the source's folder.
    pub file: String,
    #[serde(flatten)]
    pub note: FieldNote,
}

/// Something that a source owns.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct SyncedObject {
    pub kind: ObjectKind,
    /// Null for a tenant or a cluster.
    pub env: Option<EnvName>,
    pub name: String,
    #[serde(flatten)]
    pub provenance: Provenance,
}

/// The kinds of object that a Git source can declare.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum ObjectKind {
    /// A cluster's labels. Only a source of the fleet may declare them.
    Cluster,
    /// A tenant. Only a source of the fleet may declare one.
    Tenant,
    /// A claim for a resource, such as a database.
    Resource,
    /// An app.
    App,
}

/// Where in Git an object is declared, and whether it is as declared there.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Provenance {
    pub source: SourceName,
    /// The file's path, relative to the source's folder.
    pub file: String,
    /// The commit from which its document was last applied.
    pub commit: String,
    pub state: SyncState,
    /// Why the state is not `synced`.
    pub message: String,
}

/// Whether one object of a Git source matches its file.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum SyncState {
    /// The object matches its file in Git.
    Synced,
    /// The object differs from Git, because someone changed it with `--force` or the rollout of
    /// Git's revision failed. `nomadpaas source sync --force` undoes a forced change.
    OutOfSync,
    /// The object's file was refused, or a file has errors, so the object stays as it was.
    Failed,
    /// The object is no longer in Git, and was not pruned. The message says why.
    Orphaned,
    /// The hub cannot read the repository, so it cannot compare the object with Git.
    Unknown,
}

displayed_as_serialized!(SourceState, ObjectKind, SyncState);
