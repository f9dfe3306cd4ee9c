//! A tenant's chain as it is stored, and the upgrade from the defaults of release 0.1.0.
//!
//! That release wrote its defaults into every tenant. They are replaced whenever such a tenant is
//! read, which covers the hub's store, a backup, and the signed intent that an agent still holds.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    ChainSettings, CircuitBreaker, FrameOptions, RateLimit, ReferrerPolicy, SecurityHeaders,
};

/// Release 0.1.0 wrote no version, which reads as 0.
const DEFAULTS_VERSION: u32 = 1;

/// A tenant's settings for the edge, with what an upgrade needs to know of their origin.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(from = "StoredChain", rename_all = "camelCase")]
pub struct TenantChain {
    #[serde(flatten)]
    pub settings: ChainSettings,
    /// Which defaults were in force when the settings were written. It tells a value that someone
    /// chose from the same value as an earlier release's default.
    defaults_version: u32,
    /// The settings before an upgrade replaced their defaults. It goes when they are next changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    upgraded_from: Option<ChainSettings>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct StoredChain {
    #[serde(flatten)]
    settings: ChainSettings,
    #[serde(default)]
    defaults_version: u32,
    upgraded_from: Option<ChainSettings>,
}

impl TenantChain {
    pub fn new(settings: ChainSettings) -> Self {
        Self { settings, defaults_version: DEFAULTS_VERSION, upgraded_from: None }
    }

    /// The default settings, as a tenant of release 0.1.0 has them after the upgrade.
    pub fn upgraded_defaults() -> Self {
        Self::upgrade(OLD_DEFAULTS)
    }

    /// Whether an upgrade replaced defaults in it, and nobody has changed it since.
    pub fn is_upgraded(self) -> bool {
        self.upgraded_from.is_some()
    }

    /// Replaces the settings. Equal settings change nothing, and so restart no job.
    #[must_use]
    pub fn with(self, settings: ChainSettings) -> Self {
        if settings == self.settings { self } else { Self::new(settings) }
    }

    /// Puts back settings that the tenant had chosen before the upgrade. The fingerprint stays as
    /// it is, so no job restarts.
    #[must_use]
    pub fn restored(self, settings: ChainSettings) -> Self {
        Self { settings, ..self }
    }

    /// The settings that jobs' fingerprints cover. An upgrade leaves these as they were, because
    /// another fingerprint would register every routed job again.
    pub fn fingerprinted(self) -> ChainSettings {
        self.upgraded_from.unwrap_or(self.settings)
    }

    /// Replaces each setting that equals 0.1.0's default with the new one, header by header.
    fn upgrade(stored: ChainSettings) -> Self {
        fn unless_default<T: Copy + PartialEq + Default>(value: T, old_default: T) -> T {
            if value == old_default { T::default() } else { value }
        }

        let (headers, old) = (stored.security_headers, OLD_DEFAULTS.security_headers);
        let settings = ChainSettings {
            rate_limit: unless_default(stored.rate_limit, OLD_DEFAULTS.rate_limit),
            security_headers: SecurityHeaders {
                hsts_seconds: unless_default(headers.hsts_seconds, old.hsts_seconds),
                frame_options: unless_default(headers.frame_options, old.frame_options),
                referrer_policy: unless_default(headers.referrer_policy, old.referrer_policy),
                ..headers
            },
            circuit_breaker: unless_default(stored.circuit_breaker, OLD_DEFAULTS.circuit_breaker),
        };
        Self { upgraded_from: (settings != stored).then_some(stored), ..Self::new(settings) }
    }
}

impl From<StoredChain> for TenantChain {
    fn from(StoredChain { settings, defaults_version, upgraded_from }: StoredChain) -> Self {
        match defaults_version {
            0 => Self::upgrade(settings),
            _ => Self { settings, defaults_version, upgraded_from },
        }
    }
}

const OLD_DEFAULTS: ChainSettings = ChainSettings {
    rate_limit: RateLimit::on(),
    security_headers: SecurityHeaders {
        hsts_seconds: 365 * 24 * 60 * 60,
        frame_options: Some(FrameOptions::Deny),
        content_type_nosniff: true,
        referrer_policy: Some(ReferrerPolicy::StrictOriginWhenCrossOrigin),
    },
    circuit_breaker: CircuitBreaker::on(),
};
