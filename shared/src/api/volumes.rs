//! Host volumes.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::names::{AppName, ClusterName, EnvName};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct VolumeView {
    /// `APP--VOLUME`.
    pub name: String,
    pub env: EnvName,
    /// The app or the claim that it was made for.
    pub app: AppName,
    pub cluster: ClusterName,
    /// The ID in Nomad of the node that has the data.
    pub node: String,
    /// No app uses it any more.
    pub retained: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct DeletedVolume {
    /// A message for each folder that Nomad has left on its node. Only a restore of Nomad leads to one.
    pub leftovers: Vec<String>,
}

impl VolumeView {
    /// A key that is unique among a tenant's volumes.
    pub fn key(&self) -> String {
        format!("{}/{}/{}", self.env, self.name, self.cluster)
    }
}
