//! TLS certificates for tenants' hosts. Start at [`Bundle::read`], which checks a chain and its
//! key.
//!
//! This module uses only `names` and `format`. The certificates of the hub and agents are in `tls`.

pub mod api;
mod read;

use std::collections::BTreeSet;

use chrono::{DateTime, Utc};
use derive_more::From;
pub use read::{Unusable, valid_hosts};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::format::Stored;
use crate::names::HostPattern;

/// Text that may hold a private key, and so cannot be printed.
#[derive(derive_more::Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema, From)]
#[debug("Pem(..)")]
pub struct Pem(String);

impl Pem {
    pub fn expose(&self) -> &str {
        &self.0
    }
}

/// A certificate chain and its private key. It is only ever stored encrypted.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Bundle {
    pub summary: Summary,
    /// PEM: the host's own certificate, then each one's issuer.
    pub chain: String,
    pub key: Pem,
}

impl Stored for Bundle {}

/// What a certificate tells anyone who connects.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    /// Its subject alternative names.
    #[schema(value_type = Vec<String>)]
    pub hosts: BTreeSet<HostPattern>,
    /// Where that is a host name. Clients ignore it, but proxies choose a certificate by it too.
    #[schema(value_type = Option<String>)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub common_name: Option<HostPattern>,
    pub issuer: String,
    pub not_before: DateTime<Utc>,
    pub not_after: DateTime<Utc>,
}

impl Summary {
    pub fn covers(&self, host: &HostPattern) -> bool {
        self.hosts.iter().any(|own| own.covers(host))
    }

    /// Every name for which a proxy might present the certificate.
    pub fn names(&self) -> impl Iterator<Item = &HostPattern> {
        self.hosts.iter().chain(&self.common_name)
    }
}
