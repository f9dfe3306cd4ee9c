//! The data that a cluster keeps, as its writer reports it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::app::Footing;
use crate::names::{AppId, TenantName, VolumeName};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Inventory {
    /// Each host volume with the ID of its node, whether or not its app still exists.
    pub volumes: BTreeMap<AppId, BTreeMap<VolumeName, String>>,
    /// The deleted claims whose data was retained.
    pub retained: BTreeMap<AppId, Footing>,
    /// The names under which the cluster has another tenant than the hub's, with that one's id.
    pub namesakes: BTreeMap<TenantName, Uuid>,
}
