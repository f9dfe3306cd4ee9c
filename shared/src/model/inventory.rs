//! The volumes and retained data in a cluster, as its writer reports them to the hub.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::app::DataOrigin;
use crate::names::{AppId, TenantName, VolumeName};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Inventory {
    /// Each host volume with the ID of its node, whether or not its app still exists.
    pub volumes: BTreeMap<AppId, BTreeMap<VolumeName, String>>,
    /// The deleted claims whose data was retained.
    pub retained: BTreeMap<AppId, DataOrigin>,
    /// The tenants whose id in the cluster differs from the hub's, with the cluster's id.
    #[serde(rename = "namesakes")]
    pub name_conflicts: BTreeMap<TenantName, Uuid>,
}
