//! Roles and API keys.

use std::time::Duration;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::names::{TenantName, checked_type, displayed_as_serialized};

/// What an API key or a signed-in user may do. Each role includes the ones before it, except that a
/// viewer may not plan.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum Role {
    /// May run `nomadpaas plan` in one tenant, and read nothing else of it. This role is meant for
    /// checks on pull requests.
    Planner,
    /// May read one tenant's apps, logs and events, and the names of its secrets. A viewer of the
    /// fleet may read every tenant and the clusters.
    Viewer,
    /// May also plan, deploy, promote, roll back, restart, scale and delete a tenant's apps, and
    /// set and delete its secrets, in every environment.
    Deployer,
    /// May also run commands inside the tenant's instances with `nomadpaas exec`.
    Operator,
    /// May also manage the tenant's API keys, certificates, Consul tokens and Git sources, and
    /// change its rate limit, security headers and circuit breaker.
    Owner,
    /// May do everything, across the fleet. Only an admin manages clusters, creates and deletes
    /// tenants, and sets their domains, quotas and placement.
    Admin,
}

impl Role {
    /// Checks that the role can be granted in one tenant (`has_tenant`), or else fleet-wide.
    pub fn check_scope(self, has_tenant: bool) -> Result<(), String> {
        match (self, has_tenant) {
            (Self::Admin, true) => Err("the role admin cannot be limited to a tenant".into()),
            (Self::Planner | Self::Deployer | Self::Operator | Self::Owner, false) => {
                Err(format!("the role {self} needs a tenant"))
            }
            _ => Ok(()),
        }
    }
}

displayed_as_serialized!(Role);

checked_type! {
    /// Tells an API key from the others of its tenant, or of the fleet.
    KeyName, "key name", key_name
}

fn key_name(text: &str) -> Result<String, String> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.@".contains(c);
    let starts_well = text.starts_with(|c: char| c.is_ascii_alphanumeric());
    if starts_well && text.len() <= 63 && text.chars().all(is_plain) {
        return Ok(text.to_owned());
    }
    Err("use up to 63 letters, digits and any of -_.@, and start with a letter or digit".into())
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewKey {
    pub name: KeyName,
    pub role: Role,
    /// 90 days unless given, and never longer than the key that asks has left.
    #[serde(default, with = "humantime_serde")]
    #[schema(value_type = Option<String>, example = "30d")]
    pub ttl: Option<Duration>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct KeyView {
    pub name: KeyName,
    #[serde(flatten)]
    pub grant: GrantView,
    pub created_by: String,
    pub created_at: DateTime<Utc>,
    pub expires_at: DateTime<Utc>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct IssuedKey {
    /// The API key. It cannot be read again, because the hub keeps only its hash.
    pub key: String,
    #[serde(flatten)]
    pub view: KeyView,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct RevokedKeys {
    pub revoked: Vec<KeyView>,
    /// The Git sources that those keys had added, as `TENANT/NAME`, or `NAME` for the fleet's.
    #[serde(default)]
    pub suspended_sources: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct GrantView {
    pub role: Role,
    /// Null for the whole fleet.
    pub tenant: Option<TenantName>,
}

/// The caller's name and roles.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Identity {
    /// The `actor` of its events.
    pub name: String,
    pub grants: Vec<GrantView>,
    pub expires_at: Option<DateTime<Utc>>,
}
