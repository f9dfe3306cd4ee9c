//! Tenants.

use std::time::Duration;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use crate::names::{Hostname, TenantName};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Tenant {
    /// Tells this tenant from an earlier one of the same name.
    pub id: Uuid,
    pub name: TenantName,
    /// The tenant owns this name and every name under it.
    pub domain: Hostname,
    pub quotas: Quotas,
    pub rate_limit: RateLimit,
    pub created_at: DateTime<Utc>,
}

/// Ceilings across the whole fleet. An absent one is unlimited.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Quotas {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu_mhz: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory_mb: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub apps: Option<u64>,
}

/// How many requests one client address may make of a tenant's apps.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RateLimit {
    /// Requests per period. 0 turns the limit off.
    pub average: u32,
    #[serde(default = "RateLimit::default_period", with = "humantime_serde")]
    #[schema(value_type = String, example = "1m")]
    pub period: Duration,
    #[serde(default = "RateLimit::default_burst")]
    pub burst: u32,
}

impl RateLimit {
    fn default_period() -> Duration {
        Duration::from_mins(1)
    }

    fn default_burst() -> u32 {
        50
    }
}

impl Default for RateLimit {
    fn default() -> Self {
        Self { average: 100, period: Self::default_period(), burst: Self::default_burst() }
    }
}
