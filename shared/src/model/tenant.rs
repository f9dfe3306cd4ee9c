//! Tenants.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use super::chain::{CircuitBreaker, RateLimit, SecurityHeaders};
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
    pub security_headers: SecurityHeaders,
    pub circuit_breaker: CircuitBreaker,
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
