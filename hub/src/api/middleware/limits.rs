//! Rate limits: on each caller, and on failed authentications from each address.

use std::hash::Hash;
use std::net::{IpAddr, Ipv6Addr};

use axum::http::header::RETRY_AFTER;
use axum::response::{IntoResponse, Response};
use governor::clock::Clock;
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};

use crate::model::settings::api::{ApiSettings, Rate};
use crate::model::{Caller, Credential, Refusal};

/// Failed authentications from one address. A good key from there is not held back by them.
const FAILURES: Rate = Rate::new(10, 200);

pub struct Limits {
    callers: DefaultKeyedRateLimiter<Credential>,
    admins: DefaultKeyedRateLimiter<Credential>,
    failures: DefaultKeyedRateLimiter<IpAddr>,
}

impl Limits {
    pub fn new(settings: &ApiSettings) -> Self {
        let quota = |rate: Rate| Quota::per_second(rate.per_second).allow_burst(rate.burst);
        Self {
            callers: RateLimiter::keyed(quota(settings.rate_limit)),
            admins: RateLimiter::keyed(quota(settings.admin_rate_limit)),
            failures: RateLimiter::keyed(quota(FAILURES)),
        }
    }

    pub fn check_caller(&self, caller: &Caller) -> Option<Response> {
        let limiter = if caller.is_admin() { &self.admins } else { &self.callers };
        check(limiter, &caller.credential, "requests")
    }

    pub fn check_failure(&self, address: IpAddr) -> Option<Response> {
        let holder = match address {
            IpAddr::V4(_) => address,
            // One machine has a whole /64 to choose from.
            IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        };
        check(&self.failures, &holder, "requests without a valid key")
    }

    pub fn forget_idle(&self) {
        self.callers.retain_recent();
        self.admins.retain_recent();
        self.failures.retain_recent();
        self.failures.shrink_to_fit();
    }
}

/// Counts a request, and returns the 429 response if it is over the limit.
fn check<K: Clone + Eq + Hash>(
    limiter: &DefaultKeyedRateLimiter<K>,
    key: &K,
    what: &'static str,
) -> Option<Response> {
    let wait = limiter.check_key(key).err()?.wait_time_from(limiter.clock().now());
    let seconds = wait.as_secs() + 1;
    let detail = format!("too many {what}; try again in {seconds}s");
    Some(([(RETRY_AFTER, seconds)], Refusal::TooFrequent.because(detail)).into_response())
}
