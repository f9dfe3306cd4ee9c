//! A tenant's secret values.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::format::Stored;
use crate::names::SecretKey;

/// Can be stored and sent, but prints only its keys.
#[derive(derive_more::Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[debug("{:?}", data.keys().collect::<BTreeSet<_>>())]
pub struct SecretData {
    #[schema(value_type = BTreeMap<String, String>)]
    pub data: BTreeMap<SecretKey, String>,
}

impl SecretData {
    /// A Nomad variable holds 64 KiB of keys and values, and the agent adds a little of its own.
    pub const MAX_BYTES: usize = 60 * 1024;

    /// Its length as JSON, which is never less than that of its keys and values.
    pub fn size(&self) -> usize {
        self.encode().len()
    }
}

impl Stored for SecretData {}
