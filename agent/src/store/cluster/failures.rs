//! What is kept of an app's last failed revision: how its instances ended, and their last lines.
//!
//! Nomad forgets both when a revert purges a task or a node collects an allocation. Logs can hold
//! secrets, so the record is encrypted, and can be read only for the tenant whose app failed.

use nomadpaas_shared::api::instances::Instance;
use nomadpaas_shared::api::logs::LogStream;
use nomadpaas_shared::format::Stored;
use nomadpaas_shared::model::Generation;
use nomadpaas_shared::names::AppId;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::Records;
use crate::model::error::{ApiError, Result};
use crate::store::Store;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Failure {
    /// The generation of the content that failed.
    pub content: Generation,
    pub revision: u32,
    /// The status message at the time.
    pub message: String,
    /// Nomad gave up on the revision, and was asked to keep trying.
    pub is_retried: bool,
    pub instances: Vec<FailedInstance>,
}

impl Stored for Failure {}

#[derive(Debug, Serialize, Deserialize)]
pub struct FailedInstance {
    pub view: Instance,
    /// The container that failed, whose lines these are.
    pub task: String,
    pub lines: Vec<(LogStream, Vec<String>)>,
}

/// An app's last failure, with what is needed to replace it in Consul.
pub struct LastFailure {
    /// `None` also for a record that cannot be decrypted, which may then be replaced.
    pub failure: Option<Failure>,
    path: String,
    owner: String,
    index: u64,
}

impl LastFailure {
    pub async fn read(store: &Store, app: &AppId, tenant: Uuid) -> Result<Self, ApiError> {
        let path = path(store, app);
        let (pair, owner) = (store.consul.get(&path).await?, format!("{path} {tenant}"));
        let failure = pair.as_ref().and_then(|it| store.data_key().decrypt(&owner, &it.value));
        Ok(Self { failure, path, owner, index: pair.map_or(0, |it| it.modify_index) })
    }

    pub async fn replace(&self, records: &Records<'_>, failure: &Failure) -> Result<()> {
        let encrypted = records.store.data_key().encrypt(&self.owner, failure);
        records.swap(&self.path, self.index, Some(encrypted)).await.map(drop)
    }

    pub async fn delete(records: &Records<'_>, app: &AppId) -> Result<()> {
        records.delete_key(&path(records.store, app)).await
    }
}

fn path(store: &Store, app: &AppId) -> String {
    super::key(store, format_args!("failures/{app}"))
}
