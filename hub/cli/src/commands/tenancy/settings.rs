//! The flags that set a tenant's quotas, placement and edge. What is not given stays as it is.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::str::FromStr;
use std::time::Duration;

use nomadpaas_shared::api::TenantPatch;
use nomadpaas_shared::model::app::Strategy;
use nomadpaas_shared::model::chain::{
    ChainSettings, CircuitBreaker, FrameOptions, Percent, RateLimit, ReferrerPolicy,
    SecurityHeaders,
};
use nomadpaas_shared::model::quota::Quotas;
use nomadpaas_shared::model::tenant::PlacementRules;
use nomadpaas_shared::names::ClusterName;

use crate::args::variant;

#[derive(clap::Args)]
pub struct Settings {
    /// The most CPU that the tenant's apps may reserve across the fleet, or "none" for no limit
    #[arg(long, help_heading = "Quotas", value_name = "MHZ", value_parser = or_none(u64::from_str))]
    cpu_mhz: Option<OrNone<u64>>,
    /// The most memory that the tenant's apps may reserve across the fleet, or "none" for no limit
    #[arg(long, help_heading = "Quotas", value_name = "MIB", value_parser = or_none(u64::from_str))]
    memory_mb: Option<OrNone<u64>>,
    /// The most apps that the tenant may have in all environments together, or "none" for no limit
    #[arg(long, help_heading = "Quotas", value_name = "N", value_parser = or_none(u64::from_str))]
    apps: Option<OrNone<u64>>,

    /// The only clusters that the tenant's apps may run on
    #[arg(long, help_heading = "Placement", value_name = "NAME,...", value_delimiter = ',')]
    clusters: Vec<ClusterName>,
    /// Let the tenant's apps run on any cluster
    #[arg(long, help_heading = "Placement", conflicts_with = "clusters")]
    all_clusters: bool,
    /// How to choose a cluster for an app that names none: primary, round-robin or least-loaded
    #[arg(long, help_heading = "Placement", value_parser = variant::<Strategy>)]
    strategy: Option<Strategy>,
    /// Use the hub's default strategy
    #[arg(long, help_heading = "Placement", conflicts_with = "strategy")]
    no_strategy: bool,

    /// How many requests one client may send to a route in each --rate-period; 0, the default,
    /// means no limit
    #[arg(long, help_heading = "Edge", value_name = "N")]
    rate_limit: Option<u32>,
    /// The period that --rate-limit counts requests over, such as 1s
    #[arg(long, help_heading = "Edge", value_name = "DURATION", value_parser = humantime::parse_duration)]
    rate_period: Option<Duration>,
    /// How many requests one client may send at once under the rate limit
    #[arg(long, help_heading = "Edge", value_name = "N")]
    rate_burst: Option<u32>,
    /// The max-age of Strict-Transport-Security; 0 leaves the header out
    #[arg(long, help_heading = "Edge", value_name = "N")]
    hsts_seconds: Option<u32>,
    /// The X-Frame-Options header: DENY, SAMEORIGIN, or "none" to leave it to the app
    #[arg(long, help_heading = "Edge", value_name = "VALUE", value_parser = or_none(variant::<FrameOptions>))]
    frame_options: Option<OrNone<FrameOptions>>,
    /// The Referrer-Policy header, or "none" to leave it to the app
    #[arg(long, help_heading = "Edge", value_name = "VALUE", value_parser = or_none(variant::<ReferrerPolicy>))]
    referrer_policy: Option<OrNone<ReferrerPolicy>>,
    /// Whether to send X-Content-Type-Options: nosniff
    #[arg(long, help_heading = "Edge", value_name = "BOOL")]
    nosniff: Option<bool>,
    /// Whether a route that keeps failing answers 503 for a while; off unless set
    #[arg(long, help_heading = "Edge", value_name = "BOOL", conflicts_with_all = ["max_network_errors", "max_server_errors"])]
    circuit_breaker: Option<bool>,
    /// The percentage of network errors above which a route answers 503 for a while
    #[arg(long, help_heading = "Edge", value_name = "PERCENT", value_parser = percent)]
    max_network_errors: Option<Percent>,
    /// The percentage of 5xx responses above which a route answers 503 for a while
    #[arg(long, help_heading = "Edge", value_name = "PERCENT", value_parser = percent)]
    max_server_errors: Option<Percent>,
}

