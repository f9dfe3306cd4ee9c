//! Roles and API keys.

use std::time::Duration;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::names::{TenantName, checked_type, displayed_as_serialized};

/// Each role may do all that the ones before it may, except that a viewer may not plan.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum Role {
    /// Asks what a deploy would do in one tenant, and reads nothing else.
    Planner,
    /// Reads one tenant, or the whole fleet.
    Viewer,
    /// Changes a tenant's apps and secrets.
    Deployer,
    /// Runs commands inside a tenant's instances.
    Operator,
    /// Manages a tenant's keys, certificates and settings.
    Owner,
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
    /// The hub keeps only its hash.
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

/// Who the hub takes the caller for.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Identity {
    /// The `actor` of its events.
    pub name: String,
    pub grants: Vec<GrantView>,
    pub expires_at: Option<DateTime<Utc>>,
}
