//! The requests that the hub makes of a cluster's writer, each on a stream of its own.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::AppRequest;
use crate::api::site::SiteRequest;
use crate::names::{AppId, EnvId, VolumeName};

/// The stream's first frame from the hub. The agent's first is an [`Answer`].
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Request {
    /// The environment's Consul token, after replacing it if `rotate`. `tenant` is its owner's id.
    ConsulToken {
        env: EnvId,
        tenant: Uuid,
        rotate: bool,
    },
    /// About what the cluster runs in place of the hub's revisions.
    Site(SiteRequest),
    /// A page of one of the lists in [`crate::api::inventory`].
    Nodes(PageRequest),
    Jobs(PageRequest),
    Allocations(PageRequest),
    /// Deletes one host volume with its data. `tenant` is the id of its owner.
    DeleteVolume {
        app: AppId,
        volume: VolumeName,
        tenant: Uuid,
    },
    /// `tenant` is the id of the app's owner.
    App {
        app: AppId,
        tenant: Uuid,
        request: AppRequest,
    },
}

/// Which page of one of Nomad's lists to return.
#[derive(Debug, Serialize, Deserialize)]
pub struct PageRequest {
    /// `None` for all namespaces.
    pub namespace: Option<String>,
    pub limit: u32,
    pub cursor: Option<String>,
}

pub type Answer<T> = Result<T, Rejection>;

/// Why an agent did not do what was asked.
#[derive(Debug, thiserror::Error, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Rejection {
    #[error("{0}")]
    NotFound(String),
    /// The cluster's current state does not allow it.
    #[error("{0}")]
    Conflict(String),
    /// A retry may succeed.
    #[error("{0}")]
    Unavailable(String),
}
