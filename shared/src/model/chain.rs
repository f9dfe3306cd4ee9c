//! A tenant's settings for the middleware chain before its apps: rate limit, headers and breaker.

mod stored;

use std::ops::RangeInclusive;
use std::time::Duration;

use derive_more::Display;
use serde::{Deserialize, Serialize};
pub use stored::TenantChain;
use utoipa::ToSchema;

use crate::names::displayed_as_serialized;

/// A tenant's settings for the edge. With the defaults, the edge refuses no request and changes no
/// header that an app sends.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct ChainSettings {
    pub rate_limit: RateLimit,
    pub security_headers: SecurityHeaders,
    pub circuit_breaker: CircuitBreaker,
}

/// How many requests one client address may make of each route.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default = "RateLimit::on", deny_unknown_fields)]
pub struct RateLimit {
    /// Requests per period. 0 turns the limit off.
    pub average: u32,
    #[serde(with = "humantime_serde")]
    #[schema(value_type = String, example = "1m")]
    pub period: Duration,
    pub burst: u32,
}

impl RateLimit {
    /// The allowed periods. A proxy resets its counts at every reload, so it cannot enforce more.
    pub const PERIODS: RangeInclusive<Duration> =
        Duration::from_millis(1)..=Duration::from_hours(24);

    /// The default values of a limit that is turned on.
    pub const fn on() -> Self {
        Self { average: 100, period: Duration::from_mins(1), burst: 50 }
    }

    pub fn is_on(self) -> bool {
        self.average > 0
    }
}

/// Off.
impl Default for RateLimit {
    fn default() -> Self {
        Self { average: 0, ..Self::on() }
    }
}

/// Headers for every response. Caddy adds one only where the app sent none. Traefik cannot make
/// that distinction, and replaces the app's.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct SecurityHeaders {
    /// The `max-age` of `Strict-Transport-Security`, which is sent over TLS only. 0 leaves it out.
    pub hsts_seconds: u32,
    /// Null leaves the header to the app.
    pub frame_options: Option<FrameOptions>,
    pub content_type_nosniff: bool,
    /// Null leaves the header to the app.
    pub referrer_policy: Option<ReferrerPolicy>,
}

/// Only `nosniff` is on. That header has no other value, so it cannot contradict the app.
impl Default for SecurityHeaders {
    fn default() -> Self {
        Self {
            hsts_seconds: 0,
            frame_options: None,
            content_type_nosniff: true,
            referrer_policy: None,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum FrameOptions {
    Deny,
    SameOrigin,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ReferrerPolicy {
    NoReferrer,
    NoReferrerWhenDowngrade,
    Origin,
    OriginWhenCrossOrigin,
    SameOrigin,
    StrictOrigin,
    StrictOriginWhenCrossOrigin,
    UnsafeUrl,
}

displayed_as_serialized!(FrameOptions, ReferrerPolicy);

/// A route answers 503 for a while once more than this share of its requests fail. No share is
/// more than 100, so that turns a test off.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default = "CircuitBreaker::on", rename_all = "camelCase", deny_unknown_fields)]
pub struct CircuitBreaker {
    pub network_error_percent: Percent,
    pub server_error_percent: Percent,
}

impl CircuitBreaker {
    /// The default values of a breaker that is turned on.
    pub const fn on() -> Self {
        Self { network_error_percent: Percent(30), server_error_percent: Percent(25) }
    }

    pub fn is_on(self) -> bool {
        self != Self::default()
    }
}

/// Off.
impl Default for CircuitBreaker {
    fn default() -> Self {
        Self { network_error_percent: Percent(100), server_error_percent: Percent(100) }
    }
}

/// From 0 to 100.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema, Display,
)]
#[serde(try_from = "u8")]
#[display("{}.{:02}", _0 / 100, _0 % 100)] // A ratio, such as `0.25`.
pub struct Percent(u8);

impl Percent {
    pub fn is_all(self) -> bool {
        self.0 == 100
    }
}

impl From<Percent> for u8 {
    fn from(Percent(percent): Percent) -> Self {
        percent
    }
}

impl TryFrom<u8> for Percent {
    type Error = &'static str;

    fn try_from(percent: u8) -> Result<Self, &'static str> {
        (percent <= 100).then_some(Self(percent)).ok_or("a percentage is at most 100")
    }
}
