//! The middlewares that the platform's own routes use.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;

use super::breaker;
use crate::edge::Chain;
use crate::model::app::{Options, UrlPath};
use crate::model::chain::{ChainSettings, FrameOptions, ReferrerPolicy, SecurityHeaders};

#[serde_with::skip_serializing_none]
#[derive(Serialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub(super) enum Middleware<'a> {
    RateLimit {
        average: u32,
        period: Millis,
        burst: u32,
    },
    #[serde(rename = "headers")]
    Identity {
        custom_request_headers: BTreeMap<String, String>,
    },
    #[serde(rename = "headers")]
    Security {
        sts_seconds: Option<u32>,
        custom_frame_options_value: Option<FrameOptions>,
        content_type_nosniff: bool,
        referrer_policy: Option<ReferrerPolicy>,
    },
    CircuitBreaker {
        expression: String,
    },
    Retry {
        attempts: u32,
    },
    StripPrefix {
        prefixes: [&'a UrlPath; 1],
    },
    RedirectScheme {
        scheme: &'static str,
        permanent: bool,
    },
    IpAllowList {
        source_range: [&'static str; 1],
        reject_status_code: u16,
    },
}

/// A duration in Go's syntax, such as `1500ms`.
#[derive(derive_more::Display, serde_with::SerializeDisplay)]
#[display("{}ms", _0.as_millis())]
pub(super) struct Millis(pub Duration);

impl Middleware<'_> {
    pub const TO_HTTPS: Self = Self::RedirectScheme { scheme: "https", permanent: true };

    /// Retries on another backend, which Traefik does only if no byte of the request was sent. This
    /// covers a replica that crashed, or that stopped while the node's agent was down.
    pub const NEXT_BACKEND: Self = Self::Retry { attempts: 3 };

    /// Answers 404. Traefik has no middleware for a fixed response, so this allows only the
    /// broadcast address, which no client has, and rejects all others with 404.
    pub const NOT_FOUND: Self =
        Self::IpAllowList { source_range: ["255.255.255.255/32"], reject_status_code: 404 };
}

/// One middleware of a tenant's [`Chain`].
#[derive(Clone, Copy)]
pub(super) enum ChainStep {
    RateLimit,
    Identity,
    Security,
    Breaker,
}

impl ChainStep {
    /// The steps that `settings` enables, in order.
    pub fn of(settings: ChainSettings) -> impl Iterator<Item = Self> {
        let SecurityHeaders { hsts_seconds, frame_options, content_type_nosniff, referrer_policy } =
            settings.security_headers;
        let has_headers = hsts_seconds > 0
            || frame_options.is_some()
            || content_type_nosniff
            || referrer_policy.is_some();
        let steps = [
            (Self::RateLimit, settings.rate_limit.is_on()),
            (Self::Identity, true),
            (Self::Security, has_headers),
            (Self::Breaker, settings.circuit_breaker.is_on()),
        ];
        steps.into_iter().filter_map(|(step, is_on)| is_on.then_some(step))
    }

    /// Whether the ingress replaces the tenant's settings for this step.
    pub fn is_set_by(self, options: &Options) -> bool {
        match self {
            Self::RateLimit => options.rate_limit.is_some(),
            Self::Breaker => options.circuit_breaker.is_some(),
            Self::Identity | Self::Security => false,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::RateLimit => "limit",
            Self::Identity => "identity",
            Self::Security => "security",
            Self::Breaker => "breaker",
        }
    }

    pub fn middleware(self, chain: &Chain, settings: ChainSettings) -> Middleware<'static> {
        let (limit, headers) = (settings.rate_limit, settings.security_headers);
        match self {
            Self::RateLimit => Middleware::RateLimit {
                average: limit.average,
                period: Millis(limit.period),
                burst: limit.burst,
            },
            Self::Identity => {
                let set = chain.identity().map(|(name, value)| (name.to_owned(), value));
                let removed = Chain::spoofable_headers().map(|name| (name, String::new()));
                Middleware::Identity { custom_request_headers: set.chain(removed).collect() }
            }
            Self::Security => Middleware::Security {
                sts_seconds: Some(headers.hsts_seconds).filter(|seconds| *seconds > 0),
                custom_frame_options_value: headers.frame_options,
                content_type_nosniff: headers.content_type_nosniff,
                referrer_policy: headers.referrer_policy,
            },
            Self::Breaker => Middleware::CircuitBreaker {
                expression: breaker::expression(settings.circuit_breaker),
            },
        }
    }
}
