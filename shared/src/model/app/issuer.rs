//! Dynamic secrets: credentials and certificates that a Vault engine issues to each task.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::is_default;
use crate::names::{EngineRole, HostPattern, SecretKey};

/// One field of an issuer's response. A task asks each issuer once, so its fields match.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct IssuedRef {
    pub issuer: Issuer,
    pub key: SecretKey,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Issuer {
    /// Credentials under a lease, such as a database's user and password.
    Dynamic { role: EngineRole },
    /// A certificate and its key.
    Pki {
        role: EngineRole,
        common_name: HostPattern,
        #[serde(default, skip_serializing_if = "is_default")]
        alt_names: BTreeSet<HostPattern>,
        /// The Vault role's default TTL unless given.
        #[serde(default, skip_serializing_if = "is_default")]
        ttl_seconds: Option<u64>,
    },
}

impl Issuer {
    pub fn role(&self) -> &EngineRole {
        let (Self::Dynamic { role } | Self::Pki { role, .. }) = self;
        role
    }
}
