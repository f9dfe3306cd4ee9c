//! Creating, changing and showing a tenant.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::chain::{CircuitBreaker, RateLimit, SecurityHeaders};
use crate::model::quota::{Quotas, Usage};
use crate::model::status::Phase;
use crate::model::tenant::{PlacementRules, Tenant};
use crate::names::{Hostname, TenantName};

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct NewTenant {
    pub name: TenantName,
    pub domain: Hostname,
    pub quotas: Option<Quotas>,
    pub placement: Option<PlacementRules>,
    pub rate_limit: Option<RateLimit>,
    pub security_headers: Option<SecurityHeaders>,
    pub circuit_breaker: Option<CircuitBreaker>,
}

impl NewTenant {
    pub fn new(name: TenantName, domain: Hostname) -> Self {
        Self {
            name,
            domain,
            quotas: None,
            placement: None,
            rate_limit: None,
            security_headers: None,
            circuit_breaker: None,
        }
    }
}

/// Each field that is given replaces the tenant's.
#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct TenantPatch {
    pub domain: Option<Hostname>,
    pub quotas: Option<Quotas>,
    pub placement: Option<PlacementRules>,
    pub rate_limit: Option<RateLimit>,
    pub security_headers: Option<SecurityHeaders>,
    pub circuit_breaker: Option<CircuitBreaker>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct TenantView {
    #[serde(flatten)]
    pub tenant: Tenant,
    /// What counts against the quotas.
    pub usage: Usage,
    pub phase: Phase,
    pub message: String,
    /// Only in the answer to a change: the apps that it moves off a cluster.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub leaving: Vec<super::Occupant>,
}
