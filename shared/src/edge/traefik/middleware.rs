//! The middlewares that the platform's own routes use.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;

use super::{Dynamic, breaker, entry};
use crate::edge::Chain;
use crate::model::app::{Options, UrlPath};
use crate::model::chain::{
    ChainSettings, FrameOptions, RateLimit, ReferrerPolicy, SecurityHeaders,
};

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

impl Dynamic {
    /// Defines the middlewares of a tenant's chain that are turned on, and returns their names in
    /// order. One that the ingress sets is named after `own`, and the others after `shared`.
    pub(super) fn add_chain(
        &mut self,
        chain: &Chain,
        options: &Options,
        own: &str,
        shared: &str,
    ) -> Vec<String> {
        let ChainSettings { rate_limit, security_headers: headers, circuit_breaker } =
            options.over(chain.settings());
        let mut names = Vec::new();
        let mut add = |step: &str, is_own: bool, define: &dyn Fn() -> Middleware<'static>| {
            let owner = if is_own { own } else { shared };
            names.push(self.middleware(format!("{owner}---{step}"), define));
        };
        if rate_limit.is_on() {
            let RateLimit { average, period, burst } = rate_limit;
            let limit = || Middleware::RateLimit { average, period: Millis(period), burst };
            add("limit", options.rate_limit.is_some(), &limit);
        }
        add("identity", false, &|| {
            let set = chain.identity().map(|(name, value)| (name.to_owned(), value));
            let removed = Chain::spoofable_headers().map(|name| (name, String::new()));
            Middleware::Identity { custom_request_headers: set.chain(removed).collect() }
        });
        let no_headers = SecurityHeaders {
            hsts_seconds: 0,
            frame_options: None,
            content_type_nosniff: false,
            referrer_policy: None,
        };
        if headers != no_headers {
            add("security", false, &|| Middleware::Security {
                sts_seconds: Some(headers.hsts_seconds).filter(|seconds| *seconds > 0),
                custom_frame_options_value: headers.frame_options,
                content_type_nosniff: headers.content_type_nosniff,
                referrer_policy: headers.referrer_policy,
            });
        }
        if circuit_breaker.is_on() {
            add("breaker", options.circuit_breaker.is_some(), &|| Middleware::CircuitBreaker {
                expression: breaker::expression(circuit_breaker),
            });
        }
        names
    }

    /// Defines the middleware unless it exists already, and returns its name.
    pub(super) fn middleware<'a>(
        &mut self,
        name: String,
        define: impl Fn() -> Middleware<'a>,
    ) -> String {
        if !self.http.middlewares.contains_key(&name) {
            self.http.middlewares.insert(name.clone(), entry(&define()));
        }
        name
    }
}
