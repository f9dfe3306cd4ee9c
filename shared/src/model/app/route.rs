//! The options of a route: TLS, health checks and limits.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Label, UrlPath};
use crate::model::chain::{ChainSettings, CircuitBreaker, RateLimit};

/// What one ingress may set for its route.
#[serde_with::skip_serializing_none]
#[serde_with::apply(bool => #[serde(skip_serializing_if = "std::ops::Not::not")])]
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Options {
    pub tls: Option<Tls>,
    pub sticky: bool,
    /// The backend sees the path without the route's prefix.
    pub strip_prefix: bool,
    /// The backend speaks HTTP/2 without TLS.
    pub grpc: bool,
    /// A check that the proxy makes itself, in addition to Consul's.
    pub health_check: Option<HealthCheck>,
    /// Replaces the tenant's setting for this route.
    pub rate_limit: Option<RateLimit>,
    /// Replaces the tenant's setting for this route.
    pub circuit_breaker: Option<CircuitBreaker>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Tls {
    /// Redirects HTTP requests to HTTPS.
    pub redirect: bool,
    /// The Traefik certificate resolver to use. With one, the agent orders no certificate.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cert_resolver: Option<Label>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct HealthCheck {
    pub path: UrlPath,
    #[serde(with = "humantime_serde")]
    pub interval: Duration,
    #[serde(with = "humantime_serde")]
    pub timeout: Duration,
}

impl Default for HealthCheck {
    fn default() -> Self {
        let path = "/healthz".parse().expect("it is a path");
        Self { path, interval: Duration::from_secs(10), timeout: Duration::from_secs(5) }
    }
}

impl Options {
    /// The `tenant`'s settings, with those that this ingress replaces.
    pub fn over(&self, tenant: ChainSettings) -> ChainSettings {
        ChainSettings {
            rate_limit: self.rate_limit.unwrap_or(tenant.rate_limit),
            circuit_breaker: self.circuit_breaker.unwrap_or(tenant.circuit_breaker),
            ..tenant
        }
    }
}