/// A value, or the lack of one.
#[derive(Clone, Copy)]
struct OrNone<T>(Option<T>);

fn or_none<T, E: Display>(
    parse: fn(&str) -> Result<T, E>,
) -> impl Fn(&str) -> Result<OrNone<T>, String> + Clone {
    move |text| {
        let value = (text != "none").then(|| parse(text)).transpose();
        value.map(OrNone).map_err(|why| format!("{why}; or write \"none\""))
    }
}

fn merge<T>(new: Option<OrNone<T>>, old: Option<T>) -> Option<T> {
    new.map_or(old, |OrNone(new)| new)
}

fn percent(text: &str) -> Result<Percent, &'static str> {
    let number: u8 = text.trim_end_matches('%').parse().map_err(|_| "write a number up to 100")?;
    number.try_into()
}

/// `None` if `new` is unchanged. Sending that back could undo another admin's change.
fn changed<T: PartialEq>(new: T, old: &T) -> Option<T> {
    (new != *old).then_some(new)
}

impl Settings {
    /// The groups of settings that the flags change, given what the tenant has now.
    pub fn patch(
        &self,
        quotas: Quotas,
        rules: &PlacementRules,
        edge: ChainSettings,
    ) -> TenantPatch {
        let ChainSettings { rate_limit, security_headers: headers, circuit_breaker } = edge;
        let new_quotas = Quotas {
            cpu_mhz: merge(self.cpu_mhz, quotas.cpu_mhz),
            memory_mb: merge(self.memory_mb, quotas.memory_mb),
            apps: merge(self.apps, quotas.apps),
        };
        let listed: BTreeSet<_> = self.clusters.iter().cloned().collect();
        let clusters = if listed.is_empty() { rules.clusters.clone() } else { Some(listed) };
        let new_rules = PlacementRules {
            strategy: self.strategy.or(rules.strategy).filter(|_| !self.no_strategy),
            clusters: clusters.filter(|_| !self.all_clusters),
        };
        let new_limit = RateLimit {
            average: self.rate_limit.unwrap_or(rate_limit.average),
            period: self.rate_period.unwrap_or(rate_limit.period),
            burst: self.rate_burst.unwrap_or(rate_limit.burst),
        };
        let new_headers = SecurityHeaders {
            hsts_seconds: self.hsts_seconds.unwrap_or(headers.hsts_seconds),
            frame_options: merge(self.frame_options, headers.frame_options),
            content_type_nosniff: self.nosniff.unwrap_or(headers.content_type_nosniff),
            referrer_policy: merge(self.referrer_policy, headers.referrer_policy),
        };
        TenantPatch {
            domain: None,
            quotas: changed(new_quotas, &quotas),
            placement: changed(new_rules, rules),
            rate_limit: changed(new_limit, &rate_limit),
            security_headers: changed(new_headers, &headers),
            circuit_breaker: changed(self.breaker(circuit_breaker), &circuit_breaker),
        }
    }

    fn breaker(&self, old: CircuitBreaker) -> CircuitBreaker {
        let old = match self.circuit_breaker {
            Some(true) if !old.is_on() => CircuitBreaker::on(),
            Some(false) => CircuitBreaker::default(),
            _ => old,
        };
        CircuitBreaker {
            network_error_percent: self.max_network_errors.unwrap_or(old.network_error_percent),
            server_error_percent: self.max_server_errors.unwrap_or(old.server_error_percent),
        }
    }
}
