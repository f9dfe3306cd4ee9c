//! Secrets. The API accepts values, and never returns them.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::status::Phase;
use crate::names::{AppName, EnvName, SecretKey, SecretPath, TenantName};

/// A change to some keys of a secret. It holds values, and so cannot be printed.
#[derive(Serialize, ToSchema)]
pub struct SecretPatch {
    /// The new value of each key, or null to drop the key.
    #[schema(value_type = BTreeMap<String, Option<String>>)]
    pub data: BTreeMap<SecretKey, Option<String>>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct SecretView {
    pub path: SecretPath,
    pub tenant: TenantName,
    pub env: EnvName,
    pub keys: Vec<SecretKey>,
    /// The app whose file gives the values, if they are inline.
    pub inline_in: Option<AppName>,
    pub used_by: Vec<AppName>,
    /// How far the newest values have come on the clusters that run the environment.
    pub phase: Phase,
    pub message: String,
    pub updated_at: DateTime<Utc>,
}
