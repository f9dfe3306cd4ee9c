//! The `[api]` table of the hub's config file.

use std::net::IpAddr;
use std::num::NonZeroU32;
use std::time::Duration;

use anyhow::ensure;
use ipnet::IpNet;
use reqwest::Url;
use serde::Deserialize;

#[derive(Debug, Clone, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct ApiSettings {
    /// The addresses or ranges of the proxies whose `X-Forwarded-For` header the hub believes.
    /// Default: `[]`.
    pub trusted_proxies: Vec<Network>,
    /// The sites whose pages may call the API, such as `https://ui.example`. A change needs a
    /// restart. Default: `[]`.
    pub cors_origins: Vec<String>,
    /// The limit on requests for each API key or signed-in user. A caller who exceeds it gets the
    /// status 429. Default: `{ perSecond = 200, burst = 2000 }`.
    pub rate_limit: Rate,
    /// The same limit for admins. Default: `{ perSecond = 2000, burst = 20000 }`.
    pub admin_rate_limit: Rate,
    /// How long events are kept. It must be at least `1h`. Default: `"365d"`.
    #[serde(with = "humantime_serde")]
    pub keep_events: Duration,
    /// How long the hub remembers that an object was deleted, and at least until each of its
    /// clusters has confirmed that. It must be at least `1h`. Default: `"365d"`.
    #[serde(with = "humantime_serde")]
    pub keep_removals: Duration,
}

impl Default for ApiSettings {
    fn default() -> Self {
        Self {
            trusted_proxies: Vec::new(),
            cors_origins: Vec::new(),
            rate_limit: Rate::new(200, 2_000),
            // Room to load a whole fleet's apps at once.
            admin_rate_limit: Rate::new(2_000, 20_000),
            keep_events: Duration::from_hours(365 * 24),
            keep_removals: Duration::from_hours(365 * 24),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Rate {
    /// How many requests a second are allowed over time.
    pub per_second: NonZeroU32,
    /// How many requests are allowed at once.
    pub burst: NonZeroU32,
}

impl Rate {
    pub const fn new(per_second: u32, burst: u32) -> Self {
        Self {
            per_second: NonZeroU32::new(per_second).expect("a rate is not 0"),
            burst: NonZeroU32::new(burst).expect("a burst is not 0"),
        }
    }
}

/// A range of addresses, or a single one.
#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct Network(pub IpNet);

impl TryFrom<String> for Network {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let network = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
        network
            .map(Self)
            .map_err(|_| format!("{text:?} is not an IP address or a range such as 10.0.0.0/8"))
    }
}

impl ApiSettings {
    pub fn check(&self) -> anyhow::Result<()> {
        for origin in &self.cors_origins {
            ensure!(
                origin.parse().is_ok_and(|url: Url| url.origin().ascii_serialization() == *origin),
                "api.corsOrigins: write {origin:?} as browsers send it, https://HOST[:PORT]"
            );
        }
        for (key, kept) in [("keepEvents", self.keep_events), ("keepRemovals", self.keep_removals)]
        {
            ensure!(kept >= Duration::from_hours(1), "api.{key} must be at least 1h");
        }
        Ok(())
    }
}
